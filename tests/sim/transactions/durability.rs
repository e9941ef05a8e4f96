//! What of a transaction survives when every machine loses its power.

use ringmill_wire::transaction::Outcome::Commit;

use super::stage::{MIN_ISR_2, Stage};
use super::staged;
use crate::harness::{Death, millis};

const SYNCED: (&str, &str) = ("flush.messages", "1");

/// Waits until the transactions' and the offsets' leaders do, or do not, wait for syncs.
async fn until_syncing(stage: &Stage, expected: [bool; 2]) {
    let syncs = |topic| {
        let leader = stage.cluster.partition(topic, 0).leader;
        stage.cluster.replica(leader, topic, 0).map(|replica| replica.syncs_first)
    };
    let is_so = || [&stage.transactions, &stage.offsets].map(syncs) == expected.map(Some);
    stage.world.until(&format!("the coordinators sync as in {expected:?}"), is_so).await;
}

#[test]
fn a_commit_to_a_synced_topic_survives_a_power_loss_everywhere_with_its_offsets() {
    staged(8, async |stage| {
        let topic = stage.cluster.client().create_topic("events", 2, 3, &[MIN_ISR_2, SYNCED]).await;
        until_syncing(&stage, [true, true]).await;
        let (mut writer, mut committed) = (stage.writer("orders").await, Vec::new());
        for round in 0..3 {
            committed.push(round.to_string());
            writer.write(&topic, 0, &round.to_string()).await;
            writer.write(&topic, 1, &round.to_string()).await;
            writer.send_offset(&topic, round).await;
            writer.end(Commit).await.unwrap();
            stage.world.sleep(stage.world.pick_time(millis(8))).await;
            stage.cluster.nodes().for_each(|node| node.kill(Death::PowerLoss));
            stage.heal().await;

            stage.until_state("orders", "CompleteCommit").await;
            assert_eq!(stage.settled(&topic, 0).await, committed);
            assert_eq!(stage.settled(&topic, 1).await, committed);
            assert_eq!(stage.stable_offset(&topic).await, Ok(round));
        }
    });
}

#[test]
fn the_coordinators_sync_while_any_topic_does_unless_they_are_told_otherwise() {
    staged(2, async |stage| {
        let (mut admin, elsewhere) = (stage.cluster.client(), [stage.outsider().id.0]);
        stage.outsiders_topic("plain").await;
        until_syncing(&stage, [false, false]).await;

        let synced = admin.create_assigned("synced", &[&elsewhere], &[SYNCED]).await;
        until_syncing(&stage, [true, true]).await;
        admin.delete_topic(&synced).await;
        until_syncing(&stage, [false, false]).await;

        assert_eq!(admin.try_set_topic_configs("plain", &[SYNCED]).await, Some(Ok(())));
        until_syncing(&stage, [true, true]).await;
        assert_eq!(admin.try_set_topic_configs(&stage.offsets.name, &[("flush.messages", "1000")]).await, Some(Ok(())));
        until_syncing(&stage, [true, false]).await;
    });
}
