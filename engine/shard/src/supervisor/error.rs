//! Why a node stopped, other than by request.

use ringmill_wire::{ApiError, BrokerId};

use crate::controller::ControllerError;
use crate::{DataDirError, Stopping};

/// Why a node stopped, other than by request.
#[derive(Debug, thiserror::Error)]
pub enum SupervisorError {
    /// The metadata cannot be read or written.
    #[error(transparent)]
    Controller(#[from] ControllerError),
    /// A data directory does not go with the metadata.
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    /// Another broker kept the id for the whole registration timeout.
    #[error("node.id {node} is in use by a running broker at {address}")]
    DuplicateNode {
        /// The id.
        node: BrokerId,
        /// Where the other broker is.
        address: String,
    },
    /// The controller turned the registration down for another reason.
    #[error("the controller refused to register this broker: {}", .0.message_or_default())]
    Refused(ApiError),
    /// Another process has registered with this node's id.
    #[error("another broker, at {address}, has registered as node {node} and taken this one's place")]
    Displaced {
        /// The id.
        node: BrokerId,
        /// Where the other broker is.
        address: String,
    },
    /// An operator took the broker for stopped.
    #[error("broker {0} has been unregistered while it was out of touch")]
    Unregistered(BrokerId),
    /// Some logs could not be synced on the way out.
    #[error("{0} partitions could not be closed cleanly")]
    UncleanStop(usize),
    /// A shard's thread has gone.
    #[error("a shard has stopped")]
    ShardGone(#[from] Stopping),
}

impl SupervisorError {
    /// The cure.
    pub fn help(&self) -> String {
        match self {
            Self::Controller(error) => error.help(),
            Self::DataDir(error) => error.help(),
            Self::DuplicateNode { .. } => {
                "stop the other broker; or give this node a node.id of its own and empty data \
                directories, never a copy of another's"
                    .into()
            }
            Self::Refused(_) => "correct this node's configuration as the controller says".into(),
            Self::Displaced { .. } => "give each node a node.id of its own, and start a new node on empty data \
                directories, never on a copy of another's"
                .into(),
            Self::Unregistered(_) => "leave it stopped; or start it again, and it joins with no replicas".into(),
            Self::UncleanStop(_) => "see the errors above; the next start recovers those partitions".into(),
            Self::ShardGone(_) => "see the errors above".into(),
        }
    }
}
