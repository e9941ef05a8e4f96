//! AlterReplicaLogDirs: begins to move replicas between this broker's data directories.

use std::collections::BTreeMap;
use std::path::Path;

use ringmill_cluster::acl::Operation;
use ringmill_shard::Stopping;
use ringmill_wire::messages::alter_replica_log_dirs_response::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult,
};
use ringmill_wire::messages::{AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse};
use ringmill_wire::{ErrorCode, TopicRef};

use super::current_image;
use crate::api::Client;

pub(in crate::api) async fn handle(
    client: &Client<'_>,
    request: AlterReplicaLogDirsRequest,
    _: i16,
) -> Result<AlterReplicaLogDirsResponse, Stopping> {
    let allowed = client.access.check_cluster(Operation::Alter);
    if allowed.is_ok() {
        current_image(client.server).await?;
    }
    let shard = &client.server.shard;
    // As in Kafka, the last directory that a partition is named under counts.
    let mut wishes = BTreeMap::<_, BTreeMap<_, _>>::new();
    for dir in &request.dirs {
        for topic in &dir.topics {
            let partitions = topic.partitions.iter().map(|index| (*index, Path::new(dir.path.as_str())));
            wishes.entry(&topic.name).or_default().extend(partitions);
        }
    }
    let mut response = AlterReplicaLogDirsResponse::default();
    for (name, partitions) in wishes.into_iter().filter(|(_, partitions)| !partitions.is_empty()) {
        let route = shard.route(&TopicRef::Name(name.0.clone()));
        let mut result = AlterReplicaLogDirTopicResult::default().with_topic_name(name.clone());
        for (index, dir) in partitions {
            let partition = route.as_ref().ok().and_then(|route| route.partition(index).ok());
            let outcome = if allowed.is_ok() { shard.relocate(partition, dir).await? } else { allowed };
            let code = outcome.err().unwrap_or(ErrorCode::None).code();
            let answer = AlterReplicaLogDirPartitionResult::default().with_partition_index(index);
            result.partitions.push(answer.with_error_code(code));
            shard.rt().yield_if_needed().await;
        }
        response.results.push(result);
    }
    Ok(response)
}
