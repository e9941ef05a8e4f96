//! What a partition's directory holds.

use std::collections::BTreeMap;
use std::path::Path;

use ringmill_rt::Disk;
use ringmill_wire::Offset;

use crate::LogError;
use crate::error::IoContext;
use crate::format::{DELETED_EXTENSION, FileKind, STAGED_SUFFIX};

pub(super) struct Listing {
    lengths: BTreeMap<(FileKind, Offset), u64>,
    other_names: Vec<String>,
}

impl Listing {
    pub(super) fn read(disk: &Disk, dir: &Path) -> Result<Option<Self>, LogError> {
        let entries = match disk.list(dir) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            entries => entries.during("list", dir)?,
        };
        let mut listing = Self { lengths: BTreeMap::new(), other_names: Vec::new() };
        for entry in entries.into_iter().filter(|entry| !entry.is_dir) {
            let name = entry.name.to_string_lossy();
            match FileKind::parse(&name) {
                Some(file) => drop(listing.lengths.insert(file, entry.length)),
                None => listing.other_names.push(name.into_owned()),
            }
        }
        Ok(Some(listing))
    }

    /// For a directory that was there a moment ago.
    pub(super) fn read_again(disk: &Disk, dir: &Path) -> Result<Self, LogError> {
        Self::read(disk, dir)?.ok_or_else(|| LogError::damaged(dir, "it vanished while it was in use"))
    }

    pub(super) fn length(&self, kind: FileKind, offset: Offset) -> Option<u64> {
        self.lengths.get(&(kind, offset)).copied()
    }

    /// Whether an index's file holds the `expected` bytes that were synced. Only the active segment's may have more.
    pub(super) fn has_index(&self, (kind, expected): (FileKind, u64), base: Offset, is_active: bool) -> bool {
        let is_enough = |length| length == expected || (is_active && length > expected);
        kind.is_absent_at(expected) || self.length(kind, base).is_some_and(is_enough)
    }

    /// The offsets and lengths of one kind of file, in order.
    pub(super) fn all(&self, kind: FileKind) -> impl Iterator<Item = (Offset, u64)> {
        let files = self.lengths.range((kind, Offset(0))..=(kind, Offset(i64::MAX)));
        files.map(|((_, offset), length)| (*offset, *length))
    }

    /// The log start offset, if it has ever moved.
    pub(super) fn start(&self) -> Offset {
        self.all(FileKind::Start).last().map_or(Offset(0), |(offset, _)| offset)
    }

    /// The largest offset that names a file. The active segment is never compacted, so any gap lies below this.
    pub(super) fn last_named_offset(&self) -> Offset {
        self.lengths.keys().map(|(_, offset)| *offset).max().unwrap_or_default()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.other_names.iter().any(|other| other == name)
    }

    /// Snapshots, indexes and compacted segments that were left half written, and removed segments that were still
    /// being kept. Other temporary files are reused.
    pub(super) fn unfinished(&self) -> impl Iterator<Item = &String> {
        let is_temporary = |name: &str| {
            name.rsplit_once('.').is_some_and(|(file, added)| {
                ["tmp", DELETED_EXTENSION].contains(&added) && FileKind::parse(file).is_some()
            })
        };
        self.other_names.iter().filter(move |name| is_temporary(name) || name.ends_with(STAGED_SUFFIX))
    }
}
