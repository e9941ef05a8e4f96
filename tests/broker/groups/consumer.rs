//! Groups of the consumer protocol (KIP-848).

use std::collections::BTreeSet;

use ringmill_net::client::requests::{text, topic_name};
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::create_partitions_request::CreatePartitionsTopic;
use ringmill_wire::messages::offset_fetch_request::OffsetFetchRequestGroup;
use ringmill_wire::messages::{ConsumerGroupHeartbeatRequest, CreatePartitionsRequest, GroupId, OffsetFetchRequest};

use super::classic_member::Member;
use super::consumer_member::{Consumer, converge};
use super::group::Group;
use super::{SETTINGS, shared_broker};
use crate::harness::responses::code;
use crate::harness::{Broker, eventually, fresh_name};

#[test]
fn a_partition_moves_only_after_its_owner_gives_it_up_at_every_version() {
    let broker = shared_broker();
    let topic = broker.client().new_topic(4, &[]);
    for version in broker.client().versions::<ConsumerGroupHeartbeatRequest>() {
        let mut group = Group::at(&broker, version);
        let mut first = Consumer::subscribed(&broker, &group, &topic);
        converge(&mut group, &mut [&mut first], 4);
        let steady = first.send(&first.request().with_topic_partitions(None)).unwrap();
        assert_eq!((steady.assignment, steady.heartbeat_interval_ms), (None, 5000));

        let (epoch, owning_all) = (first.epoch, first.request());
        let mut second = Consumer::subscribed(&broker, &group, &topic);
        eventually("the first is told to give up two", || first.send(&owning_all).is_ok() && first.owned.len() == 2);
        first.send(&owning_all).unwrap();
        second.heartbeat();
        assert_eq!((first.epoch, second.owned.len()), (epoch, 0));
        assert_eq!(&*group.describe_consumers().group_state, "Reconciling");

        converge(&mut group, &mut [&mut first, &mut second], 2);
        assert!(first.epoch > epoch && second.epoch == first.epoch);
        first.leave();
        converge(&mut group, &mut [&mut second], 4);
        second.leave();
        assert_eq!(&*group.describe_consumers().group_state, "Empty");
    }
}

#[test]
fn every_version_describes_the_members_and_their_assignments() {
    let broker = shared_broker();
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(2, &[]);
    let mut consumer = Consumer::new(&broker, &group);
    consumer.send(&consumer.join_request(&[&topic]).with_rack_id(Some(text("north")))).unwrap();
    converge(&mut group, &mut [&mut consumer], 2);
    for (version, member_type) in [(0, -1), (1, 1)] {
        group.version = version;
        let described = group.describe_consumers();
        assert_eq!([described.group_epoch, described.assignment_epoch], [consumer.epoch; 2]);
        assert_eq!((&*described.assignor_name, described.authorized_operations), ("uniform", i32::MIN));
        let [member] = described.members.try_into().unwrap();
        assert_eq!(
            [&*member.member_id, &member.client_id, &member.client_host],
            [&*consumer.id, "ringmill", "/127.0.0.1"]
        );
        assert_eq!((member.member_epoch, member.member_type), (consumer.epoch, member_type));
        assert_eq!((member.rack_id, member.instance_id), (Some(text("north")), None));
        assert_eq!(member.subscribed_topic_names, [topic_name(&topic.name)]);
        for assignment in [member.assignment, member.target_assignment] {
            let [mut assigned] = assignment.topic_partitions.try_into().unwrap();
            assigned.partitions.sort_unstable();
            assert_eq!((assigned.topic_id, assigned.topic_name), (topic.id.0, topic_name(&topic.name)));
            assert_eq!(assigned.partitions, [0, 1]);
        }
    }
}

#[test]
fn a_refused_heartbeat_changes_nothing_at_every_version() {
    let broker = shared_broker();
    let topic = broker.client().new_topic(2, &[]);
    for version in broker.client().versions::<ConsumerGroupHeartbeatRequest>() {
        let mut group = Group::at(&broker, version);
        let mut member = Consumer::subscribed(&broker, &group, &topic);
        converge(&mut group, &mut [&mut member], 2);
        let (before, mut stranger) = (group.describe_consumers(), Consumer::new(&broker, &group));
        let join = || stranger.join_request(&[&topic]);
        let mut cases = vec![
            (join().with_group_id(GroupId::default()), ErrorCode::InvalidRequest),
            (join().with_rebalance_timeout_ms(-1), ErrorCode::InvalidRequest),
            (join().with_subscribed_topic_names(None), ErrorCode::InvalidRequest),
            (join().with_topic_partitions(member.request().topic_partitions), ErrorCode::InvalidRequest),
            (join().with_instance_id(Some(text(""))), ErrorCode::InvalidRequest),
            (join().with_server_assignor(Some(text("unheard of"))), ErrorCode::UnsupportedAssignor),
            (member.request().with_member_id(text("nobody")), ErrorCode::UnknownMemberId),
            (member.request().with_member_id(text("nobody")).with_member_epoch(-1), ErrorCode::UnknownMemberId),
            (member.request().with_member_epoch(member.epoch + 1), ErrorCode::FencedMemberEpoch),
            (member.request().with_member_epoch(-2), ErrorCode::InvalidRequest),
            (member.request().with_member_epoch(-3), ErrorCode::InvalidRequest),
            (member.request().with_group_id(GroupId(text("nowhere"))), ErrorCode::GroupIdNotFound),
        ];
        if version >= 1 {
            cases.push((join().with_member_id(text("")), ErrorCode::InvalidRequest));
            cases.push((join().with_subscribed_topic_regex(Some(text("("))), ErrorCode::InvalidRegularExpression));
        }
        for (request, error) in cases {
            assert_eq!(stranger.refusal(&request), Some(error), "v{version} {request:?}");
        }
        assert_eq!(group.describe_consumers(), before);
    }
}

#[test]
fn the_range_assignor_gives_a_member_the_same_partitions_of_each_topic() {
    let broker = shared_broker();
    let mut group = Group::new(&broker);
    let topics = [(); 2].map(|()| group.client.new_topic(4, &[]));
    let mut members = [(); 2].map(|()| Consumer::new(&broker, &group));
    for member in &mut members {
        member.send(&member.join_request(&topics.each_ref()).with_server_assignor(Some(text("range")))).unwrap();
    }
    converge(&mut group, &mut members.each_mut(), 4);
    let numbers = members.map(|member| member.owned.iter().map(|owned| owned.1).collect::<BTreeSet<_>>());
    assert_eq!(BTreeSet::from(numbers), [[0, 1].into(), [2, 3].into()].into());
    assert_eq!(&*group.describe_consumers().assignor_name, "range");
}

#[test]
fn an_assignment_follows_its_topic_through_creation_growth_and_deletion() {
    let broker = shared_broker();
    let (mut group, name) = (Group::new(&broker), fresh_name());
    let mut member = Consumer::new(&broker, &group);
    member.send(&member.join_request(&[]).with_subscribed_topic_names(Some(vec![topic_name(&name)]))).unwrap();
    converge(&mut group, &mut [&mut member], 0);

    let topic = group.client.create_topic(&name, 1, &[]);
    converge(&mut group, &mut [&mut member], 1);
    let growth = CreatePartitionsTopic::default().with_name(topic_name(&name)).with_count(3).with_assignments(None);
    group.client.call(&CreatePartitionsRequest::default().with_topics(vec![growth]).with_timeout_ms(30_000));
    converge(&mut group, &mut [&mut member], 3);
    group.client.delete_topic(&topic);
    converge(&mut group, &mut [&mut member], 0);
}

#[test]
fn a_regular_expression_takes_the_topics_whose_whole_names_match_as_they_appear() {
    let broker = shared_broker();
    let (mut group, stem) = (Group::new(&broker), fresh_name());
    let [first, _, _] = [format!("{stem}-1"), format!("{stem}-1x"), format!("x{stem}-1")]
        .map(|name| group.client.create_topic(&name, 1, &[]));
    let mut member = Consumer::new(&broker, &group);
    member.send(&member.join_request(&[]).with_subscribed_topic_regex(Some(text(&format!(r"{stem}-\d"))))).unwrap();
    converge(&mut group, &mut [&mut member], 1);

    let second = group.client.create_topic(&format!("{stem}-2"), 1, &[]);
    converge(&mut group, &mut [&mut member], 2);
    assert_eq!(member.owned, [(first.id.0, 0), (second.id.0, 0)].into());
}

#[test]
fn a_static_member_that_steps_out_hands_its_partitions_to_its_successor() {
    let broker = shared_broker();
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(4, &[]);
    let [mut old, mut new] = [(); 2].map(|()| Consumer::new(&broker, &group));
    let [old_join, new_join] = [&old, &new].map(|one| one.join_request(&[&topic]).with_instance_id(Some(text("a"))));
    old.send(&old_join).unwrap();
    let mut other = Consumer::subscribed(&broker, &group, &topic);
    converge(&mut group, &mut [&mut old, &mut other], 2);
    let (epoch, heartbeat) = (old.epoch, old.request().with_instance_id(Some(text("a"))));
    assert_eq!(new.refusal(&new_join), Some(ErrorCode::UnreleasedInstanceId));

    assert_eq!(old.send(&heartbeat.clone().with_member_epoch(-2)).unwrap().member_epoch, -2);
    new.send(&new_join).unwrap();
    assert_eq!((new.epoch, &new.owned, other.heartbeat().member_epoch), (epoch, &old.owned, epoch));
    assert_eq!(old.refusal(&heartbeat), Some(ErrorCode::FencedInstanceId));
}

#[test]
fn a_member_that_holds_on_past_its_rebalance_timeout_is_removed() {
    let broker = shared_broker();
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(2, &[]);
    let mut stuck = Consumer::new(&broker, &group);
    stuck.send(&stuck.join_request(&[&topic]).with_rebalance_timeout_ms(200)).unwrap();
    converge(&mut group, &mut [&mut stuck], 2);

    let (owning_all, mut newcomer) = (stuck.request(), Consumer::subscribed(&broker, &group, &topic));
    eventually("it is removed", || stuck.refusal(&owning_all) == Some(ErrorCode::UnknownMemberId));
    converge(&mut group, &mut [&mut newcomer], 2);
}

#[test]
fn offsets_are_committed_and_fetched_under_the_member_epoch() {
    let broker = shared_broker();
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(1, &[]);
    let mut member = Consumer::subscribed(&broker, &group, &topic);
    converge(&mut group, &mut [&mut member], 1);
    let (id, epoch) = (&*member.id, member.epoch);
    for (id, epoch, offset, error) in [
        (id, epoch, 5, ErrorCode::None),
        (id, epoch - 1, 9, ErrorCode::StaleMemberEpoch),
        (id, epoch + 1, 9, ErrorCode::StaleMemberEpoch),
        ("nobody", epoch, 9, ErrorCode::UnknownMemberId),
    ] {
        assert_eq!(group.commit_as(id, epoch, &topic, offset), error, "{id} at {epoch}");
        let asking = OffsetFetchRequestGroup::default().with_group_id(group.id.clone()).with_topics(None);
        let asking = asking.with_member_id(Some(text(id))).with_member_epoch(epoch);
        let response = group.client.call(&OffsetFetchRequest::default().with_groups(vec![asking]));
        assert_eq!(code(response.groups[0].error_code), error, "{id} at {epoch}");
    }
    assert_eq!(group.commit_as("", -1, &topic, 9), ErrorCode::UnknownMemberId);
    group.version = 8;
    assert_eq!(group.commit_as(id, epoch, &topic, 9), ErrorCode::UnsupportedVersion);
    assert_eq!(group.offsets(&topic, &[0]), [5]);
}

#[test]
fn an_empty_group_changes_protocol_either_way_and_keeps_its_offsets() {
    let broker = shared_broker();
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(1, &[]);
    group.commit(&topic, &[(0, 5)]);
    for _ in 0..2 {
        let mut classic = Member::consuming(&broker, &group, &topic);
        classic.lead_alone();
        assert_eq!((classic.leave(), group.offsets(&topic, &[0])), (ErrorCode::None, vec![5]));
        let mut consumer = Consumer::subscribed(&broker, &group, &topic);
        converge(&mut group, &mut [&mut consumer], 1);
        consumer.leave();
        assert_eq!(group.offsets(&topic, &[0]), [5]);
    }
}

#[test]
fn a_live_group_of_connect_workers_takes_no_consumer() {
    let broker = shared_broker();
    let group = Group::new(&broker);
    let (mut worker, mut consumer) = (Member::new(&broker, &group), Consumer::new(&broker, &group));
    worker.lead_alone();
    assert_eq!(consumer.refusal(&consumer.join_request(&[])), Some(ErrorCode::GroupIdNotFound));
    assert_eq!(worker.heartbeat(), ErrorCode::None);
}

#[test]
fn a_full_group_refuses_one_more() {
    let broker = shared_broker();
    let group = Group::new(&broker);
    let refusals = [(); 4].map(|()| {
        let mut consumer = Consumer::new(&broker, &group);
        consumer.refusal(&consumer.join_request(&[]))
    });
    assert_eq!(refusals, [None, None, None, Some(ErrorCode::GroupMaxSizeReached)]);
}

#[test]
fn with_migration_disabled_a_live_group_takes_no_member_of_the_other_protocol() {
    let mut broker = Broker::stopped();
    broker.set_all(SETTINGS).set("group.consumer.migration.policy", "disabled").boot();
    let topic = broker.client().new_topic(1, &[]);
    let [classic, mut modern] = [(); 2].map(|()| Group::new(&broker));
    let (mut member, mut stranger) = (Member::consuming(&broker, &classic, &topic), Consumer::new(&broker, &classic));
    member.lead_alone();
    assert_eq!(stranger.refusal(&stranger.join_request(&[&topic])), Some(ErrorCode::GroupIdNotFound));
    assert_eq!(member.heartbeat(), ErrorCode::None);

    let mut consumer = Consumer::subscribed(&broker, &modern, &topic);
    let mut stranger = Member::consuming(&broker, &modern, &topic);
    assert_eq!(code(stranger.call(&stranger.join_request()).error_code), ErrorCode::InconsistentGroupProtocol);
    converge(&mut modern, &mut [&mut consumer], 1);
}
