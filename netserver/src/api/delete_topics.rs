//! DeleteTopics.

use ringmill_cluster::{ControllerRequest, ControllerResponse, DeletedTopic, TopicToDelete};
use ringmill_shard::Stopping;
use ringmill_wire::messages::delete_topics_response::DeletableTopicResult;
use ringmill_wire::messages::{DeleteTopicsRequest, DeleteTopicsResponse, TopicName};
use ringmill_wire::{ErrorCode, TopicId};

use super::waits::administer;
use super::{Client, error_fields, text};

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
    let asked = ControllerRequest::DeleteTopics(by_name.chain(by_either).collect());
    let answer = administer(client.server, asked, request.timeout_ms).await?;
    let ControllerResponse::DeleteTopics(results) = answer else { unreachable!("an answer is of its request's kind") };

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
