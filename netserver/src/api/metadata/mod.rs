//! Metadata, which also creates the topics that it is asked about.

mod creation;
mod failover;
mod recent;

use indexmap::IndexSet;
use ringmill_cluster::acl::{Operation, ResourceType};
use ringmill_cluster::{Partition, Topic};
use ringmill_shard::Stopping;
use ringmill_wire::messages::metadata_request::MetadataRequestTopic;
use ringmill_wire::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use ringmill_wire::messages::{MetadataRequest, MetadataResponse, TopicName};
use ringmill_wire::{BrokerId, ErrorCode, NodeEndpoint, StrBytes, TopicId, TopicRef, topic};

pub(super) use self::creation::create_coordinator_topic;
pub(super) use self::failover::await_successors;
pub(crate) use self::recent::Recent;
use super::view::{self, View, broker_ids};
use super::{Client, operations, text};
use crate::access::Access;

const FIRST_VERSION_WITH_DEAD_REPLICAS: i16 = 1;
const FIRST_VERSION_WITH_LISTENER_ERROR: i16 = 6;
const FIRST_VERSION_WITH_LOOKUP_BY_ID: i16 = 12;

enum Asked {
    All,
    Ids(IndexSet<TopicId>),
    Names(IndexSet<StrBytes>),
}

impl Asked {
    fn named(&self) -> Vec<TopicRef> {
        match self {
            Self::All => Vec::new(),
            Self::Ids(ids) => ids.iter().copied().map(TopicRef::Id).collect(),
            Self::Names(names) => names.iter().cloned().map(TopicRef::Name).collect(),
        }
    }

    fn names_any(&self) -> bool {
        match self {
            Self::All => false,
            Self::Ids(ids) => !ids.is_empty(),
            Self::Names(names) => !names.is_empty(),
        }
    }

    fn includes(&self, topic: &Topic) -> bool {
        match self {
            Self::All => true,
            Self::Ids(ids) => ids.contains(&topic.id()),
            Self::Names(names) => names.contains(&text(topic.name())),
        }
    }
}

pub(super) async fn handle(
    client: &Client<'_>,
    request: MetadataRequest,
    version: i16,
) -> Result<MetadataResponse, Stopping> {
    let shard = &client.server.shard;
    let has_id = |topic: &MetadataRequestTopic| !topic.topic_id.is_nil();
    let mut denied = Vec::new();
    let asked = match request.topics.filter(|topics| version > 0 || !topics.is_empty()) {
        None => Asked::All,
        Some(asked) if version >= FIRST_VERSION_WITH_LOOKUP_BY_ID && asked.iter().any(has_id) => {
            Asked::Ids(asked.into_iter().filter(has_id).map(|topic| TopicId(topic.topic_id)).collect())
        }
        Some(asked) if asked.iter().any(|topic| has_id(topic) || topic.name.is_none()) => {
            let refuse = |topic: MetadataRequestTopic| {
                entry(topic.name.unwrap_or_default().0, ErrorCode::InvalidRequest).with_topic_id(topic.topic_id)
            };
            return Ok(MetadataResponse::default().with_topics(asked.into_iter().map(refuse).collect()));
        }
        Some(asked) => {
            let names = asked.into_iter().filter_map(|topic| topic.name).map(|name| name.0).collect();
            let creates = request.allow_auto_topic_creation && shard.config().auto_create_topics;
            Asked::Names(admit(client, names, creates, &mut denied).await?)
        }
    };
    for topic in asked.named() {
        client.settle(&topic).await;
        shard.rt().yield_if_needed().await;
    }
    await_successors(client.server, |topic| asked.includes(topic)).await;

    let view = &View::of(client);
    let brokers = brokers(client, view, asked.names_any() || !denied.is_empty());
    let (access, lists_operations) = (&client.access, request.include_topic_authorized_operations);
    let listing = &Listing { view, access, version, lists_operations };
    let described: &mut dyn Iterator<Item = _> = match asked {
        Asked::All => &mut view.shown.topics().map(|topic| listing.if_describable(topic)),
        Asked::Ids(ids) => &mut ids.into_iter().map(|id| Some(listing.by_id(id))),
        Asked::Names(names) => &mut names.into_iter().map(|name| Some(listing.by_name(name))),
    };
    let mut topics = Vec::new();
    for topic in described {
        topics.extend(topic);
        shard.rt().yield_if_needed().await;
    }
    topics.extend(denied);
    let on_cluster = operations::on_cluster_if_asked(request.include_cluster_authorized_operations, client);
    Ok(MetadataResponse::default()
        .with_brokers(brokers)
        .with_cluster_id(Some(text(&view.shown.cluster_name())))
        .with_controller_id(view.controller(shard).0.into())
        .with_topics(topics)
        .with_cluster_authorized_operations(on_cluster))
}

/// The names that are to be described, once the missing ones have been created. The others' entries go to `denied`.
async fn admit(
    client: &Client<'_>,
    names: IndexSet<StrBytes>,
    creates: bool,
    denied: &mut Vec<MetadataResponseTopic>,
) -> Result<IndexSet<StrBytes>, Stopping> {
    let (names, hidden) = client.access.part_topics(Operation::Describe, Vec::from_iter(names), |name| name).await;
    let mut names = IndexSet::from_iter(names);
    if creates {
        let uncreated = creation::create_missing(client, &names).await?;
        names.retain(|name| !uncreated.contains(name));
        denied.extend(uncreated.into_iter().map(|name| entry(name, ErrorCode::TopicAuthorizationFailed)));
    }
    denied.extend(
        hidden.into_iter().map(|name| entry(name, ErrorCode::TopicAuthorizationFailed).with_is_internal(false)),
    );
    Ok(names)
}

/// A client that asks for leaders is still told of a broker that has just been fenced. When one answer both drops a
/// broker and names its successor, librdkafka forgets the successor too, for up to a second.
fn brokers(client: &Client<'_>, view: &View, asks_for_leaders: bool) -> Vec<MetadataResponseBroker> {
    let mut endpoints: Vec<_> = view.brokers().cloned().collect();
    if asks_for_leaders {
        let fenced = client.server.recent.just_fenced(&client.server.shard);
        endpoints.extend(fenced.into_iter().filter_map(|id| view::endpoint(view.latest.broker(id)?, client.listener)));
        endpoints.sort_unstable_by_key(|endpoint| endpoint.id);
    }
    endpoints.into_iter().map(broker).collect()
}

fn broker(NodeEndpoint { id, host, port, rack }: NodeEndpoint) -> MetadataResponseBroker {
    MetadataResponseBroker::default().with_node_id(id.0.into()).with_host(host).with_port(port.into()).with_rack(rack)
}

/// The error for a name that no topic has.
pub(super) fn absence_of(name: &str) -> ErrorCode {
    topic::validate_name(name).map_or(ErrorCode::InvalidTopicException, |()| ErrorCode::UnknownTopicOrPartition)
}

fn entry(name: StrBytes, error: ErrorCode) -> MetadataResponseTopic {
    let topic = MetadataResponseTopic::default().with_is_internal(topic::is_internal(&name));
    topic.with_name(Some(TopicName(name))).with_error_code(error.code())
}

/// Describes topics to one client, as one request asks.
struct Listing<'a> {
    view: &'a View,
    access: &'a Access<'a>,
    version: i16,
    lists_operations: bool,
}

impl Listing<'_> {
    fn if_describable(&self, topic: &Topic) -> Option<MetadataResponseTopic> {
        self.access.would_allow(Operation::Describe, ResourceType::Topic, topic.name()).then(|| self.topic(topic))
    }

    fn by_name(&self, name: StrBytes) -> MetadataResponseTopic {
        self.view.shown.topic(&name).map_or_else(|| self.entry(&name, absence_of(&name)), |topic| self.topic(topic))
    }

    fn by_id(&self, id: TopicId) -> MetadataResponseTopic {
        let nameless = |error| entry(StrBytes::new(), error).with_name(None).with_topic_id(id.0);
        let Some(topic) = self.view.shown.topic_by_id(id) else { return nameless(ErrorCode::UnknownTopicId) };
        let allowed = self.access.check(Operation::Describe, ResourceType::Topic, topic.name());
        allowed.map_or_else(nameless, |()| self.topic(topic))
    }

    fn entry(&self, name: &str, error: ErrorCode) -> MetadataResponseTopic {
        let allowed = operations::if_asked(self.lists_operations, self.access, ResourceType::Topic, name);
        entry(text(name), error).with_topic_authorized_operations(allowed)
    }

    fn topic(&self, topic: &Topic) -> MetadataResponseTopic {
        let partitions = self.view.partitions(topic).map(|(index, partition)| self.partition(index, partition));
        self.entry(topic.name(), ErrorCode::None).with_topic_id(topic.id().0).with_partitions(partitions.collect())
    }

    fn partition(&self, index: i32, partition: &Partition) -> MetadataResponsePartition {
        let is_listed = |id: &&BrokerId| self.version >= FIRST_VERSION_WITH_DEAD_REPLICAS || self.view.reaches(**id);
        let (leader, replicas) = (self.view.leader(partition), broker_ids(partition.replicas.iter().filter(is_listed)));
        let error = match leader {
            BrokerId::NONE if leader != partition.leader && self.version >= FIRST_VERSION_WITH_LISTENER_ERROR => {
                ErrorCode::ListenerNotFound
            }
            BrokerId::NONE => ErrorCode::LeaderNotAvailable,
            _ if replicas.len() < partition.replicas.len() => ErrorCode::ReplicaNotAvailable,
            _ => ErrorCode::None,
        };
        MetadataResponsePartition::default()
            .with_error_code(error.code())
            .with_partition_index(index)
            .with_leader_id(leader.0.into())
            .with_leader_epoch(partition.leader_epoch.0)
            .with_replica_nodes(replicas)
            .with_isr_nodes(broker_ids(partition.isr.iter().filter(is_listed)))
            .with_offline_replicas(self.view.offline_replicas(partition))
    }
}
