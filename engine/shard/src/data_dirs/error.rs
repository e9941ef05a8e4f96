//! Why a data directory cannot be used.

use std::io;
use std::path::PathBuf;

use ringmill_log::LogError;
use ringmill_wire::{BrokerId, ClusterId};

use super::NewerFormat;

/// Why a data directory cannot be used. No record has been changed or removed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum DataDirError {
    #[error("cannot {action} {}: {source}", .path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error(transparent)]
    Log(#[from] LogError),
    #[error("the data directory {} has failed: {cause}", .dir.display())]
    Failed { dir: PathBuf, cause: String },
    #[error("the data directory {} is locked: another broker is using it", .0.display())]
    Locked(PathBuf),
    #[error("the data directory {} was written by Apache Kafka, and has been left untouched", .0.display())]
    Kafka(PathBuf),
    #[error("{} is not a Ringmill data directory, and is not empty: it holds {found:?}", .dir.display())]
    Foreign { dir: PathBuf, found: String },
    #[error("the data directory {} belongs to node {found}, and node.id is {configured}", .dir.display())]
    OtherNode { dir: PathBuf, found: BrokerId, configured: BrokerId },
    #[error("the data directory {} belongs to cluster {found}, and this is cluster {expected}", .dir.display())]
    OtherCluster { dir: PathBuf, found: ClusterId, expected: ClusterId },
    #[error("{} and {} are copies of one data directory", .0.display(), .1.display())]
    Cloned(PathBuf, PathBuf),
    #[error("{} and {} both exist, and only one can be in use", .0.display(), .1.display())]
    Twice(PathBuf, PathBuf),
    #[error("{} is damaged", .0.display())]
    DamagedIdentity(PathBuf),
    #[error(transparent)]
    Newer(#[from] NewerFormat),
    #[error("a data directory of the last run is missing, and with it {count} partitions, such as {example}")]
    MissingDirectory { count: usize, example: String },
}

impl DataDirError {
    /// The cure.
    pub fn help(&self) -> String {
        let help = match self {
            Self::Io { .. } => "check that log.dirs names a directory that this user may write to",
            Self::Log(error) => error.help(),
            Self::Failed { .. } => {
                "check that disk and the kernel's log. Restart once it is mended, replaced by an empty one or taken out \
                 of log.dirs; replicas that are gone are then copied afresh"
            }
            Self::Locked(_) => "stop that broker, or give this one a directory of its own in log.dirs",
            Self::Kafka(_) => {
                "to keep its data, stop Kafka and run `ringmill migrate` on every directory of log.dirs, or run it \
                 again if it was interrupted; or point log.dirs at an empty directory; Ringmill needs no format step"
            }
            Self::Foreign { .. } => "point log.dirs at an empty directory, or restore its file ringmill.identity",
            Self::OtherNode { found, .. } => {
                return format!("set node.id={found}, or point log.dirs at an empty directory");
            }
            Self::OtherCluster { .. } | Self::Cloned(..) => "take the directory that does not belong out of log.dirs",
            Self::Twice(..) => {
                "move the one that does not belong out of the data directories; if a disk has been mended, that is the \
                 one on it"
            }
            Self::DamagedIdentity(_) => "restore the file from a backup; it must not be edited",
            Self::Newer(_) => NewerFormat::HELP,
            Self::MissingDirectory { .. } => {
                "mount it and list it in log.dirs; or, to accept losing its records, create an empty directory of each \
                 missing partition's name, as logged above, in a remaining data directory"
            }
        };
        help.to_owned()
    }
}
