use std::path::Path;

use ringmill_net::client::{Topic, requests};
use ringmill_rt::sim::DiskCall;
use ringmill_wire::messages::DescribeLogDirsRequest;
use ringmill_wire::{ErrorCode, Offset};

use super::TWO;
use crate::harness::{
    Broker, Client, Cluster, DATA_DIR, Death, KIB, Load, SECOND_DIR, Scenario, TWO_DIRS, batch, batch_of, each_seed,
    refusal, relocate, scenario, secs, values,
};

async fn until_only_in(world: &Scenario, node: &Broker, name: &str, dir: &str) {
    world.until("it has moved", || node.paths(name) == [Path::new(dir).join(name)]).await;
}

/// `t-0`, in the first of two directories, in several segments that each hold one of `values`.
async fn with_partition(world: &Scenario, settings: &[&str], values: &[&str]) -> (Broker, Client, Topic) {
    let node = world.broker(2, &[&[TWO_DIRS], settings].concat()).await;
    let mut client = node.connect().await;
    let configs = [("internal.segment.bytes", "100"), ("flush.messages", "1")];
    let topic = client.create_topic("t", 1, 1, &configs).await.unwrap();
    for value in values {
        client.produce(&topic, 0, batch(value)).await.unwrap();
    }
    (node, client, topic)
}

#[test]
fn replicas_move_to_and_fro_under_load_and_no_request_is_refused() {
    scenario(6, async |world| {
        let node = world.broker(2, &[TWO_DIRS]).await;
        let (load, mut admin) = (Load::start(&world, &node, &[]).await, node.connect().await);
        for dir in [SECOND_DIR, DATA_DIR].into_iter().cycle().take_while(|_| load.acknowledged() < Load::REQUESTS) {
            let index = world.pick(0..4) as i32;
            relocate(&mut admin, "load", index, dir).await.unwrap();
            until_only_in(&world, &node, &format!("load-{index}"), dir).await;
        }
        node.stop().await.unwrap();
        node.start().await;
        load.finish_and_check().await;
    });
}

#[test]
fn a_death_or_a_fault_at_any_file_operation_of_a_move_leaves_one_whole_log() {
    each_seed(3, |seed| {
        let is_cut_short = |operation| {
            Scenario::run(seed, async move |world| {
                let (node, mut client, topic) = with_partition(&world, &[], &["a", "b"]).await;
                world.sleep(secs(1)).await;
                let before = node.machine.file_operations();
                match seed % 3 {
                    0 => node.kill_at_operation(Death::Crash, operation),
                    1 => node.kill_at_operation(Death::PowerLoss, operation),
                    _ => node.machine.fail_operation(operation),
                }
                world.rt.timeout(secs(1), relocate(&mut client, "t", 0, SECOND_DIR)).await;
                world.sleep(secs(1)).await;
                let was_struck = node.machine.file_operations() - before >= operation;
                node.machine.clear_faults();
                let written = world.rt.timeout(secs(1), client.produce(&topic, 0, batch("c"))).await;

                node.kill(Death::PowerLoss);
                node.start().await;
                let expected = if matches!(written, Some(Ok(_))) { &["a", "b", "c"][..] } else { &["a", "b"] };
                assert_eq!(values(&mut node.connect().await, &topic, 0).await, expected, "at operation {operation}");
                world.until("one directory is left", || node.paths("t-").len() == 1).await;
                was_struck
            })
        };
        assert!((1..).take_while(|operation| is_cut_short(*operation)).count() > 40);
    });
}

#[test]
fn a_throttled_move_keeps_to_its_rate_and_shows_as_a_future_replica() {
    scenario(3, async |world| {
        let node = world.broker(1, &[TWO_DIRS, "replica.alter.log.dirs.io.max.bytes.per.second=50000"]).await;
        let mut client = node.connect().await;
        let topic = client.create_topic("t", 1, 1, &[]).await.unwrap();
        for _ in 0..50 {
            client.produce(&topic, 0, batch_of(10 * KIB)).await.unwrap();
        }
        let began = world.rt.now();
        relocate(&mut client, "t", 0, SECOND_DIR).await.unwrap();
        world.sleep(secs(5)).await;
        let dirs = client.call(&DescribeLogDirsRequest::default().with_topics(None)).await.unwrap().results;
        let [current, future] = [0, 1].map(|dir| dirs[dir].topics[0].partitions[0].clone());
        assert!(!current.is_future_key && future.is_future_key && (20..30).contains(&future.offset_lag), "{dirs:?}");

        until_only_in(&world, &node, "t-0", SECOND_DIR).await;
        let rate = current.partition_size as f64 / (world.rt.now() - began).as_secs_f64();
        assert!((45_000.0..55_000.0).contains(&rate), "{rate}");
    });
}

#[test]
fn a_move_that_is_taken_back_or_whose_topic_is_deleted_or_whose_target_fails_leaves_no_copy() {
    scenario(6, async |world| {
        let slow = ["replica.alter.log.dirs.io.max.bytes.per.second=20"];
        let (node, mut client, topic) = with_partition(&world, &slow, &["a", "b", "c"]).await;
        relocate(&mut client, "t", 0, SECOND_DIR).await.unwrap();
        world.until("a copy is begun", || node.paths("t-").len() == 2).await;
        match world.sim.seed() % 3 {
            0 => relocate(&mut client, "t", 0, DATA_DIR).await.unwrap(),
            1 => node.machine.fail_calls(DiskCall::Write, |path| path.starts_with(SECOND_DIR)),
            _ => {
                client.call(&requests::delete_topic("t", 6)).await.unwrap();
                return world.until("nothing is left", || node.paths("t-").is_empty()).await;
            }
        }
        until_only_in(&world, &node, "t-0", DATA_DIR).await;
        assert_eq!(client.produce(&topic, 0, batch("d")).await.unwrap(), Offset(3));
    });
}

#[test]
fn a_replica_that_is_yet_to_come_is_created_where_it_was_asked_for() {
    scenario(2, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[TWO_DIRS]).await;
        let topic = cluster.client().create_assigned("t", &[&[1]], &[]).await;
        let mut admin = cluster.node(TWO).connect().await;
        assert_eq!(refusal(relocate(&mut admin, "t", 0, "/data/third").await), ErrorCode::LogDirNotFound);
        assert_eq!(refusal(relocate(&mut admin, "t", 1, SECOND_DIR).await), ErrorCode::UnknownTopicOrPartition);
        assert_eq!(refusal(relocate(&mut admin, "t", 0, SECOND_DIR).await), ErrorCode::ReplicaNotAvailable);
        cluster.reassign(&topic, 0, Some(&[2])).await;
        until_only_in(&world, cluster.node(TWO), "t-0", SECOND_DIR).await;
    });
}
