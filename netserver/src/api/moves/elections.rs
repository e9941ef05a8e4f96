//! ElectLeaders. It is answered once the new leaders lead, which the old ones first have to make way for.

use ringmill_cluster::acl::Operation;
use ringmill_cluster::{ControllerRequest, Election, Image, Topic};
use ringmill_shard::Stopping;
use ringmill_wire::messages::elect_leaders_request::TopicPartitions;
use ringmill_wire::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use ringmill_wire::messages::{ElectLeadersRequest, ElectLeadersResponse, TopicName};
use ringmill_wire::{ApiError, ErrorCode, PartitionId};

use super::{Outcome, current_image, decide_each, find};
use crate::api::waits::admin_timeout;
use crate::api::{Client, error_fields, text};
use crate::server::Server;

const FIRST_VERSION_WITH_OVERALL_ERROR: i16 = 1;

pub(in crate::api) async fn handle(
    client: &Client<'_>,
    request: ElectLeadersRequest,
    version: i16,
) -> Result<ElectLeadersResponse, Stopping> {
    let (server, is_for_all) = (client.server, request.topic_partitions.is_none());
    let election = match (client.access.check_cluster(Operation::Alter), request.election_type) {
        (Err(denial), _) => return Ok(refusal(request, denial.into(), version)),
        (Ok(()), 0) => Election::Preferred,
        (Ok(()), 1) => Election::Unclean,
        (Ok(()), other) => {
            let error = ApiError::new(ErrorCode::InvalidRequest, format!("Unknown election type {other}"));
            return Ok(refusal(request, error, version));
        }
    };
    let image = current_image(server).await?;
    let topics = request.topic_partitions.unwrap_or_else(|| in_need(&image, election));
    let mut ids = Vec::new();
    for TopicPartitions { topic, partitions, .. } in &topics {
        ids.extend(partitions.iter().map(|index| find(&image, topic, *index)));
        server.rt().yield_if_needed().await;
    }
    let asked = |partitions| ControllerRequest::ElectLeaders { partitions, election };
    let mut outcomes = decide_each(server, &ids, request.timeout_ms, asked).await?;
    if election == Election::Preferred {
        await_heirs(server, &ids, &mut outcomes, request.timeout_ms).await;
    }
    Ok(answer(topics, outcomes.into_iter(), is_for_all))
}

fn refusal(request: ElectLeadersRequest, error: ApiError, version: i16) -> ElectLeadersResponse {
    let code = if version >= FIRST_VERSION_WITH_OVERALL_ERROR { error.code.code() } else { 0 };
    answer(request.topic_partitions.unwrap_or_default(), std::iter::repeat(Err(error)), false).with_error_code(code)
}

/// As in Kafka, every topic is listed, with those of its partitions that need an election.
fn in_need(image: &Image, election: Election) -> Vec<TopicPartitions> {
    let of = |topic: &Topic| {
        let needy = topic.partitions().filter(|(_, partition)| election.is_needed(partition)).map(|(index, _)| index);
        TopicPartitions::default().with_topic(TopicName(text(topic.name()))).with_partitions(needy.collect())
    };
    image.topics().map(of).collect()
}

async fn await_heirs(
    server: &Server,
    ids: &[Result<PartitionId, ApiError>],
    outcomes: &mut [Outcome],
    timeout_ms: i32,
) {
    let (shard, rt) = (&server.shard, server.rt());
    let deadline = rt.now() + admin_timeout(timeout_ms, shard.static_config().cluster.request_timeout);
    for (id, outcome) in ids.iter().zip(outcomes) {
        let (Ok(id), Ok(())) = (id, &outcome) else { continue };
        let is_settled = || shard.latest_image().partition(*id).is_none_or(|partition| partition.heir.is_none());
        rt.timeout(deadline.max(rt.now()) - rt.now(), shard.published.until(is_settled)).await;
        *outcome = match shard.latest_image().partition(*id) {
            None => Err(ErrorCode::UnknownTopicOrPartition.into()),
            Some(partition) if !Election::Preferred.is_needed(partition) => Ok(()),
            Some(partition) if partition.heir.is_none() => Err(ErrorCode::PreferredLeaderNotAvailable.into()),
            Some(_) => Err(ApiError::new(
                ErrorCode::RequestTimedOut,
                "The preferred replica is not yet level with the leader. It takes over once it is.",
            )),
        };
        rt.yield_if_needed().await;
    }
}

fn answer(
    topics: Vec<TopicPartitions>,
    mut outcomes: impl Iterator<Item = Outcome>,
    omits_needless: bool,
) -> ElectLeadersResponse {
    let of = |topic: TopicPartitions| {
        let results = topic.partitions.iter().zip(outcomes.by_ref()).map(|(index, outcome)| {
            let (code, message) = error_fields(&outcome);
            PartitionResult::default().with_partition_id(*index).with_error_code(code).with_error_message(message)
        });
        let results = results.filter(|it| !omits_needless || it.error_code != ErrorCode::ElectionNotNeeded.code());
        ReplicaElectionResult::default().with_partition_result(results.collect()).with_topic(topic.topic)
    };
    ElectLeadersResponse::default().with_replica_election_results(topics.into_iter().map(of).collect())
}
