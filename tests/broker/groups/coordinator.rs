//! FindCoordinator, and the topic behind it.

use ringmill_net::client::requests::text;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::describe_configs_request::DescribeConfigsResource;
use ringmill_wire::messages::{DescribeConfigsRequest, FindCoordinatorRequest, GroupId};

use super::group::Group;
use super::{OFFSETS_TOPIC, SETTINGS, shared_broker};
use crate::harness::batches::batch;
use crate::harness::responses::code;
use crate::harness::{Broker, Client, eventually};
use crate::logs::delete_records::delete_records;

const TRANSACTION: i8 = 1;
const TOPIC_RESOURCE: i8 = 2;

/// The error, node id, host and port.
fn find(client: &mut Client, version: i16, key_type: i8) -> (ErrorCode, i32, String, i32) {
    let request = FindCoordinatorRequest::default().with_key_type(key_type);
    if version < 4 {
        let found = client.call_at(version, &request.with_key(text("a")));
        return (code(found.error_code), found.node_id.0, found.host.to_string(), found.port);
    }
    let all = client.call_at(version, &request.with_coordinator_keys(vec![text("a"), text("b")])).coordinators;
    let [found, other] = all.try_into().unwrap();
    assert_eq!((&*found.key, other), ("a", found.clone().with_key(text("b"))));
    (code(found.error_code), found.node_id.0, found.host.to_string(), found.port)
}

#[test]
fn a_lone_broker_names_itself_at_every_version() {
    let broker = shared_broker();
    let mut client = Group::new(&broker).client;
    for version in client.versions::<FindCoordinatorRequest>() {
        let itself = (ErrorCode::None, 1, broker.address.ip().to_string(), broker.address.port().into());
        assert_eq!(find(&mut client, version, 0), itself, "v{version}");
    }
}

#[test]
fn it_coordinates_transactions_too() {
    let broker = shared_broker();
    let mut client = broker.client();
    eventually("there is a coordinator", || find(&mut client, 3, TRANSACTION).0 == ErrorCode::None);
    for version in client.versions::<FindCoordinatorRequest>().skip(1) {
        let itself = (ErrorCode::None, 1, broker.address.ip().to_string(), broker.address.port().into());
        assert_eq!(find(&mut client, version, TRANSACTION), itself, "v{version}");
    }
}

#[test]
fn the_offsets_topic_is_made_on_demand_internal_and_compacted() {
    let mut broker = Broker::stopped();
    broker.set_all(SETTINGS).set("auto.create.topics.enable", false).boot();
    let mut client = broker.client();
    client.settle();
    assert!(!client.has_topic(OFFSETS_TOPIC));

    eventually("there is a coordinator", || find(&mut client, 3, 0).0 == ErrorCode::None);
    let topic = client.describe(OFFSETS_TOPIC);
    assert_eq!((topic.is_internal, topic.partitions.len()), (true, 3));
    let resource = DescribeConfigsResource::default()
        .with_configuration_keys(None)
        .with_resource_type(TOPIC_RESOURCE)
        .with_resource_name(text(OFFSETS_TOPIC));
    let configs =
        client.call(&DescribeConfigsRequest::default().with_resources(vec![resource])).results.remove(0).configs;
    let value = |key| configs.iter().find(|config| &*config.name == key).unwrap().value.as_deref().unwrap();
    let values = ["cleanup.policy", "compression.type", "segment.bytes"].map(value);
    assert_eq!(values, ["compact", "producer", "104857600"]);
}

#[test]
fn clients_can_neither_write_nor_trim_the_offsets_topic() {
    let broker = shared_broker();
    let mut client = Group::new(&broker).client;
    let topic = client.run(async |connection| connection.topic(OFFSETS_TOPIC).await).unwrap();
    assert_eq!(client.try_produce(&topic, 0, batch(&["forged"])), Err(ErrorCode::InvalidTopicException));
    assert_eq!(delete_records(&mut client, &topic, 0, 0), Err(ErrorCode::InvalidTopicException));
}

#[test]
fn a_commit_is_a_record_in_the_partition_that_javas_hash_of_the_group_id_picks() {
    let broker = shared_broker();
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(1, &[]);
    let offsets_topic = group.client.run(async |connection| connection.topic(OFFSETS_TOPIC).await).unwrap();
    // The hashes are 97, 98, the most negative number, and -1,906,497,762.
    for (id, partition) in [("a", 1), ("b", 2), ("polygenelubricants", 0), ("my-group", 0)] {
        group.id = GroupId(text(id));
        group.reconnect(&broker);
        group.commit(&topic, &[(0, 5)]);
        let string = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
        let key = [vec![0, 1], string(id), string(&topic.name), vec![0; 4]].concat();
        let records = group.client.read(&offsets_topic, partition);
        let record = records.iter().find(|record| record.key.as_ref() == Some(&key)).expect(id);
        assert_eq!(record.value.as_ref().unwrap()[2..10], 5_i64.to_be_bytes());
    }
}
