//! Reading and checking the files of a log, Kafka's or Ringmill's. No file is created, locked or opened for writing.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "it must work where io_uring does not")]

mod dump;
mod listing;
mod scope;
mod segment_reader;
mod side_files;
mod verify;

pub use dump::{DumpOptions, Item, dump};
pub use scope::{Scope, ScopeError};
pub use verify::{Finding, Severity, Totals, Witness, verify};
