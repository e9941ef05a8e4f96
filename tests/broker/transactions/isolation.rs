//! What Fetch and ListOffsets show of open, aborted and committed transactions.

use ringmill_net::client::requests::{self, LATEST};
use ringmill_wire::Offset;
use ringmill_wire::batch::Codec;
use ringmill_wire::messages::{FetchRequest, ListOffsetsRequest};
use ringmill_wire::transaction::Outcome;

use super::reader::{Answer, COMMITTED, UNCOMMITTED, fetching};
use super::shared_broker;
use super::writer::{EXPLICIT, IMPLICIT, Writer};
use crate::harness::FOREVER_MS;
use crate::harness::batches::{batch, dated, now_ms};
use crate::harness::responses::fetched_offsets;

const LARGEST_TIMESTAMP: i64 = -3;

#[test]
fn list_offsets_stops_at_an_open_transaction_for_read_committed() {
    let broker = shared_broker();
    let (mut client, mut writer) = (broker.client(), Writer::new(&broker, EXPLICIT));
    let (topic, start) = (client.new_topic(1, &[]), now_ms() - 10_000);
    client.produce(&topic, 0, dated(Codec::None, [start, start + 1]));
    writer.add(&topic, &[0]);
    assert_eq!(writer.send(&writer.request(&topic, [(0, writer.batch(0, start + 100, &["a", "b", "c"]))])), Ok(2));

    for version in 2..=*client.versions::<ListOffsetsRequest>().end() {
        let mut both = |time| {
            let request = |isolation| requests::list_offsets(&topic, [(0, time)]).with_isolation_level(isolation);
            [COMMITTED, UNCOMMITTED].map(|it| client.call_at(version, &request(it)).topics[0].partitions[0].offset)
        };
        assert_eq!([both(LATEST), both(start + 50), both(start + 1)], [[2, 5], [-1, 2], [1, 1]], "v{version}");
    }
    assert_eq!([COMMITTED, UNCOMMITTED].map(|it| client.offset_as(it, &topic, LARGEST_TIMESTAMP)), [-1, 2]);

    writer.commit();
    assert_eq!(client.latest(&topic), (6, 6));
    assert_eq!(client.offset_as(COMMITTED, &topic, start + 50), 2);
}

#[test]
fn a_tailing_consumer_skips_five_aborted_transactions_and_gets_the_committed_one() {
    let broker = shared_broker();
    let (mut client, mut writer) = (broker.client(), Writer::new(&broker, EXPLICIT));
    let (topic, mut position, mut seen) = (client.new_topic(1, &[]), 0, Vec::new());
    for round in 0..6 {
        writer.write(&topic, 0, &[&format!("round {round}")]);
        let open = client.fetch_as(COMMITTED, &topic, position);
        assert_eq!((open.batches(), open.marks()), (vec![], (2 * round, 2 * round + 1)));

        let waiting = client.park(&fetching(&topic, COMMITTED, position).with_max_wait_ms(FOREVER_MS));
        writer.decide(if round < 5 { Outcome::Abort } else { Outcome::Commit });
        seen.extend(Answer::new(client.receive(waiting)).consume(&mut position));
    }
    assert_eq!((seen, position), (vec![(10, "round 5".to_owned())], 12));
}

#[test]
fn an_aborted_record_reaches_both_levels_and_only_read_committed_is_told() {
    let broker = shared_broker();
    let (mut client, mut writer) = (broker.client(), Writer::new(&broker, EXPLICIT));
    let topic = client.new_topic(1, &[]);
    writer.write(&topic, 0, &["a"]);
    writer.abort();

    for version in client.versions::<FetchRequest>() {
        for (isolation, aborted) in [(UNCOMMITTED, None), (COMMITTED, Some(vec![(writer.producer.id.0, 0)]))] {
            let answer = Answer::new(client.call_at(version, &fetching(&topic, isolation, 0)));
            assert_eq!((answer.batches(), answer.markers()), (vec![0, 1], vec![(1, Outcome::Abort)]), "v{version}");
            assert_eq!((answer.aborted(), answer.marks()), (aborted, (2, 2)), "v{version}");
        }
    }
    assert_eq!(client.fetch_as(COMMITTED, &topic, 2).aborted(), Some(vec![]));
}

#[test]
fn the_oldest_open_transaction_holds_back_all_that_follows_it() {
    let broker = shared_broker();
    let (mut client, [mut old, mut new]) = (broker.client(), [EXPLICIT, IMPLICIT].map(|it| Writer::new(&broker, it)));
    let topic = client.new_topic(1, &[]);
    client.produce(&topic, 0, batch(&["before"]));
    old.write(&topic, 0, &["old"]);
    new.write(&topic, 0, &["new"]);
    client.produce(&topic, 0, batch(&["after"]));
    new.commit();

    assert_eq!(client.latest(&topic), (1, 5));
    assert_eq!(client.fetch_as(COMMITTED, &topic, 0).batches(), [0]);
    let uncommitted = client.fetch_as(UNCOMMITTED, &topic, 0);
    assert_eq!((uncommitted.batches(), uncommitted.marks()), (vec![0, 1, 2, 3, 4], (1, 5)));
    for offset in 1..=5 {
        let answer = client.fetch_as(COMMITTED, &topic, offset);
        assert_eq!((answer.batches(), answer.marks()), (vec![], (1, 5)), "from offset {offset}");
    }

    old.abort();
    assert_eq!(client.committed_values(&topic), ["before", "new", "after"]);
}

#[test]
fn a_waiting_fetch_ends_at_the_marker_on_whichever_shard_and_not_at_a_record() {
    let broker = shared_broker();
    let (mut client, mut writer) = (broker.client(), Writer::new(&broker, IMPLICIT));
    let topic = client.new_topic(4, &[]);
    for partition in 0..4 {
        let positions = (0..4).map(|index| (index, Offset(if index < partition { 3 } else { 0 })));
        let request = requests::fetch(&topic, positions).with_isolation_level(COMMITTED).with_max_wait_ms(FOREVER_MS);
        let waiting = client.park(&request);
        writer.write(&topic, partition, &["a"]);
        writer.client.produce(&topic, partition, batch(&["plain"]));
        client.assert_unanswered();

        writer.commit();
        let expected = (0..4).map(|index| (index, if index == partition { vec![0, 1] } else { vec![] }));
        assert_eq!(fetched_offsets(client.receive(waiting)), Vec::from_iter(expected));
    }
}

#[test]
fn an_incremental_fetch_is_given_a_transaction_once_it_has_ended() {
    let broker = shared_broker();
    let (mut client, mut writer) = (broker.client(), Writer::new(&broker, IMPLICIT));
    let topic = client.new_topic(1, &[]);
    writer.write(&topic, 0, &["a"]);
    let first = client.call(&fetching(&topic, COMMITTED, 0).with_session_epoch(0));
    let next = fetching(&topic, COMMITTED, 0).with_topics(vec![]).with_session_id(first.session_id);
    assert_eq!(Answer::new(first).marks(), (0, 1));

    let waiting = client.park(&next.with_session_epoch(1).with_max_wait_ms(FOREVER_MS));
    writer.abort();
    let answer = Answer::new(client.receive(waiting));
    assert_eq!((answer.batches(), answer.aborted()), (vec![0, 1], Some(vec![(writer.producer.id.0, 0)])));
}

#[test]
fn interleaved_transactions_read_the_same_from_any_offset_in_any_portions() {
    let broker = shared_broker();
    let mut client = broker.client();
    let mut writers = [EXPLICIT, IMPLICIT, EXPLICIT].map(|version| (Writer::new(&broker, version), Vec::new()));
    let (topic, mut committed) = (client.new_topic(1, &[("segment.ms", "20")]), Vec::new());
    for step in 0..30_usize {
        let (writer, open) = &mut writers[step * step % 7 % 3];
        let value = format!("step {step}");
        open.push((writer.write(&topic, 0, &[&value]), value));
        match step % 5 {
            1 => writer.abort(),
            3 => writer.commit(),
            _ => continue,
        }
        committed.extend(open.drain(..).filter(|_| step % 5 == 3));
    }
    writers.iter_mut().filter(|(_, open)| !open.is_empty()).for_each(|(writer, _)| writer.abort());
    committed.sort();

    for start in 0..client.end_offset(&topic, 0) {
        let expected = Vec::from_iter(committed.iter().filter(|(offset, _)| *offset >= start).map(|it| it.1.clone()));
        for max_bytes in [1, 250, i32::MAX] {
            assert_eq!(client.consume(COMMITTED, &topic, start, max_bytes), expected, "{max_bytes} B from {start}");
        }
    }
}
