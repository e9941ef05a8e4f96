//! The metadata that a rebuilt quorum starts from.
//!
//! The lost voters may have committed entries that the survivor never saw, and brokers and clients may have acted on
//! those. So every counter jumps past anything that they can have reached, and no ISR is believed.

use std::collections::BTreeSet;

use ringmill_cluster::{Broker, BrokerEpoch, BrokerState, Partition, PartitionEpoch, Record, StoppedVoter};
use ringmill_wire::{BrokerId, LeaderEpoch, ProducerId};

const SKIPPED_EPOCHS: i32 = 100_000;
const SKIPPED_PRODUCER_IDS: i64 = 1_000_000_000;

/// What a partition can count on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prospect {
    /// A replica survives that was known to hold every acknowledged record.
    Whole,
    /// Only replicas that had fallen behind survive. The longest leads.
    Behind,
    /// No replica survives.
    Lost,
}

impl Prospect {
    pub(super) fn of(partition: &Partition, lost: &BTreeSet<BrokerId>) -> Self {
        let survives = |brokers: &[BrokerId]| brokers.iter().any(|broker| !lost.contains(broker));
        if survives(&partition.isr) || survives(&partition.elr) {
            Self::Whole
        } else if survives(&partition.replicas) {
            Self::Behind
        } else {
            Self::Lost
        }
    }
}

/// Entries past the commit index count, as any of them may have been committed and answered.
pub(super) fn rebuilt(survivor: &StoppedVoter, lost: &BTreeSet<BrokerId>) -> Vec<Record> {
    let later = |epoch: BrokerEpoch| BrokerEpoch(epoch.0 + i64::from(SKIPPED_EPOCHS));
    let rebuild = |record| match record {
        Record::ProducerIds(next) => Some(Record::ProducerIds(ProducerId(next.0 + SKIPPED_PRODUCER_IDS))),
        Record::Broker(broker) => {
            Some(Record::Broker(Broker { epoch: later(broker.epoch), state: BrokerState::Fenced, ..broker }))
        }
        Record::BrokerEpochs(last) => Some(Record::BrokerEpochs(later(last))),
        Record::Partition(id, partition) => Some(Record::Partition(id, leaderless(&partition, lost))),
        // With no warrant, the brokers set its directories aside instead of deleting them.
        Record::DeletedTopic(id, _) if survivor.committed_image.deleted_topic(id).is_none() => None,
        other => Some(other),
    };
    survivor.records().into_iter().filter_map(rebuild).collect()
}

/// The longest log among the surviving replicas wins, once all of them have reported. If none survives, the election
/// waits for the lost brokers to return, with whatever they have.
fn leaderless(old: &Partition, lost: &BTreeSet<BrokerId>) -> Partition {
    let surviving: Vec<_> = old.replicas.iter().copied().filter(|replica| !lost.contains(replica)).collect();
    Partition {
        elr: Vec::new(),
        last_known: if surviving.is_empty() { old.replicas.clone() } else { surviving },
        leader_epoch: LeaderEpoch(old.leader_epoch.0.saturating_add(SKIPPED_EPOCHS)),
        partition_epoch: PartitionEpoch(old.partition_epoch.0.saturating_add(SKIPPED_EPOCHS)),
        reassignment: old.reassignment.clone(),
        ..Partition::new(old.replicas.clone(), Vec::new(), old.min_isr, old.slot)
    }
}
