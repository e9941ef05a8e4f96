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
    /// Rises exactly when the leader changes. A broker leads nothing across a restart, so it never reuses one.
    pub leader_epoch: LeaderEpoch,
    /// Rises with every change.
    pub partition_epoch: PartitionEpoch,
    /// `min.insync.replicas`, capped at the replica count. It is here so that leader and controller agree on it.
    pub min_isr: u32,
    /// Decides the owning shard.
    pub slot: Slot,
}

/// The part of a [`Partition`] that changes. Each field replaces the one of its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionChange {
    /// The in-sync replicas.
    pub isr: Vec<BrokerId>,
    /// The eligible leader replicas.
    pub elr: Vec<BrokerId>,
    /// The replicas that would be eligible, had they not stopped uncleanly or failed.
    pub last_known: Vec<BrokerId>,
    /// The replicas whose logs have failed.
    pub offline: Vec<BrokerId>,
    /// The leader, or [`BrokerId::NONE`].
    pub leader: BrokerId,
    /// Above the last if the leader differs, and otherwise the same.
    pub leader_epoch: LeaderEpoch,
    /// One above the last.
    pub partition_epoch: PartitionEpoch,
    /// The smallest ISR that commits.
    pub min_isr: u32,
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

    pub(super) fn after(&self, change: PartitionChange) -> Self {
        let PartitionChange { isr, elr, last_known, offline, leader, leader_epoch, partition_epoch, min_isr } = change;
        let (replicas, slot) = (self.replicas.clone(), self.slot);
        Self { replicas, isr, elr, last_known, offline, leader, leader_epoch, partition_epoch, min_isr, slot }
    }
}
