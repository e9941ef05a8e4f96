//! Why the controller cannot start, or cannot go on.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use ringmill_cluster::log_file::Damage;
use ringmill_cluster::{DecodeError, Halt, Misfit, QuorumError};

/// The cure for a metadata log that is beyond use.
const START_AFRESH: &str = "if there are other voters, start this node on empty log.dirs and replace its vote with \
    kafka-metadata-quorum; if not, restore log.dirs from a backup, or move them aside to found a new, empty cluster; \
    no partition has been touched";

/// Why the controller cannot start, or cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum ControllerError {
    /// A file operation failed.
    #[error("cannot {action} {}: {cause}", .path.display())]
    Io {
        /// What was tried.
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// Synced metadata is lost. The file is left as it was found.
    #[error("the metadata log {} is damaged: {damage}", .path.display())]
    Damaged {
        /// The log.
        path: PathBuf,
        /// What is wrong with it.
        damage: Damage,
    },
    /// The log is whole, but not one that this node can carry on from.
    #[error("cannot use the metadata log {}: {cause}", .path.display())]
    Unusable {
        /// The log.
        path: PathBuf,
        /// What stands in the way.
        cause: QuorumError,
    },
    /// The node has no place in the cluster that it has found.
    #[error(transparent)]
    Misfit(Misfit),
}

impl ControllerError {
    pub(super) fn halted(halt: Halt, path: PathBuf) -> Self {
        match halt {
            Halt::Metadata(cause) => Self::Unusable { path, cause },
            Halt::Misfit(misfit) => Self::Misfit(misfit),
        }
    }

    /// The cure.
    pub fn help(&self) -> String {
        let help = match self {
            Self::Io { cause, .. } => match cause.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space on that disk, and start again",
                ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                    "let the user that runs Ringmill write to that directory"
                }
                _ => "check that disk and the kernel's log, and start again",
            },
            Self::Unusable { cause: QuorumError::OtherVoter { .. }, .. } => {
                "keep the node.id and the first of log.dirs that this node was founded with, or give it empty log.dirs"
            }
            Self::Unusable {
                cause: QuorumError::Decode(DecodeError::UnknownRecord(_) | DecodeError::UnknownVersion { .. }),
                ..
            } => "a later release of Ringmill wrote it: run that release",
            Self::Damaged { damage: Damage::Missing, .. } => {
                return format!(
                    "after `ringmill cluster recover` on another node, name that one in \
                     controller.quorum.bootstrap.servers; otherwise, {START_AFRESH}"
                );
            }
            Self::Damaged { .. } | Self::Unusable { .. } => START_AFRESH,
            Self::Misfit(misfit) => misfit.help(),
        };
        help.to_owned()
    }
}
