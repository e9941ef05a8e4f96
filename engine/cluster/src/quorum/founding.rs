//! How a cluster comes to be, and how a node finds that it is in the wrong one.
//!
//! Each empty founder looks for all the others, and tells them whom it has found. Once all are empty and all agree, the
//! one with the lowest id writes the first checkpoint. It tells nobody until that is durable, and the rest then start
//! their logs from its snapshot. So a crash at any point leaves one cluster or none.

use ringmill_wire::{BrokerId, ClusterId};

use super::applied::Applied;
use super::consensus::Consensus;
use super::dialer::Reach;
use super::links::Peer;
use super::member::Member;
use super::stopped::era_of;
use super::{Halt, Misfit, QuorumEffect, TICKS_TO_DIAL};
use crate::{Endpoint, Voter};

/// A configured address of a controller.
pub(super) struct Seed {
    pub(super) id: Option<BrokerId>,
    pub(super) endpoint: Endpoint,
}

impl Member {
    /// Founds the cluster, if the time has come and that falls to this node.
    pub(super) fn found(&mut self, random: &mut dyn FnMut() -> u128) -> Result<(), Halt> {
        self.founders.clear();
        if self.links.cluster.is_some() || self.consensus.is_some() || !self.config.cluster.is_controller {
            return Ok(());
        }
        if self.has_met_a_cluster() || self.is_listening() {
            return Ok(());
        }
        let founders = self.survey().unwrap_or_else(|problem| {
            self.warn_once(format!("cannot found the cluster: {problem}\n  help: {AGREE}"));
            None
        });
        let Some(founders) = founders else { return Ok(()) };
        self.founders = founders.iter().map(|founder| founder.directory).collect();

        let others = self.seeds.iter().filter_map(|seed| self.links.peer_at(&seed.endpoint));
        let mut holdouts = others.filter(|peer| peer.pulse.founders != self.founders);
        match holdouts.next() {
            Some(peer) if !peer.pulse.founders.is_empty() => {
                let node = peer.identity.node;
                self.warn_once(format!("cannot found the cluster: node {node} lists other founders\n  help: {AGREE}"));
            }
            None if founders[0].directory == self.identity.directory => {
                let cluster = ClusterId::from_random(random());
                let nodes: Vec<_> = founders.iter().map(|founder| founder.node.to_string()).collect();
                self.effects.push(QuorumEffect::Inform(format!(
                    "founding cluster {cluster}, with voters {}",
                    nodes.join(", ")
                )));
                self.consensus =
                    Some(Consensus::begin(self.owner(), self.timing, Applied::founded(cluster, founders)?));
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether a node that belongs to a cluster is in touch, be it one that has dialed this one.
    fn has_met_a_cluster(&mut self) -> bool {
        let member = self.links.peers().find_map(|(_, peer)| Some((peer, peer.pulse.cluster?)));
        let Some((peer, cluster)) = member else { return false };
        // Any other hands this node a snapshot, which makes it a member too.
        if peer.pulse.applied == 0 && self.now > self.timing.session {
            let (node, address) = (peer.identity.node, &peer.address);
            self.warn_once(format!(
                "cannot found the cluster: node {node} at {address} belongs to cluster {cluster}\n  help: start that \
                 cluster's controllers, or else stop that node or give it empty log.dirs"
            ));
        }
        true
    }

    /// Whether a founder that needs nobody's consent is still waiting to be dialed. Its cluster may have grown before
    /// its disk was wiped, and only the nodes that joined it know.
    pub(super) fn is_listening(&self) -> bool {
        let may_found = self.links.cluster.is_none() && self.consensus.is_none() && self.identity.endpoint.is_some();
        may_found && self.seeds.len() <= 1 && self.now < self.timing.tick * TICKS_TO_DIAL
    }

    /// The founders in order of id, once all have answered, and if this node is one of them.
    fn survey(&self) -> Result<Option<Vec<Voter>>, String> {
        let mut founders = Vec::from_iter(self.seeds.is_empty().then(|| self.identity.as_voter()));
        for Seed { id, endpoint } in &self.seeds {
            let is_own = *id == Some(self.identity.node) || self.links.dialer.reach(endpoint) == Some(Reach::Own);
            let identity = match self.links.peer_at(endpoint) {
                _ if is_own => &self.identity,
                Some(peer) => &peer.identity,
                None => return Ok(None),
            };
            if let Some(id) = id.filter(|id| *id != identity.node) {
                return Err(format!("node {} answers at {endpoint}, where node {id} is listed", identity.node));
            }
            founders.push(identity.as_voter());
        }
        founders.sort_by_key(|founder| (founder.node, founder.directory));
        founders.dedup();
        if let Some(twins) = founders.windows(2).find(|pair| pair[0].node == pair[1].node) {
            return Err(format!("two of the founders have node.id {}", twins[0].node));
        }
        Ok(founders.iter().any(|founder| founder.directory == self.identity.directory).then_some(founders))
    }

    /// Stops a node that most of its configured controllers disown. One that finds a node of its own cluster, or has
    /// served under another voter, only warns: its list may be out of date.
    pub(super) fn check_cluster(&mut self) -> Result<(), Misfit> {
        let Some(own) = self.links.cluster else { return Ok(()) };
        let stranger = |seed: &Seed| {
            let found = self.links.peer_at(&seed.endpoint)?.pulse.cluster.filter(|found| *found != own)?;
            Some((found, seed.endpoint.to_string()))
        };
        let strangers: Vec<_> = self.seeds.iter().filter_map(stranger).collect();
        let is_outvoted = 2 * strangers.len() > self.seeds.len()
            && self.links.dialer.has_tried_all()
            && self.links.peers().all(|(_, peer)| peer.pulse.cluster.is_none());
        for (found, address) in strangers {
            if is_outvoted && (self.last_contact.is_none() || self.is_sole_voter()) {
                return Err(Misfit::Foreign { own, found, address });
            }
            self.warn_once(format!(
                "ignoring the node at {address}: it is of cluster {found}, and this is cluster {own}\n  help: check \
                 that node's log.dirs, and this node's list of controllers"
            ));
        }
        Ok(())
    }

    /// Stops a node whose metadata is from before the quorum was rebuilt. What it holds may be newer than what was
    /// saved, so it can neither vote with that nor take the difference for a change.
    pub(super) fn check_era(&self) -> Result<(), Misfit> {
        let Some(own) = self.era() else { return Ok(()) };
        match self.links.peers().find(|(_, peer)| era_of(peer.pulse.applied) > own) {
            Some((_, peer)) => Err(Misfit::Rebuilt { witness: peer.identity.node, has_log: self.consensus.is_some() }),
            None => Ok(()),
        }
    }

    pub(super) fn is_of_own_era(&self, peer: &Peer) -> bool {
        self.era() == Some(era_of(peer.pulse.applied))
    }

    fn era(&self) -> Option<u64> {
        let index = self.consensus.as_ref().map_or(self.applied.index(), |consensus| consensus.log().base().index());
        (index > 0).then(|| era_of(index))
    }
}

const AGREE: &str = "give each controller its own node.id, and all of them the same list of controllers";
