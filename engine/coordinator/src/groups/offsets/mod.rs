//! Committed offsets. They belong to a group's id, and so outlast a change of its type.

mod commit;
mod delete;
mod expiry;
mod fetch;
mod record;

use std::collections::{BTreeMap, BTreeSet};

pub(super) use self::commit::commit_response;
pub(super) use self::fetch::failed_topics;
pub(super) use self::record::{CommittedOffset, LEGACY_RECORD_TYPE, OffsetKey, RECORD_TYPE};
use super::Name;

/// A group's offsets, by topic and partition.
type GroupOffsets = BTreeMap<Name, BTreeMap<i32, CommittedOffset>>;

/// Every group's offsets. No inner collection is empty.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Offsets {
    by_group: BTreeMap<Name, GroupOffsets>,
    /// So that deleting a topic visits only the groups that read it.
    groups_by_topic: BTreeMap<Name, BTreeSet<Name>>,
}

impl Offsets {
    pub(super) fn insert(&mut self, key: OffsetKey, offset: CommittedOffset) {
        let partitions = self.by_group.entry(key.group.clone()).or_default().entry(key.topic.clone()).or_default();
        if partitions.is_empty() {
            self.groups_by_topic.entry(key.topic).or_default().insert(key.group);
        }
        partitions.insert(key.partition, offset);
    }

    pub(super) fn remove(&mut self, key: &OffsetKey) {
        let Some(topics) = self.by_group.get_mut(&key.group) else { return };
        let Some(partitions) = topics.get_mut(&key.topic) else { return };
        partitions.remove(&key.partition);
        if !partitions.is_empty() {
            return;
        }
        topics.remove(&key.topic);
        if topics.is_empty() {
            self.by_group.remove(&key.group);
        }
        let groups = self.groups_by_topic.get_mut(&key.topic).expect("a topic with offsets is indexed");
        groups.remove(&key.group);
        if groups.is_empty() {
            self.groups_by_topic.remove(&key.topic);
        }
    }

    /// The keys of the group's offsets that `select` picks, given each one's topic.
    pub(super) fn keys_in_group(
        &self,
        group: &str,
        mut select: impl FnMut(&str, &CommittedOffset) -> bool,
    ) -> Vec<OffsetKey> {
        let Some((group, topics)) = self.by_group.get_key_value(group) else { return Vec::new() };
        let mut keys = Vec::new();
        for (topic, partitions) in topics {
            let selected = partitions.iter().filter(|(_, offset)| select(topic, offset));
            keys.extend(selected.map(|(&partition, _)| OffsetKey::new(group, topic, partition)));
        }
        keys
    }

    /// The keys of the topic's offsets, in any group, that `select` picks.
    fn keys_in_topic(&self, topic: &str, select: impl Fn(&CommittedOffset) -> bool) -> Vec<OffsetKey> {
        let Some((topic, groups)) = self.groups_by_topic.get_key_value(topic) else { return Vec::new() };
        let mut keys = Vec::new();
        for group in groups {
            let selected = self.by_group[group][topic].iter().filter(|(_, offset)| select(offset));
            keys.extend(selected.map(|(&partition, _)| OffsetKey::new(group, topic, partition)));
        }
        keys
    }
}
