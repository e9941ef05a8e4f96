//! Record batches in every codec: validation, rebuilding, reading and compaction's rewriting. A verdict does not depend
//! on the codec, and no step changes a record.
#![no_main]

use std::io::Write;

use bytes::BytesMut;
use ringmill_wire::batch::{Attempt, BatchBuilder, BatchHeader, Codec, Header, ProduceRules, Record, Retainer};
use ringmill_wire::batch::{TimestampType, ValidBatch, Validator};
use ringmill_wire::batch::{first_record_at_or_after, for_each_record, marker_batch, read_marker, verify_crc};
use ringmill_wire::transaction::{Marker, Outcome, Producer, Protocol};
use ringmill_wire::{Offset, ProducerId};

libfuzzer_sys::fuzz_target!(init: ringmill_fuzz::offer_seeds(seeds), |input: &[u8]| check(input));

const NOW_MS: i64 = 1_700_000_000_000;
/// Several of a decompressor's windows, and little enough to walk many times a second.
const MAX_DECOMPRESSED_BYTES: usize = 300 << 10;

#[derive(Clone, Debug, PartialEq)]
struct Owned {
    offset: Offset,
    timestamp: i64,
    /// The key, the value, and the key and value of each header.
    fields: Vec<Option<Vec<u8>>>,
}

fn own(record: Record<'_>) -> Owned {
    let headers = record.headers.flat_map(|header| [Some(header.key), header.value]);
    let fields = [record.key, record.value].into_iter().chain(headers).map(|field| field.map(Vec::from)).collect();
    Owned { offset: record.offset, timestamp: record.timestamp, fields }
}

fn read(batch: &[u8]) -> Option<Vec<Owned>> {
    let mut records = Vec::new();
    for_each_record(batch, |record| records.push(own(record))).ok().map(|()| records)
}

fn check(input: &[u8]) {
    let &[flags, stored_codec, sent_codec, ref batch @ ..] = input else { return };
    let has = |bit: u8| flags >> bit & 1 == 1;
    let rules = ProduceRules {
        max_message_bytes: if has(0) { 200 } else { MAX_DECOMPRESSED_BYTES },
        max_decompressed_bytes: MAX_DECOMPRESSED_BYTES,
        max_decompressed_message_bytes: if has(1) { 100 } else { usize::MAX },
        require_key: has(2),
        timestamp_type: if has(3) { TimestampType::LogAppendTime } else { TimestampType::CreateTime },
        zstd_allowed: !has(4),
        compression: Codec::from_id(stored_codec),
        ..ProduceRules::default()
    };
    let mut batch = BytesMut::from(batch);
    if let (false, Ok(mut header)) = (has(5), BatchHeader::parse(&batch)) {
        header.seal(&mut batch);
    }

    let mut validator = Validator::new();
    let verdict = validator.validate(batch.clone(), &rules, NOW_MS);
    verdict.iter().for_each(|valid| check_valid(&batch, valid, &rules));
    // Nothing that the first batch left in the contexts may show in the second.
    match validator.validate_if_light(batch.clone(), &rules, NOW_MS) {
        Attempt::Judged(again) => assert_eq!(again, verdict),
        Attempt::TooHeavy(untouched) => assert!(batch.starts_with(&untouched)),
    }
    // A log holds only what has passed the limit.
    if validator.bytes_walked() < MAX_DECOMPRESSED_BYTES as u64 {
        check_stored(&batch, flags);
    }
    if let Some(codec) = Codec::from_id(sent_codec).filter(|_| verify_crc(&batch)) {
        check_in_codec(&batch, codec, &mut validator);
    }
}

fn check_valid(sent: &[u8], valid: &ValidBatch, rules: &ProduceRules) {
    let (header, stored) = (valid.header(), valid.as_bytes());
    assert!(verify_crc(stored) && stored.len() <= rules.max_message_bytes);
    assert_eq!(BatchHeader::parse(stored).as_ref(), Ok(header));
    assert!(rules.compression.is_none_or(|codec| header.codec() == Ok(codec)));
    let (sent, stored) = (read(sent).expect("it was valid"), read(stored).expect("it is valid"));
    assert!(sent.iter().map(|record| &record.fields).eq(stored.iter().map(|record| &record.fields)));
    assert!(stored.iter().map(|record| record.offset.0).eq(0..header.record_count.into()));
    assert_eq!(stored.iter().map(|record| record.timestamp).fold(-1, i64::max), header.max_timestamp);
}

fn check_stored(batch: &[u8], choices: u8) {
    read_marker(batch);
    let found = first_record_at_or_after(batch, NOW_MS, Offset(1));
    let (Some(records), Ok(header)) = (read(batch), BatchHeader::parse(batch)) else { return };
    if header.max_timestamp >= NOW_MS && header.last_offset() >= Offset(1) {
        let first = records.iter().find(|record| record.timestamp >= NOW_MS && record.offset >= Offset(1));
        assert_eq!(found, Ok(first.map(|record| (record.offset, record.timestamp))));
    }

    let stays = |offset: Offset| choices.reverse_bits() >> (offset.0 & 1) & 1 == 0;
    let retained = Retainer::default().retain(batch, Some(NOW_MS), |record| stays(record.offset));
    let kept: Vec<_> = records.iter().filter(|record| stays(record.offset)).cloned().collect();
    match retained.expect("what can be read can be compacted") {
        None => assert_eq!(kept, records),
        Some((new, bytes)) => {
            assert!(verify_crc(&bytes) && new.last_offset() == header.last_offset());
            // No broker dates a batch before -1, which is where the search for its latest time starts.
            if !header.is_log_append_time() || header.max_timestamp >= -1 {
                assert_eq!(read(&bytes), Some(kept));
            }
        }
    }
}

/// Mutations seldom leave a compressed stream whole, so this is how strange records reach each codec's reader.
fn check_in_codec(plain: &[u8], codec: Codec, validator: &mut Validator) {
    let has_plain_records = |header: &BatchHeader| header.codec() == Ok(Codec::None) && header.size > BatchHeader::SIZE;
    let Some(mut header) = BatchHeader::parse(plain).ok().filter(has_plain_records) else { return };
    let plain = &plain[..header.size];
    let mut compressed = [&plain[..BatchHeader::SIZE], &compress(codec, &plain[BatchHeader::SIZE..])].concat();
    header.attributes |= codec as i16;
    header.seal(&mut compressed);
    let mut stored = |batch: &[u8]| {
        let verdict = validator.validate(batch.into(), &ProduceRules::default(), NOW_MS);
        verdict.ok().map(|valid| read(valid.as_bytes()))
    };
    assert_eq!(stored(&compressed), stored(plain));
    assert_eq!(read(&compressed), read(plain));
}

/// In pieces that are as small as each format has them, so that fields straddle the reader's windows.
fn compress(codec: Codec, records: &[u8]) -> Vec<u8> {
    let pieces = records.chunks((records.len() / 3).max(7));
    match codec {
        Codec::None => records.to_vec(),
        Codec::Gzip => {
            let member = |piece| {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
                encoder.write_all(piece).and_then(|()| encoder.finish()).expect("memory takes it")
            };
            pieces.flat_map(member).collect()
        }
        Codec::Snappy => {
            let block = |piece| {
                let block = snap::raw::Encoder::new().compress_vec(piece).expect("memory takes it");
                [&(block.len() as u32).to_be_bytes(), &block[..]].concat()
            };
            b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".iter().copied().chain(pieces.flat_map(block)).collect()
        }
        Codec::Lz4 => {
            let mut builder = lz4::EncoderBuilder::new();
            builder.block_mode(lz4::BlockMode::Independent).auto_flush(true);
            let mut encoder = builder.build(Vec::new()).expect("memory takes it");
            pieces.for_each(|piece| encoder.write_all(piece).expect("memory takes it"));
            encoder.finish().0
        }
        Codec::Zstd => pieces.flat_map(|piece| zstd::bulk::compress(piece, 1).expect("memory takes it")).collect(),
    }
}

fn seeds() -> Vec<Vec<u8>> {
    const NO_CODEC: u8 = 0xff;
    let build = |codec, value: &[u8]| {
        let mut builder = BatchBuilder::new(codec).producer(ProducerId(1), 0, 0);
        builder.push_with_headers(NOW_MS - 1, Some(b"key"), Some(value), &[Header { key: b"name", value: None }]);
        builder.push(NOW_MS, Some(b"key"), None).push(NOW_MS + 1, None, Some(b"")).finish()
    };
    let (outcome, protocol) = (Outcome::Abort, Protocol::Explicit);
    let marker = Marker { producer: Producer::NONE, outcome, coordinator_epoch: 0, protocol, serial: None };
    let mut seeds = vec![[&[0, NO_CODEC, NO_CODEC], marker_batch(&marker, NOW_MS).as_bytes()].concat()];
    for codec in Codec::ALL {
        seeds.push([&[0x40, NO_CODEC, codec as u8], &build(Codec::None, b"value")[..]].concat());
        seeds.extend(Codec::ALL.map(|stored| [&[0, stored as u8, NO_CODEC], &build(codec, &[7; 90])[..]].concat()));
    }
    for codec in &Codec::ALL[1..] {
        seeds.push([&[0x40, NO_CODEC, NO_CODEC], &build(*codec, &[7; 70_000])[..]].concat());
    }
    seeds
}
