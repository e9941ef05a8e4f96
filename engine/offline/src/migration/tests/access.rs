//! What becomes of ACLs, users, quotas and the configs that protect listeners.

use ringmill_cluster::Direction;
use ringmill_cluster::acl::{Decision, Operation, ResourceType};
use ringmill_wire::{BrokerId, Principal, ScramCredential, ScramMechanism};

use super::Machine;
use super::kafka::{Fields, Kafka, acl, config, credential, quota};
use crate::migration::AdoptedAccess;

#[test]
fn acls_users_and_quotas_are_as_kafka_last_had_them() {
    let mut kafka = Kafka::lived_in();
    kafka.log([acl(2, "10.0.0.1"), acl(3, "10.0.0.1"), Fields::metadata(19, 0).raw([1; 16])]);
    kafka.log([credential("ann", 1, "pepper"), credential("ann", 2, "salt"), credential("bob", 2, "salt")]);
    kafka.log([Fields::metadata(22, 0).compact("bob").raw([2])]);
    kafka.log([Some(5.0), None].map(|rate| quota("client-id", "app", "consumer_byte_rate", rate)));
    kafka.log([quota("ip", "0:0:0:0:0:0:0:1", "connection_creation_rate", Some(7.0))]);
    let machine = Machine::with(&kafka, 0);
    let adopted = machine.migrate().adopted.unwrap();
    assert_eq!(adopted.access, AdoptedAccess { acls: 1, scram_users: 1, quota_entities: 2 });

    let (image, ann) = (machine.image(), Principal::user("ann"));
    let from =
        |last| image.acls().decide(&ann, [10, 0, 0, last].into(), Operation::Read, ResourceType::Topic, "events");
    assert_eq!([from(1), from(2)], [Decision::Allowed, Decision::Denied]);
    let (salt, stored_key, server_key) = ("pepper".into(), "stored".into(), "server".into());
    let latest = ScramCredential { salt, stored_key, server_key, iterations: 8192 };
    assert_eq!(image.scram_credential("ann", ScramMechanism::Sha256), Some(&latest));
    assert_eq!(image.quotas().byte_rate(Direction::Produce, "ann", "app").unwrap().bytes_per_second, 1e6);
    assert_eq!(image.quotas().byte_rate(Direction::Fetch, "ann", "app"), None);
    assert_eq!(image.quotas().connection_rate("::1".parse().unwrap()), Some(7.0));
}

#[test]
fn whatever_will_act_otherwise_than_in_kafka_is_noted() {
    let mut kafka = Kafka::lived_in();
    kafka.log([acl(2, "::1"), acl(3, "10.0.0.0/8"), acl(4, "0:0:0:0:0:0:0:2"), acl(5, "10.0.0.1"), acl(6, "gateway")]);
    kafka.log([quota("user", "ann", "request_percentage", Some(50.0))]);
    let notes = Machine::with(&kafka, 0).migrate().adopted.unwrap().notes;
    let count = |words: &&str| notes.iter().filter(|note| note.contains(words)).count();
    let words =
        ["takes effect", "\"::1\"", "10.0.0.0/8", "authorizer.class.name", "request_percentage of user \"ann\""];
    assert_eq!(words.each_ref().map(count), [2, 1, 1, 1, 1], "{notes:#?}");
}

#[test]
fn a_listeners_dynamic_stores_and_the_connection_limits_stay() {
    let configs = [
        ("listener.name.outside.ssl.keystore.location", "/etc/kafka/new.p12"),
        ("listener.name.outside.ssl.keystore.password", "hunter2"),
        ("max.connections.per.ip", "0"),
        ("max.connections.per.ip.overrides", "10.0.0.1:5"),
    ];
    let mut kafka = Kafka::lived_in();
    kafka.log(configs.map(|(key, value)| config(4, "1", key, value)));
    let machine = Machine::with(&kafka, 0);
    machine.migrate();
    let configs = configs.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    assert_eq!(*machine.image().broker_configs(Some(BrokerId(1))), configs);
}
