//! Turns topics into time-partitioned Parquet segments in a Delta table, exactly once.
//!
//! It is an ordinary Kafka client, and must never know the broker's insides.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "the indexer stands outside the node")]
