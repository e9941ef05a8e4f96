//! Who holds a partition, who leads it, and who could.

use ringmill_wire::{BrokerId, LeaderEpoch};

/// Counts the changes to a partition's metadata.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionEpoch(pub i32);

/// Places a partition on a shard, whatever the number of shards. It never changes, and it need not be unique.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(pub u32);

impl Slot {
    /// The number of the owning shard, on a node that has `shards` of them.
    pub fn shard(self, shards: usize) -> usize {
        self.0 as usize % shards
    }
}

/// Who holds a partition, who leads it, and who could.
///
/// Nothing is committed while the ISR is below `min_isr`. So whoever leaves such an ISR goes on holding every committed
/// record, and is remembered in `elr`, or in `last_known` if it may have lost some of its log since.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    /// The assigned replicas, the preferred leader first.
    pub replicas: Vec<BrokerId>,
    /// The in-sync replicas. It is empty exactly when there is no leader.
    pub isr: Vec<BrokerId>,
    /// The eligible leader replicas: outside the ISR, and yet sure to hold every committed record.
    pub elr: Vec<BrokerId>,
    /// The replicas that would be in the ELR, had they not stopped uncleanly or failed. If the only one of them turns
    /// out to be damaged, the other replicas join it, so that the longest log wins.
    pub last_known: Vec<BrokerId>,
    /// The replicas whose logs have failed since their brokers registered, and have not been restored.
    pub offline: Vec<BrokerId>,
    /// The leader, or [`BrokerId::NONE`].
    pub leader: BrokerId,
    /// The member of the ISR that the leader is to make way for, once that has every record.
    pub heir: Option<BrokerId>,
    /// Rises exactly when the leader changes or a replica is removed. A broker leads nothing across a restart, so it
    /// never reuses one; and what a removed replica said of its log counts for nothing if it is added again.
    pub leader_epoch: LeaderEpoch,
    /// Rises with every change.
    pub partition_epoch: PartitionEpoch,
    /// `min.insync.replicas`, capped at the settled replicas. It is here so that leader and controller agree on it.
    pub min_isr: u32,
    /// Decides the owning shard.
    pub slot: Slot,
    /// The move that is under way.
    pub reassignment: Option<Box<Reassignment>>,
}

/// A partition's move to other brokers. Its replicas are meanwhile the target, followed by those that are to leave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reassignment {
    /// The replicas from before the move, which a cancellation goes back to.
    pub origin: Vec<BrokerId>,
    /// The replicas that it ends with.
    pub target: Vec<BrokerId>,
}

impl Partition {
    /// A new partition, led by the first of `isr`.
    ///
    /// If that ISR is too small to commit, the other replicas lack no committed record, and so start in the ELR.
    pub fn new(replicas: Vec<BrokerId>, isr: Vec<BrokerId>, min_isr: u32, slot: Slot) -> Self {
        let commits = isr.len() >= min_isr as usize;
        Self {
            elr: replicas.iter().copied().filter(|replica| !commits && !isr.contains(replica)).collect(),
            last_known: Vec::new(),
            offline: Vec::new(),
            leader: isr.first().copied().unwrap_or(BrokerId::NONE),
            heir: None,
            reassignment: None,
            leader_epoch: LeaderEpoch(0),
            partition_epoch: PartitionEpoch(0),
            replicas,
            isr,
            min_isr,
            slot,
        }
    }

    /// Whether the next election waits to hear how far this broker's log reaches.
    pub fn awaits_log_of(&self, broker: BrokerId) -> bool {
        self.isr.is_empty() && self.elr.is_empty() && self.last_known.len() > 1 && self.last_known.contains(&broker)
    }

    /// The replicas that it has when no move is under way, or had before one. They decide the replication factor.
    pub fn settled_replicas(&self) -> &[BrokerId] {
        self.reassignment.as_ref().map_or(&self.replicas, |reassignment| &reassignment.origin)
    }

    /// The replicas that it has when no move is under way, or will have after one.
    pub fn target_replicas(&self) -> &[BrokerId] {
        self.reassignment.as_ref().map_or(&self.replicas, |reassignment| &reassignment.target)
    }

    /// The replicas that a move adds, in order of id.
    pub fn adding(&self) -> Vec<BrokerId> {
        without(self.target_replicas(), self.settled_replicas())
    }

    /// The replicas that a move removes, in order of id.
    pub fn removing(&self) -> Vec<BrokerId> {
        without(&self.replicas, self.target_replicas())
    }

    /// Whether an election may count on this replica's log.
    pub fn relies_on(&self, broker: BrokerId) -> bool {
        [&self.isr, &self.elr, &self.last_known].iter().any(|set| set.contains(&broker))
    }
}

fn without(brokers: &[BrokerId], others: &[BrokerId]) -> Vec<BrokerId> {
    let mut rest: Vec<_> = brokers.iter().copied().filter(|broker| !others.contains(broker)).collect();
    rest.sort_unstable();
    rest
}
