//! A topic, as the cluster knows it.

use std::collections::BTreeMap;
use std::sync::Arc;

use ringmill_wire::{BrokerId, TopicId};

use super::Partition;
use crate::visits;

/// What is left on disk of a deleted topic. It is the only warrant for deleting a log, so it outlasts any absence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeletedReplicas {
    /// The name that the topic had.
    pub name: String,
    /// The brokers that have yet to report their replicas deleted.
    pub brokers: Vec<BrokerId>,
}

/// One incarnation of a topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub(super) id: TopicId,
    pub(super) name: Arc<str>,
    // The vector allocates room for 64 elements at a time, so its elements are kept to a pointer.
    pub(super) partitions: imbl::Vector<Arc<Partition>>,
    pub(super) configs: Arc<BTreeMap<String, String>>,
}

impl Topic {
    /// The topic's id.
    pub fn id(&self) -> TopicId {
        self.id
    }

    /// The topic's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many partitions it has. They are numbered from 0, with no gap.
    pub fn partition_count(&self) -> i32 {
        self.partitions.len() as i32
    }

    /// The partition with this number, if there is one.
    pub fn partition(&self, index: i32) -> Option<&Partition> {
        visits::count_one();
        self.partitions.get(usize::try_from(index).ok()?).map(Arc::as_ref)
    }

    /// Every partition with its number, in order.
    pub fn partitions(&self) -> impl ExactSizeIterator<Item = (i32, &Partition)> {
        (0..self.partition_count()).zip(self.partitions.iter().map(Arc::as_ref)).inspect(|_| visits::count_one())
    }

    /// The configs set on this topic, without the broker's defaults.
    pub fn configs(&self) -> &BTreeMap<String, String> {
        &self.configs
    }
}
