//! The broker's side of Fetch, written by hand so that records never pass through the encoder: it leaves a [`Hole`]
//! for each partition's, which the connection fills straight from the log's file.

mod request;
mod response;

use std::ops::RangeInclusive;

pub use request::{IsolationLevel, Partition, Request};
pub use response::{AbortedTransaction, DivergingEpoch, Hole, PartitionResponse, Response};

/// The versions that can be decoded and answered.
pub const VERSIONS: RangeInclusive<i16> = 4..=18;
/// The first version whose client can read zstd.
pub const FIRST_VERSION_WITH_ZSTD: i16 = 10;
/// The first version whose response says who leads instead.
pub const FIRST_VERSION_WITH_LEADER_HINTS: i16 = 16;
const FIRST_FLEXIBLE_VERSION: i16 = 12;
