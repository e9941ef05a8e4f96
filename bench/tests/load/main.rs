//! The real `ringmill-bench`, against a broker in this process.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, clippy::unwrap_used, reason = "tests of real processes")]

mod bench;
mod broker;
#[allow(dead_code, reason = "the broker's tests use the rest")]
#[path = "../../../tests/broker/harness/certificates.rs"]
mod certificates;
mod faults;
mod refusals;
mod runs;
mod security;
