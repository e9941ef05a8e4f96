//! The broker's side of Produce and Fetch: decoding a request with its header, and encoding the response.

use std::hint::black_box;

use bytes::BytesMut;
use criterion::{BatchSize, Criterion};
use ringmill_wire::batch::Codec;
use ringmill_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use ringmill_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use ringmill_wire::messages::{FetchRequest, ProduceRequest};
use ringmill_wire::{Api, ErrorCode, Offset, RequestHeader, encode_request, fetch, produce};

use crate::records;

const PRODUCE_VERSION: i16 = *produce::VERSIONS.end();
const FETCH_VERSION: i16 = *fetch::VERSIONS.end();
/// Few enough to stay in the cache, and enough to hide the reading of the clock.
const FRAMES_AT_ONCE: BatchSize = BatchSize::NumIterations(64);

pub fn bench(criterion: &mut Criterion) {
    for partitions in [1, 20] {
        bench_produce(criterion, partitions);
        bench_fetch(criterion, partitions);
    }
}

fn bench_produce(criterion: &mut Criterion, partitions: usize) {
    let batch = records::batch(Codec::None, &records::values(1, 100)).into_bytes();
    let data = vec![PartitionProduceData::default().with_records(Some(batch)); partitions];
    let topics = vec![TopicProduceData::default().with_partition_data(data)];
    let frame = frame(PRODUCE_VERSION, &ProduceRequest::default().with_topic_data(topics));
    let decode = |mut frame| {
        let header = RequestHeader::split_from(&mut frame).expect("the header is valid");
        produce::Request::decode(frame, header.api_version).expect("the request is valid")
    };
    criterion.bench_function(&format!("wire/produce/decode/{partitions}-partitions"), |bencher| {
        bencher.iter_batched(|| shared(&frame), decode, FRAMES_AT_ONCE);
    });

    let (request, mut out) = (decode(frame), BytesMut::new());
    let answers = vec![produce::PartitionResponse::appended(0, Offset(9), None, Offset(0)); partitions];
    let response = produce::Response { topics: &request.topics, partitions: &answers, ..Default::default() };
    criterion.bench_function(&format!("wire/produce/encode/{partitions}-partitions"), |bencher| {
        bencher.iter(|| {
            out.clear();
            black_box(&response).encode(black_box(&mut out), 1, PRODUCE_VERSION).expect("the response is valid");
        });
    });
}

fn bench_fetch(criterion: &mut Criterion, partitions: usize) {
    let topics = vec![FetchTopic::default().with_partitions(vec![FetchPartition::default(); partitions])];
    let frame = frame(FETCH_VERSION, &FetchRequest::default().with_topics(topics));
    let decode = |mut frame| {
        let header = RequestHeader::split_from(&mut frame).expect("the header is valid");
        fetch::Request::decode(frame.freeze(), header.api_version).expect("the request is valid")
    };
    criterion.bench_function(&format!("wire/fetch/decode/{partitions}-partitions"), |bencher| {
        bencher.iter_batched(|| shared(&frame), decode, FRAMES_AT_ONCE);
    });

    let (request, mut out, mut holes) = (decode(frame), BytesMut::new(), Vec::new());
    let answer = fetch::PartitionResponse { records_len: 16_000, ..fetch::PartitionResponse::new(0, ErrorCode::None) };
    let answers = vec![answer; partitions];
    let response = fetch::Response { topics: &request.topics, partitions: &answers, ..Default::default() };
    criterion.bench_function(&format!("wire/fetch/encode/{partitions}-partitions"), |bencher| {
        bencher.iter(|| {
            out.clear();
            holes.clear();
            black_box(&response)
                .encode(black_box(&mut out), &mut holes, 1, FETCH_VERSION)
                .expect("the response is valid");
        });
    });
}

/// A request after its length.
fn frame<R: Api>(version: i16, request: &R) -> BytesMut {
    let mut buffer = BytesMut::new();
    encode_request(&mut buffer, 1, Some("bench"), version, request).expect("the request is valid");
    buffer.split_off(4)
}

/// A copy as a connection has it: split from a buffer, so that its count of references is allocated already.
fn shared(frame: &BytesMut) -> BytesMut {
    frame.clone().split()
}
