//! The limits on moving replicas, which may change while the broker runs.

use super::settings::Settings;
use crate::value::Value;

/// Bytes a second, for a whole broker. `None` means no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThrottleRates {
    /// `leader.replication.throttled.rate`.
    pub leader: Option<u64>,
    /// `follower.replication.throttled.rate`.
    pub follower: Option<u64>,
    /// `replica.alter.log.dirs.io.max.bytes.per.second`.
    pub log_dirs: Option<u64>,
}

impl ThrottleRates {
    pub(super) fn new(settings: &Settings) -> Self {
        let rate = |name| settings.explicit(name).map(Value::number);
        Self {
            leader: rate("leader.replication.throttled.rate"),
            follower: rate("follower.replication.throttled.rate"),
            log_dirs: rate("replica.alter.log.dirs.io.max.bytes.per.second"),
        }
    }
}
