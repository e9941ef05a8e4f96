//! Turns topics into time-partitioned Parquet segments in a Delta table, exactly once.
//!
//! It is an ordinary Kafka client, and must never know the broker's insides.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "the indexer stands outside the node")]

pub mod cli;
pub mod http;
pub mod input;
mod locking;
pub mod pauses;
pub mod query;
pub mod rows;
pub mod spec;
pub mod stream;
pub mod supervisor;
pub mod table;
pub mod task;
pub mod time;
