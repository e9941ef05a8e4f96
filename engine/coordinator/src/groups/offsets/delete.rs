//! OffsetDelete, and the offsets of deleted topics.

use std::collections::BTreeSet;

use ringmill_cluster::RemovedTopic;
use ringmill_wire::messages::offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic};
use ringmill_wire::messages::{OffsetDeleteRequest, OffsetDeleteResponse};
use ringmill_wire::{ErrorCode, TopicId};

use super::OffsetKey;
use crate::groups::record::GroupRecord;
use crate::groups::{Context, GroupResponse, Groups, Name};

impl Groups {
    pub(in crate::groups) fn delete_offsets(
        &mut self,
        context: &mut Context<'_>,
        request: &OffsetDeleteRequest,
    ) -> Result<GroupResponse, ErrorCode> {
        if request.group_id.is_empty() {
            return Err(ErrorCode::InvalidGroupId);
        }
        let id = Name::from(request.group_id.as_str());
        self.groups.get(&id).ok_or(ErrorCode::GroupIdNotFound)?.check_offset_delete()?;

        let topics = request.topics.iter().map(|topic| {
            let name = Name::from(topic.name.as_str());
            let partitions = topic.partitions.iter().map(|partition| {
                let outcome = self.delete_offset(context, OffsetKey::new(&id, &name, partition.partition_index));
                OffsetDeleteResponsePartition::default()
                    .with_partition_index(partition.partition_index)
                    .with_error_code(outcome.code())
            });
            OffsetDeleteResponseTopic::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
        });
        Ok(GroupResponse::OffsetDelete(OffsetDeleteResponse::default().with_topics(topics.collect())))
    }

    fn delete_offset(&mut self, context: &mut Context<'_>, key: OffsetKey) -> ErrorCode {
        if context.image.topic(&key.topic).and_then(|topic| topic.partition(key.partition)).is_none() {
            return ErrorCode::UnknownTopicOrPartition;
        }
        if self.groups[&key.group].is_subscribed_to(&key.topic) {
            return ErrorCode::GroupSubscribedToTopic;
        }
        if self.offsets.contains(&key) {
            self.write(context, GroupRecord::Offset(key, None));
        }
        ErrorCode::None
    }

    /// A new topic of the same name must not be read from the old one's offsets.
    pub(in crate::groups) fn forget_deleted_topics(&mut self, context: &mut Context<'_>, topics: &[RemovedTopic]) {
        if topics.is_empty() {
            return;
        }
        let removed: BTreeSet<_> = topics.iter().map(|topic| (topic.name.as_str(), topic.id)).collect();
        let names: BTreeSet<_> = removed.iter().map(|(name, _)| *name).collect();
        self.forget_offsets(context, names.iter().copied(), |name, id| {
            removed.contains(&(name, id)) || (id == TopicId::ZERO && names.contains(name))
        });
    }

    /// Catches up with the deletions that no coordinator acted on.
    pub(super) fn forget_topics_deleted_meanwhile(&mut self, context: &mut Context<'_>) {
        let (image, names) = (context.image, Vec::from_iter(self.offsets.groups_by_topic.keys().cloned()));
        self.forget_offsets(context, names.iter().map(|name| &**name), |name, id| {
            image.topic(name).is_none_or(|topic| id != topic.id() && id != TopicId::ZERO)
        });
    }

    /// Deletes the offsets whose topic `is_gone`, among the pending and those committed for the named topics.
    fn forget_offsets<'a>(
        &mut self,
        context: &mut Context<'_>,
        names: impl Iterator<Item = &'a str>,
        is_gone: impl Fn(&str, TopicId) -> bool,
    ) {
        let committed =
            names.flat_map(|name| self.offsets.keys_in_topic(name, |offset| is_gone(name, offset.topic_id)));
        let pending = self.offsets.pending.iter().filter(|(key, offset)| is_gone(&key.topic, offset.topic_id));
        let stale: BTreeSet<_> = committed.chain(pending.map(|(key, _)| key.clone())).collect();
        for key in stale {
            self.write(context, GroupRecord::Offset(key, None));
        }
    }
}
