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

#[cfg(test)]
mod tests {
    use ringmill_cluster::{Registration, Slot, Voter, founding_checkpoint};
    use ringmill_wire::{ClusterId, DirectoryId, PartitionId, TopicId};

    use super::*;

    const NO_APPENDS: &[&[u8]] = &[];

    fn ids(ids: &[i32]) -> Vec<BrokerId> {
        ids.iter().copied().map(BrokerId).collect()
    }

    /// It knows one partition, on brokers 1 to 3, of which 1 has fallen behind.
    fn survivor(node: i32) -> (StoppedVoter, PartitionId) {
        let id = PartitionId { topic: TopicId::from_random(1), index: 0 };
        let mut records = vec![Record::Founding(ClusterId::from_random(1)), Record::Topic(id.topic, "events".into())];
        for id in ids(&[1, 2, 3]) {
            let broker = Broker::new(Registration { id, ..Registration::default() }, BrokerEpoch(id.0.into()));
            records.push(Record::Broker(Broker { state: BrokerState::Active, ..broker }));
        }
        records.push(Record::Partition(id, Partition::new(ids(&[1, 2, 3]), ids(&[2, 3]), 2, Slot(0))));
        let voter = Voter { node: BrokerId(node), directory: DirectoryId::from_random(1), endpoint: None };
        (StoppedVoter::read(&founding_checkpoint(voter, records).unwrap(), NO_APPENDS).unwrap(), id)
    }

    fn recovered(survivor: &StoppedVoter, lost: &[i32]) -> StoppedVoter {
        let checkpoint = survivor.rebuilt(rebuilt(survivor, &ids(lost).into_iter().collect())).unwrap();
        StoppedVoter::read(&checkpoint, NO_APPENDS).unwrap()
    }

    #[test]
    fn an_election_waits_for_every_surviving_replica_or_else_for_all() {
        let (survivor, id) = survivor(1);
        for (lost, prospect, awaited) in [
            (&[3][..], Prospect::Whole, &[1, 2][..]),
            (&[2, 3], Prospect::Behind, &[1]),
            (&[1, 2, 3], Prospect::Lost, &[1, 2, 3]),
        ] {
            let before = survivor.image.partition(id).unwrap();
            assert_eq!(Prospect::of(before, &ids(lost).into_iter().collect()), prospect);
            let after = recovered(&survivor, lost).image.partition(id).unwrap().clone();
            assert_eq!((after.leader, after.elr, after.last_known), (BrokerId::NONE, Vec::new(), ids(awaited)));
        }
    }

    #[test]
    fn only_a_deletion_that_is_known_as_committed_warrants_deleting_files() {
        let (mut survivor, id) = survivor(1);
        survivor.image.apply(&Record::TopicRemoval(id.topic)).unwrap();
        let image = recovered(&survivor, &[]).image;
        assert!(image.topic("events").is_none() && image.deleted_topic(id.topic).is_none());
        survivor.committed_image = survivor.image.clone();
        assert!(recovered(&survivor, &[]).image.deleted_topic(id.topic).is_some());
    }

    #[test]
    fn no_two_recoveries_number_their_entries_alike() {
        let [first, rival] = [100, 200].map(|node| recovered(&survivor(node).0, &[]));
        let again = recovered(&first, &[]);
        let eras = [first, rival, again].map(|log| log.last_entry.0 / 1_000_000_000_000);
        assert_eq!(eras, [201, 200, 302]);
    }
}
