//! What a directory holds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ringmill_log::files::{self, FileKind};
use ringmill_wire::Offset;

#[derive(Clone)]
pub(super) struct Listed {
    pub(super) path: PathBuf,
    pub(super) length: u64,
}

pub(super) struct Listing {
    pub(super) dir: PathBuf,
    /// The files that are named by an offset.
    pub(super) numbered: BTreeMap<(FileKind, Offset), Listed>,
    pub(super) others: BTreeMap<String, Listed>,
    pub(super) directories: Vec<PathBuf>,
}

impl Listing {
    /// Links are followed. What is neither a file nor a directory is left out, as reading it might never end.
    pub(super) fn read(dir: &Path) -> io::Result<Self> {
        let mut listing =
            Self { dir: dir.to_owned(), numbered: BTreeMap::new(), others: BTreeMap::new(), directories: Vec::new() };
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            let metadata = match fs::metadata(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                metadata => metadata?,
            };
            if metadata.is_dir() {
                listing.directories.push(path);
            } else if metadata.is_file() {
                let listed = Listed { path, length: metadata.len() };
                match FileKind::parse(&name) {
                    Some(key) => listing.numbered.insert(key, listed),
                    None => listing.others.insert(name, listed),
                };
            }
        }
        Ok(listing)
    }

    pub(super) fn get(&self, kind: FileKind, offset: Offset) -> Option<&Listed> {
        self.numbered.get(&(kind, offset))
    }

    /// One kind of file, in order.
    pub(super) fn all(&self, kind: FileKind) -> impl DoubleEndedIterator<Item = (Offset, &Listed)> {
        self.numbered.range((kind, Offset(0))..=(kind, Offset(i64::MAX))).map(|((_, offset), file)| (*offset, file))
    }

    /// The offset of the segment after the one at `base`.
    pub(super) fn next_base(&self, base: Offset) -> Option<Offset> {
        let later = self.numbered.range((FileKind::Log, base)..=(FileKind::Log, Offset(i64::MAX)));
        later.map(|((_, offset), _)| *offset).find(|offset| *offset > base)
    }

    /// Ringmill's log start offset, if it has ever moved.
    pub(super) fn start(&self) -> Offset {
        self.all(FileKind::Start).next_back().map_or(Offset(0), |(offset, _)| offset)
    }

    pub(super) fn is_partition(&self) -> bool {
        let names = [files::RECOVERY_POINT, files::PARTITION_METADATA, files::LEADER_EPOCH_CHECKPOINT];
        !self.numbered.is_empty() || names.iter().any(|name| self.others.contains_key(*name))
    }
}

/// The last part of a path.
pub(super) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
