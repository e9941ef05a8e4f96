//! The node's data directories: whose they are, and which holds each partition.

mod clean_stop;
mod error;
pub mod identity;
mod reconcile;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use ringmill_cluster::{BrokerEpoch, Slot};
use ringmill_log::directory::{self, Kind};
use ringmill_rt::{BytePosition, Disk, DiskLock, Entry, Host, Lane, OpenMode, Queue, Rt};
use ringmill_wire::{BrokerId, ClusterId, DirectoryId};

pub use self::error::DataDirError;
use self::identity::{Identity, Unreadable};
pub(crate) use self::reconcile::discard;

/// No partition can have this name, and Kafka's own, `__cluster_metadata-0`, is left to mark Kafka's directories.
pub const METADATA_DIR: &str = "ringmill.metadata";
const LOCK_FILE: &str = ".lock";
const PROBE_FILE: &str = ".probe";
/// Kafka's identity file. `kafka-metadata-quorum add-controller` reads the directory id from it.
const META_PROPERTIES: &str = "meta.properties";
/// Kafka writes that file, or one of these, in every directory that it formats or uses.
pub const KAFKA_FILES: [&str; 4] =
    ["bootstrap.checkpoint", "__cluster_metadata-0", "recovery-point-offset-checkpoint", ".kafka_cleanshutdown"];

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
        let place = self.places.get(name).copied().unwrap_or(slot.0 as usize % self.dirs.len());
        self.dirs[place].path.join(name)
    }

    /// Holds the directories against the cluster that the node has found, and records it in those that are new.
    pub(crate) fn join(&self, disk: &Disk, expected: ClusterId) -> Result<(), DataDirError> {
        if let Some((dir, found)) = self.dirs.iter().find_map(|dir| Some((dir, dir.identity.cluster?)))
            && found != expected
        {
            return Err(DataDirError::OtherCluster { dir: dir.path.clone(), found, expected });
        }
        let mut new = self.dirs.iter().filter(|dir| dir.identity.cluster.is_none());
        new.try_for_each(|dir| write_identity(disk, &dir.path, &Identity { cluster: Some(expected), ..dir.identity }))
    }

    /// The broker epoch of the last run, if every directory says that it stopped cleanly.
    pub(crate) fn clean_epoch(&self, disk: &Disk) -> Option<BrokerEpoch> {
        let read = |dir: &DataDir| {
            let bytes = disk.read_file(&dir.path.join(clean_stop::FILE)).ok()??;
            clean_stop::decode(&bytes, dir.identity.directory)
        };
        self.dirs.iter().map(read).reduce(|one, other| one.filter(|_| one == other))?
    }

    /// Says that every log is whole and durable.
    pub(crate) fn mark_clean(&self, disk: &Disk, epoch: BrokerEpoch) -> Result<(), DataDirError> {
        self.dirs.iter().try_for_each(|dir| {
            write(disk, &dir.path, clean_stop::FILE, &clean_stop::encode(dir.identity.directory, epoch))
        })
    }

    /// Takes that back, durably.
    pub(crate) fn mark_in_use(&self, disk: &Disk) -> Result<(), DataDirError> {
        self.dirs.iter().try_for_each(|dir| remove(disk, &dir.path, clean_stop::FILE))
    }

    /// Leaves the metadata directory's id where Kafka's tools look for it.
    pub(crate) fn offer_as_voter(&self, disk: &Disk, cluster: ClusterId) -> Result<(), DataDirError> {
        let DataDir { path, identity: Identity { node, directory, .. }, .. } = self.metadata_home();
        let text = format!("version=1\nnode.id={node}\ndirectory.id={directory}\ncluster.id={cluster}\n");
        write(disk, path, META_PROPERTIES, &text)
    }

    /// Takes it away, as Kafka itself would start on a directory that has it.
    pub(crate) fn withdraw_offer(&self, disk: &Disk) -> Result<(), DataDirError> {
        remove(disk, &self.metadata_home().path, META_PROPERTIES)
    }

    /// Each directory's path.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        self.dirs.iter().map(|dir| dir.path.clone()).collect()
    }
}

/// Writes a byte through to the disk that holds a data directory.
pub(crate) fn probe(disk: &Disk, dir: &Path) -> io::Result<()> {
    let file = disk.open(&dir.join(PROBE_FILE), OpenMode::Create)?;
    disk.write_all(&file, BytePosition(0), b"\n")?;
    disk.sync(&file)
}

/// Reads a directory's identity and the names of the directories in it, and changes nothing.
fn inspect(disk: &Disk, dir: &Path, node: BrokerId) -> Result<(Option<Identity>, Vec<String>), DataDirError> {
    let entries = match disk.list(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries.map_err(failed("read", dir))?,
    };
    let has = |name: &str| entries.iter().any(|entry| entry.name == name);
    if KAFKA_FILES.into_iter().any(has) || (has(META_PROPERTIES) && !has(identity::FILE)) {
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
    write(disk, dir, identity::FILE, &identity.encode())
}

fn write(disk: &Disk, dir: &Path, name: &str, text: &str) -> Result<(), DataDirError> {
    let path = dir.join(name);
    disk.replace_file(&path, text.as_bytes()).and_then(|()| disk.sync_dir(dir)).map_err(failed("write", &path))
}

/// A file that is not there costs no sync.
fn remove(disk: &Disk, dir: &Path, name: &str) -> Result<(), DataDirError> {
    let path = dir.join(name);
    if disk.open(&path, OpenMode::Read).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        return Ok(());
    }
    disk.remove_file(&path).and_then(|()| disk.sync_dir(dir)).map_err(failed("remove", &path))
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
