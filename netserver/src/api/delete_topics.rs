//! DeleteTopics.

use indexmap::IndexMap;
use ringmill_cluster::acl::{Operation, ResourceType};
use ringmill_cluster::{ControllerRequest, ControllerResponse, DeletedTopic, Image, TopicToDelete};
use ringmill_shard::Stopping;
use ringmill_wire::messages::delete_topics_response::DeletableTopicResult;
use ringmill_wire::messages::{DeleteTopicsRequest, DeleteTopicsResponse, TopicName};
use ringmill_wire::{ErrorCode, TopicId};

use super::config_resource::invalid_request;
use super::moves::current_image;
use super::waits::administer;
use super::{Client, error_fields, text};
use crate::access::Access;

const FIRST_VERSION_WITH_DELETION_DISABLED: i16 = 3;

pub(super) async fn handle(
    client: &Client<'_>,
    request: DeleteTopicsRequest,
    version: i16,
) -> Result<DeleteTopicsResponse, Stopping> {
    let by_name =
        request.topic_names.iter().map(|name| TopicToDelete { name: Some(name.to_string()), id: TopicId::ZERO });
    let by_either = request.topics.iter().map(|topic| TopicToDelete {
        name: topic.name.as_ref().map(|name| name.to_string()),
        id: TopicId(topic.topic_id),
    });
    let (topics, mut results) = screen(client, by_name.chain(by_either).collect()).await?;
    if !topics.is_empty() {
        let answer = administer(client.server, ControllerRequest::DeleteTopics(topics), request.timeout_ms).await?;
        let ControllerResponse::DeleteTopics(decided) = answer else {
            unreachable!("an answer is of its request's kind")
        };
        results.splice(..0, decided);
    }

    let result = |topic: DeletedTopic| {
        let (mut code, message) = error_fields(&topic.result);
        if code == ErrorCode::TopicDeletionDisabled.code() && version < FIRST_VERSION_WITH_DELETION_DISABLED {
            code = ErrorCode::InvalidRequest.code();
        }
        let result = DeletableTopicResult::default().with_name(topic.name.as_deref().map(text).map(TopicName));
        result.with_topic_id(topic.id.0).with_error_code(code).with_error_message(message)
    };
    Ok(DeleteTopicsResponse::default().with_responses(results.into_iter().map(result).collect()))
}

/// What is to be put to the controller, and the results of the rest.
async fn screen(
    client: &Client<'_>,
    topics: Vec<TopicToDelete>,
) -> Result<(Vec<TopicToDelete>, Vec<DeletedTopic>), Stopping> {
    if client.access.would_allow_on_cluster(Operation::Delete) {
        return Ok((topics, Vec::new()));
    }
    let (image, mut allowed, mut refused) = (current_image(client.server).await?, Vec::new(), IndexMap::new());
    for topic in topics {
        match refusal(&client.access, &image, &topic) {
            None => allowed.push(topic),
            Some(refusal) => {
                let message = if topic.name.is_some() { "Duplicate topic name." } else { "Duplicate topic id." };
                let (name, id) = (topic.name.clone(), topic.id);
                let repeated =
                    |first: &mut _| *first = DeletedTopic { name, id, result: Err(invalid_request(message)) };
                refused.entry((topic.name, topic.id)).and_modify(repeated).or_insert(refusal);
            }
        }
        client.server.rt().yield_if_needed().await;
    }
    Ok((allowed, refused.into_values().collect()))
}

/// Only a client that may describe a topic learns whether it exists, or which name an id has.
fn refusal(access: &Access, image: &Image, topic: &TopicToDelete) -> Option<DeletedTopic> {
    const DENIED: ErrorCode = ErrorCode::TopicAuthorizationFailed;
    // Not left to the controller, whose answers pass through the metadata log.
    if let Err(error) = topic.check_form() {
        return Some(DeletedTopic { name: topic.name.clone(), id: topic.id, result: Err(error) });
    }
    let may = |operation, name| access.allows(operation, ResourceType::Topic, name);
    let (name, error) = match (topic.name.as_deref(), topic.id) {
        (Some(name), _) => match (may(Operation::Delete, name), may(Operation::Describe, name)) {
            (true, true) => return None,
            (false, true) if image.topic(name).is_none() => (Some(name), ErrorCode::UnknownTopicOrPartition),
            _ => (Some(name), DENIED),
        },
        (None, id) => match image.topic_by_id(id).map(|topic| topic.name()) {
            None => (None, ErrorCode::UnknownTopicId),
            Some(name) if may(Operation::Delete, name) => return None,
            Some(name) => (may(Operation::Describe, name).then_some(name), DENIED),
        },
    };
    Some(DeletedTopic { name: name.map(str::to_owned), id: topic.id, result: Err(error.into()) })
}
