use ringmill_net::client::Topic;

use super::TWO;
use crate::harness::{Cluster, KIB, NodePlan, Roles, Scenario, batch_of, millis, scenario, secs};

const PARTITIONS: i32 = 6;
const BATCHES: usize = 20;
const BATCH_BYTES: usize = 8 * KIB;
const ALL: [(&str, &str); 2] =
    [("leader.replication.throttled.replicas", "*"), ("follower.replication.throttled.replicas", "*")];

/// A topic on broker 1 that is being moved to broker 2, with about a megabyte in it.
async fn moving(world: &Scenario, rates: &[(&str, &str)]) -> (Cluster, Topic) {
    let cluster = Cluster::dedicated(world, 2, 1, &[]).await;
    let mut client = cluster.client();
    let topic = client.create_assigned("t", &[&[1][..]; PARTITIONS as usize], &ALL).await;
    for index in (0..PARTITIONS).cycle().take(BATCHES * PARTITIONS as usize) {
        client.produce(&topic, index, batch_of(BATCH_BYTES)).await.unwrap();
    }
    client.set_cluster_configs(rates).await;
    for index in 0..PARTITIONS {
        cluster.reassign(&topic, index, Some(&[2])).await;
    }
    (cluster, topic)
}

async fn until_moved(cluster: &Cluster, topic: &Topic) {
    for index in 0..PARTITIONS {
        cluster.until_on(topic, index, &[2]).await;
    }
}

#[test]
fn a_move_keeps_to_either_rate_or_both_across_partitions_and_shards() {
    const LEADER: (&str, &str) = ("leader.replication.throttled.rate", "50000");
    const FOLLOWER: (&str, &str) = ("follower.replication.throttled.rate", "50000");
    for rates in [&[LEADER][..], &[FOLLOWER], &[LEADER, FOLLOWER]] {
        scenario(3, async move |world| {
            let (cluster, topic) = moving(&world, rates).await;
            let began = world.rt.now();
            until_moved(&cluster, &topic).await;
            let bytes = batch_of(BATCH_BYTES).len() * BATCHES * PARTITIONS as usize;
            let rate = bytes as f64 / (world.rt.now() - began).as_secs_f64();
            assert!((45_000.0..55_000.0).contains(&rate), "{rates:?} gave {rate}");
        });
    }
}

#[test]
fn a_move_that_crawls_speeds_up_as_soon_as_its_rates_rise_or_its_replicas_are_unlisted() {
    let rates = |rate| [("leader.replication.throttled.rate", rate), ("follower.replication.throttled.rate", rate)];
    scenario(4, async move |world| {
        let (cluster, topic) = moving(&world, &rates("1")).await;
        world.sleep(secs(5)).await;
        let copied: i64 = (0..PARTITIONS).map(|index| cluster.replica(TWO, &topic, index).unwrap().end.0).sum();
        assert!(copied <= 1, "{copied} batches were copied");
        if world.sim.seed() % 2 == 0 {
            cluster.client().set_cluster_configs(&rates("100000000")).await;
        } else {
            cluster.client().try_set_topic_configs("t", &ALL.map(|(key, _)| (key, ""))).await.unwrap().unwrap();
        }
        world.within(secs(2), "the rest of the move", until_moved(&cluster, &topic)).await;
    });
}

#[test]
fn many_small_partitions_do_not_wait_for_the_throttle_in_turn() {
    scenario(1, async |world| {
        let rates = ["leader.replication.throttled.rate=1000000", "follower.replication.throttled.rate=1000000"];
        let plans = [Roles::Combined, Roles::Broker].map(|roles| NodePlan::new(roles, 1));
        let cluster = Cluster::stopped(&world, &plans, &rates);
        cluster.start().await;
        let (mut client, two) = (cluster.client(), cluster.node(TWO));
        let topic = client.create_assigned("t", &[&[1, 2][..]; 200], &ALL).await;
        two.stop().await.unwrap();
        for index in 0..200 {
            client.produce(&topic, index, batch_of(100)).await.unwrap();
        }
        two.start().await;
        let is_in_sync = || cluster.image().partitions().all(|(_, partition)| partition.isr.len() == 2);
        world.within(secs(2), "catching up", world.until("all are in sync", is_in_sync)).await;
    });
}

#[test]
fn a_replica_in_the_isr_is_never_throttled() {
    scenario(3, async |world| {
        let rates = ["leader.replication.throttled.rate=1", "follower.replication.throttled.rate=1"];
        let cluster = Cluster::dedicated(&world, 2, 1, &rates).await;
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1]], &ALL).await;
        cluster.reassign(&topic, 0, Some(&[1, 2])).await;
        cluster.until_on(&topic, 0, &[1, 2]).await;
        for _ in 0..10 {
            world.within(millis(500), "a write", client.produce(&topic, 0, batch_of(BATCH_BYTES))).await.unwrap();
        }
        assert_eq!(cluster.partition(&topic, 0).isr.len(), 2);
    });
}
