//! Listing, describing and deleting groups.

use ringmill_net::client::requests::text;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::{
    ConsumerGroupDescribeRequest, DeleteGroupsRequest, DescribeGroupsRequest, ListGroupsRequest,
};

use super::classic_member::Member;
use super::consumer_member::{Consumer, converge};
use super::group::Group;
use super::shared_broker;
use crate::harness::responses::code;

/// Read, delete and describe, and the two operations on configs.
const ALL_GROUP_OPERATIONS: i32 = 1 << 3 | 1 << 6 | 1 << 8 | 1 << 10 | 1 << 11;

#[test]
fn every_version_lists_groups_of_each_kind() {
    let broker = shared_broker();
    let topic = broker.client().new_topic(1, &[]);
    let [mut simple, mut classic, mut modern] = [(); 3].map(|()| Group::new(&broker));
    simple.commit(&topic, &[(0, 5)]);
    Member::new(&broker, &classic).lead_alone();
    let mut consumer = Consumer::subscribed(&broker, &modern, &topic);
    converge(&mut modern, &mut [&mut consumer], 1);

    for (group, [protocol_type, state, kind]) in [
        (&mut simple, ["", "Empty", "classic"]),
        (&mut classic, ["connect", "Stable", "classic"]),
        (&mut modern, ["consumer", "Stable", "consumer"]),
    ] {
        for version in group.client.versions::<ListGroupsRequest>() {
            group.version = version;
            let expected = [protocol_type, if version >= 4 { state } else { "" }, if version >= 5 { kind } else { "" }];
            assert_eq!(group.listing(&ListGroupsRequest::default()).unwrap(), expected, "v{version}");
        }
        let stable = ListGroupsRequest::default().with_states_filter(vec![text("sTaBlE"), text("no such state")]);
        assert_eq!(group.listing(&stable).is_some(), state == "Stable");
        let of_classic_type = ListGroupsRequest::default().with_types_filter(vec![text("Classic")]);
        assert_eq!(group.listing(&of_classic_type).is_some(), kind == "classic");
    }
}

#[test]
fn every_version_describes_a_stable_group_and_calls_an_unknown_one_dead() {
    let broker = shared_broker();
    let [mut group, mut unknown] = [(); 2].map(|()| Group::new(&broker));
    let mut member = Member::new(&broker, &group);
    member.lead_alone();
    for version in group.client.versions::<DescribeGroupsRequest>() {
        (group.version, unknown.version) = (version, version);
        let described = group.describe();
        assert_eq!((code(described.error_code), &described.group_id), (ErrorCode::None, &group.id));
        let summary = [&*described.group_state, &described.protocol_type, &described.protocol_data];
        assert_eq!((summary, described.authorized_operations), (["Stable", "connect", "first"], i32::MIN));
        let [one] = described.members.try_into().unwrap();
        assert_eq!([&*one.member_id, &one.client_id, &one.client_host], [&*member.id, "ringmill", "/127.0.0.1"]);
        assert_eq!([one.member_metadata, one.member_assignment], ["metadata", "all"]);

        let described = unknown.describe();
        let error = if version < 6 { ErrorCode::None } else { ErrorCode::GroupIdNotFound };
        assert_eq!((code(described.error_code), &*described.group_state), (error, "Dead"), "v{version}");
    }
}

#[test]
fn each_protocol_has_its_own_way_to_be_described() {
    let broker = shared_broker();
    let topic = broker.client().new_topic(1, &[]);
    let [classic, modern, unknown] = [(); 3].map(|()| Group::new(&broker));
    Member::new(&broker, &classic).lead_alone();
    Consumer::subscribed(&broker, &modern, &topic);
    let (ids, mut client) = (vec![classic.id, modern.id, unknown.id], broker.client());
    let (found, not_found) = (ErrorCode::None, ErrorCode::GroupIdNotFound);

    let request = DescribeGroupsRequest::default().with_groups(ids.clone()).with_include_authorized_operations(true);
    let mut groups = client.call(&request).groups;
    groups.sort_by(|a, b| a.group_id.cmp(&b.group_id));
    assert_eq!(groups.iter().map(|group| code(group.error_code)).collect::<Vec<_>>(), [found, not_found, not_found]);
    assert_eq!(groups[0].authorized_operations, ALL_GROUP_OPERATIONS);

    for version in client.versions::<ConsumerGroupDescribeRequest>() {
        let request = ConsumerGroupDescribeRequest::default().with_group_ids(ids.clone());
        let mut groups = client.call_at(version, &request.with_include_authorized_operations(true)).groups;
        groups.sort_by(|a, b| a.group_id.cmp(&b.group_id));
        assert_eq!(
            groups.iter().map(|group| code(group.error_code)).collect::<Vec<_>>(),
            [not_found, found, not_found]
        );
        assert_eq!(groups[1].authorized_operations, ALL_GROUP_OPERATIONS);
    }
}

#[test]
fn only_an_empty_group_is_deleted_and_its_offsets_go_with_it_at_every_version() {
    let broker = shared_broker();
    let topic = broker.client().new_topic(1, &[]);
    for version in broker.client().versions::<DeleteGroupsRequest>() {
        let mut group = Group::at(&broker, version);
        assert_eq!(group.delete(), ErrorCode::GroupIdNotFound);
        group.commit(&topic, &[(0, 5)]);
        let mut member = Member::new(&broker, &group);
        member.lead_alone();
        assert_eq!((group.delete(), group.offsets(&topic, &[0])), (ErrorCode::NonEmptyGroup, vec![5]));

        member.leave();
        assert_eq!((group.delete(), group.offsets(&topic, &[0])), (ErrorCode::None, vec![-1]));
        assert_eq!((group.is_listed(), group.delete()), (false, ErrorCode::GroupIdNotFound));
        assert_eq!(Member::new(&broker, &group).join().generation_id, 1, "the id starts afresh");
    }
}

#[test]
fn a_consumer_group_is_deleted_once_its_last_member_has_left() {
    let broker = shared_broker();
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(1, &[]);
    group.commit(&topic, &[(0, 5)]);
    let mut consumer = Consumer::subscribed(&broker, &group, &topic);
    assert_eq!(group.delete(), ErrorCode::NonEmptyGroup);
    assert_eq!(group.delete_offsets(&topic, &[0]), Ok(vec![ErrorCode::GroupSubscribedToTopic]));

    consumer.leave();
    assert_eq!((group.delete(), group.is_listed(), group.offsets(&topic, &[0])), (ErrorCode::None, false, vec![-1]));
}
