//! DeleteRecords, which moves a log's start. It is acknowledged once the replicas have the new start.

use futures_lite::future;
use ringmill_cluster::acl::Operation;
use ringmill_shard::{Route, Stopping};
use ringmill_wire::messages::delete_records_response::{DeleteRecordsPartitionResult, DeleteRecordsTopicResult};
use ringmill_wire::messages::{DeleteRecordsRequest, DeleteRecordsResponse};
use ringmill_wire::{ErrorCode, LeaderEpoch, Offset, TopicRef, topic};

use super::Client;
use super::waits::{LONGEST, crowding, millis};

pub(super) async fn handle(
    client: &Client<'_>,
    request: DeleteRecordsRequest,
    _: i16,
) -> Result<DeleteRecordsResponse, Stopping> {
    let shard = &client.server.shard;
    let mut questions = Vec::new();
    for topic in &request.topics {
        let indexes = topic.partitions.iter().map(|asked| asked.partition_index);
        let route = client.route(Some(Operation::Delete), &TopicRef::Name(topic.name.0.clone()), indexes).await;
        questions.extend(topic.partitions.iter().map(|asked| {
            let route = route.clone()?;
            let owned = route.partition(asked.partition_index)?;
            check_policy(&route).map(|()| (owned, LeaderEpoch::NONE, Offset(asked.offset)))
        }));
        shard.rt().yield_if_needed().await;
    }

    let timed_out = questions.iter().map(|question| question.and(Err(ErrorCode::RequestTimedOut))).collect();
    let given_up = async {
        crowding(client.server).await;
        Ok(timed_out)
    };
    let deleted = shard.delete_records(questions, millis(request.timeout_ms).min(LONGEST));
    let mut answers = future::or(deleted, given_up).await?.into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(answers.by_ref()).map(|(asked, answer)| {
            let result = DeleteRecordsPartitionResult::default().with_partition_index(asked.partition_index);
            let error = answer.err().unwrap_or(ErrorCode::None);
            result.with_low_watermark(answer.unwrap_or(Offset::NONE).0).with_error_code(error.code())
        });
        DeleteRecordsTopicResult::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    Ok(DeleteRecordsResponse::default().with_topics(topics.collect()))
}

fn check_policy(route: &Route) -> Result<(), ErrorCode> {
    match route {
        _ if topic::is_internal(&route.name) => Err(ErrorCode::InvalidTopicException),
        _ if route.is_only_compacted => Err(ErrorCode::PolicyViolation),
        _ => Ok(()),
    }
}
