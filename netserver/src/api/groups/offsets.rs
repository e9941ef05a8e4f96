//! OffsetCommit, TxnOffsetCommit, OffsetFetch and OffsetDelete. The coordinator never hears of a denied topic.

use std::mem::take;

use indexmap::IndexMap;
use ringmill_cluster::acl::{Operation, ResourceType};
use ringmill_coordinator::groups::OffsetFetch;
use ringmill_shard::Stopping;
use ringmill_wire::messages::offset_delete_request::OffsetDeleteRequestTopic;
use ringmill_wire::messages::offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};
use ringmill_wire::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use ringmill_wire::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions, OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
};
use ringmill_wire::messages::{
    OffsetCommitRequest, OffsetCommitResponse, OffsetDeleteRequest, OffsetDeleteResponse, OffsetFetchRequest,
    OffsetFetchResponse, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};
use ringmill_wire::{ErrorCode, TopicRef};

use super::{ask, check, refuse};
use crate::api::Client;

const DENIED: ErrorCode = ErrorCode::TopicAuthorizationFailed;
const FIRST_FETCH_VERSION_WITH_GROUP_ERROR: i16 = 2;
const FIRST_FETCH_VERSION_WITH_MANY_GROUPS: i16 = 8;

pub(in crate::api) async fn commit(
    client: &Client<'_>,
    mut request: OffsetCommitRequest,
    version: i16,
) -> Result<OffsetCommitResponse, Stopping> {
    if let Err(denial) = check(client, Operation::Read, &request.group_id) {
        return Ok(refuse!(version, denial, OffsetCommit(request)));
    }
    let (allowed, denied) = client.access.part_topics(Operation::Read, take(&mut request.topics), |it| &it.name).await;
    let mut response = refuse!(version, DENIED, OffsetCommit(OffsetCommitRequest::default().with_topics(denied)));
    if !allowed.is_empty() || response.topics.is_empty() {
        let answer = ask!(client, version, &request.group_id, OffsetCommit(request.with_topics(allowed)));
        response.topics.extend(answer.topics);
    }
    Ok(response)
}

pub(in crate::api) async fn commit_in_transaction(
    client: &Client<'_>,
    mut request: TxnOffsetCommitRequest,
    version: i16,
) -> Result<TxnOffsetCommitResponse, Stopping> {
    let may_transact = client.access.check_transactional_id(&request.transactional_id);
    if let Err(denial) = may_transact.and_then(|()| check(client, Operation::Read, &request.group_id)) {
        return Ok(refuse!(version, denial, TxnOffsetCommit(request)));
    }
    let (allowed, denied) = client.access.part_topics(Operation::Read, take(&mut request.topics), |it| &it.name).await;
    let mut response = refuse!(version, DENIED, TxnOffsetCommit(TxnOffsetCommitRequest::default().with_topics(denied)));
    response.topics.extend(commit_allowed(client, request.with_topics(allowed), version).await.topics);
    Ok(response)
}

/// A partition that does not exist says so whatever else is wrong, and if none exists no coordinator is asked.
async fn commit_allowed(client: &Client<'_>, request: TxnOffsetCommitRequest, version: i16) -> TxnOffsetCommitResponse {
    for topic in &request.topics {
        client.settle(&TopicRef::Name(topic.name.0.clone())).await;
    }
    let image = client.server.shard.image();
    let exists = |topic: &str, index| image.topic(topic).is_some_and(|topic| topic.partition(index).is_some());
    let any_exists =
        request.topics.iter().any(|topic| topic.partitions.iter().any(|it| exists(&topic.name, it.partition_index)));
    let mut response = if any_exists && !request.group_id.is_empty() {
        ask!(client, version, &request.group_id, TxnOffsetCommit(request))
    } else {
        refuse!(version, ErrorCode::InvalidGroupId, TxnOffsetCommit(request))
    };
    for topic in &mut response.topics {
        for unknown in topic.partitions.iter_mut().filter(|it| !exists(&topic.name, it.partition_index)) {
            unknown.error_code = ErrorCode::UnknownTopicOrPartition.code();
        }
    }
    response
}

pub(in crate::api) async fn delete(
    client: &Client<'_>,
    mut request: OffsetDeleteRequest,
    version: i16,
) -> Result<OffsetDeleteResponse, Stopping> {
    if let Err(denial) = check(client, Operation::Delete, &request.group_id) {
        return Ok(refuse!(version, denial, OffsetDelete(request)));
    }
    let (allowed, denied) = client.access.part_topics(Operation::Read, take(&mut request.topics), |it| &it.name).await;
    let mut response = ask!(client, version, &request.group_id, OffsetDelete(request.with_topics(allowed)));
    let refused = |topic: OffsetDeleteRequestTopic| {
        let partition = OffsetDeleteResponsePartition::default().with_error_code(DENIED.code());
        let partitions = topic.partitions.iter().map(|it| partition.clone().with_partition_index(it.partition_index));
        OffsetDeleteResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
    };
    if response.error_code == 0 {
        response.topics.extend(denied.into_iter().map(refused));
    }
    Ok(response)
}

pub(in crate::api) async fn fetch(
    client: &Client<'_>,
    request: OffsetFetchRequest,
    version: i16,
) -> Result<OffsetFetchResponse, Stopping> {
    let (mut response, require_stable) = (OffsetFetchResponse::default(), request.require_stable);
    if version >= FIRST_FETCH_VERSION_WITH_MANY_GROUPS {
        for group in merge_repeats(request.groups) {
            response.groups.push(fetch_group(client, OffsetFetch { group, require_stable }, version).await);
        }
        return Ok(response);
    }

    let new_shape = |topic: &OffsetFetchRequestTopic| {
        let asked = OffsetFetchRequestTopics::default().with_name(topic.name.clone());
        asked.with_partition_indexes(topic.partition_indexes.clone())
    };
    let topics = request.topics.as_ref().map(|topics| topics.iter().map(new_shape).collect());
    let group = OffsetFetchRequestGroup::default().with_group_id(request.group_id).with_topics(topics);
    let OffsetFetchResponseGroup { topics, error_code, .. } =
        fetch_group(client, OffsetFetch { group, require_stable }, version).await;
    if error_code == 0 || version >= FIRST_FETCH_VERSION_WITH_GROUP_ERROR {
        return Ok(response.with_error_code(error_code).with_topics(topics.into_iter().map(old_shape).collect()));
    }
    // Without an error on each partition, the client would take the silence for "no offset", and reset.
    let failed = |topic: OffsetFetchRequestTopic| {
        let partition = OffsetFetchResponsePartition::default().with_committed_offset(-1).with_error_code(error_code);
        let partitions = topic.partition_indexes.iter().map(|index| partition.clone().with_partition_index(*index));
        OffsetFetchResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
    };
    Ok(response.with_topics(request.topics.into_iter().flatten().map(failed).collect()))
}

/// A denied topic is refused if it was named, and left out if all were asked for.
async fn fetch_group(client: &Client<'_>, mut asked: OffsetFetch, version: i16) -> OffsetFetchResponseGroup {
    if let Err(denial) = check(client, Operation::Describe, &asked.group.group_id) {
        client.server.rt().yield_if_needed().await;
        return refuse!(version, denial, OffsetFetch(asked));
    }
    let Some(named) = asked.group.topics.take() else {
        let mut group = ask!(client, version, &asked.group.group_id, OffsetFetch(asked));
        group.topics = client.access.describable(ResourceType::Topic, group.topics, |topic| &topic.name).await;
        return group;
    };
    let (allowed, denied) = client.access.part_topics(Operation::Describe, named, |topic| &topic.name).await;
    asked.group.topics = Some(allowed);
    let mut group = ask!(client, version, &asked.group.group_id, OffsetFetch(asked));
    let refused = |topic: OffsetFetchRequestTopics| {
        let partition =
            OffsetFetchResponsePartitions::default().with_committed_offset(-1).with_error_code(DENIED.code());
        let partitions = topic.partition_indexes.iter().map(|index| partition.clone().with_partition_index(*index));
        OffsetFetchResponseTopics::default().with_partitions(partitions.collect()).with_name(topic.name)
    };
    if group.error_code == 0 {
        group.topics.extend(denied.into_iter().map(refused));
    }
    group
}

/// A few bytes can ask for all of a group's offsets, so each group is answered once however often it is named.
fn merge_repeats(groups: Vec<OffsetFetchRequestGroup>) -> impl Iterator<Item = OffsetFetchRequestGroup> {
    let mut merged = IndexMap::<_, OffsetFetchRequestGroup>::new();
    for group in groups {
        match merged.get_mut(&group.group_id) {
            // No list means every topic.
            Some(first) => match (&mut first.topics, group.topics) {
                (Some(topics), Some(more)) => topics.extend(more),
                (topics, _) => *topics = None,
            },
            None => drop(merged.insert(group.group_id.clone(), group)),
        }
    }
    merged.into_values()
}

fn old_shape(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partition = |partition: OffsetFetchResponsePartitions| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(partition.partition_index)
            .with_committed_offset(partition.committed_offset)
            .with_committed_leader_epoch(partition.committed_leader_epoch)
            .with_metadata(partition.metadata)
            .with_error_code(partition.error_code)
    };
    let partitions = topic.partitions.into_iter().map(partition).collect();
    OffsetFetchResponseTopic::default().with_name(topic.name).with_partitions(partitions)
}

#[cfg(test)]
mod tests {
    use ringmill_wire::messages::GroupId;

    use super::*;

    #[test]
    fn a_group_that_is_named_again_is_asked_once_for_all_that_was_named() {
        let asked = |id: &'static str, topics: Option<usize>| {
            let topics = topics.map(|count| vec![OffsetFetchRequestTopics::default(); count]);
            OffsetFetchRequestGroup::default().with_group_id(GroupId(id.into())).with_topics(topics)
        };
        let named =
            vec![asked("a", Some(1)), asked("b", Some(1)), asked("a", Some(2)), asked("b", None), asked("b", Some(1))];
        assert_eq!(merge_repeats(named).collect::<Vec<_>>(), [asked("a", Some(3)), asked("b", None)]);
    }
}
