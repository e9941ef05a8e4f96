//! Connections between brokers, on the inter-broker listener: how one is opened and told from a client's, and the call
//! links. [`crate::replication`] has the other kind.
//!
//! A shard opens a [`Line`] to a broker when it first has a call for it, and closes it once it has had none for a while.
//! The callee answers every call within [`ANSWER_PATIENCE`], if only to say that it could not do the work. So a call
//! that takes much longer shows that the line is dead, and no pings are needed.

mod answering;
mod line;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;
use ringmill_cluster::calls::{self, Call, Errand, Reply};
use ringmill_cluster::{BrokerEpoch, Endpoint, replication};
use ringmill_net::Transport;
use ringmill_net::server::{Budget, ConnectionError};
use ringmill_rt::{Lane, ShardId};
use ringmill_wire::{BrokerId, ErrorCode, PartitionId};

use self::line::Line;
use crate::Shard;

/// The call links' own memory on each shard. The requests that fill the clients' budget may be waiting for a call.
const RESERVE_BYTES: usize = 8 << 20;
const MAX_FRAME_BYTES: usize = 32 << 20;
/// How many calls one line may have unanswered.
const MAX_CALLS: usize = 16 * 1024;
const ANSWER_PATIENCE: Duration = Duration::from_secs(4);
/// How long a caller keeps a line that it does not use.
const IDLE_LIMIT: Duration = Duration::from_secs(60);

pub(crate) struct Peers {
    budget: Budget,
    lines: RefCell<BTreeMap<(BrokerId, BrokerEpoch), Rc<Line>>>,
}

impl Default for Peers {
    fn default() -> Self {
        Self { budget: Budget::new(RESERVE_BYTES), lines: RefCell::default() }
    }
}

/// Why a connection between brokers has ended.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Broken {
    #[error("{0}")]
    Connection(#[from] ConnectionError),
    #[error("{0}")]
    Undecodable(#[from] ringmill_cluster::DecodeError),
    #[error("{0}")]
    Unsound(&'static str),
    #[error("nothing has come for {0:.1?}")]
    Silent(Duration),
    #[error("it is no longer needed")]
    Superseded,
}

/// Why a call has no answer. It may have been carried out all the same.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Unanswered {
    #[error("it has no leader")]
    Leaderless,
    #[error("its leader has changed")]
    LeaderChanged,
    #[error("its leader has answered another kind of call")]
    Misunderstood,
    #[error("broker {0} has too many calls to answer")]
    Busy(BrokerId),
    #[error("broker {0} cannot be reached at the address that it advertises for inter.broker.listener.name: {1}")]
    Unreachable(BrokerId, Rc<Broken>),
}

/// The shard that a connection is meant for, if its first bytes are another broker's whole greeting.
pub fn link_shard(unread: &[u8]) -> Option<ShardId> {
    let follows = replication::Greeting::peek(unread).map(|(greeting, _)| greeting.leader_shard);
    let shard = follows.or_else(|| calls::Greeting::peek(unread).map(|(greeting, _)| greeting.callee_shard));
    shard.map(|shard| ShardId(shard as usize))
}

impl Shard {
    /// Serves another broker's link until it ends. `unread` starts with its greeting.
    pub async fn serve_link(self: &Rc<Self>, stream: Transport, unread: Vec<u8>) {
        match calls::Greeting::peek(&unread) {
            Some((greeting, length)) => self.answer_calls(greeting, &stream, &unread[length..]).await,
            None => self.serve_follower(stream, unread).await,
        }
    }

    /// Connects to a broker, shows who this node is, and greets it. Each of its addresses is tried for `patience`.
    pub(crate) async fn dial(
        &self,
        at: Option<&Endpoint>,
        greeting: &[u8],
        patience: Duration,
    ) -> io::Result<Transport> {
        let Endpoint { host, port } = at.cloned().ok_or(io::Error::other("it advertises no address"))?;
        let addresses = match host.parse::<IpAddr>() {
            Ok(address) => vec![SocketAddr::new(address, port)],
            Err(_) => {
                let (machine, host) = (self.host().clone(), host.clone());
                self.rt().blocking(Lane::Names, move |_| machine.resolve(&host, port)).await?
            }
        };
        let mut failure = io::Error::other("its name has no address");
        for address in addresses {
            match self.rt().timeout(patience, self.rt().connect(address)).await {
                Some(Ok(stream)) => {
                    let listener = self.static_config().cluster.inter_broker_listener.as_ref();
                    let listener = listener.expect("only a broker has shards");
                    let introduced = self.keyring().introduce(self.rt(), listener, stream, &host);
                    let stream = self.rt().timeout(patience, introduced).await.ok_or(io::ErrorKind::TimedOut)?;
                    let stream = stream.map_err(io::Error::other)?;
                    return stream.write_all(greeting).await.map(|()| stream);
                }
                Some(Err(error)) => failure = error,
                None => failure = io::ErrorKind::TimedOut.into(),
            }
        }
        Err(failure)
    }

    /// As [`Shard::send_errand`], for an errand that codes answer.
    pub(crate) async fn call_leader(
        self: &Rc<Self>,
        partition: PartitionId,
        errand: Errand,
    ) -> Result<Vec<ErrorCode>, Unanswered> {
        match self.send_errand(partition, errand).await? {
            Reply::Codes(codes) => Ok(codes),
            Reply::Groups(_) | Reply::Ends(_) => Err(Unanswered::Misunderstood),
        }
    }

    /// Has a partition's leader, on this node or another, run an errand. It is given up as soon as the lead moves.
    pub(crate) async fn send_errand(
        self: &Rc<Self>,
        partition: PartitionId,
        errand: Errand,
    ) -> Result<Reply, Unanswered> {
        let (line, call) = {
            let image = self.latest_image();
            let state = image.partition(partition).ok_or(Unanswered::Leaderless)?;
            let leader = image.broker(state.leader).ok_or(Unanswered::Leaderless)?;
            let line = (leader.id != self.node_id()).then(|| self.line_to(leader));
            (line, Call { partition, leader_epoch: state.leader_epoch, errand })
        };
        let moved = self.lead_moved(partition);
        let moved = async {
            moved.await;
            Err(Unanswered::LeaderChanged)
        };
        match line {
            Some(line) => future::or(line.call(self.rt(), &call), moved).await,
            None => future::or(async { Ok(self.answer(call).await) }, moved).await,
        }
    }

    /// Ends once a partition's leader is not the one of the moment of this call, or the partition is gone.
    pub(crate) fn lead_moved(&self, partition: PartitionId) -> impl Future<Output = ()> {
        let lead = move || self.latest_image().partition(partition).map(|state| (state.leader, state.leader_epoch));
        let before = lead();
        self.published.until(move || lead() != before)
    }
}
