//! The way of a produce request's batches to their owners, and of the acknowledgements back.
//!
//! Batches join their partitions' intakes in the order in which they were submitted, here or through a mailbox. One
//! task then writes every partition that has any, so the batches that arrived together leave in one write each.

mod call;
mod enrolment;
mod own;
mod passage;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use ringmill_net::server::Credit;
use ringmill_rt::{Queue, ShardId, Signal, Spare};
use ringmill_wire::batch::ValidBatch;
use ringmill_wire::produce::PartitionResponse;
use slab::Slab;
use smallvec::SmallVec;

pub(crate) use self::call::Ticket;
pub use self::call::{Acks, Producing, Sender, Terms};
use self::call::{Call, Caller};
pub use self::enrolment::Claim;
use self::passage::Passage;
pub(crate) use self::passage::Waits;
use crate::links::Message;
use crate::partition::{Opening, Partition};
use crate::{Owned, Shard};

/// How long a busy shard goes on taking batches in before it writes them.
const MAX_GATHERING: Duration = Duration::from_millis(1);

/// A batch on its way to its partition.
pub struct Submission {
    /// Which of the request's responses is this batch's.
    pub place: usize,
    /// Where it goes.
    pub partition: Owned,
    /// The batch.
    pub batch: ValidBatch,
}

pub(crate) enum ProduceMessage {
    Append {
        call: usize,
        terms: Terms,
        submissions: Vec<Submission>,
    },
    /// Sent only when the acknowledgements are not ready as soon as the batches are written.
    Written {
        call: usize,
    },
    /// In the order of the submissions.
    Answered {
        call: usize,
        responses: Vec<PartitionResponse>,
        passage: Passage,
    },
}

/// The part of a local call that another shard is working on.
struct Forwarded {
    call: Rc<Call>,
    places: SmallVec<[usize; 4]>,
    is_written: bool,
}

#[derive(Default)]
pub(crate) struct Appends {
    forwarded: RefCell<Slab<Forwarded>>,
    due: RefCell<Vec<Rc<Partition>>>,
    became_due: Signal,
    /// How many batches have been taken in, ever.
    taken: Cell<u64>,
}

impl Shard {
    /// Sends batches to their partitions, behind all that this shard has sent before. `responses` has a place for each
    /// partition of the request, and those of the submissions are overwritten. `credit` is dropped once all are written.
    pub fn produce(
        self: &Rc<Self>,
        terms: Terms,
        responses: Vec<PartitionResponse>,
        submissions: impl ExactSizeIterator<Item = Submission>,
        credit: Option<Credit>,
    ) -> Producing {
        let batches = submissions.len();
        let call = Call::new(self.rt(), terms, responses, batches, Caller::local(credit.filter(|_| batches > 0)));
        let mut openings = Vec::new();
        let mut remote: SmallVec<[(ShardId, Vec<Submission>); 4]> = SmallVec::new();
        for submission in submissions {
            let owner = submission.partition.owner;
            self.recorder().bytes(submission.batch.len(), owner == self.id());
            if owner == self.id() {
                self.take_in(call.ticket(submission.place, false), submission, &mut openings);
            } else if let Some((_, group)) = remote.iter_mut().find(|(shard, _)| *shard == owner) {
                group.push(submission);
            } else {
                remote.push((owner, vec![submission]));
            }
        }
        for (owner, submissions) in remote {
            let places = submissions.iter().map(|submission| submission.place).collect();
            let forwarded = Forwarded { call: call.clone(), places, is_written: false };
            let (terms, call) = (call.terms.clone(), self.appends.forwarded.borrow_mut().insert(forwarded));
            self.send(owner, Message::Produce(ProduceMessage::Append { call, terms, submissions }));
        }
        self.start_enrolment(openings);
        Producing(call)
    }

    pub(crate) fn handle_produce_message(self: &Rc<Self>, from: ShardId, message: ProduceMessage) {
        match message {
            ProduceMessage::Append { call, terms, submissions } => {
                let blank = |_| PartitionResponse::failed(0, ringmill_wire::ErrorCode::UnknownServerError);
                let caller = Caller::Peer { shard: Rc::downgrade(self), origin: from, call };
                let call =
                    Call::new(self.rt(), terms, submissions.iter().map(blank).collect(), submissions.len(), caller);
                let mut openings = Vec::new();
                for (place, submission) in submissions.into_iter().enumerate() {
                    self.take_in(call.ticket(place, false), submission, &mut openings);
                }
                self.start_enrolment(openings);
            }
            ProduceMessage::Written { call } => {
                let forwarded = &mut self.appends.forwarded.borrow_mut()[call];
                forwarded.is_written = true;
                forwarded.call.advance(forwarded.places.len(), 0);
            }
            ProduceMessage::Answered { call, responses, passage } => {
                let Forwarded { call, places, is_written } = self.appends.forwarded.borrow_mut().remove(call);
                let passage =
                    Passage { place: places[passage.place], returned: Some((from, self.rt().recent())), ..passage };
                for (&place, response) in places.iter().zip(responses) {
                    call.ticket(place, is_written).conclude(response, passage);
                }
            }
        }
    }

    fn take_in(&self, ticket: Ticket, submission: Submission, openings: &mut Vec<Opening>) {
        let id = submission.partition.id;
        match self.partition(id) {
            Ok(partition) => {
                partition.take_in(self, submission.batch, ticket, openings);
                self.note_intake(partition);
            }
            Err(error) => {
                let current_leader = self.hint(id, error);
                ticket.answer(PartitionResponse { current_leader, ..PartitionResponse::failed(id.index, error) });
            }
        }
    }

    /// Sees to it that what has joined the partition's intake is written.
    pub(crate) fn note_intake(&self, partition: Rc<Partition>) {
        self.appends.taken.update(|count| count + 1);
        if partition.claim_writer() {
            self.appends.due.borrow_mut().push(partition);
            self.appends.became_due.notify();
        }
    }

    pub(crate) async fn write_due_partitions(self: Rc<Self>) {
        let (mut due, mut spare) = (Vec::new(), Spare::default());
        loop {
            self.appends.became_due.until(|| !self.appends.due.borrow().is_empty()).await;
            self.gather().await;
            std::mem::swap(&mut due, &mut self.appends.due.borrow_mut());
            for partition in due.drain(..) {
                self.rt().run_or_spawn_in(&mut spare, Queue::Requests, partition.write_intake());
                self.rt().yield_if_needed().await;
            }
        }
    }

    /// Lets in the batches that have reached the machine already, since a write costs less for each byte the longer it
    /// is. It never waits for one.
    async fn gather(&self) {
        let mut deadline = None;
        loop {
            let taken = self.appends.taken.get();
            self.rt().yield_to_events().await;
            if self.appends.taken.get() == taken {
                return;
            }
            let now = self.rt().now();
            if now >= *deadline.get_or_insert(now + MAX_GATHERING) {
                return;
            }
        }
    }
}
