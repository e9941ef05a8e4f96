//! CreateTopics.

use ringmill_cluster::acl::{Operation, ResourceType};
use ringmill_cluster::{ControllerRequest, ControllerResponse, CreatedTopic, NewTopic, TopicResult};
use ringmill_config::describe_created_topic;
use ringmill_shard::Stopping;
use ringmill_wire::messages::create_topics_request::CreatableTopic;
use ringmill_wire::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use ringmill_wire::messages::{CreateTopicsRequest, CreateTopicsResponse, TopicName};
use ringmill_wire::{BrokerId, ErrorCode, StrBytes};

use super::waits::administer;
use super::{Client, denied_topics, error_fields, text};

const FIRST_VERSION_WITH_CONFIGS: i16 = 5;

pub(super) async fn handle(
    client: &Client<'_>,
    request: CreateTopicsRequest,
    version: i16,
) -> Result<CreateTopicsResponse, Stopping> {
    let (shard, access) = (&client.server.shard, &client.access);
    let (allowed, denied) = match access.would_allow_on_cluster(Operation::Create) {
        true => (request.topics, Vec::new()),
        false => access.part_topics(Operation::Create, request.topics, |topic| &topic.name).await,
    };
    let (topics, validate_only) = (Vec::from_iter(allowed.into_iter().map(new_topic)), request.validate_only);
    let mut results = Vec::new();
    if !topics.is_empty() {
        let asked = ControllerRequest::CreateTopics { topics, validate_only };
        let ControllerResponse::CreateTopics(decided) = administer(client.server, asked, request.timeout_ms).await?
        else {
            unreachable!("an answer is of its request's kind")
        };
        results = decided;
    }
    results.extend(denied_topics::results(denied.into_iter().map(|topic| topic.name.to_string())));
    let mut response = CreateTopicsResponse::default();
    for result in results {
        response.topics.push(topic_result(client, result, version));
        shard.rt().yield_if_needed().await;
    }
    Ok(response)
}

fn new_topic(topic: CreatableTopic) -> NewTopic {
    let assignments = topic.assignments.iter().map(|assignment| {
        (assignment.partition_index, assignment.broker_ids.iter().map(|id| BrokerId(id.0)).collect())
    });
    let configs =
        topic.configs.iter().map(|config| (config.name.to_string(), config.value.as_ref().map(ToString::to_string)));
    NewTopic {
        name: topic.name.to_string(),
        partitions: topic.num_partitions,
        replication_factor: topic.replication_factor,
        assignments: assignments.collect(),
        configs: configs.collect(),
    }
}

fn topic_result(client: &Client<'_>, topic: TopicResult<CreatedTopic>, version: i16) -> CreatableTopicResult {
    let (code, message) = error_fields(&topic.result);
    let result = CreatableTopicResult::default().with_name(TopicName(text(&topic.name)));
    let result = result.with_error_code(code).with_error_message(message);
    let Some(created) = topic.result.ok().filter(|_| version >= FIRST_VERSION_WITH_CONFIGS) else { return result };
    let result = result.with_topic_id(created.id.0);
    if !client.access.would_allow(Operation::DescribeConfigs, ResourceType::Topic, &topic.name) {
        return result.with_topic_config_error_code(ErrorCode::TopicAuthorizationFailed.code());
    }
    let configs = describe_created_topic(&client.server.shard.config(), &created.configs).into_iter().map(|entry| {
        CreatableTopicConfigs::default()
            .with_name(text(&entry.name))
            .with_value(entry.value.map(StrBytes::from_string))
            .with_config_source(entry.source.code())
    });
    result
        .with_num_partitions(created.partitions)
        .with_replication_factor(created.replication_factor)
        .with_configs(Some(configs.collect()))
}
