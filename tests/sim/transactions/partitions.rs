//! A transaction's partitions move, go and come back.

use ringmill_wire::transaction::Outcome::{Abort, Commit};

use super::stage::MIN_ISR_2;
use super::staged;
use crate::harness::{Death, is_retriable, millis, refusal, secs};

#[test]
fn a_transaction_commits_though_one_of_its_topics_is_deleted() {
    staged(8, async |stage| {
        let (kept, doomed) = (stage.outsiders_topic("kept").await, stage.outsiders_topic("doomed").await);
        let mut writer = stage.writer("orders").await;
        writer.write(&kept, 0, "a").await;
        writer.write(&doomed, 0, "b").await;

        // The deletion comes before the markers, among them or after them.
        let (mut admin, delay) = (stage.cluster.client(), stage.world.pick_time(millis(15)));
        let deleted = stage.world.spawn(async move { admin.delete_topic(&doomed).await });
        stage.world.sleep(delay).await;
        writer.finish(&stage, Commit).await;
        deleted.join().await;
        assert_eq!(stage.settled(&kept, 0).await, ["a"]);
    });
}

#[test]
fn deleting_a_topic_that_has_no_leader_frees_the_transaction_that_waits_for_it() {
    staged(2, async |stage| {
        let topic = stage.outsiders_topic("events").await;
        let mut writer = stage.writer("orders").await;
        writer.write(&topic, 0, "a").await;
        stage.outsider().kill(Death::Crash);
        writer.end(Commit).await.unwrap();
        stage.world.sleep(secs(5)).await;
        assert_eq!(stage.state("orders").await, "PrepareCommit");

        writer.client.delete_topic(&topic).await;
        stage.until_state("orders", "CompleteCommit").await;
    });
}

#[test]
fn a_topic_that_is_made_again_during_a_transaction_gets_its_marker() {
    staged(4, async |stage| {
        let old = stage.outsiders_topic("events").await;
        let mut writer = stage.writer("orders").await;
        writer.write(&old, 0, "old").await;
        writer.client.delete_topic(&old).await;
        let new = stage.outsiders_topic("events").await;
        assert_ne!(new.id, old.id);
        writer.write(&new, 0, "new").await;
        stage.coordinator().kill(Death::Crash);

        writer.finish(&stage, Commit).await;
        assert_eq!(stage.settled(&new, 0).await, ["new"]);
    });
}

#[test]
fn a_write_whose_leader_changes_during_its_enrolment_is_stored_once_by_the_next() {
    staged(6, async |stage| {
        let (first, coordinator) = (stage.outsider(), stage.coordinator());
        let others = stage.cluster.brokers().map(|node| node.id).filter(|id| ![first.id, coordinator.id].contains(id));
        let replicas: Vec<_> = std::iter::once(first.id).chain(others).map(|id| id.0).collect();
        let topic = stage.cluster.client().create_assigned("events", &[&replicas], &[MIN_ISR_2]).await;
        let mut other = stage.writer("other").await;
        other.write(&topic, 0, "other's").await;
        other.finish(&stage, Abort).await;

        let mut writer = stage.writer("orders").await;
        let (write, mut client) = (writer.prepare(&topic, 0, "a").await, first.connect().await);
        stage.world.sim.stall_connections(&coordinator.machine, &first.machine, secs(3)..=secs(3));
        let sent = stage.world.spawn(async move { (write.send(&mut client).await, write) });
        stage.world.sleep(millis(100)).await;
        // The leader lives on, and hears from the coordinator after it has been replaced.
        let controller = stage.cluster.voters().next().unwrap();
        stage.world.sim.partition(&first.machine, &controller.machine);
        stage.cluster.until("the lead moves", &topic, 0, |state| state.leader != first.id).await;
        if stage.world.one_in(2) {
            stage.world.sim.heal_all();
        }
        stage.world.sleep(secs(3)).await;
        stage.heal().await;

        let (answer, write) = sent.join().await;
        assert!(is_retriable(refusal(answer)));
        write.deliver(&mut writer.client).await.unwrap();
        writer.finish(&stage, Commit).await;
        assert_eq!(stage.settled(&topic, 0).await, ["a"]);
    });
}

#[test]
fn a_marker_follows_its_partition_to_the_next_leader() {
    staged(8, async |stage| {
        let first = stage.outsider();
        let others = stage.cluster.brokers().map(|node| node.id).filter(|id| *id != first.id).take(2);
        let replicas: Vec<_> = std::iter::once(first.id).chain(others).map(|id| id.0).collect();
        let topic = stage.cluster.client().create_assigned("events", &[&replicas], &[MIN_ISR_2]).await;
        let mut writer = stage.writer("orders").await;
        writer.write(&topic, 0, "first").await;
        writer.end(Commit).await.unwrap();
        stage.world.sleep(stage.world.pick_time(millis(2))).await;
        first.kill(stage.world.choose(&[Death::Crash, Death::PowerLoss]));

        stage.world.within(secs(3), "the commit", stage.until_state("orders", "CompleteCommit")).await;
        writer.write(&topic, 0, "second").await;
        writer.finish(&stage, Abort).await;
        assert_eq!(stage.settled(&topic, 0).await, ["first"]);
    });
}

#[test]
fn a_partition_with_no_leader_holds_up_only_its_own_transactions() {
    staged(2, async |stage| {
        let lost = stage.outsiders_topic("lost").await;
        let sound = stage.cluster.client().create_assigned("sound", &[&[stage.coordinator().id.0]], &[]).await;
        let (mut stuck, mut writer) = (stage.writer("stuck").await, stage.writer("orders").await);
        stuck.write(&lost, 0, "a").await;
        stage.outsider().kill(Death::Crash);
        stuck.end(Commit).await.unwrap();

        writer.write(&sound, 0, "b").await;
        writer.finish(&stage, Commit).await;
        assert_eq!(stage.settled(&sound, 0).await, ["b"]);
        assert_eq!(stage.state("stuck").await, "PrepareCommit");

        stage.heal().await;
        stage.until_state("stuck", "CompleteCommit").await;
        assert_eq!(stage.settled(&lost, 0).await, ["a"]);
    });
}
