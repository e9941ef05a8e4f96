//! What compaction costs: `cargo run --release -p ringmill-log --example compaction -- DIR [KEYS]`.
//! It writes each of 10 million keys twice, compacts the log with the default limits, checks it, and deletes it.

use std::error::Error;
use std::path::{Path, PathBuf};

use ringmill_log::batch::{BatchBuilder, Codec, batches, for_each_record};
use ringmill_log::{CompactionLimits, CompactionPolicy, Log, LogOptions, ReadLimits, Store, StoreOptions};
use ringmill_rt::{Host, HostOptions, Rt, ThreadOptions};

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

const KEYS: u64 = 10_000_000;
const MAX_EXTRA_BYTES: u64 = 256_000_000;
const BATCH_RECORDS: usize = 400;

async fn write_every_key(log: &Log, keys: u64, round: u8) -> Outcome<()> {
    let mut batch = BatchBuilder::new(Codec::None);
    for key in 0..keys {
        batch.push(0, Some(format!("key-{key:012}").as_bytes()), Some(&[round; 16]));
        if batch.record_count() == BATCH_RECORDS || key + 1 == keys {
            log.append(batch.finish_valid()).await?;
        }
    }
    Ok(())
}

/// How many records of each round are left.
async fn count(rt: &Rt, log: &Log) -> Outcome<[u64; 2]> {
    let (mut counts, mut next) = ([0; 2], log.start_offset());
    while let Some(records) = log.read(next, ReadLimits::bytes(1 << 20)).await? {
        for batch in batches(&records.read(rt).await?) {
            let batch = batch?;
            for_each_record(batch.bytes, |record| counts[usize::from(record.value == Some(&[1; 16]))] += 1)?;
            next = batch.header.last_offset() + 1;
        }
    }
    Ok(counts)
}

/// A size from this process's status, such as `VmRSS`.
#[expect(clippy::disallowed_methods, reason = "a file in /proc has no length to read up to")]
fn memory_bytes(field: &str) -> Outcome<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)).ok_or("the kernel tells no memory")?;
    Ok(line.trim_matches(|letter: char| !letter.is_ascii_digit()).parse::<u64>()? * 1024)
}

async fn measure(rt: &Rt, dir: &Path, keys: u64) -> Outcome<()> {
    let log = Log::open(&Store::new(rt, StoreOptions::default()), LogOptions::new(dir)).await?;
    write_every_key(&log, keys, 0).await?;
    write_every_key(&log, keys, 1).await?;
    log.checkpoint().await?;

    // The peak is that of the whole run, which can only overstate it.
    let (size, memory, started) = (log.size_bytes(), memory_bytes("VmRSS")?, rt.now());
    // The lag has the active segment rolled and compacted too.
    let policy = CompactionPolicy { max_lag_ms: 1, ..CompactionPolicy::default() };
    let mut compaction = log.compaction(policy, CompactionLimits::default(), log.end_offset());
    while compaction.step().await?.is_some() {}
    let (took, extra) = (rt.now() - started, memory_bytes("VmHWM")?.saturating_sub(memory));

    let megabytes = |bytes| bytes as f64 / 1e6;
    println!("{keys} keys, each written twice: {:.0} MB to {:.0} MB", megabytes(size), megabytes(log.size_bytes()));
    println!("time: {took:.1?}, passes: {}, extra peak memory: {:.0} MB", compaction.passes(), megabytes(extra));
    let left = count(rt, &log).await?;
    log.abandon().await;
    match (left == [0, keys], extra <= MAX_EXTRA_BYTES) {
        (false, _) => Err(format!("of the two rounds, {left:?} records are left").into()),
        (_, false) => Err(format!("that is over {:.0} MB", megabytes(MAX_EXTRA_BYTES)).into()),
        _ => Ok(()),
    }
}

fn main() -> Outcome<()> {
    let mut arguments = std::env::args().skip(1);
    let root = PathBuf::from(arguments.next().ok_or("usage: compaction DIR [KEYS]")?);
    let keys = arguments.next().map_or(Ok(KEYS), |keys| keys.parse())?;
    let (host, dir) = (Host::uring(HostOptions::default())?, root.join(format!("compaction-{}", std::process::id())));
    let measured = dir.clone();
    let outcome = host
        .spawn(ThreadOptions::named("benchmark"), move |rt| async move { measure(&rt, &measured, keys).await })?
        .join();
    let removed = host.disk().remove_dir(&dir);
    outcome.and(removed.map_err(Into::into))
}
