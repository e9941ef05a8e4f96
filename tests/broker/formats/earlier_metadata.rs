//! The fixtures' configs, ACLs, users and quotas. Of each kind, one is in the snapshot and one in the log after it.

use std::fs;

use ringmill_cluster::log_file;
use ringmill_wire::ErrorCode;
use serde_json::json;

use super::{brokers, stopped_brokers, topic};
use crate::cli::topic::{against, lines};
use crate::harness::{Client, login, ringmill_only};

#[test]
fn the_metadata_is_partly_in_a_snapshot_and_partly_in_the_log() {
    ringmill_only!();
    for broker in stopped_brokers() {
        let file = fs::read(broker.data().join("first/ringmill.metadata/log")).unwrap();
        let (snapshot, log) = file.split_at(log_file::parse(&file).unwrap().checkpoint.end);
        let has = |part: &[u8], name: &[u8]| part.windows(name.len()).any(|bytes| bytes == name);
        assert_eq!([has(snapshot, b"User:alice"), has(log, b"User:alice")], [true, false]);
        assert_eq!([has(snapshot, b"User:bob"), has(log, b"User:bob")], [false, true]);
    }
}

#[test]
fn configs_of_each_scope_are_in_force() {
    ringmill_only!();
    for broker in brokers() {
        for (scope, key, source, value) in [
            ("--topic plain", "segment.ms", "topic", "10000"),
            ("--topic plain", "max.message.bytes", "topic", "123456"),
            ("--topic compacted", "cleanup.policy", "topic", "compact"),
            ("--topic compacted", "min.cleanable.dirty.ratio", "all-brokers", "0.25"),
            ("--broker 1", "log.index.interval.bytes", "broker", "2048"),
            ("--group modern", "consumer.heartbeat.interval.ms", "group", "6000"),
        ] {
            let answer = against(broker.address, &format!("config get {scope} --json")).json();
            let config = &answer["configs"][key];
            assert_eq!([&config["source"], &config["value"]], [&json!(source), &json!(value)], "{key} of {scope}");
        }
    }
}

#[test]
fn acls_users_and_quotas_are_listed() {
    ringmill_only!();
    for broker in brokers() {
        let rows = |noun: &str| lines(&against(broker.address, &format!("{noun} list")).output()).split_off(1);
        assert_eq!(
            rows("acl"),
            ["TOPIC PREFIXED pla User:alice * READ ALLOW", "GROUP LITERAL classic User:bob 10.0.0.7 ALL DENY"]
        );
        assert_eq!(rows("user"), ["alice SCRAM-SHA-256 4096", "bob SCRAM-SHA-512 5000"]);
        assert_eq!(rows("quota"), ["- - 10.0.0.7 connections 20/s", "alice - - fetch 2 MB/s"]);
    }
}

#[test]
fn users_log_in_with_their_passwords_and_read_only_what_they_may() {
    ringmill_only!();
    for mut broker in stopped_brokers() {
        let secure = broker.add_listener("SECURE", "SASL_PLAINTEXT");
        let module = "org.apache.kafka.common.security.scram.ScramLoginModule required;";
        broker.set("listener.name.secure.scram-sha-256.sasl.jaas.config", module);
        broker.set("listener.name.secure.scram-sha-512.sasl.jaas.config", module);
        broker.set("sasl.enabled.mechanisms", "SCRAM-SHA-256,SCRAM-SHA-512").boot();
        let plain = topic(&broker, "plain");

        let mut alice = Client::open_as(secure, &login("SCRAM-SHA-256", "alice", "alice-secret")).unwrap();
        let mut bob = Client::open_as(secure, &login("SCRAM-SHA-512", "bob", "bob-secret")).unwrap();
        assert_eq!(alice.values(&plain, 0).len(), 30);
        assert_eq!(bob.try_fetch(&plain, 0, 0).err(), Some(ErrorCode::TopicAuthorizationFailed));
        assert!(Client::open_as(secure, &login("SCRAM-SHA-256", "alice", "bob-secret")).is_err());
    }
}
