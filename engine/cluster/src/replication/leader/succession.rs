//! How a leader gives up its lead with no loss, even of records that only it has acknowledged: it stops appending,
//! lets whoever takes over catch up, and only then goes.

use ringmill_wire::{BrokerId, Offset};

use super::Leader;
use crate::IsrProposal;
use crate::replication::progress::Progress;

/// How far a leader has come in making way for the heir that the controller has named. Another heir starts it afresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Succession {
    /// It goes on as before.
    Leading,
    /// Appends wait.
    Paused,
    /// Appends wait, and the controller is asked to put the heir in its place. That leaves the ISR as it is, so the
    /// request may be given up, and land all the same, with no committed record lost.
    Abdicating,
}

impl Leader {
    /// The member of the ISR that the controller wants to lead instead.
    pub fn heir(&self) -> Option<BrokerId> {
        self.heir
    }

    /// Whether the heir has every record below `end`.
    pub fn has_heir_reached(&self, end: Offset) -> bool {
        self.heir.and_then(|heir| self.follower(heir)?.position).is_some_and(|position| position.end >= end)
    }

    /// How far it has come.
    pub fn succession(&self) -> Succession {
        self.succession
    }

    /// Takes the next step, or goes back to leading. No write may be in flight when it abdicates.
    pub fn set_succession(&mut self, next: Succession) {
        self.succession = if self.heir.is_some() { next } else { Succession::Leading };
    }

    pub(super) fn abdication(&self) -> Option<IsrProposal> {
        let is_due = self.succession == Succession::Abdicating && self.has_heir_reached(self.log_end);
        is_due.then(|| IsrProposal { abdicates: true, ..self.proposal_of(self.isr.clone()) })
    }

    /// From now on the ISR does not grow, and appends wait for the next leader if there can be one. To be called
    /// again when the metadata changes.
    pub fn hand_over(&mut self, is_active: impl Fn(BrokerId) -> bool) {
        self.handover = Some(self.elr.iter().copied().filter(|id| is_active(*id)).collect());
    }

    /// Whether appends are to wait.
    pub fn holds_appends(&self) -> bool {
        self.succession != Succession::Leading || (self.handover.is_some() && self.successors().next().is_some())
    }

    /// Whether whoever takes over has every record.
    pub fn is_fully_replicated(&self) -> bool {
        self.successors().all(|follower| follower.position.is_some_and(|position| position.end >= self.log_end))
    }

    fn successors(&self) -> impl Iterator<Item = &Progress> {
        let is_eligible = |follower: &&Progress| self.handover.iter().flatten().any(|id| *id == follower.id);
        self.in_sync_followers().chain(self.followers.iter().filter(is_eligible))
    }
}
