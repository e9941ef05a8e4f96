//! Committed offsets. They belong to a group's id, and so outlast a change of its type.

mod commit;
mod delete;
mod expiry;
mod fetch;
mod pending;
mod record;
mod transaction;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use ringmill_wire::ProducerId;
use ringmill_wire::transaction::Outcome;

pub(super) use self::commit::{CommitKind, commit_response};
pub(super) use self::fetch::failed_topics;
use self::pending::PendingOffsets;
pub(super) use self::record::{CommittedOffset, LEGACY_RECORD_TYPE, OffsetKey, RECORD_TYPE};
pub use self::transaction::producer_of;
pub(super) use self::transaction::transaction_refusal;
use super::Name;

/// A group's offsets, by topic and partition.
type GroupOffsets = BTreeMap<Name, BTreeMap<i32, CommittedOffset>>;

/// Every group's offsets. No inner collection is empty.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Offsets {
    by_group: BTreeMap<Name, GroupOffsets>,
    /// So that deleting a topic visits only the groups that read it.
    groups_by_topic: BTreeMap<Name, BTreeSet<Name>>,
    pending: PendingOffsets,
}

impl Offsets {
    pub(super) fn insert(&mut self, producer: Option<ProducerId>, key: OffsetKey, offset: CommittedOffset) {
        if let Some(producer) = producer {
            return self.pending.insert(producer, key, offset);
        }
        self.pending.supersede(&key);
        self.commit(key, offset);
    }

    pub(super) fn end_transaction(&mut self, producer: ProducerId, outcome: Outcome) {
        for (key, offset) in self.pending.end(producer, outcome) {
            self.commit(key, offset);
        }
    }

    fn commit(&mut self, key: OffsetKey, offset: CommittedOffset) {
        let partitions = self.by_group.entry(key.group.clone()).or_default().entry(key.topic.clone()).or_default();
        if partitions.is_empty() {
            self.groups_by_topic.entry(key.topic).or_default().insert(key.group);
        }
        partitions.insert(key.partition, offset);
    }

    /// Pending offsets go too: compaction would drop them for this tombstone.
    pub(super) fn remove(&mut self, key: &OffsetKey) {
        self.pending.remove(key);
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

    /// The group's committed offsets in order, from a topic and a partition on.
    pub(super) fn committed_from<'a>(
        &'a self,
        group: &str,
        (first_topic, first_partition): (&'a str, i32),
    ) -> impl Iterator<Item = (&'a str, i32, i64)> {
        let range = (Bound::Included(first_topic), Bound::Unbounded);
        let topics = self.by_group.get(group).into_iter().flat_map(move |topics| topics.range::<str, _>(range));
        topics.flat_map(move |(topic, partitions)| {
            let first = if **topic == *first_topic { first_partition } else { i32::MIN };
            partitions.range(first..).map(move |(index, committed)| (&**topic, *index, committed.offset))
        })
    }

    /// Whether there is an offset, committed or pending.
    fn contains(&self, key: &OffsetKey) -> bool {
        let partitions = self.by_group.get(&key.group).and_then(|topics| topics.get(&key.topic));
        partitions.is_some_and(|partitions| partitions.contains_key(&key.partition)) || self.pending.contains(key)
    }

    /// Whether the group has any offset, committed or pending.
    fn has_any_in_group(&self, group: &Name) -> bool {
        self.by_group.contains_key(group) || self.pending.keys_in_group(group).next().is_some()
    }

    /// The keys of the group's offsets, committed or pending.
    pub(super) fn every_key_in_group(&self, group: &Name) -> BTreeSet<OffsetKey> {
        self.keys_in_group(group, |_, _| true).into_iter().chain(self.pending.keys_in_group(group).cloned()).collect()
    }

    /// The keys of the group's committed offsets that `select` picks, given each one's topic.
    fn keys_in_group(&self, group: &str, mut select: impl FnMut(&str, &CommittedOffset) -> bool) -> Vec<OffsetKey> {
        let Some((group, topics)) = self.by_group.get_key_value(group) else { return Vec::new() };
        let mut keys = Vec::new();
        for (topic, partitions) in topics {
            let selected = partitions.iter().filter(|(_, offset)| select(topic, offset));
            keys.extend(selected.map(|(&partition, _)| OffsetKey::new(group, topic, partition)));
        }
        keys
    }

    /// The keys of the topic's committed offsets, in any group, that `select` picks.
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
