//! A partition that this shard leads: its log, its leader state, and those who wait for either.

mod append;
mod read;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use ringmill_cluster::{CommitRules, Leader};
use ringmill_config::TopicConfig;
use ringmill_log::{Log, LogConfig, LogError};
use ringmill_rt::{Instant, Rt, Signal};
use ringmill_wire::{ErrorCode, Offset};

use self::append::{Intake, Unacknowledged};
use crate::cleaning::Cleanup;

/// A client retries for as long as a fault lasts, so it is logged no more often than this.
const FAULT_LOG_INTERVAL: Duration = Duration::from_secs(60);

/// What a topic's configs mean for each of its partitions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) log: LogConfig,
    cleanup: Cleanup,
    commit: CommitRules,
    flush_messages: Option<u64>,
    flush_interval: Option<Duration>,
}

impl Settings {
    pub(crate) fn new(config: &TopicConfig) -> Self {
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
        let commit = CommitRules { min_isr: config.min_insync_replicas, sync_first: config.flush_messages == Some(1) };
        let flush_interval = config.flush_ms.map(Duration::from_millis);
        Self { log, cleanup, commit, flush_messages: config.flush_messages, flush_interval }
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
    /// Notified when the high watermark or the log start rises, and when the partition fails or goes.
    pub(crate) changed: Signal,
    /// A compaction that has failed is not tried again before this.
    pub(crate) compact_after: Cell<Instant>,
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
            compact_after: Cell::new(Instant::ZERO),
            fault_logged: Cell::new(None),
        }
    }

    /// Takes in committed metadata. A lone node's epochs change only when it starts, before its logs are open.
    pub(crate) fn update(self: &Rc<Self>, state: &ringmill_cluster::Partition, settings: Settings) {
        assert_eq!(state.leader_epoch, self.leader.borrow().epoch(), "a leader epoch changed under an open log");
        self.log.reconfigure(settings.log);
        let before = self.settings.replace(settings);
        let raised = self.leader.borrow_mut().handle_metadata(state, settings.commit);
        self.progressed(raised);
        if (before.flush_messages, before.flush_interval) != (settings.flush_messages, settings.flush_interval) {
            self.restart_flushing();
        }
    }

    pub(crate) fn cleanup(&self) -> Cleanup {
        self.settings.get().cleanup
    }

    /// Nothing above the high watermark may go, as another leader might not have it.
    pub(crate) async fn delete_records(&self, below: Offset) -> Result<Offset, ErrorCode> {
        let high_watermark = self.high_watermark()?;
        let below = if below == Offset::NONE { high_watermark } else { below };
        if !(Offset(0)..=high_watermark).contains(&below) {
            return Err(ErrorCode::OffsetOutOfRange);
        }
        let start = self.log.advance_start(below).await.map_err(|fault| self.report(&fault))?;
        self.changed.notify();
        Ok(start)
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
