//! The caller's end of a call link. It lasts for one connection: whoever calls again opens the next.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_channel::oneshot;
use futures_lite::future;
use ringmill_cluster::calls::{Call, Greeting, Reply, decode_frame, encode_frame};
use ringmill_cluster::{Broker, Endpoint};
use ringmill_net::Transport;
use ringmill_net::server::{ConnectionError, Inbound};
use ringmill_rt::{Instant, Queue, Rt, Signal};

use super::{ANSWER_PATIENCE, Broken, IDLE_LIMIT, MAX_CALLS, MAX_FRAME_BYTES, Unanswered};
use crate::Shard;

const CALL_TIMEOUT: Duration = ANSWER_PATIENCE.saturating_add(Duration::from_secs(1));
/// It leaves time for a second address.
const CONNECT_PATIENCE: Duration = Duration::from_secs(2);
const MAX_UNSENT_BYTES: usize = 4 << 20;

struct Waiting {
    since: Instant,
    reply: oneshot::Sender<Result<Reply, Unanswered>>,
}

pub(super) struct Line {
    greeting: Greeting,
    /// By number, and so by age. A call that its caller has given up stays, as it still counts against the callee.
    waiting: RefCell<BTreeMap<u64, Waiting>>,
    calls_made: Cell<u64>,
    last_call: Cell<Instant>,
    /// The calls that are made during one write go out together in the next.
    unsent: RefCell<Vec<u8>>,
    called: Signal,
}

impl Line {
    pub(super) async fn call(&self, rt: &Rt, call: &Call) -> Result<Reply, Unanswered> {
        let callee = self.greeting.callee;
        if self.waiting.borrow().len() == MAX_CALLS || self.unsent.borrow().len() > MAX_UNSENT_BYTES {
            return Err(Unanswered::Busy(callee));
        }
        let (number, (reply, answer)) = (self.calls_made.replace(self.calls_made.get() + 1), oneshot::channel());
        self.waiting.borrow_mut().insert(number, Waiting { since: rt.now(), reply });
        self.last_call.set(rt.now());
        encode_frame(number, call, &mut self.unsent.borrow_mut());
        self.called.notify();
        answer.await.unwrap_or_else(|_| Err(Unanswered::Unreachable(callee, Rc::new(Broken::Superseded))))
    }

    async fn run(self: Rc<Self>, shard: Rc<Shard>, endpoint: Option<Endpoint>) {
        let exchange = async {
            let stream = shard.dial(endpoint.as_ref(), &self.greeting.encode(), CONNECT_PATIENCE).await;
            let stream = stream.map_err(ConnectionError::Socket)?;
            future::or(self.listen(&shard, &stream), self.send(shard.rt(), &stream)).await
        };
        let cause = Rc::new(future::or(exchange, self.keep_time(shard.rt())).await.err().unwrap_or(Broken::Superseded));
        shard.peers.lines.borrow_mut().remove(&(self.greeting.callee, self.greeting.callee_epoch));
        for Waiting { reply, .. } in self.waiting.take().into_values() {
            _ = reply.send(Err(Unanswered::Unreachable(self.greeting.callee, cause.clone())));
        }
    }

    async fn send(&self, rt: &Rt, stream: &Transport) -> Result<(), Broken> {
        loop {
            self.called.until(|| !self.unsent.borrow().is_empty()).await;
            stream.write_all(&self.unsent.take()).await.map_err(ConnectionError::Socket)?;
            rt.yield_if_needed().await;
        }
    }

    async fn listen(&self, shard: &Shard, stream: &Transport) -> Result<(), Broken> {
        let mut inbound = Inbound::new(shard.rt(), &shard.peers.budget, MAX_FRAME_BYTES, &[]);
        loop {
            inbound.fill(stream).await?;
            while let Some(frame) = inbound.next_frame()? {
                let (number, reply) = decode_frame(&frame.bytes)?;
                let waiting = self.waiting.borrow_mut().remove(&number);
                _ = waiting.ok_or(Broken::Unsound("it answers a call that was not made"))?.reply.send(Ok(reply));
                shard.rt().yield_if_needed().await;
            }
        }
    }

    /// Ends once a call is overdue, or the line idle. One timer serves every call.
    async fn keep_time(&self, rt: &Rt) -> Result<(), Broken> {
        loop {
            let oldest = self.waiting.borrow().first_key_value().map(|(_, call)| call.since);
            match oldest {
                Some(since) if rt.now() - since >= CALL_TIMEOUT => return Err(Broken::Silent(CALL_TIMEOUT)),
                None if rt.now() - self.last_call.get() >= IDLE_LIMIT => return Ok(()),
                _ => rt.sleep_until(oldest.unwrap_or(rt.now()) + CALL_TIMEOUT).await,
            }
        }
    }
}

impl Shard {
    /// One line serves all of a broker's shards. A line to each would save a hop there, but their number would grow
    /// with the square of the cores.
    pub(super) fn line_to(self: &Rc<Self>, broker: &Broker) -> Rc<Line> {
        let open = || {
            let line = Rc::new(Line {
                greeting: Greeting {
                    cluster: self.latest_image().cluster_id(),
                    caller: self.node_id(),
                    callee: broker.id,
                    callee_epoch: broker.epoch,
                    callee_shard: self.id().0 as u32 % broker.shards.max(1),
                },
                waiting: RefCell::default(),
                calls_made: Cell::new(0),
                last_call: Cell::new(self.rt().now()),
                unsent: RefCell::default(),
                called: Signal::default(),
            });
            self.rt().spawn(Queue::Requests, line.clone().run(self.clone(), broker.peer_endpoint().cloned()));
            line
        };
        self.peers.lines.borrow_mut().entry((broker.id, broker.epoch)).or_insert_with(open).clone()
    }
}
