//! The hand-written codecs of Produce and Fetch, held to the generated ones: a request reads the same by both, and a
//! response that is made from its fields reads back as it was meant.
#![no_main]

use bytes::{Buf, Bytes, BytesMut};
use ringmill_wire::batch::RecordError;
use ringmill_wire::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use ringmill_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use ringmill_wire::messages::{FetchRequest, ProduceRequest};
use ringmill_wire::{BrokerId, CurrentLeader, DecodeError, Encodable, ErrorCode, LeaderEpoch, NodeEndpoint, Offset};
use ringmill_wire::{ProducerId, StrBytes, TopicId, TopicRange, TopicRef, Uuid};
use ringmill_wire::{decode_request, decode_response, fetch, produce};

libfuzzer_sys::fuzz_target!(init: ringmill_fuzz::offer_seeds(seeds), |input: &[u8]| check(input));

fn check(input: &[u8]) {
    let [api, version, body @ ..] = input else { return };
    let check = if api & 1 == 0 { check_produce } else { check_fetch };
    check(Bytes::copy_from_slice(body), i16::from(*version));
}

fn topic_ref(name: &StrBytes, id: Uuid, version: i16) -> TopicRef {
    if version >= 13 { TopicRef::Id(TopicId(id)) } else { TopicRef::Name(name.clone()) }
}

fn nested<P, T>(topics: &[TopicRange], partitions: &[P], essence: impl Fn(&P) -> T) -> Vec<(TopicRef, Vec<T>)> {
    assert_eq!(topics.iter().map(|topic| topic.partitions.len()).sum::<usize>(), partitions.len());
    let nest = |topic: &TopicRange| partitions[topic.partitions.clone()].iter().map(&essence).collect();
    topics.iter().map(|topic| (topic.topic.clone(), nest(topic))).collect()
}

fn leader(id: i32) -> Option<CurrentLeader> {
    (id > 0).then_some(CurrentLeader { id: BrokerId(id), epoch: LeaderEpoch(id / 2) })
}

fn endpoints(host: &StrBytes) -> Vec<NodeEndpoint> {
    let endpoint = NodeEndpoint { id: BrokerId(1), host: host.clone(), port: 9092, rack: Some(host.clone()) };
    vec![endpoint; host.len() % 3]
}

fn check_produce(body: Bytes, version: i16) {
    let ours = produce::Request::decode(body[..].into(), version);
    let theirs = decode_request::<ProduceRequest>(body, version);
    assert_eq!(ours.is_ok(), theirs.is_ok(), "{ours:?} {theirs:?}");
    let (Ok(ours), Ok(theirs)) = (ours, theirs) else { return };

    assert_eq!(ours.transactional_id, theirs.transactional_id.map(|id| id.0));
    assert_eq!((ours.acks, ours.timeout_ms), (theirs.acks, theirs.timeout_ms));
    let topics = theirs.topic_data.into_iter().map(|topic| {
        let partitions = topic.partition_data.into_iter().map(|data| (data.index, data.records.unwrap_or_default()));
        (topic_ref(&topic.name, topic.topic_id, version), partitions.collect())
    });
    let essence = |partition: &produce::Partition| (partition.index, partition.records.clone().freeze());
    assert_eq!(nested(&ours.topics, &ours.partitions, essence), topics.collect::<Vec<_>>());
    answer_produce(&ours, version);
}

fn answer_produce(request: &produce::Request, version: i16) {
    let answer = |partition: &produce::Partition| {
        let text = String::from_utf8_lossy(&partition.records).into_owned();
        let record_error = RecordError { index: partition.index, message: text.clone().into() };
        produce::PartitionResponse {
            base_offset: Offset(partition.index.into()),
            record_errors: vec![record_error; text.len() % 3],
            error_message: Some(text).filter(|text| !text.is_empty()),
            current_leader: leader(partition.index),
            ..produce::PartitionResponse::failed(partition.index, ErrorCode::from_code(request.acks))
        }
    };
    let partitions = &request.partitions.iter().map(answer).collect::<Vec<_>>();
    let node_endpoints = &endpoints(&request.transactional_id.clone().unwrap_or_default());
    let (topics, throttle_time_ms, mut frame) = (&request.topics, request.timeout_ms, BytesMut::new());
    let response = produce::Response { topics, partitions, throttle_time_ms, node_endpoints };
    response.encode(&mut frame, 7, version).expect("a request can be answered");
    assert_eq!(frame.get_u32() as usize, frame.len());

    let (_, read) = decode_response::<ProduceRequest>(frame.freeze(), version).expect("a client can read it");
    let has_hints = version >= produce::FIRST_VERSION_WITH_LEADER_HINTS;
    assert_eq!(read.throttle_time_ms, throttle_time_ms);
    assert_eq!(read.node_endpoints.len(), if has_hints { node_endpoints.len() } else { 0 });
    let meant = nested(topics, partitions, |sent| {
        let leader = sent.current_leader.filter(|_| has_hints).map_or(-1, |leader| leader.id.0);
        let record_errors = if version >= 8 { sent.record_errors.len() } else { 0 };
        (sent.index, sent.error.code(), sent.base_offset.0, record_errors, leader)
    });
    let read = read.responses.iter().map(|topic| {
        let partitions = topic.partition_responses.iter().map(|read| {
            (read.index, read.error_code, read.base_offset, read.record_errors.len(), read.current_leader.leader_id.0)
        });
        (topic_ref(&topic.name, topic.topic_id, version), partitions.collect())
    });
    assert_eq!(read.collect::<Vec<_>>(), meant);
}

fn check_fetch(body: Bytes, version: i16) {
    let (ours, theirs) = match (fetch::Request::decode(body.clone(), version), decode_request(body, version)) {
        (Ok(ours), Ok::<FetchRequest, _>(theirs)) => (ours, theirs),
        // Ours skips tags that theirs reads, and refuses an isolation level that theirs passes on.
        (Ok(_), Err(error)) => return assert!(version >= 12, "{error}"),
        (Err(DecodeError::Field { field: "isolation_level", .. }), _) | (Err(_), Err(_)) => return,
        (Err(error), Ok(_)) => panic!("{error}"),
    };
    let replica_id = if version >= 15 { theirs.replica_state.replica_id } else { theirs.replica_id };
    assert_eq!(
        [ours.replica_id.0, ours.max_wait_ms, ours.min_bytes, ours.max_bytes, ours.session_id, ours.session_epoch],
        [replica_id.0, theirs.max_wait_ms, theirs.min_bytes, theirs.max_bytes, theirs.session_id, theirs.session_epoch],
    );
    assert_eq!((ours.isolation_level as i8, &ours.rack_id), (theirs.isolation_level, &theirs.rack_id));
    let topics = theirs.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|theirs| fetch::Partition {
            index: theirs.partition,
            current_leader_epoch: LeaderEpoch(theirs.current_leader_epoch),
            fetch_offset: Offset(theirs.fetch_offset),
            last_fetched_epoch: LeaderEpoch(theirs.last_fetched_epoch),
            log_start_offset: Offset(theirs.log_start_offset),
            max_bytes: theirs.partition_max_bytes,
        });
        (topic_ref(&topic.topic, topic.topic_id, version), partitions.collect())
    });
    assert_eq!(nested(&ours.topics, &ours.partitions, Clone::clone), topics.collect::<Vec<_>>());
    let forgotten = theirs.forgotten_topics_data.iter();
    let forgotten = forgotten.map(|topic| (topic_ref(&topic.topic, topic.topic_id, version), topic.partitions.clone()));
    assert_eq!(nested(&ours.forgotten_topics, &ours.forgotten_partitions, Clone::clone), forgotten.collect::<Vec<_>>());
    answer_fetch(&ours, version);
}

fn answer_fetch(request: &fetch::Request, version: i16) {
    let answer = |asked: &fetch::Partition| {
        let (epoch, offset) = (asked.last_fetched_epoch, asked.fetch_offset);
        let aborted = fetch::AbortedTransaction { producer_id: ProducerId(1), first_offset: offset };
        fetch::PartitionResponse {
            high_watermark: offset,
            diverging_epoch: (epoch.0 > 0).then_some(fetch::DivergingEpoch { epoch, end_offset: offset }),
            current_leader: leader(asked.current_leader_epoch.0),
            aborted_transactions: usize::try_from(asked.index % 3).ok().map(|count| vec![aborted; count]),
            records_len: asked.max_bytes as usize % 300,
            ..fetch::PartitionResponse::new(asked.index, ErrorCode::None)
        }
    };
    let partitions = &request.partitions.iter().map(answer).collect::<Vec<_>>();
    let (topics, node_endpoints) = (&request.topics, &endpoints(&request.rack_id));
    let (mut encoded, mut holes) = (BytesMut::new(), Vec::new());
    let response = fetch::Response { topics, partitions, node_endpoints, ..fetch::Response::default() };
    response.encode(&mut encoded, &mut holes, 7, version).expect("a request can be answered");
    let records = |partition: &fetch::PartitionResponse| vec![partition.index as u8; partition.records_len];
    let mut frame = encoded.to_vec();
    for hole in holes.iter().rev() {
        frame.splice(hole.position..hole.position, records(&partitions[hole.partition]));
    }
    let mut frame = Bytes::from(frame);
    assert_eq!(frame.get_u32() as usize, frame.len());

    let (_, read) = decode_response::<FetchRequest>(frame, version).expect("a client can read it");
    let has_hints = version >= fetch::FIRST_VERSION_WITH_LEADER_HINTS;
    assert_eq!(read.node_endpoints.len(), if has_hints { node_endpoints.len() } else { 0 });
    let meant = nested(topics, partitions, |sent| {
        let leader = sent.current_leader.filter(|_| has_hints).map_or(-1, |leader| leader.id.0);
        let diverging = sent.diverging_epoch.map_or(-1, |diverging| diverging.epoch.0);
        let aborted = sent.aborted_transactions.as_ref().map(Vec::len);
        (sent.index, sent.high_watermark.0, leader, diverging, aborted, Some(Bytes::from(records(sent))))
    });
    let read = read.responses.into_iter().map(|topic| {
        let partitions = topic.partitions.into_iter().map(|read| {
            let (leader, diverging) = (read.current_leader.leader_id.0, read.diverging_epoch.epoch);
            let aborted = read.aborted_transactions.as_ref().map(Vec::len);
            (read.partition_index, read.high_watermark, leader, diverging, aborted, read.records)
        });
        (topic_ref(&topic.topic, topic.topic_id, version), partitions.collect())
    });
    assert_eq!(read.collect::<Vec<_>>(), meant);
}

fn seeds() -> Vec<Vec<u8>> {
    fn seed(api: u8, version: i16, request: &impl Encodable) -> Vec<u8> {
        let mut seed = BytesMut::from(&[api, version as u8][..]);
        request.encode(&mut seed, version).expect("the request is valid");
        seed.to_vec()
    }
    let partition = PartitionProduceData::default().with_records(Some(Bytes::from_static(b"records")));
    let topic = TopicProduceData::default().with_partition_data(vec![partition; 2]);
    let produce = ProduceRequest::default().with_topic_data(vec![topic; 2]);
    let fetch = |version| {
        let topic = FetchTopic::default().with_partitions(vec![FetchPartition::default(); 2]);
        let forgotten = vec![ForgottenTopic::default().with_partitions(vec![1]); usize::from(version >= 7)];
        let mut request = FetchRequest::default().with_topics(vec![topic; 2]).with_forgotten_topics_data(forgotten);
        if version >= 15 {
            request.replica_state.replica_epoch = 1;
        }
        seed(1, version, &request)
    };
    produce::VERSIONS.map(|version| seed(0, version, &produce)).chain(fetch::VERSIONS.map(fetch)).collect()
}
