//! Retention and compaction.

mod compaction;
mod crashes;
mod random;
mod retention;
pub mod view;

use ringmill_log::batch::{BatchBuilder, Codec, ValidBatch};
use ringmill_log::{CompactionLimits, CompactionPolicy, Log, LogError, Offset};

pub const HOUR_MS: i64 = 3_600_000;
pub const POLICY: CompactionPolicy = CompactionPolicy {
    min_dirty_ratio: 0.5,
    min_lag_ms: 0,
    max_lag_ms: i64::MAX,
    delete_retention_ms: HOUR_MS,
    clean_limit: Offset(i64::MAX),
};
/// Tombstones and markers go in the pass after the one that meets them.
pub const HASTY: CompactionPolicy = CompactionPolicy { delete_retention_ms: 0, ..POLICY };
/// Steps of a batch or two.
pub const LIMITS: CompactionLimits = CompactionLimits { key_map_bytes: 1 << 20, step_bytes: 200 };

/// One record for each letter, which is its key. A capital is a tombstone.
fn keyed(timestamp: i64, keys: &str) -> ValidBatch {
    keyed_from(&mut BatchBuilder::new(Codec::None), timestamp, keys)
}

fn keyed_from(builder: &mut BatchBuilder, timestamp: i64, keys: &str) -> ValidBatch {
    for key in keys.bytes() {
        builder.push(timestamp, Some(&[key.to_ascii_lowercase()]), key.is_ascii_lowercase().then_some(&[key; 31]));
    }
    builder.finish_valid()
}

/// Compacts to the end, and returns how many passes that took.
pub async fn compact(
    log: &Log,
    policy: CompactionPolicy,
    limits: CompactionLimits,
    below: Offset,
) -> Result<usize, LogError> {
    let mut compaction = log.compaction(policy, limits, below);
    while compaction.step().await?.is_some() {}
    Ok(compaction.passes())
}
