//! The names and layouts of the files in a partition's directory, apart from batches and index entries.

pub(crate) mod kafka;
pub(crate) mod recovery_point;

use std::path::{Path, PathBuf};

use ringmill_wire::Offset;

pub(crate) const PARTITION_METADATA: &str = "partition.metadata";
pub(crate) const LEADER_EPOCH_CHECKPOINT: &str = "leader-epoch-checkpoint";
pub(crate) const RECOVERY_POINT: &str = "recovery-point";

/// The files that are named by an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum FileKind {
    Log,
    Index,
    TimeIndex,
    Snapshot,
}

impl FileKind {
    fn extension(self) -> &'static str {
        match self {
            Self::Log => "log",
            Self::Index => "index",
            Self::TimeIndex => "timeindex",
            Self::Snapshot => "snapshot",
        }
    }

    pub(crate) fn path(self, dir: &Path, offset: Offset) -> PathBuf {
        dir.join(format!("{:020}.{}", offset.0, self.extension()))
    }

    pub(crate) fn parse(name: &str) -> Option<(Self, Offset)> {
        let (digits, extension) = name.split_once('.')?;
        let kinds = [Self::Log, Self::Index, Self::TimeIndex, Self::Snapshot];
        let kind = kinds.into_iter().find(|kind| kind.extension() == extension)?;
        let is_offset = digits.len() == 20 && digits.bytes().all(|byte| byte.is_ascii_digit());
        Some((kind, Offset(digits.parse().ok().filter(|_| is_offset)?)))
    }
}
