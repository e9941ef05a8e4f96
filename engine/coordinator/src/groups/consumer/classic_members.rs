//! Members of the classic protocol in a consumer group.
//!
//! | Request | Its part |
//! |---|---|
//! | JoinGroup | Takes the member a step towards its target, at once. The generation is its epoch, and nobody leads |
//! | SyncGroup | Gives it the partitions of that step |
//! | Heartbeat | Has it join again whenever there is a step to take |

use bytes::Bytes;
use ringmill_cluster::Image;
use ringmill_wire::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, SyncGroupRequest, SyncGroupResponse,
};
use ringmill_wire::{ErrorCode, TopicId};

use super::heartbeat::Admitted;
use super::member::{ClassicTerms, Member, MemberState};
use super::record::ConsumerRecord;
use super::sight::Sight;
use super::{ConsumerGroup, Event, Timeout};
use crate::groups::classic::{introduction, join_refusal, needs_id_first};
use crate::groups::embedded::{CONSUMER_PROTOCOL_TYPE, Subscription, encode_assignment};
use crate::groups::timers::millis;
use crate::groups::{Caller, Context, GroupResponse, Groups, text};

impl Groups {
    /// There must be a consumer group of the request's id.
    pub(in crate::groups) fn join_consumer_group(
        &mut self,
        context: &mut Context<'_>,
        caller: &Caller,
        request: &JoinGroupRequest,
    ) -> GroupResponse {
        let (group, mut event) = self.consumer_event(context, &request.group_id).expect("the caller has found it");
        let id = match request.member_id.as_str() {
            "" => TopicId::from_random((event.context.random)()).to_string(),
            id => id.to_owned(),
        };
        let admitted = match group.admit_classic(&event, &id, caller, request) {
            Ok(admitted) => admitted,
            Err(error @ ErrorCode::MemberIdRequired) => return join_refusal(caller.version, &id, error),
            Err(error) => return join_refusal(caller.version, "", error),
        };
        let predecessor = group.state.members.get(admitted.replaces.as_ref().unwrap_or(&id));
        let may_downgrade = predecessor.is_some_and(|member| member.classic.is_none());
        group.step(&mut event, admitted);
        event.cancel_timeout(&id, Timeout::Join);
        event.set_timeout(&id, Timeout::Sync, millis(group.state.members[&id].rebalance_timeout_ms));

        let generation = group.state.assignment(&id).epoch;
        if may_downgrade {
            self.downgrade_if_due(context, &request.group_id);
        }
        let protocol = request.protocols.first().map(|protocol| protocol.name.as_str());
        let response = JoinGroupResponse::default()
            .with_member_id(text(&id))
            .with_generation_id(generation)
            .with_protocol_type(Some(text(CONSUMER_PROTOCOL_TYPE)))
            .with_protocol_name(protocol.map(text));
        GroupResponse::JoinGroup(response)
    }

    pub(in crate::groups) fn sync_in_consumer_group(
        &mut self,
        context: &mut Context<'_>,
        request: &SyncGroupRequest,
    ) -> Result<SyncGroupResponse, ErrorCode> {
        let (group, mut event) = self.consumer_event(context, &request.group_id).ok_or(ErrorCode::UnknownMemberId)?;
        let id = request.member_id.as_str();
        let terms = group.identify_classic(id, request.group_instance_id.as_deref(), request.generation_id)?;
        // One that joined before the group changed protocol names the classic group's choice.
        let is_offered = |name: &str| terms.protocols.iter().any(|protocol| *protocol.name == *name);
        if request.protocol_type.as_deref().is_some_and(|given| given != CONSUMER_PROTOCOL_TYPE)
            || !request.protocol_name.as_deref().is_none_or(is_offered)
        {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        // One that has partitions to give up must first learn which.
        let current = group.state.assignment(id);
        if current.epoch != group.state.target.epoch && current.state != MemberState::UnrevokedPartitions {
            return Err(group.call_to_rejoin(&mut event, id));
        }
        event.cancel_timeout(id, Timeout::Sync);
        group.start_session(&mut event, id);
        Ok(SyncGroupResponse::default()
            .with_protocol_type(request.protocol_type.as_deref().map(text))
            .with_protocol_name(request.protocol_name.as_deref().map(text))
            .with_assignment(group.classic_assignment(id, terms, event.context.image)))
    }

    pub(in crate::groups) fn heartbeat_in_consumer_group(
        &mut self,
        context: &mut Context<'_>,
        request: &HeartbeatRequest,
    ) -> Result<(), ErrorCode> {
        let (group, mut event) = self.consumer_event(context, &request.group_id).ok_or(ErrorCode::UnknownMemberId)?;
        let id = request.member_id.as_str();
        group.identify_classic(id, request.group_instance_id.as_deref(), request.generation_id)?;
        group.start_session(&mut event, id);
        // There may be no member of the other protocol to see to this.
        if group.refresh_topics(&mut event) {
            group.bump_epoch(&mut event);
        }
        group.update_target(&mut event);
        if group.has_step_for(id) { Err(group.call_to_rejoin(&mut event, id)) } else { Ok(()) }
    }
}

impl ConsumerGroup {
    /// Any id that a new dynamic member brings is taken, so those that are given out need not be remembered.
    fn admit_classic(
        &self,
        event: &Event,
        id: &str,
        caller: &Caller,
        request: &JoinGroupRequest,
    ) -> Result<Admitted, ErrorCode> {
        let (state, instance) = (&self.state, request.group_instance_id.as_deref());
        if !event.config.may_upgrade && !event.config.may_downgrade {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        let holder = instance.and_then(|instance| state.instances.get(instance));
        self.check_room(event, holder.map_or(id, String::as_str)).map_err(|error| error.code)?;
        // The classic members keep a protocol in common, for when the group turns classic.
        let support = |name: &str| state.classic_protocols.counts().get(name).copied().unwrap_or(0);
        if request.protocol_type.as_str() != CONSUMER_PROTOCOL_TYPE
            || !request.protocols.iter().any(|protocol| support(&protocol.name) == state.classic_members)
        {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        if needs_id_first(caller.version, request) {
            return Err(ErrorCode::MemberIdRequired);
        }
        if instance.is_some() && !request.member_id.is_empty() {
            self.identify(id, instance).map_err(|error| error.code)?;
        }

        let replaces = holder.filter(|_| request.member_id.is_empty()).cloned();
        let (profile, protocols) = introduction(caller, request);
        let mut subscription = Subscription::decode(&protocols[0].metadata, event.context.image).map_err(|error| {
            tracing::debug!(group = %self.id, "refused a member whose subscription cannot be read: {error}");
            ErrorCode::UnknownServerError
        })?;
        // An assignment would tell it that a topic exists. Once it may describe that, it finds it, and joins again.
        subscription.topics.retain(|topic| caller.sight.includes(event.context.image, topic));
        let old = state.members.get(replaces.as_deref().unwrap_or(id));
        // It was removed, and does not know. Let in, it would commit its old positions as it gave the partitions up.
        if old.is_none() && !request.member_id.is_empty() && !subscription.owned.is_empty() {
            return Err(ErrorCode::UnknownMemberId);
        }
        let mut member = Member::of_classic(profile, protocols, &subscription);
        if let Some(old) = old {
            member.instance_id = member.instance_id.or_else(|| old.instance_id.clone());
            member.rack_id = member.rack_id.or_else(|| old.rack_id.clone());
            member.assignor.clone_from(&old.assignor);
        }
        let record = ConsumerRecord::Member(id.to_owned(), Some(member.clone()));
        self.check_size(event, &record).map_err(|error| error.code)?;
        let (update, owned) = ((old != Some(&member)).then_some(member), Some(subscription.owned));
        Ok(Admitted {
            id: id.to_owned(),
            update,
            replaces,
            pattern: None,
            sight: Sight::Unlimited,
            owned,
            is_full: true,
        })
    }

    fn identify_classic(&self, id: &str, instance: Option<&str>, generation: i32) -> Result<&ClassicTerms, ErrorCode> {
        self.identify(id, instance).map_err(|error| error.code)?;
        let terms = self.state.members[id].classic.as_ref().ok_or(ErrorCode::UnknownMemberId)?;
        if generation == self.state.assignment(id).epoch { Ok(terms) } else { Err(ErrorCode::IllegalGeneration) }
    }

    /// A member that waits for partitions is left in peace until all of them are free.
    fn has_step_for(&self, id: &str) -> bool {
        let (state, current) = (&self.state, self.state.assignment(id));
        let is_within_reach =
            |partition| current.assigned.contains_key(partition) || !state.held.counts().contains_key(partition);
        current.epoch != state.target.epoch
            || match current.state {
                MemberState::Stable => false,
                MemberState::UnrevokedPartitions => true,
                MemberState::UnreleasedPartitions => state.target_of(id).iter().all(is_within_reach),
            }
    }

    /// The member's time runs from when it was first told.
    fn call_to_rejoin(&self, event: &mut Event, id: &str) -> ErrorCode {
        if !event.timers.is_set(&event.timer(id, Timeout::Join)) {
            event.set_timeout(id, Timeout::Join, millis(self.state.members[id].rebalance_timeout_ms));
        }
        ErrorCode::RebalanceInProgress
    }

    pub(super) fn classic_assignment(&self, id: &str, terms: &ClassicTerms, image: &Image) -> Bytes {
        encode_assignment(&terms.protocols[0].metadata, self.state.assignment(id).assigned.keys().copied(), image)
    }
}
