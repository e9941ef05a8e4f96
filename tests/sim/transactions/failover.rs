//! The coordinator goes, at each step of a transaction.

use ringmill_wire::ErrorCode;
use ringmill_wire::transaction::Outcome::{Abort, Commit};

use super::stage::{MIN_ISR_2, Stage};
use super::staged;
use super::writer::Writer;
use crate::harness::{Death, Task, is_retriable, millis, refusal, secs};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Init,
    FirstWrite,
    SecondWrite,
    Offsets,
    End,
    Markers,
}

/// Takes the coordinator away within the few round trips that a step lasts. The task ends once it is replaced.
fn strike_soon(stage: &Stage) -> Task<()> {
    let stage = stage.clone();
    stage.world.clone().spawn(async move {
        stage.world.sleep(stage.world.pick_time(millis(3))).await;
        let coordinator = stage.coordinator();
        match stage.world.pick(0..4) {
            0 => coordinator.kill(Death::Crash),
            1 => coordinator.kill(Death::PowerLoss),
            2 => stage.cluster.isolate(coordinator.id),
            _ => coordinator.stop().await.unwrap(),
        }
        stage.until_replaced(coordinator.id).await;
    })
}

#[test]
fn a_transaction_ends_as_its_producer_said_at_whichever_step_its_coordinator_goes() {
    use Step::*;
    staged(8, async |stage| {
        let topic = stage.cluster.client().create_topic("events", 2, 3, &[MIN_ISR_2]).await;
        let (mut committed, mut offset) = (Vec::new(), -1);
        for (fatal, round) in [Init, FirstWrite, SecondWrite, Offsets, End, End, Markers].into_iter().zip(0..) {
            let (value, outcome, mut strike) =
                (format!("{fatal:?} {round}"), stage.world.choose(&[Commit, Abort]), None);
            let mut reach = |step| strike = strike.take().or_else(|| (step == fatal).then(|| strike_soon(&stage)));
            reach(Init);
            let mut writer = stage.writer("orders").await;
            reach(FirstWrite);
            writer.write(&topic, 0, &value).await;
            reach(SecondWrite);
            writer.write(&topic, 1, &value).await;
            reach(Offsets);
            writer.send_offset(&topic, round).await;
            reach(End);
            assert_eq!(writer.end(outcome).await, Ok(()), "{value}");
            reach(Markers);
            strike.unwrap().join().await;

            stage.until_state("orders", if outcome == Commit { "CompleteCommit" } else { "CompleteAbort" }).await;
            if outcome == Commit {
                committed.push(value);
                offset = round;
            }
            stage.heal().await;
            assert_eq!(stage.settled(&topic, 0).await, committed);
            assert_eq!(stage.settled(&topic, 1).await, committed);
            assert_eq!(stage.stable_offset(&topic).await, Ok(offset));
        }
    });
}

#[test]
fn a_successor_writes_the_markers_that_are_missing_unasked() {
    staged(4, async |stage| {
        let (far, first) = (stage.outsiders_topic("far").await, stage.coordinator());
        let mut replicas = stage.cluster.partition(&stage.transactions, 0).replicas.to_vec();
        replicas.retain(|id| *id != first.id);
        let near = stage.cluster.client().create_assigned("near", &[&[replicas[0].0]], &[]).await;
        let mut writer = stage.writer("orders").await;
        writer.write(&near, 0, "a").await;
        writer.write(&far, 0, "b").await;

        stage.world.sim.partition(&first.machine, &stage.outsider().machine);
        writer.end(Commit).await.unwrap();
        stage.world.sleep(millis(500)).await;
        assert_eq!(stage.settled(&near, 0).await, ["a"]);
        assert_eq!(stage.read(&far, 0).await, (vec![], true));
        first.kill(Death::PowerLoss);

        stage.until_state("orders", "CompleteCommit").await;
        assert_eq!(stage.settled(&near, 0).await, ["a"]);
        assert_eq!(stage.settled(&far, 0).await, ["b"]);
    });
}

#[test]
fn a_decision_that_is_not_replicated_is_neither_acknowledged_nor_carried_out() {
    staged(4, async |stage| {
        let topic = stage.outsiders_topic("events").await;
        let mut writer = stage.writer("orders").await;
        writer.write(&topic, 0, "a").await;

        let first = stage.strand_coordinator();
        let answer = refusal(writer.calls.end(&mut first.connect().await, Commit).await);
        assert!(is_retriable(answer), "{answer}");
        assert_eq!(stage.read(&topic, 0).await, (vec![], true));

        stage.until_replaced(first.id).await;
        writer.finish(&stage, Abort).await;
        stage.heal().await;
        assert!(stage.settled(&topic, 0).await.is_empty());
    });
}

#[test]
fn a_commit_whose_answer_was_lost_succeeds_again_at_the_successor() {
    staged(4, async |stage| {
        let topic = stage.outsiders_topic("events").await;
        let mut writer = stage.writer("orders").await;
        writer.write(&topic, 0, "a").await;
        let told = writer.calls.end(&mut stage.coordinator().connect().await, Commit).await.unwrap();
        stage.world.sleep(stage.world.pick_time(millis(4))).await;
        stage.coordinator().kill(Death::PowerLoss);

        assert_eq!(writer.end(Abort).await, Err(ErrorCode::InvalidTxnState));
        assert_eq!(writer.end(Commit).await, Ok(()));
        assert_eq!(writer.calls.producer, told);
        assert_eq!(stage.settled(&topic, 0).await, ["a"]);
    });
}

#[test]
fn a_replaced_coordinator_does_not_take_the_next_commit_for_a_retry() {
    staged(4, async |stage| {
        let topic = stage.outsiders_topic("events").await;
        let mut writer = stage.writer("orders").await;
        writer.write(&topic, 0, "first").await;
        writer.finish(&stage, Commit).await;
        let first = stage.strand_coordinator();
        stage.until_replaced(first.id).await;
        writer.write(&topic, 0, "second").await;

        let answer = refusal(writer.calls.end(&mut first.connect().await, Commit).await);
        assert!(is_retriable(answer), "{answer}");
        writer.finish(&stage, Commit).await;
        assert_eq!(stage.settled(&topic, 0).await, ["first", "second"]);
    });
}

#[test]
fn a_successor_times_out_the_transaction_of_a_producer_that_has_gone() {
    staged(4, async |stage| {
        let topic = stage.outsiders_topic("events").await;
        let mut writer = Writer::start(&stage, "orders", secs(10)).await;
        writer.write(&topic, 0, "a").await;
        writer.send_offset(&topic, 7).await;
        stage.world.sleep(secs(6)).await;
        stage.coordinator().kill(Death::Crash);
        assert_eq!(stage.state("orders").await, "Ongoing");

        stage.world.within(secs(5), "the abort", stage.until_state("orders", "CompleteAbort")).await;
        assert!(stage.settled(&topic, 0).await.is_empty());
        assert_eq!(stage.stable_offset(&topic).await, Ok(-1));
        assert!(writer.end(Commit).await.is_err());
    });
}

#[test]
fn a_producer_that_was_fenced_stays_fenced_at_the_successor() {
    staged(4, async |stage| {
        let topic = stage.outsiders_topic("events").await;
        let mut zombie = stage.writer("orders").await;
        zombie.write(&topic, 0, "zombie's").await;
        let unsent = zombie.prepare(&topic, 1, "zombie's").await;
        let mut writer = stage.writer("orders").await;
        stage.coordinator().kill(Death::PowerLoss);

        assert_eq!(unsent.deliver(&mut zombie.client).await, Err(ErrorCode::InvalidProducerEpoch));
        assert_eq!(zombie.end(Commit).await, Err(ErrorCode::ProducerFenced));
        writer.write(&topic, 0, "successor's").await;
        writer.finish(&stage, Commit).await;
        assert_eq!(stage.settled(&topic, 0).await, ["successor's"]);
        assert!(stage.settled(&topic, 1).await.is_empty());
    });
}
