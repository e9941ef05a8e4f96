//! ConsumerGroupHeartbeat: members join, reconcile, leave and expire.
//!
//! A heartbeat is first admitted, which checks everything and changes nothing, and then acted on, which cannot fail.

use std::collections::BTreeSet;

use ringmill_wire::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use ringmill_wire::messages::{ConsumerGroupHeartbeatRequest as Request, ConsumerGroupHeartbeatResponse as Response};
use ringmill_wire::{ApiError, ErrorCode, PartitionId, StrBytes, TopicId};

use super::member::{
    CurrentAssignment, JOIN_EPOCH, LEAVE_EPOCH, Member, MemberState, Reconciliation, STATIC_LEAVE_EPOCH,
};
use super::pattern::Pattern;
use super::record::{ConsumerRecord, TargetEpoch};
use super::sight::{Audience, Sight};
use super::{ConsumerGroup, Event, Timeout, by_topic};
use crate::groups::record::write_bytes;
use crate::groups::timers::millis;
use crate::groups::{Caller, text};

/// A heartbeat, or a classic member's JoinGroup, that has passed every check.
pub(super) struct Admitted {
    pub id: String,
    /// The member with the heartbeat's changes, if there are any.
    pub update: Option<Member>,
    /// The static member whose place this one takes.
    pub replaces: Option<String>,
    /// The member's expression, if it is new to the group.
    pub pattern: Option<Pattern>,
    pub sight: Sight,
    pub owned: Option<BTreeSet<PartitionId>>,
    /// A member sends every field when it joins, or may have missed a response.
    pub is_full: bool,
}

impl ConsumerGroup {
    pub(super) fn admit(&self, event: &mut Event, caller: &Caller, request: &Request) -> Result<Admitted, ApiError> {
        let state = &self.state;
        let joining = request.member_epoch == JOIN_EPOCH;
        let id = match request.member_id.as_str() {
            "" => TopicId::from_random((event.context.random)()).to_string(),
            id => id.to_owned(),
        };
        let holder = request.instance_id.as_deref().and_then(|instance| state.instances.get(instance));
        self.check_room(event, holder.unwrap_or(&id))?;

        let owned = request.topic_partitions.as_ref().map(|topics| {
            let ids = topics.iter().flat_map(|owned| {
                owned.partitions.iter().map(|&index| PartitionId { topic: TopicId(owned.topic_id), index })
            });
            ids.collect()
        });
        // A classic member has no way to say that it has left for now.
        let has_left = |holder: &str| state.assignment(holder).epoch == STATIC_LEAVE_EPOCH || state.is_classic(holder);
        let replaces = holder.filter(|holder| joining && has_left(holder));
        if !joining {
            self.identify(&id, request.instance_id.as_deref())?;
            check_epoch(state.assignment(&id), request.member_epoch, owned.as_ref())?;
        } else if let Some(holder) = holder.filter(|holder| replaces.is_none() && **holder != id) {
            let instance = request.instance_id.as_deref().unwrap_or_default();
            let message = format!(
                "Static member {id} with instance id {instance} cannot join the group because the instance id is \
                 owned by {holder} member."
            );
            return Err(ApiError::new(ErrorCode::UnreleasedInstanceId, message));
        }

        let update = updated(state.members.get(replaces.unwrap_or(&id)), caller, request);
        let regex = request.subscribed_topic_regex.as_deref().unwrap_or_default();
        let is_new = !regex.is_empty() && !state.resolutions.contains_key(regex);
        let pattern = is_new.then(|| Pattern::compile(regex)).transpose()?;
        if let Some(member) = &update {
            self.check_size(event, &ConsumerRecord::Member(id.clone(), Some(member.clone())))?;
        }
        let subscribes = request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
        let is_full = request.rebalance_timeout_ms != -1 && subscribes && owned.is_some();
        Ok(Admitted { id, update, replaces: replaces.cloned(), pattern, sight: caller.sight.clone(), owned, is_full })
    }

    pub(super) fn check_room(&self, event: &Event, id: &str) -> Result<(), ApiError> {
        let max_size = event.config.consumer_max_size;
        if self.state.members.len() < max_size || self.state.members.contains_key(id) {
            return Ok(());
        }
        let message = format!("The consumer group has reached its maximum capacity of {max_size} members.");
        Err(ApiError::new(ErrorCode::GroupMaxSizeReached, message))
    }

    /// The code is Kafka's for a record that is too large to append.
    pub(super) fn check_size(&self, event: &Event, record: &ConsumerRecord) -> Result<(), ApiError> {
        let (size_bytes, limit_bytes) = (write_bytes(&record.encode(&self.id)), event.context.max_write_bytes);
        if size_bytes <= limit_bytes {
            return Ok(());
        }
        let message = format!(
            "The subscription takes {size_bytes} bytes to store, and max.message.bytes of the offsets topic leaves \
             room for {limit_bytes}."
        );
        Err(ApiError::new(ErrorCode::UnknownServerError, message))
    }

    /// Checks that the sender is a member, and that its instance id has not passed to another.
    pub(super) fn identify(&self, id: &str, instance: Option<&str>) -> Result<(), ApiError> {
        let Some(instance) = instance else {
            if self.state.members.contains_key(id) {
                return Ok(());
            }
            let message = format!("Member {id} is not a member of group {}.", self.id);
            return Err(ApiError::new(ErrorCode::UnknownMemberId, message));
        };
        match self.state.instances.get(instance) {
            Some(holder) if holder == id => Ok(()),
            Some(holder) => {
                let message = format!("Static member {id} with instance id {instance} was fenced by member {holder}.");
                Err(ApiError::new(ErrorCode::FencedInstanceId, message))
            }
            None => Err(ApiError::new(ErrorCode::UnknownMemberId, format!("Instance id {instance} is unknown."))),
        }
    }

    /// Brings the group and the member up to date. Returns whether the member's assigned partitions have changed.
    pub(super) fn step(&mut self, event: &mut Event, admitted: Admitted) -> bool {
        let Admitted { id, update, replaces, pattern, sight, owned, .. } = admitted;
        if let Some(old_id) = replaces {
            self.replace_member(event, &old_id, &id);
        }
        let (assignor, has_new_pattern) = (self.assignor(event.config), pattern.is_some());
        let topics_changed = self.refresh_topics(event);
        let subscription_changed = update.is_some_and(|member| self.update_member(event, &id, member, pattern, &sight));
        let sights_changed = self.review_sights(event, &id, sight);
        if topics_changed || subscription_changed || sights_changed || assignor != self.assignor(event.config) {
            self.bump_epoch(event);
        }
        self.update_target(event);
        let assignment_changed = self.reconcile(event, &id, owned.as_ref(), subscription_changed, has_new_pattern);
        self.start_session(event, &id);
        assignment_changed
    }

    pub(super) fn heartbeat(&mut self, event: &mut Event, admitted: Admitted) -> Response {
        let (id, is_full) = (admitted.id.clone(), admitted.is_full);
        let assignment_changed = self.step(event, admitted);
        let current = self.state.assignment(&id);
        let assignment = (is_full || assignment_changed).then(|| {
            let topics = by_topic(current.assigned.keys().copied()).into_iter();
            let topics =
                topics.map(|(id, indexes)| TopicPartitions::default().with_topic_id(id.0).with_partitions(indexes));
            Assignment::default().with_topic_partitions(topics.collect())
        });
        let interval_ms =
            event.config.consumer_heartbeat_interval.of(event.context.image.group_configs(&self.id)).as_millis();
        Response::default()
            .with_member_id(Some(text(&id)))
            .with_member_epoch(current.epoch)
            .with_heartbeat_interval_ms(interval_ms.try_into().unwrap_or(i32::MAX))
            .with_assignment(assignment)
    }

    /// Returns whether the member is new, or its subscription is.
    fn update_member(
        &mut self,
        event: &mut Event,
        id: &str,
        member: Member,
        pattern: Option<Pattern>,
        sight: &Sight,
    ) -> bool {
        let old = self.state.members.get(id);
        let changed = old.is_none_or(|old| old.topics != member.topics || old.regex != member.regex);
        let old_regex = old.map(|old| old.regex.clone()).unwrap_or_default();
        // Each protocol has its own deadlines.
        if old.is_some_and(|old| old.classic.is_some() != member.classic.is_some()) {
            event.cancel_timeouts(id);
        }
        // What it sees has yet to count for its new expression.
        if old_regex != member.regex {
            self.sights.remove(id);
        }
        if let Some(pattern) = pattern {
            self.patterns.insert(member.regex.clone(), pattern);
            self.resolve(event, &member.regex, &Audience::from([Some(sight.clone())]));
            self.sights.insert(id.to_owned(), sight.clone());
        }
        self.write(event, ConsumerRecord::Member(id.to_owned(), Some(member)));
        self.drop_regex_if_unused(event, &old_regex);
        changed
    }

    /// Hands a static member's place to its successor, with no rebalance.
    fn replace_member(&mut self, event: &mut Event, old_id: &str, id: &str) {
        let member = self.state.members[old_id].clone();
        let target = self.state.target_of(old_id).clone();
        let old = self.state.assignment(old_id).clone();
        let assignment = CurrentAssignment { epoch: JOIN_EPOCH, previous_epoch: JOIN_EPOCH, ..old };
        if id != old_id && self.state.members.contains_key(id) {
            self.remove_member(event, id);
        }
        self.erase_member(event, old_id);
        self.write(event, ConsumerRecord::Member(id.to_owned(), Some(member)));
        self.write(event, ConsumerRecord::Target(id.to_owned(), Some(target)));
        self.write(event, ConsumerRecord::Assignment(id.to_owned(), Some(assignment)));
    }

    /// Takes the member one step towards its target. Returns whether its assigned partitions have changed.
    fn reconcile(
        &mut self,
        event: &mut Event,
        id: &str,
        owned: Option<&BTreeSet<PartitionId>>,
        subscription_changed: bool,
        has_new_pattern: bool,
    ) -> bool {
        let state = &self.state;
        let (member, current) = (&state.members[id], state.assignment(id));
        let name_of = |partition: PartitionId| event.context.image.topic_by_id(partition.topic).map(|it| it.name());
        // Kafka matches a pattern later, and so gives the named topics first. Clients have come to count on that.
        let must_wait = |name| has_new_pattern && !member.topics.is_empty() && !member.topics.contains(name);
        let next = current.reconcile(&Reconciliation {
            assignment_epoch: state.target.epoch,
            target: state.target_of(id),
            owned,
            subscription_changed,
            is_subscribed: &|partition| name_of(partition).is_some_and(|name| state.subscribes(member, name)),
            is_held: &|partition| {
                state.held.counts().contains_key(&partition) || name_of(partition).is_some_and(must_wait)
            },
        });
        let Some(next) = next else { return false };
        let changed = !next.assigned.keys().eq(current.assigned.keys());
        self.write(event, ConsumerRecord::Assignment(id.to_owned(), Some(next)));
        self.watch_revocation(event, id);
        changed
    }

    pub(super) fn leave(&mut self, event: &mut Event, request: &Request) -> Result<Response, ApiError> {
        let id = request.member_id.as_str();
        self.identify(id, request.instance_id.as_deref())?;
        if request.member_epoch == LEAVE_EPOCH {
            self.remove_member(event, id);
        } else {
            let current = self.state.assignment(id);
            // Its successor starts from the epoch of joining, and may commit for these partitions from then on.
            let assigned = current.assigned.keys().map(|&partition| (partition, JOIN_EPOCH)).collect();
            let away =
                CurrentAssignment { epoch: STATIC_LEAVE_EPOCH, assigned, revoking: Default::default(), ..*current };
            self.write(event, ConsumerRecord::Assignment(id.to_owned(), Some(away)));
            self.watch_revocation(event, id);
        }
        Ok(Response::default().with_member_id(Some(text(id))).with_member_epoch(request.member_epoch))
    }

    pub(super) fn remove_member(&mut self, event: &mut Event, id: &str) {
        let regex = self.state.members[id].regex.clone();
        self.erase_member(event, id);
        self.drop_regex_if_unused(event, &regex);
        self.bump_epoch(event);
        if self.is_empty() {
            // No heartbeat will come to assign, and the empty assignment is already the right one.
            let epoch = TargetEpoch { epoch: self.state.group.epoch, timestamp_ms: 0 };
            self.write(event, ConsumerRecord::TargetEpoch(Some(epoch)));
            self.touched_topics.clear();
        }
    }

    /// The member's own record goes last, so that a member whose removal was cut short is still there to expire.
    fn erase_member(&mut self, event: &mut Event, id: &str) {
        self.write(event, ConsumerRecord::Assignment(id.to_owned(), None));
        self.write(event, ConsumerRecord::Target(id.to_owned(), None));
        self.write(event, ConsumerRecord::Member(id.to_owned(), None));
        self.sights.remove(id);
        event.cancel_timeouts(id);
    }

    pub(super) fn start_session(&self, event: &mut Event, id: &str) {
        let own = self.state.members[id].classic.as_ref().map(|terms| millis(terms.session_timeout_ms));
        let groups = event.config.consumer_session_timeout.of(event.context.image.group_configs(&self.id));
        event.set_timeout(id, Timeout::Session, own.unwrap_or(groups));
    }

    /// Gives a member its rebalance timeout to revoke what it has been asked to. A classic member has that long
    /// to join again instead.
    pub(super) fn watch_revocation(&self, event: &mut Event, id: &str) {
        let current = self.state.assignment(id);
        if current.state == MemberState::UnrevokedPartitions
            && !current.revoking.is_empty()
            && !self.state.is_classic(id)
        {
            event.set_timeout(id, Timeout::Revocation, millis(self.state.members[id].rebalance_timeout_ms));
        } else {
            event.cancel_timeout(id, Timeout::Revocation);
        }
    }
}

/// The previous epoch is let through, as the response that ended it may have been lost, unless the member claims a
/// partition that is no longer its own.
fn check_epoch(current: &CurrentAssignment, epoch: i32, owned: Option<&BTreeSet<PartitionId>>) -> Result<(), ApiError> {
    let claims_no_more = || owned.is_some_and(|owned| owned.iter().all(|id| current.assigned.contains_key(id)));
    if epoch == current.epoch || (epoch < current.epoch && epoch == current.previous_epoch && claims_no_more()) {
        return Ok(());
    }
    let relation = if epoch > current.epoch { "greater" } else { "smaller" };
    let message = format!(
        "The consumer group member has a {relation} member epoch ({epoch}) than the one known by the group \
         coordinator ({}). The member must abandon all its partitions and rejoin.",
        current.epoch
    );
    Err(ApiError::new(ErrorCode::FencedMemberEpoch, message))
}

/// The member as the request leaves it, if that differs. A null field means "as before".
fn updated(old: Option<&Member>, caller: &Caller, request: &Request) -> Option<Member> {
    let optional = [&request.instance_id, &request.rack_id, &request.server_assignor];
    let topics = request.subscribed_topic_names.as_ref();
    let topics: Option<BTreeSet<String>> = topics.map(|names| names.iter().map(|name| name.to_string()).collect());
    let regex = request.subscribed_topic_regex.as_deref();
    let timeout_ms = Some(request.rebalance_timeout_ms).filter(|&timeout_ms| timeout_ms != -1);

    // Most heartbeats change nothing, and should not copy the subscription to find that out.
    let is_same = |old: &Member| {
        let mut pairs = optional.iter().zip([&old.instance_id, &old.rack_id, &old.assignor]);
        pairs.all(|(new, old)| new.is_none() || new.as_deref() == old.as_deref())
            && (&old.client_id, &old.client_host) == (&caller.client_id, &caller.client_host)
            && old.classic.is_none()
            && topics.as_ref().is_none_or(|topics| *topics == old.topics)
            && regex.is_none_or(|regex| regex == old.regex)
            && timeout_ms.is_none_or(|timeout_ms| timeout_ms == old.rebalance_timeout_ms)
    };
    if old.is_some_and(is_same) {
        return None;
    }
    let old = old.cloned().unwrap_or_default();
    let [instance_id, rack_id, assignor] = optional.map(|field| field.as_ref().map(StrBytes::to_string));
    Some(Member {
        instance_id: instance_id.or(old.instance_id),
        rack_id: rack_id.or(old.rack_id),
        client_id: caller.client_id.clone(),
        client_host: caller.client_host.clone(),
        topics: topics.unwrap_or(old.topics),
        regex: regex.map_or(old.regex, str::to_owned),
        rebalance_timeout_ms: timeout_ms.unwrap_or(old.rebalance_timeout_ms),
        assignor: assignor.or(old.assignor),
        classic: None,
    })
}
