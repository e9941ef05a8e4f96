//! Makes one segment of what stays of a run of them.

use std::io;
use std::path::Path;

use ringmill_rt::{BytePosition, Disk, File, OpenMode};
use ringmill_wire::Offset;
use ringmill_wire::batch::{BatchHeader, Retainer};

use super::sieve::{Sieve, Unended};
use super::{Aborts, Pass, Source, Tombstones};
use crate::LogError;
use crate::error::IoContext;
use crate::format::{FileKind, Swap};
use crate::segment::Segment;

/// The output is synced this often, so that no one sync keeps a stop waiting.
const SYNC_INTERVAL_BYTES: usize = 16 << 20;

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
    unended: Unended,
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
        pass: &Pass,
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
            unended: pass.unended.clone(),
            index_interval_bytes,
            is_probing,
            output,
            file: None,
            synced,
        }
    }

    /// The source that the next step reads.
    pub(crate) fn source(&self) -> &Source {
        &self.sources[self.exhausted]
    }

    /// Goes on for about `step_bytes`. Also returns how many bytes it read and wrote.
    pub(crate) fn step(
        mut self: Box<Self>,
        disk: &Disk,
        dir: &Path,
        pass: &mut Pass,
        aborts: &Aborts,
        tombstones: Tombstones,
        step_bytes: usize,
    ) -> Result<(Progress, u64), LogError> {
        let first = self.sources[0].summary;
        let may_lose = !pass.keys.is_empty() || first.has_transactions || first.delete_horizon_ms <= tombstones.now_ms;
        if self.is_probing && !may_lose {
            return Ok((Progress::Needless, 0));
        }
        let (was_probing, position, mut kept) = (self.is_probing, self.output.summary.size, Vec::new());
        let sieve = Sieve { keys: &pass.keys, mapped_below: pass.mapped_below, aborts, tombstones };
        let read = self.filter(disk, dir, &sieve, &mut pass.retainer, step_bytes, &mut kept)?;
        let moved = read + kept.len() as u64;
        if was_probing && !self.is_probing {
            self.sources[0].rewind();
            self.unended.clone_from(&pass.unended);
        } else if self.sources[self.exhausted].is_exhausted() {
            self.exhausted += 1;
        }
        let is_finished = self.exhausted == self.sources.len();
        if is_finished {
            pass.unended = std::mem::take(&mut self.unended);
        }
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
        sieve: &Sieve<'_>,
        retainer: &mut Retainer,
        step_bytes: usize,
        kept: &mut Vec<u8>,
    ) -> Result<u64, LogError> {
        let Self {
            swap, sources, exhausted, last_of_producers, unended, index_interval_bytes, is_probing, output, ..
        } = self;
        sources[*exhausted].read_on(disk, dir, step_bytes, sieve.aborts.below, retainer, |retainer, header, batch| {
            let filtered = sieve.filter(retainer, header, batch, unended).map_err(|error| error.to_string())?;
            let (header, bytes): (&BatchHeader, &[u8]) =
                filtered.as_ref().map_or((header, batch), |(header, bytes)| (header, bytes));
            let ends_something = header.is_control() && unended.remove(&header.producer_id);
            // The last batch carries a consumer on to the next segment, and a producer's holds its epoch and sequence.
            let is_needed = header.record_count > 0
                || ends_something
                || header.last_offset() + 1 == swap.end
                || last_of_producers.binary_search(&header.base_offset).is_ok();
            if is_needed && header.is_transactional() && !header.is_control() {
                unended.insert(header.producer_id);
            }
            if *is_probing {
                *is_probing = is_needed && filtered.is_none();
                return Ok(*is_probing);
            }
            if is_needed {
                output.record(header, *index_interval_bytes);
                kept.extend_from_slice(bytes);
            }
            if header.is_control() && header.record_count > 0 {
                sieve.aborts.of(header).into_iter().for_each(|entry| output.record_abort(entry));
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
