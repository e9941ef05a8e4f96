//! What a topic's configs mean for one of its replicas.

use std::time::Duration;

use ringmill_config::TopicConfig;
use ringmill_log::LogConfig;

use crate::cleaning::Cleanup;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) log: LogConfig,
    pub(super) cleanup: Cleanup,
    pub(super) flush_messages: Option<u64>,
    pub(super) flush_interval: Option<Duration>,
    pub(super) throttles_sending: bool,
    pub(super) throttles_fetching: bool,
    /// Whether it holds a coordinator's records.
    pub(super) is_internal: bool,
}

impl Settings {
    pub(crate) fn new(config: &TopicConfig, topic: &str, index: i32) -> Self {
        let cleanup = Cleanup::new(config);
        let log = LogConfig {
            segment_bytes: config.segment_bytes,
            segment_ms: cleanup.segment_ms(config.segment_ms),
            segment_jitter_ms: config.segment_jitter_ms,
            segment_index_bytes: config.segment_index_bytes,
            index_interval_bytes: config.index_interval_bytes,
            preallocate: config.preallocate,
            delete_delay_ms: config.file_delete_delay_ms.try_into().unwrap_or(0),
        };
        Self {
            log,
            cleanup,
            flush_messages: config.flush_messages,
            flush_interval: config.flush_ms.map(Duration::from_millis),
            throttles_sending: config.throttled_leaders.contains(index),
            throttles_fetching: config.throttled_followers.contains(index),
            is_internal: ringmill_wire::topic::is_internal(topic),
        }
    }

    pub(super) fn syncs_first(&self) -> bool {
        self.flush_messages == Some(1)
    }
}
