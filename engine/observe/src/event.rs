//! What else goes on while requests wait.

use std::ops::Range;

use ringmill_rt::Instant;

/// A kind of event. Each has its own room, so that many flushes push no election out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EventKind {
    /// A log closed its segment and opened the next.
    Roll,
    /// A log was synced.
    Flush,
    /// A log was compacted.
    Compaction,
    /// The quorum, or some partitions, got a new leader.
    Election,
    /// Some partitions' ISRs shrank or grew.
    IsrChange,
    /// The thread did not look for work.
    Stall,
}

impl EventKind {
    /// Every kind, in order.
    pub const ALL: [Self; 6] =
        [Self::Roll, Self::Flush, Self::Compaction, Self::Election, Self::IsrChange, Self::Stall];

    /// Its name in metrics and traces.
    pub fn name(self) -> &'static str {
        match self {
            Self::Roll => "roll",
            Self::Flush => "flush",
            Self::Compaction => "compaction",
            Self::Election => "election",
            Self::IsrChange => "isr_change",
            Self::Stall => "stall",
        }
    }
}

/// One event, on the clock that requests are timed by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// What happened.
    pub kind: EventKind,
    /// When. It is empty for one that takes no time.
    pub during: Range<Instant>,
    /// To what, in a few words: `orders-3`, or `broker 2 leads orders-3 and 15 more`.
    pub detail: String,
}
