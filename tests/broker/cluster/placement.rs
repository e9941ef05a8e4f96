//! Which brokers get a new topic's replicas.

use std::collections::{BTreeMap, BTreeSet};

use crate::harness::{Cluster, files, ringmill_only};

/// How often each broker is named, in the order of their ids.
fn tally(ids: impl IntoIterator<Item = i32>) -> Vec<usize> {
    let mut counts = BTreeMap::new();
    ids.into_iter().for_each(|id| *counts.entry(id).or_default() += 1);
    counts.into_values().collect()
}

#[test]
fn sixteen_partitions_of_three_replicas_spread_evenly_over_four_brokers() {
    ringmill_only!();
    let cluster = Cluster::of_brokers(4, &[]);
    let topic = cluster.new_topic(16, 3, &[]);
    let partitions = cluster.wait_until_in_sync(&topic.name);
    assert_eq!(tally(partitions.iter().map(|roles| roles.leader)), [4; 4]);
    assert_eq!(tally(partitions.iter().flat_map(|roles| roles.replicas.clone())), [12; 4]);

    for (partition, roles) in (0..).zip(&partitions) {
        cluster.produce(&topic, partition, "a");
        for id in 1..=4 {
            let directory = cluster[id].partition_directory(&topic, partition);
            let has_a_copy = directory.exists() && !files::batches(&directory).is_empty();
            assert_eq!(has_a_copy, roles.replicas.contains(&id), "broker {id} and {roles:?}");
        }
    }
}

#[test]
fn each_partition_spans_as_many_racks_as_it_can() {
    ringmill_only!();
    let racks = BTreeMap::from([(1, "east"), (2, "east"), (3, "west"), (4, "west")]);
    let mut cluster = Cluster::stopped(&[1, 2, 3, 4], &[Cluster::CONTROLLER], &[]);
    for (id, rack) in &racks {
        cluster[*id].set("broker.rack", rack);
    }
    let cluster = cluster.started();

    for replicas in [2, 3] {
        let partitions = cluster.roles(&cluster.new_topic(8, replicas, &[]).name);
        for roles in &partitions {
            assert_eq!(BTreeSet::from_iter(roles.replicas.iter().map(|id| racks[id])).len(), 2, "{roles:?}");
        }
        assert_eq!(tally(partitions.iter().map(|roles| roles.leader)), [2; 4]);
    }
}

#[test]
fn an_assignment_by_hand_is_kept_and_its_first_live_replica_leads() {
    ringmill_only!();
    let mut cluster = Cluster::of_brokers(3, &[]);
    cluster[3].stop();
    let topic = cluster.assigned_topic(&[&[3, 2], &[1, 3]], &[]);
    let partitions = cluster.wait_until_in_sync(&topic.name);
    let placed: Vec<_> = partitions.iter().map(|roles| (roles.leader, &roles.replicas[..])).collect();
    assert_eq!(placed, [(2, &[3, 2][..]), (1, &[1, 3])]);

    cluster.produce(&topic, 0, "a");
    cluster[3].boot();
    cluster.wait_until_identical(&topic);
}
