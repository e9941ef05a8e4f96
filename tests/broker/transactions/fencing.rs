//! What becomes of a transaction whose producer is replaced, or goes silent.

use std::time::{Duration, Instant};

use ringmill_net::client::Topic;
use ringmill_net::client::requests::topic_name;
use ringmill_wire::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use ringmill_wire::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use ringmill_wire::messages::{AddOffsetsToTxnRequest, OffsetFetchRequest, TxnOffsetCommitRequest};
use ringmill_wire::transaction::Outcome;
use ringmill_wire::{ErrorCode, produce};

use super::reader::{Answer, COMMITTED, fetching};
use super::shared_broker;
use super::writer::{EXPLICIT, IMPLICIT, Writer, patiently};
use crate::groups::group::Group;
use crate::harness::responses::{code, outcomes, unless_error};
use crate::harness::{FOREVER_MS, wait_for};

#[test]
fn a_second_instance_fences_the_first_and_aborts_its_transaction() {
    let broker = shared_broker();
    let (mut client, mut first) = (broker.client(), Writer::new(&broker, EXPLICIT));
    let topic = client.new_topic(1, &[]);
    first.write(&topic, 0, &["a"]);

    let second = first.successor(&broker);
    assert_eq!(second.producer.id, first.producer.id);
    assert!(second.producer.epoch > first.producer.epoch);
    for version in produce::VERSIONS {
        let refused = outcomes(client.call_at(version, &first.request_at(&topic, 1)));
        assert_eq!(refused, [Err(ErrorCode::InvalidProducerEpoch)], "v{version}");
    }
    let (old, new) = (Err(ErrorCode::InvalidProducerEpoch), Err(ErrorCode::ProducerFenced));
    assert_eq!([0, 1, 2, 3].map(|version| first.end_at(version, Outcome::Commit)), [old, old, new, new]);
    assert_eq!(client.latest(&topic), (2, 2));
    assert_eq!(client.committed_values(&topic), [""; 0]);
}

#[test]
fn a_fenced_producer_is_refused_by_a_partition_that_never_heard_of_it() {
    let broker = shared_broker();
    let (mut client, first) = (broker.client(), Writer::new(&broker, EXPLICIT));
    let topic = client.new_topic(1, &[]);
    first.successor(&broker).add(&topic, &[0]);

    for version in produce::VERSIONS {
        let refused = outcomes(client.call_at(version, &first.request_at(&topic, 0)));
        assert_eq!(refused, [Err(ErrorCode::InvalidProducerEpoch)], "v{version}");
    }
    assert_eq!(client.latest(&topic), (0, 0));
}

#[test]
fn a_timeout_aborts_a_transaction_and_frees_the_consumers_that_wait_for_it() {
    let broker = shared_broker();
    let mut client = broker.client();
    for version in [EXPLICIT, IMPLICIT] {
        // On a busy machine the timeout may come even before the write.
        let (mut writer, topic) = wait_for("a record is written in time", || {
            let (topic, mut writer) = (client.new_topic(1, &[]), Writer::with_timeout(&broker, version, 300));
            writer.add(&topic, &[0]);
            writer.send(&writer.request_at(&topic, 0)).ok().map(|_| (writer, topic))
        });

        let waiting = fetching(&topic, COMMITTED, 0).with_max_wait_ms(FOREVER_MS);
        let answer = Answer::new(client.call(&waiting));
        assert_eq!((answer.markers(), answer.consume(&mut 0)), (vec![(1, Outcome::Abort)], vec![]));
        assert_eq!(writer.send(&writer.request_at(&topic, 1)), Err(ErrorCode::InvalidProducerEpoch));
    }
}

#[test]
fn an_offset_in_an_open_transaction_is_unstable_until_the_timeout_aborts_it() {
    const TIMEOUT: Duration = Duration::from_secs(3);
    let broker = shared_broker();
    let topic = broker.client().new_topic(1, &[]);
    let (mut group, mut writer, while_open) = wait_for("the offsets are fetched before the timeout", || {
        let mut group = Group::new(&broker);
        group.commit(&topic, &[(0, 3)]);
        let (mut writer, began) = (Writer::with_timeout(&broker, EXPLICIT, TIMEOUT.as_millis() as i32), Instant::now());
        let sent = send_offset(&mut writer, &group, &topic, 9);
        let seen = [true, false].map(|require_stable| fetch_offset(&mut group, &topic, require_stable));
        (began.elapsed() < TIMEOUT).then_some((group, writer, sent.map(|()| seen)))
    });
    assert_eq!(while_open, Ok([[(ErrorCode::UnstableOffsetCommit, -1); 3], [(ErrorCode::None, 3); 3]]));

    writer.wait_for_state("CompleteAbort");
    assert_eq!(fetch_offset(&mut group, &topic, true), [(ErrorCode::None, 3); 3]);
}

fn send_offset(writer: &mut Writer, group: &Group, topic: &Topic, offset: i64) -> Result<(), ErrorCode> {
    let add = AddOffsetsToTxnRequest::default()
        .with_transactional_id(writer.id.clone())
        .with_producer_id(writer.producer.id.0.into())
        .with_producer_epoch(writer.producer.epoch)
        .with_group_id(group.id.clone());
    patiently(|| unless_error(writer.client.call_at(3, &add).error_code, ()))?;
    let topic = TxnOffsetCommitRequestTopic::default()
        .with_name(topic_name(&topic.name))
        .with_partitions(vec![TxnOffsetCommitRequestPartition::default().with_committed_offset(offset)]);
    let commit = TxnOffsetCommitRequest::default()
        .with_transactional_id(add.transactional_id)
        .with_producer_id(add.producer_id)
        .with_producer_epoch(add.producer_epoch)
        .with_group_id(add.group_id)
        .with_topics(vec![topic]);
    patiently(|| unless_error(writer.client.call_at(3, &commit).topics[0].partitions[0].error_code, ()))
}

/// The error and the offset of partition 0, at each version of OffsetFetch that has the flag.
fn fetch_offset(group: &mut Group, topic: &Topic, require_stable: bool) -> [(ErrorCode, i64); 3] {
    let (request, name) = (OffsetFetchRequest::default().with_require_stable(require_stable), topic_name(&topic.name));
    let wanted = OffsetFetchRequestTopic::default().with_name(name.clone()).with_partition_indexes(vec![0]);
    let single = request.clone().with_group_id(group.id.clone()).with_topics(Some(vec![wanted]));
    let wanted = OffsetFetchRequestTopics::default().with_name(name).with_partition_indexes(vec![0]);
    let wanted = OffsetFetchRequestGroup::default().with_group_id(group.id.clone()).with_topics(Some(vec![wanted]));
    let batched = request.with_groups(vec![wanted]);

    let v7 = group.client.call_at(7, &single).topics.remove(0).partitions.remove(0);
    let [v8, v9] = [8, 9].map(|version| {
        let answer = &group.client.call_at(version, &batched).groups[0].topics[0].partitions[0];
        (code(answer.error_code), answer.committed_offset)
    });
    [(code(v7.error_code), v7.committed_offset), v8, v9]
}
