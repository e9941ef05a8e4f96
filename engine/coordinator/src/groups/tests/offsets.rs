use bytes::Bytes;
use ringmill_wire::ErrorCode;

use super::scenario::*;
use crate::StateMachine;
use crate::groups::text;

#[test]
fn a_group_that_never_committed_has_no_offsets_and_no_error() {
    let mut group = Scenario::new();
    for version in 1..=9 {
        let entries = group.fetch(version, fetch(GROUP, "t", &[0, 1, 2]));
        assert_eq!(entries.iter().map(|entry| entry.partition_index).collect::<Vec<_>>(), [0, 1, 2]);
        for entry in entries {
            assert_eq!((entry.committed_offset, entry.committed_leader_epoch, entry.error_code), (-1, -1, 0));
            assert_eq!(entry.metadata, Some(text("")));
        }
    }
}

#[test]
fn an_offset_comes_back_with_its_epoch_and_metadata_in_every_form() {
    let mut group = Scenario::new();
    let offset = offset_at(0, 5).with_committed_leader_epoch(0).with_committed_metadata(Some(text("m")));
    assert_eq!(group.commit_all(9, commit(GROUP, "t", [offset])), [ErrorCode::None]);
    for version in 5..=9 {
        for request in [fetch(GROUP, "t", &[0]), fetch(GROUP, "t", &[]).with_topics(None)] {
            let [entry] = &group.fetch(version, request)[..] else { panic!("one offset was committed") };
            assert_eq!((entry.committed_offset, entry.committed_leader_epoch), (5, 0));
            assert_eq!(entry.metadata, Some(text("m")));
        }
        group.restart();
    }
}

#[test]
fn repeating_a_partition_does_not_multiply_its_metadata() {
    let mut group = Scenario::new();
    group.commit_all(9, commit(GROUP, "t", [offset_at(0, 5).with_committed_metadata(Some(text("m")))]));
    assert_eq!(group.fetch(9, fetch(GROUP, "t", &[0; 1000])).len(), 1);
}

#[test]
fn only_a_member_of_this_generation_commits_for_a_live_group() {
    let mut group = Scenario::new();
    let [member] = group.form([instance("a")]);
    assert_eq!(group.commit_as(&member, 1, "t", 5), ErrorCode::None);
    assert_eq!(group.commit_as(&member, 0, "t", 6), ErrorCode::IllegalGeneration);
    assert_eq!(group.commit_as("stranger", 1, "t", 6), ErrorCode::UnknownMemberId);
    assert_eq!(group.commit(GROUP, "t", 6), ErrorCode::UnknownMemberId);
    let fenced = commit(GROUP, "t", [offset_at(0, 6)]).with_group_instance_id(Some(text("a")));
    assert_eq!(group.commit_all(9, fenced.with_member_id(text("old"))), [ErrorCode::FencedInstanceId]);
    assert_eq!(group.offset(GROUP, "t"), 5);
}

#[test]
fn a_member_commits_before_it_rejoins_but_not_until_it_is_assigned() {
    let mut group = Scenario::new();
    let [member] = group.form([consumer("")]);
    group.join(3, consumer(""));
    assert_eq!(group.commit_as(&member, 1, "t", 5), ErrorCode::None);
    group.join(9, consumer(&member));
    assert_eq!(group.commit_as(&member, 2, "t", 6), ErrorCode::RebalanceInProgress);
}

#[test]
fn a_commit_counts_as_a_heartbeat() {
    let mut group = Scenario::new();
    let [member] = group.form([consumer("")]);
    for offset in 0..3 {
        group.advance(secs(9));
        assert_eq!(group.commit_as(&member, 1, "t", offset), ErrorCode::None);
    }
}

#[test]
fn a_generation_of_a_group_that_is_gone_is_refused() {
    let mut group = Scenario::new();
    let request = commit(GROUP, "t", [offset_at(0, 5), offset_at(3, 5)]).with_generation_id_or_member_epoch(1);
    let unknown = ErrorCode::UnknownTopicOrPartition;
    assert_eq!(group.commit_all(8, request.clone()), [ErrorCode::IllegalGeneration, unknown]);
    assert_eq!(group.commit_all(9, request), [ErrorCode::GroupIdNotFound, unknown]);
}

#[test]
fn a_bad_partition_fails_alone() {
    let mut group = Scenario::new();
    assert_eq!(group.commit(GROUP, "absent", 5), ErrorCode::UnknownTopicOrPartition);
    assert!(group.list(&[], &[]).is_empty());

    let with_metadata = |index, size| offset_at(index, 5).with_committed_metadata(Some(text(&"m".repeat(size))));
    let offsets = [with_metadata(0, 4096), with_metadata(1, 4097), offset_at(-1, 5)];
    let expected = [ErrorCode::None, ErrorCode::OffsetMetadataTooLarge, ErrorCode::UnknownTopicOrPartition];
    assert_eq!(group.commit_all(9, commit(GROUP, "t", offsets)), expected);
    assert_eq!(group.log.len(), 1);
}

#[test]
fn a_commit_too_large_for_one_batch_stores_nothing() {
    let mut group = Scenario::new();
    let offsets = vec![offset_at(0, 5).with_committed_metadata(Some(text(&"m".repeat(4096)))); 256];
    assert_eq!(group.commit_all(9, commit(GROUP, "t", offsets)), [ErrorCode::UnknownServerError; 256]);
    assert!(group.log.is_empty() && group.list(&[], &[]).is_empty());
}

#[test]
fn an_offset_is_deleted_only_if_no_member_reads_its_topic() {
    let mut group = Scenario::new();
    assert_eq!(group.delete_offset("", "t", 0), ErrorCode::InvalidGroupId);
    assert_eq!(group.delete_offset(GROUP, "t", 0), ErrorCode::GroupIdNotFound);
    group.commit(GROUP, "t", 5);
    group.commit(GROUP, "u", 5);
    let [member] = group.form([consumer("")]);

    assert_eq!(group.delete_offset(GROUP, "t", 0), ErrorCode::GroupSubscribedToTopic);
    assert_eq!(group.delete_offset(GROUP, "u", 3), ErrorCode::UnknownTopicOrPartition);
    assert_eq!(group.delete_offset(GROUP, "u", 0), ErrorCode::None);
    assert_eq!((group.offset(GROUP, "t"), group.offset(GROUP, "u")), (5, -1));
    group.leave(&member);
    assert_eq!(group.delete_offset(GROUP, "t", 0), ErrorCode::None);
}

#[test]
fn a_subscription_that_cannot_be_read_may_name_any_topic() {
    let claims_two_billion_topics = Bytes::from_static(b"\0\0\x7f\xff\xff\xff");
    let mut group = Scenario::new();
    group.form([consumer("").with_protocols(protocols(&["range"], &claims_two_billion_topics))]);
    assert_eq!(group.delete_offset(GROUP, "u", 0), ErrorCode::GroupSubscribedToTopic);
}

#[test]
fn a_live_group_of_another_protocol_type_keeps_all_its_offsets() {
    let mut group = Scenario::with(|config| config.offsets_retention = secs(60));
    group.commit(GROUP, "u", 5);
    let [worker] = group.form([consumer("").with_protocol_type(text("connect"))]);
    assert_eq!(group.delete_offset(GROUP, "u", 0), ErrorCode::NonEmptyGroup);
    group.advance_with(&[&worker], 1, 700);
    assert_eq!(group.offset(GROUP, "u"), 5);
}

#[test]
fn a_deleted_topic_takes_its_offsets_with_it() {
    let mut group = Scenario::new();
    group.commit("a", "t", 5);
    group.commit("a", "u", 5);
    group.commit_all(2, commit("b", "t", [offset_at(0, 5)]).with_retention_time_ms(60_000));
    group.delete_topic("t");
    assert_eq!([group.offset("a", "t"), group.offset("b", "t"), group.offset("a", "u")], [-1, -1, 5]);
}

#[test]
fn loading_notices_a_topic_that_was_deleted_or_made_anew() {
    let mut group = Scenario::new();
    group.create_topic("v");
    for topic in ["t", "u", "v"] {
        group.commit(GROUP, topic, 5);
    }
    group.delete_topic_unseen("t");
    group.delete_topic_unseen("u");
    group.create_topic("u");
    group.restart();
    assert_eq!(["t", "u", "v"].map(|topic| group.offset(GROUP, topic)), [-1, -1, 5]);
}

#[test]
fn a_retention_time_of_minus_one_is_the_brokers_own() {
    for version in [2, 4] {
        let mut group = Scenario::with(|config| config.offsets_retention_check_interval = secs(1));
        group.commit_all(version, commit(GROUP, "t", [offset_at(0, 5)]).with_retention_time_ms(-1));
        group.commit_all(version, commit(GROUP, "u", [offset_at(0, 5)]).with_retention_time_ms(2_000));
        group.restart();
        group.advance(secs(3));
        assert_eq!((group.offset(GROUP, "t"), group.offset(GROUP, "u")), (5, -1));
    }
}

#[test]
fn a_simple_groups_offsets_expire_one_by_one_and_then_the_group() {
    let mut group = Scenario::new();
    group.commit(GROUP, "t", 5);
    group.advance(days(1));
    group.commit(GROUP, "u", 5);
    group.advance(days(6));
    assert_eq!((group.offset(GROUP, "t"), group.offset(GROUP, "u")), (-1, 5));
    group.advance(days(1));
    assert_eq!(group.state(), "Dead");
}

#[test]
fn a_subscribed_topics_offsets_last_until_the_group_has_been_empty_for_the_retention() {
    let mut group = Scenario::with(|config| {
        config.offsets_retention = secs(60);
        config.offsets_retention_check_interval = secs(1);
    });
    let [member] = group.form([consumer("")]);
    group.commit_as(&member, 1, "t", 5);
    group.commit_as(&member, 1, "u", 5);
    group.advance_with(&[&member], 1, 100);
    assert_eq!((group.offset(GROUP, "t"), group.offset(GROUP, "u")), (5, -1));

    group.leave(&member);
    group.advance(secs(30));
    group.restart();
    group.advance(secs(29));
    assert_eq!(group.offset(GROUP, "t"), 5);
    group.advance(secs(1));
    assert_eq!((group.offset(GROUP, "t"), group.state().as_str()), (-1, "Dead"));
}

#[test]
fn a_long_sweep_gives_way_to_requests() {
    let mut group = Scenario::new();
    for id in 0..5_000 {
        group.commit(&id.to_string(), "t", 5);
    }
    group.stall(days(7));
    group.fire_timers();
    assert!((1..5_000).contains(&group.list(&[], &[]).len()));
    group.advance(secs(0));
    assert!(group.list(&[], &[]).is_empty());
    assert_eq!(group.groups.next_deadline(), Some(days(7) + secs(600)));
}
