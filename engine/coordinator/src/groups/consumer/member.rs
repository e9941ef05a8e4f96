//! A member: what it asked for, what it holds, and its steps towards its target.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_wire::PartitionId;

use crate::groups::classic::{Profile, Protocol};
use crate::groups::embedded::Subscription;

/// The epoch of a member that joins, or joins again.
pub(super) const JOIN_EPOCH: i32 = 0;
/// The epoch of a member that leaves.
pub(super) const LEAVE_EPOCH: i32 = -1;
/// The epoch of a static member that has left for now. Its partitions wait for it.
pub(super) const STATIC_LEAVE_EPOCH: i32 = -2;

/// What a member has said of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(in crate::groups) struct Member {
    pub(super) instance_id: Option<String>,
    pub(super) rack_id: Option<String>,
    pub(super) client_id: String,
    pub(super) client_host: String,
    pub(super) topics: BTreeSet<String>,
    /// Empty for none.
    pub(super) regex: String,
    pub(super) rebalance_timeout_ms: i32,
    pub(super) assignor: Option<String>,
    /// Set for a member that speaks the classic protocol.
    pub(super) classic: Option<ClassicTerms>,
}

/// What only a classic member says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ClassicTerms {
    pub session_timeout_ms: i32,
    /// At least one, and the preferred one first. No assignment is made by them, until the group turns classic.
    pub protocols: Vec<Protocol>,
}

impl Member {
    pub(super) fn of_classic(profile: Profile, protocols: Vec<Protocol>, subscription: &Subscription) -> Self {
        Self {
            instance_id: profile.instance_id.as_deref().map(str::to_owned),
            rack_id: subscription.rack_id.clone(),
            client_id: profile.client_id.to_string(),
            client_host: profile.client_host.to_string(),
            topics: subscription.topics.clone(),
            regex: String::new(),
            rebalance_timeout_ms: profile.rebalance_timeout_ms,
            assignor: None,
            classic: Some(ClassicTerms { session_timeout_ms: profile.session_timeout_ms, protocols }),
        }
    }
}

/// How far a member is from its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum MemberState {
    /// It has the target of its epoch.
    Stable = 0,
    /// It stays at its epoch until it has given some partitions up.
    UnrevokedPartitions = 1,
    /// Some of its target is still another member's.
    UnreleasedPartitions = 2,
}

/// Partitions, each with the member's epoch when it was given them.
pub(super) type Held = BTreeMap<PartitionId, i32>;

/// What a member holds. Nobody else is given a partition that is in either list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::groups) struct CurrentAssignment {
    pub(super) epoch: i32,
    pub(super) previous_epoch: i32,
    pub(super) state: MemberState,
    pub(super) assigned: Held,
    pub(super) revoking: Held,
}

/// What a member's next step depends on.
pub(super) struct Reconciliation<'a> {
    pub assignment_epoch: i32,
    pub target: &'a BTreeSet<PartitionId>,
    /// What the member says that it has, if it has said.
    pub owned: Option<&'a BTreeSet<PartitionId>>,
    pub subscription_changed: bool,
    /// The target may be older than the subscription.
    pub is_subscribed: &'a dyn Fn(PartitionId) -> bool,
    /// By any member, this one included.
    pub is_held: &'a dyn Fn(PartitionId) -> bool,
}

impl Reconciliation<'_> {
    fn may_own_any(&self, partitions: &Held) -> bool {
        partitions.keys().any(|partition| self.owned.is_none_or(|owned| owned.contains(partition)))
    }
}

impl CurrentAssignment {
    pub(super) const NONE: Self = Self {
        epoch: JOIN_EPOCH,
        previous_epoch: LEAVE_EPOCH,
        state: MemberState::Stable,
        assigned: Held::new(),
        revoking: Held::new(),
    };

    pub(super) fn held(&self) -> impl Iterator<Item = PartitionId> {
        self.assigned.keys().chain(self.revoking.keys()).copied()
    }

    /// The epoch at which the member was given a partition that it still holds.
    pub(super) fn held_since(&self, partition: PartitionId) -> Option<i32> {
        self.assigned.get(&partition).or_else(|| self.revoking.get(&partition)).copied()
    }

    /// The member's next step, if it can take one.
    pub(super) fn reconcile(&self, towards: &Reconciliation) -> Option<Self> {
        let next = match self.state {
            MemberState::Stable if self.epoch == towards.assignment_epoch && !towards.subscription_changed => None,
            MemberState::UnrevokedPartitions if towards.may_own_any(&self.revoking) => {
                towards.subscription_changed.then(|| self.revoke_unsubscribed(towards))
            }
            _ => Some(self.advance(towards)),
        };
        next.filter(|next| next != self)
    }

    fn revoke_unsubscribed(&self, towards: &Reconciliation) -> Self {
        let (assigned, mut revoking): (Held, Held) =
            self.assigned.iter().partition(|(partition, _)| (towards.is_subscribed)(**partition));
        revoking.extend(&self.revoking);
        Self { assigned, revoking, ..*self }
    }

    /// Whatever was being revoked has been given up by now.
    fn advance(&self, towards: &Reconciliation) -> Self {
        let is_wanted = |partition| towards.target.contains(&partition) && (towards.is_subscribed)(partition);
        let (mut assigned, revoking): (Held, Held) =
            self.assigned.iter().partition(|(partition, _)| is_wanted(**partition));
        if towards.may_own_any(&revoking) {
            return Self { state: MemberState::UnrevokedPartitions, assigned, revoking, ..*self };
        }

        let epoch = towards.assignment_epoch;
        let mut state = MemberState::Stable;
        for &partition in towards.target {
            if assigned.contains_key(&partition) || !(towards.is_subscribed)(partition) {
                continue;
            }
            if (towards.is_held)(partition) && !self.revoking.contains_key(&partition) {
                state = MemberState::UnreleasedPartitions;
            } else {
                assigned.insert(partition, epoch);
            }
        }
        let previous_epoch = if epoch == self.epoch { self.previous_epoch } else { self.epoch };
        Self { epoch, previous_epoch, state, assigned, revoking: Held::new() }
    }
}
