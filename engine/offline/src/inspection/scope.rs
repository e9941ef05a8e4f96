//! What a path names: a file of a log, a partition's directory, or a data directory.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use ringmill_log::directory::{self, Kind};
use ringmill_log::files::{self, FileKind};
use ringmill_shard::{METADATA_DIR, identity};
use ringmill_wire::Offset;
use ringmill_wire::batch::BatchHeader;

use super::listing::{Listed, Listing, name_of};

pub(super) const KAFKA_IDENTITY: &str = "meta.properties";

/// Why a path cannot be inspected.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum ScopeError {
    #[error("cannot read {}: {source}", .path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{} holds neither a log's files nor partitions", .0.display())]
    NoLogs(PathBuf),
    #[error("{} is no segment, index, snapshot or list of leader epochs", .0.display())]
    OtherFile(PathBuf),
}

impl ScopeError {
    /// The cure.
    pub fn help(&self) -> &'static str {
        match self {
            Self::Unreadable { source, .. } if source.kind() == ErrorKind::PermissionDenied => {
                "run this as the user that the broker runs as"
            }
            _ => "name a directory of log.dirs, a partition's directory in it, or a file such as OFFSET.log in that",
        }
    }
}

/// The files that a dump or a check covers.
pub struct Scope {
    pub(super) target: Target,
    /// Where the partitions are. It is a data directory unless they were copied out of one.
    pub(super) data_dir: PathBuf,
    skipped: Vec<PathBuf>,
}

pub(super) enum Target {
    File { file: Listed, content: Content },
    Partitions { dirs: Vec<PathBuf>, metadata_log: Option<PathBuf> },
}

#[derive(Clone, Copy)]
pub(super) enum Content {
    /// The name may have an ending such as `.deleted` after that of its kind.
    Numbered(FileKind, Offset),
    /// Batches under some other name: a copy of a segment, or a snapshot of Kafka's metadata.
    Batches,
    Epochs,
}

impl Scope {
    /// Finds out what `path` is.
    pub fn of(path: &Path) -> Result<Self, ScopeError> {
        let unreadable = |source| ScopeError::Unreadable { path: path.to_owned(), source };
        let metadata = fs::metadata(path).map_err(unreadable)?;
        let real = fs::canonicalize(path).map_err(unreadable)?;
        let above = |levels| real.ancestors().nth(levels).unwrap_or(Path::new("/")).to_owned();
        if !metadata.is_dir() {
            let content = if metadata.is_file() { content_of(path).map_err(unreadable)? } else { None };
            let content = content.ok_or_else(|| ScopeError::OtherFile(path.to_owned()))?;
            let target = Target::File { file: Listed { path: path.to_owned(), length: metadata.len() }, content };
            return Ok(Self { target, data_dir: above(2), skipped: Vec::new() });
        }
        let listing = Listing::read(path).map_err(unreadable)?;
        let is_data_dir = [identity::FILE, KAFKA_IDENTITY].iter().any(|name| listing.others.contains_key(*name));
        if !is_data_dir && listing.is_partition() {
            let target = Target::Partitions { dirs: vec![path.to_owned()], metadata_log: None };
            return Ok(Self { target, data_dir: above(1), skipped: Vec::new() });
        }

        let (mut partitions, mut skipped, mut metadata_log) = (Vec::new(), Vec::new(), None);
        for dir in listing.directories {
            let name = name_of(&dir);
            match directory::kind(&name) {
                Kind::Partition { topic, index } => partitions.push((topic.to_owned(), index, dir)),
                _ if name == METADATA_DIR => metadata_log = Some(dir.join("log")),
                _ if name == "lost+found" => {}
                _ => skipped.push(dir),
            }
        }
        let holds_a_log = |(_, _, dir): &(_, _, PathBuf)| Listing::read(dir).is_ok_and(|files| files.is_partition());
        if !is_data_dir && !partitions.iter().any(holds_a_log) {
            return Err(ScopeError::NoLogs(path.to_owned()));
        }
        partitions.sort();
        skipped.sort();
        let dirs = partitions.into_iter().map(|(_, _, dir)| dir).collect();
        Ok(Self { target: Target::Partitions { dirs, metadata_log }, data_dir: above(0), skipped })
    }

    /// The directories in a data directory that are no live partitions, such as those that were set aside.
    pub fn skipped(&self) -> &[PathBuf] {
        &self.skipped
    }

    /// The file that a running broker has locked.
    pub fn lock_file(&self) -> PathBuf {
        self.data_dir.join(".lock")
    }

    /// The length of all the segments.
    pub fn segment_bytes(&self) -> u64 {
        let of_partition = |listing: Listing| listing.all(FileKind::Log).map(|(_, file)| file.length).sum::<u64>();
        match &self.target {
            Target::File { file, .. } => file.length,
            Target::Partitions { dirs, .. } => dirs.iter().flat_map(|dir| Listing::read(dir)).map(of_partition).sum(),
        }
    }
}

fn content_of(path: &Path) -> io::Result<Option<Content>> {
    let name = name_of(path);
    let front = name.match_indices('.').nth(1).map_or(&name[..], |(second_dot, _)| &name[..second_dot]);
    if let Some((kind, offset)) = FileKind::parse(front) {
        return Ok((kind != FileKind::Start).then_some(Content::Numbered(kind, offset)));
    }
    if name == files::LEADER_EPOCH_CHECKPOINT {
        return Ok(Some(Content::Epochs));
    }
    let mut header = Vec::new();
    File::open(path)?.take(BatchHeader::SIZE as u64).read_to_end(&mut header)?;
    Ok(BatchHeader::parse(&header).is_ok().then_some(Content::Batches))
}
