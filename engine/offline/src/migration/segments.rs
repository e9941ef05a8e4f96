//! Reads one partition's segments, and plans what makes them a log that `ringmill-log` opens whole.
//!
//! That crate takes a gap between two segments for a torn tail, and Kafka's cleaner leaves such gaps. Each gets a
//! segment of its own, with one batch that spans it and has no record.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use ringmill_rt::{Disk, OpenMode};
use ringmill_wire::batch::{BatchHeader, StoredBatch};
use ringmill_wire::{LeaderEpoch, Offset, ProducerId};

use super::batches::{BatchFile, Next, named_offset};
use super::directories::list;
use super::error::{MigrationError, Refusal, failed};

/// Ringmill's, so a log that has one has been opened by it.
const RECOVERY_POINT: &str = "recovery-point";
/// An index entry holds an offset within its segment, and a position, in this much.
const INDEX_RANGE: i64 = i32::MAX as i64;

/// What Kafka's checkpoints say of a log.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub(super) start: Offset,
    /// A flaw below this is damage, and one from here on is a torn tail.
    pub(super) synced_end: Offset,
}

/// A change to a file of the log. Each is durable before the next, and leaves files from which the rest follow again.
enum Step {
    Remove(String),
    Rename(String, String),
    Cut(String, u64),
    Write(String, Vec<u8>),
}

/// The files of a log, before they are read.
pub(super) struct Files {
    dir: PathBuf,
    /// By base offset, a swap before the segment that it replaces.
    segments: Vec<SegmentFile>,
    steps: Vec<Step>,
    /// Ringmill's own files.
    pub(super) own: Vec<PathBuf>,
}

struct SegmentFile {
    base: Offset,
    name: String,
    is_swap: bool,
    bytes: u64,
}

/// A log as it will be.
pub(super) struct Segments {
    pub(super) start: Offset,
    pub(super) end: Offset,
    pub(super) last_epoch: LeaderEpoch,
    pub(super) bytes: u64,
    pub(super) torn_bytes: u64,
    steps: Vec<Step>,
}

impl Files {
    /// A compaction writes `.cleaned` files, and then renames each to `.swap`, from the last to the first. So a swap
    /// counts only if it lies below every `.cleaned`. Opening the log removes those, and the `.deleted` ones.
    pub(super) fn list(disk: &Disk, dir: &Path) -> Result<Self, MigrationError> {
        let entries = list(disk, dir)?;
        let named = entries.iter().filter(|entry| !entry.is_dir).filter_map(|entry| {
            let name = entry.name.to_str()?;
            named_offset(name).map(|(base, suffix)| (base, suffix, name, entry.length))
        });
        let unfinished = named.clone().filter(|file| file.1.ends_with(".cleaned")).map(|file| file.0).min();
        let mut files = Self { dir: dir.to_owned(), segments: Vec::new(), steps: Vec::new(), own: Vec::new() };
        for (base, suffix, name, bytes) in named {
            let is_swap = suffix == ".log.swap" && unfinished.is_none_or(|first| base < first);
            if is_swap || suffix == ".log" {
                files.segments.push(SegmentFile { base, name: name.to_owned(), is_swap, bytes });
            } else if suffix.ends_with(".swap") {
                files.steps.push(Step::Remove(name.to_owned()));
            } else if suffix == ".start" {
                files.own.push(dir.join(name));
            }
        }
        files.segments.sort_by_key(|segment| (segment.base, !segment.is_swap));
        files.own.extend(entries.iter().any(|entry| entry.name == RECOVERY_POINT).then(|| dir.join(RECOVERY_POINT)));
        Ok(files)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.bytes).sum()
    }

    pub(super) fn has_recovery_point(&self) -> bool {
        self.own.iter().any(|path| path.ends_with(RECOVERY_POINT))
    }

    /// Shows `visit` each batch that stays, and tells `advance` of each file. If the log `is_converted`, any flaw is
    /// left to its own recovery.
    pub(super) fn survey(
        self,
        disk: &Disk,
        bounds: Bounds,
        is_converted: bool,
        mut visit: impl FnMut(StoredBatch<'_>) -> Result<(), Refusal>,
        advance: impl Fn(u64),
    ) -> Result<Segments, MigrationError> {
        let first = self.segments.first().map_or(bounds.start, |segment| segment.base);
        let start = bounds.start.max(first);
        let log =
            Segments { start, end: first, last_epoch: LeaderEpoch::NONE, bytes: 0, torn_bytes: 0, steps: self.steps };
        let mut walk = Walk { log, bounds, is_converted, gaps: Vec::new(), first_epoch: None, last_has_gaps: false };
        let mut rest = &self.segments[..];
        while let Some(segment) = rest.split_off_first() {
            let torn_at = walk.read(disk, &self.dir.join(&segment.name), segment.base, &mut visit)?;
            advance(segment.bytes);
            if segment.is_swap {
                let is_replaced = |old: &&SegmentFile| old.base == segment.base || old.base < walk.log.end;
                for old in rest.split_off(..rest.iter().take_while(is_replaced).count()).unwrap_or_default() {
                    walk.log.steps.push(Step::Remove(old.name.clone()));
                    advance(old.bytes);
                }
                walk.log.steps.push(Step::Rename(segment.name.clone(), segment_name(segment.base)));
            }
            let Some(length) = torn_at else { continue };
            // Unless only padding is cut, what follows lies beyond a hole.
            if rest.first().is_none_or(|next| next.base != walk.log.end) {
                walk.log.steps.extend(rest.iter().rev().map(|later| Step::Remove(later.name.clone())));
                let beyond = std::mem::take(&mut rest).iter().map(|later| later.bytes).sum();
                walk.log.torn_bytes += beyond;
                advance(beyond);
            }
            walk.log.torn_bytes += segment.bytes - length;
            walk.log.steps.push(Step::Cut(segment_name(segment.base), length));
        }
        Ok(walk.finish(first, self.segments.is_empty()))
    }
}

struct Walk {
    log: Segments,
    bounds: Bounds,
    is_converted: bool,
    /// From where to where, and the epoch of the batch before.
    gaps: Vec<(Offset, Offset, Option<LeaderEpoch>)>,
    first_epoch: Option<LeaderEpoch>,
    last_has_gaps: bool,
}

impl Walk {
    /// Returns where the segment's torn tail starts, if it has one.
    fn read(
        &mut self,
        disk: &Disk,
        path: &Path,
        base: Offset,
        visit: &mut impl FnMut(StoredBatch<'_>) -> Result<(), Refusal>,
    ) -> Result<Option<u64>, MigrationError> {
        let damaged = |how: &dyn Display| Err(Refusal::damaged(path, how).into());
        if base < self.log.end {
            return damaged(&format_args!("the segment before it reaches offset {}", self.log.end));
        }
        self.skip_to(base);
        let mut file = BatchFile::open(disk, path)?;
        loop {
            let position = file.position;
            let batch = match file.next()? {
                Next::Batch(batch) => batch,
                Next::End => return Ok(None),
                _ if self.is_converted => return Ok(Some(position)),
                Next::Flaw(_) if self.log.end >= self.bounds.synced_end => return Ok(Some(position)),
                Next::Flaw(flaw) => return damaged(&flaw),
                Next::OldFormat => return Err(old_format(path).into()),
            };
            match self.disorder(&batch.header, base, position) {
                Some(_) if self.is_converted => return Ok(Some(position)),
                Some(disorder) => return damaged(&format_args!("at byte {position}, {disorder}")),
                None => {}
            }
            self.last_has_gaps |= batch.header.base_offset != self.log.end;
            self.first_epoch.get_or_insert(batch.header.leader_epoch);
            (self.log.end, self.log.last_epoch) = (batch.header.last_offset() + 1, batch.header.leader_epoch);
            self.log.bytes += batch.header.size as u64;
            if self.log.end > self.log.start {
                visit(batch)?;
            }
        }
    }

    fn skip_to(&mut self, base: Offset) {
        // The segments before the one that holds the start are dropped unread.
        if base > self.log.end.max(self.log.start) {
            let (from, epoch) = (self.log.end, self.first_epoch.map(|_| self.log.last_epoch));
            self.gaps.push((from, base, epoch));
        }
        (self.log.end, self.last_has_gaps) = (base, false);
    }

    /// A checksum covers none of this.
    fn disorder(&self, header: &BatchHeader, base: Offset, position: u64) -> Option<&'static str> {
        if header.base_offset < self.log.end || header.last_offset() < header.base_offset {
            Some("the offsets fall")
        } else if header.last_offset() - base > INDEX_RANGE || position > INDEX_RANGE as u64 {
            Some("the batch does not fit the segment")
        } else {
            (header.leader_epoch < self.log.last_epoch).then_some("the leader epoch falls")
        }
    }

    fn finish(mut self, first: Offset, has_no_segment: bool) -> Segments {
        let log = &mut self.log;
        // The last segment may have no gap. And offsets that a crash took after they were deleted are not used again.
        if self.last_has_gaps || log.start > log.end || has_no_segment {
            log.end = log.end.max(log.start);
            log.steps.push(Step::Write(segment_name(log.end), Vec::new()));
        }
        for (mut from, to, epoch) in self.gaps {
            let epoch = epoch.or(self.first_epoch).unwrap_or_default();
            log.last_epoch = log.last_epoch.max(epoch);
            while from < to {
                let count = (to - from).min(INDEX_RANGE);
                log.steps.push(Step::Write(segment_name(from), spanning_batch(from, count, epoch)));
                from = from + count;
            }
        }
        if log.start > first {
            log.steps.push(Step::Write(format!("{:020}.start", log.start.0), Vec::new()));
        }
        if self.is_converted {
            log.steps.clear();
        }
        self.log
    }
}

impl Segments {
    pub(super) fn prepare(&self, disk: &Disk, dir: &Path) -> Result<(), MigrationError> {
        let sync = || disk.sync_dir(dir).map_err(failed("sync", dir));
        for step in &self.steps {
            // Before each, as the last may be the unsynced work of a run that was killed.
            sync()?;
            let (Step::Remove(name) | Step::Rename(name, _) | Step::Cut(name, _) | Step::Write(name, _)) = step;
            let path = dir.join(name);
            match step {
                Step::Remove(_) => disk.remove_file(&path).map_err(failed("remove", &path)),
                Step::Rename(_, to) => disk.rename(&path, &dir.join(to)).map_err(failed("rename", &path)),
                Step::Cut(_, length) => cut(disk, &path, *length).map_err(failed("truncate", &path)),
                Step::Write(_, bytes) => disk.replace_file(&path, bytes).map_err(failed("write", &path)),
            }?;
        }
        sync()
    }
}

fn cut(disk: &Disk, path: &Path, length: u64) -> std::io::Result<()> {
    let file = disk.open(path, OpenMode::Write)?;
    disk.truncate(&file, length)?;
    disk.sync(&file)
}

fn segment_name(base: Offset) -> String {
    format!("{:020}.log", base.0)
}

/// What compaction leaves of a batch that has lost every record.
fn spanning_batch(base_offset: Offset, count: i64, leader_epoch: LeaderEpoch) -> Vec<u8> {
    let mut bytes = vec![0; BatchHeader::SIZE];
    let mut header = BatchHeader {
        base_offset,
        size: BatchHeader::SIZE,
        leader_epoch,
        crc: 0,
        attributes: 0,
        last_offset_delta: (count - 1) as i32,
        base_timestamp: -1,
        max_timestamp: -1,
        producer_id: ProducerId::NONE,
        producer_epoch: -1,
        base_sequence: -1,
        record_count: 0,
    };
    header.seal(&mut bytes);
    bytes
}

fn old_format(path: &Path) -> Refusal {
    Refusal::new(
        format_args!("{} holds messages in a format from before Kafka 0.11", path.display()),
        "let old messages expire, delete them with kafka-delete-records.sh, or copy their topic to a new one",
    )
}
