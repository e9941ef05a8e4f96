//! SyncGroup, the second half of a rebalance: handing out the leader's assignment.

use std::collections::BTreeMap;

use bytes::Bytes;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::{SyncGroupRequest, SyncGroupResponse};

use super::group::State;
use super::{ClassicTimer, Event};
use crate::ReplyTo;
use crate::groups::{Context, GroupResponse, Groups, text};

const FIRST_VERSION_WITH_PROTOCOL: i16 = 5;

impl Groups {
    pub(in crate::groups) fn sync_group(
        &mut self,
        context: &mut Context<'_>,
        reply_to: ReplyTo,
        version: i16,
        request: &SyncGroupRequest,
    ) -> Result<(), ErrorCode> {
        if version >= FIRST_VERSION_WITH_PROTOCOL
            && (request.protocol_type.is_none() || request.protocol_name.is_none())
        {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        if request.group_id.is_empty() {
            return Err(ErrorCode::InvalidGroupId);
        }
        if let Some(mut event) = self.classic_event(context, &request.group_id) {
            return event.sync(reply_to, request);
        }
        let response = self.sync_in_consumer_group(context, request)?;
        context.replies.push((reply_to, GroupResponse::SyncGroup(response)));
        Ok(())
    }
}

impl Event<'_, '_> {
    fn sync(&mut self, reply_to: ReplyTo, request: &SyncGroupRequest) -> Result<(), ErrorCode> {
        let id =
            self.group.identify(&request.member_id, request.group_instance_id.as_deref(), request.generation_id)?;
        let differs = |given: Option<&str>, own: Option<&str>| given.zip(own).is_some_and(|(given, own)| given != own);
        let is_rebalancing = matches!(self.group.state, State::PreparingRebalance(_));
        // One that joined before the group turned classic names its own first choice.
        let is_offered = |name| self.group.members.get(&id).is_some_and(|member| member.metadata(name).is_some());
        let name = request.protocol_name.as_deref().filter(|name| !(is_rebalancing && is_offered(name)));
        if differs(request.protocol_type.as_deref(), Some(&self.group.protocol_type))
            || differs(name, self.group.protocol.as_deref())
        {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        if is_rebalancing {
            return Err(ErrorCode::RebalanceInProgress);
        }

        if self.group.unsynced.remove(&id) && self.group.unsynced.is_empty() {
            self.cancel_timer(ClassicTimer::Sync);
        }
        if self.group.state == State::Stable {
            self.answer_sync(&id, reply_to, Ok(()));
            return Ok(());
        }
        if let Some(superseded) = self.group.members.replace_waiting_sync(&id, Some(reply_to)) {
            self.answer_sync(&id, superseded, Err(ErrorCode::RebalanceInProgress));
        }
        if self.group.is_leader(&id) {
            self.store_assignment(request);
        }
        Ok(())
    }

    /// Makes the group stable. A member that the leader leaves out is assigned nothing.
    fn store_assignment(&mut self, request: &SyncGroupRequest) {
        let assignments: BTreeMap<_, _> =
            request.assignments.iter().map(|entry| (entry.member_id.as_str(), &entry.assignment[..])).collect();
        let mut stored = self.group.to_stored(self.context.now.unix_ms);
        for member in &mut stored.members {
            member.assignment = Bytes::copy_from_slice(assignments.get(&*member.id).copied().unwrap_or_default());
        }
        if self.fits(&stored) {
            self.write(stored);
            self.answer_waiting_syncs(Ok(()));
        } else {
            self.answer_waiting_syncs(Err(ErrorCode::UnknownServerError));
            self.prepare_rebalance();
        }
    }

    pub(super) fn answer_waiting_syncs(&mut self, outcome: Result<(), ErrorCode>) {
        for id in self.group.members.ids(|member| member.waiting_sync.is_some()) {
            if let Some(reply_to) = self.group.members.replace_waiting_sync(&id, None) {
                self.answer_sync(&id, reply_to, outcome);
                self.extend_session(&id);
            }
        }
    }

    pub(super) fn answer_sync(&mut self, id: &str, reply_to: ReplyTo, outcome: Result<(), ErrorCode>) {
        let response = match outcome {
            Ok(()) => SyncGroupResponse::default()
                .with_protocol_type(Some(text(&self.group.protocol_type)))
                .with_protocol_name(self.group.protocol.as_deref().map(text))
                .with_assignment(
                    self.group.members.get(id).map(|member| member.assignment.clone()).unwrap_or_default(),
                ),
            Err(error) => SyncGroupResponse::default().with_error_code(error.code()),
        };
        self.context.replies.push((reply_to, GroupResponse::SyncGroup(response)));
    }

    /// A member that sends heartbeats but never takes up its assignment would leave its partitions unread.
    pub(super) fn handle_sync_timeout(&mut self) {
        for id in std::mem::take(&mut self.group.unsynced) {
            self.remove_member(&id);
        }
        self.rebalance();
    }
}
