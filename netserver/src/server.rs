//! One shard's side of its clients: what their connections share, and how they begin and end.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future;
use ringmill_net::server::{Budget, ConnectionError};
use ringmill_rt::mailbox::{Inbox, Outbox, Sender};
use ringmill_rt::{Instant, Queue, Rt, ShardId, Signal, Socket};
use ringmill_shard::Shard;
use ringmill_wire::batch::Validator;

use crate::api::{Recent, RequestError, SessionSlots};
use crate::connection::{Carried, Connection, Handover};

/// How long a stop waits for clients to take the answers that they are owed.
const STOP_GRACE: Duration = Duration::from_secs(2);
/// A shard logs at most this many events of a kind in each period, so that no client can fill the log.
const LOGGED_EVENTS: u32 = 10;
const LOG_PERIOD: Duration = Duration::from_secs(10);

/// A connection on its way to its shard.
pub(crate) struct Arrival {
    pub(crate) socket: Socket,
    /// Its listener's place in the configuration.
    pub(crate) listener: usize,
    /// Counts it among the node's connections until it is dropped.
    pub(crate) counted: Arc<()>,
    pub(crate) carried: Carried,
}

/// A connection that leaves one shard for another.
pub(crate) struct Departure {
    pub(crate) to: ShardId,
    pub(crate) connection: Arrival,
}

/// A shard's way from and to the dealer of connections.
pub(crate) struct Seat {
    pub(crate) arrivals: Inbox<Arrival>,
    pub(crate) departures: Outbox<Departure>,
}

/// When the period began, and how many events it has had.
pub(crate) struct LogQuota(Cell<(Instant, u32)>);

impl LogQuota {
    fn new(now: Instant) -> Self {
        Self(Cell::new((now, 0)))
    }

    pub(crate) fn admits(&self, now: Instant) -> bool {
        let (since, events) = Some(self.0.get()).filter(|(since, _)| now - *since < LOG_PERIOD).unwrap_or((now, 0));
        self.0.set((since, events.saturating_add(1)));
        events < LOGGED_EVENTS
    }
}

pub(crate) struct Server {
    pub(crate) shard: Rc<Shard>,
    pub(crate) budget: Budget,
    pub(crate) validator: RefCell<Validator>,
    pub(crate) session_slots: Rc<SessionSlots>,
    pub(crate) recent: Recent,
    connections: Cell<usize>,
    connection_ended: Signal,
    closes: LogQuota,
    pub(crate) failed_creations: LogQuota,
}

impl Server {
    pub(crate) fn new(shard: Rc<Shard>, memory_bytes: usize) -> Rc<Self> {
        let sessions = shard.config().max_incremental_fetch_session_cache_slots.div_ceil(shard.shard_count());
        Rc::new(Self {
            budget: Budget::new(memory_bytes),
            validator: RefCell::new(Validator::new()),
            session_slots: Rc::new(SessionSlots::new(sessions)),
            recent: Recent::default(),
            connections: Cell::new(0),
            connection_ended: Signal::default(),
            closes: LogQuota::new(shard.rt().now()),
            failed_creations: LogQuota::new(shard.rt().now()),
            shard,
        })
    }

    pub(crate) fn rt(&self) -> &Rt {
        self.shard.rt()
    }

    /// Serves the connections that arrive, until the node stops and they have ended.
    pub(crate) async fn serve(self: Rc<Self>, Seat { mut arrivals, departures }: Seat) {
        let departures = departures.open(self.rt());
        let relay = async {
            loop {
                self.shard.short_of_files().await;
                self.budget.report_short_of_files();
            }
        };
        let admit = async {
            while let Some(arrival) = arrivals.recv().await {
                self.connections.set(self.connections.get() + 1);
                self.rt().spawn(Queue::Requests, self.clone().serve_one(arrival, departures.clone()));
            }
            self.shard.stopping().await;
        };
        let watch = future::or(relay, self.recent.follow(&self.shard));
        future::or(self.shard.stopping(), future::or(admit, watch)).await;
        self.connection_ended.until(|| self.connections.get() == 0).await;
    }

    async fn serve_one(self: Rc<Self>, arrival: Arrival, departures: Sender<Departure>) {
        let Arrival { socket, listener, counted, carried } = arrival;
        let peer = socket.peer();
        let grace_over = async {
            self.shard.stopping().await;
            self.rt().sleep(STOP_GRACE).await;
            Ok(None)
        };
        let served = Connection::new(&self, socket.open(self.rt()), listener, carried).serve();
        match future::or(served, grace_over).await {
            Ok(Some(Handover::Move { to, socket, carried })) => {
                departures.send(Departure { to, connection: Arrival { socket, listener, counted, carried } });
            }
            // A stop does not wait for it: followers go on copying, and markers on coming, while the node drains.
            Ok(Some(Handover::Link { stream, unread })) => {
                let shard = self.shard.clone();
                self.rt().spawn(Queue::Replication, async move {
                    shard.serve_link(stream, unread).await;
                    drop(counted);
                });
            }
            Ok(None) => {}
            Err(error) => self.log_close(peer, &error),
        }
        self.connections.set(self.connections.get() - 1);
        self.connection_ended.notify();
    }

    fn log_close(&self, peer: SocketAddr, error: &RequestError) {
        use ConnectionError::{Closed, File, Socket};
        if matches!(error, RequestError::Connection(Closed | Socket(_)) | RequestError::Stopping(_)) {
            return;
        }
        match error {
            _ if !self.closes.admits(self.rt().now()) => {}
            RequestError::Connection(File(_)) => tracing::error!("closed the connection from {peer}: {error}"),
            _ => tracing::warn!("closed the connection from {peer}: {error}"),
        }
    }
}
