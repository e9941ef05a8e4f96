//! A partition's way from one set of replicas to another.
//!
//! The new replicas are added at once. The old ones go only when the ISR is large enough without them, and the leader
//! has made way. A cancellation is a move whose target is the origin, so it keeps the same promise.

use ringmill_wire::BrokerId;

use super::Revision;
use crate::Reassignment;
use crate::controller::policy::Policy;

impl Revision<'_> {
    /// Begins a move, or gives the one that is under way another target.
    pub(in crate::controller) fn move_to(&mut self, target: &[BrokerId]) {
        let next = &self.next;
        let origin = next.settled_replicas().to_vec();
        let stays_for_now = |id: &BrokerId| !target.contains(id) && (origin.contains(id) || next.relies_on(*id));
        let mut leaving: Vec<_> = next.replicas.iter().copied().filter(stays_for_now).collect();
        leaving.sort_unstable();
        self.keep_only([target, &leaving].concat());
        self.next.heir = None;
        self.next.reassignment = Some(Box::new(Reassignment { origin, target: target.to_vec() }));
    }

    /// Ends the move if that is safe, or has the leader make way if nothing else stands against it.
    pub(super) fn advance_move(&mut self, policy_of: impl Fn(&[BrokerId]) -> Policy) {
        let Some(Reassignment { origin, target }) = self.next.reassignment.as_deref().cloned() else { return };
        let (isr, min_isr) = (&self.next.isr, policy_of(&target).min_isr);
        let in_sync = target.iter().filter(|id| isr.contains(id)).count();
        let has_newcomers = target.iter().all(|id| origin.contains(id) || isr.contains(id));
        let weakens = target.len() < self.next.replicas.len() || min_isr > policy_of(&origin).min_isr;
        // As in Kafka, a lower replication factor waits for every replica that stays.
        let needed = if target.len() < origin.len() { target.len() } else { min_isr as usize };
        if !has_newcomers || (weakens && in_sync < needed) {
            return;
        }
        if self.next.leader == BrokerId::NONE || target.contains(&self.next.leader) {
            self.next.reassignment = None;
            self.keep_only(target);
        } else {
            let heirs: Vec<_> = target.into_iter().filter(|id| isr.contains(id)).collect();
            self.next.heir = self.first_able(&heirs);
        }
    }

    fn keep_only(&mut self, replicas: Vec<BrokerId>) {
        let next = &mut self.next;
        for set in [&mut next.isr, &mut next.elr, &mut next.last_known, &mut next.offline] {
            set.retain(|id| replicas.contains(id));
        }
        next.heir = next.heir.filter(|heir| replicas.contains(heir));
        next.replicas = replicas;
    }
}
