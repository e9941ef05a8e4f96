//! DescribeProducers and WriteTxnMarkers, by which an operator finds a transaction that hangs, and ends it.

use ringmill_net::client::Topic;
use ringmill_net::client::requests::topic_name;
use ringmill_wire::messages::describe_producers_request::TopicRequest;
use ringmill_wire::messages::describe_producers_response::ProducerState;
use ringmill_wire::messages::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use ringmill_wire::messages::{DescribeProducersRequest, WriteTxnMarkersRequest};
use ringmill_wire::topic::TRANSACTION_STATE;
use ringmill_wire::transaction::{Outcome, Producer};
use ringmill_wire::{ErrorCode, ProducerId};

use super::reader::{Answer, COMMITTED, fetching};
use super::writer::{EXPLICIT, IMPLICIT, Writer};
use super::{SETTINGS, shared_broker};
use crate::harness::batches::{batch, headers, now_ms, sequenced};
use crate::harness::responses::{code, unless_error};
use crate::harness::{Broker, Client, FOREVER_MS, ringmill_only};

impl Client {
    /// By id.
    #[track_caller]
    pub(super) fn producers(&mut self, name: &str, partition: i32) -> Result<Vec<ProducerState>, ErrorCode> {
        let topic = TopicRequest::default().with_name(topic_name(name)).with_partition_indexes(vec![partition]);
        let mut response = self.call(&DescribeProducersRequest::default().with_topics(vec![topic]));
        let mut answer = response.topics.remove(0).partitions.remove(0);
        answer.active_producers.sort_by_key(|state| state.producer_id);
        unless_error(answer.error_code, answer.active_producers)
    }

    /// Writes an abort marker to partition 0.
    #[track_caller]
    pub(super) fn abort(&mut self, name: &str, producer: Producer, coordinator_epoch: i32) -> ErrorCode {
        let marker = marker(name, &[0], producer).with_coordinator_epoch(coordinator_epoch);
        let response = self.call(&WriteTxnMarkersRequest::default().with_markers(vec![marker]));
        code(response.markers[0].topics[0].partitions[0].error_code)
    }
}

fn marker(name: &str, partitions: &[i32], producer: Producer) -> WritableTxnMarker {
    let topic = WritableTxnMarkerTopic::default().with_name(topic_name(name)).with_partition_indexes(partitions.into());
    let marker = WritableTxnMarker::default().with_topics(vec![topic]);
    marker.with_producer_id(producer.id.0.into()).with_producer_epoch(producer.epoch)
}

/// The epoch, the last sequence, the coordinator's epoch, and the start of the open transaction.
#[track_caller]
fn only_producer(client: &mut Client, topic: &Topic) -> (i32, i32, i32, i64) {
    let [it] = client.producers(&topic.name, 0).unwrap().try_into().unwrap();
    (it.producer_epoch, it.last_sequence, it.coordinator_epoch, it.current_txn_start_offset)
}

#[test]
fn describe_producers_follows_a_transaction_from_its_first_write_to_its_marker() {
    let broker = shared_broker();
    let mut client = broker.client();
    for (version, after) in [(EXPLICIT, (0, 2, 0, -1)), (IMPLICIT, (1, -1, 0, -1))] {
        let (topic, mut writer) = (client.new_topic(1, &[]), Writer::new(&broker, version));
        client.produce(&topic, 0, batch(&["plain"]));
        assert_eq!(client.producers(&topic.name, 0), Ok(vec![]));

        writer.write(&topic, 0, &["a", "b"]);
        writer.write(&topic, 0, &["c"]);
        assert_eq!(only_producer(&mut client, &topic), (0, 2, -1, 1), "v{version}");
        writer.commit();
        assert_eq!(only_producer(&mut client, &topic), after, "v{version}");
    }
}

#[test]
fn describe_producers_lists_idempotent_producers_too_with_their_last_timestamps() {
    let broker = shared_broker();
    let (mut client, mut writer) = (broker.client(), Writer::new(&broker, IMPLICIT));
    let (topic, idempotent, dated) = (client.new_topic(1, &[]), client.new_producer(), now_ms() - 5000);
    writer.send(&writer.request(&topic, [(0, writer.batch(0, dated, &["a"]))])).unwrap();
    let plain = sequenced(idempotent, 0, &["b", "c"]);
    client.produce(&topic, 0, plain.clone());

    let listed = client.producers(&topic.name, 0).unwrap().into_iter();
    let listed = listed.map(|it| (it.producer_id.0, it.last_sequence, it.last_timestamp, it.current_txn_start_offset));
    let mut expected =
        [(writer.producer.id.0, 0, dated, 0), (idempotent.id.0, 1, headers(&plain)[0].max_timestamp, -1)];
    expected.sort_unstable();
    assert_eq!(Vec::from_iter(listed), expected);
}

#[test]
fn describe_producers_refuses_what_is_not_a_partition() {
    let broker = shared_broker();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);

    assert_eq!(client.producers(&topic.name, 1), Err(ErrorCode::UnknownTopicOrPartition));
    assert_eq!(client.producers("never-created", 0), Err(ErrorCode::UnknownTopicOrPartition));
    assert_eq!(client.producers("no spaces", 0), Err(ErrorCode::InvalidTopicException));
}

#[test]
fn an_operators_marker_aborts_a_transaction_and_frees_its_consumers() {
    let broker = shared_broker();
    let (mut client, mut writer) = (broker.client(), Writer::new(&broker, EXPLICIT));
    let topic = client.new_topic(1, &[]);
    writer.write(&topic, 0, &["hangs"]);
    client.produce(&topic, 0, batch(&["behind it"]));
    let waiting = client.park(&fetching(&topic, COMMITTED, 0).with_max_wait_ms(FOREVER_MS));

    assert_eq!(writer.client.abort(&topic.name, writer.producer, 5), ErrorCode::None);
    let answer = Answer::new(client.receive(waiting));
    assert_eq!((answer.markers(), answer.consume(&mut 0)), (vec![(2, Outcome::Abort)], vec![(1, "behind it".into())]));
    assert_eq!(only_producer(&mut client, &topic), (0, 0, 5, -1));
}

#[test]
fn a_marker_from_an_older_producer_or_coordinator_is_refused() {
    let broker = shared_broker();
    let mut client = broker.client();
    let (topic, at) = (client.new_topic(1, &[]), |epoch| Producer { id: ProducerId(1 << 40), epoch });

    assert_eq!(client.abort(&topic.name, at(3), 5), ErrorCode::None);
    assert_eq!(client.abort(&topic.name, at(2), 5), ErrorCode::InvalidProducerEpoch);
    assert_eq!(client.abort(&topic.name, at(3), 4), ErrorCode::TransactionCoordinatorFenced);
    assert_eq!(client.latest(&topic), (1, 1));
    assert_eq!(client.abort(&topic.name, at(3), 5), ErrorCode::None);
    assert_eq!(client.fetch_as(COMMITTED, &topic, 0).aborted(), Some(vec![]));
}

#[test]
fn a_marker_that_names_no_producer_is_refused() {
    let broker = shared_broker();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);

    for (id, epoch) in [(-1, 0), (7, -1)] {
        assert_eq!(client.abort(&topic.name, Producer { id: ProducerId(id), epoch }, 0), ErrorCode::UnknownServerError);
    }
    assert_eq!(client.latest(&topic), (0, 0));
}

#[test]
fn one_request_carries_the_markers_of_many_producers_and_partitions() {
    let broker = shared_broker();
    let (mut client, mut writers) = (broker.client(), [EXPLICIT; 2].map(|version| Writer::new(&broker, version)));
    let topic = client.new_topic(4, &[]);
    writers[0].write(&topic, 0, &["committed"]);
    writers[1].write(&topic, 0, &["aborted"]);
    let [first, second] = writers.map(|writer| writer.producer);

    let commit = marker(&topic.name, &[0, 1, 2, 3, 4], first).with_transaction_result(true);
    let markers = vec![commit, marker(&topic.name, &[0], second)];
    let mut answers = Vec::new();
    for marker in client.call(&WriteTxnMarkersRequest::default().with_markers(markers)).markers {
        let partitions = marker.topics.iter().flat_map(|topic| &topic.partitions);
        answers.extend(partitions.map(|it| (marker.producer_id.0 == second.id.0, it.partition_index, it.error_code)));
    }
    answers.sort_unstable();
    let unknown = ErrorCode::UnknownTopicOrPartition.code();
    assert_eq!(
        answers,
        [(false, 0, 0), (false, 1, 0), (false, 2, 0), (false, 3, 0), (false, 4, unknown), (true, 0, 0)]
    );
    assert_eq!(client.committed_values(&topic), ["committed"]);
    assert_eq!([0, 1, 2, 3].map(|partition| client.end_offset(&topic, partition)), [4, 1, 1, 1]);
}

#[test]
fn a_marker_in_the_coordinators_own_topic_does_not_disturb_it() {
    ringmill_only!();
    let mut broker = Broker::start_with(SETTINGS);
    let (topic, mut writer) = (broker.client().new_topic(1, &[]), Writer::new(&broker, IMPLICIT));
    assert_eq!(broker.client().abort(TRANSACTION_STATE, writer.producer, 0), ErrorCode::None);
    writer.write(&topic, 0, &["a"]);

    broker.restart();
    writer.reconnect(&broker);
    writer.commit();
    assert_eq!(broker.client().committed_values(&topic), ["a"]);
}
