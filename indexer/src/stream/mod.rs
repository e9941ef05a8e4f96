//! The Kafka side: finding topics and their offsets, and reading committed records.
//!
//! `batches`, `cursors` and `layout` decide, with no socket and no clock. `cluster` and `fetcher` do the talking.

mod admin;
mod batches;
mod cluster;
mod consumer;
mod cursors;
mod error;
mod fetcher;
mod layout;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use admin::{Admin, Topic};
pub use batches::{MAX_RECORD_MIB, Polled};
pub use consumer::Consumer;
pub use error::StreamError;
pub use ringmill_wire::TopicId;
pub use settings::{PropertyError, Settings};

/// A partition of one incarnation of a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionKey {
    /// The topic's name.
    pub topic: Arc<str>,
    /// A recreated topic has another.
    pub id: TopicId,
    /// The partition's number.
    pub partition: i32,
}

impl fmt::Display for PartitionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

/// For each partition, the next offset to read.
pub type Offsets = BTreeMap<PartitionKey, i64>;

/// For each partition, the leader epoch of the batch before its offset, if that is known. A leader checks by it that
/// its log is the one that was read.
pub type LeaderEpochs = BTreeMap<PartitionKey, i32>;

#[cfg(test)]
impl PartitionKey {
    /// A partition of the topic `events`.
    pub(crate) fn of_events(partition: i32) -> Self {
        Self { topic: "events".into(), id: TopicId::from_random(1), partition }
    }
}
