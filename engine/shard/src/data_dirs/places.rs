//! Which data directory holds each partition, and which of them can take more.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::MutexGuard;

use async_lock::Semaphore;
use ringmill_rt::{BytePosition, Disk, OpenMode};

use super::{DataDir, DataDirError, DataDirs, identity};

const PROBE_FILE: &str = ".probe";
/// `ENFILE` and `EMFILE`, for which the standard library has no kind.
const OUT_OF_DESCRIPTORS: [i32; 2] = [23, 24];

/// One of the data directories that could be used at the start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place(pub(crate) usize);

/// From the best to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Condition {
    #[default]
    Sound,
    NearlyFull,
    /// It stays so until the node restarts.
    Failed,
}

/// The shards share it, and look at it only when a log is opened, moved or deleted, or a disk's condition changes.
#[derive(Default)]
pub(super) struct Places {
    by_name: BTreeMap<String, Place>,
    /// Where the partitions that are yet to come are wanted.
    wishes: BTreeMap<String, Place>,
    /// The partitions' directories that were found at the start, and have been renamed in favour of a namesake.
    pub(super) given_up: BTreeSet<PathBuf>,
    /// The new names of those that are to be removed.
    pub(super) doomed: Vec<PathBuf>,
    /// Each directory's condition, and how many partitions it holds.
    pub(super) dirs: Vec<(Condition, usize)>,
}

impl Places {
    fn set(&mut self, name: &str, place: Option<Place>) {
        self.wishes.remove(name);
        let before = match place {
            Some(place) => self.by_name.insert(name.to_owned(), place),
            None => self.by_name.remove(name),
        };
        before.into_iter().for_each(|Place(left)| self.dirs[left].1 -= 1);
        place.into_iter().for_each(|Place(taken)| self.dirs[taken].1 += 1);
    }
}

impl DataDirs {
    pub(super) fn places(&self) -> MutexGuard<'_, Places> {
        self.places.lock().expect("a panic ends the process")
    }

    /// Where the partition directory of this name is.
    pub(crate) fn find(&self, name: &str) -> Option<Place> {
        self.places().by_name.get(name).copied()
    }

    /// Gives a new partition the directory that was wished for, or else the soundest that holds the fewest.
    pub(crate) fn assign(&self, name: &str) -> Place {
        let mut places = self.places();
        let wished = places.wishes.get(name).copied().filter(|place| places.dirs[place.0].0 != Condition::Failed);
        let best = (0..places.dirs.len()).min_by_key(|dir| places.dirs[*dir]).map(Place);
        let place = wished.or(best).expect("there is a data directory");
        places.set(name, Some(place));
        place
    }

    /// Notes that a partition has moved, or is gone.
    pub(crate) fn record(&self, name: &str, place: Option<Place>) {
        self.places().set(name, place);
    }

    /// Notes where a partition that is not here yet is to go.
    pub(crate) fn wish(&self, name: String, place: Place) {
        self.places().wishes.insert(name, place);
    }

    pub(crate) fn path(&self, place: Place) -> &Path {
        &self.dirs[place.0].path
    }

    /// Each directory's path, in the order of their places.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        self.dirs.iter().map(|dir| dir.path.clone()).collect()
    }

    pub(crate) fn has_failed(&self, place: Place) -> bool {
        self.places().dirs[place.0].0 == Condition::Failed
    }

    /// Whether that is news.
    pub(crate) fn set_condition(&self, place: Place, condition: Condition) -> bool {
        let known = &mut self.places().dirs[place.0].0;
        *known != Condition::Failed && std::mem::replace(known, condition) != condition
    }

    pub(crate) fn examining(&self, place: Place) -> &Semaphore {
        &self.dirs[place.0].examining
    }

    /// Does a job of the start in each directory. One that fails at it, and proves to have failed as a whole, is done
    /// without if the node can do that.
    pub(super) fn in_each(
        &self,
        disk: &Disk,
        mut job: impl FnMut(Place, &DataDir) -> Result<(), DataDirError>,
    ) -> Result<(), DataDirError> {
        for (place, dir) in (0..).map(Place).zip(&self.dirs).filter(|(place, _)| !self.has_failed(*place)) {
            let Err(error) = job(place, dir) else { continue };
            let Some(cause) = examine(disk, &dir.path) else { return Err(error) };
            self.set_condition(place, Condition::Failed);
            if self.is_crippled(self.metadata.is_some()) {
                return Err(error);
            }
            let error = DataDirError::Failed { dir: dir.path.clone(), cause: cause.to_string() };
            tracing::error!("{error}; its replicas are offline\n  help: {}", error.help());
        }
        Ok(())
    }

    /// Whether the node cannot go on: the directory of its metadata log has failed, or every one has.
    pub(crate) fn is_crippled(&self, is_controller: bool) -> bool {
        (is_controller && self.has_failed(self.metadata_place()))
            || self.places().dirs.iter().all(|(condition, _)| *condition == Condition::Failed)
    }
}

/// Writes a byte through to the disk that holds a data directory.
pub(crate) fn probe(disk: &Disk, dir: &Path) -> io::Result<()> {
    let file = disk.open(&dir.join(PROBE_FILE), OpenMode::Create)?;
    disk.write_all(&file, BytePosition(0), b"\n")?;
    disk.sync(&file)
}

/// Fails if a data directory is no longer where it was, as when its disk has been unmounted.
pub(crate) fn check_presence(disk: &Disk, dir: &Path) -> io::Result<()> {
    disk.open(&dir.join(identity::FILE), OpenMode::Read).map(drop)
}

/// What is wrong with a data directory as a whole, other than a shortage that may pass.
pub(crate) fn examine(disk: &Disk, dir: &Path) -> Option<io::Error> {
    check_presence(disk, dir).and_then(|()| probe(disk, dir)).err().filter(|error| !is_shortage(error))
}

pub(crate) fn is_shortage(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::OutOfMemory)
        || error.raw_os_error().is_some_and(|code| OUT_OF_DESCRIPTORS.contains(&code))
}
