//! A directory as the first release wrote it, which Kafka's `DumpLogSegments` accepts. Every later release must open
//! it, so never change `golden/v1`: a new format gets a directory of its own, with the files that differ.
//! `golden/transactions` is a second directory, of version 3.

use std::path::Path;

use ringmill_log::batch::{BatchBuilder, Codec, ValidBatch};
use ringmill_log::{LeaderEpoch, Log, LogConfig, LogOptions, Marks, Offset, Recovery};
use ringmill_rt::{Host, HostOptions};
use ringmill_wire::ProducerId;

use crate::model::Model;
use crate::rig::{Files, Process, Rig, options};
use crate::transactions::history::History;

const WRITTEN_MS: i64 = 1_700_000_000_000;
const PRODUCERS: [i64; 2] = [1_000, 1_001];

const VERSIONS: [&str; 3] = ["v1", "v2", "v3"];
const MARKS: Marks = Marks { high_watermark: Offset(18), clean_limit: Offset(12) };

/// The directory as the first `versions` formats leave it.
fn stored(versions: usize) -> Files {
    VERSIONS[..versions].iter().flat_map(|version| files_of(version)).collect()
}

fn files_of(version: &str) -> Files {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/log/golden").join(version);
    let disk = Host::uring(HostOptions::default()).expect("the machine has io_uring").disk();
    let names = disk.list(&dir).expect("the directory is there").into_iter().map(|entry| entry.name);
    let read = |name| disk.read_file(&dir.join(name)).ok().flatten().expect("the file was listed");
    names.map(|name| (name.to_string_lossy().into_owned(), read(name))).collect()
}

async fn open(process: &Process, epoch: i32) -> Log {
    let config = LogConfig { segment_bytes: 600, index_interval_bytes: 100, ..LogConfig::default() };
    let topic = "MTIzNDU2Nzg5MDEyMzQ1Ng".parse().expect("the id is valid");
    let options = LogOptions { topic, leader_epoch: LeaderEpoch(epoch), ..options(config) };
    Log::open(&process.store, options).await.expect("the log opens")
}

/// Each batch with its leader epoch.
fn history() -> Vec<(i32, ValidBatch)> {
    let producer =
        |place: usize, epoch| BatchBuilder::new(Codec::None).producer(ProducerId(PRODUCERS[place]), epoch, 0);
    let mut builders = [BatchBuilder::new(Codec::None), producer(0, 0), producer(1, 3)];
    let senders = [0, 1, 1, 2, 1, 1, 0, 1, 1, 2].into_iter().zip([10, 30, 20, 20, 50, 40, 70, 60, 80, 90]);
    let make = |(number, (sender, time_ms)): (usize, (usize, i64))| {
        builders[sender].push(WRITTEN_MS + time_ms, Some(b"key"), Some(b"value"));
        builders[sender].push(WRITTEN_MS + time_ms - 1, Some(b"key"), None);
        (if number < 4 { 2 } else { 5 }, builders[sender].finish_valid())
    };
    senders.enumerate().map(make).collect()
}

#[test]
fn every_file_is_written_as_it_always_was() {
    let rig = Rig::new(1);
    rig.run(async |process| {
        let log = open(&process, 2).await;
        for (epoch, batch) in history() {
            log.begin_epoch(LeaderEpoch(epoch));
            // The recovery point holds the time of each producer's last write.
            process.machine.shift_wall_clock(WRITTEN_MS - process.rt.unix_ms());
            log.append(batch).await.unwrap();
        }
        log.set_marks(MARKS);
        log.close().await.unwrap();
    });
    assert_eq!(rig.files(), stored(VERSIONS.len()));
}

#[test]
fn a_directory_of_any_version_opens_with_no_recovery() {
    opens_with_no_recovery(&stored(1), Marks::default());
    (2..=VERSIONS.len()).for_each(|versions| opens_with_no_recovery(&stored(versions), MARKS));
}

fn opens_with_no_recovery(files: &Files, marks: Marks) {
    let (rig, mut model) = (Rig::new(1), Model::default());
    files.iter().for_each(|(name, bytes)| rig.write(name, bytes));
    for (epoch, batch) in history() {
        model.epoch = epoch;
        model.push(batch);
    }
    model.check_files(&rig.machine, 100);
    rig.run(async move |process| {
        let log = open(&process, model.epoch).await;
        assert_eq!((log.recovery(), log.marks()), (Recovery::default(), marks));
        model.check_everything(&process, &log).await;
        log.expire_producers(WRITTEN_MS - 1);
        model.check_retries(&log, PRODUCERS).await;
    });
}

#[test]
fn transactions_are_stored_as_they_always_were_and_read_back() {
    let rig = Rig::new(1);
    let history = rig.run(async |process| {
        let (log, mut history) = (open(&process, 2).await, History::default());
        for word in "1a 2b 1- 3c d 2+! 3e 3-! 2f 4g 2+!".split(' ') {
            process.machine.shift_wall_clock(WRITTEN_MS - process.rt.unix_ms());
            history.play(&log, word).await;
        }
        log.set_marks(Marks { high_watermark: Offset(10), clean_limit: Offset(0) });
        log.close().await.unwrap();
        history
    });
    assert_eq!(rig.files(), files_of("transactions"));
    rig.run(async move |process| {
        let log = open(&process, 2).await;
        assert_eq!((log.recovery(), log.stable_offset(Offset(10))), (Recovery::default(), Offset(8)));
        assert_eq!(history.check_all(&process, &log, false).await, [1, 4, 8]);
    });
}
