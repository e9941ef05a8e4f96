//! The node's data directories: whose they are, and which holds each partition.

mod error;
mod identity;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use ringmill_cluster::{Image, Slot};
use ringmill_log::directory::{self, Kind};
use ringmill_rt::{Disk, DiskLock, Entry, Host, Lane, Queue, Rt};
use ringmill_wire::{BrokerId, ClusterId, DirectoryId};

pub use self::error::DataDirError;
use self::identity::{Identity, Unreadable};

/// No partition can have this name, and Kafka's own, `__cluster_metadata-0`, is left to mark Kafka's directories.
const METADATA_DIR: &str = "ringmill.metadata";
const LOCK_FILE: &str = ".lock";
/// Kafka writes at least one of these in every directory that it formats or uses.
const KAFKA_FILES: [&str; 5] = [
    "meta.properties",
    "bootstrap.checkpoint",
    "__cluster_metadata-0",
    "recovery-point-offset-checkpoint",
    ".kafka_cleanshutdown",
];

struct DataDir {
    path: PathBuf,
    identity: Identity,
    /// The directories that it held at the start.
    found: Vec<String>,
    _lock: Mutex<DiskLock>,
}

/// The directories of `log.dirs`, locked for as long as this exists.
pub struct DataDirs {
    dirs: Vec<DataDir>,
    /// Which of `dirs` held each partition, and the metadata, at the start.
    places: BTreeMap<String, usize>,
    /// Random bits for the names of the directories that are set aside at the start.
    stray_tag: u128,
}

impl DataDirs {
    /// Locks the directories, creating those that are missing. One that is not this node's is refused before anything
    /// is written to any of them.
    pub fn claim(host: &Host, paths: &[PathBuf], node: BrokerId) -> Result<Self, DataDirError> {
        let disk = host.disk();
        paths.iter().try_for_each(|path| inspect(&disk, path, node).map(drop))?;

        let mut all = Self { dirs: Vec::new(), places: BTreeMap::new(), stray_tag: host.random_u128() };
        for path in paths {
            disk.create_dir(path).map_err(failed("create", path))?;
            let lock = disk.lock(&path.join(LOCK_FILE)).map_err(|source| match source.kind() {
                ErrorKind::WouldBlock => DataDirError::Locked(path.clone()),
                _ => failed("lock", path)(source),
            })?;
            // Again, as the last holder of the lock may have been at work during the first look.
            let (identity, found) = inspect(&disk, path, node)?;
            let fresh = || Identity { node, directory: DirectoryId::from_random(host.random_u128()), cluster: None };
            let is_new = identity.is_none();
            let dir =
                DataDir { path: path.clone(), identity: identity.unwrap_or_else(fresh), found, _lock: lock.into() };
            if is_new {
                // Each level is synced, as a start that was killed may have left any of them created and unsynced.
                for ancestor in path.ancestors().filter(|dir| dir.file_name().is_some()) {
                    disk.create_dir(ancestor).map_err(failed("create", ancestor))?;
                }
                write_identity(&disk, path, &dir.identity)?;
            }
            all.add(dir)?;
        }
        Ok(all)
    }

    fn add(&mut self, dir: DataDir) -> Result<(), DataDirError> {
        if let Some(twin) = self.dirs.iter().find(|other| other.identity.directory == dir.identity.directory) {
            return Err(DataDirError::Cloned(twin.path.clone(), dir.path));
        }
        if let (Some(expected), Some(found)) = (self.cluster_id(), dir.identity.cluster)
            && found != expected
        {
            return Err(DataDirError::OtherCluster { dir: dir.path, found, expected });
        }
        let is_placed =
            |name: &&String| *name == METADATA_DIR || matches!(directory::kind(name), Kind::Partition { .. });
        for name in dir.found.iter().filter(is_placed) {
            if let Some(other) = self.places.insert(name.clone(), self.dirs.len()) {
                return Err(DataDirError::Twice(self.dirs[other].path.join(name), dir.path.join(name)));
            }
        }
        self.dirs.push(dir);
        Ok(())
    }

    /// Each directory's id.
    pub fn ids(&self) -> Vec<DirectoryId> {
        self.dirs.iter().map(|dir| dir.identity.directory).collect()
    }

    /// The cluster that the directories had joined before this start.
    pub(crate) fn cluster_id(&self) -> Option<ClusterId> {
        self.dirs.iter().find_map(|dir| dir.identity.cluster)
    }

    fn metadata_home(&self) -> &DataDir {
        &self.dirs[self.places.get(METADATA_DIR).copied().unwrap_or(0)]
    }

    pub(crate) fn metadata_dir(&self) -> PathBuf {
        self.metadata_home().path.join(METADATA_DIR)
    }

    pub(crate) fn metadata_directory_id(&self) -> DirectoryId {
        self.metadata_home().identity.directory
    }

    /// Where the partition directory of this name is, or is to be.
    pub(crate) fn place(&self, name: &str, slot: Slot) -> PathBuf {
        self.found_at_start(name).unwrap_or_else(|| self.dirs[slot.0 as usize % self.dirs.len()].path.join(name))
    }

    pub(crate) fn found_at_start(&self, name: &str) -> Option<PathBuf> {
        self.places.get(name).map(|place| self.dirs[*place].path.join(name))
    }

    /// Holds the directories against the metadata, before any log is open. Partitions that it does not know are set
    /// aside. Returns those whose deletion was committed and is still to be finished.
    pub(crate) fn reconcile(&self, disk: &Disk, image: &Image) -> Result<Vec<PathBuf>, DataDirError> {
        let expected = image.cluster_id();
        if let Some((dir, found)) = self.dirs.iter().find_map(|dir| Some((dir, dir.identity.cluster?)))
            && found != expected
        {
            return Err(DataDirError::OtherCluster { dir: dir.path.clone(), found, expected });
        }
        self.check_for_missing(image)?;

        let mut deleted = Vec::new();
        for dir in &self.dirs {
            if dir.identity.cluster.is_none() {
                write_identity(disk, &dir.path, &Identity { cluster: Some(expected), ..dir.identity })?;
            }
            for name in &dir.found {
                let is_known = |topic, index| image.topic(topic).is_some_and(|topic| topic.partition(index).is_some());
                match directory::kind(name) {
                    Kind::Partition { topic, index } if !is_known(topic, index) => {
                        let aside = directory::set_aside(disk, &dir.path.join(name), self.stray_tag)?;
                        tracing::warn!("{name:?} is no partition of this cluster, and is set aside as {aside:?}");
                    }
                    Kind::Deleted => deleted.push(dir.path.join(name)),
                    Kind::Partition { .. } | Kind::Stray | Kind::Other => {}
                }
            }
        }
        Ok(deleted)
    }

    /// A partition has no directory if the node died just after committing it. If a whole data directory has gone as
    /// well, as when a disk is not mounted, starting it empty would be a silent loss.
    fn check_for_missing(&self, image: &Image) -> Result<(), DataDirError> {
        let names =
            image.topics().flat_map(|topic| topic.partitions().map(|(index, _)| directory::name(topic.name(), index)));
        let mut missing = names.filter(|name| !self.places.contains_key(name));
        let Some(example) = missing.next() else { return Ok(()) };
        let count = 1 + missing.count();

        let (ids, last_run) = (self.ids(), image.broker(self.dirs[0].identity.node));
        if last_run.is_some_and(|broker| broker.directories.iter().any(|id| !ids.contains(id))) {
            return Err(DataDirError::MissingDirectory { count, example });
        }
        tracing::warn!("{count} partitions, such as {example}, have no directory, and start empty");
        Ok(())
    }
}

/// Reads a directory's identity and the names of the directories in it, and changes nothing.
fn inspect(disk: &Disk, dir: &Path, node: BrokerId) -> Result<(Option<Identity>, Vec<String>), DataDirError> {
    let entries = match disk.list(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries.map_err(failed("read", dir))?,
    };
    if entries.iter().any(|entry| KAFKA_FILES.iter().any(|name| entry.name == *name)) {
        return Err(DataDirError::Kafka(dir.to_owned()));
    }
    let name = |entry: &Entry| entry.name.to_string_lossy().into_owned();
    let found: Vec<_> = entries.iter().filter(|entry| entry.is_dir).map(name).collect();

    let path = dir.join(identity::FILE);
    match disk.read_file(&path).map_err(failed("read", &path))?.map(|bytes| Identity::decode(&bytes)) {
        Some(Ok(identity)) if identity.node == node => Ok((Some(identity), found)),
        Some(Ok(other)) => Err(DataDirError::OtherNode { dir: dir.to_owned(), found: other.node, configured: node }),
        Some(Err(Unreadable::Damaged)) => Err(DataDirError::DamagedIdentity(path)),
        Some(Err(Unreadable::NewerVersion(version))) => Err(DataDirError::NewerIdentity(path, version)),
        // Loose files are never touched, but someone's `photos-2024` would be taken for a partition and set aside.
        None => match found.iter().find(|name| *name != "lost+found" && !name.starts_with('.')) {
            Some(name) => Err(DataDirError::Foreign { dir: dir.to_owned(), found: name.clone() }),
            None => Ok((None, Vec::new())),
        },
    }
}

fn write_identity(disk: &Disk, dir: &Path, identity: &Identity) -> Result<(), DataDirError> {
    let path = dir.join(identity::FILE);
    disk.replace_file(&path, identity.encode().as_bytes())
        .and_then(|()| disk.sync_dir(dir))
        .map_err(failed("write", &path))
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> DataDirError {
    move |source| DataDirError::Io { action, path: path.to_owned(), source }
}

/// Removes a directory that is marked as deleted. If that fails or is cut short, the next start tries again.
pub(crate) fn remove_in_background(rt: &Rt, dir: PathBuf) {
    let removal = rt.blocking(Lane::Background, move |disk| disk.remove_dir(&dir).map_err(failed("remove", &dir)));
    rt.spawn(Queue::Background, async move {
        if let Err(error) = removal.await {
            tracing::warn!("a deleted partition's files remain: {error}");
        }
    });
}
