//! How records leave a log, and how much room the rest take.

mod compaction;
pub mod delete_records;
mod log_dirs;
mod retention;

use crate::harness::Broker;

const HOUR_MS: i64 = 3_600_000;

/// They make a broker look for work many times a second.
const SETTINGS: &[(&str, &str)] = &[
    ("log.retention.check.interval.ms", "50"),
    ("log.cleaner.backoff.ms", "50"),
    ("log.initial.task.delay.ms", "0"),
    ("log.segment.delete.delay.ms", "0"),
];

fn shared_broker() -> Broker {
    Broker::shared_with(SETTINGS)
}
