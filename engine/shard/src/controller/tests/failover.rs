//! Who is taken for dead, how soon, and who is not. The times are the simulation's, and so are exact.

use super::*;

const MIXED: [&str; 5] = [COMBINED, COMBINED, COMBINED, BROKER, BROKER];

fn settled(seed: u64, roles: &[&str]) -> Cluster {
    let cluster = Cluster::running(seed, roles);
    cluster.sim.run_for(secs(1) + millis(cluster.sim.random_u64() % 100));
    cluster
}

/// Checks that nobody is fenced or elected during `trouble`, or after it.
#[track_caller]
fn assert_unmoved(cluster: &Cluster, trouble: impl FnOnce()) {
    let epoch = cluster.describe().epoch;
    trouble();
    cluster.sim.run_for(secs(5));
    assert_eq!(cluster.describe().epoch, epoch, "seed {}", cluster.sim.seed());
    assert!(cluster.nodes.iter().all(|node| node.fences().is_empty()), "seed {}", cluster.sim.seed());
}

#[test]
fn a_killed_broker_is_fenced_without_waiting_for_a_timeout() {
    for seed in 0..20 {
        let cluster = settled(seed, &MIXED);
        let victim = if seed % 2 == 0 { cluster.follower() } else { &cluster.nodes[4] };
        victim.machine.crash();
        let taken = cluster.until_fenced(victim);
        assert!(taken < millis(50), "seed {seed}: {taken:?}");
    }
}

#[test]
fn so_is_a_killed_controller() {
    for seed in 0..40 {
        let cluster = settled(seed, if seed % 2 == 0 { &MIXED } else { &[COMBINED; 5] });
        let victim = cluster.controller();
        victim.machine.crash();
        let taken = cluster.until_fenced(victim);
        assert!(taken < millis(150), "seed {seed}: {taken:?}");
        assert!(cluster.running_nodes().all(|node| node.fences() == [victim.id()] && node.is_in_contact()));
    }
}

#[test]
fn a_controller_that_is_back_before_it_is_missed_is_replaced_as_soon() {
    for seed in 0..20 {
        let cluster = settled(seed, &MIXED);
        let victim = cluster.controller();
        let start = cluster.sim.elapsed();
        victim.machine.crash();
        assert!(victim.start());
        assert!(cluster.sim.elapsed() - start < millis(300), "seed {seed}");
    }
}

#[test]
fn slow_disks_do_not_keep_an_election_from_ending() {
    for seed in 0..20 {
        let cluster = settled(seed, &[COMBINED; 5]);
        cluster.nodes.iter().for_each(|node| node.machine.set_sync_latency(millis(100)..=millis(900)));
        let victim = cluster.controller();
        victim.machine.crash();
        let taken = cluster.until_fenced(victim);
        assert!(taken < secs(15), "seed {seed}: {taken:?}");
    }
}

#[test]
fn a_frozen_broker_is_fenced_after_the_session_timeout_and_returns_when_it_thaws() {
    for seed in 0..10 {
        let cluster = settled(seed, &MIXED);
        let victim = if seed % 2 == 0 { cluster.follower() } else { &cluster.nodes[4] };
        let epoch = cluster.describe().epoch;
        victim.machine.pause();
        let taken = cluster.until_fenced(victim);
        assert!((millis(1400)..millis(1650)).contains(&taken), "seed {seed}: {taken:?}");

        cluster.sim.run_for(secs(seed));
        victim.machine.resume();
        cluster.until_whole();
        assert_eq!(cluster.describe().epoch, epoch, "its return caused an election");
    }
}

#[test]
fn a_frozen_controller_is_replaced_and_fences_nobody_when_it_thaws() {
    for seed in 0..10 {
        let cluster = settled(seed, &MIXED);
        let victim = cluster.controller();
        victim.machine.pause();
        let taken = cluster.until_fenced(victim);
        assert!(taken < millis(2500), "seed {seed}: {taken:?}");

        victim.machine.resume();
        cluster.until_whole();
        assert!(cluster.others(victim).all(|node| node.fences() == [victim.id()]));
    }
}

#[test]
fn a_broker_is_given_the_longer_of_its_own_timeout_and_the_controllers() {
    let mut cluster = settled(1, &[CONTROLLER]);
    let broker = cluster.add(BROKER);
    broker.set("broker.session.timeout.ms=9000");
    assert!(broker.start());
    broker.machine.pause();
    assert!(cluster.until_fenced(&broker) > millis(8800));
}

#[test]
fn each_false_alarm_lengthens_the_timeout_for_a_while() {
    let cluster = settled(1, &[CONTROLLER, BROKER]);
    let broker = &cluster.nodes[1];
    let freeze = || {
        broker.machine.pause();
        let taken = cluster.until_fenced(broker);
        broker.machine.resume();
        cluster.until_whole();
        taken
    };
    let (first, second) = (freeze(), freeze());
    cluster.sim.run_for(secs(70));
    assert!(second > first + millis(200) && freeze() < second - millis(200));
}

#[test]
fn reset_connections_are_no_death() {
    for seed in 0..10 {
        let cluster = settled(seed, &MIXED);
        let controller = cluster.controller();
        assert_unmoved(&cluster, || {
            for _ in 0..20 {
                cluster
                    .others(controller)
                    .for_each(|node| cluster.sim.reset_connections(&node.machine, &controller.machine));
                cluster.sim.run_for(millis(cluster.sim.random_u64() % 300));
            }
        });
    }
}

#[test]
fn a_controller_that_was_itself_stalled_judges_nobody() {
    let cluster = settled(1, &[CONTROLLER, BROKER]);
    assert_unmoved(&cluster, || {
        cluster.nodes[0].machine.pause();
        cluster.sim.run_for(secs(20));
        cluster.nodes[0].machine.resume();
    });
}

#[test]
fn a_stall_of_every_node_at_once_changes_nothing() {
    for seed in 0..10 {
        let cluster = settled(seed, &MIXED);
        assert_unmoved(&cluster, || {
            cluster.nodes.iter().for_each(|node| node.machine.pause());
            cluster.sim.run_for(secs(20));
            for node in &cluster.nodes {
                node.machine.resume();
                cluster.sim.run_for(millis(50));
            }
        });
    }
}

#[test]
fn heartbeats_do_not_wait_for_the_disks() {
    let cluster = settled(1, &MIXED);
    assert_unmoved(&cluster, || {
        cluster.nodes.iter().for_each(|node| node.machine.stall_disk(secs(4)));
        cluster.assert_works("a");
    });
}

#[test]
fn a_voter_that_cannot_hear_the_controller_does_not_depose_it() {
    let cluster = settled(1, &[CONTROLLER, CONTROLLER, CONTROLLER, BROKER]);
    assert_unmoved(&cluster, || {
        cluster.sim.partition(&cluster.controller().machine, &cluster.follower().machine);
        cluster.sim.run_for(secs(20));
        cluster.sim.heal_all();
    });
}

#[test]
fn a_controller_whose_disk_hangs_gives_up_the_lead_and_still_learns_what_is_committed() {
    let cluster = settled(1, &MIXED);
    let hung = cluster.controller();
    hung.machine.stall_disk(secs(3600));
    cluster.assert_works("a");
    cluster.until("another leads", || hung.controller().is_some_and(|id| id != hung.id()));
    cluster.assert_works("b");
}

#[test]
fn a_controller_that_loses_its_majority_steps_down_and_fences_nobody() {
    let cluster = settled(1, &[CONTROLLER, CONTROLLER, CONTROLLER, BROKER, BROKER]);
    let controller = cluster.controller();
    cluster.nodes[..3].iter().for_each(|node| cluster.isolate(node));
    cluster.until("all have lost contact", || cluster.nodes.iter().all(|node| !node.is_in_contact()));
    cluster.sim.run_for(secs(20));
    assert_eq!(controller.controller(), None);

    cluster.sim.heal_all();
    cluster.until_whole();
    cluster.sim.run_for(secs(5));
    assert!(cluster.nodes.iter().all(|node| node.fences().is_empty()));
}

#[test]
fn silence_from_a_time_when_no_majority_was_heard_counts_against_nobody() {
    let cluster = settled(1, &[CONTROLLER, CONTROLLER, CONTROLLER, BROKER]);
    let (voters, broker) = (&cluster.nodes[..3], &cluster.nodes[3]);
    voters.iter().for_each(|node| cluster.isolate(node));
    cluster.sim.run_for(secs(10));
    broker.machine.pause();
    cluster.sim.heal_all();
    cluster.controller();
    cluster.sim.run_for(millis(900));
    broker.machine.resume();
    cluster.assert_works("a");
    assert_eq!(broker.fences(), []);
}
