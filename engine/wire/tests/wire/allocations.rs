//! The hot path's allocations, counted.

use allocation_counter::measure;
use bytes::BytesMut;
use ringmill_wire::batch::{BatchBuilder, Codec, Header, ProduceRules, Validator};
use ringmill_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use ringmill_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use ringmill_wire::messages::{FetchRequest, ProduceRequest, TopicName};
use ringmill_wire::{Api, ErrorCode, LeaderEpoch, Offset, RequestHeader, encode_request, fetch, produce};

use crate::NOW_MS;

/// A frame as a connection has it: split from a shared buffer, after its length.
fn frame<R: Api>(version: i16, request: &R) -> BytesMut {
    let mut buffer = BytesMut::new();
    encode_request(&mut buffer, 1, Some("client"), version, request).unwrap();
    buffer.split_off(4)
}

#[test]
fn a_produce_request_costs_one_allocation_and_copies_no_record() {
    let partitions = Codec::ALL.map(|codec| {
        let mut builder = BatchBuilder::new(codec);
        for number in 0..2_000_u32 {
            let header = Header { key: b"name", value: Some(b"value") };
            builder.push_with_headers(NOW_MS, Some(&number.to_be_bytes()), Some(&[7; 100]), &[header]);
        }
        PartitionProduceData::default().with_records(Some(builder.finish().freeze()))
    });
    let topic = TopicProduceData::default().with_name(TopicName("topic".into())).with_partition_data(partitions.into());
    let request = ProduceRequest::default().with_topic_data(vec![topic]);
    let (mut validator, mut answers, mut out) = (Validator::new(), Vec::new(), BytesMut::new());

    let [_warming_up, warm] = [frame(12, &request), frame(12, &request)].map(|mut frame| {
        let extent = frame.as_ptr_range();
        measure(|| {
            let header = RequestHeader::split_from(&mut frame).unwrap();
            let request = produce::Request::decode(frame, header.api_version).unwrap();
            answers.clear();
            for partition in request.partitions {
                let mut batch = validator.validate(partition.records, &ProduceRules::default(), NOW_MS).unwrap();
                batch.stamp(Offset(9), LeaderEpoch(0));
                assert!(extent.contains(&batch.into_bytes().as_ptr()));
                answers.push(produce::PartitionResponse::appended(partition.index, Offset(9), None, Offset(0)));
            }
            out.clear();
            let response = produce::Response { topics: &request.topics, partitions: &answers, ..Default::default() };
            response.encode(&mut out, header.correlation_id, header.api_version).unwrap();
        })
    });

    assert_eq!(warm.count_total, 1);
}

#[test]
fn a_fetch_request_costs_one_allocation() {
    let topic = FetchTopic::default().with_partitions(vec![FetchPartition::default(); 500]);
    let mut frame = frame(17, &FetchRequest::default().with_topics(vec![topic]));
    let answer = fetch::PartitionResponse { records_len: 1_000, ..fetch::PartitionResponse::new(0, ErrorCode::None) };
    let (answers, mut out, mut holes) = (vec![answer; 500], BytesMut::with_capacity(1 << 16), Vec::with_capacity(500));

    let memory = measure(|| {
        let header = RequestHeader::split_from(&mut frame).unwrap();
        let request = fetch::Request::decode(frame.freeze(), header.api_version).unwrap();
        let response = fetch::Response { topics: &request.topics, partitions: &answers, ..Default::default() };
        response.encode(&mut out, &mut holes, header.correlation_id, header.api_version).unwrap();
    });

    assert_eq!((memory.count_total, holes.len()), (1, 500));
}
