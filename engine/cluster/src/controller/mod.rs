//! The controller's decisions: a request yields records and a reply, and the reply waits for the records.
//!
//! Error codes and messages are Kafka's, and so is the order of the checks, since clients and scripts match on them.

mod alter_configs;
mod brokers;
mod create_partitions;
mod create_topics;
mod delete_topics;
mod placement;
mod request;
mod slots;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::mem;

use ringmill_wire::topic::collision_key;
use ringmill_wire::{ApiError, ErrorCode, TopicId};

pub use self::brokers::PRODUCER_ID_BLOCK_SIZE;
pub use self::request::{
    ConfigResource, ControllerRequest, ControllerResponse, CreatedTopic, DeletedTopic, NewPartitions, NewTopic,
    TopicResult, TopicToDelete,
};
use self::slots::Slots;
use crate::{Image, Record};

/// The most partitions that one request may create, and the most topics that it may delete.
pub const MAX_PARTITIONS_PER_OPERATION: usize = 10_000;

/// The most config text in one request, all of which goes into one entry of the log.
const MAX_CONFIG_BYTES: usize = 8 << 20;

/// The broker configs that the controller goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ControllerSettings {
    /// `num.partitions`.
    pub num_partitions: i32,
    /// `default.replication.factor`.
    pub default_replication_factor: i16,
    /// `delete.topic.enable`.
    pub delete_topic_enable: bool,
}

/// What the controller made of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    /// To be committed all or none, after those of every earlier decision.
    pub records: Vec<Record>,
    /// To be sent once these records and all earlier ones are committed.
    pub response: ControllerResponse,
}

/// The active controller, for one term of leadership.
///
/// It runs ahead of the log: each decision sees the records of those before it, committed or not, so that many can
/// share one sync. If one of its records fails to commit, it must be dropped.
pub struct Controller {
    settings: ControllerSettings,
    image: Image,
    topics_by_collision_key: BTreeMap<String, TopicId>,
    slots: Slots,
    /// The records of the decision being made.
    records: Vec<Record>,
}

impl Controller {
    /// Takes over from the committed metadata.
    pub fn new(settings: ControllerSettings, image: Image) -> Self {
        let topics_by_collision_key = image.topics().map(|topic| (collision_key(topic.name()), topic.id())).collect();
        let mut slots = Slots::default();
        image.topics().flat_map(|topic| topic.partitions()).for_each(|(_, partition)| slots.take(partition.slot));
        Self { settings, image, topics_by_collision_key, slots, records: Vec::new() }
    }

    /// Decides on a request. `random` gives the bits of new topic ids.
    pub fn handle(&mut self, request: ControllerRequest, mut random: impl FnMut() -> u128) -> Decision {
        let response = match request {
            ControllerRequest::RegisterBroker(registration) => {
                ControllerResponse::RegisterBroker(self.register_broker(registration))
            }
            ControllerRequest::CreateTopics { topics, validate_only } => {
                ControllerResponse::CreateTopics(self.create_topics(&topics, validate_only, &mut random))
            }
            ControllerRequest::DeleteTopics(topics) => ControllerResponse::DeleteTopics(self.delete_topics(&topics)),
            ControllerRequest::CreatePartitions { topics, validate_only } => {
                ControllerResponse::CreatePartitions(self.create_partitions(&topics, validate_only))
            }
            ControllerRequest::AlterConfigs { edits, validate_only } => {
                ControllerResponse::AlterConfigs(self.alter_configs(&edits, validate_only))
            }
            ControllerRequest::AllocateProducerIds { broker, epoch } => {
                ControllerResponse::AllocateProducerIds(self.allocate_producer_ids(broker, epoch))
            }
        };
        Decision { records: mem::take(&mut self.records), response }
    }

    /// Adds a record to the decision. Nothing else changes the controller's state.
    fn emit(&mut self, record: Record) {
        match &record {
            Record::Topic(id, name) => {
                self.topics_by_collision_key.insert(collision_key(name), *id);
            }
            Record::Partition(_, partition) => self.slots.take(partition.slot),
            Record::TopicRemoval(id) => {
                let topic = self.image.topic_by_id(*id).expect("only a known topic is removed");
                self.topics_by_collision_key.remove(&collision_key(topic.name()));
                topic.partitions().for_each(|(_, partition)| self.slots.release(partition.slot));
            }
            _ => {}
        }
        self.image.apply(&record).expect("the controller's records follow from its image");
        self.records.push(record);
    }
}

/// The first item with each key, in order, with whether a later one repeats that key.
fn distinct<'a, T, K: Ord>(items: &'a [T], key: impl Fn(&'a T) -> K) -> Vec<(&'a T, bool)> {
    let mut places = BTreeMap::new();
    let mut firsts = Vec::new();
    for item in items {
        let place = *places.entry(key(item)).or_insert(firsts.len());
        match firsts.get_mut(place) {
            Some((_, repeated)) => *repeated = true,
            None => firsts.push((item, false)),
        }
    }
    firsts
}

fn duplicate_name() -> ApiError {
    ApiError::new(ErrorCode::InvalidRequest, "Duplicate topic name.")
}

fn oversized_operation() -> ApiError {
    ApiError::new(ErrorCode::PolicyViolation, "Unable to perform excessively large batch operation.")
}

/// Whether counts that a client chose add up to too many. One below zero is refused elsewhere, and makes no room.
fn exceeds_partition_limit(counts: impl Iterator<Item = i64>) -> bool {
    counts.map(|count| count.max(0)).fold(0, i64::saturating_add) > MAX_PARTITIONS_PER_OPERATION as i64
}
