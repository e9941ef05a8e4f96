//! What the nodes of a cluster tell their watchers, gathered in one place.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ringmill_cluster::{Delta, Image};
use ringmill_shard::{ReplicaView, Watcher};
use ringmill_wire::{BrokerId, PartitionId};

/// Hears of every change on every node, at the moment when it happens.
pub trait Observer: Send + Sync {
    fn replica(&self, node: BrokerId, view: &ReplicaView);
    fn metadata(&self, node: BrokerId, delta: &Delta);
}

#[derive(Clone, Default)]
pub(super) struct Observations(Arc<Mutex<Seen>>);

#[derive(Default)]
pub(super) struct Seen {
    /// The last that any node has published.
    pub(super) newest: Option<Delta>,
    pub(super) images: BTreeMap<BrokerId, Image>,
    pub(super) replicas: BTreeMap<(BrokerId, PartitionId), ReplicaView>,
    pub(super) observer: Option<Arc<dyn Observer>>,
}

struct NodeWatcher {
    node: BrokerId,
    observations: Observations,
}

impl Observations {
    pub(super) fn lock(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn watcher(&self, node: BrokerId) -> Arc<dyn Watcher> {
        Arc::new(NodeWatcher { node, observations: self.clone() })
    }
}

impl Watcher for NodeWatcher {
    fn replica(&self, view: ReplicaView) {
        let mut seen = self.observations.lock();
        seen.observer.iter().for_each(|observer| observer.replica(self.node, &view));
        seen.replicas.insert((self.node, view.id), view);
    }

    fn metadata(&self, delta: &Delta) {
        let mut seen = self.observations.lock();
        seen.observer.iter().for_each(|observer| observer.metadata(self.node, delta));
        seen.images.insert(self.node, delta.image.clone());
        if seen.newest.as_ref().is_none_or(|newest| newest.index < delta.index) {
            seen.newest = Some(delta.clone());
        }
    }
}
