//! The requests that move replicas and leaderships.

use ringmill_net::client::{ClientError, Topic, requests};
use ringmill_wire::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use ringmill_wire::messages::alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic};
use ringmill_wire::messages::elect_leaders_request::TopicPartitions;
use ringmill_wire::messages::{AlterPartitionReassignmentsRequest, AlterReplicaLogDirsRequest, ElectLeadersRequest};

use super::{Client, Cluster, checked};

/// With no target, cancels the partition's move.
pub async fn reassign(client: &mut Client, topic: &str, index: i32, target: Option<&[i32]>) -> Result<(), ClientError> {
    let replicas = target.map(|ids| ids.iter().map(|&id| id.into()).collect());
    let partition = ReassignablePartition::default().with_partition_index(index).with_replicas(replicas);
    let topic = ReassignableTopic::default().with_name(requests::topic_name(topic)).with_partitions(vec![partition]);
    let request = AlterPartitionReassignmentsRequest::default().with_topics(vec![topic]);
    checked(client.call(&request).await?.responses[0].partitions[0].error_code)
}

pub async fn elect_preferred(client: &mut Client, topic: &str, index: i32, timeout_ms: i32) -> Result<(), ClientError> {
    let topic = TopicPartitions::default().with_topic(requests::topic_name(topic)).with_partitions(vec![index]);
    let request = ElectLeadersRequest::default().with_topic_partitions(Some(vec![topic])).with_timeout_ms(timeout_ms);
    checked(client.call(&request).await?.replica_election_results[0].partition_result[0].error_code)
}

/// Moves the broker's own replica to another of its data directories.
pub async fn relocate(client: &mut Client, topic: &str, index: i32, dir: &str) -> Result<(), ClientError> {
    let topic = AlterReplicaLogDirTopic::default().with_name(requests::topic_name(topic)).with_partitions(vec![index]);
    let dir = AlterReplicaLogDir::default().with_path(requests::text(dir)).with_topics(vec![topic]);
    let request = AlterReplicaLogDirsRequest::default().with_dirs(vec![dir]);
    checked(client.call(&request).await?.results[0].partitions[0].error_code)
}

impl Cluster {
    /// Begins a move, or with no target cancels one.
    pub async fn reassign(&self, topic: &Topic, index: i32, target: Option<&[i32]>) {
        self.client().at_any(async |client| reassign(client, &topic.name, index, target).await).await.unwrap();
    }

    /// Waits until a partition has these replicas, and no move is under way.
    pub async fn until_on(&self, topic: &Topic, index: i32, replicas: &[i32]) {
        let is_done = |partition: &ringmill_cluster::Partition| {
            partition.reassignment.is_none() && partition.replicas.iter().map(|id| id.0).eq(replicas.iter().copied())
        };
        self.until("the move is over", topic, index, is_done).await;
    }
}
