//! A partition's directory: segments, indexes, snapshots, the recovery point and the checkpoints beside them. The offline
//! tools read it from a temporary directory. Then it is recovered on the simulated disk, read, written, compacted and
//! cut. Damage must come out as an error, and what was recovered once must open again as it is.
#![no_main]

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};

use bytes::BytesMut;
use ringmill_fuzz::{pieces, seal_batches};
use ringmill_log::files::{FileKind, LEADER_EPOCH_CHECKPOINT, PARTITION_METADATA, RECOVERY_POINT};
use ringmill_log::{CompactionLimits, CompactionPolicy, Entry, Log, LogConfig, LogError, LogOptions, Marks};
use ringmill_log::{ReadLimits, Retention, Store, StoreOptions};
use ringmill_offline::inspection::{DumpOptions, Finding, Scope, Witness, dump, verify};
use ringmill_rt::sim::{Sim, SimMachine};
use ringmill_rt::{HostOptions, Rt};
use ringmill_wire::batch::{BatchBuilder, Codec, batches};
use ringmill_wire::transaction::{Marker, Outcome, Producer, Protocol};
use ringmill_wire::{LeaderEpoch, Offset, ProducerId};

libfuzzer_sys::fuzz_target!(init: ringmill_fuzz::offer_seeds(seeds), |input: &[u8]| check(input));

const DATA_DIR: &str = "/data";
const PARTITION: &str = "t-0";
/// After it come a file's kind, the offset that it is named by, and its bytes.
const FILE_START: &[u8] = b"FILE";
const NUMBERED: [FileKind; 6] = [
    FileKind::Log,
    FileKind::Index,
    FileKind::TimeIndex,
    FileKind::TransactionIndex,
    FileKind::Snapshot,
    FileKind::Start,
];
const NAMED: [&str; 3] = [RECOVERY_POINT, PARTITION_METADATA, LEADER_EPOCH_CHECKPOINT];
/// Only the offline tools read these, in a data directory of Kafka's.
const KAFKAS: [&str; 3] = ["meta.properties", "recovery-point-offset-checkpoint", ".kafka_cleanshutdown"];
const LAST_EPOCH: LeaderEpoch = LeaderEpoch(1000);

/// By their paths within the data directory.
type Files = BTreeMap<PathBuf, Vec<u8>>;

fn path_of(kind: u8, offset: Offset) -> Option<PathBuf> {
    let numbered = NUMBERED.iter().map(|kind| kind.path(PARTITION.as_ref(), offset));
    let named = NAMED.iter().map(|name| Path::new(PARTITION).join(name));
    numbered.chain(named).chain(KAFKAS.iter().map(PathBuf::from)).nth(kind.into())
}

fn unpack(input: &[u8], repairs_checksums: bool) -> Files {
    let file = |piece: &[u8]| {
        let (kind, piece) = piece.split_first()?;
        let (offset, bytes) = piece.split_first_chunk()?;
        let (path, mut bytes) = (path_of(*kind, Offset(i64::from_be_bytes(*offset) & i64::MAX))?, bytes.to_vec());
        match NUMBERED.get(usize::from(*kind)) {
            _ if !repairs_checksums => {}
            Some(FileKind::Log) => seal_batches(&mut bytes),
            Some(FileKind::Snapshot) if bytes.len() >= 6 => {
                let crc = crc32c::crc32c(&bytes[6..]);
                bytes[2..6].copy_from_slice(&crc.to_be_bytes());
            }
            _ if path.ends_with(RECOVERY_POINT) => {
                let (covered, crc) = bytes.split_last_chunk_mut()?;
                *crc = crc32c::crc32c(covered).to_be_bytes();
            }
            _ => {}
        }
        Some((path, bytes))
    };
    pieces(input, FILE_START).filter_map(file).take(32).collect()
}

fn check(input: &[u8]) {
    let [flags, choice, input @ ..] = input else { return };
    let (files, choice) = (unpack(input, flags & 1 == 0), *choice);
    if flags & 2 != 0 {
        return inspect(&files, choice);
    }
    let (sim, machine) = machine();
    let disk = machine.host().disk();
    disk.create_dir(&Path::new(DATA_DIR).join(PARTITION)).expect("the disk is sound");
    for (path, bytes) in &files {
        disk.replace_file(&Path::new(DATA_DIR).join(path), bytes).expect("the disk is sound");
    }
    sim.block_on(&machine, async move |rt| _ = recover(&rt, choice).await).expect("the process lives");
}

struct Unheeding;

impl Witness for Unheeding {
    fn advanced(&mut self, _: u64) {}
    fn found(&mut self, _: Finding) {}
}

fn inspect(files: &Files, choice: u8) {
    let data_dir = tempfile::tempdir().expect("there is a temporary directory");
    fs::create_dir(data_dir.path().join(PARTITION)).expect("there is room");
    for (path, bytes) in files {
        fs::write(data_dir.path().join(path), bytes).expect("there is room");
    }
    let chosen = files.keys().nth(choice.into()).map_or(Path::new(""), PathBuf::as_path);
    let Ok(scope) = Scope::of(&data_dir.path().join(chosen)) else { return };
    verify(&scope, &mut Unheeding);
    let options = DumpOptions { records: true, indexes: true, offsets: Offset(0)..=Offset(i64::MAX) };
    let Ok(()) = dump(&scope, &options, |_| Ok::<_, Infallible>(()));
}

fn machine() -> (Sim, SimMachine) {
    let sim = Sim::new(0);
    let machine = sim.machine("broker", [10, 0, 0, 1], HostOptions::default());
    machine.host().disk().create_dir(DATA_DIR.as_ref()).expect("the disk is sound");
    (sim, machine)
}

async fn open(rt: &Rt, leader_epoch: LeaderEpoch) -> Result<Log, LogError> {
    let config = LogConfig { segment_bytes: 400, index_interval_bytes: 80, ..LogConfig::default() };
    let options = LogOptions { config, leader_epoch, ..LogOptions::new(Path::new(DATA_DIR).join(PARTITION)) };
    Log::open(&Store::new(rt, StoreOptions::default()), options).await
}

async fn recover(rt: &Rt, choice: u8) -> Result<(), LogError> {
    let log = open(rt, LAST_EPOCH).await?;
    let (start, end) = (log.start_offset(), log.end_offset());
    assert!(Offset(0) <= start && start <= end && log.stable_offset(end) <= end);
    let within = start + (end - start).min((choice >> 3).into());
    read(rt, &log, start).await;
    read(rt, &log, within).await;
    for found in [log.find_by_time(choice.into()).await, log.find_latest_timestamp().await] {
        assert!(found.ok().flatten().is_none_or(|found| found.offset >= start));
    }
    log.producers();
    log.end_of_epoch(LeaderEpoch(1));

    match choice & 7 {
        0 => log.truncate(within).await?,
        1 => compact(&log).await?,
        2 => _ = log.advance_start(within).await?,
        3 => _ = log.apply_retention(Retention { max_age_ms: Some(1), max_bytes: Some(400) }, end).await?,
        4 => write(&log, 2).await,
        _ => {}
    }
    let range = log.start_offset()..log.end_offset();
    log.close().await?;
    let log = open(rt, LAST_EPOCH).await?;
    assert_eq!((log.start_offset()..log.end_offset(), log.recovery().cut_bytes), (range, 0));
    Ok(())
}

/// Each read lies within its file, and starts with the batch that it was asked for.
async fn read(rt: &Rt, log: &Log, mut offset: Offset) {
    let limits = ReadLimits { max_bytes: 1, below: log.stable_offset(log.end_offset()) };
    while let Ok(Some((records, _))) = log.read_committed(offset, limits).await {
        let mut bytes = BytesMut::new();
        rt.read(records.file(), records.position(), records.length(), &mut bytes).await.expect("the file holds it");
        let last = batches(&bytes).flatten().next().expect("a read has a whole batch").header.last_offset();
        assert!((offset..log.end_offset()).contains(&last));
        offset = last + 1;
    }
}

async fn compact(log: &Log) -> Result<(), LogError> {
    let limits = CompactionLimits { key_map_bytes: 4 << 10, step_bytes: 4 << 10 };
    log.compaction_due(&CompactionPolicy::default(), log.end_offset());
    let mut compaction = log.compaction(CompactionPolicy::default(), limits, log.end_offset());
    while compaction.step().await?.is_some() {}
    Ok(())
}

/// Plain batches, an idempotent producer's, and transactions of both outcomes. A refusal is as good as an append.
async fn write(log: &Log, rounds: i64) {
    for round in 0..rounds {
        let producer = Producer { id: ProducerId(2), epoch: 0 };
        let batch = |mut builder: BatchBuilder| builder.push(round * 10, Some(b"k"), Some(b"v")).finish_valid();
        _ = log.append(batch(BatchBuilder::new(Codec::None).producer(ProducerId(1), 0, round as i32))).await;
        let transactional = BatchBuilder::new(Codec::None).producer(producer.id, 0, round as i32).transactional();
        _ = log.append(Entry::coordinator(batch(transactional))).await;
        let (outcome, protocol) = (if round % 2 == 0 { Outcome::Abort } else { Outcome::Commit }, Protocol::Explicit);
        let marker = Marker { producer, outcome, coordinator_epoch: 0, protocol, serial: None };
        _ = log.append(Entry::marker(marker, round * 10)).await;
    }
}

/// A log that was closed, with and without a compaction, and one that was killed after a checkpoint.
fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (is_compacted, is_closed) in [(false, true), (true, true), (false, false)] {
        let (sim, machine) = machine();
        let written = sim.block_on(&machine, async move |rt| {
            let log = open(&rt, LeaderEpoch(0)).await?;
            write(&log, 2).await;
            log.begin_epoch(LeaderEpoch(2));
            log.set_marks(Marks { high_watermark: Offset(2), clean_limit: Offset(0) });
            log.checkpoint().await?;
            write(&log, 3).await;
            if is_compacted {
                log.checkpoint().await?;
                compact(&log).await?;
            }
            if is_closed { log.close().await } else { log.sync().await.map(drop) }
        });
        written.expect("the process lives").expect("the disk is sound");
        let files = pack(&machine, |_| true);
        seeds.extend((0..6).map(|choice| [&[0, 32 + choice], &files[..]].concat()));
        seeds.extend([0, 1, 2, 0xff].map(|choice| [&[2, choice], &files[..]].concat()));
        let without_indexes = pack(&machine, |path| path.extension().is_none_or(|extension| extension == "log"));
        seeds.push([&[0, 32], &without_indexes[..]].concat());
        let mut kafkas = pack(&machine, |path| !path.ends_with(RECOVERY_POINT));
        seeds.push([&[0, 33], &kafkas[..]].concat());
        for kind in (NUMBERED.len() + NAMED.len()..).take(KAFKAS.len()) {
            kafkas.extend([FILE_START, &[kind as u8], &[0; 8], b"0\n1\nt 0 3\n"].concat());
        }
        seeds.push([&[2, 0xff], &kafkas[..]].concat());
    }
    seeds
}

fn pack(machine: &SimMachine, is_wanted: impl Fn(&Path) -> bool) -> Vec<u8> {
    let (disk, mut packed) = (machine.host().disk(), Vec::new());
    for entry in disk.list(&Path::new(DATA_DIR).join(PARTITION)).expect("the disk is sound") {
        let path = Path::new(PARTITION).join(&entry.name);
        let offset = FileKind::parse(&entry.name.to_string_lossy()).map_or(Offset(0), |(_, offset)| offset);
        let kind = (0..=u8::MAX).find(|kind| path_of(*kind, offset).as_ref() == Some(&path));
        let bytes = disk.read_file(&Path::new(DATA_DIR).join(&path)).expect("the disk is sound");
        if let (Some(kind), Some(bytes), true) = (kind, bytes, is_wanted(&path)) {
            packed.extend([FILE_START, &[kind], &offset.0.to_be_bytes(), &bytes].concat());
        }
    }
    packed
}
