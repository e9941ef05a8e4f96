//! Who leads, and who is in sync, as brokers come and go.

use nix::sys::signal::Signal;
use ringmill_net::client::{Topic, requests};
use ringmill_wire::{ErrorCode, Offset};

use super::MIN_ISR_2;
use crate::harness::batches::batch;
use crate::harness::responses::outcomes;
use crate::harness::{Cluster, FOREVER_MS, Roles, eventually, ringmill_only};

const NO_LEADER: i32 = -1;

/// What becomes of a partition when the live brokers change: a leader that is alive stays, and another is the first
/// assigned replica that is alive and was in sync.
fn predict(before: &Roles, live: &[i32]) -> Roles {
    let heir = before.replicas.iter().find(|id| live.contains(id) && before.isr.contains(id));
    let (leader, leader_epoch) = if live.contains(&before.leader) {
        (before.leader, before.leader_epoch)
    } else {
        (*heir.unwrap(), before.leader_epoch + 1)
    };
    Roles { leader, leader_epoch, replicas: before.replicas.clone(), isr: live.to_vec() }
}

#[track_caller]
fn produce_with_acks_1(cluster: &Cluster, leader: i32, topic: &Topic, value: &str) -> Result<i64, ErrorCode> {
    outcomes(cluster[leader].client().call(&requests::produce(topic, [(0, batch(&[value]))]).with_acks(1)))[0]
}

#[test]
fn four_replicas_stay_writable_while_two_brokers_stop_and_return_and_a_third_stops() {
    ringmill_only!();
    let mut cluster = Cluster::of_brokers(4, &[]);
    let topic = cluster.new_topic(4, 4, &[]);
    let mut expected = cluster.roles(&topic.name);
    assert!(expected.iter().all(|roles| roles.leader == roles.replicas[0] && roles.isr == [1, 2, 3, 4]));

    let steps = ["stop 1", "stop 2", "start 1", "start 2", "stop 3"];
    for step in steps {
        match step.split_once(' ').map(|(verb, id)| (verb, id.parse().unwrap())).unwrap() {
            ("stop", id) => cluster[id].stop(),
            (_, id) => cluster[id].boot(),
        }
        expected = expected.iter().map(|before| predict(before, &cluster.live_brokers())).collect();
        assert_eq!(cluster.wait_until_in_sync(&topic.name), expected, "after {step}");
        eventually("the live brokers are listed", || cluster.client().brokers() == cluster.live_brokers());
        (0..4).for_each(|partition| _ = cluster.produce(&topic, partition, step));
    }
    for partition in 0..4 {
        assert_eq!(cluster.values(&topic, partition), steps);
    }
}

#[test]
fn a_planned_stop_waits_until_the_follower_has_what_the_leader_acknowledged_alone() {
    ringmill_only!();
    let mut cluster = Cluster::of_brokers(2, &[]);
    let topic = cluster.assigned_topic(&[&[1, 2]], &[]);
    let (mut consumer, values) = (cluster.leader(&topic, 0), ["a", "b", "c", "d", "e"]);
    cluster.pause(2);
    for (offset, value) in (0..).zip(values) {
        assert_eq!(produce_with_acks_1(&cluster, 1, &topic, value), Ok(offset));
    }

    cluster[1].signal(Signal::SIGTERM);
    eventually("the stop begins", || cluster[1].logged(&["stopping on SIGTERM"]));
    let _still_led = consumer.park(&requests::fetch(&topic, [(0, Offset(0))]).with_max_wait_ms(FOREVER_MS));
    cluster.resume(2);
    assert_eq!(cluster[1].take_process().wait().code(), Some(0));
    assert_eq!(cluster.values(&topic, 0), values);
}

#[test]
fn a_replica_that_is_out_of_sync_leads_only_where_the_topic_allows_it() {
    ringmill_only!();
    let mut cluster = Cluster::of_brokers(2, &[]);
    let [safe, available] = ["false", "true"]
        .map(|unclean| cluster.assigned_topic(&[&[1, 2]], &[("unclean.leader.election.enable", unclean)]));
    let write_to_both = |cluster: &Cluster, value| [&safe, &available].map(|topic| cluster.produce(topic, 0, value));
    write_to_both(&cluster, "on both");
    cluster[2].stop();
    write_to_both(&cluster, "on 1 alone");
    cluster[1].stop();

    cluster[2].boot();
    cluster.wait_for_roles(&available, 2, &[2]);
    assert_eq!(cluster.produce(&available, 0, "instead"), 1);
    assert_eq!(cluster.roles(&safe.name)[0].leader, NO_LEADER);

    cluster[1].boot();
    for (topic, second) in [(&safe, "on 1 alone"), (&available, "instead")] {
        cluster.wait_until_identical(topic);
        assert_eq!(cluster.values(topic, 0), ["on both", second]);
    }
}

#[test]
fn a_replica_that_left_an_isr_below_its_minimum_may_still_lead() {
    ringmill_only!();
    let mut cluster = Cluster::of_brokers(3, MIN_ISR_2);
    let topic = cluster.assigned_topic(&[&[1, 2, 3]], &[]);
    cluster[3].stop();
    cluster.produce(&topic, 0, "committed");
    cluster[2].stop();
    cluster.wait_for_roles(&topic, 1, &[1]);
    assert_eq!(produce_with_acks_1(&cluster, 1, &topic, "never committed"), Ok(1));
    cluster.kill(&[1]);

    cluster[3].boot();
    cluster.wait_for_roles(&topic, NO_LEADER, &[]);
    cluster[2].boot();
    cluster.wait_for_roles(&topic, 2, &[2, 3]);
    cluster.produce(&topic, 0, "instead");
    cluster[1].boot();
    cluster.wait_until_identical(&topic);
    assert_eq!(cluster.values(&topic, 0), ["committed", "instead"]);
}

#[test]
fn a_frozen_leader_is_replaced_and_follows_when_it_thaws() {
    ringmill_only!();
    let mut cluster = Cluster::stopped(&[1, 2, 3], &[Cluster::CONTROLLER], MIN_ISR_2);
    for id in [1, Cluster::CONTROLLER] {
        cluster[id].unset("broker.session.timeout.ms");
    }
    let mut cluster = cluster.started();
    let topic = cluster.assigned_topic(&[&[1, 2, 3]], &[]);
    cluster.produce(&topic, 0, "before");
    let mut stale = cluster[1].client();

    cluster.pause(1);
    cluster.wait_for_roles(&topic, 2, &[2, 3]);
    cluster.produce(&topic, 0, "meanwhile");
    let late = stale.send(&requests::produce(&topic, [(0, batch(&["late"]))]));
    cluster.resume(1);

    assert_eq!(outcomes(stale.receive(late)), [Err(ErrorCode::NotLeaderOrFollower)]);
    cluster.wait_until_identical(&topic);
    assert_eq!(cluster.values(&topic, 0), ["before", "meanwhile"]);
}

#[test]
fn a_follower_that_lags_leaves_the_isr_and_returns_when_it_has_caught_up() {
    ringmill_only!();
    let mut cluster = Cluster::of_brokers(2, &[("replica.lag.time.max.ms", "500")]);
    let topic = cluster.assigned_topic(&[&[1, 2]], &[]);
    cluster.pause(2);
    cluster.produce(&topic, 0, "without 2");
    cluster.wait_for_roles(&topic, 1, &[1]);
    assert_eq!(cluster.client().brokers(), [1, 2]);

    cluster.resume(2);
    cluster.wait_for_roles(&topic, 1, &[1, 2]);
    cluster.wait_until_identical(&topic);
}
