//! A partition's intake, its group commit, and its acknowledgements.

use std::rc::Rc;

use ringmill_log::{AppendError, Appended};
use ringmill_rt::Queue;
use ringmill_wire::batch::ValidBatch;
use ringmill_wire::produce::PartitionResponse;
use ringmill_wire::{ApiError, ErrorCode, Offset};

use super::Partition;
use crate::Acks;
use crate::produce::Ticket;

/// A partition keeps room for this many batches between writes, so that it need not allocate.
const KEPT_BATCHES: usize = 16;

/// The batches that wait for the next write, in order.
#[derive(Default)]
pub(super) struct Intake {
    batches: Vec<ValidBatch>,
    tickets: Vec<Ticket>,
    /// Empty between writes.
    outcomes: Vec<Result<Appended, AppendError>>,
    /// Whether a write is due or in flight, and will come back for these.
    has_writer: bool,
}

/// A batch that is written, and not yet as safe as its producer or its topic asks.
pub(super) struct Unacknowledged {
    ticket: Ticket,
    appended: Appended,
    /// It is the batch that reached `flush.messages`.
    awaits_sync: bool,
}

impl Partition {
    /// Queues a batch. Returns true if the caller must see to it that [`Partition::write_intake`] runs.
    pub(crate) fn take_in(&self, batch: ValidBatch, ticket: Ticket) -> bool {
        if let (Acks::All, Err(error)) = (ticket.acks(), self.leader.borrow().check_min_isr()) {
            ticket.answer(self.refusal(error.into()));
            return false;
        }
        let mut intake = self.intake.borrow_mut();
        intake.batches.push(batch);
        intake.tickets.push(ticket);
        !std::mem::replace(&mut intake.has_writer, true)
    }

    /// One write is in flight at a time, and the batches that arrive meanwhile go out together in the next.
    pub(crate) async fn write_intake(self: Rc<Self>) {
        loop {
            let mut taken = self.intake.replace(Intake { has_writer: true, ..Intake::default() });
            self.log.append_all(taken.batches.drain(..), &mut taken.outcomes).await;

            let raised = self.leader.borrow_mut().handle_append(self.log.end_offset());
            for (ticket, outcome) in taken.tickets.drain(..).zip(taken.outcomes.drain(..)) {
                match outcome {
                    Ok(appended) => self.acknowledge_when_safe(ticket, appended),
                    Err(error) => ticket.answer(self.refusal(self.explain(&error))),
                }
            }
            self.progressed(raised);
            self.sync_if_due();

            if self.intake.borrow().batches.is_empty() {
                let kept = if taken.batches.capacity() <= KEPT_BATCHES { taken } else { Intake::default() };
                self.intake.replace(Intake { has_writer: false, ..kept });
                return;
            }
        }
    }

    fn acknowledge_when_safe(&self, ticket: Ticket, appended: Appended) {
        let unflushed = appended.end_offset - self.sync_target.get();
        let awaits_sync = self.settings.get().flush_messages.is_some_and(|limit| unflushed >= limit as i64);
        if awaits_sync {
            self.sync_target.set(appended.end_offset);
        }
        let mut waiting = Unacknowledged { ticket, appended, awaits_sync };
        if self.is_safe(&waiting) {
            self.acknowledge(waiting);
        } else {
            waiting.ticket.written();
            self.unacknowledged.borrow_mut().push(waiting);
        }
    }

    fn is_safe(&self, waiting: &Unacknowledged) -> bool {
        let leader = self.leader.borrow();
        let safe_end = match waiting.ticket.acks() {
            Acks::Leader => leader.stored_end(),
            Acks::All => leader.high_watermark(),
        };
        let end = waiting.appended.end_offset;
        end <= safe_end && (!waiting.awaits_sync || end <= leader.durable_end())
    }

    fn acknowledge(&self, Unacknowledged { ticket, appended, .. }: Unacknowledged) {
        let (base, time) = (appended.base_offset, appended.log_append_time);
        ticket.answer(PartitionResponse::appended(self.index, base, time, self.log.start_offset()));
    }

    /// Tells the waiting fetches of a new high watermark, and acknowledges what has become safe.
    pub(super) fn progressed(&self, raised: Option<Offset>) {
        if raised.is_some() {
            self.changed.notify();
            self.acknowledge_the_safe();
        }
    }

    fn acknowledge_the_safe(&self) {
        let mut unacknowledged = self.unacknowledged.borrow_mut();
        unacknowledged.extract_if(.., |waiting| self.is_safe(waiting)).for_each(|waiting| self.acknowledge(waiting));
    }

    pub(super) fn fail_waiters(&self, error: ErrorCode) {
        self.unacknowledged.take().into_iter().for_each(|waiting| waiting.ticket.answer(self.refusal(error.into())));
        self.changed.notify();
    }

    /// Holds what is written already to new flush settings, since no further write may come to set them off.
    pub(super) fn restart_flushing(self: &Rc<Self>) {
        let log_end = self.leader.borrow().log_end();
        if self.settings.get().flush_messages.is_some_and(|limit| log_end - self.sync_target.get() >= limit as i64) {
            self.sync_target.set(log_end);
        }
        // A timer that runs on the old interval may be far off. When it does end, it only syncs early.
        self.has_flush_timer.set(false);
        self.sync_if_due();
    }

    fn sync_if_due(self: &Rc<Self>) {
        let (log_end, durable_end) = (self.leader.borrow().log_end(), self.leader.borrow().durable_end());
        if self.sync_target.get() > durable_end && !self.is_syncing.replace(true) {
            self.rt.spawn(Queue::Requests, self.clone().sync_to_target());
        }
        if let Some(interval) = self.settings.get().flush_interval
            && log_end > self.sync_target.get()
            && !self.has_flush_timer.replace(true)
        {
            let partition = self.clone();
            self.rt.spawn(Queue::Requests, async move {
                partition.rt.sleep(interval).await;
                partition.has_flush_timer.set(false);
                partition.sync_target.set(partition.leader.borrow().log_end());
                partition.sync_if_due();
            });
        }
    }

    async fn sync_to_target(self: Rc<Self>) {
        while self.sync_target.get() > self.leader.borrow().durable_end() {
            match self.log.sync().await {
                Ok(durable) => {
                    // In the middle of an append that rolls, the log is ahead of what the leader has been told.
                    let durable = durable.min(self.leader.borrow().log_end());
                    let raised = self.leader.borrow_mut().handle_sync(durable);
                    self.progressed(raised);
                    self.acknowledge_the_safe();
                }
                Err(fault) => {
                    self.fail_waiters(self.report(&fault));
                    break;
                }
            }
        }
        self.is_syncing.set(false);
    }

    fn explain(&self, error: &AppendError) -> ApiError {
        let code = match error {
            AppendError::StaleProducerEpoch { .. } => ErrorCode::InvalidProducerEpoch,
            AppendError::OutOfOrderSequence { .. } => ErrorCode::OutOfOrderSequenceNumber,
            // The broker's paths are no business of a client's.
            AppendError::Storage(fault) => return self.report(fault).into(),
        };
        ApiError::new(code, error.to_string())
    }

    fn refusal(&self, error: ApiError) -> PartitionResponse {
        PartitionResponse { log_start_offset: self.log.start_offset(), ..PartitionResponse::failed(self.index, error) }
    }
}
