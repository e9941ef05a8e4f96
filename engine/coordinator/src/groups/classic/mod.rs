//! The classic protocol, in which a member, the leader, makes the assignment.
//!
//! ```text
//!          a join               all have joined,              the leader's
//! Empty ----------> Preparing   or time is up    Completing   SyncGroup
//!   |   <---------- Rebalance ----------------->  Rebalance -------------> Stable
//!   |   no one left    ^                              |                      |
//!   v                  +------------------------------+----------------------+
//! Dead                          a member comes, goes or changes
//! ```
//!
//! A group is stored on reaching `Empty` or `Stable`, so a rebalance that a restart cuts short starts again. A `Dead`
//! group is one that is no longer held. Members' metadata and assignments are opaque, which is all that eager and
//! cooperative clients, and protocol types such as Connect's, need.

mod group;
mod handover;
mod join;
mod members;
mod rebalance;
mod record;
mod session;
mod sync;

use std::time::Duration;

use ringmill_config::GroupConfig;

pub(super) use self::group::ClassicGroup;
pub(super) use self::handover::Migrant;
pub(super) use self::join::{introduction, join_refusal, needs_id_first};
pub(super) use self::members::Protocol;
pub(super) use self::record::{Profile, RECORD_TYPE, StoredGroup, encode_record};
use super::group::Group;
use super::record::write_bytes;
use super::timers::{Timer, Timers};
use super::{Context, Groups, Name};

/// A classic group's deadlines.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ClassicTimer {
    /// This member, or the client that was given this id to join with, has been silent for too long.
    Session(Name),
    /// The wait for members to join is over.
    Join,
    /// The wait for members to ask for their assignments is over.
    Sync,
}

/// One group, with all that an event in it may touch.
struct Event<'a, 'b> {
    group: &'a mut ClassicGroup,
    timers: &'a mut Timers,
    config: &'a GroupConfig,
    context: &'a mut Context<'b>,
}

impl Event<'_, '_> {
    fn set_timer(&mut self, timer: ClassicTimer, delay: Duration) {
        let deadline = self.context.now.monotonic.saturating_add(delay);
        self.timers.set(Timer::Classic(self.group.id.clone(), timer), deadline);
    }

    fn cancel_timer(&mut self, timer: ClassicTimer) {
        self.timers.cancel(&Timer::Classic(self.group.id.clone(), timer));
    }

    /// Starts the timers of a group that was read from a record.
    fn resume(&mut self) {
        self.group.members.ids(|_| true).iter().for_each(|id| self.extend_session(id));
        if self.group.owes_rebalance || self.group.members.len() > self.config.classic_max_size {
            self.prepare_rebalance();
        }
    }

    /// Whether the group's record is small enough to write.
    fn fits(&self, stored: &StoredGroup) -> bool {
        let size_bytes = write_bytes(&encode_record(&self.group.id, Some(stored)));
        let fits = size_bytes <= self.context.max_write_bytes;
        if !fits {
            tracing::warn!(
                group = %self.group.id,
                size_bytes,
                limit_bytes = self.context.max_write_bytes,
                "cannot store a group that is larger than max.message.bytes of the offsets topic"
            );
        }
        fits
    }

    /// Appends the group's record and applies it.
    fn write(&mut self, stored: StoredGroup) {
        self.context.records.push(encode_record(&self.group.id, Some(&stored)));
        self.group.apply(stored);
    }
}

impl Groups {
    /// `None` unless there is a classic group of that id.
    fn classic_event<'a, 'b>(&'a mut self, context: &'a mut Context<'b>, id: &str) -> Option<Event<'a, 'b>> {
        let group = self.groups.get_mut(id)?.as_classic_mut()?;
        Some(Event { group, timers: &mut self.timers, config: &self.config, context })
    }

    /// Gives every loaded member a whole session in which to find its new coordinator.
    pub(super) fn resume_classic_groups(&mut self, context: &mut Context<'_>) {
        for group in self.groups.values_mut().filter_map(Group::as_classic_mut) {
            Event { group, timers: &mut self.timers, config: &self.config, context }.resume();
        }
    }

    pub(super) fn handle_classic_timer(&mut self, context: &mut Context<'_>, id: &str, timer: ClassicTimer) {
        // The session of a client that never joined can outlast its group.
        let Some(mut event) = self.classic_event(context, id) else { return };
        match timer {
            ClassicTimer::Session(member) => event.handle_session_timeout(&member),
            ClassicTimer::Join => event.handle_join_timeout(),
            ClassicTimer::Sync => event.handle_sync_timeout(),
        }
    }
}
