//! DescribeLogDirs: each data directory's space, and the size of each partition in it.

use std::collections::BTreeMap;

use ringmill_cluster::acl::Operation;
use ringmill_shard::{ReplicaUsage, Stopping};
use ringmill_wire::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use ringmill_wire::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse, TopicName};
use ringmill_wire::{ErrorCode, PartitionId};
use rustc_hash::FxHashSet;

use super::{Client, text};

pub(super) async fn handle(
    client: &Client<'_>,
    request: DescribeLogDirsRequest,
    _: i16,
) -> Result<DescribeLogDirsResponse, Stopping> {
    if let Err(denial) = client.access.check_cluster(Operation::Describe) {
        return Ok(DescribeLogDirsResponse::default().with_error_code(denial.code()));
    }
    let (shard, image) = (&client.server.shard, client.server.shard.image());
    let asked: Option<FxHashSet<_>> = request.topics.map(|topics| {
        let known = topics.into_iter().filter_map(|asked| Some((image.topic(&asked.topic)?.id(), asked.partitions)));
        let ids = known.flat_map(|(topic, indexes)| indexes.into_iter().map(move |index| PartitionId { topic, index }));
        ids.filter(|id| image.partition(*id).is_some()).collect()
    });

    let mut response = DescribeLogDirsResponse::default();
    for usage in shard.disk_usage().await? {
        let mut topics = BTreeMap::<_, Vec<_>>::new();
        for ReplicaUsage { id, bytes, arrival_lag } in usage.replicas {
            if let Some(topic) =
                image.topic_by_id(id.topic).filter(|_| asked.as_ref().is_none_or(|ids| ids.contains(&id)))
            {
                let partition = DescribeLogDirsPartition::default()
                    .with_partition_index(id.index)
                    .with_partition_size(bytes as i64)
                    .with_offset_lag(arrival_lag.unwrap_or(0))
                    .with_is_future_key(arrival_lag.is_some());
                topics.entry(topic.name()).or_default().push(partition);
            }
            shard.rt().yield_if_needed().await;
        }
        let topic = |(name, partitions)| {
            DescribeLogDirsTopic::default().with_name(TopicName(text(name))).with_partitions(partitions)
        };
        let result = DescribeLogDirsResult::default().with_log_dir(text(&usage.path.to_string_lossy()));
        response.results.push(match usage.space {
            Some(space) => result
                .with_topics(topics.into_iter().map(topic).collect())
                .with_total_bytes(space.total_bytes as i64)
                .with_usable_bytes(space.usable_bytes as i64),
            None => result.with_error_code(ErrorCode::KafkaStorageError.code()),
        });
    }
    Ok(response)
}
