//! What a shard records of itself: counters, histograms, and its slowest recent requests and events.
//!
//! Each thread has a [`Recorder`] in its own memory, and hands out copies when it is asked. Nothing here is shared,
//! locked or atomic, and a request that is not among the slowest allocates nothing.
//!
//! This crate is told the time. It must never know I/O, or how its figures are shown.

mod counters;
mod event;
mod histogram;
mod recorder;
mod request;
mod slowest;
mod stage;

pub use counters::{ApiCounters, Counters};
pub use event::{Event, EventKind};
pub use histogram::{BOUNDS, Histogram};
pub use recorder::{Recorder, Trace};
pub use request::{MAX_TEXT_BYTES, Particulars, SlowRequest};
pub use slowest::{HORIZON, KEPT_PER_WINDOW, WINDOW};
pub use stage::{Stage, Timing};
