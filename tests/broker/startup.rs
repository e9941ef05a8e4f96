//! Starts that succeed, and what they say.

use std::fs;
use std::net::TcpListener;

use ringmill_net::client::requests;

use crate::harness::batches::batch;
use crate::harness::{Broker, files, ringmill_only, threads};

#[track_caller]
fn assert_serves(broker: &Broker) {
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    client.produce(&topic, 0, batch(&["served"]));
    assert_eq!(client.values(&topic, 0), ["served"]);
}

#[test]
fn an_empty_directory_needs_no_format_step() {
    ringmill_only!();
    let mut broker = Broker::stopped();
    // The root of a file system has this.
    fs::create_dir_all(broker.data().join("lost+found")).unwrap();
    broker.boot();

    assert_eq!(files::names(&broker.data()), [".lock", "lost+found", "ringmill.identity", "ringmill.metadata"]);
    assert_eq!((broker.http_status("/ready"), broker.http_status("/nothing")), (200, 404));
    assert_eq!(broker.process().stdout(), "");
    assert_serves(&broker);
}

#[test]
fn with_no_file_the_data_goes_under_the_working_directory() {
    ringmill_only!();
    let mut broker = Broker::stopped();
    let listeners = format!("listeners=PLAINTEXT://{}", broker.address);
    let http = format!("ringmill.http.listener={}", broker.http_address);
    let command = broker.ringmill(&["start", "--override", &listeners, "--override", &http]);
    broker.boot_with(command);

    assert_serves(&broker);
    assert!(broker.directory().join("ringmill-data/ringmill.identity").is_file());
}

#[test]
fn what_clients_will_be_told_is_printed() {
    ringmill_only!();
    let broker = Broker::start_with(&[("advertised.listeners", "PLAINTEXT://broker.invalid:1234")]);
    assert!(broker.logged(&["broker.invalid:1234"]));
    let told = broker.client().call(&requests::metadata(None)).brokers.remove(0);
    assert_eq!((&*told.host, told.port), ("broker.invalid", 1234));
}

#[test]
fn keys_that_have_no_effect_get_a_notice_and_a_misspelt_one_a_suggestion() {
    ringmill_only!();
    let settings =
        [("num.network.threads", "3"), ("zookeeper.connect", "zookeeper.invalid:2181"), ("num.partitons", "3")];
    let broker = Broker::start_with(&settings);
    assert!(broker.logged(&["num.network.threads", "no effect"]));
    assert!(broker.logged(&["zookeeper.connect", "no effect"]));
    assert!(broker.logged(&["num.partitons", "num.partitions"]));
    assert_serves(&broker);
}

#[test]
fn a_file_from_windows_is_read_and_an_override_beats_it() {
    ringmill_only!();
    let mut broker = Broker::stopped();
    let (mut command, path) = (broker.command(), broker.properties());
    let usual = fs::read_to_string(&path).unwrap();
    let text = format!("\u{feff}broker.rack = Z\u{fc}rich\n# Comment\nnum.partitions=2\n{usual}");
    fs::write(&path, text.replace('\n', "\r\n")).unwrap();
    command.args(["--override", "num.partitions=5"]);
    broker.boot_with(command);

    let mut client = broker.client();
    assert_eq!(client.call(&requests::metadata(None)).brokers[0].rack.as_deref(), Some("Z\u{fc}rich"));
    assert_eq!(client.call(&requests::create_topic("defaults", -1, -1, &[])).topics[0].num_partitions, 5);
}

#[test]
fn the_default_http_port_being_taken_is_only_a_warning() {
    ringmill_only!();
    let mut broker = Broker::stopped();
    // If this fails, the port is taken just the same.
    let _taken = TcpListener::bind("127.0.0.1:9644");
    broker.unset("ringmill.http.listener").boot();
    assert!(broker.logged(&["127.0.0.1:9644"]));
    assert_serves(&broker);
}

#[test]
fn http_can_be_turned_off() {
    ringmill_only!();
    let broker = Broker::start_with(&[("ringmill.http.listener", "none")]);
    assert!(threads::of(broker.process()).iter().all(|thread| thread.name != "http"));
    assert_serves(&broker);
}
