//! A fault at every file operation of founding, appending, checkpointing and recovering.

use ringmill_cluster::log_file::BLOCK_BYTES;

use super::*;

/// Plans a fault for the n-th file operation from now.
type Fault = fn(&SimMachine, u64);

const FAULTS: [Fault; 3] =
    [SimMachine::cut_power_at_operation, SimMachine::crash_at_operation, SimMachine::fail_operation];

impl Node {
    /// Runs with a fault at the n-th file operation, and says whether there were that many.
    fn run_into(&self, fault: Fault, n: u64, requests: Vec<ControllerRequest>) -> bool {
        let before = self.machine.file_operations();
        fault(&self.machine, n);
        let outcome = self.run(requests);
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

    /// Checks that the node starts with all that it ever showed or answered, and keeps that through a power loss.
    fn assert_recovers(&self) {
        let shown = self.published.borrow().clone();
        self.run(vec![create("after")]).unwrap().unwrap();
        self.machine.power_loss();
        let (image, _) = self.open().unwrap();
        assert_eq!(image, *self.published.borrow());

        assert!([ClusterId::ZERO, image.cluster_id()].contains(&shown.cluster_id()));
        for topic in shown.topics() {
            let kept = image.topic_by_id(topic.id()).unwrap();
            assert!(kept.partition(0).unwrap().leader_epoch > topic.partition(0).unwrap().leader_epoch);
        }
        let mut epochs = Vec::new();
        for answer in self.answers.take() {
            match answer {
                ControllerResponse::RegisterBroker(epoch) => epochs.push(epoch),
                ControllerResponse::CreateTopics(topics) => {
                    assert!(topics.into_iter().all(|topic| image.topic_by_id(topic.result.unwrap().id).is_some()));
                }
                other => panic!("nobody asked for {other:?}"),
            }
        }
        assert!(epochs.is_sorted_by(|earlier, later| earlier < later));
    }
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
    for seed in 0..20 {
        at_every_operation(|fault, n| {
            let node = Node::new(seed * 100 + n);
            let struck = node.run_into(fault, n, vec![create("a"), create("b")]);
            node.assert_recovers();
            struck
        });
    }
}

#[test]
fn a_checkpoint_keeps_all_that_was_acknowledged() {
    for seed in 0..3 {
        at_every_operation(|fault, n| {
            let node = Node::with_topics(seed * 100 + n, &["a"]);
            let before = node.log().unwrap();
            let struck = node.run_into(fault, n, vec![create_bulky(), create("b")]);
            let checkpoint = 2 * BLOCK_BYTES..3 * BLOCK_BYTES;
            assert!(struck || node.log().unwrap()[checkpoint.clone()] != before[checkpoint], "no checkpoint was taken");
            node.assert_recovers();
            struck
        });
    }
}

#[test]
fn a_second_fault_during_recovery_loses_nothing_either() {
    at_every_operation(|first, m| {
        let mut first_struck = false;
        at_every_operation(|second, n| {
            let node = Node::new(m * 100 + n);
            first_struck = node.run_into(first, m, vec![create("a")]);
            let struck = node.run_into(second, n, vec![]);
            node.assert_recovers();
            struck
        });
        first_struck
    });
}

#[test]
fn a_checkpoint_that_a_killed_process_left_unsynced_is_not_built_on() {
    for seed in 0..4 {
        for n in 1.. {
            let node = Node::with_topics(seed * 100 + n, &["a"]);
            if !node.run_into(SimMachine::crash_at_operation, n, vec![create_bulky()]) {
                break;
            }
            node.run(vec![create("b")]).unwrap().unwrap();
            node.machine.power_loss();
            node.assert_recovers();
        }
    }
}
