//! Offsets, descriptions, deletion and changes of type.

use ringmill_wire::messages::join_group_request::JoinGroupRequestProtocol;
use ringmill_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use ringmill_wire::messages::offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};
use ringmill_wire::messages::offset_fetch_request::OffsetFetchRequestGroup;
use ringmill_wire::messages::{JoinGroupRequest, OffsetCommitRequest, OffsetDeleteRequest};

use super::*;

impl Scenario {
    /// Commits offset 7 for a partition of `t`.
    pub(super) fn commit(&mut self, version: i16, member: &str, epoch: i32, index: i32) -> ErrorCode {
        let partition = OffsetCommitRequestPartition::default().with_partition_index(index).with_committed_offset(7);
        let topic = OffsetCommitRequestTopic::default().with_name(text("t").into()).with_partitions(vec![partition]);
        let request = OffsetCommitRequest::default()
            .with_group_id(text(GROUP).into())
            .with_member_id(text(member))
            .with_generation_id_or_member_epoch(epoch)
            .with_topics(vec![topic]);
        ErrorCode::from_code(ask!(self, version, OffsetCommit(request)).topics[0].partitions[0].error_code)
    }

    pub(super) fn fetch(&mut self, member: Option<&str>, epoch: i32) -> (ErrorCode, Vec<i64>) {
        let request = OffsetFetchRequestGroup::default().with_group_id(text(GROUP).into()).with_topics(None);
        let group = request.with_member_id(member.map(text)).with_member_epoch(epoch);
        let response = ask!(self, 9, OffsetFetch(crate::groups::OffsetFetch { group, require_stable: false }));
        let offsets = response.topics.iter().flat_map(|topic| &topic.partitions).map(|found| found.committed_offset);
        (ErrorCode::from_code(response.error_code), offsets.collect())
    }

    pub(super) fn listing(&mut self) -> Vec<String> {
        let groups = ask!(self, 5, ListGroups(Default::default()));
        groups.iter().map(|group| format!("{} {}", group.group_type, group.group_state)).collect()
    }

    fn join_classic(&mut self) -> Option<GroupResponse> {
        let request = JoinGroupRequest::default()
            .with_group_id(text(GROUP).into())
            .with_session_timeout_ms(10_000)
            .with_rebalance_timeout_ms(10_000)
            .with_protocol_type(text("consumer"))
            .with_protocols(vec![JoinGroupRequestProtocol::default().with_name(text("range"))]);
        self.ask(3, GroupRequest::JoinGroup(request))
    }
}

/// `a` has had partition 0 of `t` since epoch 2, and `b` partition 1 since epoch 3, which both are at.
fn two_members() -> (Scenario, Client, Client) {
    let mut scenario = Scenario::with_topics(&[("t", 2)]);
    let [mut a, mut b] = ["a", "b"].map(|id| Client::new(id, &["t"]));
    scenario.settle(&mut [&mut a, &mut b]);
    (scenario, a, b)
}

#[test]
fn offsets_in_a_transaction_are_fenced_by_the_members_epoch_if_they_name_one() {
    let (mut scenario, _, _) = two_members();
    let mut send = |member, epoch, index| {
        let request = crate::groups::tests::offset_in_transaction(1, "t", index, 7);
        let request = request.with_member_id(text(member)).with_generation_id(epoch);
        ErrorCode::from_code(ask!(scenario, 3, TxnOffsetCommit(request)).topics[0].partitions[0].error_code)
    };
    assert_eq!([send("a", 3, 1), send("a", 2, 0), send("", -1, 0)], [ErrorCode::None; 3]);
    assert_eq!([send("a", 2, 1), send("a", 4, 0), send("a", -1, 0)], [ErrorCode::IllegalGeneration; 3]);
    assert_eq!([send("c", 3, 0), send("", 3, 0)], [ErrorCode::UnknownMemberId; 2]);
}

#[test]
fn an_old_epoch_commits_only_for_a_partition_held_ever_since() {
    let (mut scenario, _, _) = two_members();
    scenario.reload();
    assert_eq!(scenario.commit(9, "a", 2, 1), ErrorCode::StaleMemberEpoch);
    assert_eq!(scenario.commit(9, "b", 2, 1), ErrorCode::StaleMemberEpoch);
    assert_eq!(scenario.commit(9, "a", 4, 0), ErrorCode::StaleMemberEpoch);
    assert_eq!(scenario.commit(8, "a", 3, 0), ErrorCode::UnsupportedVersion);
    assert_eq!(scenario.commit(9, "", -1, 0), ErrorCode::UnknownMemberId);
    assert_eq!(scenario.fetch(None, -1), (ErrorCode::None, vec![]));

    assert_eq!(scenario.commit(9, "a", 2, 0), ErrorCode::None);
    assert_eq!(scenario.commit(9, "b", 3, 1), ErrorCode::None);
    assert_eq!(scenario.fetch(Some("a"), 3), (ErrorCode::None, vec![7, 7]));
    assert_eq!(scenario.fetch(Some("a"), 2).0, ErrorCode::StaleMemberEpoch);
    assert_eq!(scenario.fetch(Some("z"), 3).0, ErrorCode::UnknownMemberId);
}

#[test]
fn a_description_shows_what_is_held_and_what_is_to_be() {
    let (mut scenario, a, _) = two_members();
    assert_eq!(ask!(scenario, 6, DescribeGroup(text(GROUP))).error_code, ErrorCode::GroupIdNotFound.code());
    assert_eq!(ask!(scenario, 1, ConsumerGroupDescribe(text("z"))).error_code, ErrorCode::GroupIdNotFound.code());
    scenario.send(a.request().with_subscribed_topic_names(Some(Vec::new())));

    let group = ask!(scenario, 1, ConsumerGroupDescribe(text(GROUP)));
    assert_eq!((&*group.group_state, &*group.assignor_name), ("Reconciling", "uniform"));
    assert_eq!((group.group_epoch, group.assignment_epoch), (4, 4));
    assert_eq!(group.members[0].assignment.topic_partitions[0].partitions, [0], "it is still being revoked");
    let target = &group.members[1].target_assignment.topic_partitions[0];
    assert_eq!((target.topic_name.as_str(), &target.partitions), ("t", &vec![0, 1]));
}

#[test]
fn only_an_empty_group_is_deleted_and_no_record_outlasts_it() {
    let (mut scenario, mut a, _) = two_members();
    a.regex = "t.*";
    scenario.beat(&mut a);
    scenario.commit(9, "b", 3, 1);
    let partition = OffsetDeleteRequestPartition::default().with_partition_index(1);
    let topic = OffsetDeleteRequestTopic::default().with_name(text("t").into()).with_partitions(vec![partition]);
    let request = OffsetDeleteRequest::default().with_group_id(text(GROUP).into()).with_topics(vec![topic]);
    let response = ask!(scenario, 0, OffsetDelete(request));
    assert_eq!(response.topics[0].partitions[0].error_code, ErrorCode::GroupSubscribedToTopic.code());
    assert_eq!(ask!(scenario, 2, DeleteGroup(text(GROUP))), ErrorCode::NonEmptyGroup);

    scenario.advance(45);
    assert_eq!(ask!(scenario, 2, DeleteGroup(text(GROUP))), ErrorCode::None);
    scenario.compact(scenario.log.len(), true);
    scenario.reload();
    assert!(scenario.log.iter().all(|record| record.value.is_none()) && scenario.listing().is_empty());
}

#[test]
fn offsets_outlast_their_retention_only_while_subscribed_to() {
    let (mut scenario, mut a, mut b) = two_members();
    scenario.groups.config.offsets_retention = Duration::from_secs(60);
    scenario.commit(9, "a", 3, 0);
    for _ in 0..20 {
        scenario.advance(40);
        scenario.settle(&mut [&mut a, &mut b]);
    }
    assert_eq!(scenario.fetch(None, -1).1, [7]);
    scenario.advance(600);
    assert!(scenario.fetch(None, -1).1.is_empty() && scenario.listing().is_empty());
}

#[test]
fn without_migration_a_group_changes_its_type_only_when_empty_and_keeps_its_offsets() {
    let (mut scenario, _, _) = two_members();
    (scenario.groups.config.may_upgrade, scenario.groups.config.may_downgrade) = (false, false);
    scenario.commit(9, "a", 3, 0);
    let Some(GroupResponse::JoinGroup(refusal)) = scenario.join_classic() else { panic!("it is answered at once") };
    assert_eq!(refusal.error_code, ErrorCode::InconsistentGroupProtocol.code());

    scenario.advance(45);
    scenario.join_classic();
    let mut c = Client::new("c", &["t"]);
    assert_eq!(scenario.listing(), ["classic PreparingRebalance"]);
    assert_eq!(scenario.refusal(c.request()), ErrorCode::GroupIdNotFound);
    assert_eq!(ask!(scenario, 1, ConsumerGroupDescribe(text(GROUP))).error_code, ErrorCode::GroupIdNotFound.code());

    (0..3).for_each(|_| scenario.advance(20));
    scenario.beat(&mut c);
    let log = scenario.log.clone();
    for compacted in 0..=log.len() {
        scenario.log = log.clone();
        scenario.compact(compacted, true);
        scenario.reload();
        assert_eq!((scenario.listing(), scenario.members()), (vec!["consumer Stable".to_owned()], vec!["c"]));
        assert_eq!(scenario.fetch(Some("c"), c.epoch).1, [7]);
    }
}

#[test]
fn an_administrator_removes_a_static_member_by_its_instance_id() {
    use ringmill_wire::messages::LeaveGroupRequest;
    use ringmill_wire::messages::leave_group_request::MemberIdentity;

    let mut scenario = Scenario::with_topics(&[("t", 2)]);
    let (mut a, mut b) = (Client::new("a", &["t"]).of_instance("i"), Client::new("b", &["t"]));
    scenario.settle(&mut [&mut a, &mut b]);
    let named = |(id, instance)| {
        MemberIdentity::default().with_member_id(text(id)).with_group_instance_id(Some(text(instance)))
    };
    let members = [("b", "i"), ("", "j"), ("", "i")].map(named).into();
    let request = LeaveGroupRequest::default().with_group_id(text(GROUP).into()).with_members(members);

    let errors = ask!(scenario, 3, LeaveGroup(request))
        .members
        .into_iter()
        .map(|member| ErrorCode::from_code(member.error_code));
    assert!(errors.eq([ErrorCode::FencedInstanceId, ErrorCode::UnknownMemberId, ErrorCode::None]));
    scenario.settle(&mut [&mut b]);
    assert_eq!((scenario.members(), b.indexes()), (vec!["b"], vec![0, 1]));
}
