//! Hands committed metadata to the shards, on two lanes.
//!
//! The fast lane gives every shard each change at once, and its partitions take their roles from it.
//!
//! The slow lane shows changes to clients. One that adds, removes or reconfigures something goes in steps, each finished
//! on every shard before the next: owners delete, owners open, and only then do all shards route by it. So no request
//! ever finds a partition that its owner has not heard of, which would let a producer's later batch in ahead of an
//! earlier one. Any other change waits for no shard, so a hung one does not hold up a failover on the rest.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use futures_channel::oneshot;
use ringmill_cluster::{BrokerEpoch, Delta, Image, LogIndex};
use ringmill_rt::Signal;
use ringmill_wire::{BrokerId, TopicId};

use super::balance::Balance;
use super::{Latch, Life};
use crate::following::Step;
use crate::hosting::{Occasion, Opening};
use crate::{Stopping, Watcher};

enum Queued {
    Change(Arc<Delta>),
    /// Told once the changes before it have been sent to every shard.
    Mark(oneshot::Sender<()>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    /// No shard may act on metadata from before the registration.
    Unregistered,
    Registered(BrokerEpoch),
    /// The metadata has forgotten this broker, or speaks of another process by its id,
    /// whose roles the shards must not take.
    Displaced,
}

pub(super) struct Feed {
    watcher: Option<Arc<dyn Watcher>>,
    latest: RefCell<Image>,
    position: Cell<(LogIndex, u64)>,
    flow: Cell<Flow>,
    slow_lane: RefCell<VecDeque<Queued>>,
    queued: Signal,
    is_restructuring: Cell<bool>,
    /// What the slow lane has got to.
    shown: RefCell<Image>,
    /// The deleted topics that have left a directory behind.
    undeleted: RefCell<BTreeSet<TopicId>>,
    pub(super) balance: RefCell<Balance>,
}

impl Feed {
    pub(super) fn new(watcher: Option<Arc<dyn Watcher>>) -> Self {
        Self {
            watcher,
            latest: RefCell::default(),
            position: Cell::default(),
            flow: Cell::new(Flow::Unregistered),
            slow_lane: RefCell::default(),
            queued: Signal::default(),
            is_restructuring: Cell::new(false),
            shown: RefCell::default(),
            undeleted: RefCell::default(),
            balance: RefCell::default(),
        }
    }

    pub(super) fn latest(&self) -> Image {
        self.latest.borrow().clone()
    }

    pub(super) fn is_displaced(&self) -> bool {
        self.flow.get() == Flow::Displaced
    }

    /// Whether logs are being opened or deleted.
    pub(super) fn is_restructuring(&self) -> bool {
        self.is_restructuring.get()
    }

    /// The deleted topics that this node holds nothing of any more, and has yet to say so.
    pub(super) fn finished_deletions(&self, node: BrokerId) -> Vec<TopicId> {
        let (shown, latest, undeleted) = (self.shown.borrow(), self.latest.borrow(), self.undeleted.borrow());
        let is_owed = |id: &TopicId| latest.deleted_topic(*id).is_some_and(|topic| topic.brokers.contains(&node));
        shown.deleted_topics().map(|(id, _)| id).filter(|id| is_owed(id) && !undeleted.contains(id)).collect()
    }

    fn push(&self, queued: Queued) {
        self.slow_lane.borrow_mut().push_back(queued);
        self.queued.notify();
    }

    async fn next(&self) -> Queued {
        loop {
            if let Some(queued) = self.slow_lane.borrow_mut().pop_front() {
                return queued;
            }
            self.queued.wait().await;
        }
    }
}

impl Life {
    pub(super) fn handle_delta(&self, delta: Delta) {
        self.feed.watcher.iter().for_each(|watcher| watcher.metadata(&delta));
        self.feed.latest.replace(delta.image.clone());
        self.feed.balance.borrow_mut().handle_delta(&delta);
        self.feed.position.set((delta.index, delta.term));
        let delta = Arc::new(delta);
        if self.send_on_fast_lane(&delta) {
            self.feed.push(Queued::Change(delta));
        }
        self.changed.notify();
    }

    /// Opens the fast lane, and returns the change that takes the slow one from nothing to the present.
    pub(super) fn begin_feed(&self, epoch: BrokerEpoch) -> Arc<Delta> {
        let (index, term) = self.feed.position.get();
        let everything = Delta::between(&Image::default(), self.feed.latest(), index, term);
        let everything = Arc::new(Delta { broker_configs_changed: true, ..everything });
        self.feed.flow.set(Flow::Registered(epoch));
        self.shards.tell_each(move |shard| shard.following.set_broker_epoch(epoch));
        self.send_on_fast_lane(&everything);
        everything
    }

    fn send_on_fast_lane(&self, delta: &Arc<Delta>) -> bool {
        let Flow::Registered(epoch) = self.feed.flow.get() else { return false };
        if delta.image.broker(self.config.node_id).is_none_or(|broker| broker.epoch != epoch) {
            self.feed.flow.set(Flow::Displaced);
            self.ending.open();
            return false;
        }
        let delta = delta.clone();
        self.shards.tell_each(move |shard| shard.following.push(Step::Follow(delta)));
        true
    }

    /// Runs the slow lane. It never ends in the middle of a change.
    pub(super) async fn distribute(&self, until: &Latch) -> Result<(), Stopping> {
        while let Some(queued) = until.unless(self.feed.next()).await {
            match queued {
                Queued::Change(delta) if is_structural(&self.feed.shown.borrow(), &delta, self.config.node_id) => {
                    self.restructure(delta, Occasion::Change).await?;
                }
                Queued::Change(delta) => {
                    self.note_shown(&delta);
                    self.shards.tell_each(move |shard| shard.following.push(Step::Show(delta)));
                }
                Queued::Mark(reached) => _ = reached.send(()),
            }
            self.rt.yield_if_needed().await;
        }
        Ok(())
    }

    /// Ends once every shard shows its clients all that has been committed here by now.
    pub(super) async fn shown_everywhere(&self) -> Result<(), Stopping> {
        let (mark, reached) = oneshot::channel();
        self.feed.push(Queued::Mark(mark));
        reached.await.map_err(|_| Stopping)?;
        self.shards.caught_up().await.map(drop)
    }

    pub(super) async fn restructure(&self, delta: Arc<Delta>, occasion: Occasion) -> Result<Opening, Stopping> {
        self.feed.is_restructuring.set(true);
        let first = delta.clone();
        let prepared = self.shards.on_each(move |shard| async move {
            shard.following.caught_up().await;
            if first.broker_configs_changed {
                shard.reconfigure(&first.image);
            }
            shard.delete(&first).await
        });
        let undeleted = prepared.await?;
        self.feed.undeleted.borrow_mut().extend(undeleted.into_iter().flatten());

        let mut total = Opening::default();
        if !(delta.changed.is_empty() && delta.partitions.is_empty() && delta.removed.is_empty()) {
            let delta = delta.clone();
            let openings = self.shards.on_each(move |shard| async move { shard.open_logs(&delta, occasion).await });
            openings.await?.into_iter().for_each(|opening| total += opening);
        }
        let last = delta.clone();
        self.shards.on_each(move |shard| async move { shard.publish(&last).await }).await?;
        self.feed.is_restructuring.set(false);
        self.note_shown(&delta);
        Ok(total)
    }

    fn note_shown(&self, delta: &Delta) {
        self.feed.shown.replace(delta.image.clone());
        self.changed.notify();
    }
}

/// Whether a change has any shard of this node open, delete or reconfigure a log, or alter a route. A partition's slot
/// never changes.
fn is_structural(before: &Image, delta: &Delta, node: BrokerId) -> bool {
    let is_held = |image: &Image, id| image.partition(id).is_some_and(|partition| partition.replicas.contains(&node));
    delta.broker_configs_changed
        || !(delta.removed.is_empty() && delta.changed.is_empty())
        || delta.partitions.iter().any(|&(id, _)| is_held(before, id) != is_held(&delta.image, id))
}
