//! The stages of a request, and the stopwatch that shares its time out among them.

use std::time::Duration;

use ringmill_rt::{Instant, STALL, ShardId};
use ringmill_wire::BrokerId;

/// Where a request can spend its time, in about the order in which it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// From its first byte to its last.
    Read,
    /// Waiting for its connection's shard, or behind earlier requests of its connection.
    Queue,
    /// Decoding a Produce, and checking its batches.
    Validate,
    /// On the way to the shard that owns a partition, and back.
    Hop,
    /// The work of any other API: finding records, or asking a coordinator or the controller.
    Handle,
    /// From joining a partition's intake to reaching the page cache.
    Append,
    /// Waiting for the leader's own disk.
    Fsync,
    /// Waiting for the last follower.
    Follower,
    /// Waiting for pages that were not in the page cache.
    ColdRead,
    /// A wait that the client asked for: a long poll, or the other members of a rebalance. It is no part of latency.
    Wait,
    /// Writing the response.
    Send,
}

impl Stage {
    /// Every stage, in order.
    pub const ALL: [Self; 11] = [
        Self::Read,
        Self::Queue,
        Self::Validate,
        Self::Hop,
        Self::Handle,
        Self::Append,
        Self::Fsync,
        Self::Follower,
        Self::ColdRead,
        Self::Wait,
        Self::Send,
    ];

    /// Its name in metrics and traces.
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Queue => "queue",
            Self::Validate => "validate",
            Self::Hop => "hop",
            Self::Handle => "handle",
            Self::Append => "append",
            Self::Fsync => "fsync",
            Self::Follower => "follower",
            Self::ColdRead => "cold_read",
            Self::Wait => "wait",
            Self::Send => "send",
        }
    }
}

/// One request's time. Every moment from its start to its end belongs to exactly one stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    start: Instant,
    end: Instant,
    spent_ns: [u64; Stage::ALL.len()],
    /// The other shard that it waited for last.
    pub owner: Option<ShardId>,
    /// The follower that it waited for last.
    pub follower: Option<BrokerId>,
}

impl Timing {
    /// For a request whose first byte came at `start`.
    #[inline]
    pub fn new(start: Instant) -> Self {
        Self { start, end: start, spent_ns: [0; _], owner: None, follower: None }
    }

    /// Gives `stage` the time from the last lap to `until`, if there is any. Where several things went on at once, each
    /// so gets only the time by which it outlasted the others.
    #[inline]
    pub fn lap(&mut self, stage: Stage, until: Instant) {
        self.spent_ns[stage as usize] += until.nanos_since(self.end);
        self.end = self.end.max(until);
    }

    /// The same, but `cold` of that time goes to [`Stage::ColdRead`].
    #[inline]
    pub fn lap_with_cold_reads(&mut self, stage: Stage, until: Instant, cold: Duration) {
        self.lap(Stage::ColdRead, until.min(self.end + cold));
        self.lap(stage, until);
    }

    /// A lap for an answer's way back from `owner`. One as long as a stall is its own shard's doing.
    #[inline]
    pub fn lap_back_from(&mut self, owner: ShardId, until: Instant) {
        let is_late = until.nanos_since(self.end) >= STALL.as_nanos() as u64;
        self.lap(if is_late { Stage::Queue } else { Stage::Hop }, until);
        self.owner = Some(owner);
    }

    /// When it began.
    pub fn start(&self) -> Instant {
        self.start
    }

    /// When its last lap ended.
    pub fn end(&self) -> Instant {
        self.end
    }

    /// Its time in one stage.
    pub fn spent(&self, stage: Stage) -> Duration {
        Duration::from_nanos(self.spent_ns[stage as usize])
    }

    /// All of its time but [`Stage::Wait`].
    pub fn latency(&self) -> Duration {
        Duration::from_nanos(self.latency_ns())
    }

    /// The stage that took most of its latency.
    pub fn dominant(&self) -> Stage {
        let stages = Stage::ALL.into_iter().filter(|stage| *stage != Stage::Wait);
        stages.max_by_key(|stage| self.spent(*stage)).expect("there are stages")
    }

    #[inline]
    pub(crate) fn latency_ns(&self) -> u64 {
        self.end.nanos_since(self.start) - self.spent_ns[Stage::Wait as usize]
    }

    #[inline]
    pub(crate) fn spent_ns(&self) -> &[u64; Stage::ALL.len()] {
        &self.spent_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    fn at(count: u64) -> Instant {
        Instant::ZERO + ms(count)
    }

    #[test]
    fn a_deliberate_wait_is_no_part_of_latency() {
        let mut timing = Timing::new(at(10));
        timing.lap(Stage::Handle, at(11));
        timing.lap(Stage::Wait, at(511));
        timing.lap(Stage::Send, at(514));
        assert_eq!((timing.latency(), timing.spent(Stage::Wait), timing.dominant()), (ms(4), ms(500), Stage::Send));
    }

    #[test]
    fn work_that_overlaps_is_counted_once() {
        let mut timing = Timing::new(at(0));
        timing.lap(Stage::Handle, at(30));
        timing.lap(Stage::Hop, at(2));
        timing.lap_with_cold_reads(Stage::Handle, at(100), ms(97));
        let spent = [Stage::Handle, Stage::Hop, Stage::ColdRead].map(|stage| timing.spent(stage));
        assert_eq!((spent, timing.latency()), ([ms(30), ms(0), ms(70)], ms(100)));
    }

    #[test]
    fn stages_are_listed_in_their_own_order() {
        assert!(Stage::ALL.iter().enumerate().all(|(place, stage)| *stage as usize == place));
    }
}
