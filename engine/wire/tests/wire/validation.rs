//! What the validator accepts, and what it makes of it.

use proptest::prelude::*;
use ringmill_wire::batch::{BatchBuilder, BatchHeader, Codec, CompressionLevels, ProduceRules, Rejection};
use ringmill_wire::batch::{ValidBatch, Validator, verify_crc};
use ringmill_wire::{ErrorCode, LeaderEpoch, Offset};

use crate::cases::{self, Topic};
use crate::raw::{self, compress, records};
use crate::{NOW_MS, seeded};

/// Checks all that a log relies on.
fn assert_sound(batch: &ValidBatch, name: &str) {
    let (header, records) = (batch.header(), raw::read(batch.as_bytes()));
    assert!(verify_crc(batch.as_bytes()), "{name}");
    assert_eq!(BatchHeader::parse(batch.as_bytes()).as_ref(), Ok(header), "{name}");
    assert_eq!(header.size, batch.len(), "{name}");
    assert!(records.iter().map(|record| record.offset).eq(0..=header.last_offset().0), "{name}");
    assert_eq!(records.iter().map(|record| record.timestamp).fold(-1, i64::max), header.max_timestamp, "{name}");
}

#[test]
fn each_case_gets_its_code_from_one_reused_validator() {
    let mut validator = Validator::new();
    let mut wrong = Vec::new();
    for case in cases::all(NOW_MS) {
        let outcome = validator.validate(case.records.clone(), &case.rules(), NOW_MS);
        let (code, blamed) = match &outcome {
            Ok(batch) => {
                assert_sound(batch, &case.name);
                (ErrorCode::None, Vec::new())
            }
            Err(rejection) => (rejection.code, rejection.record_errors.iter().map(|error| error.index).collect()),
        };
        if (code, &blamed) != (case.expected, &case.blamed) {
            wrong.push(format!("{}: {:?}", case.name, outcome.err()));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_batch_is_corrected_and_stamped_where_it_lies() {
    for codec in Codec::ALL {
        let header = BatchHeader { max_timestamp: -1, ..raw::header(codec, 3, NOW_MS) };
        let sent = raw::seal(header, &compress(codec, &records(0..3)));
        let address = sent.as_ptr();

        let mut batch = Validator::new().validate(sent, &ProduceRules::default(), NOW_MS).unwrap();
        batch.stamp(Offset(40), LeaderEpoch(7));

        let header = *batch.header();
        assert_eq!((header.last_offset(), header.leader_epoch), (Offset(42), LeaderEpoch(7)));
        assert_eq!((header.max_timestamp, batch.log_append_time()), (NOW_MS + 2, None));
        let bytes = batch.into_bytes();
        assert_eq!((bytes.as_ptr(), BatchHeader::parse(&bytes)), (address, Ok(header)));
        assert!(verify_crc(&bytes));
    }
}

#[test]
fn log_append_time_dates_every_record_with_the_brokers_clock() {
    for (sent, stored) in Codec::ALL.into_iter().flat_map(|sent| [(sent, None), (sent, Some(Codec::Lz4))]) {
        let rules = ProduceRules { compression: stored, ..Topic::AppendTime.rules() };
        let records = BatchBuilder::new(sent).push(1_000, None, None).push(i64::MAX, None, None).finish();

        let batch = Validator::new().validate(records, &rules, NOW_MS).unwrap();

        assert_eq!(batch.log_append_time(), Some(NOW_MS));
        assert!(raw::read(batch.as_bytes()).iter().all(|record| record.timestamp == NOW_MS));
        assert!(verify_crc(batch.as_bytes()));
    }
}

#[test]
fn the_window_of_timestamps_includes_both_its_ends() {
    let accepts = |timestamp| {
        let records = BatchBuilder::default().push(timestamp, None, None).finish();
        Validator::new().validate(records, &Topic::Strict.rules(), NOW_MS).is_ok()
    };
    let times = [i64::MIN, NOW_MS - 3_600_001, NOW_MS - 3_600_000, NOW_MS + 3_600_000, NOW_MS + 3_600_001, i64::MAX];
    assert_eq!(times.map(accepts), [false, false, true, true, false, false]);
}

#[test]
fn record_errors_are_bounded_but_all_count_towards_the_code() {
    let mut builder = BatchBuilder::new(Codec::Zstd);
    for _ in 0..5_000 {
        builder.push(NOW_MS, None, None);
    }
    builder.push(i64::MAX, Some(b"key"), None);

    let rejection = Validator::new().validate(builder.finish(), &Topic::Compacted.rules(), NOW_MS).unwrap_err();

    assert_eq!(rejection.code, ErrorCode::InvalidTimestamp);
    assert_eq!(rejection.record_errors.len(), Rejection::MAX_RECORD_ERRORS);
    assert!(rejection.message.starts_with("5001 of the batch's 5001 records failed"), "{rejection}");
}

#[test]
fn a_topics_compression_level_is_used() {
    let text: String = (0..20_000_u64).map(|number| format!("{} ", number * number % 1_009)).collect();
    let size = |codec, compression_levels| {
        let rules = ProduceRules { compression_levels, ..Topic::Stores(codec).rules() };
        let records = BatchBuilder::default().push(NOW_MS, None, Some(text.as_bytes())).finish();
        Validator::new().validate(records, &rules, NOW_MS).unwrap().len()
    };
    let (fast, small) =
        (CompressionLevels { gzip: 1, lz4: 9, zstd: -1_000 }, CompressionLevels { gzip: 9, lz4: 17, zstd: 9 });
    for codec in [Codec::Gzip, Codec::Lz4, Codec::Zstd] {
        assert!(size(codec, small) < size(codec, fast), "{codec}");
    }
}

#[test]
fn a_record_is_read_the_same_wherever_a_block_ends() {
    let headers = [&raw::varint(1)[..], &raw::run(b"name"), &raw::run(&[1; 70])].concat();
    let elaborate = raw::record_with(-(1 << 40), 300, &[&raw::run(b"key"), &raw::run(&[2; 70]), &headers]);
    let plain = [records(0..1), elaborate, records(2..3)].concat();
    let expected =
        |batch: &[u8]| raw::read(batch).into_iter().zip(0..).map(|(record, offset)| raw::Owned { offset, ..record });
    for block_bytes in 1..=plain.len() {
        let sent = raw::seal(raw::header(Codec::Snappy, 3, NOW_MS), &raw::xerial(&plain, block_bytes));
        let batch = Validator::new().validate(sent, &ProduceRules::default(), NOW_MS).unwrap();
        let uncompressed = raw::seal(raw::header(Codec::None, 3, NOW_MS), &plain);
        assert!(expected(&uncompressed).eq(raw::read(batch.as_bytes())), "blocks of {block_bytes}");
    }
}

fn damage() -> impl Strategy<Value = Vec<(prop::sample::Index, u8)>> {
    prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![0..8_u8, any::<u8>()]), 1..4)
}

fn apply(damage: &[(prop::sample::Index, u8)], mut bytes: Vec<u8>) -> Vec<u8> {
    damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
    bytes
}

proptest! {
    #![proptest_config(seeded(2_000))]

    #[test]
    fn damaged_records_get_one_verdict_in_every_codec(damage in damage(), block_bytes in 1..40_usize) {
        let plain = apply(&damage, records(0..4));
        let verdict = |codec, payload: &[u8]| {
            let sent = raw::seal(raw::header(codec, 4, NOW_MS), payload);
            let outcome = Validator::new().validate(sent, &ProduceRules::default(), NOW_MS);
            outcome.inspect(|batch| assert_sound(batch, codec.name())).map(|batch| raw::read(batch.as_bytes()))
        };
        let uncompressed = verdict(Codec::None, &plain);
        prop_assert_eq!(&uncompressed, &verdict(Codec::Snappy, &raw::xerial(&plain, block_bytes)));
        prop_assert_eq!(&uncompressed, &verdict(Codec::Lz4, &compress(Codec::Lz4, &plain)));
    }

    #[test]
    fn a_damaged_stream_is_refused_or_sound_and_spoils_no_later_batch(
        damage in damage(),
        codec in prop::sample::select(&raw::COMPRESSED[..]),
    ) {
        let (header, stream) = (raw::header(codec, 9, NOW_MS), compress(codec, &records(0..9)));
        let (mut validator, rules) = (Validator::new(), ProduceRules::default());
        if let Ok(batch) = validator.validate(raw::seal(header, &apply(&damage, stream.clone())), &rules, NOW_MS) {
            assert_sound(&batch, codec.name());
        }
        prop_assert!(validator.validate(raw::seal(header, &stream), &rules, NOW_MS).is_ok());
    }

    #[test]
    fn a_damaged_header_is_refused_or_sound(damage in damage(), is_resealed: bool) {
        let good = raw::seal(raw::header(Codec::None, 2, NOW_MS), &records(0..2));
        let mut sent = bytes::BytesMut::from(&apply(&damage, good.to_vec())[..]);
        if is_resealed && let Ok(mut header) = BatchHeader::parse(&sent) {
            header.seal(&mut sent);
        }
        if let Ok(batch) = Validator::new().validate(sent, &ProduceRules::default(), NOW_MS) {
            assert_sound(&batch, "damaged");
        }
    }
}
