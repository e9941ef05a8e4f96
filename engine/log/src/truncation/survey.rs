//! Works out what stays of the segment that is cut, and of the producers. It changes no file.
//!
//! Writes may be waiting for the log that is cut, so this reads only near the cut where it can: the indexes tell the rest.
//! Only a cut that takes away a marker from below the high watermark, or from before the last start, needs a replay.

use std::ops::Range;
use std::path::{Path, PathBuf};

use ringmill_rt::{BytePosition, Disk, File, OpenMode};
use ringmill_wire::batch::BatchHeader;
use ringmill_wire::{LeaderEpoch, Offset, ProducerId};

use crate::LogError;
use crate::error::IoContext;
use crate::format::FileKind;
use crate::index::{Index, OffsetEntry, TimeEntry};
use crate::producers::Producers;
use crate::recovery::{History, Next, Scan};
use crate::segment::{IndexSpill, Segment, Summary};

/// The search for a producer's last batch goes back by this many index entries, and then by twice as many each time.
const FIRST_LOOK_BACK_ENTRIES: usize = 16;
const READ_AHEAD_BYTES: usize = 128 * 1024;

/// What a log knows of the segment that holds the offset `to`.
pub(crate) struct Survey {
    pub(crate) dir: PathBuf,
    pub(crate) to: Offset,
    /// The segments before it, from the one that holds the log start offset.
    pub(crate) earlier: Vec<Summary>,
    pub(crate) summary: Summary,
    pub(crate) unwritten_entries: IndexSpill,
    pub(crate) distrust_indexes: bool,
    pub(crate) index_interval_bytes: u32,
    pub(crate) producers: Producers,
    pub(crate) unwritten_snapshots: Vec<(Offset, Vec<u8>)>,
}

/// The last segment and the producers of the shortened log.
pub(crate) struct Kept {
    pub(crate) segment: Segment,
    pub(crate) producers: Producers,
}

impl Survey {
    pub(crate) fn run(mut self, disk: &Disk) -> Result<Kept, LogError> {
        let path = FileKind::Log.path(&self.dir, self.summary.base);
        let file = disk.open(&path, OpenMode::Read).during("open", &path)?;
        let reader = Reader { disk, path: &path, file: &file, summary: self.summary };

        let (mut segment, entries) =
            self.up_to_last_entry(&reader).unwrap_or_else(|| (Segment::empty(self.summary.base), Vec::new()));
        reader.read_on(segment.summary, self.summary.size, |header| {
            let stays = header.last_offset() < self.to;
            if stays {
                segment.record(header, self.index_interval_bytes);
            }
            stays
        })?;
        segment.summary.last_write_ms = self.summary.last_write_ms;
        segment.indexes_unsynced = true;

        let end = segment.summary.end;
        let stored_aborts = self.unwritten_entries.all_aborts(disk, &self.dir);
        if let Some((aborts, in_file)) = &stored_aborts {
            segment.set_aborts(&aborts[..aborts.partition_point(|entry| entry.last_offset < end)], *in_file);
        }
        // What stays may end before a gap, and the replay must know that a marker may have been there.
        self.earlier.push(Summary { has_gaps: self.summary.has_gaps, ..segment.summary });
        let Self { dir, earlier, unwritten_snapshots, mut producers, .. } = self;
        let history = History { disk, dir: &dir, segments: &earlier, unwritten_snapshots: &unwritten_snapshots };
        if stored_aborts.is_none() || !producers.endings.can_undo_from(end) {
            let (replayed, aborts) = history.replay()?;
            if stored_aborts.is_none() {
                segment.set_aborts(&aborts, 0);
            }
            return Ok(Kept { segment, producers: producers.replace_by_replayed(replayed, end) });
        }
        let mut sought = producers.cut_at(end);
        reader.look_back(&entries, segment.summary.size, &mut producers, &mut sought)?;
        // With no sound snapshot, their batches stay unknown, as if they had expired.
        if !sought.is_empty()
            && let Some(snapshot) = history.snapshot(&segment.summary)?
        {
            sought.retain(|id| !producers.adopt(&snapshot, *id));
        }
        Ok(Kept { segment, producers: producers.finish_cut() })
    }

    /// The segment as it was after the last indexed batch that stays, and its offset entries. `None` if the indexes
    /// cannot tell, as they know nothing of gaps or tombstones.
    fn up_to_last_entry(&self, reader: &Reader<'_>) -> Option<(Segment, Vec<OffsetEntry>)> {
        let whole = self.summary;
        let can_tell = !self.distrust_indexes && !whole.has_gaps && whole.delete_horizon_ms == i64::MAX;
        let unwritten = can_tell.then_some(&self.unwritten_entries)?;
        let (mut offsets, mut times) = unwritten.all_entries(reader.disk, &self.dir)?;
        offsets.truncate(offsets.partition_point(|entry| whole.base + i64::from(entry.relative_offset) < self.to));
        let last = *offsets.last()?;
        let header = reader.batch_of(last)?;
        // Each offset entry comes with a time entry for the largest timestamp so far, unless there is one already.
        times.truncate(times.partition_point(|entry| entry.relative_offset <= last.relative_offset));
        let latest: TimeEntry = times.last().copied().unwrap_or(Segment::empty(whole.base).summary.latest);
        if latest.timestamp > whole.latest.timestamp || latest.timestamp < header.max_timestamp {
            return None;
        }
        let position = BytePosition(last.position.into());
        let summary = Summary {
            end: header.last_offset() + 1,
            size: position + header.size,
            latest,
            last_indexed_position: position,
            last_indexed_timestamp: latest.timestamp,
            ..whole
        };
        let [offsets_in_file, times_in_file] = unwritten.entries_in_files();
        let (offset_index, time_index) = (Index::of(&offsets, offsets_in_file), Index::of(&times, times_in_file));
        Some((Segment { summary, offsets: offset_index, times: time_index, ..Segment::empty(whole.base) }, offsets))
    }
}

struct Reader<'a> {
    disk: &'a Disk,
    path: &'a Path,
    file: &'a File,
    summary: Summary,
}

impl Reader<'_> {
    /// The batch that an entry names, if the two agree.
    fn batch_of(&self, entry: OffsetEntry) -> Option<BatchHeader> {
        let position = BytePosition(entry.position.into());
        let header = BatchHeader::parse(&self.disk.read_exact(self.file, position, BatchHeader::SIZE).ok()?).ok()?;
        let is_named = header.last_offset() == self.summary.base + i64::from(entry.relative_offset);
        (is_named && position + header.size <= self.summary.size).then_some(header)
    }

    /// Shows `visit` the batches that follow `so_far`, up to `limit` or until it says false.
    fn read_on(
        &self,
        mut so_far: Summary,
        limit: BytePosition,
        mut visit: impl FnMut(&BatchHeader) -> bool,
    ) -> Result<(), LogError> {
        let scan = Scan::new(self.disk, self.path, self.file, limit, self.summary.gaps_below());
        let mut scan = scan.reading_ahead(READ_AHEAD_BYTES);
        loop {
            match scan.next(&so_far, LeaderEpoch::NONE)? {
                Next::Batch(header) if visit(&header) => {
                    (so_far.size, so_far.end) = (so_far.size + header.size, header.last_offset() + 1);
                }
                Next::Batch(_) | Next::End => return Ok(()),
                Next::Invalid(reason) => return Err(LogError::damaged(self.path, reason)),
            }
        }
    }

    /// Finds the last batches below `end` of the `sought` producers, and strikes those off.
    fn look_back(
        &self,
        mut entries: &[OffsetEntry],
        mut end: BytePosition,
        producers: &mut Producers,
        sought: &mut Vec<ProducerId>,
    ) -> Result<(), LogError> {
        let mut stride = FIRST_LOOK_BACK_ENTRIES;
        while !sought.is_empty() && end.0 > 0 {
            entries = &entries[..entries.len().saturating_sub(stride)];
            let start = entries.last().and_then(|entry| {
                let position = BytePosition(entry.position.into());
                Some((self.batch_of(*entry).filter(|_| position < end)?.base_offset, position))
            });
            let (offset, position) = start.unwrap_or((self.summary.base, BytePosition(0)));
            let found = self.producers_within(offset, position..end)?;
            sought.retain(|id| !producers.adopt(&found, *id));
            (end, stride) = (position, stride * 2);
        }
        Ok(())
    }

    /// What the batches in `range` alone, less the markers, say of their producers. The first has the offset `first`.
    fn producers_within(&self, first: Offset, range: Range<BytePosition>) -> Result<Producers, LogError> {
        let mut producers = Producers::default();
        self.read_on(Summary { end: first, size: range.start, ..self.summary }, range.end, |header| {
            if !header.is_control() {
                producers.record(header, None, self.summary.last_write_ms);
            }
            true
        })?;
        Ok(producers)
    }
}
