//! OffsetForLeaderEpoch, by which a consumer checks its position after a change of leader.

use ringmill_cluster::acl::Operation;
use ringmill_shard::Stopping;
use ringmill_wire::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use ringmill_wire::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use ringmill_wire::{LeaderEpoch, TopicRef};

use super::Client;

pub(super) async fn handle(
    client: &Client<'_>,
    request: OffsetForLeaderEpochRequest,
    _: i16,
) -> Result<OffsetForLeaderEpochResponse, Stopping> {
    let shard = &client.server.shard;
    let needs = (!client.access.would_allow_on_cluster(Operation::ClusterAction)).then_some(Operation::Describe);
    let mut questions = Vec::new();
    for topic in &request.topics {
        let indexes = topic.partitions.iter().map(|asked| asked.partition);
        let route = client.route(needs, &TopicRef::Name(topic.topic.0.clone()), indexes).await;
        questions.extend(topic.partitions.iter().map(|asked| {
            let owned = route.clone()?.partition(asked.partition)?;
            Ok((owned, LeaderEpoch(asked.current_leader_epoch), LeaderEpoch(asked.leader_epoch)))
        }));
        shard.rt().yield_if_needed().await;
    }

    let mut answers = shard.find_epoch_ends(questions).await?.into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(answers.by_ref()).map(|(asked, answer)| {
            let response = EpochEndOffset::default().with_partition(asked.partition);
            match answer {
                Ok(Some((epoch, end))) => response.with_leader_epoch(epoch.0).with_end_offset(end.0),
                Ok(None) => response,
                Err(error) => response.with_error_code(error.code()),
            }
        });
        OffsetForLeaderTopicResult::default().with_partitions(partitions.collect()).with_topic(topic.topic)
    });
    Ok(OffsetForLeaderEpochResponse::default().with_topics(topics.collect()))
}
