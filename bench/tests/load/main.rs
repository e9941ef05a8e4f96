//! The real `ringmill-bench`, against a broker in this process.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, clippy::unwrap_used, reason = "tests of real processes")]

mod bench;
mod broker;
mod faults;
mod refusals;
mod runs;
