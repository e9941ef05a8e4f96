//! A framed Kafka connection, either end: the broker's, which reads within a memory budget and sends files with no
//! copy, and the one small client.
//!
//! This crate must never know of partitions or logs.

pub mod client;
pub mod server;
