//! Kafka's checks on a producer's batch, in Kafka's order, since the first that fails picks the error code.

use std::borrow::Cow;
use std::convert::Infallible;
use std::ops::{ControlFlow, RangeInclusive};

use bytes::BytesMut;

use super::decompress::{Decompressor, Limits};
use super::header::{ATTRIBUTES_AT, CODEC_BITS, LENGTH_END, LOG_APPEND_TIME, MAGIC, MAGIC_AT, NO_TIMESTAMP};
use super::rebuild::{Rewrite, rebuild};
use super::walk::{self, Outline};
use super::{BatchError, BatchHeader, Codec, ProduceRules, RecordError, Rejection, TimestampType, ValidBatch};
use crate::{ErrorCode, Offset};

/// The length field of the smallest message in any of Kafka's formats.
const MIN_LENGTH: i32 = 14;
/// What a listed record error counts for in [`Validator::bytes_walked`].
const RECORD_ERROR_COST: u64 = 1 << 10;

/// The most that a light batch decompresses to. Even as the smallest of records, that is walked in a few ms.
const LIGHT_WALK_BYTES: u64 = 2 << 20;
/// The most that a light batch has to compress anew.
const LIGHT_REBUILD_BYTES: u64 = 32 << 10;

/// What [`Validator::validate_if_light`] comes to.
#[derive(Debug)]
pub enum Attempt {
    /// What [`Validator::validate`] would have said.
    Judged(Result<ValidBatch, Rejection>),
    /// The records as they were, since judging them would take long.
    TooHeavy(BytesMut),
}

/// Checks producers' batches. Keep one for each shard: it reuses its decompression contexts, which it makes when
/// first needed and lets go after an outsized batch.
#[derive(Default)]
pub struct Validator {
    decompressor: Decompressor,
    /// The work done outside the decompressor.
    bytes_handled: u64,
}

impl Validator {
    /// A validator that holds no memory yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A running count of the bytes checksummed, decompressed and rewritten, for refused batches too. A caller
    /// compares readings to know when to yield, and when a request has had its share. Each listed record error
    /// counts for 1 KiB, so that the same budget bounds the response.
    pub fn bytes_walked(&self) -> u64 {
        self.bytes_handled + self.decompressor.total()
    }

    /// The memory reserved for the next batch.
    pub fn held_bytes(&self) -> usize {
        self.decompressor.held_bytes()
    }

    /// Checks the `records` of one partition of a Produce request, and corrects what a broker must.
    ///
    /// That happens in place and with no allocation, unless the topic asks for another codec or the records' offsets
    /// are out of order. Bytes after the batch that are too few to be another are dropped, as Kafka drops them.
    pub fn validate(&mut self, records: BytesMut, rules: &ProduceRules, now_ms: i64) -> Result<ValidBatch, Rejection> {
        match self.attempt(records, rules, now_ms, false) {
            Attempt::Judged(judged) => judged,
            Attempt::TooHeavy(_) => unreachable!("only a light attempt gives up"),
        }
    }

    /// The same, for a thread that must not be held: it gives up on a batch that decompresses to megabytes, or that
    /// has much to compress anew.
    pub fn validate_if_light(&mut self, records: BytesMut, rules: &ProduceRules, now_ms: i64) -> Attempt {
        self.attempt(records, rules, now_ms, true)
    }

    fn attempt(&mut self, mut records: BytesMut, rules: &ProduceRules, now_ms: i64, only_light: bool) -> Attempt {
        match self.correct(&mut records, rules, now_ms, only_light) {
            Ok(Some(header)) => Attempt::Judged(Ok(ValidBatch::new(header, records))),
            Ok(None) => Attempt::TooHeavy(records),
            Err(rejection) => Attempt::Judged(Err(rejection)),
        }
    }

    /// The header of the corrected batch, or `None` on giving up.
    fn correct(
        &mut self,
        records: &mut BytesMut,
        rules: &ProduceRules,
        now_ms: i64,
        only_light: bool,
    ) -> Result<Option<BatchHeader>, Rejection> {
        let size = sole_batch_size(records, rules)?;
        records.truncate(size);
        let sent = self.check_envelope(records, rules)?;
        let codec = sent.codec()?;
        check_header(&sent)?;

        let max_bytes = rules.max_decompressed_bytes.max(rules.max_message_bytes) as u64;
        let limits = Limits {
            batch_bytes: if only_light && codec != Codec::None { max_bytes.min(LIGHT_WALK_BYTES) } else { max_bytes },
            record_bytes: rules.max_decompressed_message_bytes,
        };
        let payload = &records[BatchHeader::SIZE..];
        let mut stream = self.decompressor.open(codec, payload, limits);
        let mut judge = Judge::new(&sent, rules, now_ms);
        let (mut max_timestamp, mut in_order) = (NO_TIMESTAMP, true);
        let walked = walk::outlines(&mut stream, sent.record_count, |index, record| {
            let timestamp = sent.base_timestamp.wrapping_add(record.timestamp_delta);
            max_timestamp = max_timestamp.max(timestamp);
            in_order &= record.offset_delta == index;
            judge.check(index, record, timestamp);
            ControlFlow::<Infallible>::Continue(())
        });
        match walked {
            Err(BatchError::DecompressedTooLarge(limit)) if limit < max_bytes => return Ok(None),
            walked => _ = walked?,
        }
        self.bytes_handled += judge.listed.len() as u64 * RECORD_ERROR_COST;
        judge.verdict()?;
        let bytes = stream.uncompressed_size();
        drop(stream);

        let stored_codec = rules.compression.unwrap_or(codec);
        let mut header = sent;
        header.attributes = sent.attributes & !(CODEC_BITS | LOG_APPEND_TIME) | stored_codec as i16;
        header.max_timestamp = max_timestamp;
        if rules.timestamp_type == TimestampType::LogAppendTime {
            header.attributes |= LOG_APPEND_TIME;
            header.max_timestamp = now_ms;
        }
        if stored_codec != codec || !in_order {
            if only_light && stored_codec != Codec::None && bytes > LIGHT_REBUILD_BYTES {
                return Ok(None);
            }
            let rewrite =
                if in_order { Rewrite::Copy { bytes } } else { Rewrite::Renumber { count: sent.record_count } };
            self.bytes_handled += bytes;
            let rebuilt = rebuild(&mut self.decompressor.open(codec, payload, limits), rewrite, stored_codec, rules)?;
            *records = rebuilt;
            header.seal(records);
        } else if header != sent {
            header.seal(records);
        }
        Ok(Some(header))
    }

    /// The checks that come before the checksum is trusted, and the checksum.
    fn check_envelope(&mut self, batch: &[u8], rules: &ProduceRules) -> Result<BatchHeader, Rejection> {
        let header = BatchHeader::parse(batch)?;
        if header.base_offset != Offset(0) {
            return Err(invalid(format!("the batch's base offset is {}, and must be 0", header.base_offset)));
        }
        if header.size > rules.max_message_bytes {
            return Err(Rejection::over_max_message_bytes());
        }
        self.bytes_handled += batch.len() as u64;
        let crc = crc32c::crc32c(&batch[ATTRIBUTES_AT..]);
        if crc != header.crc {
            let message = format!("the batch's checksum is {:#010x}, but its bytes give {crc:#010x}", header.crc);
            return Err(Rejection::new(ErrorCode::CorruptMessage, message));
        }
        Ok(header)
    }
}

#[cold]
fn invalid(message: impl Into<String>) -> Rejection {
    Rejection::new(ErrorCode::InvalidRecord, message)
}

/// The size of the one batch that `records` must hold.
fn sole_batch_size(records: &[u8], rules: &ProduceRules) -> Result<usize, Rejection> {
    let size = whole_batch_size(records)?.ok_or_else(|| invalid("the partition's records hold no whole batch"))?;
    let magic = records[MAGIC_AT] as i8;
    if magic != MAGIC {
        return Err(BatchError::Magic(magic).into());
    }
    if !rules.zstd_allowed {
        match (i16::from(records[ATTRIBUTES_AT + 1]) & CODEC_BITS) as u8 {
            id if id == Codec::Zstd as u8 => {
                return Err(Rejection::new(ErrorCode::UnsupportedCompressionType, "zstd needs Produce v7 or later"));
            }
            id => Codec::from_id(id).ok_or(BatchError::UnknownCodec(id))?,
        };
    }
    match whole_batch_size(&records[size..])? {
        Some(_) => Err(invalid("the partition's records hold more than one batch")),
        None => Ok(size),
    }
}

/// The size of the batch, in any of Kafka's formats, at the front of `bytes`, or `None` if it is cut short.
fn whole_batch_size(bytes: &[u8]) -> Result<Option<usize>, BatchError> {
    let Some(&[.., a, b, c, d]) = bytes.first_chunk::<LENGTH_END>() else { return Ok(None) };
    let length = i32::from_be_bytes([a, b, c, d]);
    if length < MIN_LENGTH {
        return Err(BatchError::Length(length));
    }
    match bytes.get(MAGIC_AT) {
        Some(&magic) if magic > MAGIC as u8 => Err(BatchError::Magic(magic as i8)),
        _ => Ok(Some(LENGTH_END + length as usize).filter(|size| *size <= bytes.len())),
    }
}

fn check_header(header: &BatchHeader) -> Result<(), Rejection> {
    let BatchHeader { record_count, last_offset_delta, base_sequence, producer_id, .. } = *header;
    if record_count < 1 {
        Err(invalid(format!("the batch counts {record_count} records, and must have at least one")))
    } else if last_offset_delta != record_count - 1 {
        Err(invalid(format!(
            "the batch counts {record_count} records, but its last offset delta is {last_offset_delta}"
        )))
    } else if header.is_control() {
        Err(invalid("a client may not write a control batch"))
    } else if header.has_producer_id() && base_sequence < 0 {
        Err(invalid(format!("producer {producer_id} sent the negative sequence number {base_sequence}")))
    } else {
        Ok(())
    }
}

/// Holds each record to the topic's rules, and lists those that break them.
struct Judge<'a> {
    header: &'a BatchHeader,
    rules: &'a ProduceRules,
    /// The timestamps that the topic accepts, besides "none".
    accepted: RangeInclusive<i64>,
    faults: u64,
    any_timestamp_fault: bool,
    listed: Vec<RecordError>,
}

/// A rule that a record breaks.
enum Fault {
    NoKey,
    Timestamp(i64),
    ClaimsAppendTime,
}

impl<'a> Judge<'a> {
    fn new(header: &'a BatchHeader, rules: &'a ProduceRules, now_ms: i64) -> Self {
        let accepted = match rules.timestamp_type {
            TimestampType::LogAppendTime => i64::MIN..=i64::MAX,
            TimestampType::CreateTime => {
                now_ms.saturating_sub(rules.timestamp_before_max_ms)
                    ..=now_ms.saturating_add(rules.timestamp_after_max_ms)
            }
        };
        Self { header, rules, accepted, faults: 0, any_timestamp_fault: false, listed: Vec::new() }
    }

    #[inline(always)]
    fn check(&mut self, index: i32, record: Outline, timestamp: i64) {
        let is_plainly_fine = (record.has_key | !self.rules.require_key)
            & (timestamp >= *self.accepted.start())
            & (timestamp <= *self.accepted.end())
            & !self.header.is_log_append_time();
        if !is_plainly_fine {
            self.examine(index, record.has_key, timestamp);
        }
    }

    #[cold]
    fn examine(&mut self, index: i32, has_key: bool, timestamp: i64) {
        let Some(fault) = self.fault(has_key, timestamp) else { return };
        self.faults += 1;
        self.any_timestamp_fault |= !matches!(fault, Fault::NoKey);
        if self.listed.len() < Rejection::MAX_RECORD_ERRORS {
            let message = match fault {
                Fault::NoKey => Cow::Borrowed("a record on a compacted topic must have a key"),
                Fault::ClaimsAppendTime => Cow::Borrowed("only a broker may set the timestamp type LogAppendTime"),
                Fault::Timestamp(timestamp) => {
                    let (earliest, latest) = (self.accepted.start(), self.accepted.end());
                    Cow::Owned(format!("timestamp {timestamp} is outside the accepted range, {earliest} to {latest}"))
                }
            };
            self.listed.push(RecordError { index, message });
        }
    }

    fn fault(&self, has_key: bool, timestamp: i64) -> Option<Fault> {
        if self.rules.require_key && !has_key {
            return Some(Fault::NoKey);
        }
        if self.header.is_log_append_time() {
            // Kafka lets the flag pass on a CreateTime topic if the time that it claims would, and then clears it.
            // That uncovers the record's own timestamp, so both are checked.
            let claimed = self.header.max_timestamp;
            if self.rules.timestamp_type == TimestampType::LogAppendTime || claimed == NO_TIMESTAMP {
                return Some(Fault::ClaimsAppendTime);
            }
            if !self.accepted.contains(&claimed) {
                return Some(Fault::Timestamp(claimed));
            }
        }
        (timestamp != NO_TIMESTAMP && !self.accepted.contains(&timestamp)).then_some(Fault::Timestamp(timestamp))
    }

    fn verdict(self) -> Result<(), Rejection> {
        let Some(RecordError { index, message }) = self.listed.first() else { return Ok(()) };
        let (faults, count) = (self.faults, self.header.record_count);
        Err(Rejection {
            code: if self.any_timestamp_fault { ErrorCode::InvalidTimestamp } else { ErrorCode::InvalidRecord },
            message: format!("{faults} of the batch's {count} records failed, the first at index {index}: {message}"),
            record_errors: self.listed,
        })
    }
}
