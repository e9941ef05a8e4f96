//! Checks an existing directory against its recovery point, replays what lies past it, and cuts a torn tail.

use std::path::{Path, PathBuf};

use ringmill_rt::{BytePosition, Disk, OpenMode};
use ringmill_wire::Offset;

use super::listing::Listing;
use super::scan::{Next, Scan};
use super::{Opened, Recovery, Trust, replace};
use crate::error::IoContext;
use crate::format::recovery_point::RecoveryPoint;
use crate::format::{FileKind, LEADER_EPOCH_CHECKPOINT, PARTITION_METADATA, kafka};
use crate::segment::Segment;
use crate::{LogError, LogOptions};

pub(super) fn recover(
    disk: &Disk,
    options: &LogOptions,
    listing: Listing,
    point: RecoveryPoint,
    trust: Trust,
    now_ms: i64,
) -> Result<Opened, LogError> {
    let mut recovering =
        Recovering { disk, options, listing, trust, now_ms, state: point, report: Recovery::default() };
    let durable = recovering.active().summary.end;
    if trust == Trust::Point {
        recovering.check_below_the_point()?;
    }
    recovering.replay_past_the_point()?;
    recovering.finish(durable)
}

struct Recovering<'a> {
    disk: &'a Disk,
    options: &'a LogOptions,
    listing: Listing,
    trust: Trust,
    now_ms: i64,
    state: RecoveryPoint,
    report: Recovery,
}

impl Recovering<'_> {
    fn path(&self, kind: FileKind, offset: Offset) -> PathBuf {
        kind.path(&self.options.dir, offset)
    }

    fn active(&mut self) -> &mut Segment {
        self.state.segments.last_mut().expect("a log has a segment")
    }

    fn has_segment(&self, base: Offset) -> bool {
        self.state.segments.binary_search_by_key(&base, |segment| segment.summary.base).is_ok()
    }

    /// Goes by lengths alone, and reads a segment only to give it back its indexes.
    fn check_below_the_point(&mut self) -> Result<(), LogError> {
        let active = self.active().summary;
        for summary in self.state.segments.iter().map(|segment| &segment.summary) {
            let (path, synced) = (self.path(FileKind::Log, summary.base), summary.size.0);
            match self.listing.length(FileKind::Log, summary.base) {
                None => return Err(LogError::damaged(path, format!("it is missing, and {synced} bytes were synced"))),
                Some(length) if length < synced || (length > synced && summary.base != active.base) => {
                    return Err(LogError::damaged(path, format!("it has {length} bytes, and {synced} were synced")));
                }
                Some(_) => {}
            }
        }
        let is_unknown = |&(base, length): &(Offset, u64)| length > 0 && base < active.end && !self.has_segment(base);
        if let Some((base, _)) = self.listing.all(FileKind::Log).find(is_unknown) {
            return Err(LogError::damaged(self.path(FileKind::Log, base), "it is no segment of this log"));
        }
        for place in 0..self.state.segments.len() {
            let segment = &self.state.segments[place];
            let (base, is_active) = (segment.summary.base, segment.summary.base == active.base);
            let is_whole = |(kind, expected)| {
                let length = self.listing.length(kind, base);
                length == Some(expected) || (is_active && length > Some(expected))
            };
            if !segment.index_file_lengths().into_iter().all(is_whole) {
                self.reindex(place, is_active)?;
            }
        }
        Ok(())
    }

    fn reindex(&mut self, place: usize, is_active: bool) -> Result<(), LogError> {
        let synced = self.state.segments[place].summary;
        let path = self.path(FileKind::Log, synced.base);
        let file = self.disk.open(&path, OpenMode::Read).during("open", &path)?;
        let mut scan = Scan::new(self.disk, &path, &file, synced.size);
        let mut segment = Segment::empty(synced.base);
        loop {
            match scan.next(&segment.summary)? {
                Next::Batch(header) => segment.record(&header, self.options.config.index_interval_bytes),
                Next::End => break,
                Next::Invalid(reason) => return Err(LogError::damaged(path, reason)),
            }
        }
        if !is_active {
            segment.index_latest_timestamp();
        }
        write_indexes(self.disk, &self.options.dir, &mut segment)?;
        self.state.segments[place] = segment;
        self.report.scanned_bytes += synced.size.0;
        self.report.reindexed_segments += 1;
        Ok(())
    }

    /// Each segment must start where the last one ended. What does not is beyond a hole, and is cut.
    fn replay_past_the_point(&mut self) -> Result<(), LogError> {
        loop {
            self.replay_active()?;
            let summary = self.active().summary;
            if summary.end == summary.base || self.listing.length(FileKind::Log, summary.end).is_none() {
                return Ok(());
            }
            let (disk, dir) = (self.disk, &self.options.dir);
            self.active().index_latest_timestamp();
            write_indexes(disk, dir, self.active())?;
            let snapshot = kafka::producer_snapshot(&self.state.producers);
            replace(disk, &self.path(FileKind::Snapshot, summary.end), &snapshot)?;
            self.state.segments.push(Segment::empty(summary.end));
        }
    }

    fn replay_active(&mut self) -> Result<(), LogError> {
        let start = self.active().summary;
        let length = BytePosition(self.listing.length(FileKind::Log, start.base).unwrap_or(0));
        if length == start.size {
            return Ok(());
        }
        let path = self.path(FileKind::Log, start.base);
        let file = self.disk.open(&path, OpenMode::Write).during("open", &path)?;
        // After a failed sync the page cache shows bytes that the disk lacks.
        self.disk.drop_cache(&file, start.size).during("drop the cache of", &path)?;
        let mut scan = Scan::new(self.disk, &path, &file, length);
        let interval = self.options.config.index_interval_bytes;
        let reason = loop {
            let so_far = self.active().summary;
            match scan.next(&so_far)? {
                Next::Batch(header) if header.leader_epoch < self.state.epochs.latest() => {
                    break format!("at byte {}, the leader epoch falls to {}", so_far.size, header.leader_epoch);
                }
                Next::Batch(header) => {
                    self.active().record(&header, interval);
                    self.state.epochs.begin(header.leader_epoch, header.base_offset);
                    self.state.producers.record(&header, self.now_ms);
                    self.report.scanned_bytes += header.size as u64;
                }
                Next::End => return Ok(()),
                Next::Invalid(reason) => break reason,
            }
        };
        if self.trust == Trust::Unreadable {
            return Err(LogError::damaged(path, reason));
        }
        let kept = self.active().summary.size;
        tracing::warn!("cutting a torn tail of {} bytes from {}: {reason}", length - kept, path.display());
        // In place, as no byte of this file has been served by this process. The cut must be durable before anything
        // is written after it.
        self.disk.truncate(&file, kept.0).and_then(|()| self.disk.sync(&file)).during("truncate", &path)?;
        self.report.cut_bytes += (length - kept) as u64;
        Ok(())
    }

    fn finish(mut self, durable: Offset) -> Result<Opened, LogError> {
        let (disk, options) = (self.disk, self.options);
        let (stored, given) = (self.state.epochs.latest(), options.leader_epoch);
        if stored > given {
            return Err(LogError::EpochFell { path: options.dir.clone(), stored, given });
        }
        let closing_snapshot = self.remove_leftovers()?;

        let active = self.state.segments.last_mut().expect("a log has a segment");
        let is_exact = |(kind, length)| self.listing.length(kind, active.summary.base) == Some(length);
        if active.indexes_unsynced || !active.index_file_lengths().into_iter().all(is_exact) {
            write_indexes(disk, &options.dir, active)?;
        }
        if !self.listing.has(PARTITION_METADATA) {
            replace(disk, &options.dir.join(PARTITION_METADATA), &kafka::partition_metadata(options.topic))?;
        }
        let needs_checkpoint = self.report != Recovery::default()
            || self.trust == Trust::Unreadable
            || !self.listing.has(LEADER_EPOCH_CHECKPOINT);
        let RecoveryPoint { segments, epochs, producers } = self.state;
        Ok(Opened { segments, epochs, producers, durable, closing_snapshot, needs_checkpoint, report: self.report })
    }

    /// Removes the files that belong to no segment of the recovered log. Returns the snapshot of the last close.
    fn remove_leftovers(&mut self) -> Result<Option<Offset>, LogError> {
        let end = self.active().summary.end;
        let mut leftovers: Vec<_> =
            self.listing.unfinished_snapshots().map(|name| self.options.dir.join(name)).collect();
        for kind in [FileKind::Log, FileKind::Index, FileKind::TimeIndex] {
            for (base, length) in
                self.listing.all(kind).filter(|(base, _)| !self.has_segment(*base)).collect::<Vec<_>>()
            {
                let path = self.path(kind, base);
                if kind == FileKind::Log && length > 0 {
                    if self.trust == Trust::Unreadable {
                        return Err(LogError::damaged(path, format!("the segment before it ends at offset {end}")));
                    }
                    tracing::warn!("removing {}, which lies beyond a torn tail at offset {end}", path.display());
                    self.report.cut_bytes += length;
                }
                leftovers.push(path);
            }
        }
        let unrolled =
            self.listing.all(FileKind::Snapshot).map(|(offset, _)| offset).filter(|at| !self.has_segment(*at));
        let unrolled: Vec<_> = unrolled.collect();
        let closing = unrolled.iter().copied().rfind(|offset| *offset <= end);
        leftovers
            .extend(unrolled.iter().filter(|at| Some(**at) != closing).map(|at| self.path(FileKind::Snapshot, *at)));

        for path in &leftovers {
            self.disk.remove_file(path).during("remove", path)?;
        }
        // Always, since a recovery that was killed may have removed some without syncing: a segment from beyond a cut
        // must not come back once its offsets are in use again.
        self.disk.sync_dir(&self.options.dir).during("sync", &self.options.dir)?;
        Ok(closing)
    }
}

/// Makes a segment's index files hold its entries and no others. The next checkpoint syncs them.
fn write_indexes(disk: &Disk, dir: &Path, segment: &mut Segment) -> Result<(), LogError> {
    let spill = segment.spill();
    spill.write(disk, dir, false)?;
    segment.spilled(&spill);
    segment.indexes_unsynced = true;
    for (kind, length) in segment.index_file_lengths() {
        let path = kind.path(dir, segment.summary.base);
        disk.open(&path, OpenMode::Write).and_then(|file| disk.truncate(&file, length)).during("truncate", &path)?;
    }
    Ok(())
}
