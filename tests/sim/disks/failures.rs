use std::path::Path;

use ringmill_net::client::Topic;
use ringmill_rt::sim::DiskCall;
use ringmill_rt::{BytePosition, Lane};
use ringmill_wire::{ErrorCode, Offset};

use super::{ONE, TWO};
use crate::harness::{
    Broker, Cluster, DATA_DIR, Death, SECOND_DIR, Scenario, TWO_DIRS, batch, logged, refusal, relocate, scenario, secs,
    values,
};

fn fail(node: &Broker, dir: &'static str) {
    for call in [DiskCall::Read, DiskCall::Write, DiskCall::Sync, DiskCall::Name] {
        node.machine.fail_calls(call, move |path| path.starts_with(dir));
    }
    node.machine.evict_cache();
}

/// The partitions of `t` that a node has in one directory.
fn held_in(node: &Broker, dir: &str) -> Vec<i32> {
    (0..4).filter(|index| node.find(&format!("t-{index}")).is_some_and(|path| path.starts_with(dir))).collect()
}

fn offline(cluster: &Cluster, topic: &Topic) -> Vec<i32> {
    (0..4).filter(|index| !cluster.partition(topic, *index).offline.is_empty()).collect()
}

/// Four partitions with a record each, which broker 1 leads from two directories, the second of which has just failed.
async fn after_a_failure(world: &Scenario, replicas: &[i32]) -> (Cluster, Topic, Vec<i32>) {
    let cluster = Cluster::dedicated(world, 2, 1, &[TWO_DIRS]).await;
    let mut client = cluster.client();
    let topic = client.create_assigned("t", &[replicas; 4], &[]).await;
    for index in 0..4 {
        client.produce(&topic, index, batch("a")).await.unwrap();
    }
    let lost = held_in(cluster.node(ONE), SECOND_DIR);
    assert_eq!(lost.len(), 2);
    fail(cluster.node(ONE), SECOND_DIR);
    let refused = cluster.node(ONE).connect().await.produce(&topic, lost[0], batch("never")).await;
    assert_eq!(refusal(refused), ErrorCode::KafkaStorageError);
    world.until("even the idle replica is offline", || offline(&cluster, &topic) == lost).await;
    (cluster, topic, lost)
}

#[test]
fn a_failed_directory_takes_only_its_own_replicas_offline_and_gets_no_new_ones() {
    scenario(6, async |world| {
        let (cluster, topic, lost) = after_a_failure(&world, &[1, 2]).await;
        let mut client = cluster.client();
        for index in 0..4 {
            client.produce(&topic, index, batch("b")).await.unwrap();
            assert_eq!(client.values(&topic, index).await, ["a", "b"]);
            assert_eq!(cluster.partition(&topic, index).leader, if lost.contains(&index) { TWO } else { ONE });
        }
        let later = client.create_assigned("u", &[&[1], &[1], &[1]], &[]).await;
        for index in 0..3 {
            client.produce(&later, index, batch("c")).await.unwrap();
        }
    });
}

#[test]
fn a_node_starts_without_a_failed_directory_and_has_its_records_again_once_that_is_mended() {
    scenario(6, async |world| {
        let (cluster, topic, lost) = after_a_failure(&world, &[1]).await;
        let (mut client, one) = (cluster.client(), cluster.node(ONE));
        one.kill(Death::Crash);
        one.start().await;
        assert_eq!((offline(&cluster, &topic), held_in(one, DATA_DIR).len()), (lost, 2));
        assert_eq!(client.values(&topic, held_in(one, DATA_DIR)[0]).await, ["a"]);

        one.stop().await.unwrap();
        one.set(&format!("log.dirs={DATA_DIR}"));
        one.launch();
        assert!(one.end().await.unwrap_err().to_string().contains("of the last run is missing"));
        // A helper's last job holds the directory's lock. A real process would have exited.
        world.sleep(secs(1)).await;

        one.machine.clear_faults();
        one.set(TWO_DIRS);
        one.start().await;
        for index in 0..4 {
            assert_eq!(client.values(&topic, index).await[0], "a");
        }
    });
}

#[test]
fn the_replicas_of_a_directory_that_is_taken_out_are_copied_afresh() {
    scenario(6, async |world| {
        let (cluster, topic, _) = after_a_failure(&world, &[1, 2]).await;
        let one = cluster.node(ONE);
        _ = one.stop().await;
        one.set(&format!("log.dirs={DATA_DIR}"));
        one.start().await;
        for index in 0..4 {
            cluster.until_in_sync(&topic, index).await;
        }
        cluster.node(TWO).kill(Death::Crash);
        for index in 0..4 {
            assert_eq!(cluster.client().values(&topic, index).await, ["a"]);
        }
    });
}

#[test]
fn a_directory_that_comes_back_after_its_replicas_were_copied_afresh_has_them_set_aside() {
    scenario(4, async |world| {
        let (cluster, topic, lost) = after_a_failure(&world, &[1, 2]).await;
        let (mut client, one) = (cluster.client(), cluster.node(ONE));
        for dirs in [&*format!("log.dirs={DATA_DIR}"), TWO_DIRS] {
            _ = one.stop().await;
            one.machine.clear_faults();
            one.set(dirs);
            one.start().await;
            client.produce(&topic, lost[0], batch("b")).await.unwrap();
            cluster.until_in_sync(&topic, lost[0]).await;
        }
        assert_eq!((held_in(one, DATA_DIR).len(), one.paths("t-").len()), (4, 6));
        cluster.node(TWO).kill(Death::Crash);
        assert_eq!(client.values(&topic, lost[0]).await, ["a", "b", "b"]);
    });
}

#[test]
fn nothing_new_is_put_where_an_idle_disk_has_been_unmounted() {
    scenario(4, async |world| {
        let node = world.broker(2, &[TWO_DIRS]).await;
        let (mut client, disk) = (node.connect().await, node.machine.host().disk());
        let topic = client.create_topic("t", 1, 1, &[]).await.unwrap();
        client.produce(&topic, 0, batch("a")).await.unwrap();
        world.sleep(secs(2)).await;
        disk.rename(Path::new(SECOND_DIR), Path::new("/data/unmounted")).unwrap();
        if world.sim.seed() % 2 == 0 {
            relocate(&mut client, "t", 0, SECOND_DIR).await.unwrap();
        } else {
            let later = client.create_topic("u", 1, 1, &[]).await.unwrap();
            client.produce(&later, 0, batch("b")).await.unwrap();
        }
        world.sleep(secs(2)).await;
        assert!(disk.list(Path::new(SECOND_DIR)).is_err());
        assert_eq!(values(&mut client, &topic, 0).await, ["a"]);
    });
}

#[test]
fn a_copy_that_a_move_never_confirmed_is_not_served_while_its_original_is_out_of_reach() {
    scenario(2, async |world| {
        let cluster = Cluster::dedicated(&world, 1, 1, &[TWO_DIRS]).await;
        let (mut client, one) = (cluster.client(), cluster.node(ONE));
        let topic = client.create_assigned("t", &[&[1]], &[]).await;
        client.produce(&topic, 0, batch("a")).await.unwrap();
        // The original cannot be given up, and then the copy cannot be either.
        one.machine.fail_calls(DiskCall::Name, |path| path.to_string_lossy().ends_with("-delete"));
        relocate(&mut one.connect().await, "t", 0, SECOND_DIR).await.unwrap();
        world.sleep(secs(1)).await;
        client.produce(&topic, 0, batch("b")).await.unwrap();
        assert_eq!(held_in(one, DATA_DIR), [0]);
        assert!(one.paths("t-0").contains(&Path::new(SECOND_DIR).join("t-0")));

        one.stop().await.unwrap();
        fail(one, DATA_DIR);
        one.start().await;
        assert_eq!(cluster.partition(&topic, 0).offline, [ONE]);
        one.stop().await.unwrap();
        one.machine.clear_faults();
        one.start().await;
        assert_eq!(client.values(&topic, 0).await, ["a", "b"]);
    });
}

#[test]
fn a_directory_that_can_be_read_and_not_changed_does_not_stop_the_start() {
    scenario(4, async |world| {
        let node = world.broker(2, &[TWO_DIRS]).await;
        let topic = node.connect().await.create_topic("t", 4, 1, &[]).await.unwrap();
        node.stop().await.unwrap();
        node.machine.fail_calls(DiskCall::Name, |path| path.starts_with(SECOND_DIR) && !path.ends_with("second"));
        node.start().await;
        let mut client = node.connect().await;
        client.produce(&topic, held_in(&node, DATA_DIR)[0], batch("a")).await.unwrap();
        let refused = client.produce(&topic, held_in(&node, SECOND_DIR)[0], batch("a")).await;
        assert_eq!(refusal(refused), ErrorCode::KafkaStorageError);
    });
}

#[test]
fn a_topic_that_is_recreated_while_a_directory_is_out_inherits_nothing_from_it() {
    scenario(6, async |world| {
        let (cluster, old, _) = after_a_failure(&world, &[1]).await;
        let (mut client, one) = (cluster.client(), cluster.node(ONE));
        client.delete_topic(&old).await;
        let new = client.create_assigned("t", &[&[1][..]; 4], &[]).await;
        for index in 0..4 {
            client.produce(&new, index, batch("new")).await.unwrap();
        }
        _ = one.stop().await;
        one.machine.clear_faults();
        one.start().await;
        for index in 0..4 {
            assert_eq!(client.values(&new, index).await, ["new"]);
        }
        world.until("the old files are gone", || one.paths("t-").len() == 4).await;
    });
}

#[test]
fn a_node_stops_when_its_metadata_or_its_last_directory_fails_and_does_not_start_without_them() {
    scenario(4, async |world| {
        let node = world.broker(2, &[TWO_DIRS]).await;
        let mut client = node.connect().await;
        let topic = client.create_topic("t", 4, 1, &[]).await.unwrap();
        fail(&node, DATA_DIR);
        client.produce(&topic, held_in(&node, DATA_DIR)[0], batch("never")).await.unwrap_err();
        assert!(node.end().await.unwrap_err().to_string().contains(DATA_DIR));
        node.launch();
        assert!(node.end().await.unwrap_err().to_string().contains("/data/ringmill has failed"));
        assert_eq!(node.paths("ringmill.metadata"), [Path::new(DATA_DIR).join("ringmill.metadata")]);
    });
    scenario(2, async |world| {
        let (cluster, topic, _) = after_a_failure(&world, &[1, 2]).await;
        fail(cluster.node(ONE), DATA_DIR);
        cluster.client().produce(&topic, held_in(cluster.node(ONE), DATA_DIR)[0], batch("b")).await.unwrap();
        assert!(cluster.node(ONE).end().await.unwrap_err().to_string().contains("/data/ringmill has failed"));
    });
}

#[test]
fn a_replica_in_which_a_read_meets_damage_is_copied_afresh_with_no_restart() {
    scenario(6, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
        let (mut client, one) = (cluster.client(), cluster.node(ONE));
        let topic = client.create_assigned("t", &[&[1, 2]], &[("internal.segment.bytes", "100")]).await;
        for value in ["a", "b", "c"] {
            client.produce(&topic, 0, batch(value)).await.unwrap();
        }
        one.machine.flip_bit(one.find("t-0").unwrap().join("00000000000000000000.log"), BytePosition(3), 0);
        assert_eq!(refusal(one.connect().await.fetch(&topic, 0, Offset(0)).await), ErrorCode::KafkaStorageError);
        assert_eq!(client.values(&topic, 0).await, ["a", "b", "c"]);

        cluster.until_in_sync(&topic, 0).await;
        assert!(one.paths("t-0.")[0].to_string_lossy().ends_with("-stray"));
        cluster.node(TWO).kill(Death::Crash);
        assert_eq!(client.values(&topic, 0).await, ["a", "b", "c"]);
    });
}

#[test]
fn a_long_recovery_tells_how_far_it_has_come() {
    let log = logged(|| {
        Scenario::run(0, async |world| {
            let node = world.broker(1, &[]).await;
            let mut client = node.connect().await;
            let topic = client.create_topic("t", 24, 1, &[]).await.unwrap();
            client.produce(&topic, 0, batch("a")).await.unwrap();
            node.kill(Death::Crash);
            node.machine.set_lane_latency(Lane::Files, secs(2)..=secs(2));
            node.start().await;
            assert_eq!(values(&mut node.connect().await, &topic, 0).await, ["a"]);
        });
    });
    let line = format!(" of 24 partitions are open, and {} bytes checked, after 3 s", batch("a").len());
    assert!(log.contains(&line) && !log.contains("recovering: 24 of"), "{log}");
}
