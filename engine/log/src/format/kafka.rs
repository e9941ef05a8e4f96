//! Kafka's small files. Only `partition.metadata` is read back: the recovery point holds all that the other two do,
//! under a checksum, and they are kept for Kafka's tools.

use std::fmt::Write;

use bytes::BufMut;
use ringmill_wire::TopicId;

use crate::epochs::Epochs;
use crate::producers::Producers;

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
    const VERSION: i16 = 1;
    const NO_COORDINATOR_EPOCH: i32 = -1;
    const NO_OPEN_TRANSACTION: i64 = -1;

    let mut out = Vec::with_capacity(10 + 46 * producers.0.len());
    out.put_i16(VERSION);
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
