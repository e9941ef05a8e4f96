//! The way of a produce request's batches to their owners, and of the acknowledgements back.
//!
//! Batches join their partitions' intakes in the order in which they were submitted, here or through a mailbox. One
//! task then writes every partition that has any, so the batches that arrived together leave in one write each.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use ringmill_net::server::Credit;
use ringmill_rt::{Queue, ShardId, Signal, Spare};
use ringmill_wire::batch::ValidBatch;
use ringmill_wire::produce::PartitionResponse;
use slab::Slab;
use smallvec::SmallVec;

use crate::links::Message;
use crate::partition::Partition;
use crate::{Owned, Shard};

/// How long a busy shard goes on taking batches in before it writes them.
const MAX_GATHERING: Duration = Duration::from_millis(1);

/// What an acknowledgement waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    /// `acks=0` and `acks=1`: the leader's page cache, or its disk where the topic asks for that.
    Leader,
    /// `acks=all`: the high watermark.
    All,
    /// As [`Acks::Leader`], for a coordinator, which holds its own replies for the high watermark.
    Coordinator,
}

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
        acks: Acks,
        timeout: Duration,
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
    },
}

/// Who waits for a call.
enum Caller {
    Local { credit: Cell<Option<Credit>>, waker: Cell<Option<Waker>> },
    Peer { shard: Weak<Shard>, origin: ShardId, call: usize },
}

/// The batches of one request, or of the part of it that another shard sent here.
struct Call {
    acks: Acks,
    timeout: Duration,
    responses: RefCell<Vec<PartitionResponse>>,
    unwritten: Cell<usize>,
    unanswered: Cell<usize>,
    caller: Caller,
}

impl Call {
    fn new(
        acks: Acks,
        timeout: Duration,
        responses: Vec<PartitionResponse>,
        batches: usize,
        caller: Caller,
    ) -> Rc<Self> {
        let (unwritten, unanswered) = (Cell::new(batches), Cell::new(batches));
        Rc::new(Self { acks, timeout, responses: RefCell::new(responses), unwritten, unanswered, caller })
    }

    fn advance(&self, written: usize, answered: usize) {
        self.unwritten.set(self.unwritten.get() - written);
        self.unanswered.set(self.unanswered.get() - answered);
        let (all_written, all_answered) = (written > 0 && self.unwritten.get() == 0, self.unanswered.get() == 0);
        match &self.caller {
            Caller::Local { credit, waker } => {
                if all_written {
                    credit.take();
                }
                if all_answered {
                    waker.take().into_iter().for_each(Waker::wake);
                }
            }
            Caller::Peer { shard, origin, call } if all_answered => {
                let answered = ProduceMessage::Answered { call: *call, responses: self.responses.take() };
                reply(shard, *origin, answered);
            }
            Caller::Peer { shard, origin, call } if all_written => {
                reply(shard, *origin, ProduceMessage::Written { call: *call });
            }
            Caller::Peer { .. } => {}
        }
    }
}

fn reply(shard: &Weak<Shard>, to: ShardId, message: ProduceMessage) {
    shard.upgrade().expect("a shard outlives the running of its tasks").send(to, Message::Produce(message));
}

/// One batch's claim on its call.
pub(crate) struct Ticket {
    call: Rc<Call>,
    place: usize,
    is_written: bool,
}

impl Ticket {
    pub(crate) fn acks(&self) -> Acks {
        self.call.acks
    }

    /// How long it may wait for followers.
    pub(crate) fn timeout(&self) -> Duration {
        self.call.timeout
    }

    /// The batch has left memory, and its answer has to wait.
    pub(crate) fn written(&mut self) {
        self.is_written = true;
        self.call.advance(1, 0);
    }

    pub(crate) fn answer(self, response: PartitionResponse) {
        self.call.responses.borrow_mut()[self.place] = response;
        self.call.advance(usize::from(!self.is_written), 1);
    }
}

/// A request whose batches are on their way. Dropping it does not stop them.
pub struct Producing(Rc<Call>);

impl Producing {
    /// Whether every batch has its answer.
    pub fn is_done(&self) -> bool {
        self.0.unanswered.get() == 0
    }

    /// Ready once [`Producing::is_done`].
    pub fn poll_done(&self, cx: &mut Context<'_>) -> Poll<()> {
        match &self.0.caller {
            Caller::Local { waker, .. } if !self.is_done() => {
                waker.set(Some(cx.waker().clone()));
                Poll::Pending
            }
            _ => Poll::Ready(()),
        }
    }

    /// The request's responses.
    pub fn into_responses(self) -> Vec<PartitionResponse> {
        assert!(self.is_done());
        self.0.responses.take()
    }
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
    /// A batch that has waited `timeout` for followers is answered with an error, and stays in the log.
    pub fn produce(
        &self,
        acks: Acks,
        timeout: Duration,
        responses: Vec<PartitionResponse>,
        submissions: impl ExactSizeIterator<Item = Submission>,
        credit: Option<Credit>,
    ) -> Producing {
        let batches = submissions.len();
        let caller = Caller::Local { credit: Cell::new(credit.filter(|_| batches > 0)), waker: Cell::new(None) };
        let call = Call::new(acks, timeout, responses, batches, caller);
        let mut remote: SmallVec<[(ShardId, Vec<Submission>); 4]> = SmallVec::new();
        for submission in submissions {
            let owner = submission.partition.owner;
            if owner == self.id() {
                self.take_in(&call, submission.place, submission);
            } else if let Some((_, group)) = remote.iter_mut().find(|(shard, _)| *shard == owner) {
                group.push(submission);
            } else {
                remote.push((owner, vec![submission]));
            }
        }
        for (owner, submissions) in remote {
            let places = submissions.iter().map(|submission| submission.place).collect();
            let forwarded = Forwarded { call: call.clone(), places, is_written: false };
            let call = self.appends.forwarded.borrow_mut().insert(forwarded);
            self.send(owner, Message::Produce(ProduceMessage::Append { call, acks, timeout, submissions }));
        }
        Producing(call)
    }

    pub(crate) fn handle_produce_message(self: &Rc<Self>, from: ShardId, message: ProduceMessage) {
        match message {
            ProduceMessage::Append { call, acks, timeout, submissions } => {
                let blank = |_| PartitionResponse::failed(0, ringmill_wire::ErrorCode::UnknownServerError);
                let caller = Caller::Peer { shard: Rc::downgrade(self), origin: from, call };
                let call = Call::new(acks, timeout, submissions.iter().map(blank).collect(), submissions.len(), caller);
                for (place, submission) in submissions.into_iter().enumerate() {
                    self.take_in(&call, place, submission);
                }
            }
            ProduceMessage::Written { call } => {
                let forwarded = &mut self.appends.forwarded.borrow_mut()[call];
                forwarded.is_written = true;
                forwarded.call.advance(forwarded.places.len(), 0);
            }
            ProduceMessage::Answered { call, responses } => {
                let Forwarded { call, places, is_written } = self.appends.forwarded.borrow_mut().remove(call);
                for (&place, response) in places.iter().zip(responses) {
                    Ticket { call: call.clone(), place, is_written }.answer(response);
                }
            }
        }
    }

    fn take_in(&self, call: &Rc<Call>, place: usize, submission: Submission) {
        let (ticket, id) = (Ticket { call: call.clone(), place, is_written: false }, submission.partition.id);
        match self.partition(id) {
            Ok(partition) => {
                self.appends.taken.update(|count| count + 1);
                if partition.take_in(self, submission.batch, ticket) {
                    self.appends.due.borrow_mut().push(partition);
                    self.appends.became_due.notify();
                }
            }
            Err(error) => {
                let current_leader = self.hint(id, error);
                ticket.answer(PartitionResponse { current_leader, ..PartitionResponse::failed(id.index, error) });
            }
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
