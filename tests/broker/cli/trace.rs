//! `ringmill trace`, and how it and `top` reach a node.

use std::fs;

use serde_json::Value;

use super::run::{Ran, ringmill};
use super::topic::assert_tells;
use crate::harness::batches::batch;
use crate::harness::{Broker, files, ringmill_only, wait_for};

fn trace(url: impl ToString, arguments: &[&str]) -> Ran {
    ringmill(&[&["trace"], arguments, &["--http", &url.to_string()]].concat())
}

/// A broker whose recorder has kept a Produce to `orders`, and that request.
fn broker_with_a_write() -> (Broker, Value) {
    let broker = Broker::start();
    let mut client = broker.client();
    let orders = client.create_topic("orders", 1, &[("flush.messages", "1")]);
    let kept = wait_for("a write is kept", || {
        client.produce(&orders, 0, batch(&["a"]));
        trace(broker.http_address, &["slow", "--json", "--api", "Produce"]).json()["requests"].get(0).cloned()
    });
    (broker, kept)
}

#[test]
fn slow_requests_are_listed_filtered_and_explained() {
    ringmill_only!();
    let (broker, kept) = broker_with_a_write();
    let slow = |flags: &[&str]| trace(format!("http://{}/", broker.http_address), &[&["slow"], flags].concat());
    let (stage, client) = (kept["dominant"].as_str().unwrap(), kept["client"].as_str().unwrap());

    let table = slow(&["--topic", "orders", "--api", "Produce", "--stage", stage, "--since", "5m", "-n", "1"]).output();
    let row = table.lines().nth(1).unwrap();
    assert!(
        table.starts_with("LATENCY") && [stage, "Produce", "orders-0"].iter().all(|it| row.contains(it)),
        "{table}"
    );
    assert_tells(&slow(&["--api", "Produce", "--verbose"]).output(), &format!("client {client:?} as User:ANONYMOUS"));
    assert_eq!(slow(&["--client", "nobody & <else>=#"]).output(), "No kept request matches.\n");
    assert_tells(&slow(&["--api", "Prodcue"]).failure(), "HTTP 400");
    assert_eq!([slow(&["--stage", "wait"]).status, slow(&["--limit", "0"]).status], [2, 2]);
}

#[test]
fn an_export_replaces_a_file_whole_or_not_at_all() {
    ringmill_only!();
    let (broker, _) = broker_with_a_write();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("trace.json");
    let file = path.to_str().unwrap();
    fs::write(file, "earlier").unwrap();

    assert_tells(&trace(format!("{}/elsewhere", broker.http_address), &["export", file]).failure(), "HTTP 404");
    assert_eq!(fs::read_to_string(file).unwrap(), "earlier");
    assert_tells(&trace(broker.http_address, &["export", &format!("{file}/below")]).failure(), "cannot write");

    assert_tells(&trace(broker.http_address, &["export", file]).stderr, "ui.perfetto.dev");
    let filed: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    for exported in [filed, trace(broker.http_address, &["export", "-"]).json()] {
        assert!(exported["traceEvents"].to_string().contains("Produce"), "{exported}");
    }
    assert_eq!(files::names(directory.path()), ["trace.json"]);
}

#[test]
fn a_wrong_address_is_named_with_its_cause() {
    ringmill_only!();
    let broker = Broker::start();
    assert_tells(&trace(Broker::free_address(), &["slow"]).failure(), "the connection is refused");
    assert_tells(&trace(broker.address, &["slow"]).failure(), "not its Kafka port");
    let malformed = trace("http://me:hunter2@127.0.0.1:port", &["slow"]);
    assert!(malformed.status == 2 && !malformed.stderr.contains("hunter2"), "{malformed:#?}");
}

#[test]
fn credentials_come_from_the_url_or_the_environment_and_are_never_shown() {
    ringmill_only!();
    let broker = Broker::start_with(&[("ringmill.http.credentials", "me:s3@cret")]);
    let address = broker.http_address.to_string();
    assert_tells(&trace(&address, &["slow"]).failure(), "asks for credentials");
    let refused = trace(format!("http://me:hunter2@{address}"), &["slow"]).failure();
    assert!(refused.contains("refuses these credentials") && !refused.contains("hunter2"), "{refused}");
    assert_eq!(trace(format!("me:s3%40cret@{address}"), &["slow"]).status, 0);

    let mut command = broker.ringmill(&["trace", "slow", "--http", &address]);
    command.env("RINGMILL_HTTP_CREDENTIALS", "me:s3@cret");
    // Nothing listens there, so it succeeds only if it takes no proxy to loopback.
    command
        .env("ALL_PROXY", format!("http://{}", Broker::free_address()))
        .env_remove("NO_PROXY")
        .env_remove("no_proxy");
    assert!(broker.spawn(command).wait().success());
}
