//! JoinGroup.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use ringmill_wire::messages::join_group_response::JoinGroupResponseMember;
use ringmill_wire::messages::{JoinGroupRequest, JoinGroupResponse};
use ringmill_wire::{ErrorCode, StrBytes, TopicId};

use super::group::{ClassicGroup, State};
use super::members::{Member, Protocol, WaitingJoin};
use super::record::{Profile, StoredGroup, rebalance_timeout_ms};
use super::{ClassicTimer, Event};
use crate::ReplyTo;
use crate::codec::MAX_STRING_BYTES;
use crate::groups::group::Group;
use crate::groups::record::GroupRecord;
use crate::groups::timers::millis;
use crate::groups::{Caller, Context, GroupResponse, Groups, Name, text};

/// How long a new member may wait for its first generation. It cannot send heartbeats, and its client may be gone.
const NEW_MEMBER_TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// From this version, a client is given its id before it joins, so that retries do not pile up members.
const FIRST_VERSION_GIVEN_AN_ID: i16 = 4;
const FIRST_VERSION_WITH_NULL_PROTOCOL: i16 = 7;
const FIRST_VERSION_THAT_SKIPS_ASSIGNMENT: i16 = 9;

impl Groups {
    pub(in crate::groups) fn join_group(
        &mut self,
        context: &mut Context<'_>,
        reply_to: ReplyTo,
        caller: &Caller,
        request: &JoinGroupRequest,
    ) -> Result<(), ErrorCode> {
        let id = request.group_id.as_str();
        if id.is_empty() {
            return Err(ErrorCode::InvalidGroupId);
        }
        let allowed = self.config.classic_min_session_timeout..=self.config.classic_max_session_timeout;
        if request.session_timeout_ms < 0 || !allowed.contains(&millis(request.session_timeout_ms)) {
            return Err(ErrorCode::InvalidSessionTimeout);
        }
        match self.groups.get(id) {
            Some(Group::Classic(_)) => {}
            Some(Group::Consumer(group)) if !group.is_empty() => {
                let response = self.join_consumer_group(context, caller, request);
                context.replies.push((reply_to, response));
                return Ok(());
            }
            _ => self.create_classic_group(context, request)?,
        }
        let mut event = self.classic_event(context, id).expect("the group exists by now");
        event.join(WaitingJoin { reply_to, version: caller.version }, caller, request)
    }

    /// Makes a group for its first member, in place of an empty one of another type. A bad request makes none.
    fn create_classic_group(&mut self, context: &mut Context<'_>, request: &JoinGroupRequest) -> Result<(), ErrorCode> {
        let id = request.group_id.as_str();
        if !request.member_id.is_empty() {
            return Err(ErrorCode::UnknownMemberId);
        }
        if !names_a_protocol(request) {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        self.remove_group(context, id);
        let stored = StoredGroup { state_unix_ms: Some(context.now.unix_ms), ..StoredGroup::default() };
        self.write(context, GroupRecord::Classic(id.into(), Some(stored)));
        Ok(())
    }
}

impl Event<'_, '_> {
    fn join(&mut self, waiting: WaitingJoin, caller: &Caller, request: &JoinGroupRequest) -> Result<(), ErrorCode> {
        let instance_id = request.group_instance_id.as_deref();
        // A static member that has restarted knows no member id, and takes the place of its last instance.
        let replaced = instance_id
            .filter(|_| request.member_id.is_empty())
            .and_then(|instance_id| self.group.members.id_of_instance(instance_id).cloned());
        if !self.has_room_for(replaced.as_deref().unwrap_or(&request.member_id)) {
            self.evict(&request.member_id, "the group is full");
            self.refuse_join(waiting, "", ErrorCode::GroupMaxSizeReached);
            return Ok(());
        }
        if !self.group.accepts_protocols(request) {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }

        let (profile, protocols) = introduction(caller, request);
        let member = Member { waiting_join: Some(waiting), ..Member::new(profile, protocols) };
        if request.member_id.is_empty() {
            let id = new_member_id(instance_id.unwrap_or(&caller.client_id), (self.context.random)());
            if let Some(replaced) = replaced {
                return self.replace_instance(&replaced, id, member);
            } else if needs_id_first(waiting.version, request) {
                self.group.pending.insert(id.clone());
                self.set_timer(ClassicTimer::Session(id.clone()), millis(request.session_timeout_ms));
                self.refuse_join(waiting, &id, ErrorCode::MemberIdRequired);
            } else {
                self.add_member(id, &request.protocol_type, member);
            }
        } else if instance_id.is_none() && self.remove_pending(&request.member_id) {
            self.add_member(request.member_id.as_str().into(), &request.protocol_type, member);
        } else {
            let id = self.group.members.identify(&request.member_id, instance_id)?;
            self.rejoin(id, waiting, member);
        }
        Ok(())
    }

    fn has_room_for(&self, id: &str) -> bool {
        let (members, max_size) = (&self.group.members, self.config.classic_max_size);
        match self.group.state {
            State::Empty => true,
            // Only those that have rejoined count, so that a group above the limit shrinks to it.
            State::PreparingRebalance(_) => {
                members.get(id).is_some_and(|member| member.waiting_join.is_some())
                    || members.waiting_joins() < max_size
            }
            State::CompletingRebalance | State::Stable => members.get(id).is_some() || members.len() < max_size,
        }
    }

    fn add_member(&mut self, id: Name, protocol_type: &str, member: Member) {
        if self.group.members.is_empty() {
            self.group.protocol_type = protocol_type.into();
        }
        if let State::PreparingRebalance(Some(delay)) = &mut self.group.state {
            delay.has_grown = true;
        }
        self.group.members.insert(id.clone(), Member { is_new: true, ..member });
        self.group.ensure_leader();
        self.set_timer(ClassicTimer::Session(id), NEW_MEMBER_TIMEOUT);
        self.rebalance();
    }

    fn rejoin(&mut self, id: Name, waiting: WaitingJoin, joining: Member) {
        let is_unchanged = self.group.members.get(&id).is_some_and(|known| known.protocols == joining.protocols);
        let lost_its_answer = match self.group.state {
            State::CompletingRebalance => is_unchanged,
            // The leader also rejoins when its topics' partitions change, which its metadata does not show.
            State::Stable => is_unchanged && !self.group.is_leader(&id),
            State::Empty | State::PreparingRebalance(_) => false,
        };
        if lost_its_answer {
            return self.answer_join(waiting, self.group.join_response(&id));
        }

        let mut member = self.group.members.remove(&id).expect("the member was identified");
        if let Some(superseded) = member.waiting_join.replace(waiting) {
            self.refuse_join(superseded, &id, ErrorCode::RebalanceInProgress);
        }
        member.protocols = joining.protocols;
        member.profile.rebalance_timeout_ms = joining.profile.rebalance_timeout_ms;
        member.profile.session_timeout_ms = joining.profile.session_timeout_ms;
        self.group.members.insert(id, member);
        self.rebalance();
    }

    /// Puts a static member's new instance in the place of the old, which is fenced.
    fn replace_instance(&mut self, old_id: &Name, id: Name, joining: Member) -> Result<(), ErrorCode> {
        let old_leader = self.group.leader.clone();
        let old = self.group.members.remove(old_id).expect("an instance id names a member");
        self.group.members.insert(id.clone(), Member { assignment: old.assignment.clone(), ..joining });
        if self.group.is_leader(old_id) {
            self.group.leader = Some(id.clone());
        }

        // While the group is completing a rebalance, the leader is assigning to the old id, and must start again.
        let keeps_generation = self.group.state == State::Stable && self.group.elect_protocol() == self.group.protocol;
        let stored = keeps_generation.then(|| self.group.to_stored(self.context.now.unix_ms));
        if stored.as_ref().is_some_and(|stored| !self.fits(stored)) {
            self.group.members.remove(&id);
            self.group.members.insert(old_id.clone(), old);
            self.group.leader = old_leader;
            return Err(ErrorCode::UnknownServerError);
        }

        if self.group.unsynced.remove(old_id) {
            self.group.unsynced.insert(id.clone());
        }
        self.dismiss(old_id, old, ErrorCode::FencedInstanceId);
        self.extend_session(&id);
        match stored {
            Some(stored) => {
                self.write(stored);
                self.answer_in_same_generation(&id, old_leader.as_deref().unwrap_or_default());
            }
            None => self.rebalance(),
        }
        Ok(())
    }

    /// Answers a new instance such that, even as the leader, it makes no assignment: a stable group would ignore it.
    fn answer_in_same_generation(&mut self, id: &str, old_leader: &str) {
        let waiting = self.group.members.finish_join(id).expect("the new instance is joining");
        let response = self.group.join_response(id);
        let response = if waiting.version >= FIRST_VERSION_THAT_SKIPS_ASSIGNMENT {
            response.with_skip_assignment(self.group.is_leader(id))
        } else {
            response.with_leader(text(old_leader)).with_members(Vec::new())
        };
        self.answer_join(waiting, response);
    }

    pub(super) fn answer_join(&mut self, waiting: WaitingJoin, response: JoinGroupResponse) {
        self.context.replies.push((waiting.reply_to, GroupResponse::JoinGroup(response)));
    }

    pub(super) fn refuse_join(&mut self, waiting: WaitingJoin, member_id: &str, error: ErrorCode) {
        self.context.replies.push((waiting.reply_to, join_refusal(waiting.version, member_id, error)));
    }
}

impl ClassicGroup {
    /// Whether the members would still have a protocol in common.
    fn accepts_protocols(&self, request: &JoinGroupRequest) -> bool {
        if self.is_empty() {
            return names_a_protocol(request);
        }
        *self.protocol_type == *request.protocol_type.as_str()
            && request.protocols.iter().any(|protocol| self.members.all_support(&protocol.name))
    }

    pub(super) fn elect_protocol(&self) -> Option<Name> {
        self.members.elect_protocol(self.leader.as_ref()?)
    }

    /// This generation, as a member is told of it. Only the leader learns of the others.
    pub(super) fn join_response(&self, id: &str) -> JoinGroupResponse {
        let mut response = JoinGroupResponse::default()
            .with_generation_id(self.generation)
            .with_protocol_type(Some(text(&self.protocol_type)))
            .with_protocol_name(self.protocol.as_deref().map(text))
            .with_leader(text(self.leader.as_deref().unwrap_or_default()))
            .with_member_id(text(id));
        if self.is_leader(id) {
            response.members.extend(self.members.iter().map(|(id, member)| {
                JoinGroupResponseMember::default()
                    .with_member_id(text(id))
                    .with_group_instance_id(member.profile.instance_id.as_deref().map(text))
                    .with_metadata(self.metadata_of(member))
            }));
        }
        response
    }
}

pub(in crate::groups) fn join_refusal(version: i16, member_id: &str, error: ErrorCode) -> GroupResponse {
    GroupResponse::JoinGroup(
        JoinGroupResponse::default()
            .with_error_code(error.code())
            .with_member_id(text(member_id))
            .with_protocol_name((version < FIRST_VERSION_WITH_NULL_PROTOCOL).then(StrBytes::default)),
    )
}

fn names_a_protocol(request: &JoinGroupRequest) -> bool {
    !request.protocol_type.is_empty() && !request.protocols.is_empty()
}

/// Whether the client is to be given an id, and to join again with that.
pub(in crate::groups) fn needs_id_first(version: i16, request: &JoinGroupRequest) -> bool {
    request.member_id.is_empty() && request.group_instance_id.is_none() && version >= FIRST_VERSION_GIVEN_AN_ID
}

/// What a member says of itself.
pub(in crate::groups) fn introduction(caller: &Caller, request: &JoinGroupRequest) -> (Profile, Vec<Protocol>) {
    let profile = Profile {
        instance_id: request.group_instance_id.as_deref().map(Name::from),
        client_id: caller.client_id.as_str().into(),
        client_host: caller.client_host.as_str().into(),
        rebalance_timeout_ms: rebalance_timeout_ms(request.rebalance_timeout_ms, request.session_timeout_ms),
        session_timeout_ms: request.session_timeout_ms,
    };
    let mut seen = BTreeSet::new();
    let protocols = request.protocols.iter().filter(|protocol| seen.insert(protocol.name.as_str())).map(|protocol| {
        Protocol { name: protocol.name.as_str().into(), metadata: Bytes::copy_from_slice(&protocol.metadata) }
    });
    (profile, protocols.collect())
}

/// The prefix and a random UUID, as Kafka has it. A prefix too long to leave room for that is cut.
fn new_member_id(prefix: &str, random: u128) -> Name {
    let suffix = format!("-{}", TopicId::from_random(random).0.hyphenated());
    [shortened(prefix, MAX_STRING_BYTES - suffix.len()), &suffix].concat().into()
}

fn shortened(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}
