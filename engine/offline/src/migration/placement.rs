//! Finds each partition's directory, and the directories that only look like one.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ringmill_log::LogError;
use ringmill_log::directory::{self, Kind};
use ringmill_rt::Disk;
use ringmill_wire::TopicId;
use ringmill_wire::topic::CLUSTER_METADATA;

use super::directories::{Directories, NAME_THEM_ALL};
use super::error::{Findings, MigrationError, Refusal, failed};
use super::kraft::KafkaMetadata;

/// Where a partition is.
pub(super) struct Place {
    /// Which of the directories holds it.
    pub(super) holder: usize,
    pub(super) path: PathBuf,
}

/// What is done to the directories before any log is opened, in this order.
#[derive(Default)]
pub(super) struct Renames {
    strays: Vec<PathBuf>,
    /// Unfinished copies of partitions that Kafka was moving between disks.
    abandoned: Vec<PathBuf>,
    /// Finished ones, whose originals Kafka had given up.
    promoted: Vec<(PathBuf, PathBuf)>,
}

impl Renames {
    pub(super) fn carry_out(&self, disk: &Disk, tag: u128) -> Result<(), MigrationError> {
        for path in &self.strays {
            directory::set_aside(disk, path, tag)?;
        }
        let deletion = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            (path.clone(), path.with_file_name(format!("{}-delete", name.trim_end_matches(FUTURE))))
        };
        for (from, to) in self.abandoned.iter().map(deletion).chain(self.promoted.iter().cloned()) {
            disk.rename(&from, &to).map_err(failed("rename", &from))?;
            to.parent().map_or(Ok(()), |parent| disk.sync_dir(parent).map_err(failed("sync", parent)))?;
        }
        Ok(())
    }
}

const FUTURE: &str = "-future";

/// The place of each partition that has one, by the name that its directory is to have.
pub(super) fn find(
    disk: &Disk,
    directories: &Directories,
    metadata: &KafkaMetadata,
    findings: &mut Findings,
) -> Result<(BTreeMap<String, Place>, Renames), MigrationError> {
    let mut wanted = BTreeMap::new();
    for (id, topic) in &metadata.topics {
        wanted.extend(topic.partitions.keys().map(|index| (directory::name(&topic.name, *index), *id)));
    }
    let (mut places, mut futures, mut renames) = (BTreeMap::<String, Place>::new(), Vec::new(), Renames::default());
    for (holder, dir) in directories.all.iter().enumerate() {
        for name in &dir.subdirectories {
            let future_of = name.strip_suffix(FUTURE).and_then(|rest| Some(rest.rsplit_once('.')?.0));
            let (name, place) = (future_of.unwrap_or(name), Place { holder, path: dir.path.join(name) });
            if !matches!(directory::kind(name), Kind::Partition { topic, .. } if topic != CLUSTER_METADATA) {
                continue;
            }
            let Some(is_wanted) = findings.collect(belongs(disk, &place, wanted.get(name)))? else { continue };
            if future_of.is_some() {
                futures.push((name, place, is_wanted));
            } else if !is_wanted {
                findings.note(format_args!("{} is no partition of this Kafka, and is set aside", place.path.display()));
                renames.strays.push(place.path);
            } else if let Some(twin) = places.get(name) {
                let reason = format!("{} and {} are one partition", twin.path.display(), place.path.display());
                findings.refuse(reason, "move the copy that does not belong out of the directories");
            } else {
                places.insert(name.to_owned(), place);
            }
        }
    }
    for (name, place, is_wanted) in futures {
        let holder = &directories.all[place.holder];
        if is_wanted && !places.contains_key(name) {
            renames.promoted.push((place.path.clone(), holder.path.join(name)));
            places.insert(name.to_owned(), place);
        } else {
            findings.note(format_args!("the move of {name} to {} is given up", holder.path.display()));
            renames.abandoned.push(place.path);
        }
    }
    refuse_the_missing(directories, metadata, wanted.keys().filter(|name| !places.contains_key(*name)), findings);
    Ok((places, renames))
}

/// Kafka writes `partition.metadata` a little after it creates the directory, so a crash may leave none.
fn belongs(disk: &Disk, place: &Place, topic: Option<&TopicId>) -> Result<bool, MigrationError> {
    let Some(topic) = topic else { return Ok(false) };
    match directory::topic_id(disk, &place.path) {
        Ok(found) => Ok(found.is_none_or(|found| found == *topic)),
        Err(LogError::Damaged { path, reason }) => Err(Refusal::damaged(&path, reason).into()),
        Err(error) => Err(error.into()),
    }
}

fn refuse_the_missing<'a>(
    directories: &Directories,
    metadata: &KafkaMetadata,
    mut missing: impl Iterator<Item = &'a String>,
    findings: &mut Findings,
) {
    let registered = metadata.brokers.get(&directories.node).into_iter().flatten();
    for id in registered.filter(|id| directories.all.iter().all(|dir| dir.id != **id)) {
        findings.refuse(format_args!("Kafka last ran with another directory, of directory.id {id}"), NAME_THEM_ALL);
    }
    if let Some(first) = missing.next() {
        let others = match missing.count() {
            0 => String::new(),
            count => format!(", nor have {count} others"),
        };
        findings.refuse(
            format_args!("partition {first} has no directory{others}"),
            "if no disk is missing, start Kafka, which creates such partitions empty, and stop it cleanly",
        );
    }
}
