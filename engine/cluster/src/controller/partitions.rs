//! What brokers say of single partitions, and the one way in which a partition is changed.

use ringmill_wire::{BrokerId, PartitionId, TopicId};

use super::revision::{Reach, Revision};
use super::{Controller, IsrProposal, LogReport, ReplicaReport};
use crate::{BrokerEpoch, BrokerState, Partition, Record};

impl Controller {
    pub(super) fn alter_isr(&mut self, broker: BrokerId, epoch: BrokerEpoch, proposals: &[IsrProposal]) {
        if self.state_of(broker, epoch).is_err() {
            return;
        }
        for proposal in proposals {
            let is_current = |partition: &&Partition| {
                (partition.leader, partition.leader_epoch, partition.partition_epoch)
                    == (broker, proposal.leader_epoch, proposal.partition_epoch)
            };
            let Some(partition) = self.image.partition(proposal.id).filter(is_current) else { continue };
            let is_acceptable = self.is_acceptable(partition, proposal);
            self.revise(proposal.id, |revision| {
                // A refusal needs a new epoch too, or a delayed copy of the proposal could yet be accepted.
                revision.record_anyway();
                if is_acceptable {
                    revision.set_isr(&proposal.isr);
                }
                if is_acceptable && proposal.abdicates {
                    revision.abdicate();
                }
            });
        }
    }

    /// A follower that has started again since it caught up may have lost what it had.
    fn is_acceptable(&self, partition: &Partition, proposal: &IsrProposal) -> bool {
        let may_join = |id: &BrokerId| {
            let is_in_service = |epoch| matches!(self.state_of(*id, epoch), Ok(BrokerState::Active));
            partition.replicas.contains(id)
                && !partition.offline.contains(id)
                && proposal.added.iter().any(|(added, epoch)| added == id && is_in_service(*epoch))
        };
        proposal.isr.contains(&partition.leader)
            && proposal.isr.iter().all(|id| partition.isr.contains(id) || may_join(id))
    }

    pub(super) fn note_report(&mut self, broker: BrokerId, epoch: BrokerEpoch, report: ReplicaReport) {
        if self.state_of(broker, epoch).is_err() {
            return;
        }
        let ReplicaReport { offline, restored, reopened, logs, deleted } = report;
        offline.into_iter().for_each(|id| self.revise(id, |revision| revision.take_offline(broker)));
        for id in restored {
            self.revise(id, |revision| revision.restore(broker));
            self.revise(id, |_| {});
        }
        for id in reopened {
            // Recovery may have found the log shorter than it was said to be.
            self.reaches.get_mut(&id).into_iter().for_each(|reaches| _ = reaches.remove(&broker));
            self.revise(id, |revision| revision.reopen_in_service(broker));
            self.revise(id, |_| {});
        }
        logs.into_iter().for_each(|report| self.note_log(broker, epoch, report));
        deleted.into_iter().for_each(|topic| self.note_deletion(broker, topic));
    }

    /// Takes in a log's reach, if an election waits for it, and holds the election if no other is missing.
    fn note_log(&mut self, broker: BrokerId, broker_epoch: BrokerEpoch, report: LogReport) {
        let LogReport { id, leader_epoch, last_epoch, end } = report;
        let is_awaited = |it: &Partition| it.leader_epoch == leader_epoch && it.awaits_log_of(broker);
        if self.image.partition(id).is_some_and(is_awaited) {
            self.reaches.entry(id).or_default().insert(broker, Reach { broker_epoch, last_epoch, end });
            self.revise(id, |_| {});
        }
    }

    /// Edits a partition, if it exists, then brings it in line with its configs and elects a leader if it needs one.
    pub(super) fn revise(&mut self, id: PartitionId, edit: impl FnOnce(&mut Revision)) {
        let Some(topic) = self.image.topic_by_id(id.topic) else { return };
        let Some(partition) = topic.partition(id.index) else { return };
        let mut revision = Revision::new(&self.image, partition);
        edit(&mut revision);
        let policy_of = |replicas: &[BrokerId]| self.policy(topic, replicas);
        let Some((change, risk)) = revision.finish(policy_of, self.reaches.get(&id)) else { return };
        // With one replica there was no choice, and its broker has told what its recovery found.
        if let Some(risk) = risk.filter(|_| change.replicas.len() > 1 || partition.replicas.len() > 1) {
            self.notices.add(risk, topic.name(), id.index, change.leader);
        }
        self.emit(Record::PartitionChange(id, change));
    }

    /// Revises each partition that has a replica on the broker.
    pub(super) fn revise_all_of(&mut self, broker: BrokerId, edit: impl Fn(PartitionId, &mut Revision)) {
        for id in self.holdings.partitions_of(broker) {
            self.revise(id, |revision| edit(id, revision));
        }
    }

    /// Brings a topic's partitions in line with their configs.
    pub(super) fn revise_topic(&mut self, topic: TopicId) {
        for index in 0..self.image.topic_by_id(topic).map_or(0, |topic| topic.partition_count()) {
            self.revise(PartitionId { topic, index }, |_| {});
        }
    }

    /// Brings all partitions in line with their configs.
    pub(super) fn revise_every_topic(&mut self) {
        self.image.clone().topics().for_each(|topic| self.revise_topic(topic.id()));
    }
}
