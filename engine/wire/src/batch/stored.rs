//! Reading batches that a log or a Fetch gave. None of Produce's rules apply: compaction leaves gaps between
//! offsets, and batches with no record at all. Checksums are the caller's to check.

use std::ops::ControlFlow;

use super::decompress::{Decompressor, Limits};
use super::{BatchError, BatchHeader, Record, walk};
use crate::Offset;

/// One whole batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoredBatch<'a> {
    /// Its header.
    pub header: BatchHeader,
    /// All of it, the header included.
    pub bytes: &'a [u8],
}

/// Iterates over the whole batches in `bytes`. A batch that is cut off ends the iteration quietly, since a Fetch may
/// end with one. A header that is not a batch's is the last item, as an error.
pub fn batches(bytes: &[u8]) -> Batches<'_> {
    Batches { rest: bytes, failed: false }
}

/// The iterator that [`batches`] makes.
#[derive(Clone, Debug)]
pub struct Batches<'a> {
    rest: &'a [u8],
    failed: bool,
}

impl<'a> Batches<'a> {
    /// The bytes after the last batch given.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }
}

impl<'a> Iterator for Batches<'a> {
    type Item = Result<StoredBatch<'a>, BatchError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed || self.rest.len() < BatchHeader::SIZE {
            return None;
        }
        match BatchHeader::parse(self.rest) {
            Ok(header) => self.rest.split_off(..header.size).map(|bytes| Ok(StoredBatch { header, bytes })),
            Err(error) => {
                self.failed = true;
                Some(Err(error))
            }
        }
    }
}

/// Shows `visit` each record of the batch at the front of `batch`, holding no more than one in memory.
pub fn for_each_record(batch: &[u8], mut visit: impl FnMut(Record<'_>)) -> Result<(), BatchError> {
    let header = BatchHeader::parse(batch)?;
    let payload = header.payload(batch)?;
    if header.record_count == 0 {
        // An emptied batch keeps its codec, but has no stream to open.
        return Ok(());
    }
    let mut decompressor = Decompressor::default();
    let mut stream = decompressor.open(header.codec()?, payload, Limits::NONE);
    walk::records(&mut stream, header.record_count, |fields| visit(Record::new(&header, fields)))
}

/// The offset and timestamp of the first record, in the batch at the front of `batch`, that is dated `timestamp` or
/// later and lies at `not_before` or later. It decompresses no further than that record.
pub fn first_record_at_or_after(
    batch: &[u8],
    timestamp: i64,
    not_before: Offset,
) -> Result<Option<(Offset, i64)>, BatchError> {
    let header = BatchHeader::parse(batch)?;
    let payload = header.payload(batch)?;
    if header.record_count == 0 || header.max_timestamp < timestamp || header.last_offset() < not_before {
        return Ok(None);
    }
    let mut decompressor = Decompressor::default();
    let mut stream = decompressor.open(header.codec()?, payload, Limits::NONE);
    walk::outlines(&mut stream, header.record_count, |_, record| {
        let (offset, dated) = (header.offset_of(record.offset_delta), header.timestamp_of(record.timestamp_delta));
        if dated >= timestamp && offset >= not_before {
            ControlFlow::Break((offset, dated))
        } else {
            ControlFlow::Continue(())
        }
    })
}
