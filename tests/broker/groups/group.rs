//! A group, as an administrator sees it.

use ringmill_net::client::Topic;
use ringmill_net::client::requests::{text, topic_name};
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use ringmill_wire::messages::offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};
use ringmill_wire::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use ringmill_wire::messages::{
    ConsumerGroupDescribeRequest, DeleteGroupsRequest, DescribeGroupsRequest, FindCoordinatorRequest, GroupId,
    ListGroupsRequest, OffsetCommitRequest, OffsetDeleteRequest, OffsetFetchRequest, consumer_group_describe_response,
    describe_groups_response,
};

use super::NEWEST;
use crate::harness::responses::{code, unless_error};
use crate::harness::{Broker, Client, eventually, fresh_name, wait_for};

/// What OffsetFetch says of a partition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Committed {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: String,
}

impl Committed {
    /// An offset with no leader epoch and no metadata.
    pub fn plain(topic: &Topic, partition: i32, offset: i64) -> Self {
        Self { topic: topic.name.clone(), partition, offset, leader_epoch: -1, metadata: String::new() }
    }
}

/// A group's id, and a connection to its coordinator.
pub struct Group {
    pub id: GroupId,
    pub client: Client,
    /// Each request goes at its version nearest to this.
    pub version: i16,
}

impl Group {
    /// A group that does not exist yet.
    pub fn new(broker: &Broker) -> Self {
        Self::at(broker, NEWEST)
    }

    pub fn at(broker: &Broker, version: i16) -> Self {
        let id = GroupId(text(&format!("group-{}", fresh_name())));
        let mut group = Self { id, client: broker.client(), version: NEWEST };
        group.wait_for_coordinator();
        Self { version, ..group }
    }

    pub fn reconnect(&mut self, broker: &Broker) {
        self.client = broker.client();
        self.wait_for_coordinator();
    }

    fn wait_for_coordinator(&mut self) {
        let find = FindCoordinatorRequest::default().with_key(self.id.0.clone());
        eventually("the group has a coordinator", || self.client.call_at(3, &find).error_code == 0);
        eventually("the coordinator has loaded", || self.fetch(None).is_ok());
    }

    /// A commit from outside the group.
    pub fn commit_request(&self, topic: &Topic, offsets: &[(i32, i64)]) -> OffsetCommitRequest {
        let partition = |&(index, offset): &(i32, i64)| {
            OffsetCommitRequestPartition::default().with_partition_index(index).with_committed_offset(offset)
        };
        let topic = OffsetCommitRequestTopic::default()
            .with_name(topic_name(&topic.name))
            .with_partitions(offsets.iter().map(partition).collect());
        OffsetCommitRequest::default().with_group_id(self.id.clone()).with_topics(vec![topic])
    }

    /// The error of each partition, in the order of their numbers.
    #[track_caller]
    pub fn send_commit(&mut self, request: &OffsetCommitRequest) -> Vec<ErrorCode> {
        let response = self.client.call_at(self.client.version_near::<OffsetCommitRequest>(self.version), request);
        let mut answers: Vec<_> = response.topics.into_iter().flat_map(|topic| topic.partitions).collect();
        answers.sort_by_key(|answer| answer.partition_index);
        answers.iter().map(|answer| code(answer.error_code)).collect()
    }

    #[track_caller]
    pub fn commit(&mut self, topic: &Topic, offsets: &[(i32, i64)]) {
        assert_eq!(self.send_commit(&self.commit_request(topic, offsets)), vec![ErrorCode::None; offsets.len()]);
    }

    /// Commits an offset of partition 0 in the name of a member.
    #[track_caller]
    pub fn commit_as(&mut self, member_id: &str, generation: i32, topic: &Topic, offset: i64) -> ErrorCode {
        let request = self.commit_request(topic, &[(0, offset)]);
        self.send_commit(&request.with_member_id(text(member_id)).with_generation_id_or_member_epoch(generation))[0]
    }

    /// The offsets of some partitions of a topic, or all that are committed, in order.
    #[track_caller]
    pub fn fetch(&mut self, wanted: Option<(&Topic, &[i32])>) -> Result<Vec<Committed>, ErrorCode> {
        // The two layouts have the same fields in types of their own.
        macro_rules! exchange {
            ($topic:ident, |$topics:ident| $call:expr) => {{
                let $topics = wanted.map(|(topic, partitions)| {
                    vec![$topic::default().with_name(topic_name(&topic.name)).with_partition_indexes(partitions.into())]
                });
                let (answer, mut found) = ($call, Vec::new());
                for topic in unless_error(answer.error_code, answer.topics)? {
                    for partition in topic.partitions {
                        let committed = Committed {
                            topic: topic.name.to_string(),
                            partition: partition.partition_index,
                            offset: partition.committed_offset,
                            leader_epoch: partition.committed_leader_epoch,
                            metadata: partition.metadata.expect("metadata is never null").to_string(),
                        };
                        found.push(unless_error(partition.error_code, committed)?);
                    }
                }
                found.sort();
                Ok(found)
            }};
        }
        let (id, request) = (self.id.clone(), OffsetFetchRequest::default());
        match self.client.version_near::<OffsetFetchRequest>(self.version) {
            version @ ..8 => exchange!(OffsetFetchRequestTopic, |topics| {
                self.client.call_at(version, &request.with_group_id(id).with_topics(topics))
            }),
            version => exchange!(OffsetFetchRequestTopics, |topics| {
                let group = OffsetFetchRequestGroup::default().with_group_id(id).with_topics(topics);
                self.client.call_at(version, &request.with_groups(vec![group])).groups.remove(0)
            }),
        }
    }

    #[track_caller]
    pub fn offsets(&mut self, topic: &Topic, partitions: &[i32]) -> Vec<i64> {
        self.fetch(Some((topic, partitions))).unwrap().iter().map(|committed| committed.offset).collect()
    }

    /// The error of each partition, in the order of their numbers.
    #[track_caller]
    pub fn delete_offsets(&mut self, topic: &Topic, partitions: &[i32]) -> Result<Vec<ErrorCode>, ErrorCode> {
        let partition = |index: &i32| OffsetDeleteRequestPartition::default().with_partition_index(*index);
        let topic = OffsetDeleteRequestTopic::default()
            .with_name(topic_name(&topic.name))
            .with_partitions(partitions.iter().map(partition).collect());
        let request = OffsetDeleteRequest::default().with_group_id(self.id.clone()).with_topics(vec![topic]);
        let response = self.client.call(&request);
        let mut answers: Vec<_> = response.topics.into_iter().flat_map(|topic| topic.partitions).collect();
        answers.sort_by_key(|answer| answer.partition_index);
        unless_error(response.error_code, answers.iter().map(|answer| code(answer.error_code)).collect())
    }

    #[track_caller]
    pub fn delete(&mut self) -> ErrorCode {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![self.id.clone()]);
        let response = self.client.call_at(self.client.version_near::<DeleteGroupsRequest>(self.version), &request);
        assert_eq!(response.results[0].group_id, self.id);
        code(response.results[0].error_code)
    }

    #[track_caller]
    pub fn describe(&mut self) -> describe_groups_response::DescribedGroup {
        let request = DescribeGroupsRequest::default().with_groups(vec![self.id.clone()]);
        self.client.call_at(self.client.version_near::<DescribeGroupsRequest>(self.version), &request).groups.remove(0)
    }

    #[track_caller]
    pub fn describe_consumers(&mut self) -> consumer_group_describe_response::DescribedGroup {
        let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![self.id.clone()]);
        let version = self.client.version_near::<ConsumerGroupDescribeRequest>(self.version);
        self.client.call_at(version, &request).groups.remove(0)
    }

    /// The state of a classic group.
    #[track_caller]
    pub fn state(&mut self) -> String {
        self.describe().group_state.to_string()
    }

    /// The protocol type, state and type that ListGroups gives it, if the request's filters let it through.
    #[track_caller]
    pub fn listing(&mut self, request: &ListGroupsRequest) -> Option<[String; 3]> {
        let version = self.client.version_near::<ListGroupsRequest>(self.version);
        let listed = wait_for("every coordinator has loaded", || {
            let response = self.client.call_at(version, request);
            unless_error(response.error_code, response.groups).ok()
        });
        let group = listed.into_iter().find(|group| group.group_id == self.id)?;
        Some([group.protocol_type, group.group_state, group.group_type].map(|field| field.to_string()))
    }

    #[track_caller]
    pub fn is_listed(&mut self) -> bool {
        self.listing(&ListGroupsRequest::default()).is_some()
    }
}
