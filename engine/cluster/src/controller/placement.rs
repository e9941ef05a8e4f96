//! Which brokers hold new partitions: chosen here, or chosen by the client and checked here.

use ringmill_wire::{ApiError, BrokerId, ErrorCode, PartitionId};

use super::Controller;
use super::spread::{Spread, deal_slots};
use crate::{Partition, Record, Slot, Topic};

/// The replicas of each of a run of new partitions.
pub(super) type Placement = Vec<Vec<BrokerId>>;

impl Controller {
    /// Chooses replicas for a new topic, or for one that grows. Brokers that are not active only make up the numbers.
    pub(super) fn place(
        &self,
        topic: Option<&Topic>,
        first_slot: Slot,
        partitions: usize,
        factor: usize,
    ) -> Result<Placement, ApiError> {
        let refuse = |reason: &str| {
            let message = format!("Unable to replicate the partition {factor} time(s): {reason}");
            Err(ApiError::new(ErrorCode::InvalidReplicationFactor, message))
        };
        let (mut brokers, idle): (Vec<_>, Vec<_>) =
            self.image.brokers().partition(|broker| self.image.is_active(broker.id));
        if brokers.is_empty() {
            return refuse("All brokers are currently fenced, or have all their log directories cordoned.");
        }
        brokers.extend(idle.into_iter().take(factor.saturating_sub(brokers.len())));
        if factor > brokers.len() {
            return refuse(&format!(
                "The target replication factor of {factor} cannot be reached because only {} broker(s) are \
                 registered or some brokers have all their log directories cordoned.",
                brokers.len()
            ));
        }
        Ok(Spread::new(&brokers, &self.holdings, topic).place(first_slot, partitions, factor))
    }

    /// Checks that a client has named some registered brokers, each once.
    pub(super) fn check_replicas(&self, replicas: &[BrokerId]) -> Result<(), ApiError> {
        if replicas.is_empty() {
            return refuse_assignment("an empty replica list".to_owned());
        }
        for (place, broker) in replicas.iter().enumerate() {
            if self.image.broker(*broker).is_none() {
                return refuse_assignment(format!("broker {broker}, but no such broker is registered"));
            }
            if replicas[..place].contains(broker) {
                return refuse_assignment(format!("the broker {broker} more than once"));
            }
        }
        Ok(())
    }

    /// Checks the replicas that a client chose for partition `index`, whose siblings each have `factor` of them.
    pub(super) fn check_assignment(&self, index: i32, replicas: &[BrokerId], factor: usize) -> Result<(), ApiError> {
        self.check_replicas(replicas)?;
        if replicas.len() != factor {
            return refuse_assignment(format!(
                "a partition with {} replica(s), but this is not consistent with previous partitions, which have \
                 {factor} replica(s)",
                replicas.len()
            ));
        }
        if !replicas.iter().any(|broker| self.image.is_active(*broker)) {
            return Err(invalid_assignment(format!(
                "All brokers specified in the manual partition assignment for partition {index} are fenced or in \
                 controlled shutdown."
            )));
        }
        Ok(())
    }

    /// Adds partitions with consecutive numbers and a run of slots, each led by its first active replica.
    pub(super) fn emit_partitions(&mut self, first: PartitionId, first_slot: Slot, placement: Placement) {
        let slots = deal_slots(&placement, first_slot, &self.holdings);
        for ((index, slot), replicas) in (first.index..).zip(slots).zip(placement) {
            let topic = self.image.topic_by_id(first.topic).expect("a topic comes before its partitions");
            let min_isr = self.policy(topic, &replicas).min_isr;
            let isr = replicas.iter().copied().filter(|broker| self.image.is_active(*broker)).collect();
            self.emit(Record::Partition(PartitionId { index, ..first }, Partition::new(replicas, isr, min_isr, slot)));
        }
    }
}

fn refuse_assignment(fault: String) -> Result<(), ApiError> {
    Err(invalid_assignment(format!("The manual partition assignment includes {fault}.")))
}

pub(super) fn invalid_assignment(message: impl Into<String>) -> ApiError {
    ApiError::new(ErrorCode::InvalidReplicaAssignment, message)
}
