use bytes::Bytes;
use ringmill_wire::ErrorCode;

use super::scenario::*;
use crate::groups::text;

#[test]
fn a_restarted_follower_takes_its_old_place_with_no_rebalance() {
    let mut group = Scenario::new();
    let [leader, old] = group.form([instance("a"), instance("b")]);
    let new = group.join_now(5, instance("b"));
    assert_eq!((new.error_code, new.generation_id, new.leader.as_str()), (0, 1, leader.as_str()));
    assert!(new.member_id.starts_with("b-") && new.member_id.as_str() != old);

    for _ in 0..2 {
        assert_eq!(group.sync_now(&new.member_id, 1, &[]).unwrap(), "1");
        assert_eq!(group.static_heartbeat(&leader, Some("a"), 1), ErrorCode::None);
        assert_eq!(group.static_heartbeat(&old, Some("b"), 1), ErrorCode::FencedInstanceId);
        group.restart();
    }
}

#[test]
fn a_restarted_leader_makes_no_assignment() {
    let mut group = Scenario::new();
    let [old, _] = group.form([instance("a"), instance("b")]);
    let unaware = group.join_now(8, instance("a"));
    assert_eq!((unaware.leader.as_str(), unaware.members.len()), (old.as_str(), 0));

    let told = group.join_now(9, instance("a"));
    assert_eq!((&told.leader, told.members.len(), told.skip_assignment), (&told.member_id, 2, true));
    assert!(!group.join_now(9, instance("b")).skip_assignment);
    assert_eq!(group.state(), "Stable");
}

#[test]
fn a_new_instance_that_changes_the_vote_starts_a_rebalance() {
    let mut group = Scenario::new();
    let preferring = |names| instance("a").with_protocols(protocols(names, &Bytes::new()));
    group.form([preferring(&["range", "sticky"])]);
    let next = group.join_now(9, preferring(&["sticky", "range"]));
    assert_eq!((next.generation_id, next.protocol_name), (2, Some(text("sticky"))));
}

#[test]
fn a_new_instance_fences_the_waiting_requests_of_the_old() {
    let mut group = Scenario::new();
    let [leader, _] = group.form([instance("a"), instance("b")]);
    let old_join = group.join(9, instance("a").with_member_id(text(&leader)));
    group.join(9, instance("a"));
    assert_eq!(error(group.joined(old_join).error_code), ErrorCode::FencedInstanceId);

    let follower = group.join_now(9, instance("b"));
    let old_sync = group.sync(&follower.member_id, 2, &[]);
    group.join(9, instance("b"));
    assert_eq!(group.synced(old_sync), Err(ErrorCode::FencedInstanceId));
    assert_eq!(group.state(), "PreparingRebalance", "the leader was assigning to the old id");
}

#[test]
fn a_static_member_that_misses_a_rebalance_keeps_its_place_but_not_the_lead() {
    let mut group = Scenario::new();
    let [absent, _] = group.form([instance("a").with_session_timeout_ms(600_000), instance("b")]);
    let join = group.join(3, consumer(""));
    group.advance(secs(60));

    let next = group.joined(join);
    assert_eq!(next.leader, next.member_id);
    assert!(next.members.iter().any(|member| member.member_id.as_str() == absent));
}

#[test]
fn a_group_of_absent_static_members_waits_for_their_sessions() {
    let mut group = Scenario::new();
    let [_, leaver] = group.form([instance("a").with_session_timeout_ms(150_000), consumer("")]);
    group.leave(&leaver);
    group.advance(secs(149));
    assert_eq!(group.state(), "PreparingRebalance");
    group.advance(secs(1));
    assert_eq!(group.state(), "Empty");
}

#[test]
fn an_administrator_removes_a_member_by_its_instance_id() {
    let mut group = Scenario::new();
    let [first, _] = group.form([instance("a"), instance("b")]);
    let codes = group.leave_all(&[(&first, Some("b")), ("", Some("c")), ("", Some("b"))]);
    assert_eq!(codes, [ErrorCode::FencedInstanceId, ErrorCode::UnknownMemberId, ErrorCode::None]);
    assert_eq!(group.describe(5, GROUP).members.len(), 1);
}

#[test]
fn a_new_instance_too_large_to_store_fences_no_one() {
    let mut group = Scenario::new();
    let [old] = group.form([instance("a")]);
    let huge = instance("a").with_protocols(protocols(&["range"], &vec![0; MAX_WRITE_BYTES].into()));
    assert_eq!(error(group.join_now(9, huge).error_code), ErrorCode::UnknownServerError);
    assert_eq!(group.static_heartbeat(&old, Some("a"), 1), ErrorCode::None);
}
