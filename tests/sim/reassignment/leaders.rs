use ringmill_wire::ErrorCode;

use super::{ONE, THREE, TWO, Writer};
use crate::harness::{Cluster, Scenario, elect_preferred, millis, refusal, scenario, secs};

const EVERY_SECOND: &str = "leader.imbalance.check.interval.seconds=1";

/// Broker 1 is the preferred leader of `t-0`, and in sync, and broker 2 leads.
async fn misled(world: &Scenario, settings: &[&str]) -> (Cluster, ringmill_net::client::Topic) {
    let cluster = Cluster::dedicated(world, 3, 1, settings).await;
    let topic = cluster.client().create_assigned("t", &[&[2, 1, 3]], &[]).await;
    cluster.reassign(&topic, 0, Some(&[1, 2, 3])).await;
    (cluster, topic)
}

#[test]
fn an_election_is_answered_once_the_preferred_replica_leads_and_loses_nothing() {
    scenario(6, async |world| {
        let (cluster, topic) = misled(&world, &[]).await;
        let (writer, mut admin) = (Writer::start(&cluster, &topic), cluster.node(THREE).connect().await);
        world.sleep(millis(100)).await;
        elect_preferred(&mut admin, "t", 0, 30_000).await.unwrap();
        let partition = cluster.partition(&topic, 0);
        assert_eq!((partition.leader, partition.isr.len()), (ONE, 3));
        assert_eq!(refusal(elect_preferred(&mut admin, "t", 0, 30_000).await), ErrorCode::ElectionNotNeeded);
        assert!(writer.stop_and_check(&cluster, &topic).await < millis(500));
    });
}

#[test]
fn an_heir_that_cannot_catch_up_holds_no_write_back_and_takes_over_when_it_can() {
    scenario(6, async |world| {
        let (cluster, topic) = misled(&world, &[]).await;
        let (writer, mut admin) = (Writer::start(&cluster, &topic), cluster.node(THREE).connect().await);
        world.sim.partition(&cluster.node(ONE).machine, &cluster.node(TWO).machine);
        world.sleep(millis(100)).await;
        assert_eq!(refusal(elect_preferred(&mut admin, "t", 0, 5000).await), ErrorCode::RequestTimedOut);

        world.sim.heal_all();
        cluster.until("the heir leads", &topic, 0, |partition| partition.leader == ONE).await;
        assert!(writer.stop_and_check(&cluster, &topic).await < millis(500));
    });
}

#[test]
fn leadership_returns_unaided_after_a_rolling_restart() {
    scenario(4, async |world| {
        let cluster = Cluster::combined(&world, 3, &[EVERY_SECOND]).await;
        let topic = cluster.client().create_topic("t", 6, 3, &[]).await;
        for node in cluster.nodes() {
            node.stop().await.unwrap();
            node.start().await;
        }
        let is_back = || cluster.image().partitions().all(|(_, partition)| partition.leader == partition.replicas[0]);
        world.until("every preferred replica leads", is_back).await;
        assert!(cluster.partition(&topic, 0).leader_epoch.0 > 0);
    });
}

#[test]
fn leadership_stays_if_rebalancing_is_off_or_the_imbalance_is_within_the_percentage() {
    for setting in ["auto.leader.rebalance.enable=false", "leader.imbalance.per.broker.percentage=100"] {
        scenario(1, async move |world| {
            let (cluster, topic) = misled(&world, &[EVERY_SECOND, setting]).await;
            world.sleep(secs(5)).await;
            assert_eq!(cluster.partition(&topic, 0).leader, TWO);
        });
    }
}
