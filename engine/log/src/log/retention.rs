//! Moves the log start offset, and removes the segments that fall below it.
//!
//! The start is durable before a reader is told of it or a file is unlinked. So deleted records never come back, and
//! recovery finishes whatever a crash interrupted.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use ringmill_rt::{Disk, Lane, OpenMode, Queue};
use ringmill_wire::Offset;

use super::{Log, State};
use crate::error::{IoContext, SYNC};
use crate::format::{DELETED_EXTENSION, FileKind};
use crate::segment::Summary;
use crate::{LogError, Retention};

impl State {
    fn removable(&self, high_watermark: Offset) -> impl Iterator<Item = &Summary> {
        self.summaries().take_while(move |summary| summary.size.0 > 0 && summary.end <= high_watermark)
    }

    /// The end of the oldest segments that are to go, if there are any.
    fn expired_below(&self, retention: Retention, high_watermark: Offset, now_ms: i64) -> Option<Offset> {
        let mut candidates = self.removable(high_watermark).peekable();
        let (mut end, mut kept_bytes) = (None, self.summaries().map(|summary| summary.size.0).sum::<u64>());
        let is_expired = |summary: &Summary, kept_bytes: u64| {
            summary.end <= self.start
                || retention.max_bytes.is_some_and(|limit| kept_bytes - summary.size.0 >= limit)
                || retention.max_age_ms.is_some_and(|limit| now_ms.saturating_sub(summary.newest_ms()) > limit)
        };
        while let Some(summary) = candidates.next_if(|summary| is_expired(summary, kept_bytes)) {
            (end, kept_bytes) = (Some(summary.end), kept_bytes - summary.size.0);
        }
        end
    }
}

impl Log {
    /// Durably raises the log start offset to `offset`, or to the log's end if that is lower, and returns the start.
    /// Only a restart lowers it. The next [`Log::apply_retention`] removes the segments below it.
    /// Dropping the future is harmless: the work goes on. If a truncation or a restart comes first, nothing is done.
    pub async fn advance_start(&self, offset: Offset) -> Result<Offset, LogError> {
        self.advance_start_unless_cut(offset, self.cuts()).await
    }

    /// After a cut, other records may have taken the offsets that were to go.
    async fn advance_start_unless_cut(&self, offset: Offset, cuts: u64) -> Result<Offset, LogError> {
        let log = self.clone();
        self.see_through(async move { log.move_start(offset, cuts).await }).await
    }

    async fn move_start(&self, offset: Offset, cuts: u64) -> Result<Offset, LogError> {
        let _turn = self.0.moving_start.acquire().await;
        self.health()?;
        let (old, new) = (self.start_offset(), offset.min(self.end_offset()));
        if new <= old || self.cuts() != cuts {
            return Ok(old);
        }
        // Recovery may skip the segments below the start, so the point is to have their producers first.
        match self.seal_below(new).await {
            Err(fault) if !fault.is_disk_full() => return Err(fault),
            _ => self.health()?,
        }
        if self.durable_offset() < new {
            self.sync().await?;
        }

        let dir = self.dir();
        let doomed = {
            let state = self.0.state.borrow();
            state.summaries().next().filter(|first| first.end <= new.min(state.sealed_below)).map(|first| first.base)
        };
        let name_the_start = move |disk: &Disk| {
            let (old, new) = (FileKind::Start.path(&dir, old), FileKind::Start.path(&dir, new));
            let create = || disk.open(&new, OpenMode::Create).map(drop).during("create", &new);
            match (create(), doomed) {
                // Even an empty file needs a little room. Indexes can go before the start moves, as they can be rebuilt.
                (Err(fault), Some(base)) if fault.is_disk_full() => {
                    for path in [FileKind::Index, FileKind::TimeIndex].map(|kind| kind.path(&dir, base)) {
                        disk.remove_file(&path).during("remove", &path)?;
                    }
                    create()?;
                }
                (created, _) => created?,
            }
            disk.sync_dir(&dir).during(SYNC, &dir)?;
            // The largest name counts, so one that stays behind does no harm.
            drop(disk.remove_file(&old));
            Ok(())
        };
        let named: Result<(), LogError> = self.change_files(self.rt().blocking(Lane::Files, name_the_start)).await;
        named.map_err(|error| if error.is_failed_sync() { self.fail(error) } else { error })?;

        let mut state = self.0.state.borrow_mut();
        state.start = new;
        state.epochs.start_at(new);
        state.upkeep.note_change();
        Ok(new)
    }

    /// Removes the oldest segments for as long as they lie below the start, or `retention` gives them up, and none that
    /// reaches past `high_watermark`. If that is all of them, the log goes on in a new one. Returns how many went.
    pub async fn apply_retention(&self, retention: Retention, high_watermark: Offset) -> Result<usize, LogError> {
        self.health()?;
        let expired_below = |state: &State| state.expired_below(retention, high_watermark, self.rt().unix_ms());
        let Some(end) = expired_below(&self.0.state.borrow()) else { return Ok(0) };

        // The closed segments go first, as a roll may need the space that they take.
        let (active_base, cuts) = (self.0.state.borrow().active().stored.summary.base, self.cuts());
        self.advance_start_unless_cut(end.min(active_base), cuts).await?;
        let mut removed = self.remove_below_start().await?;
        if end > active_base {
            self.roll_if(|state| state.end() == end).await?;
            if self.0.state.borrow().active().stored.summary.base >= end {
                self.advance_start_unless_cut(end, cuts).await?;
                removed += self.remove_below_start().await?;
            }
        }
        Ok(removed)
    }

    /// The Unix time before which [`Log::apply_retention`] has nothing to do, unless the log or the arguments change.
    pub fn next_retention_ms(&self, retention: Retention, high_watermark: Offset) -> Option<i64> {
        let state = self.0.state.borrow();
        if state.expired_below(retention, high_watermark, self.rt().unix_ms()).is_some() {
            return Some(i64::MIN);
        }
        let oldest_ms = state.removable(high_watermark).next()?.newest_ms();
        oldest_ms.checked_add(retention.max_age_ms?)
    }

    async fn remove_below_start(&self) -> Result<usize, LogError> {
        let mut removed = self.remove_sealed_below_start().await?;
        self.seal_below(self.start_offset()).await?;
        removed += self.remove_sealed_below_start().await?;
        Ok(removed)
    }

    async fn remove_sealed_below_start(&self) -> Result<usize, LogError> {
        let _turn = self.0.cleaning.acquire().await;
        self.health()?;
        let removed: Vec<_> = {
            let state = &mut *self.0.state.borrow_mut();
            let count = state.place_of(state.start.min(state.sealed_below));
            state.segments.drain(..count).collect()
        };
        removed.iter().for_each(|segment| self.0.store.files.retire(segment.id));
        for segment in &removed {
            self.unlink_segment(segment.stored.summary.base).await?;
        }
        Ok(removed.len())
    }

    /// Readers that hold the segment open keep its bytes. Whatever is left behind, the next opening removes.
    pub(super) async fn unlink_segment(&self, base: Offset) -> Result<(), LogError> {
        self.health()?;
        let (dir, delay_ms) = (self.dir(), self.0.state.borrow().config.delete_delay_ms);
        let unlink = move |disk: &Disk| {
            let log = FileKind::Log.path(&dir, base);
            // If the disk is too full even for a new name, the segment goes at once.
            let kept = Some(log.with_added_extension(DELETED_EXTENSION))
                .filter(|to| delay_ms > 0 && disk.rename(&log, to).is_ok());
            let paths = [FileKind::Snapshot].into_iter().chain(FileKind::OF_SEGMENT).map(|kind| kind.path(&dir, base));
            paths.into_iter().try_for_each(|path| disk.remove_file(&path).during("remove", &path)).map(|()| kept)
        };
        if let Some(kept) = self.change_files(self.rt().blocking(Lane::Background, unlink)).await? {
            self.unlink_later(kept, Duration::from_millis(delay_ms));
        }
        Ok(())
    }

    fn unlink_later(&self, path: PathBuf, delay: Duration) {
        let (log, due) = (Rc::downgrade(&self.0), self.rt().sleep(delay));
        self.rt().spawn(Queue::Background, async move {
            due.await;
            if let Some(log) = log.upgrade().map(Log).filter(|log| log.health().is_ok()) {
                drop(log.change_files(log.rt().blocking(Lane::Background, move |disk| disk.remove_file(&path))).await);
            }
        });
    }
}
