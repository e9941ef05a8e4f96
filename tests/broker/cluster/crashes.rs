//! Nodes that end under load.

use ringmill_net::client::Topic;

use super::MIN_ISR_2;
use super::load::{ACKS_ALL, Load};
use super::offsets::{assert_committed, commit};
use crate::harness::{Cluster, ringmill_only};

const NODES: [i32; 3] = [1, 2, 3];
const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// Three combined nodes, each of which leads a partition under acks=all load.
fn loaded_cluster() -> (Cluster, Topic, Load) {
    let cluster = Cluster::combined(MIN_ISR_2);
    let topic = cluster.new_topic(3, 3, &[("segment.bytes", "1048576")]);
    let load = Load::start(&cluster, &topic, ACKS_ALL);
    (cluster, topic, load)
}

/// Kills one node, and brings it back once the others have gone on without it.
fn survive_the_kill_of(choose: impl Fn(&Cluster, &Topic) -> i32) {
    let (mut cluster, topic, load) = loaded_cluster();
    for round in 0..5 {
        commit(&cluster, &topic, round);
        let victim = choose(&cluster, &topic);
        cluster.kill(&[victim]);
        load.wait_for_progress();
        assert_committed(&cluster, &topic, round);

        cluster.boot(&[victim]);
        cluster.wait_until_in_sync(&topic.name);
        cluster.wait_until_in_sync(OFFSETS_TOPIC);
    }
    load.finish_and_check(&cluster);
    cluster.wait_until_identical(&topic);
}

#[test]
fn killing_a_leader_loses_and_duplicates_nothing() {
    ringmill_only!();
    survive_the_kill_of(|cluster, topic| {
        let controller = cluster.controller();
        let mut leaders = cluster.roles(&topic.name).into_iter().map(|roles| roles.leader);
        leaders.find(|leader| *leader != controller).unwrap_or(controller)
    });
}

#[test]
fn killing_the_controller_loses_and_duplicates_nothing() {
    ringmill_only!();
    survive_the_kill_of(|cluster, _| cluster.controller());
}

#[test]
fn killing_all_three_nodes_loses_and_duplicates_nothing() {
    ringmill_only!();
    let (mut cluster, topic, load) = loaded_cluster();
    for round in 0..5 {
        commit(&cluster, &topic, round);
        cluster.kill(&NODES);
        cluster.boot(&NODES);
        assert_committed(&cluster, &topic, round);
        load.wait_for_progress();
    }
    load.finish_and_check(&cluster);
    cluster.wait_until_identical(&topic);
}

#[test]
fn with_two_replicas_either_broker_may_die_and_writes_go_on() {
    ringmill_only!();
    let mut cluster = Cluster::of_brokers(2, &[]);
    let topic = cluster.new_topic(2, 2, &[("min.insync.replicas", "1")]);
    let load = Load::start(&cluster, &topic, ACKS_ALL);
    for (victim, survivor) in [(1, 2), (2, 1)] {
        cluster.kill(&[victim]);
        cluster.wait_for_roles(&topic, survivor, &[survivor]);
        load.wait_for_progress();
        cluster.boot(&[victim]);
        cluster.wait_until_in_sync(&topic.name);
    }
    load.finish_and_check(&cluster);
    cluster.wait_until_identical(&topic);
}

#[test]
fn a_rolling_restart_loses_nothing_even_at_acks_1() {
    ringmill_only!();
    let mut cluster = Cluster::combined(MIN_ISR_2);
    let topic = cluster.new_topic(3, 3, &[]);
    let load = Load::start(&cluster, &topic, 1);
    for id in NODES.repeat(2) {
        cluster[id].stop();
        load.wait_for_progress();
        cluster.boot(&[id]);
        assert!(cluster[id].logged(&["no recovery needed"]), "node {id}");
        cluster.wait_until_in_sync(&topic.name);
    }
    load.finish_and_check(&cluster);
    cluster.wait_until_identical(&topic);
}
