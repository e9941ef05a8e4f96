//! Runs in which something goes wrong.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::FileExt;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};

use crate::bench::{Ended, attempt, run, spawn, verified};
use crate::broker::Broker;

const STEADY: &str = "--topic steady --partitions 2 --rate 1000 --batch-records 1 --request-batches 1 --warm-up 0s";

fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

/// A steady run that has begun to write, and is held there while `interfere` runs.
fn disturbed(broker: &mut Broker, flags: &str, interfere: impl FnOnce(&mut Broker)) -> Ended {
    let child = spawn(&broker.address, &format!("{STEADY} --json - {flags}"));
    broker.wait_for_records("steady");
    signal(&child, Signal::STOP);
    interfere(broker);
    signal(&child, Signal::CONT);
    Ended::of(child)
}

fn restart(broker: &mut Broker) {
    broker.stop();
    broker.resume();
}

#[test]
fn an_idempotent_run_counts_a_restart_and_delivers_every_record_once() {
    let ended = disturbed(&mut Broker::start(), "--records 1000 --idempotent --consumers 1", restart);

    ended.assert_failed(1, "CONNECTION_LOST");
    assert_eq!((ended.results().produced.records, verified(&ended.results())), (1000, [1000, 0, 0, 0]));
}

#[test]
fn a_plain_run_expects_only_what_was_acknowledged() {
    let ended = disturbed(&mut Broker::start(), "--records 1000", restart);

    ended.assert_failed(1, "CONNECTION_LOST");
    assert_eq!(verified(&ended.results()), [ended.results().produced.records, 0, 0, 0]);
}

#[test]
fn a_record_that_the_broker_spoils_fails_the_run() {
    let spoil = |broker: &mut Broker| {
        OpenOptions::new().write(true).open(broker.segment("steady")).unwrap().write_all_at(&[0xff], 500).unwrap();
    };
    let ended = disturbed(&mut Broker::start(), "--records 1000", spoil);

    ended.assert_failed(1, "1 records are missing, 0 duplicated, 1 damaged");
    assert_eq!(verified(&ended.results()), [1000, 1, 0, 1]);
}

#[test]
fn a_broker_that_stays_down_ends_the_run() {
    let ended = disturbed(&mut Broker::start(), "--duration 10m --timeout 2s", Broker::stop);

    ended.assert_failed(1, "gave up after 2s");
    ended.assert_failed(1, "the topic steady is left behind");
}

#[test]
fn a_batch_that_the_broker_will_never_take_ends_the_run() {
    let broker = Broker::start();
    attempt(&broker.address, "--partitions 1 --topic-config max.message.bytes=1000")
        .assert_failed(1, "MESSAGE_TOO_LARGE");
    assert_eq!(broker.topics(), [""; 0]);
}

#[test]
fn a_stop_signal_removes_the_topic_and_spares_earlier_results() {
    let (broker, earlier) = (Broker::start(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&earlier, "earlier").unwrap();
    // A signal that this process ignores, as under `nohup`, is ignored by its children too.
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap();
    let ignored = u64::from_str_radix(ignored.trim(), 16).unwrap();
    let heeded = [Signal::HUP, Signal::QUIT].into_iter().filter(|stop| ignored & (1 << (stop.as_raw() - 1)) == 0);
    for (number, stop) in heeded.chain([Signal::INT]).enumerate() {
        let load = STEADY.replace("steady", &format!("steady{number}"));
        let child = spawn(&broker.address, &format!("{load} --duration 10m --json {}", earlier.path().display()));
        broker.wait_for_records(&format!("steady{number}"));
        signal(&child, stop);

        Ended::of(child).assert_failed(1, "interrupted");
        assert_eq!(broker.topics(), [""; 0]);
    }
    assert_eq!(fs::read_to_string(&earlier).unwrap(), "earlier");
}

#[test]
fn damage_in_a_topic_that_others_wrote_is_found() {
    let broker = Broker::start();
    run(&broker.address, "--topic old --keep-topic --partitions 1 --records 150");
    OpenOptions::new().write(true).open(broker.segment("old")).unwrap().write_all_at(&[0xff], 500).unwrap();

    attempt(&broker.address, "--topic old --producers 0 --consumers 1").assert_failed(1, "15 damaged");
}
