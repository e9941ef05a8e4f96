//! One change to one partition: who leaves or joins which set, and who then leads.
//!
//! Whoever leaves the ISR goes to the ELR, and from there to the last known if its log is in doubt. Both are forgotten
//! at the end if the ISR is large enough to commit, since commits would leave them behind.

mod moves;

use std::collections::BTreeMap;

use ringmill_wire::{BrokerId, LeaderEpoch, Offset};

use super::policy::Policy;
use crate::{BrokerEpoch, Image, Partition};

/// What has happened to a replica's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Loss {
    /// Its broker stopped uncleanly, and whatever was not synced may be gone.
    Possible,
    /// It is damaged, or may have been on a disk that is gone.
    Some,
    /// It has been replaced, or its broker has none of its former disks.
    All,
}

/// How far a log reaches, as one start of its broker has reported it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Reach {
    pub(super) broker_epoch: BrokerEpoch,
    pub(super) last_epoch: LeaderEpoch,
    pub(super) end: Offset,
}

/// The reports on one leaderless partition.
pub(super) type Reaches = BTreeMap<BrokerId, Reach>;

/// An election whose winner is not sure to hold every committed record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Risk {
    /// The winner has the longest log among the last known.
    LastKnown,
    /// The winner was merely alive.
    Unclean,
}

pub(super) struct Revision<'a> {
    image: &'a Image,
    before: &'a Partition,
    next: Partition,
    /// A broker that this change must not elect, though the image may show it active.
    excluded: Option<BrokerId>,
    must_be_recorded: bool,
    allows_unclean_election: bool,
}

impl<'a> Revision<'a> {
    pub(super) fn new(image: &'a Image, before: &'a Partition) -> Self {
        Self {
            image,
            before,
            next: before.clone(),
            excluded: None,
            must_be_recorded: false,
            allows_unclean_election: false,
        }
    }

    /// The broker leaves the ISR, and cannot be elected.
    pub(super) fn exclude(&mut self, broker: BrokerId) {
        self.excluded = Some(broker);
        self.leave_isr(broker);
    }

    /// The broker leaves the ISR, unless it leads.
    pub(super) fn stop_following(&mut self, broker: BrokerId) {
        if self.next.leader != broker {
            self.leave_isr(broker);
        }
    }

    /// The replica is no longer offline, as an empty log has replaced it. It takes another revision to elect it.
    pub(super) fn restore(&mut self, broker: BrokerId) {
        if self.next.offline.contains(&broker) {
            self.excluded = Some(broker);
            self.distrust(broker, Loss::All);
            remove(&mut self.next.offline, broker);
        }
    }

    /// The replica is no longer offline, as its log has been opened again, and may be as long as it was.
    pub(super) fn reopen(&mut self, broker: BrokerId) {
        remove(&mut self.next.offline, broker);
    }

    /// The same, while its broker is in service. It takes another revision to elect it.
    pub(super) fn reopen_in_service(&mut self, broker: BrokerId) {
        if remove(&mut self.next.offline, broker) {
            self.excluded = Some(broker);
        }
    }

    /// The replica is no longer sure to hold every committed record.
    pub(super) fn distrust(&mut self, broker: BrokerId, loss: Loss) {
        self.leave_isr(broker);
        let Partition { replicas, isr, elr, last_known, offline, .. } = &mut self.next;
        if remove(elr, broker) {
            last_known.push(broker);
        }
        let is_last_hope = isr.is_empty() && elr.is_empty() && *last_known == [broker];
        match loss {
            Loss::Possible => {}
            // Were it elected unseen, the others would cut their logs to match it, however much more they hold.
            _ if is_last_hope => {
                last_known.extend(replicas.iter().filter(|other| **other != broker && !offline.contains(other)));
            }
            Loss::Some => {}
            Loss::All => _ = remove(last_known, broker),
        }
    }

    /// The replica's log has failed.
    pub(super) fn take_offline(&mut self, broker: BrokerId) {
        if self.next.replicas.contains(&broker) && !self.next.offline.contains(&broker) {
            self.distrust(broker, Loss::Possible);
            self.next.offline.push(broker);
        }
    }

    /// Takes the ISR that the leader has proposed.
    pub(super) fn set_isr(&mut self, isr: &[BrokerId]) {
        self.before.isr.iter().filter(|member| !isr.contains(member)).for_each(|member| self.leave_isr(*member));
        isr.iter().for_each(|member| self.join_isr(*member));
    }

    /// Raises the partition epoch even if nothing else changes.
    pub(super) fn record_anyway(&mut self) {
        self.must_be_recorded = true;
    }

    /// Asks the leader to make way for a member of its ISR. False if that cannot lead.
    pub(super) fn name_heir(&mut self, heir: BrokerId) -> bool {
        let is_able = self.is_able_heir(heir);
        self.next.heir = is_able.then_some(heir).or(self.next.heir);
        is_able
    }

    /// The leader has stopped appending, and its heir has every record. The leader stays in the ISR.
    pub(super) fn abdicate(&mut self) {
        self.next.leader = self.next.heir.filter(|heir| self.is_able_heir(*heir)).unwrap_or(self.next.leader);
    }

    /// Lets any live replica lead if no other can, whatever the topic's configs say.
    pub(super) fn allow_unclean_election(&mut self) {
        self.allows_unclean_election = true;
    }

    /// Elects a leader if one is needed, takes a move as far as it can go, and gives the next state if that differs.
    pub(super) fn finish(
        mut self,
        policy_of: impl Fn(&[BrokerId]) -> Policy,
        reaches: Option<&Reaches>,
    ) -> Option<(Partition, Option<Risk>)> {
        let risk = self.elect(policy_of(self.next.settled_replicas()), reaches);
        if self.next.leader != self.before.leader || !self.next.heir.is_some_and(|heir| self.is_able_heir(heir)) {
            self.next.heir = None;
        }
        self.advance_move(&policy_of);
        self.next.min_isr = policy_of(self.next.settled_replicas()).min_isr;
        if self.next.isr.len() >= self.next.min_isr as usize || risk == Some(Risk::Unclean) {
            self.next.elr.clear();
            self.next.last_known.clear();
        }
        if self.next == *self.before && !self.must_be_recorded {
            return None;
        }
        let Self { before, mut next, .. } = self;
        let removes = before.replicas.iter().any(|replica| !next.replicas.contains(replica));
        next.leader_epoch.0 += i32::from(removes || next.leader != before.leader);
        next.partition_epoch.0 += 1;
        Some((next, risk))
    }

    fn is_able_heir(&self, heir: BrokerId) -> bool {
        heir != self.next.leader && self.next.isr.contains(&heir) && self.can_lead(heir)
    }

    fn elect(&mut self, policy: Policy, reaches: Option<&Reaches>) -> Option<Risk> {
        let is_led = self.next.isr.contains(&self.next.leader);
        if is_led && self.can_lead(self.next.leader) {
            return None;
        }
        if let Some(heir) = self.first_able(&self.next.isr).or_else(|| self.first_able(&self.next.elr)) {
            self.hand_to(heir);
            return None;
        }
        // A broker that has resigned goes on leading what nobody else can take without loss.
        if is_led {
            return None;
        }
        self.next.leader = BrokerId::NONE;
        let (winner, risk) = match self.longest_last_known(reaches) {
            Some(winner) => (winner, Risk::LastKnown),
            None if (policy.unclean_election || self.allows_unclean_election) && !self.expects_all_reports() => {
                // A replica that a move has added may be all but empty.
                let ranks = [&self.next.last_known, self.next.settled_replicas(), &self.next.replicas];
                (ranks.into_iter().find_map(|rank| self.first_able(rank))?, Risk::Unclean)
            }
            None => return None,
        };
        self.hand_to(winner);
        Some(risk)
    }

    /// Any of the last known may be the only one that has lost nothing, so all must have been heard from. If the
    /// longest log has failed, as on a full disk, the election waits for its broker to start again.
    fn longest_last_known(&self, reaches: Option<&Reaches>) -> Option<BrokerId> {
        let last_known = &self.next.last_known;
        if !self.next.elr.is_empty() {
            return None;
        }
        if last_known.len() == 1 {
            return self.first_able(last_known);
        }
        let reach_of = |id: BrokerId| {
            let reach = reaches?.get(&id)?;
            (self.image.broker(id)?.epoch == reach.broker_epoch).then_some((id, reach))
        };
        let logs = last_known.iter().copied().map(reach_of).collect::<Option<Vec<_>>>()?;
        // An empty log has no epoch to compare, but all below its end was committed before it was deleted.
        let empty = logs.iter().filter(|(_, reach)| reach.last_epoch == LeaderEpoch::NONE);
        let committed = empty.map(|(_, reach)| reach.end).max();
        let rank = |reach: &Reach| (Some(reach.end) >= committed, reach.last_epoch, reach.end);
        let best = logs.iter().map(|(_, reach)| rank(reach)).max()?;
        self.first_able(&logs.iter().filter(|(_, reach)| rank(reach) == best).map(|(id, _)| *id).collect::<Vec<_>>())
    }

    fn expects_all_reports(&self) -> bool {
        let Partition { elr, last_known, .. } = &self.next;
        elr.is_empty() && !last_known.is_empty() && last_known.iter().all(|id| self.can_lead(*id))
    }

    /// Of the `candidates` that can lead, the first in the assignment.
    fn first_able(&self, candidates: &[BrokerId]) -> Option<BrokerId> {
        self.next.replicas.iter().copied().find(|replica| candidates.contains(replica) && self.can_lead(*replica))
    }

    fn can_lead(&self, id: BrokerId) -> bool {
        self.excluded != Some(id) && !self.next.offline.contains(&id) && self.image.is_active(id)
    }

    fn hand_to(&mut self, heir: BrokerId) {
        self.leave_isr(self.next.leader);
        self.join_isr(heir);
        self.next.leader = heir;
    }

    fn leave_isr(&mut self, broker: BrokerId) {
        if remove(&mut self.next.isr, broker) {
            self.next.elr.push(broker);
        }
    }

    fn join_isr(&mut self, broker: BrokerId) {
        if !self.next.isr.contains(&broker) {
            remove(&mut self.next.elr, broker);
            remove(&mut self.next.last_known, broker);
            self.next.isr.push(broker);
        }
    }
}

/// Whether the broker was there.
fn remove(brokers: &mut Vec<BrokerId>, broker: BrokerId) -> bool {
    let place = brokers.iter().position(|other| *other == broker);
    place.map(|place| brokers.remove(place)).is_some()
}
