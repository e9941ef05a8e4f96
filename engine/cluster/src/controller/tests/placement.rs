use std::collections::BTreeSet;

use super::*;

fn replicated(name: &str, partitions: i32, replication_factor: i16) -> NewTopic {
    NewTopic { replication_factor, ..topic(name, partitions) }
}

/// Broker 1 is in the rack of the first letter, and so on.
fn in_racks(racks: &str) -> Cluster {
    let mut cluster = Cluster::of(0);
    for (id, rack) in (1..).zip(racks.chars()) {
        cluster.start_with(id, Stop::Crash, |registration| registration.rack = Some(rack.into()));
    }
    cluster
}

impl Cluster {
    fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.committed.topics().flat_map(Topic::partitions).map(|(_, partition)| partition)
    }

    /// For each broker, how many partitions of the cluster it has in this way.
    fn counts(&self, has: impl Fn(&Partition, BrokerId) -> bool) -> Vec<usize> {
        self.committed.brokers().map(|broker| self.partitions().filter(|it| has(it, broker.id)).count()).collect()
    }

    fn leaders(&self) -> Vec<usize> {
        self.counts(|partition, broker| partition.leader == broker)
    }

    fn holders(&self) -> Vec<usize> {
        self.counts(|partition, broker| partition.replicas.contains(&broker))
    }

    /// For each shard of each broker, how many partitions it has in this way.
    fn by_shard(&self, shards: usize, has: impl Fn(&Partition, BrokerId) -> bool) -> Vec<usize> {
        let on =
            |shard| self.counts(|partition, broker| partition.slot.shard(shards) == shard && has(partition, broker));
        (0..shards).flat_map(on).collect()
    }
}

fn gap(counts: &[usize]) -> usize {
    counts.iter().max().unwrap() - counts.iter().min().unwrap()
}

#[test]
fn sixteen_partitions_of_three_replicas_spread_exactly_over_four_brokers_and_their_shards() {
    let mut cluster = Cluster::of(4);
    cluster.create(replicated("t", 16, 3)).unwrap();
    assert_eq!((cluster.leaders(), cluster.holders()), (vec![4; 4], vec![12; 4]));
    for shards in [2, 4] {
        assert_eq!(gap(&cluster.by_shard(shards, |partition, broker| partition.leader == broker)), 0);
        let held = cluster.by_shard(shards, |partition, broker| partition.replicas.contains(&broker));
        assert!(gap(&held) <= 2, "{held:?}");
    }
}

#[test]
fn a_topic_of_any_shape_is_even_to_within_one_and_nearly_so_after_growing() {
    for (brokers, factor) in (1..=7).flat_map(|brokers| (1..=brokers).map(move |factor| (brokers, factor))) {
        for partitions in 1..=24 {
            let mut cluster = Cluster::of(brokers.into());
            cluster.create(replicated("t", partitions, factor)).unwrap();
            let shape = format!("{partitions} partitions of {factor} on {brokers}");
            assert!(gap(&cluster.leaders()) <= 1 && gap(&cluster.holders()) <= 1, "{shape}: {:?}", cluster.holders());
            cluster.grow(to("t", partitions * 2)).unwrap();
            assert!(gap(&cluster.leaders()) <= 1 && gap(&cluster.holders()) <= 2, "{shape}: {:?}", cluster.holders());
        }
    }
}

#[test]
fn many_small_topics_add_up_evenly_over_brokers_and_shards() {
    for (brokers, partitions, factor) in [(4, 1, 1), (4, 1, 3), (4, 4, 2), (3, 1, 2), (2, 2, 2), (6, 2, 3)] {
        let mut cluster = Cluster::of(brokers);
        (0..48).for_each(|n| _ = cluster.create(replicated(&format!("t{n}"), partitions, factor)).unwrap());
        let by_shard = cluster.by_shard(4, |partition, broker| partition.leader == broker);
        let (leaders, holders) = (cluster.leaders(), cluster.holders());
        assert!(
            gap(&leaders) == 0 && gap(&holders) <= 2 && gap(&by_shard) <= 2,
            "{leaders:?} {holders:?} {by_shard:?}"
        );
    }
}

#[test]
fn a_dead_brokers_leaderships_pass_to_all_the_others() {
    for (brokers, factor) in [(3, 3), (4, 3), (4, 2), (6, 3)] {
        let mut cluster = Cluster::of(brokers);
        cluster.create(replicated("t", 60, factor)).unwrap();
        assert!(gap(&cluster.fence(1).leaders()[1..]) <= 1, "{:?}", cluster.leaders());
    }
    let mut cluster = Cluster::of(3);
    (0..12).for_each(|n| _ = cluster.create(replicated(&format!("t{n}"), 1, 3)).unwrap());
    assert_eq!(cluster.fence(1).leaders(), [0, 6, 6]);
}

#[test]
fn a_partition_is_in_as_many_racks_as_it_can_be() {
    for (racks, factor, reached) in
        [("aabbcc", 3, 3), ("aabbcc", 2, 2), ("aaab", 2, 2), ("aabb", 3, 2), ("aaaabc", 4, 3)]
    {
        let mut cluster = in_racks(racks);
        cluster.create(replicated("t", 12, factor)).unwrap();
        for replicas in cluster.replicas("t") {
            let used: BTreeSet<_> = replicas.iter().map(|id| racks.as_bytes()[id.0 as usize - 1]).collect();
            assert_eq!(used.len(), reached, "{racks}: {replicas:?}");
        }
        assert_eq!(gap(&cluster.leaders()), 0);
    }
}

#[test]
fn racks_of_one_size_are_filled_evenly() {
    for (racks, factor) in [("aabbcc", 3), ("abcabc", 2), ("aabb", 2), ("aabb", 3)] {
        let mut cluster = in_racks(racks);
        cluster.create(replicated("t", 12, factor)).unwrap();
        assert_eq!(gap(&cluster.holders()), 0, "{racks}: {:?}", cluster.holders());
    }
}

#[test]
fn a_fenced_broker_gets_a_replica_only_where_the_others_are_too_few() {
    let mut cluster = Cluster::of(3);
    cluster.fence(1).create(replicated("pair", 6, 2)).unwrap();
    assert_eq!(cluster.holders(), [0, 6, 6]);

    let configs = vec![("min.insync.replicas".into(), Some("3".into()))];
    cluster.create(NewTopic { configs, ..replicated("t", 1, 3) }).unwrap();
    cluster.shows("leader 2, isr [2, 3], elr [1]");
}

#[test]
fn a_partition_that_nobody_could_lead_is_refused() {
    let mut cluster = Cluster::of(2);
    let on_first = NewTopic { assignments: vec![(0, ids(&[1]))], ..topic("t", -1) };
    let words = "for partition 0 are fenced or in controlled shutdown";
    assert_refused(cluster.resign(1).create(on_first), ErrorCode::InvalidReplicaAssignment, words);
    assert_refused(cluster.fence(2).create(topic("t", 1)), ErrorCode::InvalidReplicationFactor, "currently fenced");
}
