//! What coordinators and partitions say to each other about transactions.

use std::sync::Arc;

use crate::ProducerId;

/// One incarnation of a producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Producer {
    /// Who it is.
    pub id: ProducerId,
    /// A higher epoch fences a lower one.
    pub epoch: i16,
}

impl Producer {
    /// What a message holds where it names no producer.
    pub const NONE: Self = Self { id: ProducerId(-1), epoch: -1 };
}

/// How a transaction ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Its records are skipped by `read_committed` consumers.
    Abort,
    /// Its records count.
    Commit,
}

/// Which of Kafka's two transaction protocols a producer speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    /// The producer adds each partition itself, and keeps its epoch from one transaction to the next.
    #[default]
    Explicit,
    /// KIP-890, or `transaction.version` 2: a write adds its partition, and every transaction has an epoch of its own.
    Implicit,
}

/// The end of a transaction, as each of its partitions is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    /// Its epoch is above that of the transaction's records if the end has raised it.
    pub producer: Producer,
    /// What was decided.
    pub outcome: Outcome,
    /// The leader epoch of the coordinator's partition. A higher one fences a lower one.
    pub coordinator_epoch: i32,
    /// The protocol by which the transaction ended.
    pub protocol: Protocol,
    /// Tells a late copy from the marker of a later transaction: it rises with each decision within one coordinator
    /// epoch. It is not stored, and a marker that an operator sends has none.
    pub serial: Option<u64>,
}

/// A partition as a transaction's record names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionName {
    /// The topic's name.
    pub topic: Arc<str>,
    /// The partition's number.
    pub index: i32,
}

/// Asks a coordinator that some partitions be part of a producer's open transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enrolment {
    /// Whose transaction.
    pub transactional_id: Arc<str>,
    /// Who claims to own that id.
    pub producer: Producer,
    /// The partitions.
    pub partitions: Vec<PartitionName>,
    /// Whether they must be part of it already. Otherwise they are added, and a transaction is begun if need be.
    pub verify_only: bool,
}
