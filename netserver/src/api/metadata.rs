//! Metadata, which also creates the topics that it is asked about.

use indexmap::IndexSet;
use ringmill_cluster::{ControllerRequest, Image, MAX_PARTITIONS_PER_OPERATION, NewTopic, Topic};
use ringmill_shard::Stopping;
use ringmill_wire::messages::metadata_request::MetadataRequestTopic;
use ringmill_wire::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use ringmill_wire::messages::{self, MetadataRequest, MetadataResponse, TopicName};
use ringmill_wire::{BrokerId, ErrorCode, StrBytes, TopicId, topic};

use super::{Client, operations, text};

const FIRST_VERSION_WITH_LOOKUP_BY_ID: i16 = 12;

pub(super) async fn handle(
    client: &Client<'_>,
    request: MetadataRequest,
    version: i16,
) -> Result<MetadataResponse, Stopping> {
    let shard = &client.server.shard;
    let asked = request.topics.filter(|topics| version > 0 || !topics.is_empty());
    let has_id = |topic: &MetadataRequestTopic| !topic.topic_id.is_nil();
    let lacks_name = |topic: &MetadataRequestTopic| topic.name.is_none();
    let mut image = shard.image();
    let mut topics = Vec::new();
    match asked {
        None => {
            for topic in image.topics() {
                topics.push(describe(topic));
                shard.rt().yield_if_needed().await;
            }
        }
        Some(asked) if version >= FIRST_VERSION_WITH_LOOKUP_BY_ID && asked.iter().any(has_id) => {
            let ids: IndexSet<_> =
                asked.iter().filter(|topic| has_id(topic)).map(|topic| TopicId(topic.topic_id)).collect();
            topics.extend(ids.into_iter().map(|id| by_id(&image, id)));
        }
        Some(asked) if asked.iter().any(|topic| has_id(topic) || lacks_name(topic)) => {
            let refuse = |topic: MetadataRequestTopic| {
                entry(topic.name.unwrap_or_default().0, ErrorCode::InvalidRequest).with_topic_id(topic.topic_id)
            };
            return Ok(MetadataResponse::default().with_topics(asked.into_iter().map(refuse).collect()));
        }
        Some(asked) => {
            let names: IndexSet<_> = asked.into_iter().filter_map(|topic| topic.name).map(|name| name.0).collect();
            if request.allow_auto_topic_creation && shard.config().auto_create_topics {
                create_missing(client, &image, &names).await?;
                image = shard.image();
            }
            for name in names {
                topics.push(by_name(&image, name));
                shard.rt().yield_if_needed().await;
            }
        }
    }

    let on_topics = operations::if_asked(request.include_topic_authorized_operations, operations::ON_TOPIC);
    topics
        .iter_mut()
        .filter(|topic| topic.name.is_some())
        .for_each(|topic| topic.topic_authorized_operations = on_topics);
    let on_cluster = operations::if_asked(request.include_cluster_authorized_operations, operations::ON_CLUSTER);
    Ok(MetadataResponse::default()
        .with_brokers(brokers(&image, client.listener))
        .with_cluster_id(Some(text(&image.cluster_id().to_string())))
        .with_controller_id(shard.config().node_id.0.into())
        .with_topics(topics)
        .with_cluster_authorized_operations(on_cluster))
}

/// It waits for them, so that the first answer already names their leaders. One that cannot be made stays unknown.
async fn create_missing(client: &Client<'_>, image: &Image, names: &IndexSet<StrBytes>) -> Result<(), Stopping> {
    let shard = &client.server.shard;
    if names.iter().any(|name| name.as_str() == topic::CONSUMER_OFFSETS) {
        shard.create_offsets_topic().await?;
    }
    let is_missing = |name: &&StrBytes| {
        image.topic(name).is_none() && topic::validate_name(name).is_ok() && !topic::is_internal(name)
    };
    // The client asks again for the rest.
    let most = (MAX_PARTITIONS_PER_OPERATION / shard.config().num_partitions as usize).max(1);
    let topics: Vec<_> =
        names.iter().filter(is_missing).take(most).map(|name| NewTopic::with_defaults(name.as_str())).collect();
    if !topics.is_empty() {
        shard.ask_controller(ControllerRequest::CreateTopics { topics, validate_only: false }).await?;
    }
    Ok(())
}

fn brokers(image: &Image, listener: &str) -> Vec<MetadataResponseBroker> {
    let describe = |broker: &ringmill_cluster::Broker| {
        let endpoint = broker.endpoints.get(listener)?;
        let described =
            MetadataResponseBroker::default().with_node_id(broker.id.0.into()).with_host(text(&endpoint.host));
        Some(described.with_port(endpoint.port.into()).with_rack(broker.rack.as_deref().map(text)))
    };
    image.brokers().filter_map(describe).collect()
}

fn by_name(image: &Image, name: StrBytes) -> MetadataResponseTopic {
    image.topic(&name).map_or_else(|| entry(name.clone(), absence_of(&name)), describe)
}

/// The error for a name that no topic has.
pub(super) fn absence_of(name: &str) -> ErrorCode {
    topic::validate_name(name).map_or(ErrorCode::InvalidTopicException, |()| ErrorCode::UnknownTopicOrPartition)
}

fn by_id(image: &Image, id: TopicId) -> MetadataResponseTopic {
    let unknown = || entry(StrBytes::new(), ErrorCode::UnknownTopicId).with_name(None).with_topic_id(id.0);
    image.topic_by_id(id).map_or_else(unknown, describe)
}

fn entry(name: StrBytes, error: ErrorCode) -> MetadataResponseTopic {
    let topic = MetadataResponseTopic::default().with_is_internal(topic::is_internal(&name));
    topic.with_name(Some(TopicName(name))).with_error_code(error.code())
}

fn describe(topic: &Topic) -> MetadataResponseTopic {
    let partitions = topic.partitions().map(|(index, partition)| {
        MetadataResponsePartition::default()
            .with_partition_index(index)
            .with_leader_id(partition.leader.0.into())
            .with_leader_epoch(partition.leader_epoch.0)
            .with_replica_nodes(broker_ids(&partition.replicas))
            .with_isr_nodes(broker_ids(&partition.isr))
    });
    entry(text(topic.name()), ErrorCode::None).with_topic_id(topic.id().0).with_partitions(partitions.collect())
}

pub(super) fn broker_ids(ids: &[BrokerId]) -> Vec<messages::BrokerId> {
    ids.iter().map(|id| id.0.into()).collect()
}
