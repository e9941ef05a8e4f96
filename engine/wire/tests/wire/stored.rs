//! Reading batches as a log holds them.

use bytes::BytesMut;
use ringmill_wire::Offset;
use ringmill_wire::batch::{
    BatchError, BatchHeader, Codec, Malformed, batches, first_record_at_or_after, for_each_record,
};

use crate::raw::{self, compress, record, records};

fn look_up(batch: &[u8], timestamp: i64, not_before: i64) -> Option<(i64, i64)> {
    first_record_at_or_after(batch, timestamp, Offset(not_before)).unwrap().map(|(offset, dated)| (offset.0, dated))
}

/// What compaction left of offsets 100 to 109: those at 101, 104 and 107, dated 30, 10 and 50.
fn compacted(codec: Codec, edit: impl FnOnce(&mut BatchHeader)) -> BytesMut {
    let left = [record(30, 1, None, b""), record(10, 4, None, b""), record(50, 7, None, b"")].concat();
    let mut header = raw::header(codec, 3, 0);
    (header.base_offset, header.last_offset_delta, header.max_timestamp) = (Offset(100), 9, 50);
    edit(&mut header);
    raw::seal(header, &compress(codec, &left))
}

#[test]
fn a_cut_off_batch_ends_the_iteration_quietly() {
    let one = compacted(Codec::None, |_| {});
    let log = one.repeat(3);
    for length in 0..=log.len() {
        let mut found = batches(&log[..length]);
        let whole: Vec<_> = found.by_ref().map(|batch| batch.unwrap().bytes).collect();
        assert_eq!(whole, vec![&one[..]; length / one.len()]);
        assert_eq!(found.rest().len(), length % one.len());
    }
}

#[test]
fn garbage_between_batches_is_an_error_and_the_last_item() {
    let one = compacted(Codec::None, |_| {});
    let log = [&one[..], &[0; 100], &one].concat();
    assert_eq!(batches(&log).map(Result::err).collect::<Vec<_>>(), [None, Some(BatchError::Magic(0))]);
}

#[test]
fn every_time_finds_its_exact_record() {
    for codec in Codec::ALL {
        let batch = raw::seal(raw::header(codec, 10, 1), &compress(codec, &records(0..10)));
        for time in 1..=10 {
            assert_eq!(look_up(&batch, time, 0), Some((time - 1, time)), "{codec}");
        }
        assert_eq!((look_up(&batch, 0, 0), look_up(&batch, 11, 0)), (Some((0, 1)), None), "{codec}");
    }
}

#[test]
fn a_lookup_minds_gaps_disorder_and_the_log_start() {
    for codec in Codec::ALL {
        let batch = compacted(codec, |_| {});
        assert_eq!(raw::read(&batch).iter().map(|record| record.offset).collect::<Vec<_>>(), [101, 104, 107]);
        assert_eq!(look_up(&batch, 10, 0), Some((101, 30)));
        assert_eq!(look_up(&batch, 10, 102), Some((104, 10)));
        assert_eq!(look_up(&batch, 11, 102), Some((107, 50)));
        assert_eq!(look_up(&batch, 10, 108), None);
    }
}

#[test]
fn a_lookup_goes_by_the_append_time_if_there_is_one() {
    for codec in Codec::ALL {
        let batch = compacted(codec, |header| (header.attributes, header.max_timestamp) = (header.attributes | 8, 40));
        assert_eq!([35, 40, 41].map(|time| look_up(&batch, time, 0)), [Some((101, 40)), Some((101, 40)), None]);
        assert_eq!(look_up(&batch, 0, 105), Some((107, 40)));
    }
}

#[test]
fn an_emptied_batch_has_no_records_in_any_codec() {
    for codec in Codec::ALL {
        let batch = raw::seal(BatchHeader { record_count: 0, ..raw::header(codec, 5, 1_000) }, &[]);
        assert_eq!((raw::read(&batch), look_up(&batch, 0, 0)), (vec![], None));
    }
}

#[test]
fn a_damaged_batch_is_an_error_that_names_the_damage() {
    let visit = |batch: &[u8]| for_each_record(batch, |_| {});
    let whole = compacted(Codec::Gzip, |_| {});
    assert_eq!(visit(&whole[..70]), Err(BatchError::Truncated { needed: whole.len(), available: 70 }));
    assert_eq!(visit(&compacted(Codec::Lz4, |header| header.record_count = 4)), Err(Malformed::TooFewRecords.into()));
    assert_eq!(visit(&compacted(Codec::Lz4, |header| header.record_count = 2)), Err(Malformed::TooManyRecords.into()));
    assert_eq!(visit(&compacted(Codec::None, |header| header.attributes = 6)), Err(BatchError::UnknownCodec(6)));
    let mislabelled = compacted(Codec::None, |header| header.attributes = Codec::Zstd as i16);
    assert!(matches!(visit(&mislabelled), Err(BatchError::Undecodable { codec: Codec::Zstd, .. })));
}
