//! Members of a classic group that have instance ids.

use ringmill_net::client::requests::text;
use ringmill_wire::ErrorCode;

use super::classic_member::Member;
use super::group::Group;
use super::shared_broker;
use crate::harness::responses::code;

#[test]
fn a_follower_that_comes_back_keeps_its_assignment_and_fences_its_old_id() {
    let broker = shared_broker();
    for version in 5..=9 {
        let group = Group::at(&broker, version);
        let [mut leader, mut old, mut new] = ["a", "b", "b"].map(|id| Member::with_instance_id(&broker, &group, id));
        leader.lead(&mut old);

        let joined = new.join();
        assert_eq!((joined.generation_id, &joined.leader), (old.generation, &leader.id));
        assert!(new.id != old.id && new.id.starts_with("b-"), "{joined:?}");
        assert_eq!(new.sync(&[]), Ok("right".into()));
        assert_eq!([leader.heartbeat(), new.heartbeat()], [ErrorCode::None; 2]);

        let rejoin = code(old.call(&old.join_request()).error_code);
        let refusals = [old.heartbeat(), old.sync(&[]).unwrap_err(), rejoin, old.leave()];
        assert_eq!(refusals, [ErrorCode::FencedInstanceId; 4]);
    }
}

#[test]
fn a_leader_that_comes_back_is_kept_from_assigning() {
    let broker = shared_broker();
    for version in 5..=9 {
        let group = Group::at(&broker, version);
        let [mut old, mut follower, mut new] = ["a", "b", "a"].map(|id| Member::with_instance_id(&broker, &group, id));
        old.lead(&mut follower);

        // Before v9 the only way is to hide that it leads.
        let joined = new.join();
        let expected = if version < 9 { (&old.id, false, 0) } else { (&new.id, true, 2) };
        assert_eq!((&joined.leader, joined.skip_assignment, joined.members.len()), expected, "v{version}");
        assert_eq!((new.sync(&[]), follower.heartbeat()), (Ok("left".into()), ErrorCode::None));
    }
}

#[test]
fn a_fenced_member_cannot_commit() {
    let broker = shared_broker();
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(1, &[]);
    let [mut old, mut new] = ["a", "a"].map(|id| Member::with_instance_id(&broker, &group, id));
    old.lead_alone();
    new.join();
    for (member, offset, error) in [(new, 5, ErrorCode::None), (old, 9, ErrorCode::FencedInstanceId)] {
        let request = group.commit_request(&topic, &[(0, offset)]).with_generation_id_or_member_epoch(1);
        let request = request.with_member_id(member.id).with_group_instance_id(member.instance_id);
        assert_eq!(group.send_commit(&request), [error]);
    }
    assert_eq!(group.offsets(&topic, &[0]), [5]);
}

#[test]
fn an_administrator_removes_a_member_by_its_instance_id() {
    let broker = shared_broker();
    let mut group = Group::new(&broker);
    let [mut leader, mut follower, mut removal, mut miss] =
        ["a", "b", "b", "c"].map(|id| Member::with_instance_id(&broker, &group, id));
    leader.lead(&mut follower);
    assert_eq!((miss.leave(), leader.heartbeat()), (ErrorCode::UnknownMemberId, ErrorCode::None));

    assert_eq!(removal.leave(), ErrorCode::None);
    assert_eq!(
        [leader.heartbeat(), follower.heartbeat()],
        [ErrorCode::RebalanceInProgress, ErrorCode::UnknownMemberId]
    );
    leader.lead_alone();
    assert_eq!(group.describe().members[0].group_instance_id, Some(text("a")));
}
