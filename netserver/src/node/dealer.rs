//! Deals connections to the shards: new ones round robin, and those that move to the shard that they ask for.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;
use ringmill_rt::mailbox::{self, Inbox, Outbox, Sender};
use ringmill_rt::{Lane, Listener, Queue, Signal, Socket};
use ringmill_shard::Shard;

use super::census::Census;
use crate::server::{Arrival, Arriving, Departure, Seat};

const CONNECTIONS_IN_TRANSIT: usize = 64;
/// How long accepting rests when the node has all the connections or descriptors that it may.
const FULL_RETRY: Duration = Duration::from_millis(20);
const FULL_LOG_INTERVAL: Duration = Duration::from_secs(60);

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
    census: RefCell<Census>,
    /// The overrides of the limit for each address that the census goes by, as they were written.
    overrides: RefCell<Option<Vec<(String, usize)>>>,
    resolved: Signal,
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
            census: RefCell::new(Census::new(self.max_connections, self.listeners.len())),
            overrides: RefCell::default(),
            resolved: Signal::default(),
        });
        table.until_stopping(table.clone().resolve_overrides());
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

    fn has_current_overrides(&self) -> bool {
        self.overrides.borrow().as_ref() == Some(&self.shard.config().limits.per_address_overrides)
    }

    /// As in Kafka, a name is looked up when the key is set, and not again.
    async fn resolve_overrides(self: Rc<Self>) {
        loop {
            self.shard.published.until(|| !self.has_current_overrides()).await;
            let (written, mut by_address) = (self.shard.config().limits.per_address_overrides.clone(), BTreeMap::new());
            for (name, most) in &written {
                let (host, owned) = (self.shard.host().clone(), name.clone());
                match self.shard.rt().blocking(Lane::Names, move |_| host.resolve(&owned, 0)).await {
                    Ok(addresses) => by_address.extend(addresses.iter().map(|at| (at.ip().to_canonical(), *most))),
                    Err(error) => tracing::warn!("max.connections.per.ip.overrides has no effect on {name:?}: {error}"),
                }
            }
            self.census.borrow_mut().overrides = by_address;
            self.overrides.replace(Some(written));
            self.resolved.notify();
        }
    }

    async fn deal(self: Rc<Self>, number: usize, listener: Listener) {
        let rt = self.shard.rt();
        let acceptor = listener.open(rt);
        let mut logged = None;
        loop {
            let obstacle = self.census.borrow().obstacle(&self.shard.config(), number);
            let accepted = match obstacle {
                None => acceptor.accept().await.map_err(|error| error.to_string()),
                Some(reason) => Err(reason),
            };
            match accepted {
                Ok(socket) => {
                    self.resolved.until(|| self.has_current_overrides()).await;
                    let rest = self.take(number, socket);
                    if rest.is_zero() { rt.yield_if_needed().await } else { rt.sleep(rest).await }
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

    /// Deals a new connection or closes it, and says how long its listener must rest.
    fn take(&self, listener: usize, socket: Socket) -> Duration {
        let (now, config, mut census) = (self.shard.rt().now(), self.shard.config(), self.census.borrow_mut());
        let address = socket.peer().ip().to_canonical();
        let rate = self.shard.latest_image().quotas().connection_rate(address);
        match census.count(now, &config, listener, (address, rate)) {
            Ok((counted, wait)) => {
                let seat = &self.seats[self.dealt.replace(self.dealt.get() + 1) % self.seats.len()];
                seat.send(Arrival { arriving: Arriving::New { socket, wait }, listener, counted });
                census.pace(now, &config, listener)
            }
            Err(excess) => {
                tracing::warn!(peer = %socket.peer(), "closed the connection from {}: {excess}", socket.peer());
                Duration::ZERO
            }
        }
    }
}
