//! A following replica: it does to its log what its leader's answers call for, and says how far it has come.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use ringmill_cluster::replication::{Answer, Follower, Position, Step};
use ringmill_log::{CopyError, LogError};
use ringmill_net::server::Credit;
use ringmill_rt::Queue;
use ringmill_wire::{LeaderEpoch, Offset};

use super::role::Role;
use super::{Change, Partition};
use crate::replication::Link;
use crate::throttle::{Flow, Grant, Turn};
use crate::volumes::Room;

/// What made a step fail, such as a damaged batch or a lack of descriptors, would make it fail again at once.
const RETRY_AFTER_FAILURE: Duration = Duration::from_millis(500);

pub(super) struct Following {
    pub(super) follower: Follower,
    pub(super) link: Rc<Link>,
    pub(super) is_in_sync: bool,
    /// Whether the link is to send its position.
    is_queued: bool,
    told_cleaned: Offset,
    throttled: Turn,
    /// What the throttle allows the fetch that is out.
    grant: Option<Grant>,
}

impl Following {
    pub(super) fn new(follower: Follower, link: Rc<Link>, is_in_sync: bool) -> Self {
        let (throttled, grant) = Default::default();
        Self { follower, link, is_in_sync, is_queued: false, told_cleaned: Offset::NONE, throttled, grant }
    }
}

impl Partition {
    fn following<T>(&self, work: impl FnOnce(&mut Following) -> T) -> Option<T> {
        match &mut *self.role.borrow_mut() {
            Role::Following(following) => Some(work(following)),
            _ => None,
        }
    }

    /// Whether this replica follows a leader that counts only what is synced.
    pub(super) fn follows_synced(&self) -> bool {
        self.following(|following| following.follower.syncs_first()) == Some(true)
    }

    /// A replica in the ISR is never throttled, as acknowledgements wait for it.
    pub(super) fn follow_isr(self: &Rc<Self>, is_in_sync: bool) {
        let was_in_sync = self.following(|following| std::mem::replace(&mut following.is_in_sync, is_in_sync));
        if is_in_sync && was_in_sync == Some(false) && self.settings.get().throttles_fetching {
            self.following(|following| following.grant = None);
            self.followed();
        }
    }

    /// The log has changed. If this replica follows, its leader is told.
    pub(crate) fn followed(self: &Rc<Self>) {
        self.listing.stir();
        let news = self.following(|following| {
            let before = following.follower.high_watermark();
            following.follower.handle_log_change(&self.history());
            if !std::mem::replace(&mut following.is_queued, true) {
                following.link.queue(self);
            }
            following.follower.high_watermark() != before
        });
        self.end_cleaned_transactions();
        self.show();
        if news == Some(true) {
            self.high_watermark_rose(self.marks().high_watermark);
        }
    }

    fn end_cleaned_transactions(&self) {
        if let Some(limit) = self.following(|following| following.follower.clean_limit_once_caught_up()).flatten() {
            self.end_transactions_below(limit);
        }
    }

    /// A replica that was filled while its leader compacted may have records whose marker it never got.
    pub(super) fn end_transactions_below(&self, clean_limit: Offset) {
        let was_compacted = clean_limit > self.log.start_offset() || self.cleanup().compacts();
        if was_compacted && self.log.end_transactions_below(clean_limit) > 0 {
            self.changed.notify();
        }
    }

    /// The link has connected, and whatever was asked before is lost.
    pub(crate) fn handle_reconnect(self: &Rc<Self>, link: &Rc<Link>) {
        if self.following(|it| Rc::ptr_eq(&it.link, link).then(|| it.follower.handle_reconnect())) == Some(Some(())) {
            self.followed();
        }
    }

    /// Tells the leader of a compaction.
    pub(crate) fn review_cleaning(self: &Rc<Self>) {
        if self.following(|following| following.told_cleaned != self.log.cleaned_offset()) == Some(true) {
            self.followed();
        }
    }

    /// What a link that had this partition queued is to send. A change that is in flight queues it again when it ends.
    pub(crate) fn position(self: &Rc<Self>, link: &Rc<Link>) -> Option<Position> {
        // A sync may have ended unannounced, and the watcher must learn of that before the leader does.
        self.take_position(link).inspect(|_| self.show())
    }

    fn take_position(self: &Rc<Self>, link: &Rc<Link>) -> Option<Position> {
        let Role::Following(following) = &mut *self.role.borrow_mut() else { return None };
        following.is_queued &= !Rc::ptr_eq(&following.link, link);
        if !Rc::ptr_eq(&following.link, link) || self.change.get().is_some() || self.log.health().is_err() {
            return None;
        }
        let (start, end) = (self.log.start_offset(), self.log.end_offset());
        following.told_cleaned = self.log.cleaned_offset();
        let needed = if self.settings.get().is_internal { Room::ForCoordinators } else { Room::ForCopies };
        let lacks_room = self.volume().room() < needed;
        let may_fetch = !lacks_room && !following.follower.awaits_answer() && self.pass_throttle(following);
        Some(Position {
            leader_epoch: following.follower.epoch(),
            start,
            end,
            last_epoch: self.log.last_batch_epoch().filter(|_| start < end).unwrap_or(LeaderEpoch::NONE),
            durable: self.log.durable_offset(),
            cleaned: following.told_cleaned,
            probe: following.follower.probe(),
            fetches: may_fetch && following.follower.take_fetch(),
            max_bytes: following.grant.as_ref().map_or(u32::MAX, |grant| grant.bytes() as u32),
            lacks_room,
        })
    }

    /// False while the next fetch waits for the throttle, after which the position is sent again.
    fn pass_throttle(self: &Rc<Self>, following: &mut Following) -> bool {
        following.grant = None;
        if following.is_in_sync || !self.settings.get().throttles_fetching {
            following.throttled = Turn::default();
            return true;
        }
        let (shard, partition) = (self.shard(), self.clone());
        let max_bytes = shard.static_config().cluster.replica_fetch_max_bytes;
        following.grant = following.throttled.collect(shard, Flow::Fetching, max_bytes, move || partition.followed());
        following.grant.is_some()
    }

    /// Acts on an answer. `credit` is held until its `records` are written.
    pub(crate) fn handle_answer(self: &Rc<Self>, answer: &Answer, records: Bytes, credit: &Rc<Credit>) {
        let decided = self.following(|Following { follower, .. }| {
            let before = follower.high_watermark();
            (follower.handle_answer(answer, &self.history()), follower.high_watermark() != before)
        });
        let Some((step, has_risen)) = decided else { return };
        self.listing.stir();
        self.end_cleaned_transactions();
        if has_risen {
            self.show();
            self.high_watermark_rose(self.marks().high_watermark);
        }
        let change = match step {
            Step::Wait => return self.follow_start(),
            Step::Report => {
                self.followed();
                self.follow_start();
                return self.flush_as_follower();
            }
            Step::Append => {
                self.following(|following| following.grant.take().map(|grant| grant.spend(records.len())));
                self.volume().note_written(records.len());
                Change::Append(self.rt.now())
            }
            Step::Truncate(_) | Step::Restart(_) => Change::Cut,
        };
        assert!(self.change.replace(Some(change)).is_none(), "a fetch was sent while the log was changing");
        let (partition, epoch, credit) = (self.clone(), answer.leader_epoch, credit.clone());
        self.rt.run_or_spawn(Queue::Replication, async move {
            let is_done = partition.take_step(step, records, epoch).await;
            drop(credit);
            partition.finish_step(is_done).await;
        });
    }

    async fn take_step(&self, step: Step, records: Bytes, epoch: LeaderEpoch) -> bool {
        let done = match step {
            Step::Append => self.copy(records, epoch).await,
            _ => Box::pin(self.cut(step)).await.map_err(CopyError::Storage),
        };
        match &done {
            Ok(()) => {}
            Err(CopyError::Storage(fault)) => _ = self.report(fault),
            Err(error) => self.complain(format_args!(
                "{} cannot copy its leader's log: {error}\n  help: check the leader's disk, or restart the leader so \
                 that another replica leads",
                self.log.dir().display()
            )),
        }
        done.is_ok()
    }

    async fn copy(&self, records: Bytes, epoch: LeaderEpoch) -> Result<(), CopyError> {
        match self.log.append_copied(records.clone(), epoch).await {
            // The leader's log starts inside a batch, and this one has been started there. It loses nothing, so
            // the marks that came with these records still hold.
            Err(CopyError::StartsBelowEnd(base)) if self.log.start_offset() == self.log.end_offset() => {
                Box::pin(self.log.restart_at(base)).await.map_err(CopyError::Storage)?;
                Box::pin(self.log.append_copied(records, epoch)).await
            }
            copied => copied,
        }
    }

    async fn cut(&self, step: Step) -> Result<(), LogError> {
        let (dir, start, end) = (self.log.dir(), self.log.start_offset(), self.log.end_offset());
        let dir = dir.display();
        let done = match step {
            Step::Restart(at) => {
                if start < end {
                    tracing::info!(%dir, "{dir} drops offsets {start} to {end}, and copies its leader from {at}");
                }
                self.log.restart_at(at).await
            }
            Step::Truncate(to) => {
                tracing::info!(%dir, "{dir} is truncated from offset {end} to {to}, where it parts from its leader's log");
                self.log.truncate(to).await
            }
            Step::Wait | Step::Report | Step::Append => unreachable!("{step:?} cuts nothing"),
        };
        self.following(|following| following.follower.handle_cut(&self.history()));
        self.flushing.forget_above(self.log.end_offset());
        self.save_marks();
        self.changed.notify();
        done
    }

    async fn finish_step(self: &Rc<Self>, is_done: bool) {
        self.change.set(None);
        if self.role.borrow().epoch().is_none() {
            self.show();
            return self.follow_metadata();
        }
        if !is_done {
            self.rt.sleep(RETRY_AFTER_FAILURE).await;
        }
        self.followed();
        self.follow_start();
        self.flush_as_follower();
    }

    /// Moves the log's start up to the leader's. Copying goes on meanwhile.
    fn follow_start(self: &Rc<Self>) {
        if self.wanted_start().is_some() && !self.is_moving_start.replace(true) {
            let partition = self.clone();
            self.rt.spawn(Queue::Replication, async move {
                while let Some(start) = partition.wanted_start() {
                    if let Err(fault) = partition.log.advance_start(start).await {
                        partition.report(&fault);
                        partition.rt.sleep(RETRY_AFTER_FAILURE).await;
                    }
                    partition.start_moved();
                }
                partition.is_moving_start.set(false);
            });
        }
    }

    fn wanted_start(&self) -> Option<Offset> {
        let wanted = self.following(|following| following.follower.wanted_start())?;
        let is_cutting = matches!(self.change.get(), Some(Change::Cut));
        let is_due = wanted.min(self.log.end_offset()) > self.log.start_offset();
        (is_due && !is_cutting && self.log.health().is_ok()).then_some(wanted)
    }
}
