use super::*;

/// Replica 3 is out of sync, and its leader is about to ask for it.
fn with_a_proposal() -> (Cluster, ControllerRequest) {
    let mut cluster = Cluster::holding(&[1, 2, 3], 2);
    let proposal = cluster.propose(&[1, 2]).proposal(&[1, 2, 3]);
    (cluster, proposal)
}

#[test]
fn the_elr_holds_those_who_left_an_isr_that_could_no_longer_commit() {
    let mut cluster = Cluster::holding(&[1, 2, 3, 4], 3);
    cluster.propose(&[1, 2, 3]).shows("leader 1, isr [1, 2, 3]");
    cluster.propose(&[1]).shows("leader 1, isr [1], elr [2, 3]");
    cluster.propose(&[1, 2]).shows("leader 1, isr [1, 2], elr [3]");
    cluster.propose(&[1, 2, 4]).shows("leader 1, isr [1, 2, 4]");
    assert_eq!((cluster.partition().leader_epoch.0, cluster.partition().partition_epoch.0), (0, 4));
}

#[test]
fn a_proposal_counts_once_and_only_against_the_state_that_it_saw() {
    let (mut cluster, proposal) = with_a_proposal();
    cluster.ask(proposal.clone());
    cluster.shows("leader 1, isr [1, 2, 3]").propose(&[1, 2]).ask(proposal);
    assert_eq!(cluster.shows("leader 1, isr [1, 2]").written, 0);
}

#[test]
fn a_deposed_leader_changes_nothing() {
    let (mut cluster, proposal) = with_a_proposal();
    cluster.fence(1).activate(1).ask(proposal);
    assert_eq!(cluster.shows("leader 2, isr [2], elr [1]").written, 0);
}

#[test]
fn a_follower_that_restarted_after_catching_up_does_not_join() {
    let (mut cluster, proposal) = with_a_proposal();
    cluster.fence(3).start(3, Stop::Wipe).ask(proposal);
    cluster.shows("leader 1, isr [1, 2]");
}

#[test]
fn a_refusal_raises_the_partition_epoch_so_that_a_delayed_copy_cannot_succeed() {
    let (mut cluster, proposal) = with_a_proposal();
    let before = cluster.partition().partition_epoch;
    cluster.fence(3).ask(proposal.clone());
    assert!(cluster.partition().partition_epoch > before);
    cluster.activate(3).ask(proposal);
    cluster.shows("leader 1, isr [1, 2]");
}

#[test]
fn an_isr_without_its_leader_or_with_a_stranger_is_refused() {
    let mut cluster = Cluster::holding(&[1, 3], 1);
    cluster.propose(&[3]).propose(&[]).propose(&[1, 2]).shows("leader 1, isr [1, 3]");
}
