//! Reading a stored batch in several goes, with a bound on the memory that one record may take.

use std::ops::ControlFlow;

use bytes::Bytes;

use super::decompress::{Bookmark, Decompressor, Stream};
use super::record::{RecordBytes, read_fields, split_record};
use super::walk::{StreamedRecord, expect_end};
use super::{BatchError, BatchHeader, Record};
use crate::Offset;

/// What a [`RecordReader`] shows of one record.
#[derive(Clone, Debug)]
pub enum Entry<'a> {
    /// All of it.
    Whole(Record<'a>),
    /// It is over the reader's limit, and was passed over without being held.
    Oversized {
        /// Its place in the partition.
        offset: Offset,
        /// Its length, uncompressed.
        size: usize,
    },
}

impl Entry<'_> {
    /// The record's place in the partition.
    #[inline]
    pub fn offset(&self) -> Offset {
        match self {
            Self::Whole(Record { offset, .. }) | Self::Oversized { offset, .. } => *offset,
        }
    }
}

/// Reads one batch's records. It can stop after any of them and go on later, and decompresses nothing twice.
pub struct RecordReader {
    batch: Bytes,
    header: BatchHeader,
    max_record_bytes: usize,
    decompressor: Decompressor,
    /// Where to go on, or why that cannot be done.
    place: Result<Bookmark, BatchError>,
    unread: i32,
}

impl RecordReader {
    /// Stands before the first record of the batch at the front of `batch`.
    pub fn new(batch: Bytes, max_record_bytes: usize) -> Result<Self, BatchError> {
        let header = BatchHeader::parse(&batch)?;
        let (decompressor, place) = (Decompressor::default(), Ok(Bookmark::default()));
        Ok(Self { batch, header, max_record_bytes, decompressor, place, unread: header.record_count })
    }

    /// Whether every record has been shown, and the batch has ended as it should.
    pub fn is_done(&self) -> bool {
        self.unread <= 0 && self.place.is_ok()
    }

    /// How many bytes it has decompressed.
    pub fn decompressed_bytes(&self) -> u64 {
        self.decompressor.total()
    }

    /// Shows `visit` each record that it has not yet seen, until it breaks. An error is final.
    pub fn read(&mut self, mut visit: impl FnMut(Entry<'_>) -> ControlFlow<()>) -> Result<ControlFlow<()>, BatchError> {
        if self.is_done() {
            return Ok(ControlFlow::Continue(()));
        }
        let bookmark = std::mem::take(self.place.as_mut().map_err(|error| error.clone())?);
        let mut stream = self.decompressor.resume(self.header.codec()?, self.header.payload(&self.batch)?, bookmark);
        let mut outcome = Ok(ControlFlow::Continue(()));
        while self.unread > 0 && matches!(outcome, Ok(ControlFlow::Continue(()))) {
            self.unread -= 1;
            outcome = read_one(&mut stream, &self.header, self.max_record_bytes, &mut visit);
        }
        if self.unread == 0 {
            outcome = outcome.and_then(|flow| expect_end(&mut stream).map(|()| flow));
        }
        self.place = outcome.clone().map(|_| stream.suspend());
        outcome
    }
}

#[inline]
fn read_one(
    stream: &mut Stream<'_>,
    header: &BatchHeader,
    max_bytes: usize,
    visit: &mut impl FnMut(Entry<'_>) -> ControlFlow<()>,
) -> Result<ControlFlow<()>, BatchError> {
    let window = stream.window()?;
    if let Some((fields, rest)) = split_record(window, max_bytes) {
        let (flow, read) = (visit(Entry::Whole(Record::new(header, fields))), window.len() - rest.len());
        stream.consume(read);
        return Ok(flow);
    }
    let mut record = StreamedRecord::open(stream)?;
    let size = record.remaining();
    if size > max_bytes {
        let offset = header.offset_of(read_fields(&mut record)?.offset_delta);
        return Ok(visit(Entry::Oversized { offset, size }));
    }
    let mut gathered = Vec::with_capacity(size);
    record.drain(|piece| {
        gathered.extend_from_slice(piece);
        Ok::<(), BatchError>(())
    })?;
    Ok(visit(Entry::Whole(Record::new(header, read_fields(&mut gathered.as_slice())?))))
}
