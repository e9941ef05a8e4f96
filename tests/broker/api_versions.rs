//! What the broker advertises, and what it does with versions that it does not serve.

use ringmill_net::client::requests::{self, text};
use ringmill_wire::messages::{ApiVersionsRequest, MetadataRequest};
use ringmill_wire::{ApiKey, ErrorCode, decode_response};

use crate::harness::frames::request;
use crate::harness::responses::code;
use crate::harness::{Broker, is_kafka};

/// Each of these has tests that go through all of its versions.
const SERVED: [(ApiKey, i16, i16); 35] = [
    (ApiKey::Produce, 0, 13),
    (ApiKey::Fetch, 4, 18),
    (ApiKey::ListOffsets, 1, 10),
    (ApiKey::Metadata, 0, 13),
    (ApiKey::OffsetCommit, 2, 9),
    (ApiKey::OffsetFetch, 1, 9),
    (ApiKey::FindCoordinator, 0, 6),
    (ApiKey::JoinGroup, 0, 9),
    (ApiKey::Heartbeat, 0, 4),
    (ApiKey::LeaveGroup, 0, 5),
    (ApiKey::SyncGroup, 0, 5),
    (ApiKey::DescribeGroups, 0, 6),
    (ApiKey::ListGroups, 0, 5),
    (ApiKey::ApiVersions, 0, 4),
    (ApiKey::CreateTopics, 2, 7),
    (ApiKey::DeleteTopics, 1, 6),
    (ApiKey::DeleteRecords, 0, 2),
    (ApiKey::InitProducerId, 0, 5),
    (ApiKey::OffsetForLeaderEpoch, 2, 4),
    (ApiKey::DescribeConfigs, 1, 4),
    (ApiKey::AlterConfigs, 0, 2),
    (ApiKey::DescribeLogDirs, 1, 4),
    (ApiKey::CreatePartitions, 0, 3),
    (ApiKey::DeleteGroups, 0, 2),
    (ApiKey::IncrementalAlterConfigs, 0, 1),
    (ApiKey::ListPartitionReassignments, 0, 0),
    (ApiKey::OffsetDelete, 0, 0),
    (ApiKey::DescribeQuorum, 0, 2),
    (ApiKey::DescribeCluster, 0, 2),
    (ApiKey::ConsumerGroupHeartbeat, 0, 1),
    (ApiKey::ConsumerGroupDescribe, 0, 1),
    (ApiKey::ListConfigResources, 0, 1),
    (ApiKey::DescribeTopicPartitions, 0, 0),
    (ApiKey::AddRaftVoter, 0, 0),
    (ApiKey::RemoveRaftVoter, 0, 0),
];

fn from_software(name: &str) -> ApiVersionsRequest {
    ApiVersionsRequest::default().with_client_software_name(text(name)).with_client_software_version(text("1.0"))
}

#[test]
fn every_version_lists_the_served_apis() {
    let broker = Broker::shared();
    let mut client = broker.client();
    for version in client.versions::<ApiVersionsRequest>() {
        let response = client.call_at(version, &from_software("tests"));
        assert_eq!(code(response.error_code), ErrorCode::None);
        let mut listed: Vec<_> =
            response.api_keys.iter().map(|api| (api.api_key, api.min_version, api.max_version)).collect();
        listed.sort_unstable();
        let served = SERVED.map(|(key, min, max)| (key as i16, min, max));
        if is_kafka() {
            let covered = |(key, min, max)| listed.iter().any(|api| (api.0, api.1) == (key, min) && api.2 >= max);
            assert!(served.into_iter().all(covered), "{listed:?}");
        } else {
            assert_eq!(listed, served, "v{version}");
        }
    }
}

#[test]
fn version_99_is_refused_in_the_v0_layout_and_the_connection_stays_open() {
    let broker = Broker::shared();
    let mut client = broker.client();

    let frame = client.exchange_raw(&request(ApiKey::ApiVersions as i16, 99, b"\0anything")).unwrap();
    assert_eq!(frame.len(), 4 + 2 + 4 + 6);
    let (_, response) = decode_response::<ApiVersionsRequest>(frame, 0).unwrap();
    assert_eq!(code(response.error_code), ErrorCode::UnsupportedVersion);
    let own = &response.api_keys[0];
    assert_eq!((own.api_key, own.min_version, own.max_version), (18, 0, if is_kafka() { 5 } else { 4 }));

    assert_eq!(code(client.call_at(3, &from_software("tests")).error_code), ErrorCode::None);
}

#[test]
fn a_malformed_software_name_is_an_invalid_request() {
    let broker = Broker::shared();
    let mut client = broker.client();
    for version in 3..=*client.versions::<ApiVersionsRequest>().end() {
        for name in ["", "-leading", "with space", "trailing."] {
            let response = client.call_at(version, &from_software(name));
            assert_eq!(code(response.error_code), ErrorCode::InvalidRequest, "v{version} {name:?}");
        }
    }
}

#[test]
fn produce_below_v3_is_advertised_but_closes_the_connection() {
    let broker = Broker::shared();
    let acks_timeout_and_no_topics = [0, 1, 0, 0, 1, 0, 0, 0, 0, 0];
    for version in 0..=2 {
        let frame = request(ApiKey::Produce as i16, version, &acks_timeout_and_no_topics);
        assert_eq!(broker.client().exchange_raw(&frame), None, "v{version}");
    }
}

#[test]
fn a_version_outside_the_advertised_range_closes_the_connection() {
    let broker = Broker::shared();
    let advertised = broker.client().run(async |connection| connection.advertised().to_vec());
    let served = |key| SERVED.iter().any(|api| api.0 as i16 == key && api.0 != ApiKey::ApiVersions);
    for api in advertised.iter().filter(|api| served(api.api_key)) {
        for version in [api.min_version - 1, api.max_version + 1] {
            let reply = broker.client().exchange_raw(&request(api.api_key, version, &[0; 64]));
            assert_eq!(reply, None, "key {} v{version}", api.api_key);
        }
    }
}

#[test]
fn a_request_needs_no_api_versions_before_it() {
    let broker = Broker::shared();
    let mut client = broker.silent_client();
    assert_eq!(client.call_at(4, &requests::metadata(Some(&[]))).brokers.len(), 1);
}

#[test]
fn bytes_after_a_request_are_ignored() {
    let broker = Broker::shared();
    // The header's tagged fields, and then what librdkafka sends to ask for all topics.
    let frame = request(ApiKey::Metadata as i16, 13, &[0, 0, 0, 0, 0, 1, 0, 0]);
    let (_, response) = decode_response::<MetadataRequest>(broker.client().exchange_raw(&frame).unwrap(), 13).unwrap();
    assert_eq!(response.brokers.len(), 1);
}
