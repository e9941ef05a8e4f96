//! Puts a compacted segment in the place of those that it was made from.
//!
//! Its files are synced under other names. A recovery point that names it commits the swap. Then the files are renamed
//! and the merged segments unlinked, which recovery does too if a crash comes first.

use std::ops::Range;

use ringmill_rt::{Disk, Lane, OpenMode};

use super::{Log, OpenSegment, State};
use crate::LogError;
use crate::error::{IoContext, SYNC};
use crate::format::recovery_point::Compacted;
use crate::format::{FileKind, Swap};
use crate::segment::Segment;

impl State {
    fn places_of(&self, swap: Swap) -> Range<usize> {
        self.place_of(swap.base)..self.place_of(swap.end)
    }

    fn recovery_point_after(&self, swap: Swap, compacted: &Segment) -> Vec<u8> {
        let mut segments: Vec<_> = self.segments.iter().map(|segment| &segment.stored).collect();
        segments.splice(self.places_of(swap), [compacted]);
        let progress = Compacted { latest_swap: swap, ..self.compacted };
        self.recovery_point(segments.into_iter(), progress)
    }
}

impl Log {
    /// The caller holds `cleaning`, and has seen that the segments to be replaced are current.
    pub(super) async fn swap_in(&self, swap: Swap, compacted: Segment) -> Result<(), LogError> {
        let checkpointing = self.0.checkpointing.acquire().await;
        self.health()?;
        let checkpoint = {
            let _no_append = self.0.appending.acquire().await;
            let state = self.0.state.borrow();
            let mut checkpoint = state.take_checkpoint(None);
            checkpoint.recovery_point = state.recovery_point_after(swap, &compacted);
            checkpoint
        };
        if let Err(fault) = self.write_checkpoint(checkpoint).await {
            drop(checkpointing);
            // The staged files must stay for as long as the point on the disk might name them.
            self.0.state.borrow_mut().upkeep.note_change();
            if fault.is_disk_full() || self.checkpoint().await.is_ok() {
                self.discard_staged(swap).await;
            }
            return Err(fault);
        }

        let swapping = self.0.swapping.acquire().await;
        let places = self.0.state.borrow().places_of(swap);
        self.0.state.borrow_mut().segments[places.clone()].iter_mut().for_each(|segment| segment.is_leaving = true);
        let (dir, has_aborts) = (self.dir(), compacted.aborted.len() > 0);
        let rename = move |disk: &Disk| {
            // Held open, or the rename would free its blocks while readers wait.
            let replaced = disk.open(&FileKind::Log.path(&dir, swap.base), OpenMode::Read).ok();
            for kind in FileKind::OF_SEGMENT {
                let (staged, path) = (swap.staged_path(&dir, kind), kind.path(&dir, swap.base));
                if kind == FileKind::TransactionIndex && !has_aborts {
                    disk.remove_file(&path).during("remove", &path)?;
                } else {
                    disk.rename(&staged, &path).during("rename", &staged)?;
                }
            }
            Ok(replaced)
        };
        let replaced = self.change_files(self.rt().blocking(Lane::Files, rename)).await;
        let replaced = replaced.map_err(|fault| self.fail(fault))?;
        let gone: Vec<_> = {
            let mut state = self.0.state.borrow_mut();
            state.compacted.latest_swap = swap;
            state.swaps += 1;
            state.segments.splice(places, [OpenSegment::new(self.0.store.new_segment_id(), compacted)]).collect()
        };
        gone.iter().for_each(|segment| self.0.store.files.retire(segment.id));
        drop((swapping, checkpointing));

        // Until the new name is durable, a log that has lost its recovery point needs the merged segments.
        let dir = self.dir();
        let sync = move |disk: &Disk| {
            drop(replaced);
            disk.sync_dir(&dir).during(SYNC, &dir)
        };
        self.change_files(self.rt().blocking(Lane::Background, sync)).await.map_err(|fault| self.fail(fault))?;
        for segment in &gone[1..] {
            // After another swap, recovery would take a segment that is left here for a stranger.
            let unlinked = self.unlink_segment(segment.stored.summary.base).await;
            unlinked.map_err(|fault| self.fail_unless_failed(fault))?;
        }
        Ok(())
    }

    /// Removes the files of a swap that will not happen. Whatever is left behind, the next opening removes.
    pub(super) async fn discard_staged(&self, swap: Swap) {
        if self.health().is_ok() {
            let paths = FileKind::OF_SEGMENT.map(|kind| swap.staged_path(&self.dir(), kind));
            let remove = move |disk: &Disk| paths.iter().for_each(|path| drop(disk.remove_file(path)));
            self.change_files(self.rt().blocking(Lane::Background, remove)).await;
        }
    }

    /// Ends once no segment is leaving, which takes four renames at most, unless the log is being cut.
    pub(super) async fn settled(&self) {
        drop(self.0.swapping.acquire().await);
    }
}
