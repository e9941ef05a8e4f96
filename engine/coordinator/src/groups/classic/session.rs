//! How a member stays and how it goes: Heartbeat, LeaveGroup and the session timeout.

use ringmill_wire::ErrorCode;
use ringmill_wire::messages::leave_group_response::MemberResponse;
use ringmill_wire::messages::{HeartbeatRequest, HeartbeatResponse, LeaveGroupRequest, LeaveGroupResponse};

use super::group::State;
use super::members::Member;
use super::{ClassicTimer, Event};
use crate::groups::timers::millis;
use crate::groups::{Context, GroupResponse, Groups, Name};

const FIRST_VERSION_WITH_MANY_LEAVERS: i16 = 3;

impl Groups {
    pub(in crate::groups) fn heartbeat(
        &mut self,
        context: &mut Context<'_>,
        request: &HeartbeatRequest,
    ) -> Result<GroupResponse, ErrorCode> {
        if request.group_id.is_empty() {
            return Err(ErrorCode::InvalidGroupId);
        }
        match self.classic_event(context, &request.group_id) {
            Some(mut event) => event.heartbeat(request)?,
            None => self.heartbeat_in_consumer_group(context, request)?,
        }
        Ok(GroupResponse::Heartbeat(HeartbeatResponse::default()))
    }

    /// Counts another request as a heartbeat, if it is from a member of a classic group.
    pub(in crate::groups) fn extend_classic_session(&mut self, context: &mut Context<'_>, group: &str, member: &str) {
        if let Some(mut event) = self.classic_event(context, group)
            && let Ok(id) = event.group.members.identify(member, None)
        {
            event.extend_session(&id);
        }
    }

    pub(in crate::groups) fn leave_group(
        &mut self,
        context: &mut Context<'_>,
        version: i16,
        request: &LeaveGroupRequest,
    ) -> Result<GroupResponse, ErrorCode> {
        if request.group_id.is_empty() {
            return Err(ErrorCode::InvalidGroupId);
        }
        let (group, mut any_left) = (request.group_id.as_str(), false);
        let mut leave = |id: &str, instance_id: Option<&str>| {
            let outcome = match self.classic_event(context, group) {
                Some(mut event) => event.leave(id, instance_id),
                None => self.remove_consumer(context, group, id, instance_id),
            };
            any_left |= outcome.is_ok();
            outcome.err().unwrap_or(ErrorCode::None).code()
        };
        let response = if version < FIRST_VERSION_WITH_MANY_LEAVERS {
            LeaveGroupResponse::default().with_error_code(leave(&request.member_id, None))
        } else {
            let members = request.members.iter().map(|member| {
                MemberResponse::default()
                    .with_member_id(member.member_id.clone())
                    .with_group_instance_id(member.group_instance_id.clone())
                    .with_error_code(leave(&member.member_id, member.group_instance_id.as_deref()))
            });
            LeaveGroupResponse::default().with_members(members.collect())
        };
        if any_left {
            match self.classic_event(context, group) {
                Some(mut event) => event.rebalance(),
                None => self.downgrade_if_due(context, group),
            }
        }
        Ok(GroupResponse::LeaveGroup(response))
    }
}

impl Event<'_, '_> {
    fn heartbeat(&mut self, request: &HeartbeatRequest) -> Result<(), ErrorCode> {
        let id =
            self.group.identify(&request.member_id, request.group_instance_id.as_deref(), request.generation_id)?;
        self.extend_session(&id);
        match self.group.state {
            State::PreparingRebalance(_) => Err(ErrorCode::RebalanceInProgress),
            _ => Ok(()),
        }
    }

    fn leave(&mut self, id: &str, instance_id: Option<&str>) -> Result<(), ErrorCode> {
        if self.remove_pending(id) {
            return Ok(());
        }
        let members = &self.group.members;
        let id = match instance_id {
            // An administrator names a static member by its instance id alone.
            Some(instance_id) if id.is_empty() => {
                members.id_of_instance(instance_id).ok_or(ErrorCode::UnknownMemberId)?.clone()
            }
            _ => members.identify(id, instance_id)?,
        };
        self.remove_member(&id);
        Ok(())
    }

    pub(super) fn extend_session(&mut self, id: &Name) {
        if let Some(member) = self.group.members.get(id) {
            self.set_timer(ClassicTimer::Session(id.clone()), millis(member.profile.session_timeout_ms));
        }
    }

    pub(super) fn handle_session_timeout(&mut self, id: &str) {
        // A member cannot send heartbeats while it waits for us. Its session starts again with the answer.
        let is_waiting = |member: &Member| member.waiting_join.is_some() || member.waiting_sync.is_some();
        if self.group.members.get(id).is_some_and(|member| !member.is_new && is_waiting(member)) {
            return;
        }
        self.evict(id, "its session timed out");
    }

    /// Takes out a member, or an id that was given out to join with. Such an id was never part of a generation, so
    /// its going can only let a rebalance finish.
    pub(super) fn evict(&mut self, id: &str, reason: &str) {
        if self.remove_member(id) {
            tracing::info!(group = %self.group.id, member = %id, "removed a member, as {reason}");
            self.rebalance();
        } else if self.remove_pending(id) && matches!(self.group.state, State::PreparingRebalance(_)) {
            self.rebalance();
        }
    }

    /// Withdraws an id that was given out to join with. Returns whether it was one.
    pub(super) fn remove_pending(&mut self, id: &str) -> bool {
        let Some(id) = self.group.pending.take(id) else { return false };
        self.cancel_timer(ClassicTimer::Session(id));
        true
    }

    /// Returns whether it was a member. The caller goes on to rebalance.
    pub(super) fn remove_member(&mut self, id: &str) -> bool {
        let Some(member) = self.group.members.remove(id) else { return false };
        self.group.ensure_leader();
        self.dismiss(id, member, ErrorCode::UnknownMemberId);
        true
    }

    /// Ends the session and the waiting requests of a member that has been taken out.
    pub(super) fn dismiss(&mut self, id: &str, member: Member, error: ErrorCode) {
        self.cancel_timer(ClassicTimer::Session(id.into()));
        if let Some(waiting) = member.waiting_join {
            self.refuse_join(waiting, "", error);
        }
        if let Some(reply_to) = member.waiting_sync {
            self.answer_sync(id, reply_to, Err(error));
        }
    }
}
