//! The quorum's APIs, on brokers' listeners and on controllers'.

use ringmill_net::client::requests;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::add_raft_voter_request::Listener;
use ringmill_wire::messages::describe_quorum_response::ReplicaState;
use ringmill_wire::messages::{AddRaftVoterRequest, DescribeClusterRequest, RemoveRaftVoterRequest};

use super::{CONTROLLER_PORT, code, come_to_rest, connect_to_port, controller, describe_quorum, node, quorum_of};
use crate::harness::{Cluster, scenario};

const CONTROLLERS: i8 = 2;

fn ids(members: &[ReplicaState]) -> Vec<i32> {
    let mut ids = Vec::from_iter(members.iter().map(|member| member.replica_id.0));
    ids.sort_unstable();
    ids
}

#[test]
fn every_node_describes_the_same_quorum() {
    scenario(3, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 3, &[]).await;
        come_to_rest(&cluster).await;
        let active = controller(&cluster).await;

        for (id, port) in [(1, 9092), (2, 9092), (3, CONTROLLER_PORT), (4, CONTROLLER_PORT), (5, CONTROLLER_PORT)] {
            let mut client = connect_to_port(&cluster, id, port).await;
            let quorum = quorum_of(&mut client).await;
            assert_eq!(quorum.leader_id.0, active);
            assert_eq!((ids(&quorum.current_voters), ids(&quorum.observers)), (vec![3, 4, 5], vec![1, 2]));
            for member in quorum.current_voters.iter().chain(&quorum.observers) {
                assert_eq!(member.log_end_offset, quorum.high_watermark, "{member:?}");
                assert!(member.last_fetch_timestamp > 0 && member.last_caught_up_timestamp > 0, "{member:?}");
            }
            for described in client.call(&describe_quorum()).await.unwrap().nodes {
                let listener = &described.listeners[0];
                let address = format!("{}://{}:{}", listener.name, listener.host, listener.port);
                assert_eq!(address, format!("CONTROLLER://broker-{}:9093", described.node_id.0));
            }
        }
    });
}

#[test]
fn any_controller_lists_the_voters_and_names_the_active_one() {
    scenario(3, async |world| {
        let cluster = Cluster::combined(&world, 3, &[]).await;
        let active = controller(&cluster).await;
        for id in 1..=3 {
            let request = DescribeClusterRequest::default().with_endpoint_type(CONTROLLERS);
            let response = connect_to_port(&cluster, id, CONTROLLER_PORT).await.call(&request).await.unwrap();
            let mut listed = Vec::from_iter(response.brokers.iter().map(|node| (node.broker_id.0, node.port)));
            listed.sort_unstable();
            assert_eq!((response.controller_id.0, listed), (active, vec![(1, 9093), (2, 9093), (3, 9093)]));
        }
    });
}

#[test]
fn a_voter_is_removed_and_added_again_through_either_listener_of_a_follower() {
    for port in [9092, CONTROLLER_PORT] {
        scenario(3, async move |world| {
            let cluster = Cluster::combined(&world, 3, &[]).await;
            let active = controller(&cluster).await;
            let (asked, moved) = (active % 3 + 1, (active + 1) % 3 + 1);
            let mut client = connect_to_port(&cluster, asked, port).await;
            let voters = quorum_of(&mut client).await.current_voters;
            let directory = voters.iter().find(|voter| voter.replica_id.0 == moved).unwrap().replica_directory_id;

            let remove = RemoveRaftVoterRequest::default().with_cluster_id(None);
            let remove = remove.with_voter_id(moved).with_voter_directory_id(directory);
            assert_eq!(code(client.call(&remove).await.unwrap().error_code), ErrorCode::None);
            assert!(!ids(&quorum_of(&mut client).await.current_voters).contains(&moved));
            assert_eq!(code(client.call(&remove).await.unwrap().error_code), ErrorCode::VoterNotFound);

            let listener = Listener::default().with_name(requests::text("CONTROLLER")).with_port(CONTROLLER_PORT);
            let listener = listener.with_host(requests::text(&format!("broker-{moved}")));
            let add = AddRaftVoterRequest::default().with_cluster_id(None).with_listeners(vec![listener]);
            let add = add.with_voter_id(moved).with_voter_directory_id(directory).with_timeout_ms(30_000);
            assert_eq!(code(client.call(&add).await.unwrap().error_code), ErrorCode::None);
            assert_eq!(ids(&quorum_of(&mut node(&cluster, moved).connect().await).await.current_voters), [1, 2, 3]);
            assert_eq!(code(client.call(&add).await.unwrap().error_code), ErrorCode::DuplicateVoter);
        });
    }
}
