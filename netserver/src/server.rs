//! One shard's side of its clients: what their connections share, and how they begin and end.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future;
use ringmill_net::server::{Admitted, Budget, ConnectionError, Doorkeeper, Lobby};
use ringmill_net::{Helpers, Released, Transport};
use ringmill_rt::mailbox::{Inbox, Outbox, Sender};
use ringmill_rt::{Lane, Queue, Rt, ShardId, Signal, Socket};
use ringmill_shard::{Shard, Stopping, accounts};
use ringmill_wire::batch::Validator;

use crate::access::Authorizer;
use crate::api::api_versions::BROKER;
use crate::api::{Recent, RequestError, SessionSlots};
use crate::connection::{Carried, Connection, Handover};
use crate::node::{Counted, is_for_brokers};
use crate::quotas::Buckets;

/// How long a stop waits for clients to take the answers that they are owed.
const STOP_GRACE: Duration = Duration::from_secs(2);
/// Of each listener, on each shard, this many may be at their handshake or login.
const MAX_STRANGERS: usize = 2048;

/// A connection on its way to its shard.
pub(crate) struct Arrival {
    pub(crate) arriving: Arriving,
    /// Its listener's place in the configuration.
    pub(crate) listener: usize,
    pub(crate) counted: Counted,
}

pub(crate) enum Arriving {
    /// It has just been accepted. The quota of its address has it wait for so long.
    New { socket: Socket, wait: Duration },
    /// It comes from another shard.
    Moved { transport: Released, carried: Box<Carried> },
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

pub(crate) struct Server {
    pub(crate) shard: Rc<Shard>,
    pub(crate) authorizer: Authorizer,
    pub(crate) budget: Budget,
    pub(crate) validator: RefCell<Validator>,
    pub(crate) session_slots: Rc<SessionSlots>,
    pub(crate) recent: Recent,
    pub(crate) buckets: Arc<Buckets>,
    /// By listener.
    lobbies: Vec<Lobby>,
    connections: Cell<usize>,
    connection_ended: Signal,
}

impl Server {
    pub(crate) fn new(shard: Rc<Shard>, memory_bytes: usize, buckets: Arc<Buckets>) -> Rc<Self> {
        let sessions = shard.config().max_incremental_fetch_session_cache_slots.div_ceil(shard.shard_count());
        Rc::new(Self {
            authorizer: Authorizer::new(&shard.static_config().access),
            budget: Budget::new(memory_bytes),
            validator: RefCell::new(Validator::new()),
            session_slots: Rc::new(SessionSlots::new(sessions)),
            recent: Recent::default(),
            buckets,
            lobbies: shard.static_config().listeners.iter().map(|_| Lobby::new(MAX_STRANGERS)).collect(),
            connections: Cell::new(0),
            connection_ended: Signal::default(),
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
                self.set_connections(self.connections.get() + 1);
                self.rt().spawn(Queue::Requests, self.clone().serve_one(arrival, departures.clone()));
            }
            self.shard.stopping().await;
        };
        let watch = future::or(relay, self.recent.follow(&self.shard));
        future::or(self.shard.stopping(), future::or(admit, watch)).await;
        self.connection_ended.until(|| self.connections.get() == 0).await;
    }

    /// Does `work` with what holds a listener's clients to its TLS and its logins.
    pub(crate) async fn at_the_door<T>(&self, listener: usize, work: impl AsyncFnOnce(&Doorkeeper<'_>) -> T) -> T {
        let config = self.shard.static_config();
        // A crowd of clients must not hold the brokers' links up.
        let lane = if is_for_brokers(config, listener) { Lane::Compute } else { Lane::Handshakes };
        let keeper = Doorkeeper {
            gate: &self.shard.keyring().gate(&config.listeners[listener].name),
            helpers: Helpers(self.rt(), lane),
            accounts: &|| accounts(&self.shard.latest_image()),
            answer_versions: |header, body, out| BROKER.answer_frame(header, body, out),
        };
        work(&keeper).await
    }

    async fn admit(
        &self,
        socket: Socket,
        listener: usize,
        wait: Duration,
    ) -> Result<(Transport, Carried), RequestError> {
        let (stream, lobby) = (socket.open(self.rt()), &self.lobbies[listener]);
        let admitted = async {
            if !wait.is_zero() {
                self.rt().sleep(wait).await;
            }
            Ok(lobby.hold(self.at_the_door(listener, async |keeper| keeper.admit(stream, lobby).await)).await?)
        };
        let stopped = async {
            self.shard.stopping().await;
            Err(RequestError::Stopping(Stopping))
        };
        let Admitted { transport, identity, unread } = future::or(admitted, stopped).await?;
        Ok((transport, Carried::new(identity, unread)))
    }

    async fn serve_one(self: Rc<Self>, arrival: Arrival, departures: Sender<Departure>) {
        let Arrival { arriving, listener, counted } = arrival;
        let peer = match &arriving {
            Arriving::New { socket, .. } => socket.peer(),
            Arriving::Moved { transport, .. } => transport.peer(),
        };
        let grace_over = async {
            self.shard.stopping().await;
            self.rt().sleep(STOP_GRACE).await;
            Ok(None)
        };
        let mut client_id = None;
        let served = async {
            let (stream, carried) = match arriving {
                Arriving::New { socket, wait } => Box::pin(self.admit(socket, listener, wait)).await?,
                Arriving::Moved { transport, carried } => (transport.open(self.rt()), *carried),
            };
            Connection::new(&self, stream, listener, carried).serve(&mut client_id).await
        };
        match future::or(served, grace_over).await {
            Ok(Some(Handover::Move { to, transport, carried })) => {
                let connection = Arrival { arriving: Arriving::Moved { transport, carried }, listener, counted };
                departures.send(Departure { to, connection });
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
            Err(error) => log_close(peer, client_id.as_deref(), &error),
        }
        self.set_connections(self.connections.get() - 1);
        self.connection_ended.notify();
    }

    fn set_connections(&self, count: usize) {
        self.connections.set(count);
        self.shard.recorder().set_connections(count);
    }
}

fn log_close(peer: SocketAddr, client_id: Option<&str>, error: &RequestError) {
    use ConnectionError::{Closed, File, Socket};
    match error {
        RequestError::Connection(Closed | Socket(_)) | RequestError::Stopping(_) => {}
        RequestError::Admission(error) if error.is_hang_up() => {}
        RequestError::Connection(File(_)) => {
            tracing::error!(%peer, client_id, "closed the connection from {peer}: {error}");
        }
        _ => tracing::warn!(%peer, client_id, "closed the connection from {peer}: {error}"),
    }
}
