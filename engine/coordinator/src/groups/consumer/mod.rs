//! The consumer protocol (KIP-848), in which the coordinator makes the assignment.
//!
//! | Epoch | Rises when |
//! |---|---|
//! | The group's | A member comes or goes, or a subscription or a subscribed topic changes |
//! | The assignment's | The next heartbeat has an assignor compute every member's target for the group's epoch |
//! | A member's | It has given up whatever its target no longer holds |
//!
//! Members move towards their targets one by one, a step for each heartbeat, and never stop for each other. A member
//! is given a partition only once no other holds it.
//!
//! Members of the classic protocol may share such a group, which is how an application changes protocol as it runs.

mod assignor;
mod classic_members;
mod description;
mod group;
mod heartbeat;
mod member;
mod migration;
mod pattern;
mod record;
mod sight;
mod state;
mod target;
#[cfg(test)]
mod tests;
mod validation;

use std::collections::BTreeMap;
use std::time::Duration;

use ringmill_cluster::Delta;
use ringmill_config::GroupConfig;
use ringmill_wire::messages::consumer_group_describe_response::DescribedGroup;
use ringmill_wire::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use ringmill_wire::{ApiError, ErrorCode, PartitionId, StrBytes, TopicId};

pub(super) use self::group::ConsumerGroup;
use self::member::JOIN_EPOCH;
pub use self::pattern::Pattern;
pub(super) use self::record::ConsumerRecord;
pub use self::sight::Sight;
use super::group::Group;
use super::timers::{Timer, Timers};
use super::{Caller, Context, GroupResponse, Groups, Name, text};

/// Messages quote ids and expressions, which could make them longer than a client reads.
const MAX_MESSAGE_BYTES: usize = 4096;

/// What a member is removed for, unless it acts in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timeout {
    /// It has sent no heartbeat.
    Session,
    /// It has not given up the partitions that it was asked to.
    Revocation,
    /// A classic member has not joined again since it was told to.
    Join,
    /// A classic member has joined, and has not asked for its assignment.
    Sync,
}

/// All that an event in one group may touch, apart from the group.
struct Event<'a, 'b> {
    group_id: Name,
    timers: &'a mut Timers,
    config: &'a GroupConfig,
    context: &'a mut Context<'b>,
}

impl Event<'_, '_> {
    fn timer(&self, member: &str, timeout: Timeout) -> Timer {
        Timer::Consumer(self.group_id.clone(), member.into(), timeout)
    }

    fn set_timeout(&mut self, member: &str, timeout: Timeout, delay: Duration) {
        self.timers.set(self.timer(member, timeout), self.context.now.monotonic.saturating_add(delay));
    }

    fn cancel_timeout(&mut self, member: &str, timeout: Timeout) {
        self.timers.cancel(&self.timer(member, timeout));
    }

    fn cancel_timeouts(&mut self, member: &str) {
        for timeout in [Timeout::Session, Timeout::Revocation, Timeout::Join, Timeout::Sync] {
            self.cancel_timeout(member, timeout);
        }
    }
}

impl Groups {
    pub(super) fn consumer_heartbeat(
        &mut self,
        context: &mut Context<'_>,
        caller: &Caller,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> GroupResponse {
        GroupResponse::ConsumerGroupHeartbeat(self.try_heartbeat(context, caller, request).unwrap_or_else(|error| {
            let response = ConsumerGroupHeartbeatResponse::default().with_error_code(error.code.code());
            response.with_error_message(message_of(&error))
        }))
    }

    fn try_heartbeat(
        &mut self,
        context: &mut Context<'_>,
        caller: &Caller,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, ApiError> {
        validation::validate(request, caller.version, &self.config)?;
        let id = request.group_id.as_str();
        if let Some((group, mut event)) = self.consumer_event(context, id) {
            if request.member_epoch < JOIN_EPOCH {
                let response = group.leave(&mut event, request)?;
                self.downgrade_if_due(context, id);
                return Ok(response);
            }
            let admitted = group.admit(&mut event, caller, request)?;
            return Ok(group.heartbeat(&mut event, admitted));
        }

        let other = self.groups.get(id);
        if request.member_epoch != JOIN_EPOCH {
            let message = match other {
                None if request.member_epoch < JOIN_EPOCH => format!("Group {id} not found."),
                None => format!("Consumer group {id} not found."),
                Some(_) => format!("Group {id} is not a consumer group."),
            };
            return Err(ApiError::new(ErrorCode::GroupIdNotFound, message));
        }
        // A refused member makes no group, and leaves a classic one as it is.
        let live = other.and_then(Group::as_classic).filter(|classic| !classic.is_empty());
        let (group, records) = match live {
            Some(classic) => migration::upgraded(classic, context, &self.config)?,
            None => (ConsumerGroup::new(id.into()), Vec::new()),
        };
        let is_upgrade = live.is_some();
        let mut event = Event { group_id: group.id.clone(), timers: &mut self.timers, config: &self.config, context };
        let admitted = group.admit(&mut event, caller, request)?;
        self.disband_classic_group(context, id);
        self.remove_group(context, id);
        context.records.extend(records);
        self.groups.insert(group.id.clone(), Group::Consumer(Box::new(group)));
        let (group, mut event) = self.consumer_event(context, id).expect("the group exists by now");
        let response = group.heartbeat(&mut event, admitted);
        if is_upgrade {
            tracing::info!(group = id, "changed a classic group to the consumer protocol");
            group.resume(&mut event);
        }
        Ok(response)
    }

    pub(super) fn describe_consumer_group(&self, context: &Context<'_>, id: &str) -> GroupResponse {
        let not_found = |cause| ApiError::new(ErrorCode::GroupIdNotFound, format!("Group {id} {cause}."));
        let described = match self.groups.get(id) {
            _ if !self.config.consumer_enabled => Err(ErrorCode::UnsupportedVersion.into()),
            _ if id.is_empty() => Err(ErrorCode::InvalidGroupId.into()),
            Some(Group::Consumer(group)) => Ok(group.describe(context.image, &self.config)),
            Some(_) => Err(not_found("is not a consumer group")),
            None => Err(not_found("not found")),
        };
        let described = described.unwrap_or_else(|error| {
            DescribedGroup::default().with_error_code(error.code.code()).with_error_message(message_of(&error))
        });
        GroupResponse::ConsumerGroupDescribe(described.with_group_id(text(id).into()))
    }

    /// Compaction may leave any of a group's records as its first, and tombstones of a group that is long gone.
    pub(super) fn apply_consumer_record(&mut self, id: Name, record: ConsumerRecord) {
        match self.groups.get_mut(&id) {
            Some(Group::Consumer(_)) if record == ConsumerRecord::Group(None) => {
                self.groups.remove(&id);
            }
            Some(Group::Consumer(group)) => group.state.apply(record),
            _ if record.is_tombstone() => {}
            _ => {
                let mut group = ConsumerGroup::new(id.clone());
                group.state.apply(record);
                self.groups.insert(id, Group::Consumer(Box::new(group)));
            }
        }
    }

    /// Gives every loaded member a whole session in which to find its new coordinator.
    pub(super) fn resume_consumer_groups(&mut self, context: &mut Context<'_>) {
        for group in self.groups.values_mut().filter_map(Group::as_consumer_mut) {
            let mut event =
                Event { group_id: group.id.clone(), timers: &mut self.timers, config: &self.config, context };
            group.resume(&mut event);
        }
    }

    pub(super) fn note_topic_changes(&mut self, delta: &Delta) {
        self.groups.values_mut().filter_map(Group::as_consumer_mut).for_each(|group| group.note_topic_changes(delta));
    }

    pub(super) fn handle_consumer_timeout(
        &mut self,
        context: &mut Context<'_>,
        id: &str,
        member: &str,
        timeout: Timeout,
    ) {
        let (group, mut event) = self.consumer_event(context, id).expect("a member's timers go with the member");
        tracing::info!(group = id, member, ?timeout, "removed a member that timed out");
        group.remove_member(&mut event, member);
        self.downgrade_if_due(context, id);
    }

    /// A LeaveGroup, from a classic member or from an administrator, who may name a static member by its instance id alone.
    pub(super) fn remove_consumer(
        &mut self,
        context: &mut Context<'_>,
        group: &str,
        member: &str,
        instance: Option<&str>,
    ) -> Result<(), ErrorCode> {
        let (group, mut event) = self.consumer_event(context, group).ok_or(ErrorCode::UnknownMemberId)?;
        let id = match instance {
            None => group.state.members.contains_key(member).then(|| member.to_owned()),
            Some(instance) => group.state.instances.get(instance).cloned(),
        };
        match id.ok_or(ErrorCode::UnknownMemberId)? {
            id if member.is_empty() || id == member => group.remove_member(&mut event, &id),
            _ => return Err(ErrorCode::FencedInstanceId),
        }
        Ok(())
    }

    /// `None` unless there is a consumer group of that id.
    fn consumer_event<'a, 'b>(
        &'a mut self,
        context: &'a mut Context<'b>,
        id: &str,
    ) -> Option<(&'a mut ConsumerGroup, Event<'a, 'b>)> {
        let group = self.groups.get_mut(id)?.as_consumer_mut()?;
        let event = Event { group_id: group.id.clone(), timers: &mut self.timers, config: &self.config, context };
        Some((group, event))
    }
}

fn message_of(error: &ApiError) -> Option<StrBytes> {
    error.message.as_deref().map(|message| text(&message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]))
}

/// The shape that partitions have on the wire and in records.
pub(super) fn by_topic(partitions: impl Iterator<Item = PartitionId>) -> BTreeMap<TopicId, Vec<i32>> {
    let mut topics = BTreeMap::<TopicId, Vec<i32>>::new();
    partitions.for_each(|partition| topics.entry(partition.topic).or_default().push(partition.index));
    topics
}
