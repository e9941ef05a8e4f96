//! Compaction of a topic that transactions write to.

use ringmill_net::client::Topic;
use ringmill_wire::batch::BatchBuilder;

use super::reader::{COMMITTED, UNCOMMITTED};
use super::writer::{EXPLICIT, IMPLICIT, Writer};
use super::{SETTINGS, shared_broker};
use crate::harness::batches::{headers, now_ms};
use crate::harness::{Broker, Client, persist};

const FILLER: &str = "filler";
const FILLER_INTERVAL_MS: i64 = 100;

/// Nearly every batch has a segment of its own, and is cleaned as soon as there is a later one.
fn compacted_topic(client: &mut Client) -> Topic {
    let eager = [("min.cleanable.dirty.ratio", "0"), ("segment.ms", "1"), ("delete.retention.ms", "1")];
    client.new_topic(1, &[&eager[..], &[("cleanup.policy", "compact")]].concat())
}

fn values(client: &mut Client, isolation: i8, topic: &Topic) -> Vec<String> {
    client.consume(isolation, topic, 0, i32::MAX).into_iter().filter(|value| value != FILLER).collect()
}

/// Gives the cleaner work until `check` succeeds.
#[track_caller]
fn clean_until<E: std::fmt::Debug>(client: &mut Client, topic: &Topic, check: impl Fn(&mut Client) -> Result<(), E>) {
    let mut filled = None;
    persist("the log is cleaned", || {
        if filled.is_none_or(|last| now_ms() - last >= FILLER_INTERVAL_MS) {
            let (mut builder, text) = (BatchBuilder::default(), Some(FILLER.as_bytes()));
            client.produce(topic, 0, builder.push(*filled.insert(now_ms()), text, text).finish().freeze());
        }
        check(client)
    });
}

#[track_caller]
fn clean_until_left(client: &mut Client, topic: &Topic, expected: &[&str]) {
    clean_until(client, topic, |client| match values(client, UNCOMMITTED, topic) {
        left if left == expected => Ok(()),
        left => Err(left),
    });
}

/// Waits until no record and no marker is left below `offset`.
#[track_caller]
fn clean_until_bare_below(client: &mut Client, topic: &Topic, offset: i64) {
    clean_until(client, topic, |client| {
        let batches = (0..offset).flat_map(|from| headers(client.fetch_as(UNCOMMITTED, topic, from).bytes()));
        let mut left = batches.filter(|header| header.record_count > 0).map(|header| header.base_offset.0);
        left.find(|base| *base < offset).map_or(Ok(()), Err)
    });
}

#[test]
fn once_early_transactions_are_cleaned_away_a_read_from_any_offset_reaches_the_end() {
    let broker = shared_broker();
    let (mut client, mut writer) = (broker.client(), Writer::new(&broker, EXPLICIT));
    let topic = compacted_topic(&mut client);
    for round in 0..6 {
        writer.write(&topic, 0, &[&format!("key={round}")]);
        writer.commit();
    }
    clean_until_bare_below(&mut client, &topic, 10);

    for isolation in [UNCOMMITTED, COMMITTED] {
        for start in 0..client.end_offset(&topic, 0) {
            let last = headers(client.fetch_as(isolation, &topic, start).bytes()).pop();
            assert!(last.is_some_and(|last| last.last_offset().0 >= start), "from offset {start}: {last:?}");
            let mut read = client.consume(isolation, &topic, start, 1);
            read.retain(|value| value != FILLER);
            assert_eq!(read, ["key=5"][..usize::from(start <= 10)], "from offset {start}");
        }
    }
}

#[test]
fn an_aborted_record_is_cleaned_away_and_supersedes_nothing() {
    let mut broker = Broker::start_with(SETTINGS);
    let (mut client, mut writer) = (broker.client(), Writer::new(&broker, IMPLICIT));
    let topic = compacted_topic(&mut client);
    writer.write(&topic, 0, &["a=aborted", "b=aborted"]);
    writer.abort();
    writer.write(&topic, 0, &["a=committed"]);
    writer.commit();
    writer.write(&topic, 0, &["a=aborted again"]);
    writer.abort();

    clean_until_left(&mut client, &topic, &["a=committed"]);
    clean_until_bare_below(&mut client, &topic, 3);
    assert_eq!(values(&mut client, COMMITTED, &topic), ["a=committed"]);

    broker.kill();
    broker.boot();
    let mut client = broker.client();
    assert_eq!(values(&mut client, COMMITTED, &topic), ["a=committed"]);
    assert!(matches!(client.latest(&topic), (stable, end) if stable == end));
}

#[test]
fn nothing_is_cleaned_from_an_open_transaction_on_until_it_ends() {
    let broker = shared_broker();
    let (mut client, [mut quick, mut slow]) =
        (broker.client(), [IMPLICIT, EXPLICIT].map(|it| Writer::new(&broker, it)));
    let topic = compacted_topic(&mut client);
    let mut commit = |values: &[&str]| {
        quick.write(&topic, 0, values);
        quick.commit();
    };
    commit(&["a=1", "b=1", "b=2"]);
    // Its date starts a segment, so it holds back no earlier record.
    slow.add(&topic, &[0]);
    slow.send(&slow.request(&topic, [(0, slow.batch(0, now_ms() + 5, &["a=open"]))])).unwrap();
    commit(&["c=1", "c=2"]);

    clean_until_left(&mut client, &topic, &["a=1", "b=2", "a=open", "c=1", "c=2"]);
    assert_eq!(values(&mut client, COMMITTED, &topic), ["a=1", "b=2"]);
    slow.commit();
    clean_until_left(&mut client, &topic, &["b=2", "a=open", "c=2"]);
    assert_eq!(values(&mut client, COMMITTED, &topic), ["b=2", "a=open", "c=2"]);
}
