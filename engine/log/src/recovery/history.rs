//! Works out what the producers were at an earlier offset, from a snapshot and the batches that follow it.

use std::path::Path;

use ringmill_rt::{Disk, OpenMode};
use ringmill_wire::{LeaderEpoch, Offset};

use super::scan::{Next, Scan};
use crate::LogError;
use crate::error::IoContext;
use crate::format::{FileKind, kafka};
use crate::index::AbortedEntry;
use crate::producers::Producers;
use crate::segment::{Segment, Summary};

/// A log up to the end of one of its segments.
pub(crate) struct History<'a> {
    pub(crate) disk: &'a Disk,
    pub(crate) dir: &'a Path,
    /// From the one that holds the log start offset, as compaction looks no further back before it removes a marker.
    /// Only as much of the last is read as its size says.
    pub(crate) segments: &'a [Summary],
    pub(crate) unwritten_snapshots: &'a [(Offset, Vec<u8>)],
}

impl History<'_> {
    /// The producers at the end, and the aborts of the last segment.
    pub(crate) fn replay(&self) -> Result<(Producers, Vec<AbortedEntry>), LogError> {
        let (first, mut producers) = self.starting_point()?;
        let mut aborted = Vec::new();
        for summary in &self.segments[first..] {
            aborted = self.replay_segment(summary, &mut producers)?;
        }
        Ok((producers, aborted))
    }

    /// The producers as of a segment's base, unless its snapshot is missing or damaged.
    pub(crate) fn snapshot(&self, segment: &Summary) -> Result<Option<Producers>, LogError> {
        let path = FileKind::Snapshot.path(self.dir, segment.base);
        let bytes = match self.unwritten_snapshots.iter().find(|(offset, _)| *offset == segment.base) {
            Some((_, bytes)) => Some(bytes.clone()),
            None => self.disk.read_file(&path).during("read", &path)?,
        };
        Ok(bytes.and_then(|bytes| kafka::parse_producer_snapshot(&bytes, segment.last_write_ms)))
    }

    /// A snapshot's open transaction would stay open for ever if compaction had removed its marker since. A replay of
    /// the whole log has no such trouble, as a marker outlives its records.
    fn starting_point(&self) -> Result<(usize, Producers), LogError> {
        let mut has_gaps = false;
        for (place, segment) in self.segments.iter().enumerate().rev() {
            has_gaps |= segment.has_gaps;
            match self.snapshot(segment)? {
                Some(producers) if !(has_gaps && producers.has_open_transaction()) => return Ok((place, producers)),
                Some(producers) if place == 0 => return Ok((0, producers.without_open_transactions())),
                _ => {}
            }
        }
        Ok((0, Producers::default()))
    }

    fn replay_segment(&self, summary: &Summary, producers: &mut Producers) -> Result<Vec<AbortedEntry>, LogError> {
        let path = FileKind::Log.path(self.dir, summary.base);
        let file = self.disk.open(&path, OpenMode::Read).during("open", &path)?;
        let mut scan = Scan::new(self.disk, &path, &file, summary.size, summary.gaps_below());
        let (mut so_far, mut aborted) = (Segment::empty(summary.base).summary, Vec::new());
        loop {
            match scan.next(&so_far, LeaderEpoch::NONE)? {
                Next::Batch(header) => {
                    let marker = scan.marker(so_far.size, &header)?;
                    aborted.extend(producers.record(&header, marker, summary.last_write_ms));
                    (so_far.size, so_far.end) = (so_far.size + header.size, header.last_offset() + 1);
                }
                Next::End => return Ok(aborted),
                Next::Invalid(reason) => return Err(LogError::damaged(path, reason)),
            }
        }
    }
}
