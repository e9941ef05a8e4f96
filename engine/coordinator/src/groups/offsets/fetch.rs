//! OffsetFetch.

use std::collections::BTreeSet;

use ringmill_wire::ErrorCode;
use ringmill_wire::messages::offset_fetch_request::OffsetFetchRequestTopics;
use ringmill_wire::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartitions, OffsetFetchResponseTopics,
};

use super::{CommittedOffset, OffsetKey};
use crate::groups::{GroupResponse, Groups, OffsetFetch, text};

impl Groups {
    /// A group or a topic that does not exist has no offsets, which is no error.
    pub(in crate::groups) fn fetch_offsets(
        &self,
        OffsetFetch { group: request, require_stable }: &OffsetFetch,
    ) -> Result<GroupResponse, ErrorCode> {
        if let Some(group) = self.groups.get(request.group_id.as_str()) {
            group.check_offset_fetch(request)?;
        }
        let stored = self.offsets.by_group.get(request.group_id.as_str());
        let id = request.group_id.as_str().into();
        let may_be_unstable = *require_stable && self.offsets.pending.keys_in_group(&id).next().is_some();
        let answer_if_stable = |topic: &str, index, committed: Option<&CommittedOffset>| {
            if may_be_unstable && self.offsets.pending.contains(&OffsetKey::new(&id, &topic.into(), index)) {
                return answer(index, None).with_error_code(ErrorCode::UnstableOffsetCommit.code());
            }
            answer(index, committed)
        };
        // Four bytes of request can ask for kilobytes of metadata, so an offset that has any is given only once.
        let mut given = BTreeSet::new();
        let topics = match &request.topics {
            Some(topics) => topics
                .iter()
                .map(|topic| {
                    let partitions = stored.and_then(|topics| topics.get(topic.name.as_str()));
                    answer_topic(topic, |index| {
                        let committed = partitions.and_then(|partitions| partitions.get(&index));
                        let has_metadata = committed.is_some_and(|committed| !committed.metadata.is_empty());
                        (!has_metadata || given.insert((topic.name.as_str(), index)))
                            .then(|| answer_if_stable(&topic.name, index, committed))
                    })
                })
                .collect(),
            None => stored
                .into_iter()
                .flatten()
                .map(|(name, partitions)| {
                    let partitions =
                        partitions.iter().map(|(&index, offset)| answer_if_stable(name, index, Some(offset)));
                    OffsetFetchResponseTopics::default()
                        .with_name(text(name).into())
                        .with_partitions(partitions.collect())
                })
                .collect(),
        };
        let group = OffsetFetchResponseGroup::default().with_group_id(request.group_id.clone());
        Ok(GroupResponse::OffsetFetch(group.with_topics(topics)))
    }
}

/// The topics asked for, with `error` on each partition.
pub(in crate::groups) fn failed_topics(
    topics: &[OffsetFetchRequestTopics],
    error: ErrorCode,
) -> Vec<OffsetFetchResponseTopics> {
    let fail = |index| Some(answer(index, None).with_error_code(error.code()));
    topics.iter().map(|topic| answer_topic(topic, fail)).collect()
}

fn answer_topic(
    topic: &OffsetFetchRequestTopics,
    answer: impl FnMut(i32) -> Option<OffsetFetchResponsePartitions>,
) -> OffsetFetchResponseTopics {
    let partitions = topic.partition_indexes.iter().copied().filter_map(answer);
    OffsetFetchResponseTopics::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
}

fn answer(index: i32, committed: Option<&CommittedOffset>) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions::default()
        .with_partition_index(index)
        .with_committed_offset(committed.map_or(-1, |committed| committed.offset))
        .with_committed_leader_epoch(committed.map_or(-1, |committed| committed.leader_epoch))
        .with_metadata(Some(committed.map(|committed| committed.metadata.clone()).unwrap_or_default()))
}
