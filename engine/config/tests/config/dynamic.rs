//! Configs that clients set. The codes, messages and listings expected here are those of Kafka 4.4.0.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ringmill_config::BrokerScope::{Broker, Cluster};
use ringmill_config::ConfigOperation::{Append, Delete, Set, Subtract};
use ringmill_config::{
    BrokerConfig, ConfigEdit, ConfigOperation, Status, TopicConfig, UpdateMode, alter_broker_configs,
    alter_group_configs, alter_topic_configs, broker_keys, describe_broker, describe_cluster_defaults, describe_group,
    describe_topic,
};
use ringmill_wire::ErrorCode::{InvalidConfig, InvalidRequest};

use crate::{load, overrides, show};

fn edit(name: &str, operation: ConfigOperation) -> ConfigEdit {
    ConfigEdit { replace: false, operations: BTreeMap::from([(name.to_owned(), operation)]) }
}

fn set(text: &str) -> ConfigEdit {
    let operations = overrides(text).into_iter().map(|(name, value)| (name, Set(value)));
    ConfigEdit { replace: false, operations: operations.collect() }
}

fn layered(file: &str, cluster: &str, broker: &str) -> BrokerConfig {
    load(file).config.with_dynamic(&overrides(cluster), &overrides(broker))
}

#[test]
fn the_topic_beats_the_broker_which_beats_the_cluster_which_beats_the_file() {
    let retention = |cluster, broker, topic| {
        TopicConfig::resolve(&layered("log.retention.hours=1", cluster, broker), &overrides(topic)).retention_ms
    };
    assert_eq!(retention("log.retention.ms=3", "log.retention.ms=2", "retention.ms=1"), Some(1));
    assert_eq!(retention("log.retention.ms=3", "log.retention.ms=2", ""), Some(2));
    assert_eq!(retention("log.retention.ms=3", "", ""), Some(3));
    assert_eq!(retention("", "", ""), Some(3_600_000));
}

#[test]
fn every_layer_is_listed_with_its_source() {
    let broker = layered("log.retention.hours=24", "log.retention.ms=888", "log.retention.ms=0777");
    let expected =
        "777/2 log.retention.ms=0777/2 log.retention.ms=888/3 log.retention.hours=24/4 log.retention.hours=168/5";
    assert_eq!(show(&describe_topic(&broker, &overrides("")), "retention.ms"), expected);
    assert_eq!(show(&describe_broker(&broker), "log.retention.ms"), expected);
    assert_eq!(show(&describe_cluster_defaults(&broker), "log.retention.ms"), "888/3 log.retention.ms=888/3");
    assert_eq!(show(&describe_broker(&broker), "broker.id"), "1/4 broker.id=1/4 broker.id=-1/5");
    assert_eq!(describe_broker(&layered("", "", "")).len(), 351);
}

#[test]
fn min_insync_replicas_is_a_cluster_default_that_starts_as_the_files() {
    let listed = |cluster| describe_cluster_defaults(&layered("min.insync.replicas=2", cluster, ""));
    assert_eq!(show(&listed(""), "min.insync.replicas"), "2/3 min.insync.replicas=2/3");
    assert_eq!(show(&listed("min.insync.replicas=3"), "min.insync.replicas"), "3/3 min.insync.replicas=3/3");

    let delete = edit("min.insync.replicas", Delete);
    assert_eq!(alter_broker_configs(&overrides(""), &delete, Cluster).unwrap_err().code, InvalidConfig);
    assert_eq!(alter_broker_configs(&overrides(""), &delete, Broker), Ok(overrides("")));
}

#[test]
fn a_group_is_listed_with_the_brokers_values() {
    let entries = describe_group(&load("group.consumer.session.timeout.ms=50000").config, &overrides(""));
    let expected = "50000/4 group.consumer.session.timeout.ms=50000/4 group.consumer.session.timeout.ms=45000/5";
    assert_eq!((entries.len(), show(&entries, "consumer.session.timeout.ms").as_str()), (21, expected));
}

#[test]
fn a_groups_own_values_are_checked_listed_and_held_to_the_brokers_limits() {
    let broker = load("group.consumer.min.session.timeout.ms=6000").config;
    let alter = |pairs| {
        let configs = alter_group_configs(&overrides(""), &set(pairs))?;
        broker.groups.check(&configs).map(|()| configs)
    };
    for wrong in [
        "group.consumer.session.timeout.ms=50000",
        "consumer.session.timeout.ms=soon",
        "consumer.session.timeout.ms=5999",
        "consumer.heartbeat.interval.ms=15001",
        "consumer.session.timeout.ms=7000;consumer.heartbeat.interval.ms=7000",
    ] {
        assert_eq!(alter(wrong).map_err(|error| error.code), Err(InvalidConfig), "{wrong}");
    }

    let own = alter("consumer.session.timeout.ms= 7000;share.isolation.level=read_committed").unwrap();
    let expected = "7000/8 consumer.session.timeout.ms=7000/8 group.consumer.session.timeout.ms=45000/5";
    assert_eq!(show(&describe_group(&broker, &own), "consumer.session.timeout.ms"), expected);
    assert_eq!(broker.groups.consumer_session_timeout.of(&own), Duration::from_secs(7));
    assert_eq!(load("").config.groups.consumer_session_timeout.of(&own), Duration::from_secs(45));
}

#[test]
fn no_listing_shows_a_secret() {
    let broker = layered("ssl.key.password=hunter2", "", "listener.name.a.ssl.key.password=hunter2");
    let entries = describe_broker(&broker);
    let expected = "null/2 listener.name.a.ssl.key.password=null/2 ssl.key.password=null/4";
    assert_eq!(show(&entries, "listener.name.a.ssl.key.password"), expected);
    assert!(!format!("{entries:?} {broker:?}").contains("hunter2"));
}

#[test]
fn a_list_that_is_not_set_starts_from_its_default() {
    let policy = |current, operation| {
        alter_topic_configs(&overrides(current), &edit("cleanup.policy", operation)).unwrap()["cleanup.policy"].clone()
    };
    assert_eq!(policy("", Append("compact".into())), "delete,compact");
    assert_eq!(policy("cleanup.policy=compact, delete", Append("delete".into())), "compact,delete");
    assert_eq!(policy("cleanup.policy=compact, delete", Subtract("delete".into())), "compact");
    assert_eq!(policy("", Subtract("compact,delete".into())), "");
}

#[test]
fn an_edit_keeps_the_other_keys_unless_it_replaces_them() {
    let (current, change) = (overrides("retention.ms=1;flush.ms=2"), set("flush.ms=3"));
    assert_eq!(alter_topic_configs(&current, &change), Ok(overrides("retention.ms=1;flush.ms=3")));
    assert_eq!(alter_topic_configs(&current, &ConfigEdit { replace: true, ..change }), Ok(overrides("flush.ms=3")));
    assert_eq!(alter_topic_configs(&current, &edit("flush.ms", Delete)), Ok(overrides("retention.ms=1")));
}

#[test]
fn an_edit_is_checked_against_what_is_stored() {
    let error = alter_topic_configs(&overrides("min.compaction.lag.ms=9"), &set("max.compaction.lag.ms=5"));
    assert!(error.unwrap_err().message_or_default().starts_with("conflict topic config setting"));
}

#[test]
fn a_broker_key_that_cannot_be_set_is_refused_with_the_reason() {
    for (scope, text, code, message) in [
        (Broker, "node.id=4;log.dirs=/x", InvalidRequest, "Cannot update these configs dynamically: [log.dirs, node"),
        (Broker, "ssl.key.password=y", InvalidRequest, "only per-listener using the listener prefix"),
        (Cluster, "sasl.jaas.config=y", InvalidRequest, "broker id must be specified: [sasl.jaas.config]"),
        (Cluster, "listener.name.a.ssl.key.password=y", InvalidRequest, "broker id must be specified"),
        (Broker, "listeners=PLAINTEXT://:1", InvalidRequest, "change these in its file: [listeners]"),
        (Broker, "log.segment.bytes=5", InvalidRequest, "Invalid value 5 for configuration log.segment.bytes"),
        (Broker, "log.retention.ms=0", InvalidRequest, "must be unlimited (-1)"),
        (Cluster, "max.connections=0", InvalidRequest, "nobody could connect"),
        (Broker, "max.connections.per.ip=0", InvalidRequest, "only if max.connections.per.ip.overrides"),
        (Broker, "max.connections.per.ip.overrides=a", InvalidRequest, "a list of host:count"),
        (Cluster, "max.connection.creation.rate=0", InvalidRequest, "nobody could connect"),
        (Broker, "listener.name.a.ssl.client.auth=none", InvalidRequest, "change these in its file"),
        (Broker, "listener.name.a.plain.sasl.jaas.config=y", InvalidRequest, "change these in its file"),
        (Broker, "listener.name.a.ssl.engine.factory.class=a.B", InvalidConfig, "cannot load a Java class"),
        (Broker, "min.insync.replicas=2", InvalidConfig, "Broker-level min.insync.replicas cannot be altered"),
        (Cluster, "no.such.key=1", InvalidConfig, "Unknown config name: no.such.key"),
    ] {
        let error = alter_broker_configs(&overrides(""), &set(text), scope).unwrap_err();
        assert!(error.code == code && error.message_or_default().contains(message), "{text}: {error}");
    }
}

#[test]
fn what_a_broker_stores_is_bounded() {
    let value = "x".repeat(30_000);
    let many: String = (0..40).map(|n| format!("listener.name.l{n}.ssl.provider={value};")).collect();
    for text in [many, format!("metric.reporters={value}{value}")] {
        assert_eq!(alter_broker_configs(&overrides(""), &set(&text), Broker).unwrap_err().code, InvalidConfig);
    }
}

#[test]
fn every_applied_key_that_can_be_set_changes_what_the_broker_or_a_topic_runs_with() {
    let fields = |broker: BrokerConfig| {
        (TopicConfig::resolve(&broker, &overrides("")), BrokerConfig { settings: Default::default(), ..broker })
    };
    let settable =
        broker_keys().filter(|key| key.status == Status::Applied && key.update_mode == UpdateMode::ClusterWide);
    for key in settable {
        let values = ["2097152", "5", "0.25", "true", "false", "compact", "lz4", "LogAppendTime", "a:1"];
        let alter = |value| alter_broker_configs(&overrides(""), &set(&format!("{}={value}", key.name)), Cluster).ok();
        let changes = |stored| fields(load("").config.with_dynamic(&stored, &overrides(""))) != fields(load("").config);
        assert!(values.into_iter().filter_map(alter).any(changes), "{}", key.name);
    }
}

#[test]
fn a_stored_value_that_is_not_valid_is_skipped() {
    let stored = "producer.id.expiration.ms=-1;node.id=9;from.the.future=1;log.cleaner.io.max.bytes.per.second=0";
    assert_eq!(layered("", stored, stored), layered("", "", ""));
    assert_eq!(layered("", "log.cleaner.backoff.ms=5", "").cleaning.cleaner_backoff, Duration::from_millis(5));
}

proptest! {
    #![proptest_config(Config { cases: 2_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_a_broker_accepts_can_be_applied_and_listed(
        key in prop::sample::select(Vec::from_iter(broker_keys().filter(|key| key.update_mode != UpdateMode::ReadOnly))),
        value in prop::sample::select(vec!["", "0", "-0.0", "1", "-1", "2147483647", "-9223372036854775808", "1e300", "a"]),
    ) {
        if let Ok(stored) = alter_broker_configs(&overrides(""), &edit(key.name, Set(value.into())), Broker) {
            let broker = load("").config.with_dynamic(&overrides(""), &stored);
            prop_assert!(TopicConfig::resolve(&broker, &overrides("")).segment_ms > 0);
            prop_assert!(describe_broker(&broker).iter().any(|entry| entry.name == key.name && entry.source.code() == 2));
        }
    }
}
