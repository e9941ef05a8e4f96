//! A classic group's state, and what can be told from it.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use ringmill_wire::messages::OffsetCommitRequest;
use ringmill_wire::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use ringmill_wire::{ErrorCode, StrBytes};

use super::members::{Member, Members, Protocol};
use super::record::{StoredGroup, StoredMember};
use crate::groups::embedded::{CONSUMER_PROTOCOL_TYPE, subscribed_topics};
use crate::groups::group::RetentionStart;
use crate::groups::offsets::CommitKind;
use crate::groups::{Name, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Empty,
    /// Members are joining. A group that was empty has a delay.
    PreparingRebalance(Option<InitialDelay>),
    /// The leader is making the assignment.
    CompletingRebalance,
    Stable,
}

/// The wait for more members, which lets an application that starts many at once rebalance only once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct InitialDelay {
    /// By how much the wait may yet be extended.
    pub remaining: Duration,
    /// A member has come since the wait began or was last extended.
    pub has_grown: bool,
}

#[derive(Debug)]
pub(in crate::groups) struct ClassicGroup {
    pub(super) id: Name,
    pub(super) state: State,
    /// When it last came to `Empty` or `Stable`.
    pub(super) state_unix_ms: Option<i64>,
    /// Empty until a member has joined.
    pub(super) protocol_type: Name,
    pub(super) generation: i32,
    pub(super) protocol: Option<Name>,
    pub(super) leader: Option<Name>,
    pub(super) members: Members,
    /// The ids that were given out with `MEMBER_ID_REQUIRED`, and have not been joined with.
    pub(super) pending: BTreeSet<Name>,
    /// The members that have not asked for this generation's assignment.
    pub(super) unsynced: BTreeSet<Name>,
    /// Its last record has members and no leader, so the assignment there may leave partitions out.
    pub(super) owes_rebalance: bool,
    /// As of this generation. `None` if the members' metadata does not tell.
    subscribed_topics: Option<BTreeSet<Name>>,
}

impl ClassicGroup {
    pub fn new(id: Name) -> Self {
        Self {
            id,
            state: State::Empty,
            state_unix_ms: None,
            protocol_type: Name::default(),
            generation: 0,
            protocol: None,
            leader: None,
            members: Members::default(),
            pending: BTreeSet::new(),
            unsynced: BTreeSet::new(),
            owes_rebalance: false,
            subscribed_topics: None,
        }
    }

    /// Becomes what the record says. A member that is here already keeps what no record holds: its waiting requests,
    /// and the protocols that were not chosen.
    pub fn apply(&mut self, stored: StoredGroup) {
        let protocol = stored.protocol.clone().unwrap_or_default();
        let mut before = std::mem::take(&mut self.members);
        for StoredMember { id, profile, subscription, assignment } in stored.members {
            let member = match before.remove(&id).filter(|known| known.metadata(&protocol) == Some(&subscription)) {
                Some(known) => Member { profile, ..known },
                None => Member::new(profile, vec![Protocol { name: protocol.clone(), metadata: subscription }]),
            };
            self.members.insert(id, Member { assignment, ..member });
        }
        self.state = if self.members.is_empty() { State::Empty } else { State::Stable };
        self.state_unix_ms = stored.state_unix_ms;
        self.protocol_type = stored.protocol_type;
        self.generation = stored.generation;
        self.protocol = stored.protocol;
        self.owes_rebalance = stored.leader.is_none() && !self.members.is_empty();
        self.leader = stored.leader;
        self.ensure_leader();
        self.read_subscriptions();
    }

    /// The record of this generation, as of `unix_ms`.
    pub(super) fn to_stored(&self, unix_ms: i64) -> StoredGroup {
        let members = self.members.iter().map(|(id, member)| StoredMember {
            id: id.clone(),
            profile: member.profile.clone(),
            subscription: self.metadata_of(member),
            assignment: member.assignment.clone(),
        });
        StoredGroup {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            state_unix_ms: Some(unix_ms),
            members: members.collect(),
        }
    }

    /// Keeps the leader a member, for as long as there is one.
    pub(super) fn ensure_leader(&mut self) {
        if self.leader.as_ref().is_none_or(|leader| self.members.get(leader).is_none()) {
            self.leader = self.members.iter().next().map(|(id, _)| id.clone());
        }
    }

    pub(super) fn is_leader(&self, id: &str) -> bool {
        self.leader.as_deref() == Some(id)
    }

    /// The member's metadata for the group's protocol.
    pub(super) fn metadata_of(&self, member: &Member) -> Bytes {
        self.protocol.as_ref().and_then(|protocol| member.metadata(protocol)).cloned().unwrap_or_default()
    }

    pub(super) fn read_subscriptions(&mut self) {
        let protocol = self.protocol.as_deref().unwrap_or_default();
        let subscriptions =
            self.members.iter().filter_map(|(_, member)| member.metadata(protocol)).map(|metadata| &metadata[..]);
        self.subscribed_topics = if self.has_consumers() { subscribed_topics(subscriptions) } else { None };
    }

    fn has_consumers(&self) -> bool {
        *self.protocol_type == *CONSUMER_PROTOCOL_TYPE
    }

    /// Checks that a request is from a member of this generation, and returns its id.
    pub(super) fn identify(&self, id: &str, instance_id: Option<&str>, generation: i32) -> Result<Name, ErrorCode> {
        let id = self.members.identify(id, instance_id)?;
        if generation == self.generation { Ok(id) } else { Err(ErrorCode::IllegalGeneration) }
    }

    pub fn id(&self) -> &Name {
        &self.id
    }

    pub fn protocol_type(&self) -> &str {
        &self.protocol_type
    }

    pub fn is_empty(&self) -> bool {
        self.state == State::Empty
    }

    pub fn state_name(&self) -> &'static str {
        match self.state {
            State::Empty => "Empty",
            State::PreparingRebalance(_) => "PreparingRebalance",
            State::CompletingRebalance => "CompletingRebalance",
            State::Stable => "Stable",
        }
    }

    /// Consumers whose subscriptions cannot be read may be reading anything.
    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        self.subscribed_topics.as_ref().map_or(self.has_consumers(), |topics| topics.contains(topic))
    }

    pub fn retention_start(&self) -> RetentionStart {
        match self.state {
            _ if self.protocol_type.is_empty() => RetentionStart::Commit,
            State::Empty => self.state_unix_ms.map_or(RetentionStart::Commit, RetentionStart::Emptied),
            State::Stable if self.subscribed_topics.is_some() => RetentionStart::Commit,
            _ => RetentionStart::NotYet,
        }
    }

    pub fn check_offset_commit(&self, kind: CommitKind, request: &OffsetCommitRequest) -> Result<(), ErrorCode> {
        let generation = request.generation_id_or_member_epoch;
        if generation < 0 && (self.is_empty() || kind.names_no_member(request)) {
            return Ok(());
        }
        self.identify(&request.member_id, request.group_instance_id.as_deref(), generation)?;
        // A member commits before it rejoins. Once it has the next generation, it must wait for its assignment.
        match (self.state, kind) {
            (State::CompletingRebalance, CommitKind::Plain { .. }) => Err(ErrorCode::RebalanceInProgress),
            _ => Ok(()),
        }
    }

    pub fn check_offset_delete(&self) -> Result<(), ErrorCode> {
        if self.is_empty() || self.has_consumers() { Ok(()) } else { Err(ErrorCode::NonEmptyGroup) }
    }

    /// The protocol and its metadata are shown only while they hold. The assignments are the last that were made.
    pub fn describe(&self) -> DescribedGroup {
        let protocol = self.protocol.as_deref().filter(|_| self.state == State::Stable);
        let members = self.members.iter().map(|(id, member)| {
            let described = DescribedGroupMember::default()
                .with_member_id(text(id))
                .with_group_instance_id(member.profile.instance_id.as_deref().map(text))
                .with_client_id(text(&member.profile.client_id))
                .with_client_host(text(&member.profile.client_host))
                .with_member_assignment(member.assignment.clone());
            if protocol.is_some() { described.with_member_metadata(self.metadata_of(member)) } else { described }
        });
        DescribedGroup::default()
            .with_group_id(text(&self.id).into())
            .with_group_state(StrBytes::from_static_str(self.state_name()))
            .with_protocol_type(text(&self.protocol_type))
            .with_protocol_data(text(protocol.unwrap_or_default()))
            .with_members(members.collect())
    }
}
