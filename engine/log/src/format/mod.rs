//! The names and layouts of the files in a partition's directory, apart from batches and index entries.

pub(crate) mod kafka;
pub(crate) mod recovery_point;

use std::path::{Path, PathBuf};

use ringmill_wire::Offset;

pub(crate) const PARTITION_METADATA: &str = "partition.metadata";
pub(crate) const LEADER_EPOCH_CHECKPOINT: &str = "leader-epoch-checkpoint";
/// Added to the name of a removed segment for as long as it is kept.
pub(crate) const DELETED_EXTENSION: &str = "deleted";
pub(crate) const RECOVERY_POINT: &str = "recovery-point";
/// An empty file, in a log that has been copied from another data directory. While the original exists, that counts.
pub(crate) const ARRIVING: &str = "arriving";
/// Ends the names of the files that a compaction or a truncation is still writing.
pub(crate) const STAGED_SUFFIX: &str = ".cleaned";

/// No log gets this far. A file that claims to is not believed, so that adding to a stored offset cannot overflow.
const MAX_OFFSET: Offset = Offset(1 << 62);

/// Whether a log can have this offset.
pub(crate) fn is_possible(offset: Offset) -> bool {
    (Offset(0)..=MAX_OFFSET).contains(&offset)
}

/// The files that are named by an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FileKind {
    /// A segment.
    Log,
    /// Its offsets and their positions.
    Index,
    /// Its largest timestamps and their offsets.
    TimeIndex,
    /// Its aborted transactions.
    TransactionIndex,
    /// The producers, as of the offset.
    Snapshot,
    /// Its name is the log start offset. It is empty, so that a full disk does not stop retention.
    Start,
}

impl FileKind {
    pub(crate) const ALL: [Self; 6] =
        [Self::Log, Self::Index, Self::TimeIndex, Self::TransactionIndex, Self::Snapshot, Self::Start];
    /// The files of a segment.
    pub(crate) const OF_SEGMENT: [Self; 4] = [Self::Index, Self::TimeIndex, Self::TransactionIndex, Self::Log];

    fn extension(self) -> &'static str {
        match self {
            Self::Log => "log",
            Self::Index => "index",
            Self::TimeIndex => "timeindex",
            Self::TransactionIndex => "txnindex",
            Self::Snapshot => "snapshot",
            Self::Start => "start",
        }
    }

    /// Whether such a file is left out when it would have this length.
    pub(crate) fn is_absent_at(self, length: u64) -> bool {
        self == Self::TransactionIndex && length == 0
    }

    pub(crate) fn is_kind_of(self, path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension == self.extension())
    }

    /// The file of this kind that is named by `offset`.
    pub fn path(self, dir: &Path, offset: Offset) -> PathBuf {
        dir.join(format!("{:020}.{}", offset.0, self.extension()))
    }

    /// Reads a file's name.
    pub fn parse(name: &str) -> Option<(Self, Offset)> {
        let (digits, extension) = name.split_once('.')?;
        let kind = Self::ALL.into_iter().find(|kind| kind.extension() == extension)?;
        let is_offset = digits.len() == 20 && digits.bytes().all(|byte| byte.is_ascii_digit());
        let offset = Offset(digits.parse().ok()?);
        (is_offset && is_possible(offset)).then_some((kind, offset))
    }
}

/// A compacted segment that takes the place of those from `base` to `end`. It is written under other names, and counts
/// from the moment that a recovery point names it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Swap {
    /// Random, so that the files of an attempt that was given up are never taken for these.
    pub(crate) tag: u64,
    pub(crate) base: Offset,
    pub(crate) end: Offset,
}

impl Swap {
    pub(crate) fn staged_path(&self, dir: &Path, kind: FileKind) -> PathBuf {
        dir.join(self.staged_name(kind))
    }

    pub(crate) fn staged_name(&self, kind: FileKind) -> String {
        format!("{:020}.{}.{:016x}{STAGED_SUFFIX}", self.base.0, kind.extension(), self.tag)
    }

    /// Whether the segment at `base` was merged into this one.
    pub(crate) fn absorbs(&self, base: Offset) -> bool {
        self.base < base && base < self.end
    }
}
