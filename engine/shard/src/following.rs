//! A shard's intake of committed metadata, which waits for no other shard and for no disk.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use ringmill_cluster::{BrokerEpoch, Delta, Image};
use ringmill_rt::Signal;
use ringmill_wire::PartitionId;

use crate::Shard;

/// Steps are taken one at a time, in the order in which they were sent.
pub(crate) enum Step {
    /// The hosted partitions take their roles from it.
    Follow(Arc<Delta>),
    /// Clients are shown it. It changes no route.
    Show(Arc<Delta>),
}

#[derive(Default)]
pub(crate) struct Following {
    broker_epoch: Cell<BrokerEpoch>,
    latest: RefCell<Rc<Image>>,
    steps: RefCell<VecDeque<Step>>,
    added: Signal,
    added_count: Cell<u64>,
    taken: Signal,
    taken_count: Cell<u64>,
}

impl Following {
    pub(crate) fn broker_epoch(&self) -> BrokerEpoch {
        self.broker_epoch.get()
    }

    pub(crate) fn set_broker_epoch(&self, epoch: BrokerEpoch) {
        self.broker_epoch.set(epoch);
    }

    pub(crate) fn push(&self, step: Step) {
        self.steps.borrow_mut().push_back(step);
        self.added_count.set(self.added_count.get() + 1);
        self.added.notify();
    }

    /// Ends once every step that had come by its first poll has been taken.
    pub(crate) async fn caught_up(&self) {
        let target = self.added_count.get();
        self.taken.until(|| self.taken_count.get() >= target).await;
    }
}

impl Shard {
    /// The newest committed metadata, which the partitions' roles go by. It is never older than [`Shard::image`], and
    /// may have partitions that are not open yet.
    pub fn latest_image(&self) -> Rc<Image> {
        self.following.latest.borrow().clone()
    }

    /// The partitions that `delta` changes, and that are this shard's if they are this node's. They are in order.
    pub(crate) fn own_changes(&self, delta: &Delta) -> impl Iterator<Item = PartitionId> {
        let (own, shards) = (self.id().0, self.shard_count());
        delta.partitions.iter().filter(move |(_, slot)| slot.shard(shards) == own).map(|(id, _)| *id)
    }

    pub(crate) async fn follow_metadata(self: Rc<Self>) {
        let following = &self.following;
        loop {
            let step = following.steps.borrow_mut().pop_front();
            match step {
                Some(Step::Follow(delta)) => {
                    following.latest.replace(Rc::new(delta.image.clone()));
                    self.follow_roles(&delta).await;
                    self.published.notify();
                }
                Some(Step::Show(delta)) => self.show(&delta),
                None => {
                    following.added.wait().await;
                    continue;
                }
            }
            following.taken_count.set(following.taken_count.get() + 1);
            following.taken.notify();
            self.rt().yield_if_needed().await;
        }
    }
}
