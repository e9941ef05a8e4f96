//! Committing, fetching and deleting offsets.

use ringmill_net::client::Topic;
use ringmill_net::client::requests::text;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::offset_fetch_request::OffsetFetchRequestGroup;
use ringmill_wire::messages::{OffsetCommitRequest, OffsetFetchRequest};

use super::classic_member::Member;
use super::group::{Committed, Group};
use super::{EVERY_VERSION, shared_broker};
use crate::harness::{eventually, fresh_name};

#[test]
fn a_group_that_never_committed_has_offset_minus_one_at_every_version() {
    let broker = shared_broker();
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(3, &[]);
    for version in group.client.versions::<OffsetFetchRequest>() {
        group.version = version;
        let nothing = [0, 1, 2].map(|partition| Committed::plain(&topic, partition, -1));
        assert_eq!(group.fetch(Some((&topic, &[0, 1, 2]))), Ok(nothing.into()), "v{version}");
        assert!(version < 2 || group.fetch(None) == Ok(Vec::new()), "v{version}");
    }
    assert!(!group.is_listed());
}

#[test]
fn what_any_version_commits_every_version_fetches_by_name_and_with_null_topics() {
    let broker = shared_broker();
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(2, &[]);
    for commit_version in group.client.versions::<OffsetCommitRequest>() {
        let offset = 100 - i64::from(commit_version);
        let mut request = group.commit_request(&topic, &[(1, offset)]);
        let partition = &mut request.topics[0].partitions[0];
        (partition.committed_leader_epoch, partition.committed_metadata) = (0, Some(text("m")));
        group.version = commit_version;
        assert_eq!(group.send_commit(&request), [ErrorCode::None]);

        for version in group.client.versions::<OffsetFetchRequest>() {
            group.version = version;
            let leader_epoch = if commit_version >= 6 && version >= 5 { 0 } else { -1 };
            let expected =
                Ok(vec![Committed { leader_epoch, metadata: "m".into(), ..Committed::plain(&topic, 1, offset) }]);
            assert_eq!(group.fetch(Some((&topic, &[1]))), expected, "v{commit_version}, v{version}");
            assert!(version < 2 || group.fetch(None) == expected, "v{commit_version}, v{version}");
        }
    }
}

#[test]
fn one_fetch_serves_groups_of_several_coordinators() {
    let broker = shared_broker();
    let topic = broker.client().new_topic(1, &[]);
    let commit = |offset| {
        let mut group = Group::new(&broker);
        group.commit(&topic, &[(0, offset)]);
        (group.id, offset)
    };
    let committed: Vec<_> = (0..8).map(commit).collect();
    let all =
        committed.iter().map(|(id, _)| OffsetFetchRequestGroup::default().with_group_id(id.clone()).with_topics(None));
    let answers = broker.client().call(&OffsetFetchRequest::default().with_groups(all.collect())).groups;
    let fetched = answers.into_iter().map(|group| (group.group_id, group.topics[0].partitions[0].committed_offset));
    assert_eq!(fetched.collect::<Vec<_>>(), committed);
}

#[test]
fn pipelined_commits_apply_in_order() {
    let broker = shared_broker();
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(1, &[]);
    let requests: Vec<_> = (0..50).rev().map(|offset| group.commit_request(&topic, &[(0, offset)])).collect();
    let in_flight: Vec<_> = requests.iter().map(|request| group.client.enqueue(request)).collect();
    let all = OffsetFetchRequestGroup::default().with_group_id(group.id.clone()).with_topics(None);
    let fetch = group.client.enqueue(&OffsetFetchRequest::default().with_groups(vec![all]));
    for pending in in_flight {
        assert_eq!(group.client.receive(pending).topics[0].partitions[0].error_code, 0);
    }
    assert_eq!(group.client.receive(fetch).groups[0].topics[0].partitions[0].committed_offset, 0);
}

#[test]
fn oversized_metadata_and_unknown_partitions_fail_alone_at_every_version() {
    let broker = shared_broker();
    let topic = broker.client().new_topic(3, &[]);
    let missing = Topic { name: fresh_name(), ..topic };
    for version in broker.client().versions::<OffsetCommitRequest>() {
        let mut group = Group::at(&broker, version);
        group.commit(&topic, &[(0, 1), (1, 1), (2, 1)]);
        let mut request = group.commit_request(&topic, &[(-1, 2), (0, 2), (1, 2), (2, 2), (3, 2)]);
        for (partition, length) in request.topics[0].partitions[1..].iter_mut().zip([Some(4096), Some(4097), None]) {
            partition.committed_metadata = length.map(|length| text(&"m".repeat(length)));
        }
        let (unknown, too_large) = (ErrorCode::UnknownTopicOrPartition, ErrorCode::OffsetMetadataTooLarge);
        assert_eq!(group.send_commit(&request), [unknown, ErrorCode::None, too_large, ErrorCode::None, unknown]);
        assert_eq!(group.send_commit(&group.commit_request(&missing, &[(0, 2)])), [unknown]);

        let stored = group.fetch(None).unwrap();
        let stored: Vec<_> = stored.iter().map(|committed| (committed.offset, committed.metadata.len())).collect();
        assert_eq!(stored, [(2, 4096), (1, 0), (2, 0)]);
    }
}

#[test]
fn only_a_member_of_the_current_generation_commits_to_a_live_group_at_every_version() {
    let broker = shared_broker();
    let topic = broker.client().new_topic(1, &[]);
    for version in EVERY_VERSION.skip(2) {
        let mut group = Group::at(&broker, version);
        let no_group = if version < 9 { ErrorCode::IllegalGeneration } else { ErrorCode::GroupIdNotFound };
        assert_eq!(group.commit_as("nobody", 1, &topic, 9), no_group, "v{version}");
        assert!(!group.is_listed());

        let [mut member, mut newcomer] = [(); 2].map(|()| Member::new(&broker, &group));
        member.lead_alone();
        assert_eq!(group.commit_as(&member.id, 1, &topic, 4), ErrorCode::None);
        let _joining = newcomer.start_join();
        member.wait_for_rebalance();
        assert_eq!(group.commit_as(&member.id, 1, &topic, 5), ErrorCode::None, "it may commit before it joins again");
        member.join();
        assert_eq!(group.commit_as(&member.id, 2, &topic, 9), ErrorCode::RebalanceInProgress);
        member.sync(&[]).unwrap();
        assert_eq!(group.commit_as(&member.id, 1, &topic, 9), ErrorCode::IllegalGeneration);
        assert_eq!(group.commit_as("nobody", 2, &topic, 9), ErrorCode::UnknownMemberId);
        assert_eq!(group.commit_as("", -1, &topic, 9), ErrorCode::UnknownMemberId);
        assert_eq!(group.offsets(&topic, &[0]), [5]);
    }
}

#[test]
fn offsets_can_be_deleted_unless_their_topic_is_being_consumed() {
    let broker = shared_broker();
    let mut group = Group::new(&broker);
    let [consumed, idle] = [(); 2].map(|()| group.client.new_topic(2, &[]));
    assert_eq!(group.delete_offsets(&idle, &[0]), Err(ErrorCode::GroupIdNotFound));
    group.commit(&consumed, &[(0, 5), (1, 6)]);
    group.commit(&idle, &[(0, 7), (1, 8)]);

    let mut member = Member::consuming(&broker, &group, &consumed);
    member.lead_alone();
    assert_eq!(group.delete_offsets(&consumed, &[0]), Ok(vec![ErrorCode::GroupSubscribedToTopic]));
    assert_eq!(group.delete_offsets(&idle, &[0, 2]), Ok(vec![ErrorCode::None, ErrorCode::UnknownTopicOrPartition]));
    assert_eq!([&consumed, &idle].map(|topic| group.offsets(topic, &[0, 1])), [[5, 6], [-1, 8]]);

    member.leave();
    assert_eq!(group.delete_offsets(&consumed, &[0]), Ok(vec![ErrorCode::None]));
    assert_eq!(group.offsets(&consumed, &[0, 1]), [-1, 6]);
}

#[test]
fn a_live_group_of_another_protocol_type_keeps_all_its_offsets() {
    let broker = shared_broker();
    let mut group = Group::new(&broker);
    let topic = group.client.new_topic(1, &[]);
    group.commit(&topic, &[(0, 5)]);
    Member::new(&broker, &group).lead_alone();
    assert_eq!(group.delete_offsets(&topic, &[0]), Err(ErrorCode::NonEmptyGroup));
    assert_eq!(group.offsets(&topic, &[0]), [5]);
}

#[test]
fn deleting_a_topic_removes_its_offsets_from_every_group() {
    let broker = shared_broker();
    let mut client = broker.client();
    let [doomed, kept] = [(); 2].map(|()| client.new_topic(2, &[]));
    let mut groups = [(); 3].map(|()| Group::new(&broker));
    for group in &mut groups {
        group.commit(&doomed, &[(0, 5), (1, 6)]);
        group.commit(&kept, &[(0, 7)]);
    }
    client.delete_topic(&doomed);
    let successor = client.create_topic(&doomed.name, 2, &[]);
    for group in &mut groups {
        eventually("one offset is left", || group.fetch(None) == Ok(vec![Committed::plain(&kept, 0, 7)]));
        assert_eq!(group.offsets(&successor, &[0, 1]), [-1, -1]);
    }
}
