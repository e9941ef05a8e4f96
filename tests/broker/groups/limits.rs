//! Requests that are too large for the coordinator's records.

use bytes::Bytes;
use ringmill_net::client::requests::text;
use ringmill_wire::messages::{GroupId, ListGroupsRequest};
use ringmill_wire::{Api, ErrorCode};

use super::classic_member::Member;
use super::consumer_member::{Consumer, converge};
use super::group::Group;
use super::{SETTINGS, shared_broker};
use crate::harness::Broker;
use crate::harness::responses::code;

/// The longest string that the older versions, and the keys of records, can hold.
const LONGEST: usize = i16::MAX as usize;

/// Sends a request whose answer does not matter, and which may as well close its connection.
fn attempt<R: Api>(broker: &Broker, request: &R) {
    let _ = broker.client().run(async |connection| connection.call(request).await);
}

#[test]
fn a_commit_too_large_for_one_batch_changes_no_offset() {
    let broker = shared_broker();
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(2, &[]);
    group.commit(&topic, &[(0, 5)]);
    let mut request = group.commit_request(&topic, &Vec::from_iter((0..300).map(|turn| (turn % 2, 9))));
    request.topics[0].partitions.iter_mut().for_each(|one| one.committed_metadata = Some(text(&"m".repeat(4096))));
    assert_eq!(group.send_commit(&request), [ErrorCode::UnknownServerError; 300]);
    assert_eq!(group.offsets(&topic, &[0, 1]), [5, -1]);
    group.commit(&topic, &[(1, 6)]);
}

#[test]
fn an_assignment_too_large_for_one_batch_fails_its_generation_alone() {
    let broker = shared_broker();
    let group = Group::new(&broker);
    let mut member = Member::new(&broker, &group);
    member.join();
    let mut request = member.sync_request(&[(&member.id, "")]);
    request.assignments[0].assignment = Bytes::from(vec![7; 2 << 20]);
    assert_eq!(code(member.call(&request).error_code), ErrorCode::UnknownServerError);
    assert_eq!(member.heartbeat(), ErrorCode::RebalanceInProgress);
    member.lead_alone();
}

#[test]
fn a_subscription_too_large_for_one_batch_leaves_the_group_as_it_was() {
    let broker = shared_broker();
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(2, &[]);
    let mut member = Consumer::subscribed(&broker, &group, &topic);
    converge(&mut group, &mut [&mut member], 2);
    let (before, mut greedy) = (group.describe_consumers(), Consumer::new(&broker, &group));
    let names = (0..6000).map(|number| text(&format!("{number:0200}")).into()).collect();
    let request = greedy.join_request(&[]).with_subscribed_topic_names(Some(names));
    assert_eq!(greedy.refusal(&request), Some(ErrorCode::UnknownServerError));
    assert_eq!(group.describe_consumers(), before);
}

#[test]
fn the_longest_strings_spoil_neither_the_listing_nor_the_next_start() {
    let mut broker = Broker::stopped();
    broker.set_all(SETTINGS).set("offsets.topic.num.partitions", 1).boot();
    let mut bystander = Group::new(&broker);
    let topic = bystander.client.new_topic(1, &[]);
    for long in [LONGEST, LONGEST + 1].map(|length| text(&"x".repeat(length))) {
        let [a, b, c, d, e] = [(); 5].map(|()| Group::new(&broker));
        let join = |group| Member::with_instance_id(&broker, group, "a").join_request().with_session_timeout_ms(100);
        attempt(&broker, &a.commit_request(&topic, &[(0, 1)]).with_group_id(GroupId(long.clone())));
        attempt(&broker, &join(&a).with_group_id(GroupId(text(&long.replace('x', "y")))));
        attempt(&broker, &join(&b).with_protocol_type(long.clone()));
        attempt(&broker, &join(&c).with_group_instance_id(Some(long.clone())));
        let heartbeat = |group| Consumer::new(&broker, group).join_request(&[&topic]);
        attempt(&broker, &heartbeat(&d).with_group_id(GroupId(text(&long.replace('x', "z")))));
        attempt(&broker, &heartbeat(&e).with_member_id(long.clone()).with_rack_id(Some(long)));
    }
    bystander.commit(&topic, &[(0, 5)]);
    let listed = |bystander: &mut Group| bystander.client.call_at(0, &ListGroupsRequest::default()).groups.len();
    assert!(listed(&mut bystander) > 1);

    broker.restart();
    bystander.reconnect(&broker);
    assert_eq!(bystander.offsets(&topic, &[0]), [5]);
    assert!(listed(&mut bystander) > 1);
}
