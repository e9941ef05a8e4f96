//! A coordinator with a clock, a log and some topics. It checks that each reply comes once, and encodes.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use ringmill_cluster::{Delta, Image, LogIndex, Partition, Record as Metadata, RemovedTopic, Slot};
use ringmill_config::GroupConfig;
use ringmill_wire::messages::describe_groups_response::DescribedGroup;
use ringmill_wire::messages::join_group_request::JoinGroupRequestProtocol;
use ringmill_wire::messages::leave_group_request::MemberIdentity;
use ringmill_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use ringmill_wire::messages::offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};
use ringmill_wire::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use ringmill_wire::messages::offset_fetch_response::{OffsetFetchResponseGroup, OffsetFetchResponsePartitions};
use ringmill_wire::messages::sync_group_request::SyncGroupRequestAssignment;
use ringmill_wire::messages::*;
use ringmill_wire::{BrokerId, Encodable, ErrorCode, PartitionId, TopicId};

use crate::codec::Writer;
use crate::groups::{Caller, Context, GroupRequest, GroupResponse, Groups, OffsetFetch, text};
use crate::{Now, Record, ReplyTo, StateMachine};

pub const GROUP: &str = "g";
pub const START_UNIX_MS: i64 = 1_700_000_000_000;
pub const MAX_WRITE_BYTES: usize = 1 << 20;

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn days(days: u64) -> Duration {
    secs(days * 24 * 60 * 60)
}

pub fn error(code: i16) -> ErrorCode {
    ErrorCode::from_code(code)
}

/// The reply to a request, which must have come and be of the given kind.
macro_rules! reply {
    ($scenario:expr, $kind:ident, $request:expr) => {{
        let request = $request;
        match $scenario.replies.get(&request) {
            Some(GroupResponse::$kind(response)) => response.clone(),
            other => panic!("the reply is {other:?}"),
        }
    }};
}
pub(super) use reply;

pub struct Scenario {
    pub groups: Groups,
    pub log: Vec<Record>,
    pub replies: BTreeMap<ReplyTo, GroupResponse>,
    /// The version of each request that has not been answered.
    pub waiting: BTreeMap<ReplyTo, i16>,
    pub image: Image,
    elapsed: Duration,
    counter: u64,
}

impl Scenario {
    /// Kafka's defaults, and the topics `t` and `u` of three partitions each.
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(configure: impl FnOnce(&mut GroupConfig)) -> Self {
        let mut config = GroupConfig::default();
        configure(&mut config);
        let image = super::empty_cluster();
        let (log, replies, waiting) = Default::default();
        let groups = Groups::new(&config);
        let mut scenario = Self { groups, log, replies, waiting, image, elapsed: Duration::ZERO, counter: 0 };
        scenario.create_topic("t");
        scenario.create_topic("u");
        scenario.restart();
        scenario
    }

    fn event(&mut self, act: impl FnOnce(&mut Groups, &mut Context<'_>)) {
        let now = Now { monotonic: self.elapsed, unix_ms: START_UNIX_MS + self.elapsed.as_millis() as i64 };
        let mut context = Context {
            now,
            image: &self.image,
            random: &mut || {
                self.counter += 1;
                self.counter.into()
            },
            max_write_bytes: MAX_WRITE_BYTES,
            records: Vec::new(),
            replies: Vec::new(),
        };
        act(&mut self.groups, &mut context);
        self.log.append(&mut context.records);
        for (reply_to, response) in context.replies {
            assert_encodes(&response, self.waiting.remove(&reply_to).expect("a request is answered once"));
            self.replies.insert(reply_to, response);
        }
    }

    pub fn send(&mut self, version: i16, request: GroupRequest) -> ReplyTo {
        self.send_as("client", version, request)
    }

    pub fn send_as(&mut self, client_id: &str, version: i16, request: GroupRequest) -> ReplyTo {
        self.counter += 1;
        let reply_to = ReplyTo(self.counter);
        self.waiting.insert(reply_to, version);
        let caller = Caller {
            version,
            client_id: client_id.to_owned(),
            client_host: "/127.0.0.1".to_owned(),
            ..Caller::default()
        };
        self.event(|groups, context| groups.handle_request(context, reply_to, (caller, request)));
        reply_to
    }

    pub fn is_waiting(&self, request: ReplyTo) -> bool {
        self.waiting.contains_key(&request)
    }

    /// Lets time pass, with each timer firing on time.
    pub fn advance(&mut self, time: Duration) {
        let end = self.elapsed + time;
        while let Some(deadline) = self.groups.next_deadline().filter(|&deadline| deadline <= end) {
            self.elapsed = self.elapsed.max(deadline);
            self.fire_timers();
        }
        self.elapsed = end;
    }

    /// Lets time pass with no timer firing.
    pub fn stall(&mut self, time: Duration) {
        self.elapsed += time;
    }

    pub fn fire_timers(&mut self) {
        self.event(|groups, context| groups.handle_timers(context));
    }

    pub fn replayed(&self, log: &[Record]) -> Groups {
        let mut groups = Groups::new(&self.groups.config);
        log.iter().for_each(|record| groups.replay(&record.key, record.value.as_deref()).unwrap());
        groups
    }

    pub fn restart(&mut self) {
        self.serve_with(self.replayed(&self.log));
    }

    pub fn serve_with(&mut self, loaded: Groups) {
        self.groups = loaded;
        self.waiting.clear();
        self.event(|groups, context| groups.handle_loaded(context));
    }

    pub fn create_topic(&mut self, name: &str) {
        self.counter += 1;
        let topic = TopicId::from_random(self.counter.into());
        self.image.apply(&Metadata::Topic(topic, name.to_owned())).unwrap();
        for index in 0..3 {
            let partition = Partition::new(vec![BrokerId(1)], vec![BrokerId(1)], 1, Slot(0));
            self.image.apply(&Metadata::Partition(PartitionId { topic, index }, partition)).unwrap();
        }
    }

    /// Deletes a topic without telling the coordinator.
    pub fn delete_topic_unseen(&mut self, name: &str) -> RemovedTopic {
        let id = self.image.topic(name).unwrap().id();
        self.image.apply(&Metadata::TopicRemoval(id)).unwrap();
        RemovedTopic { id, name: name.to_owned(), partition_count: 3 }
    }

    pub fn delete_topic(&mut self, name: &str) {
        let removed = vec![self.delete_topic_unseen(name)];
        let delta = Delta { removed, ..Delta::between(&self.image, self.image.clone(), LogIndex(0), 0) };
        self.event(|groups, context| groups.handle_metadata(context, &delta));
    }

    pub fn join(&mut self, version: i16, request: JoinGroupRequest) -> ReplyTo {
        self.send(version, GroupRequest::JoinGroup(request))
    }

    pub fn joined(&self, request: ReplyTo) -> JoinGroupResponse {
        reply!(self, JoinGroup, request)
    }

    /// A JoinGroup that is answered at once.
    pub fn join_now(&mut self, version: i16, request: JoinGroupRequest) -> JoinGroupResponse {
        reply!(self, JoinGroup, self.join(version, request))
    }

    pub fn sync(&mut self, member: &str, generation: i32, assignments: &[(&str, &str)]) -> ReplyTo {
        self.send(4, GroupRequest::SyncGroup(sync(member, generation, assignments)))
    }

    /// The assignment that a SyncGroup got.
    pub fn synced(&self, request: ReplyTo) -> Result<String, ErrorCode> {
        let response = reply!(self, SyncGroup, request);
        match error(response.error_code) {
            ErrorCode::None => Ok(String::from_utf8(response.assignment.to_vec()).unwrap()),
            error => Err(error),
        }
    }

    pub fn sync_now(&mut self, member: &str, generation: i32, all: &[(&str, &str)]) -> Result<String, ErrorCode> {
        let request = self.sync(member, generation, all);
        self.synced(request)
    }

    /// Makes a stable group in generation 1, whose members are assigned "0", "1" and so on. The first is the leader.
    pub fn form<const N: usize>(&mut self, requests: [JoinGroupRequest; N]) -> [String; N] {
        let joins = requests.map(|request| self.join(if request.group_instance_id.is_some() { 5 } else { 3 }, request));
        while self.is_waiting(joins[0]) {
            self.advance(secs(1));
        }
        let ids = joins.map(|join| self.joined(join).member_id.to_string());
        let parts: Vec<_> = (0..N).map(|index| index.to_string()).collect();
        let assignments: Vec<_> = ids.iter().zip(&parts).map(|(id, part)| (id.as_str(), part.as_str())).collect();
        for &(id, part) in &assignments {
            assert_eq!(self.sync_now(id, 1, &assignments).as_deref(), Ok(part));
        }
        ids
    }

    pub fn heartbeat(&mut self, member: &str, generation: i32) -> ErrorCode {
        self.static_heartbeat(member, None, generation)
    }

    pub fn static_heartbeat(&mut self, member: &str, instance: Option<&str>, generation: i32) -> ErrorCode {
        let request = heartbeat(member, generation).with_group_instance_id(instance.map(text));
        error(reply!(self, Heartbeat, self.send(4, GroupRequest::Heartbeat(request))).error_code)
    }

    /// Lets time pass while these members send heartbeats.
    pub fn advance_with(&mut self, members: &[&str], generation: i32, seconds: u64) {
        for _ in 0..seconds {
            for member in members {
                self.heartbeat(member, generation);
            }
            self.advance(secs(1));
        }
    }

    pub fn leave(&mut self, member: &str) -> ErrorCode {
        self.leave_all(&[(member, None)])[0]
    }

    pub fn leave_all(&mut self, members: &[(&str, Option<&str>)]) -> Vec<ErrorCode> {
        let response = reply!(self, LeaveGroup, self.send(5, GroupRequest::LeaveGroup(leave(members))));
        assert_eq!(response.error_code, 0);
        response.members.iter().map(|member| error(member.error_code)).collect()
    }

    /// The codes of the request's partitions, in order.
    pub fn commit_all(&mut self, version: i16, request: OffsetCommitRequest) -> Vec<ErrorCode> {
        let response = reply!(self, OffsetCommit, self.send(version, GroupRequest::OffsetCommit(request)));
        response.topics.iter().flat_map(|topic| &topic.partitions).map(|entry| error(entry.error_code)).collect()
    }

    /// Commits to partition 0, as no member.
    pub fn commit(&mut self, group: &str, topic: &str, offset: i64) -> ErrorCode {
        self.commit_all(9, commit(group, topic, [offset_at(0, offset)]))[0]
    }

    /// Commits to partition 0.
    pub fn commit_as(&mut self, member: &str, generation: i32, topic: &str, offset: i64) -> ErrorCode {
        let request = commit(GROUP, topic, [offset_at(0, offset)]);
        self.commit_all(9, request.with_member_id(text(member)).with_generation_id_or_member_epoch(generation))[0]
    }

    pub fn fetch(&mut self, version: i16, request: OffsetFetchRequestGroup) -> Vec<OffsetFetchResponsePartitions> {
        let response = reply!(self, OffsetFetch, self.send(version, offset_fetch(request)));
        assert_eq!(response.error_code, 0);
        response.topics.into_iter().flat_map(|topic| topic.partitions).collect()
    }

    /// The offset of partition 0.
    pub fn offset(&mut self, group: &str, topic: &str) -> i64 {
        self.fetch(9, fetch(group, topic, &[0]))[0].committed_offset
    }

    /// The code of the request, or else of its partition.
    pub fn delete_offset(&mut self, group: &str, topic: &str, partition: i32) -> ErrorCode {
        let request = GroupRequest::OffsetDelete(offset_delete(group, topic, partition));
        let response = reply!(self, OffsetDelete, self.send(0, request));
        error(response.topics.first().map_or(response.error_code, |topic| topic.partitions[0].error_code))
    }

    pub fn describe(&mut self, version: i16, group: &str) -> DescribedGroup {
        reply!(self, DescribeGroup, self.send(version, GroupRequest::DescribeGroup(text(group))))
    }

    pub fn state(&mut self) -> String {
        self.describe(5, GROUP).group_state.to_string()
    }

    pub fn list(&mut self, states: &[&str], types: &[&str]) -> Vec<String> {
        let request = ListGroupsRequest::default()
            .with_states_filter(states.iter().copied().map(text).collect())
            .with_types_filter(types.iter().copied().map(text).collect());
        let groups = reply!(self, ListGroups, self.send(5, GroupRequest::ListGroups(request)));
        groups.iter().map(|group| group.group_id.to_string()).collect()
    }

    pub fn delete_group(&mut self, group: &str) -> ErrorCode {
        reply!(self, DeleteGroup, self.send(2, GroupRequest::DeleteGroup(text(group))))
    }
}

pub fn subscription(topics: &[&str]) -> Bytes {
    Writer::value(0, false).array(topics, |writer, topic| _ = writer.string(topic)).i32(-1).finish()
}

pub fn protocols(names: &[&str], metadata: &Bytes) -> Vec<JoinGroupRequestProtocol> {
    let protocol = |name| JoinGroupRequestProtocol::default().with_name(text(name)).with_metadata(metadata.clone());
    names.iter().copied().map(protocol).collect()
}

/// A consumer of `t`, with a session of 10 seconds and a rebalance timeout of 60. An empty id is a new one.
pub fn consumer(member: &str) -> JoinGroupRequest {
    JoinGroupRequest::default()
        .with_group_id(text(GROUP).into())
        .with_member_id(text(member))
        .with_session_timeout_ms(10_000)
        .with_rebalance_timeout_ms(60_000)
        .with_protocol_type(text("consumer"))
        .with_protocols(protocols(&["range"], &subscription(&["t"])))
}

/// A static consumer that has just started.
pub fn instance(instance_id: &str) -> JoinGroupRequest {
    consumer("").with_group_instance_id(Some(text(instance_id)))
}

pub fn sync(member: &str, generation: i32, assignments: &[(&str, &str)]) -> SyncGroupRequest {
    let assignments = assignments.iter().map(|(id, part)| {
        SyncGroupRequestAssignment::default().with_member_id(text(id)).with_assignment(part.to_string().into())
    });
    SyncGroupRequest::default()
        .with_group_id(text(GROUP).into())
        .with_member_id(text(member))
        .with_generation_id(generation)
        .with_assignments(assignments.collect())
}

pub fn heartbeat(member: &str, generation: i32) -> HeartbeatRequest {
    let request = HeartbeatRequest::default().with_group_id(text(GROUP).into());
    request.with_member_id(text(member)).with_generation_id(generation)
}

pub fn leave(members: &[(&str, Option<&str>)]) -> LeaveGroupRequest {
    let members = members.iter().map(|(id, instance)| {
        MemberIdentity::default().with_member_id(text(id)).with_group_instance_id(instance.map(text))
    });
    LeaveGroupRequest::default().with_group_id(text(GROUP).into()).with_members(members.collect())
}

pub fn offset_at(partition: i32, offset: i64) -> OffsetCommitRequestPartition {
    OffsetCommitRequestPartition::default().with_partition_index(partition).with_committed_offset(offset)
}

pub fn commit(group: &str, topic: &str, offsets: impl Into<Vec<OffsetCommitRequestPartition>>) -> OffsetCommitRequest {
    let topic = OffsetCommitRequestTopic::default().with_name(text(topic).into()).with_partitions(offsets.into());
    OffsetCommitRequest::default().with_group_id(text(group).into()).with_topics(vec![topic])
}

pub fn fetch(group: &str, topic: &str, partitions: &[i32]) -> OffsetFetchRequestGroup {
    let topic = OffsetFetchRequestTopics::default().with_name(text(topic).into());
    OffsetFetchRequestGroup::default()
        .with_group_id(text(group).into())
        .with_topics(Some(vec![topic.with_partition_indexes(partitions.to_vec())]))
}

pub fn offset_fetch(group: OffsetFetchRequestGroup) -> GroupRequest {
    GroupRequest::OffsetFetch(OffsetFetch { group, require_stable: false })
}

pub fn offset_delete(group: &str, topic: &str, partition: i32) -> OffsetDeleteRequest {
    let partitions = vec![OffsetDeleteRequestPartition::default().with_partition_index(partition)];
    let topic = OffsetDeleteRequestTopic::default().with_name(text(topic).into()).with_partitions(partitions);
    OffsetDeleteRequest::default().with_group_id(text(group).into()).with_topics(vec![topic])
}

pub fn assert_encodes(response: &GroupResponse, version: i16) {
    let out = &mut BytesMut::new();
    let outcome = match response {
        GroupResponse::JoinGroup(response) => {
            // The encoder does not check this.
            assert!(version >= 7 || response.protocol_name.is_some(), "a null protocol at version {version}");
            response.encode(out, version)
        }
        GroupResponse::SyncGroup(response) => response.encode(out, version),
        GroupResponse::Heartbeat(response) => response.encode(out, version),
        GroupResponse::LeaveGroup(response) => response.encode(out, version),
        GroupResponse::ConsumerGroupHeartbeat(response) => response.encode(out, version),
        GroupResponse::OffsetCommit(response) => response.encode(out, version),
        GroupResponse::OffsetFetch(group) => OffsetFetchResponseGroup::encode(group, out, version.max(8)),
        GroupResponse::OffsetDelete(response) => response.encode(out, version),
        GroupResponse::ListGroups(groups) => groups.iter().try_for_each(|group| group.encode(out, version)),
        GroupResponse::DescribeGroup(group) => group.encode(out, version),
        GroupResponse::ConsumerGroupDescribe(group) => group.encode(out, version),
        GroupResponse::TxnOffsetCommit(response) => response.encode(out, version),
        GroupResponse::DeleteGroup(_) | GroupResponse::EndTransaction(_) => Ok(()),
    };
    outcome.unwrap_or_else(|error| panic!("{response:?} does not encode at version {version}: {error}"));
}
