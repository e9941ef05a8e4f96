//! The broker, as a library: listeners, connections, one file for each API, the HTTP listener and the command line.
//!
//! [`Node::start`] runs a node on any [`Host`](ringmill_rt::Host), real or simulated. Only the command line and the
//! HTTP listener reach the world by other means.
//!
//! This crate must never know a file format.

mod access;
mod api;
pub mod cli;
mod connection;
mod controller_api;
mod http;
mod node;
mod quotas;
mod server;

pub use node::{Node, NodeError, Readiness, Stopper, host_options};
pub use ringmill_shard::Observer;
