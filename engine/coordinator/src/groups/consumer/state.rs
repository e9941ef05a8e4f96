//! What a group's records say. [`State::apply`] is the one place where that changes, live or on replay.
//!
//! Each kind of record has a table of its own, and the indexes count. So the result depends only on the last record of
//! each key, and not on their order, which compaction does not keep between keys.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_wire::PartitionId;

use super::member::{CurrentAssignment, Member};
use super::record::{ConsumerRecord, GroupEpoch, Resolution, TargetEpoch};
use crate::groups::Name;

/// The stored part of a group.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct State {
    pub group: GroupEpoch,
    pub target: TargetEpoch,
    pub members: BTreeMap<String, Member>,
    pub targets: BTreeMap<String, BTreeSet<PartitionId>>,
    pub assignments: BTreeMap<String, CurrentAssignment>,
    pub resolutions: BTreeMap<String, Resolution>,

    /// Member ids by instance id.
    pub instances: BTreeMap<String, String>,
    /// The topics that members name, or that a regular expression has matched.
    pub topics: Tally<String>,
    pub regexes: Tally<String>,
    pub assignors: Tally<String>,
    pub held: Tally<PartitionId>,
    pub classic_members: usize,
    /// The ways of assigning that classic members support.
    pub classic_protocols: Tally<Name>,
}

impl State {
    pub fn apply(&mut self, record: ConsumerRecord) {
        match record {
            ConsumerRecord::Group(epoch) => self.group = epoch.unwrap_or_default(),
            ConsumerRecord::TargetEpoch(epoch) => self.target = epoch.unwrap_or_default(),
            ConsumerRecord::Member(id, member) => self.set_member(id, member),
            ConsumerRecord::Target(id, target) => {
                set(&mut self.targets, id, target);
            }
            ConsumerRecord::Assignment(id, assignment) => {
                self.held.add(assignment.iter().flat_map(CurrentAssignment::held));
                let old = set(&mut self.assignments, id, assignment);
                self.held.remove(old.iter().flat_map(CurrentAssignment::held));
            }
            ConsumerRecord::Regex(regex, resolution) => {
                self.topics.add(resolution.iter().flat_map(|new| new.topics.iter().cloned()));
                let old = set(&mut self.resolutions, regex, resolution);
                self.topics.remove(old.into_iter().flat_map(|old| old.topics));
            }
        }
    }

    fn set_member(&mut self, id: String, member: Option<Member>) {
        if let Some(old) = self.members.remove(&id) {
            if let Some(instance) = old.instance_id.filter(|instance| self.instances.get(instance) == Some(&id)) {
                self.instances.remove(&instance);
            }
            self.topics.remove(old.topics);
            self.regexes.remove(Some(old.regex).filter(|regex| !regex.is_empty()));
            self.assignors.remove(old.assignor);
            self.classic_members -= usize::from(old.classic.is_some());
            self.classic_protocols.remove(old.classic.into_iter().flat_map(|terms| terms.protocols).map(|it| it.name));
        }
        if let Some(new) = member {
            self.instances.extend(new.instance_id.clone().map(|instance| (instance, id.clone())));
            self.topics.add(new.topics.iter().cloned());
            self.regexes.add(Some(new.regex.clone()).filter(|regex| !regex.is_empty()));
            self.assignors.add(new.assignor.clone());
            self.classic_members += usize::from(new.classic.is_some());
            self.classic_protocols.add(new.classic.iter().flat_map(|terms| &terms.protocols).map(|it| it.name.clone()));
            self.members.insert(id, new);
        }
    }

    /// A member that has none stored is at the epoch of joining, and holds nothing.
    pub fn assignment(&self, id: &str) -> &CurrentAssignment {
        static NONE: CurrentAssignment = CurrentAssignment::NONE;
        self.assignments.get(id).unwrap_or(&NONE)
    }

    pub fn target_of(&self, id: &str) -> &BTreeSet<PartitionId> {
        static NONE: BTreeSet<PartitionId> = BTreeSet::new();
        self.targets.get(id).unwrap_or(&NONE)
    }

    pub fn is_classic(&self, id: &str) -> bool {
        self.members.get(id).is_some_and(|member| member.classic.is_some())
    }

    pub fn subscribes(&self, member: &Member, topic: &str) -> bool {
        member.topics.contains(topic)
            || self.resolutions.get(&member.regex).is_some_and(|resolution| resolution.topics.contains(topic))
    }
}

fn set<Value>(table: &mut BTreeMap<String, Value>, key: String, value: Option<Value>) -> Option<Value> {
    match value {
        Some(value) => table.insert(key, value),
        None => table.remove(&key),
    }
}

/// How often each thing occurs. What does not occur has no entry.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Tally<Key>(BTreeMap<Key, usize>);

impl<Key> Default for Tally<Key> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Key: Ord> Tally<Key> {
    pub fn counts(&self) -> &BTreeMap<Key, usize> {
        &self.0
    }

    fn add(&mut self, keys: impl IntoIterator<Item = Key>) {
        for key in keys {
            *self.0.entry(key).or_default() += 1;
        }
    }

    fn remove(&mut self, keys: impl IntoIterator<Item = Key>) {
        for key in keys {
            let count = self.0.get_mut(&key).expect("only what was added is removed");
            *count -= 1;
            if *count == 0 {
                self.0.remove(&key);
            }
        }
    }
}
