//! A partition that this shard leads: its log, its leader state, and those who wait for either.

mod append;
mod read;

use std::cell::{Cell, RefCell};
use std::time::Duration;

use ringmill_cluster::{CommitRules, Leader};
use ringmill_config::TopicConfig;
use ringmill_log::{Log, LogConfig, LogError};
use ringmill_rt::{Instant, Rt, Signal};
use ringmill_wire::{ErrorCode, Offset};

use self::append::{Intake, Unacknowledged};

/// A client retries for as long as a fault lasts, so it is logged no more often than this.
const FAULT_LOG_INTERVAL: Duration = Duration::from_secs(60);

/// What a topic's configs mean for each of its partitions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) log: LogConfig,
    commit: CommitRules,
    flush_messages: Option<u64>,
    flush_interval: Option<Duration>,
}

impl Settings {
    pub(crate) fn new(config: &TopicConfig) -> Self {
        let log = LogConfig {
            segment_bytes: config.segment_bytes,
            segment_ms: config.segment_ms,
            segment_jitter_ms: config.segment_jitter_ms,
            segment_index_bytes: config.segment_index_bytes,
            index_interval_bytes: config.index_interval_bytes,
            preallocate: config.preallocate,
        };
        let commit = CommitRules { min_isr: config.min_insync_replicas, sync_first: config.flush_messages == Some(1) };
        let flush_interval = config.flush_ms.map(Duration::from_millis);
        Self { log, commit, flush_messages: config.flush_messages, flush_interval }
    }
}

pub(crate) struct Partition {
    rt: Rt,
    index: i32,
    pub(crate) log: Log,
    leader: RefCell<Leader>,
    settings: Cell<Settings>,
    intake: RefCell<Intake>,
    unacknowledged: RefCell<Vec<Unacknowledged>>,
    /// The log is to be synced at least this far.
    sync_target: Cell<Offset>,
    is_syncing: Cell<bool>,
    has_flush_timer: Cell<bool>,
    /// Notified when the high watermark rises, and when the partition fails or goes.
    pub(crate) changed: Signal,
    fault_logged: Cell<Option<Instant>>,
}

impl Partition {
    pub(crate) fn new(rt: &Rt, index: i32, log: Log, state: &ringmill_cluster::Partition, settings: Settings) -> Self {
        Self {
            rt: rt.clone(),
            index,
            leader: RefCell::new(Leader::new(state, settings.commit, log.end_offset(), log.durable_offset())),
            sync_target: Cell::new(log.durable_offset()),
            log,
            settings: Cell::new(settings),
            intake: RefCell::default(),
            unacknowledged: RefCell::default(),
            is_syncing: Cell::new(false),
            has_flush_timer: Cell::new(false),
            changed: Signal::default(),
            fault_logged: Cell::new(None),
        }
    }

    /// Takes in committed metadata. A lone node's epochs change only when it starts, before its logs are open.
    pub(crate) fn update(&self, state: &ringmill_cluster::Partition, settings: Settings) {
        assert_eq!(state.leader_epoch, self.leader.borrow().epoch(), "a leader epoch changed under an open log");
        self.log.reconfigure(settings.log);
        self.settings.set(settings);
        let raised = self.leader.borrow_mut().handle_metadata(state, settings.commit);
        self.progressed(raised);
    }

    /// Closes the log with no checkpoint, and turns away everyone who waits.
    pub(crate) async fn abandon(&self) {
        self.log.abandon().await;
        self.fail_waiters(ErrorCode::UnknownTopicOrPartition);
    }

    /// Logs a fault, and gives the code that a client gets for it. If it has failed the log, waiting fetches end.
    pub(crate) fn report(&self, fault: &LogError) -> ErrorCode {
        if matches!(fault, LogError::Closed) {
            return ErrorCode::NotLeaderOrFollower;
        }
        if self.log.health().is_err() {
            self.changed.notify();
        }
        let now = self.rt.now();
        if self.fault_logged.get().is_none_or(|logged| now - logged >= FAULT_LOG_INTERVAL) {
            self.fault_logged.set(Some(now));
            tracing::error!("{fault}\n  help: {}", fault.help());
        }
        ErrorCode::KafkaStorageError
    }
}
