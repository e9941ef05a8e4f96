//! Repairs a directory whose synced part is sound: replays what lies past the recovery point, and cuts a torn tail.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use ringmill_rt::{BytePosition, Disk, OpenMode};
use ringmill_wire::{LeaderEpoch, Offset};

use super::listing::Listing;
use super::scan::{Next, Scan};
use super::{History, NextCheckpoint, Opened, Recovery, Trust, check_epoch, replace, verify};
use crate::error::IoContext;
use crate::format::recovery_point::{RecoveryPoint, Tail};
use crate::format::{FileKind, LEADER_EPOCH_CHECKPOINT, PARTITION_METADATA, kafka};
use crate::index::AbortedEntry;
use crate::segment::Segment;
use crate::{LogError, LogOptions};

/// Reading this much takes about as long as a checkpoint does.
const SHORT_TAIL_BYTES: u64 = 1 << 20;

pub(super) fn recover(
    disk: &Disk,
    options: &LogOptions,
    listing: Listing,
    (point, trust): (RecoveryPoint, Trust),
    unindexed: &[usize],
    now_ms: i64,
    meter: &AtomicU64,
) -> Result<Opened, LogError> {
    let (unwritten_snapshots, report) = (Vec::new(), Recovery::default());
    let gaps_below = match (trust, point.tail) {
        (Trust::Point, Tail::Sparse) => Offset(i64::MAX),
        // Only what lies below a recovery point is ever compacted.
        (Trust::Point, _) => Offset(0),
        _ => listing.last_named_offset(),
    };
    let sealed_below = point.segments.last().expect("a log has a segment").summary.base;
    let mut recovering =
        Recovering { disk, options, listing, now_ms, gaps_below, state: point, unwritten_snapshots, report, meter };
    unindexed.iter().try_for_each(|place| recovering.reindex(*place))?;
    recovering.replay_past_the_point()?;
    let had_records = recovering.active().summary.end.max(recovering.listing.last_named_offset()) > Offset(0);
    recovering.report.lacked_recovery_point = trust != Trust::Point && had_records;
    recovering.finish(sealed_below)
}

struct Recovering<'a> {
    disk: &'a Disk,
    options: &'a LogOptions,
    listing: Listing,
    now_ms: i64,
    gaps_below: Offset,
    state: RecoveryPoint,
    unwritten_snapshots: Vec<(Offset, Vec<u8>)>,
    report: Recovery,
    meter: &'a AtomicU64,
}

impl Recovering<'_> {
    fn note_scanned(&mut self, bytes: u64) {
        self.report.scanned_bytes += bytes;
        self.meter.fetch_add(bytes, Ordering::Relaxed);
    }

    fn path(&self, kind: FileKind, offset: Offset) -> PathBuf {
        kind.path(&self.options.dir, offset)
    }

    fn active(&mut self) -> &mut Segment {
        self.state.segments.last_mut().expect("a log has a segment")
    }

    fn has_segment(&self, base: Offset) -> bool {
        self.state.segments.binary_search_by_key(&base, |segment| segment.summary.base).is_ok()
    }

    fn reindex(&mut self, place: usize) -> Result<(), LogError> {
        let (disk, LogOptions { dir, config, .. }) = (self.disk, self.options);
        let synced = self.state.segments[place].summary;
        let (mut segment, _) =
            verify::read_whole(disk, dir, synced.base, synced.size, synced.gaps_below(), config.index_interval_bytes)?;
        segment.summary.last_write_ms = synced.last_write_ms;
        let is_active = place + 1 == self.state.segments.len();
        if !is_active {
            segment.index_latest_timestamp();
        }
        let (aborts, in_file) = self.aborts_of(place, is_active)?;
        segment.set_aborts(&aborts, in_file);
        let spill = segment.spill();
        spill.replace_files(disk, dir)?;
        segment.spilled(&spill);
        self.state.segments[place] = segment;
        self.note_scanned(synced.size.0);
        self.report.reindexed_segments += 1;
        Ok(())
    }

    /// A synced segment's aborts, and how many of them its file holds: all, or none if they had to be worked out.
    fn aborts_of(&self, place: usize, is_active: bool) -> Result<(Vec<AbortedEntry>, usize), LogError> {
        let (disk, dir, segment) = (self.disk, &self.options.dir, &self.state.segments[place]);
        let [.., index] = segment.index_file_lengths();
        if self.listing.has_index(index, segment.summary.base, is_active)
            && let Some(stored) = segment.spill().all_aborts(disk, dir)
        {
            return Ok(stored);
        }
        let segments: Vec<_> = self.state.segments[..=place].iter().map(|segment| segment.summary).collect();
        Ok((History { disk, dir, segments: &segments, unwritten_snapshots: &[] }.replay()?.1, 0))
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
            if !had_room(replace(disk, &self.path(FileKind::Snapshot, summary.end), &snapshot))? {
                self.unwritten_snapshots.push((summary.end, snapshot));
            }
            self.state.segments.push(Segment::empty(summary.end));
        }
    }

    fn replay_active(&mut self) -> Result<(), LogError> {
        let start = self.active().summary;
        let length = BytePosition(self.listing.length(FileKind::Log, start.base).unwrap_or(0));
        let path = self.path(FileKind::Log, start.base);
        let file = self.disk.open(&path, OpenMode::Write).during("open", &path)?;
        if length > start.size {
            // After a failed sync the page cache shows bytes that the disk lacks.
            self.disk.drop_cache(&file, start.size).during("drop the cache of", &path)?;
        }
        let mut scan = Scan::new(self.disk, &path, &file, length, self.gaps_below);
        let interval = self.options.config.index_interval_bytes;
        loop {
            let so_far = self.active().summary;
            match scan.next(&so_far, self.state.epochs.before(so_far.end).unwrap_or(LeaderEpoch::NONE))? {
                Next::Batch(header) => {
                    check_epoch(self.options, header.leader_epoch)?;
                    self.active().record(&header, interval);
                    self.active().summary.last_write_ms = self.now_ms;
                    self.state.epochs.record(header.leader_epoch, so_far.end);
                    let marker = scan.marker(so_far.size, &header)?;
                    if let Some(aborted) = self.state.producers.record(&header, marker, self.now_ms) {
                        self.active().record_abort(aborted);
                    }
                    self.note_scanned(header.size as u64);
                }
                Next::End => break,
                Next::Invalid(reason) => {
                    let torn = length - so_far.size;
                    tracing::warn!("cutting a torn tail of {torn} bytes from {}: {reason}", path.display());
                    // In place, as these bytes are not those that any reader was given.
                    self.disk.truncate(&file, so_far.size.0).during("truncate", &path)?;
                    self.report.cut_bytes += torn as u64;
                    break;
                }
            }
        }
        // What was read may be only in the page cache. And a cut, even that of a recovery that was killed, must be
        // durable before anything is written after it.
        self.disk.sync(&file).during("sync", &path)
    }

    fn finish(mut self, sealed_below: Offset) -> Result<Opened, LogError> {
        let (disk, options) = (self.disk, self.options);
        if !self.listing.has(PARTITION_METADATA) {
            replace(disk, &options.dir.join(PARTITION_METADATA), &kafka::partition_metadata(options.topic))?;
        }
        let start = self.settle_start()?;
        let closing_snapshot = self.remove_leftovers(start)?;
        let epochs_changed = self.state.epochs.start_at(start);

        let active = self.state.segments.last_mut().expect("a log has a segment");
        let is_exact = |index| self.listing.has_index(index, active.summary.base, false);
        if active.indexes_unsynced || !active.index_file_lengths().into_iter().all(is_exact) {
            write_indexes(disk, &options.dir, active)?;
        }
        let end = active.summary.end;
        let next_checkpoint = self.next_checkpoint(sealed_below, epochs_changed);
        let Self {
            state: RecoveryPoint { segments, epochs, producers, compacted, marks, .. },
            unwritten_snapshots,
            report,
            ..
        } = self;
        Ok(Opened {
            segments,
            start,
            sealed_below,
            compacted,
            marks: marks.at_most(end),
            epochs,
            producers,
            unwritten_snapshots,
            closing_snapshot,
            next_checkpoint,
            report,
        })
    }

    fn next_checkpoint(&self, sealed_below: Offset, epochs_changed: bool) -> NextCheckpoint {
        let RecoveryPoint { segments, epochs, .. } = &self.state;
        let has_rolled = segments.iter().any(|segment| segment.summary.base > sealed_below);
        // With no point, a gap is told from a torn tail by the names of later files, and those may just have gone.
        let has_unvouched_gap = self.report.lacked_recovery_point && segments.iter().any(|it| it.summary.has_gaps);
        let was_costly = self.report.reindexed_segments > 0 || self.report.scanned_bytes > SHORT_TAIL_BYTES;
        if has_rolled || has_unvouched_gap || was_costly {
            return NextCheckpoint::Now;
        }
        let lags = self.report != Recovery::default()
            || epochs_changed
            || segments.iter().any(|segment| segment.indexes_unsynced)
            || !(epochs.0.is_empty() || self.listing.has(LEADER_EPOCH_CHECKPOINT));
        if lags { NextCheckpoint::Later } else { NextCheckpoint::Needless }
    }

    /// The log start offset. It lies outside the segments only if an operator has given some of them up.
    fn settle_start(&mut self) -> Result<Offset, LogError> {
        let named = self.listing.start();
        let start = named.clamp(self.state.segments[0].summary.base, self.active().summary.end);
        if start != named {
            let path = self.path(FileKind::Start, start);
            self.disk.open(&path, OpenMode::Create).during("create", &path)?;
        }
        Ok(start)
    }

    /// Removes the files that belong to no segment of the recovered log. Returns the snapshot of the last close.
    fn remove_leftovers(&mut self, start: Offset) -> Result<Option<Offset>, LogError> {
        let end = self.active().summary.end;
        let mut leftovers: Vec<_> = self.listing.unfinished().map(|name| self.options.dir.join(name)).collect();
        let without_aborts = self.state.segments.iter().filter(|segment| segment.aborted.len() == 0);
        let needless = without_aborts.map(|segment| (FileKind::TransactionIndex, segment.summary.base));
        let needless = needless.filter(|(kind, base)| self.listing.length(*kind, *base).is_some());
        leftovers.extend(needless.map(|(kind, base)| self.path(kind, base)));
        for kind in [FileKind::Log, FileKind::Index, FileKind::TimeIndex, FileKind::TransactionIndex] {
            for (base, length) in
                self.listing.all(kind).filter(|(base, _)| !self.has_segment(*base)).collect::<Vec<_>>()
            {
                let path = self.path(kind, base);
                if kind == FileKind::Log && length > 0 && base >= end {
                    tracing::warn!("removing {}, which lies beyond a torn tail at offset {end}", path.display());
                    self.report.cut_bytes += length;
                }
                leftovers.push(path);
            }
        }
        let earlier_starts = self.listing.all(FileKind::Start).filter(|(offset, _)| *offset != start);
        leftovers.extend(earlier_starts.map(|(offset, _)| self.path(FileKind::Start, offset)));
        let unrolled =
            self.listing.all(FileKind::Snapshot).map(|(offset, _)| offset).filter(|at| !self.has_segment(*at));
        let unrolled: Vec<_> = unrolled.collect();
        let closing = unrolled.iter().copied().rfind(|offset| {
            (self.state.segments[0].summary.base..=end).contains(offset)
                && !self.state.compacted.latest_swap.absorbs(*offset)
        });
        leftovers
            .extend(unrolled.iter().filter(|at| Some(**at) != closing).map(|at| self.path(FileKind::Snapshot, *at)));

        if !leftovers.is_empty() {
            // What makes them leftovers may be the unsynced work of a process that was killed.
            self.disk.sync_dir(&self.options.dir).during("sync", &self.options.dir)?;
        }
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
    if had_room(spill.clear_place(disk, dir).and_then(|()| spill.write(disk, dir, false)))? {
        segment.spilled(&spill);
    }
    segment.indexes_unsynced = true;
    Ok(())
}

/// A log on a full disk must open, so that it can be read. What found no room waits in memory for a checkpoint.
fn had_room(written: Result<(), LogError>) -> Result<bool, LogError> {
    match written {
        Err(error) if error.is_disk_full() => Ok(false),
        written => written.map(|()| true),
    }
}
