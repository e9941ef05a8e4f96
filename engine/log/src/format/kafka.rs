//! Kafka's small files. `leader-epoch-checkpoint` is never read back, as the recovery point holds all that it does,
//! under a checksum. A `.snapshot` is read only by a truncation, and to rebuild a transaction index.

use std::fmt::Write;

use bytes::{Buf, BufMut};
use ringmill_wire::{Offset, ProducerId, TopicId};

use crate::epochs::Epochs;
use crate::producers::{Endings, LastMarker, ProducedBatch, ProducerState, Producers};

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
    let mut out = Vec::with_capacity(10 + SNAPSHOT_ENTRY_BYTES * producers.iter().len());
    out.put_i16(SNAPSHOT_VERSION);
    out.put_u32(0);
    out.put_u32(producers.iter().len() as u32);
    for (id, producer) in producers.iter() {
        let last = producer.batches.last();
        out.put_i64(id.0);
        out.put_i16(producer.epoch);
        out.put_i32(last.map_or(-1, ProducedBatch::last_sequence));
        out.put_i64(last.map_or(-1, |last| last.last_offset().0));
        out.put_i32(last.map_or(0, |last| last.last_offset_delta));
        out.put_i64(producer.last_timestamp());
        out.put_i32(producer.coordinator_epoch());
        out.put_i64(producer.open_since.map_or(-1, |first| first.0));
    }
    let crc = crc32c::crc32c(&out[6..]);
    out[2..6].copy_from_slice(&crc.to_be_bytes());
    out
}

/// `None` if it is damaged. It does not say when its producers last wrote, so that is taken to be `last_write_ms`.
pub(crate) fn parse_producer_snapshot(mut bytes: &[u8], last_write_ms: i64) -> Option<Producers> {
    let (version, crc) = (bytes.try_get_i16().ok()?, bytes.try_get_u32().ok()?);
    if version != SNAPSHOT_VERSION || crc != crc32c::crc32c(bytes) {
        return None;
    }
    let count = bytes.try_get_u32().ok()? as usize;
    let entries = bytes.chunks(SNAPSHOT_ENTRY_BYTES).map(|entry| parse_snapshot_entry(entry, last_write_ms));
    let is_whole = bytes.len() == count * SNAPSHOT_ENTRY_BYTES;
    is_whole.then(|| Producers::new(entries.collect(), Endings::default())).filter(Producers::has_possible_offsets)
}

fn parse_snapshot_entry(mut entry: &[u8], last_write_ms: i64) -> (ProducerId, ProducerState) {
    let (id, epoch, last_sequence) = (ProducerId(entry.get_i64()), entry.get_i16(), entry.get_i32());
    let (last_offset, last_offset_delta, timestamp) = (entry.get_i64(), entry.get_i32(), entry.get_i64());
    let (coordinator_epoch, open_since) = (entry.get_i32(), Offset(entry.get_i64()));
    let batch = (last_offset >= 0).then(|| ProducedBatch {
        base_offset: Offset(last_offset.wrapping_sub(last_offset_delta.into())),
        last_offset_delta,
        base_sequence: last_sequence.wrapping_sub(last_offset_delta) & i32::MAX,
        max_timestamp: timestamp,
    });
    let offset = LastMarker::UNKNOWN_OFFSET;
    let marker = LastMarker { offset, timestamp, producer_epoch: epoch, coordinator_epoch, serial: None };
    let producer = ProducerState {
        epoch,
        last_write_ms,
        batches: batch.into_iter().collect(),
        open_since: (open_since.0 >= 0).then_some(open_since),
        marker: (coordinator_epoch >= 0 || batch.is_none()).then_some(marker),
    };
    (id, producer)
}
