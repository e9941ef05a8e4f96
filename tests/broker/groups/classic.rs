//! Rebalances of the classic protocol.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use ringmill_net::client::requests::text;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::GroupId;

use super::classic_member::Member;
use super::group::Group;
use super::{EVERY_VERSION, SETTINGS, shared_broker};
use crate::harness::responses::code;
use crate::harness::{Broker, eventually};

#[test]
fn a_group_goes_through_its_states_at_every_version() {
    let broker = shared_broker();
    for version in EVERY_VERSION {
        let mut group = Group::at(&broker, version);
        let [mut leader, mut follower] = [(); 2].map(|()| Member::new(&broker, &group));
        follower.metadata = "other".into();
        leader.lead_alone();
        assert_eq!((leader.generation, leader.heartbeat(), &*group.state()), (1, ErrorCode::None, "Stable"));

        let pending = follower.start_join();
        leader.wait_for_rebalance();
        assert_eq!(group.state(), "PreparingRebalance");
        assert_eq!(leader.sync(&[]), Err(ErrorCode::RebalanceInProgress));
        let (led, followed) = (leader.join(), follower.finish_join(pending));
        for joined in [&led, &followed] {
            assert_eq!((joined.generation_id, &joined.leader, joined.skip_assignment), (2, &leader.id, false));
            assert_eq!(joined.protocol_name.as_deref(), Some("first"));
            assert_eq!(joined.protocol_type.as_deref(), (version >= 7).then_some("connect"));
        }
        let members: BTreeSet<_> = led.members.iter().map(|member| (&member.member_id, &member.metadata)).collect();
        assert_eq!(members, [&leader, &follower].map(|member| (&member.id, &member.metadata)).into());
        assert_eq!(followed.members, []);
        assert_eq!((follower.heartbeat(), &*group.state()), (ErrorCode::None, "CompletingRebalance"));

        let pending = follower.send(&follower.sync_request(&[]));
        assert_eq!(leader.sync(&[(&follower.id, "right")]), Ok("".into()), "the leader left itself out");
        let synced = follower.client.receive(pending);
        assert_eq!((code(synced.error_code), synced.assignment), (ErrorCode::None, "right".into()));
        let protocol = synced.protocol_type.as_deref().zip(synced.protocol_name.as_deref());
        assert_eq!(protocol, (version >= 5).then_some(("connect", "first")));

        assert_eq!(leader.leave(), ErrorCode::None);
        assert_eq!(follower.heartbeat(), ErrorCode::RebalanceInProgress);
        follower.lead_alone();
        assert_eq!((follower.generation, follower.leave()), (3, ErrorCode::None));
        eventually("the group is empty", || group.state() == "Empty");
    }
}

#[test]
fn members_that_arrive_within_the_initial_delay_share_the_first_generation() {
    let mut broker = Broker::stopped();
    broker.set_all(SETTINGS).set("group.initial.rebalance.delay.ms", 700).boot();
    let mut group = Group::new(&broker);
    let [mut first, mut second] = [(); 2].map(|()| Member::new(&broker, &group));
    let pending = first.start_join();
    eventually("the first has joined", || group.state() == "PreparingRebalance");
    assert_eq!(second.join().generation_id, 1);
    assert_eq!(first.finish_join(pending).members.len(), 2);
}

#[test]
fn a_refused_join_disturbs_nobody_at_every_version() {
    let broker = shared_broker();
    for version in EVERY_VERSION {
        let mut group = Group::at(&broker, version);
        let [mut member, mut stranger] = [(); 2].map(|()| Member::new(&broker, &group));
        member.lead_alone();
        stranger.protocols = &["unheard of"];
        let good = || member.join_request().with_member_id(text(""));
        for (request, error) in [
            (good().with_group_id(GroupId::default()), ErrorCode::InvalidGroupId),
            (good().with_session_timeout_ms(99), ErrorCode::InvalidSessionTimeout),
            (good().with_session_timeout_ms(1_800_001), ErrorCode::InvalidSessionTimeout),
            (good().with_member_id(text("nobody")), ErrorCode::UnknownMemberId),
            (good().with_protocol_type(text("consumer")), ErrorCode::InconsistentGroupProtocol),
            (good().with_protocols(Vec::new()), ErrorCode::InconsistentGroupProtocol),
            (stranger.join_request(), ErrorCode::InconsistentGroupProtocol),
        ] {
            let response = stranger.call(&request);
            assert_eq!((code(response.error_code), response.generation_id), (error, -1), "v{version} {request:?}");
            assert!(version >= 7 || response.protocol_name.is_some(), "v{version} has no null protocol name");
            assert_eq!(response.protocol_name.unwrap_or_default(), text(""));
        }
        assert_eq!((member.heartbeat(), group.describe().members.len()), (ErrorCode::None, 1));
    }
}

#[test]
fn a_stale_generation_or_an_unknown_member_changes_nothing_at_every_version() {
    let broker = shared_broker();
    for version in EVERY_VERSION {
        let group = Group::at(&broker, version);
        let [mut member, mut impostor] = [(); 2].map(|()| Member::new(&broker, &group));
        (impostor.id, impostor.generation) = (text("nobody"), 1);
        let refused = |impostor: &mut Member| (impostor.heartbeat(), impostor.sync(&[]).unwrap_err());
        assert_eq!(refused(&mut impostor), (ErrorCode::UnknownMemberId, ErrorCode::UnknownMemberId), "no group");

        member.lead_alone();
        assert_eq!(refused(&mut impostor), (ErrorCode::UnknownMemberId, ErrorCode::UnknownMemberId));
        assert_eq!(impostor.leave(), ErrorCode::UnknownMemberId);
        for generation in [0, 2] {
            (impostor.id, impostor.generation) = (member.id.clone(), generation);
            assert_eq!(refused(&mut impostor), (ErrorCode::IllegalGeneration, ErrorCode::IllegalGeneration));
        }
        if version >= 5 {
            let response = member.call(&member.sync_request(&[]).with_protocol_name(Some(text("other"))));
            assert_eq!(code(response.error_code), ErrorCode::InconsistentGroupProtocol);
        }
        assert_eq!((member.heartbeat(), member.sync(&[])), (ErrorCode::None, Ok("all".into())));
    }
}

#[test]
fn the_group_takes_a_protocol_that_every_member_has() {
    let broker = shared_broker();
    let group = Group::new(&broker);
    let [mut leader, mut follower] = [(); 2].map(|()| Member::new(&broker, &group));
    (leader.protocols, follower.protocols) = (&["first", "second"], &["third", "second"]);
    leader.lead_alone();
    let pending = follower.start_join();
    leader.wait_for_rebalance();
    for joined in [leader.join(), follower.finish_join(pending)] {
        assert_eq!(joined.protocol_name.as_deref(), Some("second"));
    }
}

#[test]
fn a_follower_that_joins_again_causes_a_rebalance_only_with_new_metadata() {
    let broker = shared_broker();
    let group = Group::new(&broker);
    let [mut leader, mut follower] = [(); 2].map(|()| Member::new(&broker, &group));
    leader.lead(&mut follower);
    assert_eq!((follower.join().generation_id, leader.heartbeat()), (2, ErrorCode::None));

    follower.metadata = "gave up a partition".into();
    let pending = follower.start_join();
    leader.wait_for_rebalance();
    assert_eq!([leader.join().generation_id, follower.finish_join(pending).generation_id], [3, 3]);
}

#[test]
fn a_member_that_takes_an_id_and_vanishes_holds_a_rebalance_up_for_its_session_alone() {
    let broker = shared_broker();
    let group = Group::new(&broker);
    let [mut member, mut vanished] = [(); 2].map(|()| Member::new(&broker, &group));
    member.lead_alone();
    let start = Instant::now();
    vanished.session_timeout_ms = 500;
    vanished.take_id();

    let joined = member.join();
    assert_eq!((joined.generation_id, joined.members.len()), (2, 1));
    assert!(start.elapsed() >= Duration::from_millis(450), "the rebalance did not wait");
}

#[test]
fn an_id_that_left_before_it_joined_is_unknown() {
    let broker = shared_broker();
    let mut member = Member::new(&broker, &Group::new(&broker));
    member.take_id();
    assert_eq!(member.leave(), ErrorCode::None);
    assert_eq!(code(member.call(&member.join_request()).error_code), ErrorCode::UnknownMemberId);
}

#[test]
fn a_silent_member_is_removed_when_its_session_ends() {
    let broker = shared_broker();
    let group = Group::new(&broker);
    let [mut leader, mut silent] = [(); 2].map(|()| Member::new(&broker, &group));
    silent.session_timeout_ms = 1500;
    leader.lead(&mut silent);
    leader.wait_for_rebalance();
    leader.lead_alone();
    assert_eq!(silent.heartbeat(), ErrorCode::UnknownMemberId);
}

#[test]
fn a_member_that_does_not_join_again_is_dropped_at_the_rebalance_timeout() {
    let broker = shared_broker();
    let group = Group::new(&broker);
    let [mut stuck, mut newcomer] = [(); 2].map(|()| Member::new(&broker, &group));
    (stuck.rebalance_timeout_ms, newcomer.rebalance_timeout_ms) = (1500, 1500);
    stuck.lead_alone();
    newcomer.lead_alone();
    assert_eq!((newcomer.generation, stuck.heartbeat()), (2, ErrorCode::UnknownMemberId));
}

#[test]
fn a_follower_that_waits_for_its_assignment_is_told_when_the_leader_leaves() {
    let broker = shared_broker();
    let group = Group::new(&broker);
    let [mut leader, mut follower] = [(); 2].map(|()| Member::new(&broker, &group));
    leader.lead_alone();
    let pending = follower.start_join();
    leader.wait_for_rebalance();
    leader.join();
    follower.finish_join(pending);

    let pending = follower.client.park(&follower.sync_request(&[]));
    assert_eq!(leader.leave(), ErrorCode::None);
    assert_eq!(code(follower.client.receive(pending).error_code), ErrorCode::RebalanceInProgress);
}

#[test]
fn a_join_outlives_its_connection() {
    let broker = shared_broker();
    let group = Group::new(&broker);
    let [mut leader, mut follower] = [(); 2].map(|()| Member::new(&broker, &group));
    leader.lead_alone();
    let _unread = follower.start_join();
    leader.wait_for_rebalance();
    follower.client = broker.client();

    assert_eq!(leader.join().members.len(), 2);
    assert_eq!(follower.join().generation_id, 2);
}

#[test]
fn a_full_group_refuses_one_more() {
    let broker = shared_broker();
    let group = Group::new(&broker);
    let [mut leader, mut follower, mut third, mut fourth] = [(); 4].map(|()| Member::new(&broker, &group));
    leader.lead(&mut follower);
    let _third = third.start_join();
    leader.wait_for_rebalance();
    let _second = follower.start_join();
    assert_eq!(leader.join().members.len(), 3);
    assert_eq!(code(fourth.call(&fourth.join_request()).error_code), ErrorCode::GroupMaxSizeReached);
}
