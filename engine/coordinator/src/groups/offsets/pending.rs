//! Offsets that were sent in transactions which have not ended.
//!
//! Of two offsets for one partition, the later in the log wins, whichever transaction commits first: that is the one
//! which compaction keeps.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_wire::ProducerId;
use ringmill_wire::transaction::Outcome;

use super::{CommittedOffset, OffsetKey};
use crate::groups::Name;

#[derive(Debug, PartialEq, Eq)]
struct Sent {
    producer: ProducerId,
    offset: CommittedOffset,
    /// A later offset has been committed, so this one never will count. Its partition is unstable all the same.
    is_superseded: bool,
}

/// No inner collection is empty.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct PendingOffsets {
    /// In the log's order, one for each producer.
    by_key: BTreeMap<OffsetKey, Vec<Sent>>,
    by_producer: BTreeMap<ProducerId, BTreeSet<OffsetKey>>,
}

impl PendingOffsets {
    pub(super) fn insert(&mut self, producer: ProducerId, key: OffsetKey, offset: CommittedOffset) {
        let queue = self.by_key.entry(key.clone()).or_default();
        queue.retain(|sent| sent.producer != producer);
        queue.push(Sent { producer, offset, is_superseded: false });
        self.by_producer.entry(producer).or_default().insert(key);
    }

    /// An offset has been committed outside any transaction.
    pub(super) fn supersede(&mut self, key: &OffsetKey) {
        self.by_key.get_mut(key).into_iter().flatten().for_each(|sent| sent.is_superseded = true);
    }

    pub(super) fn remove(&mut self, key: &OffsetKey) {
        for Sent { producer, .. } in self.by_key.remove(key).into_iter().flatten() {
            let keys = self.by_producer.get_mut(&producer).expect("a pending offset is indexed");
            keys.remove(key);
            if keys.is_empty() {
                self.by_producer.remove(&producer);
            }
        }
    }

    /// Forgets a transaction's offsets, and returns those that count from now on.
    pub(super) fn end(&mut self, producer: ProducerId, outcome: Outcome) -> Vec<(OffsetKey, CommittedOffset)> {
        let mut committed = Vec::new();
        for key in self.by_producer.remove(&producer).into_iter().flatten() {
            let queue = self.by_key.get_mut(&key).expect("an indexed offset is pending");
            let place = queue.iter().position(|sent| sent.producer == producer).expect("an indexed offset is pending");
            let sent = queue.remove(place);
            let counts = outcome == Outcome::Commit && !sent.is_superseded;
            queue[..place].iter_mut().for_each(|earlier| earlier.is_superseded |= counts);
            if queue.is_empty() {
                self.by_key.remove(&key);
            }
            if counts {
                committed.push((key, sent.offset));
            }
        }
        committed
    }

    pub(super) fn contains(&self, key: &OffsetKey) -> bool {
        self.by_key.contains_key(key)
    }

    pub(super) fn keys_in_group(&self, group: &Name) -> impl Iterator<Item = &OffsetKey> {
        let first = OffsetKey::new(group, &Name::default(), i32::MIN);
        self.by_key.range(first..).map(|(key, _)| key).take_while(move |key| key.group == *group)
    }

    /// A key comes once for each transaction that has sent an offset for it.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&OffsetKey, &CommittedOffset)> {
        self.by_key.iter().flat_map(|(key, queue)| queue.iter().map(move |sent| (key, &sent.offset)))
    }
}
