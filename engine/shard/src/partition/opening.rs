//! Holds a batch that would open a transaction until its coordinator agrees.
//!
//! The log gives a permit before the coordinator is asked, and refuses the batch if the producer's marker comes in
//! between. So a late write opens no transaction that nobody would end. Markers never wait here, as the coordinator's
//! answer may itself wait for one.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use ringmill_log::{Entry, Permit, Standing};
use ringmill_wire::batch::ValidBatch;
use ringmill_wire::produce::PartitionResponse;
use ringmill_wire::transaction::{PartitionName, Producer, Protocol};
use ringmill_wire::{ApiError, ErrorCode, LeaderEpoch};

use super::Partition;
use super::gate::{Source, Turn};
use crate::produce::Ticket;
use crate::{Claim, Shard};

/// A client's batch that has not joined the intake yet.
pub(super) struct Arrival {
    batch: ValidBatch,
    pub(super) ticket: Ticket,
}

impl Arrival {
    fn producer(&self) -> Producer {
        Producer { id: self.batch.header().producer_id, epoch: self.batch.header().producer_epoch }
    }

    fn source(&self) -> Source {
        let header = self.batch.header();
        Source { producer: header.has_producer_id().then_some(header.producer_id), sender: self.ticket.terms().sender }
    }

    /// The transaction that the batch is part of, if any. As in Kafka, the flag means nothing without a producer.
    fn claim(&self) -> Option<&Arc<Claim>> {
        let header = self.batch.header();
        self.ticket.terms().claim.as_ref().filter(|_| header.is_transactional() && header.has_producer_id())
    }
}

/// A transaction that is to be opened on a partition, once its coordinator agrees.
pub(crate) struct Opening {
    partition: Rc<Partition>,
    turn: Turn,
    first_sequence: i32,
    permit: Permit,
    pub(crate) name: PartitionName,
    pub(crate) producer: Producer,
    pub(crate) claim: Arc<Claim>,
}

impl Opening {
    /// Takes a fresh permit if a marker has made the last one void. If so, the coordinator must be asked again.
    pub(crate) fn renew_void_permit(&mut self) -> bool {
        if self.partition.led_epoch().is_none() || self.is_permitted() {
            return false;
        }
        let standing = self.partition.log.standing(self.producer, self.first_sequence, self.claim.protocol);
        let Ok(Standing::Unopened(permit)) = standing else { return false };
        self.permit = permit;
        true
    }

    fn is_permitted(&self) -> bool {
        self.partition.log.check_permit(self.producer, Some(self.permit)).is_ok()
    }

    /// Lets the batch in or refuses it, and moves on those that waited behind it. A change of role has answered them all.
    pub(crate) fn settle(self, shard: &Rc<Shard>, verdict: &Result<(), ApiError>) {
        let partition = &self.partition;
        // A definite refusal may be older than a later batch, whose producer has added the partition since.
        let holds_for_later = verdict.as_ref().err().is_none_or(|error| is_passing(error.code));
        let (mut free, mut openings) = (BTreeSet::from([self.turn]), Vec::new());
        while let Some(turn) = free.pop_first() {
            let Some((source, next)) = partition.gate.borrow_mut().release(turn) else { continue };
            let is_alike = next.producer() == self.producer && next.claim() == Some(&self.claim);
            let is_covered = turn == self.turn || (is_alike && holds_for_later);
            match verdict {
                Ok(()) if is_covered && self.is_permitted() => {
                    partition.enqueue(shard, Entry::client(next.batch, Some(self.permit)), next.ticket);
                }
                Err(error) if is_covered => {
                    next.ticket.answer(PartitionResponse::failed(self.name.index, error.clone()));
                }
                _ => partition.pass(shard, turn, next, &mut openings),
            }
            free.extend(partition.gate.borrow().freed_by(turn, source));
        }
        shard.note_intake(self.partition);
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
    pub(crate) fn take_in(
        self: &Rc<Self>,
        shard: &Shard,
        batch: ValidBatch,
        ticket: Ticket,
        openings: &mut Vec<Opening>,
    ) {
        if !batch.header().is_transactional() && self.gate.borrow().is_empty() {
            return self.enqueue(shard, batch.into(), ticket);
        }
        let (turn, next) = (self.gate.borrow_mut().next_turn(), Arrival { batch, ticket });
        if self.gate.borrow().blocks(turn, next.source()) {
            self.gate.borrow_mut().hold(turn, next.source(), next);
        } else {
            self.pass(shard, turn, next, openings);
        }
    }

    /// Decides for a batch that has none to wait for.
    fn pass(self: &Rc<Self>, shard: &Shard, turn: Turn, next: Arrival, openings: &mut Vec<Opening>) {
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
        let (partition, name, claim) = (self.clone(), PartitionName { topic, index: self.id.index }, claim.clone());
        openings.push(Opening { partition, turn, first_sequence, permit, name, producer, claim });
        self.gate.borrow_mut().hold(turn, next.source(), next);
    }
}
