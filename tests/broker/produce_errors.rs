//! Each reason for which Produce refuses a batch.

use bytes::Bytes;
use ringmill_net::client::{Producer, Topic, requests};
use ringmill_wire::batch::{BatchBuilder, BatchHeader, Codec};
use ringmill_wire::messages::ProduceRequest;
use ringmill_wire::{ErrorCode, Offset, ProducerId, TopicId};

use crate::harness::batches::{batch, compressed, dated, now_ms, overwritten, sequenced, sized, with_header};
use crate::harness::responses::{code, outcomes, produced};
use crate::harness::{Broker, fresh_name};

const HOUR_MS: i64 = 3_600_000;

/// Sends each batch at every version, to a new topic that must stay empty.
#[track_caller]
fn assert_refused(configs: &[(&str, &str)], expected: ErrorCode, cases: &[(&str, Bytes)]) {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, configs);
    for (what, sent) in cases {
        for version in client.versions::<ProduceRequest>() {
            let answer = produced(client.call_at(version, &requests::produce(&topic, [(0, sent.clone())])));
            assert_eq!((code(answer.error_code), answer.base_offset), (expected, -1), "{what}, v{version}");
        }
    }
    assert_eq!(client.produce(&topic, 0, batch(&["good"])), 0, "something was appended");
}

#[test]
fn anything_but_one_plain_batch_is_an_invalid_record() {
    let good = batch(&["a", "b"]);
    let producer = Producer { id: ProducerId(5), epoch: 0 };
    let cases = [
        ("no batch", Bytes::new()),
        ("half a batch", good.slice(..good.len() - 1)),
        ("two batches", [&good[..], &good[..]].concat().into()),
        ("magic 0", overwritten(&good, 16, &[0])),
        ("magic 1", overwritten(&good, 16, &[1])),
        ("base offset 1", with_header(&good, |header| header.base_offset = Offset(1))),
        ("no record", BatchBuilder::default().finish().freeze()),
        ("a negative count", with_header(&good, |header| header.record_count = -1)),
        ("a count that is not the span", with_header(&good, |header| header.last_offset_delta = 5)),
        ("a control batch", with_header(&good, |header| header.attributes |= 0x20)),
        ("a negative sequence", sequenced(producer, -1, &["a"])),
    ];
    assert_refused(&[], ErrorCode::InvalidRecord, &cases);
}

#[test]
fn records_that_belie_their_header_are_invalid() {
    let counting = |count| {
        with_header(&batch(&["a", "b"]), |header| (header.record_count, header.last_offset_delta) = (count, count - 1))
    };
    let first_length = |zigzag| with_header(&overwritten(&batch(&["a", "b"]), BatchHeader::SIZE, &[zigzag]), |_| {});
    let cases = [
        ("one record too few", counting(3)),
        ("two billion too few", counting(i32::MAX)),
        ("one too many", counting(1)),
        ("a record longer than the batch", first_length(126)),
        ("a record shorter than its fields", first_length(4)),
    ];
    assert_refused(&[], ErrorCode::InvalidRecord, &cases);
}

#[test]
fn a_wrong_checksum_or_an_impossible_envelope_is_a_corrupt_message() {
    let good = batch(&["abc"]);
    let gzip = compressed(Codec::Gzip, &["abc"]);
    let cases = [
        ("a changed checksum", overwritten(&good, 17, &[!good[17]])),
        ("a changed value", overwritten(&good, good.len() - 2, b"X")),
        ("a changed gzip stream", overwritten(&gzip, gzip.len() - 10, &[!gzip[gzip.len() - 10]])),
        ("a negative length", overwritten(&good, 8, &(-1_i32).to_be_bytes())),
        ("magic 3", overwritten(&good, 16, &[3])),
    ];
    assert_refused(&[], ErrorCode::CorruptMessage, &cases);
}

#[test]
fn a_batch_over_the_default_limit_is_too_large() {
    assert_refused(&[], ErrorCode::MessageTooLarge, &[("1 MiB of value", sized(1 << 20))]);
}

#[test]
fn the_topics_limit_counts_the_whole_batch_as_it_is_sent() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[("max.message.bytes", &sized(1000).len().to_string())]);

    assert_eq!(client.try_produce(&topic, 0, sized(1001)), Err(ErrorCode::MessageTooLarge));
    assert_eq!(client.try_produce(&topic, 0, sized(1000)), Ok(0));
    assert_eq!(client.try_produce(&topic, 0, compressed(Codec::Gzip, &[&"x".repeat(100_000)])), Ok(1));
}

#[test]
fn a_timestamp_outside_the_window_is_invalid() {
    let now = now_ms();
    let cases = [
        ("two hours ahead", dated(Codec::None, [now, now + 2 * HOUR_MS])),
        ("two hours ahead, compressed", dated(Codec::Lz4, [now, now + 2 * HOUR_MS])),
        ("two hours old", dated(Codec::None, [now - 2 * HOUR_MS, now])),
    ];
    assert_refused(&[("message.timestamp.before.max.ms", "3600000")], ErrorCode::InvalidTimestamp, &cases);
}

#[test]
fn no_timestamp_at_all_is_exempt_from_the_window() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[("message.timestamp.before.max.ms", "3600000")]);
    assert_eq!(client.try_produce(&topic, 0, dated(Codec::None, [-1])), Ok(0));
    assert_eq!(client.try_produce(&topic, 0, dated(Codec::None, [now_ms() + HOUR_MS / 2])), Ok(1));
}

#[test]
fn zstd_needs_v7() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    let request = requests::produce(&topic, [(0, compressed(Codec::Zstd, &["a"]))]);
    for version in 3..=6 {
        assert_eq!(outcomes(client.call_at(version, &request)), [Err(ErrorCode::UnsupportedCompressionType)]);
    }
    assert_eq!(outcomes(client.call_at(7, &request)), [Ok(0)]);
}

#[test]
fn acks_must_be_0_1_or_all() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(2, &[]);
    for version in client.versions::<ProduceRequest>() {
        for acks in [-2, 2] {
            let request = requests::produce(&topic, [(0, batch(&["a"])), (1, batch(&["b"]))]).with_acks(acks);
            assert_eq!(outcomes(client.call_at(version, &request)), [Err(ErrorCode::InvalidRequiredAcks); 2]);
        }
    }
    assert_eq!(client.end_offset(&topic, 0), 0);
}

#[test]
fn an_unknown_topic_is_refused_and_not_created() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let unknown = Topic { name: fresh_name(), id: TopicId::from_random(77) };
    for version in client.versions::<ProduceRequest>() {
        let expected = if version < 13 { ErrorCode::UnknownTopicOrPartition } else { ErrorCode::UnknownTopicId };
        let response = client.call_at(version, &requests::produce(&unknown, [(0, batch(&["a"]))]));
        assert_eq!(outcomes(response), [Err(expected)], "v{version}");
    }
    client.settle();
    assert!(!client.has_topic(&unknown.name));
}

#[test]
fn each_partition_of_a_request_fails_or_succeeds_alone() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(4, &[]);
    let (good, unknown) = (batch(&["a"]), Err(ErrorCode::UnknownTopicOrPartition));
    let corrupt = overwritten(&good, 17, &[!good[17]]);
    let sent = [(-1, &good), (0, &good), (1, &corrupt), (2, &good), (4, &good)];
    let request = requests::produce(&topic, sent.map(|(partition, sent)| (partition, sent.clone())));
    for (offset, version) in (0..).zip(client.versions::<ProduceRequest>()) {
        let expected = [unknown, Ok(offset), Err(ErrorCode::CorruptMessage), Ok(offset), unknown];
        assert_eq!(outcomes(client.call_at(version, &request)), expected, "v{version}");
    }
}

#[test]
fn a_client_may_not_write_to_an_internal_topic() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.create_topic("__consumer_offsets", 1, &[]);
    assert!(client.describe(&topic.name).is_internal);
    assert_eq!(client.try_produce(&topic, 0, batch(&["a"])), Err(ErrorCode::InvalidTopicException));
}

#[test]
fn the_minimum_isr_is_capped_at_the_replica_count() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[("min.insync.replicas", "2")]);
    assert_eq!(client.try_produce(&topic, 0, batch(&["a"])), Ok(0));
    assert_eq!(client.values(&topic, 0), ["a"]);
}
