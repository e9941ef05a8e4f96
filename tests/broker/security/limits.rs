//! Quotas, limits on connections, and the HTTP listener's credentials.

use std::time::{Duration, Instant};

use ringmill_net::client::{Topic, requests};
use ringmill_wire::Offset;
use ringmill_wire::messages::AlterClientQuotasRequest;
use ringmill_wire::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};

use crate::harness::batches::sized;
use crate::harness::{Broker, Client, eventually, ringmill_only};

/// Sets a quota for every client id or every address, or removes it.
fn set_default(admin: &mut Client, entity: &str, key: &str, value: Option<f64>) {
    let entity = EntityData::default().with_entity_type(requests::text(entity)).with_entity_name(None);
    let change = OpData::default().with_key(requests::text(key)).with_value(value.unwrap_or(0.0));
    let entry = EntryData::default().with_entity(vec![entity]).with_ops(vec![change.with_remove(value.is_none())]);
    assert_eq!(admin.call(&AlterClientQuotasRequest::default().with_entries(vec![entry])).entries[0].error_code, 0);
}

fn produce(client: &mut Client, topic: &Topic, bytes: usize) -> i32 {
    let response = client.call(&requests::produce(topic, [(0, sized(bytes))]));
    assert_eq!(response.responses[0].partition_responses[0].error_code, 0);
    response.throttle_time_ms
}

#[test]
fn connections_on_all_shards_share_a_quota_and_wait_until_it_is_paid_or_lifted() {
    ringmill_only!();
    let broker = Broker::start();
    let [mut admin, mut first, mut second] = [(); 3].map(|()| broker.client());
    let topic = admin.new_topic(1, &[]);
    assert_eq!(produce(&mut first, &topic, 500_000), 0);

    set_default(&mut admin, "client-id", "producer_byte_rate", Some(1000.0));
    assert!((400_000..=500_000).contains(&produce(&mut first, &topic, 500_000)));
    assert!(produce(&mut second, &topic, 1) >= 400_000);
    let held = first.park(&requests::metadata(None));
    assert_eq!(admin.call(&requests::fetch(&topic, [(0, Offset(0))])).throttle_time_ms, 0);

    set_default(&mut admin, "client-id", "producer_byte_rate", None);
    assert_eq!(first.receive(held).topics.len(), 1);
    assert_eq!(produce(&mut second, &topic, 500_000), 0);
}

#[test]
fn a_consumer_that_ignores_its_throttle_time_is_held_to_it() {
    ringmill_only!();
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    produce(&mut client, &topic, 130_000);
    set_default(&mut client, "client-id", "consumer_byte_rate", Some(100_000.0));

    let (began, fetch) = (Instant::now(), requests::fetch(&topic, [(0, Offset(0))]));
    let response = client.call(&fetch);
    assert!(response.responses[0].partitions[0].records.as_ref().unwrap().len() > 130_000);
    assert!((290..=310).contains(&response.throttle_time_ms), "{}", response.throttle_time_ms);
    assert!(client.has_topic(&topic.name));
    assert!(began.elapsed() >= Duration::from_millis(290));

    set_default(&mut client, "client-id", "consumer_byte_rate", Some(100.0));
    let lengths = [(); 3].map(|()| broker.client().fetch(&topic, 0, 0).len());
    assert_eq!(lengths[1..], [0, 0], "a new connection takes nothing of an overdrawn quota");
}

#[test]
fn an_address_gets_no_more_connections_than_its_limit() {
    ringmill_only!();
    let broker =
        Broker::start_with(&[("max.connections.per.ip", "0"), ("max.connections.per.ip.overrides", "localhost:2")]);
    let [first, _second] = [(); 2].map(|()| broker.client());
    assert!(Client::try_open(broker.address).is_err());
    eventually("the limit is logged", || broker.logged(&["has 2 open", "max.connections.per.ip"]));
    drop(first);
    eventually("its place is free", || Client::try_open(broker.address).is_ok());
}

#[test]
fn an_address_that_connects_faster_than_its_quota_is_turned_away() {
    ringmill_only!();
    let broker = Broker::start();
    let mut admin = broker.client();
    set_default(&mut admin, "ip", "connection_creation_rate", Some(1.0));
    eventually("one is refused", || {
        drop(broker.socket());
        broker.logged(&["over its connection_creation_rate of 1"])
    });
    set_default(&mut admin, "ip", "connection_creation_rate", None);
    assert!(Client::try_open(broker.address).is_ok());
}

#[test]
fn with_credentials_http_answers_only_those_who_show_them() {
    ringmill_only!();
    let broker = Broker::start_with(&[("ringmill.http.credentials", "watcher:s3:cret")]);
    let statuses = [None, Some("watcher:s3"), Some("watcher:s3:cret")].map(|it| broker.http_status_as("/ready", it));
    assert_eq!(statuses, [401, 401, 200]);
    assert_eq!(broker.http_status_as("/nothing", None), 401);
    assert!(!broker.log().contains("s3:cret"));
}
