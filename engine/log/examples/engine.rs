//! The storage engine with no broker: `cargo run -p ringmill-log --example engine -- DIR`.
//! Each core gets a pinned shard with a log of its own, which it appends to, syncs, reopens and reads.

use std::error::Error;
use std::path::PathBuf;

use ringmill_log::batch::{BatchBuilder, Codec, batches, for_each_record};
use ringmill_log::{Log, LogOptions, ReadLimits, Store, StoreOptions};
use ringmill_rt::{Host, HostOptions, Rt, ShardId, ThreadOptions};

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

async fn shard(rt: Rt, dir: PathBuf) -> Outcome<Vec<String>> {
    let store = Store::new(&rt, StoreOptions::default());
    let log = Log::open(&store, LogOptions::new(&dir)).await?;
    let mut batch = BatchBuilder::new(Codec::Lz4);
    for word in ["one", "two", "three"] {
        batch.push(rt.unix_ms(), None, Some(word.as_bytes()));
    }
    let appended = log.append(batch.finish_valid()).await?; // Now in the page cache,
    log.sync().await?; // and now on the disk.
    log.close().await?;

    let log = Log::open(&store, LogOptions::new(&dir)).await?;
    let records = log.read(appended.base_offset, ReadLimits::bytes(1 << 20)).await?.ok_or("the log is empty")?;
    let mut lines = Vec::new();
    for batch in batches(&records.read(&rt).await?) {
        for_each_record(batch?.bytes, |record| {
            lines.push(format!("{}={}", record.offset, String::from_utf8_lossy(record.value.unwrap_or_default())));
        })?;
    }
    Ok(lines)
}

/// Runs one shard on each CPU, and returns what each read back.
pub fn run(root: PathBuf) -> Outcome<Vec<Vec<String>>> {
    let host = Host::uring(HostOptions::default())?;
    let mut shards = Vec::new();
    for (number, cpu) in host.cpus().into_iter().enumerate() {
        let dir = root.join(format!("words-{number}"));
        shards.push(host.spawn(ThreadOptions::shard(ShardId(number), Some(cpu)), move |rt| shard(rt, dir))?);
    }
    shards.into_iter().map(|shard| shard.join()).collect()
}

fn main() -> Outcome<()> {
    let root = std::env::args_os().nth(1).ok_or("usage: engine DIR")?;
    for (number, lines) in run(root.into())?.iter().enumerate() {
        println!("shard {number} read {}", lines.join(" "));
    }
    Ok(())
}
