//! The connections behind the member's links. Each has a task, which hands the member whatever it reads.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures_lite::future;
use ringmill_cluster::{BrokerEpoch, Endpoint, LinkId, PEER_PREFACE, QuorumEvent};
use ringmill_net::Transport;
use ringmill_rt::{Host, Lane, Queue, Signal, Stream};
use ringmill_wire::BrokerId;

use super::Shared;
use crate::Keyring;

/// The kernel's own retries come ever further apart, and would keep a node away long after the network has healed.
const CONNECT_LIMIT: Duration = Duration::from_secs(1);
/// The same holds for the handshake and the login, which take several round trips.
const INTRODUCTION_LIMIT: Duration = Duration::from_secs(5);
const READ_BYTES: usize = 64 * 1024;

/// What waits to be written to one link. The member closes a link that is silent, which bounds this.
#[derive(Default)]
struct Outbox {
    bytes: RefCell<Vec<u8>>,
    is_closed: Cell<bool>,
    changed: Signal,
}

pub(super) struct Network {
    host: Host,
    outboxes: RefCell<BTreeMap<LinkId, Rc<Outbox>>>,
    /// The address at which each name last took a connection, so that a reconnect waits for no resolver.
    known: RefCell<BTreeMap<String, SocketAddr>>,
    pub(super) keyring: Arc<Keyring>,
    /// The name of the listener that nodes link by.
    pub(super) listener: String,
}

/// Why a connection could not be made.
struct Unreached {
    was_refused: bool,
}

impl Network {
    pub(super) fn new(host: Host, keyring: Arc<Keyring>, listener: String) -> Self {
        let (outboxes, known) = Default::default();
        Self { host, outboxes, known, keyring, listener }
    }

    fn open(&self, link: LinkId) -> Rc<Outbox> {
        self.outboxes.borrow_mut().entry(link).or_default().clone()
    }

    pub(super) fn send(&self, link: LinkId, mut bytes: Vec<u8>) {
        if let Some(outbox) = self.outboxes.borrow().get(&link) {
            outbox.bytes.borrow_mut().append(&mut bytes);
            outbox.changed.notify();
        }
    }

    pub(super) fn close(&self, link: LinkId) {
        self.outboxes.borrow_mut().remove(&link).inspect(|outbox| outbox.close());
    }

    pub(super) fn close_all(&self) {
        self.outboxes.take().values().for_each(|outbox| outbox.close());
    }
}

impl Outbox {
    fn close(&self) {
        self.is_closed.set(true);
        self.changed.notify();
    }

    async fn drain_into(&self, stream: &Transport) {
        loop {
            self.changed.until(|| !self.bytes.borrow().is_empty()).await;
            if stream.write_all(&self.bytes.take()).await.is_err() {
                return;
            }
        }
    }
}

impl Shared {
    pub(super) fn dial(self: &Rc<Self>, link: LinkId, endpoint: Endpoint) {
        let (shared, outbox) = (self.clone(), self.network.open(link));
        self.network.send(link, PEER_PREFACE.to_vec());
        self.rt.spawn(Queue::Replication, async move {
            match shared.connect(&endpoint).await {
                Ok(stream) => match shared.introduce(stream, &endpoint).await {
                    Some(stream) => shared.carry(link, &outbox, stream, BytesMut::new()).await,
                    None => shared.lose(link, false),
                },
                Err(Unreached { was_refused }) => shared.lose(link, was_refused),
            }
        });
    }

    pub(super) fn probe(self: &Rc<Self>, broker: (BrokerId, BrokerEpoch), endpoint: Endpoint) {
        let shared = self.clone();
        self.rt.spawn(Queue::Replication, async move {
            let was_refused = shared.connect(&endpoint).await.is_err_and(|unreached| unreached.was_refused);
            shared.tell(QuorumEvent::Probed { broker, was_refused });
        });
    }

    /// Serves a link that another node has opened.
    pub(super) async fn take_link(&self, stream: Transport, unread: BytesMut) {
        let (now, address) = (self.rt.now().since_start(), stream.peer().ip().to_string());
        let link = self.with_member(|member| member.accept(now, address));
        self.carry(link, &self.network.open(link), stream, unread).await;
    }

    async fn introduce(&self, stream: Stream, endpoint: &Endpoint) -> Option<Transport> {
        let Network { keyring, listener, .. } = &self.network;
        let introduced = keyring.introduce(&self.rt, listener, stream, &endpoint.host);
        let outcome = self.rt.timeout(INTRODUCTION_LIMIT, introduced).await?;
        let outcome = outcome.inspect_err(|cause| {
            tracing::warn!(%endpoint, "cannot link to the controller at {endpoint}: {cause}");
        });
        outcome.ok()
    }

    /// It counts as refused only if no address of the name was silent, since the node may be at that one.
    async fn connect(&self, endpoint: &Endpoint) -> Result<Stream, Unreached> {
        let (mut is_refused, mut is_silent) = (false, false);
        for address in self.addresses(endpoint).await {
            match self.rt.timeout(CONNECT_LIMIT, self.rt.connect(address)).await {
                Some(Ok(stream)) => {
                    self.network.known.borrow_mut().insert(endpoint.to_string(), address);
                    return Ok(stream);
                }
                Some(Err(error)) => is_refused |= error.kind() == ErrorKind::ConnectionRefused,
                None => is_silent = true,
            }
        }
        Err(Unreached { was_refused: is_refused && !is_silent })
    }

    /// A known address is given once. If it fails, the next attempt looks the name up again.
    async fn addresses(&self, endpoint: &Endpoint) -> Vec<SocketAddr> {
        let known = self.network.known.borrow_mut().remove(&endpoint.to_string());
        if let Some(address) = known.or_else(|| Some((endpoint.host.parse::<IpAddr>().ok()?, endpoint.port).into())) {
            return vec![address];
        }
        let (host, Endpoint { host: name, port }) = (self.network.host.clone(), endpoint.clone());
        self.rt.blocking(Lane::Names, move |_| host.resolve(&name, port)).await.unwrap_or_default()
    }

    async fn carry(&self, link: LinkId, outbox: &Outbox, stream: Transport, mut unread: BytesMut) {
        let read = async {
            loop {
                self.tell(QuorumEvent::Received(link, &unread));
                unread.clear();
                self.rt.yield_if_needed().await;
                if !stream.read(&mut unread, READ_BYTES).await.is_ok_and(|count| count > 0) {
                    return;
                }
            }
        };
        let closed = outbox.changed.until(|| outbox.is_closed.get());
        future::or(closed, future::or(outbox.drain_into(&stream), read)).await;
        self.lose(link, false);
    }

    fn lose(&self, link: LinkId, was_refused: bool) {
        self.network.close(link);
        self.tell(QuorumEvent::Closed { link, was_refused });
    }
}
