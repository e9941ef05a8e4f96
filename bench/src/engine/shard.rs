//! One shard's work. It makes one call at a time, so a latency is the engine's own, with no queue in it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use bytes::BytesMut;
use ringmill_log::batch::{BatchBuilder, ValidBatch, batches};
use ringmill_log::{AppendError, Log, LogError, LogOptions, Offset, ReadError, ReadLimits, Store, StoreOptions};
use ringmill_rt::{Rt, ShardId};

use super::Arguments;
use super::outcome::Tally;

/// Neighbours in a log differ, so that one which is read in another's place is noticed.
const DIFFERENT_BATCHES: u8 = 7;
/// A log writes the offset and the leader epoch into a batch's first bytes.
const STAMPED_BYTES: usize = 16;

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("interrupted")]
    Stopped,
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Append(#[from] AppendError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("cannot read {}: {source}", .dir.display())]
    Copy { dir: PathBuf, source: io::Error },
    #[error("{} does not hold what was written at offset {offset}", .dir.display())]
    Differs { dir: PathBuf, offset: Offset },
}

/// What each shard is to do.
pub(super) struct Plan {
    dir: PathBuf,
    partitions: u64,
    /// All have the same size.
    batches: Vec<ValidBatch>,
    batch_records: u64,
    appends: u64,
    fsync: bool,
    read_limits: ReadLimits,
    store: StoreOptions,
    stop: Arc<AtomicBool>,
}

impl Plan {
    pub fn new(arguments: &Arguments, dir: &Path, shards: usize, file_limit: usize, stop: Arc<AtomicBool>) -> Self {
        let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let batch = |variant: u8| {
            let value: Vec<_> = (0..arguments.record_bytes).map(|place| (place % 241) as u8 + variant).collect();
            let mut builder = BatchBuilder::default();
            for _ in 0..arguments.batch_records {
                builder.push(now_ms, None, Some(&value));
            }
            builder.finish_valid()
        };
        let batches: Vec<_> = (0..DIFFERENT_BATCHES).map(batch).collect();
        Self {
            dir: dir.to_owned(),
            partitions: arguments.partitions.into(),
            batch_records: arguments.batch_records.into(),
            appends: arguments.bytes.div_ceil((shards * batches[0].len()) as u64).max(1),
            batches,
            fsync: arguments.fsync,
            read_limits: ReadLimits::bytes(arguments.read_bytes as usize),
            // The share that the broker gives its segments.
            store: StoreOptions { max_open_files: file_limit / 2 / shards, ..StoreOptions::default() },
            stop,
        }
    }

    /// Makes every shard give up after its current call.
    pub fn stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    /// The batch that belongs at this offset of this log.
    fn batch(&self, partition: u64, offset: Offset) -> &ValidBatch {
        &self.batches[(partition + offset.0 as u64 / self.batch_records) as usize % self.batches.len()]
    }

    fn end_offset(&self, partition: u64) -> Offset {
        Offset((self.appends.saturating_sub(partition).div_ceil(self.partitions) * self.batch_records) as i64)
    }
}

pub(super) struct Shard {
    rt: Rt,
    id: ShardId,
    plan: Arc<Plan>,
}

impl Shard {
    pub fn new(rt: Rt, id: ShardId, plan: Arc<Plan>) -> Self {
        Self { rt, id, plan }
    }

    pub async fn append(self) -> Result<Tally, Fault> {
        let logs = self.open().await?;
        let appended = self.append_to(&logs).await;
        // Also after a fault: helpers must have finished with the files before they are removed.
        let closed = close(&logs).await;
        appended.and_then(|tally| closed.map(|()| tally))
    }

    pub async fn read(self) -> Result<Tally, Fault> {
        let logs = self.open().await?;
        let read = self.read_from(&logs).await;
        let closed = close(&logs).await;
        read.and_then(|tally| closed.map(|()| tally))
    }

    async fn open(&self) -> Result<Vec<Log>, Fault> {
        let (store, mut logs) = (Store::new(&self.rt, self.plan.store), Vec::new());
        for partition in 0..self.plan.partitions {
            self.take_turn().await?;
            let dir = self.plan.dir.join(format!("shard{}-{partition}", self.id));
            logs.push(Log::open(&store, LogOptions::new(dir)).await?);
        }
        Ok(logs)
    }

    async fn append_to(&self, logs: &[Log]) -> Result<Tally, Fault> {
        let (plan, mut tally, began) = (&*self.plan, Tally::default(), Instant::now());
        for partition in (0..plan.appends).map(|number| number % plan.partitions) {
            self.take_turn().await?;
            let log = &logs[partition as usize];
            let batch = plan.batch(partition, log.end_offset()).clone();
            let (bytes, called) = (batch.len(), Instant::now());
            log.append(batch).await?;
            if plan.fsync {
                log.sync().await?;
            }
            tally.add(called.elapsed(), plan.batch_records, bytes);
        }
        tally.elapsed = began.elapsed();
        Ok(tally)
    }

    async fn read_from(&self, logs: &[Log]) -> Result<Tally, Fault> {
        let (mut tally, mut bytes, began) = (Tally::default(), BytesMut::new(), Instant::now());
        for (partition, log) in (0..).zip(logs) {
            let mut offset = Offset(0);
            while offset < self.plan.end_offset(partition) {
                self.take_turn().await?;
                let differs = |offset| Fault::Differs { dir: log.dir().to_path_buf(), offset };
                bytes.clear();
                let called = Instant::now();
                let records = log.read(offset, self.plan.read_limits).await?.ok_or_else(|| differs(offset))?;
                let copied = self.rt.read(records.file(), records.position(), records.length(), &mut bytes).await;
                let took = called.elapsed();
                copied.map_err(|source| Fault::Copy { dir: log.dir().to_path_buf(), source })?;

                let count = self.check(partition, offset, &bytes).map_err(differs)?;
                tally.add(took, count * self.plan.batch_records, count as usize * self.plan.batches[0].len());
                offset = offset + (count * self.plan.batch_records) as i64;
            }
        }
        tally.elapsed = began.elapsed();
        Ok(tally)
    }

    /// How many whole batches were read, or the offset of the first that is wrong.
    fn check(&self, partition: u64, mut offset: Offset, bytes: &[u8]) -> Result<u64, Offset> {
        let mut count = 0;
        for batch in batches(bytes) {
            let (batch, written) = (batch.map_err(|_| offset)?, self.plan.batch(partition, offset).as_bytes());
            if batch.header.base_offset != offset || batch.bytes[STAMPED_BYTES..] != written[STAMPED_BYTES..] {
                return Err(offset);
            }
            (offset, count) = (batch.header.last_offset() + 1, count + 1);
        }
        if count > 0 { Ok(count) } else { Err(offset) }
    }

    /// Lets the logs' own tasks run, as they would in a broker.
    async fn take_turn(&self) -> Result<(), Fault> {
        self.rt.yield_if_needed().await;
        if self.plan.stop.load(Ordering::Relaxed) { Err(Fault::Stopped) } else { Ok(()) }
    }
}

async fn close(logs: &[Log]) -> Result<(), Fault> {
    let mut closed = Ok(());
    for log in logs {
        closed = closed.and(log.close().await);
    }
    Ok(closed?)
}
