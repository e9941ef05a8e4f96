//! Runs that must not begin.

use std::net::TcpListener;

use crate::bench::attempt;
use crate::broker::Broker;

#[test]
fn nonsense_flags_are_wrong_usage() {
    let nobody = Broker::stopped();
    for (flags, cause) in [
        ("--rate 0", "--rate"),
        ("--duration 10", "500ms, 10s or 2m"),
        ("--bytes lots", "750MB"),
        ("--codec brotli", "snappy"),
        ("--topic a/b", "--topic"),
        ("--topic-config retention.ms", "KEY=VALUE"),
        ("--producers 0", "needs --consumers"),
        ("--producers 0 --consumers 1", "--backlog"),
        ("--idempotent --acks 1", "--acks all"),
        ("--idempotent --in-flight 6", "5 or less"),
        ("--transaction-records 30 --acks 1", "--acks all"),
        ("--transaction-records 100", "a multiple of --batch-records"),
        ("--transaction-records 30 --topic old --producers 0 --consumers 1", "is for producers"),
        ("--record-bytes 1000000000", "100 MiB"),
        ("--keys 10000000 --record-bytes 0 --batch-records 1", "1 GiB"),
        ("--partitions 2 --consumers 3", "a partition for each consumer"),
        ("--partitions 2 --own-partitions", "a partition for each producer"),
        ("--hlog -", "only --json"),
    ] {
        attempt(&nobody.address, flags).assert_failed(2, cause);
    }
}

#[test]
fn an_unreachable_broker_is_named() {
    let nobody = Broker::stopped();
    attempt(&nobody.address, "").assert_failed(1, &format!("cannot reach a broker: {}", nobody.address));
}

#[test]
fn a_listener_that_never_answers_is_given_up_on() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    attempt(&silent.local_addr().unwrap().to_string(), "--timeout 100ms").assert_failed(1, "did not answer in time");
}

#[test]
fn a_bad_output_or_process_is_refused_before_the_broker_is_even_tried() {
    let (nobody, directory) = (Broker::stopped(), tempfile::tempdir().unwrap());
    let path = directory.path().join("absent/results");
    for flag in ["--json", "--hlog", "--html"] {
        attempt(&nobody.address, &format!("{flag} {}", path.display())).assert_failed(1, "cannot write");
    }
    attempt(&nobody.address, "--broker-pid 99999999").assert_failed(1, "cannot measure process 99999999");
}

#[test]
fn the_brokers_refusal_is_passed_on() {
    let broker = Broker::start();
    attempt(&broker.address, "--replication-factor 3").assert_failed(1, "INVALID_REPLICATION_FACTOR");
    attempt(&broker.address, "--topic absent --producers 0 --consumers 1").assert_failed(1, "UNKNOWN_TOPIC");
    assert_eq!(broker.topics(), [""; 0]);
}
