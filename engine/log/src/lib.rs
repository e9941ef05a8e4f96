//! One Kafka partition on disk: segments, indexes, leader epochs, producers and their transactions, retention,
//! compaction and recovery.
//!
//! A [`Log`] belongs to the thread that opened it, and the logs of one thread share a [`Store`], which bounds their
//! open files and cached index pages. No call blocks the thread. With `ringmill-rt` this is a storage engine that
//! needs no broker: `examples/engine.rs` starts pinned shards, appends, syncs, reopens and reads.
//!
//! The files are Kafka's, byte for byte, plus two of our own: an empty one whose name is the log start offset, and
//! `recovery-point`, which records what is known to be on the disk. Opening a log reads only what lies past that
//! point. Damage there is a torn tail and is cut; damage below it is an error, and nothing is cut.
//!
//! A log can also hold a copy of another: see [`Log::append_copied`], [`Log::truncate`] and [`Log::restart_at`]. What to
//! copy and where to cut is its user's decision. This crate must never know of other replicas or of sockets.

mod compaction;
mod config;
pub mod directory;
mod entry;
mod epochs;
mod error;
pub mod files;
mod format;
mod index;
mod log;
mod marks;
mod producers;
mod recovery;
mod segment;
mod store;
mod truncation;

pub use config::{CompactionLimits, CompactionPolicy, LogConfig, Retention};
pub use entry::Entry;
pub use error::{AppendError, CopyError, LogError, ReadError};
pub use log::{
    Appended, Compaction, Log, LogOptions, ProducerSummary, ReadLimits, Relocation, Standing, TimestampedOffset,
};
pub use marks::Marks;
pub use producers::{MarkerCheck, Permit};
pub use recovery::Recovery;
pub use ringmill_wire::{LeaderEpoch, Offset, TopicId};
pub use ringmill_wire::{batch, transaction};
pub use store::{Chore, Records, Store, StoreOptions};
