//! Retention by time and by size.

use ringmill_net::client::requests::text;
use ringmill_wire::ErrorCode;
use ringmill_wire::batch::Codec;
use ringmill_wire::messages::IncrementalAlterConfigsRequest;
use ringmill_wire::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};

use super::{HOUR_MS, SETTINGS, shared_broker};
use crate::harness::batches::{batch, dated, now_ms, sequenced, sized};
use crate::harness::{Broker, Client, eventually, files};

/// Returns once the broker has applied retention to every log at least once from now on.
fn wait_for_a_round(client: &mut Client) {
    let topic = client.new_topic(1, &[("retention.ms", "1")]);
    for end in 1..=2 {
        client.produce(&topic, 0, dated(Codec::None, [1000]));
        eventually("a record expires", || client.start_offset(&topic, 0) == end);
    }
}

#[test]
fn a_segment_expires_by_its_largest_timestamp_and_only_after_those_before_it() {
    let broker = shared_broker();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[("retention.ms", &HOUR_MS.to_string()), ("segment.bytes", "1048576")]);
    let (old, recent) = (now_ms() - 2 * HOUR_MS, now_ms());
    // Each batch is over half a segment.
    let records = 40_000;
    for middle in [old, recent, old, recent] {
        let timestamps = (0..records).map(|index| if index == records / 2 { middle } else { old });
        client.produce(&topic, 0, dated(Codec::None, timestamps));
    }
    eventually("the first segment expires", || client.start_offset(&topic, 0) > 0);
    wait_for_a_round(&mut client);

    assert_eq!(client.start_offset(&topic, 0), records);
    assert_eq!(files::base_offsets(&broker.partition_directory(&topic, 0)), [records, 2 * records, 3 * records]);
    assert_eq!(client.try_fetch(&topic, 0, records - 1), Err(ErrorCode::OffsetOutOfRange));
    assert_eq!(client.offset_for_time(&topic, 0, 0), Some((records, old)));
}

#[test]
fn a_log_is_cut_by_whole_segments_and_never_to_less_than_its_retention_bytes() {
    let broker = shared_broker();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[("retention.bytes", "1500000"), ("segment.bytes", "1048576")]);
    (0..6).for_each(|offset| assert_eq!(client.produce(&topic, 0, sized(600_000)), offset));
    eventually("three segments are gone", || client.start_offset(&topic, 0) >= 3);
    wait_for_a_round(&mut client);

    assert_eq!(client.read(&topic, 0).iter().map(|record| record.offset.0).collect::<Vec<_>>(), [3, 4, 5]);
    let directory = broker.partition_directory(&topic, 0);
    let of_the_first = |name: &String| name.starts_with(&"0".repeat(20));
    eventually("no file of the first is left", || !files::names(&directory).iter().any(of_the_first));
}

#[test]
fn records_dated_a_year_ahead_expire_by_their_append_time_or_are_refused() {
    let broker = shared_broker();
    let mut client = broker.client();
    let ahead = dated(Codec::None, [now_ms() + 365 * 24 * HOUR_MS; 3]);
    let stamped = client.new_topic(1, &[("message.timestamp.type", "LogAppendTime"), ("retention.ms", "100")]);
    client.produce(&stamped, 0, ahead.clone());
    eventually("they expire", || client.start_offset(&stamped, 0) == 3);
    assert_eq!((client.end_offset(&stamped, 0), client.fetch(&stamped, 0, 3).len()), (3, 0));

    let plain = client.new_topic(1, &[]);
    assert_eq!(client.try_produce(&plain, 0, ahead), Err(ErrorCode::InvalidTimestamp));
}

#[test]
fn a_new_retention_applies_to_the_records_that_are_there() {
    let broker = shared_broker();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[("retention.ms", "-1")]);
    client.produce(&topic, 0, dated(Codec::None, [1000, 2000]));
    wait_for_a_round(&mut client);
    assert_eq!(client.start_offset(&topic, 0), 0);

    let config = AlterableConfig::default().with_name(text("retention.ms")).with_value(Some(text("60000")));
    let resource = AlterConfigsResource::default().with_resource_type(2).with_resource_name(text(&topic.name));
    client.call(&IncrementalAlterConfigsRequest::default().with_resources(vec![resource.with_configs(vec![config])]));
    eventually("they expire", || client.start_offset(&topic, 0) == 2);
}

#[test]
fn a_log_that_expired_whole_keeps_its_end_offset_through_a_kill() {
    let mut broker = Broker::start_with(SETTINGS);
    let mut client = broker.client();
    let (topic, producer) = (client.new_topic(1, &[("retention.ms", "1")]), client.new_producer());
    client.produce(&topic, 0, sequenced(producer, 0, &["a", "b"]));
    eventually("they expire", || client.start_offset(&topic, 0) == 2);
    assert_eq!(client.produce(&topic, 0, sequenced(producer, 2, &["c"])), 2, "the producer carries on");
    eventually("one empty segment is left", || files::base_offsets(&broker.partition_directory(&topic, 0)) == [3]);

    broker.kill();
    broker.set("ringmill.shards", 3).boot();
    let mut client = broker.client();
    assert_eq!((client.start_offset(&topic, 0), client.produce(&topic, 0, batch(&["d"]))), (3, 3));
}

#[test]
fn a_removed_segment_stays_on_the_disk_for_the_delete_delay() {
    let broker = shared_broker();
    let mut client = broker.client();
    let kept = |topic| files::ending_with(&broker.partition_directory(topic, 0), ".log.deleted").len();
    let [brief, long] = ["50", "3600000"].map(|delay| {
        let topic = client.new_topic(1, &[("retention.ms", "1"), ("file.delete.delay.ms", delay)]);
        client.produce(&topic, 0, dated(Codec::None, [1000]));
        eventually("the segment is removed", || files::base_offsets(&broker.partition_directory(&topic, 0)) == [1]);
        topic
    });

    eventually("the brief delay is over", || kept(&brief) == 0);
    assert_eq!(kept(&long), 1);
}
