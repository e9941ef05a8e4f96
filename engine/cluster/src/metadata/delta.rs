//! What changed between two images, so that nobody has to compare them.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_wire::{PartitionId, TopicId};

use super::{ApplyError, Image, Record, Slot, Topic, Turnover};
use crate::LogIndex;

/// A newly committed image, and how its topics differ from those of the image before.
///
/// Act on `removed` first: a topic in `changed` may have taken the name of one in `removed`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delta {
    /// The metadata after the change.
    pub image: Image,
    /// The topics of `image` that are new, have grown or have other configs, each once. Topics inherit
    /// from broker configs, so when those change, every topic is here.
    pub changed: Vec<TopicId>,
    /// The partitions of `image` that are new or have changed, in order. By its slot a shard knows its own.
    pub partitions: Vec<(PartitionId, Slot)>,
    /// The topics of the image before that are gone.
    pub removed: Vec<RemovedTopic>,
    /// Whether any dynamic broker config may have changed.
    pub broker_configs_changed: bool,
    /// Whether any broker may have registered, changed state or been forgotten.
    pub brokers_changed: bool,
    /// The elections and ISR changes on the way. It is empty if the records are not at hand.
    pub turnover: Turnover,
    /// The last entry of the log that `image` includes.
    pub index: LogIndex,
    /// That entry's Raft term, which serves as the controller epoch.
    pub term: u64,
}

impl Delta {
    /// Compares two images, for when the records between them are not at hand: a snapshot has replaced them.
    pub fn between(before: &Image, after: Image, index: LogIndex, term: u64) -> Self {
        let shape = |topic: &Topic| (topic.partition_count(), topic.configs.clone());
        let differs = |id: &TopicId| before.topic_by_id(*id).map(shape) != after.topic_by_id(*id).map(shape);
        let partitions = after.partitions().filter(|(id, partition)| before.partition(*id) != Some(*partition));
        let builder = DeltaBuilder {
            before,
            touched: before.topics().chain(after.topics()).map(Topic::id).filter(differs).collect(),
            partitions: partitions.map(|(id, partition)| (id, partition.slot)).collect(),
            broker_configs_changed: !after.has_broker_configs_of(before),
            brokers_changed: !after.brokers().eq(before.brokers()),
            turnover: Turnover::default(),
            after,
        };
        builder.finish(index, term)
    }
}

/// A deleted topic, as the image before its deletion had it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemovedTopic {
    /// Its id.
    pub id: TopicId,
    /// Its name.
    pub name: String,
    /// How many partitions it had.
    pub partition_count: i32,
}

/// Applies records to an image, and notes the topics and the partitions that they touch.
pub(crate) struct DeltaBuilder<'a> {
    before: &'a Image,
    after: Image,
    touched: BTreeSet<TopicId>,
    partitions: BTreeMap<PartitionId, Slot>,
    broker_configs_changed: bool,
    brokers_changed: bool,
    turnover: Turnover,
}

impl<'a> DeltaBuilder<'a> {
    pub(crate) fn new(before: &'a Image) -> Self {
        Self {
            before,
            after: before.clone(),
            touched: BTreeSet::new(),
            partitions: BTreeMap::new(),
            broker_configs_changed: false,
            brokers_changed: false,
            turnover: Turnover::default(),
        }
    }

    pub(crate) fn apply(&mut self, record: &Record) -> Result<(), ApplyError> {
        if let Record::PartitionChange(id, new) = record
            && let Some(old) = self.after.partition(*id)
        {
            self.turnover.note(*id, old, new);
        }
        self.after.apply(record)?;
        self.broker_configs_changed |= matches!(record, Record::BrokerConfigs(..));
        self.brokers_changed |=
            matches!(record, Record::Broker(_) | Record::BrokerState(..) | Record::BrokerRemoval(_));
        if let Record::Partition(id, partition) | Record::PartitionChange(id, partition) = record {
            self.partitions.insert(*id, partition.slot);
        }
        self.touched.extend(match record {
            Record::Topic(id, _) | Record::TopicConfigs(id, _) | Record::TopicRemoval(id) => Some(*id),
            Record::Partition(id, _) => Some(id.topic),
            Record::PartitionChange(..)
            | Record::Founding(_)
            | Record::Broker(_)
            | Record::ProducerIds(_)
            | Record::BrokerConfigs(..)
            | Record::GroupConfigs(..)
            | Record::BrokerState(..)
            | Record::BrokerRemoval(_)
            | Record::BrokerEpochs(_)
            | Record::ClusterName(_)
            | Record::Acl(_)
            | Record::AclRemoval(_)
            | Record::Credential(..)
            | Record::Quotas(..)
            | Record::Voters(_)
            | Record::ReplicasDeleted(..)
            | Record::DeletedTopic(..) => None,
        });
        Ok(())
    }

    pub(crate) fn finish(mut self, index: LogIndex, term: u64) -> Delta {
        if self.broker_configs_changed {
            self.touched.extend(self.after.topics().map(Topic::id));
        }
        let (changed, gone): (Vec<_>, Vec<_>) =
            self.touched.into_iter().partition(|id| self.after.topic_by_id(*id).is_some());
        // A topic that came and went within this delta was never seen by anybody.
        let removed = gone.into_iter().filter_map(|id| self.before.topic_by_id(id)).map(|topic| RemovedTopic {
            id: topic.id(),
            name: topic.name().to_owned(),
            partition_count: topic.partition_count(),
        });
        let partitions = self.partitions.into_iter().filter(|(id, _)| self.after.topic_by_id(id.topic).is_some());
        Delta {
            partitions: partitions.collect(),
            image: self.after,
            changed,
            removed: removed.collect(),
            broker_configs_changed: self.broker_configs_changed,
            brokers_changed: self.brokers_changed,
            turnover: self.turnover,
            index,
            term,
        }
    }
}
