//! A group with members changes its protocol.
//!
//! It is upgraded when a member of the consumer protocol joins, and downgraded when the last such member is gone.
//! The members keep their ids, their partitions and their generation, which is the epoch. The records of a change go in
//! one batch, as a part of them would lose members that still read their partitions.

use std::collections::BTreeSet;

use ringmill_config::GroupConfig;
use ringmill_wire::{ApiError, ErrorCode, PartitionId};

use super::ConsumerGroup;
use super::member::{CurrentAssignment, Member, MemberState};
use super::record::{ConsumerRecord, GroupEpoch, TargetEpoch};
use crate::Record;
use crate::groups::classic::{ClassicGroup, Migrant, Profile, StoredGroup, encode_record};
use crate::groups::embedded::{Assignment, CONSUMER_PROTOCOL_TYPE, Subscription};
use crate::groups::group::Group;
use crate::groups::record::{GroupRecord, write_bytes};
use crate::groups::{Context, Groups, Name};

/// The group that a classic one would become, with its records. Nothing is changed.
pub(super) fn upgraded(
    classic: &ClassicGroup,
    context: &Context<'_>,
    config: &GroupConfig,
) -> Result<(ConsumerGroup, Vec<Record>), ApiError> {
    let id = classic.id();
    let refusal = |code, cause| {
        ApiError::new(code, format!("Cannot upgrade classic group {id} to consumer group because {cause}."))
    };
    let members = check_upgrade(classic, config).and_then(|()| read_members(classic, context));
    let members = members.map_err(|cause| refusal(ErrorCode::GroupIdNotFound, cause))?;

    let (mut group, mut records) = (ConsumerGroup::new(id.clone()), Vec::new());
    let mut add = |group: &mut ConsumerGroup, record: ConsumerRecord| {
        records.push(record.encode(id));
        group.state.apply(record);
    };
    let generation = classic.generation();
    let mut taken: BTreeSet<_> = members.iter().flat_map(|member| &member.assigned).copied().collect();
    for Upgraded { id, member, assigned, owned } in members {
        // A cooperative member reads on until it has heard what to give up, and the leader gives that to nobody.
        let revoking = owned.into_iter().filter(|partition| taken.insert(*partition));
        let current = holding(generation, assigned.iter().copied(), revoking);
        add(&mut group, ConsumerRecord::Member(id.clone(), Some(member)));
        add(&mut group, ConsumerRecord::Target(id.clone(), Some(assigned)));
        add(&mut group, ConsumerRecord::Assignment(id, Some(current)));
    }
    let epoch = generation.max(GroupEpoch::default().epoch);
    let metadata_hash = group.metadata_hash(context.image);
    add(&mut group, ConsumerRecord::Group(Some(GroupEpoch { epoch, metadata_hash })));
    add(&mut group, ConsumerRecord::TargetEpoch(Some(TargetEpoch { epoch, timestamp_ms: 0 })));

    if !fit_one_batch(context, records.iter().chain([&encode_record(id, None)])) {
        let cause = "its members take more to store than max.message.bytes of the offsets topic";
        return Err(refusal(ErrorCode::UnknownServerError, cause));
    }
    Ok((group, records))
}

/// The causes are in Kafka's words.
fn check_upgrade(classic: &ClassicGroup, config: &GroupConfig) -> Result<(), &'static str> {
    if !config.may_upgrade {
        Err("online upgrade is disabled")
    } else if classic.protocol_type() != CONSUMER_PROTOCOL_TYPE {
        Err("the group does not use the consumer embedded protocol")
    } else if classic.member_count() > config.consumer_max_size {
        Err("the group size exceeds the consumer group maximum size")
    } else {
        Ok(())
    }
}

/// A classic member, with its opaque fields read.
struct Upgraded {
    id: String,
    member: Member,
    assigned: BTreeSet<PartitionId>,
    /// What it said that it had, when it last joined.
    owned: BTreeSet<PartitionId>,
}

fn read_members(classic: &ClassicGroup, context: &Context<'_>) -> Result<Vec<Upgraded>, &'static str> {
    const MALFORMED: &str = "the embedded consumer protocol is malformed";
    let read = |Migrant { id, profile, protocols, assignment }| {
        let assignment = Assignment::decode(&assignment, context.image).map_err(|_| MALFORMED)?;
        if assignment.has_user_data {
            return Err("an unsupported custom assignor is in use. Please refer to the documentation or switch to a \
                        default assignor before re-attempting the upgrade");
        }
        let chosen = protocols.iter().find(|protocol| Some(&*protocol.name) == classic.protocol());
        let metadata = &chosen.unwrap_or(&protocols[0]).metadata;
        let subscription = Subscription::decode(metadata, context.image).map_err(|_| MALFORMED)?;
        let member = Member::of_classic(profile, protocols, &subscription);
        Ok(Upgraded { id: id.to_string(), member, assigned: assignment.partitions, owned: subscription.owned })
    };
    classic.migrants().map(read).collect()
}

fn holding(
    epoch: i32,
    assigned: impl Iterator<Item = PartitionId>,
    revoking: impl Iterator<Item = PartitionId>,
) -> CurrentAssignment {
    let since = |partition| (partition, epoch);
    let mut current = CurrentAssignment { epoch, previous_epoch: epoch, ..CurrentAssignment::NONE };
    current.assigned.extend(assigned.map(since));
    current.revoking.extend(revoking.map(since));
    if !current.revoking.is_empty() {
        current.state = MemberState::UnrevokedPartitions;
    }
    current
}

/// Whether these would go in the batch that the event's records begin.
fn fit_one_batch<'a>(context: &'a Context<'_>, records: impl Iterator<Item = &'a Record>) -> bool {
    context.records.iter().chain(records).map(write_bytes).sum::<usize>() <= context.max_write_bytes
}

impl Groups {
    /// Makes a classic group of a consumer group whose members are all classic, if that is allowed. Otherwise they go
    /// on as they are.
    pub(in crate::groups) fn downgrade_if_due(&mut self, context: &mut Context<'_>, id: &str) {
        let Some(Group::Consumer(group)) = self.groups.get(id) else { return };
        let Some((classic, stored)) = group.downgraded(context, &self.config) else { return };
        let mut records: Vec<_> = group.tombstones().iter().map(GroupRecord::encode).collect();
        records.push(encode_record(id, Some(&stored)));
        if !fit_one_batch(context, records.iter()) {
            return tracing::warn!(
                group = id,
                "a group of classic members stays with the consumer protocol, as changing it takes more than \
                 max.message.bytes of the offsets topic"
            );
        }
        let (group, mut event) = self.consumer_event(context, id).expect("it was just found");
        group.state.members.keys().for_each(|member| event.cancel_timeouts(member));
        context.records.extend(records);
        self.install_classic_group(context, classic);
        tracing::info!(group = id, "changed a group of the consumer protocol to the classic one");
    }
}

impl ConsumerGroup {
    fn downgraded(&self, context: &Context<'_>, config: &GroupConfig) -> Option<(ClassicGroup, StoredGroup)> {
        let (state, count) = (&self.state, self.state.members.len());
        if !config.may_downgrade || state.classic_members < count || count > config.classic_max_size {
            return None;
        }
        // A group that is far too large is not built in vain for each member that leaves.
        let subscriptions = state.members.values().filter_map(|member| member.classic.as_ref());
        let least = subscriptions.filter_map(|terms| terms.protocols.iter().map(|it| it.metadata.len()).min());
        if least.sum::<usize>() > context.max_write_bytes {
            return None;
        }
        // Those that are up to date stay in their generation, and so give their partitions up in good order.
        let generation = state.members.keys().map(|id| state.assignment(id).epoch).max()?;
        let migrants = state.members.iter().filter_map(|(id, member)| {
            let terms = member.classic.as_ref()?;
            let profile = Profile {
                instance_id: member.instance_id.as_deref().map(Name::from),
                client_id: member.client_id.as_str().into(),
                client_host: member.client_host.as_str().into(),
                rebalance_timeout_ms: member.rebalance_timeout_ms,
                session_timeout_ms: terms.session_timeout_ms,
            };
            let assignment = self.classic_assignment(id, terms, context.image);
            Some(Migrant { id: id.as_str().into(), profile, protocols: terms.protocols.clone(), assignment })
        });
        ClassicGroup::of_migrants(self.id.clone(), generation, migrants, context.now.unix_ms)
    }
}
