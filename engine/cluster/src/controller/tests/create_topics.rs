use ErrorCode::{
    InvalidConfig, InvalidPartitions, InvalidReplicaAssignment, InvalidReplicationFactor, InvalidRequest,
    InvalidTopicException, PolicyViolation, TopicAlreadyExists,
};

use super::*;

fn assigned(assignments: &[(i32, &[i32])]) -> NewTopic {
    let assignments = assignments.iter().map(|(index, brokers)| (*index, ids(brokers))).collect();
    NewTopic { assignments, ..NewTopic::with_defaults("t") }
}

fn configured(key: &str, value: Option<&str>) -> NewTopic {
    NewTopic { configs: vec![(key.into(), value.map(Into::into))], ..topic("t", 1) }
}

#[test]
fn minus_one_takes_the_brokers_defaults() {
    let mut cluster = Cluster::of(1);
    let created = cluster.create(NewTopic::with_defaults("t")).unwrap();
    assert_eq!((created.id, created.partitions, created.replication_factor), (cluster.topic("t").id(), 3, 1));
    assert_eq!(cluster.replicas("t"), vec![ids(&[1]); 3]);
}

#[test]
fn configs_are_stored_and_echoed() {
    let mut cluster = Cluster::of(1);
    let created = cluster.create(configured("retention.ms", Some("1000"))).unwrap();
    assert_eq!(created.configs["retention.ms"], "1000");
    assert_eq!(cluster.topic("t").configs(), &created.configs);
}

#[test]
fn a_manual_assignment_may_come_in_any_order() {
    let mut cluster = Cluster::of(2);
    let created = cluster.create(assigned(&[(1, &[1, 2]), (0, &[2, 1])])).unwrap();
    assert_eq!((created.partitions, created.replication_factor), (2, 2));
    assert_eq!(cluster.replicas("t"), [ids(&[2, 1]), ids(&[1, 2])]);
    assert_eq!(cluster.topic("t").partition(0).unwrap().leader, BrokerId(2));
}

#[test]
fn a_bad_topic_gets_kafkas_error_and_changes_nothing() {
    let mut cluster = Cluster::of(2);
    cluster.create(topic("a.b", 1)).unwrap();
    let before = cluster.committed.clone();
    let replicated = |replication_factor| NewTopic { replication_factor, ..topic("t", 1) };
    let cases = [
        (topic("a.b", 0), TopicAlreadyExists, "Topic 'a.b' already exists."),
        (topic("a_b", 1), InvalidTopicException, "'a_b' collides with one that differs"),
        (topic("a/b", 1), InvalidTopicException, "'a/b' contains"),
        (topic("", 1), InvalidTopicException, "empty"),
        (topic("__cluster_metadata", 1), InvalidRequest, "prohibited"),
        (topic("t", 0), InvalidPartitions, "non-positive"),
        (topic("t", -2), InvalidPartitions, "non-positive"),
        (replicated(0), InvalidReplicationFactor, "larger than 0"),
        (replicated(-2), InvalidReplicationFactor, "larger than 0"),
        (replicated(3), InvalidReplicationFactor, "only 2 broker(s)"),
        (configured("no.such.key", Some("1")), InvalidConfig, "no.such.key"),
        (configured("retention.ms", Some("soon")), InvalidConfig, "retention.ms"),
        (configured("retention.ms", None), InvalidConfig, "Null value"),
        (configured("retention.ms", Some(&"0".repeat(40_000))), InvalidConfig, "32767 bytes"),
        (configured("retention.ms", Some(&"0".repeat(9 << 20))), PolicyViolation, "large batch"),
        (NewTopic { partitions: 1, ..assigned(&[(0, &[1])]) }, InvalidRequest, "numPartitions"),
        (NewTopic { replication_factor: 1, ..assigned(&[(0, &[1])]) }, InvalidRequest, "replication factor"),
        (assigned(&[(0, &[])]), InvalidReplicaAssignment, "empty replica list"),
        (assigned(&[(0, &[3])]), InvalidReplicaAssignment, "no such broker"),
        (assigned(&[(0, &[1, 1])]), InvalidReplicaAssignment, "more than once"),
        (assigned(&[(0, &[1]), (1, &[1, 2])]), InvalidReplicaAssignment, "not consistent"),
        (assigned(&[(0, &[1]), (0, &[2])]), InvalidReplicaAssignment, "multiple"),
        (assigned(&[(0, &[1]), (2, &[2])]), InvalidReplicaAssignment, "consecutive"),
    ];
    for (topic, code, words) in cases {
        assert_refused(cluster.create_all(vec![topic.clone()], true).remove(0), code, words);
        assert_refused(cluster.create(topic), code, words);
    }
    assert_eq!(cluster.committed, before);
}

#[test]
fn a_dry_run_answers_like_the_real_one_and_creates_nothing() {
    let mut cluster = Cluster::of(1);
    let request = ["twice", "a.b", "twice", "a_b", "c"].map(|name| topic(name, 1)).to_vec();
    let expected = [InvalidRequest, ErrorCode::None, InvalidTopicException, ErrorCode::None];

    assert_eq!(codes(&cluster.create_all(request.clone(), true)), expected);
    assert!(cluster.names().is_empty());
    assert_eq!(codes(&cluster.create_all(request, false)), expected);
    assert_eq!(cluster.names(), ["a.b", "c"]);
}

#[test]
fn a_name_collides_across_a_restart_until_its_topic_is_deleted() {
    let mut cluster = Cluster::of(1);
    cluster.create(topic("a.b", 1)).unwrap();
    cluster.restart_controller(SETTINGS);
    assert_refused(cluster.create(topic("a_b", 1)), InvalidTopicException, "collides");

    cluster.delete(vec![by_name("a.b")]);
    assert!(cluster.create(topic("a_b", 1)).is_ok());
}

#[test]
fn one_request_creates_ten_thousand_partitions_and_no_more() {
    let mut cluster = Cluster::of(1);
    for counts in [[5_000, 5_001], [9_998, -1], [i32::MAX, i32::MAX], [i32::MAX, i32::MIN]] {
        let results = cluster.create_all(vec![topic("a", counts[0]), topic("b", counts[1])], false);
        assert_eq!(codes(&results), [PolicyViolation; 2]);
    }
    assert!(cluster.names().is_empty());
    assert_eq!(cluster.create(topic("a", 10_000)).unwrap().partitions, 10_000);
}
