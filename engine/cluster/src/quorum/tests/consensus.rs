use raft::prelude::MessageType;

use super::*;
use crate::quorum::applied::Roster;
use crate::quorum::consensus::MAX_WAITING_BYTES;
use crate::quorum::{Misfit, QuorumError};

fn roster(voters: &[u64]) -> Roster {
    Roster { voters: voters.iter().copied().map(voter).collect(), learner: None }
}

#[test]
fn an_entry_commits_once_a_majority_has_synced_it_whichever_that_is() {
    let mut voters = Voters::founded(3);
    (voters.node(1).is_disk_stalled, voters.node(2).is_disk_stalled) = (true, true);
    voters.create(1, 'a');
    assert_eq!(voters.topics(), ["", "", ""]);

    voters.node(2).is_disk_stalled = false;
    voters.settle();
    assert_eq!(voters.topics(), ["a", "a", "a"]);
}

#[test]
fn proposals_share_one_append() {
    let mut voters = Voters::founded(1);
    let before = voters.node(1).appends.len();
    voters.node(1).create('a');
    voters.create(1, 'b');
    assert_eq!(voters.node(1).appends.len(), before + 1);
}

#[test]
fn proposals_pause_while_too_much_waits() {
    let mut voters = Voters::founded(1);
    let records = vec![Record::Topic(TopicId::from_random(1), "a".repeat(MAX_WAITING_BYTES))];
    voters.node(1).consensus.propose(&Decided { records, receipt: None });
    assert!(!voters.node(1).consensus.accepts_proposals());
    voters.settle();
    assert!(voters.node(1).consensus.accepts_proposals());
}

#[test]
fn a_vote_is_not_sent_before_it_is_synced_and_survives_a_restart() {
    let mut voters = Voters::founded(3);
    voters.cut_off = vec![1];
    voters.node(3).is_disk_stalled = true;
    voters.elect(2);
    assert!(!voters.node(2).consensus.is_leader());

    voters.node(3).is_disk_stalled = false;
    voters.settle();
    assert!(voters.node(2).consensus.is_leader());
    voters.node(3).restart();
    assert_eq!(voters.node(3).consensus.log().stored_from(0).state.vote, 2);
}

#[test]
fn a_sole_voter_sends_a_learner_nothing_in_a_term_that_it_has_not_synced() {
    let mut voters = Voters::founded(1);
    voters.cut_off = vec![2];
    voters.node(1).consensus.propose_roster(&Roster { learner: Some(voter(2)), ..roster(&[1]) });
    voters.settle();

    let node = voters.node(1);
    node.restart();
    node.is_disk_stalled = true;
    node.consensus.campaign();
    assert!(node.consensus.is_leader() && node.work().is_empty());
    node.is_disk_stalled = false;
    assert!(!node.work().is_empty());
}

#[test]
fn a_deposed_leaders_entries_are_replaced_on_its_disk_too() {
    let mut voters = Voters::founded(3);
    voters.cut_off = vec![1];
    voters.create(1, 'x');
    voters.create(1, 'y');
    voters.elect(2);
    voters.create(2, 'a');

    voters.cut_off.clear();
    voters.tick(1);
    voters.create(2, 'b');
    voters.node(1).restart();
    voters.tick(1);
    assert_eq!(voters.topics(), ["ab", "ab", "ab"]);
}

#[test]
fn a_voter_that_was_cut_off_raises_no_term_and_a_leader_that_is_steps_down() {
    let mut voters = Voters::founded(3);
    let term = voters.node(1).consensus.term();
    voters.cut_off = vec![3];
    voters.tick(100);
    voters.cut_off.clear();
    voters.tick(20);
    assert_eq!((voters.leaders(), voters.node(3).consensus.term()), (vec![1], term));

    voters.cut_off = vec![1];
    voters.tick(2 * TIMING.election_ticks);
    assert_eq!(voters.leaders(), [2]);
}

#[test]
fn one_voters_false_hint_deposes_nobody() {
    let mut voters = Voters::founded(3);
    voters.node(2).consensus.forget_leader();
    voters.settle();
    voters.node(2).consensus.campaign();
    voters.tick(1);
    assert_eq!((voters.leaders(), voters.node(2).consensus.leader()), (vec![1], Some(1)));
}

#[test]
fn followers_answer_heartbeats_while_their_disks_hang() {
    let mut voters = Voters::founded(3);
    (voters.node(2).is_disk_stalled, voters.node(3).is_disk_stalled) = (true, true);
    voters.create(1, 'a');
    voters.tick(100);
    assert_eq!(voters.leaders(), [1]);
}

#[test]
fn old_messages_of_every_kind_may_come_again_in_any_order() {
    let mut voters = Voters::founded(3);
    voters.cut_off = vec![3];
    "abc".chars().for_each(|name| voters.create(1, name));
    voters.cut_off.clear();
    voters.elect(2);
    voters.tick(1);
    voters.create(2, 'd');
    assert!(
        voters.delivered.iter().any(|message| message.msg_type == MessageType::MsgAppendResponse && message.reject)
    );

    for message in voters.delivered.clone().into_iter().rev() {
        voters.node(2).consensus.report(&RaftMessage { to: 3, ..RaftMessage::default() }, false);
        voters.deliver(message);
        voters.settle();
    }
    voters.tick(1);
    voters.create(2, 'e');
    assert_eq!(voters.topics(), ["abcde"; 3]);
}

#[test]
fn a_voter_that_has_missed_a_checkpoint_is_sent_a_snapshot_and_does_not_stand_until_that_is_synced() {
    let mut voters = Voters::founded(3);
    voters.cut_off = vec![3];
    voters.create(1, 'a');
    assert!(voters.node(1).sync(true));
    voters.create(1, 'b');

    voters.cut_off.clear();
    voters.node(3).is_disk_stalled = true;
    voters.tick(2);
    assert_eq!(voters.node(3).topics(), "ab");
    assert!(!voters.node(3).consensus.may_campaign());

    voters.node(3).is_disk_stalled = false;
    voters.settle();
    voters.node(3).restart();
    assert_eq!(voters.node(3).topics(), "ab");
}

#[test]
fn a_checkpoint_keeps_the_entries_that_are_not_yet_committed() {
    let mut voters = Voters::founded(3);
    voters.create(1, 'a');
    voters.cut_off = vec![2, 3];
    voters.create(1, 'b');
    assert!(voters.node(1).sync(true) && voters.node(1).appends.is_empty());

    voters.node(1).restart();
    voters.cut_off.clear();
    voters.elect(1);
    assert_eq!(voters.topics(), ["ab"; 3]);
}

#[test]
fn a_restart_does_not_forget_that_a_voter_was_removed() {
    let mut voters = Voters::founded(2);
    voters.node(1).consensus.propose_roster(&roster(&[1]));
    voters.settle();
    voters.cut_off = vec![2];
    voters.node(1).restart();
    voters.elect(1);
    assert_eq!(voters.leaders(), [1]);
}

#[test]
fn a_leader_that_commits_its_own_removal_steps_down() {
    let mut voters = Voters::founded(3);
    voters.cut_off = vec![3];
    voters.node(1).consensus.propose_roster(&roster(&[1, 3]));
    voters.node(1).work().into_iter().for_each(|message| voters.deliver(message));
    voters.cut_off = vec![1];
    voters.elect(2);
    assert_eq!(voters.node(2).applied.roster, roster(&[1, 3]));
    assert!(!voters.node(2).consensus.is_leader());
}

#[test]
fn a_voter_that_has_lost_what_it_acknowledged_stops() {
    let mut voters = Voters::founded(3);
    voters.create(1, 'a');
    voters.node(3).appends.pop();
    voters.node(3).restart();

    voters.node(1).consensus.tick(0);
    let heartbeat = voters.node(1).work().into_iter().find(|message| message.to == 3).unwrap();
    assert_eq!(voters.node(3).consensus.step(voter(1).directory, heartbeat), Err(Misfit::LogOutdated(BrokerId(3))));
}

#[test]
fn another_voters_state_and_a_log_with_a_gap_are_refused() {
    let mut voters = Voters::founded(1);
    "ab".chars().for_each(|name| voters.create(1, name));
    let Node { checkpoint, appends, .. } = voters.node(1);
    let refusal = Consensus::restore(owner(2), TIMING, checkpoint, appends).err();
    assert_eq!(refusal, Some(QuorumError::OtherVoter { owner: owner(1), local: owner(2) }));

    appends.remove(1);
    assert_eq!(Consensus::restore(owner(1), TIMING, checkpoint, appends).err(), Some(QuorumError::Disordered));
}

#[test]
fn an_acknowledgement_of_entries_that_were_never_sent_is_ignored() {
    let mut voters = Voters::founded(2);
    let term = voters.node(1).consensus.term();
    let msg_type = MessageType::MsgAppendResponse;
    voters.deliver(RaftMessage { msg_type, from: 2, to: 1, term, index: 1000, ..RaftMessage::default() });
    voters.create(1, 'a');
    assert_eq!(voters.topics(), ["a", "a"]);
}
