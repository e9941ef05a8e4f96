//! DescribeQuorum.

use std::time::Duration;

use ringmill_cluster::acl::Operation;
use ringmill_cluster::{MemberStatus, QuorumRequest, QuorumResponse, QuorumStatus};
use ringmill_shard::Stopping;
use ringmill_wire::messages::describe_quorum_response::{Listener, Node, PartitionData, ReplicaState, TopicData};
use ringmill_wire::messages::{DescribeQuorumRequest, DescribeQuorumResponse, TopicName};
use ringmill_wire::topic::CLUSTER_METADATA;
use ringmill_wire::{ApiError, ErrorCode, Uuid};

use super::QuorumAccess;
use crate::api::waits::unanswered;
use crate::api::{error_fields, text};

/// Long enough for an election. The request has no timeout of its own, and clients repeat it.
const TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_VERSION_WITH_DIRECTORIES_AND_NODES: i16 = 2;

pub(crate) async fn describe(
    quorum: &impl QuorumAccess,
    request: DescribeQuorumRequest,
    version: i16,
) -> Result<DescribeQuorumResponse, Stopping> {
    if let Err(denial) = quorum.check_cluster(Operation::Describe) {
        return Ok(refusal(denial));
    }
    if !names_the_metadata_log(&request) {
        return Ok(unknown_partitions(request));
    }
    let Some(QuorumResponse::Describe(status)) = quorum.ask(QuorumRequest::Describe, TIMEOUT).await? else {
        return Ok(refusal(unanswered()));
    };
    let is_detailed = version >= FIRST_VERSION_WITH_DIRECTORIES_AND_NODES;
    let node = |voter: &MemberStatus| {
        let endpoint = voter.endpoint.as_ref().filter(|_| is_detailed)?;
        let listener = Listener::default().with_name(text(&quorum.config().controller_listener));
        let listener = listener.with_host(text(&endpoint.host)).with_port(endpoint.port);
        Some(Node::default().with_node_id(voter.node.0.into()).with_listeners(vec![listener]))
    };
    let topic = TopicData::default().with_topic_name(TopicName(text(CLUSTER_METADATA)));
    Ok(DescribeQuorumResponse::default()
        .with_topics(vec![topic.with_partitions(vec![partition(&status, is_detailed)])])
        .with_nodes(status.voters.iter().filter_map(node).collect()))
}

fn refusal(error: ApiError) -> DescribeQuorumResponse {
    let (code, message) = error_fields::<()>(&Err(error));
    DescribeQuorumResponse::default().with_error_code(code).with_error_message(message)
}

fn names_the_metadata_log(request: &DescribeQuorumRequest) -> bool {
    let [topic] = &request.topics[..] else { return false };
    topic.topic_name.as_str() == CLUSTER_METADATA && matches!(&topic.partitions[..], [one] if one.partition_index == 0)
}

fn unknown_partitions(request: DescribeQuorumRequest) -> DescribeQuorumResponse {
    let (code, message) = error_fields::<()>(&Err(ErrorCode::UnknownTopicOrPartition.into()));
    let unknown = PartitionData::default().with_error_code(code).with_error_message(message);
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|one| unknown.clone().with_partition_index(one.partition_index));
        TopicData::default().with_partitions(partitions.collect()).with_topic_name(topic.topic_name)
    });
    DescribeQuorumResponse::default().with_topics(topics.collect())
}

fn partition(status: &QuorumStatus, with_directories: bool) -> PartitionData {
    let state = |member: &MemberStatus| {
        ReplicaState::default()
            .with_replica_id(member.node.0.into())
            .with_replica_directory_id(if with_directories { member.directory.0 } else { Uuid::nil() })
            .with_log_end_offset(member.log_end)
            .with_last_fetch_timestamp(member.last_heard_ms)
            .with_last_caught_up_timestamp(member.last_caught_up_ms)
    };
    PartitionData::default()
        .with_leader_id(status.leader.0.into())
        .with_leader_epoch(status.epoch.try_into().unwrap_or(i32::MAX))
        .with_high_watermark(status.high_watermark.try_into().unwrap_or(i64::MAX))
        .with_current_voters(status.voters.iter().map(state).collect())
        .with_observers(status.observers.iter().map(state).collect())
}
