//! Transactions across the end of a broker's process.

use std::fs;

use ringmill_wire::ErrorCode;
use ringmill_wire::transaction::Outcome;

use super::SETTINGS;
use super::writer::{EXPLICIT, IMPLICIT, Writer};
use crate::harness::{Broker, eventually, files};

/// `interrupt` leaves the broker stopped, and is given the partition's directory.
fn transactions_survive(interrupt: impl Fn(&mut Broker, &std::path::Path)) {
    let mut broker = Broker::start_with(SETTINGS);
    let topic = broker.client().new_topic(1, &[("segment.ms", "5")]);
    let [mut old, mut new, mut fenced] = [EXPLICIT, IMPLICIT, EXPLICIT].map(|version| Writer::new(&broker, version));
    fenced.write(&topic, 0, &["fenced"]);
    new.write(&topic, 0, &["committed"]);
    fenced.successor(&broker);
    new.commit();
    old.write(&topic, 0, &["to commit"]);
    new.write(&topic, 0, &["to abort"]);
    let (directory, before) = (broker.partition_directory(&topic, 0), broker.client().producers(&topic.name, 0));

    interrupt(&mut broker, &directory);
    broker.boot();
    let mut client = broker.client();
    [&mut old, &mut new, &mut fenced].into_iter().for_each(|writer| writer.reconnect(&broker));
    assert_eq!(client.latest(&topic), (4, 6));
    assert_eq!(client.committed_values(&topic), ["committed"]);
    assert_eq!(client.producers(&topic.name, 0), before);
    assert_eq!(fenced.send(&fenced.request_at(&topic, 1)), Err(ErrorCode::InvalidProducerEpoch));
    assert_eq!(old.send(&old.request_at(&topic, 0)), Ok(4), "a retry is recognised");

    old.write(&topic, 0, &["after the restart"]);
    new.abort();
    old.commit();
    assert_eq!(client.latest(&topic), (9, 9));
    assert_eq!(client.committed_values(&topic), ["committed", "to commit", "after the restart"]);
}

#[test]
fn open_and_aborted_transactions_survive_a_clean_stop() {
    transactions_survive(|broker, _| broker.stop());
}

#[test]
fn open_and_aborted_transactions_survive_a_kill() {
    transactions_survive(|broker, _| broker.kill());
}

#[test]
fn open_and_aborted_transactions_are_rebuilt_from_the_segments_alone() {
    transactions_survive(|broker, directory| {
        broker.stop();
        for suffix in [".txnindex", ".snapshot", ".index", ".timeindex"] {
            let derived = files::ending_with(directory, suffix);
            assert!(!derived.is_empty(), "no {suffix} file was written");
            derived.iter().for_each(|path| fs::remove_file(path).unwrap());
        }
    });
}

#[test]
fn a_decision_that_was_answered_just_before_a_kill_reaches_every_partition() {
    let mut broker = Broker::start_with(SETTINGS);
    let topics = [(); 4].map(|()| broker.client().new_topic(1, &[]));
    for (version, outcome) in [(EXPLICIT, Outcome::Commit), (IMPLICIT, Outcome::Abort), (IMPLICIT, Outcome::Commit)] {
        let mut writer = Writer::new(&broker, version);
        topics.iter().for_each(|topic| _ = writer.write(topic, 0, &[&format!("v{version} {outcome:?}")]));
        writer.decide(outcome);
        broker.kill();
        broker.boot();
    }

    let mut client = broker.client();
    for topic in &topics {
        eventually("no transaction is open", || matches!(client.latest(topic), (stable, end) if stable == end));
        assert_eq!(client.committed_values(topic), ["v11 Commit", "v12 Commit"]);
    }
}
