//! What Kafka's metadata records add up to. Of each record, only the fields that matter here are read.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_coordinator::{FieldReader, RecordError};
use ringmill_wire::{BrokerId, DirectoryId, LeaderEpoch, ProducerId, TopicId};

use super::access::KafkaAccess;

pub(super) type Outcome<T = ()> = Result<T, RecordError>;

const FRAME_VERSION: u32 = 1;
const BEGIN_TRANSACTION: u32 = 23;
const END_TRANSACTION: u32 = 24;
const ABORT_TRANSACTION: u32 = 25;

/// The kinds of control record that list the voters.
const LEADER_CHANGE: i16 = 2;
const VOTERS: i16 = 6;

const TOPIC_RESOURCE: i8 = 2;
const BROKER_RESOURCE: i8 = 4;
const GROUP_RESOURCE: i8 = 32;

/// In a partition's change, the leader that stands for "as before".
const SAME_LEADER: i32 = -2;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ConfigOwner {
    Topic(String),
    /// Its id, or nothing for the defaults of all.
    Broker(String),
    Group(String),
    /// A subscription to clients' metrics, say.
    Other(String),
}

pub(crate) struct KafkaPartition {
    pub(crate) replicas: Vec<BrokerId>,
    pub(crate) leader_epoch: LeaderEpoch,
}

pub(crate) struct KafkaTopic {
    pub(crate) name: String,
    pub(crate) partitions: BTreeMap<i32, KafkaPartition>,
}

#[derive(Default)]
pub(crate) struct KafkaMetadata {
    /// Each with the ids of its `log.dirs`, if it has told them.
    pub(crate) brokers: BTreeMap<BrokerId, Vec<DirectoryId>>,
    pub(crate) topics: BTreeMap<TopicId, KafkaTopic>,
    pub(crate) configs: BTreeMap<ConfigOwner, BTreeMap<String, String>>,
    pub(crate) next_producer_id: ProducerId,
    pub(crate) access: KafkaAccess,
    controllers: BTreeSet<BrokerId>,
    voters: Option<BTreeSet<BrokerId>>,
    /// The records of the open transaction. If the log ends first, Kafka aborts it.
    held: Option<Vec<Vec<u8>>>,
}

impl KafkaMetadata {
    /// A controller may stay registered when it leaves the quorum, so that counts only if no record lists the voters.
    pub(crate) fn voters(&self) -> &BTreeSet<BrokerId> {
        self.voters.as_ref().unwrap_or(&self.controllers)
    }

    pub(super) fn take_control(&mut self, key: &[u8], value: &[u8]) -> Outcome {
        let (mut key, mut value) = (FieldReader::new(key, false), FieldReader::new(value, true));
        let (_key_version, kind) = (key.i16()?, key.i16()?);
        match kind {
            LEADER_CHANGE => {
                let (version, _leader) = (value.i16()?, value.i32()?);
                self.voters = Some(value.array(|voter| {
                    let id = broker_id(voter)?;
                    if version >= 1 {
                        voter.uuid()?;
                    }
                    voter.skip_tags().map(|()| id)
                })?);
            }
            VOTERS => {
                value.i16()?;
                self.voters = Some(value.array(|voter| {
                    let (id, _directory) = (broker_id(voter)?, voter.uuid()?);
                    voter.array::<_, ()>(|endpoint| skip(endpoint, 2, 1))?;
                    skip(voter, 0, 2)?;
                    voter.skip_tags().map(|()| id)
                })?);
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn take(&mut self, value: &[u8]) -> Outcome {
        let mut fields = FieldReader::new(value, true);
        let (frame_version, kind, version) = (fields.varint()?, fields.varint()?, fields.varint()?);
        if frame_version != FRAME_VERSION {
            return Err(RecordError(format!("its frame has the unknown version {frame_version}")));
        }
        match (kind, &mut self.held) {
            (BEGIN_TRANSACTION, _) => self.held = Some(Vec::new()),
            (ABORT_TRANSACTION, _) => self.held = None,
            (END_TRANSACTION, _) => self.held.take().iter().flatten().try_for_each(|value| self.take(value))?,
            (_, Some(held)) => held.push(value.to_vec()),
            (_, None) => self.apply(kind, version, &mut fields)?,
        }
        Ok(())
    }

    fn apply(&mut self, kind: u32, version: u32, fields: &mut FieldReader<'_>) -> Outcome {
        match (kind, version) {
            (0, 0..=4) => self.register_broker(version, fields)?,
            (1, 0) => _ = self.brokers.remove(&broker_id(fields)?),
            (2, 0) => {
                let topic = KafkaTopic { name: fields.string()?.to_owned(), partitions: BTreeMap::new() };
                self.topics.insert(TopicId(fields.uuid()?), topic);
            }
            (3, 0..=2) => self.add_partition(fields)?,
            (4, 0) => self.configure(fields)?,
            (5, 0..=2) => self.change_partition(fields)?,
            (9, 0) => {
                let topic = self.topics.remove(&TopicId(fields.uuid()?)).ok_or_else(no_topic)?;
                self.configs.remove(&ConfigOwner::Topic(topic.name));
            }
            (10, 0) => self.access.add_token(fields)?,
            (26, 0) => _ = self.access.delegation_tokens.remove(fields.string()?),
            (11, 0) => self.access.set_credential(fields)?,
            (22, 0) => self.access.remove_credential(fields)?,
            (14, 0) => self.access.set_quota(fields)?,
            (15, 0) => {
                let (_broker, _epoch, next) = (fields.i32()?, fields.i64()?, ProducerId(fields.i64()?));
                self.next_producer_id = self.next_producer_id.max(next);
            }
            (18, 0) => self.access.add_acl(fields)?,
            (19, 0) => _ = self.access.acls.remove(&fields.uuid()?),
            (27, 0) => _ = self.controllers.insert(broker_id(fields)?),
            (29, 0) => _ = self.controllers.remove(&broker_id(fields)?),
            // Fencing, feature levels, no-ops, the move from ZooKeeper, and eligible leaders.
            (7 | 8 | 12 | 20 | 21 | 28, 0) | (17, 0..=3) => {}
            _ => return Err(RecordError(format!("it has type {kind} and version {version}, which are not known"))),
        }
        Ok(())
    }

    fn register_broker(&mut self, version: u32, fields: &mut FieldReader<'_>) -> Outcome {
        const LOG_DIRS: u32 = 0;
        let id = broker_id(fields)?;
        if version >= 2 {
            let _is_from_zookeeper = fields.i8()?;
        }
        let (_incarnation, _epoch) = (fields.uuid()?, fields.i64()?);
        fields.array::<_, ()>(|endpoint| skip(endpoint, 2, 2))?;
        fields.array::<_, ()>(|feature| skip(feature, 1, 2))?;
        let (_rack, _is_fenced) = (fields.nullable_string()?, fields.i8()?);
        if version >= 1 {
            let _is_stopping = fields.i8()?;
        }
        let mut directories = Vec::new();
        fields.tags(|tag, field| {
            if tag == LOG_DIRS {
                directories = field.array(|field| field.uuid().map(DirectoryId))?;
            }
            Ok(())
        })?;
        self.brokers.insert(id, directories);
        Ok(())
    }

    fn add_partition(&mut self, fields: &mut FieldReader<'_>) -> Outcome {
        let (index, topic, replicas) = (fields.i32()?, TopicId(fields.uuid()?), fields.array(broker_id)?);
        for _isr_leaving_and_joining in 0..3 {
            fields.nullable_array::<_, Vec<_>>(broker_id)?;
        }
        let (_leader, leader_epoch) = (fields.i32()?, LeaderEpoch(fields.i32()?));
        let topic = self.topics.get_mut(&topic).ok_or_else(no_topic)?;
        topic.partitions.insert(index, KafkaPartition { replicas, leader_epoch });
        Ok(())
    }

    fn change_partition(&mut self, fields: &mut FieldReader<'_>) -> Outcome {
        const LEADER: u32 = 1;
        const REPLICAS: u32 = 2;
        let (index, topic) = (fields.i32()?, TopicId(fields.uuid()?));
        let partition = self.topics.get_mut(&topic).and_then(|topic| topic.partitions.get_mut(&index));
        let partition = partition.ok_or_else(no_topic)?;
        fields.tags(|tag, field| {
            match tag {
                LEADER if field.i32()? != SAME_LEADER => {
                    partition.leader_epoch = LeaderEpoch(partition.leader_epoch.0.saturating_add(1));
                }
                REPLICAS => partition.replicas = field.array(broker_id)?,
                _ => {}
            }
            Ok(())
        })
    }

    fn configure(&mut self, fields: &mut FieldReader<'_>) -> Outcome {
        let owner = match (fields.i8()?, fields.string()?.to_owned()) {
            (TOPIC_RESOURCE, name) => ConfigOwner::Topic(name),
            (BROKER_RESOURCE, name) => ConfigOwner::Broker(name),
            (GROUP_RESOURCE, name) => ConfigOwner::Group(name),
            (_, name) => ConfigOwner::Other(name),
        };
        let (configs, key) = (self.configs.entry(owner).or_default(), fields.string()?);
        match fields.nullable_string()? {
            Some(value) => configs.insert(key.to_owned(), value.to_owned()),
            None => configs.remove(key),
        };
        Ok(())
    }
}

fn broker_id(fields: &mut FieldReader<'_>) -> Outcome<BrokerId> {
    fields.i32().map(BrokerId)
}

/// Passes over a structure of so many strings, and then so many 16-bit numbers.
fn skip(fields: &mut FieldReader<'_>, strings: usize, numbers: usize) -> Outcome {
    (0..strings).try_for_each(|_| fields.string().map(drop))?;
    (0..numbers).try_for_each(|_| fields.i16().map(drop))?;
    fields.skip_tags()
}

fn no_topic() -> RecordError {
    RecordError("it is about a topic or a partition that does not exist".to_owned())
}
