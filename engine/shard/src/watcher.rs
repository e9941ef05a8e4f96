//! A window on a node's insides, through which a simulation checks its invariants.

use ringmill_cluster::{BrokerEpoch, Delta, PartitionEpoch};
use ringmill_wire::{BrokerId, LeaderEpoch, Offset, PartitionId};

/// Is told of each change on the thread that made it, before any client or other node can learn of it.
pub trait Watcher: Send + Sync {
    /// A replica may have changed.
    fn replica(&self, view: ReplicaView);
    /// The node has learned of committed metadata.
    fn metadata(&self, delta: &Delta);
}

/// What a replica does for its partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplicaRole {
    /// Nothing: there is no leader, or the replica is between roles, failed, or closed.
    Idle,
    /// It takes writes.
    Leader,
    /// It copies the leader.
    Follower,
}

/// One replica at one moment. Every offset but `start` is an exclusive bound.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplicaView {
    /// The partition.
    pub id: PartitionId,
    /// The start of the broker that holds it.
    pub broker_epoch: BrokerEpoch,
    /// What it does.
    pub role: ReplicaRole,
    /// The epoch of its role, or [`LeaderEpoch::NONE`] while it is idle.
    pub leader_epoch: LeaderEpoch,
    /// The epoch of the ISR that a leader goes by.
    pub partition_epoch: PartitionEpoch,
    /// The log start offset.
    pub start: Offset,
    /// The end of what is written.
    pub end: Offset,
    /// The end of what is synced.
    pub durable_end: Offset,
    /// The end of what it knows to be committed.
    pub high_watermark: Offset,
    /// Where each leader epoch of its log starts.
    pub epoch_starts: Vec<(LeaderEpoch, Offset)>,
    /// A leader itself, and the followers in its committed ISR or its proposed one.
    pub maximal_isr: Vec<BrokerId>,
    /// Whether it leads with an ISR that is large enough to commit.
    pub may_commit: bool,
    /// Whether only what is synced counts.
    pub syncs_first: bool,
    /// Whether its log has failed or been closed.
    pub is_failed: bool,
}
