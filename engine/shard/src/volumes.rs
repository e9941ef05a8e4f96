//! A shard's watch on each data directory: how much room its disk has, and whether it has failed.
//!
//! Each shard measures for itself, so the way of a write shares nothing. It does so after a second of writing, or
//! sooner if what it has written could be using up the room. An idle disk with room is not looked at.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ringmill_log::LogError;
use ringmill_rt::{Disk, Lane, ShardId, Signal, Space};

use crate::data_dirs::{self, Condition, Place};
use crate::{DataDirError, Shard};

const DEFAULT_RESERVE_BYTES: u64 = 1 << 30;
/// The default reserve is no more than the file system's size divided by this.
const RESERVE_SHARE: u64 = 20;
const MIN_ALLOWANCE_BYTES: u64 = 16 << 10;
const INTERVAL: Duration = Duration::from_secs(1);
const INTERVAL_WHEN_SHORT: Duration = Duration::from_millis(250);

/// What a disk still takes. Each also takes what those before it do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Room {
    /// The rest is for the metadata log, and for what deleting takes.
    Nothing,
    /// Committed offsets, transaction state and markers.
    ForCoordinators,
    /// Followers' copies, so that on equal disks they get all that their leaders took.
    ForCopies,
    #[default]
    ForProducers,
}

impl Room {
    /// Producers come back only a little above where they were stopped, or they would be let in and out by turns.
    fn after(self, usable: u64, reserve: u64) -> Self {
        let margin = if self == Self::ForProducers { 0 } else { reserve / 16 };
        match usable {
            0 => Self::Nothing,
            _ if usable >= reserve.saturating_add(margin) => Self::ForProducers,
            _ if usable >= reserve / 2 => Self::ForCopies,
            _ if usable >= reserve / 16 => Self::ForCoordinators,
            _ => Self::Nothing,
        }
    }
}

#[derive(Default)]
pub(crate) struct Volume {
    room: Cell<Room>,
    /// Since the last measurement began, and how much may be before the next.
    written: Cell<u64>,
    allowance: Cell<u64>,
    is_due: Cell<bool>,
    is_suspect: Cell<bool>,
    stirred: Signal,
}

impl Volume {
    pub(crate) fn room(&self) -> Room {
        self.room.get()
    }

    #[inline]
    pub(crate) fn note_written(&self, bytes: usize) {
        let before = self.written.replace(self.written.get() + bytes as u64);
        if before == 0 || self.written.get() > self.allowance.get() {
            self.stirred.notify();
        }
    }

    pub(crate) fn measure_soon(&self) {
        self.is_due.set(true);
        self.stirred.notify();
    }

    /// Has the directory examined, if this fault of one of its logs could be the disk's.
    pub(crate) fn note_fault(&self, fault: &LogError) {
        if matches!(fault, LogError::Io { .. }) {
            self.is_suspect.set(self.is_suspect.get() || !fault.is_disk_full());
            self.measure_soon();
        }
    }

    async fn next_due(&self, shard: &Shard) {
        let is_short = self.room() != Room::ForProducers;
        self.stirred.until(|| is_short || self.is_due.get() || self.written.get() > 0).await;
        let is_urgent = || self.is_due.get() || self.written.get() > self.allowance.get();
        shard.rt().timeout(if is_short { INTERVAL_WHEN_SHORT } else { INTERVAL }, self.stirred.until(is_urgent)).await;
    }
}

impl Shard {
    pub(crate) fn volume(&self, place: Place) -> &Rc<Volume> {
        &self.volumes[place.0]
    }

    pub(crate) async fn watch_volume(self: Rc<Self>, place: Place) {
        let (volume, dirs) = (self.volume(place), &self.options.data_dirs);
        while !dirs.has_failed(place) {
            volume.is_due.set(false);
            volume.written.set(0);
            let dir = dirs.path(place).to_owned();
            let measure = move |disk: &Disk| data_dirs::check_presence(disk, &dir).and_then(|()| disk.space(&dir));
            let space = self.rt().blocking(Lane::Files, measure).await;
            if let Ok(space) = space {
                self.handle_space(place, space).await;
            }
            if volume.is_suspect.take() || space.is_err() {
                self.examine(place).await;
                // A fault that lasts is reported again with each retry, and every examination costs a sync.
                self.rt().sleep(INTERVAL_WHEN_SHORT).await;
            }
            volume.next_due(&self).await;
        }
    }

    async fn handle_space(&self, place: Place, Space { total_bytes, usable_bytes }: Space) {
        let (volume, dirs) = (self.volume(place), &self.options.data_dirs);
        // Some file systems do not say how large they are.
        let usable = if total_bytes == 0 { u64::MAX } else { usable_bytes };
        let reserve =
            self.config().disk_reserve_bytes.unwrap_or(DEFAULT_RESERVE_BYTES.min(total_bytes / RESERVE_SHARE));
        let headroom = usable.saturating_sub(reserve).max(usable.min(reserve) / 4);
        volume.allowance.set((headroom / (4 * self.shard_count() as u64)).max(MIN_ALLOWANCE_BYTES));

        let room = volume.room().after(usable, reserve);
        let before = volume.room.replace(room);
        if room == before {
            return;
        }
        let (dir, is_short) = (dirs.path(place).display(), room != Room::ForProducers);
        match dirs.set_condition(place, if is_short { Condition::NearlyFull } else { Condition::Sound }) {
            true if is_short => tracing::error!(
                %dir,
                "{dir} has {usable} bytes free, under its reserve of {reserve}, so producers are refused there\n  help: \
                 free some space, shorten a topic's retention, or move partitions away; they are let in again unaided"
            ),
            true => tracing::info!(%dir, "{dir} has room again, and takes records"),
            false => {}
        }
        if room > before {
            for partition in self.online_partitions().into_iter().filter(|partition| partition.place() == place) {
                partition.followed();
                self.rt().yield_if_needed().await;
            }
        }
    }

    /// Whether a directory is fit for a new log. It may have been idle, and its disk unmounted meanwhile.
    pub(crate) async fn is_there(self: &Rc<Self>, place: Place) -> bool {
        let dirs = &self.options.data_dirs;
        let dir = dirs.path(place).to_owned();
        !dirs.has_failed(place)
            && (self.rt().blocking(Lane::Files, move |disk| data_dirs::check_presence(disk, &dir)).await.is_ok()
                || !self.examine(place).await)
    }

    /// Takes a data directory offline on every shard, if it no longer takes a write. True if it has failed.
    pub(crate) async fn examine(self: &Rc<Self>, place: Place) -> bool {
        let dirs = &self.options.data_dirs;
        let (dir, _turn) = (dirs.path(place).to_owned(), dirs.examining(place).acquire().await);
        if dirs.has_failed(place) {
            return true;
        }
        let found = self.rt().blocking(Lane::Files, move |disk| data_dirs::examine(disk, &dir)).await;
        if let Some(cause) = found.filter(|_| dirs.set_condition(place, Condition::Failed)) {
            let error = DataDirError::Failed { dir: dirs.path(place).to_owned(), cause: cause.to_string() };
            tracing::error!("{error}; its replicas are offline\n  help: {}", error.help());
            if dirs.is_crippled(self.static_config().cluster.is_controller) {
                self.stop_node(error);
            }
            let cause = Arc::new(cause);
            let tell = |shard| {
                let cause = cause.clone();
                self.ask(ShardId(shard), move |shard| async move { shard.condemn_logs(place, cause).await })
            };
            for told in (0..self.shard_count()).map(tell).collect::<Vec<_>>() {
                _ = told.await;
            }
        }
        dirs.has_failed(place)
    }

    async fn condemn_logs(&self, place: Place, source: Arc<io::Error>) {
        let fault = LogError::Io { action: "use", path: self.options.data_dirs.path(place).to_owned(), source };
        for partition in self.online_partitions().into_iter().filter(|partition| partition.place() == place) {
            partition.condemn(fault.clone());
            self.rt().yield_if_needed().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Room::*;

    #[test]
    fn producers_are_stopped_first_and_come_back_only_with_a_margin() {
        let rooms = [1600, 1599, 799, 99].map(|usable| ForProducers.after(usable, 1600));
        assert_eq!(rooms, [ForProducers, ForCopies, ForCoordinators, Nothing]);
        assert_eq!([1699, 1700].map(|usable| Nothing.after(usable, 1600)), [ForCopies, ForProducers]);
        assert_eq!([0, 1].map(|usable| Nothing.after(usable, 0)), [Nothing, ForProducers]);
    }
}
