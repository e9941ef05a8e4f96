//! Sends the table of cases to a real Kafka, and compares what it answers and stores with what the validator does.
//!
//! ```sh
//! KAFKA_PORT=9092 cargo test -p ringmill-wire --test wire -- --ignored
//! ```
#![allow(clippy::disallowed_types, clippy::disallowed_methods, reason = "it talks to a real process")]

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant, SystemTime};

use bytes::{Bytes, BytesMut};
use ringmill_wire::batch::{BatchHeader, Codec, Validator};
use ringmill_wire::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use ringmill_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use ringmill_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use ringmill_wire::messages::produce_response::PartitionProduceResponse;
use ringmill_wire::messages::{CreateTopicsRequest, DeleteTopicsRequest, FetchRequest, ProduceRequest, TopicName};
use ringmill_wire::{Api, ErrorCode, LeaderEpoch, Offset, decode_response, encode_request};

use crate::cases::{self, Case, Topic};
use crate::raw;

const PATIENCE: Duration = Duration::from_secs(30);

struct Kafka {
    stream: TcpStream,
    started_ms: i64,
    topics: Vec<Topic>,
}

impl Kafka {
    fn call<R: Api>(&mut self, version: i16, request: &R) -> R::Response {
        let mut out = BytesMut::new();
        encode_request(&mut out, 1, Some("oracle"), version, request).unwrap();
        self.stream.write_all(&out).unwrap();
        let mut length = [0; 4];
        self.stream.read_exact(&mut length).unwrap();
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.stream.read_exact(&mut frame).unwrap();
        decode_response::<R>(frame.into(), version).unwrap().1
    }

    fn name(&self, topic: Topic) -> TopicName {
        TopicName(format!("wire-{}-{topic:?}", self.started_ms).replace(['(', ')'], "-").into())
    }

    fn create(&mut self, topic: Topic) {
        let configs = match topic {
            Topic::Plain => vec![],
            Topic::Compacted => vec![("cleanup.policy", "compact")],
            Topic::AppendTime => vec![("message.timestamp.type", "LogAppendTime")],
            Topic::Small => vec![("max.message.bytes", "1000"), ("compression.type", "uncompressed")],
            Topic::Strict => {
                vec![("max.decompressed.message.bytes", "100"), ("message.timestamp.before.max.ms", "3600000")]
            }
            Topic::Stores(Codec::None) => vec![("compression.type", "uncompressed")],
            Topic::Stores(codec) => vec![("compression.type", codec.name())],
        };
        let configs = configs
            .into_iter()
            .map(|(key, value)| CreatableTopicConfig::default().with_name(key.into()).with_value(Some(value.into())));
        let creatable = CreatableTopic::default()
            .with_name(self.name(topic))
            .with_num_partitions(1)
            .with_replication_factor(1)
            .with_configs(configs.collect());
        let response = self.call(7, &CreateTopicsRequest::default().with_topics(vec![creatable]));
        assert_eq!(response.topics[0].error_code, 0, "{response:?}");
        self.topics.push(topic);
    }

    fn produce(&mut self, case: &Case) -> PartitionProduceResponse {
        if !self.topics.contains(&case.topic) {
            self.create(case.topic);
        }
        let partition = PartitionProduceData::default().with_records(Some(case.records.clone().freeze()));
        let topic = TopicProduceData::default().with_name(self.name(case.topic)).with_partition_data(vec![partition]);
        let request = ProduceRequest::default().with_acks(-1).with_timeout_ms(10_000).with_topic_data(vec![topic]);
        let deadline = Instant::now() + PATIENCE;
        loop {
            let answer = self.call(case.version, &request).responses.remove(0).partition_responses.remove(0);
            let code = ErrorCode::from_code(answer.error_code);
            if !matches!(code, ErrorCode::UnknownTopicOrPartition | ErrorCode::NotLeaderOrFollower) {
                return answer;
            }
            assert!(Instant::now() < deadline, "{:?} never got a leader", case.topic);
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn fetch(&mut self, topic: Topic, offset: i64) -> Bytes {
        let partition = FetchPartition::default().with_fetch_offset(offset).with_partition_max_bytes(1);
        let topic = FetchTopic::default().with_topic(self.name(topic)).with_partitions(vec![partition]);
        let mut response = self.call(12, &FetchRequest::default().with_topics(vec![topic]));
        response.responses.remove(0).partitions.remove(0).records.unwrap()
    }

    /// How Kafka departs from the table on this case, if it does.
    fn departure(&mut self, case: &Case) -> Option<String> {
        let answer = self.produce(case);
        let code = ErrorCode::from_code(answer.error_code);
        let blamed: Vec<_> = answer.record_errors.iter().map(|error| error.batch_index).collect();
        if code != case.kafka.unwrap_or(case.expected) || (case.kafka.is_none() && blamed != case.blamed) {
            return Some(format!(
                "{}: Kafka answers {code}, blaming {blamed:?}: {:?}",
                case.name, answer.error_message
            ));
        }
        if code.is_error() || case.kafka.is_some() {
            return None;
        }
        let theirs = self.fetch(case.topic, answer.base_offset);
        let now_ms = if answer.log_append_time_ms < 0 { self.started_ms } else { answer.log_append_time_ms };
        let mut ours = match Validator::new().validate(case.records.clone(), &case.rules(), now_ms) {
            Ok(batch) => batch,
            Err(rejection) => return Some(format!("{}: only Kafka accepts it: {rejection}", case.name)),
        };
        ours.stamp(Offset(answer.base_offset), LeaderEpoch(0));
        // Two compressors need not agree byte for byte.
        let sent = BatchHeader::parse(&case.records).unwrap();
        let is_same = if ours.as_bytes()[BatchHeader::SIZE..] == case.records[BatchHeader::SIZE..sent.size] {
            ours.as_bytes() == theirs
        } else {
            let essence = |batch: &[u8]| {
                (BatchHeader { size: 0, crc: 0, ..BatchHeader::parse(batch).unwrap() }, raw::read(batch))
            };
            essence(ours.as_bytes()) == essence(&theirs)
        };
        (!is_same)
            .then(|| format!("{}: Kafka stores {:?}, not {:?}", case.name, BatchHeader::parse(&theirs), ours.header()))
    }
}

#[test]
#[ignore = "needs Kafka 4.4 on 127.0.0.1, at the port in KAFKA_PORT"]
fn kafka_answers_and_stores_what_the_table_says() {
    let port: u16 = std::env::var("KAFKA_PORT").expect("KAFKA_PORT is not set").parse().unwrap();
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let started_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let mut kafka = Kafka { stream, started_ms, topics: Vec::new() };

    let cases = cases::all(started_ms);
    let departures: Vec<_> = cases.iter().filter_map(|case| kafka.departure(case)).collect();

    let names = kafka.topics.iter().map(|topic| kafka.name(*topic)).collect();
    kafka.call(5, &DeleteTopicsRequest::default().with_topic_names(names).with_timeout_ms(10_000));
    println!("{} cases sent", cases.len());
    assert!(departures.is_empty(), "{}", departures.join("\n"));
}
