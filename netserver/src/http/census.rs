//! What is counted over all the partitions of one image.

use std::ops::AddAssign;

use ringmill_cluster::{BrokerState, Image, Partition};
use ringmill_wire::BrokerId;
use rustc_hash::FxHashMap;

use super::model::PartitionState;

/// The worst that holds of it. A replica that a move is still filling is not missed.
pub(super) fn state_of(partition: &Partition) -> PartitionState {
    if partition.leader == BrokerId::NONE {
        PartitionState::Offline
    } else if partition.isr.len() < partition.min_isr as usize {
        PartitionState::UnderMinIsr
    } else if partition.settled_replicas().iter().any(|id| !partition.isr.contains(id)) {
        PartitionState::UnderReplicated
    } else {
        PartitionState::Healthy
    }
}

/// As in Kafka, a partition under its minimum is under-replicated too, and one that is offline is neither.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) partitions: u64,
    pub(super) under_replicated: u64,
    pub(super) under_min_isr: u64,
    pub(super) offline: u64,
}

impl AddAssign<PartitionState> for Tally {
    fn add_assign(&mut self, state: PartitionState) {
        use PartitionState::{Offline, UnderMinIsr, UnderReplicated};
        self.partitions += 1;
        self.under_replicated += u64::from(matches!(state, UnderReplicated | UnderMinIsr));
        self.under_min_isr += u64::from(state == UnderMinIsr);
        self.offline += u64::from(state == Offline);
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    pub(super) replicas: u64,
    pub(super) leaders: u64,
}

#[derive(Default)]
pub(super) struct Census {
    pub(super) image: Image,
    pub(super) all: Tally,
    /// In the order of the image's topics.
    pub(super) topics: Vec<Tally>,
    pub(super) loads: FxHashMap<BrokerId, Load>,
}

impl Census {
    pub(super) fn of(image: &Image) -> Self {
        let mut census = Self { image: image.clone(), ..Self::default() };
        for topic in image.topics() {
            let mut tally = Tally::default();
            for (_, partition) in topic.partitions() {
                let state = state_of(partition);
                tally += state;
                census.all += state;
                for replica in &partition.replicas {
                    let load = census.loads.entry(*replica).or_default();
                    load.replicas += 1;
                    load.leaders += u64::from(*replica == partition.leader);
                }
            }
            census.topics.push(tally);
        }
        census
    }

    pub(super) fn brokers_down(&self) -> usize {
        self.image.brokers().filter(|broker| broker.state == BrokerState::Fenced).count()
    }
}
