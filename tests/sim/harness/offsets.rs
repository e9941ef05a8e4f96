//! A group's offsets, committed and fetched with one request each.

use ringmill_net::client::requests::{text, topic_name};
use ringmill_net::client::{ClientError, Topic};
use ringmill_wire::StrBytes;
use ringmill_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use ringmill_wire::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use ringmill_wire::messages::{GroupId, OffsetCommitRequest, OffsetFetchRequest};

use super::{Client, checked};

const FIRST_FETCH_VERSION_WITH_MANY_GROUPS: i16 = 8;

/// Who commits offsets.
#[derive(Clone, Debug)]
pub struct Committer {
    pub group: GroupId,
    pub member_id: StrBytes,
    pub instance_id: Option<StrBytes>,
    /// Or its member epoch.
    pub generation: i32,
}

/// Where a group is in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    pub partition: i32,
    /// -1 if it has committed none.
    pub offset: i64,
    pub metadata: StrBytes,
}

impl Position {
    pub fn at(partition: i32, offset: i64) -> Self {
        Self { partition, offset, metadata: StrBytes::new() }
    }
}

impl Committer {
    /// One that is no member of its group.
    pub fn outside(group: &str) -> Self {
        Self { group: GroupId(text(group)), member_id: StrBytes::new(), instance_id: None, generation: -1 }
    }

    pub async fn commit(&self, client: &mut Client, topic: &Topic, position: &Position) -> Result<(), ClientError> {
        let partition = OffsetCommitRequestPartition::default()
            .with_partition_index(position.partition)
            .with_committed_offset(position.offset)
            .with_committed_metadata(Some(position.metadata.clone()));
        let topic = OffsetCommitRequestTopic::default().with_name(topic_name(&topic.name));
        let request = OffsetCommitRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.member_id.clone())
            .with_group_instance_id(self.instance_id.clone())
            .with_generation_id_or_member_epoch(self.generation)
            .with_topics(vec![topic.with_partitions(vec![partition])]);
        checked(client.call_at(9, &request).await?.topics[0].partitions[0].error_code)
    }
}

/// An OffsetFetch for one partition.
#[derive(Clone, Copy, Debug)]
pub struct OffsetQuestion<'a> {
    pub group: &'a str,
    pub topic: &'a Topic,
    pub partition: i32,
    /// It needs version 7.
    pub require_stable: bool,
}

impl OffsetQuestion<'_> {
    pub async fn ask(self, client: &mut Client, version: i16) -> Result<Position, ClientError> {
        let (group, name, partition) = (GroupId(text(self.group)), topic_name(&self.topic.name), self.partition);
        let request = OffsetFetchRequest::default().with_require_stable(self.require_stable);
        let (code, offset, metadata) = if version < FIRST_FETCH_VERSION_WITH_MANY_GROUPS {
            let topic = OffsetFetchRequestTopic::default().with_name(name).with_partition_indexes(vec![partition]);
            let mut answer =
                client.call_at(version, &request.with_group_id(group).with_topics(Some(vec![topic]))).await?;
            checked(answer.error_code)?;
            let found = answer.topics[0].partitions.remove(0);
            (found.error_code, found.committed_offset, found.metadata)
        } else {
            let topic = OffsetFetchRequestTopics::default().with_name(name).with_partition_indexes(vec![partition]);
            let group = OffsetFetchRequestGroup::default().with_group_id(group).with_topics(Some(vec![topic]));
            let mut answer = client.call_at(version, &request.with_groups(vec![group])).await?.groups.remove(0);
            checked(answer.error_code)?;
            let found = answer.topics[0].partitions.remove(0);
            (found.error_code, found.committed_offset, found.metadata)
        };
        checked(code).map(|()| Position { partition, offset, metadata: metadata.unwrap_or_default() })
    }
}
