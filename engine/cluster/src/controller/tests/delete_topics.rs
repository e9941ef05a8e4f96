use super::*;

fn by_id(id: TopicId) -> TopicToDelete {
    TopicToDelete { name: None, id }
}

#[test]
fn a_topic_goes_by_name_or_by_id_and_the_answer_has_both() {
    let mut cluster = Cluster::of(1);
    let [a, b] = ["a", "b"].map(|name| cluster.create(topic(name, 1)).unwrap().id);
    let deleted = |name: &str, id| DeletedTopic { name: Some(name.into()), id, result: Ok(()) };

    assert_eq!(cluster.delete(vec![by_name("a"), by_id(b)]), [deleted("a", a), deleted("b", b)]);
    assert!(cluster.names().is_empty());
    assert_ne!(cluster.create(topic("a", 1)).unwrap().id, a);
}

#[test]
fn an_unclear_request_gets_one_error_and_deletes_nothing() {
    let mut cluster = Cluster::of(1);
    let id = cluster.create(topic("t", 1)).unwrap().id;
    let cases = [
        (vec![by_name("other")], ErrorCode::UnknownTopicOrPartition, ""),
        (vec![by_id(TopicId::from_random(99))], ErrorCode::UnknownTopicId, ""),
        (vec![by_id(TopicId::ZERO)], ErrorCode::InvalidRequest, "Neither"),
        (vec![TopicToDelete { id, ..by_name("t") }], ErrorCode::InvalidRequest, "both"),
        (vec![by_name("t"), by_name("t")], ErrorCode::InvalidRequest, "Duplicate topic name"),
        (vec![by_id(id), by_id(id)], ErrorCode::InvalidRequest, "Duplicate topic id"),
        (vec![by_id(id), by_name("t")], ErrorCode::InvalidRequest, "already supplied"),
    ];
    for (request, code, words) in cases {
        let [row] = cluster.delete(request).try_into().unwrap();
        assert_refused(row.result, code, words);
    }
    assert_eq!(cluster.names(), ["t"]);
}

#[test]
fn deletion_can_be_disabled() {
    let mut cluster = Cluster::of(1);
    cluster.create(topic("t", 1)).unwrap();
    cluster.restart_controller(ControllerSettings { delete_topic_enable: false, ..SETTINGS });

    assert_refused(cluster.delete(vec![by_name("t")]).remove(0).result, ErrorCode::TopicDeletionDisabled, "disabled");
    assert_eq!(cluster.names(), ["t"]);
}

#[test]
fn one_request_deletes_ten_thousand_topics_and_no_more() {
    let mut cluster = Cluster::of(1);
    let all: Vec<_> = (0..=10_000).map(|n| by_id(cluster.create(topic(&format!("t{n}"), 1)).unwrap().id)).collect();

    assert_refused(cluster.delete(all.clone()).remove(0).result, ErrorCode::PolicyViolation, "large batch");
    cluster.delete(all[1..].to_vec());
    assert_eq!(cluster.names(), ["t0"]);
}

#[test]
fn a_deleted_topic_is_remembered_until_a_broker_that_was_down_has_deleted_it() {
    let mut cluster = Cluster::holding(&[1, 2], 1);
    let id = cluster.topic("t").id();
    let confirm = |cluster: &mut Cluster, broker| {
        cluster.ask(cluster.report(broker, ReplicaReport { deleted: vec![id], ..ReplicaReport::default() }));
        cluster.committed.deleted_topic(id).map(|left| left.brokers.clone())
    };
    cluster.fence(2).delete(vec![by_name("t")]);
    assert_eq!(confirm(&mut cluster, 1), Some(ids(&[2])));
    assert_eq!(confirm(&mut cluster, 1), Some(ids(&[2])));

    cluster.create(topic("t", 1)).unwrap();
    cluster.restart_controller(SETTINGS);
    cluster.start(2, Stop::Crash);
    assert_eq!(confirm(&mut cluster, 2), None);
    assert_eq!(cluster.names(), ["t"]);
}
