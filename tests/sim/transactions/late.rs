//! Writes, markers and ends that arrive after their transaction is over.

use ringmill_net::client::Topic;
use ringmill_wire::ErrorCode;
use ringmill_wire::transaction::Outcome::{Abort, Commit};
use ringmill_wire::transaction::Protocol;

use super::stage::Stage;
use super::staged;
use super::writer::{Writer, commit_offset};
use crate::harness::{Death, is_retriable, millis, refusal, scenario, secs};

#[test]
fn a_write_that_comes_after_the_abort_opens_no_transaction() {
    staged(4, async |stage| {
        let topic = stage.outsiders_topic("events").await;
        let mut writer = stage.writer("orders").await;
        writer.write(&topic, 0, "sent").await;
        let late = [writer.prepare(&topic, 0, "late").await, writer.prepare(&topic, 1, "late").await];
        writer.finish(&stage, Abort).await;
        stage.outsider().kill(Death::Crash);
        stage.heal().await;

        let expected = match stage.protocol {
            Protocol::Explicit => ErrorCode::TransactionAbortable,
            Protocol::Implicit => ErrorCode::InvalidProducerEpoch,
        };
        for (write, partition) in late.iter().zip(0..) {
            assert_eq!(write.deliver(&mut writer.client).await, Err(expected));
            assert!(stage.settled(&topic, partition).await.is_empty());
        }
    });
}

#[test]
fn a_write_whose_enrolment_is_overtaken_by_the_marker_is_refused() {
    staged(6, async |stage| {
        let topic = stage.outsiders_topic("events").await;
        // Its write opens the leader's line to the coordinator. The markers will open another, which is not held up.
        let mut other = stage.writer("other").await;
        other.write(&topic, 0, "other's").await;
        let mut writer = stage.writer("orders").await;
        let (write, mut client) = (writer.prepare(&topic, 0, "late").await, stage.outsider().connect().await);
        stage.world.sim.stall_connections(&stage.coordinator().machine, &stage.outsider().machine, secs(1)..=secs(1));
        let written = stage.world.spawn(async move { write.send(&mut client).await });
        stage.world.sleep(millis(100)).await;
        assert_eq!(stage.state("orders").await, "Ongoing");

        writer.finish(&stage, Abort).await;
        assert!(!written.is_finished());
        assert!(!is_retriable(refusal(written.join().await)));
        other.finish(&stage, Commit).await;
        assert_eq!(stage.settled(&topic, 0).await, ["other's"]);
    });
}

#[test]
fn offsets_that_come_after_the_abort_are_not_left_pending() {
    staged(4, async |stage| {
        let topic = stage.outsiders_topic("events").await;
        let mut writer = stage.writer("orders").await;
        writer.send_offset(&topic, 5).await;
        writer.finish(&stage, Commit).await;
        writer.send_offset(&topic, 6).await;
        assert_eq!(stage.stable_offset(&topic).await, Err(ErrorCode::UnstableOffsetCommit));
        let before = writer.calls.clone();
        writer.finish(&stage, Abort).await;

        assert!(commit_offset(&mut writer.client, &before, &topic, 7).await.is_err());
        assert_eq!(stage.stable_offset(&topic).await, Ok(5));
    });
}

/// Commits two transactions, and leaves the second one's marker on its way for 12 s.
async fn commit_with_a_slow_marker(stage: &Stage) -> (Topic, Writer) {
    let topic = stage.outsiders_topic("events").await;
    let mut writer = stage.writer("orders").await;
    writer.write(&topic, 0, "first").await;
    writer.finish(stage, Commit).await;
    writer.write(&topic, 0, "second").await;
    stage.world.sim.stall_connections(&stage.coordinator().machine, &stage.outsider().machine, secs(12)..=secs(12));
    writer.end(Commit).await.unwrap();
    stage.world.sleep(millis(100)).await;
    assert_eq!(stage.read(&topic, 0).await, (vec!["first".to_owned()], true));
    (topic, writer)
}

/// Opens a third transaction before that marker arrives, and aborts it afterwards.
async fn outlast_the_slow_marker(stage: &Stage, topic: &Topic, mut writer: Writer) {
    stage.world.within(secs(11), "the next transaction", writer.write(topic, 0, "third")).await;
    stage.world.sleep(secs(12)).await;
    assert_eq!(stage.read(topic, 0).await, (vec!["first".to_owned(), "second".to_owned()], true));
    writer.finish(stage, Abort).await;
    assert_eq!(stage.settled(topic, 0).await, ["first", "second"]);
}

#[test]
fn a_marker_that_was_given_up_and_sent_again_does_not_end_the_next_transaction() {
    staged(4, async |stage| {
        let (topic, writer) = commit_with_a_slow_marker(&stage).await;
        outlast_the_slow_marker(&stage, &topic, writer).await;
    });
}

#[test]
fn an_earlier_coordinators_marker_does_not_end_the_next_transaction() {
    staged(4, async |stage| {
        let (topic, mut writer) = commit_with_a_slow_marker(&stage).await;
        // Each time that it asks the stranded broker who coordinates, it loses an attempt.
        writer.client.timeout = secs(1);
        stage.strand_coordinator();
        outlast_the_slow_marker(&stage, &topic, writer).await;
    });
}

#[test]
fn with_an_epoch_for_each_transaction_a_late_end_does_not_end_the_next() {
    scenario(2, async |world| {
        let stage = Stage::new(&world, Protocol::Implicit).await;
        let topic = stage.outsiders_topic("events").await;
        let mut writer = stage.writer("orders").await;
        writer.write(&topic, 0, "first").await;
        let before = writer.calls.clone();
        writer.finish(&stage, Commit).await;
        writer.write(&topic, 0, "second").await;

        let mut client = stage.coordinator().connect().await;
        for outcome in [Commit, Abort] {
            assert_eq!(refusal(before.end(&mut client, outcome).await), ErrorCode::ProducerFenced);
        }
        assert_eq!(stage.read(&topic, 0).await, (vec!["first".to_owned()], true));
        writer.finish(&stage, Commit).await;
        assert_eq!(stage.settled(&topic, 0).await, ["first", "second"]);
    });
}
