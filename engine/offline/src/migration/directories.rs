//! The directories as wholes: their locks, their identities, and the renames that take them from Kafka.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ringmill_rt::{Disk, DiskLock, Entry};
use ringmill_shard::identity::{self, Identity};
use ringmill_shard::{KAFKA_FILES, METADATA_DIR, NewerFormat, check_formats};
use ringmill_wire::{BrokerId, ClusterId, DirectoryId, Offset};
use siphasher::sip128::SipHasher13;

use super::Mode;
use super::error::{Findings, MigrationError, Refusal, failed};

const LOCK: &str = ".lock";
const META_PROPERTIES: &str = "meta.properties";
const KRAFT_LOG: &str = "__cluster_metadata-0";
const CLEAN_SHUTDOWN: &str = ".kafka_cleanshutdown";
pub(super) const RECOVERY_POINTS: &str = "recovery-point-offset-checkpoint";
pub(super) const LOG_STARTS: &str = "log-start-offset-checkpoint";
/// With these and [`KAFKA_FILES`], all that Kafka keeps beside its partitions.
const OTHER_FILES: [&str; 4] =
    [META_PROPERTIES, LOG_STARTS, "replication-offset-checkpoint", "cleaner-offset-checkpoint"];
/// Added to the name of each of Kafka's files that is kept aside.
const ASIDE: &str = ".kafka";

pub(super) const NAME_THEM_ALL: &str =
    "name every directory of Kafka's log.dirs, and its metadata.log.dir if it has one, once each, and no other";

/// An offset for each partition, by the name of its directory.
pub(super) type Checkpoint = BTreeMap<String, Offset>;

pub(super) struct Directory {
    pub(super) path: PathBuf,
    pub(super) id: DirectoryId,
    pub(super) subdirectories: Vec<String>,
    names: BTreeSet<String>,
}

impl Directory {
    fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    fn has_aside(&self, name: &str) -> bool {
        self.has(&format!("{name}{ASIDE}"))
    }

    /// Where one of Kafka's files is now, if it ever was.
    fn find(&self, name: &str) -> Option<PathBuf> {
        let candidates = [name.to_owned(), format!("{name}{ASIDE}")];
        candidates.into_iter().find(|name| self.has(name)).map(|name| self.path.join(name))
    }

    pub(super) fn kraft_log(&self) -> Option<PathBuf> {
        self.find(KRAFT_LOG)
    }

    pub(super) fn was_stopped_cleanly(&self) -> bool {
        self.find(CLEAN_SHUTDOWN).is_some()
    }

    pub(super) fn checkpoint(&self, disk: &Disk, name: &str) -> Result<Checkpoint, MigrationError> {
        let Some(path) = self.find(name) else { return Ok(Checkpoint::new()) };
        let bytes = disk.read_file(&path).map_err(failed("read", &path))?.unwrap_or_default();
        parse_checkpoint(&bytes).ok_or_else(|| Refusal::damaged(&path, "it is no list of offsets in version 0").into())
    }

    fn set_aside(&self, disk: &Disk, name: &str) -> Result<(), MigrationError> {
        let path = self.path.join(name);
        disk.rename(&path, &self.path.join(format!("{name}{ASIDE}"))).map_err(failed("rename", &path))?;
        self.sync(disk)
    }

    fn sync(&self, disk: &Disk) -> Result<(), MigrationError> {
        disk.sync_dir(&self.path).map_err(failed("sync", &self.path))
    }
}

/// All the directories of one node, locked for as long as this exists.
pub(super) struct Directories {
    pub(super) cluster: ClusterId,
    pub(super) node: BrokerId,
    pub(super) all: Vec<Directory>,
    locks: Locks,
}

#[derive(Default)]
struct Locks {
    held: Vec<DiskLock>,
    created: Vec<PathBuf>,
}

impl Locks {
    /// A dry run creates no lock file. Where there is none, no broker runs.
    fn take(&mut self, disk: &Disk, dir: &Path, mode: Mode) -> Result<(), MigrationError> {
        let (path, exists) = (dir.join(LOCK), list(disk, dir)?.iter().any(|entry| entry.name == LOCK));
        if !exists && mode == Mode::DryRun {
            return Ok(());
        }
        self.held.push(disk.lock(&path).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => {
                let reason = format_args!("{} is locked: a broker is running on it", dir.display());
                Refusal::new(reason, "stop the broker, by SIGTERM, and wait until its process has ended").into()
            }
            _ => failed("lock", &path)(error),
        })?);
        self.created.extend((!exists).then_some(path));
        Ok(())
    }

    fn remove_created(&self, disk: &Disk) {
        // One that stays is harmless.
        self.created.iter().for_each(|path| _ = disk.remove_file(path));
    }
}

impl Directories {
    pub(super) fn claim(disk: &Disk, paths: &[PathBuf], mode: Mode) -> Result<Self, MigrationError> {
        check_formats(disk, paths).map_err(|newer| Refusal::new(newer, NewerFormat::HELP))?;
        // Before the locks, so that a wrong path gets no lock file, and one that is named twice does not seem in use.
        identify_all(disk, paths)?;
        let mut locks = Locks::default();
        let locked = paths.iter().try_for_each(|path| locks.take(disk, path, mode));
        let identified = locked.and_then(|()| identify_all(disk, paths));
        let (cluster, node, all) = identified.inspect_err(|_| locks.remove_created(disk))?;
        Ok(Self { cluster, node, all, locks })
    }

    /// Leaves the directories as they were found.
    pub(super) fn remove_own_locks(&self, disk: &Disk) {
        self.locks.remove_created(disk);
    }

    /// Kafka creates its checkpoints in each of its `log.dirs` when it starts.
    pub(super) fn log_dirs(&self) -> impl Iterator<Item = &Directory> {
        self.all.iter().filter(|dir| {
            let has_partitions = dir.subdirectories.iter().any(|name| is_partition(name));
            self.all.len() == 1 || dir.kraft_log().is_none() || dir.find(RECOVERY_POINTS).is_some() || has_partitions
        })
    }

    /// The one that gets Ringmill's metadata log, in whatever order they are named.
    pub(super) fn home(&self) -> &Directory {
        self.log_dirs().min_by_key(|dir| (dir.kraft_log().is_none(), dir.id)).expect("there is a log directory")
    }

    /// The one with Kafka's metadata log.
    pub(super) fn kraft_home(&self) -> Result<&Directory, Refusal> {
        match self.all.iter().filter(|dir| dir.kraft_log().is_some()).collect::<Vec<_>>()[..] {
            [one] => Ok(one),
            [] => Err(Refusal::new(
                format_args!("no directory holds {KRAFT_LOG}, where Kafka keeps its topics and their configs"),
                "name Kafka's metadata.log.dir too; a Kafka that has never run has nothing to adopt, so empty its \
                 directories instead",
            )),
            _ => Err(Refusal::new(format_args!("several directories hold {KRAFT_LOG}"), NAME_THEM_ALL)),
        }
    }

    /// The cluster's id as Kafka's clients know it.
    pub(super) fn cluster_name(&self, disk: &Disk) -> Result<String, MigrationError> {
        for file in self.all.iter().filter_map(|dir| dir.find(META_PROPERTIES)) {
            let bytes = disk.read_file(&file).map_err(failed("read", &file))?.unwrap_or_default();
            if let Some(name) = properties(&bytes).remove("cluster.id") {
                return Ok(name);
            }
        }
        Ok(self.cluster.to_string())
    }

    /// Whether Kafka has been shut out.
    pub(super) fn are_committed(&self) -> bool {
        self.kraft_home().is_ok_and(|dir| !dir.has(META_PROPERTIES))
    }

    /// Whether nothing is left to do but renames. The identities are written last.
    pub(super) fn are_converted(&self) -> bool {
        self.log_dirs().all(|dir| dir.has(identity::FILE))
    }

    /// Shuts Kafka out, which does not start unless each of its directories has a `meta.properties`.
    pub(super) fn commit(&self, disk: &Disk) -> Result<(), MigrationError> {
        let dir = self.kraft_home()?;
        // A run that was killed may have left its rename unsynced.
        if self.are_committed() { dir.sync(disk) } else { dir.set_aside(disk, META_PROPERTIES) }
    }

    pub(super) fn write_identities(&self, disk: &Disk) -> Result<(), MigrationError> {
        self.log_dirs().try_for_each(|dir| {
            let identity = Identity { node: self.node, directory: dir.id, cluster: Some(self.cluster) };
            let path = dir.path.join(identity::FILE);
            disk.replace_file(&path, identity.encode().as_bytes()).map_err(failed("write", &path))?;
            dir.sync(disk)
        })
    }

    /// Lets Ringmill in, which does not start while any of [`KAFKA_FILES`] has its name.
    pub(super) fn set_kafka_aside(&self, disk: &Disk) -> Result<(), MigrationError> {
        self.all.iter().try_for_each(|dir| dir.sync(disk))?;
        for dir in &self.all {
            let names: BTreeSet<_> = list(disk, &dir.path)?.into_iter().map(|entry| entry.name).collect();
            let has = |name: &str| names.contains(std::ffi::OsStr::new(name));
            // Without them, a `meta.properties` is the one that Ringmill writes for a controller that has no vote.
            if KAFKA_FILES.into_iter().any(has) {
                let mut present = OTHER_FILES.into_iter().chain(KAFKA_FILES).filter(|name| has(name));
                present.try_for_each(|name| dir.set_aside(disk, name))?;
            }
        }
        Ok(())
    }
}

fn is_partition(name: &str) -> bool {
    use ringmill_log::directory::{Kind, kind};
    name != KRAFT_LOG && matches!(kind(name), Kind::Partition { .. })
}

pub(super) fn list(disk: &Disk, dir: &Path) -> Result<Vec<Entry>, MigrationError> {
    disk.list(dir).map_err(failed("read", dir))
}

fn identify_all(disk: &Disk, paths: &[PathBuf]) -> Result<(ClusterId, BrokerId, Vec<Directory>), MigrationError> {
    let (mut findings, mut all, mut owner) = (Findings::default(), Vec::<Directory>::new(), None);
    for path in paths {
        let Some((found, dir)) = findings.collect(identify(disk, path))? else { continue };
        let (cluster, node) = *owner.get_or_insert(found);
        if found != (cluster, node) {
            let (first, path, (other_cluster, other_node)) = (all[0].path.display(), path.display(), found);
            findings.refuse(
                format_args!(
                    "{first} is of node {node} in cluster {cluster}, and {path} of node {other_node} in cluster \
                     {other_cluster}"
                ),
                "name the directories of one node; for a cluster of several, follow the MirrorMaker recipe in \
                 docs/migration.md",
            );
        } else if let Some(twin) = all.iter().find(|other| other.id == dir.id) {
            let reason = format!("{} and {} are one directory, or copies of one", twin.path.display(), path.display());
            findings.refuse(reason, NAME_THEM_ALL);
        }
        all.push(dir);
    }
    findings.stop_if_refused()?;
    let (cluster, node) = owner.ok_or_else(|| Refusal::new("no directory is named", NAME_THEM_ALL))?;
    let is_kafkas = |dir: &&Directory| dir.has(KRAFT_LOG) && dir.has(META_PROPERTIES);
    let is_ringmills = |dir: &&Directory| dir.has(identity::FILE) || dir.has(METADATA_DIR) || dir.has_aside(KRAFT_LOG);
    if let (Some(_), Some(dir)) = (all.iter().find(is_kafkas), all.iter().find(is_ringmills)) {
        let reason = format_args!("{} holds what is left of an earlier migration", dir.path.display());
        return Err(Refusal::new(reason, "take every step of \"The way back\" in docs/migration.md first").into());
    }
    Ok((cluster, node, all))
}

fn identify(disk: &Disk, path: &Path) -> Result<((ClusterId, BrokerId), Directory), MigrationError> {
    let entries = list(disk, path)?;
    let name = |entry: &Entry| entry.name.to_string_lossy().into_owned();
    let mut dir = Directory {
        path: path.to_owned(),
        id: DirectoryId::ZERO,
        subdirectories: entries.iter().filter(|entry| entry.is_dir).map(name).collect(),
        names: entries.iter().map(name).collect(),
    };
    let own = dir.has(identity::FILE).then(|| path.join(identity::FILE));
    let Some(file) = own.clone().or_else(|| dir.find(META_PROPERTIES)) else {
        let reason = format_args!("{} is no data directory of Kafka's: it has no {META_PROPERTIES}", path.display());
        return Err(Refusal::new(reason, NAME_THEM_ALL).into());
    };
    let bytes = disk.read_file(&file).map_err(failed("read", &file))?.unwrap_or_default();
    let identity = match own {
        Some(_) => Identity::decode(&bytes).map_err(|_| Refusal::damaged(&file, "this release cannot read it"))?,
        None => parse_meta_properties(&file, &bytes)?,
    };
    dir.id = identity.directory;
    Ok(((identity.cluster.unwrap_or_default(), identity.node), dir))
}

fn parse_meta_properties(path: &Path, bytes: &[u8]) -> Result<Identity, Refusal> {
    const MAX_NAME_BYTES: usize = 255;
    const UPGRADE: &str = "upgrade to Kafka 4 first, and run it once; or follow the MirrorMaker recipe in \
        docs/migration.md";
    let values = properties(bytes);
    let refuse = |what: &str, cure| Refusal::new(format_args!("{} {what}", path.display()), cure);
    let lacks = |key: &str| Refusal::damaged(path, format_args!("it has no valid {key}"));
    match values.get("version").map(String::as_str) {
        Some("1") => {}
        Some("0") => return Err(refuse("is of a Kafka that kept its metadata in ZooKeeper", UPGRADE)),
        Some(_) => return Err(refuse("has a version that this release does not know", super::unserved::TOO_NEW)),
        None => return Err(lacks("version")),
    }
    // A backslash begins an escape, so the text would not be the one that Kafka has told its clients.
    let name =
        values.get("cluster.id").filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains('\\'));
    let cluster = cluster_id_of(name.ok_or_else(|| lacks("cluster.id"))?);
    let directory = values.get("directory.id").ok_or_else(|| refuse("is of a Kafka older than 3.7", UPGRADE))?;
    Ok(Identity {
        node: BrokerId(values.get("node.id").and_then(|id| id.parse().ok()).ok_or_else(|| lacks("node.id"))?),
        directory: directory.parse().map_err(|_| lacks("directory.id"))?,
        cluster: Some(cluster),
    })
}

/// The id that nodes know a cluster by. Kafka takes any text for one, and only some texts spell 16 bytes.
fn cluster_id_of(name: &str) -> ClusterId {
    let spelt = name.parse().ok().filter(|id| *id != ClusterId::ZERO);
    spelt.unwrap_or_else(|| ClusterId::from_random(SipHasher13::new().hash(name.as_bytes()).as_u128()))
}

fn properties(bytes: &[u8]) -> BTreeMap<String, String> {
    let text = String::from_utf8_lossy(bytes);
    let pairs = text.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split_once('='));
    pairs.map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned())).collect()
}

/// Kafka creates the file empty.
fn parse_checkpoint(bytes: &[u8]) -> Option<Checkpoint> {
    let words: Vec<_> = str::from_utf8(bytes).ok()?.split_whitespace().collect();
    let ["0", count, entries @ ..] = &words[..] else { return words.is_empty().then(Checkpoint::new) };
    let (entries, []) = entries.as_chunks() else { return None };
    let entry = |[topic, index, offset]: &[&str; 3]| Some((format!("{topic}-{index}"), Offset(offset.parse().ok()?)));
    (count.parse() == Ok(entries.len())).then(|| entries.iter().map(entry).collect())?
}
