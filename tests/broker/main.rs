//! Black-box tests of the `ringmill` binary, through its sockets, its files, its output and `/proc`.
//!
//! One broker or one cluster runs at a time. When `RINGMILL_TEST_KAFKA_LIBS` names the directory of Apache Kafka's
//! jars, the same tests run against Kafka, to show that they expect what Kafka does. Those about Ringmill alone, and
//! those of a cluster, then say they are skipped.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "these tests stand outside any node")]
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails, in the harness too")]

mod harness;

mod api_versions;
mod back_pressure;
mod bad_input;
mod cli;
mod cluster;
mod config_check;
mod configs;
mod crashes;
mod disks;
mod fetch;
mod fetch_sessions;
mod formats;
mod groups;
mod idempotence;
mod leader_epochs;
mod list_offsets;
mod logs;
mod metadata;
mod observe;
mod produce;
mod produce_errors;
mod quorum;
mod readme;
mod recovery;
mod refusals;
mod resources;
mod round_trips;
mod security;
mod segments;
mod startup;
mod topics;
mod transactions;
