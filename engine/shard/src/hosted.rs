//! A shard's replicas by their ids. Every way to one through here is [counted](ringmill_cluster::visits).

use std::rc::Rc;

use ringmill_cluster::visits;
use ringmill_wire::PartitionId;
use rustc_hash::FxHashMap;

use crate::partition::Partition;

/// `None` for a partition whose log could not be opened.
type Replica = Option<Rc<Partition>>;

#[derive(Default)]
pub(crate) struct Hosted(FxHashMap<PartitionId, Replica>);

impl Hosted {
    #[inline]
    pub(crate) fn get(&self, id: &PartitionId) -> Option<&Replica> {
        visits::count_one();
        self.0.get(id)
    }

    pub(crate) fn insert(&mut self, id: PartitionId, replica: Replica) {
        self.0.insert(id, replica);
    }

    pub(crate) fn remove(&mut self, id: &PartitionId) -> Option<Replica> {
        visits::count_one();
        self.0.remove(id)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// For what concerns them all. Periodic work goes by the [`Agenda`](crate::agenda::Agenda).
    pub(crate) fn online(&self) -> Vec<Rc<Partition>> {
        self.0.values().inspect(|_| visits::count_one()).flatten().cloned().collect()
    }
}
