//! ListGroups, DescribeGroups, ConsumerGroupDescribe and DeleteGroups. A group that is named twice is answered once.

use indexmap::IndexSet;
use ringmill_cluster::acl::{Operation, ResourceType};
use ringmill_coordinator::Ending;
use ringmill_coordinator::groups::{GroupRequest, GroupResponse};
use ringmill_shard::Stopping;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::consumer_group_describe_response::DescribedGroup;
use ringmill_wire::messages::delete_groups_response::DeletableGroupResult;
use ringmill_wire::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DeleteGroupsRequest, DeleteGroupsResponse,
    DescribeGroupsRequest, DescribeGroupsResponse, ListGroupsRequest, ListGroupsResponse,
};

use super::{ask_if_allowed, caller};
use crate::api::{Client, operations, text};

/// The groups that this broker coordinates. Clients ask every broker.
pub(in crate::api) async fn list(
    client: &Client<'_>,
    request: ListGroupsRequest,
    version: i16,
) -> Result<ListGroupsResponse, Stopping> {
    let (shard, mut response) = (&client.server.shard, ListGroupsResponse::default());
    for home in shard.homes_of_groups() {
        match shard.ask_groups(home, caller(client, version), GroupRequest::ListGroups(request.clone())).await {
            Ok(GroupResponse::ListGroups(groups)) => response.groups.extend(groups),
            Ok(_) => unreachable!("an answer is of its request's kind"),
            // It has just moved, and its new broker lists it.
            Err(Ending::NotCoordinator) => {}
            // A part of the list would pass for the whole.
            Err(ending) => return Ok(ListGroupsResponse::default().with_error_code(ending.code().code())),
        }
        shard.rt().yield_if_needed().await;
    }
    if !client.access.would_allow_on_cluster(Operation::Describe) {
        response.groups = client.access.describable(ResourceType::Group, response.groups, |it| &it.group_id).await;
    }
    Ok(response)
}

pub(in crate::api) async fn describe(
    client: &Client<'_>,
    request: DescribeGroupsRequest,
    version: i16,
) -> Result<DescribeGroupsResponse, Stopping> {
    let mut response = DescribeGroupsResponse::default();
    for id in IndexSet::<_>::from_iter(request.groups) {
        let group = ask_if_allowed!(client, version, Describe, &id, DescribeGroup(id.0));
        let is_asked = request.include_authorized_operations && group.error_code == 0;
        let allowed = operations::if_asked(is_asked, &client.access, ResourceType::Group, &group.group_id);
        response.groups.push(group.with_authorized_operations(allowed));
    }
    Ok(response)
}

pub(in crate::api) async fn describe_consumer_groups(
    client: &Client<'_>,
    request: ConsumerGroupDescribeRequest,
    version: i16,
) -> Result<ConsumerGroupDescribeResponse, Stopping> {
    let mut response = ConsumerGroupDescribeResponse::default();
    for id in IndexSet::<_>::from_iter(request.group_ids) {
        let group = ask_if_allowed!(client, version, Describe, &id, ConsumerGroupDescribe(id.0));
        let group = without_hidden_topics(client, group).await;
        let is_asked = request.include_authorized_operations && group.error_code == 0;
        let allowed = operations::if_asked(is_asked, &client.access, ResourceType::Group, &group.group_id);
        response.groups.push(group.with_authorized_operations(allowed));
    }
    Ok(response)
}

/// A group that is assigned any topic which the client may not describe is refused as a whole.
async fn without_hidden_topics(client: &Client<'_>, group: DescribedGroup) -> DescribedGroup {
    for member in &group.members {
        let mut topics = member.assignment.topic_partitions.iter().chain(&member.target_assignment.topic_partitions);
        if !topics.all(|topic| client.access.allows(Operation::Describe, ResourceType::Topic, &topic.topic_name)) {
            let message = text("The group is assigned a topic that the client may not describe.");
            let refusal = DescribedGroup::default().with_error_code(ErrorCode::TopicAuthorizationFailed.code());
            return refusal.with_group_id(group.group_id.clone()).with_error_message(Some(message));
        }
        client.server.rt().yield_if_needed().await;
    }
    group
}

pub(in crate::api) async fn delete(
    client: &Client<'_>,
    request: DeleteGroupsRequest,
    version: i16,
) -> Result<DeleteGroupsResponse, Stopping> {
    let mut response = DeleteGroupsResponse::default();
    for id in IndexSet::<_>::from_iter(request.groups_names) {
        let error = ask_if_allowed!(client, version, Delete, &id, DeleteGroup(id.0.clone()));
        response.results.push(DeletableGroupResult::default().with_group_id(id).with_error_code(error.code()));
    }
    Ok(response)
}
