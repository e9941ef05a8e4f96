//! A transactional producer sends a group's offsets.

use ringmill_net::client::Topic;
use ringmill_net::client::requests::topic_name;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::offset_fetch_request::OffsetFetchRequestTopic;
use ringmill_wire::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use ringmill_wire::messages::{AddOffsetsToTxnRequest, OffsetFetchRequest, TxnOffsetCommitRequest};

use super::group::Group;
use crate::harness::responses::{code, unless_error};
use crate::transactions::writer::{IMPLICIT, Writer, patiently};

/// The version of TxnOffsetCommit that adds the group's partition to the transaction itself.
pub const ADDING_VERSION: i16 = 5;

impl Writer {
    #[track_caller]
    pub fn add_offsets(&mut self, group: &Group) -> Result<(), ErrorCode> {
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer.id.0.into())
            .with_producer_epoch(self.producer.epoch)
            .with_group_id(group.id.clone());
        patiently(|| unless_error(self.client.call_at(3, &request).error_code, ()))
    }

    pub fn offsets_request(&self, group: &Group, topic: &Topic, offsets: &[(i32, i64)]) -> TxnOffsetCommitRequest {
        let partition = |&(index, offset): &(i32, i64)| {
            TxnOffsetCommitRequestPartition::default().with_partition_index(index).with_committed_offset(offset)
        };
        let topic = TxnOffsetCommitRequestTopic::default().with_name(topic_name(&topic.name));
        TxnOffsetCommitRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer.id.0.into())
            .with_producer_epoch(self.producer.epoch)
            .with_group_id(group.id.clone())
            .with_topics(vec![topic.with_partitions(offsets.iter().map(partition).collect())])
    }

    /// Makes an offset part of its transaction, in the way of its protocol.
    #[track_caller]
    pub fn send_offset(
        &mut self,
        group: &mut Group,
        topic: &Topic,
        partition: i32,
        offset: i64,
    ) -> Result<(), ErrorCode> {
        let version = if self.version >= IMPLICIT { ADDING_VERSION } else { 3 };
        if version < ADDING_VERSION {
            self.add_offsets(group)?;
        }
        let request = self.offsets_request(group, topic, &[(partition, offset)]);
        patiently(|| unless_error(group.send_in_transaction(version, &request)[0].code(), ()))
    }
}

impl Group {
    /// The error of each partition, in the order of their numbers.
    #[track_caller]
    pub fn send_in_transaction(&mut self, version: i16, request: &TxnOffsetCommitRequest) -> Vec<ErrorCode> {
        let response = self.client.call_at(version, request);
        let mut answers: Vec<_> = response.topics.into_iter().flat_map(|topic| topic.partitions).collect();
        answers.sort_by_key(|answer| answer.partition_index);
        answers.iter().map(|answer| code(answer.error_code)).collect()
    }

    #[track_caller]
    pub fn stable_offset(&mut self, topic: &Topic, partition: i32) -> Result<i64, ErrorCode> {
        let topic = OffsetFetchRequestTopic::default().with_name(topic_name(&topic.name));
        let request = OffsetFetchRequest::default().with_group_id(self.id.clone()).with_require_stable(true);
        let response =
            self.client.call_at(7, &request.with_topics(Some(vec![topic.with_partition_indexes(vec![partition])])));
        let answer = &unless_error(response.error_code, response.topics)?[0].partitions[0];
        unless_error(answer.error_code, answer.committed_offset)
    }
}
