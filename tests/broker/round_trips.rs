//! The same records in and out, whatever the shards and the I/O paths.

use ringmill_net::client::{FetchedRecord, Topic, requests, unpack};
use ringmill_wire::Offset;
use ringmill_wire::batch::{BatchBuilder, Codec, Header};

use crate::harness::batches::{headers, noise, now_ms};
use crate::harness::responses::{fetched, outcomes};
use crate::harness::{Broker, Client, ringmill_only};

const PARTITIONS: i32 = 6;
/// On both sides of the sizes at which `auto` changes its path, and past what a socket or a pipe takes at once.
const VALUE_BYTES: [usize; 5] = [0, 100, 20_000, 300_000, 900_000];

/// A topic, and what each of its partitions should hold.
struct Ledger {
    topic: Topic,
    written: Vec<Vec<FetchedRecord>>,
}

impl Ledger {
    fn new(client: &mut Client) -> Self {
        let topic = client.new_topic(PARTITIONS, &[("segment.bytes", "2000000")]);
        Self { topic, written: vec![Vec::new(); PARTITIONS as usize] }
    }

    /// Pipelines a request for each size. Over the partitions, each size meets each codec.
    fn write(&mut self, client: &mut Client) {
        let mut in_flight = Vec::new();
        for (turn, value_bytes) in VALUE_BYTES.into_iter().enumerate() {
            let base_offset = self.written[0].len() as i64;
            let batches = self.written.iter_mut().enumerate().map(|(partition, written)| {
                let mut builder = BatchBuilder::new(Codec::ALL[(partition + turn) % 5]);
                for record in records(base_offset, noise(base_offset as u64 * 100 + partition as u64, value_bytes)) {
                    let headers: Vec<_> =
                        record.headers.iter().map(|(key, value)| Header { key, value: value.as_deref() }).collect();
                    builder.push_with_headers(
                        record.timestamp,
                        record.key.as_deref(),
                        record.value.as_deref(),
                        &headers,
                    );
                    written.push(record);
                }
                (partition as i32, builder.finish().freeze())
            });
            in_flight.push((base_offset, client.enqueue(&requests::produce(&self.topic, batches))));
        }
        for (base_offset, pending) in in_flight {
            assert_eq!(outcomes(client.receive(pending)), [Ok(base_offset); PARTITIONS as usize]);
        }
    }

    /// Reads each partition alone, and then all together from each batch on.
    fn check(&self, client: &mut Client) {
        for (partition, written) in (0..).zip(&self.written) {
            assert!(client.read(&self.topic, partition) == *written, "partition {partition} differs");
        }
        for (turn, offset) in (0..self.written[0].len()).step_by(3).enumerate() {
            let from = Offset(offset as i64);
            let response = client.call(&requests::fetch(&self.topic, (0..PARTITIONS).map(|index| (index, from))));
            for (partition, answer) in fetched(response).into_iter().enumerate() {
                let (bytes, mut read) = (answer.records.unwrap(), Vec::new());
                unpack(&bytes, from, &mut read).unwrap();
                assert!(!read.is_empty() && self.written[partition][offset..].starts_with(&read));
                assert_eq!(headers(&bytes)[0].codec(), Ok(Codec::ALL[(partition + turn) % 5]));
            }
        }
    }
}

/// A full record, a tombstone and an empty one.
fn records(base_offset: i64, value: String) -> [FetchedRecord; 3] {
    let record = |delta: i64, key: Option<&str>, value: Option<&str>| FetchedRecord {
        offset: Offset(base_offset + delta),
        timestamp: now_ms() - delta * 1000,
        key: key.map(Vec::from),
        value: value.map(Vec::from),
        headers: Vec::new(),
    };
    let headers = vec![("twice".into(), Some("1".into())), ("twice".into(), None), (Vec::new(), Some(Vec::new()))];
    [
        FetchedRecord { headers, ..record(0, None, Some(&value)) },
        record(1, Some("key"), None),
        record(2, Some(""), Some("")),
    ]
}

fn round_trip(broker: &Broker) {
    let mut client = broker.client();
    let mut ledger = Ledger::new(&mut client);
    ledger.write(&mut client);
    ledger.check(&mut client);
}

fn on_each_path(shards: &str) {
    // An append and a send share nothing but the file, so they need not meet in every pairing.
    for (append, send) in [("auto", "auto"), ("ring", "sendfile"), ("inline", "splice"), ("ring", "copy")] {
        eprintln!("appending by {append}, sending by {send}");
        let settings = [("ringmill.shards", shards), ("ringmill.append.path", append), ("ringmill.send.path", send)];
        round_trip(&Broker::start_with(&settings));
    }
}

#[test]
fn keys_values_headers_timestamps_and_codecs_come_back_as_they_were_sent() {
    round_trip(&Broker::shared());
}

#[test]
fn one_shard_serves_them_on_each_append_and_send_path() {
    ringmill_only!();
    on_each_path("1");
}

#[test]
fn four_shards_serve_them_on_each_append_and_send_path() {
    ringmill_only!();
    on_each_path("4");
}

#[test]
fn the_shard_count_can_change_at_any_restart() {
    ringmill_only!();
    let mut broker = Broker::start();
    let mut ledger = Ledger::new(&mut broker.client());
    ledger.write(&mut broker.client());
    broker.set("ringmill.shards", 1).restart();
    ledger.write(&mut broker.client());
    ledger.check(&mut broker.client());

    broker.kill();
    broker.set("ringmill.shards", 3).boot();
    ledger.write(&mut broker.client());
    ledger.check(&mut broker.client());
}
