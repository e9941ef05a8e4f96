//! How much more the cluster has promised to survive.

use std::collections::BTreeMap;

use ringmill_cluster::{BrokerEpoch, Image};
use ringmill_wire::BrokerId;

use crate::campaign::plan::Promise;

/// What a fault may take from a node's disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Loss {
    Unsynced,
    Synced,
}

pub(super) struct Budget {
    promise: Promise,
    /// The brokers that may lack committed records. Each has the last start that was harmed, once the harm is over.
    harmed: BTreeMap<BrokerId, Option<BrokerEpoch>>,
}

impl Budget {
    pub(super) fn new(promise: Promise) -> Self {
        Self { promise, harmed: BTreeMap::new() }
    }

    /// Whether `node` may suffer `loss`. If so, it counts as harmed until it is mended and in all its ISRs again.
    pub(super) fn spend(&mut self, node: BrokerId, loss: Loss, image: &Image) -> bool {
        self.harmed.retain(|node, harmed| !harmed.is_some_and(|harmed| has_caught_up(*node, harmed, image)));
        match self.promise {
            // A dedicated controller syncs all that it holds.
            _ if image.broker(node).is_none() => loss == Loss::Unsynced,
            Promise::Crashes => false,
            Promise::PowerCuts | Promise::Nothing => loss == Loss::Unsynced,
            Promise::Losses(losses) => {
                let has_room = self.harmed.len() < losses || self.harmed.contains_key(&node);
                self.harmed.extend(has_room.then_some((node, None)));
                has_room
            }
        }
    }

    /// The node is about to start on a sound disk.
    pub(super) fn mend(&mut self, node: BrokerId, image: &Image) {
        if let Some(harmed) = self.harmed.get_mut(&node) {
            *harmed = harmed.or(image.broker(node).map(|broker| broker.epoch));
        }
    }
}

fn has_caught_up(node: BrokerId, harmed: BrokerEpoch, image: &Image) -> bool {
    let mut partitions = image.topics().flat_map(|topic| topic.partitions()).map(|(_, partition)| partition);
    image.broker(node).is_some_and(|broker| broker.epoch > harmed)
        && partitions.all(|partition| !partition.replicas.contains(&node) || partition.isr.contains(&node))
}
