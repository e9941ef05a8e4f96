//! What a node can ask of the active controller, and what it is told.

use std::time::Duration;

use ringmill_wire::{ApiError, BrokerId, DirectoryId};

use crate::encoding::{fields, variants};
use crate::{ControllerRequest, ControllerResponse, Endpoint, Voter};

/// Anything that goes to the active controller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    /// About the metadata.
    Controller(ControllerRequest),
    /// About the quorum itself.
    Quorum(QuorumRequest),
}

/// The answer to the [`Question`] of the same name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// About the metadata.
    Controller(ControllerResponse),
    /// About the quorum itself.
    Quorum(QuorumResponse),
}

/// A request about the quorum itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum QuorumRequest {
    /// Asks how far each node has got.
    Describe,
    /// Gives a running controller a vote, once it has caught up.
    AddVoter {
        /// The controller.
        voter: Voter,
        /// How long it may take to appear and to catch up.
        timeout: Duration,
    },
    /// Takes a vote away. The active controller passes its office on first.
    RemoveVoter {
        /// The voter's `node.id`.
        node: BrokerId,
        /// Its directory id.
        directory: DirectoryId,
    },
}

/// The answer to a [`QuorumRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum QuorumResponse {
    /// How far each node has got.
    Describe(QuorumStatus),
    /// Whether the voters are now as asked.
    Changed(Result<(), ApiError>),
}

/// The quorum, as the active controller sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuorumStatus {
    /// The active controller.
    pub leader: BrokerId,
    /// Its Raft term, which is the controller epoch.
    pub epoch: u64,
    /// How many entries are committed.
    pub high_watermark: u64,
    /// The voters, in order of id.
    pub voters: Vec<MemberStatus>,
    /// The other nodes that are connected, in order of id.
    pub observers: Vec<MemberStatus>,
}

/// One node, as the active controller sees it. What is not known is -1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberStatus {
    /// Its `node.id`.
    pub node: BrokerId,
    /// The id of its metadata directory.
    pub directory: DirectoryId,
    /// Its controller listener, if it has one.
    pub endpoint: Option<Endpoint>,
    /// How many entries it has.
    pub log_end: i64,
    /// When it was last heard from, in Unix time.
    pub last_heard_ms: i64,
    /// When it last had every committed entry, in Unix time.
    pub last_caught_up_ms: i64,
}

variants! {
    Question {
        0 => Controller(request),
        1 => Quorum(request),
    }
    QuorumRequest {
        0 => Describe,
        1 => AddVoter { voter, timeout },
        2 => RemoveVoter { node, directory },
    }
    QuorumResponse {
        0 => Describe(status),
        1 => Changed(result),
    }
}

fields! {
    MemberStatus { node, directory, endpoint, log_end, last_heard_ms, last_caught_up_ms }
    QuorumStatus { leader, epoch, high_watermark, voters, observers }
}
