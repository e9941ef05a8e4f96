//! The transaction coordinator: the transactional ids of one partition of `__transaction_state`.
//!
//! A transaction ends in three steps. The decision is written. Once that is committed, whoever waits in
//! [`TransactionRequest::AwaitDecisions`] sends the markers. Once those are committed, the transaction is written as
//! complete, and the producer may begin its next. A coordinator that loads a decision takes it up at the second step.

mod end;
mod enrol;
mod init;
mod inspect;
mod markers;
mod memory;
mod record;
mod request;
mod table;
#[cfg(test)]
mod tests;
mod transaction;

use std::sync::Arc;
use std::time::Duration;

use ringmill_cluster::Delta;
use ringmill_config::TransactionConfig;
use ringmill_wire::{ErrorCode, LeaderEpoch};

use self::markers::Unfinished;
pub use self::request::{Decision, TransactionRequest, TransactionResponse};
use self::table::Table;
pub use self::transaction::is_known_state;
use self::transaction::{State, Transaction};
use crate::{Record, RecordError, ReplyTo, StateMachine};

/// How many transactions time out, or ids expire, before the shard's other work has a turn.
const TIMERS_PER_TURN: usize = 256;

/// A transactional id.
type Name = Arc<str>;
type Context<'a> = crate::Context<'a, TransactionResponse>;

/// The state machine of one partition.
pub struct Transactions {
    epoch: LeaderEpoch,
    max_timeout: Duration,
    /// For all partitions together.
    memory_bytes: usize,
    has_reported_shortage: bool,
    table: Table,
    unfinished: Unfinished,
}

impl Transactions {
    /// A coordinator with no ids, for a partition that is led in `coordinator_epoch`.
    pub fn new(config: &TransactionConfig, coordinator_epoch: LeaderEpoch) -> Self {
        Self {
            epoch: coordinator_epoch,
            max_timeout: config.max_timeout,
            memory_bytes: config.memory_bytes,
            has_reported_shortage: false,
            table: Table::new(config.id_expiration),
            unfinished: Unfinished::default(),
        }
    }

    /// Appends an id's new state and applies it.
    fn write(&mut self, context: &mut Context<'_>, id: &Name, mut transaction: Transaction) {
        transaction.previous_id = Some(self.table.get(id).unwrap_or(&transaction).producer.id);
        transaction.updated_ms = context.now.unix_ms;
        context.records.push(Record { key: record::encode_key(id), value: Some(transaction.encode()) });
        self.table.apply(id, Some(transaction));
        self.table.schedule(id, context.now);
    }

    fn forget(&mut self, context: &mut Context<'_>, id: &Name) {
        context.records.push(Record { key: record::encode_key(id), value: None });
        self.table.apply(id, None);
    }

    /// Refuses a state whose record, or that of a later step of the same transaction, would not fit a batch.
    fn check_size(context: &Context<'_>, id: &str, transaction: &Transaction) -> Result<(), ErrorCode> {
        /// The key's type and length, and every tagged field.
        const MARGIN_BYTES: usize = 40;
        let bytes = id.len() + transaction.encode().len() + MARGIN_BYTES + Context::RECORD_OVERHEAD_BYTES;
        if bytes <= context.max_write_bytes { Ok(()) } else { Err(ErrorCode::UnknownServerError) }
    }

    fn answer(&mut self, context: &mut Context<'_>, reply_to: ReplyTo, request: TransactionRequest) {
        let response = match request {
            TransactionRequest::Init { transactional_id, timeout_ms, expected, spare_id } => {
                self.init(context, &transactional_id, timeout_ms, expected, spare_id).into()
            }
            TransactionRequest::Enrol { enrolment, protocol } => {
                TransactionResponse::Enrolled(self.enrol(context, &enrolment, protocol))
            }
            TransactionRequest::End { transactional_id, producer, outcome, protocol, spare_id } => {
                self.end(context, &transactional_id, producer, end::Ending { outcome, protocol, spare_id }).into()
            }
            TransactionRequest::Describe(id) => TransactionResponse::Described(self.describe(&id)),
            TransactionRequest::List(request) => TransactionResponse::Listed(self.list(context.now, &request)),
            TransactionRequest::AwaitDecisions { after } => return self.await_decisions(context, reply_to, after),
            TransactionRequest::MarkersWritten(decisions) => {
                decisions.iter().for_each(|(id, serial)| self.handle_markers_written(context, id, *serial));
                TransactionResponse::Noted
            }
        };
        context.replies.push((reply_to, response));
    }
}

impl StateMachine for Transactions {
    type Request = TransactionRequest;
    type Response = TransactionResponse;

    fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), RecordError> {
        if let Some(id) = record::decode_key(key)? {
            self.table.apply(&id.into(), value.map(Transaction::decode).transpose()?);
        }
        Ok(())
    }

    /// An operator needs the list most while a partition is short of replicas.
    fn is_glance(request: &TransactionRequest) -> bool {
        matches!(request, TransactionRequest::List(_))
    }

    fn handle_loaded(&mut self, context: &mut Context<'_>) {
        let ids: Vec<_> = self.table.iter().map(|(id, transaction)| (id.clone(), transaction.state)).collect();
        for (id, state) in ids {
            match state {
                State::Prepared(_) => self.start_markers(context, &id),
                _ => self.table.schedule(&id, context.now),
            }
        }
    }

    fn handle_request(&mut self, context: &mut Context<'_>, reply_to: ReplyTo, request: TransactionRequest) {
        if let Some(request) = self.unfinished.hold(context.now, reply_to, request) {
            self.answer(context, reply_to, request);
            self.announce_decisions(context);
        }
    }

    /// A deleted partition stays in its transactions, and is passed over by the sender of the markers.
    fn handle_metadata(&mut self, _: &mut Context<'_>, _: &Delta) {}

    fn next_deadline(&self) -> Option<Duration> {
        let deadlines = [self.table.next_timeout(), self.table.next_expiry(), self.unfinished.next_release()];
        deadlines.into_iter().flatten().map(|(deadline, _)| *deadline).min()
    }

    fn handle_timers(&mut self, context: &mut Context<'_>) {
        let now = context.now.monotonic;
        let due = |next: Option<&(Duration, Name)>| next.filter(|(at, _)| *at <= now).map(|(_, id)| id.clone());
        for _ in 0..TIMERS_PER_TURN {
            if let Some(id) = due(self.table.next_timeout()) {
                tracing::info!(transactional_id = %id, "the transaction of {id:?} has timed out, and is aborted");
                self.fence(context, &id);
            } else if let Some(id) = due(self.unfinished.next_release()) {
                self.release(context, &id);
            } else if let Some(id) = due(self.table.next_expiry()) {
                self.forget(context, &id);
            } else {
                break;
            }
        }
        self.announce_decisions(context);
    }
}
