//! `ringmill topic produce` and `consume`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use ringmill_wire::batch::{BatchBuilder, Codec, Header};
use serde_json::{Value, json};

use super::{against, assert_tells, feeding};
use crate::harness::batches::{batch, compressed};
use crate::harness::{Broker, Cluster, eventually, ringmill_only, wait_for};
use crate::transactions::writer::{IMPLICIT, Writer};

#[test]
fn lines_are_written_as_people_save_them_and_read_back_from_where_one_asks() {
    let broker = Broker::shared();
    let topic = broker.client().new_topic(1, &[]);
    let produce = format!("topic produce {} --json", topic.name);
    let told = feeding(broker.address, "\u{feff}zero\r\n\n two \nthree".as_bytes(), &produce).json();
    assert_eq!(told, json!({ "topic": topic.name, "records": 4 }));
    assert_eq!(against(broker.address, &produce).json()["records"], 0);
    assert_eq!(broker.client().values(&topic, 0), ["zero", "", " two ", "three"]);
    broker.client().produce(&topic, 0, compressed(Codec::Zstd, &["four", "five"]));

    let consume = |flags: &str| against(broker.address, &format!("topic consume {} {flags}", topic.name));
    assert_eq!(consume("-e").output(), "zero\n\n two \nthree\nfour\nfive\n");
    assert_eq!(consume("--from 3 -n 2").output(), "three\nfour\n");
    assert_eq!(consume("--from -1 -e").output(), "five\n");
    assert_eq!(consume("--from -99 -n 1").output(), "zero\n");
    assert_eq!([consume("--from END -e").output(), consume("-n 0").output()], ["", ""]);
    assert_tells(&consume("--from 7").failure(), "has no offset 7\nhelp: choose from 0 to 6");
    assert_tells(&consume("-p 0,1").failure(), "has no partition 1");
    assert_eq!(consume("--from soon").status, 2);
}

#[test]
fn a_key_goes_to_the_partition_that_kafkas_java_producer_chooses() {
    let broker = Broker::shared();
    let topic = broker.client().new_topic(7, &[]);
    let (short, long) = (["", "a", "ab", "abc", "abcd"], ["order-17", "customer-42", "é", "日本語", "ringmill"]);
    // Those of Kafka 4.4's partitioner, for keys of every length modulo four, and with bytes above 127.
    let chosen: Vec<_> = short.into_iter().chain(long).zip([2, 5, 0, 4, 5, 6, 1, 4, 6, 1]).collect();
    let input: String = chosen.iter().map(|(key, _)| format!("{key}\tx\ty\n")).collect();
    feeding(broker.address, input.as_bytes(), &format!("topic produce {} -k \\t", topic.name)).output();

    for partition in 0..7 {
        let expected = chosen.iter().filter(|(_, index)| *index == partition).map(|(key, _)| format!("{key}=x\ty\n"));
        let read = against(broker.address, &format!("topic consume {} -p {partition} -e -k =", topic.name));
        assert_eq!(read.output(), expected.collect::<String>());
    }
}

#[test]
fn json_keeps_every_byte_and_tells_null_from_empty() {
    let broker = Broker::shared();
    let topic = broker.client().new_topic(1, &[("retention.ms", "-1")]);
    let headers = [Header { key: b"h", value: Some(b"\xff") }, Header { key: b"h", value: None }];
    let first = BatchBuilder::default().push_with_headers(7, None, Some(b"\"a\"\n\x1b"), &headers).finish();
    broker.client().produce(&topic, 0, first.freeze());
    let produce = format!("topic produce {} -k :: --null-marker NULL", topic.name);
    feeding(broker.address, b"\xfe\0::\ngone::NULL\n", &produce).output();

    let consume = |flags: &str| against(broker.address, &format!("topic consume {} -e {flags}", topic.name)).output();
    let records: Vec<Value> = consume("--json").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let first = json!({
        "topic": topic.name, "partition": 0, "offset": 0, "timestamp": 7, "key": null, "value": "\"a\"\n\u{1b}",
        "headers": [{ "key": "h", "value": { "base64": "/w==" } }, { "key": "h", "value": null }],
    });
    assert_eq!(records[0], first);
    let rest: Value = records[1..].iter().map(|record| json!([record["key"], record["value"]])).collect();
    assert_eq!(rest, json!([[{ "base64": "/gA=" }, ""], ["gone", null]]));
    assert_eq!(consume("-k = --null-marker ~"), "~=\"a\"\n\x1b\n\u{fffd}\0=\ngone=~\n");
}

#[test]
fn a_bad_line_stops_the_writing_exactly_there() {
    let broker = Broker::shared();
    let topic = broker.client().new_topic(1, &[("max.message.bytes", "1000")]);
    let produce =
        |input: String| feeding(broker.address, input.as_bytes(), &format!("topic produce {} -k :", topic.name));
    // With its key, this makes a batch of exactly the limit.
    let longest = "x".repeat(929);
    let failure = produce(format!("{}k:{longest}\nk:{longest}x\nk:late\n", "k:a\n".repeat(500))).failure();
    assert_tells(&failure, "line 502 makes a record of over 1000 bytes, which is the limit; 501 lines written");
    assert_tells(&produce("k:b\nno key\nk:late\n".into()).failure(), "line 2 has no key separator; 1 line written");
    assert_eq!(broker.client().values(&topic, 0), [vec!["a"; 500], vec![&longest, "b"]].concat());

    let compacted = broker.client().new_topic(1, &[("cleanup.policy", "compact")]);
    let failure = feeding(broker.address, b"a\n", &format!("topic produce {}", compacted.name)).failure();
    assert_tells(&failure, "(INVALID_RECORD); 0 lines written");
}

#[test]
fn read_committed_leaves_out_aborted_transactions_and_stops_at_an_open_one() {
    let settings = &[("transaction.state.log.replication.factor", "1"), ("transaction.state.log.min.isr", "1")];
    let broker = Broker::shared_with(settings);
    let (topic, mut writer) = (broker.client().new_topic(1, &[]), Writer::new(&broker, IMPLICIT));
    writer.write(&topic, 0, &["aborted"]);
    broker.client().produce(&topic, 0, batch(&["plain"]));
    writer.abort();
    writer.write(&topic, 0, &["committed"]);
    writer.commit();
    writer.write(&topic, 0, &["open"]);

    let consume = |flags: &str| against(broker.address, &format!("topic consume {} {flags}", topic.name)).output();
    assert_eq!(consume("-e --read-committed"), "plain\ncommitted\n");
    assert_eq!(consume("-e"), "aborted\nplain\ncommitted\nopen\n");
}

#[test]
fn a_consumer_ends_quietly_when_its_reader_leaves_and_loudly_when_its_topic_goes() {
    let broker = Broker::shared();
    let (topic, address) = (broker.client().new_topic(1, &[]), broker.address.to_string());
    let consume = || broker.ringmill(&["topic", "consume", &topic.name, "-b", &address]);
    broker.client().produce(&topic, 0, batch(&["first"]));
    let (mut piped, mut filed) = (consume().stdout(Stdio::piped()).spawn().unwrap(), broker.spawn(consume()));
    assert_eq!(BufReader::new(piped.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "first");
    broker.client().produce(&topic, 0, batch(&["second"]));
    assert!(piped.wait().unwrap().success());

    eventually("both records are printed", || filed.stdout() == "first\nsecond\n");
    broker.client().delete_topic(&topic);
    assert_eq!(filed.wait().code(), Some(1));
    assert_tells(&filed.log(), "the topic has been deleted");
}

#[test]
fn a_change_of_leader_loses_repeats_and_reorders_nothing() {
    ringmill_only!();
    let mut cluster = Cluster::of_brokers(3, &[]);
    let topic = cluster.assigned_topic(&[&[1, 2, 3]], &[]);
    let (node, address) = (&cluster[1], cluster[1].address.to_string());
    let mut consumer = node.spawn(node.ringmill(&["topic", "consume", &topic.name, "-n", "3000", "-b", &address]));
    let mut produce = node.ringmill(&["topic", "produce", &topic.name, "-b", &address]);
    let mut producer = produce.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut input = producer.stdin.take().unwrap();
    let numbers = |range: std::ops::Range<i32>| range.map(|number| format!("{number}\n")).collect::<String>();
    input.write_all(numbers(0..1000).as_bytes()).unwrap();
    eventually("the first lines are read", || consumer.stdout() == numbers(0..1000));

    // Broker 2 gets a batch that cannot be acknowledged, so that as the next leader it is sent that batch again.
    cluster.pause(3);
    let size = || crate::harness::files::batches(&cluster[2].partition_directory(&topic, 0)).len();
    let before = size();
    input.write_all(numbers(1000..2000).as_bytes()).unwrap();
    eventually("the follower has the batch", || size() > before);
    cluster.kill(&[1]);
    cluster.resume(3);
    input.write_all(numbers(2000..3000).as_bytes()).unwrap();
    drop(input);

    assert!(wait_for("the producer ends", || producer.try_wait().unwrap()).success());
    assert!(consumer.wait().success());
    assert_eq!(consumer.stdout(), numbers(0..3000));
    assert_eq!(cluster.values(&topic, 0).len(), 3000);
}
