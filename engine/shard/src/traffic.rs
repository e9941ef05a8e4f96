//! What each topic has taken and given on this shard.

use std::cell::{Cell, RefCell};
use std::ops::Add;
use std::rc::Rc;

use imbl::OrdMap;
use ringmill_rt::Rt;
use ringmill_wire::TopicId;
use rustc_hash::FxHashMap;

use crate::observer::Pace;

/// Records since the node started. Replication is no part of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Appended as a leader, as they are stored. Repeats of a batch and transactions' markers are left out.
    pub bytes_in: u64,
    /// The records in those.
    pub records_in: u64,
    /// Given to consumers that are connected to this shard.
    pub bytes_out: u64,
}

impl Add for Traffic {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            bytes_in: self.bytes_in + other.bytes_in,
            records_in: self.records_in + other.records_in,
            bytes_out: self.bytes_out + other.bytes_out,
        }
    }
}

/// Kept by topic, so that a partition's leaving makes no counter fall.
#[derive(Default)]
pub(crate) struct TrafficByTopic {
    topics: RefCell<FxHashMap<TopicId, Rc<Cell<Traffic>>>>,
    /// The same, in a map whose copy costs nothing, for a reader that yields.
    listed: RefCell<OrdMap<TopicId, Rc<Cell<Traffic>>>>,
    of_deleted: Cell<Traffic>,
}

impl TrafficByTopic {
    pub(crate) fn of(&self, topic: TopicId) -> Rc<Cell<Traffic>> {
        let list = || self.listed.borrow_mut().entry(topic).or_default().clone();
        self.topics.borrow_mut().entry(topic).or_insert_with(list).clone()
    }

    /// The topic may have been deleted since the records were found.
    pub(crate) fn count_fetched(&self, topic: TopicId, bytes: usize, is_deleted: impl FnOnce() -> bool) {
        let add = |sum: &Cell<Traffic>| sum.update(|sum| Traffic { bytes_out: sum.bytes_out + bytes as u64, ..sum });
        if let Some(sum) = self.topics.borrow().get(&topic) {
            return add(sum);
        }
        if is_deleted() { add(&self.of_deleted) } else { add(&self.of(topic)) }
    }

    pub(crate) fn forget(&self, topic: TopicId) {
        if let Some(last) = self.topics.borrow_mut().remove(&topic) {
            self.listed.borrow_mut().remove(&topic);
            self.of_deleted.update(|sum| sum + last.get());
        }
    }

    /// The total, and the topics that have had any.
    pub(crate) async fn read(&self, rt: &Rt) -> (Traffic, Vec<(TopicId, Traffic)>) {
        let (listed, mut total) = (self.listed.borrow().clone(), self.of_deleted.get());
        let (mut used, mut pace) = (Vec::new(), Pace::new(rt));
        for (topic, traffic) in &listed {
            total = total + traffic.get();
            used.extend(Some((*topic, traffic.get())).filter(|(_, it)| *it != Traffic::default()));
            pace.step().await;
        }
        (total, used)
    }
}
