//! Holds the table of shapes, and the hand-written request decoders, to the generated decoders.
//!
//! Messages are drawn from the table itself. Were a shape wrong, the generated decoder would fail on them or end
//! somewhere else.

use std::fmt::Debug;

use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::protocol::{Decodable, Encodable};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{Api, Field, Kind, walk};
use crate::frame::is_flexible;
use crate::messages::{FetchRequest, ProduceRequest};
use crate::reader::Reader;
use crate::writer::Writer;
use crate::{RequestHeader, TopicId, TopicRange, TopicRef, Uuid};
use crate::{decode_request, decode_response, encode_request, encode_response, fetch, produce};

/// Covers every tag in use, so that one which the table lacks gets sent with the wrong contents.
const TAGS: usize = 6;

/// Draws encoded values for one version.
#[derive(Clone, Copy)]
struct Sampler {
    version: i16,
    flexible: bool,
}

impl Sampler {
    fn of<R: Api>(version: i16) -> Self {
        Self { version, flexible: is_flexible::<R>(version) }
    }

    fn written(self, write: impl FnOnce(&mut Writer<'_>)) -> Vec<u8> {
        let mut out = BytesMut::new();
        write(&mut Writer { out: &mut out, flexible: self.flexible });
        out.to_vec()
    }

    fn list(self, element: impl Strategy<Value = Vec<u8>> + 'static) -> BoxedStrategy<Vec<u8>> {
        let counted = move |all: Vec<Vec<u8>>| [self.written(|writer| writer.length(all.len())), all.concat()].concat();
        vec(element, 0..3).prop_map(counted).boxed()
    }

    fn value(self, kind: &Kind) -> BoxedStrategy<Vec<u8>> {
        match kind {
            Kind::Fixed(1) => vec(0..2_u8, 1).boxed(),
            Kind::Fixed(size) => vec(any::<u8>(), *size).boxed(),
            Kind::String => prop::sample::select(&[0, 1, 5, 130][..])
                .prop_map(move |length| self.written(|writer| writer.string(&"s".repeat(length))))
                .boxed(),
            Kind::Bytes => self.list(vec(any::<u8>(), 1)),
            Kind::Array(element) => self.list(self.value(element)),
            Kind::Struct(fields) => self.structure(fields),
            Kind::NullableStruct(fields) => {
                prop_oneof![Just(vec![0xff]), self.structure(fields).prop_map(|body| [vec![1], body].concat())].boxed()
            }
        }
    }

    fn structure(self, fields: &[Field]) -> BoxedStrategy<Vec<u8>> {
        let plain = fields.iter().filter(|field| field.tag.is_none() && field.is_in(self.version));
        let plain: Vec<_> = plain.map(|field| self.value(&field.kind)).collect();
        let tagged = (0..TAGS).map(|tag| match fields.iter().find(|field| field.tag == Some(tag)) {
            _ if !self.flexible => Just(None).boxed(),
            Some(field) if field.is_in(self.version) => prop::option::of(self.value(&field.kind)).boxed(),
            Some(_) => Just(None).boxed(),
            None => prop::option::weighted(0.2, vec(any::<u8>(), 0..3)).boxed(),
        });
        let join = move |(plain, tagged): (Vec<Vec<u8>>, Vec<Option<Vec<u8>>>)| {
            self.written(|writer| {
                writer.out.extend_from_slice(&plain.concat());
                writer.tag_count(tagged.iter().flatten().count() as u8);
                for (tag, value) in (0..).zip(&tagged).filter_map(|(tag, value)| Some((tag, value.as_ref()?))) {
                    writer.tag(tag, value.len());
                    writer.out.extend_from_slice(value);
                }
            })
        };
        (plain, tagged.collect::<Vec<_>>()).prop_map(join).boxed()
    }

    /// Runs `check` on messages of this shape: each one intact, cut short, and with single bytes overwritten.
    fn run(self, fields: &[Field], cases: u32, check: impl Fn(Bytes, bool)) {
        let config = Config { cases, rng_seed: RngSeed::Fixed(0x5eed), failure_persistence: None, ..Config::default() };
        let damage = vec((any::<Index>(), prop_oneof![0..4_u8, Just(0xff), any::<u8>()]), 16);
        let outcome = TestRunner::new(config).run(&(self.structure(fields), damage), |(message, damage)| {
            check(message.clone().into(), true);
            for (at, byte) in damage.into_iter().filter(|_| !message.is_empty()) {
                let mut damaged = message.clone();
                *at.get_mut(&mut damaged) = byte;
                check(damaged.into(), false);
                check(Bytes::copy_from_slice(&message[..at.index(message.len())]), false);
            }
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("v{}: {failure}", self.version));
    }

    /// Checks that the guard and the decoder end at the same byte, and hands intact messages to `round_trip`.
    fn check_shape<M: Decodable>(self, fields: &[Field], round_trip: impl Fn(M)) {
        self.run(fields, 32, |mut bytes, is_intact| {
            let left = walk(Reader::new(&bytes[..], self.flexible, usize::MAX), fields, self.version);
            assert!(!is_intact || left == Ok(0), "{left:?}");
            let Ok(left) = left else { return };
            match M::decode(&mut bytes, self.version) {
                Ok(message) => {
                    assert_eq!(bytes.remaining(), left);
                    if is_intact {
                        round_trip(message);
                    }
                }
                Err(error) => assert!(!is_intact, "{error}"),
            }
        });
    }
}

fn after_length(mut frame: BytesMut) -> BytesMut {
    assert_eq!(frame.get_u32() as usize, frame.len());
    frame
}

pub(super) fn check_api<R: Api + PartialEq + Debug>()
where
    R::Response: Encodable + PartialEq + Debug,
{
    assert_eq!(R::API_KEY as i16, R::KEY);
    for version in R::VERSIONS.min..=R::VERSIONS.max {
        Sampler::of::<R>(version).check_shape(R::SHAPES.request, |request: R| {
            let mut out = BytesMut::new();
            encode_request(&mut out, 7, Some("client"), version, &request).unwrap();
            let mut frame = after_length(out);
            let client_id = Some("client".into());
            let header = RequestHeader { api_key: R::API_KEY, api_version: version, correlation_id: 7, client_id };
            assert_eq!(RequestHeader::split_from(&mut frame), Ok(header));
            assert_eq!(decode_request(frame.freeze(), version), Ok(request));
        });
        Sampler::of::<R>(version).check_shape(R::SHAPES.response, |response: R::Response| {
            let mut out = BytesMut::new();
            encode_response(&mut out, 7, version, &response).unwrap();
            assert_eq!(decode_response::<R>(after_length(out).freeze(), version), Ok((7, response)));
        });
    }
}

fn topic_ref(name: &crate::StrBytes, id: Uuid, version: i16) -> TopicRef {
    if version >= 13 { TopicRef::Id(TopicId(id)) } else { TopicRef::Name(name.clone()) }
}

fn nested<P, T>(topics: &[TopicRange], partitions: &[P], essence: impl Fn(&P) -> T) -> Vec<(TopicRef, Vec<T>)> {
    assert_eq!(topics.iter().map(|topic| topic.partitions.len()).sum::<usize>(), partitions.len());
    let nest = |topic: &TopicRange| partitions[topic.partitions.clone()].iter().map(&essence).collect();
    topics.iter().map(|topic| (topic.topic.clone(), nest(topic))).collect()
}

#[test]
fn the_produce_decoder_agrees_with_the_generated_one_at_every_version() {
    assert_eq!(produce::VERSIONS.collect::<Vec<_>>(), Vec::from_iter((0..99).filter(|v| ProduceRequest::supports(*v))));
    for version in produce::VERSIONS {
        Sampler::of::<ProduceRequest>(version).run(ProduceRequest::SHAPES.request, 64, |body, _| {
            let ours = produce::Request::decode(body[..].into(), version);
            let theirs = decode_request::<ProduceRequest>(body, version);
            assert_eq!(ours.is_ok(), theirs.is_ok(), "{ours:?} {theirs:?}");
            let (Ok(ours), Ok(theirs)) = (ours, theirs) else { return };

            assert_eq!(ours.transactional_id, theirs.transactional_id.map(|id| id.0));
            assert_eq!((ours.acks, ours.timeout_ms), (theirs.acks, theirs.timeout_ms));
            let topics = theirs.topic_data.into_iter().map(|topic| {
                let partitions = topic.partition_data.into_iter().map(|p| (p.index, p.records.unwrap_or_default()));
                (topic_ref(&topic.name, topic.topic_id, version), partitions.collect())
            });
            let essence = |partition: &produce::Partition| (partition.index, partition.records.clone().freeze());
            assert_eq!(nested(&ours.topics, &ours.partitions, essence), topics.collect::<Vec<_>>());
        });
    }
}

#[test]
fn the_fetch_decoder_agrees_with_the_generated_one_at_every_version() {
    assert_eq!(fetch::VERSIONS.collect::<Vec<_>>(), Vec::from_iter((0..99).filter(|v| FetchRequest::supports(*v))));
    for version in fetch::VERSIONS {
        Sampler::of::<FetchRequest>(version).run(FetchRequest::SHAPES.request, 64, |body, is_intact| {
            // Ours skips tags that theirs reads, and refuses an isolation level that theirs passes on.
            let both = (fetch::Request::decode(body.clone(), version), decode_request::<FetchRequest>(body, version));
            let (Ok(ours), Ok(theirs)) = both else { return assert!(!is_intact, "{both:?}") };
            assert_same_fetch(&ours, &theirs, version);
        });
    }
}

fn assert_same_fetch(ours: &fetch::Request, theirs: &FetchRequest, version: i16) {
    let replica_id = if version >= 15 { theirs.replica_state.replica_id } else { theirs.replica_id };
    assert_eq!(
        [ours.replica_id.0, ours.max_wait_ms, ours.min_bytes, ours.max_bytes, ours.session_id, ours.session_epoch],
        [replica_id.0, theirs.max_wait_ms, theirs.min_bytes, theirs.max_bytes, theirs.session_id, theirs.session_epoch],
    );
    assert_eq!((ours.isolation_level as i8, &ours.rack_id), (theirs.isolation_level, &theirs.rack_id));

    let topics = theirs.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|theirs| fetch::Partition {
            index: theirs.partition,
            current_leader_epoch: crate::LeaderEpoch(theirs.current_leader_epoch),
            fetch_offset: crate::Offset(theirs.fetch_offset),
            last_fetched_epoch: crate::LeaderEpoch(theirs.last_fetched_epoch),
            log_start_offset: crate::Offset(theirs.log_start_offset),
            max_bytes: theirs.partition_max_bytes,
        });
        (topic_ref(&topic.topic, topic.topic_id, version), partitions.collect())
    });
    assert_eq!(nested(&ours.topics, &ours.partitions, Clone::clone), topics.collect::<Vec<_>>());

    let forgotten = theirs.forgotten_topics_data.iter();
    let forgotten = forgotten.map(|topic| (topic_ref(&topic.topic, topic.topic_id, version), topic.partitions.clone()));
    assert_eq!(nested(&ours.forgotten_topics, &ours.forgotten_partitions, Clone::clone), forgotten.collect::<Vec<_>>());
}
