//! The partition leader's decisions: which epoch a request belongs to, and what is committed.

use std::cmp::Ordering;

use ringmill_wire::{ErrorCode, LeaderEpoch, Offset};

use crate::Partition;

/// What a topic's configs ask for before a record counts as committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CommitRules {
    /// `min.insync.replicas`. The leader caps it at the number of replicas.
    pub min_isr: usize,
    /// Whether `flush.messages` is 1, so that nothing is acknowledged or shown to consumers before it is synced.
    pub sync_first: bool,
}

/// The leader of one partition, and the only member of its ISR.
///
/// Every offset here is an exclusive bound. The `handle_*` methods return the high watermark if they raised it, and
/// none of them allocates.
#[derive(Clone, Debug)]
pub struct Leader {
    epoch: LeaderEpoch,
    epoch_start: Offset,
    log_end: Offset,
    durable_end: Offset,
    high_watermark: Offset,
    has_min_isr: bool,
    sync_first: bool,
}

impl Leader {
    /// Takes the lead of a log that is written up to `log_end` and known to be synced up to `durable_end`.
    pub fn new(partition: &Partition, rules: CommitRules, log_end: Offset, durable_end: Offset) -> Self {
        assert!(durable_end <= log_end, "more is synced than written");
        let mut leader = Self {
            epoch: partition.leader_epoch,
            epoch_start: log_end,
            log_end,
            durable_end,
            high_watermark: durable_end,
            has_min_isr: false,
            sync_first: false,
        };
        leader.handle_metadata(partition, rules);
        leader
    }

    /// Takes in the partition's committed metadata. A new leader epoch starts at the log end.
    pub fn handle_metadata(&mut self, partition: &Partition, rules: CommitRules) -> Option<Offset> {
        assert!(partition.isr == [partition.leader], "the leader is the whole ISR");
        assert!(partition.leader_epoch >= self.epoch, "the leader epoch fell");
        if partition.leader_epoch > self.epoch {
            self.epoch = partition.leader_epoch;
            self.epoch_start = self.log_end;
        }
        self.has_min_isr = partition.isr.len() >= rules.min_isr.min(partition.replicas.len());
        self.sync_first = rules.sync_first;
        self.advance_high_watermark()
    }

    /// Everything below `log_end` has reached the page cache.
    pub fn handle_append(&mut self, log_end: Offset) -> Option<Offset> {
        assert!(log_end >= self.log_end, "a leader's log shrank");
        self.log_end = log_end;
        self.advance_high_watermark()
    }

    /// A sync has finished, which was issued when the log ended at `durable_end`. Syncs may finish in any order.
    pub fn handle_sync(&mut self, durable_end: Offset) -> Option<Offset> {
        assert!(durable_end <= self.log_end, "more is synced than written");
        self.durable_end = self.durable_end.max(durable_end);
        self.advance_high_watermark()
    }

    /// Checks the current leader epoch that a request names. [`LeaderEpoch::NONE`] names none, and passes.
    pub fn check_epoch(&self, current: LeaderEpoch) -> Result<(), ErrorCode> {
        match current.cmp(&self.epoch) {
            _ if current == LeaderEpoch::NONE => Ok(()),
            Ordering::Equal => Ok(()),
            Ordering::Less => Err(ErrorCode::FencedLeaderEpoch),
            Ordering::Greater => Err(ErrorCode::UnknownLeaderEpoch),
        }
    }

    /// Checks that an acks=all write may be appended.
    pub fn check_min_isr(&self) -> Result<(), ErrorCode> {
        if self.has_min_isr { Ok(()) } else { Err(ErrorCode::NotEnoughReplicas) }
    }

    /// Checks that the high watermark may be told as the latest offset. Until it reaches the epoch start, an earlier
    /// leader may have told a higher one.
    pub fn check_latest_offset(&self) -> Result<(), ErrorCode> {
        if self.high_watermark >= self.epoch_start { Ok(()) } else { Err(ErrorCode::OffsetNotAvailable) }
    }

    /// Whether written records wait for a sync before they can be acknowledged.
    pub fn needs_sync(&self) -> bool {
        self.sync_first && self.durable_end < self.log_end
    }

    /// The epoch to stamp on batches.
    pub fn epoch(&self) -> LeaderEpoch {
        self.epoch
    }

    /// Where the log ended when this epoch began.
    pub fn epoch_start(&self) -> Offset {
        self.epoch_start
    }

    /// The end of what is written.
    pub fn log_end(&self) -> Offset {
        self.log_end
    }

    /// The end of what is synced.
    pub fn durable_end(&self) -> Offset {
        self.durable_end
    }

    /// The end of what this replica holds as safely as the topic asks. An acks=1 write waits for it.
    pub fn stored_end(&self) -> Offset {
        if self.sync_first { self.durable_end } else { self.log_end }
    }

    /// The end of what is committed. An acks=all write waits for it, and consumers read up to it. It never falls.
    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    fn advance_high_watermark(&mut self) -> Option<Offset> {
        let replicated = self.stored_end();
        (self.has_min_isr && replicated > self.high_watermark).then(|| {
            self.high_watermark = replicated;
            replicated
        })
    }
}

#[cfg(test)]
mod tests {
    use ringmill_wire::BrokerId;

    use super::*;
    use crate::{PartitionEpoch, Slot};

    const PAGE_CACHE: CommitRules = CommitRules { min_isr: 1, sync_first: false };
    const SYNCED: CommitRules = CommitRules { min_isr: 1, sync_first: true };

    fn partition(epoch: i32, replicas: i32) -> Partition {
        Partition {
            replicas: (1..=replicas).map(BrokerId).collect(),
            isr: vec![BrokerId(1)],
            leader: BrokerId(1),
            leader_epoch: LeaderEpoch(epoch),
            partition_epoch: PartitionEpoch(epoch),
            slot: Slot(0),
        }
    }

    fn empty(rules: CommitRules) -> Leader {
        Leader::new(&partition(0, 1), rules, Offset(0), Offset(0))
    }

    #[test]
    fn a_write_commits_at_once_by_default() {
        let mut leader = empty(PAGE_CACHE);
        assert_eq!(leader.handle_append(Offset(3)), Some(Offset(3)));
        assert_eq!(leader.stored_end(), Offset(3));
        assert!(!leader.needs_sync());
        assert_eq!(leader.handle_sync(Offset(3)), None);
    }

    #[test]
    fn a_sync_commits_only_what_was_written_when_it_was_issued() {
        let mut leader = empty(SYNCED);
        assert_eq!(leader.handle_append(Offset(3)), None);
        assert_eq!(leader.handle_append(Offset(5)), None);
        assert_eq!(leader.stored_end(), Offset(0));

        assert_eq!(leader.handle_sync(Offset(3)), Some(Offset(3)));
        assert!(leader.needs_sync());
        assert_eq!(leader.handle_sync(Offset(5)), Some(Offset(5)));
        assert!(!leader.needs_sync());
        assert_eq!(leader.handle_sync(Offset(4)), None);
        assert_eq!(leader.durable_end(), Offset(5));
    }

    #[test]
    fn asking_for_syncs_never_lowers_the_high_watermark() {
        let mut leader = empty(PAGE_CACHE);
        leader.handle_append(Offset(3));
        assert_eq!(leader.handle_metadata(&partition(0, 1), SYNCED), None);
        assert_eq!(leader.handle_append(Offset(5)), None);
        assert_eq!(leader.high_watermark(), Offset(3));

        assert_eq!(leader.handle_metadata(&partition(0, 1), PAGE_CACHE), Some(Offset(5)));
    }

    #[test]
    fn a_recovered_tail_is_synced_before_the_latest_offset_is_told() {
        let mut leader = Leader::new(&partition(4, 1), SYNCED, Offset(10), Offset(7));
        assert_eq!(leader.check_latest_offset(), Err(ErrorCode::OffsetNotAvailable));
        assert!(leader.needs_sync());

        leader.handle_sync(Offset(10));
        assert_eq!(leader.check_latest_offset(), Ok(()));
    }

    #[test]
    fn a_new_epoch_starts_at_the_log_end() {
        let mut leader = empty(PAGE_CACHE);
        leader.handle_append(Offset(3));
        leader.handle_metadata(&partition(0, 1), PAGE_CACHE);
        assert_eq!(leader.epoch_start(), Offset(0));

        leader.handle_metadata(&partition(1, 1), PAGE_CACHE);
        assert_eq!((leader.epoch(), leader.epoch_start()), (LeaderEpoch(1), Offset(3)));
    }

    #[test]
    fn an_older_epoch_is_fenced_and_a_newer_one_is_unknown() {
        let leader = Leader::new(&partition(4, 1), PAGE_CACHE, Offset(0), Offset(0));
        assert_eq!(leader.check_epoch(LeaderEpoch(3)), Err(ErrorCode::FencedLeaderEpoch));
        assert_eq!(leader.check_epoch(LeaderEpoch(4)), Ok(()));
        assert_eq!(leader.check_epoch(LeaderEpoch(5)), Err(ErrorCode::UnknownLeaderEpoch));
        assert_eq!(leader.check_epoch(LeaderEpoch::NONE), Ok(()));
    }

    #[test]
    fn min_isr_is_capped_at_the_replica_count() {
        let mut leader = empty(CommitRules { min_isr: 2, ..PAGE_CACHE });
        assert_eq!(leader.check_min_isr(), Ok(()));
        assert_eq!(leader.handle_append(Offset(1)), Some(Offset(1)));
    }

    #[test]
    fn nothing_commits_below_min_isr() {
        let mut leader = Leader::new(&partition(0, 3), CommitRules { min_isr: 2, ..PAGE_CACHE }, Offset(0), Offset(0));
        assert_eq!(leader.check_min_isr(), Err(ErrorCode::NotEnoughReplicas));
        assert_eq!(leader.handle_append(Offset(1)), None);
        assert_eq!(leader.stored_end(), Offset(1));
    }
}
