//! One partition's transactional ids, in the orders in which they are looked for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Name;
use super::transaction::{State, Transaction};
use crate::Now;

/// About what an id takes in memory beyond its text, with the slack of the trees that hold it.
const ID_BYTES: usize = 400;
/// The same for each topic of an open transaction, and for each partition.
const TOPIC_BYTES: usize = 160;
const PARTITION_BYTES: usize = 12;

struct Entry {
    transaction: Transaction,
    /// Its place in `Table::ongoing` or `Table::idle`, if it has one.
    deadline: Duration,
}

pub(super) struct Table {
    id_expiration: Duration,
    entries: BTreeMap<Name, Entry>,
    /// By when they time out.
    ongoing: BTreeSet<(Duration, Name)>,
    /// By when they expire.
    idle: BTreeSet<(Duration, Name)>,
    bytes: usize,
    /// The part of that which is lists of partitions.
    partition_bytes: usize,
}

impl Table {
    pub(super) fn new(id_expiration: Duration) -> Self {
        let (entries, ongoing, idle) = Default::default();
        Self { id_expiration, entries, ongoing, idle, bytes: 0, partition_bytes: 0 }
    }

    pub(super) fn get(&self, id: &str) -> Option<&Transaction> {
        self.entries.get(id).map(|entry| &entry.transaction)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Name, &Transaction)> {
        self.entries.iter().map(|(id, entry)| (id, &entry.transaction))
    }

    /// About how much memory it takes.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn partition_bytes(&self) -> usize {
        self.partition_bytes
    }

    /// Takes in a record, live or on replay. The id has no deadline until it is [scheduled](Self::schedule).
    pub(super) fn apply(&mut self, id: &Name, transaction: Option<Transaction>) {
        if let Some((id, old)) = self.entries.remove_entry(id) {
            let listed = partition_bytes(&old.transaction);
            self.bytes -= ID_BYTES + id.len() + listed;
            self.partition_bytes -= listed;
            if let Some(queue) = self.queue(old.transaction.state) {
                queue.remove(&(old.deadline, id));
            }
        }
        if let Some(transaction) = transaction {
            let listed = partition_bytes(&transaction);
            self.bytes += ID_BYTES + id.len() + listed;
            self.partition_bytes += listed;
            self.entries.insert(id.clone(), Entry { transaction, deadline: Duration::MAX });
        }
    }

    /// Starts the wait for an id's timeout or expiry. A stored time that lies ahead counts as now, as it may come from
    /// another machine's clock.
    pub(super) fn schedule(&mut self, id: &Name, now: Now) {
        let Some(entry) = self.entries.get_mut(id) else { return };
        let Transaction { state, timeout_ms, started_ms, updated_ms, .. } = entry.transaction;
        let millis = |count: i64| Duration::from_millis(count.max(0) as u64);
        let (since_ms, span) = match state {
            State::Ongoing => (started_ms, millis(timeout_ms.into())),
            _ => (updated_ms, self.id_expiration),
        };
        let deadline = now.monotonic + span.saturating_sub(millis(now.unix_ms.saturating_sub(since_ms)));
        entry.deadline = deadline;
        if let Some(queue) = self.queue(state) {
            queue.insert((deadline, id.clone()));
        }
    }

    /// The open transaction that times out first, and when.
    pub(super) fn next_timeout(&self) -> Option<&(Duration, Name)> {
        self.ongoing.first()
    }

    /// The id that has been idle longest, and when it expires.
    pub(super) fn next_expiry(&self) -> Option<&(Duration, Name)> {
        self.idle.first()
    }

    /// The same id, if it has been idle for `span`.
    pub(super) fn idle_for(&self, span: Duration, now: Now) -> Option<Name> {
        let (expiry, id) = self.next_expiry()?;
        (*expiry + span <= now.monotonic + self.id_expiration).then(|| id.clone())
    }

    fn queue(&mut self, state: State) -> Option<&mut BTreeSet<(Duration, Name)>> {
        match state {
            State::Ongoing => Some(&mut self.ongoing),
            _ => state.is_idle().then_some(&mut self.idle),
        }
    }
}

fn partition_bytes(transaction: &Transaction) -> usize {
    let topics = transaction.partitions.0.iter();
    topics.map(|(topic, indexes)| TOPIC_BYTES + topic.len() + PARTITION_BYTES * indexes.len()).sum()
}
