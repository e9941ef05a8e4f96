//! Makes one segment of what stays of a run of them.

use std::io;
use std::path::Path;

use ringmill_rt::{BytePosition, Disk, File, OpenMode};
use ringmill_wire::Offset;
use ringmill_wire::batch::{BatchHeader, Record};

use super::{Pass, Source};
use crate::LogError;
use crate::error::IoContext;
use crate::format::{FileKind, Swap};
use crate::segment::Segment;

/// The output is synced this often, so that no one sync keeps a stop waiting.
const SYNC_INTERVAL_BYTES: usize = 16 << 20;

/// What tombstones are judged by.
#[derive(Clone, Copy)]
pub(crate) struct Tombstones {
    pub(crate) now_ms: i64,
    /// The horizon of those that have none yet.
    pub(crate) delete_horizon_ms: i64,
    /// None goes at this offset or past it.
    pub(crate) clean_limit: Offset,
}

/// Where a rewrite stands after a step.
pub(crate) enum Progress {
    Unfinished(Box<Rewrite>),
    /// The run is one segment, and all of it stays as it is.
    Needless,
    /// The staged files are whole and synced.
    Staged(Segment),
}

pub(crate) struct Rewrite {
    pub(crate) swap: Swap,
    pub(crate) sources: Vec<Source>,
    /// How many sources have been read to their ends.
    exhausted: usize,
    /// The base offsets of the batches that are their producers' last, in order.
    last_of_producers: Vec<Offset>,
    index_interval_bytes: u32,
    /// A lone segment is first only read, up to its first change, as it may have none.
    is_probing: bool,
    output: Segment,
    file: Option<File>,
    synced: BytePosition,
}

impl Rewrite {
    pub(crate) fn new(
        tag: u64,
        sources: Vec<Source>,
        last_of_producers: Vec<Offset>,
        index_interval_bytes: u32,
    ) -> Self {
        let swap = Swap { tag, base: sources[0].summary.base, end: sources[sources.len() - 1].summary.end };
        let mut output = Segment::empty(swap.base);
        output.summary.last_write_ms =
            sources.iter().map(|source| source.summary.last_write_ms).fold(i64::MIN, i64::max);
        let (is_probing, synced) = (sources.len() == 1, BytePosition(0));
        Self {
            swap,
            sources,
            exhausted: 0,
            last_of_producers,
            index_interval_bytes,
            is_probing,
            output,
            file: None,
            synced,
        }
    }

    /// Goes on for about `step_bytes`. Also returns how many bytes it read and wrote.
    pub(crate) fn step(
        mut self: Box<Self>,
        disk: &Disk,
        dir: &Path,
        pass: &mut Pass,
        tombstones: Tombstones,
        step_bytes: usize,
    ) -> Result<(Progress, u64), LogError> {
        if self.is_probing && pass.keys.is_empty() && self.sources[0].summary.delete_horizon_ms > tombstones.now_ms {
            return Ok((Progress::Needless, 0));
        }
        let (was_probing, position, mut kept) = (self.is_probing, self.output.summary.size, Vec::new());
        let read = self.filter(disk, dir, pass, tombstones, step_bytes, &mut kept)?;
        let moved = read + kept.len() as u64;
        if was_probing && !self.is_probing {
            self.sources[0].rewind();
        } else if self.sources[self.exhausted].is_exhausted() {
            self.exhausted += 1;
        }
        let is_finished = self.exhausted == self.sources.len();
        if !was_probing {
            self.write(disk, dir, position, &kept, is_finished)?;
        }
        let progress = match (is_finished, was_probing) {
            (false, _) => Progress::Unfinished(self),
            (true, true) => Progress::Needless,
            (true, false) => Progress::Staged(self.write_indexes(disk, dir)?),
        };
        Ok((progress, moved))
    }

    /// Adds the batches that stay to `kept`, and returns how many bytes it read.
    fn filter(
        &mut self,
        disk: &Disk,
        dir: &Path,
        pass: &mut Pass,
        tombstones: Tombstones,
        step_bytes: usize,
        kept: &mut Vec<u8>,
    ) -> Result<u64, LogError> {
        let Pass { keys, mapped_below, retainer, .. } = pass;
        let Self { swap, sources, exhausted, last_of_producers, index_interval_bytes, is_probing, output, .. } = self;
        sources[*exhausted].read_on(disk, dir, step_bytes, retainer, |retainer, header, batch| {
            // A tombstone's time starts only once every older record of its key is gone, or goes in this pass.
            let is_mapped = header.last_offset() < *mapped_below;
            let has_expired = is_mapped
                && header.last_offset() < tombstones.clean_limit
                && header.delete_horizon().is_some_and(|at| at <= tombstones.now_ms);
            let stays = |record: &Record<'_>| {
                let is_newest = record.key.is_some_and(|key| !keys.supersedes(key, record.offset));
                record.offset >= *mapped_below || (is_newest && !(has_expired && record.value.is_none()))
            };
            let filtered = if header.is_control() || header.base_offset >= *mapped_below {
                None
            } else {
                let horizon = is_mapped.then_some(tombstones.delete_horizon_ms);
                retainer.retain(batch, horizon, stays).map_err(|error| error.to_string())?
            };
            let (header, bytes): (&BatchHeader, &[u8]) =
                filtered.as_ref().map_or((header, batch), |(header, bytes)| (header, bytes));
            // The last batch carries a consumer on to the next segment, and a producer's holds its sequence number.
            let is_needed = header.record_count > 0
                || header.last_offset() + 1 == swap.end
                || last_of_producers.binary_search(&header.base_offset).is_ok();
            if *is_probing {
                *is_probing = is_needed && filtered.is_none();
                return Ok(*is_probing);
            }
            if is_needed {
                output.record(header, *index_interval_bytes);
                kept.extend_from_slice(bytes);
            }
            Ok(true)
        })
    }

    fn write(
        &mut self,
        disk: &Disk,
        dir: &Path,
        position: BytePosition,
        bytes: &[u8],
        is_last: bool,
    ) -> Result<(), LogError> {
        let (path, size) = (self.swap.staged_path(dir, FileKind::Log), self.output.summary.size);
        // Delete horizons lengthen records, and an index entry holds a position of 31 bits.
        if size.0 > i32::MAX as u64 {
            return Err(LogError::io("write", path, io::ErrorKind::FileTooLarge.into()));
        }
        let file = match &mut self.file {
            Some(file) => file,
            unopened => unopened.insert(disk.open(&path, OpenMode::Create).during("create", &path)?),
        };
        disk.write_all(file, position, bytes).during("write", &path)?;
        if is_last || size - self.synced >= SYNC_INTERVAL_BYTES {
            disk.sync(file).during("sync", &path)?;
            self.synced = size;
        }
        Ok(())
    }

    fn write_indexes(self, disk: &Disk, dir: &Path) -> Result<Segment, LogError> {
        let mut segment = self.output;
        assert_eq!(segment.summary.end, self.swap.end, "compaction keeps the last batch");
        segment.index_latest_timestamp();
        let spill = segment.spill();
        spill.write_to(disk, |kind| self.swap.staged_path(dir, kind), true)?;
        segment.spilled(&spill);
        segment.indexes_unsynced = false;
        Ok(segment)
    }
}
