//! The node's data directories: whose they are, and which holds each partition.

mod clean_stop;
mod error;
mod formats;
pub mod identity;
mod namesakes;
mod places;
mod reconcile;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use async_lock::Semaphore;
use ringmill_cluster::BrokerEpoch;
use ringmill_log::directory::{self, Kind};
use ringmill_rt::{Disk, DiskLock, Entry, Host, Lane, OpenMode, Queue, Rt};
use ringmill_wire::{BrokerId, ClusterId, DirectoryId};

pub use self::error::DataDirError;
pub use self::formats::{NewerFormat, check_formats};
use self::identity::{Identity, Unreadable};
use self::places::Places;
pub(crate) use self::places::{Condition, Place, check_presence, examine, is_shortage, probe};
pub(crate) use self::reconcile::discard;

/// No partition can have this name, and Kafka's own, `__cluster_metadata-0`, is left to mark Kafka's directories.
pub const METADATA_DIR: &str = "ringmill.metadata";
const LOCK_FILE: &str = ".lock";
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
    /// Held while it is examined, so that a disk which is slow to fail ties up one helper.
    examining: Semaphore,
    _lock: Mutex<DiskLock>,
}

/// The directories of `log.dirs`, locked for as long as this exists.
pub struct DataDirs {
    dirs: Vec<DataDir>,
    /// Those that could not be read or locked at the start, and why. Nothing is known of what they hold.
    unusable: Vec<(PathBuf, String)>,
    /// Which of `dirs` held the metadata log at the start.
    metadata: Option<Place>,
    places: Mutex<Places>,
    /// The partitions' names that several directories held at the start.
    namesakes: BTreeMap<String, Vec<Place>>,
    /// Random bits for the names of the directories that are set aside at the start.
    stray_tag: u128,
}

impl DataDirs {
    /// Locks the directories, creating those that are missing. One that is not this node's, or is a later release's, is
    /// refused before anything is written to any of them. One that fails is done without, if the node has run on
    /// another before.
    pub fn claim(host: &Host, paths: &[PathBuf], node: BrokerId) -> Result<Self, DataDirError> {
        let disk = host.disk();
        check_formats(&disk, paths)?;
        let looks: Vec<_> = paths.iter().map(|path| inspect(&disk, path, node)).collect();
        let has_run = looks.iter().flatten().any(|(identity, _)| identity.is_some_and(|it| it.cluster.is_some()));
        let is_bearable = |error: &DataDirError| has_run && matches!(error, DataDirError::Io { .. });
        looks.into_iter().filter_map(Result::err).find(|error| !is_bearable(error)).map_or(Ok(()), Err)?;

        let (places, namesakes) = Default::default();
        let (dirs, unusable, stray_tag) = (Vec::new(), Vec::new(), host.random_u128());
        let mut all = Self { dirs, unusable, metadata: None, places, namesakes, stray_tag };
        for (number, path) in paths.iter().enumerate() {
            let is_last_hope = all.dirs.is_empty() && number + 1 == paths.len();
            match DataDir::claim(host, path, node) {
                Ok(dir) => all.add(dir)?,
                Err(error) if is_bearable(&error) && !is_last_hope => {
                    all.unusable.push((path.clone(), error.to_string()))
                }
                Err(error) => return Err(error),
            }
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
        let place = Place(self.dirs.len());
        self.places().dirs.push(Default::default());
        if dir.found.iter().any(|name| name == METADATA_DIR)
            && let Some(other) = self.metadata.replace(place)
        {
            return Err(DataDirError::Twice(self.path(other).join(METADATA_DIR), dir.path.join(METADATA_DIR)));
        }
        for name in dir.found.iter().filter(|name| matches!(directory::kind(name), Kind::Partition { .. })) {
            match self.find(name) {
                Some(first) => self.namesakes.entry(name.clone()).or_insert_with(|| vec![first]).push(place),
                None => self.record(name, Some(place)),
            }
        }
        self.dirs.push(dir);
        Ok(())
    }

    /// The directories that could not be used at the start.
    pub(crate) fn unusable(&self) -> impl Iterator<Item = &Path> {
        self.unusable.iter().map(|(path, _)| path.as_path())
    }

    /// Says which directories the node goes without, unless one of them may hold the metadata log that it needs.
    pub(crate) fn check_unusable(&self, is_controller: bool) -> Result<(), DataDirError> {
        for (path, cause) in &self.unusable {
            let error = DataDirError::Failed { dir: path.clone(), cause: cause.clone() };
            if is_controller && self.metadata.is_none() {
                return Err(error);
            }
            tracing::error!("{error}; its replicas are offline\n  help: {}", error.help());
        }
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

    fn metadata_place(&self) -> Place {
        self.metadata.unwrap_or(Place(0))
    }

    fn metadata_home(&self) -> &DataDir {
        &self.dirs[self.metadata_place().0]
    }

    pub(crate) fn metadata_dir(&self) -> PathBuf {
        self.metadata_home().path.join(METADATA_DIR)
    }

    pub(crate) fn metadata_directory_id(&self) -> DirectoryId {
        self.metadata_home().identity.directory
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
        self.dirs
            .iter()
            .map(read)
            .reduce(|one, other| one.filter(|_| one == other))?
            .filter(|_| self.unusable.is_empty())
    }

    /// Says that every log is whole and durable.
    pub(crate) fn mark_clean(&self, disk: &Disk, epoch: BrokerEpoch) -> Result<(), DataDirError> {
        self.dirs.iter().try_for_each(|dir| {
            write(disk, &dir.path, clean_stop::FILE, &clean_stop::encode(dir.identity.directory, epoch))
        })
    }

    /// Takes that back, durably.
    pub(crate) fn mark_in_use(&self, disk: &Disk) -> Result<(), DataDirError> {
        self.in_each(disk, |_, dir| remove(disk, &dir.path, clean_stop::FILE))
    }

    /// Leaves the metadata directory's id where Kafka's tools look for it.
    pub(crate) fn offer_as_voter(&self, disk: &Disk, cluster: &str) -> Result<(), DataDirError> {
        let DataDir { path, identity: Identity { node, directory, .. }, .. } = self.metadata_home();
        let text = format!("version=1\nnode.id={node}\ndirectory.id={directory}\ncluster.id={cluster}\n");
        write(disk, path, META_PROPERTIES, &text)
    }

    /// Takes it away, as Kafka itself would start on a directory that has it.
    pub(crate) fn withdraw_offer(&self, disk: &Disk) -> Result<(), DataDirError> {
        remove(disk, &self.metadata_home().path, META_PROPERTIES)
    }
}

impl DataDir {
    fn claim(host: &Host, path: &Path, node: BrokerId) -> Result<Self, DataDirError> {
        let disk = host.disk();
        disk.create_dir(path).map_err(failed("create", path))?;
        let lock = disk.lock(&path.join(LOCK_FILE)).map_err(|source| match source.kind() {
            ErrorKind::WouldBlock => DataDirError::Locked(path.to_owned()),
            _ => failed("lock", path)(source),
        })?;
        // Again, as the last holder of the lock may have been at work during the first look.
        let (known, found) = inspect(&disk, path, node)?;
        let fresh = || Identity { node, directory: DirectoryId::from_random(host.random_u128()), cluster: None };
        let identity = known.unwrap_or_else(fresh);
        if known.is_none() {
            // Each level is synced, as a start that was killed may have left any of them created and unsynced.
            for ancestor in path.ancestors().filter(|dir| dir.file_name().is_some()) {
                disk.create_dir(ancestor).map_err(failed("create", ancestor))?;
            }
            write_identity(&disk, path, &identity)?;
        }
        Ok(Self { path: path.to_owned(), identity, found, examining: Semaphore::new(1), _lock: lock.into() })
    }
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

    match identify(disk, dir, node)? {
        Some(identity) => Ok((Some(identity), found)),
        // Loose files are never touched, but someone's `photos-2024` would be taken for a partition and set aside.
        None => match found.iter().find(|name| *name != "lost+found" && !name.starts_with('.')) {
            Some(name) => Err(DataDirError::Foreign { dir: dir.to_owned(), found: name.clone() }),
            None => Ok((None, Vec::new())),
        },
    }
}

/// The identity of one of `node`'s directories. `None` if it has never been used, as on a new disk.
pub fn identify(disk: &Disk, dir: &Path, node: BrokerId) -> Result<Option<Identity>, DataDirError> {
    let path = dir.join(identity::FILE);
    match disk.read_file(&path).map_err(failed("read", &path))?.map(|bytes| Identity::decode(&bytes)).transpose() {
        Ok(Some(other)) if other.node != node => {
            Err(DataDirError::OtherNode { dir: dir.to_owned(), found: other.node, configured: node })
        }
        Ok(identity) => Ok(identity),
        Err(Unreadable::Damaged) => Err(DataDirError::DamagedIdentity(path)),
        Err(Unreadable::NewerVersion(version)) => Err(NewerFormat::of_version(path, version).into()),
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
