//! The scenario encodes every reply at its request's version, so these need only ask at each.

use ringmill_wire::ErrorCode;
use ringmill_wire::messages::{ConsumerGroupHeartbeatRequest, ListGroupsRequest};

use super::scenario::*;
use crate::groups::{GroupRequest, GroupResponse, text};

/// A valid request of each kind from this member, at each of its versions.
fn every_request(member: &str) -> Vec<(i16, GroupRequest)> {
    let commit = commit(GROUP, "t", [offset_at(0, 5)]).with_member_id(text(member));
    let kinds = [
        (0..=9, GroupRequest::JoinGroup(consumer(member))),
        (0..=9, GroupRequest::JoinGroup(consumer(""))),
        (5..=9, GroupRequest::JoinGroup(instance("a"))),
        (0..=5, GroupRequest::SyncGroup(sync(member, 1, &[]))),
        (0..=4, GroupRequest::Heartbeat(heartbeat(member, 1))),
        (0..=2, GroupRequest::LeaveGroup(leave(&[]).with_member_id(text(member)))),
        (3..=5, GroupRequest::LeaveGroup(leave(&[(member, Some("a"))]))),
        (0..=1, GroupRequest::ConsumerGroupHeartbeat(ConsumerGroupHeartbeatRequest::default())),
        (2..=9, GroupRequest::OffsetCommit(commit.with_generation_id_or_member_epoch(1))),
        (0..=5, GroupRequest::TxnOffsetCommit(super::offset_in_transaction(1, "t", 0, 7))),
        (1..=9, offset_fetch(fetch(GROUP, "t", &[0]))),
        (0..=0, GroupRequest::OffsetDelete(offset_delete(GROUP, "u", 0))),
        (0..=5, GroupRequest::ListGroups(ListGroupsRequest::default())),
        (0..=6, GroupRequest::DescribeGroup(text(GROUP))),
        (0..=1, GroupRequest::ConsumerGroupDescribe(text(GROUP))),
        (0..=2, GroupRequest::DeleteGroup(text(GROUP))),
    ];
    kinds.into_iter().flat_map(|(versions, request)| versions.map(move |version| (version, request.clone()))).collect()
}

#[test]
fn every_request_is_answered_in_its_own_version() {
    for index in 0..every_request("").len() {
        let mut live = Scenario::new();
        let [member] = live.form([instance("a")]);
        let (version, request) = every_request(&member).swap_remove(index);
        for mut group in [live, Scenario::new()] {
            let reply = group.send(version, request.clone());
            group.advance(secs(60));
            assert!(!group.is_waiting(reply), "{request:?} at version {version}");
        }
    }
}

#[test]
fn every_refusal_encodes_at_every_version() {
    for (version, request) in every_request("member") {
        for error in [ErrorCode::NotCoordinator, ErrorCode::CoordinatorLoadInProgress] {
            assert_encodes(&request.refusal(version, error), version);
        }
    }
}

#[test]
fn a_refused_fetch_never_reads_as_no_offset() {
    let refuse = |version| match offset_fetch(fetch(GROUP, "t", &[0])).refusal(version, error(16)) {
        GroupResponse::OffsetFetch(group) => group,
        other => panic!("the refusal is {other:?}"),
    };
    assert_eq!(refuse(1).topics[0].partitions[0].error_code, 16);
    assert_eq!((refuse(2).error_code, refuse(2).topics.len()), (16, 0));
}

#[test]
fn a_heartbeat_passes_while_the_coordinator_loads() {
    let code = |refused| match GroupRequest::Heartbeat(heartbeat("member", 1)).refusal(4, refused) {
        GroupResponse::Heartbeat(response) => error(response.error_code),
        other => panic!("the refusal is {other:?}"),
    };
    assert_eq!(code(ErrorCode::CoordinatorLoadInProgress), ErrorCode::None);
    assert_eq!(code(ErrorCode::NotCoordinator), ErrorCode::NotCoordinator);
}

#[test]
fn an_old_leave_reports_its_member_as_the_request() {
    let mut group = Scenario::new();
    let [member] = group.form([consumer("")]);
    for expected in [ErrorCode::None, ErrorCode::UnknownMemberId] {
        let request = GroupRequest::LeaveGroup(leave(&[]).with_member_id(text(&member)));
        assert_eq!(error(reply!(group, LeaveGroup, group.send(2, request)).error_code), expected);
    }
}
