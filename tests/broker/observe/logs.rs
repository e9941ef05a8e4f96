//! The node's messages on standard error.

use std::io::{Read, Write};

use bytes::BufMut;
use nix::sys::signal::Signal;
use ringmill_net::client::requests::text;
use ringmill_wire::messages::join_group_request::JoinGroupRequestProtocol;
use ringmill_wire::messages::{FindCoordinatorRequest, GroupId, JoinGroupRequest};
use serde_json::Value;

use super::HOSTILE;
use crate::harness::frames::frame;
use crate::harness::{Broker, FOREVER_MS, eventually, ringmill_only};

const JSON: (&str, &str) = ("ringmill.log.format", "json");
const QUICK_GROUPS: [(&str, &str); 2] =
    [("group.initial.rebalance.delay.ms", "0"), ("offsets.topic.num.partitions", "1")];

/// A Metadata request with no body, for which the broker closes the connection.
fn get_thrown_out(broker: &Broker, client_id: &str) {
    let mut header = Vec::new();
    header.put_i16(3);
    header.put_i16(1);
    header.put_i32(0);
    header.put_i16(client_id.len() as i16);
    header.put_slice(client_id.as_bytes());
    let mut socket = broker.socket();
    socket.write_all(&frame(&header)).unwrap();
    assert!(!matches!(socket.read(&mut [0]), Ok(1)), "it was answered");
}

fn join(broker: &Broker, group: &str) {
    let mut client = broker.client();
    let request = JoinGroupRequest::default()
        .with_group_id(GroupId(text(group)))
        .with_session_timeout_ms(FOREVER_MS)
        .with_rebalance_timeout_ms(FOREVER_MS)
        .with_protocol_type(text("connect"))
        .with_protocols(vec![JoinGroupRequestProtocol::default().with_name(text("first"))]);
    eventually("the member has joined", || {
        client.call_at(3, &FindCoordinatorRequest::default().with_key(text(group)));
        client.call_at(3, &request).error_code == 0
    });
}

fn log_after_a_stop(broker: &mut Broker) -> String {
    let mut process = broker.take_process();
    process.signal(Signal::SIGTERM);
    assert!(process.wait().success());
    process.log()
}

/// The whole lines so far, each of which must be an object with the four fields.
fn objects(log: &str) -> Vec<Value> {
    let object = |line: &str| {
        let object: Value = serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        assert!(["time", "level", "thread", "message"].iter().all(|name| object[name].is_string()), "{line}");
        object
    };
    log.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(object).collect()
}

#[test]
fn a_client_id_and_a_group_id_stay_on_their_line_in_text() {
    ringmill_only!();
    let mut broker = Broker::start_with(&QUICK_GROUPS);
    get_thrown_out(&broker, HOSTILE);
    join(&broker, HOSTILE);
    let log = log_after_a_stop(&mut broker);
    assert!(log.contains(r#" client_id="<script>\"'\n""#) && log.contains(r#" group="<script>\"'\n""#), "{log}");
    assert!(log.lines().all(|line| line.split(' ').next().unwrap().parse::<jiff::Timestamp>().is_ok()), "{log}");
}

#[test]
fn in_json_every_line_is_an_object_and_ids_come_back_exactly() {
    ringmill_only!();
    let mut broker = Broker::stopped();
    broker.set_all(&QUICK_GROUPS).set_all(&[JSON, ("num.network.threads", "3")]).boot();
    let id = format!("{HOSTILE}\u{1b}[2J\u{2028}");
    get_thrown_out(&broker, &id);
    join(&broker, &id);
    let log = log_after_a_stop(&mut broker);
    assert!(!log.contains(['\u{1b}', '\u{2028}']), "{log}");

    let lines = objects(&log);
    let closed = lines.iter().find(|line| line["client_id"] == id).unwrap();
    assert!(closed["level"] == "warn" && closed["thread"].as_str().unwrap().starts_with("shard-"), "{closed}");
    assert!(lines.iter().any(|line| line["group"] == id && line["generation"] == 1), "{log}");
    assert!(log.contains("num.network.threads has no effect") && log.contains("stopped cleanly"), "{log}");
}

#[test]
fn a_refused_start_is_json_too() {
    ringmill_only!();
    let mut broker = Broker::stopped();
    broker.set_all(&[JSON, ("num.partitions", "0")]);
    let mut process = broker.spawn(broker.command());
    assert_eq!(process.wait().code(), Some(1));
    let last = objects(&process.log()).pop().unwrap();
    assert!(last["level"] == "error" && last["help"].is_string(), "{last}");
    assert!(last["message"].as_str().unwrap().contains("num.partitions"), "{last}");
}

#[test]
fn repeats_are_counted_with_no_further_one_and_hide_no_other_client() {
    ringmill_only!();
    const REPEATS: u64 = 50;
    let broker = Broker::start_with(&[JSON, ("ringmill.shards", "1")]);
    (0..REPEATS).for_each(|_| get_thrown_out(&broker, "stubborn"));
    get_thrown_out(&broker, "other");
    eventually("each is written or counted", || {
        let lines = objects(&broker.log());
        let written = |id: &str| lines.iter().filter(|line| line["client_id"] == id).count() as u64;
        let left_out: u64 = lines.iter().filter_map(|line| line["left_out"].as_u64()).sum();
        left_out > 0 && written("stubborn") + left_out == REPEATS && written("other") == 1
    });
}

#[test]
fn every_notice_about_a_file_is_written_unless_its_level_is_too_low() {
    ringmill_only!();
    let mut broker = Broker::stopped();
    broker.set("ringmill.log.level", "warn");
    for number in 0..300 {
        broker.set(&format!("some.plugin.setting.{number}"), 1);
    }
    let command = broker.command();
    broker.launch(command);
    eventually("it serves", || std::net::TcpStream::connect(broker.address).is_ok());
    broker.client().settle();
    let log = log_after_a_stop(&mut broker);
    assert_eq!(log.matches("is not a broker key").count(), 300);
    assert!(!log.contains(" INFO "), "{log}");
}

#[test]
fn a_standard_error_that_nobody_reads_stalls_no_shard() {
    ringmill_only!();
    let mut broker = Broker::stopped();
    let fifo = broker.directory().join("fifo");
    nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let (start, mut shell) = (broker.command(), std::process::Command::new("sh"));
    // Opened for reading too, so that it is never closed.
    shell.args(["-c", "exec \"$@\" 2<>\"$0\""]).arg(&fifo).arg(start.get_program()).args(start.get_args());
    broker.launch(shell);
    eventually("it listens", || std::net::TcpStream::connect(broker.address).is_ok());

    // Several times what a pipe holds.
    (0..300).for_each(|number| get_thrown_out(&broker, &format!("{number:x>1000}")));
    let mut client = broker.client();
    let topic = client.new_topic(4, &[]);
    assert_eq!(client.end_offset(&topic, 3), 0);
}
