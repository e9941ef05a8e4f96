//! The recorder on the real clock, sockets and page cache. The simulation's tests of the stages go further.

use std::fs::File;
use std::time::Duration;

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::signal::Signal;
use ringmill_net::client::requests;
use serde_json::Value;

use crate::harness::batches::{batch, sized};
use crate::harness::{Broker, eventually, files, ringmill_only, skipped, threads, wait_for};

fn slowest(broker: &Broker, api: &str) -> Value {
    wait_for("a request is recorded", || broker.http_json(&format!("/api/slow?api={api}"))["requests"].get(0).cloned())
}

fn seconds_in(request: &Value, stage: &str) -> f64 {
    let found = request["stages"].as_array().unwrap().iter().find(|it| it["stage"] == stage);
    found.map_or(0.0, |it| it["seconds"].as_f64().unwrap())
}

#[test]
fn a_request_that_reaches_a_frozen_broker_is_dated_from_its_arrival() {
    ringmill_only!();
    const FREEZE: Duration = Duration::from_secs(1);
    let mut broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    // A shard notes the time after it has sent a response, and dates no later request from before that.
    let is_at_rest = |thread: &threads::Thread| !thread.is_shard() || thread.is_asleep;
    eventually("the shards are at rest", || threads::of(broker.process()).iter().all(is_at_rest));
    broker.signal(Signal::SIGSTOP);
    broker.process().wait_until_frozen();
    let pending = client.send(&requests::produce(&topic, [(0, batch(&["a"]))]));
    std::thread::sleep(FREEZE);
    broker.signal(Signal::SIGCONT);
    client.receive(pending);

    let request = slowest(&broker, "Produce");
    assert!(seconds_in(&request, "queue") > FREEZE.as_secs_f64() * 0.9, "{request}");
}

#[test]
fn a_sync_and_a_read_from_the_disk_each_show_as_their_stage() {
    ringmill_only!();
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[("flush.messages", "1")]);
    client.produce(&topic, 0, sized(500_000));
    let request = slowest(&broker, "Produce");
    assert!(seconds_in(&request, "fsync") > 0.0 && seconds_in(&request, "follower") == 0.0, "{request}");

    for path in files::ending_with(&broker.partition_directory(&topic, 0), ".log") {
        posix_fadvise(File::open(path).unwrap(), 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED).unwrap();
    }
    assert!(client.fetch(&topic, 0, 0).len() > 500_000);
    if threads::of(broker.process()).iter().all(|thread| thread.disk_read_bytes.unwrap_or(0) < 100_000) {
        return skipped("no disk read is counted here, as on tmpfs");
    }
    let request = slowest(&broker, "Fetch");
    assert!(seconds_in(&request, "cold_read") > 0.0, "{request}");
}
