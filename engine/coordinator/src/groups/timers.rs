//! The deadlines of one partition's groups.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Name;
use super::classic::ClassicTimer;
use super::consumer::Timeout;

/// Something to be done at a time. Each has one deadline at most.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// A deadline of the classic group of this id.
    Classic(Name, ClassicTimer),
    /// A deadline of a consumer group's member, by the ids of the group and the member.
    Consumer(Name, Name, Timeout),
    /// The sweep for expired offsets and groups, which goes on after this group if one is named.
    Expiry(Option<Name>),
}

/// A queue in which moving or cancelling a deadline leaves nothing behind.
#[derive(Debug, Default)]
pub(super) struct Timers {
    deadlines: BTreeMap<Timer, Duration>,
    queue: BTreeSet<(Duration, Timer)>,
}

impl Timers {
    /// Sets the timer, in place of any deadline that it had.
    pub(super) fn set(&mut self, timer: Timer, deadline: Duration) {
        if let Some(before) = self.deadlines.insert(timer.clone(), deadline) {
            self.queue.remove(&(before, timer.clone()));
        }
        self.queue.insert((deadline, timer));
    }

    pub(super) fn is_set(&self, timer: &Timer) -> bool {
        self.deadlines.contains_key(timer)
    }

    pub(super) fn cancel(&mut self, timer: &Timer) {
        if let Some((timer, deadline)) = self.deadlines.remove_entry(timer) {
            self.queue.remove(&(deadline, timer));
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Duration> {
        self.queue.first().map(|(deadline, _)| *deadline)
    }

    /// Takes out the earliest timer, if it is due.
    pub(super) fn pop_due(&mut self, now: Duration) -> Option<Timer> {
        if self.next_deadline()? > now {
            return None;
        }
        let (_, timer) = self.queue.pop_first()?;
        self.deadlines.remove(&timer);
        Some(timer)
    }
}

/// A timeout as clients give it. A negative one is over at once.
pub(super) fn millis(timeout_ms: i32) -> Duration {
    Duration::from_millis(timeout_ms.max(0) as u64)
}
