//! Batches put together by hand, with the codecs' own libraries, so that any part can be wrong.

use std::io::Write;

use bytes::{BufMut, BytesMut};
use ringmill_wire::batch::{BatchHeader, Codec, for_each_record};
use ringmill_wire::{LeaderEpoch, Offset, ProducerId};

pub const COMPRESSED: [Codec; 4] = [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];
pub const XERIAL_HEADER: &[u8] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";

pub fn varint(number: i64) -> Vec<u8> {
    let mut rest = ((number << 1) ^ (number >> 63)) as u64;
    let mut bytes = Vec::new();
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    bytes.push(rest as u8);
    bytes
}

/// A length, and then the bytes.
pub fn run(bytes: &[u8]) -> Vec<u8> {
    [&varint(bytes.len() as i64), bytes].concat()
}

/// A record whose fields after the offset delta are `rest`.
pub fn record_with(timestamp_delta: i64, offset_delta: i64, rest: &[&[u8]]) -> Vec<u8> {
    run(&[vec![0], varint(timestamp_delta), varint(offset_delta), rest.concat()].concat())
}

pub fn record(timestamp_delta: i64, offset_delta: i64, key: Option<&[u8]>, value: &[u8]) -> Vec<u8> {
    record_with(timestamp_delta, offset_delta, &[&key.map_or(varint(-1), run), &run(value), &[0]])
}

/// Keyed records with these offset deltas, a millisecond apart.
pub fn records(offset_deltas: impl IntoIterator<Item = i64>) -> Vec<u8> {
    offset_deltas.into_iter().zip(0..).flat_map(|(delta, ms)| record(ms, delta, Some(b"key"), b"value")).collect()
}

/// Snappy comes out raw.
pub fn compress(codec: Codec, records: &[u8]) -> Vec<u8> {
    match codec {
        Codec::None => records.to_vec(),
        Codec::Gzip => gzip(flate2::GzBuilder::new(), records),
        Codec::Snappy => snap::raw::Encoder::new().compress_vec(records).unwrap(),
        Codec::Lz4 => lz4_frame(records, |_| {}),
        Codec::Zstd => zstd::encode_all(records, 1).unwrap(),
    }
}

pub fn gzip(builder: flate2::GzBuilder, records: &[u8]) -> Vec<u8> {
    let mut encoder = builder.write(Vec::new(), flate2::Compression::fast());
    encoder.write_all(records).unwrap();
    encoder.finish().unwrap()
}

pub fn lz4_frame(records: &[u8], adjust: impl FnOnce(&mut lz4::EncoderBuilder)) -> Vec<u8> {
    let mut builder = lz4::EncoderBuilder::new();
    builder.block_mode(lz4::BlockMode::Independent).checksum(lz4::ContentChecksum::NoChecksum);
    builder.block_checksum(lz4::liblz4::BlockChecksum::NoBlockChecksum);
    adjust(&mut builder);
    let mut encoder = builder.build(Vec::new()).unwrap();
    encoder.write_all(records).unwrap();
    encoder.finish().0
}

pub fn xerial(records: &[u8], block_bytes: usize) -> Vec<u8> {
    let mut stream = XERIAL_HEADER.to_vec();
    for block in records.chunks(block_bytes).map(|block| compress(Codec::Snappy, block)) {
        stream.put_u32(block.len() as u32);
        stream.extend(block);
    }
    stream
}

/// A header that is right for [`records`].
pub fn header(codec: Codec, count: i32, base_timestamp: i64) -> BatchHeader {
    BatchHeader {
        base_offset: Offset(0),
        size: 0,
        leader_epoch: LeaderEpoch::NONE,
        crc: 0,
        attributes: codec as i16,
        last_offset_delta: count - 1,
        base_timestamp,
        max_timestamp: base_timestamp + i64::from(count) - 1,
        producer_id: ProducerId::NONE,
        producer_epoch: -1,
        base_sequence: -1,
        record_count: count,
    }
}

/// A batch with a right length and checksum, whatever else is wrong with it.
pub fn seal(mut header: BatchHeader, payload: &[u8]) -> BytesMut {
    let mut batch = BytesMut::zeroed(BatchHeader::SIZE);
    batch.put_slice(payload);
    header.seal(&mut batch);
    batch
}

/// A record that owns its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owned {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

pub fn read(batch: &[u8]) -> Vec<Owned> {
    let mut all = Vec::new();
    for_each_record(batch, |record| {
        all.push(Owned {
            offset: record.offset.0,
            timestamp: record.timestamp,
            key: record.key.map(Vec::from),
            value: record.value.map(Vec::from),
            headers: record.headers.map(|header| (header.key.to_vec(), header.value.map(Vec::from))).collect(),
        });
    })
    .unwrap();
    all
}

/// Bytes that do not compress.
pub fn noise(length: usize) -> Vec<u8> {
    let step = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(7), step).map(|state| (state >> 56) as u8).take(length).collect()
}
