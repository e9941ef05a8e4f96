//! Why a member cannot go on.

use ringmill_wire::{BrokerId, ClusterId, DirectoryId};

use crate::{ApplyError, DecodeError};

/// Metadata that this node cannot carry on from.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuorumError {
    /// It cannot be read.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// Its records contradict each other.
    #[error(transparent)]
    Apply(#[from] ApplyError),
    /// Its entries have a gap, or its terms fall.
    #[error("its entries or terms are out of order")]
    Disordered,
    /// It was written by another voter.
    #[error(
        "it belongs to node {} with directory id {}, and this is node {} with directory id {}",
        .owner.0, .owner.1, .local.0, .local.1
    )]
    OtherVoter {
        /// The voter that the state names.
        owner: (BrokerId, DirectoryId),
        /// This node.
        local: (BrokerId, DirectoryId),
    },
}

/// Why this node has no place in the cluster that it has found.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misfit {
    /// Its directories are another cluster's.
    #[error("this node's data directories belong to cluster {own}, but the quorum at {address} is cluster {found}")]
    Foreign {
        /// The cluster of the directories.
        own: ClusterId,
        /// The cluster of most of the configured controllers.
        found: ClusterId,
        /// One of those.
        address: String,
    },
    /// A running node has the same directory id.
    #[error("this node's data directory is a copy of that of node {node}, which is running at {address}")]
    Cloned {
        /// The id of both.
        node: BrokerId,
        /// Where the other is.
        address: String,
    },
    /// A running node has the same `node.id`.
    #[error("node.id {node} is in use by a running node at {address}, which has other data directories")]
    DuplicateNode {
        /// The id of both.
        node: BrokerId,
        /// Where the other is.
        address: String,
    },
    /// It is a voter, and its metadata log is gone.
    #[error("node {0} is a voter and its metadata log is missing, so it has forgotten its votes")]
    LogLost(BrokerId),
    /// It is a voter, and its metadata log has gone back in time.
    #[error("node {0} is a voter and its metadata log lacks entries that it has acknowledged, as an old copy would")]
    LogOutdated(BrokerId),
    /// Its metadata is that of a quorum which has been given up.
    #[error("the quorum has been rebuilt, as node {witness} shows, and this node's metadata is from before that")]
    Rebuilt {
        /// A node that has the rebuilt quorum's metadata.
        witness: BrokerId,
        /// Whether this node has the old one's on its disk.
        has_log: bool,
    },
}

impl Misfit {
    /// The cure.
    pub fn help(&self) -> &'static str {
        match self {
            Self::Foreign { .. } => {
                "correct log.dirs or the addresses of the controllers; or, to join that cluster as a new node, give \
                 this one empty log.dirs"
            }
            Self::Cloned { .. } => "give this node a node.id of its own and empty log.dirs, never a copy of another's",
            Self::DuplicateNode { .. } => "give this node a node.id of its own, or stop the other node",
            Self::Rebuilt { has_log: true, .. } => {
                "delete the directory ringmill.metadata in this node's log.dirs, and start it again; it keeps its \
                 records, and joins without a vote"
            }
            Self::Rebuilt { has_log: false, .. } => "start this node again",
            Self::LogLost(_) | Self::LogOutdated(_) => {
                "start this node on empty log.dirs, and replace its old vote with `kafka-metadata-quorum \
                 remove-controller` and `add-controller`"
            }
        }
    }
}

/// Why a member cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Halt {
    /// The committed metadata cannot be applied.
    #[error(transparent)]
    Metadata(#[from] QuorumError),
    /// The node does not belong.
    #[error(transparent)]
    Misfit(#[from] Misfit),
}
