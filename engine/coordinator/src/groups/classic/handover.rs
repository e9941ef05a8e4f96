//! A classic group's side of a change of protocol: it hands its members over, or is made of those handed to it.

use bytes::Bytes;
use ringmill_wire::ErrorCode;

use super::members::{Member, Protocol};
use super::record::{Profile, StoredGroup};
use super::{ClassicGroup, ClassicTimer};
use crate::groups::embedded::CONSUMER_PROTOCOL_TYPE;
use crate::groups::group::Group;
use crate::groups::{Context, Groups, Name};

/// A classic member whose group changes its protocol.
pub(in crate::groups) struct Migrant {
    pub id: Name,
    pub profile: Profile,
    /// There is at least one.
    pub protocols: Vec<Protocol>,
    pub assignment: Bytes,
}

impl ClassicGroup {
    pub fn generation(&self) -> i32 {
        self.generation
    }

    /// The way of assigning that this generation has chosen.
    pub fn protocol(&self) -> Option<&str> {
        self.protocol.as_deref()
    }

    pub fn member_count(&self) -> usize {
        self.members.len()
    }

    /// The members that have been part of a generation. Any other holds nothing, and may not even know its id.
    pub fn migrants(&self) -> impl Iterator<Item = Migrant> {
        self.members.iter().filter(|(_, member)| !member.is_new).map(|(id, member)| Migrant {
            id: id.clone(),
            profile: member.profile.clone(),
            protocols: member.protocols.clone(),
            assignment: member.assignment.clone(),
        })
    }

    /// A group of these consumers with its record, if they have a protocol in common.
    ///
    /// It must rebalance, as only a member that knows that it leads watches for new partitions. The record names no
    /// leader, and so a coordinator that loads it rebalances too.
    pub fn of_migrants(
        id: Name,
        generation: i32,
        migrants: impl Iterator<Item = Migrant>,
        unix_ms: i64,
    ) -> Option<(Self, StoredGroup)> {
        let mut group = Self::new(id);
        for Migrant { id, profile, protocols, assignment } in migrants {
            group.members.insert(id, Member { assignment, ..Member::new(profile, protocols) });
        }
        group.ensure_leader();
        group.protocol_type = CONSUMER_PROTOCOL_TYPE.into();
        group.protocol = Some(group.elect_protocol()?);
        let stored = StoredGroup { generation, leader: None, ..group.to_stored(unix_ms) };
        group.apply(stored.clone());
        Some((group, stored))
    }
}

impl Groups {
    /// Ends the timers of a classic group that is to be replaced, and has the members that wait join again.
    pub(in crate::groups) fn disband_classic_group(&mut self, context: &mut Context<'_>, id: &str) {
        let Some(mut event) = self.classic_event(context, id) else { return };
        for id in event.group.members.ids(|_| true) {
            let mut member = event.group.members.remove(&id).expect("it was just listed");
            if let Some(waiting) = member.waiting_join.take() {
                event.refuse_join(waiting, &id, ErrorCode::RebalanceInProgress);
            }
            event.dismiss(&id, member, ErrorCode::RebalanceInProgress);
        }
        for id in std::mem::take(&mut event.group.pending) {
            event.cancel_timer(ClassicTimer::Session(id));
        }
        event.cancel_timer(ClassicTimer::Join);
        event.cancel_timer(ClassicTimer::Sync);
    }

    /// Takes in a group from [`ClassicGroup::of_migrants`], whose record has been appended.
    pub(in crate::groups) fn install_classic_group(&mut self, context: &mut Context<'_>, group: ClassicGroup) {
        let id = group.id.clone();
        self.groups.insert(id.clone(), Group::Classic(Box::new(group)));
        self.classic_event(context, &id).expect("it was just put there").resume();
    }
}
