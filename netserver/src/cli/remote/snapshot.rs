//! The brokers, topics and moves of a cluster, as one broker knows them.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_net::client;
use ringmill_wire::messages::metadata_response::{MetadataResponsePartition, MetadataResponseTopic};
use ringmill_wire::messages::{self, DescribeClusterRequest, ListPartitionReassignmentsRequest};
use ringmill_wire::{ApiError, BrokerId, ErrorCode, LeaderEpoch, TopicId};

use super::{Address, Fault, Place, Remote, To, check, only};
use crate::cli::Failure;
use crate::cli::terminal::plain;

const FIRST_VERSION_WITH_FENCED_BROKERS: i16 = 2;
/// Only a rule for every topic covers this name.
const NOBODYS_TOPIC: &str = "-.ringmill-cli-probe";

#[derive(Clone, Debug)]
pub(in crate::cli) struct Cluster {
    pub(crate) id: String,
    /// Every registered broker, fenced or not. A partition may also name one that is no longer registered.
    pub(crate) brokers: BTreeMap<BrokerId, Broker>,
    pub(crate) topics: BTreeMap<String, Topic>,
}

#[derive(Clone, Debug)]
pub(in crate::cli) struct Broker {
    pub(crate) address: Address,
    pub(crate) rack: Option<String>,
    pub(crate) is_fenced: bool,
}

#[derive(Clone, Debug)]
pub(in crate::cli) struct Topic {
    pub(crate) name: String,
    pub(crate) id: TopicId,
    pub(crate) is_internal: bool,
    /// Each is at its own index.
    pub(crate) partitions: Vec<Partition>,
}

#[derive(Clone, Debug)]
pub(in crate::cli) struct Partition {
    pub(crate) index: i32,
    pub(crate) leader: Option<BrokerId>,
    pub(crate) leader_epoch: LeaderEpoch,
    /// During a move, both those that come and those that go.
    pub(crate) replicas: Vec<BrokerId>,
    pub(crate) isr: Vec<BrokerId>,
    pub(crate) offline: Vec<BrokerId>,
}

/// A reassignment under way.
#[derive(Clone, Debug)]
pub(in crate::cli) struct Move {
    pub(crate) replicas: Vec<BrokerId>,
    pub(crate) adding: Vec<BrokerId>,
    pub(crate) removing: Vec<BrokerId>,
}

impl Topic {
    pub(crate) fn partition(&self, index: i32) -> Option<&Partition> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    pub(crate) fn leader(&self, index: i32) -> Result<BrokerId, Fault> {
        self.partition(index).and_then(|partition| partition.leader).ok_or(ErrorCode::LeaderNotAvailable.into())
    }

    /// The partitions with these numbers, or all if none is given.
    pub(crate) fn places(&self, chosen: &[i32]) -> Result<BTreeSet<Place>, Failure> {
        if let Some(index) = chosen.iter().find(|index| self.partition(**index).is_none()) {
            let help = format_args!("choose from 0 to {}", self.partitions.len() - 1);
            return Err(Failure::new(format_args!("topic {} has no partition {index}", plain(&self.name)), help));
        }
        let indexes = if chosen.is_empty() { (0..self.partitions.len() as i32).collect() } else { chosen.to_vec() };
        Ok(indexes.into_iter().map(|index| (self.name.clone(), index)).collect())
    }

    /// The topic, as the client's requests name it.
    pub(crate) fn reference(&self) -> client::Topic {
        client::Topic { name: self.name.clone(), id: self.id }
    }

    fn read(topic: MetadataResponseTopic) -> Result<Self, Fault> {
        check(topic.error_code, None)?;
        let mut partitions: Vec<_> = topic.partitions.iter().map(Partition::read).collect();
        partitions.sort_by_key(|partition| partition.index);
        let name = topic.name.unwrap_or_default().to_string();
        if partitions.is_empty() || (0..).zip(&partitions).any(|(index, partition)| partition.index != index) {
            return Err(Fault::Garbled(format!("topic {name} is listed with partitions missing")));
        }
        Ok(Self { name, id: TopicId(topic.topic_id), is_internal: topic.is_internal, partitions })
    }
}

impl Partition {
    fn read(partition: &MetadataResponsePartition) -> Self {
        Self {
            index: partition.partition_index,
            leader: (partition.leader_id.0 >= 0).then_some(BrokerId(partition.leader_id.0)),
            leader_epoch: LeaderEpoch(partition.leader_epoch),
            replicas: ids(&partition.replica_nodes),
            isr: ids(&partition.isr_nodes),
            offline: ids(&partition.offline_replicas),
        }
    }
}

impl Remote {
    /// The brokers and all topics, the internal ones too. It needs no controller.
    pub(crate) fn snapshot(&mut self) -> Result<Cluster, Failure> {
        let cluster = self.persist(|remote| {
            let (id, brokers) = remote.describe_cluster()?;
            Ok(Cluster { id, brokers, topics: remote.topics(None)? })
        });
        cluster.map_err(|fault| fault.during("describe the cluster"))
    }

    /// Every registered broker, fenced or not.
    pub(crate) fn brokers(&mut self) -> Result<BTreeMap<BrokerId, Broker>, Failure> {
        Ok(self.persist(Self::describe_cluster).map_err(|fault| fault.during("list the brokers"))?.1)
    }

    /// One attempt to list the brokers that are not fenced.
    pub(crate) fn live_brokers(&mut self) -> Result<BTreeSet<BrokerId>, Fault> {
        self.metadata(Some(&[]))?;
        Ok(self.addresses.keys().copied().collect())
    }

    /// One attempt to describe those of the named topics that exist, or all.
    pub(crate) fn topics(&mut self, names: Option<&[&str]>) -> Result<BTreeMap<String, Topic>, Fault> {
        let absent = [ErrorCode::UnknownTopicOrPartition.code(), ErrorCode::InvalidTopicException.code()];
        let listed = self.metadata(names)?.topics.into_iter().filter(|topic| !absent.contains(&topic.error_code));
        listed.map(|topic| Topic::read(topic).map(|topic| (topic.name.clone(), topic))).collect()
    }

    /// Whether the authorizer may be leaving topics out of our lists, such as one of `suspects`.
    pub(crate) fn hides_topics(&mut self, suspects: &[&str]) -> Result<bool, Failure> {
        match self.persist(|remote| remote.topics(Some(&[suspects, &[NOBODYS_TOPIC]].concat()))) {
            Err(Fault::Denied(_)) => Ok(true),
            outcome => outcome.map(|_| false).map_err(|fault| fault.during("describe the cluster")),
        }
    }

    /// A topic that must exist.
    pub(crate) fn topic(&mut self, name: &str) -> Result<Topic, Failure> {
        self.persist(|remote| Topic::read(only(remote.metadata(Some(&[name]))?.topics)?)).map_err(|fault| {
            match fault.code() {
                Some(ErrorCode::UnknownTopicOrPartition | ErrorCode::InvalidTopicException) => Failure::new(
                    format_args!("there is no topic '{}'", plain(name)),
                    "`ringmill topic list` lists the topics, and `ringmill topic create` makes one",
                ),
                _ => fault.during(format_args!("describe topic {name}")),
            }
        })
    }

    /// One attempt to bring a topic up to date. A new topic of the same name is another topic.
    pub(crate) fn refresh(&mut self, topic: &mut Topic) -> Result<(), Fault> {
        let found = self.topics(Some(&[&topic.name]))?.into_values().find(|found| found.id == topic.id);
        let deleted = || Fault::Refused(ApiError::new(ErrorCode::UnknownTopicId, "the topic has been deleted"));
        *topic = found.ok_or_else(deleted)?;
        Ok(())
    }

    /// The reassignments under way, by topic and partition. It needs a controller.
    pub(crate) fn moves(&mut self) -> Result<BTreeMap<Place, Move>, Fault> {
        self.persist(|remote| {
            let request = ListPartitionReassignmentsRequest::default().with_timeout_ms(remote.timeout_ms());
            let response = remote.call(To::Any, &request.with_topics(None))?;
            check(response.error_code, response.error_message.as_deref())?;
            let moves = response.topics.iter().flat_map(|topic| {
                topic.partitions.iter().map(|one| {
                    let (adding, removing) = (ids(&one.adding_replicas), ids(&one.removing_replicas));
                    let moving = Move { replicas: ids(&one.replicas), adding, removing };
                    ((topic.name.to_string(), one.partition_index), moving)
                })
            });
            Ok(moves.collect())
        })
    }

    fn describe_cluster(&mut self) -> Result<(String, BTreeMap<BrokerId, Broker>), Fault> {
        let response = self.call_with(To::Any, |version| {
            DescribeClusterRequest::default().with_include_fenced_brokers(version >= FIRST_VERSION_WITH_FENCED_BROKERS)
        })?;
        check(response.error_code, response.error_message.as_deref())?;
        let brokers = response.brokers.iter().map(|broker| {
            let (address, rack) = (Address::advertised(&broker.host, broker.port), broker.rack.as_deref());
            (
                BrokerId(broker.broker_id.0),
                Broker { address, rack: rack.map(str::to_owned), is_fenced: broker.is_fenced },
            )
        });
        Ok((response.cluster_id.to_string(), brokers.collect()))
    }
}

fn ids(ids: &[messages::BrokerId]) -> Vec<BrokerId> {
    ids.iter().map(|id| BrokerId(id.0)).collect()
}
