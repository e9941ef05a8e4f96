//! What the operator is told of denials.

use nix::sys::signal::Signal;
use ringmill_net::client::requests;

use super::{DENIED, Guarded};
use crate::harness::ringmill_only;

#[test]
fn a_denial_is_logged_as_text_and_what_is_left_out_is_counted() {
    ringmill_only!();
    let mut guarded = Guarded::start(&[("ringmill.shards", "1")]);
    let (orders, _) = (guarded.topic("orders"), guarded.topic("unlisted"));
    assert!(guarded.client.call(&requests::metadata(None)).topics.is_empty());
    assert_eq!(guarded.write(&orders), Err(DENIED));
    guarded.client.describe("a\nforged \u{1b}[2J line");

    // One request, which falls into at most two of the log's periods.
    let names = Vec::from_iter((0..1000).map(|number| format!("flood-{number}")));
    guarded.client.call(&requests::metadata(Some(&Vec::from_iter(names.iter().map(String::as_str)))));
    // A stop ends the period, and so brings the count.
    let mut process = guarded.broker.take_process();
    process.signal(Signal::SIGTERM);
    assert!(process.wait().success());

    let log = process.log();
    assert!(log.contains(r#"denied Write on Topic "orders" to User:ANONYMOUS from 127.0.0.1"#), "{log}");
    assert!(log.contains(r#"denied Describe on Topic "a\nforged \u{1b}[2J line" to"#), "{log}");
    assert!(!log.contains(r#"on Topic "unlisted""#), "{log}");
    let count = |line: &str| line.split_once(" left_out=")?.1.parse::<usize>().ok();
    let logged = log.lines().filter(|line| line.contains("\"flood-") && count(line).is_none()).count();
    let left_out: usize = log.lines().filter_map(count).sum();
    assert!(logged <= 200 && logged + left_out == names.len(), "{logged} were logged, and {left_out} left out");
}
