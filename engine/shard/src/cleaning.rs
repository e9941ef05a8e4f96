//! The background tasks that apply retention to this shard's logs, and compact them.
//!
//! The shards take turns, so a node runs one compaction at a time. That one has all of the memory and all of the
//! disk's rate that the configuration allows.

use std::rc::Rc;
use std::time::Duration;

use ringmill_config::TopicConfig;
use ringmill_log::{CompactionLimits, CompactionPolicy, LogError, Retention};
use ringmill_observe::EventKind;
use ringmill_rt::Rt;
use ringmill_wire::Offset;

use crate::Shard;
use crate::agenda::Job;
use crate::observer::name_of;
use crate::partition::Partition;
use crate::volumes::Room;

/// As in Kafka, which leaves an operator time to correct a retention setting. A shorter interval comes first.
const FIRST_CHECK: Duration = Duration::from_secs(30);
const MIN_INTERVAL: Duration = Duration::from_millis(50);
/// After its turn a shard waits this long, or it would take the next before another could wake.
const HANDOVER: Duration = Duration::from_millis(2);
const LONGEST_REST: Duration = Duration::from_millis(100);
/// What made a compaction fail, such as a damaged batch or a full disk, is likely to last.
const RETRY_AFTER_FAILURE: Duration = Duration::from_secs(300);

/// What `cleanup.policy` and the configs that go with it mean for a partition.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cleanup {
    retention: Retention,
    compaction: Option<CompactionPolicy>,
}

impl Cleanup {
    pub(crate) fn new(config: &TopicConfig) -> Self {
        let retention = Retention { max_age_ms: config.retention_ms, max_bytes: config.retention_bytes };
        let compaction = CompactionPolicy {
            min_dirty_ratio: config.min_cleanable_dirty_ratio,
            min_lag_ms: config.min_compaction_lag_ms,
            max_lag_ms: config.max_compaction_lag_ms,
            delete_retention_ms: config.delete_retention_ms,
            clean_limit: Offset(0),
        };
        Self {
            retention: if config.delete { retention } else { Retention::default() },
            compaction: config.compact.then_some(compaction),
        }
    }

    pub(crate) fn compacts(&self) -> bool {
        self.compaction.is_some()
    }

    /// `segment.ms`, or the maximum compaction lag if that is shorter, since the active segment is never compacted.
    pub(crate) fn segment_ms(&self, configured: i64) -> i64 {
        self.compaction.map_or(configured, |policy| configured.min(policy.max_lag_ms))
    }
}

impl Shard {
    pub(crate) async fn apply_retention_periodically(self: Rc<Self>) {
        let interval = self.config().cleaning.retention_check_interval.max(MIN_INTERVAL);
        self.started().await;
        self.rt().sleep(FIRST_CHECK.min(interval)).await;
        while !self.is_stopping() {
            for partition in self.round_up_to(Job::Retention, self.rt().unix_ms()).take_while(|_| !self.is_stopping()) {
                partition.apply_retention().await;
                self.rt().yield_if_needed().await;
            }
            self.rt().sleep(interval).await;
        }
    }

    /// Each round compacts the partitions that are due, the dirtiest first.
    pub(crate) async fn compact_continually(self: Rc<Self>) {
        if !self.config().cleaning.cleaner_enable || !self.started().await {
            return;
        }
        while !self.is_stopping() {
            let backoff = self.config().cleaning.cleaner_backoff.max(MIN_INTERVAL);
            let mut due = Vec::new();
            for partition in self.round_up_to(Job::Compaction, self.rt().unix_ms()) {
                due.extend(partition.consider_compacting(self.rt()).map(|dirty_ratio| (dirty_ratio, partition)));
                self.rt().yield_if_needed().await;
            }
            if due.is_empty() {
                self.rt().timeout(backoff, self.reconfigured.wait()).await;
            }
            due.sort_by(|(a, _), (b, _)| b.total_cmp(a));
            for (_, partition) in due.into_iter().take_while(|_| !self.is_stopping()) {
                let turn = self.compaction_turn.acquire().await;
                if let Err(fault) = self.compact(&partition).await {
                    partition.compact_after.set(self.rt().now() + RETRY_AFTER_FAILURE);
                    partition.report_cleaning("compaction", &fault);
                }
                drop(turn);
                partition.listing.stir();
                self.rt().sleep(HANDOVER).await;
            }
        }
    }

    async fn compact(&self, partition: &Partition) -> Result<(), LogError> {
        let config = &self.config().cleaning;
        let (Some(policy), Some(high_watermark)) = (partition.compaction_policy(), partition.committed_while_healthy())
        else {
            return Ok(());
        };
        // The recovery point that commits a removal is to hold the clean limit that allowed it.
        partition.save_marks();
        let configured = partition.cleanup().compaction;
        // A slow rate gets short steps, and so no long bursts.
        let limits = CompactionLimits { key_map_bytes: config.dedupe_buffer_bytes, ..CompactionLimits::default() };
        let rate = config.io_max_bytes_per_second;
        let step_bytes = rate.map_or(limits.step_bytes, |rate| (rate / 10).min(limits.step_bytes as u64) as usize);
        let (started, size_before) = (self.rt().now(), partition.log.size_bytes());
        let mut compaction =
            partition.log.compaction(policy, CompactionLimits { step_bytes, ..limits }, high_watermark);
        // It holds the node's one turn, so it gives way promptly, however long its rate has it rest.
        let is_outdated = || {
            self.is_stopping()
                || partition.cleanup().compaction != configured
                || self.config().cleaning != *config
                || partition.log.health().is_err()
                || !partition.has_room_to_compact()
        };
        let mut rested = started;
        while let Some(bytes) = compaction.step().await? {
            partition.volume().note_written(bytes as usize);
            if let Some(rate) = rate {
                let until = rested + Duration::from_secs_f64(bytes as f64 / rate as f64);
                while self.rt().now() < until && !is_outdated() {
                    self.rt().sleep_until(until.min(self.rt().now() + LONGEST_REST)).await;
                }
                rested = self.rt().now();
            }
            if is_outdated() {
                compaction.cancel().await;
                return Ok(());
            }
            self.rt().yield_if_needed().await;
        }
        let (size, took) = (partition.log.size_bytes(), self.rt().now() - started);
        self.recorder().event(EventKind::Compaction, started..started + took, || name_of(&partition.log.dir()));
        tracing::debug!(
            "compacted {} from {size_before} to {size} bytes in {took:.1?}, passes: {}",
            partition.log.dir().display(),
            compaction.passes()
        );
        Ok(())
    }
}

impl Partition {
    async fn apply_retention(self: &Rc<Self>) {
        let Some(high_watermark) = self.committed_while_healthy() else { return };
        let start = self.log.start_offset();
        let applied = self.log.apply_retention(self.cleanup().retention, high_watermark).await;
        if self.log.start_offset() != start {
            self.start_moved();
        }
        let next_ms = self.log.next_retention_ms(self.cleanup().retention, self.marks().high_watermark);
        self.listing.book(Job::Retention, next_ms);
        match applied {
            Ok(0) => {}
            Ok(count) => {
                let (dir, start) = (self.log.dir(), self.log.start_offset());
                tracing::info!(dir = %dir.display(), "{} starts at offset {start}, segments removed: {count}", dir.display());
            }
            Err(fault) => self.report_cleaning("retention", &fault),
        }
    }

    fn compaction_policy(&self) -> Option<CompactionPolicy> {
        Some(CompactionPolicy { clean_limit: self.clean_limit(), ..self.cleanup().compaction? })
    }

    /// It frees space in the end, so it may go on where producers may not, but it must leave room for commits.
    fn has_room_to_compact(&self) -> bool {
        self.volume().room() >= Room::ForCopies
    }

    /// The dirty ratio, if a compaction is due. If not, it sees to it that it is asked again when one may be.
    fn consider_compacting(&self, rt: &Rt) -> Option<f64> {
        let (policy, high_watermark) = (self.compaction_policy()?, self.committed_while_healthy()?);
        if rt.now() < self.compact_after.get() || !self.has_room_to_compact() {
            self.listing.list(Job::Compaction);
            return None;
        }
        self.listing.book(Job::Compaction, self.log.next_compaction_ms(&policy, rt.unix_ms()));
        self.log.compaction_due(&policy, high_watermark)
    }

    /// The high watermark. A partition that is offline has been reported already.
    fn committed_while_healthy(&self) -> Option<Offset> {
        self.log.health().ok().map(|()| self.marks().high_watermark)
    }

    fn report_cleaning(&self, job: &str, fault: &LogError) {
        match self.log.health() {
            Ok(()) if self.is_better_replaced(fault) => _ = self.report(fault),
            Ok(()) => {
                tracing::warn!("{job} will be tried again later: {fault}\n  help: {}", fault.help());
                self.volume().note_fault(fault);
            }
            Err(fault) => _ = self.report(&fault),
        }
    }
}
