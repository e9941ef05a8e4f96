//! A leader's intake, its group commit, and its acknowledgements.

use std::rc::Rc;

use ringmill_cluster::replication::Leader;
use ringmill_log::{AppendError, Appended, Entry};
use ringmill_rt::{Instant, Queue};
use ringmill_wire::produce::PartitionResponse;
use ringmill_wire::{ApiError, BrokerId, ErrorCode};

use super::role::Role;
use super::{Change, Partition};
use crate::produce::{Ticket, Waits};
use crate::volumes::Room;
use crate::{Acks, Shard, Traffic};

/// A partition keeps room for this many batches between writes, so that it need not allocate.
const KEPT_BATCHES: usize = 16;

/// The batches that wait for the next write, in order.
#[derive(Default)]
pub(super) struct Intake {
    batches: Vec<Entry>,
    /// Each with the bytes that its batch adds to the topic's traffic, unless it is a marker.
    tickets: Vec<(Ticket, Option<u32>)>,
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
    written: Instant,
    /// When the leader's own disk no longer held it back.
    synced: Option<Instant>,
}

impl Unacknowledged {
    fn is_safe(&self, leader: &Leader) -> bool {
        let safe_end = match self.ticket.terms().acks {
            Acks::Coordinator => return true,
            Acks::Leader => leader.stored_end(),
            Acks::All => leader.high_watermark(),
        };
        let end = self.appended.end_offset;
        end <= safe_end && self.is_stored(leader)
    }

    fn is_stored(&self, leader: &Leader) -> bool {
        self.appended.end_offset <= if self.awaits_sync { leader.durable_end() } else { leader.stored_end() }
    }

    /// `follower` is the one that has held the high watermark back until `now`.
    fn answer(self, response: PartitionResponse, now: Instant, follower: Option<BrokerId>) {
        let synced = self.synced.unwrap_or(now);
        let waits = Waits { written: self.written, synced, follower: follower.filter(|_| synced < now) };
        self.ticket.answer_after(response, waits);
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
        let header = entry.batch().header();
        volume.note_written(header.size);
        let bytes = (!header.is_control()).then_some(header.size as u32);
        let mut intake = self.intake.borrow_mut();
        intake.batches.push(entry);
        intake.tickets.push((ticket, bytes));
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
            self.listing.stir();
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
        for ((ticket, bytes), outcome) in taken.tickets.drain(..).zip(taken.outcomes.drain(..)) {
            if let (Some(bytes), Ok(Appended { base_offset, end_offset, is_duplicate: false, .. })) = (bytes, &outcome)
            {
                let (bytes_in, records_in) = (bytes.into(), (*end_offset - *base_offset) as u64);
                self.traffic.update(|sum| sum + Traffic { bytes_in, records_in, bytes_out: 0 });
            }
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
        let mut waiting =
            Unacknowledged { ticket, appended, awaits_sync, deadline: None, written: Instant::ZERO, synced: None };
        if self.ask_leader(|leader| waiting.is_safe(leader)) == Some(true) {
            return waiting.ticket.answer(self.acknowledgement(appended));
        }
        waiting.written = self.rt.recent();
        waiting.synced = (self.ask_leader(|leader| waiting.is_stored(leader)) == Some(true)).then_some(waiting.written);
        if waiting.ticket.terms().acks == Acks::All && self.ask_leader(Leader::has_followers) == Some(true) {
            let deadline = waiting.written + waiting.ticket.terms().timeout;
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

    fn acknowledgement(&self, appended: Appended) -> PartitionResponse {
        let (base, time) = (appended.base_offset, appended.log_append_time);
        PartitionResponse::appended(self.id.index, base, time, self.log.start_offset())
    }

    /// The follower that the batches which wait, if any, are waiting for.
    pub(super) fn awaited_follower(&self) -> Option<BrokerId> {
        if self.unacknowledged.borrow().is_empty() { None } else { self.ask_leader(Leader::slowest_follower)? }
    }

    /// `awaited` is [`Partition::awaited_follower`] from before the event that may have made some safe.
    pub(super) fn acknowledge_the_safe(&self, awaited: Option<BrokerId>) {
        self.ask_leader(|leader| {
            let (now, mut unacknowledged) = (self.rt.recent(), self.unacknowledged.borrow_mut());
            let is_safe = |waiting: &mut Unacknowledged| {
                waiting.synced = waiting.synced.or_else(|| waiting.is_stored(leader).then_some(now));
                waiting.is_safe(leader)
            };
            for safe in unacknowledged.extract_if(.., is_safe) {
                let response = self.acknowledgement(safe.appended);
                safe.answer(response, now, awaited);
            }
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
        let (now, awaited) = (self.rt.now(), self.awaited_follower());
        let mut unacknowledged = self.unacknowledged.borrow_mut();
        for overdue in unacknowledged.extract_if(.., |waiting| waiting.deadline.is_some_and(|due| due <= now)) {
            overdue.answer(self.refusal(ErrorCode::RequestTimedOut.into()), now, awaited);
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
        let now = self.rt.recent();
        self.unacknowledged.take().into_iter().for_each(|it| it.answer(self.refusal(error.into()), now, None));
        self.changed.notify();
    }

    /// The lead is lost, so what waits may yet be truncated, and what is queued is never written.
    pub(super) fn turn_all_away(&self, error: ErrorCode) {
        self.fail_waiters(error);
        let mut intake = self.intake.borrow_mut();
        intake.batches.clear();
        let held = self.gate.borrow_mut().release_all().map(|held| held.ticket);
        let queued = intake.tickets.drain(..).map(|(ticket, _)| ticket);
        queued.chain(held).for_each(|ticket| ticket.answer(self.refusal(error.into())));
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
