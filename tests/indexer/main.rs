//! The real `ringmill-indexer`, from outside, against a broker in this process.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, clippy::unwrap_used, reason = "tests of real processes")]

mod bad_rows;
mod crashes;
mod fixtures;
mod formats;
mod harness;
mod late_data;
mod lifecycle;
mod lost_offsets;
mod refusals;
mod replacement;
mod replicas;
mod secrets;
mod topics;
