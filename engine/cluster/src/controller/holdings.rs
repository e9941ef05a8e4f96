//! What each broker is assigned, so that neither a fence nor a placement looks at the whole cluster's partitions.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_wire::{BrokerId, PartitionId};

use crate::{Broker, Image, Partition, Slot};

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Holdings {
    brokers: BTreeMap<BrokerId, Holding>,
}

/// One broker's share. Leading here means being the preferred leader.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Holding {
    shards: usize,
    partitions: BTreeSet<PartitionId>,
    led: usize,
    led_by_shard: Counts<usize>,
    /// Of the partitions that it leads, how many have each other broker next in line.
    heirs: Counts<BrokerId>,
}

impl Holdings {
    pub(super) fn new(image: &Image) -> Self {
        let mut holdings = Self::default();
        image.brokers().for_each(|broker| holdings.register(broker, image));
        image.partitions().for_each(|(id, partition)| holdings.add(id, partition));
        holdings
    }

    /// The share of a registered broker.
    pub(super) fn of(&self, broker: BrokerId) -> &Holding {
        &self.brokers[&broker]
    }

    pub(super) fn partitions_of(&self, broker: BrokerId) -> Vec<PartitionId> {
        self.of(broker).partitions.iter().copied().collect()
    }

    /// A broker has started, perhaps with another number of shards.
    pub(super) fn register(&mut self, broker: &Broker, image: &Image) {
        let holding = self.brokers.entry(broker.id).or_default();
        holding.shards = broker.shards.max(1) as usize;
        holding.led_by_shard = Counts::default();
        let partitions = holding.partitions.iter().filter_map(|id| image.partition(*id));
        for partition in partitions.filter(|partition| partition.replicas[0] == broker.id) {
            holding.led_by_shard.add(partition.slot.shard(holding.shards));
        }
    }

    pub(super) fn unregister(&mut self, broker: BrokerId) {
        self.brokers.remove(&broker);
    }

    pub(super) fn add(&mut self, id: PartitionId, partition: &Partition) {
        partition.replicas.iter().for_each(|replica| _ = self.of_mut(*replica).partitions.insert(id));
        let leader = self.of_mut(partition.replicas[0]);
        leader.led += 1;
        leader.led_by_shard.add(partition.slot.shard(leader.shards));
        partition.replicas.get(1).into_iter().for_each(|heir| leader.heirs.add(*heir));
    }

    pub(super) fn remove(&mut self, id: PartitionId, partition: &Partition) {
        partition.replicas.iter().for_each(|replica| _ = self.of_mut(*replica).partitions.remove(&id));
        let leader = self.of_mut(partition.replicas[0]);
        leader.led -= 1;
        leader.led_by_shard.remove(partition.slot.shard(leader.shards));
        partition.replicas.get(1).into_iter().for_each(|heir| leader.heirs.remove(*heir));
    }

    fn of_mut(&mut self, broker: BrokerId) -> &mut Holding {
        self.brokers.get_mut(&broker).expect("a replica's broker is registered")
    }
}

impl Holding {
    pub(super) fn replicas(&self) -> usize {
        self.partitions.len()
    }

    pub(super) fn led(&self) -> usize {
        self.led
    }

    pub(super) fn shard_of(&self, slot: Slot) -> usize {
        slot.shard(self.shards)
    }

    /// How many partitions it leads on the shard that would own this slot.
    pub(super) fn led_beside(&self, slot: Slot) -> usize {
        self.led_by_shard.get(self.shard_of(slot))
    }

    /// How many of its leaderships would pass to `heir`.
    pub(super) fn bequests_to(&self, heir: BrokerId) -> usize {
        self.heirs.get(heir)
    }
}

/// A count for each key, of which only those above zero take room.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Counts<K>(BTreeMap<K, usize>);

impl<K> Default for Counts<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Counts<K> {
    pub(super) fn get(&self, key: K) -> usize {
        self.0.get(&key).copied().unwrap_or(0)
    }

    pub(super) fn add(&mut self, key: K) {
        *self.0.entry(key).or_default() += 1;
    }

    fn remove(&mut self, key: K) {
        let count = self.0.remove(&key).expect("only what was added is removed");
        self.0.extend((count > 1).then_some((key, count - 1)));
    }
}
