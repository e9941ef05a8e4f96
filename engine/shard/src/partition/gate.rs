//! Holds a batch that would open a transaction until its coordinator agrees, and with it those that must not overtake it.
//!
//! The log gives a permit before the coordinator is asked, and refuses the batch if the producer's marker comes in
//! between. So a late write opens no transaction that nobody would end. Markers never wait here, as the coordinator's
//! answer may itself wait for one.

use std::rc::Rc;
use std::sync::Arc;

use ringmill_log::{Entry, Permit, Standing};
use ringmill_wire::batch::ValidBatch;
use ringmill_wire::produce::PartitionResponse;
use ringmill_wire::transaction::{PartitionName, Producer, Protocol};
use ringmill_wire::{ApiError, ErrorCode, LeaderEpoch, ProducerId};
use rustc_hash::FxHashSet;

use super::Partition;
use crate::produce::Ticket;
use crate::{Claim, Sender, Shard};

#[derive(Default)]
pub(super) struct Gate {
    /// In the order of arrival.
    held: Vec<Held>,
    producers: FxHashSet<ProducerId>,
    senders: FxHashSet<Sender>,
    /// How many enrolments have been begun, ever.
    enrolments: u64,
}

pub(super) struct Held {
    batch: ValidBatch,
    pub(super) ticket: Ticket,
    /// The enrolment that was begun for it. With none, it waits only for batches before it.
    enrolment: Option<u64>,
}

impl Held {
    fn producer(&self) -> Producer {
        Producer { id: self.batch.header().producer_id, epoch: self.batch.header().producer_epoch }
    }

    /// The transaction that the batch is part of, if any.
    fn claim(&self) -> Option<&Arc<Claim>> {
        self.ticket.terms().claim.as_ref().filter(|_| self.batch.header().is_transactional())
    }
}

impl Gate {
    fn blocks(&self, next: &Held) -> bool {
        self.producers.contains(&next.producer().id) || self.senders.contains(&next.ticket.terms().sender)
    }

    fn hold(&mut self, held: Held) {
        self.producers.extend(Some(held.producer().id).filter(|id| *id != Producer::NONE.id));
        self.senders.insert(held.ticket.terms().sender);
        self.held.push(held);
    }

    pub(super) fn drain(&mut self) -> Vec<Held> {
        std::mem::replace(self, Self { enrolments: self.enrolments, ..Self::default() }).held
    }
}

/// A transaction that is to be opened on a partition, once its coordinator agrees.
pub(crate) struct Opening {
    partition: Rc<Partition>,
    number: u64,
    first_sequence: i32,
    permit: Permit,
    pub(crate) name: PartitionName,
    pub(crate) producer: Producer,
    pub(crate) claim: Arc<Claim>,
}

impl Opening {
    /// Takes a fresh permit if a marker has made the last one void. If so, the coordinator must be asked again.
    pub(crate) fn renew_void_permit(&mut self) -> bool {
        let log = &self.partition.log;
        if self.partition.led_epoch().is_none() || log.check_permit(self.producer, Some(self.permit)).is_ok() {
            return false;
        }
        let standing = log.standing(self.producer, self.first_sequence, self.claim.protocol);
        let Ok(Standing::Unopened(permit)) = standing else { return false };
        self.permit = permit;
        true
    }

    /// Lets the batch in or refuses it, and moves on those that waited behind it.
    pub(crate) fn settle(self, shard: &Rc<Shard>, verdict: &Result<(), ApiError>) {
        let partition = &self.partition;
        // A definite refusal may be older than a later batch, whose producer has added the partition since.
        let holds_for_later = verdict.as_ref().err().is_none_or(|error| is_passing(error.code));
        let (all, mut is_reached, mut openings) = (partition.gate.borrow_mut().drain(), false, Vec::new());
        for held in all {
            let is_own = held.enrolment == Some(self.number);
            is_reached |= is_own;
            if !is_own && (held.enrolment.is_some() || partition.gate.borrow().blocks(&held)) {
                partition.gate.borrow_mut().hold(held);
                continue;
            }
            let is_alike = held.producer() == self.producer && held.claim() == Some(&self.claim);
            let is_covered = is_own || (is_reached && is_alike && holds_for_later);
            match verdict {
                Ok(()) if is_covered && partition.log.check_permit(self.producer, Some(self.permit)).is_ok() => {
                    partition.enqueue(shard, Entry::client(held.batch, Some(self.permit)), held.ticket);
                }
                Err(error) if is_covered => held.ticket.answer(PartitionResponse::failed(self.name.index, error.clone())),
                _ => partition.pass(shard, held, &mut openings),
            }
        }
        partition.resume_intake();
        openings.into_iter().for_each(|opening| shard.start_enrolment(vec![opening]));
    }
}

/// Whether the producer will send the batch again.
fn is_passing(error: ErrorCode) -> bool {
    matches!(error, ErrorCode::NotEnoughReplicas | ErrorCode::ConcurrentTransactions)
}

impl Partition {
    /// Queues a client's batch, or holds it. The caller must start an enrolment for what this adds to `openings`.
    #[inline]
    pub(crate) fn take_in(self: &Rc<Self>, shard: &Shard, batch: ValidBatch, ticket: Ticket, openings: &mut Vec<Opening>) {
        if !batch.header().is_transactional() && self.gate.borrow().held.is_empty() {
            return self.enqueue(shard, batch.into(), ticket);
        }
        let next = Held { batch, ticket, enrolment: None };
        if self.gate.borrow().blocks(&next) {
            self.gate.borrow_mut().hold(next);
        } else {
            self.pass(shard, next, openings);
        }
    }

    /// Decides for a batch that has none to wait for.
    fn pass(self: &Rc<Self>, shard: &Shard, next: Held, openings: &mut Vec<Opening>) {
        let Some(claim) = next.claim() else { return self.enqueue(shard, next.batch.into(), next.ticket) };
        if let Err(error) = self.check_leader_epoch(LeaderEpoch::NONE) {
            return next.ticket.answer(self.refusal(error.into()));
        }
        let (producer, first_sequence) = (next.producer(), next.batch.header().base_sequence);
        let permit = match self.log.standing(producer, first_sequence, claim.protocol) {
            Ok(Standing::Open) => return self.enqueue(shard, next.batch.into(), next.ticket),
            Ok(Standing::Unopened(permit)) => permit,
            Err(error) => return self.refuse(next.ticket, &error),
        };
        if claim.protocol == Protocol::Explicit && !shard.config().transactions.verifies_partitions {
            return self.enqueue(shard, Entry::client(next.batch, Some(permit)), next.ticket);
        }
        let Some(topic) = shard.latest_image().topic_by_id(self.id.topic).map(|topic| topic.name().into()) else {
            return next.ticket.answer(self.refusal(ErrorCode::UnknownTopicOrPartition.into()));
        };
        let mut gate = self.gate.borrow_mut();
        gate.enrolments += 1;
        let (partition, number, claim) = (self.clone(), gate.enrolments, claim.clone());
        let name = PartitionName { topic, index: self.id.index };
        openings.push(Opening { partition, number, first_sequence, permit, name, producer, claim });
        gate.hold(Held { enrolment: Some(number), ..next });
    }
}
