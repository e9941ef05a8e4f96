//! OffsetDelete, and the offsets of deleted topics.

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
        let partitions = self.offsets.by_group.get(&key.group).and_then(|topics| topics.get(&key.topic));
        if partitions.is_some_and(|partitions| partitions.contains_key(&key.partition)) {
            self.write(context, GroupRecord::Offset(key, None));
        }
        ErrorCode::None
    }

    /// A new topic of the same name must not be read from the old one's offsets.
    pub(in crate::groups) fn forget_deleted_topics(&mut self, context: &mut Context<'_>, topics: &[RemovedTopic]) {
        for topic in topics {
            let ids = [topic.id, TopicId::ZERO];
            for key in self.offsets.keys_in_topic(&topic.name, |offset| ids.contains(&offset.topic_id)) {
                self.write(context, GroupRecord::Offset(key, None));
            }
        }
    }

    /// Catches up with the deletions that no coordinator acted on.
    pub(super) fn forget_topics_deleted_meanwhile(&mut self, context: &mut Context<'_>) {
        let mut stale = Vec::new();
        for name in self.offsets.groups_by_topic.keys() {
            let current = context.image.topic(name).map(|topic| [topic.id(), TopicId::ZERO]);
            stale.extend(
                self.offsets.keys_in_topic(name, |offset| current.is_none_or(|ids| !ids.contains(&offset.topic_id))),
            );
        }
        for key in stale {
            self.write(context, GroupRecord::Offset(key, None));
        }
    }
}
