//! What has yet to reach the disk, and the messages that wait for it.
//!
//! One write is in flight at a time, and all that changes meanwhile goes into the next.

use std::cmp::Reverse;
use std::mem;

use raft::prelude::Message;

/// A follower whose disk hangs is sent the same entries at every tick. Raft copes with lost messages.
const MAX_HELD_MESSAGES: usize = 1024;

/// Bytes for the metadata log, which are opaque to their store.
#[derive(Debug, PartialEq, Eq)]
pub enum Write {
    /// To be added to what is there.
    Append(Vec<u8>),
    /// To stand for all that came before. A node's first write is of this kind.
    Checkpoint(Vec<u8>),
}

/// How much the next write must hold. A greater one covers a lesser one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Unsaved {
    /// The term, the vote and the commit index.
    State,
    /// Those, and the entries from this index on.
    Entries(Reverse<u64>),
    Everything,
}

pub(super) struct InFlight {
    /// The last of Raft's numbered steps that the write covers.
    pub(super) ready: u64,
    pub(super) term: u64,
    pub(super) held: Vec<Message>,
}

#[derive(Default)]
pub(super) struct Saving {
    unsaved: Option<Unsaved>,
    /// These wait for the next write.
    held: Vec<Message>,
    in_flight: Option<InFlight>,
    ticks: usize,
}

impl Saving {
    pub(super) fn is_idle(&self) -> bool {
        self.unsaved.is_none() && self.in_flight.is_none()
    }

    pub(super) fn is_writing(&self) -> bool {
        self.in_flight.is_some()
    }

    pub(super) fn require(&mut self, unsaved: Unsaved) {
        self.unsaved = self.unsaved.max(Some(unsaved));
    }

    /// Keeps a message until all that precedes it is durable, or gives it back if that is so already.
    pub(super) fn hold(&mut self, message: Message) -> Option<Message> {
        let held = match (&self.unsaved, &mut self.in_flight) {
            (Some(_), _) => &mut self.held,
            (None, Some(write)) => &mut write.held,
            (None, None) => return Some(message),
        };
        if held.len() < MAX_HELD_MESSAGES {
            held.push(message);
        }
        None
    }

    /// Starts a write, if there is anything to write.
    pub(super) fn begin(&mut self, ready: u64, term: u64) -> Option<Unsaved> {
        assert!(self.in_flight.is_none(), "one write is in flight at a time");
        let unsaved = self.unsaved.take()?;
        self.in_flight = Some(InFlight { ready, term, held: mem::take(&mut self.held) });
        Some(unsaved)
    }

    pub(super) fn finish(&mut self) -> InFlight {
        self.ticks = 0;
        self.in_flight.take().expect("only a write that was handed out is synced")
    }

    /// For how many ticks something has waited to be saved with no write finishing, this one included.
    pub(super) fn tick(&mut self) -> usize {
        self.ticks += usize::from(!self.is_idle());
        self.ticks
    }
}
