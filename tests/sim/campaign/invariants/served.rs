//! What a node may tell a client, given what really was so. Each check is made when the answer arrives.

use ringmill_wire::{BrokerId, LeaderEpoch, Offset};

use super::{Ledger, Verdict, demand};

impl Ledger {
    /// The latest leader epoch in which a replica has had a role.
    pub fn epoch_of(&self, node: BrokerId) -> LeaderEpoch {
        self.epochs.get(&node).copied().unwrap_or(LeaderEpoch::NONE)
    }

    /// Where the log ended when the latest leader took over.
    pub fn latest_epoch_start(&self) -> Offset {
        self.terms.values().next_back().map_or(Offset(0), |term| term.start)
    }

    /// Records below `end` were acknowledged or shown.
    pub fn check_committed(&self, what: &str, end: Offset) -> Verdict {
        demand!(end <= self.committed.end, "{what} reaches {end}, past what is committed");
        Ok(())
    }

    /// A request that named `asked` was served. `before` is the node's epoch when it was sent.
    pub fn check_fencing(&self, node: BrokerId, before: LeaderEpoch, asked: LeaderEpoch) -> Verdict {
        demand!((before..=self.epoch_of(node)).contains(&asked), "node {node} served a request of epoch {asked}");
        Ok(())
    }

    /// An earlier leader may have told any offset up to the start of this epoch.
    pub fn check_latest(&self, node: BrokerId, epoch: LeaderEpoch, latest: Offset) -> Verdict {
        let term = self.terms.get(&epoch).filter(|term| term.leader.0 == node);
        demand!(term.is_some(), "node {node} tells the latest offset in epoch {epoch}, in which it does not lead");
        demand!(term.is_some_and(|term| term.start <= latest), "the latest offset {latest} is below its epoch's start");
        self.check_committed("the latest offset", latest)
    }

    /// A coordinator answered. What it has loaded must be committed by then.
    pub fn check_loaded(&self, node: BrokerId, before: LeaderEpoch) -> Verdict {
        let mut terms = self.terms.range(before..).map(|(_, term)| term);
        let is_loaded = terms.any(|term| term.leader.0 == node && term.start <= term.high_watermark);
        demand!(
            is_loaded,
            "the coordinator on node {node} answers before its high watermark reaches its epoch's start"
        );
        Ok(())
    }
}
