//! The state machines of a partition and of each of its replicas.
//!
//! States are read off a [`Partition`], and never stored. The checks here stand between the controller and the image:
//! a record that would lose track of committed data is refused, whoever wrote it.

use ringmill_wire::BrokerId;

use super::image::require;
use super::{BrokerState, Partition, Reassignment};

/// What a partition can do, or what it waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartitionState {
    /// It has a leader, and commits.
    Online,
    /// It has a leader, but too few in-sync replicas to commit.
    BelowMinIsr,
    /// It has no leader until a member of the ELR returns.
    AwaitingEligible,
    /// No replica is sure to be complete. It has no leader until the last known have returned and told of their logs.
    AwaitingLastKnown,
}

impl PartitionState {
    /// Whether one change can lead from this state to `next`.
    pub fn may_become(self, next: Self) -> bool {
        use PartitionState::{AwaitingEligible, AwaitingLastKnown, BelowMinIsr, Online};
        let successors: &[Self] = match self {
            Online => &[BelowMinIsr, AwaitingEligible, AwaitingLastKnown],
            BelowMinIsr => &[Online, AwaitingEligible, AwaitingLastKnown],
            AwaitingEligible => &[Online, BelowMinIsr, AwaitingLastKnown],
            AwaitingLastKnown => &[Online, BelowMinIsr],
        };
        self == next || successors.contains(&next)
    }
}

/// What is known of one replica's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplicaState {
    /// It leads.
    Leader,
    /// It follows, in the ISR.
    InSync,
    /// It is in the ELR.
    Eligible,
    /// It may have the best log left, but is not sure to hold every committed record.
    LastKnown,
    /// It may lack committed records.
    OutOfSync,
    /// Its log has failed, and is of no use until its broker restores it or starts again.
    Offline,
    /// It is offline, and among the last known.
    OfflineLastKnown,
}

impl ReplicaState {
    /// Whether one change can lead from this state to `next`. Trust that was lost comes back only through the ISR.
    pub fn may_become(self, next: Self) -> bool {
        use ReplicaState::{Eligible, InSync, LastKnown, Leader, Offline, OfflineLastKnown, OutOfSync};
        let successors: &[Self] = match self {
            Leader => &[InSync, Eligible, LastKnown, OutOfSync, Offline, OfflineLastKnown],
            InSync => &[Leader, Eligible, LastKnown, OutOfSync, Offline, OfflineLastKnown],
            Eligible => &[Leader, InSync, LastKnown, OutOfSync, Offline, OfflineLastKnown],
            LastKnown => &[Leader, InSync, OutOfSync, Offline, OfflineLastKnown],
            OutOfSync => &[Leader, InSync, LastKnown, Offline],
            Offline => &[OutOfSync],
            OfflineLastKnown => &[LastKnown, OutOfSync, Offline],
        };
        self == next || successors.contains(&next)
    }

    /// Whether it is in the ISR.
    pub fn is_in_isr(self) -> bool {
        matches!(self, Self::Leader | Self::InSync)
    }
}

impl Partition {
    /// What the partition can do, or what it waits for.
    pub fn state(&self) -> PartitionState {
        match self.isr.len() {
            0 if self.elr.is_empty() => PartitionState::AwaitingLastKnown,
            0 => PartitionState::AwaitingEligible,
            size if size < self.min_isr as usize => PartitionState::BelowMinIsr,
            _ => PartitionState::Online,
        }
    }

    /// The state of a broker's replica. A broker that has none counts as out of sync.
    pub fn replica_state(&self, broker: BrokerId) -> ReplicaState {
        match (self.offline.contains(&broker), self.last_known.contains(&broker)) {
            (true, true) => ReplicaState::OfflineLastKnown,
            (true, false) => ReplicaState::Offline,
            (false, true) => ReplicaState::LastKnown,
            _ if self.elr.contains(&broker) => ReplicaState::Eligible,
            _ if !self.isr.contains(&broker) => ReplicaState::OutOfSync,
            _ if self.leader == broker => ReplicaState::Leader,
            _ => ReplicaState::InSync,
        }
    }

    /// Checks what holds of a partition after every record.
    pub(super) fn check(&self, state_of: impl Fn(BrokerId) -> Option<BrokerState>) -> Result<(), &'static str> {
        let Self { replicas, isr, elr, last_known, offline, .. } = self;
        require(replicas.iter().all(|replica| state_of(*replica).is_some()), "a replica's broker is not registered")?;
        require((1..=replicas.len()).contains(&(self.min_isr as usize)), "the minimum ISR is out of range")?;
        require(self.are_distinct_replicas(&[replicas]), "a broker has two replicas")?;
        require(self.are_distinct_replicas(&[isr, elr, last_known]), "the ISR, ELR and last known overlap or stray")?;
        require(self.are_distinct_replicas(&[isr, elr, offline]), "an offline replica is trusted or unassigned")?;

        let is_led = if isr.is_empty() { self.leader == BrokerId::NONE } else { isr.contains(&self.leader) };
        require(is_led, "the leader is outside the ISR")?;
        require(self.heir.is_none_or(|heir| heir != self.leader && isr.contains(&heir)), "the heir is not in sync")?;
        if let Some(Reassignment { origin, target }) = self.reassignment.as_deref() {
            let is_sound = |list: &Vec<_>| !list.is_empty() && self.are_distinct_replicas(&[list]);
            require(is_sound(origin) && is_sound(target), "a move's origin or target is not among the replicas")?;
        }
        let is_fenced = |replica: &BrokerId| state_of(*replica) == Some(BrokerState::Fenced);
        require(!isr.iter().any(is_fenced), "a fenced broker is in the ISR")?;
        let remembers = !elr.is_empty() || !last_known.is_empty();
        require(remembers || !isr.is_empty(), "no replica could ever lead")?;
        require(!remembers || self.state() != PartitionState::Online, "commits would leave the ELR behind")
    }

    /// Checks that `next` can follow this, on top of [`Self::check`].
    pub(super) fn check_step(
        &self,
        next: &Self,
        state_of: impl Fn(BrokerId) -> Option<BrokerState>,
    ) -> Result<(), &'static str> {
        let follows = self.partition_epoch.0.checked_add(1) == Some(next.partition_epoch.0);
        require(follows, "the partition epoch is not the next")?;
        require(next.slot == self.slot, "the slot changes")?;
        let removed = || self.replicas.iter().filter(|replica| !next.replicas.contains(replica));
        let is_safe = next.state() == PartitionState::Online || !removed().any(|replica| self.relies_on(*replica));
        require(is_safe, "a replica is removed that an election may need")?;
        if next.leader == self.leader && removed().next().is_none() {
            require(next.leader_epoch == self.leader_epoch, "the leader epoch changes under the same leader")?;
        } else {
            require(
                next.leader_epoch > self.leader_epoch,
                "the new leader, or the removal of a replica, has no new epoch",
            )?;
        }
        require(self.state().may_become(next.state()), "the partition cannot reach that state")?;
        require(!self.isr.is_empty() || next.isr.len() <= 1, "a replica is in sync with a leader it never followed")?;

        next.replicas.iter().try_for_each(|&replica| {
            let (before, after) = (self.replica_state(replica), next.replica_state(replica));
            require(before.may_become(after), "a replica cannot reach that state")?;
            let joins = after.is_in_isr() && !before.is_in_isr();
            let is_elected = after == ReplicaState::Leader && before != after;
            let is_active = state_of(replica) == Some(BrokerState::Active);
            require(is_active || !(joins || is_elected), "a broker that is not active joins the ISR or takes the lead")
        })
    }

    /// Whether the lists name only assigned replicas, and none of them twice.
    fn are_distinct_replicas(&self, lists: &[&Vec<BrokerId>]) -> bool {
        let all = || lists.iter().copied().flatten();
        all().enumerate().all(|(place, id)| self.replicas.contains(id) && !all().take(place).any(|other| other == id))
    }
}
