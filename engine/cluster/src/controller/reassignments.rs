//! AlterPartitionReassignments.

use ringmill_wire::{ApiError, BrokerId, ErrorCode, PartitionId};

use super::Controller;
use super::placement::invalid_assignment;
use crate::Partition;

impl Controller {
    /// With no target, cancels the move that is under way.
    pub(super) fn reassign(
        &mut self,
        id: PartitionId,
        target: Option<Vec<BrokerId>>,
        keeps_factor: bool,
    ) -> Result<(), ApiError> {
        let partition = self.image.partition(id).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        let target = match target {
            Some(target) => self.check_target(partition, target, keeps_factor)?,
            None => way_back(partition)?,
        };
        self.revise(id, |revision| revision.move_to(&target));
        Ok(())
    }

    fn check_target(
        &self,
        partition: &Partition,
        target: Vec<BrokerId>,
        keeps_factor: bool,
    ) -> Result<Vec<BrokerId>, ApiError> {
        self.check_replicas(&target)?;
        let (before, after) = (partition.target_replicas().len(), target.len());
        if keeps_factor && before != after {
            let message = format!("The replication factor would change from {before} to {after}.");
            return Err(ApiError::new(ErrorCode::InvalidReplicationFactor, message));
        }
        Ok(target)
    }
}

fn way_back(partition: &Partition) -> Result<Vec<BrokerId>, ApiError> {
    let origin = &partition.reassignment.as_ref().ok_or(ErrorCode::NoReassignmentInProgress)?.origin;
    if !origin.iter().any(|id| partition.relies_on(*id)) {
        return Err(invalid_assignment(
            "The move cannot be cancelled, as only its new replicas hold every committed record. Bring one of the \
             original replicas back into the ISR first.",
        ));
    }
    Ok(origin.clone())
}
