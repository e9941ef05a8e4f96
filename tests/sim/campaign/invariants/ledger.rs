//! One partition as no node can see it: all its replicas, its newest metadata, and what is committed.

use std::collections::BTreeMap;
use std::fmt::Write;

use ringmill_cluster::{BrokerEpoch, Partition, PartitionEpoch, PartitionState};
use ringmill_shard::{ReplicaRole, ReplicaView};
use ringmill_wire::{BrokerId, LeaderEpoch, Offset};

use super::lineage::{Committed, epoch_at, last_epoch};
use super::{Verdict, demand};
use crate::campaign::moments::State;

pub struct Ledger {
    pub(super) name: String,
    pub(super) is_deleted: bool,
    pub(super) is_lossless: bool,
    is_compacted: bool,
    /// Never empty.
    versions: BTreeMap<PartitionEpoch, Partition>,
    pub(super) committed: Committed,
    pub(super) terms: BTreeMap<LeaderEpoch, Term>,
    views: BTreeMap<BrokerId, ReplicaView>,
    /// The latest leader epoch in which each replica has had a role.
    pub(super) epochs: BTreeMap<BrokerId, LeaderEpoch>,
    /// All that a follower could have told the leader of an epoch.
    positions: BTreeMap<(LeaderEpoch, BrokerId), Vec<Position>>,
    /// Which start of a follower had caught up when a leader last proposed it.
    joiners: BTreeMap<(LeaderEpoch, BrokerId), BrokerEpoch>,
    /// Rare states to be passed on, each with its node and peer.
    pub(super) noticed: Vec<(State, BrokerId, Option<BrokerId>)>,
}

/// One leader epoch.
pub(super) struct Term {
    pub(super) leader: (BrokerId, BrokerEpoch),
    pub(super) start: Offset,
    pub(super) high_watermark: Offset,
    epoch_starts: Vec<(LeaderEpoch, Offset)>,
}

struct Position {
    broker_epoch: BrokerEpoch,
    end: Offset,
    durable_end: Offset,
    last_epoch: Option<LeaderEpoch>,
}

impl Ledger {
    pub(super) fn new(name: String, partition: &Partition, is_compacted: bool, is_lossless: bool) -> Self {
        Self {
            name,
            is_deleted: false,
            is_lossless,
            is_compacted,
            versions: [(partition.partition_epoch, partition.clone())].into(),
            committed: Committed::default(),
            terms: BTreeMap::new(),
            views: BTreeMap::new(),
            epochs: BTreeMap::new(),
            positions: BTreeMap::new(),
            joiners: BTreeMap::new(),
            noticed: Vec::new(),
        }
    }

    /// The newest that any node has published.
    pub fn metadata(&self) -> &Partition {
        self.versions.values().next_back().unwrap()
    }

    pub fn view(&self, node: BrokerId) -> Option<&ReplicaView> {
        self.views.get(&node)
    }

    pub(super) fn handle_metadata(&mut self, new: &Partition, epoch_of: impl Fn(BrokerId) -> BrokerEpoch) -> Verdict {
        let old = self.metadata().clone();
        let known = self.versions.entry(new.partition_epoch).or_insert_with(|| new.clone());
        demand!(known == new, "one partition epoch has two contents; the other is {new:?}");
        if new.partition_epoch <= old.partition_epoch {
            return Ok(());
        }
        tracing::info!("{} is {new:?}", self.name);
        demand!(new.leader_epoch >= old.leader_epoch, "the leader epoch falls");
        if new.leader_epoch == old.leader_epoch {
            demand!(new.leader == old.leader, "one leader epoch has two leaders");
            for &joiner in new.isr.iter().filter(|member| !old.isr.contains(member)) {
                let is_proved = self.joiners.get(&(new.leader_epoch, joiner)) == Some(&epoch_of(joiner));
                demand!(is_proved, "node {joiner} joins the ISR, though this start of it has not been proposed");
            }
        }
        self.notice_move(&old, new);
        let state = match (old.state(), new.state()) {
            (PartitionState::AwaitingLastKnown, _) if new.leader != BrokerId::NONE => State::ElectedFromLastKnown,
            _ if old.elr.contains(&new.leader) => State::ElectedFromEligible,
            (PartitionState::Online, PartitionState::BelowMinIsr) => State::BelowMinIsr,
            _ => return Ok(()),
        };
        self.noticed.push((state, new.leader, None));
        Ok(())
    }

    pub(super) fn handle_view(&mut self, node: BrokerId, view: &ReplicaView) -> Verdict {
        let old = self.views.insert(node, view.clone());
        old.iter().for_each(|old| self.notice_change(node, old, view));
        // A leader whose log has failed still commits what it had written. Another replica's may have stopped halfway.
        if view.is_failed && view.role != ReplicaRole::Leader {
            return Ok(());
        }
        let ReplicaView { start, high_watermark, durable_end, end, leader_epoch, broker_epoch, .. } = *view;
        demand!(
            start <= high_watermark && high_watermark.max(durable_end) <= end,
            "node {node} has marks out of order"
        );
        if view.role != ReplicaRole::Idle {
            demand!(self.epochs.insert(node, leader_epoch) <= Some(leader_epoch), "node {node}'s leader epoch falls");
            demand!(last_epoch(view) <= Some(leader_epoch), "node {node} holds records of a later epoch than its own");
        }
        match view.role {
            ReplicaRole::Idle => {}
            ReplicaRole::Leader => {
                self.handle_leader(node, old.filter(|old| old.broker_epoch == broker_epoch), view)?
            }
            ReplicaRole::Follower => {
                old.iter().try_for_each(|old| self.check_cut(node, old, view))?;
                let position = Position { broker_epoch, end, durable_end, last_epoch: last_epoch(view) };
                self.positions.entry((leader_epoch, node)).or_default().push(position);
            }
        }
        if self.is_lossless {
            demand!(high_watermark <= self.committed.end, "node {node}'s high watermark is past what is committed");
            let differs = self.committed.first_missing(view, high_watermark, self.is_compacted);
            demand!(
                differs.is_none(),
                "node {node} has a record below its high watermark that is not the committed one"
            );
        }
        Ok(())
    }

    fn handle_leader(&mut self, node: BrokerId, old: Option<ReplicaView>, view: &ReplicaView) -> Verdict {
        let (epoch, high_watermark) = (view.leader_epoch, view.high_watermark);
        let Some(metadata) = self.versions.get(&view.partition_epoch) else {
            return Err(format!("node {node} goes by metadata that was never committed"));
        };
        demand!((metadata.leader, metadata.leader_epoch) == (node, epoch), "node {node} leads without being elected");
        let proposed: Vec<_> = view.maximal_isr.iter().copied().filter(|id| !metadata.isr.contains(id)).collect();
        let has_min_isr = metadata.isr.len() >= metadata.min_isr as usize;

        let start = view.epoch_starts.iter().find(|(known, _)| *known == epoch).map_or(view.end, |(_, start)| *start);
        let term = self.terms.entry(epoch).or_insert_with(|| {
            self.noticed.push((State::Elected, node, None));
            self.noticed.extend((high_watermark < start).then_some((State::ElectedWithUncommittedTail, node, None)));
            Term { leader: (node, view.broker_epoch), start, high_watermark, epoch_starts: view.epoch_starts.clone() }
        });
        demand!(term.leader == (node, view.broker_epoch), "node {node} leads in epoch {epoch} again after a restart");
        demand!(term.high_watermark <= high_watermark, "the leader's high watermark falls");
        term.high_watermark = high_watermark;
        let needed_to_join = high_watermark.max(term.start);

        let earlier = old.as_ref().filter(|old| old.role == ReplicaRole::Leader && old.leader_epoch == epoch);
        demand!(earlier.is_none_or(|old| old.end <= view.end), "the leader's log shrinks");
        if old.as_ref().is_some_and(|old| old.high_watermark < high_watermark) {
            demand!(
                has_min_isr || earlier.is_some_and(|old| old.may_commit),
                "node {node} commits below the minimum ISR"
            );
            self.check_commit(node, view, view.syncs_first && earlier.is_none_or(|old| old.syncs_first))?;
        }
        let standing = earlier.filter(|old| old.partition_epoch == view.partition_epoch);
        for joiner in proposed.into_iter().filter(|id| standing.is_none_or(|old| !old.maximal_isr.contains(id))) {
            let Some(position) = self.position_reaching(joiner, view, needed_to_join, view.syncs_first) else {
                return Err(format!("node {joiner} is proposed for the ISR before it has reached {needed_to_join}"));
            };
            self.joiners.insert((epoch, joiner), position.broker_epoch);
            self.noticed.push((State::JoinProposed, node, Some(joiner)));
        }
        earlier.iter().for_each(|old| self.notice_refusal(node, old, view));

        if self.is_lossless && epoch >= self.committed.by {
            let missing = self.committed.first_missing(view, self.committed.end, self.is_compacted);
            demand!(missing.is_none(), "node {node} leads without the committed record at {}", missing.unwrap());
        }
        self.committed.extend(view);
        Ok(())
    }

    /// A follower cuts its log only where it parts from its leader's.
    fn check_cut(&self, node: BrokerId, old: &ReplicaView, new: &ReplicaView) -> Verdict {
        let is_cut = old.leader_epoch == new.leader_epoch && new.start < new.end && new.end < old.end;
        if let Some(term) = self.terms.get(&new.leader_epoch).filter(|_| is_cut && !self.is_compacted) {
            let is_shared = epoch_at(&old.epoch_starts, new.end) == epoch_at(&term.epoch_starts, new.end);
            demand!(!is_shared, "node {node} cuts the record at {}, which its leader has too", new.end);
        }
        Ok(())
    }

    /// The high watermark has risen.
    fn check_commit(&mut self, node: BrokerId, view: &ReplicaView, syncs_first: bool) -> Verdict {
        let end = view.high_watermark;
        demand!(!syncs_first || end <= view.durable_end, "node {node} commits what it has not synced");
        for &member in view.maximal_isr.iter().filter(|member| **member != node) {
            let position = self.position_reaching(member, view, end, syncs_first);
            demand!(position.is_some(), "node {node} commits up to {end}, which node {member} lacked all this epoch");
        }
        if self.metadata().leader_epoch > view.leader_epoch {
            self.noticed.push((State::TwoLeadersAtOnce, node, None));
        }
        Ok(())
    }

    /// The last time in the leader's epoch when a follower held the leader's log up to `end`.
    fn position_reaching(
        &self,
        follower: BrokerId,
        leader: &ReplicaView,
        end: Offset,
        synced: bool,
    ) -> Option<&Position> {
        let is_prefix = |at: &Position| {
            let last = Offset(at.end.0 - 1);
            let is_comparable = at.last_epoch.is_some() && last >= leader.start;
            at.end <= leader.end && (!is_comparable || at.last_epoch == epoch_at(&leader.epoch_starts, last))
        };
        let mut positions = self.positions.get(&(leader.leader_epoch, follower))?.iter().rev();
        positions.find(|at| end <= if synced { at.durable_end } else { at.end } && is_prefix(at))
    }

    /// Whoever could be elected holds all that is committed, and the leader commits nothing without them.
    pub(super) fn check_members(&self, trusted_epoch: impl Fn(BrokerId) -> Option<BrokerEpoch>) -> Verdict {
        let metadata = self.metadata();
        let is_current = |leader: &&ReplicaView| leader.leader_epoch == metadata.leader_epoch && leader.may_commit;
        let leader = self.view(metadata.leader).filter(is_current);
        for &member in metadata.isr.iter().chain(&metadata.elr).filter(|_| !self.is_deleted) {
            let is_counted = leader.is_none_or(|leader| leader.maximal_isr.contains(&member));
            demand!(is_counted, "the leader would commit without node {member}, which can be elected");
            let is_running = |view: &&ReplicaView| Some(view.broker_epoch) == trusted_epoch(member) && !view.is_failed;
            if let Some(view) = self.view(member).filter(is_running).filter(|_| self.is_lossless) {
                let missing = self.committed.first_missing(view, self.committed.end, self.is_compacted);
                demand!(
                    missing.is_none(),
                    "node {member} can be elected, and lacks the record at {}",
                    missing.unwrap()
                );
            }
        }
        Ok(())
    }

    fn notice_move(&mut self, old: &Partition, new: &Partition) {
        for (state, with, without) in [(State::ReplicaAdded, new, old), (State::ReplicaRemoved, old, new)] {
            let nodes = with.replicas.iter().filter(|node| !without.replicas.contains(node));
            self.noticed.extend(nodes.map(|node| (state, *node, None)));
        }
        if new.heir.is_some() && new.heir != old.heir {
            self.noticed.push((State::HeirNamed, new.leader, new.heir));
        } else if old.heir == Some(new.leader) && new.isr.contains(&old.leader) {
            self.noticed.push((State::Abdicated, old.leader, None));
        }
    }

    fn notice_change(&mut self, node: BrokerId, old: &ReplicaView, new: &ReplicaView) {
        let state = if old.broker_epoch != new.broker_epoch {
            let leader = self.view(self.metadata().leader).filter(|_| !self.metadata().isr.contains(&node));
            let is_proposed = leader.is_some_and(|leader| leader.maximal_isr.contains(&node));
            is_proposed.then_some(State::JoinerRestarted).or((new.end < old.end).then_some(State::TailLost))
        } else if new.is_failed {
            (!old.is_failed && old.role != ReplicaRole::Idle).then_some(State::LogFailed)
        } else if old.is_failed && old.end > Offset(0) && new.end >= old.end {
            Some(State::LogReopened)
        } else if new.start == new.end && new.end != old.end {
            Some(State::LogRestarted)
        } else {
            (new.end < old.end).then_some(State::Truncated)
        };
        self.noticed.extend(state.map(|state| (state, node, None)));
    }

    fn notice_refusal(&mut self, node: BrokerId, old: &ReplicaView, new: &ReplicaView) {
        let is_outside = |view: &ReplicaView, id| !self.versions[&view.partition_epoch].isr.contains(id);
        let is_refused = |id| is_outside(old, id) && is_outside(new, id);
        if old.partition_epoch != new.partition_epoch && old.maximal_isr.iter().any(is_refused) {
            self.noticed.push((State::JoinRefused, node, None));
        }
    }

    pub(super) fn enforce(&self, verdict: Verdict) {
        verdict.unwrap_or_else(|broken| panic!("{}: {broken}\n{}", self.name, self.describe()));
    }

    pub fn describe(&self) -> String {
        let mut text = format!("  {:?}\n  {:?}", self.metadata(), self.committed);
        self.views.iter().for_each(|(node, view)| write!(text, "\n  node {node}: {}", describe(view)).unwrap());
        text
    }
}

pub(super) fn describe(view: &ReplicaView) -> String {
    let ReplicaView { role, leader_epoch, start, high_watermark, durable_end, end, .. } = view;
    let epochs: Vec<_> = view.epoch_starts.iter().map(|(epoch, start)| format!("{epoch}@{start}")).collect();
    let isr: Vec<_> = view.maximal_isr.iter().map(|member| member.0).collect();
    format!(
        "{role:?} in {leader_epoch}, {start}..{end}, committed {high_watermark}, synced {durable_end}, epochs [{}], \
         ISR {isr:?} of {}, start {}{}",
        epochs.join(" "),
        view.partition_epoch.0,
        view.broker_epoch.0,
        if view.is_failed { ", failed" } else { "" },
    )
}
