//! TxnOffsetCommit, and the marker that ends its transaction. The caller has checked the producer.

use ringmill_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use ringmill_wire::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use ringmill_wire::messages::{
    OffsetCommitRequest, OffsetCommitResponse, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};
use ringmill_wire::transaction::{Marker, Producer};
use ringmill_wire::{ErrorCode, ProducerId};

use super::commit::{CommitKind, commit_response};
use crate::groups::{Context, GroupResponse, Groups};

/// Clients of earlier versions take `COORDINATOR_LOAD_IN_PROGRESS` for a fatal error.
const FIRST_VERSION_THAT_AWAITS_A_LOAD: i16 = 2;

impl Groups {
    pub(in crate::groups) fn commit_offsets_in_transaction(
        &mut self,
        context: &mut Context<'_>,
        request: &TxnOffsetCommitRequest,
    ) -> GroupResponse {
        let kind = CommitKind::Transactional(producer_of(request).id);
        in_transaction(self.commit_offsets(context, kind, &without_producer(request)))
    }

    pub(in crate::groups) fn end_transaction(&mut self, marker: &Marker) -> GroupResponse {
        self.offsets.end_transaction(marker.producer.id, marker.outcome);
        GroupResponse::EndTransaction(ErrorCode::None)
    }
}

/// Who sends these offsets.
pub fn producer_of(request: &TxnOffsetCommitRequest) -> Producer {
    Producer { id: ProducerId(request.producer_id.0), epoch: request.producer_epoch }
}

pub(in crate::groups) fn transaction_refusal(
    request: &TxnOffsetCommitRequest,
    version: i16,
    error: ErrorCode,
) -> GroupResponse {
    let is_misread = error == ErrorCode::CoordinatorLoadInProgress && version < FIRST_VERSION_THAT_AWAITS_A_LOAD;
    let error = if is_misread { ErrorCode::CoordinatorNotAvailable } else { error };
    in_transaction(commit_response(&without_producer(request), |_, _| error))
}

fn without_producer(request: &TxnOffsetCommitRequest) -> OffsetCommitRequest {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            OffsetCommitRequestPartition::default()
                .with_partition_index(partition.partition_index)
                .with_committed_offset(partition.committed_offset)
                .with_committed_leader_epoch(partition.committed_leader_epoch)
                .with_committed_metadata(partition.committed_metadata.clone())
        });
        OffsetCommitRequestTopic::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
    });
    OffsetCommitRequest::default()
        .with_group_id(request.group_id.clone())
        .with_member_id(request.member_id.clone())
        .with_group_instance_id(request.group_instance_id.clone())
        .with_generation_id_or_member_epoch(request.generation_id)
        .with_topics(topics.collect())
}

fn in_transaction(response: OffsetCommitResponse) -> GroupResponse {
    let topics = response.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            TxnOffsetCommitResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(partition.error_code)
        });
        TxnOffsetCommitResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    GroupResponse::TxnOffsetCommit(TxnOffsetCommitResponse::default().with_topics(topics.collect()))
}
