//! Why a quorum is not rebuilt.

use std::path::PathBuf;

use ringmill_cluster::QuorumError;
use ringmill_shard::DataDirError;
use ringmill_shard::controller::ControllerError;
use ringmill_wire::BrokerId;

/// Why a quorum is not rebuilt.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum RecoveryError {
    #[error("node {0} is no controller, and only those store the metadata")]
    NoController(BrokerId),
    #[error("no directory of log.dirs holds a metadata log: {}", list(.0))]
    NoLog(Vec<PathBuf>),
    #[error("the metadata log in {} is that of node {}, in another directory", .0.display(), .1)]
    OtherVoter(PathBuf, BrokerId),
    #[error("node {0} is no broker of this cluster")]
    UnknownBroker(BrokerId),
    #[error("broker {0} cannot be both lost and kept")]
    LostAndKept(BrokerId),
    #[error(transparent)]
    Directory(#[from] DataDirError),
    #[error(transparent)]
    Store(#[from] ControllerError),
    #[error("the metadata cannot be rebuilt: {0}")]
    Metadata(#[from] QuorumError),
}

impl RecoveryError {
    /// The cure.
    pub fn help(&self) -> String {
        const ANOTHER: &str = "run this on another voter that has kept its disk, or on a backup of one";
        match self {
            Self::NoController(_) | Self::NoLog(_) => {
                "name the server.properties of a voter that has kept its disk; a relative log.dirs counts from the \
                 current directory"
            }
            Self::OtherVoter(..) => "put the metadata log back in the directory where its node wrote it",
            Self::UnknownBroker(_) | Self::LostAndKept(_) => "correct --lost and --kept; --dry-run lists the brokers",
            Self::Directory(DataDirError::Locked(_)) => "stop every node of the cluster first",
            Self::Directory(DataDirError::OtherNode { .. }) => "name the server.properties of the node that owns it",
            Self::Directory(error) => return error.help(),
            Self::Store(error @ ControllerError::Io { .. }) => return error.help(),
            Self::Store(_) | Self::Metadata(_) => ANOTHER,
        }
        .to_owned()
    }
}

fn list(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
}
