//! Work on the data directories of a stopped broker: reading its logs, adopting Kafka's, and rebuilding a lost quorum.
//!
//! This crate must never know a socket or a terminal.

pub mod inspection;
pub mod migration;
pub mod recovery;
