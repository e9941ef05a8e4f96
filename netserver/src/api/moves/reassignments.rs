//! AlterPartitionReassignments and ListPartitionReassignments.

use std::collections::BTreeSet;

use ringmill_cluster::acl::Operation;
use ringmill_cluster::{ControllerRequest, Partition, Topic};
use ringmill_shard::Stopping;
use ringmill_wire::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use ringmill_wire::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use ringmill_wire::messages::list_partition_reassignments_request::ListPartitionReassignmentsTopics;
use ringmill_wire::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use ringmill_wire::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, ListPartitionReassignmentsRequest,
    ListPartitionReassignmentsResponse, TopicName,
};
use ringmill_wire::{BrokerId, ErrorCode};

use super::{Outcome, current_image, decide_each, find};
use crate::api::view::broker_ids;
use crate::api::{Client, error_fields, text};

pub(in crate::api) async fn alter(
    client: &Client<'_>,
    request: AlterPartitionReassignmentsRequest,
    _: i16,
) -> Result<AlterPartitionReassignmentsResponse, Stopping> {
    if let Err(denial) = client.access.check_cluster(Operation::Alter) {
        let outcome = Err(denial.into());
        let (code, message) = error_fields(&outcome);
        return Ok(altered(request.topics, std::iter::repeat(outcome))
            .with_error_code(code)
            .with_error_message(message));
    }
    let (image, mut moves) = (current_image(client.server).await?, Vec::new());
    for topic in &request.topics {
        for ReassignablePartition { partition_index, replicas, .. } in &topic.partitions {
            let target = replicas.as_ref().map(|ids| ids.iter().map(|id| BrokerId(id.0)).collect::<Vec<_>>());
            moves.push(find(&image, &topic.name, *partition_index).map(|id| (id, target)));
            client.server.rt().yield_if_needed().await;
        }
    }
    let keeps_factor = !request.allow_replication_factor_change;
    let asked = |moves| ControllerRequest::Reassign { moves, keeps_factor };
    let outcomes = decide_each(client.server, &moves, request.timeout_ms, asked).await?.into_iter();
    Ok(altered(request.topics, outcomes).with_allow_replication_factor_change(!keeps_factor).with_error_message(None))
}

fn altered(
    topics: Vec<ReassignableTopic>,
    mut outcomes: impl Iterator<Item = Outcome>,
) -> AlterPartitionReassignmentsResponse {
    let answer = |topic: ReassignableTopic| {
        let partitions = topic.partitions.iter().zip(outcomes.by_ref()).map(|(partition, outcome)| {
            let (code, message) = error_fields(&outcome);
            let response = ReassignablePartitionResponse::default().with_partition_index(partition.partition_index);
            response.with_error_code(code).with_error_message(message)
        });
        ReassignableTopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
    };
    AlterPartitionReassignmentsResponse::default().with_responses(topics.into_iter().map(answer).collect())
}

pub(in crate::api) async fn list(
    client: &Client<'_>,
    request: ListPartitionReassignmentsRequest,
    _: i16,
) -> Result<ListPartitionReassignmentsResponse, Stopping> {
    if let Err(denial) = client.access.check_cluster(Operation::Describe) {
        return Ok(refused_listing(request.topics.unwrap_or_default(), denial));
    }
    let image = current_image(client.server).await?;
    let asked: Vec<(&Topic, Option<BTreeSet<i32>>)> = match request.topics {
        None => image.topics().map(|topic| (topic, None)).collect(),
        Some(topics) => topics
            .into_iter()
            .filter_map(|it| Some((image.topic(&it.name)?, Some(it.partition_indexes.into_iter().collect()))))
            .collect(),
    };
    let mut response = ListPartitionReassignmentsResponse::default().with_error_message(None);
    for (topic, indexes) in asked {
        let partitions: Vec<_> = match indexes {
            None => topic.partitions().filter_map(ongoing).collect(),
            Some(indexes) => indexes.into_iter().filter_map(|it| ongoing((it, topic.partition(it)?))).collect(),
        };
        if !partitions.is_empty() {
            let listed = OngoingTopicReassignment::default().with_name(TopicName(text(topic.name())));
            response.topics.push(listed.with_partitions(partitions));
        }
        client.server.rt().yield_if_needed().await;
    }
    Ok(response)
}

/// As in Kafka, it repeats what was asked for.
fn refused_listing(
    topics: Vec<ListPartitionReassignmentsTopics>,
    error: ErrorCode,
) -> ListPartitionReassignmentsResponse {
    let repeat = |topic: ListPartitionReassignmentsTopics| {
        let partition = |index| OngoingPartitionReassignment::default().with_partition_index(index);
        let partitions = topic.partition_indexes.into_iter().map(partition).collect();
        OngoingTopicReassignment::default().with_name(topic.name).with_partitions(partitions)
    };
    let (code, message) = error_fields::<()>(&Err(error.into()));
    let response = ListPartitionReassignmentsResponse::default().with_error_code(code).with_error_message(message);
    response.with_topics(topics.into_iter().map(repeat).collect())
}

fn ongoing((index, partition): (i32, &Partition)) -> Option<OngoingPartitionReassignment> {
    partition.reassignment.as_ref().map(|_| {
        OngoingPartitionReassignment::default()
            .with_partition_index(index)
            .with_replicas(broker_ids(&partition.replicas))
            .with_adding_replicas(broker_ids(&partition.adding()))
            .with_removing_replicas(broker_ids(&partition.removing()))
    })
}
