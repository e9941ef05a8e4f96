//! The walk over a batch's records.
//!
//! Records that lie whole in the stream's window are read from the slice, which is the hot loop of the broker. The
//! one that crosses the window's end is read piece by piece, and so is a malformed one, to learn what is wrong with it.

use std::ops::ControlFlow;

use super::decompress::Stream;
use super::record::{Fields, RecordBytes, read_fields, split_record};
use super::{BatchError, Malformed};

/// What is left of a record when its bytes are skipped.
#[derive(Clone, Copy)]
pub(super) struct Outline {
    pub timestamp_delta: i64,
    pub offset_delta: i32,
    pub has_key: bool,
}

impl<Run> From<Fields<Run>> for Outline {
    #[inline(always)]
    fn from(fields: Fields<Run>) -> Self {
        let Fields { timestamp_delta, offset_delta, key, .. } = fields;
        Self { timestamp_delta, offset_delta, has_key: key.is_some() }
    }
}

/// Shows `visit` the index and outline of each of `count` records, until it breaks. No record is ever held whole.
#[inline(always)]
pub(super) fn outlines<B>(
    stream: &mut Stream<'_>,
    count: i32,
    mut visit: impl FnMut(i32, Outline) -> ControlFlow<B>,
) -> Result<Option<B>, BatchError> {
    let max_length = stream.limits().record_bytes;
    let mut index = 0;
    while index < count {
        let window = stream.window()?;
        let mut rest = window;
        while index < count
            && let Some((fields, after)) = split_record(rest, max_length)
        {
            if let ControlFlow::Break(found) = visit(index, fields.into()) {
                return Ok(Some(found));
            }
            (index, rest) = (index + 1, after);
        }
        let read = window.len() - rest.len();
        stream.consume(read);
        if index < count {
            if let ControlFlow::Break(found) = visit(index, skim_record(stream)?) {
                return Ok(Some(found));
            }
            index += 1;
        }
    }
    expect_end(stream).map(|()| None)
}

/// Shows `visit` each of `count` records, whole.
pub(super) fn records(
    stream: &mut Stream<'_>,
    count: i32,
    mut visit: impl FnMut(Fields<&[u8]>),
) -> Result<(), BatchError> {
    let max_length = stream.limits().record_bytes;
    let mut gathered = Vec::new();
    for _ in 0..count {
        let window = stream.window()?;
        if let Some((fields, rest)) = split_record(window, max_length) {
            visit(fields);
            let read = window.len() - rest.len();
            stream.consume(read);
        } else {
            gathered.clear();
            StreamedRecord::open(stream)?.drain(|piece| {
                gathered.extend_from_slice(piece);
                Ok::<(), BatchError>(())
            })?;
            visit(read_fields(&mut gathered.as_slice())?);
        }
    }
    expect_end(stream)
}

/// Reading on to the end also checks the stream's trailer.
pub(super) fn expect_end(stream: &mut Stream<'_>) -> Result<(), BatchError> {
    if stream.window()?.is_empty() { Ok(()) } else { Err(Malformed::TooManyRecords.into()) }
}

#[inline(never)]
fn skim_record(stream: &mut Stream<'_>) -> Result<Outline, BatchError> {
    read_fields(&mut StreamedRecord::open(stream)?).map(Outline::from)
}

/// A record that is read straight from the stream, across as many windows as it takes.
pub(super) struct StreamedRecord<'s, 'a> {
    stream: &'s mut Stream<'a>,
    remaining: usize,
}

impl<'s, 'a> StreamedRecord<'s, 'a> {
    /// Reads the length of the next record.
    pub fn open(stream: &'s mut Stream<'a>) -> Result<Self, BatchError> {
        let mut record = Self { stream, remaining: usize::MAX };
        let size = record.length()?.ok_or(Malformed::RecordLength)?;
        match record.stream.limits().record_bytes {
            limit if size > limit => Err(BatchError::RecordTooLarge { size, limit }),
            _ => Ok(Self { remaining: size, ..record }),
        }
    }

    /// Hands the rest of the record to `sink`, in pieces.
    pub fn drain<E: From<BatchError>>(mut self, sink: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        self.pass(self.remaining, sink)
    }

    #[inline]
    fn pass<E: From<BatchError>>(
        &mut self,
        mut length: usize,
        mut sink: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.remaining = self.remaining.checked_sub(length).ok_or(BatchError::from(Malformed::RecordLength))?;
        while length > 0 {
            let window = self.stream.window()?;
            if window.is_empty() {
                return Err(BatchError::from(Malformed::TooFewRecords).into());
            }
            let piece = length.min(window.len());
            sink(&window[..piece])?;
            self.stream.consume(piece);
            length -= piece;
        }
        Ok(())
    }
}

impl RecordBytes for StreamedRecord<'_, '_> {
    type Run = ();
    type Error = BatchError;

    #[inline]
    fn byte(&mut self) -> Result<u8, BatchError> {
        self.remaining = self.remaining.checked_sub(1).ok_or(Malformed::RecordLength)?;
        let byte = *self.stream.window()?.first().ok_or(Malformed::TooFewRecords)?;
        self.stream.consume(1);
        Ok(byte)
    }

    #[inline]
    fn run(&mut self, length: usize) -> Result<(), BatchError> {
        self.pass(length, |_| Ok(()))
    }

    fn rest(&self) {}

    fn remaining(&self) -> usize {
        self.remaining
    }
}
