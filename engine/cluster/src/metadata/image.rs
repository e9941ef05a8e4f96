//! The metadata at one point of the log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::OrdMap;
use ringmill_wire::{BrokerId, ClusterId, PartitionId, ProducerId, ScramCredential, ScramMechanism, TopicId};

use super::{Broker, BrokerEpoch, BrokerState, DeletedReplicas, DynamicConfigs, Partition, Record, Topic, Voter};
use crate::acl::Acls;
use crate::quota::Quotas;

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
    cluster_name: Option<Arc<str>>,
    voters: Arc<[Voter]>,
    brokers: OrdMap<BrokerId, Arc<Broker>>,
    last_broker_epoch: BrokerEpoch,
    /// How many ISRs each registered broker is in, so that a fence is checked without a scan.
    isr_counts: OrdMap<BrokerId, usize>,
    topics: OrdMap<TopicId, Arc<Topic>>,
    topic_ids: OrdMap<Arc<str>, TopicId>,
    deleted_topics: OrdMap<TopicId, Arc<DeletedReplicas>>,
    next_producer_id: ProducerId,
    /// None of them is empty.
    broker_configs: OrdMap<Option<BrokerId>, Arc<DynamicConfigs>>,
    /// Nor is any of these.
    group_configs: OrdMap<Arc<str>, Arc<BTreeMap<String, String>>>,
    /// Nor any of these, which are by user.
    credentials: OrdMap<Arc<str>, Arc<BTreeMap<ScramMechanism, ScramCredential>>>,
    acls: Acls,
    quotas: Quotas,
}

static NO_CONFIGS: BTreeMap<String, String> = BTreeMap::new();

impl Image {
    /// The cluster's id. It is zero only in the default image, which precedes the founding.
    pub fn cluster_id(&self) -> ClusterId {
        self.cluster_id
    }

    /// The cluster's id as clients and operators know it.
    pub fn cluster_name(&self) -> String {
        self.cluster_name.as_deref().map_or_else(|| self.cluster_id.to_string(), str::to_owned)
    }

    /// The members of the quorum.
    pub fn voters(&self) -> &[Voter] {
        &self.voters
    }

    /// The registered broker with this id.
    pub fn broker(&self, id: BrokerId) -> Option<&Broker> {
        self.brokers.get(&id).map(Arc::as_ref)
    }

    /// Every registered broker, in order of id.
    pub fn brokers(&self) -> impl ExactSizeIterator<Item = &Broker> {
        self.brokers.values().map(Arc::as_ref)
    }

    /// The highest epoch that any broker has registered with.
    pub fn last_broker_epoch(&self) -> BrokerEpoch {
        self.last_broker_epoch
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

    /// Every partition, in order of its topic's name and its number.
    pub fn partitions(&self) -> impl Iterator<Item = (PartitionId, &Partition)> {
        self.topics().flat_map(|topic| {
            topic.partitions().map(|(index, partition)| (PartitionId { topic: topic.id, index }, partition))
        })
    }

    /// What is left of this deleted topic, if any broker has yet to delete its replicas.
    pub fn deleted_topic(&self, id: TopicId) -> Option<&DeletedReplicas> {
        self.deleted_topics.get(&id).map(Arc::as_ref)
    }

    /// Every deleted topic whose replicas some broker has yet to delete, in order of id.
    pub fn deleted_topics(&self) -> impl ExactSizeIterator<Item = (TopicId, &DeletedReplicas)> {
        self.deleted_topics.iter().map(|(id, replicas)| (*id, replicas.as_ref()))
    }

    /// The dynamic configs of a broker, or with no id the defaults of all brokers.
    pub fn broker_configs(&self, broker: Option<BrokerId>) -> &BTreeMap<String, String> {
        self.broker_configs.get(&broker).map_or(&NO_CONFIGS, |configs| &configs.0)
    }

    /// The configs set on a group.
    pub fn group_configs(&self, group: &str) -> &BTreeMap<String, String> {
        self.group_configs.get(group).map_or(&NO_CONFIGS, Arc::as_ref)
    }

    /// The groups that have any, in order of name.
    pub fn configured_groups(&self) -> impl Iterator<Item = &str> {
        self.group_configs.keys().map(Arc::as_ref)
    }

    /// Every ACL.
    pub fn acls(&self) -> &Acls {
        &self.acls
    }

    /// What checks a user's password by this mechanism.
    pub fn scram_credential(&self, user: &str, mechanism: ScramMechanism) -> Option<&ScramCredential> {
        self.credentials.get(user)?.get(&mechanism)
    }

    /// The users that have any SCRAM credential, in order of name.
    pub fn scram_users(&self) -> impl ExactSizeIterator<Item = &str> {
        self.credentials.keys().map(Arc::as_ref)
    }

    /// Every client quota.
    pub fn quotas(&self) -> &Quotas {
        &self.quotas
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
        if self.cluster_id == ClusterId::ZERO {
            return Vec::new();
        }
        let mut records = vec![Record::Founding(self.cluster_id), Record::ProducerIds(self.next_producer_id)];
        records.extend(self.cluster_name.as_deref().map(|name| Record::ClusterName(name.to_owned())));
        records.extend((!self.voters.is_empty()).then(|| Record::Voters(self.voters.to_vec())));
        records.extend(self.deleted_topics().map(|(id, replicas)| Record::DeletedTopic(id, replicas.clone())));
        records.extend(self.brokers().cloned().map(Record::Broker));
        records.push(Record::BrokerEpochs(self.last_broker_epoch));
        records
            .extend(self.broker_configs.iter().map(|(id, it)| Record::BrokerConfigs(*id, DynamicConfigs::clone(it))));
        let groups = self.configured_groups();
        records.extend(groups.map(|id| Record::GroupConfigs(id.to_owned(), self.group_configs(id).clone())));
        records.extend(self.acls.iter().cloned().map(Record::Acl));
        for (user, credentials) in &self.credentials {
            let credentials = credentials.iter().map(|(mechanism, credential)| (*mechanism, Some(credential.clone())));
            records.extend(credentials.map(|(mechanism, it)| Record::Credential(user.to_string(), mechanism, it)));
        }
        records.extend(self.quotas.iter().map(|(entity, limits)| Record::Quotas(entity, limits.clone())));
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

    pub(super) fn has_broker_configs_of(&self, other: &Self) -> bool {
        self.broker_configs == other.broker_configs
    }

    fn change(&mut self, record: &Record) -> Result<(), &'static str> {
        let founding = matches!(record, Record::Founding(_));
        require(founding == (self.cluster_id == ClusterId::ZERO), "a cluster is founded first, and once")?;
        match record {
            Record::Founding(id) => self.cluster_id = *id,
            Record::ClusterName(name) => self.cluster_name = Some(name.as_str().into()),
            Record::Voters(voters) => {
                require(!voters.is_empty(), "the quorum has no voter")?;
                self.voters = voters.as_slice().into();
            }
            Record::Broker(broker) => self.register_broker(broker)?,
            Record::BrokerState(id, state) => self.change_broker(*id, *state)?,
            Record::BrokerRemoval(id) => self.remove_broker(*id)?,
            Record::BrokerEpochs(last) => {
                require(*last >= self.last_broker_epoch, "broker epochs would be given out again")?;
                self.last_broker_epoch = *last;
            }
            Record::Topic(id, name) => self.add_topic(*id, name)?,
            Record::Partition(id, partition) => self.add_partition(*id, partition)?,
            Record::PartitionChange(id, change) => self.change_partition(*id, change)?,
            Record::TopicConfigs(id, configs) => self.topic_mut(*id)?.configs = Arc::new(configs.clone()),
            Record::TopicRemoval(id) => self.remove_topic(*id)?,
            Record::ReplicasDeleted(id, broker) => {
                let left = self.deleted_topic(*id).filter(|left| left.brokers.contains(broker));
                let left = left.ok_or("the broker owes no such deletion")?.clone();
                self.spare_deletion(*id, &left, *broker);
            }
            Record::DeletedTopic(id, left) => {
                require(!self.knows_topic_id(*id), "the topic id is taken")?;
                self.set_deleted_topic(*id, left.clone());
            }
            Record::ProducerIds(next) => {
                require(*next >= self.next_producer_id, "producer ids would be given out again")?;
                self.next_producer_id = *next;
            }
            Record::BrokerConfigs(id, configs) if configs.0.is_empty() => _ = self.broker_configs.remove(id),
            Record::BrokerConfigs(id, configs) => _ = self.broker_configs.insert(*id, Arc::new(configs.clone())),
            Record::GroupConfigs(id, configs) if configs.is_empty() => _ = self.group_configs.remove(id.as_str()),
            Record::GroupConfigs(id, configs) => {
                self.group_configs.insert(id.as_str().into(), Arc::new(configs.clone()));
            }
            Record::Acl(acl) => self.acls.add(acl)?,
            Record::AclRemoval(acl) => self.acls.remove(acl)?,
            Record::Credential(user, mechanism, credential) => self.set_credential(user, *mechanism, credential),
            Record::Quotas(entity, limits) => self.quotas.set(entity, limits)?,
        }
        Ok(())
    }

    fn set_credential(&mut self, user: &str, mechanism: ScramMechanism, credential: &Option<ScramCredential>) {
        let credentials = Arc::make_mut(self.credentials.entry(user.into()).or_default());
        match credential {
            Some(credential) => credentials.insert(mechanism, credential.clone()),
            None => credentials.remove(&mechanism),
        };
        if credentials.is_empty() {
            self.credentials.remove(user);
        }
    }

    fn register_broker(&mut self, broker: &Broker) -> Result<(), &'static str> {
        // A snapshot brings each broker once, in whatever state it had reached.
        if let Some(earlier) = self.broker(broker.id) {
            require(earlier.epoch < broker.epoch, "the broker epoch does not rise")?;
            require(broker.state == BrokerState::Fenced, "a broker starts fenced")?;
            require(self.isr_counts[&broker.id] == 0, "the broker's last start is still in an ISR")?;
        }
        self.isr_counts.insert(broker.id, 0);
        self.brokers.insert(broker.id, Arc::new(broker.clone()));
        self.last_broker_epoch = self.last_broker_epoch.max(broker.epoch);
        Ok(())
    }

    fn remove_broker(&mut self, id: BrokerId) -> Result<(), &'static str> {
        require(self.broker_state(id) == Some(BrokerState::Fenced), "only a fenced broker is forgotten")?;
        require(!self.partitions().any(|(_, it)| it.replicas.contains(&id)), "the broker still has a replica")?;
        for (topic, left) in self.deleted_topics.clone().into_iter().filter(|(_, left)| left.brokers.contains(&id)) {
            self.spare_deletion(topic, &left, id);
        }
        self.brokers.remove(&id);
        self.isr_counts.remove(&id);
        Ok(())
    }

    fn change_broker(&mut self, id: BrokerId, state: BrokerState) -> Result<(), &'static str> {
        let broker = self.broker(id).ok_or("the broker is not registered")?;
        require(broker.state.may_become(state), "the broker cannot reach that state")?;
        require(state != BrokerState::Fenced || self.isr_counts[&id] == 0, "the broker is still in an ISR")?;
        self.brokers.insert(id, Arc::new(Broker { state, ..broker.clone() }));
        Ok(())
    }

    fn add_topic(&mut self, id: TopicId, name: &str) -> Result<(), &'static str> {
        require(!self.knows_topic_id(id) && !self.topic_ids.contains_key(name), "the topic exists already")?;
        let name = Arc::<str>::from(name);
        self.topic_ids.insert(name.clone(), id);
        self.topics.insert(id, Arc::new(Topic { id, name, partitions: imbl::Vector::new(), configs: Arc::default() }));
        Ok(())
    }

    fn remove_topic(&mut self, id: TopicId) -> Result<(), &'static str> {
        let topic = self.topics.remove(&id).ok_or(NO_TOPIC)?;
        self.topic_ids.remove(&topic.name);
        let mut brokers = BTreeSet::new();
        for (_, partition) in topic.partitions() {
            brokers.extend(partition.replicas.iter().copied());
            self.recount(&partition.isr, &[]);
        }
        self.set_deleted_topic(id, DeletedReplicas { name: topic.name().to_owned(), brokers: Vec::from_iter(brokers) });
        Ok(())
    }

    fn spare_deletion(&mut self, id: TopicId, left: &DeletedReplicas, broker: BrokerId) {
        let brokers = left.brokers.iter().copied().filter(|other| *other != broker).collect();
        self.set_deleted_topic(id, DeletedReplicas { name: left.name.clone(), brokers });
    }

    fn set_deleted_topic(&mut self, id: TopicId, left: DeletedReplicas) {
        if left.brokers.is_empty() {
            self.deleted_topics.remove(&id);
        } else {
            self.deleted_topics.insert(id, Arc::new(left));
        }
    }

    fn add_partition(&mut self, id: PartitionId, partition: &Partition) -> Result<(), &'static str> {
        partition.check(|broker| self.broker_state(broker))?;
        let topic = self.topic_mut(id.topic)?;
        require(id.index == topic.partition_count(), "the partition is not its topic's next")?;
        topic.partitions.push_back(Arc::new(partition.clone()));
        self.recount(&[], &partition.isr);
        Ok(())
    }

    fn change_partition(&mut self, id: PartitionId, new: &Partition) -> Result<(), &'static str> {
        let old = self.partition(id).ok_or("the partition does not exist")?;
        new.check(|broker| self.broker_state(broker))?;
        old.check_step(new, |broker| self.broker_state(broker))?;

        let old = self.topic_mut(id.topic)?.partitions.set(id.index as usize, Arc::new(new.clone()));
        self.recount(&old.isr, &new.isr);
        Ok(())
    }

    fn recount(&mut self, old_isr: &[BrokerId], new_isr: &[BrokerId]) {
        old_isr.iter().filter(|broker| !new_isr.contains(broker)).for_each(|broker| self.isr_counts[broker] -= 1);
        new_isr.iter().filter(|broker| !old_isr.contains(broker)).for_each(|broker| self.isr_counts[broker] += 1);
    }

    /// Whether a broker may lead, and join ISRs.
    pub fn is_active(&self, id: BrokerId) -> bool {
        self.broker_state(id) == Some(BrokerState::Active)
    }

    fn broker_state(&self, id: BrokerId) -> Option<BrokerState> {
        self.broker(id).map(|broker| broker.state)
    }

    fn knows_topic_id(&self, id: TopicId) -> bool {
        self.topics.contains_key(&id) || self.deleted_topics.contains_key(&id)
    }

    fn topic_mut(&mut self, id: TopicId) -> Result<&mut Topic, &'static str> {
        self.topics.get_mut(&id).map(Arc::make_mut).ok_or(NO_TOPIC)
    }
}

const NO_TOPIC: &str = "the topic does not exist";

pub(super) fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(otherwise) }
}
