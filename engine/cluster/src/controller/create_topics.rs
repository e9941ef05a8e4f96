//! CreateTopics.

use std::collections::BTreeMap;

use ringmill_config::validate_topic_config;
use ringmill_wire::topic::{CLUSTER_METADATA, collision_key, validate_name};
use ringmill_wire::{ApiError, ErrorCode, PartitionId, TopicId};

use super::placement::{Placement, invalid_assignment};
use super::{
    Controller, CreatedTopic, MAX_CONFIG_BYTES, NewTopic, TopicResult, distinct, duplicate_name,
    exceeds_partition_limit, oversized_operation,
};
use crate::Record;

impl Controller {
    pub(super) fn create_topics(
        &mut self,
        topics: &[NewTopic],
        validate_only: bool,
        random: &mut impl FnMut() -> u128,
    ) -> Vec<TopicResult<CreatedTopic>> {
        let topics = distinct(topics, |topic| &topic.name);
        let size = self.check_size(topics.iter().filter(|(_, repeated)| !repeated).map(|(topic, _)| *topic));
        // Kept apart from the image, so that a dry run finds the same collisions as a real one.
        let mut accepted = BTreeMap::new();
        let mut results = Vec::with_capacity(topics.len());
        for (topic, repeated) in topics {
            let result = size.clone().and_then(|()| {
                if repeated {
                    return Err(duplicate_name());
                }
                self.check_name(&topic.name, &accepted)?;
                let created = self.create_topic(topic, validate_only, random)?;
                accepted.insert(collision_key(&topic.name), topic.name.as_str());
                Ok(created)
            });
            results.push(TopicResult { name: topic.name.clone(), result });
        }
        results
    }

    /// Refuses the whole request before anything is allocated for what it asks.
    fn check_size<'a>(&self, topics: impl Iterator<Item = &'a NewTopic> + Clone) -> Result<(), ApiError> {
        let counts = topics.clone().map(|topic| match topic.assignments.len() {
            0 => i64::from(or_default(topic.partitions, self.settings.num_partitions)),
            assigned => assigned as i64,
        });
        if exceeds_partition_limit(counts) {
            let message = "Excessively large number of partitions per request.";
            return Err(ApiError::new(ErrorCode::PolicyViolation, message));
        }
        let configs = topics.flat_map(|topic| &topic.configs);
        let config_bytes: usize = configs.map(|(key, value)| key.len() + value.as_ref().map_or(0, String::len)).sum();
        if config_bytes > MAX_CONFIG_BYTES { Err(oversized_operation()) } else { Ok(()) }
    }

    fn check_name(&self, name: &str, accepted: &BTreeMap<String, &str>) -> Result<(), ApiError> {
        if name == CLUSTER_METADATA {
            let message = format!("Creation of internal topic {name} is prohibited.");
            return Err(ApiError::new(ErrorCode::InvalidRequest, message));
        }
        let invalid = |message| ApiError::new(ErrorCode::InvalidTopicException, message);
        validate_name(name).map_err(|reason| invalid(reason.message(name)))?;

        let key = collision_key(name);
        let existing = self.topics_by_collision_key.get(&key).and_then(|id| self.image.topic_by_id(*id));
        match existing.map(|topic| topic.name()).or(accepted.get(&key).copied()) {
            None => Ok(()),
            Some(other) if other == name => {
                Err(ApiError::new(ErrorCode::TopicAlreadyExists, format!("Topic '{name}' already exists.")))
            }
            // The other is not named, as the client may have no right to know of it.
            Some(_) => Err(invalid(format!("Topic '{name}' collides with one that differs only in '.' and '_'."))),
        }
    }

    fn create_topic(
        &mut self,
        topic: &NewTopic,
        validate_only: bool,
        random: &mut impl FnMut() -> u128,
    ) -> Result<CreatedTopic, ApiError> {
        let configs = checked_configs(topic)?;
        let placement = if topic.assignments.is_empty() { self.place_topic(topic)? } else { self.assigned(topic)? };
        let id = TopicId::from_random(random());
        let (partitions, replication_factor) = (placement.len() as i32, placement[0].len() as i16);
        if !validate_only {
            self.emit(Record::Topic(id, topic.name.clone()));
            if !configs.is_empty() {
                self.emit(Record::TopicConfigs(id, configs.clone()));
            }
            self.emit_partitions(PartitionId { topic: id, index: 0 }, self.slots.first_for(placement.len()), placement);
        }
        Ok(CreatedTopic { id, partitions, replication_factor, configs })
    }

    fn place_topic(&self, topic: &NewTopic) -> Result<Placement, ApiError> {
        let factor = or_default(topic.replication_factor, self.settings.default_replication_factor);
        if factor < 1 {
            let message = "Replication factor must be larger than 0, or -1 to use the default value.";
            return Err(ApiError::new(ErrorCode::InvalidReplicationFactor, message));
        }
        let partitions = or_default(topic.partitions, self.settings.num_partitions);
        if partitions < 1 {
            let message = "Number of partitions was set to an invalid non-positive value.";
            return Err(ApiError::new(ErrorCode::InvalidPartitions, message));
        }
        self.place(None, self.slots.first_for(partitions as usize), partitions as usize, factor as usize)
    }

    fn assigned(&self, topic: &NewTopic) -> Result<Placement, ApiError> {
        for (field, value) in
            [("replication factor", topic.replication_factor.into()), ("numPartitions", topic.partitions)]
        {
            if value != -1 {
                let message = format!("A manual partition assignment was specified, but {field} was not set to -1.");
                return Err(ApiError::new(ErrorCode::InvalidRequest, message));
            }
        }
        let factor = topic.assignments[0].1.len();
        let mut by_index = BTreeMap::new();
        for (index, replicas) in &topic.assignments {
            if by_index.insert(*index, replicas).is_some() {
                let message = format!("Found multiple manual partition assignments for partition {index}");
                return Err(invalid_assignment(message));
            }
            self.check_assignment(*index, replicas, factor)?;
        }
        if !by_index.keys().copied().eq(0..by_index.len() as i32) {
            return Err(invalid_assignment("partitions should be a consecutive 0-based integer sequence"));
        }
        Ok(by_index.into_values().cloned().collect())
    }
}

fn or_default<T: From<i8> + PartialEq>(value: T, default: T) -> T {
    if value == T::from(-1) { default } else { value }
}

/// The topic's configs, if all are valid. Of two with one key, the later counts.
fn checked_configs(topic: &NewTopic) -> Result<BTreeMap<String, String>, ApiError> {
    let invalid = |message| ApiError::new(ErrorCode::InvalidConfig, message);
    let mut configs = BTreeMap::new();
    let mut nulls = Vec::new();
    for (key, value) in &topic.configs {
        match value {
            Some(value) => drop(configs.insert(key.clone(), value.clone())),
            None => nulls.push(key.as_str()),
        }
    }
    if !nulls.is_empty() {
        // The precision keeps the message short enough for the protocol's strings, whatever the client sent.
        return Err(invalid(format!("Null value not supported for topic configs: {:.1000}", nulls.join(","))));
    }
    validate_topic_config(&configs).map_err(|error| invalid(error.to_string()))?;
    Ok(configs)
}
