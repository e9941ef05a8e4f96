//! CreateTopics, DeleteTopics and CreatePartitions.

use ringmill_net::client::Topic;
use ringmill_net::client::requests::{self, create_topic, topic_name};
use ringmill_wire::messages::create_partitions_request::{CreatePartitionsAssignment, CreatePartitionsTopic};
use ringmill_wire::messages::create_topics_request::CreatableReplicaAssignment;
use ringmill_wire::messages::delete_topics_request::DeleteTopicState;
use ringmill_wire::messages::{CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest};
use ringmill_wire::{ErrorCode, TopicId};

use crate::harness::batches::{batch, sequenced, sized};
use crate::harness::responses::code;
use crate::harness::{Broker, eventually, files, fresh_name, is_kafka, ringmill_only};

/// Creates a topic with a partition on each of these brokers.
fn assigned(name: &str, brokers: &[i32]) -> CreateTopicsRequest {
    let assignment = |(index, &broker): (i32, &i32)| {
        CreatableReplicaAssignment::default().with_partition_index(index).with_broker_ids(vec![broker.into()])
    };
    let mut request = create_topic(name, -1, -1, &[]);
    request.topics[0].assignments = (0..).zip(brokers).map(assignment).collect();
    request
}

fn grow(name: &str, count: i32) -> CreatePartitionsRequest {
    let topic = CreatePartitionsTopic::default().with_name(topic_name(name)).with_count(count).with_assignments(None);
    CreatePartitionsRequest::default().with_topics(vec![topic]).with_timeout_ms(30_000)
}

#[test]
fn every_version_creates_a_topic_once() {
    let broker = Broker::shared();
    let mut client = broker.client();
    for version in client.versions::<CreateTopicsRequest>() {
        let name = fresh_name();
        let request = create_topic(&name, 2, 1, &[]);
        let created = client.call_at(version, &request).topics.remove(0);
        assert_eq!((&**created.name, code(created.error_code)), (&*name, ErrorCode::None));
        assert_eq!((created.num_partitions, created.replication_factor), if version < 5 { (-1, -1) } else { (2, 1) });
        eventually("Metadata has the topic", || client.describe(&name).partitions.len() == 2);
        assert_eq!(created.topic_id == client.describe(&name).topic_id, version >= 7);

        let again = client.call_at(version, &request).topics.remove(0);
        assert_eq!(code(again.error_code), ErrorCode::TopicAlreadyExists);
        assert!(again.error_message.unwrap().contains(&name));
    }
}

#[test]
fn creation_reports_each_config_with_its_source() {
    let broker = Broker::shared();
    let request = create_topic(&fresh_name(), 1, 1, &[("segment.ms", "3600000")]);
    let configs = broker.client().call(&request).topics.remove(0).configs.unwrap();
    let described = |name: &str| {
        let config = configs.iter().find(|config| *config.name == *name).unwrap();
        (config.value.as_deref().unwrap(), config.config_source)
    };
    let (topic, broker_file, default) = (1, 4, 5);
    assert_eq!(described("segment.ms"), ("3600000", topic));
    assert_eq!(described("retention.ms"), ("-1", broker_file));
    assert_eq!(described("cleanup.policy"), ("delete", default));
}

#[test]
fn defaults_or_an_assignment_may_stand_in_for_the_counts() {
    let broker = Broker::shared();
    let mut client = broker.client();
    for (request, partitions) in
        [(create_topic(&fresh_name(), -1, -1, &[]), 1), (assigned(&fresh_name(), &[1, 1, 1]), 3)]
    {
        let created = client.call(&request).topics.remove(0);
        assert_eq!(code(created.error_code), ErrorCode::None);
        assert_eq!((created.num_partitions, created.replication_factor), (partitions, 1));
    }
}

#[test]
fn validate_only_checks_and_creates_nothing() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let (existing, new) = (client.new_topic(1, &[]).name, fresh_name());
    for (name, expected) in [(&existing, ErrorCode::TopicAlreadyExists), (&new, ErrorCode::None)] {
        let response = client.call(&create_topic(name, 1, 1, &[]).with_validate_only(true));
        assert_eq!(code(response.topics[0].error_code), expected);
    }
    client.settle();
    assert!(!client.has_topic(&new));
}

#[test]
fn every_version_refuses_a_bad_topic_and_creates_nothing() {
    let broker = Broker::shared();
    let (mut client, name) = (broker.client(), fresh_name());
    client.create_topic(&format!("{name}.dot"), 1, &[]);
    let mut twice = create_topic(&name, 1, 1, &[]);
    twice.topics.push(twice.topics[0].clone());
    let mut both = assigned(&name, &[1]);
    both.topics[0].num_partitions = 1;
    let mut cases = vec![
        (create_topic(&name, 1, 3, &[]), ErrorCode::InvalidReplicationFactor),
        (create_topic(&name, 1, 0, &[]), ErrorCode::InvalidReplicationFactor),
        (create_topic(&name, 0, 1, &[]), ErrorCode::InvalidPartitions),
        (create_topic(&name, i32::MAX, 1, &[]), ErrorCode::PolicyViolation),
        (create_topic(&name, 1, 1, &[("no.such.key", "1")]), ErrorCode::InvalidConfig),
        (create_topic(&name, 1, 1, &[("segment.bytes", "1000")]), ErrorCode::InvalidConfig),
        (create_topic(&name, 1, 1, &[("retention.ms", "soon")]), ErrorCode::InvalidConfig),
        (create_topic("__cluster_metadata", 1, 1, &[]), ErrorCode::InvalidRequest),
        (assigned(&name, &[7]), ErrorCode::InvalidReplicaAssignment),
        (twice, ErrorCode::InvalidRequest),
        (both, ErrorCode::InvalidRequest),
    ];
    for invalid in ["", ".", "..", "../up", "caf\u{e9}", &"x".repeat(250), &format!("{name}_dot")] {
        cases.push((create_topic(invalid, 1, 1, &[]), ErrorCode::InvalidTopicException));
    }
    for version in client.versions::<CreateTopicsRequest>() {
        for (request, expected) in &cases {
            for validate_only in [true, false] {
                let response = client.call_at(version, &request.clone().with_validate_only(validate_only));
                assert_eq!(code(response.topics[0].error_code), *expected, "v{version}: {request:?}");
            }
        }
    }
    client.settle();
    assert!(!client.has_topic(&name));
}

#[test]
fn a_topic_with_the_longest_name_can_be_written_and_deleted() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.create_topic(&"n".repeat(249), 1, &[]);
    assert_eq!(client.produce(&topic, 0, batch(&["a"])), 0);
    client.delete_topic(&topic);
    eventually("its directory is gone", || !broker.partition_directory(&topic, 0).exists());
}

#[test]
fn every_version_deletes_a_topic_once() {
    let broker = Broker::shared();
    let mut client = broker.client();
    for version in client.versions::<DeleteTopicsRequest>() {
        let topic = client.new_topic(1, &[]);
        for expected in [ErrorCode::None, ErrorCode::UnknownTopicOrPartition] {
            let answer = client.call_at(version, &requests::delete_topic(&topic.name, version)).responses.remove(0);
            assert_eq!((answer.name, code(answer.error_code)), (Some(topic_name(&topic.name)), expected), "v{version}");
        }
        eventually("the topic is gone", || !client.has_topic(&topic.name));
        assert_eq!(client.try_produce(&topic, 0, batch(&["late"])), Err(ErrorCode::UnknownTopicId));
    }
}

#[test]
fn a_topic_is_deleted_by_name_or_by_id_but_not_by_both_or_neither() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    let by_id = DeleteTopicState::default().with_name(None).with_topic_id(topic.id.0);
    let cases = [
        (by_id.clone().with_name(Some(topic_name(&topic.name))), ErrorCode::InvalidRequest),
        (by_id.clone().with_topic_id(TopicId::ZERO.0), ErrorCode::InvalidRequest),
        (by_id.clone(), ErrorCode::None),
        (by_id, ErrorCode::UnknownTopicId),
    ];
    for (state, expected) in cases {
        let request = DeleteTopicsRequest::default().with_topics(vec![state]).with_timeout_ms(30_000);
        assert_eq!(code(client.call(&request).responses[0].error_code), expected, "{request:?}");
    }
}

#[test]
fn a_recreated_topic_inherits_no_record_producer_or_config() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let (old, producer) = (client.new_topic(4, &[("max.message.bytes", "500")]), client.new_producer());
    for partition in 0..4 {
        client.produce(&old, partition, sequenced(producer, 0, &["old"]));
    }
    client.delete_topic(&old);
    let new = client.create_topic(&old.name, 4, &[]);

    assert_ne!(new.id, old.id);
    for partition in 0..4 {
        assert_eq!(client.end_offset(&new, partition), 0);
        client.produce(&new, partition, sequenced(producer, 0, &["new"]));
        assert_eq!(client.values(&new, partition), ["new"]);
        assert_eq!(client.try_produce(&new, partition, sized(1000)), Ok(1));
    }
}

#[test]
fn every_version_adds_partitions_and_only_adds() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    client.produce(&topic, 0, batch(&["kept"]));
    for (count, version) in (2..).zip(client.versions::<CreatePartitionsRequest>()) {
        let mut elsewhere = grow(&topic.name, count + 1);
        elsewhere.topics[0].assignments =
            Some(vec![CreatePartitionsAssignment::default().with_broker_ids(vec![7.into()])]);
        let cases = [
            (grow(&topic.name, 50).with_validate_only(true), ErrorCode::None),
            (grow(&topic.name, count), ErrorCode::None),
            (grow(&topic.name, count), ErrorCode::InvalidPartitions),
            (grow(&topic.name, count - 1), ErrorCode::InvalidPartitions),
            (grow("unknown", count), ErrorCode::UnknownTopicOrPartition),
            (elsewhere, ErrorCode::InvalidReplicaAssignment),
        ];
        for (request, expected) in cases {
            assert_eq!(
                code(client.call_at(version, &request).results[0].error_code),
                expected,
                "v{version}: {request:?}"
            );
        }
        client.wait_until_served(&topic, count);
        assert_eq!(client.describe(&topic.name).partitions.len(), count as usize);
        assert_eq!(client.produce(&topic, count - 1, batch(&["a"])), 0);
    }
    assert_eq!(client.values(&topic, 0), ["kept"]);
}

#[test]
fn changes_to_topics_survive_a_kill_and_deletion_can_be_turned_off() {
    let mut broker = Broker::start();
    let mut client = broker.client();
    let [grown, deleted, old]: [Topic; 3] = [(); 3].map(|()| client.new_topic(1, &[("max.message.bytes", "500")]));
    client.produce(&old, 0, batch(&["old"]));
    client.call(&grow(&grown.name, 3));
    client.delete_topic(&deleted);
    client.delete_topic(&old);
    let new = client.create_topic(&old.name, 1, &[]);
    broker.kill();

    broker.set("delete.topic.enable", false).boot();
    let mut client = broker.client();
    assert_eq!(client.try_produce(&grown, 2, sized(1000)), Err(ErrorCode::MessageTooLarge));
    assert!(!client.has_topic(&deleted.name));
    // After this restart, Kafka 4.4 holds the new topic to the deleted one's limit.
    assert_eq!(client.try_produce(&new, 0, sized(if is_kafka() { 10 } else { 1000 })), Ok(0));
    let refused = client.attempt(async |connection| connection.delete_topic(&grown.name).await);
    assert_eq!(refused, Err(ErrorCode::TopicDeletionDisabled));
}

#[test]
fn a_deleted_topics_files_are_removed() {
    ringmill_only!();
    let broker = Broker::start_with(&[("log.segment.delete.delay.ms", "0")]);
    let mut client = broker.client();
    let topic = client.new_topic(4, &[]);
    for partition in 0..4 {
        client.produce(&topic, partition, batch(&["a"]));
    }
    client.delete_topic(&topic);
    eventually("nothing is left", || !files::names(&broker.data()).iter().any(|name| name.starts_with(&topic.name)));
}
