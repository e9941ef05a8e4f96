//! Rebuilds a lost quorum from one stopped voter's metadata log, with that node as the only voter.
//!
//! One file is replaced, so a crash leaves the old quorum or the new. No partition is touched.

mod error;
mod metadata;

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ringmill_cluster::StoppedVoter;
use ringmill_config::BrokerConfig;
use ringmill_log::directory::{self, Kind};
use ringmill_rt::{Disk, DiskLock};
use ringmill_shard::controller::{read_store, replace_store};
use ringmill_shard::{DataDirError, METADATA_DIR, check_formats, identify};
use ringmill_wire::BrokerId;

pub use self::error::RecoveryError;
pub use self::metadata::Prospect;

/// A stopped voter, whose directories are locked for as long as this exists.
pub struct Survivor {
    /// What its metadata log holds.
    pub log: StoppedVoter,
    /// The partitions on its disks that this metadata does not give it. Its next start sets them aside.
    pub unknown_partitions: Vec<PathBuf>,
    store: PathBuf,
    _locks: Vec<DiskLock>,
}

impl Survivor {
    /// Reads the node that `config` describes, and changes nothing.
    pub fn open(disk: &Disk, config: &BrokerConfig) -> Result<Self, RecoveryError> {
        let node = config.node_id;
        if !config.cluster.is_controller {
            return Err(RecoveryError::NoController(node));
        }
        check_formats(disk, &config.log_dirs).map_err(DataDirError::from)?;
        let (mut locks, mut found, mut used) = (Vec::new(), None::<(PathBuf, StoppedVoter)>, Vec::new());
        for dir in &config.log_dirs {
            let Some(identity) = identify(disk, dir, node)? else { continue };
            locks.push(disk.lock(&dir.join(".lock")).map_err(|source| match source.kind() {
                ErrorKind::WouldBlock => DataDirError::Locked(dir.clone()),
                _ => DataDirError::Io { action: "lock", path: dir.clone(), source },
            })?);
            used.push(dir);
            let store = dir.join(METADATA_DIR);
            let Some(log) = read_store(disk, &store)? else { continue };
            if log.owner != (node, identity.directory) {
                return Err(RecoveryError::OtherVoter(store, log.owner.0));
            }
            if let Some((other, _)) = found.replace((store.clone(), log)) {
                return Err(DataDirError::Twice(other, store).into());
            }
        }
        let (store, log) = found.ok_or_else(|| RecoveryError::NoLog(config.log_dirs.clone()))?;
        let mut unknown_partitions = Vec::new();
        for dir in used {
            let entries =
                disk.list(dir).map_err(|source| DataDirError::Io { action: "read", path: dir.clone(), source })?;
            let paths = entries.into_iter().filter(|entry| entry.is_dir).map(|entry| dir.join(entry.name));
            unknown_partitions.extend(paths.filter(|path| is_unknown(disk, path, &log)));
        }
        Ok(Self { log, unknown_partitions, store, _locks: locks })
    }

    /// The brokers whose records are gone: the other voters, with those in `lost` and without those in `kept`.
    pub fn lost_brokers(&self, lost: &[BrokerId], kept: &[BrokerId]) -> Result<BTreeSet<BrokerId>, RecoveryError> {
        let (image, own) = (&self.log.image, self.log.owner.0);
        if let Some(stranger) = lost.iter().chain(kept).find(|id| image.broker(**id).is_none()) {
            return Err(RecoveryError::UnknownBroker(*stranger));
        }
        if let Some(both) = lost.iter().find(|id| kept.contains(id) || **id == own) {
            return Err(RecoveryError::LostAndKept(*both));
        }
        let voters = image.voters().iter().map(|voter| voter.node);
        let gone = voters.filter(|id| *id != own && !kept.contains(id) && image.broker(*id).is_some());
        Ok(gone.chain(lost.iter().copied()).collect())
    }

    /// What each of a topic's partitions can count on, in order.
    pub fn prospects(topic: &ringmill_cluster::Topic, lost: &BTreeSet<BrokerId>) -> Vec<Prospect> {
        topic.partitions().map(|(_, partition)| Prospect::of(partition, lost)).collect()
    }

    /// Makes the node the only voter.
    pub fn rebuild(self, disk: &Disk, lost: &BTreeSet<BrokerId>) -> Result<(), RecoveryError> {
        let checkpoint = self.log.rebuilt(metadata::rebuilt(&self.log, lost))?;
        Ok(replace_store(disk, &self.store, &checkpoint)?)
    }
}

fn is_unknown(disk: &Disk, path: &Path, log: &StoppedVoter) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let Kind::Partition { topic, index } = directory::kind(&name) else { return false };
    let id = directory::topic_id(disk, path).ok().flatten();
    let topic = log.image.topic(topic).filter(|topic| id.is_none_or(|id| id == topic.id()));
    let partition = topic.and_then(|topic| topic.partition(index));
    let is_deleted = id.is_some_and(|id| log.committed_image.deleted_topic(id).is_some());
    !is_deleted && !partition.is_some_and(|partition| partition.replicas.contains(&log.owner.0))
}
