//! Finding an offset's batch in a log of 256 MiB that is in the page cache: the segment, the sparse index, and the
//! walk over headers from there. No record is copied.

use std::hint::black_box;
use std::time::Instant;

use criterion::Criterion;
use ringmill_log::batch::Codec;
use ringmill_log::{Log, LogConfig, LogOptions, Offset, ReadLimits, Store, StoreOptions};
use ringmill_rt::{Host, HostOptions, Rt};

use crate::on_shard::{self, Samples};
use crate::records;

const LOG_BYTES: u64 = 256 << 20;
const SEGMENT_BYTES: u32 = 32 << 20;

pub fn bench(criterion: &mut Criterion) {
    let host = Host::uring(HostOptions::default()).expect("io_uring is available");
    let mut group = criterion.benchmark_group("lookup");
    on_shard::bench(&mut group, "random-offset", &host, |rt, samples| look_up(rt, samples, u64::MAX));
    on_shard::bench(&mut group, "last-batch", &host, |rt, samples| look_up(rt, samples, 1));
}

/// Reads at random among the log's last `reach` offsets.
async fn look_up(rt: Rt, samples: Samples, reach: u64) {
    let (dir, store) = (tempfile::tempdir().expect("TMPDIR is writable"), Store::new(&rt, StoreOptions::default()));
    let config = LogConfig { segment_bytes: SEGMENT_BYTES, ..LogConfig::default() };
    let options = LogOptions { config, ..LogOptions::new(dir.path().join("lookup-0")) };
    let log = Log::open(&store, options).await.expect("a new log opens");
    let batch = records::batch(Codec::None, &records::values(1, 1024));
    while log.size_bytes() < LOG_BYTES {
        log.append(batch.clone()).await.expect("the disk has room");
        rt.yield_if_needed().await;
    }
    log.sync().await.expect("the log syncs");

    let (end, mut state) = (log.end_offset().0 as u64, 1);
    let sample = async |iterations| {
        let began = Instant::now();
        for _ in 0..iterations {
            let offset = Offset((end - 1 - records::random(&mut state) % reach.min(end)) as i64);
            let found = log.read(offset, ReadLimits::bytes(1 << 20)).await.expect("the log is readable");
            black_box(found.expect("the offset is in the log"));
        }
        began.elapsed()
    };
    samples.take(sample).await;
    log.close().await.expect("the log closes");
}
