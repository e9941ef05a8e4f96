//! A consumer group, and what offsets and administration ask of it.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_cluster::Image;
use ringmill_cluster::acl::Acls;
use ringmill_wire::messages::OffsetCommitRequest;
use ringmill_wire::messages::offset_fetch_request::OffsetFetchRequestGroup;
use ringmill_wire::{ErrorCode, PartitionId};

use super::Event;
use super::member::CurrentAssignment;
use super::pattern::Pattern;
use super::record::ConsumerRecord;
use super::sight::Sight;
use super::state::State;
use crate::groups::Name;
use crate::groups::offsets::CommitKind;
use crate::groups::record::GroupRecord;

/// From this version, OffsetCommit's generation is a member epoch.
const FIRST_COMMIT_VERSION_WITH_EPOCH: i16 = 9;

/// A group of the consumer protocol.
#[derive(Debug)]
pub(in crate::groups) struct ConsumerGroup {
    pub(super) id: Name,
    pub(super) state: State,
    /// The members' regular expressions, compiled. Each has a resolution in the state.
    pub(super) patterns: BTreeMap<String, Pattern>,
    /// The topics of interest that have changed since the last heartbeat. A load makes up for their loss.
    pub(super) touched_topics: BTreeSet<String>,
    /// Of the members with an expression that have been heard since the load.
    pub(super) sights: BTreeMap<String, Sight>,
    /// By expression, the ACLs as of the last heartbeat of one of its members.
    pub(super) acls: BTreeMap<String, Acls>,
}

impl ConsumerGroup {
    pub(super) fn new(id: Name) -> Self {
        Self {
            id,
            state: State::default(),
            patterns: BTreeMap::new(),
            touched_topics: BTreeSet::new(),
            sights: BTreeMap::new(),
            acls: BTreeMap::new(),
        }
    }

    /// Appends a record and applies it.
    pub(super) fn write(&mut self, event: &mut Event, record: ConsumerRecord) {
        event.context.records.push(record.encode(&self.id));
        self.state.apply(record);
    }

    pub fn is_empty(&self) -> bool {
        self.state.members.is_empty()
    }

    pub fn member_count(&self) -> usize {
        self.state.members.len()
    }

    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        self.state.topics.counts().contains_key(topic)
    }

    /// The records that delete the group, with any members that it has.
    pub fn tombstones(&self) -> Vec<GroupRecord> {
        use ConsumerRecord::*;
        let of_member =
            |id: &String| [Assignment(id.clone(), None), Target(id.clone(), None), Member(id.clone(), None)];
        let members = self.state.members.keys().flat_map(of_member);
        let regexes = self.state.resolutions.keys().map(|regex| Regex(regex.clone(), None));
        let records = members.chain(regexes).chain([TargetEpoch(None), Group(None)]);
        records.map(|record| GroupRecord::Consumer(self.id.clone(), record)).collect()
    }

    /// Starts the timers of a group that was loaded or converted, and doubts its target.
    pub(super) fn resume(&mut self, event: &mut Event) {
        self.review_target(event);
        for id in self.state.members.keys() {
            self.start_session(event, id);
            self.watch_revocation(event, id);
        }
    }

    /// An older epoch is good for the partitions that the member has held ever since: a commit may cross with the
    /// heartbeat that raises the epoch.
    pub fn check_offset_commit(
        &self,
        image: &Image,
        kind: CommitKind,
        request: &OffsetCommitRequest,
    ) -> Result<(), ErrorCode> {
        let epoch = request.generation_id_or_member_epoch;
        if (epoch < 0 && self.is_empty()) || (epoch == -1 && kind.names_no_member(request)) {
            return Ok(());
        }
        let current = self.assignment_of_member(&request.member_id)?;
        let is_classic = self.state.is_classic(&request.member_id);
        if !is_classic && matches!(kind, CommitKind::Plain { version } if version < FIRST_COMMIT_VERSION_WITH_EPOCH) {
            return Err(ErrorCode::UnsupportedVersion);
        }
        // A partition that does not exist gets an error of its own.
        let mut partitions = request.topics.iter().flat_map(|committed| {
            let topic = image.topic(&committed.name);
            committed.partitions.iter().filter_map(move |partition| {
                let index = partition.partition_index;
                topic
                    .filter(|topic| topic.partition(index).is_some())
                    .map(|topic| PartitionId { topic: topic.id(), index })
            })
        });
        let held_since_then = |partition| current.held_since(partition).is_some_and(|since| since <= epoch);
        if epoch == current.epoch || (epoch < current.epoch && partitions.all(held_since_then)) {
            return Ok(());
        }
        match kind {
            CommitKind::Plain { .. } => Err(self.wrong_epoch(&request.member_id)),
            CommitKind::Transactional(_) => Err(ErrorCode::IllegalGeneration),
        }
    }

    /// An administrator gives neither a member id nor an epoch.
    pub fn check_offset_fetch(&self, request: &OffsetFetchRequestGroup) -> Result<(), ErrorCode> {
        if request.member_id.is_none() && request.member_epoch < 0 {
            return Ok(());
        }
        let id = request.member_id.as_deref().unwrap_or_default();
        if request.member_epoch == self.assignment_of_member(id)?.epoch { Ok(()) } else { Err(self.wrong_epoch(id)) }
    }

    /// The code that the member's protocol has for it.
    fn wrong_epoch(&self, id: &str) -> ErrorCode {
        if self.state.is_classic(id) { ErrorCode::IllegalGeneration } else { ErrorCode::StaleMemberEpoch }
    }

    fn assignment_of_member(&self, id: &str) -> Result<&CurrentAssignment, ErrorCode> {
        self.state.members.get(id).map(|_| self.state.assignment(id)).ok_or(ErrorCode::UnknownMemberId)
    }
}
