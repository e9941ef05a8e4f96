//! Lookups by time, and of a partition's ends.

use ringmill_net::client::Topic;
use ringmill_net::client::requests::{self, EARLIEST, LATEST};
use ringmill_wire::batch::Codec;
use ringmill_wire::messages::ListOffsetsRequest;
use ringmill_wire::{ErrorCode, TopicId};

use crate::harness::batches::{dated, now_ms};
use crate::harness::responses::{code, produced};
use crate::harness::{Broker, Client, fresh_name};

const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;

/// The error, offset and timestamp of each partition, by partition number.
fn look_up(client: &mut Client, version: i16, topic: &Topic, times: &[(i32, i64)]) -> Vec<(ErrorCode, i64, i64)> {
    let response = client.call_at(version, &requests::list_offsets(topic, times.iter().copied()));
    let mut answers: Vec<_> = response.topics.into_iter().flat_map(|topic| topic.partitions).collect();
    answers.sort_by_key(|answer| answer.partition_index);
    answers.iter().map(|answer| (code(answer.error_code), answer.offset, answer.timestamp)).collect()
}

#[test]
fn every_version_finds_the_ends_and_a_time_on_every_shard() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(4, &[]);
    for partition in 0..4 {
        client.produce(&topic, partition, dated(Codec::None, [100, 200, 300]));
    }
    for version in client.versions::<ListOffsetsRequest>() {
        let found = look_up(&mut client, version, &topic, &[(0, EARLIEST), (1, LATEST), (2, 150), (3, 0)]);
        let expected = [(0, -1), (3, -1), (1, 200), (0, 100)].map(|(offset, time)| (ErrorCode::None, offset, time));
        assert_eq!(found, expected, "v{version}");
    }
    let committed = requests::list_offsets(&topic, [(0, LATEST)]).with_isolation_level(1);
    assert_eq!(client.call(&committed).topics[0].partitions[0].offset, 3);
}

#[test]
fn every_version_finds_nothing_after_the_last_record() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(2, &[]);
    client.produce(&topic, 1, dated(Codec::None, [1000]));
    for version in client.versions::<ListOffsetsRequest>() {
        assert_eq!(look_up(&mut client, version, &topic, &[(0, 1001), (1, 1001)]), [(ErrorCode::None, -1, -1); 2]);
    }
}

#[test]
fn every_version_refuses_unknown_and_repeated_partitions() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let (topic, unknown) = (client.new_topic(1, &[]), Topic { name: fresh_name(), id: TopicId::ZERO });
    let missing = (ErrorCode::UnknownTopicOrPartition, -1, -1);
    for version in client.versions::<ListOffsetsRequest>() {
        assert_eq!(
            look_up(&mut client, version, &topic, &[(0, LATEST), (9, LATEST)]),
            [(ErrorCode::None, 0, -1), missing]
        );
        assert_eq!(look_up(&mut client, version, &unknown, &[(0, LATEST)]), [missing]);
        let repeated = look_up(&mut client, version, &topic, &[(0, LATEST), (0, EARLIEST)]);
        assert!(!repeated.is_empty() && repeated.iter().all(|answer| *answer == (ErrorCode::InvalidRequest, -1, -1)));
    }
}

#[test]
fn each_special_time_is_served_from_its_own_version_on() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    client.produce(&topic, 0, dated(Codec::Gzip, [100, 900, 900, 300]));
    client.produce(&topic, 0, dated(Codec::None, [200]));
    let special = [(MAX_TIMESTAMP, 7, (1, 900)), (EARLIEST_LOCAL, 8, (0, -1)), (LATEST_TIERED, 9, (-1, -1))];
    for version in client.versions::<ListOffsetsRequest>() {
        for (time, since, (offset, timestamp)) in special {
            let expected = if version < since {
                (ErrorCode::UnsupportedVersion, -1, -1)
            } else {
                (ErrorCode::None, offset, timestamp)
            };
            assert_eq!(look_up(&mut client, version, &topic, &[(0, time)]), [expected], "time {time}, v{version}");
        }
    }
}

#[test]
fn a_lookup_is_exact_inside_a_batch_of_any_codec() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(5, &[]);
    for (partition, codec) in (0..).zip(Codec::ALL) {
        client.produce(&topic, partition, dated(codec, 1..=10));
        for time in 1..=10 {
            assert_eq!(client.offset_for_time(&topic, partition, time), Some((time - 1, time)), "{codec}");
        }
    }
}

#[test]
fn a_lookup_gives_the_first_record_in_log_order_when_times_go_back() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[("index.interval.bytes", "1")]);
    for times in [[100, 500], [200, 300], [400, 700], [600, 50]] {
        client.produce(&topic, 0, dated(Codec::None, times));
    }
    let found = [50, 200, 501, 701].map(|time| client.offset_for_time(&topic, 0, time));
    assert_eq!(found, [Some((0, 100)), Some((1, 500)), Some((5, 700)), None]);
}

#[test]
fn under_log_append_time_a_lookup_sees_only_the_brokers_clock() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(5, &[("message.timestamp.type", "LogAppendTime")]);
    for (partition, codec) in (0..).zip(Codec::ALL) {
        let sent = dated(codec, [1000, now_ms() - 60_000, now_ms() + 600_000]);
        let appended = produced(client.call(&requests::produce(&topic, [(partition, sent)]))).log_append_time_ms;
        let found = [2000, appended, appended + 1].map(|time| client.offset_for_time(&topic, partition, time));
        assert_eq!(found, [Some((0, appended)), Some((0, appended)), None], "{codec}");
    }
}
