//! Kafka's small files. `leader-epoch-checkpoint` is never read back, as the recovery point holds all that it does,
//! under a checksum. A `.snapshot` is read only by a truncation.

use std::fmt::Write;

use bytes::{Buf, BufMut};
use ringmill_wire::{Offset, ProducerId, TopicId};

use crate::epochs::Epochs;
use crate::producers::{ProducedBatch, Producer, Producers};

const SNAPSHOT_VERSION: i16 = 1;
const SNAPSHOT_ENTRY_BYTES: usize = 46;

pub(crate) fn partition_metadata(topic: TopicId) -> Vec<u8> {
    format!("version: 0\ntopic_id: {topic}").into_bytes()
}

pub(crate) fn parse_partition_metadata(bytes: &[u8]) -> Option<TopicId> {
    match str::from_utf8(bytes).ok()?.split_ascii_whitespace().collect::<Vec<_>>()[..] {
        ["version:", "0", "topic_id:", id] => id.parse().ok(),
        _ => None,
    }
}

pub(crate) fn leader_epoch_checkpoint(epochs: &Epochs) -> Vec<u8> {
    let mut text = format!("0\n{}\n", epochs.0.len());
    for (epoch, start) in &epochs.0 {
        writeln!(text, "{epoch} {start}").expect("a String takes any text");
    }
    text.into_bytes()
}

/// A `.snapshot`, which has room for only the last batch of each producer.
pub(crate) fn producer_snapshot(producers: &Producers) -> Vec<u8> {
    const NO_COORDINATOR_EPOCH: i32 = -1;
    const NO_OPEN_TRANSACTION: i64 = -1;

    let mut out = Vec::with_capacity(10 + SNAPSHOT_ENTRY_BYTES * producers.0.len());
    out.put_i16(SNAPSHOT_VERSION);
    out.put_u32(0);
    out.put_u32(producers.0.len() as u32);
    for (id, producer) in &producers.0 {
        let last = producer.last_batch();
        out.put_i64(id.0);
        out.put_i16(producer.epoch);
        out.put_i32(last.last_sequence());
        out.put_i64(last.last_offset().0);
        out.put_i32(last.last_offset_delta);
        out.put_i64(last.max_timestamp);
        out.put_i32(NO_COORDINATOR_EPOCH);
        out.put_i64(NO_OPEN_TRANSACTION);
    }
    let crc = crc32c::crc32c(&out[6..]);
    out[2..6].copy_from_slice(&crc.to_be_bytes());
    out
}

/// `None` if it is damaged. A producer's last write goes by its last batch's timestamp.
pub(crate) fn parse_producer_snapshot(mut bytes: &[u8]) -> Option<Producers> {
    let (version, crc) = (bytes.try_get_i16().ok()?, bytes.try_get_u32().ok()?);
    if version != SNAPSHOT_VERSION || crc != crc32c::crc32c(bytes) {
        return None;
    }
    let parse = |mut entry: &[u8]| {
        let (id, epoch, last_sequence) = (ProducerId(entry.get_i64()), entry.get_i16(), entry.get_i32());
        let (last_offset, last_offset_delta, max_timestamp) = (entry.get_i64(), entry.get_i32(), entry.get_i64());
        let batch = ProducedBatch {
            base_offset: Offset(last_offset.wrapping_sub(last_offset_delta.into())),
            last_offset_delta,
            base_sequence: last_sequence.wrapping_sub(last_offset_delta) & i32::MAX,
            max_timestamp,
        };
        (id, Producer { epoch, last_write_ms: max_timestamp, batches: [batch].into_iter().collect() })
    };
    let count = bytes.try_get_u32().ok()? as usize;
    let is_whole = bytes.len() == count * SNAPSHOT_ENTRY_BYTES;
    is_whole.then(|| Producers(bytes.chunks(SNAPSHOT_ENTRY_BYTES).map(parse).collect()))
}
