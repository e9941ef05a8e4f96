//! OffsetCommit, and what TxnOffsetCommit shares with it.

use ringmill_cluster::Image;
use ringmill_wire::messages::offset_commit_request::OffsetCommitRequestPartition;
use ringmill_wire::messages::offset_commit_response::{OffsetCommitResponsePartition, OffsetCommitResponseTopic};
use ringmill_wire::messages::{OffsetCommitRequest, OffsetCommitResponse};
use ringmill_wire::{ErrorCode, ProducerId, TopicId};

use super::{CommittedOffset, OffsetKey};
use crate::Record;
use crate::groups::record::write_bytes;
use crate::groups::{Context, Groups, Name, text};

/// The retention time that asks for the broker's own.
const DEFAULT_RETENTION: i64 = -1;

/// Which API the offsets came by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::groups) enum CommitKind {
    Plain { version: i16 },
    Transactional(ProducerId),
}

impl CommitKind {
    /// A producer that does not say whose offsets it sends, as none could before KIP-447, cannot be checked.
    pub fn names_no_member(self, request: &OffsetCommitRequest) -> bool {
        self.producer().is_some() && request.member_id.is_empty() && request.group_instance_id.is_none()
    }

    fn producer(self) -> Option<ProducerId> {
        match self {
            Self::Plain { .. } => None,
            Self::Transactional(producer) => Some(producer),
        }
    }
}

impl Groups {
    pub(in crate::groups) fn commit_offsets(
        &mut self,
        context: &mut Context<'_>,
        kind: CommitKind,
        request: &OffsetCommitRequest,
    ) -> OffsetCommitResponse {
        let outcome = self.check_committer(context.image, kind, request).and_then(|()| {
            if kind.producer().is_none() {
                self.extend_classic_session(context, &request.group_id, &request.member_id);
            }
            self.store_offsets(context, kind.producer(), request)
        });
        commit_response(request, |topic, partition| {
            match (self.check_partition(context.image, topic, partition), outcome) {
                (Err(error @ ErrorCode::UnknownTopicOrPartition), _) | (_, Err(error)) | (Err(error), _) => error,
                (Ok(_), Ok(())) => ErrorCode::None,
            }
        })
    }

    fn check_committer(&self, image: &Image, kind: CommitKind, request: &OffsetCommitRequest) -> Result<(), ErrorCode> {
        match self.groups.get(request.group_id.as_str()) {
            Some(group) => group.check_offset_commit(image, kind, request),
            // A client that assigns its own partitions, or an administrator.
            None if request.generation_id_or_member_epoch < 0 => Ok(()),
            None if matches!(kind, CommitKind::Plain { version: 9.. }) => Err(ErrorCode::GroupIdNotFound),
            None => Err(ErrorCode::IllegalGeneration),
        }
    }

    fn check_partition(
        &self,
        image: &Image,
        topic: &str,
        partition: &OffsetCommitRequestPartition,
    ) -> Result<TopicId, ErrorCode> {
        let topic = image.topic(topic).filter(|topic| topic.partition(partition.partition_index).is_some());
        let topic = topic.ok_or(ErrorCode::UnknownTopicOrPartition)?;
        // Despite the setting's name, Kafka counts Java's characters.
        let length = partition.committed_metadata.as_ref().map_or(0, |metadata| metadata.encode_utf16().count());
        if length > self.config.offset_metadata_max_bytes {
            return Err(ErrorCode::OffsetMetadataTooLarge);
        }
        Ok(topic.id())
    }

    /// Writes the offsets that pass their own checks: all of them, or none.
    fn store_offsets(
        &mut self,
        context: &mut Context<'_>,
        producer: Option<ProducerId>,
        request: &OffsetCommitRequest,
    ) -> Result<(), ErrorCode> {
        let group = Name::from(request.group_id.as_str());
        let commit_unix_ms = context.now.unix_ms;
        let expiry_unix_ms = (request.retention_time_ms != DEFAULT_RETENTION)
            .then(|| commit_unix_ms.saturating_add(request.retention_time_ms).max(0));
        let mut records = Vec::new();
        let mut total_bytes = 0;
        for topic in &request.topics {
            let name = Name::from(topic.name.as_str());
            for partition in &topic.partitions {
                let Ok(topic_id) = self.check_partition(context.image, &name, partition) else { continue };
                let offset = CommittedOffset {
                    offset: partition.committed_offset,
                    leader_epoch: partition.committed_leader_epoch,
                    metadata: text(partition.committed_metadata.as_deref().unwrap_or_default()),
                    commit_unix_ms,
                    expiry_unix_ms,
                    topic_id: if expiry_unix_ms.is_some() { TopicId::ZERO } else { topic_id },
                };
                let key = OffsetKey::new(&group, &name, partition.partition_index);
                let encoded = Record { key: key.encode(), value: Some(offset.encode()) };
                total_bytes += write_bytes(&encoded);
                if total_bytes > context.max_write_bytes {
                    tracing::warn!(
                        %group,
                        limit_bytes = context.max_write_bytes,
                        "refused an offset commit that is larger than max.message.bytes of the offsets topic"
                    );
                    return Err(ErrorCode::UnknownServerError);
                }
                records.push((key, offset, encoded));
            }
        }
        for (key, offset, encoded) in records {
            context.records.push(encoded);
            self.apply_offset(producer, key, offset);
        }
        Ok(())
    }
}

/// Answers each partition of the request with the code that `outcome` gives it.
pub(in crate::groups) fn commit_response(
    request: &OffsetCommitRequest,
    outcome: impl Fn(&str, &OffsetCommitRequestPartition) -> ErrorCode,
) -> OffsetCommitResponse {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            OffsetCommitResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(outcome(&topic.name, partition).code())
        });
        OffsetCommitResponseTopic::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
    });
    OffsetCommitResponse::default().with_topics(topics.collect())
}
