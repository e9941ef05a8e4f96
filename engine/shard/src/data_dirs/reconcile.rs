//! Holds the partition directories against the metadata, before any log is open.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ringmill_cluster::{Delta, Image, PartitionState};
use ringmill_log::LogError;
use ringmill_log::directory::{self, Kind};
use ringmill_rt::Disk;
use ringmill_wire::{BrokerId, TopicId};

use super::{DataDirError, DataDirs};

impl DataDirs {
    /// A partition has no directory if the node died just after committing it. If a whole data directory has gone as
    /// well, as when a disk is not mounted, starting the only replica empty would be a silent loss. One of several is
    /// copied afresh.
    ///
    /// `image` must be from before this start's registration.
    pub(crate) fn check_for_missing(&self, image: &Image) -> Result<(), DataDirError> {
        let node = self.dirs[0].identity.node;
        let names = image.topics().flat_map(|topic| {
            let only_here = topic.partitions().filter(|(_, partition)| partition.settled_replicas() == [node]);
            only_here.map(|(index, _)| directory::name(topic.name(), index))
        });
        let missing: Vec<_> = names.filter(|name| self.find(name).is_none()).collect();
        // They stay offline for as long as a directory that may hold them is listed.
        let Some(example) = missing.first().cloned().filter(|_| self.unusable.is_empty()) else { return Ok(()) };
        let count = missing.len();

        let ids = self.ids();
        if image.broker(node).is_some_and(|last_run| last_run.directories.iter().any(|id| !ids.contains(id))) {
            missing.iter().for_each(|name| tracing::warn!(partition = %name, "the only replica of {name} is missing"));
            return Err(DataDirError::MissingDirectory { count, example });
        }
        tracing::warn!("{count} partitions, such as {example}, have no directory, and start empty");
        Ok(())
    }

    /// Marks as deleted the partitions of deleted topics and those that have moved away, and sets aside any others that
    /// this node is not to hold. Returns the directories that are to be removed.
    pub(crate) fn reconcile(&self, disk: &Disk, metadata: &Delta) -> Result<Vec<PathBuf>, DataDirError> {
        let image = &metadata.image;
        let deleted_names: BTreeSet<&str> = image.deleted_topics().map(|(_, topic)| &*topic.name).collect();
        let (mut doomed, mut kept) = (std::mem::take(&mut self.places().doomed), BTreeMap::new());
        self.in_each(disk, |place, dir| {
            for name in &dir.found {
                let path = dir.path.join(name);
                let is_given_up = self.places().given_up.contains(&path);
                let fate = match directory::kind(name) {
                    Kind::Partition { topic, index } if !is_given_up => {
                        let is_plain = !deleted_names.contains(topic) && !self.namesakes.contains_key(name);
                        fate(metadata, dir.identity.node, (topic, index), is_plain, || directory::topic_id(disk, &path))
                    }
                    Kind::Deleted | Kind::Future => {
                        doomed.push(path);
                        continue;
                    }
                    Kind::Partition { .. } | Kind::Stray | Kind::Other => continue,
                };
                match fate {
                    Fate::Keep if self.is_unconfirmed(disk, &path) => {}
                    Fate::Keep => {
                        if let Some(other) = kept.insert(name.clone(), place) {
                            return Err(DataDirError::Twice(self.path(other).join(name), path));
                        }
                    }
                    Fate::Delete => doomed.push(directory::discard(disk, &path, self.stray_tag)?),
                    Fate::SetAside(owner) => {
                        let aside = directory::set_aside(disk, &path, self.stray_tag)?;
                        tracing::warn!("{name:?} is no partition of this {owner}, and is set aside as {aside:?}");
                    }
                }
                self.record(name, kept.get(name).copied());
            }
            Ok(())
        })?;
        Ok(doomed)
    }
}

enum Fate {
    Keep,
    Delete,
    /// With what it is no partition of.
    SetAside(&'static str),
}

/// The topic's id decides, as a new topic may have the name. A directory that cannot tell is never deleted. Nor is one
/// that has moved away, unless the partition is well where it is, and no recovery can have forgotten a move to here.
/// `is_plain` says that no other topic had the name.
fn fate(
    Delta { image, index: entry, .. }: &Delta,
    node: BrokerId,
    (topic, index): (&str, i32),
    is_plain: bool,
    read_id: impl FnOnce() -> Result<Option<TopicId>, LogError>,
) -> Fate {
    let current = image.topic(topic).and_then(|topic| Some((topic.id(), topic.partition(index)?)));
    let is_assigned = current.is_some_and(|(_, partition)| partition.replicas.contains(&node));
    if is_assigned && is_plain {
        return Fate::Keep;
    }
    match (read_id().ok().flatten(), current) {
        (Some(found), _) if image.deleted_topic(found).is_some() => Fate::Delete,
        (_, None) => Fate::SetAside("cluster"),
        (Some(found), Some((id, _))) if found != id => Fate::SetAside("cluster"),
        _ if is_assigned => Fate::Keep,
        _ if entry.is_after_recovery() => Fate::SetAside("node"),
        (Some(_), Some((_, partition))) if partition.state() == PartitionState::Online => Fate::Delete,
        _ => Fate::SetAside("node"),
    }
}

/// Marks the directory of a replica that is to go as deleted, and returns its new path. If the log could not be
/// opened, the directory may be missing, or another topic's, which is left alone.
pub(crate) fn discard(disk: &Disk, dir: &Path, topic: TopicId, tag: u128) -> Result<Option<PathBuf>, LogError> {
    let is_spared = match directory::topic_id(disk, dir) {
        Ok(Some(found)) => found != topic,
        _ => disk.list(dir).is_err_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)),
    };
    (!is_spared).then(|| directory::discard(disk, dir, tag)).transpose()
}
