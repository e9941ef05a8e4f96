//! One replica on this shard: its log, its role, and those who wait for either.

mod append;
mod flush;
mod follow;
mod gate;
mod lead;
mod opening;
mod read;
mod role;

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use ringmill_cluster::replication::History;
use ringmill_config::TopicConfig;
use ringmill_log::{Log, LogConfig, LogError};
use ringmill_rt::{Instant, Rt, Signal};
use ringmill_wire::{ErrorCode, LeaderEpoch, Offset, PartitionId};

use self::append::{Intake, Unacknowledged};
use self::flush::Flushing;
use self::gate::Gate;
use self::opening::Arrival;
pub(crate) use self::opening::Opening;
use self::role::Role;
use crate::Shard;
use crate::cleaning::Cleanup;

/// A client retries for as long as a fault lasts, so it is logged no more often than this.
const FAULT_LOG_INTERVAL: Duration = Duration::from_secs(60);

/// What a topic's configs mean for each of its partitions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) log: LogConfig,
    cleanup: Cleanup,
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
        let flush_interval = config.flush_ms.map(Duration::from_millis);
        Self { log, cleanup, flush_messages: config.flush_messages, flush_interval }
    }

    fn syncs_first(&self) -> bool {
        self.flush_messages == Some(1)
    }
}

/// A change to the log's end that is in flight. There is one at most, and no role is taken up until it is done.
#[derive(Clone, Copy, Debug)]
enum Change {
    /// Begun at this time.
    Append(Instant),
    /// It may copy most of a segment, so that its taking long says nothing of the disk.
    Cut,
}

pub(crate) struct Partition {
    rt: Rt,
    shard: Weak<Shard>,
    pub(crate) id: PartitionId,
    pub(crate) log: Log,
    role: RefCell<Role>,
    change: Cell<Option<Change>>,
    settings: Cell<Settings>,
    gate: RefCell<Gate<Arrival>>,
    intake: RefCell<Intake>,
    unacknowledged: RefCell<Vec<Unacknowledged>>,
    /// When the unacknowledged batches are next looked over for timeouts.
    next_expiry: Cell<Option<Instant>>,
    flushing: Flushing,
    is_moving_start: Cell<bool>,
    /// Notified when the high watermark or the log start rises, when the role changes, and when the log fails.
    pub(crate) changed: Signal,
    /// Notified when a role ends or begins.
    pub(crate) role_changed: Signal,
    /// Notified after every event of a leader, and when it steps down.
    replicas_moved: Signal,
    /// A compaction that has failed is not tried again before this.
    pub(crate) compact_after: Cell<Instant>,
    fault_logged: Cell<Option<Instant>>,
    has_failed: Cell<bool>,
    is_watched: bool,
}

impl Partition {
    /// Takes up the role that the latest metadata gives it.
    pub(crate) fn new(shard: &Rc<Shard>, id: PartitionId, log: Log, settings: Settings) -> Rc<Self> {
        let partition = Rc::new(Self {
            rt: shard.rt().clone(),
            shard: Rc::downgrade(shard),
            id,
            flushing: Flushing::new(log.durable_offset()),
            log,
            role: RefCell::new(Role::Idle),
            change: Cell::new(None),
            settings: Cell::new(settings),
            gate: RefCell::new(Gate::new()),
            intake: RefCell::default(),
            unacknowledged: RefCell::default(),
            next_expiry: Cell::new(None),
            is_moving_start: Cell::new(false),
            changed: Signal::default(),
            role_changed: Signal::default(),
            replicas_moved: Signal::default(),
            compact_after: Cell::new(Instant::ZERO),
            fault_logged: Cell::new(None),
            has_failed: Cell::new(false),
            is_watched: shard.watcher().is_some(),
        });
        partition.show();
        partition.follow_metadata();
        partition
    }

    fn shard(&self) -> Rc<Shard> {
        self.shard.upgrade().expect("a shard outlives the running of its tasks")
    }

    fn history(&self) -> LogHistory<'_> {
        LogHistory(&self.log)
    }

    pub(crate) fn update_settings(self: &Rc<Self>, settings: Settings) {
        self.log.reconfigure(settings.log);
        let before = self.settings.replace(settings);
        if (before.flush_messages, before.flush_interval) != (settings.flush_messages, settings.flush_interval) {
            self.lead(|leader| leader.handle_sync_mode(settings.syncs_first()));
            self.restart_flushing();
        }
    }

    pub(crate) fn cleanup(&self) -> Cleanup {
        self.settings.get().cleanup
    }

    /// When the oldest write or sync that is in flight began.
    pub(crate) fn busy_since(&self) -> Option<Instant> {
        let appending = match self.change.get() {
            Some(Change::Append(since)) => Some(since),
            Some(Change::Cut) | None => None,
        };
        appending.into_iter().chain(self.flushing.syncing_since()).min()
    }

    /// Retention or a request has raised the log start offset.
    pub(crate) fn start_moved(self: &Rc<Self>) {
        self.lead(|_| ());
        self.followed();
        self.changed.notify();
    }

    /// Tells those who wait, and the log, which keeps each ended transaction in memory until its marker is committed.
    fn high_watermark_rose(&self, to: Offset) {
        self.log.stable_offset(to);
        self.changed.notify();
    }

    /// Closes the log with no checkpoint, and turns away everyone who waits.
    pub(crate) async fn abandon(&self) {
        self.retire();
        self.log.abandon().await;
    }

    fn check_health(&self) -> Result<(), ErrorCode> {
        self.log.health().map_err(|fault| self.report(&fault))
    }

    /// Logs a fault, and gives the code that a client gets for it. If it has failed the log, waiting fetches end, and
    /// the controller is told.
    pub(crate) fn report(&self, fault: &LogError) -> ErrorCode {
        if matches!(fault, LogError::Closed) {
            return self.shard().absence(self.id);
        }
        if self.log.health().is_err() && !self.has_failed.replace(true) {
            self.show();
            self.changed.notify();
            self.shard().replication.needs_report.notify();
        }
        self.complain(format_args!("{fault}\n  help: {}", fault.help()));
        ErrorCode::KafkaStorageError
    }

    fn complain(&self, message: std::fmt::Arguments<'_>) {
        let now = self.rt.now();
        if self.fault_logged.get().is_none_or(|logged| now - logged >= FAULT_LOG_INTERVAL) {
            self.fault_logged.set(Some(now));
            tracing::error!("{message}");
        }
    }
}

struct LogHistory<'a>(&'a Log);

impl History for LogHistory<'_> {
    fn start(&self) -> Offset {
        self.0.start_offset()
    }

    fn end(&self) -> Offset {
        self.0.end_offset()
    }

    fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        self.0.end_of_epoch(epoch)
    }
}
