//! The controller listener. It lets a connection in, and tells another node's from a Kafka client's by its first bytes.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use bytes::BytesMut;
use futures_lite::future;
use ringmill_cluster::PEER_PREFACE;
use ringmill_net::Helpers;
use ringmill_net::server::{AdmissionError, Admitted, ConnectionError, Doorkeeper, Lobby};
use ringmill_rt::{Lane, Listener, Queue, Stream};

use super::{ControllerHandle, ForeignService, Shared, forever};
use crate::accounts;

/// How many connections may be showing whose they are.
const MAX_STRANGERS: usize = 256;
const ACCEPT_REST: Duration = Duration::from_millis(100);
const READ_BYTES: usize = 4096;

struct Reception {
    shared: Rc<Shared>,
    lobby: Lobby,
    foreign: Option<ForeignService>,
}

impl Shared {
    pub(super) async fn accept(
        self: &Rc<Self>,
        listener: Option<Listener>,
        foreign: Option<ForeignService>,
    ) -> Infallible {
        let Some(listener) = listener else { return forever().await };
        let acceptor = listener.open(&self.rt);
        let reception = Rc::new(Reception { shared: self.clone(), lobby: Lobby::new(MAX_STRANGERS), foreign });
        loop {
            match acceptor.accept().await {
                Ok(socket) => self.rt.spawn(Queue::Replication, reception.clone().receive(socket.open(&self.rt))),
                Err(error) => {
                    tracing::warn!("the controller listener cannot take a connection: {error}");
                    self.rt.sleep(ACCEPT_REST).await;
                }
            }
            self.rt.yield_if_needed().await;
        }
    }
}

impl Reception {
    async fn receive(self: Rc<Self>, stream: Stream) {
        let (shared, peer) = (&self.shared, stream.peer());
        let stopped = async {
            shared.stopped.until(|| shared.is_stopping.get()).await;
            Err(ConnectionError::Closed.into())
        };
        let refusal = match future::or(stopped, self.lobby.hold(self.hear(stream))).await {
            Ok(admitted) if admitted.unread.starts_with(&PEER_PREFACE) => {
                let Admitted { transport, identity, unread } = admitted;
                let verdict = shared.network.keyring.check_node(
                    &shared.network.listener,
                    &identity,
                    peer.ip(),
                    &shared.image.borrow(),
                );
                match verdict {
                    Ok(()) => return shared.take_link(transport, unread[PEER_PREFACE.len()..].into()).await,
                    Err(refusal) => refusal.to_string(),
                }
            }
            Ok(admitted) => {
                return self.foreign.as_ref().map_or((), |it| (it.serve)(ControllerHandle(shared.clone()), admitted));
            }
            Err(error) if error.is_hang_up() => return,
            Err(error) => error.to_string(),
        };
        tracing::warn!(%peer, "closed the connection from {peer} to the controller listener: {refusal}");
    }

    /// Lets it in, and reads enough to tell what it speaks.
    async fn hear(&self, stream: Stream) -> Result<Admitted, AdmissionError> {
        let (rt, gate) = (&self.shared.rt, self.shared.network.keyring.gate(&self.shared.network.listener));
        let keeper = Doorkeeper {
            gate: &gate,
            helpers: Helpers(rt, Lane::Compute),
            accounts: &|| accounts(&self.shared.image.borrow()),
            answer_versions: self.foreign.as_ref().map_or(|_, _, _| None, |foreign| foreign.answer_versions),
        };
        let admitted = keeper.admit(stream, &self.lobby).await?;
        let mut unread = BytesMut::from(&admitted.unread[..]);
        let preface = async {
            while unread.len() < PEER_PREFACE.len() {
                admitted.transport.read(&mut unread, READ_BYTES).await.ok().filter(|count| *count > 0)?;
            }
            Some(())
        };
        rt.timeout(gate.patience, preface).await.flatten().ok_or(ConnectionError::Closed)?;
        Ok(Admitted { unread: unread.into(), ..admitted })
    }
}
