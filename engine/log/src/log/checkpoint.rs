//! Moves the recovery point, and writes the files that appends leave for later: indexes, snapshots and epochs.

use std::path::Path;

use ringmill_rt::{Disk, Lane, Queue};
use ringmill_wire::Offset;

use super::copy::Gaps;
use super::{Log, State};
use crate::LogError;
use crate::error::{IoContext, SYNC};
use crate::format::recovery_point::{self, Compacted, Tail};
use crate::format::{FileKind, LEADER_EPOCH_CHECKPOINT, RECOVERY_POINT, kafka};
use crate::recovery::replace;
use crate::segment::{IndexSpill, Segment};

/// The active segment keeps no more than about this many index entries in memory.
const SPILL_ENTRIES: usize = 512;

/// What the files lack.
pub(super) struct Upkeep {
    changes: u64,
    changes_recorded: u64,
    /// Producer snapshots, as of each roll and of the close, that are not written yet.
    snapshots: Vec<(Offset, Vec<u8>)>,
    /// A snapshot that is at no segment's base. The next close replaces it.
    closing_snapshot: Option<Offset>,
    epochs_written: Option<Vec<u8>>,
    background: Background,
    /// See [`Log::on_change`].
    pub(super) listener: Option<Box<dyn Fn()>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Background {
    Idle,
    Running,
    /// The last attempt failed. Appends do not start another until a checkpoint has succeeded or the log rolls.
    Failing,
}

impl Upkeep {
    pub(super) fn new(is_behind: bool, snapshots: Vec<(Offset, Vec<u8>)>, closing_snapshot: Option<Offset>) -> Self {
        Self {
            changes: is_behind.into(),
            changes_recorded: 0,
            snapshots,
            closing_snapshot,
            epochs_written: None,
            background: Background::Idle,
            listener: None,
        }
    }

    pub(super) fn note_change(&mut self) {
        self.changes += 1;
        self.tell_listener();
    }

    pub(super) fn tell_listener(&self) {
        self.listener.iter().for_each(|listener| listener());
    }

    pub(super) fn note_roll(&mut self, base: Offset, snapshot: Vec<u8>) {
        self.closing_snapshot = self.closing_snapshot.filter(|offset| *offset != base);
        self.snapshots.push((base, snapshot));
        self.note_change();
        self.retry_if_failing();
    }

    /// Forgets the snapshots past `end`. Returns that of the last close, if it is one of them.
    pub(super) fn note_cut(&mut self, end: Offset) -> Option<Offset> {
        self.snapshots.retain(|(offset, _)| *offset <= end);
        self.note_change();
        self.closing_snapshot.take_if(|offset| *offset > end)
    }

    pub(super) fn unwritten_snapshots(&self) -> Vec<(Offset, Vec<u8>)> {
        self.snapshots.clone()
    }

    fn retry_if_failing(&mut self) {
        if self.background == Background::Failing {
            self.background = Background::Idle;
        }
    }
}

/// The log's state at one moment, ready for a helper to write.
pub(super) struct Checkpoint {
    changes: u64,
    active_base: Offset,
    first_dirty: Offset,
    indexes: Vec<IndexSpill>,
    snapshots: Vec<(Offset, Vec<u8>)>,
    outdated_snapshot: Option<Offset>,
    epochs: Option<Vec<u8>>,
    pub(super) recovery_point: Vec<u8>,
}

impl Checkpoint {
    /// The batches that it describes must be synced already.
    fn write(&self, disk: &Disk, dir: &Path) -> Result<(), LogError> {
        for spill in &self.indexes {
            spill.write(disk, dir, true)?;
        }
        for (offset, snapshot) in &self.snapshots {
            replace(disk, &FileKind::Snapshot.path(dir, *offset), snapshot)?;
        }
        if let Some(path) = self.outdated_snapshot.map(|offset| FileKind::Snapshot.path(dir, offset)) {
            disk.remove_file(&path).during("remove", &path)?;
        }
        if let Some(epochs) = &self.epochs {
            replace(disk, &dir.join(LEADER_EPOCH_CHECKPOINT), epochs)?;
        }
        // The point must not outlive a file that it names, such as a segment that is still empty.
        disk.sync_dir(dir).during(SYNC, dir)?;
        replace(disk, &dir.join(RECOVERY_POINT), &self.recovery_point)?;
        disk.sync_dir(dir).during(SYNC, dir)
    }
}

impl State {
    fn is_behind(&self) -> bool {
        self.upkeep.changes > self.upkeep.changes_recorded
    }

    fn has_index_to_spill(&self) -> bool {
        self.active().stored.unspilled().into_iter().any(|entries| entries >= SPILL_ENTRIES)
    }

    /// Adds what Kafka adds on closing a log. Returns the snapshot that is then outdated.
    fn prepare_to_close(&mut self) -> Option<Offset> {
        let active = &mut self.segments.last_mut().expect("a log has a segment").stored;
        active.index_latest_timestamp();
        let (end, upkeep) = (active.summary.end, &mut self.upkeep);
        if active.indexes_unsynced {
            upkeep.note_change();
        }
        if end == active.summary.base || upkeep.closing_snapshot == Some(end) {
            return None;
        }
        upkeep.snapshots.push((end, kafka::producer_snapshot(&self.producers)));
        upkeep.note_change();
        upkeep.closing_snapshot.replace(end)
    }

    /// No append may be in flight.
    pub(super) fn take_checkpoint(&self, outdated_snapshot: Option<Offset>) -> Checkpoint {
        let segments = self.segments.iter().map(|segment| &segment.stored);
        let epochs = Some(kafka::leader_epoch_checkpoint(&self.epochs));
        Checkpoint {
            changes: self.upkeep.changes,
            active_base: self.active().stored.summary.base,
            first_dirty: self.compacted.first_dirty,
            indexes: segments
                .clone()
                .filter(|segment| segment.indexes_unsynced)
                .map(|segment| segment.spill())
                .collect(),
            snapshots: self.upkeep.snapshots.clone(),
            outdated_snapshot,
            epochs: if epochs == self.upkeep.epochs_written { None } else { epochs },
            recovery_point: self.recovery_point(segments, self.compacted),
        }
    }

    pub(super) fn recovery_point<'a>(
        &self,
        segments: impl ExactSizeIterator<Item = &'a Segment>,
        compacted: Compacted,
    ) -> Vec<u8> {
        let tail = if self.gaps == Gaps::Refused { Tail::Dense } else { Tail::Sparse };
        recovery_point::encode(segments, &self.epochs, &self.producers, compacted, self.marks, tail)
    }

    fn checkpoint_written(&mut self, checkpoint: Checkpoint) {
        for spill in &checkpoint.indexes {
            let place = self.place_of(spill.base);
            let segment = &mut self.segments[place].stored;
            segment.spilled(spill);
            segment.indexes_unsynced = segment.unspilled() != [0; 3];
        }
        (self.sealed_below, self.cleaned) = (checkpoint.active_base, checkpoint.first_dirty);
        let upkeep = &mut self.upkeep;
        upkeep.snapshots.drain(..checkpoint.snapshots.len());
        upkeep.epochs_written = checkpoint.epochs.or(upkeep.epochs_written.take());
        upkeep.changes_recorded = checkpoint.changes;
        upkeep.retry_if_failing();
        upkeep.tell_listener();
    }
}

impl Log {
    /// Has `listener` called whenever the log changes or fails, which may give a checkpoint, retention, compaction or
    /// the expiry of producers something to do. It is called in the midst of that, so it must not use the log.
    pub fn on_change(&self, listener: impl Fn() + 'static) {
        self.0.state.borrow_mut().upkeep.listener = Some(Box::new(listener));
    }

    /// Syncs the log and moves its recovery point to its end, which shortens recovery after a crash. Appends go on
    /// meanwhile. A roll does this by itself, in the background.
    pub async fn checkpoint(&self) -> Result<(), LogError> {
        let _turn = self.0.checkpointing.acquire().await;
        self.health()?;
        if !self.0.state.borrow().is_behind() {
            return Ok(());
        }
        let checkpoint = {
            let _no_append = self.0.appending.acquire().await;
            self.0.state.borrow().take_checkpoint(None)
        };
        self.write_checkpoint(checkpoint).await
    }

    /// Sees to it that the closed segments that end at or below `offset` are sealed.
    pub(super) async fn seal_below(&self, offset: Offset) -> Result<(), LogError> {
        {
            let state = &mut *self.0.state.borrow_mut();
            if state.segments[state.place_of(offset)].stored.summary.base <= state.sealed_below {
                return Ok(());
            }
            state.upkeep.note_change();
        }
        self.checkpoint().await
    }

    /// A log is of use without its side files, as on a full disk.
    pub(super) async fn checkpoint_after_recovery(&self) -> Result<(), LogError> {
        if let Err(error) = self.checkpoint().await {
            self.health()?;
            tracing::warn!("the recovery point stays behind: {error}");
        }
        Ok(())
    }

    /// No append follows it.
    pub(super) async fn final_checkpoint(&self) -> Result<(), LogError> {
        let _turn = self.0.checkpointing.acquire().await;
        let _no_append = self.0.appending.acquire().await;
        self.health()?;
        let checkpoint = {
            let mut state = self.0.state.borrow_mut();
            let outdated_snapshot = state.prepare_to_close();
            state.is_behind().then(|| state.take_checkpoint(outdated_snapshot))
        };
        match checkpoint {
            Some(checkpoint) => self.write_checkpoint(checkpoint).await,
            None => Ok(()),
        }
    }

    pub(super) async fn write_checkpoint(&self, checkpoint: Checkpoint) -> Result<(), LogError> {
        self.sync().await?;
        let dir = self.dir();
        let write = move |disk: &Disk| checkpoint.write(disk, &dir).map(|()| checkpoint);
        let written = self.change_files(self.rt().blocking(Lane::Background, write)).await;
        // Whatever else fails is done afresh next time, but a second sync would report success for what was lost.
        let written = written.map_err(|error| if error.is_failed_sync() { self.fail(error) } else { error })?;
        self.0.state.borrow_mut().checkpoint_written(written);
        Ok(())
    }

    async fn spill_indexes(&self) -> Result<(), LogError> {
        let _turn = self.0.checkpointing.acquire().await;
        self.health()?;
        let (spill, dir) = (self.0.state.borrow().active().stored.spill(), self.dir());
        let job = self.rt().blocking(Lane::Background, move |disk| spill.write(disk, &dir, false).map(|()| spill));
        let spill = self.change_files(job).await?;
        let mut state = self.0.state.borrow_mut();
        let place = state.place_of(spill.base);
        state.segments[place].stored.spilled(&spill);
        Ok(())
    }

    pub(super) fn start_upkeep_if_due(&self) {
        let mut state = self.0.state.borrow_mut();
        let has_rolled = !state.upkeep.snapshots.is_empty();
        if state.upkeep.background != Background::Idle || !(has_rolled || state.has_index_to_spill()) {
            return;
        }
        state.upkeep.background = Background::Running;
        let log = self.clone();
        self.rt().spawn(Queue::Background, async move {
            let done = if has_rolled { log.checkpoint().await } else { log.spill_indexes().await };
            log.0.state.borrow_mut().upkeep.background =
                if done.is_ok() { Background::Idle } else { Background::Failing };
            match done {
                Ok(()) => log.start_upkeep_if_due(),
                Err(error) if log.health().is_ok() => tracing::warn!("the recovery point stays behind: {error}"),
                Err(_) => {}
            }
        });
    }
}
