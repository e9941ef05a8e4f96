//! CreatePartitions.

use ringmill_cluster::acl::Operation;
use ringmill_cluster::{ControllerRequest, ControllerResponse, NewPartitions, TopicResult};
use ringmill_shard::Stopping;
use ringmill_wire::BrokerId;
use ringmill_wire::messages::create_partitions_request::{CreatePartitionsAssignment, CreatePartitionsTopic};
use ringmill_wire::messages::create_partitions_response::CreatePartitionsTopicResult;
use ringmill_wire::messages::{CreatePartitionsRequest, CreatePartitionsResponse, TopicName};

use super::waits::administer;
use super::{Client, denied_topics, error_fields, text};

pub(super) async fn handle(
    client: &Client<'_>,
    request: CreatePartitionsRequest,
    _: i16,
) -> Result<CreatePartitionsResponse, Stopping> {
    let (allowed, denied) = client.access.part_topics(Operation::Alter, request.topics, |topic| &topic.name).await;
    let (topics, validate_only) = (Vec::from_iter(allowed.into_iter().map(new_partitions)), request.validate_only);
    let mut results = Vec::new();
    if !topics.is_empty() {
        let asked = ControllerRequest::CreatePartitions { topics, validate_only };
        let ControllerResponse::CreatePartitions(decided) =
            administer(client.server, asked, request.timeout_ms).await?
        else {
            unreachable!("an answer is of its request's kind")
        };
        results = decided;
    }
    results.extend(denied_topics::results(denied.into_iter().map(|topic| topic.name.to_string())));

    let result = |topic: TopicResult<()>| {
        let (code, message) = error_fields(&topic.result);
        let result = CreatePartitionsTopicResult::default().with_name(TopicName(text(&topic.name)));
        result.with_error_code(code).with_error_message(message)
    };
    Ok(CreatePartitionsResponse::default().with_results(results.into_iter().map(result).collect()))
}

fn new_partitions(topic: CreatePartitionsTopic) -> NewPartitions {
    let replicas =
        |assignment: &CreatePartitionsAssignment| assignment.broker_ids.iter().map(|id| BrokerId(id.0)).collect();
    let assignments = topic.assignments.map(|assignments| assignments.iter().map(replicas).collect());
    NewPartitions { name: topic.name.to_string(), count: topic.count, assignments }
}
