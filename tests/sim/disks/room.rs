use ringmill_net::client::Topic;
use ringmill_wire::{ErrorCode, Offset};

use super::{ONE, TWO};
use crate::harness::{
    Broker, Cluster, DATA_DIR, Death, KIB, MIB, SECOND_DIR, Scenario, TWO_DIRS, batch, batch_of, refusal, relocate,
    scenario, secs, values,
};

fn leave_free(node: &Broker, bytes: usize) {
    node.machine.set_disk_capacity(Some(node.machine.disk_used_bytes() + bytes as u64));
}

#[test]
fn a_nearly_full_disk_refuses_producers_alone_and_takes_them_again_unaided() {
    scenario(6, async |world| {
        let cluster = Cluster::combined(&world, 1, &["ringmill.disk.reserve.bytes=1048576"]).await;
        let (mut client, node) = (cluster.client(), cluster.node(ONE));
        let (kept, filler) =
            (client.create_topic("kept", 1, 1, &[]).await, client.create_topic("filler", 1, 1, &[]).await);
        client.produce(&kept, 0, batch("a")).await.unwrap();
        client.commit("g", &kept, 0).await.unwrap();
        leave_free(node, 3 * MIB);
        world.sleep(secs(2)).await;
        client.set_cluster_configs(&[("log.cleaner.backoff.ms", "1000")]).await;

        let mut direct = node.connect().await;
        let refused = loop {
            if let refused @ Err(_) = direct.produce(&filler, 0, batch_of(16 * KIB)).await {
                break refused;
            }
        };
        assert_eq!(refusal(refused), ErrorCode::KafkaStorageError);
        assert_eq!(cluster.partition(&filler, 0).leader_epoch.0, 0, "the log has failed");
        client.commit("g", &kept, 1).await.unwrap();
        assert_eq!(values(&mut direct, &kept, 0).await, ["a"]);

        client.delete_topic(&filler).await;
        assert_eq!(client.produce(&kept, 0, batch("b")).await, Ok(Offset(1)));
    });
}

#[test]
fn a_log_that_runs_into_a_full_disk_opens_again_for_readers_and_later_for_writers() {
    scenario(6, async |world| {
        let cluster = Cluster::combined(&world, 1, &[]).await;
        let (mut client, node) = (cluster.client(), cluster.node(ONE));
        let topic = client.create_topic("t", 1, 1, &[]).await;
        client.produce(&topic, 0, batch("a")).await.unwrap();
        world.sleep(secs(2)).await;
        leave_free(node, 10);
        let refused = node.connect().await.produce(&topic, 0, batch_of(64 * KIB)).await;
        assert_eq!(refusal(refused), ErrorCode::KafkaStorageError);
        assert_eq!(client.values(&topic, 0).await, ["a"]);

        node.machine.set_disk_capacity(None);
        assert_eq!(client.produce(&topic, 0, batch("b")).await, Ok(Offset(1)));
    });
}

#[test]
fn a_node_starts_on_a_full_disk_and_deletes_a_topic_there() {
    scenario(6, async |world| {
        let cluster = Cluster::combined(&world, 1, &[]).await;
        let (mut client, node) = (cluster.client(), cluster.node(ONE));
        let (kept, filler) =
            (client.create_topic("kept", 1, 1, &[]).await, client.create_topic("filler", 1, 1, &[]).await);
        client.produce(&kept, 0, batch("a")).await.unwrap();
        node.kill(Death::Crash);
        leave_free(node, 0);
        node.start().await;
        assert_eq!(client.values(&kept, 0).await, ["a"]);
        client.delete_topic(&filler).await;
        world.until("its files are gone", || node.paths("filler").is_empty()).await;
    });
}

/// Topic `t`, whose follower on node 2 has left the ISR.
async fn with_follower_out_of_room(world: &Scenario, cluster: &Cluster) -> Topic {
    let (mut client, two) = (cluster.client(), cluster.node(TWO));
    let topic = client.create_assigned("t", &[&[1, 2]], &[]).await;
    client.timeout = secs(10);
    leave_free(two, 400 * KIB);
    while cluster.partition(&topic, 0).isr.len() == 2 {
        world.within(secs(6), "a write", client.produce(&topic, 0, batch_of(8 * KIB))).await.unwrap();
        world.sleep(secs(1) / 4).await;
    }
    topic
}

#[test]
fn a_follower_with_no_room_leaves_the_isr_long_before_it_would_lag_and_returns_unaided() {
    scenario(6, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &["ringmill.disk.reserve.bytes=1048576"]).await;
        let (topic, two) = (with_follower_out_of_room(&world, &cluster).await, cluster.node(TWO));
        assert_eq!(cluster.partition(&topic, 0).offline, []);
        two.machine.set_disk_capacity(None);
        cluster.until_in_sync(&topic, 0).await;
    });
}

#[test]
fn a_follower_with_no_room_copies_again_once_it_is_moved_to_a_directory_that_has_some() {
    scenario(6, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[TWO_DIRS, "ringmill.disk.reserve.bytes=1048576"]).await;
        let (topic, two) = (with_follower_out_of_room(&world, &cluster).await, cluster.node(TWO));
        let other = if two.paths("t-0")[0].starts_with(DATA_DIR) { SECOND_DIR } else { DATA_DIR };
        let mut admin = two.connect().await;
        // The directories share a disk, so the move must end before the first is measured again, as most do.
        world.sleep(secs(1) * world.pick(0..250) as u32 / 1000).await;
        two.machine.set_disk_capacity(None);
        relocate(&mut admin, "t", 0, other).await.unwrap();
        cluster.until_in_sync(&topic, 0).await;
    });
}
