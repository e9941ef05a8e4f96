//! What the broker advertises, and what it does with versions that it does not serve.

use ringmill_net::client::requests::{self, text};
use ringmill_wire::messages::{ApiVersionsRequest, MetadataRequest};
use ringmill_wire::{ApiKey, ErrorCode, decode_response};

use crate::harness::frames::request;
use crate::harness::responses::code;
use crate::harness::{Broker, is_kafka};

const PAGE: &str = include_str!("../../docs/compatibility.md");

/// The table of APIs in the documentation, as keys with their oldest and newest advertised versions.
fn documented() -> Vec<(i16, i16, i16)> {
    let key_of = |name| {
        let key = ApiKey::iter().find(|key| format!("{key:?}") == name);
        key.unwrap_or_else(|| panic!("no API is called {name}")) as i16
    };
    let rows = PAGE.lines().skip_while(|line| !line.starts_with("| API |")).skip(2);
    let mut apis = Vec::new();
    for row in rows.take_while(|line| line.starts_with('|')) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let (min, max) = cells[2].split_once(" to ").unwrap_or((cells[2], cells[2]));
        apis.extend(cells[1].split(", ").map(|name| (key_of(name), min.parse().unwrap(), max.parse().unwrap())));
    }
    apis.sort_unstable();
    apis
}

fn from_software(name: &str) -> ApiVersionsRequest {
    ApiVersionsRequest::default().with_client_software_name(text(name)).with_client_software_version(text("1.0"))
}

#[test]
fn every_version_lists_the_documented_apis() {
    let broker = Broker::shared();
    let mut client = broker.client();
    for version in client.versions::<ApiVersionsRequest>() {
        let response = client.call_at(version, &from_software("tests"));
        assert_eq!(code(response.error_code), ErrorCode::None);
        let mut listed: Vec<_> =
            response.api_keys.iter().map(|api| (api.api_key, api.min_version, api.max_version)).collect();
        listed.sort_unstable();
        let served = documented();
        if is_kafka() {
            let covered = |(key, min, max)| listed.iter().any(|api| (api.0, api.1) == (key, min) && api.2 >= max);
            assert!(served.into_iter().all(covered), "{listed:?}");
        } else {
            assert_eq!(listed, served, "v{version} disagrees with docs/compatibility.md");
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
    let documented = documented();
    let served = |key| key != ApiKey::ApiVersions as i16 && documented.iter().any(|api| api.0 == key);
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
