//! A topic and its partitions, as the cluster knows them.

use std::collections::BTreeMap;
use std::sync::Arc;

use ringmill_wire::{BrokerId, LeaderEpoch, TopicId};

/// Counts the changes to a partition's leader and ISR.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionEpoch(pub i32);

/// Places a partition on a shard, whatever the number of shards. It never changes, and it need not be unique.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(pub u32);

impl Slot {
    /// The number of the owning shard, on a node that has `shards` of them.
    pub fn shard(self, shards: usize) -> usize {
        self.0 as usize % shards
    }
}

/// Who holds a partition, and who leads it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    /// The assigned replicas, the preferred leader first.
    pub replicas: Vec<BrokerId>,
    /// The in-sync replicas.
    pub isr: Vec<BrokerId>,
    /// The leader.
    pub leader: BrokerId,
    /// Rises with each change of leader, and with each restart of the leader.
    pub leader_epoch: LeaderEpoch,
    /// Rises with every change.
    pub partition_epoch: PartitionEpoch,
    /// Decides the owning shard.
    pub slot: Slot,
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
        self.partitions.get(usize::try_from(index).ok()?).map(Arc::as_ref)
    }

    /// Every partition with its number, in order.
    pub fn partitions(&self) -> impl ExactSizeIterator<Item = (i32, &Partition)> {
        (0..self.partition_count()).zip(self.partitions.iter().map(Arc::as_ref))
    }

    /// The configs set on this topic, without the broker's defaults.
    pub fn configs(&self) -> &BTreeMap<String, String> {
        &self.configs
    }
}
