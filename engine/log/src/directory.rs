//! The names of partition directories, and what is done to one as a whole.

use std::path::{Path, PathBuf};

use ringmill_rt::{BytePosition, Disk, OpenMode};
use ringmill_wire::TopicId;

use crate::LogError;
use crate::error::IoContext;
use crate::format::recovery_point::{self, DecodeError};
use crate::format::{ARRIVING, FileKind, PARTITION_METADATA, RECOVERY_POINT, kafka};

/// The longest name that Linux file systems take.
const MAX_NAME_BYTES: usize = 255;

/// The name of a partition's directory.
pub fn name(topic: &str, partition: i32) -> String {
    format!("{topic}-{partition}")
}

/// What a directory's name says that it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind<'a> {
    /// `TOPIC-N`.
    Partition {
        /// The topic's name.
        topic: &'a str,
        /// The partition's number.
        index: i32,
    },
    /// A partition whose deletion was committed, and has not finished.
    Deleted,
    /// A partition that was set aside.
    Stray,
    /// An unfinished copy of a partition in another data directory.
    Future,
    /// Not a partition.
    Other,
}

/// Reads a directory's name.
pub fn kind(name: &str) -> Kind<'_> {
    let Some((front, last)) = name.rsplit_once('-') else { return Kind::Other };
    let is_tag = |tag: &str| tag.len() == 32 && tag.bytes().all(|byte| byte.is_ascii_hexdigit());
    let tagged = front.rsplit_once('.').is_some_and(|(_, tag)| is_tag(tag));
    match (last, last.parse::<i32>()) {
        ("delete", _) if tagged => Kind::Deleted,
        ("stray", _) if tagged => Kind::Stray,
        ("future", _) if tagged => Kind::Future,
        (_, Ok(index)) if !front.is_empty() && index.to_string() == last => Kind::Partition { topic: front, index },
        _ => Kind::Other,
    }
}

/// The topic that a partition's directory belongs to, unless the file that says so is missing.
pub fn topic_id(disk: &Disk, dir: &Path) -> Result<Option<TopicId>, LogError> {
    let path = dir.join(PARTITION_METADATA);
    let Some(bytes) = disk.read_file(&path).during("read", &path)? else { return Ok(None) };
    kafka::parse_partition_metadata(&bytes).map(Some).ok_or_else(|| LogError::damaged(path, "it names no topic id"))
}

/// The version of a partition's recovery point, if a later release wrote it. Of any other, only the head is read.
pub fn newer_version(disk: &Disk, dir: &Path) -> Option<u16> {
    let path = dir.join(RECOVERY_POINT);
    let file = disk.open(&path, OpenMode::Read).ok()?;
    if !recovery_point::claims_newer_version(&disk.read_exact(&file, BytePosition(0), recovery_point::HEAD_BYTES).ok()?)
    {
        return None;
    }
    match recovery_point::decode(&disk.read_file(&path).ok()??) {
        Err(DecodeError::NewerVersion(version)) => Some(version),
        Ok(_) | Err(DecodeError::Damaged) => None,
    }
}

/// Whether a partition's directory is a whole copy of another, which a [`Relocation`](crate::Relocation) had yet to
/// give up. If that other one exists, this one is to be discarded.
pub fn is_arriving(disk: &Disk, dir: &Path) -> bool {
    disk.open(&dir.join(ARRIVING), OpenMode::Read).is_ok()
}

pub(crate) fn confirm_arrival(disk: &Disk, dir: &Path) -> Result<(), LogError> {
    let path = dir.join(ARRIVING);
    disk.remove_file(&path).during("remove", &path)?;
    disk.sync_dir(dir).during("sync", dir)
}

pub(crate) fn future_path(dir: &Path, tag: u128) -> PathBuf {
    tagged_path(dir, tag, "future")
}

/// Durably renames a partition's directory to `NAME.TAG-stray`, where nothing reads or deletes it. `tag` is random.
pub fn set_aside(disk: &Disk, dir: &Path, tag: u128) -> Result<PathBuf, LogError> {
    rename(disk, dir, stray_path(dir, tag))
}

pub(crate) fn stray_path(dir: &Path, tag: u128) -> PathBuf {
    tagged_path(dir, tag, "stray")
}

/// Durably renames a partition's directory to `NAME.TAG-delete`, which frees its name. `tag` is random.
pub fn mark_deleted(disk: &Disk, dir: &Path, tag: u128) -> Result<PathBuf, LogError> {
    rename(disk, dir, tagged_path(dir, tag, "delete"))
}

/// The same for a log that is never to be used again. If the disk is too full for the longer name, its segments go first.
pub fn discard(disk: &Disk, dir: &Path, tag: u128) -> Result<PathBuf, LogError> {
    match mark_deleted(disk, dir, tag) {
        Err(fault) if fault.is_disk_full() && !fault.is_failed_sync() => {
            let entries = disk.list(dir).during("list", dir)?.into_iter();
            for entry in entries.filter(|entry| FileKind::parse(&entry.name.to_string_lossy()).is_some()) {
                disk.remove_file(&dir.join(entry.name)).during("remove a segment of", dir)?;
            }
            mark_deleted(disk, dir, tag)
        }
        marked => marked,
    }
}

/// Whether a partition's directory has never held a record, as when its creation was cut short.
pub fn is_unused(disk: &Disk, dir: &Path) -> bool {
    let is_trace = |entry: &ringmill_rt::Entry| {
        FileKind::parse(&entry.name.to_string_lossy()).is_some_and(|(_, offset)| offset.0 > 0 || entry.length > 0)
    };
    disk.list(dir).is_ok_and(|entries| !entries.iter().any(is_trace))
}

fn tagged_path(dir: &Path, tag: u128, suffix: &str) -> PathBuf {
    dir.with_file_name(tagged_name(&dir.file_name().unwrap_or_default().to_string_lossy(), tag, suffix))
}

pub(crate) fn rename(disk: &Disk, dir: &Path, renamed: PathBuf) -> Result<PathBuf, LogError> {
    disk.rename(dir, &renamed).during("rename", dir)?;
    let parent = dir.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    disk.sync_dir(parent).during("sync", parent)?;
    Ok(renamed)
}

/// As in Kafka, it is the topic that is shortened when the name would be too long.
fn tagged_name(name: &str, tag: u128, suffix: &str) -> String {
    let (topic, partition) = name.split_at(name.rfind('-').unwrap_or(name.len()));
    let ending = format!("{partition}.{tag:032x}-{suffix}");
    let kept = topic.floor_char_boundary(MAX_NAME_BYTES.saturating_sub(ending.len()));
    format!("{}{ending}", &topic[..kept])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_splits_at_its_last_dash() {
        assert_eq!(kind("my-topic-1-12"), Kind::Partition { topic: "my-topic-1", index: 12 });
        for other in ["lost+found", "-1", "t-", "t-01", "t-+1", "to-delete", "t-0.abc-delete", "t-99999999999"] {
            assert_eq!(kind(other), Kind::Other, "{other}");
        }
    }

    #[test]
    fn the_longest_topic_still_fits_a_tagged_name() {
        let deleted = tagged_name(&name(&"t".repeat(249), 12345), 7, "delete");
        assert_eq!(deleted.len(), 255);
        assert!(deleted.ends_with("t-12345.00000000000000000000000000000007-delete"));
        assert_eq!(kind(&deleted), Kind::Deleted);
        assert_eq!(kind(&tagged_name("t-0", 7, "stray")), Kind::Stray);
    }
}
