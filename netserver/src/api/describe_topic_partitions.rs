//! DescribeTopicPartitions: topics in the order of their names, a page of partitions at a time.

use ringmill_cluster::Topic;
use ringmill_cluster::acl::{Operation, ResourceType};
use ringmill_shard::Stopping;
use ringmill_wire::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition, DescribeTopicPartitionsResponseTopic,
};
use ringmill_wire::messages::{DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, TopicName};
use ringmill_wire::{ErrorCode, TopicRef, topic};

use super::metadata::absence_of;
use super::view::{View, broker_ids};
use super::{Client, text};

pub(super) async fn handle(
    client: &Client<'_>,
    request: DescribeTopicPartitionsRequest,
    _: i16,
) -> Result<DescribeTopicPartitionsResponse, Stopping> {
    let (shard, access) = (&client.server.shard, &client.access);
    for topic in &request.topics {
        client.settle_if_describable(&TopicRef::Name(topic.name.0.clone())).await;
        shard.rt().yield_if_needed().await;
    }
    let view = View::of(client);
    let first = request.cursor.as_ref().map_or(("", 0), |cursor| (cursor.topic_name.as_str(), cursor.partition_index));
    let mut names: Vec<_> = request.topics.iter().map(|topic| topic.name.as_str()).collect();
    if first.1 < 0 || (request.cursor.is_some() && !names.is_empty() && !names.contains(&first.0)) {
        let refusals = names.into_iter().map(|name| entry(name, ErrorCode::InvalidRequest));
        return Ok(DescribeTopicPartitionsResponse::default().with_topics(refusals.collect()));
    }
    if names.is_empty() {
        let all = view.shown.topics().map(Topic::name).collect();
        names = access.describable(ResourceType::Topic, all, |name| name).await;
    }
    names.retain(|name| *name >= first.0);
    names.sort_unstable();
    names.dedup();
    let (names, denied) = access.part_topics(Operation::Describe, names, |name| name).await;

    let most = i32::try_from(shard.config().max_request_partition_size_limit).unwrap_or(i32::MAX);
    let mut response = page(&view, names, first, request.response_partition_limit.min(most).max(1));
    for topic in &mut response.topics {
        let name = topic.name.as_ref().map_or("", |name| name.as_str());
        topic.topic_authorized_operations = access.operations(ResourceType::Topic, name);
        shard.rt().yield_if_needed().await;
    }
    let refusal = |name| entry(name, ErrorCode::TopicAuthorizationFailed).with_is_internal(false);
    response.topics.extend(denied.into_iter().map(refusal));
    Ok(response)
}

/// As many partitions as there is room for, from the first that is asked for.
fn page(
    view: &View,
    names: Vec<&str>,
    (first_topic, first_partition): (&str, i32),
    mut room: i32,
) -> DescribeTopicPartitionsResponse {
    let mut response = DescribeTopicPartitionsResponse::default();
    let cursor =
        |name, index| Some(Cursor::default().with_topic_name(TopicName(text(name))).with_partition_index(index));
    for name in names {
        if room == 0 {
            return response.with_next_cursor(cursor(name, 0));
        }
        let Some(topic) = view.shown.topic(name) else {
            response.topics.push(entry(name, absence_of(name)));
            continue;
        };
        let start = if name == first_topic { first_partition.min(topic.partition_count()) } else { 0 };
        let end = start + room.min(topic.partition_count() - start);
        response.topics.push(describe(topic, start..end, view));
        room -= end - start;
        if end < topic.partition_count() {
            return response.with_next_cursor(cursor(name, end));
        }
    }
    response
}

fn entry(name: &str, error: ErrorCode) -> DescribeTopicPartitionsResponseTopic {
    let topic = DescribeTopicPartitionsResponseTopic::default().with_is_internal(topic::is_internal(name));
    topic.with_name(Some(TopicName(text(name)))).with_error_code(error.code())
}

fn describe(topic: &Topic, indexes: std::ops::Range<i32>, view: &View) -> DescribeTopicPartitionsResponseTopic {
    let partitions =
        indexes.filter_map(|index| Some((index, view.partition(topic, index)?))).map(|(index, partition)| {
            DescribeTopicPartitionsResponsePartition::default()
                .with_partition_index(index)
                .with_leader_id(view.leader(partition).0.into())
                .with_leader_epoch(partition.leader_epoch.0)
                .with_replica_nodes(broker_ids(&partition.replicas))
                .with_isr_nodes(broker_ids(&partition.isr))
                .with_eligible_leader_replicas(Some(broker_ids(&partition.elr)))
                .with_last_known_elr(Some(broker_ids(&partition.last_known)))
                .with_offline_replicas(view.offline_replicas(partition))
        });
    entry(topic.name(), ErrorCode::None).with_topic_id(topic.id().0).with_partitions(partitions.collect())
}
