//! What is refused, with nothing changed.

use std::path::Path;

use super::Machine;
use super::kafka::{Fields, KRAFT_SEGMENT, Kafka, broker, config, delegation_token, quota, records};
use crate::migration::{MigrationError, Mode};

#[track_caller]
fn assert_refuses(machine: &Machine, reasons: &[&str]) {
    let before = machine.files();
    let outcome = machine.try_migrate(Mode::Adopt).unwrap();
    let Err(MigrationError::Refused(refusals)) = outcome else { panic!("{outcome:?}") };
    let said: Vec<_> = refusals.iter().map(|refusal| format!("{}: {}", refusal.reason, refusal.cure)).collect();
    assert_eq!(said.len(), reasons.len(), "{said:#?}");
    assert!(said.iter().zip(reasons).all(|(said, reason)| said.contains(reason)), "{said:#?}");
    assert!(machine.files() == before);
}

#[track_caller]
fn assert_refused(change: impl FnOnce(&mut Kafka), reasons: &[&str]) {
    let mut kafka = Kafka::lived_in();
    change(&mut kafka);
    assert_refuses(&Machine::with(&kafka, 0), reasons);
}

#[test]
fn all_that_cannot_be_served_is_listed_at_once() {
    let change = |kafka: &mut Kafka| {
        kafka.log([delegation_token("t"), quota("ip", "gateway", "connection_creation_rate", Some(5.0))]);
        kafka.log([config(2, "events", "remote.storage.enable", "true"), config(2, "payments", "segment.ms", "x")]);
        let old_message = Fields::default().i64(0).i32(22).i32(99).raw([1, 0]).i64(0).i32(-1).i32(-1);
        kafka.add_topic("data", "ancient", &[(0, old_message.0)]);
    };
    assert_refused(
        change,
        &["delegation tokens (1)", "of ip gateway", "tiered storage", "its segment.ms", "before Kafka 0.11"],
    );
}

#[test]
fn what_was_removed_or_means_nothing_is_no_obstacle() {
    let mut kafka = Kafka::lived_in();
    kafka.log([delegation_token("t"), Fields::metadata(26, 0).compact("t")]);
    kafka.log([broker(2, &[]), Fields::metadata(1, 0).i32(2).i64(5).raw([0])]);
    kafka.log([27, 29].map(|kind| Fields::metadata(kind, 0).i32(9)));
    kafka.log([config(2, "events", "plugin.setting", "3.0")]);
    let notes = Machine::with(&kafka, 0).migrate().adopted.unwrap().notes;
    assert!(notes.iter().any(|note| note.contains("plugin.setting, which is left out")), "{notes:#?}");
}

#[test]
fn a_dynamic_login_is_refused_without_being_shown() {
    let mut kafka = Kafka::lived_in();
    kafka.log([config(4, "1", "listener.name.outside.plain.sasl.jaas.config", "Module password=hunter2;")]);
    let machine = Machine::with(&kafka, 0);
    assert_refuses(&machine, &["put that config into server.properties"]);
    assert!(!format!("{:?}", machine.try_migrate(Mode::DryRun)).contains("hunter2"));
}

#[test]
fn another_broker_or_controller_makes_a_larger_cluster() {
    assert_refused(|kafka| kafka.log([broker(2, &[])]), &["MirrorMaker recipe in docs/migration.md"]);
    assert_refused(|kafka| kafka.log([Fields::metadata(27, 0).i32(9)]), &["2 nodes (1, 9)"]);
}

#[test]
fn a_record_of_a_later_kafka_is_not_guessed_at() {
    assert_refused(|kafka| kafka.log([Fields::metadata(2, 1)]), &["type 2 and version 1"]);
    assert_refused(|kafka| kafka.log([Fields::metadata(99, 0)]), &["type 99"]);
    assert_refused(|kafka| kafka.log([Fields::metadata(18, 0).raw([7; 16]).raw([99])]), &["resource type 99"]);
    let garbled = |kafka: &mut Kafka| {
        kafka.put("data/__consumer_offsets-0/00000000000000000003.log", records(&[3]));
    };
    assert_refused(garbled, &["at offset 3 of __consumer_offsets-0"]);
}

#[test]
fn a_flaw_in_what_kafka_had_synced_is_damage_and_no_torn_tail() {
    let torn = "00000000000000000004.log is damaged";
    assert_refused(|kafka| kafka.put("data/recovery-point-offset-checkpoint", "0\n1\nevents 0 7\n"), &[torn]);
    assert_refused(|kafka| kafka.put("data/.kafka_cleanshutdown", "{}"), &[torn]);
    assert_refused(|kafka| kafka.files.get_mut(KRAFT_SEGMENT).unwrap()[70] ^= 1, &["checksum is wrong"]);
    assert_refused(
        |kafka| kafka.put("data/log-start-offset-checkpoint", "0\n2\nevents 0 3\n"),
        &["no list of offsets"],
    );
}

#[test]
fn every_directory_must_be_named_once() {
    let mut machine = Machine::with(&Kafka::lived_in(), 0);
    let mut assert_refuses_these = |names: &[&str], reasons: &[&str]| {
        machine.directories = names.iter().map(Into::into).collect();
        assert_refuses(&machine, reasons);
    };
    assert_refuses_these(&["/data"], &["another directory", "__transaction_state-0 has no directory"]);
    assert_refuses_these(&["/more"], &["no directory holds __cluster_metadata-0"]);
    assert_refuses_these(&["/data", "/more", "/data"], &["are one directory"]);
    assert_refuses_these(&["/data/events-0"], &["has no meta.properties"]);
}

#[test]
fn a_directory_from_the_days_of_zookeeper_is_refused() {
    assert_refused(|kafka| kafka.put("more/meta.properties", "version=0\nbroker.id=1\n"), &["ZooKeeper"]);
}

#[test]
fn a_running_broker_is_left_alone() {
    let machine = Machine::with(&Kafka::lived_in(), 0);
    let _held = machine.disk().lock(Path::new("/more/.lock")).unwrap();
    assert_refuses(&machine, &["/more is locked"]);
    assert!(machine.disk().list(Path::new("/data")).unwrap().iter().all(|entry| entry.name != ".lock"));
}
