//! Rolling, and finding records among many segments.

use std::fs;

use ringmill_net::client::Topic;
use ringmill_wire::batch::{BatchBuilder, Codec};

use crate::harness::batches::{batch, dated, headers, noise, now_ms, sized};
use crate::harness::{Broker, Client, eventually, files};

/// The smallest that Kafka allows.
pub const SEGMENT_BYTES: usize = 1 << 20;

/// A partition of some six segments, in all codecs, in which the record at each offset is dated ten times that.
pub struct ManySegments {
    pub topic: Topic,
}

impl ManySegments {
    pub const RECORDS: i64 = 1500;

    pub fn write(client: &mut Client) -> Self {
        let topic = client.new_topic(1, &[("segment.bytes", &SEGMENT_BYTES.to_string())]);
        for (first, codec) in (0..Self::RECORDS).step_by(5).zip(Codec::ALL.into_iter().cycle()) {
            let mut builder = BatchBuilder::new(codec);
            for offset in first..first + 5 {
                builder.push(10 * offset, None, Some(Self::value(offset).as_bytes()));
            }
            assert_eq!(client.produce(&topic, 0, builder.finish().freeze()), first);
        }
        Self { topic }
    }

    /// Reads it whole, and looks up offsets and times throughout and on both sides of each roll.
    #[track_caller]
    pub fn check(&self, broker: &Broker) {
        let (topic, mut client) = (&self.topic, broker.client());
        assert!(client.values(topic, 0).into_iter().eq((0..Self::RECORDS).map(Self::value)));
        let bases = files::base_offsets(&broker.partition_directory(topic, 0));
        assert!(bases.len() >= 5, "{bases:?}");
        let at_rolls = bases[1..].iter().flat_map(|base| [base - 1, *base]);
        for offset in (0..Self::RECORDS).step_by(37).chain(at_rolls).chain([Self::RECORDS - 1]) {
            assert_eq!(headers(&client.fetch(topic, 0, offset))[0].base_offset.0, offset - offset % 5);
            for time in [(10 * offset - 9).max(0), 10 * offset] {
                assert_eq!(client.offset_for_time(topic, 0, time), Some((offset, 10 * offset)));
            }
        }
        assert_eq!(client.offset_for_time(topic, 0, 10 * Self::RECORDS), None);
    }

    fn value(offset: i64) -> String {
        noise(offset as u64, 4000)
    }
}

#[test]
fn any_offset_and_any_time_is_found_among_many_segments() {
    let broker = Broker::shared();
    ManySegments::write(&mut broker.client()).check(&broker);
}

#[test]
fn a_segment_rolls_before_it_would_pass_its_size() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[("segment.bytes", &SEGMENT_BYTES.to_string())]);
    for _ in 0..7 {
        client.produce(&topic, 0, sized(300_000));
    }
    let directory = broker.partition_directory(&topic, 0);
    assert_eq!(files::base_offsets(&directory), [0, 3, 6]);
    // A segment holds what a Fetch gives, and nothing else.
    assert!(fs::read(directory.join("00000000000000000003.log")).unwrap() == client.fetch(&topic, 0, 3));
    let identity = fs::read_to_string(directory.join("partition.metadata")).unwrap();
    assert_eq!(identity, format!("version: 0\ntopic_id: {}", topic.id));
}

#[test]
fn a_batch_larger_than_a_segment_is_refused() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[("segment.bytes", &SEGMENT_BYTES.to_string()), ("max.message.bytes", "9000000")]);
    assert_eq!(client.try_produce(&topic, 0, sized(SEGMENT_BYTES)), Err(ringmill_wire::ErrorCode::RecordListTooLarge));
}

#[test]
fn a_segment_rolls_by_the_age_that_its_records_give_it() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let (topic, start) = (client.new_topic(1, &[("segment.ms", "600000")]), now_ms() - 3_600_000);
    for minutes in [0, 5, 10, 11, 15, 22] {
        client.produce(&topic, 0, dated(Codec::None, [start + minutes * 60_000]));
    }
    assert_eq!(files::base_offsets(&broker.partition_directory(&topic, 0)), [0, 3, 5]);
}

#[test]
fn a_segment_of_undated_records_rolls_by_the_clock() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[("segment.ms", "100")]);
    eventually("a second segment starts", || {
        client.produce(&topic, 0, dated(Codec::None, [-1]));
        files::base_offsets(&broker.partition_directory(&topic, 0)).len() > 1
    });
}

#[test]
fn a_topic_that_syncs_every_batch_serves_concurrent_producers() {
    let broker = Broker::shared();
    let topic = broker.client().new_topic(1, &[("flush.messages", "1")]);
    let mut acknowledged: Vec<_> = std::thread::scope(|scope| {
        let producers = [0, 1, 2, 3].map(|producer| {
            let (mut client, topic) = (broker.client(), &topic);
            let values = (0..20).map(move |number| format!("{producer}-{number}"));
            scope.spawn(move || {
                values.map(|value| (client.produce(topic, 0, batch(&[&value])), value)).collect::<Vec<_>>()
            })
        });
        producers.into_iter().flat_map(|producer| producer.join().unwrap()).collect()
    });
    acknowledged.sort();
    assert_eq!(acknowledged, (0..).zip(broker.client().values(&topic, 0)).collect::<Vec<_>>());
}
