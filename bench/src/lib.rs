//! Load for any Kafka-protocol broker, measurements of the storage engine alone, and reports of both.
//!
//! The load generator is an ordinary client: it must never know which broker it drives.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "the bench is no node, and is never simulated")]

pub mod engine;
mod histogram;
pub mod load;
mod numbers;
pub mod report;
pub mod results;
