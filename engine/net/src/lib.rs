//! A framed Kafka connection, either end: the broker's, which reads within a memory budget and sends files with no
//! copy, and the one small client. Both speak TLS and SASL.
//!
//! This crate must never know of partitions or logs.

pub mod client;
mod offload;
pub mod server;
mod transport;

pub use offload::{Helpers, Inline, Offload};
pub use transport::{RawSocket, Released, Transport, trial_handshake};
