//! The group coordinator: the groups and committed offsets of one partition of `__consumer_offsets`.
//!
//! [`Groups`] only dispatches. Each module adds the handlers of its own requests to it, and answers with Kafka's error
//! codes, in Kafka's order of checks.
//!
//! A type of group is a module with a variant in three enums:
//!
//! | Enum | What the variant gives |
//! |---|---|
//! | `group::Group` | What offsets, listing, deletion and expiry ask of any group |
//! | `record::GroupRecord` | Its records, made of `codec`'s fields. `Groups::write` appends one and applies it |
//! | `timers::Timer` | Its deadlines, which start in `handle_loaded` and fire in `handle_timers` |

mod admin;
mod classic;
mod consumer;
mod embedded;
mod group;
mod offsets;
mod record;
mod refusal;
mod request;
mod survey;
#[cfg(test)]
mod tests;
mod timers;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ringmill_cluster::Delta;
use ringmill_config::GroupConfig;
use ringmill_wire::transaction::Outcome;
use ringmill_wire::{ProducerId, StrBytes};

pub use self::consumer::{Pattern, Sight};
use self::group::Group;
pub use self::offsets::producer_of;
use self::offsets::{CommitKind, Offsets};
use self::record::GroupRecord;
pub use self::request::{Caller, GroupRequest, GroupResponse, OffsetFetch, partition_for};
pub use self::survey::Survey;
use self::timers::{Timer, Timers};
use crate::codec::MAX_STRING_BYTES;
use crate::{RecordError, ReplyTo, StateMachine, TransactionStep};

/// How many timers one call acts on, so that requests get a turn during a backlog.
const TIMERS_PER_CALL: usize = 256;

/// An id or a name that is kept. Unlike a request's string, it holds no frame alive.
type Name = Arc<str>;

type Context<'a> = crate::Context<'a, GroupResponse>;

/// Copies a kept string into a response.
fn text(name: &str) -> StrBytes {
    StrBytes::from_string(name.to_owned())
}

/// The groups and committed offsets of one partition.
#[derive(Debug)]
pub struct Groups {
    config: GroupConfig,
    // Clients choose the keys, so maps are trees: no choice of keys slows one down.
    groups: BTreeMap<Name, Group>,
    offsets: Offsets,
    timers: Timers,
}

impl Groups {
    /// A partition with no records.
    pub fn new(config: &GroupConfig) -> Self {
        Self { config: config.clone(), groups: BTreeMap::new(), offsets: Offsets::default(), timers: Timers::default() }
    }
}

impl StateMachine for Groups {
    type Request = (Caller, GroupRequest);
    type Response = GroupResponse;

    fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), RecordError> {
        if let Some(record) = GroupRecord::decode(key, value)? {
            self.apply(record);
        }
        Ok(())
    }

    fn replay_in_transaction(&mut self, id: ProducerId, key: &[u8], value: Option<&[u8]>) -> Result<(), RecordError> {
        match GroupRecord::decode(key, value)? {
            Some(GroupRecord::Offset(key, Some(offset))) => self.apply_offset(Some(id), key, offset),
            _ => return Err(RecordError("it is part of a transaction, and is no offset".to_owned())),
        }
        Ok(())
    }

    fn replay_marker(&mut self, producer: ProducerId, outcome: Outcome) {
        self.offsets.end_transaction(producer, outcome);
    }

    fn transaction_step((_, request): &Self::Request) -> Option<TransactionStep> {
        match request {
            GroupRequest::TxnOffsetCommit(commit) => Some(TransactionStep::Write(producer_of(commit))),
            GroupRequest::EndTransaction(marker) => Some(TransactionStep::End(*marker)),
            _ => None,
        }
    }

    fn handle_loaded(&mut self, context: &mut Context<'_>) {
        self.resume_offsets(context);
        self.resume_classic_groups(context);
        self.resume_consumer_groups(context);
    }

    fn handle_request(&mut self, context: &mut Context<'_>, reply_to: ReplyTo, (mut caller, request): Self::Request) {
        // An id that was not UTF-8 has grown by its replacement characters, perhaps beyond what a record holds.
        caller.client_id.truncate(caller.client_id.floor_char_boundary(MAX_STRING_BYTES));
        let version = caller.version;
        // `None` is from a handler that sends its own reply, now or later.
        let outcome = match &request {
            GroupRequest::JoinGroup(join) => self.join_group(context, reply_to, &caller, join).map(|()| None),
            GroupRequest::SyncGroup(sync) => self.sync_group(context, reply_to, version, sync).map(|()| None),
            GroupRequest::Heartbeat(heartbeat) => self.heartbeat(context, heartbeat).map(Some),
            GroupRequest::LeaveGroup(leave) => self.leave_group(context, version, leave).map(Some),
            GroupRequest::ConsumerGroupHeartbeat(beat) => Ok(Some(self.consumer_heartbeat(context, &caller, beat))),
            GroupRequest::OffsetCommit(commit) => Ok(Some(GroupResponse::OffsetCommit(self.commit_offsets(
                context,
                CommitKind::Plain { version },
                commit,
            )))),
            GroupRequest::TxnOffsetCommit(commit) => Ok(Some(self.commit_offsets_in_transaction(context, commit))),
            GroupRequest::EndTransaction(marker) => Ok(Some(self.end_transaction(marker))),
            GroupRequest::OffsetFetch(fetch) => self.fetch_offsets(fetch).map(Some),
            GroupRequest::OffsetDelete(delete) => self.delete_offsets(context, delete).map(Some),
            GroupRequest::ListGroups(list) => Ok(Some(self.list_groups(list))),
            GroupRequest::DescribeGroup(id) => Ok(Some(self.describe_group(version, id))),
            GroupRequest::ConsumerGroupDescribe(id) => Ok(Some(self.describe_consumer_group(context, id))),
            GroupRequest::DeleteGroup(id) => self.delete_group(context, id).map(Some),
        };
        let response = outcome.unwrap_or_else(|error| Some(request.refusal(version, error)));
        context.replies.extend(response.map(|response| (reply_to, response)));
    }

    fn handle_metadata(&mut self, context: &mut Context<'_>, delta: &Delta) {
        self.forget_deleted_topics(context, &delta.removed);
        self.note_topic_changes(delta);
    }

    fn next_deadline(&self) -> Option<Duration> {
        self.timers.next_deadline()
    }

    fn handle_timers(&mut self, context: &mut Context<'_>) {
        for _ in 0..TIMERS_PER_CALL {
            match self.timers.pop_due(context.now.monotonic) {
                Some(Timer::Classic(id, timer)) => self.handle_classic_timer(context, &id, timer),
                Some(Timer::Consumer(id, member, timeout)) => {
                    self.handle_consumer_timeout(context, &id, &member, timeout)
                }
                // One stretch of the sweep is a call's worth of work.
                Some(Timer::Expiry(after)) => return self.expire(context, after),
                None => return,
            }
        }
    }
}
