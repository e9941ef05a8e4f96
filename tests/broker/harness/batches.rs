//! Batches to send, good and bad, and a look inside those that come back.

use std::time::SystemTime;

use bytes::{Bytes, BytesMut};
use ringmill_net::client::{Producer, unpack};
use ringmill_wire::Offset;
use ringmill_wire::batch::{BatchBuilder, BatchHeader, Codec, batches};

pub fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

/// An uncompressed batch of these values, dated now.
pub fn batch(values: &[&str]) -> Bytes {
    fill(BatchBuilder::default(), values)
}

pub fn compressed(codec: Codec, values: &[&str]) -> Bytes {
    fill(BatchBuilder::new(codec), values)
}

/// An idempotent producer's batch.
pub fn sequenced(producer: Producer, sequence: i32, values: &[&str]) -> Bytes {
    fill(BatchBuilder::default().producer(producer.id, producer.epoch, sequence), values)
}

/// A batch of one record whose value has this length.
pub fn sized(value_bytes: usize) -> Bytes {
    batch(&[&"x".repeat(value_bytes)])
}

/// A batch with a record for each timestamp.
pub fn dated(codec: Codec, timestamps: impl IntoIterator<Item = i64>) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    for timestamp in timestamps {
        builder.push(timestamp, None, Some(b"dated"));
    }
    builder.finish().freeze()
}

/// The batch with a changed header, and the length and checksum to match.
pub fn with_header(batch: &[u8], change: impl FnOnce(&mut BatchHeader)) -> Bytes {
    let (mut header, mut batch) = (BatchHeader::parse(batch).unwrap(), BytesMut::from(batch));
    change(&mut header);
    header.seal(&mut batch);
    batch.freeze()
}

/// The batch with `bytes` written over it, and nothing put right.
pub fn overwritten(batch: &[u8], position: usize, bytes: &[u8]) -> Bytes {
    let mut batch = BytesMut::from(batch);
    batch[position..][..bytes.len()].copy_from_slice(bytes);
    batch.freeze()
}

/// Letters that compress little, the same for the same seed.
pub fn noise(seed: u64, length: usize) -> String {
    let mut state = seed;
    let mut letter = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        char::from(b'0' + (state >> 58) as u8)
    };
    (0..length).map(|_| letter()).collect()
}

/// The headers of the whole batches in `bytes`.
pub fn headers(bytes: &[u8]) -> Vec<BatchHeader> {
    batches(bytes).map(|batch| batch.unwrap().header).collect()
}

/// The offsets of the records in those batches, whose checksums must be right.
pub fn offsets(bytes: &[u8]) -> Vec<i64> {
    let mut records = Vec::new();
    unpack(bytes, Offset(0), &mut records).unwrap();
    records.iter().map(|record| record.offset.0).collect()
}

fn fill(mut builder: BatchBuilder, values: &[&str]) -> Bytes {
    for value in values {
        builder.push(now_ms(), None, Some(value.as_bytes()));
    }
    builder.finish().freeze()
}
