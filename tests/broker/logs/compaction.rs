//! Compaction.

use std::collections::BTreeMap;

use ringmill_net::client::{FetchedRecord, Topic, unpack};
use ringmill_wire::Offset;
use ringmill_wire::batch::{BatchBuilder, Codec, Header};

use super::{HOUR_MS, SETTINGS, shared_broker};
use crate::harness::batches::{headers, now_ms, offsets};
use crate::harness::{Broker, Client, eventually, ringmill_only};

const SEGMENT_MS: i64 = 1000;

/// A compacted partition. Its records are dated a day ago, by a clock that moves only to roll a segment.
struct Log {
    client: Client,
    topic: Topic,
    clock_ms: i64,
    /// What was written, by offset.
    written: Vec<FetchedRecord>,
}

impl Log {
    fn new(broker: &Broker, configs: &[(&str, &str)]) -> Self {
        let segment_ms = SEGMENT_MS.to_string();
        let defaults = [("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0"), ("segment.ms", &segment_ms)];
        let configs: BTreeMap<_, _> = defaults.into_iter().chain(configs.iter().copied()).collect();
        let mut client = broker.client();
        let topic = client.new_topic(1, &Vec::from_iter(configs));
        Self { client, topic, clock_ms: now_ms() - 24 * HOUR_MS, written: Vec::new() }
    }

    /// Writes one batch. A key after a minus sign is that key's tombstone.
    fn write(&mut self, codec: Codec, keys: &[&str]) {
        let mut builder = BatchBuilder::new(codec);
        for (timestamp, key) in (self.clock_ms..).zip(keys) {
            let offset = Offset(self.written.len() as i64);
            let value = (!key.starts_with('-')).then(|| format!("value {}", offset.0).into_bytes());
            let key = key.trim_start_matches('-').as_bytes();
            builder.push_with_headers(
                timestamp,
                Some(key),
                value.as_deref(),
                &[Header { key: b"h", value: Some(key) }],
            );
            let headers = vec![("h".into(), Some(key.into()))];
            self.written.push(FetchedRecord { offset, timestamp, key: Some(key.into()), value, headers });
        }
        self.client.produce(&self.topic, 0, builder.finish().freeze());
    }

    /// Starts a segment, with a record whose key no other has.
    fn roll(&mut self) {
        self.clock_ms += 2 * SEGMENT_MS;
        self.write(Codec::None, &[&format!("roll {}", self.written.len())]);
    }

    /// The offsets that are left, whose records must be as they were written.
    fn survivors(&mut self) -> Vec<i64> {
        let records = self.client.read(&self.topic, 0);
        records.iter().for_each(|record| assert_eq!(*record, self.written[record.offset.0 as usize]));
        records.iter().map(|record| record.offset.0).collect()
    }

    #[track_caller]
    fn wait_for_survivors(&mut self, expected: &[i64]) {
        eventually("the log is cleaned", || self.survivors().len() <= expected.len());
        assert_eq!(self.survivors(), expected);
    }

    /// The offset of each key's last record.
    fn newest(&self) -> Vec<i64> {
        let by_key: BTreeMap<_, _> = self.written.iter().map(|record| (&record.key, record.offset.0)).collect();
        let mut newest: Vec<_> = by_key.into_values().collect();
        newest.sort_unstable();
        newest
    }

    /// A reader that starts at any offset gets the next record that is left.
    #[track_caller]
    fn check_from_every_offset(&mut self) {
        let survivors = self.survivors();
        for start in 0..self.written.len() as i64 {
            let (mut position, mut records) = (Offset(start), Vec::new());
            while records.is_empty() {
                let next = unpack(&self.client.fetch(&self.topic, 0, position.0), position, &mut records).unwrap();
                assert!(next > position, "a reader is stuck at {position:?}");
                position = next;
            }
            assert_eq!(Some(&records[0].offset.0), survivors.iter().find(|offset| **offset >= start));
        }
    }
}

/// Returns once the cleaner has twice found work, and so has had its chance with every log.
fn wait_for_a_round(broker: &Broker) {
    let mut log = Log::new(broker, &[]);
    for _ in 0..2 {
        log.write(Codec::None, &["a", "a"]);
        log.roll();
        log.wait_for_survivors(&log.newest());
    }
}

#[test]
fn a_thinned_batch_keeps_its_span_of_offsets_and_its_codec() {
    let broker = shared_broker();
    for codec in Codec::ALL {
        let mut log = Log::new(&broker, &[]);
        log.write(codec, &["a", "b", "c"]);
        log.write(codec, &["b", "c"]);
        log.roll();
        log.wait_for_survivors(&[0, 3, 4, 5]);

        let fetched = log.client.fetch(&log.topic, 0, 1);
        let first = headers(&fetched)[0];
        assert_eq!((first.base_offset.0, first.last_offset().0, first.record_count), (0, 2, 1));
        assert_eq!((first.codec(), &offsets(&fetched)[..2]), (Ok(codec), &[0, 3][..]));
    }
}

#[test]
fn the_newest_record_of_each_key_is_left_and_is_found_from_every_offset_and_time() {
    let broker = shared_broker();
    let mut log = Log::new(&broker, &[]);
    for round in 0..4 {
        for (turn, codec) in Codec::ALL.into_iter().enumerate() {
            let keys =
                [format!("{}", (round * 3 + turn) % 7), "hot".into(), format!("cold {round} {}", turn / 2), "".into()];
            log.write(codec, &keys.each_ref().map(String::as_str));
        }
        log.write(Codec::Lz4, &["hot", "-0"]);
        log.roll();
        log.wait_for_survivors(&log.newest());
        log.check_from_every_offset();
    }
    assert_eq!((log.client.start_offset(&log.topic, 0), log.client.end_offset(&log.topic, 0)), (0, 92));
    let left = log.client.read(&log.topic, 0);
    for time in log.written.iter().map(|record| record.timestamp) {
        let expected = left.iter().find(|record| record.timestamp >= time).map(|one| (one.offset.0, one.timestamp));
        assert_eq!(log.client.offset_for_time(&log.topic, 0, time), expected);
    }
}

#[test]
fn a_tombstone_goes_only_after_its_delete_retention() {
    let broker = shared_broker();
    let [mut brief, mut lasting] = ["1", "3600000"].map(|ms| Log::new(&broker, &[("delete.retention.ms", ms)]));
    for log in [&mut brief, &mut lasting] {
        ["a", "-a", "b"].into_iter().for_each(|key| log.write(Codec::None, &[key]));
    }
    // One cleaning dates the tombstone and a later one removes it, and each needs new records.
    eventually("the tombstone is gone", || {
        brief.roll();
        lasting.roll();
        brief.survivors()[0] == 2 && lasting.survivors()[0] > 0
    });
    brief.check_from_every_offset();
    lasting.roll();
    wait_for_a_round(&broker);
    assert_eq!(lasting.survivors()[..2], [1, 2]);
}

#[test]
fn the_active_segment_and_records_within_the_minimum_lag_are_left_alone() {
    let broker = shared_broker();
    let mut active = Log::new(&broker, &[]);
    active.write(Codec::None, &["a", "a"]);
    let mut lagging = Log::new(&broker, &[("min.compaction.lag.ms", &HOUR_MS.to_string())]);
    lagging.write(Codec::None, &["a", "a"]);
    lagging.clock_ms = now_ms() - HOUR_MS / 2;
    lagging.write(Codec::None, &["a", "a"]);
    lagging.roll();

    lagging.wait_for_survivors(&[1, 2, 3, 4]);
    wait_for_a_round(&broker);
    assert_eq!((active.survivors(), lagging.survivors()), (vec![0, 1], vec![1, 2, 3, 4]));
}

#[test]
fn a_log_below_its_dirty_ratio_is_cleaned_only_for_the_maximum_lag() {
    let broker = shared_broker();
    let ratio = ("min.cleanable.dirty.ratio", "0.9");
    let mut patient = Log::new(&broker, &[ratio]);
    let mut overdue = Log::new(&broker, &[ratio, ("max.compaction.lag.ms", "60000")]);
    for log in [&mut patient, &mut overdue] {
        log.write(Codec::None, &["a", "a", "b", "c", "d", "e", "f", "g"]);
        log.roll();
        log.wait_for_survivors(&log.newest());
        log.write(Codec::None, &["a"]);
        log.roll();
    }
    overdue.wait_for_survivors(&overdue.newest());
    wait_for_a_round(&broker);
    assert_eq!(patient.survivors(), Vec::from_iter(1..=10));
}

#[test]
fn retention_applies_to_a_compacted_topic_only_if_its_policy_also_says_delete() {
    let broker = shared_broker();
    let [mut compact, mut both] = ["compact", "compact,delete"]
        .map(|policy| Log::new(&broker, &[("cleanup.policy", policy), ("retention.ms", "3600000")]));
    for log in [&mut compact, &mut both] {
        log.write(Codec::None, &["old"]);
        log.clock_ms = now_ms();
        log.write(Codec::None, &["a", "a"]);
        log.roll();
    }
    eventually("the old segment expires", || both.client.start_offset(&both.topic, 0) > 0);
    both.wait_for_survivors(&[2, 3]);
    compact.wait_for_survivors(&[0, 2, 3]);
}

#[test]
fn a_compacted_log_survives_a_kill_and_is_cleaned_further() {
    let mut broker = Broker::start_with(SETTINGS);
    let mut log = Log::new(&broker, &[]);
    for codec in Codec::ALL {
        log.write(codec, &["a", "b", "a", "-c"]);
        log.roll();
    }
    // The kill may fall in the middle of a cleaning.
    broker.kill();
    broker.set("ringmill.shards", 3).boot();
    log.client = broker.client();
    log.wait_for_survivors(&log.newest());
    log.check_from_every_offset();

    log.write(Codec::Zstd, &["b", "c"]);
    log.roll();
    log.wait_for_survivors(&log.newest());
}

#[test]
fn a_fetch_passes_over_the_segments_that_compaction_has_emptied() {
    ringmill_only!();
    let broker = shared_broker();
    // No two of these segments fit one, so each stays, with only an empty batch.
    let mut log = Log::new(&broker, &[("internal.segment.bytes", "1024")]);
    let key = "k".repeat(250);
    (0..15).for_each(|_| log.write(Codec::None, &[&key]));
    log.roll();
    log.wait_for_survivors(&[14, 15]);

    assert_eq!(offsets(&log.client.fetch(&log.topic, 0, 0)).first(), Some(&14));
}
