//! A group's members, with the counts that spare a request from visiting them all.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use ringmill_wire::ErrorCode;

use super::record::Profile;
use crate::ReplyTo;
use crate::groups::Name;
use crate::groups::timers::millis;

/// A way of assigning that a member supports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::groups) struct Protocol {
    pub name: Name,
    pub metadata: Bytes,
}

/// A JoinGroup that has not been answered.
#[derive(Clone, Copy, Debug)]
pub(super) struct WaitingJoin {
    pub reply_to: ReplyTo,
    pub version: i16,
}

#[derive(Debug)]
pub(super) struct Member {
    pub profile: Profile,
    /// The preferred one first, and no name twice.
    pub protocols: Vec<Protocol>,
    pub assignment: Bytes,
    pub waiting_join: Option<WaitingJoin>,
    pub waiting_sync: Option<ReplyTo>,
    /// It has yet to be part of a generation.
    pub is_new: bool,
}

impl Member {
    pub fn new(profile: Profile, protocols: Vec<Protocol>) -> Self {
        Self { profile, protocols, assignment: Bytes::new(), waiting_join: None, waiting_sync: None, is_new: false }
    }

    pub fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        self.protocols.iter().find(|own| *own.name == *protocol).map(|own| &own.metadata)
    }
}

/// The members, by id. To change one in a way that the counts see, take it out and put it back.
#[derive(Debug, Default)]
pub(super) struct Members {
    by_id: BTreeMap<Name, Member>,
    id_by_instance: BTreeMap<Name, Name>,
    /// How many members support each protocol.
    support: BTreeMap<Name, usize>,
    waiting_joins: usize,
}

impl Members {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn get(&self, id: &str) -> Option<&Member> {
        self.by_id.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Member)> {
        self.by_id.iter()
    }

    pub fn ids(&self, select: impl Fn(&Member) -> bool) -> Vec<Name> {
        self.iter().filter(|(_, member)| select(member)).map(|(id, _)| id.clone()).collect()
    }

    pub fn id_of_instance(&self, instance_id: &str) -> Option<&Name> {
        self.id_by_instance.get(instance_id)
    }

    /// Checks that a request is from a member, and not from one that a newer instance has replaced.
    pub fn identify(&self, id: &str, instance_id: Option<&str>) -> Result<Name, ErrorCode> {
        if let Some(instance_id) = instance_id
            && **self.id_of_instance(instance_id).ok_or(ErrorCode::UnknownMemberId)? != *id
        {
            return Err(ErrorCode::FencedInstanceId);
        }
        self.by_id.get_key_value(id).map(|(id, _)| id.clone()).ok_or(ErrorCode::UnknownMemberId)
    }

    pub fn insert(&mut self, id: Name, member: Member) {
        self.remove(&id);
        if let Some(instance_id) = &member.profile.instance_id {
            self.id_by_instance.insert(instance_id.clone(), id.clone());
        }
        for protocol in &member.protocols {
            *self.support.entry(protocol.name.clone()).or_default() += 1;
        }
        self.waiting_joins += usize::from(member.waiting_join.is_some());
        self.by_id.insert(id, member);
    }

    pub fn remove(&mut self, id: &str) -> Option<Member> {
        let member = self.by_id.remove(id)?;
        if let Some(instance_id) = &member.profile.instance_id {
            self.id_by_instance.remove(instance_id);
        }
        for protocol in &member.protocols {
            let count = self.support.get_mut(&protocol.name).expect("a member's protocols are counted");
            *count -= 1;
            if *count == 0 {
                self.support.remove(&protocol.name);
            }
        }
        self.waiting_joins -= usize::from(member.waiting_join.is_some());
        Some(member)
    }

    /// How many members wait for the answer to a JoinGroup.
    pub fn waiting_joins(&self) -> usize {
        self.waiting_joins
    }

    /// Takes the member's JoinGroup, to answer it with a generation.
    pub fn finish_join(&mut self, id: &str) -> Option<WaitingJoin> {
        let member = self.by_id.get_mut(id)?;
        member.is_new = false;
        member.waiting_join.take().inspect(|_| self.waiting_joins -= 1)
    }

    /// Changes which SyncGroup the member waits on, and returns the one before.
    pub fn replace_waiting_sync(&mut self, id: &str, waiting: Option<ReplyTo>) -> Option<ReplyTo> {
        std::mem::replace(&mut self.by_id.get_mut(id)?.waiting_sync, waiting)
    }

    /// The longest that any member asked for.
    pub fn rebalance_timeout(&self) -> Duration {
        millis(self.by_id.values().map(|member| member.profile.rebalance_timeout_ms).max().unwrap_or(0))
    }

    pub fn all_support(&self, protocol: &str) -> bool {
        self.support.get(protocol).copied().unwrap_or(0) == self.len()
    }

    /// Each member votes for its favourite of the protocols that all support. The leader's order breaks a tie.
    pub fn elect_protocol(&self, leader: &str) -> Option<Name> {
        let mut votes = BTreeMap::<&str, usize>::new();
        for member in self.by_id.values() {
            let favourite = member.protocols.iter().find(|protocol| self.all_support(&protocol.name))?;
            *votes.entry(&favourite.name).or_default() += 1;
        }
        let winner = self.get(leader)?.protocols.iter().rev().max_by_key(|protocol| votes.get(&*protocol.name))?;
        Some(winner.name.clone())
    }
}
