//! What is known of one segment, and Kafka's rules for indexing it and for rolling it.

use std::path::{Path, PathBuf};

use ringmill_rt::{BytePosition, Disk, File, OpenMode};
use ringmill_wire::Offset;
use ringmill_wire::batch::BatchHeader;

use crate::error::{IoContext, SYNC};
use crate::format::FileKind;
use crate::index::{AbortDigest, AbortedEntry, Index, IndexEntry, OffsetEntry, Spill, TimeEntry};
use crate::{LogConfig, LogError};

/// The timestamp of a record that has none.
pub(crate) const NO_TIMESTAMP: i64 = -1;

/// All that a segment's batches imply, apart from the index entries themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Summary {
    pub(crate) base: Offset,
    /// The offset after the last record.
    pub(crate) end: Offset,
    pub(crate) size: BytePosition,
    /// The largest timestamp of the first batch, which the segment's age counts from.
    pub(crate) first_timestamp: i64,
    pub(crate) latest: TimeEntry,
    pub(crate) last_indexed_position: BytePosition,
    pub(crate) last_indexed_timestamp: i64,
    /// Whether compaction has removed whole batches. It never removes the last, so the next segment starts at `end`.
    pub(crate) has_gaps: bool,
    /// Whether it may hold a transactional batch or a marker.
    pub(crate) has_transactions: bool,
    /// When the first of its tombstones and markers may go, or `i64::MAX`.
    pub(crate) delete_horizon_ms: i64,
    /// By the broker's clock. Compaction does not count as a write.
    pub(crate) last_write_ms: i64,
}

impl Summary {
    /// The time of its newest record. As in Kafka, the last write stands in if no record has one.
    pub(crate) fn newest_ms(&self) -> i64 {
        if self.latest.timestamp >= 0 { self.latest.timestamp } else { self.last_write_ms }
    }

    /// The time of its first batch, with the same stand-in.
    pub(crate) fn first_ms(&self) -> i64 {
        if self.first_timestamp >= 0 { self.first_timestamp } else { self.last_write_ms }
    }

    /// A batch may follow a gap only if it ends below this.
    pub(crate) fn gaps_below(&self) -> Offset {
        if self.has_gaps { self.end } else { self.base }
    }

    /// Gives back what was preallocated past the segment's end.
    pub(crate) fn release_unused_space(&self, disk: &Disk, dir: &Path) -> Result<(), LogError> {
        let path = FileKind::Log.path(dir, self.base);
        disk.open(&path, OpenMode::Write).and_then(|file| disk.truncate(&file, self.size.0)).during("truncate", &path)
    }
}

#[derive(Debug)]
pub(crate) struct Segment {
    pub(crate) summary: Summary,
    pub(crate) offsets: Index<OffsetEntry>,
    pub(crate) times: Index<TimeEntry>,
    pub(crate) aborted: Index<AbortedEntry>,
    pub(crate) abort_digest: AbortDigest,
    /// Whether the index files have changed since they were last synced.
    pub(crate) indexes_unsynced: bool,
}

impl Segment {
    pub(crate) fn empty(base: Offset) -> Self {
        let summary = Summary {
            base,
            end: base,
            size: BytePosition(0),
            first_timestamp: NO_TIMESTAMP,
            latest: TimeEntry { timestamp: NO_TIMESTAMP, relative_offset: 0 },
            last_indexed_position: BytePosition(0),
            last_indexed_timestamp: NO_TIMESTAMP,
            has_gaps: false,
            has_transactions: false,
            delete_horizon_ms: i64::MAX,
            last_write_ms: NO_TIMESTAMP,
        };
        Self::stored(summary, [0; 3], AbortDigest::default())
    }

    /// A segment whose index files hold these numbers of entries.
    pub(crate) fn stored(summary: Summary, [offsets, times, aborts]: [u32; 3], abort_digest: AbortDigest) -> Self {
        Self {
            summary,
            offsets: Index::with_entries_in_file(offsets),
            times: Index::with_entries_in_file(times),
            aborted: Index::with_entries_in_file(aborts),
            abort_digest,
            indexes_unsynced: false,
        }
    }

    /// Creates the files of an empty segment, and returns its `.log`. Their names are not durable yet.
    pub(crate) fn create_files(disk: &Disk, dir: &Path, base: Offset, config: &LogConfig) -> Result<File, LogError> {
        let create = |kind: FileKind| {
            let path = kind.path(dir, base);
            disk.open(&path, OpenMode::Create).during("create", &path)
        };
        create(FileKind::Index)?;
        create(FileKind::TimeIndex)?;
        let log = create(FileKind::Log)?;
        if config.preallocate {
            disk.preallocate(&log, config.max_segment_bytes()).during("preallocate", &FileKind::Log.path(dir, base))?;
        }
        Ok(log)
    }

    /// Takes in the batch that was written at the segment's end, live, on recovery or by compaction.
    pub(crate) fn record(&mut self, header: &BatchHeader, index_interval_bytes: u32) {
        let summary = &mut self.summary;
        let position = summary.size;
        let relative_offset = (header.last_offset() - summary.base) as u32;
        if position.0 == 0 {
            summary.first_timestamp = header.max_timestamp;
        }
        // An emptied batch keeps the timestamp of a record that is gone.
        if header.max_timestamp > summary.latest.timestamp && header.record_count > 0 {
            summary.latest = TimeEntry { timestamp: header.max_timestamp, relative_offset };
        }
        summary.has_gaps |= header.base_offset != summary.end;
        summary.has_transactions |= header.is_transactional();
        summary.delete_horizon_ms = summary.delete_horizon_ms.min(header.delete_horizon().unwrap_or(i64::MAX));
        summary.size = position + header.size;
        summary.end = header.last_offset() + 1;
        if position - summary.last_indexed_position > index_interval_bytes as usize {
            summary.last_indexed_position = position;
            self.offsets.push(OffsetEntry { relative_offset, position: position.0 as u32 });
            self.indexes_unsynced = true;
            self.index_latest_timestamp();
        }
    }

    /// Takes in a transaction whose marker has been recorded.
    pub(crate) fn record_abort(&mut self, entry: AbortedEntry) {
        self.aborted.push(entry);
        self.abort_digest = self.abort_digest.extended(&[entry]);
        self.indexes_unsynced = true;
    }

    /// Gives it a transaction index whose file holds the first `in_file` of `entries`.
    pub(crate) fn set_aborts(&mut self, entries: &[AbortedEntry], in_file: usize) {
        (self.aborted, self.abort_digest) = (Index::of(entries, in_file), AbortDigest::default().extended(entries));
    }

    /// Also done when the segment is rolled or closed, so that its time index ends with its largest timestamp.
    pub(crate) fn index_latest_timestamp(&mut self) {
        if self.summary.latest.timestamp > self.summary.last_indexed_timestamp {
            self.summary.last_indexed_timestamp = self.summary.latest.timestamp;
            self.times.push(self.summary.latest);
            self.indexes_unsynced = true;
        }
    }

    pub(crate) fn spill(&self) -> IndexSpill {
        let (offsets, times, aborted) = (self.offsets.spill(), self.times.spill(), self.aborted.spill());
        IndexSpill { base: self.summary.base, offsets, times, aborted, abort_digest: self.abort_digest }
    }

    /// How many entries each index holds in memory.
    pub(crate) fn unspilled(&self) -> [usize; 3] {
        [self.offsets.tail().len(), self.times.tail().len(), self.aborted.tail().len()]
    }

    pub(crate) fn spilled(&mut self, spill: &IndexSpill) {
        self.offsets.spilled(&spill.offsets);
        self.times.spilled(&spill.times);
        self.aborted.spilled(&spill.aborted);
    }

    /// How long the index files are once they hold every entry.
    pub(crate) fn index_file_lengths(&self) -> [(FileKind, u64); 3] {
        [
            (FileKind::Index, u64::from(self.offsets.len()) * OffsetEntry::BYTES as u64),
            (FileKind::TimeIndex, u64::from(self.times.len()) * TimeEntry::BYTES as u64),
            (FileKind::TransactionIndex, u64::from(self.aborted.len()) * AbortedEntry::BYTES as u64),
        ]
    }

    pub(crate) fn fill(&self) -> Fill {
        let Summary { base, size, first_timestamp, .. } = self.summary;
        Fill { base, size, first_timestamp, offset_entries: self.offsets.len(), time_entries: self.times.len() }
    }
}

/// The indexes' entries on their way to their files.
pub(crate) struct IndexSpill {
    pub(crate) base: Offset,
    offsets: Spill,
    times: Spill,
    aborted: Spill,
    abort_digest: AbortDigest,
}

impl IndexSpill {
    /// How many entries the offset index's file holds, and the time index's.
    pub(crate) fn entries_in_files(&self) -> [usize; 2] {
        [self.offsets.entries_in_file::<OffsetEntry>(), self.times.entries_in_file::<TimeEntry>()]
    }

    /// The offset index and the time index whole, if their files are sound.
    pub(crate) fn all_entries(&self, disk: &Disk, dir: &Path) -> Option<(Vec<OffsetEntry>, Vec<TimeEntry>)> {
        Some((self.offsets.all_entries(disk, dir, self.base)?, self.times.all_entries(disk, dir, self.base)?))
    }

    /// The transaction index whole, and how many of its entries are in the file, if that is sound.
    pub(crate) fn all_aborts(&self, disk: &Disk, dir: &Path) -> Option<(Vec<AbortedEntry>, usize)> {
        let entries = self.aborted.all_entries(disk, dir, self.base)?;
        let is_sound = AbortDigest::default().extended(&entries) == self.abort_digest;
        is_sound.then(|| (entries, self.aborted.entries_in_file::<AbortedEntry>()))
    }

    fn files(&self) -> impl Iterator<Item = &Spill> {
        [&self.offsets, &self.times, &self.aborted].into_iter().filter(|spill| !spill.needs_no_file())
    }

    /// Cuts whatever the files hold where these entries belong.
    pub(crate) fn clear_place(&self, disk: &Disk, dir: &Path) -> Result<(), LogError> {
        for spill in self.files() {
            let path = spill.file.path(dir, self.base);
            let file = disk.open(&path, OpenMode::Create).during("open", &path)?;
            if disk.length(&file).during("measure", &path)? > spill.position {
                disk.truncate(&file, spill.position).during("truncate", &path)?;
            }
        }
        Ok(())
    }

    /// Swaps each file whose entries are all here for one that holds them. Below the recovery point an index is
    /// believed if its length is right, so it must not have that length before it is synced.
    pub(crate) fn replace_files(&self, disk: &Disk, dir: &Path) -> Result<(), LogError> {
        for spill in self.files().filter(|spill| spill.position == 0) {
            let path = spill.file.path(dir, self.base);
            disk.replace_file(&path, &spill.bytes).during("write", &path)?;
        }
        Ok(())
    }

    pub(crate) fn write(&self, disk: &Disk, dir: &Path, sync: bool) -> Result<(), LogError> {
        self.write_to(disk, |kind| kind.path(dir, self.base), sync)
    }

    pub(crate) fn write_to(&self, disk: &Disk, path: impl Fn(FileKind) -> PathBuf, sync: bool) -> Result<(), LogError> {
        for spill in self.files() {
            let path = path(spill.file);
            let file = disk.open(&path, OpenMode::Create).during("open", &path)?;
            disk.write_all(&file, BytePosition(spill.position), &spill.bytes).during("write", &path)?;
            if sync && spill.position + spill.bytes.len() as u64 > 0 {
                disk.sync(&file).during(SYNC, &path)?;
            }
        }
        Ok(())
    }
}

/// When the active segment is too old, by Kafka's two clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Age {
    pub(crate) limit_ms: i64,
    /// How long ago the segment was opened. It counts only where the first batch has no timestamp.
    pub(crate) open_ms: i64,
}

/// How full the active segment is, or at worst will be once the batches that wait to be written are in it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fill {
    base: Offset,
    size: BytePosition,
    first_timestamp: i64,
    offset_entries: u32,
    time_entries: u32,
}

impl Fill {
    pub(crate) fn add(&mut self, header: &BatchHeader) {
        if self.size.0 == 0 {
            self.first_timestamp = header.max_timestamp;
        }
        self.size = self.size + header.size;
        self.offset_entries += 1;
        self.time_entries += 1;
    }

    /// Whether a stamped batch must go to a new segment.
    pub(crate) fn refuses(&self, header: &BatchHeader, config: &LogConfig, age: Age) -> bool {
        let age_ms = match self.first_timestamp {
            0.. => header.max_timestamp.saturating_sub(self.first_timestamp),
            _ => age.open_ms,
        };
        let capacity = |entry_bytes: usize| config.segment_index_bytes / entry_bytes as u32;
        let is_full = (self.size + header.size).0 > config.max_segment_bytes()
            || self.offset_entries >= capacity(OffsetEntry::BYTES)
            // The last place is kept for the entry that a roll adds.
            || self.time_entries + 1 >= capacity(TimeEntry::BYTES)
            || header.last_offset() - self.base > i32::MAX.into();
        self.size.0 > 0 && (is_full || age_ms > age.limit_ms)
    }
}
