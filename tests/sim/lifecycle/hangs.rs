//! A node that is stuck while its heartbeats go on, and one that is only slow.

use ringmill_cluster::BrokerState;
use ringmill_net::client::Topic;

use super::{MIN_ISR_2, ONE, THREE, TWO, state, until_state, write};
use crate::harness::{Cluster, NodePlan, Roles, Task, batch, idempotent_batch, millis, scenario, secs};

const HANG_TIMEOUT: &str = "ringmill.hang.timeout.ms=2000";

async fn until_resigned(cluster: &Cluster, topic: &Topic) {
    cluster.world.within(secs(4), "resigning", until_state(cluster, ONE, BrokerState::Resigned)).await;
    let partition = cluster.partition(topic, 0);
    assert_eq!((partition.leader, partition.isr), (TWO, vec![TWO, THREE]));
}

#[test]
fn a_broker_with_a_hung_shard_gives_up_its_leaderships_until_that_moves_again() {
    scenario(6, async |world| {
        let cluster = Cluster::combined(&world, 3, &[HANG_TIMEOUT]).await;
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1, 2, 3]], MIN_ISR_2).await;
        write(&mut client, &topic, &["before"]).await;

        let one = cluster.node(ONE);
        let shard = format!("shard-{}", world.pick(0..one.shards()));
        one.machine.pause_thread(&shard);
        until_resigned(&cluster, &topic).await;
        write(&mut cluster.client(), &topic, &["meanwhile"]).await;
        assert_eq!(state(&cluster, ONE), BrokerState::Resigned);

        one.machine.resume_thread(&shard);
        cluster.until_in_sync(&topic, 0).await;
        assert_eq!(client.values(&topic, 0).await, ["before", "meanwhile"]);
    });
}

#[test]
fn a_broker_with_a_hung_disk_gives_up_its_leaderships_until_that_answers_again() {
    scenario(12, async |world| {
        // A voter cannot store the record of its own resignation.
        let cluster = match world.pick(0..2) {
            0 => Cluster::combined(&world, 3, &[HANG_TIMEOUT]).await,
            _ => Cluster::dedicated(&world, 3, 1, &[HANG_TIMEOUT]).await,
        };
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1, 2, 3]], MIN_ISR_2).await;
        let producer = client.init_producer_id().await;
        write(&mut client, &topic, &["before"]).await;

        let mended = world.rt.now() + secs(20);
        cluster.node(ONE).machine.stall_disk(secs(20));
        let stuck = topic.clone();
        let value = idempotent_batch(producer, 0, "stuck");
        let retried = world.spawn(async move { client.produce(&stuck, 0, value).await });
        cluster.until("another leads", &topic, 0, |partition| partition.leader == TWO).await;
        retried.join().await.unwrap();
        assert!(world.rt.now() < mended, "the write waited for the disk");

        cluster.until_in_sync(&topic, 0).await;
        assert!(world.rt.now() >= mended, "the broker came back with its disk hung");
        assert_eq!(cluster.client().values(&topic, 0).await, ["before", "stuck"]);
    });
}

#[test]
fn a_disk_that_is_always_busy_and_gets_on_is_no_hang() {
    scenario(3, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 1, &[HANG_TIMEOUT]).await;
        let topic = cluster.client().create_assigned("t", &[&[1, 2, 3]], &[("flush.messages", "1")]).await;
        let before = cluster.partition(&topic, 0);
        cluster.brokers().for_each(|broker| broker.machine.set_sync_latency(millis(1000)..=millis(1500)));

        // Their writes overlap, so a sync is in flight at every moment.
        let writer = |_| {
            let (mut client, topic) = (cluster.client(), topic.clone());
            client.timeout = secs(30);
            world.spawn(async move {
                for _ in 0..8 {
                    client.produce(&topic, 0, batch("x")).await.unwrap();
                }
            })
        };
        Task::join_all((0..4).map(writer).collect()).await;
        assert_eq!(cluster.partition(&topic, 0), before);
    });
}

#[test]
fn a_pause_of_the_whole_process_is_no_hang() {
    scenario(4, async |world| {
        let settings = [HANG_TIMEOUT, "broker.session.timeout.ms=60000"];
        let cluster = Cluster::dedicated(&world, 2, 1, &settings).await;
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1, 2]], &[]).await;
        let before = cluster.partition(&topic, 0);

        for value in ["a", "b", "c"] {
            cluster.node(ONE).machine.pause();
            world.sleep(secs(5)).await;
            cluster.node(ONE).machine.resume();
            write(&mut client, &topic, &[value]).await;
        }
        assert_eq!(cluster.partition(&topic, 0), before);
    });
}

#[test]
fn a_hung_broker_goes_on_leading_what_nobody_else_has() {
    scenario(4, async |world| {
        let plans = [Roles::Broker, Roles::Broker, Roles::Controller].map(|roles| NodePlan::new(roles, 2));
        let cluster = Cluster::stopped(&world, &plans, &[HANG_TIMEOUT]);
        cluster.start().await;
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1]], &[]).await;
        write(&mut client, &topic, &["a"]).await;

        let other_shard = format!("shard-{}", 1 - cluster.partition(&topic, 0).slot.shard(2));
        cluster.node(ONE).machine.pause_thread(&other_shard);
        until_state(&cluster, ONE, BrokerState::Resigned).await;
        assert_eq!(cluster.partition(&topic, 0).leader, ONE);

        cluster.node(ONE).machine.resume_thread(&other_shard);
        until_state(&cluster, ONE, BrokerState::Active).await;
        write(&mut client, &topic, &["b"]).await;
        assert_eq!(client.values(&topic, 0).await, ["a", "b"]);
    });
}
