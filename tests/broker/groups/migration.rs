//! A group with members changes between the classic protocol and the consumer protocol.

use bytes::{Buf, BufMut, Bytes};
use ringmill_net::client::Topic;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::ListGroupsRequest;

use super::classic_member::Member;
use super::consumer_member::Consumer;
use super::group::Group;
use super::{EVERY_VERSION, NEWEST, SETTINGS, shared_broker};
use crate::harness::Broker;
use crate::harness::responses::code;

/// Version 0 of an assignment, with no user data.
fn assignment(topic: &Topic, partitions: &[i32]) -> Bytes {
    let mut bytes = vec![0, 0, 0, 0, 0, 1];
    bytes.put_u16(topic.name.len() as u16);
    bytes.put_slice(topic.name.as_bytes());
    bytes.put_u32(partitions.len() as u32);
    partitions.iter().for_each(|partition| bytes.put_i32(*partition));
    bytes.put_i32(-1);
    bytes.into()
}

/// Joins a classic group of one, and takes both partitions.
#[track_caller]
fn lead(member: &mut Member, topic: &Topic) {
    assert_eq!(member.join().leader, member.id);
    let mut request = member.sync_request(&[(&member.id, "")]);
    request.assignments[0].assignment = assignment(topic, &[0, 1]);
    assert_eq!(code(member.call(&request).error_code), ErrorCode::None);
}

/// Joins a consumer group, and tells how many topics it is given partitions of, with the assignment.
#[track_caller]
fn follow(member: &mut Member) -> (i32, Bytes) {
    // Its id does not start with the client's, as one from a classic group would.
    if member.id.is_empty() {
        member.id = member.call(&member.join_request()).member_id;
    }
    assert_eq!(&*member.join().leader, "");
    let assignment = member.sync(&[]).unwrap();
    (assignment.slice(2..).get_i32(), assignment)
}

fn type_of(group: &mut Group) -> String {
    let [_, _, group_type] = group.listing(&ListGroupsRequest::default()).unwrap();
    group_type
}

#[test]
fn a_classic_member_reads_on_through_an_upgrade_and_a_downgrade_at_every_version() {
    let broker = shared_broker();
    let topic = broker.client().new_topic(2, &[]);
    for version in EVERY_VERSION {
        let mut group = Group::at(&broker, version);
        let mut member = Member::consuming(&broker, &group, &topic);
        lead(&mut member, &topic);

        let mut consumer = Consumer::subscribed(&broker, &group, &topic);
        assert_eq!((consumer.owned.len(), member.heartbeat()), (0, ErrorCode::RebalanceInProgress));
        assert_eq!(group.commit_as(&member.id, member.generation, &topic, 5), ErrorCode::None, "v{version}");
        let (_, kept) = follow(&mut member);
        consumer.heartbeat();
        let moved: Vec<_> = consumer.owned.iter().map(|owned| owned.1).collect();
        assert_eq!((moved.len(), kept), (1, assignment(&topic, &[1 - moved[0]])), "v{version}");
        group.version = NEWEST;
        assert_eq!((type_of(&mut group), member.heartbeat()), ("consumer".into(), ErrorCode::None));

        consumer.leave();
        assert_eq!((type_of(&mut group), member.heartbeat()), ("classic".into(), ErrorCode::RebalanceInProgress));
        lead(&mut member, &topic);
        assert_eq!((&*group.state(), group.offsets(&topic, &[0])), ("Stable", vec![5]));
    }
}

#[test]
fn a_mixed_group_and_a_downgrade_survive_a_kill() {
    let mut broker = Broker::start_with(SETTINGS);
    let (topic, mut group) = (broker.client().new_topic(2, &[]), Group::new(&broker));
    let mut consumer = Consumer::subscribed(&broker, &group, &topic);
    let mut member = Member::consuming(&broker, &group, &topic);
    assert_eq!(follow(&mut member).0, 0);
    (0..2).for_each(|_| _ = consumer.heartbeat());
    assert_eq!(member.heartbeat(), ErrorCode::RebalanceInProgress);
    let (topics, given) = follow(&mut member);
    assert_eq!(topics, 1);

    let mut crash = |group: &mut Group| {
        broker.kill();
        broker.boot();
        group.reconnect(&broker);
        (broker.client(), broker.client())
    };
    (member.client, consumer.client) = crash(&mut group);
    assert_eq!((member.heartbeat(), member.sync(&[])), (ErrorCode::None, Ok(given)));
    let described = group.describe_consumers().members;
    assert!(described.iter().all(|it| it.member_type == i8::from(it.member_id == consumer.id)), "{described:?}");

    consumer.leave();
    (member.client, _) = crash(&mut group);
    assert_eq!((type_of(&mut group), member.heartbeat()), ("classic".into(), ErrorCode::RebalanceInProgress));
    lead(&mut member, &topic);
}

#[test]
fn the_policy_allows_one_direction_alone() {
    for (policy, upgrade_refusal, type_at_last) in
        [("upgrade", None, "consumer"), ("downgrade", Some(ErrorCode::GroupIdNotFound), "classic")]
    {
        let broker = Broker::start_with(&[SETTINGS, &[("group.consumer.migration.policy", policy)]].concat());
        let (topic, [classic, mut modern]) = (broker.client().new_topic(2, &[]), [(); 2].map(|()| Group::new(&broker)));
        lead(&mut Member::consuming(&broker, &classic, &topic), &topic);
        let mut stranger = Consumer::new(&broker, &classic);
        assert_eq!(stranger.refusal(&stranger.join_request(&[&topic])), upgrade_refusal);

        let mut consumer = Consumer::subscribed(&broker, &modern, &topic);
        follow(&mut Member::consuming(&broker, &modern, &topic));
        consumer.leave();
        assert_eq!(type_of(&mut modern), type_at_last);
    }
}
