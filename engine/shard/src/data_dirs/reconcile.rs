//! Holds the partition directories against the metadata, before any log is open.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ringmill_cluster::Image;
use ringmill_log::LogError;
use ringmill_log::directory::{self, Kind};
use ringmill_rt::Disk;
use ringmill_wire::TopicId;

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
            let only_here = topic.partitions().filter(|(_, partition)| partition.replicas == [node]);
            only_here.map(|(index, _)| directory::name(topic.name(), index))
        });
        let missing: Vec<_> = names.filter(|name| !self.places.contains_key(name)).collect();
        let Some(example) = missing.first().cloned() else { return Ok(()) };
        let count = missing.len();

        let ids = self.ids();
        if image.broker(node).is_some_and(|last_run| last_run.directories.iter().any(|id| !ids.contains(id))) {
            missing.iter().for_each(|name| tracing::warn!("the only replica of {name} is missing"));
            return Err(DataDirError::MissingDirectory { count, example });
        }
        tracing::warn!("{count} partitions, such as {example}, have no directory, and start empty");
        Ok(())
    }

    /// Marks the partitions of deleted topics as deleted, and sets aside any others that this node is not to hold.
    /// Returns the directories that are marked as deleted, now or before.
    pub(crate) fn reconcile(&self, disk: &Disk, image: &Image) -> Result<Vec<PathBuf>, DataDirError> {
        let deleted_names: BTreeSet<&str> = image.deleted_topics().map(|(_, topic)| &*topic.name).collect();
        let mut deleted = Vec::new();
        for (dir, name) in self.dirs.iter().flat_map(|dir| dir.found.iter().map(move |name| (dir, name))) {
            let path = dir.path.join(name);
            let (topic, index) = match directory::kind(name) {
                Kind::Partition { topic, index } => (topic, index),
                Kind::Deleted => {
                    deleted.push(path);
                    continue;
                }
                Kind::Stray | Kind::Other => continue,
            };
            // The id decides, as a new topic may have the name. A directory that cannot tell is never deleted.
            let is_deleted = deleted_names.contains(topic)
                && directory::topic_id(disk, &path).ok().flatten().is_some_and(|id| image.deleted_topic(id).is_some());
            let partition = image.topic(topic).and_then(|topic| topic.partition(index));
            if is_deleted {
                deleted.push(directory::mark_deleted(disk, &path, self.stray_tag)?);
            } else if !partition.is_some_and(|partition| partition.replicas.contains(&dir.identity.node)) {
                let aside = directory::set_aside(disk, &path, self.stray_tag)?;
                let owner = if partition.is_some() { "node" } else { "cluster" };
                tracing::warn!("{name:?} is no partition of this {owner}, and is set aside as {aside:?}");
            }
        }
        Ok(deleted)
    }
}

/// Marks the directory of a deleted topic's partition as deleted, and returns its new path. If the log could not be
/// opened, the directory may be missing, or another topic's, which is left alone.
pub(crate) fn discard(disk: &Disk, dir: &Path, topic: TopicId, tag: u128) -> Result<Option<PathBuf>, LogError> {
    let is_spared = match directory::topic_id(disk, dir) {
        Ok(Some(found)) => found != topic,
        _ => disk.list(dir).is_err_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)),
    };
    (!is_spared).then(|| directory::mark_deleted(disk, dir, tag)).transpose()
}
