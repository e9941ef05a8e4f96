//! The changes of config that can destroy records.

use std::collections::BTreeSet;

use crate::cli::remote::Setting;

const LIMITS: [&str; 6] = [
    "retention.ms",
    "retention.bytes",
    "log.retention.ms",
    "log.retention.minutes",
    "log.retention.hours",
    "log.retention.bytes",
];
const POLICIES: [&str; 2] = ["cleanup.policy", "log.cleanup.policy"];

/// `after` is `None` for a removal. A value that is not known, before or after, is taken to be the worst.
pub(super) fn may_lose_records(key: &str, before: Option<&Setting>, after: Option<&str>) -> bool {
    if !LIMITS.contains(&key) && !POLICIES.contains(&key) {
        return false;
    }
    let Some(after) = after else { return before.is_some_and(|before| before.is_own) };
    let before = before.and_then(|before| before.value.as_deref());
    if POLICIES.contains(&key) {
        return before.is_none_or(|before| policies(before) != policies(after));
    }
    limit(after).unwrap_or(0) < before.and_then(limit).unwrap_or(u64::MAX)
}

fn policies(list: &str) -> BTreeSet<&str> {
    list.split(',').map(str::trim).collect()
}

/// A negative number is no limit.
fn limit(text: &str) -> Option<u64> {
    Some(text.parse::<i64>().ok()?.try_into().unwrap_or(u64::MAX))
}
