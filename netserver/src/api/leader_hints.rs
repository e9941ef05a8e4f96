//! Tells a client that is behind who leads now (KIP-951), which saves it a Metadata request and a back-off.

use ringmill_shard::Shard;
use ringmill_wire::{CurrentLeader, ErrorCode, NodeEndpoint, PartitionId};

use super::view::View;

/// The hints of one response. It costs nothing until one is needed.
pub(super) struct LeaderHints<'a> {
    shard: &'a Shard,
    listener: &'a str,
    view: Option<View>,
    /// The addresses of the leaders that have been named.
    pub(super) endpoints: Vec<NodeEndpoint>,
    /// This node refused a partition that it still leads by its own metadata, and it hears from no controller. Only
    /// another broker can tell the client where to go.
    pub(super) is_cut_off: bool,
}

impl<'a> LeaderHints<'a> {
    pub(super) fn new(shard: &'a Shard, listener: &'a str) -> Self {
        Self { shard, listener, view: None, endpoints: Vec::new(), is_cut_off: false }
    }

    pub(super) fn is_due(error: ErrorCode) -> bool {
        matches!(error, ErrorCode::NotLeaderOrFollower | ErrorCode::FencedLeaderEpoch)
    }

    /// Where to turn after `error`: the later of what the partition's owner `told` and what this shard knows, if the
    /// client can reach that leader.
    pub(super) fn hint(
        &mut self,
        id: Option<PartitionId>,
        error: ErrorCode,
        told: Option<CurrentLeader>,
    ) -> Option<CurrentLeader> {
        let view = self.view.get_or_insert_with(|| View::new(self.shard, self.listener));
        let known = id.and_then(|id| view.latest.partition(id));
        let known = known.map(|partition| CurrentLeader { id: partition.leader, epoch: partition.leader_epoch });
        let leader = told.into_iter().chain(known).max_by_key(|leader| leader.epoch)?;
        if error == ErrorCode::NotLeaderOrFollower && leader.id == self.shard.node_id() {
            self.is_cut_off |= !self.shard.is_in_contact();
            return None;
        }
        let endpoint = view.broker(leader.id)?;
        if self.endpoints.iter().all(|named| named.id != leader.id) {
            self.endpoints.push(endpoint.clone());
        }
        Some(leader)
    }
}
