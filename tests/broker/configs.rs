//! DescribeConfigs, AlterConfigs, IncrementalAlterConfigs and ListConfigResources.

use ringmill_net::client::Topic;
use ringmill_net::client::requests::{self, text};
use ringmill_wire::ErrorCode::{self, InvalidConfig, InvalidRequest};
use ringmill_wire::batch::Codec;
use ringmill_wire::messages::describe_configs_request::DescribeConfigsResource;
use ringmill_wire::messages::describe_configs_response::{DescribeConfigsResourceResult, DescribeConfigsResult};
use ringmill_wire::messages::{
    AlterConfigsRequest, DescribeConfigsRequest, IncrementalAlterConfigsRequest, ListConfigResourcesRequest,
    alter_configs_request as replacing, incremental_alter_configs_request as incremental,
};

use crate::harness::batches::{batch, headers, sized};
use crate::harness::responses::{code, outcomes};
use crate::harness::{Broker, Client, eventually, files, fresh_name, is_kafka, ringmill_only};

/// A resource's type and name.
type Resource<'a> = (i8, &'a str);
/// An operation, a key and a value.
type Change<'a> = (i8, &'a str, Option<&'a str>);

const TOPIC: i8 = 2;
const NODE: Resource = (4, "1");
const CLUSTER: Resource = (4, "");
const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;
const ONE_DAY: &[(&str, &str)] = &[("log.retention.ms", "86400000")];

fn describing((kind, name): Resource, keys: &[&str]) -> DescribeConfigsRequest {
    let resource = DescribeConfigsResource::default().with_resource_type(kind).with_resource_name(text(name));
    let keys = keys.iter().copied().map(text).collect();
    DescribeConfigsRequest::default().with_resources(vec![resource.with_configuration_keys(Some(keys))])
}

fn describe(client: &mut Client, resource: Resource, keys: &[&str]) -> DescribeConfigsResult {
    client.call(&describing(resource, keys).with_include_synonyms(true)).results.remove(0)
}

/// `value/source`, then each synonym as `name=value/source`.
fn show(entry: &DescribeConfigsResourceResult) -> String {
    let synonyms = entry.synonyms.iter();
    let synonyms =
        synonyms.map(|one| format!(" {}={}/{}", one.name, one.value.as_deref().unwrap_or("null"), one.source));
    format!("{}/{}{}", entry.value.as_deref().unwrap_or("null"), entry.config_source, synonyms.collect::<String>())
}

/// Kafka may answer a change before it shows it. Ringmill may not.
#[track_caller]
fn assert_listed(client: &mut Client, resource: Resource, key: &str, start: &str) {
    let mut listed = || describe(client, resource, &[key]).configs.first().map(show).unwrap_or_default();
    if is_kafka() {
        eventually(start, || listed().starts_with(start));
    }
    let listed = listed();
    assert!(listed.starts_with(start), "{key} is listed as {listed:?}");
}

fn altering(resources: &[(Resource, &[Change])]) -> IncrementalAlterConfigsRequest {
    let config = |(operation, key, value): &Change| {
        let config = incremental::AlterableConfig::default().with_name(text(key));
        config.with_config_operation(*operation).with_value(value.map(text))
    };
    let resource = |((kind, name), changes): &(Resource, &[Change])| {
        let resource = incremental::AlterConfigsResource::default().with_resource_type(*kind);
        resource.with_resource_name(text(name)).with_configs(changes.iter().map(config).collect())
    };
    IncrementalAlterConfigsRequest::default().with_resources(resources.iter().map(resource).collect())
}

fn replacing((kind, name): Resource, key: &str, value: &str) -> AlterConfigsRequest {
    let config = replacing::AlterableConfig::default().with_name(text(key)).with_value(Some(text(value)));
    let resource = replacing::AlterConfigsResource::default().with_resource_type(kind).with_resource_name(text(name));
    AlterConfigsRequest::default().with_resources(vec![resource.with_configs(vec![config])])
}

fn codes(client: &mut Client, request: &IncrementalAlterConfigsRequest) -> Vec<ErrorCode> {
    client.call(request).responses.iter().map(|response| code(response.error_code)).collect()
}

#[track_caller]
fn alter(client: &mut Client, resource: Resource, change: Change) {
    assert_eq!(codes(client, &altering(&[(resource, &[change])])), [ErrorCode::None], "{change:?}");
}

#[track_caller]
fn set(client: &mut Client, resource: Resource, key: &str, value: &str) {
    alter(client, resource, (SET, key, Some(value)));
    assert_listed(client, resource, key, &format!("{value}/"));
}

#[test]
fn a_topic_with_no_configs_has_no_override_to_show() {
    let broker = Broker::shared_with(ONE_DAY);
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    let topic = (TOPIC, &*topic.name);
    let entries = describe(&mut client, topic, &[]).configs;
    assert!(entries.iter().all(|entry| entry.config_source != 1 && !entry.read_only && !entry.is_sensitive));
    assert_listed(&mut client, topic, "cleanup.policy", "delete/5");
    assert_listed(&mut client, topic, "retention.ms", "86400000/4");
    assert_listed(&mut client, topic, "min.insync.replicas", "1/3 min.insync.replicas=1/3 min.insync.replicas=1/5");
}

#[test]
fn every_version_lists_every_key_with_synonyms_and_documentation_only_on_request() {
    let broker = Broker::shared_with(ONE_DAY);
    let mut client = broker.client();
    let topic = client.new_topic(1, &[("retention.ms", "3600000")]);
    for version in client.versions::<DescribeConfigsRequest>() {
        let mut plain = describing((TOPIC, &topic.name), &[]);
        let full = plain.clone().with_include_synonyms(true).with_include_documentation(version >= 3);
        let entries = client.call_at(version, &full).results.remove(0).configs;
        let entry = |name| entries.iter().find(|entry| &*entry.name == name).unwrap();
        let retention = "3600000/1 retention.ms=3600000/1 log.retention.ms=86400000/4 log.retention.hours=168/5";
        assert_eq!((entries.len(), show(entry("retention.ms")).as_str()), (37, retention));
        assert_eq!(show(entry("cleanup.policy")), "delete/5 log.cleanup.policy=delete/5");
        if version >= 3 {
            assert_eq!((entry("retention.ms").config_type, entry("cleanup.policy").config_type), (5, 7));
            assert!(entries.iter().all(|entry| entry.documentation.as_ref().is_some_and(|text| !text.is_empty())));
        }

        plain.resources[0].configuration_keys = None;
        let entries = client.call_at(version, &plain).results.remove(0).configs;
        assert_eq!(entries.len(), 37);
        assert!(
            entries.iter().all(|entry| entry.synonyms.is_empty() && (version < 3 || entry.documentation.is_none()))
        );
    }
}

#[test]
fn a_new_topic_is_listed_as_it_is_described() {
    let broker = Broker::shared_with(ONE_DAY);
    let (mut client, name) = (broker.client(), fresh_name());
    let created =
        client.call_at(7, &requests::create_topic(&name, 2, 1, &[("retention.ms", "3600000")])).topics.remove(0);
    assert_eq!((created.num_partitions, created.replication_factor), (2, 1));
    assert_listed(&mut client, (TOPIC, &name), "retention.ms", "3600000/1");

    let described = describe(&mut client, (TOPIC, &name), &[]).configs;
    let mut described: Vec<_> = described.into_iter().map(|one| (one.name, one.value, one.config_source)).collect();
    described.sort();
    let created = created.configs.unwrap().into_iter().map(|one| (one.name, one.value, one.config_source));
    assert_eq!(created.collect::<Vec<_>>(), described);
}

#[test]
fn every_version_of_an_incremental_change_keeps_the_other_keys() {
    let broker = Broker::shared_with(ONE_DAY);
    let mut client = broker.client();
    for version in client.versions::<IncrementalAlterConfigsRequest>() {
        let topic = client.new_topic(1, &[("retention.ms", "5000"), ("flush.ms", "7")]);
        let topic = (TOPIC, &*topic.name);
        let changes = [
            (SET, "delete.retention.ms", Some("1")),
            (DELETE, "retention.ms", None),
            (APPEND, "cleanup.policy", Some("compact")),
        ];
        assert_eq!(client.call_at(version, &altering(&[(topic, &changes)])).responses[0].error_code, 0);
        assert_listed(&mut client, topic, "delete.retention.ms", "1/1");
        assert_listed(&mut client, topic, "retention.ms", "86400000/4");
        assert_listed(&mut client, topic, "cleanup.policy", "delete,compact/1");
        assert_listed(&mut client, topic, "flush.ms", "7/1");

        alter(&mut client, topic, (SUBTRACT, "cleanup.policy", Some("delete")));
        assert_listed(&mut client, topic, "cleanup.policy", "compact/1");
    }
}

#[test]
fn every_version_of_alter_configs_replaces_the_other_keys() {
    let broker = Broker::shared_with(ONE_DAY);
    let mut client = broker.client();
    for version in client.versions::<AlterConfigsRequest>() {
        let topic = client.new_topic(1, &[("retention.ms", "5000")]);
        let topic = (TOPIC, &*topic.name);
        let refused = client.call_at(version, &replacing(topic, "no.such.key", "1"));
        assert_eq!(code(refused.responses[0].error_code), InvalidConfig);
        assert_listed(&mut client, topic, "retention.ms", "5000/1");

        assert_eq!(client.call_at(version, &replacing(topic, "flush.ms", "7")).responses[0].error_code, 0);
        assert_listed(&mut client, topic, "flush.ms", "7/1");
        assert_listed(&mut client, topic, "retention.ms", "86400000/4");
    }
}

#[test]
fn a_bad_change_gets_kafkas_error_and_takes_the_good_one_beside_it_along() {
    let broker = Broker::shared_with(ONE_DAY);
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    let topic = (TOPIC, &*topic.name);
    let before = [topic, NODE, CLUSTER].map(|resource| describe(&mut client, resource, &[]));
    for (resource, bad, error, message) in [
        (topic, (SET, "no.such.key", Some("1")), InvalidConfig, "Unknown topic config name: no.such.key"),
        (topic, (SET, "flush.ms", Some("x")), InvalidConfig, "Invalid value x for configuration flush.ms"),
        (topic, (SET, "remote.storage.enable", Some("true")), InvalidConfig, "Tiered Storage functionality"),
        (topic, (APPEND, "flush.ms", Some("1")), InvalidConfig, "Can't APPEND to key flush.ms"),
        (topic, (SET, "flush.ms", None), InvalidRequest, "Null value not supported for : flush.ms"),
        (topic, (DELETE, "retention.ms", None), InvalidRequest, "Error due to duplicate config keys"),
        ((TOPIC, "absent"), (DELETE, "flush.ms", None), ErrorCode::UnknownTopicOrPartition, "The topic 'absent'"),
        ((TOPIC, ""), (DELETE, "flush.ms", None), InvalidRequest, "Default topic resources"),
        (NODE, (SET, "log.dirs", Some("/x")), InvalidRequest, "Cannot update these configs dynamically: [log.dirs]"),
        (NODE, (SET, "log.segment.bytes", Some("5")), InvalidRequest, "Invalid value 5"),
        (NODE, (SET, "min.insync.replicas", Some("1")), InvalidConfig, "Broker-level min.insync.replicas"),
        (NODE, (7, "log.roll.ms", Some("5")), InvalidRequest, "Unknown operations type 7"),
        (CLUSTER, (SET, "sasl.jaas.config", Some("x")), InvalidRequest, "Cannot update these configs at default"),
        ((4, "2"), (DELETE, "log.roll.ms", None), InvalidRequest, "Unexpected broker id, expected 1, but received 2"),
        ((3, "x"), (DELETE, "a", None), InvalidRequest, "Unknown resource type 3"),
    ] {
        let good = (SET, if resource.0 == TOPIC { "retention.ms" } else { "log.retention.ms" }, Some("5000"));
        let answer = client.call(&altering(&[(resource, &[good, bad])])).responses.remove(0);
        let said = answer.error_message.unwrap_or_default();
        assert!(code(answer.error_code) == error && said.starts_with(message), "{bad:?}: {} {said}", answer.error_code);
    }
    assert_eq!([topic, NODE, CLUSTER].map(|resource| describe(&mut client, resource, &[])), before);

    let created = client.call(&requests::create_topic(&fresh_name(), 1, 1, &[("no.such.key", "1")]));
    assert_eq!(code(created.topics[0].error_code), InvalidConfig);
}

#[test]
fn each_resource_fares_by_itself_and_a_dry_run_changes_none() {
    let broker = Broker::shared_with(ONE_DAY);
    let mut client = broker.client();
    let topics = [(); 3].map(|()| client.new_topic(1, &[]));
    let [twice, bad, good] = [0, 1, 2].map(|index| (TOPIC, &*topics[index].name));
    let change: &[Change] = &[(SET, "retention.ms", Some("5000"))];
    let request = altering(&[(twice, change), (bad, &[(SET, "a", Some("b"))]), (twice, change), (good, change)]);
    let expected = [InvalidRequest, InvalidConfig, InvalidRequest, ErrorCode::None];

    assert_eq!(codes(&mut client, &request.clone().with_validate_only(true)), expected);
    assert_listed(&mut client, good, "retention.ms", "86400000/4");
    assert_eq!(codes(&mut client, &request), expected);
    assert_listed(&mut client, good, "retention.ms", "5000/1");
    assert_listed(&mut client, twice, "retention.ms", "86400000/4");
}

#[test]
fn each_kind_of_resource_is_described_or_refused() {
    let broker = Broker::shared_with(ONE_DAY);
    let mut client = broker.client();
    assert_eq!(
        describe(&mut client, CLUSTER, &[]).configs.iter().map(show).collect::<Vec<_>>(),
        ["1/3 min.insync.replicas=1/3"]
    );
    assert_listed(
        &mut client,
        NODE,
        "log.retention.ms",
        "86400000/4 log.retention.ms=86400000/4 log.retention.hours=168/5",
    );
    assert_listed(&mut client, (32, "group"), "consumer.assignment.interval.ms", "1000/5");
    assert_listed(&mut client, (16, "subscription"), "interval.ms", "300000/5");
    assert_eq!(describe(&mut client, (8, "1"), &["root"]).configs[0].config_source, 6);
    for (key, flags) in
        [("log.dirs", (true, false)), ("log.roll.ms", (false, false)), ("ssl.key.password", (false, true))]
    {
        let entry = describe(&mut client, NODE, &[key, "no.such.key"]).configs.pop().unwrap();
        assert_eq!((entry.read_only, entry.is_sensitive), flags, "{key}");
    }
    let absent =
        [((TOPIC, "absent"), ErrorCode::UnknownTopicOrPartition), ((TOPIC, "a/b"), ErrorCode::InvalidTopicException)];
    let invalid =
        [(4, "2"), (4, "x"), (8, ""), (16, ""), (32, ""), (3, "x")].map(|resource| (resource, InvalidRequest));
    for (resource, error) in absent.into_iter().chain(invalid) {
        let result = describe(&mut client, resource, &[]);
        assert_eq!((code(result.error_code), result.configs.len()), (error, 0), "{resource:?}");
    }
}

#[test]
fn config_resources_are_listed_by_type() {
    let broker = Broker::shared_with(ONE_DAY);
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    let mut list = |version, types: &[i8]| {
        let answer =
            client.call_at(version, &ListConfigResourcesRequest::default().with_resource_types(types.to_vec()));
        let listed = answer.config_resources.iter().map(|one| format!("{} {}", one.resource_type, one.resource_name));
        (code(answer.error_code), listed.collect::<Vec<_>>())
    };
    assert_eq!(list(0, &[]), (ErrorCode::None, vec![]));
    assert_eq!(list(1, &[4, 8, 16, 32]).1, ["8 1", "4 1"]);
    assert!([format!("2 {}", topic.name), "4 1".to_owned()].iter().all(|one| list(1, &[]).1.contains(one)));
    assert_eq!(list(1, &[2, 3]), (ErrorCode::UnsupportedVersion, vec![]));
}

#[test]
fn a_group_keeps_its_own_configs_across_a_restart_until_they_are_deleted() {
    const GROUP: Resource = (32, "readers");
    const KEY: &str = "consumer.session.timeout.ms";
    let mut broker = Broker::start();
    set(&mut broker.client(), GROUP, KEY, "50000");
    assert_eq!(codes(&mut broker.client(), &altering(&[(GROUP, &[(SET, KEY, Some("60001"))])])), [InvalidConfig]);
    broker.kill();
    broker.boot();

    let (mut client, list) =
        (broker.client(), ListConfigResourcesRequest::default().with_resource_types(vec![GROUP.0]));
    assert_listed(&mut client, GROUP, KEY, "50000/8");
    assert_eq!(client.call(&list).config_resources[0].resource_name.as_str(), GROUP.1);
    alter(&mut client, GROUP, (DELETE, KEY, None));
    assert_listed(&mut client, GROUP, KEY, "45000/5");
    assert_eq!(client.call(&list).config_resources, []);
}

#[test]
fn a_change_to_a_topic_holds_for_the_next_write_on_every_connection() {
    ringmill_only!();
    let broker = Broker::start();
    let mut clients = [(); 4].map(|()| broker.client());
    let topic = clients[0].new_topic(4, &[]);
    let resource = (TOPIC, &*topic.name);

    set(&mut clients[0], resource, "max.message.bytes", "500");
    set(&mut clients[0], resource, "compression.type", "zstd");
    set(&mut clients[0], resource, "internal.segment.bytes", "100");
    for (client, partition) in clients.iter_mut().zip(0..) {
        assert_eq!(client.try_produce(&topic, partition, sized(1000)), Err(ErrorCode::MessageTooLarge));
        assert_eq!([(); 2].map(|()| client.produce(&topic, partition, batch(&["a"]))), [0, 1]);
        assert_eq!(headers(&client.fetch(&topic, partition, 0))[0].codec().unwrap(), Codec::Zstd);
        assert_eq!(files::base_offsets(&broker.partition_directory(&topic, partition)), [0, 1]);
    }
}

#[test]
fn no_write_is_left_waiting_when_flushing_is_switched_under_it() {
    let broker = Broker::shared_with(ONE_DAY);
    let (mut admin, mut producer) = (broker.client(), broker.client());
    let topic = admin.new_topic(1, &[]);
    let switches = [("flush.messages", "1"), ("flush.messages", "1000"), ("flush.ms", "1"), ("flush.messages", "3")];
    let mut next = 0;
    for (key, value) in switches.into_iter().cycle().take(12) {
        let pending = [(); 5].map(|()| producer.send(&requests::produce(&topic, [(0, batch(&["a"]))])));
        set(&mut admin, (TOPIC, &topic.name), key, value);
        for pending in pending {
            assert_eq!(outcomes(producer.receive(pending)), [Ok(next)]);
            next += 1;
        }
        assert_eq!(admin.end_offset(&topic, 0), next);
    }
}

#[test]
fn broker_configs_reach_the_topics_that_inherit_them_and_survive_a_kill() {
    let mut broker = Broker::start();
    let mut client = broker.client();
    let (inheriting, own) = (client.new_topic(1, &[]), client.new_topic(1, &[]));
    let assert_limit = |client: &mut Client, topic: &Topic, listed: &str, limit: usize| {
        assert_listed(client, (TOPIC, &topic.name), "max.message.bytes", listed);
        assert_eq!(client.try_produce(topic, 0, sized(limit)), Err(ErrorCode::MessageTooLarge));
        client.produce(topic, 0, sized(limit - 200));
    };
    set(&mut client, (TOPIC, &own.name), "max.message.bytes", "9000");
    set(&mut client, CLUSTER, "message.max.bytes", "5000");
    assert_limit(&mut client, &inheriting, "5000/3", 5000);
    set(&mut client, NODE, "message.max.bytes", "7000");
    set(&mut client, NODE, "leader.replication.throttled.rate", "10");
    alter(&mut client, NODE, (SET, "listener.name.other.ssl.key.password", Some("hunter2")));
    assert_limit(&mut client, &inheriting, "7000/2 message.max.bytes=7000/2 message.max.bytes=5000/3", 7000);

    broker.kill();
    broker.boot();
    let mut client = broker.client();
    client.wait_until_served(&inheriting, 1);
    client.wait_until_served(&own, 1);
    assert_limit(&mut client, &inheriting, "7000/2", 7000);
    assert_limit(&mut client, &own, "9000/1", 9000);
    assert_listed(&mut client, NODE, "leader.replication.throttled.rate", "10/2");
    assert_listed(&mut client, NODE, "listener.name.other.ssl.key.password", "null/2");
    assert!(!format!("{:?} {}", describe(&mut client, NODE, &[]), broker.log()).contains("hunter2"));

    alter(&mut client, NODE, (DELETE, "message.max.bytes", None));
    assert_limit(&mut client, &inheriting, "5000/3", 5000);
}

#[test]
fn max_connections_is_raised_without_a_restart() {
    ringmill_only!();
    let broker = Broker::start_with(&[("max.connections", "1")]);
    let mut first = broker.client();
    eventually("the limit is reached", || broker.logged(&["new connections have to wait"]));
    set(&mut first, CLUSTER, "max.connections", "2");
    assert_listed(&mut broker.client(), NODE, "max.connections", "2/3");
}

#[test]
fn max_connections_spares_a_listener_of_the_brokers_own() {
    ringmill_only!();
    let mut broker = Broker::stopped();
    let (own, public, controller) = (broker.address, Broker::free_address(), broker.controller_address);
    broker.set("listeners", format!("PLAINTEXT://{own},PUBLIC://{public},CONTROLLER://{controller}"));
    broker.set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,PUBLIC:PLAINTEXT,CONTROLLER:PLAINTEXT");
    broker.set("max.connections", 1).boot();
    let _first = std::net::TcpStream::connect(public).unwrap();
    eventually("the limit is reached", || broker.logged(&["new connections have to wait"]));
    for mut client in [broker.client(), broker.client()] {
        assert_listed(&mut client, NODE, "max.connections", "1/4");
    }
}

#[test]
fn what_could_not_take_effect_is_refused() {
    ringmill_only!();
    let broker = Broker::start();
    let request = altering(&[
        (CLUSTER, &[(SET, "no.such.key", Some("1"))]),
        (NODE, &[(SET, "listeners", Some("PLAINTEXT://127.0.0.1:0"))]),
        ((8, "1"), &[(SET, "root", Some("DEBUG"))]),
        ((16, "subscription"), &[(SET, "metrics", Some("*"))]),
    ]);
    let expected = [InvalidConfig, InvalidRequest, InvalidConfig, InvalidConfig];
    assert_eq!(codes(&mut broker.client(), &request), expected);
}

#[test]
fn a_short_request_cannot_ask_for_an_endless_answer() {
    ringmill_only!();
    let broker = Broker::start();
    let mut request = describing(NODE, &[]).with_include_synonyms(true);
    request.resources = vec![request.resources[0].clone(); 2_000];
    let results = broker.client().call(&request).results;
    assert_eq!((results[0].error_code, code(results[1_999].error_code)), (0, ErrorCode::PolicyViolation));
}
