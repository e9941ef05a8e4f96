use ErrorCode::{
    InvalidPartitions, InvalidReplicaAssignment, InvalidRequest, PolicyViolation, UnknownTopicOrPartition,
};

use super::*;

fn cluster() -> Cluster {
    let mut cluster = Cluster::of(2);
    cluster.create(topic("t", 2)).unwrap();
    cluster
}

fn assigned(count: i32, assignments: &[&[i32]]) -> NewPartitions {
    NewPartitions { assignments: Some(assignments.iter().map(|brokers| ids(brokers)).collect()), ..to("t", count) }
}

#[test]
fn added_partitions_start_at_epoch_zero_beside_older_ones() {
    let mut cluster = cluster();
    cluster.start(1, Stop::Clean);
    cluster.grow(to("t", 3)).unwrap();
    cluster.grow(assigned(4, &[&[1]])).unwrap();

    let leaders = cluster.topic("t").partitions().map(|(_, partition)| (partition.leader.0, partition.leader_epoch.0));
    assert_eq!(leaders.collect::<Vec<_>>(), [(1, 2), (2, 0), (1, 0), (1, 0)]);
}

#[test]
fn a_bad_request_gets_kafkas_error_and_changes_nothing() {
    let mut cluster = cluster();
    let cases = [
        (to("other", i32::MAX), UnknownTopicOrPartition, ""),
        (to("t", 2), InvalidPartitions, "already has 2"),
        (to("t", i32::MIN), InvalidPartitions, "would not be an increase"),
        (to("t", i32::MAX), PolicyViolation, "additional partitions"),
        (assigned(3, &[]), InvalidReplicaAssignment, "only 0 assignment(s)"),
        (assigned(3, &[&[1, 2]]), InvalidReplicaAssignment, "not consistent"),
        (assigned(3, &[&[9]]), InvalidReplicaAssignment, "no such broker"),
    ];
    for (request, code, words) in cases {
        assert_refused(cluster.grow(request), code, words);
    }
    assert_eq!(codes(&cluster.grow_all(vec![to("t", 3), to("t", 4)], false)), [InvalidRequest]);
    assert_eq!(cluster.topic("t").partition_count(), 2);
}

#[test]
fn a_dry_run_adds_nothing() {
    let mut cluster = cluster();
    assert_eq!(cluster.grow_all(vec![to("t", 3)], true), [Ok(())]);
    assert_eq!(cluster.topic("t").partition_count(), 2);
}

#[test]
fn the_limit_counts_only_what_is_added() {
    let mut cluster = cluster();
    assert_refused(cluster.grow(to("t", 10_003)), PolicyViolation, "additional partitions");
    assert_eq!(cluster.grow(to("t", 10_002)), Ok(()));
}
