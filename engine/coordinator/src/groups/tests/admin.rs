use ringmill_wire::ErrorCode;

use super::scenario::*;
use crate::groups::text;

#[test]
fn a_deleted_group_stays_deleted() {
    let mut groups = Scenario::new();
    groups.commit("kept", "t", 5);
    groups.commit("deleted", "t", 5);
    assert_eq!(groups.delete_group("deleted"), ErrorCode::None);
    groups.restart();
    assert_eq!(groups.list(&[], &[]), ["kept"]);
    assert_eq!((groups.offset("kept", "t"), groups.offset("deleted", "t")), (5, -1));
    assert_eq!(groups.delete_group("deleted"), ErrorCode::GroupIdNotFound);
}

#[test]
fn a_group_with_members_is_not_deleted() {
    let mut groups = Scenario::new();
    let [member] = groups.form([consumer("")]);
    assert_eq!(groups.delete_group(GROUP), ErrorCode::NonEmptyGroup);
    groups.leave(&member);
    assert_eq!(groups.delete_group(GROUP), ErrorCode::None);
}

#[test]
fn a_listing_is_filtered_by_state_and_type_in_any_case() {
    let mut groups = Scenario::new();
    groups.form([consumer("")]);
    groups.commit("simple", "t", 5);
    assert_eq!(groups.list(&[], &[]), [GROUP, "simple"]);
    assert_eq!(groups.list(&[" STABLE ", "Dead"], &[]), [GROUP]);
    assert_eq!(groups.list(&["empty"], &["Classic"]), ["simple"]);
    assert!(groups.list(&[], &["consumer", "nonsense"]).is_empty());
}

#[test]
fn a_description_shows_assignments_only_while_they_hold() {
    let mut groups = Scenario::new();
    let [id] = groups.form([instance("a")]);
    let stable = groups.describe(6, GROUP);
    assert_eq!((stable.protocol_type.as_str(), stable.protocol_data.as_str()), ("consumer", "range"));
    let member = &stable.members[0];
    assert_eq!((member.member_id.as_str(), &member.group_instance_id), (id.as_str(), &Some(text("a"))));
    assert_eq!((member.client_id.as_str(), member.client_host.as_str()), ("client", "/127.0.0.1"));
    assert_eq!((&member.member_metadata, &member.member_assignment[..]), (&subscription(&["t"]), &b"0"[..]));

    groups.join(3, consumer(""));
    let rebalancing = groups.describe(6, GROUP);
    assert_eq!((rebalancing.protocol_data.as_str(), rebalancing.members.len()), ("", 2));
    for member in rebalancing.members {
        let last: &[u8] = if member.member_id.as_str() == id { b"0" } else { b"" };
        assert_eq!((&member.member_metadata[..], &member.member_assignment[..]), (&b""[..], last));
    }
}

#[test]
fn an_unknown_group_is_dead_and_from_version_six_an_error() {
    let mut groups = Scenario::new();
    let (old, new) = (groups.describe(5, "x"), groups.describe(6, "x"));
    assert_eq!((old.group_state.as_str(), old.error_code), ("Dead", 0));
    assert_eq!((new.group_state.as_str(), error(new.error_code)), ("Dead", ErrorCode::GroupIdNotFound));
    assert_eq!(new.error_message, Some(text("Group x not found.")));
}
