//! One client's connection: a task that takes requests in the order of arrival, and answers in that order.
//!
//! Only Produce requests overlap. Any other starts once all before it have been answered, and holds back those after.
//! To move to another shard, a connection takes no further request and finishes those that it has, acks=0 included.
//! So nothing that it sends from there can overtake what it sent from here.
//!
//! A connection to the inter-broker listener that opens with another broker's greeting is no client's. It is handed to
//! the shard that it names.

mod affinity;

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures_lite::future::{self, poll_fn};
use ringmill_net::server::{ConnectionError, Inbound, Outbound};
use ringmill_rt::{Instant, ShardId, Socket, Stream};
use ringmill_shard::link_shard;

pub(crate) use self::affinity::Affinity;
use crate::api::{self, Client, FetchSession, PendingProduce, Request, RequestError, Respite, SessionState, Source};
use crate::server::Server;

/// Reading stops while this many Produce requests, or partitions of them, are unanswered. Their batches are bounded by
/// the shard's budget; this bounds their responses.
const MAX_PENDING_REQUESTS: usize = 256;
const MAX_PENDING_PARTITIONS: usize = 4096;
/// A client that connects to a node that is cut off already may have no other. It is not sent away again for this long,
/// as its reconnects would back off, and hold up the partitions that still work.
const ASYLUM: Duration = Duration::from_secs(10);

/// What a connection takes along to another shard. A new one has none of it.
#[derive(Default)]
pub(crate) struct Carried {
    unread: Vec<u8>,
    fetch_session: Option<Box<SessionState>>,
}

/// A connection that goes on elsewhere.
pub(crate) enum Handover {
    /// It has left for another shard.
    Move { to: ShardId, socket: Socket, carried: Carried },
    /// It is another broker's link to this one.
    Link { stream: Stream, unread: Vec<u8> },
}

/// Why a connection takes no more requests here.
enum Exit {
    Close,
    Move(ShardId),
    /// It is another broker's link to this shard.
    Link,
}

pub(crate) struct Connection<'a> {
    client: Client<'a>,
    inbound: Inbound,
    pending: VecDeque<PendingProduce>,
    pending_partitions: usize,
    /// It came by the inter-broker listener, and has made no request here.
    may_be_link: bool,
    /// From then on it is closed if it needs another broker, which makes its client look for one.
    asylum_ends: Instant,
    /// When bytes last moved, in either direction.
    last_active: Rc<Cell<Instant>>,
}

impl<'a> Connection<'a> {
    pub(crate) fn new(server: &'a Server, stream: Stream, listener: usize, carried: Carried) -> Self {
        let (rt, config) = (server.rt(), server.shard.static_config());
        let last_active = Rc::new(Cell::new(rt.now()));
        let outbound = Outbound::new(rt, &server.budget, last_active.clone());
        let listener = &config.listeners[listener].name;
        Self {
            client: Client {
                server,
                stream,
                outbound,
                listener,
                id: String::new(),
                fetch_session: carried
                    .fetch_session
                    .and_then(|state| FetchSession::seat(*state, &server.session_slots)),
                source: Source::new(rt),
                affinity: Affinity::new(server.shard.id(), config.move_interval, rt.now()),
                respite: Respite::default(),
                needs_another_broker: false,
            },
            inbound: Inbound::new(rt, &server.budget, config.socket_request_max_bytes, &carried.unread),
            pending: VecDeque::new(),
            pending_partitions: 0,
            may_be_link: config.cluster.inter_broker_listener.as_ref() == Some(listener),
            asylum_ends: if server.shard.is_in_contact() { rt.now() } else { rt.now() + ASYLUM },
            last_active,
        }
    }

    /// Serves until the client goes, errs or idles, or the node stops, or the connection is handed over.
    pub(crate) async fn serve(mut self) -> Result<Option<Handover>, RequestError> {
        let server = self.client.server;
        let last_active = self.last_active.clone();
        let idle = async {
            let Some(limit) = server.shard.config().connections_max_idle else { return future::pending().await };
            while server.rt().now() < last_active.get() + limit {
                server.rt().sleep_until(last_active.get() + limit).await;
            }
            Ok(Exit::Close)
        };
        let busy = async {
            let ended = self.take_requests().await;
            if ended.as_ref().err().is_none_or(RequestError::leaves_answers_owed) {
                self.answer_all_pending().await?;
            }
            ended
        };
        Ok(match future::or(busy, idle).await? {
            Exit::Close => None,
            Exit::Link => Some(Handover::Link { unread: self.inbound.unread().to_vec(), stream: self.client.stream }),
            Exit::Move(shard) => Some(self.leave(shard)),
        })
    }

    fn leave(self, to: ShardId) -> Handover {
        assert!(self.pending.is_empty());
        let fetch_session = self.client.fetch_session.map(|session| Box::new(session.unseat()));
        let carried = Carried { unread: self.inbound.unread().to_vec(), fetch_session };
        Handover::Move { to, socket: self.client.stream.release(), carried }
    }

    async fn take_requests(&mut self) -> Result<Exit, RequestError> {
        let server = self.client.server;
        while !server.shard.is_stopping() {
            while self.has_room() {
                if self.may_be_link
                    && let Some(shard) = link_shard(self.inbound.unread())
                {
                    return match shard {
                        _ if shard == server.shard.id() => Ok(Exit::Link),
                        _ if shard.0 < server.shard.shard_count() => Ok(Exit::Move(shard)),
                        _ => Err(RequestError::NoSuchShard(shard.0)),
                    };
                }
                let Some(frame) = self.inbound.next_frame()? else { break };
                self.may_be_link = false;
                let request = Request::parse(frame, &mut self.client.id)?;
                self.take(request).await?;
                if let Some(shard) = self.client.affinity.destination(self.last_active.get()) {
                    self.client.outbound.set_holds_requests(self.inbound.holds_memory());
                    return Ok(Exit::Move(shard));
                }
                server.rt().yield_if_needed().await;
            }
            self.client.outbound.set_holds_requests(self.inbound.holds_memory());
            self.answer_the_done().await?;
            if std::mem::take(&mut self.client.needs_another_broker) && self.asylum_ends <= server.rt().now() {
                break;
            }
            if !(self.has_room() && self.inbound.has_frame()) {
                self.wait().await?;
                self.last_active.set(server.rt().now());
            }
        }
        Ok(Exit::Close)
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
            outcome = produce.answer(&mut self.client);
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
