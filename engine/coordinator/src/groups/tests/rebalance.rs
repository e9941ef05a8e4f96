use bytes::Bytes;
use ringmill_wire::ErrorCode;

use super::scenario::*;
use crate::groups::{GroupRequest, text};

#[test]
fn members_that_start_together_share_the_first_generation() {
    let mut group = Scenario::new();
    let first = group.join(3, consumer(""));
    group.advance(secs(2));
    let second = group.join(3, consumer(""));
    group.advance(secs(3));
    assert_eq!(group.state(), "PreparingRebalance", "the second member extended the delay");
    group.advance(secs(1));

    let (leader, follower) = (group.joined(first), group.joined(second));
    assert_eq!((leader.generation_id, &leader.leader, leader.members.len()), (1, &leader.member_id, 2));
    assert_eq!((follower.generation_id, &follower.leader, follower.members.len()), (1, &leader.member_id, 0));
    assert_eq!(leader.members[1].metadata, subscription(&["t"]));

    let waiting = group.sync(&follower.member_id, 1, &[]);
    assert!(group.is_waiting(waiting));
    assert_eq!(group.state(), "CompletingRebalance");
    assert_eq!(group.sync_now(&leader.member_id, 1, &[(&follower.member_id, "all"), ("stranger", "x")]).unwrap(), "");
    assert_eq!(group.synced(waiting).unwrap(), "all");
    assert_eq!(group.state(), "Stable");
}

#[test]
fn the_initial_delay_ends_with_the_rebalance_timeout() {
    let mut group = Scenario::new();
    let impatient = || consumer("").with_rebalance_timeout_ms(7_000);
    let first = group.join(3, impatient());
    for _ in 0..7 {
        assert!(group.is_waiting(first));
        group.join(3, impatient());
        group.advance(secs(1));
    }
    assert_eq!(group.joined(first).members.len(), 8);
}

#[test]
fn a_client_is_given_an_id_to_join_with() {
    let mut group = Scenario::new();
    let offer = group.join_now(4, consumer(""));
    assert_eq!((error(offer.error_code), offer.generation_id), (ErrorCode::MemberIdRequired, -1));
    assert!(offer.member_id.starts_with("client-") && offer.member_id.len() == "client-".len() + 36);
    assert_eq!(group.state(), "Empty");

    let join = group.join(4, consumer(&offer.member_id));
    group.advance(secs(3));
    assert_eq!(group.joined(join).member_id, offer.member_id);
}

#[test]
fn a_client_that_takes_an_id_and_vanishes_holds_a_rebalance_for_its_session() {
    let mut group = Scenario::new();
    let [leader] = group.form([consumer("")]);
    group.join(4, consumer("").with_session_timeout_ms(6_000));
    let join = group.join(4, consumer(&leader));
    group.advance(secs(5));
    assert!(group.is_waiting(join));
    group.advance(secs(1));
    assert_eq!(group.joined(join).members.len(), 1);
}

#[test]
fn an_id_that_is_never_used_does_not_disturb_a_stable_group() {
    let mut group = Scenario::new();
    let [leader] = group.form([consumer("")]);
    group.join(4, consumer("").with_session_timeout_ms(6_000));
    group.advance_with(&[&leader], 1, 20);
    assert_eq!((group.heartbeat(&leader, 1), group.state().as_str()), (ErrorCode::None, "Stable"));
}

#[test]
fn an_id_that_was_left_cannot_be_joined_with() {
    let mut group = Scenario::new();
    let id = group.join_now(4, consumer("")).member_id;
    assert_eq!(group.leave(&id), ErrorCode::None);
    assert_eq!(error(group.join_now(4, consumer(&id)).error_code), ErrorCode::UnknownMemberId);
    assert_eq!(group.state(), "Empty");
}

#[test]
fn a_bad_join_makes_no_group() {
    let mut group = Scenario::new();
    for (request, expected) in [
        (consumer("").with_group_id(text("").into()), ErrorCode::InvalidGroupId),
        (consumer("").with_session_timeout_ms(5_999), ErrorCode::InvalidSessionTimeout),
        (consumer("").with_session_timeout_ms(1_800_001), ErrorCode::InvalidSessionTimeout),
        (consumer("").with_protocol_type(text("")), ErrorCode::InconsistentGroupProtocol),
        (consumer("").with_protocols(Vec::new()), ErrorCode::InconsistentGroupProtocol),
        (consumer("stranger"), ErrorCode::UnknownMemberId),
    ] {
        assert_eq!(error(group.join_now(9, request).error_code), expected);
    }
    assert!(group.log.is_empty() && group.list(&[], &[]).is_empty());
}

#[test]
fn a_member_with_no_protocol_in_common_disturbs_no_one() {
    let mut group = Scenario::new();
    let [member] = group.form([consumer("")]);
    let other_assignor = consumer("").with_protocols(protocols(&["sticky"], &Bytes::new()));
    for request in [other_assignor, consumer("").with_protocol_type(text("connect"))] {
        assert_eq!(error(group.join_now(3, request).error_code), ErrorCode::InconsistentGroupProtocol);
    }
    assert_eq!(group.heartbeat(&member, 1), ErrorCode::None);
}

#[test]
fn the_common_protocol_with_most_votes_wins() {
    let elect = |preferences: &[&[&str]]| {
        let mut group = Scenario::new();
        for names in preferences {
            group.join(3, consumer("").with_protocols(protocols(names, &Bytes::new())));
        }
        group.advance(secs(6));
        group.joined(*group.replies.keys().next().unwrap()).protocol_name.unwrap().to_string()
    };
    assert_eq!(elect(&[&["a", "b"], &["b", "a"], &["c", "b", "a"]]), "b");
    assert_eq!(elect(&[&["a", "a", "b"], &["a", "b"], &["b"]]), "b", "naming a protocol twice is no second vote");
    assert_eq!(elect(&[&["b", "a"], &["a", "b"]]), "b", "the leader breaks a tie");
}

#[test]
fn a_new_member_makes_the_others_rejoin() {
    let mut group = Scenario::new();
    let [leader] = group.form([consumer("")]);
    let newcomer = group.join(3, consumer(""));
    assert_eq!(group.heartbeat(&leader, 1), ErrorCode::RebalanceInProgress);
    assert_eq!(group.sync_now(&leader, 1, &[]), Err(ErrorCode::RebalanceInProgress));

    assert_eq!(group.join_now(9, consumer(&leader)).members.len(), 2);
    assert_eq!(group.joined(newcomer).generation_id, 2);
    assert_eq!(group.heartbeat(&leader, 1), ErrorCode::IllegalGeneration);
    assert_eq!(group.sync_now(&leader, 1, &[]), Err(ErrorCode::IllegalGeneration));
    assert_eq!(group.heartbeat(&leader, 2), ErrorCode::None);
}

#[test]
fn a_follower_starts_a_rebalance_only_by_changing_its_metadata() {
    let mut group = Scenario::new();
    let [leader, follower] = group.form([consumer(""), consumer("")]);
    assert_eq!(group.join_now(9, consumer(&follower)).generation_id, 1);
    assert_eq!(group.state(), "Stable");

    // As a cooperative consumer does, once it has given up the partitions that are to move.
    let owns_less = Bytes::from_static(b"less");
    group.join(9, consumer(&follower).with_protocols(protocols(&["range"], &owns_less)));
    let next = group.join_now(9, consumer(&leader));
    assert_eq!((next.generation_id, &next.members[1].metadata), (2, &owns_less));
    assert_eq!(group.join_now(9, consumer(&leader)), next, "a lost answer is repeated");
}

#[test]
fn a_silent_member_is_removed_when_its_session_ends() {
    let mut group = Scenario::new();
    let [leader, follower] = group.form([consumer(""), consumer("")]);
    group.advance_with(&[&follower], 1, 9);
    assert_eq!(group.state(), "Stable");
    group.advance_with(&[&follower], 1, 1);

    assert_eq!(group.heartbeat(&leader, 1), ErrorCode::UnknownMemberId);
    assert_eq!(group.join_now(9, consumer(&follower)).leader.as_str(), follower);
}

#[test]
fn a_member_that_lives_but_does_not_rejoin_is_removed_at_the_rebalance_timeout() {
    let mut group = Scenario::new();
    let [leader, busy] = group.form([consumer(""), consumer("")]);
    let join = group.join(9, consumer(&leader));
    group.advance_with(&[&busy], 1, 59);
    assert!(group.is_waiting(join), "waiting for us outlasts a session");
    group.advance(secs(1));
    assert_eq!(group.joined(join).members.len(), 1);
    assert_eq!(group.heartbeat(&busy, 1), ErrorCode::UnknownMemberId);
}

#[test]
fn version_zero_waits_as_long_as_its_session() {
    let mut group = Scenario::new();
    let old = |id| consumer(id).with_rebalance_timeout_ms(-1);
    let [busy] = group.form([old("")]);
    let join = group.join(0, old(""));
    group.advance_with(&[&busy], 1, 9);
    assert!(group.is_waiting(join));
    group.advance(secs(1));
    assert_eq!(group.joined(join).generation_id, 2);
}

#[test]
fn a_new_member_waits_five_minutes_at_most() {
    let mut group = Scenario::new();
    let [busy] = group.form([consumer("").with_rebalance_timeout_ms(600_000)]);
    let join = group.join(3, consumer(""));
    group.advance_with(&[&busy], 1, 300);
    assert_eq!(error(group.joined(join).error_code), ErrorCode::UnknownMemberId);
}

#[test]
fn a_leader_that_never_assigns_is_removed() {
    let mut group = Scenario::new();
    let joins = [group.join(3, consumer("")), group.join(3, consumer(""))];
    group.advance(secs(6));
    let [leader, follower] = joins.map(|join| group.joined(join).member_id);
    let sync = group.sync(&follower, 1, &[]);
    group.advance_with(&[&leader], 1, 60);

    assert_eq!(group.synced(sync), Err(ErrorCode::RebalanceInProgress));
    assert_eq!(group.heartbeat(&leader, 1), ErrorCode::UnknownMemberId);
    assert_eq!(group.join_now(9, consumer(&follower)).generation_id, 2);
}

#[test]
fn superseded_and_abandoned_requests_are_answered() {
    let mut group = Scenario::new();
    let [leader, follower] = group.form([consumer(""), consumer("")]);
    let superseded = group.join(6, consumer(&leader));
    group.join(9, consumer(&leader));
    assert_eq!(error(group.joined(superseded).error_code), ErrorCode::RebalanceInProgress);

    group.join(9, consumer(&follower));
    let (superseded, abandoned) = (group.sync(&follower, 2, &[]), group.sync(&follower, 2, &[]));
    assert_eq!(group.synced(superseded), Err(ErrorCode::RebalanceInProgress));
    group.leave(&follower);
    assert_eq!(group.synced(abandoned), Err(ErrorCode::UnknownMemberId));
    assert!(group.waiting.is_empty());
}

#[test]
fn a_sync_for_another_protocol_is_refused() {
    let mut group = Scenario::new();
    let [member] = group.form([consumer("")]);
    let mut refusal = |protocol_type: Option<&str>, name: Option<&str>| {
        let request = sync(&member, 1, &[]).with_protocol_type(protocol_type.map(text));
        let sync = group.send(5, GroupRequest::SyncGroup(request.with_protocol_name(name.map(text))));
        group.synced(sync).err()
    };
    for wrong in [Some("x"), None] {
        assert_eq!(refusal(wrong, Some("range")), Some(ErrorCode::InconsistentGroupProtocol));
        assert_eq!(refusal(Some("consumer"), wrong), Some(ErrorCode::InconsistentGroupProtocol));
    }
    assert_eq!(refusal(Some("consumer"), Some("range")), None);
}

#[test]
fn an_assignment_too_large_to_store_is_given_to_no_one() {
    let mut group = Scenario::new();
    let [leader] = group.form([consumer("")]);
    group.join(9, consumer(&leader));
    let records = group.log.len();
    let huge = "x".repeat(MAX_WRITE_BYTES);
    assert_eq!(group.sync_now(&leader, 2, &[(&leader, &huge)]), Err(ErrorCode::UnknownServerError));
    assert_eq!((group.state().as_str(), group.log.len()), ("PreparingRebalance", records));
}

#[test]
fn each_leaver_gets_its_own_answer() {
    let mut group = Scenario::new();
    assert_eq!(group.leave("of no group"), ErrorCode::UnknownMemberId);
    let [first, second] = group.form([consumer(""), consumer("")]);
    let codes = group.leave_all(&[(&first, None), ("stranger", None), (&second, None)]);
    assert_eq!(codes, [ErrorCode::None, ErrorCode::UnknownMemberId, ErrorCode::None]);
    assert_eq!(group.state(), "Empty");

    group.restart();
    let join = group.join(3, consumer(""));
    group.advance(secs(3));
    assert_eq!(group.joined(join).generation_id, 3, "becoming empty is a generation");
}

#[test]
fn a_full_group_takes_no_more() {
    let mut group = Scenario::with(|config| config.classic_max_size = 2);
    let [leader, _] = group.form([consumer(""), instance("i")]);
    assert_eq!(error(group.join_now(9, consumer("")).error_code), ErrorCode::GroupMaxSizeReached);
    assert_eq!(group.join_now(9, instance("i")).error_code, 0, "a new instance is no new member");
    assert_eq!(group.heartbeat(&leader, 1), ErrorCode::None);
}

#[test]
fn a_loaded_group_shrinks_to_a_lowered_limit() {
    let mut group = Scenario::new();
    let [first, second] = group.form([consumer(""), consumer("")]);
    group.groups.config.classic_max_size = 1;
    group.restart();
    let join = group.join(9, consumer(&first));
    assert_eq!(error(group.join_now(9, consumer(&second)).error_code), ErrorCode::GroupMaxSizeReached);
    assert_eq!(group.joined(join).members.len(), 1);
}

#[test]
fn a_stable_group_outlasts_a_restart_and_its_sessions_start_again() {
    let mut group = Scenario::new();
    let [leader, follower] = group.form([consumer(""), consumer("")]);
    let before = group.describe(6, GROUP);
    group.advance(secs(9));
    group.restart();
    group.advance(secs(9));

    assert_eq!(group.describe(6, GROUP), before);
    assert_eq!(group.sync_now(&follower, 1, &[]).unwrap(), "1");
    assert_eq!(group.heartbeat(&follower, 1), ErrorCode::None);
    group.advance(secs(1));
    assert_eq!(group.heartbeat(&leader, 1), ErrorCode::UnknownMemberId);
}

#[test]
fn the_longest_client_id_still_makes_a_member_that_can_be_stored() {
    let mut group = Scenario::new();
    let join = group.send_as(&"é".repeat(16_383), 3, GroupRequest::JoinGroup(consumer("")));
    group.advance(secs(3));
    let id = group.joined(join).member_id;
    group.sync_now(&id, 1, &[]).unwrap();
    group.restart();
    assert_eq!(group.heartbeat(&id, 1), ErrorCode::None);
}
