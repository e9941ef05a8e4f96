//! A fault at every file operation of founding, appending, checkpointing and recovering.

use ringmill_rt::sim::SimMachine;
use ringmill_wire::ClusterId;

use super::*;

/// Plans a fault for the n-th file operation from now.
type Fault = fn(&SimMachine, u64);

const FAULTS: [Fault; 3] =
    [SimMachine::cut_power_at_operation, SimMachine::crash_at_operation, SimMachine::fail_operation];

impl Node {
    /// Runs `work` with a fault at the n-th file operation, ends the node, and says whether there were that many.
    fn run_into(&self, fault: Fault, n: u64, work: impl FnOnce()) -> bool {
        let before = self.machine.file_operations();
        fault(&self.machine, n);
        work();
        let outcome = self.stop();
        self.machine.clear_faults();
        let struck = self.machine.file_operations() - before >= n;
        match outcome {
            None => {}
            Some(Ok(())) => assert!(!struck, "an error at operation {n} went unnoticed"),
            Some(Err(ControllerError::Io { .. })) => self.machine.crash(),
            Some(Err(error)) => panic!("a fault at operation {n} passed for damage: {error}"),
        }
        struck
    }

    fn serve(&self, requests: &[ControllerRequest]) {
        _ = self.start() && requests.iter().all(|request| self.ask(request.clone()).is_some());
    }

    /// Checks that the node starts with all that it ever showed, and keeps that through a power loss.
    fn assert_recovers(&self) {
        let shown = self.image();
        assert!(self.start());
        self.create("after");
        self.machine.power_loss();
        assert!(self.start());
        assert!([ClusterId::ZERO, self.image().cluster_id()].contains(&shown.cluster_id()));
        assert!(shown.topics().all(|topic| self.image().topic_by_id(topic.id()).is_some()));
        assert!(self.image().topic("after").is_some());
    }
}

fn lone_node(seed: u64) -> Node {
    Cluster::stopped(seed, &[COMBINED]).nodes.remove(0)
}

fn lone_node_with_a_topic(seed: u64) -> Node {
    let node = lone_node(seed);
    node.serve(&[create("a")]);
    node.stop().unwrap().unwrap();
    node
}

/// Calls `attempt` with each fault at operations 1, 2, 3... until it says that there was no such operation.
fn at_every_operation(mut attempt: impl FnMut(Fault, u64) -> bool) {
    for fault in FAULTS {
        let struck = (1..).take_while(|&n| attempt(fault, n)).count();
        assert!(struck >= 8, "only {struck} operations were tried");
    }
}

#[test]
fn founding_and_appending_keep_all_that_was_acknowledged() {
    for seed in 0..10 {
        at_every_operation(|fault, n| {
            let node = lone_node(seed * 100 + n);
            let struck = node.run_into(fault, n, || node.serve(&[create("a"), create("b")]));
            node.assert_recovers();
            struck
        });
    }
}

#[test]
fn a_checkpoint_keeps_all_that_was_acknowledged() {
    at_every_operation(|fault, n| {
        let node = lone_node_with_a_topic(n);
        let before = node.checkpoint();
        let struck = node.run_into(fault, n, || node.serve(&[create_bulky("bulky"), create("b")]));
        assert!(struck || node.checkpoint() != before, "no checkpoint was taken");
        node.assert_recovers();
        struck
    });
}

#[test]
fn a_second_fault_during_recovery_loses_nothing_either() {
    at_every_operation(|first, m| {
        let mut first_struck = false;
        at_every_operation(|second, n| {
            let node = lone_node(m * 100 + n);
            first_struck = node.run_into(first, m, || node.serve(&[create("a")]));
            let struck = node.run_into(second, n, || node.serve(&[]));
            node.assert_recovers();
            struck
        });
        first_struck
    });
}

#[test]
fn a_checkpoint_that_a_killed_process_left_unsynced_is_not_built_on() {
    for seed in 0..2 {
        for n in 1.. {
            let node = lone_node_with_a_topic(seed * 100 + n);
            if !node.run_into(SimMachine::crash_at_operation, n, || node.serve(&[create_bulky("bulky")])) {
                break;
            }
            node.serve(&[create("b")]);
            node.machine.power_loss();
            node.assert_recovers();
        }
    }
}

#[test]
fn a_fault_at_any_point_of_any_founder_leaves_one_cluster_of_three_voters() {
    for victim in [0, 2] {
        at_every_operation(|fault, n| {
            let cluster = Cluster::stopped(n, &[COMBINED; 3]);
            let node = &cluster.nodes[victim];
            let struck = node.run_into(fault, n, || {
                cluster.others(node).for_each(Node::launch);
                node.serve(&[]);
            });
            node.launch();
            cluster.until_whole();
            cluster.assert_works("a");
            assert!(cluster.nodes.iter().all(|node| node.has_vote() && node.log().is_some()));
            struck
        });
    }
}

#[test]
fn a_fault_at_any_point_of_taking_in_a_snapshot_is_survived() {
    at_every_operation(|fault, n| {
        let cluster = Cluster::running(n, &[COMBINED; 3]);
        let (controller, node) = (cluster.controller(), cluster.follower());
        node.stop().unwrap().unwrap();
        controller.create_and_forget_entry("a");
        let struck = node.run_into(fault, n, || node.serve(&[create("b")]));
        assert!(node.start());
        controller.machine.power_loss();
        node.create("c");
        assert!(node.image().topic("a").is_some());
        struck
    });
}
