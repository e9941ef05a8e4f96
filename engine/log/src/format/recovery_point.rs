//! The `recovery-point` file: the state of a log as of an offset below which everything is synced.
//!
//! It names every segment with its length, so a missing or shortened one is noticed without reading any, and it keeps
//! all five remembered batches of each producer, so a retry is recognised across a restart.
//!
//! Big-endian: `RMRP`, u16 version, the lists of segments, epochs and producers, the progress of compaction, the marks,
//! the tail and the endings, then the CRC-32C of all that. Each list is a u32 count and its items. Version 1 has no marks
//! or tail. Version 3 adds the endings, and the fields after a semicolon.
//!
//! | Item | Fields |
//! |---|---|
//! | Segment | i64 base offset, i64 end offset, u64 bytes, i64 first timestamp, i64 largest timestamp, u32 its relative offset, u64 last indexed position, i64 last indexed timestamp, u32 offset entries, u32 time entries, u8 whether offsets have gaps, i64 earliest delete horizon, i64 time of its last write; u8 whether it has transactions, u32 aborted transactions, u32 CRC-32C of their index, i64 end of their last marker |
//! | Epoch | i32 leader epoch, i64 start offset |
//! | Producer | i64 id, i16 epoch, i64 time of its last write, list of batches; i64 first offset of its open transaction or -1, list of its last marker if any |
//! | Marker | i64 offset, i64 timestamp, i16 producer epoch, i32 coordinator epoch |
//! | Batch | i64 base offset, i32 last offset delta, i32 base sequence, i64 largest timestamp |
//! | Compaction | i64 first dirty offset, then of the latest swap: u64 tag, i64 base offset, i64 end offset |
//! | Marks | i64 high watermark, i64 clean limit |
//! | Tail | u8: a [`Tail`] |
//! | Endings | List of the transactions that ended past the high watermark (i64 first offset, i64 marker), i64 end of the last marker |

use bytes::{Buf, BufMut, TryGetError};
use ringmill_rt::BytePosition;
use ringmill_wire::{LeaderEpoch, Offset, ProducerId};

use super::{Swap, is_possible};
use crate::Marks;
use crate::epochs::Epochs;
use crate::index::{AbortDigest, TimeEntry};
use crate::producers::{Endings, LastMarker, ProducedBatch, ProducerState, Producers, REMEMBERED_BATCHES};
use crate::segment::{Segment, Summary};

const MAGIC: &[u8] = b"RMRP";
const VERSION: u16 = 3;
/// The magic and the version.
pub(crate) const HEAD_BYTES: usize = 6;

/// The segments are in order, and there is at least one. Their index entries are all in the files.
pub(crate) struct RecoveryPoint {
    pub(crate) segments: Vec<Segment>,
    pub(crate) epochs: Epochs,
    pub(crate) producers: Producers,
    pub(crate) compacted: Compacted,
    pub(crate) marks: Marks,
    pub(crate) tail: Tail,
}

impl RecoveryPoint {
    /// Of a log that starts and ends at `offset`.
    pub(crate) fn empty(offset: Offset) -> Self {
        Self {
            segments: vec![Segment::empty(offset)],
            epochs: Epochs::default(),
            producers: Producers::default(),
            compacted: Compacted::default(),
            marks: Marks::default(),
            tail: Tail::Dense,
        }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        encode(self.segments.iter(), &self.epochs, &self.producers, self.compacted, self.marks, self.tail)
    }

    /// Whether it holds what a log takes for granted. The checksum shows only that these are the bytes once written.
    fn is_coherent(&self) -> bool {
        let is_sound = |Segment { summary, .. }: &Segment| {
            is_possible(summary.base)
                && is_possible(summary.end)
                && summary.base <= summary.end
                && summary.last_indexed_position <= summary.size
        };
        let follows = |one: &Segment, next: &Segment| {
            one.summary.base < next.summary.base && one.summary.end == next.summary.base
        };
        !self.segments.is_empty()
            && self.segments.iter().all(is_sound)
            && self.segments.is_sorted_by(follows)
            && self.producers.has_possible_offsets()
    }
}

/// What the files may hold beyond a recovery point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tail {
    /// Batches that each start where the last one ended.
    Dense = 0,
    /// Copies of a compacted log's batches.
    Sparse = 1,
    /// The remains of a log that was restarted. No file counts, whatever its name.
    Void = 2,
}

/// How far compaction has come.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Compacted {
    /// Below this, no key has two records.
    pub(crate) first_dirty: Offset,
    /// The only one that may be unfinished.
    pub(crate) latest_swap: Swap,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum DecodeError {
    Damaged,
    NewerVersion(u16),
}

impl From<TryGetError> for DecodeError {
    fn from(_: TryGetError) -> Self {
        Self::Damaged
    }
}

pub(crate) fn encode<'a>(
    segments: impl ExactSizeIterator<Item = &'a Segment>,
    epochs: &Epochs,
    producers: &Producers,
    compacted: Compacted,
    marks: Marks,
    tail: Tail,
) -> Vec<u8> {
    let mut out = MAGIC.to_vec();
    out.put_u16(VERSION);
    put_list(&mut out, segments, put_segment);
    put_list(&mut out, epochs.0.iter(), |out, (epoch, start)| {
        out.put_i32(epoch.0);
        out.put_i64(start.0);
    });
    put_list(&mut out, producers.iter(), |out, (id, producer)| put_producer(out, *id, producer));
    out.put_i64(compacted.first_dirty.0);
    out.put_u64(compacted.latest_swap.tag);
    out.put_i64(compacted.latest_swap.base.0);
    out.put_i64(compacted.latest_swap.end.0);
    out.put_i64(marks.high_watermark.0);
    out.put_i64(marks.clean_limit.0);
    out.put_u8(tail as u8);
    put_list(&mut out, producers.endings.unsettled(), |out, (first, marker)| {
        out.put_i64(first.0);
        out.put_i64(marker.0);
    });
    out.put_i64(producers.endings.markers_below().0);
    let crc = crc32c::crc32c(&out);
    out.put_u32(crc);
    out
}

/// Whether a file that starts so says that it is of a later version. Only its checksum tells that from damage.
pub(crate) fn claims_newer_version(head: &[u8]) -> bool {
    head.strip_prefix(MAGIC).is_some_and(|mut rest| rest.try_get_u16().is_ok_and(|version| version > VERSION))
}

pub(crate) fn decode(bytes: &[u8]) -> Result<RecoveryPoint, DecodeError> {
    let (covered, crc) = bytes.split_last_chunk().ok_or(DecodeError::Damaged)?;
    let is_intact = crc32c::crc32c(covered) == u32::from_be_bytes(*crc);
    let input = &mut covered.strip_prefix(MAGIC).filter(|_| is_intact).ok_or(DecodeError::Damaged)?;
    let version = input.try_get_u16()?;
    if version > VERSION {
        return Err(DecodeError::NewerVersion(version));
    }
    let segments: Vec<_> = get_list(input, |input| get_segment(input, version))?;
    let epochs = get_list(input, |input| Ok((LeaderEpoch(input.try_get_i32()?), Offset(input.try_get_i64()?))))?;
    let producers = get_list(input, |input| get_producer(input, version))?;
    let first_dirty = Offset(input.try_get_i64()?);
    let latest_swap =
        Swap { tag: input.try_get_u64()?, base: Offset(input.try_get_i64()?), end: Offset(input.try_get_i64()?) };
    let compacted = Compacted { first_dirty, latest_swap };
    let (marks, tail) = if version < 2 { (Marks::default(), Tail::Dense) } else { get_marks_and_tail(input)? };
    let producers = Producers::new(producers, if version < 3 { Endings::default() } else { get_endings(input)? });
    let point = RecoveryPoint { segments, epochs: Epochs(epochs), producers, compacted, marks, tail };
    if input.is_empty() && point.is_coherent() { Ok(point) } else { Err(DecodeError::Damaged) }
}

fn get_marks_and_tail(input: &mut &[u8]) -> Result<(Marks, Tail), DecodeError> {
    let marks = Marks { high_watermark: Offset(input.try_get_i64()?), clean_limit: Offset(input.try_get_i64()?) };
    let tail = [Tail::Dense, Tail::Sparse, Tail::Void].get(usize::from(input.try_get_u8()?)).copied();
    Ok((marks, tail.ok_or(DecodeError::Damaged)?))
}

fn get_endings(input: &mut &[u8]) -> Result<Endings, DecodeError> {
    let unsettled = get_list(input, |input| Ok((Offset(input.try_get_i64()?), Offset(input.try_get_i64()?))))?;
    Ok(Endings::stored(unsettled, Offset(input.try_get_i64()?)))
}

fn put_list<T>(out: &mut Vec<u8>, items: impl ExactSizeIterator<Item = T>, put: impl Fn(&mut Vec<u8>, T)) {
    out.put_u32(items.len() as u32);
    items.for_each(|item| put(out, item));
}

fn get_list<T, List: FromIterator<T>>(
    input: &mut &[u8],
    get: impl Fn(&mut &[u8]) -> Result<T, DecodeError>,
) -> Result<List, DecodeError> {
    (0..input.try_get_u32()?).map(|_| get(input)).collect()
}

fn put_segment(out: &mut Vec<u8>, segment: &Segment) {
    let summary = &segment.summary;
    out.put_i64(summary.base.0);
    out.put_i64(summary.end.0);
    out.put_u64(summary.size.0);
    out.put_i64(summary.first_timestamp);
    out.put_i64(summary.latest.timestamp);
    out.put_u32(summary.latest.relative_offset);
    out.put_u64(summary.last_indexed_position.0);
    out.put_i64(summary.last_indexed_timestamp);
    out.put_u32(segment.offsets.len());
    out.put_u32(segment.times.len());
    out.put_u8(summary.has_gaps.into());
    out.put_i64(summary.delete_horizon_ms);
    out.put_i64(summary.last_write_ms);
    out.put_u8(summary.has_transactions.into());
    out.put_u32(segment.aborted.len());
    out.put_u32(segment.abort_digest.crc);
    out.put_i64(segment.abort_digest.end.0);
}

fn get_segment(input: &mut &[u8], version: u16) -> Result<Segment, DecodeError> {
    let mut summary = Summary {
        base: Offset(input.try_get_i64()?),
        end: Offset(input.try_get_i64()?),
        size: BytePosition(input.try_get_u64()?),
        first_timestamp: input.try_get_i64()?,
        latest: TimeEntry { timestamp: input.try_get_i64()?, relative_offset: input.try_get_u32()? },
        last_indexed_position: BytePosition(input.try_get_u64()?),
        last_indexed_timestamp: input.try_get_i64()?,
        ..Segment::empty(Offset(0)).summary
    };
    let (offset_entries, time_entries) = (input.try_get_u32()?, input.try_get_u32()?);
    summary.has_gaps = input.try_get_u8()? != 0;
    summary.delete_horizon_ms = input.try_get_i64()?;
    summary.last_write_ms = input.try_get_i64()?;
    let (mut aborts, mut digest) = (0, AbortDigest::default());
    if version >= 3 {
        summary.has_transactions = input.try_get_u8()? != 0;
        aborts = input.try_get_u32()?;
        digest = AbortDigest { crc: input.try_get_u32()?, end: Offset(input.try_get_i64()?) };
    }
    Ok(Segment::stored(summary, [offset_entries, time_entries, aborts], digest))
}

fn put_producer(out: &mut Vec<u8>, id: ProducerId, producer: &ProducerState) {
    out.put_i64(id.0);
    out.put_i16(producer.epoch);
    out.put_i64(producer.last_write_ms);
    put_list(out, producer.batches.iter(), |out, batch| {
        out.put_i64(batch.base_offset.0);
        out.put_i32(batch.last_offset_delta);
        out.put_i32(batch.base_sequence);
        out.put_i64(batch.max_timestamp);
    });
    out.put_i64(producer.open_since.map_or(-1, |first| first.0));
    put_list(out, producer.marker.iter(), |out, marker| {
        out.put_i64(marker.offset.0);
        out.put_i64(marker.timestamp);
        out.put_i16(marker.producer_epoch);
        out.put_i32(marker.coordinator_epoch);
    });
}

fn get_marker(input: &mut &[u8]) -> Result<LastMarker, DecodeError> {
    Ok(LastMarker {
        offset: Offset(input.try_get_i64()?),
        timestamp: input.try_get_i64()?,
        producer_epoch: input.try_get_i16()?,
        coordinator_epoch: input.try_get_i32()?,
        serial: None,
    })
}

fn get_producer(input: &mut &[u8], version: u16) -> Result<(ProducerId, ProducerState), DecodeError> {
    let get_batch = |input: &mut &[u8]| {
        Ok(ProducedBatch {
            base_offset: Offset(input.try_get_i64()?),
            last_offset_delta: input.try_get_i32()?,
            base_sequence: input.try_get_i32()?,
            max_timestamp: input.try_get_i64()?,
        })
    };
    let id = ProducerId(input.try_get_i64()?);
    let mut producer = ProducerState {
        epoch: input.try_get_i16()?,
        last_write_ms: input.try_get_i64()?,
        batches: get_list(input, get_batch)?,
        open_since: None,
        marker: None,
    };
    if version >= 3 {
        producer.open_since = Some(Offset(input.try_get_i64()?)).filter(|first| first.0 >= 0);
        producer.marker = get_list::<_, Vec<_>>(input, get_marker)?.pop();
    }
    if producer.batches.len() <= REMEMBERED_BATCHES { Ok((id, producer)) } else { Err(DecodeError::Damaged) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stored directory that the other fields are held to was never compacted or copied.
    #[test]
    fn what_compaction_and_copying_leave_is_written_as_it_always_was() {
        let mut segment = Segment::empty(Offset(0));
        segment.summary = Summary { has_gaps: true, delete_horizon_ms: 1, last_write_ms: 2, ..segment.summary };
        let latest_swap = Swap { tag: 4, base: Offset(5), end: Offset(6) };
        let compacted = Compacted { first_dirty: Offset(3), latest_swap };
        let marks = Marks { high_watermark: Offset(7), clean_limit: Offset(8) };
        let bytes =
            encode([&segment].into_iter(), &Epochs::default(), &Producers::default(), compacted, marks, Tail::Sparse);

        let numbers = |all: &[u64]| all.iter().flat_map(|number| number.to_be_bytes()).collect::<Vec<_>>();
        let (no_transactions, no_epochs_or_producers, no_endings) = ([0; 17], [0; 8], [0; 12]);
        let (of_segment, of_log) = (numbers(&[1, 2]), numbers(&[3, 4, 5, 6, 7, 8]));
        let parts = [&[1][..], &of_segment, &no_transactions, &no_epochs_or_producers, &of_log, &[1], &no_endings];
        assert_eq!(bytes[78..bytes.len() - 4], parts.concat());
        let point = decode(&bytes).unwrap();
        assert_eq!((point.segments[0].summary, point.compacted.latest_swap), (segment.summary, latest_swap));
        assert_eq!((point.compacted.first_dirty, point.marks, point.tail), (Offset(3), marks, Tail::Sparse));
    }
}
