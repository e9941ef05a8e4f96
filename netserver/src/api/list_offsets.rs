//! ListOffsets.

use ringmill_cluster::acl::Operation;
use ringmill_log::TimestampedOffset;
use ringmill_shard::{OffsetQuery, Stopping};
use ringmill_wire::fetch::IsolationLevel;
use ringmill_wire::messages::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use ringmill_wire::messages::{ListOffsetsRequest, ListOffsetsResponse};
use ringmill_wire::{BrokerId, ErrorCode, LeaderEpoch, TopicRef};
use rustc_hash::FxHashMap;

use super::Client;

const FIRST_VERSION_WITH_EPOCHS: i16 = 4;
const FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE: i16 = 5;

pub(super) async fn handle(
    client: &Client<'_>,
    request: ListOffsetsRequest,
    version: i16,
) -> Result<ListOffsetsResponse, Stopping> {
    let shard = &client.server.shard;
    let is_consumer = request.replica_id.0 == BrokerId::NONE.0;
    let isolation = IsolationLevel::from_code(if is_consumer { request.isolation_level } else { 0 });
    let mut questions = Vec::new();
    let mut mentions = FxHashMap::<_, usize>::default();
    for topic in &request.topics {
        let indexes = topic.partitions.iter().map(|partition| partition.partition_index);
        let route = client.route(Some(Operation::Describe), &TopicRef::Name(topic.name.0.clone()), indexes).await;
        questions.extend(topic.partitions.iter().map(|partition| {
            if let Err(denial @ ErrorCode::TopicAuthorizationFailed) = route {
                return Err(denial);
            }
            let query = query(partition.timestamp, version).ok_or(ErrorCode::UnsupportedVersion)?;
            isolation.ok_or(ErrorCode::UnknownServerError)?;
            let owned = route.clone()?.partition(partition.partition_index)?;
            *mentions.entry(owned.id).or_default() += 1;
            Ok((owned, LeaderEpoch(partition.current_leader_epoch), query))
        }));
        shard.rt().yield_if_needed().await;
    }
    let repeats = questions.iter_mut().filter(|question| question.is_ok_and(|(owned, ..)| mentions[&owned.id] > 1));
    repeats.for_each(|question| *question = Err(ErrorCode::InvalidRequest));

    let mut answers = shard.find_offsets(questions, isolation.unwrap_or_default()).await?.into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let answered = topic.partitions.iter().zip(answers.by_ref());
        let partitions = answered.map(|(asked, answer)| partition(asked.partition_index, answer, version));
        ListOffsetsTopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    Ok(ListOffsetsResponse::default().with_topics(topics.collect()))
}

/// Each negative time has a meaning, from some version on.
fn query(timestamp: i64, version: i16) -> Option<OffsetQuery> {
    match (timestamp, version) {
        (0.., _) => Some(OffsetQuery::Time(timestamp)),
        (-1, _) => Some(OffsetQuery::Latest),
        (-2, _) | (-4, 8..) => Some(OffsetQuery::Earliest),
        (-3, 7..) => Some(OffsetQuery::LargestTimestamp),
        (-5, 9..) => Some(OffsetQuery::LatestTiered),
        _ => None,
    }
}

fn partition(
    index: i32,
    answer: Result<Option<TimestampedOffset>, ErrorCode>,
    version: i16,
) -> ListOffsetsPartitionResponse {
    let response = ListOffsetsPartitionResponse::default().with_partition_index(index);
    match answer {
        Ok(Some(found)) => {
            let epoch = if version >= FIRST_VERSION_WITH_EPOCHS { found.leader_epoch } else { LeaderEpoch::NONE };
            response.with_offset(found.offset.0).with_timestamp(found.timestamp).with_leader_epoch(epoch.0)
        }
        Ok(None) => response,
        Err(ErrorCode::OffsetNotAvailable) if version < FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE => {
            response.with_error_code(ErrorCode::LeaderNotAvailable.code())
        }
        Err(error) => response.with_error_code(error.code()),
    }
}
