//! Planned stops, and how they differ from deaths.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use ringmill_cluster::BrokerState;
use ringmill_net::client::{Topic, requests};
use ringmill_wire::{ApiError, BrokerId, Offset};

use super::{MIN_ISR_2, ONE, THREE, TWO, state, until_state, write};
use crate::harness::{
    Cluster, ClusterClient, Death, Scenario, Task, batch, each_seed, millis, outcomes, scenario, secs,
};

async fn produce_at_acks_1(client: &mut ClusterClient, topic: &Topic, index: i32, value: &str) -> Offset {
    let request = requests::produce(topic, [(index, batch(value))]).with_acks(1);
    let produced = client.at_leader(topic, index, async |leader| {
        outcomes(&leader.call(&request).await?)[0].map_err(|code| ApiError::from(code).into())
    });
    produced.await.unwrap()
}

#[test]
fn a_stopping_leader_waits_until_its_followers_have_what_it_acknowledged() {
    scenario(6, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 1, &[]).await;
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1, 2, 3]], &[]).await;
        write(&mut client, &topic, &["first"]).await;

        let followers = [TWO, THREE].map(|id| &cluster.node(id).machine);
        followers.iter().for_each(|follower| follower.pause());
        for value in ["a", "b", "c"] {
            produce_at_acks_1(&mut client, &topic, 0, value).await;
        }
        cluster.node(ONE).ask_to_stop();
        world.sleep(millis(300)).await;
        assert_eq!(cluster.partition(&topic, 0).leader, ONE);

        followers.iter().for_each(|follower| follower.resume());
        cluster.node(ONE).end().await.unwrap();
        assert_eq!((cluster.partition(&topic, 0).leader, state(&cluster, ONE)), (TWO, BrokerState::Fenced));
        assert_eq!(client.values(&topic, 0).await, ["first", "a", "b", "c"]);
    });
}

#[test]
fn a_stopping_leader_waits_for_a_follower_that_has_only_just_come_back() {
    scenario(6, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
        let (mut client, one, two) = (cluster.client(), cluster.node(ONE), cluster.node(TWO));
        let topic = client.create_assigned("t", &[&[1, 2]], MIN_ISR_2).await;
        two.stop().await.unwrap();
        for value in ["a", "b", "c"] {
            produce_at_acks_1(&mut client, &topic, 0, value).await;
        }

        // It is eligible, and would be elected with none of those records.
        world.sim.partition(&one.machine, &two.machine);
        two.start().await;
        world.until("the leader knows of it", || cluster.image_at(ONE) == cluster.image_at(TWO)).await;
        one.ask_to_stop();
        world.sleep(millis(500)).await;
        world.sim.heal_all();
        one.end().await.unwrap();
        assert_eq!(cluster.replica(TWO, &topic, 0).unwrap().end, Offset(3));

        one.start().await;
        write(&mut client, &topic, &["d"]).await;
        assert_eq!(client.values(&topic, 0).await, ["a", "b", "c", "d"]);
    });
}

#[test]
fn a_rolling_restart_under_load_loses_nothing_at_acks_1() {
    scenario(4, async |world| {
        let cluster = Cluster::combined(&world, 3, &[]).await;
        let mut client = cluster.client();
        let topic = client.create_topic("t", 3, 3, &[]).await;
        let (is_over, acknowledged) = (Rc::new(Cell::new(false)), Rc::new(RefCell::new(Vec::new())));
        let writer = |index| {
            let (mut client, topic) = (cluster.client(), topic.clone());
            let (is_over, acknowledged) = (is_over.clone(), acknowledged.clone());
            world.spawn(async move {
                for value in (0..).map(|number| format!("{index}/{number}")).take_while(|_| !is_over.get()) {
                    let offset = produce_at_acks_1(&mut client, &topic, index, &value).await;
                    acknowledged.borrow_mut().push((index as usize, offset.0 as usize, value));
                }
            })
        };
        let writers = (0..3).map(writer).collect();

        for node in cluster.nodes() {
            let target = acknowledged.borrow().len() + 30;
            world.until("writes go on", || acknowledged.borrow().len() >= target).await;
            node.stop().await.unwrap();
            node.start().await;
            for index in 0..3 {
                cluster.until_in_sync(&topic, index).await;
            }
        }
        is_over.set(true);
        Task::join_all(writers).await;

        let mut logs = Vec::new();
        for index in 0..3 {
            client.produce(&topic, index, batch("last")).await.unwrap();
            logs.push(client.values(&topic, index).await);
        }
        for (index, offset, value) in acknowledged.take() {
            assert_eq!(logs[index].get(offset), Some(&value), "partition {index} at {offset}");
        }
    });
}

#[test]
fn a_stop_does_not_wait_long_for_a_quorum_or_for_followers_that_are_gone() {
    scenario(4, async |world| {
        let cluster = Cluster::combined(&world, 3, &[]).await;
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1, 2, 3]], &[]).await;
        write(&mut client, &topic, &["a"]).await;

        [TWO, THREE].into_iter().for_each(|id| cluster.node(id).kill(Death::PowerLoss));
        produce_at_acks_1(&mut client, &topic, 0, "b").await;
        world.within(secs(12), "the stop", cluster.node(ONE).stop()).await.unwrap();
    });
}

#[test]
fn a_whole_cluster_stops_at_once_and_comes_back_with_every_record() {
    scenario(6, async |world| {
        let cluster = Cluster::combined(&world, 3, &[]).await;
        let mut client = cluster.client();
        let topic = client.create_topic("t", 1, 3, MIN_ISR_2).await;
        write(&mut client, &topic, &["a", "b"]).await;

        cluster.nodes().for_each(|node| assert!(node.ask_to_stop()));
        for node in cluster.nodes() {
            world.within(secs(12), "the stop", node.end()).await.unwrap();
            node.kill(Death::PowerLoss);
        }
        cluster.start().await;
        write(&mut client, &topic, &["c"]).await;
        assert_eq!(client.values(&topic, 0).await, ["a", "b", "c"]);
    });
}

#[test]
fn a_power_loss_at_any_file_operation_of_a_stop_loses_nothing() {
    each_seed(2, |seed| {
        let survives = |operation| Scenario::run(seed, async move |world| cut_stop_short(world, operation).await);
        let operations = (1..).find(|&operation| survives(operation)).unwrap() - 1;
        assert!(operations > 5, "the stop had only {operations} file operations");
    });
}

/// True if the stop ended before that operation.
async fn cut_stop_short(world: Scenario, operation: u64) -> bool {
    let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
    let (mut client, one) = (cluster.client(), cluster.node(ONE));
    let topic = client.create_assigned("t", &[&[1, 2]], MIN_ISR_2).await;
    write(&mut client, &topic, &["a", "b"]).await;
    cluster.node(TWO).stop().await.unwrap();

    one.kill_at_operation(Death::PowerLoss, operation);
    one.ask_to_stop();
    world.until("the node ends", || !one.is_running()).await;
    one.machine.clear_faults();
    let has_survived = one.take_outcome().is_some();
    one.start().await;
    cluster.node(TWO).start().await;
    write(&mut client, &topic, &["c"]).await;
    assert_eq!(client.values(&topic, 0).await, ["a", "b", "c"], "operation {operation}");
    has_survived
}

#[test]
fn only_a_broker_that_stopped_cleanly_is_trusted_to_lead_again() {
    scenario(6, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1, 2]], MIN_ISR_2).await;
        write(&mut client, &topic, &["a", "b"]).await;

        cluster.node(TWO).stop().await.unwrap();
        cluster.node(ONE).kill(Death::PowerLoss);
        cluster.node(ONE).start().await;
        let partition = cluster.partition(&topic, 0);
        assert_eq!((partition.leader, partition.elr, partition.last_known), (BrokerId::NONE, vec![TWO], vec![ONE]));

        cluster.node(TWO).start().await;
        assert_eq!(cluster.partition(&topic, 0).leader, TWO);
        cluster.until_in_sync(&topic, 0).await;
        assert_eq!(client.values(&topic, 0).await, ["a", "b"]);
    });
}

#[test]
fn a_clean_stop_does_not_vouch_for_the_run_after_it() {
    scenario(4, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
        let topic = cluster.client().create_assigned("t", &[&[1, 2]], MIN_ISR_2).await;
        cluster.node(TWO).stop().await.unwrap();
        cluster.node(TWO).start().await;
        cluster.until_in_sync(&topic, 0).await;

        cluster.node(TWO).kill(Death::PowerLoss);
        cluster.node(ONE).kill(Death::PowerLoss);
        until_state(&cluster, ONE, BrokerState::Fenced).await;
        cluster.node(TWO).start().await;
        let partition = cluster.partition(&topic, 0);
        assert_eq!((partition.leader, partition.last_known), (BrokerId::NONE, vec![TWO]));
    });
}

#[test]
fn a_leader_that_is_back_before_it_is_missed_has_left_the_isr_all_the_same() {
    scenario(6, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 1, &["broker.session.timeout.ms=60000"]).await;
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1, 2, 3]], MIN_ISR_2).await;
        write(&mut client, &topic, &["a", "b"]).await;

        // It cannot catch up, so it cannot have come back into the ISR by the time that we look.
        let one = cluster.node(ONE);
        one.kill(Death::PowerLoss);
        [TWO, THREE].into_iter().for_each(|id| world.sim.partition(&one.machine, &cluster.node(id).machine));
        world.within(secs(30), "the restart", one.start()).await;
        let partition = cluster.partition(&topic, 0);
        assert_eq!((partition.leader, partition.isr), (TWO, vec![TWO, THREE]));

        world.sim.heal_all();
        cluster.until_in_sync(&topic, 0).await;
        assert_eq!(client.values(&topic, 0).await, ["a", "b"]);
    });
}
