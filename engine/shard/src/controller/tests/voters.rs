//! Adding, removing and replacing voters.

use ringmill_cluster::{Question, Reply, Voter};

use super::*;

impl Node {
    fn change(&self, request: QuorumRequest) -> Result<(), ErrorCode> {
        let QuorumResponse::Changed(result) = self.ask_quorum(request) else { panic!("that was no change") };
        result.map_err(|error| error.code)
    }

    pub(super) fn add_voter(&self, node: &Node) -> Result<(), ErrorCode> {
        self.change(adding(node))
    }

    pub(super) fn remove_voter(&self, node: &Node) -> Result<(), ErrorCode> {
        self.change(removing(node.as_voter()))
    }
}

fn adding(node: &Node) -> QuorumRequest {
    QuorumRequest::AddVoter { voter: node.as_voter(), timeout: secs(10) }
}

fn removing(voter: Voter) -> QuorumRequest {
    QuorumRequest::RemoveVoter { node: voter.node, directory: voter.directory }
}

#[test]
fn a_wiped_voter_has_no_vote_until_it_is_replaced_and_then_another_may_die() {
    for seed in 0..10 {
        let cluster = Cluster::running(seed, &[COMBINED; 3]);
        let wiped = if seed % 2 == 0 { cluster.controller() } else { cluster.follower() };
        let old = wiped.as_voter();
        wiped.machine.power_loss();
        wiped.wipe();
        assert!(wiped.start() && !wiped.has_vote());
        assert_eq!(wiped.log(), None);

        assert_eq!(wiped.add_voter(wiped), Err(ErrorCode::DuplicateVoter));
        assert_eq!(wiped.change(removing(old)), Ok(()));
        assert_eq!(wiped.add_voter(wiped), Ok(()));
        assert!(wiped.image().voters().contains(&wiped.as_voter()));
        cluster.controller().machine.crash();
        cluster.assert_works("a");
    }
}

#[test]
fn with_auto_join_a_wiped_voter_replaces_itself_and_a_removed_one_stays_out() {
    let cluster = Cluster::running(1, &[COMBINED; 3]);
    let wiped = cluster.follower();
    wiped.machine.crash();
    wiped.wipe();
    wiped.set("controller.quorum.auto.join.enable=true");
    wiped.launch();
    cluster.until("it has a vote", || wiped.has_vote());
    assert_eq!(cluster.voters(), [1, 2, 3]);

    assert_eq!(wiped.remove_voter(wiped), Ok(()));
    cluster.sim.run_for(secs(10));
    assert!(!wiped.has_vote());
}

#[test]
fn a_lone_node_grows_to_five_voters_and_leaves_the_last_of_them_alone() {
    for seed in 0..5 {
        let mut cluster = Cluster::running(seed, &[COMBINED]);
        for _ in 0..4 {
            let node = cluster.add(COMBINED);
            assert!(node.start());
            assert_eq!(node.add_voter(&node), Ok(()));
        }
        assert_eq!(cluster.voters(), [1, 2, 3, 4, 5]);
        for _ in 0..4 {
            let controller = cluster.controller();
            assert_eq!(controller.remove_voter(controller), Ok(()));
            controller.create(&format!("t{}", controller.id()));
            controller.stop().unwrap().unwrap();
        }
        let last = cluster.controller();
        assert_eq!(last.remove_voter(last), Err(ErrorCode::InvalidRequest));
        cluster.sim.run_for(secs(1));
        last.machine.power_loss();
        assert!(last.start());
    }
}

#[test]
fn a_voter_that_was_removed_while_it_was_down_comes_back_as_an_observer_and_may_return() {
    let cluster = Cluster::running(1, &[COMBINED; 3]);
    let (controller, removed) = (cluster.controller(), cluster.follower());
    removed.machine.crash();
    assert_eq!(controller.remove_voter(removed), Ok(()));
    assert_eq!(controller.remove_voter(removed), Err(ErrorCode::VoterNotFound));
    let epoch = cluster.describe().epoch;
    assert!(removed.start() && !removed.has_vote());
    cluster.sim.run_for(secs(10));
    cluster.assert_works("a");
    assert_eq!(cluster.describe().epoch, epoch);

    assert_eq!(controller.add_voter(removed), Ok(()));
    controller.machine.crash();
    cluster.assert_works("b");
}

#[test]
fn a_change_that_would_cost_the_majority_is_not_made() {
    let mut cluster = Cluster::running(1, &[COMBINED, COMBINED, COMBINED, BROKER]);
    let (absent, stalled) = (cluster.add(COMBINED), cluster.add(COMBINED));
    let controller = cluster.controller();
    cluster.follower().machine.crash();
    assert!(stalled.start());
    stalled.machine.stall_disk(secs(3600));

    assert_eq!(controller.remove_voter(cluster.follower()), Err(ErrorCode::InvalidRequest));
    assert_eq!(controller.add_voter(&cluster.nodes[3]), Err(ErrorCode::InvalidRequest));
    assert_eq!(controller.add_voter(&absent), Err(ErrorCode::RequestTimedOut));
    assert_eq!(controller.add_voter(&stalled), Err(ErrorCode::RequestTimedOut));
    controller.create("a");
    assert_eq!(controller.image().voters().len(), 3);
}

#[test]
fn a_change_outlives_the_controller_that_began_it() {
    for seed in 0..60 {
        let mut cluster = Cluster::running(seed, &[COMBINED, COMBINED, COMBINED, BROKER]);
        let added = cluster.add(COMBINED);
        assert!(added.start());
        let (controller, asker, adds) = (cluster.controller(), &cluster.nodes[3], seed % 2 == 0);
        let request = if adds { adding(&added) } else { removing(controller.as_voter()) };
        let number = asker.submit(Question::Quorum(request));
        cluster.sim.run_for(Duration::from_micros(cluster.sim.random_u64() % 40_000));
        controller.machine.power_loss();
        controller.launch();

        assert_eq!(asker.await_reply(number), Some(Reply::Quorum(QuorumResponse::Changed(Ok(())))), "seed {seed}");
        assert_eq!(cluster.voters().len(), if adds { 4 } else { 2 });
        cluster.assert_works("a");
    }
}
