//! What clients asked and were told, and the checks of it. Nothing here knows how a broker works.

mod partition;
mod register;
mod tests;

use std::collections::BTreeMap;

use ringmill_net::client::FetchedRecord;
use ringmill_wire::{LeaderEpoch, Offset, ProducerId};

pub use self::register::Register;

/// A moment on the clock that all clients share.
pub type Tick = u64;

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
    /// A key's last value is lost, or a deleted key is back.
    WrongValueOfKey,
    /// The log start offset is below an acknowledged deletion, or above all that were asked for.
    WrongStart,
    /// A read gives a value that had been replaced before it began.
    StaleRead,
}

pub type Finding = Result<(), (Anomaly, String)>;

/// Ends the check with this anomaly, if the condition holds.
macro_rules! flag {
    ($anomaly:ident if $holds:expr, $($detail:tt)+) => {
        if $holds {
            return Err(($crate::campaign::history::Anomaly::$anomaly, format!($($detail)+)));
        }
    };
}
use flag;

#[derive(Clone, Debug, Default)]
pub struct PartitionHistory {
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
    /// The whole log at the end, as its leader served it and as each replica had it on disk.
    pub copies: Vec<FinalCopy>,
}

#[derive(Clone, Debug)]
pub struct Sent {
    /// Its offset means nothing.
    pub record: FetchedRecord,
    /// Only an idempotent producer sends a record more than once.
    pub producer: Option<ProducerId>,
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
    pub records: Vec<FetchedRecord>,
    pub high_watermark: Offset,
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
    pub records: Vec<FetchedRecord>,
}

impl PartitionHistory {
    pub fn ask_deletion(&mut self, below: Offset) {
        self.deletion_asked = self.deletion_asked.max(below);
    }

    pub fn acknowledge_deletion(&mut self, below: Offset) {
        self.deletion_acknowledged = self.deletion_acknowledged.max(below);
    }
}
