//! Decompression bombs: the work and the memory that they can take.

use bytes::BytesMut;
use ringmill_wire::ErrorCode;
use ringmill_wire::batch::{Attempt, Codec, ProduceRules, Validator};

use crate::NOW_MS;
use crate::raw::{self, COMPRESSED, compress, record};

const MIB: usize = 1 << 20;

fn zeros(codec: Codec, length: usize) -> BytesMut {
    raw::seal(raw::header(codec, 1, NOW_MS), &compress(codec, &record(0, 0, None, &vec![0; length])))
}

#[test]
fn a_bomb_is_refused_at_the_limit_and_not_at_its_end() {
    let rules = ProduceRules { max_decompressed_bytes: 3 * MIB, ..ProduceRules::default() };
    for codec in COMPRESSED {
        let mut validator = Validator::new();
        let rejection = validator.validate(zeros(codec, 16 * MIB), &rules, NOW_MS).unwrap_err();

        assert_eq!(rejection.code, ErrorCode::MessageTooLarge, "{codec}");
        assert!(rejection.message.contains("3145728"), "{rejection}");
        assert!(validator.bytes_walked() < 4 * MIB as u64, "{codec}");
        assert!(validator.held_bytes() < MIB, "{codec}");
    }
}

#[test]
fn a_zstd_bomb_of_gigabytes_stops_at_the_default_limit() {
    let start = [raw::varint(2_000_000_000), vec![0, 0, 0, 1], raw::varint(1_999_999_990)].concat();
    let stream = [compress(Codec::Zstd, &start), compress(Codec::Zstd, &vec![0; 4 * MIB]).repeat(500)].concat();
    let mut validator = Validator::new();

    let bomb = raw::seal(raw::header(Codec::Zstd, 1, NOW_MS), &stream);
    let rejection = validator.validate(bomb, &ProduceRules::default(), NOW_MS).unwrap_err();

    assert_eq!(rejection.code, ErrorCode::MessageTooLarge);
    assert!((64..65).contains(&(validator.bytes_walked() as usize / MIB)));
}

#[test]
fn a_huge_record_is_walked_without_being_held() {
    for codec in [Codec::Gzip, Codec::Lz4, Codec::Zstd] {
        let (sent, mut validator) = (zeros(codec, 16 * MIB), Validator::new());
        let memory = allocation_counter::measure(|| {
            assert!(validator.validate(sent, &ProduceRules::default(), NOW_MS).is_ok());
        });
        assert!(memory.bytes_max < MIB as u64, "{codec}: {memory:?}");
        assert!(validator.bytes_walked() > 16 * MIB as u64);
    }
}

#[test]
fn a_validator_starts_empty_and_lets_go_of_an_outsized_block() {
    let mut validator = Validator::new();
    assert!(validator.validate(zeros(Codec::None, 100), &ProduceRules::default(), NOW_MS).is_ok());
    assert_eq!(validator.held_bytes(), 0);
    assert!(validator.validate(zeros(Codec::Snappy, 16 * MIB), &ProduceRules::default(), NOW_MS).is_ok());
    assert_eq!(validator.held_bytes(), 0);
}

#[test]
fn snappys_claimed_length_reserves_nothing() {
    for claim in [&[0xff, 0xff, 0xff, 0xff, 0x07][..], &[0x80, 0x80, 0x80, 0x10]] {
        let sent = raw::seal(raw::header(Codec::Snappy, 1, NOW_MS), &[claim, &[0; 100]].concat());
        let memory = allocation_counter::measure(|| {
            assert!(Validator::new().validate(sent, &ProduceRules::default(), NOW_MS).is_err());
        });
        assert!(memory.bytes_max < 100_000, "{memory:?}");
    }
}

#[test]
fn rewriting_a_bomb_stops_at_the_topics_limit() {
    let rules = ProduceRules { compression: Some(Codec::None), ..ProduceRules::default() };
    let sent = zeros(Codec::Zstd, 16 * MIB);
    let memory = allocation_counter::measure(|| {
        assert_eq!(Validator::new().validate(sent, &rules, NOW_MS).unwrap_err().code, ErrorCode::MessageTooLarge);
    });
    assert!(memory.bytes_max < 2 * MIB as u64, "{memory:?}");
}

#[test]
fn what_a_topic_takes_uncompressed_it_takes_compressed() {
    let rules = ProduceRules { max_message_bytes: 2 * MIB, max_decompressed_bytes: 1, ..ProduceRules::default() };
    assert!(Validator::new().validate(zeros(Codec::Lz4, MIB), &rules, NOW_MS).is_ok());
}

#[test]
fn a_small_frame_that_asks_for_a_huge_window_does_not_get_to_keep_it() {
    let mut stream = compress(Codec::Zstd, &raw::records(0..1));
    stream[5] = (27 - 10) << 3;
    let mut validator = Validator::new();

    let sent = raw::seal(raw::header(Codec::Zstd, 1, NOW_MS), &stream);
    assert!(validator.validate(sent, &ProduceRules::default(), NOW_MS).is_ok());

    assert!(validator.held_bytes() < MIB);
}

#[test]
fn a_batch_that_grows_past_the_limit_in_its_new_codec_is_too_large() {
    let sent = raw::seal(raw::header(Codec::None, 1, NOW_MS), &record(0, 0, None, &raw::noise(200_000)));
    for codec in COMPRESSED {
        let rules = ProduceRules { max_message_bytes: sent.len(), compression: Some(codec), ..ProduceRules::default() };
        let rejection = Validator::new().validate(sent.clone(), &rules, NOW_MS).unwrap_err();
        assert_eq!(rejection.code, ErrorCode::MessageTooLarge, "{codec}");
    }
}

#[test]
fn a_light_attempt_gives_a_heavy_batch_back_early_and_unchanged() {
    let rules = ProduceRules::default();
    for codec in COMPRESSED {
        let (mut validator, heavy) = (Validator::new(), zeros(codec, 16 * MIB));
        let Attempt::TooHeavy(returned) = validator.validate_if_light(heavy.clone(), &rules, NOW_MS) else {
            panic!("{codec} was judged");
        };
        assert!(validator.bytes_walked() < 4 * MIB as u64, "{codec}");
        assert_eq!(returned, heavy);
        assert!(validator.validate(returned, &rules, NOW_MS).is_ok());
        assert!(matches!(validator.validate_if_light(zeros(codec, MIB), &rules, NOW_MS), Attempt::Judged(Ok(_))));
    }
}

#[test]
fn a_light_attempt_compresses_only_small_batches_anew() {
    let rules = ProduceRules { compression: Some(Codec::Gzip), ..ProduceRules::default() };
    let attempt = |length| Validator::new().validate_if_light(zeros(Codec::None, length), &rules, NOW_MS);
    assert!(matches!(attempt(1000), Attempt::Judged(Ok(_))));
    assert!(matches!(attempt(100_000), Attempt::TooHeavy(_)));
}
