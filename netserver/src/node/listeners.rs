//! Binds the client listeners, and deals their connections to the shards.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future;
use ringmill_cluster::Endpoint;
use ringmill_config::BrokerConfig;
use ringmill_rt::mailbox::{Outbox, Sender};
use ringmill_rt::{Host, ListenOptions, Listener, Queue};
use ringmill_shard::Shard;

use super::NodeError;
use crate::server::Accepted;

/// How long accepting rests when the node has all the connections or descriptors that it may.
const FULL_RETRY: Duration = Duration::from_millis(20);
const FULL_LOG_INTERVAL: Duration = Duration::from_secs(60);

/// Binds each listener, in order, and says what clients will be told of each.
pub(super) fn bind(
    host: &Host,
    config: &BrokerConfig,
) -> Result<(Vec<Listener>, BTreeMap<String, Endpoint>), NodeError> {
    let options = ListenOptions {
        backlog: config.socket_listen_backlog,
        send_buffer_bytes: config.socket_send_buffer_bytes,
        receive_buffer_bytes: config.socket_receive_buffer_bytes,
    };
    let (mut bound, mut endpoints) = (Vec::new(), BTreeMap::new());
    for listener in &config.listeners {
        let socket = bind_one(host, listener, options)?;
        let advertised = Endpoint {
            host: listener.advertised_host.clone().unwrap_or_else(|| host.host_name()),
            port: if listener.advertised_port == 0 { socket.address().port() } else { listener.advertised_port },
        };
        endpoints.insert(listener.name.clone(), advertised);
        bound.push(socket);
    }
    Ok((bound, endpoints))
}

fn bind_one(host: &Host, listener: &ringmill_config::Listener, options: ListenOptions) -> Result<Listener, NodeError> {
    let bind =
        |address| host.bind(address, options).map_err(|source| NodeError::Bind { key: "listeners", address, source });
    if listener.host.is_empty() {
        // As in Java, that means both families, where the machine has IPv6.
        return match bind(SocketAddr::from((Ipv6Addr::UNSPECIFIED, listener.port))) {
            Ok(bound) => Ok(bound),
            Err(NodeError::Bind { source, .. }) if source.kind() != ErrorKind::AddrInUse => {
                bind(SocketAddr::from((Ipv4Addr::UNSPECIFIED, listener.port)))
            }
            Err(taken) => Err(taken),
        };
    }
    // Java takes a name's IPv4 address first.
    let first = |all: Vec<SocketAddr>| {
        all.into_iter().min_by_key(SocketAddr::is_ipv6).ok_or(io::Error::from(ErrorKind::NotFound))
    };
    let unresolved =
        |source| NodeError::Resolve { listener: listener.name.clone(), host: listener.host.clone(), source };
    bind(host.resolve(&listener.host, listener.port).and_then(first).map_err(unresolved)?)
}

/// The listeners and the way to each shard, on their way to the shard that accepts.
pub(super) struct Dealer {
    pub(super) listeners: Vec<Listener>,
    pub(super) shards: Vec<Outbox<Accepted>>,
    pub(super) max_connections: usize,
}

struct Table {
    shard: Rc<Shard>,
    seats: Vec<Sender<Accepted>>,
    dealt: std::cell::Cell<usize>,
    /// Each connection holds a clone.
    open: Arc<()>,
    max_connections: usize,
}

impl Dealer {
    /// Deals connections round robin until the node stops, when the ports are closed.
    pub(super) fn start(self, shard: &Rc<Shard>) {
        let rt = shard.rt();
        let table = Rc::new(Table {
            shard: shard.clone(),
            seats: self.shards.into_iter().map(|outbox| outbox.open(rt)).collect(),
            dealt: 0.into(),
            open: Arc::new(()),
            max_connections: self.max_connections,
        });
        for (number, listener) in self.listeners.into_iter().enumerate() {
            let table = table.clone();
            rt.spawn(
                Queue::Requests,
                async move { future::or(table.shard.stopping(), table.deal(number, listener)).await },
            );
        }
    }
}

impl Table {
    async fn deal(&self, number: usize, listener: Listener) {
        let rt = self.shard.rt();
        let acceptor = listener.open(rt);
        let mut logged = None;
        loop {
            let accepted = match Arc::strong_count(&self.open) - 1 {
                open if open < self.max_connections.min(self.shard.config().max_connections) => {
                    acceptor.accept().await.map_err(|error| error.to_string())
                }
                open => Err(format!("{open} are open, which is all that max.connections and `ulimit -n` allow")),
            };
            match accepted {
                Ok(socket) => {
                    let seat = &self.seats[self.dealt.replace(self.dealt.get() + 1) % self.seats.len()];
                    seat.send(Accepted { socket, listener: number, counted: self.open.clone() });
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
