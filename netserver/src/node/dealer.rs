//! Deals connections to the shards: new ones round robin, and those that move to the shard that they ask for.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future;
use ringmill_rt::mailbox::{self, Inbox, Outbox, Sender};
use ringmill_rt::{Listener, Queue};
use ringmill_shard::Shard;

use crate::connection::Carried;
use crate::server::{Arrival, Departure, Seat};

const CONNECTIONS_IN_TRANSIT: usize = 64;
/// How long accepting rests when the node has all the connections or descriptors that it may.
const FULL_RETRY: Duration = Duration::from_millis(20);
const FULL_LOG_INTERVAL: Duration = Duration::from_secs(60);
/// One in this many of the connections' descriptors is kept for a listener of the brokers' own.
const BROKERS_SHARE: usize = 8;

/// The listeners and the way to and from each shard, on their way to the shard that accepts.
pub(super) struct Dealer {
    listeners: Vec<Listener>,
    arrivals: Vec<Outbox<Arrival>>,
    departures: Vec<Inbox<Departure>>,
    max_connections: usize,
}

struct Table {
    shard: Rc<Shard>,
    seats: Vec<Sender<Arrival>>,
    dealt: Cell<usize>,
    /// Each connection holds a clone.
    open: Arc<()>,
    max_connections: usize,
}

impl Dealer {
    /// A dealer, and a seat for each shard.
    pub(super) fn new(listeners: Vec<Listener>, shards: usize, max_connections: usize) -> (Self, Vec<Seat>) {
        let mut dealer = Self { listeners, arrivals: Vec::new(), departures: Vec::new(), max_connections };
        let mut seats = Vec::new();
        for _ in 0..shards {
            let (to_shard, arrivals) = mailbox::channel(CONNECTIONS_IN_TRANSIT);
            let (departures, from_shard) = mailbox::channel(CONNECTIONS_IN_TRANSIT);
            dealer.arrivals.push(to_shard);
            dealer.departures.push(from_shard);
            seats.push(Seat { arrivals, departures });
        }
        (dealer, seats)
    }

    /// Deals until the node stops, when the ports are closed.
    pub(super) fn start(self, shard: &Rc<Shard>) {
        let table = Rc::new(Table {
            shard: shard.clone(),
            seats: self.arrivals.into_iter().map(|outbox| outbox.open(shard.rt())).collect(),
            dealt: 0.into(),
            open: Arc::new(()),
            max_connections: self.max_connections,
        });
        for (number, listener) in self.listeners.into_iter().enumerate() {
            table.until_stopping(table.clone().deal(number, listener));
        }
        for departures in self.departures {
            table.until_stopping(table.clone().pass_on(departures));
        }
    }
}

impl Table {
    fn until_stopping(&self, work: impl Future<Output = ()> + 'static) {
        let shard = self.shard.clone();
        self.shard.rt().spawn(Queue::Requests, async move { future::or(shard.stopping(), work).await });
    }

    async fn pass_on(self: Rc<Self>, mut departures: Inbox<Departure>) {
        while let Some(Departure { to, connection }) = departures.recv().await {
            self.seats[to.0].send(connection);
        }
    }

    /// How many connections may be open for a listener to take another. As in Kafka, clients on other listeners cannot
    /// crowd out the inter-broker one, where links come and go.
    fn limit(&self, listener: usize) -> usize {
        let config = self.shard.config();
        let is_for_brokers = config.cluster.inter_broker_listener.as_ref() == Some(&config.listeners[listener].name);
        match config.listeners.len() {
            1 => self.max_connections.min(config.max_connections),
            _ if is_for_brokers => self.max_connections,
            _ => (self.max_connections - self.max_connections / BROKERS_SHARE).min(config.max_connections),
        }
    }

    async fn deal(self: Rc<Self>, number: usize, listener: Listener) {
        let rt = self.shard.rt();
        let acceptor = listener.open(rt);
        let mut logged = None;
        loop {
            let accepted = match Arc::strong_count(&self.open) - 1 {
                open if open < self.limit(number) => acceptor.accept().await.map_err(|error| error.to_string()),
                open => Err(format!("{open} are open, which is all that max.connections and `ulimit -n` allow")),
            };
            match accepted {
                Ok(socket) => {
                    let seat = &self.seats[self.dealt.replace(self.dealt.get() + 1) % self.seats.len()];
                    let (counted, carried) = (self.open.clone(), Carried::default());
                    seat.send(Arrival { socket, listener: number, counted, carried });
                    rt.yield_if_needed().await;
                }
                Err(reason) => {
                    if logged.is_none_or(|at| rt.now() - at >= FULL_LOG_INTERVAL) {
                        logged = Some(rt.now());
                        tracing::warn!("new connections have to wait: {reason}");
                    }
                    rt.sleep(FULL_RETRY).await;
                }
            }
        }
    }
}
