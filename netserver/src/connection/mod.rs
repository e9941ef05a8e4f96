//! One client's connection: a task that takes requests in the order of arrival, and answers in that order.
//!
//! Only Produce requests overlap. Any other starts once all before it have been answered, and holds back those after.
//! To move to another shard, a connection takes no further request and finishes those that it has, acks=0 included.
//! So nothing that it sends from there can overtake what it sent from here.

mod affinity;

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Poll;

use futures_lite::future::{self, poll_fn};
use ringmill_net::server::{ConnectionError, Inbound, Outbound};
use ringmill_rt::{Instant, ShardId, Socket, Stream};

pub(crate) use self::affinity::Affinity;
use crate::api::{self, Client, FetchSession, PendingProduce, Request, RequestError, SessionState};
use crate::server::Server;

/// Reading stops while this many Produce requests, or partitions of them, are unanswered. Their batches are bounded by
/// the shard's budget; this bounds their responses.
const MAX_PENDING_REQUESTS: usize = 256;
const MAX_PENDING_PARTITIONS: usize = 4096;

/// What a connection takes along to another shard. A new one has none of it.
#[derive(Default)]
pub(crate) struct Carried {
    unread: Vec<u8>,
    fetch_session: Option<Box<SessionState>>,
}

/// A connection that has left its shard.
pub(crate) struct Moving {
    pub(crate) to: ShardId,
    pub(crate) socket: Socket,
    pub(crate) carried: Carried,
}

pub(crate) struct Connection<'a> {
    client: Client<'a>,
    inbound: Inbound,
    pending: VecDeque<PendingProduce>,
    pending_partitions: usize,
    /// When bytes last moved, in either direction.
    last_active: Rc<Cell<Instant>>,
}

impl<'a> Connection<'a> {
    pub(crate) fn new(server: &'a Server, stream: Stream, listener: usize, carried: Carried) -> Self {
        let (rt, config) = (server.rt(), server.shard.static_config());
        let last_active = Rc::new(Cell::new(rt.now()));
        let outbound = Outbound::new(rt, &server.budget, last_active.clone());
        Self {
            client: Client {
                server,
                stream,
                outbound,
                listener: &config.listeners[listener].name,
                id: String::new(),
                fetch_session: carried
                    .fetch_session
                    .and_then(|state| FetchSession::seat(*state, &server.session_slots)),
                affinity: Affinity::new(server.shard.id(), config.move_interval, rt.now()),
            },
            inbound: Inbound::new(rt, &server.budget, config.socket_request_max_bytes, &carried.unread),
            pending: VecDeque::new(),
            pending_partitions: 0,
            last_active,
        }
    }

    /// Serves until the client goes, errs or idles, or the node stops, or the connection is to move.
    pub(crate) async fn serve(mut self) -> Result<Option<Moving>, RequestError> {
        let server = self.client.server;
        let last_active = self.last_active.clone();
        let idle = async {
            let Some(limit) = server.shard.config().connections_max_idle else { return future::pending().await };
            while server.rt().now() < last_active.get() + limit {
                server.rt().sleep_until(last_active.get() + limit).await;
            }
            Ok(None)
        };
        let busy = async {
            let ended = self.take_requests().await;
            if ended.as_ref().err().is_none_or(RequestError::leaves_answers_owed) {
                self.answer_all_pending().await?;
            }
            ended
        };
        let destination = future::or(busy, idle).await?;
        Ok(destination.map(|to| self.leave(to)))
    }

    fn leave(self, to: ShardId) -> Moving {
        assert!(self.pending.is_empty());
        let fetch_session = self.client.fetch_session.map(|session| Box::new(session.unseat()));
        let carried = Carried { unread: self.inbound.unread().to_vec(), fetch_session };
        Moving { to, socket: self.client.stream.release(), carried }
    }

    /// Gives the shard that the connection is to move to, unless the node stops first.
    async fn take_requests(&mut self) -> Result<Option<ShardId>, RequestError> {
        let server = self.client.server;
        while !server.shard.is_stopping() {
            while self.has_room() {
                let Some(frame) = self.inbound.next_frame()? else { break };
                let request = Request::parse(frame, &mut self.client.id)?;
                self.take(request).await?;
                if let Some(shard) = self.client.affinity.destination(self.last_active.get()) {
                    self.client.outbound.set_holds_requests(self.inbound.holds_memory());
                    return Ok(Some(shard));
                }
                server.rt().yield_if_needed().await;
            }
            self.client.outbound.set_holds_requests(self.inbound.holds_memory());
            self.answer_the_done().await?;
            if !(self.has_room() && self.inbound.has_frame()) {
                self.wait().await?;
                self.last_active.set(server.rt().now());
            }
        }
        Ok(None)
    }

    fn has_room(&self) -> bool {
        self.pending.len() < MAX_PENDING_REQUESTS && self.pending_partitions < MAX_PENDING_PARTITIONS
    }

    async fn take(&mut self, request: Request) -> Result<(), RequestError> {
        if !request.may_overlap() {
            self.client.outbound.set_holds_requests(self.inbound.holds_memory() || request.holds_memory());
            self.answer_all_pending().await?;
        }
        if let Some(produce) = api::dispatch(&mut self.client, request).await? {
            self.pending_partitions += produce.partition_count();
            self.pending.push_back(produce);
        }
        Ok(())
    }

    /// Waits for an answer to give, for more bytes, or for the node to stop.
    async fn wait(&mut self) -> Result<(), ConnectionError> {
        let (shard, has_room) = (&self.client.server.shard, self.has_room());
        let answer_or_stop = poll_fn(|cx| {
            // It is the server's grace period, in this same task, that is woken for a stop.
            let is_done = self.pending.front().is_some_and(|produce| produce.poll_done(cx).is_ready());
            if is_done || shard.is_stopping() { Poll::Ready(Ok(())) } else { Poll::Pending }
        });
        if has_room {
            future::or(answer_or_stop, self.inbound.fill(&self.client.stream)).await
        } else {
            answer_or_stop.await
        }
    }

    /// Gives the answers that are ready at the front of the line, in one write.
    async fn answer_the_done(&mut self) -> Result<(), RequestError> {
        let mut outcome = Ok(());
        while outcome.is_ok() && self.pending.front().is_some_and(PendingProduce::is_done) {
            let produce = self.pending.pop_front().expect("there is a first");
            self.pending_partitions -= produce.partition_count();
            outcome = produce.answer(self.client.outbound.buffer());
        }
        self.client.outbound.flush(&self.client.stream, &[]).await?;
        outcome
    }

    async fn answer_all_pending(&mut self) -> Result<(), RequestError> {
        while let Some(first) = self.pending.front() {
            poll_fn(|cx| first.poll_done(cx)).await;
            self.answer_the_done().await?;
        }
        Ok(())
    }
}
