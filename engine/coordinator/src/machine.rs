//! What a coordinator's state machine provides, and what it may do.

use std::time::Duration;

use bytes::Bytes;
use ringmill_cluster::{Delta, Image};
use ringmill_wire::transaction::{Marker, Outcome, Producer};
use ringmill_wire::{ErrorCode, ProducerId};

/// The time of an event, by both clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    /// For timeouts. It never goes back.
    pub monotonic: Duration,
    /// For what is stored.
    pub unix_ms: i64,
}

/// Names a request that has not been answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReplyTo(pub u64);

/// A record of a coordinator's topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// What it is about.
    pub key: Bytes,
    /// `None` deletes that.
    pub value: Option<Bytes>,
}

/// What a request does in a producer's transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStep {
    /// The records of its event belong to the transaction.
    Write(Producer),
    /// It ends the transaction. The marker is appended, and its event makes no records.
    End(Marker),
}

/// A stored record that cannot be understood. Its partition is not served, as its state would be wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct RecordError(pub String);

/// Why a request gets no answer from its state machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The partition's records are still being read, or are not all committed yet.
    Loading,
    /// This node does not lead the partition, or has stopped leading it. A write may or may not have happened.
    NotCoordinator,
    /// The partition cannot be read or written. A write may or may not have happened.
    Unavailable,
}

impl Ending {
    /// The code that has a client retry in the right way.
    pub fn code(self) -> ErrorCode {
        match self {
            Self::Loading => ErrorCode::CoordinatorLoadInProgress,
            Self::NotCoordinator => ErrorCode::NotCoordinator,
            Self::Unavailable => ErrorCode::CoordinatorNotAvailable,
        }
    }
}

/// What one event may see and do.
pub struct Context<'a, Response> {
    /// The time.
    pub now: Now,
    /// The committed metadata.
    pub image: &'a Image,
    /// Random bits, for member ids.
    pub random: &'a mut dyn FnMut() -> u128,
    /// The most that one event's keys and values may come to, with [`Context::RECORD_OVERHEAD_BYTES`] for each record,
    /// if they are to be stored all or none. A machine checks what a client can make large before it changes anything.
    /// More than this, as from deleting a huge group, is stored in order, and a crash may keep only a prefix.
    pub max_write_bytes: usize,
    /// What is to be appended. The machine has applied these already.
    pub records: Vec<Record>,
    /// They leave once every record so far is committed, so no client sees a state that could be lost.
    pub replies: Vec<(ReplyTo, Response)>,
}

impl<Response> Context<'_, Response> {
    /// The most that a record takes in a batch beyond its key and value.
    pub const RECORD_OVERHEAD_BYTES: usize = 32;
}

/// The state of one partition of a coordinator's topic.
///
/// Whatever must outlast a restart changes only through the function that [`StateMachine::replay`] calls, live too.
/// A write never fails from the machine's view: if it does, the machine is dropped, and a new one is loaded.
pub trait StateMachine {
    /// What clients ask.
    type Request;
    /// What they are told.
    type Response;

    /// Takes in a stored record, while loading. The bytes are borrowed from a larger buffer.
    fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), RecordError>;

    /// The same for a record of a producer's transaction.
    fn replay_in_transaction(&mut self, _: ProducerId, _key: &[u8], _value: Option<&[u8]>) -> Result<(), RecordError> {
        Err(RecordError("it is part of a transaction, and this topic takes none".to_owned()))
    }

    /// Takes in a stored marker, while loading.
    fn replay_marker(&mut self, _: ProducerId, _: Outcome) {}

    /// What the request does in a transaction, if anything.
    fn transaction_step(_: &Self::Request) -> Option<TransactionStep> {
        None
    }

    /// Whether the request is a read that may show what is not committed, and so is answered while nothing can be.
    fn is_glance(_: &Self::Request) -> bool {
        false
    }

    /// Every stored record has been replayed: timers start here. The metadata may differ from the last run's.
    fn handle_loaded(&mut self, context: &mut Context<'_, Self::Response>);

    /// Answers `reply_to` exactly once, in this event or a later one.
    fn handle_request(&mut self, context: &mut Context<'_, Self::Response>, reply_to: ReplyTo, request: Self::Request);

    /// Topics have come, grown or gone.
    fn handle_metadata(&mut self, context: &mut Context<'_, Self::Response>, delta: &Delta);

    /// When [`StateMachine::handle_timers`] is next due, on the monotonic clock. It is asked after every event.
    fn next_deadline(&self) -> Option<Duration>;

    /// Acts on the deadlines that have passed. It may leave some of a long backlog for the next call.
    fn handle_timers(&mut self, context: &mut Context<'_, Self::Response>);
}
