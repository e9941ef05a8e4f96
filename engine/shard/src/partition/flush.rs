//! Syncs a replica's log as `flush.messages` and `flush.ms` ask, whatever its role. One sync is in flight at a time.

use std::cell::Cell;
use std::rc::Rc;

use ringmill_rt::{Instant, Queue};
use ringmill_wire::Offset;

use super::Partition;

pub(super) struct Flushing {
    /// The log is to be synced at least this far.
    target: Cell<Offset>,
    syncing_since: Cell<Option<Instant>>,
    has_timer: Cell<bool>,
}

impl Flushing {
    pub(super) fn new(durable: Offset) -> Self {
        Self { target: Cell::new(durable), syncing_since: Cell::new(None), has_timer: Cell::new(false) }
    }

    pub(super) fn syncing_since(&self) -> Option<Instant> {
        self.syncing_since.get()
    }

    /// The log has been cut to `end`.
    pub(super) fn forget_above(&self, end: Offset) {
        self.target.set(self.target.get().min(end));
    }
}

impl Partition {
    /// Whether the records up to `end` reach `flush.messages`, and so are to be synced.
    pub(super) fn count_towards_flush(&self, end: Offset) -> bool {
        let unflushed = end - self.flushing.target.get();
        let is_due = self.settings.get().flush_messages.is_some_and(|limit| unflushed >= limit as i64);
        if is_due {
            self.flushing.target.set(end);
        }
        is_due
    }

    /// A follower also goes by its leader's word, which may be ahead of its own metadata.
    pub(super) fn flush_as_follower(self: &Rc<Self>) {
        if !self.count_towards_flush(self.log.end_offset()) && self.follows_synced() {
            self.flushing.target.set(self.log.end_offset());
        }
        self.sync_if_due();
    }

    /// Holds what is written already to new settings or a new role, since no further write may come to set them off.
    pub(super) fn restart_flushing(self: &Rc<Self>) {
        self.count_towards_flush(self.log.end_offset());
        // A checkpoint syncs too, and tells nobody.
        self.lead(|leader| leader.handle_sync(self.log.durable_offset()));
        // A timer that runs on the old interval may be far off. When it does end, it only syncs early.
        self.flushing.has_timer.set(false);
        self.sync_if_due();
    }

    fn is_sync_due(&self) -> bool {
        self.flushing.target.get().min(self.log.end_offset()) > self.log.durable_offset()
    }

    pub(super) fn sync_if_due(self: &Rc<Self>) {
        let flushing = &self.flushing;
        if self.is_sync_due() && flushing.syncing_since.get().is_none() {
            flushing.syncing_since.set(Some(self.rt.now()));
            self.listing.stir();
            self.rt.spawn(Queue::Requests, self.clone().sync_to_target());
        }
        if let Some(interval) = self.settings.get().flush_interval
            && self.log.end_offset() > flushing.target.get()
            && !flushing.has_timer.replace(true)
        {
            let partition = self.clone();
            self.rt.spawn(Queue::Requests, async move {
                partition.rt.sleep(interval).await;
                partition.flushing.has_timer.set(false);
                partition.flushing.target.set(partition.log.end_offset());
                partition.sync_if_due();
            });
        }
    }

    async fn sync_to_target(self: Rc<Self>) {
        loop {
            if let Err(fault) = self.log.sync().await {
                self.fail_waiters(self.report(&fault));
                break;
            }
            self.lead(|leader| leader.handle_sync(self.log.durable_offset()));
            if self.follows_synced() {
                self.followed();
            }
            if !self.is_sync_due() {
                break;
            }
            self.flushing.syncing_since.set(Some(self.rt.now()));
            self.rt.yield_if_needed().await;
        }
        self.flushing.syncing_since.set(None);
    }
}
