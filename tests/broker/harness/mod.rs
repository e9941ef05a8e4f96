//! What the tests stand on: brokers and clusters as child processes, a blocking client, batches, and waits with a deadline.

pub mod batches;
mod broker;
pub mod certificates;
mod client;
mod cluster;
pub mod files;
pub mod fixtures;
pub mod frames;
mod http;
mod kafka;
mod node;
mod process;
pub mod responses;
mod routing;
pub mod threads;
mod wait;

use std::io::Write;

pub use broker::Broker;
pub use client::{Client, fresh_name, login, security};
pub use cluster::Cluster;
pub use kafka::is_kafka;
pub use node::Node;
pub use process::{Process, Refusal};
pub use routing::Roles;
pub use wait::{DEADLINE, FOREVER_MS, eventually, persist, wait_for};

/// Says that the running test, or a part of it, is skipped. Unlike `eprintln!`, this shows though the test passes.
pub fn skipped(reason: &str) {
    let line = format!("SKIPPED {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Ends a test whose claim is about Ringmill alone, when the broker is Kafka.
macro_rules! ringmill_only {
    () => {
        if $crate::harness::is_kafka() {
            return $crate::harness::skipped("it is about Ringmill alone");
        }
    };
}
pub(crate) use ringmill_only;
