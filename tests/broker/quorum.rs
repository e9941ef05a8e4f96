//! The quorum's APIs in a cluster of one, and what else the controller listener takes.

use ringmill_net::client::requests::{self, text};
use ringmill_wire::messages::add_raft_voter_request::Listener;
use ringmill_wire::messages::describe_quorum_request::{PartitionData, TopicData};
use ringmill_wire::messages::{
    AddRaftVoterRequest, DescribeClusterRequest, DescribeQuorumRequest, RemoveRaftVoterRequest,
};
use ringmill_wire::topic::CLUSTER_METADATA;
use ringmill_wire::{ApiKey, ErrorCode, Uuid};

use crate::harness::frames::{encoded, frame, request};
use crate::harness::responses::code;
use crate::harness::{Broker, Client, ringmill_only};

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

fn controller(broker: &Broker) -> Client {
    Client::try_open(broker.controller_address).unwrap()
}

fn describe(topic: &str, partition: i32) -> DescribeQuorumRequest {
    let partitions = vec![PartitionData::default().with_partition_index(partition)];
    let topic = TopicData::default().with_topic_name(requests::topic_name(topic)).with_partitions(partitions);
    DescribeQuorumRequest::default().with_topics(vec![topic])
}

fn add(node: i32, directory: Uuid, listener: &str) -> AddRaftVoterRequest {
    let listener = Listener::default().with_name(text(listener)).with_host(text("127.0.0.1"));
    let listener = listener.with_port(Broker::free_address().port());
    let request = AddRaftVoterRequest::default().with_cluster_id(None).with_listeners(vec![listener]);
    request.with_voter_id(node).with_voter_directory_id(directory).with_timeout_ms(1000)
}

fn remove(node: i32, directory: Uuid) -> RemoveRaftVoterRequest {
    RemoveRaftVoterRequest::default().with_cluster_id(None).with_voter_id(node).with_voter_directory_id(directory)
}

#[test]
fn both_listeners_describe_a_quorum_of_one_at_every_version() {
    let broker = Broker::shared();
    for mut client in [broker.client(), controller(&broker)] {
        for version in client.versions::<DescribeQuorumRequest>() {
            let response = client.call_at(version, &describe(CLUSTER_METADATA, 0));
            let quorum = &response.topics[0].partitions[0];
            assert_eq!([response.error_code, quorum.error_code].map(code), [ErrorCode::None; 2]);
            assert_eq!(response.topics[0].topic_name.as_str(), CLUSTER_METADATA);
            let [voter] = &quorum.current_voters[..] else { panic!("{quorum:?}") };
            assert_eq!((quorum.leader_id.0, voter.replica_id.0), (1, 1));
            assert!(0 < quorum.high_watermark && quorum.high_watermark <= voter.log_end_offset, "{quorum:?}");
            assert_eq!(voter.last_caught_up_timestamp > 0, version >= 1);

            let ports = response.nodes.iter().map(|node| node.listeners[0].port);
            assert!(ports.eq((version >= 2).then_some(broker.controller_address.port())));
        }
    }
}

#[test]
fn any_other_partition_has_no_quorum() {
    let broker = Broker::shared();
    let mut client = broker.client();
    for version in client.versions::<DescribeQuorumRequest>() {
        for request in [describe("other", 0), describe(CLUSTER_METADATA, 1)] {
            let response = client.call_at(version, &request);
            assert_eq!(code(response.topics[0].partitions[0].error_code), ErrorCode::UnknownTopicOrPartition);
        }
    }
}

#[test]
fn a_malformed_change_of_voters_is_refused() {
    let broker = Broker::shared();
    let (directory, foreign) = (Uuid::from_u128(7), Some(text("AAAAAAAAAAAAAAAAAAAABw")));
    for mut client in [broker.client(), controller(&broker)] {
        let errors = [
            client.call(&add(2, directory, "CONTROLLER").with_cluster_id(foreign.clone())).error_code,
            client.call(&remove(1, directory).with_cluster_id(foreign.clone())).error_code,
        ];
        assert_eq!(errors.map(code), [ErrorCode::InconsistentClusterId; 2]);
        let errors = [
            client.call(&add(2, Uuid::nil(), "CONTROLLER")).error_code,
            client.call(&add(2, directory, "OTHER")).error_code,
            client.call(&remove(1, Uuid::nil())).error_code,
        ];
        assert_eq!(errors.map(code), [ErrorCode::InvalidRequest; 3]);
    }
}

#[test]
fn a_change_that_would_end_the_quorum_is_refused() {
    ringmill_only!();
    let broker = Broker::start();
    let mut client = broker.client();
    let voters = |client: &mut Client| {
        let quorum = client.call(&describe(CLUSTER_METADATA, 0)).topics.remove(0).partitions.remove(0);
        Vec::from_iter(quorum.current_voters.iter().map(|voter| (voter.replica_id.0, voter.replica_directory_id)))
    };
    let before = voters(&mut client);
    let (own, other) = (before[0].1, Uuid::from_u128(7));

    assert_eq!(code(client.call(&add(1, other, "CONTROLLER")).error_code), ErrorCode::DuplicateVoter);
    assert_eq!(code(client.call(&add(2, other, "CONTROLLER")).error_code), ErrorCode::RequestTimedOut);
    assert_eq!(code(client.call(&remove(1, other)).error_code), ErrorCode::VoterNotFound);
    assert!(code(client.call(&remove(1, own)).error_code).is_error());

    assert_eq!(voters(&mut client), before);
    client.new_topic(1, &[]);
}

#[test]
fn the_controller_listener_describes_controllers_and_not_brokers() {
    let broker = Broker::shared();
    let mut client = controller(&broker);
    for version in 1..=*client.versions::<DescribeClusterRequest>().end() {
        let response = client.call_at(version, &DescribeClusterRequest::default().with_endpoint_type(CONTROLLERS));
        let listed = response.brokers.iter().map(|node| (node.broker_id.0, node.port));
        assert_eq!(Vec::from_iter(listed), [(1, broker.controller_address.port().into())]);
        assert_eq!((response.controller_id.0, response.endpoint_type), (1, CONTROLLERS));

        let response = client.call_at(version, &DescribeClusterRequest::default().with_endpoint_type(BROKERS));
        assert_eq!(code(response.error_code), ErrorCode::MismatchedEndpointType);
    }
    assert_eq!(code(client.call_at(0, &DescribeClusterRequest::default()).error_code), ErrorCode::InvalidRequest);
}

#[test]
fn the_controller_listener_closes_on_what_it_does_not_advertise_and_serves_the_next_client() {
    ringmill_only!();
    let broker = Broker::start();
    let advertised = controller(&broker).run(async |connection| connection.advertised().to_vec());
    assert_eq!(Vec::from_iter(advertised.iter().map(|api| api.api_key)), [17, 18, 36, 55, 60, 80, 81]);

    let endless_array = request(ApiKey::DescribeQuorum as i16, 0, &[0, 0xff, 0xff, 0xff, 0xff, 7]);
    let too_long = 1_000_000_i32.to_be_bytes().to_vec();
    for bytes in [encoded(4, &requests::metadata(None)), endless_array, too_long, frame(&[0])] {
        assert_eq!(controller(&broker).exchange_raw(&bytes), None, "{bytes:?}");
    }
    assert_eq!(code(controller(&broker).call(&describe(CLUSTER_METADATA, 0)).error_code), ErrorCode::None);
}
