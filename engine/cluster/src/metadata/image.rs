//! The metadata at one point of the log.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use ringmill_wire::{BrokerId, ClusterId, PartitionId, ProducerId, TopicId};

use super::{Broker, Partition, PartitionChange, Record, Topic};

/// A record that contradicts the ones before it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}: {record:?}")]
pub struct ApplyError {
    reason: &'static str,
    record: Box<Record>,
}

/// The metadata at one point of the log.
///
/// A clone costs a few reference counts, shares its structure with the original, and does not see later records.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    cluster_id: ClusterId,
    brokers: OrdMap<BrokerId, Arc<Broker>>,
    topics: OrdMap<TopicId, Arc<Topic>>,
    topic_ids: OrdMap<Arc<str>, TopicId>,
    next_producer_id: ProducerId,
    /// None of them is empty.
    broker_configs: OrdMap<Option<BrokerId>, Arc<BTreeMap<String, String>>>,
}

impl Image {
    /// The cluster's id. It is zero only in the default image, which precedes the founding.
    pub fn cluster_id(&self) -> ClusterId {
        self.cluster_id
    }

    /// The registered broker with this id.
    pub fn broker(&self, id: BrokerId) -> Option<&Broker> {
        self.brokers.get(&id).map(Arc::as_ref)
    }

    /// Every registered broker, in order of id.
    pub fn brokers(&self) -> impl ExactSizeIterator<Item = &Broker> {
        self.brokers.values().map(Arc::as_ref)
    }

    /// The topic with this name.
    pub fn topic(&self, name: &str) -> Option<&Topic> {
        self.topic_by_id(*self.topic_ids.get(name)?)
    }

    /// The topic with this id.
    pub fn topic_by_id(&self, id: TopicId) -> Option<&Topic> {
        self.topics.get(&id).map(Arc::as_ref)
    }

    /// Every topic, in order of name.
    pub fn topics(&self) -> impl ExactSizeIterator<Item = &Topic> {
        self.topic_ids.values().map(|id| self.topics[id].as_ref())
    }

    /// The partition with this id.
    pub fn partition(&self, id: PartitionId) -> Option<&Partition> {
        self.topic_by_id(id.topic)?.partition(id.index)
    }

    /// The dynamic configs of a broker, or with no id the defaults of all brokers.
    pub fn broker_configs(&self, broker: Option<BrokerId>) -> &BTreeMap<String, String> {
        static NONE: BTreeMap<String, String> = BTreeMap::new();
        self.broker_configs.get(&broker).map_or(&NONE, Arc::as_ref)
    }

    /// The lowest producer id that no block holds.
    pub fn next_producer_id(&self) -> ProducerId {
        self.next_producer_id
    }

    /// Moves this image, and none of its clones, on by one record. A refused record changes nothing.
    ///
    /// Live records, replayed ones and snapshots all come through here.
    pub fn apply(&mut self, record: &Record) -> Result<(), ApplyError> {
        self.change(record).map_err(|reason| ApplyError { reason, record: Box::new(record.clone()) })
    }

    /// The fewest records that build this image from the default one.
    pub(crate) fn records(&self) -> Vec<Record> {
        let mut records = vec![Record::Founding(self.cluster_id), Record::ProducerIds(self.next_producer_id)];
        records.extend(self.brokers().cloned().map(Record::Broker));
        records
            .extend(self.broker_configs.keys().map(|id| Record::BrokerConfigs(*id, self.broker_configs(*id).clone())));
        for topic in self.topics() {
            records.push(Record::Topic(topic.id, topic.name().to_owned()));
            if !topic.configs.is_empty() {
                records.push(Record::TopicConfigs(topic.id, topic.configs().clone()));
            }
            for (index, partition) in topic.partitions() {
                records.push(Record::Partition(PartitionId { topic: topic.id, index }, partition.clone()));
            }
        }
        records
    }

    fn change(&mut self, record: &Record) -> Result<(), &'static str> {
        let founding = matches!(record, Record::Founding(_));
        require(founding == (self.cluster_id == ClusterId::ZERO), "a cluster is founded first, and once")?;
        match record {
            Record::Founding(id) => self.cluster_id = *id,
            Record::Broker(broker) => {
                let newer = self.broker(broker.id).is_none_or(|earlier| earlier.epoch < broker.epoch);
                require(newer, "the broker epoch does not rise")?;
                self.brokers.insert(broker.id, Arc::new(broker.clone()));
            }
            Record::Topic(id, name) => self.add_topic(*id, name)?,
            Record::Partition(id, partition) => {
                let topic = self.topic_mut(id.topic)?;
                require(id.index == topic.partition_count(), "the partition is not its topic's next")?;
                require(!partition.replicas.is_empty(), "the partition has no replica")?;
                topic.partitions.push_back(Arc::new(partition.clone()));
            }
            Record::PartitionChange(id, change) => self.change_partition(*id, change)?,
            Record::TopicConfigs(id, configs) => self.topic_mut(*id)?.configs = Arc::new(configs.clone()),
            Record::TopicRemoval(id) => {
                let topic = self.topics.remove(id).ok_or(NO_TOPIC)?;
                self.topic_ids.remove(&topic.name);
            }
            Record::ProducerIds(next) => {
                require(*next >= self.next_producer_id, "producer ids would be given out again")?;
                self.next_producer_id = *next;
            }
            Record::BrokerConfigs(id, configs) if configs.is_empty() => _ = self.broker_configs.remove(id),
            Record::BrokerConfigs(id, configs) => _ = self.broker_configs.insert(*id, Arc::new(configs.clone())),
        }
        Ok(())
    }

    fn add_topic(&mut self, id: TopicId, name: &str) -> Result<(), &'static str> {
        require(!self.topics.contains_key(&id) && !self.topic_ids.contains_key(name), "the topic exists already")?;
        let name = Arc::<str>::from(name);
        self.topic_ids.insert(name.clone(), id);
        self.topics.insert(id, Arc::new(Topic { id, name, partitions: imbl::Vector::new(), configs: Arc::default() }));
        Ok(())
    }

    fn change_partition(&mut self, id: PartitionId, change: &PartitionChange) -> Result<(), &'static str> {
        let old = self.partition(id).ok_or("the partition does not exist")?;
        let PartitionChange { isr, leader, leader_epoch, partition_epoch } = change.clone();
        let follows = old.partition_epoch.0.checked_add(1) == Some(partition_epoch.0);
        require(follows, "the partition epoch is not the next")?;
        let fenced = leader_epoch > old.leader_epoch || (leader_epoch, leader) == (old.leader_epoch, old.leader);
        require(fenced, "the leader epoch has been used before")?;

        let new =
            Partition { replicas: old.replicas.clone(), isr, leader, leader_epoch, partition_epoch, slot: old.slot };
        self.topic_mut(id.topic)?.partitions.set(id.index as usize, Arc::new(new));
        Ok(())
    }

    fn topic_mut(&mut self, id: TopicId) -> Result<&mut Topic, &'static str> {
        self.topics.get_mut(&id).map(Arc::make_mut).ok_or(NO_TOPIC)
    }
}

const NO_TOPIC: &str = "the topic does not exist";

fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(otherwise) }
}
