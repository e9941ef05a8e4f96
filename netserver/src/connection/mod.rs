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
use ringmill_net::server::{ConnectionError, Doorkeeper, Frame, Identity, Inbound, Outbound};
use ringmill_net::{Released, Transport};
use ringmill_rt::{Instant, ShardId};
use ringmill_shard::link_shard;

pub(crate) use self::affinity::Affinity;
use crate::access::Access;
use crate::api::{
    self, Client, FetchSession, PendingProduce, Request, RequestError, Respite, SessionState, Source, Stamps,
};
use crate::quotas::Throttle;
use crate::server::Server;

/// Reading stops while this many Produce requests, or partitions of them, are unanswered. Their batches are bounded by
/// the shard's budget; this bounds their responses.
const MAX_PENDING_REQUESTS: usize = 256;
const MAX_PENDING_PARTITIONS: usize = 4096;
/// A client that connects to a node that is cut off already may have no other. It is not sent away again for this long,
/// as its reconnects would back off, and hold up the partitions that still work.
const ASYLUM: Duration = Duration::from_secs(10);
/// What a paused client has sent before it hung up, with acks=0, is still taken if the pause ends within this.
const LINGER: Duration = Duration::from_secs(30);
/// Reading this much takes about a microsecond, which is not worth a look at the clock.
const INSTANT_READ_BYTES: usize = 4096;

/// What a connection takes along to another shard.
pub(crate) struct Carried {
    identity: Identity,
    unread: Vec<u8>,
    fetch_session: Option<SessionState>,
    paused_until: Option<Instant>,
}

impl Carried {
    /// What one has that has just been let in.
    pub(crate) fn new(identity: Identity, unread: Vec<u8>) -> Self {
        Self { identity, unread, fetch_session: None, paused_until: None }
    }
}

/// A connection that goes on elsewhere.
pub(crate) enum Handover {
    /// It has left for another shard.
    Move { to: ShardId, transport: Released, carried: Box<Carried> },
    /// It is another broker's link to this one.
    Link { stream: Transport, unread: Vec<u8> },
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
    identity: Identity,
    /// Its listener's place in the configuration.
    listener: usize,
    inbound: Inbound,
    pending: VecDeque<PendingProduce>,
    pending_partitions: usize,
    /// It came by the inter-broker listener, and has made no request here.
    may_be_link: bool,
    /// From then on it is closed if it needs another broker, which makes its client look for one.
    asylum_ends: Instant,
    /// When bytes last moved, in either direction.
    last_active: Rc<Cell<Instant>>,
    /// When the first and the last of the unread bytes came.
    stamps: Stamps,
}

impl<'a> Connection<'a> {
    pub(crate) fn new(server: &'a Server, stream: Transport, listener: usize, carried: Carried) -> Self {
        let (rt, config) = (server.rt(), server.shard.static_config());
        let last_active = Rc::new(Cell::new(rt.now()));
        let outbound = Outbound::new(rt, &server.budget, last_active.clone());
        let (name, principal) = (&config.listeners[listener].name, &carried.identity.principal);
        Self {
            client: Client {
                server,
                access: Access::new(server, principal.clone(), stream.peer().ip().to_canonical()),
                stream,
                outbound,
                listener: name,
                throttle: Throttle::new(server, principal.clone(), carried.paused_until),
                id: String::new(),
                fetch_session: carried.fetch_session.and_then(|state| FetchSession::seat(state, &server.session_slots)),
                source: Source::new(rt),
                affinity: Affinity::new(server.shard.id(), config.move_interval, rt.now()),
                respite: Respite::default(),
                needs_another_broker: false,
            },
            inbound: Inbound::new(rt, &server.budget, config.socket_request_max_bytes, &carried.unread),
            pending: VecDeque::new(),
            pending_partitions: 0,
            may_be_link: config.cluster.inter_broker_listener.as_ref() == Some(name),
            identity: carried.identity,
            listener,
            asylum_ends: if server.shard.is_in_contact() { rt.now() } else { rt.now() + ASYLUM },
            stamps: Stamps::all_at(last_active.get()),
            last_active,
        }
    }

    /// Serves until the client goes, errs or idles, or the node stops, or the connection is handed over. After an
    /// error, `client_id` has that of its latest request.
    pub(crate) async fn serve(mut self, client_id: &mut Option<String>) -> Result<Option<Handover>, RequestError> {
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
        let exit = future::or(busy, idle).await;
        *client_id = Some(std::mem::take(&mut self.client.id)).filter(|id| !id.is_empty());
        Ok(match exit? {
            Exit::Close => {
                self.client.stream.close();
                None
            }
            Exit::Link => Some(Handover::Link { unread: self.inbound.unread().to_vec(), stream: self.client.stream }),
            Exit::Move(shard) => Some(self.leave(shard)),
        })
    }

    fn leave(self, to: ShardId) -> Handover {
        assert!(self.pending.is_empty());
        let fetch_session = self.client.fetch_session.map(FetchSession::unseat);
        let (unread, paused_until) = (self.inbound.unread().to_vec(), self.client.throttle.paused_until());
        let carried = Box::new(Carried { identity: self.identity, unread, fetch_session, paused_until });
        Handover::Move { to, transport: self.client.stream.release(), carried }
    }

    async fn take_requests(&mut self) -> Result<Exit, RequestError> {
        let server = self.client.server;
        while !server.shard.is_stopping() {
            while self.has_room() {
                if self.may_be_link
                    && let Some(shard) = link_shard(self.inbound.unread())
                {
                    self.check_session()?;
                    let (host, image) = (self.client.stream.peer().ip().to_canonical(), server.shard.latest_image());
                    server.shard.keyring().check_node(self.client.listener, &self.identity, host, &image)?;
                    return match shard {
                        _ if shard == server.shard.id() => Ok(Exit::Link),
                        _ if shard.0 < server.shard.shard_count() => Ok(Exit::Move(shard)),
                        _ => Err(RequestError::NoSuchShard(shard.0)),
                    };
                }
                let Some(frame) = self.inbound.next_frame()? else { break };
                self.may_be_link = false;
                // Nothing is read while a whole frame is there, so what follows this one came with its last byte.
                let next = Stamps::all_at(self.stamps.last_byte);
                let stamps = std::mem::replace(&mut self.stamps, next);
                if self.identity.is_renewed_by(&frame) {
                    Box::pin(self.renew_session(frame)).await?;
                    continue;
                }
                self.check_session()?;
                let request = Request::parse(frame, stamps, &mut self.client.id)?;
                self.take(request).await?;
                if let Some(shard) = self.client.affinity.destination(self.last_active.get()) {
                    self.client.outbound.set_holds_requests(self.inbound.holds_memory());
                    return Ok(Exit::Move(shard));
                }
            }
            self.client.outbound.set_holds_requests(self.inbound.holds_memory());
            self.answer_the_done().await?;
            if std::mem::take(&mut self.client.needs_another_broker) && self.asylum_ends <= server.rt().now() {
                break;
            }
            if !(self.has_room() && self.inbound.has_frame()) {
                let (held, was_paused) = (self.inbound.unread().len(), self.client.throttle.paused_until().is_some());
                self.wait().await?;
                self.stamp(held, was_paused);
            }
        }
        Ok(Exit::Close)
    }

    /// After a wait, before which so many bytes were `held`. A quota's pause is no part of any request's time.
    fn stamp(&mut self, held: usize, was_paused: bool) {
        let (rt, read) = (self.client.server.rt(), self.inbound.unread().len().saturating_sub(held));
        let now = if read > INSTANT_READ_BYTES { rt.now() } else { rt.recent() };
        let since = self.last_active.replace(now);
        if was_paused {
            self.stamps = Stamps::all_at(now);
        } else if read > 0 {
            let last_byte = self.client.stream.arrival(since);
            self.stamps = if held == 0 { Stamps::all_at(last_byte) } else { Stamps { last_byte, ..self.stamps } };
        }
    }

    fn check_session(&self) -> Result<(), RequestError> {
        if self.identity.has_expired(self.client.server.rt()) {
            return Err(RequestError::SessionExpired(self.identity.principal.clone()));
        }
        Ok(())
    }

    async fn renew_session(&mut self, first: Frame) -> Result<(), RequestError> {
        self.answer_all_pending().await?;
        let Self { client, inbound, identity, listener, .. } = self;
        let renew = async |keeper: &Doorkeeper<'_>| keeper.readmit(&client.stream, inbound, first, identity).await;
        self.identity = client.server.at_the_door(*listener, renew).await?;
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.pending.len() < MAX_PENDING_REQUESTS
            && self.pending_partitions < MAX_PENDING_PARTITIONS
            && self.client.throttle.paused_until().is_none()
    }

    async fn take(&mut self, request: Request) -> Result<(), RequestError> {
        if !request.may_overlap() {
            self.client.outbound.set_holds_requests(self.inbound.holds_memory() || request.holds_memory());
            self.answer_all_pending().await?;
        }
        match api::dispatch(&mut self.client, request).await? {
            Some(produce) => {
                self.pending_partitions += produce.partition_count();
                self.pending.push_back(produce);
            }
            None => self.client.server.rt().yield_if_needed().await,
        }
        Ok(())
    }

    /// Waits for an answer to give, for more bytes or the end of a pause, or for the node to stop.
    async fn wait(&mut self) -> Result<(), ConnectionError> {
        let (shard, has_room) = (&self.client.server.shard, self.has_room());
        let answer_or_stop = poll_fn(|cx| {
            // It is the server's grace period, in this same task, that is woken for a stop.
            let is_done = self.pending.front().is_some_and(|produce| produce.poll_done(cx).is_ready());
            if is_done || shard.is_stopping() { Poll::Ready(Ok(())) } else { Poll::Pending }
        });
        if has_room {
            future::or(answer_or_stop, self.inbound.fill(&self.client.stream)).await
        } else if let Some(until) = self.client.throttle.paused_until() {
            future::or(answer_or_stop, Box::pin(self.sit_out(until))).await
        } else {
            answer_or_stop.await
        }
    }

    /// Waits out a quota's pause. A client that hangs up during a long one does not hold its connection to the end.
    async fn sit_out(&self, until: Instant) -> Result<(), ConnectionError> {
        let abandoned = async {
            self.client.stream.hung_up().await;
            self.client.server.rt().sleep(LINGER).await;
            Err(ConnectionError::Closed)
        };
        let over = async {
            self.client.throttle.pause(until).await;
            Ok(())
        };
        future::or(over, abandoned).await
    }

    /// Gives the answers that are ready at the front of the line, in one write.
    async fn answer_the_done(&mut self) -> Result<(), RequestError> {
        let (mut outcome, mut answered) = (Ok(()), 0);
        while outcome.is_ok()
            && let Some(produce) = self.pending.get_mut(answered).filter(|produce| produce.is_done())
        {
            self.pending_partitions -= produce.partition_count();
            outcome = produce.answer(&mut self.client);
            answered += 1;
        }
        if answered > 0 {
            let rt = self.client.server.rt();
            let began = rt.recent();
            let sent = self.client.outbound.flush(&self.client.stream, &[]).await;
            let sending = began..rt.recent();
            self.pending.range(..answered).for_each(|produce| produce.account(&self.client, &sending));
            self.pending.drain(..answered);
            sent?;
        }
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
