//! CreatePartitions.

use ringmill_wire::{ApiError, ErrorCode, PartitionId};

use super::placement::{Placement, invalid_assignment};
use super::{Controller, NewPartitions, TopicResult, distinct, duplicate_name, exceeds_partition_limit};
use crate::Slot;

impl Controller {
    pub(super) fn create_partitions(&mut self, topics: &[NewPartitions], validate_only: bool) -> Vec<TopicResult<()>> {
        let topics = distinct(topics, |topic| &topic.name);
        let additions = topics.iter().filter(|(_, repeated)| !repeated).filter_map(|(request, _)| {
            Some(i64::from(request.count) - i64::from(self.image.topic(&request.name)?.partition_count()))
        });
        let too_many = exceeds_partition_limit(additions);
        let decide = |(request, repeated): (&NewPartitions, bool)| {
            let result = if too_many {
                let message = "Excessively large number of additional partitions per request.";
                Err(ApiError::new(ErrorCode::PolicyViolation, message))
            } else if repeated {
                Err(duplicate_name())
            } else {
                self.grow_topic(request, validate_only)
            };
            TopicResult { name: request.name.clone(), result }
        };
        topics.into_iter().map(decide).collect()
    }

    fn grow_topic(&mut self, request: &NewPartitions, validate_only: bool) -> Result<(), ApiError> {
        let NewPartitions { name, count, assignments } = request;
        let topic = self.image.topic(name).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        if ringmill_wire::topic::is_internal(name) {
            let message = format!("{name} cannot grow: the number of its partitions says where each key is found.");
            return Err(ApiError::new(ErrorCode::InvalidPartitions, message));
        }
        let current = topic.partition_count();
        if *count <= current {
            let message = if *count == current {
                format!("Topic already has {current} partition(s).")
            } else {
                format!("The topic {name} currently has {current} partition(s); {count} would not be an increase.")
            };
            return Err(ApiError::new(ErrorCode::InvalidPartitions, message));
        }

        let first = topic.partition(0).expect("a topic is created with its partitions");
        let (added, factor) = ((count - current) as usize, first.target_replicas().len());
        let lowest_slot = topic.partitions().map(|(_, partition)| partition.slot).fold(first.slot, Slot::min);
        let next_slot = Slot(lowest_slot.0 + current as u32);
        let placement = match assignments {
            None => self.place(Some(topic), next_slot, added, factor)?,
            Some(assignments) => self.assigned_additions(assignments, current, added, factor)?,
        };
        if !validate_only {
            let next = PartitionId { topic: topic.id(), index: current };
            self.emit_partitions(next, next_slot, placement);
        }
        Ok(())
    }

    fn assigned_additions(
        &self,
        assignments: &Placement,
        first: i32,
        added: usize,
        factor: usize,
    ) -> Result<Placement, ApiError> {
        if assignments.len() != added {
            return Err(invalid_assignment(format!(
                "Attempted to add {added} additional partition(s), but only {} assignment(s) were specified.",
                assignments.len()
            )));
        }
        (first..).zip(assignments).try_for_each(|(index, replicas)| self.check_assignment(index, replicas, factor))?;
        Ok(assignments.clone())
    }
}
