//! Nodes that have missed entries which nobody keeps any more.

use ringmill_cluster::{Question, Reply, TopicToDelete};
use ringmill_wire::TopicId;

use super::*;

impl Node {
    /// Creates a topic, and has a checkpoint take the place of its entry.
    pub(super) fn create_and_forget_entry(&self, name: &str) {
        self.create(name);
        let before = self.checkpoint();
        self.ask(create_bulky("bulky")).unwrap();
        self.ask(ControllerRequest::Sync).unwrap();
        assert!(self.wait(|| self.checkpoint() != before));
    }
}

#[test]
fn a_lagging_voter_and_a_lagging_observer_catch_up_and_the_voter_counts_again() {
    for seed in 0..5 {
        let cluster = Cluster::running(seed, &[COMBINED, COMBINED, COMBINED, BROKER]);
        let (controller, voter, observer) = (cluster.controller(), cluster.follower(), &cluster.nodes[3]);
        [voter, observer].into_iter().for_each(|node| cluster.isolate(node));
        cluster.sim.run_for(secs(5));
        controller.create_and_forget_entry("a");

        cluster.sim.heal_all();
        cluster.assert_works("b");
        cluster.nodes.iter().for_each(|node| node.machine.power_loss());
        cluster.others(controller).for_each(Node::launch);
        cluster.until_whole();
        assert!(
            cluster
                .running_nodes()
                .all(|node| ["bulky-0", "a", "b"].map(|t| node.image().topic(t).is_some()) == [true; 3])
        );
    }
}

#[test]
fn a_voter_that_missed_a_whole_change_of_the_voters_finds_the_new_ones() {
    let mut cluster = Cluster::running(1, &[COMBINED; 3]);
    let added = [cluster.add(COMBINED), cluster.add(COMBINED)];
    let (controller, absent) = (cluster.controller(), cluster.follower());
    absent.stop().unwrap().unwrap();
    for node in &added {
        assert!(node.start());
        assert_eq!(node.add_voter(node), Ok(()));
    }
    assert_eq!(controller.remove_voter(controller), Ok(()));
    controller.stop().unwrap().unwrap();
    cluster.controller().create_and_forget_entry("b");

    assert!(absent.start());
    assert_eq!(absent.image().voters().len(), 4);
    added[0].machine.crash();
    absent.create("a");
}

#[test]
fn a_request_whose_answer_a_snapshot_has_replaced_is_not_carried_out_again() {
    let cluster = Cluster::running(1, &[COMBINED, BROKER]);
    let (controller, observer) = (&cluster.nodes[0], &cluster.nodes[1]);
    controller.create("a");
    cluster.sim.partition_one_way(&controller.machine, &observer.machine);
    let delete = ControllerRequest::DeleteTopics(vec![TopicToDelete { name: Some("a".into()), id: TopicId::ZERO }]);
    let number = observer.submit(Question::Controller(delete));
    cluster.until("it is deleted", || controller.image().topic("a").is_none());
    controller.create_and_forget_entry("a");
    cluster.sim.run_for(secs(10));

    cluster.sim.heal_all();
    let Some(Reply::Controller(ControllerResponse::DeleteTopics(topics))) = observer.await_reply(number) else {
        panic!()
    };
    assert_eq!(topics[0].result.as_ref().unwrap_err().code, ErrorCode::RequestTimedOut);
    cluster.assert_works("b");
    assert!(observer.image().topic("a").is_some());
}
