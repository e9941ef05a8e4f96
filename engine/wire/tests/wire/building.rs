//! The builder, and the header that it writes.

use kafka_protocol::records::RecordBatchDecoder;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use ringmill_wire::ProducerId;
use ringmill_wire::batch::{BatchBuilder, BatchError, BatchHeader, Codec, Header, ProduceRules, Validator, verify_crc};

use crate::raw::{self, Owned};
use crate::{NOW_MS, seeded};

/// What Kafka's own builder makes of the records in `the_builder_writes_the_bytes_that_kafkas_does`.
const GOLDEN: &str = concat!(
    "000000000000000000000045ffffffff022a622c48001000000001",
    "00000000000003e800000000000003e8000000000000000700020000001e00000002",
    "16000000026b0276020268010e00c70102010000"
);

fn golden() -> Vec<u8> {
    (0..GOLDEN.len()).step_by(2).map(|at| u8::from_str_radix(&GOLDEN[at..at + 2], 16).unwrap()).collect()
}

#[test]
fn the_builder_writes_the_bytes_that_kafkas_does() {
    let mut builder = BatchBuilder::new(Codec::None).producer(ProducerId(7), 2, 30).transactional();
    builder.push_with_headers(1_000, Some(b"k"), Some(b"v"), &[Header { key: b"h", value: None }]);
    builder.push(900, None, Some(b""));
    assert_eq!(builder.finish(), golden());
}

#[test]
fn a_header_is_read_without_the_rest_of_its_batch() {
    let header = BatchHeader::parse(&golden()[..BatchHeader::SIZE]).unwrap();
    assert_eq!((header.size, header.record_count, header.last_offset().0), (golden().len(), 2, 1));
    assert_eq!((header.producer_id, header.producer_epoch, header.last_sequence()), (ProducerId(7), 2, 31));
    assert_eq!((header.base_timestamp, header.max_timestamp, header.codec()), (1_000, 1_000, Ok(Codec::None)));
    assert!(header.is_transactional() && !header.is_control() && !header.is_log_append_time());
}

#[test]
fn a_header_that_is_no_batchs_is_refused_with_the_cause() {
    let with_length =
        |length: i32| BatchHeader::parse(&[&golden()[..8], &length.to_be_bytes(), &golden()[12..]].concat());
    assert_eq!(BatchHeader::parse(&golden()[..60]), Err(BatchError::Truncated { needed: 61, available: 60 }));
    assert_eq!(BatchHeader::parse(&[0; 61]), Err(BatchError::Magic(0)));
    for length in [-1, 48, i32::MAX] {
        assert_eq!(with_length(length), Err(BatchError::Length(length)));
    }
    assert_eq!(with_length(49).unwrap().size, BatchHeader::SIZE);
}

#[test]
fn the_checksum_covers_all_but_offset_and_epoch() {
    for at in 0..golden().len() {
        let mut batch = golden();
        batch[at] ^= 1;
        assert_eq!(verify_crc(&batch), matches!(at, 0..8 | 12..16), "byte {at}");
    }
    assert!(!verify_crc(&golden()[..golden().len() - 1]));
    assert!(verify_crc(&golden().repeat(2)));
}

#[test]
fn each_batch_continues_the_sequence_and_it_wraps_to_zero() {
    let mut builder = BatchBuilder::new(Codec::Lz4).producer(ProducerId(1), 0, i32::MAX - 2);
    let sequences = [(); 3].map(|()| {
        let header = *builder.push(NOW_MS, None, None).push(NOW_MS, None, None).finish_valid().header();
        (header.base_sequence, header.last_sequence())
    });
    assert_eq!(sequences, [(i32::MAX - 2, i32::MAX - 1), (i32::MAX, 0), (1, 2)]);
    assert_eq!(
        BatchBuilder::default().push(0, None, None).push(0, None, None).finish_valid().header().last_sequence(),
        -1
    );
}

fn any_records() -> impl Strategy<Value = Vec<Owned>> {
    let short = || vec(any::<u8>(), 0..80);
    let value = prop_oneof![9 => short(), 1 => (short(), 0..2_000_usize).prop_map(|(part, times)| part.repeat(times))];
    let header = (vec(b'a'..b'c', 0..2), option::of(short()));
    let record = (-1..NOW_MS, option::of(short()), option::of(value), vec(header, 0..4));
    vec(record, 1..80).prop_map(|records| {
        let own = |((timestamp, key, value, headers), offset)| Owned { offset, timestamp, key, value, headers };
        records.into_iter().zip(0..).map(own).collect()
    })
}

fn build(codec: Codec, records: &[Owned]) -> BatchBuilder {
    let mut builder = BatchBuilder::new(codec);
    for record in records {
        let headers: Vec<_> =
            record.headers.iter().map(|(key, value)| Header { key, value: value.as_deref() }).collect();
        builder.push_with_headers(record.timestamp, record.key.as_deref(), record.value.as_deref(), &headers);
    }
    builder
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn records_survive_every_change_of_codec(records in any_records()) {
        let mut validator = Validator::new();
        let lenient = ProduceRules { max_message_bytes: 1 << 30, ..ProduceRules::default() };
        for sent in Codec::ALL {
            let built = build(sent, &records).finish_valid();
            for stored in Codec::ALL {
                let rules = ProduceRules { compression: Some(stored), ..lenient.clone() };
                let batch = validator.validate(built.as_bytes().into(), &rules, NOW_MS).unwrap();
                prop_assert_eq!(batch.header().codec(), Ok(stored));
                prop_assert!(verify_crc(batch.as_bytes()));
                prop_assert!(raw::read(batch.as_bytes()) == records);
                prop_assert!(sent != stored || batch == built);
            }
        }
    }

    #[test]
    fn an_independent_decoder_reads_what_the_builder_writes(records in any_records()) {
        let decoded = RecordBatchDecoder::decode(&mut build(Codec::None, &records).finish().freeze()).unwrap().records;
        prop_assert_eq!(decoded.len(), records.len());
        for (theirs, ours) in decoded.iter().zip(&records) {
            prop_assert_eq!((theirs.offset, theirs.timestamp), (ours.offset, ours.timestamp));
            prop_assert_eq!(theirs.key.as_deref(), ours.key.as_deref());
            prop_assert_eq!(theirs.value.as_deref(), ours.value.as_deref());
        }
    }
}
