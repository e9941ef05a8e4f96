//! What becomes of a fault of a replica's log.

use std::time::Duration;

use ringmill_log::LogError;
use ringmill_wire::ErrorCode;

use super::Partition;
use crate::repair::Ailment;

/// A client retries for as long as a fault lasts, so it is logged no more often than this.
const FAULT_LOG_INTERVAL: Duration = Duration::from_secs(60);

impl Partition {
    pub(super) fn check_health(&self) -> Result<(), ErrorCode> {
        self.log.health().map_err(|fault| self.report(&fault))
    }

    /// Logs a fault, and gives the code that a client gets for it. If it has failed the log, waiting fetches end, and
    /// the controller is told.
    pub(crate) fn report(&self, fault: &LogError) -> ErrorCode {
        if matches!(fault, LogError::Closed) {
            return self.shard().absence(self.id);
        }
        if !self.has_failed.get() {
            self.volume().note_fault(fault);
        }
        if self.is_better_replaced(fault) {
            self.complain(format_args!("{fault}\n  help: check the disk. This replica is set aside and copied afresh"));
            self.log.condemn(fault.clone());
        }
        self.note_failure();
        self.complain(format_args!("{fault}\n  help: {}", fault.help()));
        ErrorCode::KafkaStorageError
    }

    /// Whether this is damage, and the partition can commit without this replica while it is copied afresh.
    pub(crate) fn is_better_replaced(&self, fault: &LogError) -> bool {
        let (shard, id) = (self.shard(), self.id);
        fault.is_damage()
            && shard.latest_image().partition(id).is_some_and(|state| {
                state.isr.iter().filter(|member| **member != shard.node_id()).count() >= state.min_isr as usize
            })
    }

    /// Fails the log for a fault of its whole data directory, which has been logged.
    pub(crate) fn condemn(&self, fault: LogError) {
        self.log.condemn(fault);
        self.fault_logged.set(Some(self.rt.now()));
        self.note_failure();
    }

    fn note_failure(&self) {
        if let Err(fault) = self.log.health()
            && !self.has_failed.replace(true)
        {
            self.show();
            self.changed.notify();
            let shard = self.shard();
            shard.report_soon(self.id);
            if !self.is_retired() {
                shard.repairs.set(self.id, Ailment::of_failed_log(&fault));
            }
        }
    }

    pub(super) fn complain(&self, message: std::fmt::Arguments<'_>) {
        let now = self.rt.now();
        if self.fault_logged.get().is_none_or(|logged| now - logged >= FAULT_LOG_INTERVAL) {
            self.fault_logged.set(Some(now));
            tracing::error!(dir = %self.log.dir().display(), "{message}");
        }
    }
}
