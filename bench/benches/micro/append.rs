//! Appending one batch to a log, as far as the page cache, by each path.

use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode, Throughput};
use ringmill_log::batch::{Codec, ValidBatch};
use ringmill_log::{Log, LogOptions, Store, StoreOptions};
use ringmill_rt::{AppendPath, Host, HostOptions, Rt};

use crate::{on_shard, records};

/// A new log is begun after this much, which bounds the space that is needed.
const LOG_BYTES: usize = 64 << 20;

pub fn bench(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("append");
    group.sampling_mode(SamplingMode::Flat).sample_size(10);
    for (path_name, append_path) in [("inline", AppendPath::Inline), ("ring", AppendPath::Ring)] {
        let host = Host::uring(HostOptions { append_path, ..HostOptions::default() }).expect("io_uring is available");
        for (name, count, bytes) in [("1x100B", 1, 100), ("15x1KiB", 15, 1024), ("250x1KiB", 250, 1024)] {
            let batch = records::batch(Codec::None, &records::values(count, bytes));
            group.throughput(Throughput::BytesDecimal(batch.len() as u64));
            on_shard::bench(&mut group, &format!("{path_name}/{name}"), &host, |rt, samples| {
                samples.take(async move |iterations| {
                    let (per_log, mut elapsed) = (LOG_BYTES / batch.len(), Duration::ZERO);
                    for done in (0..iterations).step_by(per_log) {
                        elapsed += fill_log(&rt, &batch, (iterations - done).min(per_log as u64)).await;
                    }
                    elapsed
                })
            });
        }
    }
}

/// The time of the appends alone, without the copying of the batch.
async fn fill_log(rt: &Rt, batch: &ValidBatch, appends: u64) -> Duration {
    let (dir, store) = (tempfile::tempdir().expect("TMPDIR is writable"), Store::new(rt, StoreOptions::default()));
    let log = Log::open(&store, LogOptions::new(dir.path().join("append-0"))).await.expect("a new log opens");
    let mut elapsed = Duration::ZERO;
    for _ in 0..appends {
        let (batch, called) = (batch.clone(), Instant::now());
        log.append(batch).await.expect("the disk has room");
        elapsed += called.elapsed();
        rt.yield_if_needed().await;
    }
    log.close().await.expect("the log closes");
    elapsed
}
