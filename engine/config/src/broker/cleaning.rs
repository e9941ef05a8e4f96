//! What retention and compaction run with, apart from each topic's own keys.

use std::time::Duration;

use super::settings::Settings;
use crate::message::ConfigError;

const DEDUPE_BUFFER: &str = "log.cleaner.dedupe.buffer.size";
/// Kafka's limit too. Without one, "unlimited" on a huge log would ask for more memory than there is.
const MAX_DEDUPE_BUFFER_BYTES: usize = i32::MAX as usize;
const IO_LIMIT: &str = "log.cleaner.io.max.bytes.per.second";

/// The broker's settings for retention and compaction. The default is Kafka's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CleaningConfig {
    /// `log.retention.check.interval.ms`.
    pub retention_check_interval: Duration,
    /// `log.cleaner.enable`.
    pub cleaner_enable: bool,
    /// `log.cleaner.backoff.ms`. It may be zero.
    pub cleaner_backoff: Duration,
    /// `log.cleaner.dedupe.buffer.size`, for the whole process. It is above zero.
    pub dedupe_buffer_bytes: usize,
    /// `log.cleaner.io.max.bytes.per.second`, for the whole process. `None` means no limit; a limit is above zero.
    pub io_max_bytes_per_second: Option<u64>,
}

impl Default for CleaningConfig {
    fn default() -> Self {
        Self::from_settings(&Settings::default()).expect("the defaults are valid")
    }
}

impl CleaningConfig {
    pub(super) fn from_settings(settings: &Settings) -> Result<Self, ConfigError> {
        let millis = |name| Duration::from_millis(settings.value(name).number());
        let io_limit = settings.value(IO_LIMIT).fraction();
        if io_limit <= 0.0 {
            return Err(settings.error(IO_LIMIT, "compaction would never move", "write a rate above 0"));
        }
        Ok(Self {
            retention_check_interval: millis("log.retention.check.interval.ms"),
            cleaner_enable: settings.value("log.cleaner.enable").boolean(),
            cleaner_backoff: millis("log.cleaner.backoff.ms"),
            dedupe_buffer_bytes: settings.value(DEDUPE_BUFFER).number::<usize>().min(MAX_DEDUPE_BUFFER_BYTES),
            // The cast saturates, so the default, which is the largest double, becomes no limit.
            io_max_bytes_per_second: Some(io_limit.ceil() as u64).filter(|&limit| limit < u64::MAX),
        })
    }
}
