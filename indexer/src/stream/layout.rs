//! What the brokers say of topics and their leaders, and whom to believe when they differ.

use std::collections::BTreeMap;
use std::sync::Arc;

use ringmill_wire::messages::MetadataResponse;
use ringmill_wire::{ErrorCode, TopicId};

use super::error::check;
use super::{PartitionKey, StreamError};

/// The id under which each name is known.
pub(super) type Ids = BTreeMap<Arc<str>, TopicId>;

pub(super) fn ids<'a>(keys: impl IntoIterator<Item = &'a PartitionKey>) -> Ids {
    keys.into_iter().map(|key| (key.topic.clone(), key.id)).collect()
}

pub(super) fn address(host: &str, port: i32) -> Arc<str> {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }.into()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Leader {
    pub address: Arc<str>,
    pub epoch: i32,
}

#[derive(Clone, Debug)]
pub(super) struct TopicLayout {
    pub id: TopicId,
    pub is_internal: bool,
    pub leaders: BTreeMap<i32, Option<Leader>>,
}

/// One broker's metadata.
#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    pub brokers: Vec<Arc<str>>,
    /// A topic that the broker does not know is left out.
    pub topics: BTreeMap<Arc<str>, Result<TopicLayout, StreamError>>,
}

impl Layout {
    pub fn new(response: MetadataResponse) -> Result<Self, StreamError> {
        check("the cluster's metadata", response.error_code)?;
        let brokers: BTreeMap<_, _> =
            response.brokers.iter().map(|broker| (broker.node_id.0, address(&broker.host, broker.port))).collect();
        if brokers.is_empty() {
            return Err(StreamError::Unavailable("the cluster has no broker that is ready".to_owned()));
        }
        let mut topics = BTreeMap::new();
        for topic in response.topics {
            let is_known = topic.error_code != ErrorCode::UnknownTopicOrPartition.code();
            let Some(name) = topic.name.filter(|_| is_known).map(|name| Arc::<str>::from(name.as_str())) else {
                continue;
            };
            let leaders = topic.partitions.iter().map(|partition| {
                let address = brokers.get(&partition.leader_id.0).cloned();
                (partition.partition_index, address.map(|address| Leader { address, epoch: partition.leader_epoch }))
            });
            let layout = check(format_args!("topic {name}"), topic.error_code).and_then(|()| match TopicId(topic.topic_id) {
                TopicId::ZERO => Err(StreamError::Unusable(format!(
                    "topic {name} has no id, so its deletion would go unnoticed; the indexer needs Kafka 2.8 or later"
                ))),
                id => Ok(TopicLayout { id, is_internal: topic.is_internal, leaders: leaders.collect() }),
            });
            topics.insert(name, layout);
        }
        Ok(Self { brokers: brokers.into_values().collect(), topics })
    }

    pub fn topic(&self, name: &str) -> Result<&TopicLayout, StreamError> {
        let topic = self.topics.get(name).ok_or_else(|| StreamError::Missing { topic: name.into() })?;
        topic.as_ref().map_err(Clone::clone)
    }

    /// The topic of this name, if it is still the one with this id.
    pub fn incarnation(&self, name: &str, id: TopicId) -> Result<&TopicLayout, StreamError> {
        match self.topic(name)? {
            topic if topic.id == id => Ok(topic),
            topic => Err(StreamError::Recreated { topic: name.into(), old: id, new: topic.id }),
        }
    }

    pub fn leader(&self, key: &PartitionKey) -> Result<&Leader, StreamError> {
        let leader = self.incarnation(&key.topic, key.id)?.leaders.get(&key.partition).and_then(Option::as_ref);
        leader.ok_or_else(|| StreamError::Unavailable(format!("{key} has no leader")))
    }

    /// Whether a known topic seems deleted or recreated.
    pub fn contradicts(&self, known: &Ids) -> bool {
        known.iter().any(|(name, id)| self.disowns(name, *id))
    }

    fn disowns(&self, name: &str, id: TopicId) -> bool {
        matches!(self.incarnation(name, id), Err(StreamError::Missing { .. } | StreamError::Recreated { .. }))
    }

    /// Takes in another broker's word. A broker that lags looks just like one that has seen a deletion, so a topic
    /// is gone only when no broker knows it, and deleted for good only when none knows a successor.
    pub fn reconcile(&mut self, other: &Self, known: &Ids) {
        for (name, id) in known {
            let Ok(theirs) = other.topic(name) else { continue };
            if self.disowns(name, *id) && (theirs.id == *id || !self.topics.contains_key(name)) {
                self.topics.insert(name.clone(), Ok(theirs.clone()));
            }
        }
    }

    /// The topic `events`, with the address and epoch of each partition's leader.
    #[cfg(test)]
    pub fn of_events(id: TopicId, leaders: &[(&str, i32)]) -> Self {
        let leaders = leaders.iter().map(|&(address, epoch)| Some(Leader { address: address.into(), epoch }));
        let topic = TopicLayout { id, is_internal: false, leaders: (0..).zip(leaders).collect() };
        Self { brokers: Vec::new(), topics: [("events".into(), Ok(topic))].into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdict on `events` of brokers that each know it by this id, or not at all. Ours is 1.
    fn verdict(brokers: &[Option<u128>]) -> Result<(), StreamError> {
        let layout = |id: &Option<u128>| match id {
            Some(id) => Layout::of_events(TopicId::from_random(*id), &[("a:1", 0)]),
            None => Layout::default(),
        };
        let key = PartitionKey::of_events(0);
        let mut first = layout(&brokers[0]);
        brokers.iter().for_each(|id| first.reconcile(&layout(id), &ids([&key])));
        first.leader(&key).map(drop)
    }

    #[test]
    fn a_broker_with_stale_metadata_does_not_make_a_topic_gone() {
        assert_eq!(verdict(&[None, Some(1), None]), Ok(()));
        assert_eq!(verdict(&[Some(2), Some(1), Some(2)]), Ok(()));
    }

    #[test]
    fn a_deleted_topic_is_told_from_a_recreated_one() {
        assert!(matches!(verdict(&[None, None]), Err(StreamError::Missing { .. })));
        assert!(matches!(verdict(&[None, Some(2)]), Err(StreamError::Recreated { .. })));
    }
}
