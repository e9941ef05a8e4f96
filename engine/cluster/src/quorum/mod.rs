//! A node's part in the metadata quorum. No other module knows the `raft` crate.
//!
//! Every node has one [`Member`]. It dials the controllers and exchanges pulses with them (`links`), founds the cluster
//! if that falls to it (`founding`), keeps a Raft log if it has a seat (`consensus`) and follows the committed entries
//! if not (`following`), and passes its node's requests to the active controller (`asks`). While it is that controller
//! it holds an `office`, in which it decides requests, fences dead brokers (`detector`) and changes the `voters`.

mod applied;
mod asks;
mod consensus;
mod describe;
mod detector;
mod dialer;
mod elections;
mod error;
mod following;
mod founding;
mod links;
mod log;
mod member;
mod message;
mod office;
mod request;
mod saving;
mod stopped;
mod stored;
mod voters;

#[cfg(test)]
mod tests;

use std::time::Duration;

use ringmill_config::ClusterConfig;
use ringmill_wire::{BrokerId, DirectoryId};

pub use self::error::{Halt, Misfit, QuorumError};
pub use self::member::{Member, MemberOptions, Status};
pub use self::message::PEER_PREFACE;
pub use self::request::{MemberStatus, Question, QuorumRequest, QuorumResponse, QuorumStatus, Reply};
pub use self::saving::Write;
pub use self::stopped::{StoppedVoter, founding_checkpoint};
use crate::{BrokerEpoch, Delta, Endpoint};

/// A running node dials at every tick, so this many are enough for it to find a listener that has just opened.
const TICKS_TO_DIAL: u32 = 3;

/// An entry's number in the metadata log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogIndex(pub u64);

/// Names a connection to another node. None is used twice in one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkId(u64);

/// Names a question until it is answered or withdrawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

/// Something that has happened to a [`Member`].
#[derive(Debug)]
pub enum QuorumEvent<'a> {
    /// Bytes have come on a link.
    Received(LinkId, &'a [u8]),
    /// A link has ended, or its connection could not be made.
    Closed {
        /// The link.
        link: LinkId,
        /// Whether the other machine said that nothing listens there.
        was_refused: bool,
    },
    /// The outcome of a [`QuorumEffect::Probe`].
    Probed {
        /// The broker.
        broker: (BrokerId, BrokerEpoch),
        /// Whether its machine said that nothing listens there.
        was_refused: bool,
    },
    /// The last [`Write`] is durable.
    Synced,
}

/// Something that a [`Member`] wants done. Effects are carried out in order.
#[derive(Debug)]
pub enum QuorumEffect {
    /// Connect to a controller listener, and send [`PEER_PREFACE`].
    Dial(LinkId, Endpoint),
    /// Send bytes, after those before them and once the link is connected.
    Send(LinkId, Vec<u8>),
    /// Close a link. No event follows.
    Close(LinkId),
    /// Connect to a broker only to learn whether it listens.
    Probe((BrokerId, BrokerEpoch), Endpoint),
    /// Show this committed change to the node.
    Publish(Box<Delta>),
    /// Answer a question.
    Answer(Ticket, Reply),
    /// Log this as news.
    Inform(String),
    /// Log this as a warning.
    Warn(String),
}

/// The configured timeouts, as the quorum counts them.
#[derive(Clone, Copy, Debug)]
struct Timing {
    /// The time between pulses, and Raft's unit of time.
    tick: Duration,
    election_ticks: usize,
    hang_ticks: usize,
    session: Duration,
}

impl Timing {
    const MIN_ELECTION_TICKS: u32 = 10;

    fn new(config: &ClusterConfig) -> Self {
        let tick = config.heartbeat_interval.min(config.election_timeout / Self::MIN_ELECTION_TICKS);
        let tick = tick.max(Duration::from_millis(1));
        let ticks = |time: Duration| (time.as_nanos() / tick.as_nanos()).max(Self::MIN_ELECTION_TICKS.into()) as usize;
        let (election_ticks, hang_ticks) = (ticks(config.election_timeout), ticks(config.hang_timeout));
        Self { tick, election_ticks, hang_ticks, session: config.session_timeout }
    }

    fn election(&self) -> Duration {
        self.tick * self.election_ticks as u32
    }
}

/// A wiped voter has forgotten its votes, so its Raft id goes with its directory. Raft reserves 0.
fn raft_id(directory: DirectoryId) -> u64 {
    let (high, low) = directory.0.as_u64_pair();
    (high ^ low).max(1)
}

/// How long to wait before connecting again to something that has been out of reach for `elapsed`. A killed process
/// closes its connections a little before its listeners, so the first attempts come close together.
fn retry_wait(elapsed: Duration) -> Duration {
    (elapsed / 4).max(Duration::from_millis(2))
}
