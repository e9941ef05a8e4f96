//! A leader's intake, its group commit, and its acknowledgements.

use std::rc::Rc;

use ringmill_cluster::replication::Leader;
use ringmill_log::{AppendError, Appended, Entry};
use ringmill_rt::{Instant, Queue};
use ringmill_wire::produce::PartitionResponse;
use ringmill_wire::{ApiError, ErrorCode};

use super::role::Role;
use super::{Change, Partition};
use crate::produce::Ticket;
use crate::volumes::Room;
use crate::{Acks, Shard};

/// A partition keeps room for this many batches between writes, so that it need not allocate.
const KEPT_BATCHES: usize = 16;

/// The batches that wait for the next write, in order.
#[derive(Default)]
pub(super) struct Intake {
    batches: Vec<Entry>,
    tickets: Vec<Ticket>,
    /// Empty between writes.
    outcomes: Vec<Result<Appended, AppendError>>,
    /// Whether a write is due or in flight, and will come back for these.
    has_writer: bool,
}

/// A batch that is written, and not yet as safe as its producer or its topic asks. It lasts as long as the lead.
pub(super) struct Unacknowledged {
    ticket: Ticket,
    appended: Appended,
    /// It is the batch that reached `flush.messages`.
    awaits_sync: bool,
    /// When its producer stops waiting for the followers.
    deadline: Option<Instant>,
}

impl Unacknowledged {
    fn is_safe(&self, leader: &Leader) -> bool {
        let safe_end = match self.ticket.terms().acks {
            Acks::Coordinator => return true,
            Acks::Leader => leader.stored_end(),
            Acks::All => leader.high_watermark(),
        };
        let end = self.appended.end_offset;
        end <= safe_end && (!self.awaits_sync || end <= leader.durable_end())
    }
}

impl Partition {
    /// Queues a batch for the next write.
    pub(crate) fn enqueue(&self, shard: &Shard, entry: Entry, ticket: Ticket) {
        if let Err(error) = self.admit(shard, ticket.terms().acks) {
            return ticket.answer(self.refusal(error.into()));
        }
        let volume = shard.volume(self.place());
        if volume.room() < if entry.is_from_client() { Room::ForProducers } else { Room::ForCoordinators } {
            let message = "The disk of the partition's leader is nearly full.";
            return ticket.answer(self.refusal(ApiError::new(ErrorCode::KafkaStorageError, message)));
        }
        volume.note_written(entry.batch().header().size);
        let mut intake = self.intake.borrow_mut();
        intake.batches.push(entry);
        intake.tickets.push(ticket);
    }

    /// True if batches are queued and the caller must see to it that [`Partition::write_intake`] runs.
    pub(crate) fn claim_writer(&self) -> bool {
        let mut intake = self.intake.borrow_mut();
        !intake.batches.is_empty() && !std::mem::replace(&mut intake.has_writer, true)
    }

    fn admit(&self, shard: &Shard, acks: Acks) -> Result<(), ErrorCode> {
        let Role::Leading(leading) = &*self.role.borrow() else {
            return self.check_health().and(Err(shard.absence(self.id)));
        };
        match acks {
            // It has most likely been replaced, and would take records only to lose them.
            Acks::Leader | Acks::All if !shard.is_in_contact() && leading.is_deserted(self.rt.now()) => {
                Err(ErrorCode::NotLeaderOrFollower)
            }
            Acks::All => leading.leader.check_min_isr(),
            Acks::Leader | Acks::Coordinator => Ok(()),
        }
    }

    /// Writes the batches that were held for a next leader that there is not to be.
    pub(super) fn resume_intake(self: &Rc<Self>) {
        if self.claim_writer() {
            self.rt.spawn(Queue::Requests, self.clone().write_intake());
        }
    }

    /// One write is in flight at a time, and the batches that arrive meanwhile go out together in the next.
    pub(crate) async fn write_intake(self: Rc<Self>) {
        while self.ask_leader(Leader::holds_appends) == Some(false) && !self.intake.borrow().batches.is_empty() {
            let mut taken = self.intake.replace(Intake { has_writer: true, ..Intake::default() });
            self.change.set(Some(Change::Append(self.rt.now())));
            self.log.append_all(taken.batches.drain(..), &mut taken.outcomes).await;
            self.change.set(None);
            self.written(&mut taken);
            if self.intake.borrow().batches.is_empty() && taken.batches.capacity() <= KEPT_BATCHES {
                self.intake.replace(taken);
            }
        }
        self.intake.borrow_mut().has_writer = false;
    }

    fn written(self: &Rc<Self>, taken: &mut Intake) {
        // No role begins during a write, so a leader is still the one that took these batches.
        let still_leads = self.lead(|leader| {
            leader.handle_append(self.log.end_offset());
            leader.handle_sync(self.log.durable_offset());
        });
        for (ticket, outcome) in taken.tickets.drain(..).zip(taken.outcomes.drain(..)) {
            match outcome {
                _ if still_leads.is_none() => ticket.answer(self.refusal(self.shard().absence(self.id).into())),
                Ok(appended) => self.acknowledge_when_safe(ticket, appended),
                Err(error) => self.refuse(ticket, &error),
            }
        }
        self.sync_if_due();
        if self.awaits_renewal.take() || still_leads.is_none() {
            self.show();
            self.follow_metadata();
        }
    }

    fn acknowledge_when_safe(self: &Rc<Self>, ticket: Ticket, appended: Appended) {
        let awaits_sync = self.count_towards_flush(appended.end_offset);
        let mut waiting = Unacknowledged { ticket, appended, awaits_sync, deadline: None };
        if self.ask_leader(|leader| waiting.is_safe(leader)) == Some(true) {
            return self.acknowledge(waiting);
        }
        if waiting.ticket.terms().acks == Acks::All && self.ask_leader(Leader::has_followers) == Some(true) {
            let deadline = self.rt.now() + waiting.ticket.terms().timeout;
            waiting.deadline = Some(deadline);
            self.expire_at(deadline);
        }
        waiting.ticket.written();
        self.unacknowledged.borrow_mut().push(waiting);
    }

    pub(super) fn refuse(self: &Rc<Self>, ticket: Ticket, error: &AppendError) {
        match error {
            AppendError::OutOfOrderSequence { .. } => self.refuse_if_leading(ticket, self.explain(error)),
            _ => ticket.answer(self.refusal(self.explain(error))),
        }
    }

    /// A leader that has been replaced lacks the batches that its successor took. Told of a gap, their producer would
    /// start afresh, and store again what it had in flight.
    fn refuse_if_leading(self: &Rc<Self>, mut ticket: Ticket, refusal: ApiError) {
        if self.ask_leader(Leader::has_followers) != Some(true) {
            return ticket.answer(self.refusal(refusal));
        }
        ticket.written();
        let (partition, epoch) = (self.clone(), self.led_epoch());
        self.rt.run_or_spawn(Queue::Requests, async move {
            let error = match partition.rt.timeout(ticket.terms().timeout, partition.confirm_lead()).await {
                Some(true) => refusal,
                Some(false) if partition.led_epoch() == epoch => ErrorCode::NotEnoughReplicas.into(),
                Some(false) => partition.shard().absence(partition.id).into(),
                None => ErrorCode::RequestTimedOut.into(),
            };
            ticket.answer(partition.refusal(error));
        });
    }

    fn acknowledge(&self, Unacknowledged { ticket, appended, .. }: Unacknowledged) {
        let (base, time) = (appended.base_offset, appended.log_append_time);
        ticket.answer(PartitionResponse::appended(self.id.index, base, time, self.log.start_offset()));
    }

    pub(super) fn acknowledge_the_safe(&self) {
        self.ask_leader(|leader| {
            let mut unacknowledged = self.unacknowledged.borrow_mut();
            unacknowledged.extract_if(.., |waiting| waiting.is_safe(leader)).for_each(|safe| self.acknowledge(safe));
        });
    }

    /// Most batches are acknowledged long before their deadlines, so one timer serves for all that are due later.
    fn expire_at(self: &Rc<Self>, deadline: Instant) {
        if self.next_expiry.get().is_some_and(|next| next <= deadline) {
            return;
        }
        self.next_expiry.set(Some(deadline));
        let (partition, due) = (Rc::downgrade(self), self.rt.sleep_until(deadline));
        self.rt.spawn(Queue::Requests, async move {
            due.await;
            if let Some(partition) = partition.upgrade().filter(|it| it.next_expiry.get() == Some(deadline)) {
                partition.expire();
            }
        });
    }

    fn expire(self: &Rc<Self>) {
        let (now, mut unacknowledged) = (self.rt.now(), self.unacknowledged.borrow_mut());
        for overdue in unacknowledged.extract_if(.., |waiting| waiting.deadline.is_some_and(|due| due <= now)) {
            overdue.ticket.answer(self.refusal(ErrorCode::RequestTimedOut.into()));
        }
        self.next_expiry.set(None);
        unacknowledged
            .iter()
            .filter_map(|waiting| waiting.deadline)
            .min()
            .into_iter()
            .for_each(|at| self.expire_at(at));
    }

    pub(super) fn fail_waiters(&self, error: ErrorCode) {
        self.unacknowledged.take().into_iter().for_each(|waiting| waiting.ticket.answer(self.refusal(error.into())));
        self.changed.notify();
    }

    /// The lead is lost, so what waits may yet be truncated, and what is queued is never written.
    pub(super) fn turn_all_away(&self, error: ErrorCode) {
        self.fail_waiters(error);
        let mut intake = self.intake.borrow_mut();
        intake.batches.clear();
        let held = self.gate.borrow_mut().release_all().map(|held| held.ticket);
        intake.tickets.drain(..).chain(held).for_each(|ticket| ticket.answer(self.refusal(error.into())));
    }

    pub(crate) fn explain(&self, error: &AppendError) -> ApiError {
        match error {
            // The broker's paths are no business of a client's.
            AppendError::Storage(fault) => self.report(fault).into(),
            _ => ApiError::new(error.code(), error.to_string()),
        }
    }

    pub(super) fn refusal(&self, error: ApiError) -> PartitionResponse {
        let (log_start_offset, current_leader) = (self.log.start_offset(), self.shard().hint(self.id, error.code));
        PartitionResponse { log_start_offset, current_leader, ..PartitionResponse::failed(self.id.index, error) }
    }
}
