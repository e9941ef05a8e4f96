//! The hand-written response encoders give the bytes that the generated ones do.

use std::fmt::Debug;

use bytes::{Bytes, BytesMut};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use ringmill_wire::batch::RecordError;
use ringmill_wire::fetch::{AbortedTransaction, DivergingEpoch, Hole};
use ringmill_wire::messages::{self, TopicName, fetch_response, produce_response};
use ringmill_wire::{ApiError, BrokerId, CurrentLeader, EncodeError, ErrorCode, LeaderEpoch, NodeEndpoint, Offset};
use ringmill_wire::{
    ProducerId, TopicId, TopicRange, TopicRef, Uuid, decode_response, encode_response, fetch, produce,
};

use crate::seeded;

type Topics<P> = Vec<(TopicName, Uuid, Vec<P>)>;

fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        vec(any::<char>(), 0..4).prop_map(String::from_iter),
        (120..135_usize).prop_map(|size| "x".repeat(size))
    ]
}

fn error() -> impl Strategy<Value = ErrorCode> {
    // KAFKA_STORAGE_ERROR depends on the version, and has a test of its own.
    (-1..56_i16).prop_map(ErrorCode::from_code)
}

fn leader() -> impl Strategy<Value = Option<CurrentLeader>> {
    option::of(
        (0..9, 0..i32::MAX).prop_map(|(id, epoch)| CurrentLeader { id: BrokerId(id), epoch: LeaderEpoch(epoch) }),
    )
}

fn endpoints() -> impl Strategy<Value = Vec<NodeEndpoint>> {
    let endpoint = (0..9, text(), any::<u16>(), option::of(text())).prop_map(|(id, host, port, rack)| NodeEndpoint {
        id: BrokerId(id),
        host: host.into(),
        port,
        rack: rack.map(Into::into),
    });
    vec(endpoint, 0..3)
}

fn topics<P: Debug>(partition: impl Strategy<Value = P>) -> impl Strategy<Value = Topics<P>> {
    let topic = (text(), any::<u128>(), vec(partition, 0..4));
    vec(topic.prop_map(|(name, id, partitions)| (TopicName(name.into()), Uuid::from_u128(id), partitions)), 0..4)
}

fn flatten<P: Clone>(topics: &Topics<P>, version: i16) -> (Vec<TopicRange>, Vec<P>) {
    let (mut ranges, mut all) = (Vec::new(), Vec::new());
    for (name, id, partitions) in topics {
        let topic = if version >= 13 { TopicRef::Id(TopicId(*id)) } else { TopicRef::Name(name.0.clone()) };
        ranges.push(TopicRange { topic, partitions: all.len()..all.len() + partitions.len() });
        all.extend_from_slice(partitions);
    }
    (ranges, all)
}

fn produce_partition() -> impl Strategy<Value = produce::PartitionResponse> {
    let record_error = (any::<i32>(), text()).prop_map(|(index, text)| RecordError { index, message: text.into() });
    (any::<(i32, i64, Option<i64>, i64)>(), error(), vec(record_error, 0..3), option::of(text()), leader()).prop_map(
        |((index, base, time, start), error, record_errors, error_message, current_leader)| {
            produce::PartitionResponse {
                error,
                record_errors,
                error_message,
                current_leader,
                ..produce::PartitionResponse::appended(index, Offset(base), time, Offset(start))
            }
        },
    )
}

fn generated_produce(ours: &produce::PartitionResponse, version: i16) -> produce_response::PartitionProduceResponse {
    let record_errors = ours.record_errors.iter().map(|error| {
        produce_response::BatchIndexAndErrorMessage::default()
            .with_batch_index(error.index)
            .with_batch_index_error_message(Some(error.message.to_string().into()))
    });
    let mut theirs = produce_response::PartitionProduceResponse::default()
        .with_index(ours.index)
        .with_error_code(ours.error.code())
        .with_base_offset(ours.base_offset.0)
        .with_log_append_time_ms(ours.log_append_time_ms.unwrap_or(-1))
        .with_log_start_offset(ours.log_start_offset.0)
        .with_record_errors(record_errors.collect())
        .with_error_message(ours.error_message.clone().map(Into::into));
    if let Some(CurrentLeader { id, epoch }) = ours.current_leader.filter(|_| version >= 10) {
        (theirs.current_leader.leader_id, theirs.current_leader.leader_epoch) = (id.0.into(), epoch.0);
    }
    theirs
}

fn fetch_partition() -> impl Strategy<Value = fetch::PartitionResponse> {
    let aborted = any::<(i64, i64)>()
        .prop_map(|(id, offset)| AbortedTransaction { producer_id: ProducerId(id), first_offset: Offset(offset) });
    let diverging = (0..i32::MAX, any::<i64>())
        .prop_map(|(epoch, end)| DivergingEpoch { epoch: LeaderEpoch(epoch), end_offset: Offset(end) });
    let hints = (option::of(diverging), leader(), option::of((0..9).prop_map(BrokerId)));
    let records_len = prop_oneof![Just(0), 1..130_usize, 16_380..16_390_usize];
    (any::<(i32, [i64; 3])>(), error(), hints, option::of(vec(aborted, 0..3)), records_len).prop_map(
        |((index, offsets), error, hints, aborted_transactions, records_len)| fetch::PartitionResponse {
            index,
            error,
            high_watermark: Offset(offsets[0]),
            last_stable_offset: Offset(offsets[1]),
            log_start_offset: Offset(offsets[2]),
            diverging_epoch: hints.0,
            current_leader: hints.1,
            preferred_read_replica: hints.2,
            aborted_transactions,
            records_len,
        },
    )
}

fn payload(partition: &fetch::PartitionResponse) -> Bytes {
    vec![partition.index as u8; partition.records_len].into()
}

fn generated_fetch(ours: &fetch::PartitionResponse, version: i16) -> fetch_response::PartitionData {
    let aborted = |ours: &AbortedTransaction| {
        fetch_response::AbortedTransaction::default()
            .with_producer_id(ours.producer_id.0.into())
            .with_first_offset(ours.first_offset.0)
    };
    let mut theirs = fetch_response::PartitionData::default()
        .with_partition_index(ours.index)
        .with_error_code(ours.error.code())
        .with_high_watermark(ours.high_watermark.0)
        .with_last_stable_offset(ours.last_stable_offset.0)
        .with_log_start_offset(ours.log_start_offset.0)
        .with_aborted_transactions(ours.aborted_transactions.as_ref().map(|all| all.iter().map(aborted).collect()))
        .with_preferred_read_replica(ours.preferred_read_replica.filter(|_| version >= 11).map_or(-1, |id| id.0).into())
        .with_records(Some(payload(ours)));
    if let Some(DivergingEpoch { epoch, end_offset }) = ours.diverging_epoch.filter(|_| version >= 12) {
        (theirs.diverging_epoch.epoch, theirs.diverging_epoch.end_offset) = (epoch.0, end_offset.0);
    }
    if let Some(CurrentLeader { id, epoch }) = ours.current_leader.filter(|_| version >= 16) {
        (theirs.current_leader.leader_id, theirs.current_leader.leader_epoch) = (id.0.into(), epoch.0);
    }
    theirs
}

/// Each generated response has an endpoint type of its own.
macro_rules! generated_endpoints {
    ($module:ident, $endpoints:expr, $wanted:expr) => {
        Vec::from_iter($endpoints.iter().filter(|_| $wanted).map(|ours| {
            let theirs = $module::NodeEndpoint::default().with_node_id(ours.id.0.into()).with_port(ours.port.into());
            theirs.with_host(ours.host.clone()).with_rack(ours.rack.clone())
        }))
    };
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_produce_response_is_the_generated_one_at_every_version(
        nested in topics(produce_partition()),
        node_endpoints in endpoints(),
        throttle_time_ms: i32,
    ) {
        for version in produce::VERSIONS {
            let responses = nested.iter().map(|(name, id, partitions)| {
                let partitions = partitions.iter().map(|ours| generated_produce(ours, version)).collect();
                let topic = produce_response::TopicProduceResponse::default().with_partition_responses(partitions);
                topic.with_name(name.clone()).with_topic_id(*id)
            });
            let generated = messages::ProduceResponse::default()
                .with_responses(responses.collect())
                .with_throttle_time_ms(throttle_time_ms)
                .with_node_endpoints(generated_endpoints!(produce_response, node_endpoints, version >= 10));
            let (mut ours, mut theirs) = (BytesMut::from("earlier"), BytesMut::from("earlier"));
            encode_response(&mut theirs, 7, version, &generated).unwrap();

            let (topics, partitions) = &flatten(&nested, version);
            let response = produce::Response { topics, partitions, throttle_time_ms, node_endpoints: &node_endpoints };
            response.encode(&mut ours, 7, version).unwrap();

            prop_assert_eq!(ours, theirs, "v{}", version);
        }
    }

    #[test]
    fn a_fetch_response_with_its_holes_filled_is_the_generated_one_at_every_version(
        nested in topics(fetch_partition()),
        node_endpoints in endpoints(),
        (throttle_time_ms, session_id, error) in (any::<i32>(), any::<i32>(), error()),
    ) {
        for version in fetch::VERSIONS {
            let responses = nested.iter().map(|(name, id, partitions)| {
                let partitions = partitions.iter().map(|ours| generated_fetch(ours, version)).collect();
                let topic = fetch_response::FetchableTopicResponse::default().with_partitions(partitions);
                topic.with_topic(name.clone()).with_topic_id(*id)
            });
            let generated = messages::FetchResponse::default()
                .with_responses(responses.collect())
                .with_throttle_time_ms(throttle_time_ms)
                .with_error_code(error.code())
                .with_session_id(if version >= 7 { session_id } else { 0 })
                .with_node_endpoints(generated_endpoints!(fetch_response, node_endpoints, version >= 16));
            let (mut out, mut theirs) = (BytesMut::from("earlier"), BytesMut::from("earlier"));
            encode_response(&mut theirs, 7, version, &generated).unwrap();

            let ((topics, partitions), node_endpoints) = (&flatten(&nested, version), &node_endpoints[..]);
            let response = fetch::Response { throttle_time_ms, error, session_id, topics, partitions, node_endpoints };
            let mut holes = Vec::new();
            response.encode(&mut out, &mut holes, 7, version).unwrap();
            let mut ours = out.to_vec();
            for Hole { partition, position, length } in holes.into_iter().rev() {
                prop_assert!(length > 0 && length == partitions[partition].records_len);
                ours.splice(position..position, payload(&partitions[partition]));
            }

            prop_assert!(ours == theirs, "v{}", version);
        }
    }
}

fn one_topic(partitions: usize) -> [TopicRange; 1] {
    [TopicRange { topic: TopicRef::Name("topic".into()), partitions: 0..partitions }]
}

#[test]
fn old_consumers_are_told_of_a_storage_error_as_a_change_of_leader() {
    let partitions = &[fetch::PartitionResponse::new(0, ErrorCode::KafkaStorageError)];
    let told = [5, 6].map(|version| {
        let mut out = BytesMut::new();
        let response = fetch::Response { topics: &one_topic(1), partitions, ..Default::default() };
        response.encode(&mut out, &mut Vec::new(), 1, version).unwrap();
        let (_, decoded) = decode_response::<messages::FetchRequest>(out.freeze().split_off(4), version).unwrap();
        ErrorCode::from_code(decoded.responses[0].partitions[0].error_code)
    });
    assert_eq!(told, [ErrorCode::NotLeaderOrFollower, ErrorCode::KafkaStorageError]);
}

#[test]
fn a_fetch_response_that_cannot_be_sent_leaves_nothing_behind() {
    let large = fetch::PartitionResponse { records_len: 1 << 30, ..fetch::PartitionResponse::new(0, ErrorCode::None) };
    let response = fetch::Response { topics: &one_topic(2), partitions: &[large.clone(), large], ..Default::default() };
    let (mut out, mut holes) = (BytesMut::from("earlier"), Vec::new());

    assert!(matches!(response.encode(&mut out, &mut holes, 1, 12), Err(EncodeError::FrameTooLarge(_))));
    assert_eq!(response.encode(&mut out, &mut holes, 1, 13), Err(EncodeError::TopicForm(13)));

    assert!(out == "earlier" && holes.is_empty());
}

#[test]
fn a_message_too_long_for_the_protocol_is_cut_between_characters() {
    let partitions =
        &[produce::PartitionResponse::failed(0, ApiError::new(ErrorCode::InvalidRecord, "é".repeat(20_000)))];
    let mut out = BytesMut::new();
    produce::Response { topics: &one_topic(1), partitions, ..Default::default() }.encode(&mut out, 1, 8).unwrap();
    let (_, decoded) = decode_response::<messages::ProduceRequest>(out.freeze().split_off(4), 8).unwrap();
    assert_eq!(decoded.responses[0].partition_responses[0].error_message.as_deref(), Some(&*"é".repeat(16_383)));
}
