//! A log that holds a copy of another.

mod copying;
mod crashes;
mod random;
mod truncation;

use bytes::Bytes;
use ringmill_log::batch::{BatchBuilder, BatchHeader, Codec, ValidBatch};
use ringmill_log::{LeaderEpoch, Log, LogConfig, LogError, LogOptions, Offset, ReadLimits};
use ringmill_wire::ProducerId;

use crate::rig::{Process, batch, batch_from, options};

/// No test gets this far.
const LAST_EPOCH: LeaderEpoch = LeaderEpoch(1_000);

pub fn following(config: LogConfig) -> LogOptions {
    LogOptions { leader_epoch: LAST_EPOCH, leads: false, ..options(config) }
}

async fn try_follow(process: &Process, config: LogConfig) -> Result<Log, LogError> {
    Log::open(&process.store, following(config)).await
}

async fn follow(process: &Process, config: LogConfig) -> Log {
    try_follow(process, config).await.expect("the log opens")
}

fn stamped(mut batch: ValidBatch, offset: i64, epoch: i32) -> Bytes {
    batch.stamp(Offset(offset), LeaderEpoch(epoch));
    batch.into_bytes()
}

/// A batch of one record at each offset, whose content tells the offset and the epoch.
fn written_in(epoch: i32, offsets: impl IntoIterator<Item = i64>) -> Bytes {
    offsets.into_iter().flat_map(|offset| stamped(batch(i64::from(epoch) * 1_000 + offset), offset, epoch)).collect()
}

fn sent_by(producer: i64, epoch: i16, sequence: i32) -> ValidBatch {
    batch_from(BatchBuilder::new(Codec::None).producer(ProducerId(producer), epoch, sequence), sequence.into())
}

pub async fn copy(log: &Log, batches: Bytes) {
    log.append_copied(batches, LAST_EPOCH).await.expect("the log takes the batches");
}

/// The headers of the whole batches in `bytes`.
fn headers(mut bytes: &[u8]) -> Vec<BatchHeader> {
    let mut headers = Vec::new();
    while let Some(header) = BatchHeader::parse(bytes).ok().filter(|header| header.size <= bytes.len()) {
        bytes = &bytes[header.size..];
        headers.push(header);
    }
    headers
}

pub async fn read(process: &Process, log: &Log, offset: Offset, max_bytes: usize) -> Bytes {
    let records = log.read(offset, ReadLimits::bytes(max_bytes)).await.expect("the log can be read");
    records.expect("a batch reaches the offset").read(&process.rt).await.expect("the disk is sound").freeze()
}

/// Every batch from the log's start on.
async fn contents(process: &Process, log: &Log) -> Bytes {
    let (mut all, mut offset) = (Vec::new(), log.start_offset());
    while offset < log.end_offset() {
        let bytes = read(process, log, offset, usize::MAX).await;
        offset = headers(&bytes).last().expect("a read gives a batch").last_offset() + 1;
        all.extend(bytes);
    }
    all.into()
}

fn epoch_starts(log: &Log) -> Vec<(i32, i64)> {
    log.epoch_starts().into_iter().map(|(epoch, start)| (epoch.0, start.0)).collect()
}
