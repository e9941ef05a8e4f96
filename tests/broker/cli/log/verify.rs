//! `ringmill log verify` on what a broker wrote, held against what a start then does.

use std::fs;
use std::path::{Path, PathBuf};

use ringmill_net::client::Topic;
use ringmill_wire::batch::BatchBuilder;
use serde_json::json;

use super::{Outline, finding, findings, log, positions, stored, write_segment};
use crate::harness::batches::{noise, now_ms, with_header};
use crate::harness::{Broker, Cluster, eventually, files, ringmill_only};
use crate::transactions::writer::{EXPLICIT, Writer};

const SETTINGS: &[(&str, &str)] = &[
    ("transaction.state.log.replication.factor", "1"),
    ("transaction.state.log.min.isr", "1"),
    ("transaction.state.log.num.partitions", "1"),
    ("log.cleaner.backoff.ms", "50"),
];

/// A stopped broker with a partition of three segments, which starts with an aborted transaction.
struct Stopped {
    broker: Broker,
    topic: Topic,
    partition: PathBuf,
    segments: Vec<PathBuf>,
    end: i64,
}

impl Stopped {
    fn new() -> Self {
        let mut broker = Broker::start_with(SETTINGS);
        let mut client = broker.client();
        let topic = client.new_topic(1, &[("segment.bytes", "1048576")]);
        let mut writer = Writer::new(&broker, EXPLICIT);
        writer.write(&topic, 0, &["undone"]);
        writer.abort();
        for seed in 0..25 {
            let value = noise(seed, 100_000);
            let batch = BatchBuilder::default().push(now_ms() + seed as i64, None, Some(value.as_bytes())).finish();
            client.produce(&topic, 0, batch.freeze());
        }
        let (end, partition) = (client.end_offset(&topic, 0), broker.partition_directory(&topic, 0));
        broker.stop();
        let segments = files::ending_with(&partition, ".log");
        assert_eq!(segments.len(), 3);
        Self { broker, topic, partition, segments, end }
    }

    fn findings(&self) -> Vec<Outline> {
        findings(&self.broker.data(), &self.broker.data())
    }

    /// What is found once `file` is changed. It is then put back.
    #[track_caller]
    fn findings_with(&self, file: &Path, change: impl FnOnce(&mut Vec<u8>)) -> Vec<Outline> {
        let original = fs::read(file).unwrap();
        files::edit(file, change);
        let found = self.findings();
        fs::write(file, original).unwrap();
        found
    }

    /// Starts and stops the broker, and gives the end offset that it served.
    fn run(&mut self) -> i64 {
        self.broker.boot();
        let end = self.broker.client().end_offset(&self.topic, 0);
        self.broker.stop();
        end
    }
}

#[test]
fn each_kind_of_damage_is_named_with_its_file_and_position() {
    ringmill_only!();
    let stopped = Stopped::new();
    let (data, Stopped { partition, segments, .. }) = (stopped.broker.data(), &stopped);
    let report = log(&data, "verify", partition, &["--json"]).json();
    let bytes = files::batches(partition).len();
    assert_eq!(
        report["checked"],
        json!({"partitions": 1, "segments": 3, "batches": 27, "records": 27, "bytes": bytes})
    );
    assert_eq!(stopped.findings(), []);

    // A record, the offset, the length, the magic, and the leader epoch, which are not all under the checksum.
    for segment in &segments[1..] {
        let batch = positions(segment)[2];
        for byte in [5000, 7, 9, 16, 12] {
            let found = stopped.findings_with(segment, |bytes| bytes[batch as usize + byte] ^= 0x80);
            assert_eq!(found, [finding("damage", segment, Some(batch))], "byte {byte}");
        }
    }
    let (middle, last) = (&segments[1], *positions(&segments[1]).last().unwrap());
    assert_eq!(stopped.findings_with(middle, |bytes| bytes.truncate(last as usize)), [finding("damage", middle, None)]);
    let miscounted = |bytes: &mut Vec<u8>| {
        let batch = with_header(&bytes[last as usize..], |header| header.record_count = 2);
        bytes[last as usize..].copy_from_slice(&batch);
    };
    assert_eq!(stopped.findings_with(middle, miscounted), [finding("damage", middle, Some(last))]);

    for (extension, entry_bytes) in [("index", 8), ("timeindex", 12)] {
        let index = middle.with_extension(extension);
        let found = stopped.findings_with(&index, |bytes| bytes[entry_bytes + 7] ^= 1);
        assert_eq!(found, [finding("damage", &index, Some(entry_bytes as u64))]);
    }
    let whole_files = ["leader-epoch-checkpoint", "partition.metadata", "recovery-point", "../ringmill.metadata/log"];
    for file in whole_files.map(|name| partition.join(name)).iter().chain([&middle.with_extension("snapshot")]) {
        let found = stopped.findings_with(file, |bytes| bytes.truncate(bytes.len().min(30) - 3));
        assert_eq!(found, [finding("damage", file, None)]);
    }
    let epochs = partition.join("leader-epoch-checkpoint");
    assert_eq!(
        stopped.findings_with(&epochs, |bytes| *bytes = b"0\n1\n9 0\n".into()),
        [finding("damage", &epochs, None)]
    );

    let renamed = write_segment(partition, 1, &fs::read(middle).unwrap());
    fs::remove_file(middle).unwrap();
    assert_eq!(stopped.findings(), [finding("damage", middle, None), finding("damage", &renamed, None)]);
    let ran = log(&data, "verify", &data, &[]);
    assert!(ran.stdout.contains(&format!("damage: {}: it is missing", middle.display())), "{ran:#?}");
    assert!(ran.failure().contains("copied afresh"));
}

#[test]
fn what_it_calls_repairable_a_start_repairs_and_its_cures_cure() {
    ringmill_only!();
    let mut stopped = Stopped::new();
    let (end, segments) = (stopped.end, stopped.segments.clone());
    let whole = fs::metadata(&segments[2]).unwrap().len() + stored(end).len() as u64;
    files::edit(&segments[2], |bytes| bytes.extend([&stored(end)[..], &stored(end + 2)[..70]].concat()));
    let beyond = write_segment(&stopped.partition, end + 4, &stored(end + 4));
    let (aborts, times) = (segments[0].with_extension("txnindex"), segments[1].with_extension("timeindex"));
    files::edit(&aborts, |bytes| bytes[17] ^= 1);
    fs::remove_file(&times).unwrap();
    let torn = finding("repairable", &segments[2], Some(whole));
    let [aborts, times, beyond] = [aborts, times, beyond].map(|file| finding("repairable", &file, None));
    assert_eq!(stopped.findings(), [aborts, times, torn.clone(), beyond]);
    assert_eq!(findings(&stopped.partition, &segments[2]), [torn]);
    assert_eq!((stopped.run(), stopped.findings()), (end + 2, vec![]));

    let index = segments[1].with_extension("index");
    files::edit(&index, |bytes| bytes.fill(0));
    assert_eq!(
        findings(&stopped.partition, &index),
        [finding("damage", &index, Some(8))],
        "the first one happens to hold"
    );
    fs::remove_file(index).unwrap();
    assert_eq!((stopped.run(), stopped.findings()), (end + 2, vec![]));

    files::edit(&segments[1], |bytes| bytes[500] ^= 1);
    assert!(log(&stopped.partition, "verify", &segments[1], &[]).failure().contains("delete its recovery-point"));
    fs::remove_file(stopped.partition.join("recovery-point")).unwrap();
    assert_eq!((stopped.run(), stopped.findings()), (files::base_offsets(&stopped.partition)[1], vec![]));
}

#[test]
fn the_gaps_of_a_compacted_log_and_a_killed_brokers_files_are_no_damage() {
    ringmill_only!();
    let mut broker = Broker::start_with(SETTINGS);
    let mut client = broker.client();
    let configs = [("cleanup.policy", "compact"), ("segment.bytes", "1048576"), ("min.cleanable.dirty.ratio", "0")];
    let topic = client.new_topic(1, &configs);
    for seed in 0..35 {
        let (key, value) = ([seed as u8 % 3], noise(seed, 100_000));
        client.produce(
            &topic,
            0,
            BatchBuilder::default().push(now_ms(), Some(&key), Some(value.as_bytes())).finish().freeze(),
        );
    }
    eventually("it is compacted", || client.read(&topic, 0).len() < 15);
    let data = broker.data();
    let beside_it = crate::cli::run::ringmill(&["log", "verify", data.to_str().unwrap()]);
    assert!(beside_it.stderr.contains("a broker is using these files"), "{beside_it:#?}");

    broker.kill();
    assert_eq!(findings(&data, &data), []);
    assert_eq!(log(&data, "verify", &data, &[]).stderr, "");
}

#[test]
fn a_damaged_replica_that_is_moved_away_as_advised_is_copied_afresh() {
    ringmill_only!();
    let mut cluster = Cluster::combined(&[]);
    let topic = cluster.assigned_topic(&[&[1, 2, 3]], &[]);
    cluster.produce(&topic, 0, "kept");
    cluster.wait_until_identical(&topic);
    cluster[1].stop();
    let (data, partition) = (cluster[1].data(), cluster[1].partition_directory(&topic, 0));
    files::edit(&files::ending_with(&partition, ".log")[0], |bytes| bytes[68] ^= 1);
    assert!(log(&data, "verify", &data, &[]).failure().contains("move the partition's directory out of log.dirs"));

    fs::rename(&partition, cluster[1].directory().join("damaged")).unwrap();
    cluster.boot(&[1]);
    cluster.wait_until_identical(&topic);
    cluster[1].stop();
    assert_eq!((findings(&data, &data), cluster.values(&topic, 0)), (vec![], vec!["kept".to_owned()]));
}
