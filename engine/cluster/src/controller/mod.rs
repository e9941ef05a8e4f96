//! The controller's decisions: a request yields records and a reply, and the reply waits for the records.
//!
//! Error codes and messages are Kafka's, and so is the order of the checks, since clients and scripts match on them.

mod acls;
mod alter_configs;
mod brokers;
mod codec;
mod create_partitions;
mod create_topics;
mod credentials;
mod delete_topics;
mod elections;
mod holdings;
mod notices;
mod partitions;
mod placement;
mod policy;
mod quotas;
mod reassignments;
mod request;
mod revision;
mod slots;
mod spread;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::mem;

use ringmill_wire::topic::collision_key;
use ringmill_wire::{ApiError, ErrorCode, PartitionId, TopicId};

pub use self::brokers::PRODUCER_ID_BLOCK_SIZE;
pub use self::credentials::CredentialChange;
pub use self::elections::misled_partitions;
use self::holdings::Holdings;
use self::notices::Notices;
pub use self::quotas::QuotaChange;
pub use self::request::{
    ConfigResource, ControllerRequest, ControllerResponse, CreatedTopic, DeletedTopic, Election, IsrProposal,
    LogReport, NewPartitions, NewTopic, ReplicaReport, TopicResult, TopicToDelete,
};
use self::revision::Reaches;
use self::slots::Slots;
use crate::{Image, Partition, Record};

/// The most partitions that one request may create, move or give leaders, and the most topics, ACLs, users
/// or quotas that it may change.
pub const MAX_PARTITIONS_PER_OPERATION: usize = 10_000;

/// The most text in one request, all of which goes into one entry of the log.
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
    /// `unclean.leader.election.enable`.
    pub unclean_election: bool,
}

/// What the controller made of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    /// To be committed all or none, after those of every earlier decision.
    pub records: Vec<Record>,
    /// To be sent once these records and all earlier ones are committed.
    pub response: ControllerResponse,
    /// To be logged as warnings: elections that may have lost records, and settings that do nothing.
    pub notices: Vec<String>,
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
    holdings: Holdings,
    /// What the replicas of leaderless partitions have reported to this controller.
    reaches: BTreeMap<PartitionId, Reaches>,
    /// Its settings may allow elections that the last controller's did not.
    owes_elections: bool,
    /// The records of the decision being made.
    records: Vec<Record>,
    notices: Notices,
}

impl Controller {
    /// Takes over from the committed metadata.
    pub fn new(settings: ControllerSettings, image: Image) -> Self {
        let topics_by_collision_key = image.topics().map(|topic| (collision_key(topic.name()), topic.id())).collect();
        let mut slots = Slots::default();
        image.topics().flat_map(|topic| topic.partitions()).for_each(|(_, partition)| slots.take(partition.slot));
        Self {
            settings,
            topics_by_collision_key,
            slots,
            holdings: Holdings::new(&image),
            image,
            reaches: BTreeMap::new(),
            owes_elections: settings.unclean_election,
            records: Vec::new(),
            notices: Notices::default(),
        }
    }

    /// The metadata as it will be once every decision so far is committed.
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// Decides on a request. `random` gives the bits of new topic ids.
    pub fn handle(&mut self, request: ControllerRequest, mut random: impl FnMut() -> u128) -> Decision {
        let response = self.decide(request, &mut random);
        if mem::take(&mut self.owes_elections) {
            self.revise_every_topic();
        }
        Decision { records: mem::take(&mut self.records), response, notices: self.notices.take() }
    }

    fn decide(&mut self, request: ControllerRequest, random: &mut impl FnMut() -> u128) -> ControllerResponse {
        use {ControllerRequest as Request, ControllerResponse as Response};
        match request {
            Request::Sync => Response::Sync,
            Request::RegisterBroker(registration) => Response::RegisterBroker(self.register_broker(registration)),
            Request::ActivateBroker { broker, epoch, doubtful, offline } => {
                Response::ActivateBroker(self.activate_broker(broker, epoch, doubtful, offline))
            }
            Request::ResignBroker { broker, epoch } => Response::ResignBroker(self.resign_broker(broker, epoch)),
            Request::FenceBroker { broker, epoch } => Response::FenceBroker(self.fence_broker(broker, epoch)),
            Request::AlterIsr { broker, epoch, proposals } => {
                self.alter_isr(broker, epoch, &proposals);
                Response::AlterIsr
            }
            Request::ReportReplicas { broker, epoch, report } => {
                self.note_report(broker, epoch, report);
                Response::ReportReplicas
            }
            Request::CreateTopics { topics, validate_only } => {
                Response::CreateTopics(self.create_topics(&topics, validate_only, random))
            }
            Request::DeleteTopics(topics) => Response::DeleteTopics(self.delete_topics(&topics)),
            Request::CreatePartitions { topics, validate_only } => {
                Response::CreatePartitions(self.create_partitions(&topics, validate_only))
            }
            Request::AlterConfigs { edits, validate_only } => {
                Response::AlterConfigs(self.alter_configs(&edits, validate_only))
            }
            Request::AllocateProducerIds { broker, epoch } => {
                Response::AllocateProducerIds(self.allocate_producer_ids(broker, epoch))
            }
            Request::Reassign { moves, keeps_factor } => {
                Response::Reassign(each_of(moves, |(id, target)| self.reassign(id, target, keeps_factor)))
            }
            Request::ElectLeaders { partitions, election } => {
                Response::ElectLeaders(each_of(partitions, |id| self.elect_leader(id, election)))
            }
            Request::UnregisterBroker(broker) => Response::UnregisterBroker(self.unregister_broker(broker)),
            Request::CreateAcls(acls) => Response::CreateAcls(self.create_acls(acls)),
            Request::DeleteAcls(filters) => Response::DeleteAcls(self.delete_acls(&filters)),
            Request::AlterCredentials(changes) => Response::AlterCredentials(self.alter_credentials(&changes)),
            Request::AlterQuotas { changes, validate_only } => {
                Response::AlterQuotas(self.alter_quotas(&changes, validate_only))
            }
        }
    }

    /// Adds a record to the decision. Nothing else changes the image, or what is derived from it.
    fn emit(&mut self, record: Record) {
        match &record {
            Record::Broker(broker) => self.holdings.register(broker, &self.image),
            Record::Topic(id, name) => _ = self.topics_by_collision_key.insert(collision_key(name), *id),
            Record::Partition(id, partition) => {
                self.slots.take(partition.slot);
                self.holdings.add(*id, partition);
            }
            Record::PartitionChange(id, next) => self.note_change(*id, next),
            Record::BrokerRemoval(id) => self.holdings.unregister(*id),
            Record::TopicRemoval(id) => self.forget_topic(*id),
            _ => {}
        }
        self.image.apply(&record).expect("the controller's records follow from its image");
        self.records.push(record);
    }

    fn note_change(&mut self, id: PartitionId, next: &Partition) {
        let before = self.image.partition(id).expect("only a known partition is changed");
        if before.replicas != next.replicas {
            self.holdings.remove(id, before);
            self.holdings.add(id, next);
        }
        if !next.isr.is_empty() || before.leader_epoch != next.leader_epoch {
            self.reaches.remove(&id);
        }
    }

    fn forget_topic(&mut self, id: TopicId) {
        let topic = self.image.topic_by_id(id).expect("only a known topic is removed");
        self.topics_by_collision_key.remove(&collision_key(topic.name()));
        for (index, partition) in topic.partitions() {
            let id = PartitionId { topic: id, index };
            self.slots.release(partition.slot);
            self.holdings.remove(id, partition);
            self.reaches.remove(&id);
        }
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

/// What becomes of each of a request's partitions, unless they are too many.
fn each_of<T>(items: Vec<T>, decide: impl FnMut(T) -> Result<(), ApiError>) -> Vec<Result<(), ApiError>> {
    if items.len() > MAX_PARTITIONS_PER_OPERATION {
        return vec![Err(oversized_operation()); items.len()];
    }
    items.into_iter().map(decide).collect()
}

/// Refuses a request that has too many items, or too much text.
fn check_size<T>(items: &[T], bytes: impl Fn(&T) -> usize) -> Result<(), ApiError> {
    let fits =
        items.len() <= MAX_PARTITIONS_PER_OPERATION && items.iter().map(bytes).sum::<usize>() <= MAX_CONFIG_BYTES;
    if fits { Ok(()) } else { Err(oversized_operation()) }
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
