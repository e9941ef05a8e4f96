//! What a request asks for its batches, and the gathering of their answers.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use ringmill_net::server::Credit;
use ringmill_observe::Timing;
use ringmill_rt::{Rt, ShardId};
use ringmill_wire::produce::PartitionResponse;

use super::passage::{Passage, Waits};
use super::{Claim, ProduceMessage};
use crate::Shard;
use crate::links::Message;

/// What an acknowledgement waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    /// `acks=0` and `acks=1`: the leader's page cache, or its disk where the topic asks for that.
    Leader,
    /// `acks=all`: the high watermark.
    All,
    /// The leader's page cache. A coordinator holds its own replies for the high watermark, so its batches share syncs.
    Coordinator,
}

/// Stands for a connection, whose batches keep their order. Two that are equal by chance may wait for each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sender(pub u64);

/// What holds for all batches of a request.
#[derive(Clone, Debug)]
pub struct Terms {
    /// What their acknowledgements wait for.
    pub acks: Acks,
    /// A batch that has waited this long for followers is answered with an error, and stays in the log.
    pub timeout: Duration,
    /// Who sent them.
    pub sender: Sender,
    /// Whose transaction the transactional ones belong to. They must all be of one producer.
    pub claim: Option<Arc<Claim>>,
}

/// Who waits for a call.
pub(super) enum Caller {
    Local { credit: Cell<Option<Credit>>, waker: Cell<Option<Waker>> },
    Peer { shard: Weak<Shard>, origin: ShardId, call: usize },
}

impl Caller {
    /// `credit` is dropped once every batch is written.
    pub(super) fn local(credit: Option<Credit>) -> Self {
        Self::Local { credit: Cell::new(credit), waker: Cell::new(None) }
    }
}

/// The batches of one request, or of the part of it that another shard sent here.
pub(super) struct Call {
    pub(super) terms: Terms,
    responses: RefCell<Vec<PartitionResponse>>,
    unwritten: Cell<usize>,
    unanswered: Cell<usize>,
    caller: Caller,
    rt: Rt,
    /// That of the batch that was answered last.
    passage: Cell<Passage>,
}

impl Call {
    pub(super) fn new(
        rt: &Rt,
        terms: Terms,
        responses: Vec<PartitionResponse>,
        batches: usize,
        caller: Caller,
    ) -> Rc<Self> {
        let (unwritten, unanswered) = (Cell::new(batches), Cell::new(batches));
        let passage = Cell::new(Passage { taken: rt.recent(), ..Passage::default() });
        let (responses, rt) = (RefCell::new(responses), rt.clone());
        Rc::new(Self { terms, responses, unwritten, unanswered, caller, rt, passage })
    }

    pub(super) fn ticket(self: &Rc<Self>, place: usize, is_written: bool) -> Ticket {
        Ticket { call: self.clone(), place, is_written }
    }

    pub(super) fn advance(&self, written: usize, answered: usize) {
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
                let answered = ProduceMessage::Answered {
                    call: *call,
                    responses: self.responses.take(),
                    passage: self.passage.get(),
                };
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

/// One batch's part in its call.
pub(crate) struct Ticket {
    call: Rc<Call>,
    place: usize,
    is_written: bool,
}

impl Ticket {
    pub(crate) fn terms(&self) -> &Terms {
        &self.call.terms
    }

    /// The batch has left memory, and its answer has to wait.
    pub(crate) fn written(&mut self) {
        self.is_written = true;
        self.call.advance(1, 0);
    }

    /// Answers for a batch that has waited for nothing since its write, or was never written.
    pub(crate) fn answer(self, response: PartitionResponse) {
        let (now, passage) = (self.call.rt.recent(), self.call.passage.get());
        let passage = Passage { place: self.place, waits: Waits::none(now), answered: now, returned: None, ..passage };
        self.conclude(response, passage);
    }

    pub(crate) fn answer_after(self, response: PartitionResponse, waits: Waits) {
        let (answered, passage) = (self.call.rt.recent(), self.call.passage.get());
        let passage = Passage { place: self.place, waits, answered, returned: None, ..passage };
        self.conclude(response, passage);
    }

    pub(super) fn conclude(self, response: PartitionResponse, passage: Passage) {
        self.call.passage.set(passage);
        self.call.responses.borrow_mut()[self.place] = response;
        self.call.advance(usize::from(!self.is_written), 1);
    }
}

/// A request whose batches are on their way. Dropping it does not stop them.
pub struct Producing(pub(super) Rc<Call>);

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

    /// Goes on with the request's `timing` up to the last answer, and says which of the responses that was.
    #[inline]
    pub fn time(&self, timing: &mut Timing) -> usize {
        let passage = self.0.passage.get();
        passage.time(timing);
        passage.place
    }

    /// The request's responses, once.
    pub fn take_responses(&self) -> Vec<PartitionResponse> {
        assert!(self.is_done());
        self.0.responses.take()
    }
}
