//! Consumer groups, committed offsets and transactions, as state machines over a partition of an internal topic.
//!
//! A [`StateMachine`] holds what one partition's records say, and turns requests into records and replies. A
//! [`Runtime`] wraps one: it loads it on gaining the partition, drops it on losing it, and holds every reply back until
//! what the reply rests on is committed.
//!
//! This crate must never know I/O, a clock or a source of randomness: they are passed in.

mod codec;
pub mod groups;
mod machine;
mod runtime;
pub mod transactions;

pub use codec::Reader as FieldReader;
pub use machine::{Context, Ending, Now, Record, RecordError, ReplyTo, StateMachine, TransactionStep};
pub use runtime::{Answer, Batch, Runtime, Surroundings, Write, WriteId};
