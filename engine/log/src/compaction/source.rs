//! A closed segment that is read from end to end, a step at a time.

use std::path::Path;

use ringmill_rt::{Disk, OpenMode};
use ringmill_wire::batch::{BatchHeader, Retainer};
use ringmill_wire::{LeaderEpoch, Offset};

use crate::LogError;
use crate::error::IoContext;
use crate::format::FileKind;
use crate::recovery::{Next, Scan};
use crate::segment::{Segment, Summary};
use crate::store::SegmentId;

pub(crate) struct Source {
    pub(crate) id: SegmentId,
    pub(crate) summary: Summary,
    /// Of this, only the base, the end and the size are kept up.
    so_far: Summary,
}

impl Source {
    pub(crate) fn new(id: SegmentId, summary: Summary) -> Self {
        Self { id, summary, so_far: Segment::empty(summary.base).summary }
    }

    pub(crate) fn is_exhausted(&self) -> bool {
        self.so_far.size == self.summary.size
    }

    /// The offsets that are still to be read.
    pub(crate) fn unread(&self) -> std::ops::Range<Offset> {
        self.so_far.end..self.summary.end
    }

    pub(super) fn rewind(&mut self) {
        *self = Self::new(self.id, self.summary);
    }

    /// Checks batches and shows them to `visit`, until it says false, they reach `below`, or about `step_bytes` were
    /// read or decompressed. Its error is what is wrong with the batch. Returns how many bytes were read.
    pub(super) fn read_on(
        &mut self,
        disk: &Disk,
        dir: &Path,
        step_bytes: usize,
        below: Offset,
        retainer: &mut Retainer,
        mut visit: impl FnMut(&mut Retainer, &BatchHeader, &[u8]) -> Result<bool, String>,
    ) -> Result<u64, LogError> {
        let path = FileKind::Log.path(dir, self.summary.base);
        let file = disk.open(&path, OpenMode::Read).during("open", &path)?;
        let scan = Scan::new(disk, &path, &file, self.summary.size, self.summary.gaps_below());
        let mut scan = scan.reading_ahead(step_bytes / 8);
        let (first, decompressed_before) = (self.so_far.size, retainer.decompressed_bytes());
        loop {
            let header = match scan.next(&self.so_far, LeaderEpoch::NONE)? {
                Next::Batch(header) if header.base_offset < below => header,
                Next::Batch(_) | Next::End => return Ok(self.so_far.size.0 - first.0),
                Next::Invalid(reason) => return Err(LogError::damaged(&path, reason)),
            };
            let position = self.so_far.size;
            let damaged = |reason| LogError::damaged(&path, format!("at byte {position}, {reason}"));
            (self.so_far.size, self.so_far.end) = (position + header.size, header.last_offset() + 1);
            if self.so_far.end > self.summary.end || self.is_exhausted() != (self.so_far.end == self.summary.end) {
                return Err(damaged("the batch does not fit the segment".to_owned()));
            }
            let goes_on = visit(retainer, &header, scan.bytes(position, header.size)?).map_err(damaged)?;
            let read = self.so_far.size.0 - first.0;
            if !goes_on || read + retainer.decompressed_bytes() - decompressed_before >= step_bytes as u64 {
                return Ok(read);
            }
        }
    }
}
