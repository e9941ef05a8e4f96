//! What clients asked and were told, and the checks of it. Nothing here knows how a broker works.

mod compaction;
mod group;
mod partition;
mod pipeline;
mod register;
mod tests;
mod transactions;

use std::collections::BTreeMap;

use ringmill_net::client::FetchedRecord;
use ringmill_wire::{LeaderEpoch, Offset, ProducerId};

pub use self::compaction::check_alike;
pub use self::group::{CommitAnswer, GroupHistory, OffsetCommit, OffsetRead, Owner};
pub use self::pipeline::check_outputs;
pub use self::register::Register;
use self::transactions::Sighting;
pub use self::transactions::{Disturbance, Fate, Fates, Holder, Refusal, Transaction, TransactionHistory};
use crate::harness::Reading;

/// A moment on the clock that all clients share.
pub type Tick = u64;
pub const NEVER: Tick = Tick::MAX;

/// Each record has one header, of this name, which holds the tick at which it was first sent.
pub const SERIAL_HEADER: &[u8] = b"serial";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anomaly {
    /// A record that nobody sent to this partition, or that was altered on the way.
    Unsent,
    /// A record is there although its producer was told that it is not.
    RefusedWrite,
    /// Two records at one offset.
    InconsistentOffset,
    /// One record at two offsets.
    Duplicate,
    /// A record that was acknowledged or read is gone.
    Lost,
    /// Records lie in another order than their producer's, or than that of real time.
    Reordered,
    /// A poll skips a record, or goes backwards.
    BrokenPoll,
    ReadPastHighWatermark,
    /// The latest offset is below one that was told or acknowledged before.
    LatestFalls,
    SpuriousOutOfRange,
    /// A key's last committed value is lost.
    WrongValueOfKey,
    /// A key that was deleted, or never committed, has a value.
    RevivedKey,
    /// The log start offset is below an acknowledged deletion, or above all that were asked for.
    WrongStart,
    /// A read gives a value that had been replaced before it began.
    StaleRead,
    /// A reader of committed records or offsets was shown one whose producer never asked for a commit.
    AbortedRead,
    /// It was shown one before that, or at the last stable offset or past it.
    OpenRead,
    /// It was told to skip a record whose commit was acknowledged.
    LostCommit,
    /// One part of a transaction is committed, and another is aborted.
    TornTransaction,
    /// A transaction is committed although its producer was told that it is not.
    RefusedCommit,
    /// A producer lost its epoch with no rival and no timeout.
    GroundlessRefusal,
    /// A producer succeeded after its successor had been given an epoch.
    FencedSuccess,
    /// A partition or a group waits for a transaction that no coordinator will end.
    StuckStableOffset,
    /// Two producers have one epoch, or two members have one partition in one generation.
    TwoOwners,
    /// A member committed an offset after its partition had gone to another.
    StaleGeneration,
    /// An input has other than one output.
    NotExactlyOnce,
}

pub type Finding<T = ()> = Result<T, (Anomaly, String)>;

/// Ends the check with this anomaly, if the condition holds.
macro_rules! flag {
    ($anomaly:ident if $holds:expr, $($detail:tt)+) => {
        if $holds {
            return Err(($crate::campaign::history::Anomaly::$anomaly, format!($($detail)+)));
        }
    };
}
use flag;

/// Settles each transaction's fate from all that was seen of it, and then checks each history by those fates.
pub fn check_all(
    partitions: &[&PartitionHistory],
    groups: &[&GroupHistory],
    transactions: &TransactionHistory,
) -> Finding<Fates> {
    for partition in partitions {
        within(&partition.name, partition.copies.iter().try_for_each(FinalCopy::check_stable))?;
    }
    let records = partitions.iter().flat_map(|partition| partition.sightings());
    let fates = transactions.check(records.chain(groups.iter().flat_map(|group| group.sightings())))?;
    partitions.iter().try_for_each(|partition| within(&partition.name, partition.check(&fates)))?;
    groups.iter().try_for_each(|group| within(group.name, group.check(&fates)))?;
    Ok(fates)
}

pub fn within(name: &str, finding: Finding) -> Finding {
    finding.map_err(|(anomaly, detail)| (anomaly, format!("{name}: {detail}")))
}

#[derive(Clone, Debug, Default)]
pub struct PartitionHistory {
    pub name: String,
    pub is_compacted: bool,
    /// Whether retention may move its start.
    pub expires: bool,
    /// By serial.
    pub sends: BTreeMap<Tick, Sent>,
    pub polls: Vec<Polled>,
    pub lookups: Vec<Lookup>,
    /// The offsets that a leader found out of range, when it was as new as any that they had been read under.
    pub out_of_range: Vec<Offset>,
    /// The highest offsets that DeleteRecords was asked for, and has acknowledged.
    pub deletion_asked: Offset,
    pub deletion_acknowledged: Offset,
    /// The whole log at the end, as replicas served it and as each had it on disk.
    pub copies: Vec<FinalCopy>,
}

#[derive(Clone, Debug)]
pub struct Sent {
    /// Its offset means nothing.
    pub record: FetchedRecord,
    /// Only an idempotent producer sends a record more than once.
    pub producer: Option<ProducerId>,
    /// The tick at which it began.
    pub transaction: Option<Tick>,
    /// The partition and the offset of the record that it was made from.
    pub input: Option<(i32, Offset)>,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It had no answer, an error that leaves it open, or acks=1, which promises nothing through a failover.
    Unknown,
    Refused,
    /// With acks=all, by a leader whose epoch is at most `epoch`.
    Acknowledged {
        offset: Offset,
        at: Tick,
        epoch: LeaderEpoch,
    },
}

#[derive(Clone, Debug)]
pub struct Polled {
    pub from: Offset,
    pub reading: Reading,
    pub high_watermark: Offset,
    /// Given if the poll was for committed records only.
    pub stable_offset: Option<Offset>,
    pub answered: Tick,
}

/// The latest offset, as the leader of `epoch` told it. A deposed leader may not know better.
#[derive(Clone, Copy, Debug)]
pub struct Lookup {
    pub asked: Tick,
    pub answered: Tick,
    pub epoch: LeaderEpoch,
    pub latest: Offset,
}

#[derive(Clone, Debug)]
pub struct FinalCopy {
    pub holder: String,
    pub start: Offset,
    pub reading: Reading,
    /// Where a transaction begins that has not ended, although its coordinator has none open.
    pub unstable_from: Option<Offset>,
}

impl FinalCopy {
    fn check_stable(&self) -> Finding {
        let Self { holder, unstable_from, .. } = self;
        flag!(StuckStableOffset if unstable_from.is_some(), "{holder} is unstable from {unstable_from:?}");
        Ok(())
    }
}

impl PartitionHistory {
    pub fn ask_deletion(&mut self, below: Offset) {
        self.deletion_asked = self.deletion_asked.max(below);
    }

    pub fn acknowledge_deletion(&mut self, below: Offset) {
        self.deletion_acknowledged = self.deletion_acknowledged.max(below);
    }
}
