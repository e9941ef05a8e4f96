//! What each broker of a cluster answers, whichever part it has in the matter.

mod administration;
mod arrivals;
mod listeners;
mod metadata;
mod misdirected;
mod quorum;

use std::net::SocketAddr;

use ringmill_net::client::{Connection, Options, requests};
use ringmill_wire::messages::describe_quorum_request::{PartitionData, TopicData};
use ringmill_wire::messages::describe_quorum_response;
use ringmill_wire::messages::metadata_response::MetadataResponsePartition;
use ringmill_wire::messages::{self, DescribeQuorumRequest};
use ringmill_wire::topic::CLUSTER_METADATA;
use ringmill_wire::{BrokerId, ErrorCode};

use crate::harness::{Broker, Client, Cluster, Death, secs};

const CONTROLLER_PORT: u16 = 9093;

fn code(number: i16) -> ErrorCode {
    ErrorCode::from_code(number)
}

fn numbers(ids: &[messages::BrokerId]) -> Vec<i32> {
    ids.iter().map(|id| id.0).collect()
}

fn node(cluster: &Cluster, id: i32) -> &Broker {
    cluster.node(BrokerId(id))
}

async fn connect_to_port(cluster: &Cluster, id: i32, port: u16) -> Client {
    let socket = cluster.world.rt.connect(SocketAddr::new(node(cluster, id).machine.ip(), port)).await.unwrap();
    Connection::open(socket, Options::default()).await.unwrap()
}

/// Lets every message in flight arrive, and every node act on it.
async fn come_to_rest(cluster: &Cluster) {
    cluster.world.sleep(secs(3)).await;
}

async fn crash(cluster: &Cluster, ids: &[i32]) {
    ids.iter().for_each(|id| node(cluster, *id).kill(Death::Crash));
    come_to_rest(cluster).await;
}

/// The partitions of a topic, as Metadata lists them at a version.
async fn partitions(client: &mut Client, version: i16, topic: &str) -> Vec<MetadataResponsePartition> {
    let request = requests::metadata(Some(&[topic])).with_allow_auto_topic_creation(true);
    client.call_at(version, &request).await.unwrap().topics.remove(0).partitions
}

fn describe_quorum() -> DescribeQuorumRequest {
    let log = TopicData::default().with_topic_name(requests::topic_name(CLUSTER_METADATA));
    DescribeQuorumRequest::default().with_topics(vec![log.with_partitions(vec![PartitionData::default()])])
}

async fn quorum_of(client: &mut Client) -> describe_quorum_response::PartitionData {
    let mut response = client.call(&describe_quorum()).await.unwrap();
    assert_eq!(code(response.error_code), ErrorCode::None);
    response.topics.remove(0).partitions.remove(0)
}

async fn controller(cluster: &Cluster) -> i32 {
    quorum_of(&mut node(cluster, 1).connect().await).await.leader_id.0
}
