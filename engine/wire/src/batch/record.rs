//! One record: what it holds, and the one grammar that reads it from a slice or from a stream.

use std::fmt;

use super::{BatchHeader, Malformed};
use crate::{Offset, varint};

/// A record of a stored batch.
#[derive(Clone, Debug)]
pub struct Record<'a> {
    /// Its place in the partition.
    pub offset: Offset,
    /// What a consumer sees: the producer's time, or that of the append.
    pub timestamp: i64,
    /// Null differs from empty.
    pub key: Option<&'a [u8]>,
    /// Null is a tombstone.
    pub value: Option<&'a [u8]>,
    /// In the producer's order. A key may repeat.
    pub headers: Headers<'a>,
}

impl<'a> Record<'a> {
    pub(super) fn new(header: &BatchHeader, fields: Fields<&'a [u8]>) -> Self {
        Self {
            offset: header.offset_of(fields.offset_delta),
            timestamp: header.timestamp_of(fields.timestamp_delta),
            key: fields.key,
            value: fields.value,
            headers: Headers(fields.headers),
        }
    }
}

/// A record's header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    /// Meant to be UTF-8, which Kafka does not check.
    pub key: &'a [u8],
    /// Null differs from empty.
    pub value: Option<&'a [u8]>,
}

/// Iterates over a record's headers.
#[derive(Clone)]
pub struct Headers<'a>(&'a [u8]);

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    fn next(&mut self) -> Option<Header<'a>> {
        // These bytes were read once already, so only their end can fail.
        read_header(&mut self.0).ok().map(|(key, value)| Header { key, value })
    }
}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}

/// The bytes of one record, after its length. Reading past their end is [`Malformed::RecordLength`].
pub(super) trait RecordBytes {
    /// What is kept of a key or a value: a slice, or nothing.
    type Run;
    type Error: From<Malformed>;

    fn byte(&mut self) -> Result<u8, Self::Error>;
    fn run(&mut self, length: usize) -> Result<Self::Run, Self::Error>;
    /// The bytes not yet read, which stay unread.
    fn rest(&self) -> Self::Run;
    fn remaining(&self) -> usize;

    #[inline(always)]
    fn unsigned(&mut self, max_bytes: u32) -> Result<u64, Self::Error> {
        varint::read(max_bytes, || self.byte())?.ok_or(Malformed::Varint.into())
    }

    #[inline(always)]
    fn varint(&mut self) -> Result<i32, Self::Error> {
        Ok(varint::unzigzag(self.unsigned(varint::MAX_INT_BYTES)? & u64::from(u32::MAX)) as i32)
    }

    #[inline(always)]
    fn varlong(&mut self) -> Result<i64, Self::Error> {
        self.unsigned(varint::MAX_LONG_BYTES).map(varint::unzigzag)
    }

    /// A length or a count, or `None` for a negative one. Kafka reads every negative length as null.
    #[inline(always)]
    fn length(&mut self) -> Result<Option<usize>, Self::Error> {
        let zigzag = self.unsigned(varint::MAX_INT_BYTES)? as u32;
        Ok((zigzag & 1 == 0).then_some((zigzag >> 1) as usize))
    }

    #[inline(always)]
    fn nullable_run(&mut self) -> Result<Option<Self::Run>, Self::Error> {
        match self.length()? {
            Some(length) => self.run(length).map(Some),
            None => Ok(None),
        }
    }
}

impl<'a> RecordBytes for &'a [u8] {
    type Run = &'a [u8];
    type Error = Malformed;

    #[inline(always)]
    fn byte(&mut self) -> Result<u8, Malformed> {
        self.split_off_first().copied().ok_or(Malformed::RecordLength)
    }

    #[inline(always)]
    fn run(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        let (run, rest) = self.split_at_checked(length).ok_or(Malformed::RecordLength)?;
        *self = rest;
        Ok(run)
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        self
    }

    #[inline(always)]
    fn remaining(&self) -> usize {
        self.len()
    }

    /// Nearly every number in a record has one byte or two.
    #[inline(always)]
    fn unsigned(&mut self, max_bytes: u32) -> Result<u64, Malformed> {
        let (value, rest) = match **self {
            [low @ 0..0x80, ref rest @ ..] => (u64::from(low), rest),
            [low, high @ 0..0x80, ref rest @ ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, rest),
            _ => return varint::read(max_bytes, || self.byte())?.ok_or(Malformed::Varint),
        };
        *self = rest;
        Ok(value)
    }
}

/// A record as it is written, with `Run` for each stretch of bytes.
pub(super) struct Fields<Run> {
    pub timestamp_delta: i64,
    pub offset_delta: i32,
    pub key: Option<Run>,
    pub value: Option<Run>,
    pub headers: Run,
}

/// Reads a record to its last byte.
#[inline(always)]
pub(super) fn read_fields<B: RecordBytes>(bytes: &mut B) -> Result<Fields<B::Run>, B::Error> {
    let _attributes = bytes.byte()?;
    let timestamp_delta = bytes.varlong()?;
    let offset_delta = bytes.varint()?;
    let key = bytes.nullable_run()?;
    let value = bytes.nullable_run()?;
    let header_count = bytes.length()?.ok_or(Malformed::HeaderCount)?;
    let headers = bytes.rest();
    for _ in 0..header_count {
        read_header(bytes)?;
    }
    if bytes.remaining() != 0 {
        return Err(Malformed::RecordLength.into());
    }
    Ok(Fields { timestamp_delta, offset_delta, key, value, headers })
}

type KeyAndValue<Run> = (Run, Option<Run>);

#[inline(always)]
fn read_header<B: RecordBytes>(bytes: &mut B) -> Result<KeyAndValue<B::Run>, B::Error> {
    let key = bytes.nullable_run()?.ok_or(Malformed::NullHeaderKey)?;
    Ok((key, bytes.nullable_run()?))
}

/// Splits the record at the front of `bytes` from what follows it, if it is whole, well formed and not too long.
#[inline(always)]
pub(super) fn split_record(mut bytes: &[u8], max_length: usize) -> Option<(Fields<&[u8]>, &[u8])> {
    let length = bytes.length().ok()?.filter(|length| *length <= max_length)?;
    let (mut record, rest) = bytes.split_at_checked(length)?;
    Some((read_fields(&mut record).ok()?, rest))
}
