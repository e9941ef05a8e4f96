//! Drops a log's newest batches, or all of them.
//!
//! A truncation first lowers the recovery point to the cut, and only then touches a segment. What lies past the point
//! is a tail like any other, so a crash at any step leaves a prefix of the old log that reaches the cut.

use std::path::PathBuf;

use async_lock::SemaphoreGuard;
use ringmill_rt::{BytePosition, Disk, Lane};
use ringmill_wire::Offset;

use super::checkpoint::Upkeep;
use super::copy::Gaps;
use super::{Head, Log, OpenSegment, State};
use crate::format::recovery_point::Compacted;
use crate::format::{FileKind, Swap};
use crate::producers::Permits;
use crate::segment::Segment;
use crate::truncation::{Cut, Kept, Survey, copy_range};
use crate::{LogError, Marks, recovery};

/// A kept prefix is copied in jobs of this size, so that other logs get their turns.
const COPY_STEP_BYTES: u64 = 8 << 20;

impl State {
    fn survey(&self, dir: PathBuf, to: Offset) -> Survey {
        let segment = &self.segments[self.place_of(to)];
        let summary = segment.stored.summary;
        Survey {
            dir,
            to,
            earlier: self.summaries().take(self.place_of(to)).skip(self.place_of(self.start)).copied().collect(),
            summary,
            unwritten_entries: segment.stored.spill(),
            distrust_indexes: segment.distrust_indexes,
            index_interval_bytes: self.config.index_interval_bytes,
            producers: self.producers.clone(),
            unwritten_snapshots: self.upkeep.unwritten_snapshots(),
        }
    }

    /// Makes this the state of the shortened log, whose last segment stays closed to readers until its file is cut.
    fn shorten(&mut self, kept: Kept) -> (Vec<OpenSegment>, Option<Offset>) {
        let (base, end) = (kept.segment.summary.base, kept.segment.summary.end);
        // After a crash, recovery would take a gap in the old tail for damage, and cut there in place.
        if self.gaps == Gaps::Refused && self.summaries().skip(self.place_of(base)).any(|summary| summary.has_gaps) {
            self.gaps = Gaps::Announced;
        }
        let dropped = self.segments.split_off(self.place_of(base) + 1);
        let active = self.active_mut();
        (active.stored, active.is_leaving) = (kept.segment, true);
        (self.producers, self.permits) = (kept.producers, Permits::default());
        self.epochs.cut_at(end);
        self.sealed_below = self.sealed_below.min(base);
        self.compacted.first_dirty = self.compacted.first_dirty.min(end);
        self.cleaned = self.cleaned.min(end);
        self.marks = self.marks.at_most(end);
        (self.assigned, self.durable) = (end, end);
        self.cuts += 1;
        (dropped, self.upkeep.note_cut(end))
    }
}

impl Log {
    /// Drops every batch that reaches `to`, durably. The log then ends with the last batch that stays, which may be
    /// below `to`. If that would be below its start, it is restarted at its start, or at `to` if that is lower.
    ///
    /// [`Records`](crate::Records) that were read before keep their bytes. A compaction that is under way ends.
    /// Dropping the future is harmless: the work goes on.
    pub async fn truncate(&self, to: Offset) -> Result<(), LogError> {
        let log = self.clone();
        self.see_through(async move {
            let _alone = log.exclude_writers().await?;
            log.cut(to.max(Offset(0))).await.inspect(|()| log.count_producers())
        })
        .await
    }

    /// Durably drops every batch, producer and epoch. The log then starts and ends at `offset`, which may lie anywhere.
    /// As [`Log::truncate`] in all else.
    pub async fn restart_at(&self, offset: Offset) -> Result<(), LogError> {
        let log = self.clone();
        self.see_through(async move {
            let _alone = log.exclude_writers().await?;
            log.restart(offset.max(Offset(0))).await.inspect(|()| log.count_producers())
        })
        .await
    }

    pub(super) async fn exclude_writers(&self) -> Result<[SemaphoreGuard<'_>; 4], LogError> {
        let turns = [
            self.0.cleaning.acquire().await,
            self.0.moving_start.acquire().await,
            self.0.checkpointing.acquire().await,
            self.0.appending.acquire().await,
        ];
        self.health().map(|()| turns)
    }

    async fn cut(&self, to: Offset) -> Result<(), LogError> {
        let start = self.start_offset();
        if to < start {
            return self.restart(to).await;
        } else if to >= self.end_offset() {
            let state = &mut *self.0.state.borrow_mut();
            if state.epochs.cut_at(to) {
                state.upkeep.note_change();
            }
            return Ok(());
        }
        // The recovery point is about to vouch for all that stays.
        self.sync().await?;
        let survey = self.0.state.borrow().survey(self.dir().to_path_buf(), to);
        let kept = self.rt().blocking(Lane::Reads, move |disk| survey.run(disk)).await?;
        if kept.segment.summary.end < start {
            return self.restart(start).await;
        }

        let _leaving = self.0.swapping.acquire().await;
        let summary = kept.segment.summary;
        let lent_below = {
            let state = self.0.state.borrow();
            state.segments[state.place_of(summary.base)].lent_below
        };
        // A socket may hold the very pages that were lent, so those are left as they are, in a file with no name.
        let copy = if lent_below > summary.size { Some(self.copy_prefix(&kept.segment).await?) } else { None };
        let lent_below = if copy.is_some() { BytePosition(0) } else { lent_below };
        self.commit_cut(kept, copy, lent_below).await.map_err(|fault| self.fail_unless_failed(fault))
    }

    /// Returns the synced copy. If it fails, the log is as it was.
    async fn copy_prefix(&self, kept: &Segment) -> Result<PathBuf, LogError> {
        let (base, size) = (kept.summary.base, kept.summary.size.0);
        let staged = Swap { tag: self.rt().random_u64(), base, end: kept.summary.end };
        let copy = staged.staged_path(&self.dir(), FileKind::Log);
        for start in (0..size.max(1)).step_by(COPY_STEP_BYTES as usize) {
            let (from, to, range) = (self.segment_path(base), copy.clone(), start..size.min(start + COPY_STEP_BYTES));
            let job = self.rt().blocking(Lane::Background, move |disk| copy_range(disk, &from, &to, range));
            if let Err(fault) = self.change_files(job).await.and_then(|()| self.health()) {
                self.discard_staged(staged).await;
                return Err(fault);
            }
        }
        Ok(copy)
    }

    async fn commit_cut(&self, kept: Kept, copy: Option<PathBuf>, lent_below: BytePosition) -> Result<(), LogError> {
        let (checkpoint, cut) = {
            let state = &mut *self.0.state.borrow_mut();
            let (dropped, snapshot) = state.shorten(kept);
            dropped.iter().for_each(|segment| self.0.store.files.retire(segment.id));
            state.head = Head::new(self.rt(), &state.config, state.active().stored.summary.size);
            let active = &state.active().stored;
            let cut = Cut {
                dir: self.dir().to_path_buf(),
                kept: active.summary,
                index_lengths: active.index_file_lengths(),
                copy,
                dropped: dropped.iter().map(|segment| segment.stored.summary.base).collect(),
                snapshot,
            };
            (state.take_checkpoint(None), cut)
        };
        self.write_checkpoint(checkpoint).await?;
        self.change_files(self.rt().blocking(Lane::Background, move |disk| cut.make(disk))).await?;

        // Under a new id, so that no cache takes the old file or its index pages for the new.
        let state = &mut *self.0.state.borrow_mut();
        let stored = std::mem::replace(&mut state.active_mut().stored, Segment::empty(Offset(0)));
        let reopened = OpenSegment { lent_below, ..OpenSegment::new(self.0.store.new_segment_id(), stored) };
        self.0.store.files.retire(std::mem::replace(state.active_mut(), reopened).id);
        Ok(())
    }

    async fn restart(&self, offset: Offset) -> Result<(), LogError> {
        let _leaving = self.0.swapping.acquire().await;
        let _no_sync = self.0.syncing.acquire().await;
        self.health()?;
        let (dir, config) = {
            let state = &mut *self.0.state.borrow_mut();
            state.segments.iter_mut().for_each(|segment| segment.is_leaving = true);
            state.cuts += 1;
            (self.dir(), state.config)
        };
        let job = move |disk: &Disk| recovery::restart(disk, &dir, offset, &config);
        let restarted = self.change_files(self.rt().blocking(Lane::Background, job)).await;
        restarted.map_err(|fault| self.fail_unless_failed(fault))?;

        let state = &mut *self.0.state.borrow_mut();
        state.segments.drain(..).for_each(|segment| self.0.store.files.retire(segment.id));
        let listener = state.upkeep.listener.take();
        *state = State {
            config: state.config,
            segments: vec![OpenSegment::new(self.0.store.new_segment_id(), Segment::empty(offset))],
            start: offset,
            sealed_below: offset,
            compacted: Compacted::default(),
            cleaned: Offset(0),
            marks: Marks::of_empty_log(offset),
            gaps: Gaps::Refused,
            cuts: state.cuts,
            swaps: state.swaps,
            head: Head::new(self.rt(), &state.config, BytePosition(0)),
            epochs: Default::default(),
            producers: Default::default(),
            permits: Permits::default(),
            assigned: offset,
            durable: offset,
            names_unsynced: false,
            upkeep: Upkeep::new(false, Vec::new(), None),
            fault: state.fault.take(),
        };
        state.upkeep.listener = listener;
        state.upkeep.tell_listener();
        Ok(())
    }
}
