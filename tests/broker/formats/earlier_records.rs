//! The fixtures' topics.

use std::ops::Range;

use ringmill_net::client::FetchedRecord;
use ringmill_wire::Offset;
use ringmill_wire::batch::Codec;

use super::{brokers, stopped_brokers, topic};
use crate::cli::run::ringmill;
use crate::harness::batches::{batch, headers};
use crate::harness::{files, ringmill_only};

const MONDAY_MS: i64 = 1_714_953_600_000;

fn numbered(offsets: Range<i64>) -> Vec<FetchedRecord> {
    let record = |offset: i64| FetchedRecord {
        offset: Offset(offset),
        timestamp: MONDAY_MS + offset * 1000,
        key: Some(format!("key {offset}").into_bytes()),
        value: Some(format!("value {offset}").into_bytes()),
        headers: vec![(b"source".to_vec(), Some(b"fixture".to_vec()))],
    };
    offsets.map(record).collect()
}

#[test]
fn a_fixture_verifies_and_only_a_killed_one_needs_recovery() {
    ringmill_only!();
    for mut broker in stopped_brokers() {
        for dir in ["first", "second"] {
            ringmill(&["log", "verify", broker.data().join(dir).to_str().unwrap()]).output();
        }
        let was_stopped = broker.data().join("first/ringmill.clean-stop").exists();
        broker.boot();
        assert_eq!(broker.logged(&["no recovery needed"]), was_stopped);
        assert!(!broker.logged(&["ERROR"]));
    }
}

#[test]
fn records_are_read_across_segments_and_found_by_time() {
    ringmill_only!();
    for broker in brokers() {
        let (mut client, plain) = (broker.client(), topic(&broker, "plain"));
        assert_eq!(files::base_offsets(&broker.data().join("first/plain-0")), [0, 12, 24]);
        assert_eq!(client.read(&plain, 0), numbered(0..30));
        assert_eq!(client.offset_for_time(&plain, 0, MONDAY_MS + 19_500), Some((20, MONDAY_MS + 20_000)));
        assert_eq!(client.start_offset(&plain, 1), 16);
        assert_eq!(client.read(&plain, 1), numbered(16..30));
    }
}

#[test]
fn a_batch_of_each_codec_is_read() {
    ringmill_only!();
    for broker in brokers() {
        let (mut client, compressed) = (broker.client(), topic(&broker, "compressed"));
        let stored = headers(&client.fetch(&compressed, 0, 0));
        let codecs: Vec<_> = stored.iter().map(|header| header.codec().unwrap()).collect();
        assert_eq!(codecs, [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd]);
        assert_eq!(client.read(&compressed, 0), numbered(0..100));
    }
}

#[test]
fn a_compacted_log_keeps_its_gaps_and_its_tombstone() {
    ringmill_only!();
    for broker in brokers() {
        let records = broker.client().read(&topic(&broker, "compacted"), 0);
        let text = |bytes: Option<Vec<u8>>| bytes.map_or("null".to_owned(), |bytes| String::from_utf8(bytes).unwrap());
        let line = |record: FetchedRecord| format!("{} {}={}", record.offset.0, text(record.key), text(record.value));
        assert_eq!(records.into_iter().map(line).collect::<Vec<_>>(), ["2 c=1", "4 b=null", "5 a=3", "6 d=1"]);
    }
}

#[test]
fn a_fixture_takes_new_records_and_topics_and_keeps_them_through_a_kill() {
    ringmill_only!();
    for mut broker in brokers() {
        let (mut client, plain) = (broker.client(), topic(&broker, "plain"));
        assert!(!client.has_topic("deleted"));
        let again = client.create_topic("deleted", 1, &[]);
        assert_eq!([&plain, &again].map(|topic| client.produce(topic, 0, batch(&["new"]))), [30, 0]);

        broker.kill();
        broker.boot();
        let mut client = broker.client();
        assert_eq!(client.values(&plain, 0)[29..], ["value 29", "new"]);
        assert_eq!(client.values(&again, 0), ["new"]);
    }
}
