//! Which brokers hold new partitions: chosen here, or chosen by the client and checked here.

use ringmill_wire::{ApiError, BrokerId, ErrorCode, LeaderEpoch, PartitionId};

use super::Controller;
use crate::{Partition, PartitionEpoch, Record, Slot};

/// The replicas of each of a run of new partitions.
pub(super) type Placement = Vec<Vec<BrokerId>>;

impl Controller {
    /// Deals the partitions numbered from `first` to the brokers in turn.
    pub(super) fn place(&self, first: usize, partitions: usize, factor: usize) -> Result<Placement, ApiError> {
        let brokers: Vec<BrokerId> = self.image.brokers().map(|broker| broker.id).collect();
        if factor > brokers.len() {
            let message = format!(
                "Unable to replicate the partition {factor} time(s): The target replication factor of {factor} \
                 cannot be reached because only {} broker(s) are registered or some brokers have all their \
                 log directories cordoned.",
                brokers.len()
            );
            return Err(ApiError::new(ErrorCode::InvalidReplicationFactor, message));
        }
        let replicas = |index| (index..index + factor).map(|turn| brokers[turn % brokers.len()]).collect();
        Ok((first..first + partitions).map(replicas).collect())
    }

    /// Checks the replicas that a client chose for a partition, whose siblings each have `factor` of them.
    pub(super) fn check_assignment(&self, replicas: &[BrokerId], factor: usize) -> Result<(), ApiError> {
        let refuse =
            |fault: String| Err(invalid_assignment(format!("The manual partition assignment includes {fault}.")));
        if replicas.is_empty() {
            return refuse("an empty replica list".to_owned());
        }
        for (place, broker) in replicas.iter().enumerate() {
            if self.image.broker(*broker).is_none() {
                return refuse(format!("broker {broker}, but no such broker is registered"));
            }
            if replicas[..place].contains(broker) {
                return refuse(format!("the broker {broker} more than once"));
            }
        }
        if replicas.len() != factor {
            return refuse(format!(
                "a partition with {} replica(s), but this is not consistent with previous partitions, which have \
                 {factor} replica(s)",
                replicas.len()
            ));
        }
        Ok(())
    }

    /// Adds partitions with consecutive numbers and slots, each led by its first replica.
    pub(super) fn emit_partitions(&mut self, first: PartitionId, first_slot: Slot, placement: Placement) {
        for ((index, slot), replicas) in (first.index..).zip(first_slot.0..).zip(placement) {
            let partition = Partition {
                isr: replicas.clone(),
                leader: replicas[0],
                replicas,
                leader_epoch: LeaderEpoch(0),
                partition_epoch: PartitionEpoch(0),
                slot: Slot(slot),
            };
            self.emit(Record::Partition(PartitionId { index, ..first }, partition));
        }
    }
}

pub(super) fn invalid_assignment(message: impl Into<String>) -> ApiError {
    ApiError::new(ErrorCode::InvalidReplicaAssignment, message)
}
