//! A producer's present transaction: how much more it takes, and what its coordinator must hear next.

use std::collections::BTreeSet;

use ringmill_wire::transaction::Protocol;

/// A request to the coordinator, without which the producer cannot go on.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    Add(Vec<usize>),
    Commit { began_ns: u64 },
}

pub(super) struct Transaction {
    protocol: Protocol,
    batches: usize,
    sent: usize,
    /// When its first request was due.
    began_ns: Option<u64>,
    added: BTreeSet<usize>,
    to_add: Vec<usize>,
}

impl Transaction {
    /// The first of many, each of which has this many batches.
    pub fn new(protocol: Protocol, batches: usize) -> Self {
        Self { protocol, batches, sent: 0, began_ns: None, added: BTreeSet::new(), to_add: Vec::new() }
    }

    /// The batches that it still takes.
    pub fn room(&self) -> usize {
        self.batches - self.sent
    }

    pub fn is_open(&self) -> bool {
        self.began_ns.is_some()
    }

    /// Counts a request with a batch for each of these partitions, unless some must be added first.
    pub fn admit(&mut self, partitions: impl ExactSizeIterator<Item = usize>, due_ns: u64) -> bool {
        let batches = partitions.len();
        self.began_ns.get_or_insert(due_ns);
        if self.protocol == Protocol::Explicit {
            self.to_add = partitions.filter(|partition| !self.added.contains(partition)).collect();
        }
        if self.to_add.is_empty() {
            self.sent += batches;
        }
        self.to_add.is_empty()
    }

    /// What to ask once every batch is acknowledged. It counts as done.
    pub fn take_step(&mut self) -> Option<Step> {
        if !self.to_add.is_empty() {
            self.added.extend(&self.to_add);
            return Some(Step::Add(std::mem::take(&mut self.to_add)));
        }
        let began_ns = self.began_ns.filter(|_| self.room() == 0)?;
        *self = Self::new(self.protocol, self.batches);
        Some(Step::Commit { began_ns })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_commits_only_when_it_is_full_and_is_timed_from_its_first_request() {
        let mut transaction = Transaction::new(Protocol::Implicit, 3);
        assert!(transaction.admit(0..2, 100));
        assert_eq!((transaction.room(), transaction.take_step()), (1, None));

        assert!(transaction.admit(2..3, 200));
        assert_eq!(transaction.take_step(), Some(Step::Commit { began_ns: 100 }));
        assert_eq!((transaction.room(), transaction.is_open(), transaction.take_step()), (3, false, None));
    }

    #[test]
    fn the_explicit_protocol_adds_each_partition_once_in_each_transaction() {
        let mut transaction = Transaction::new(Protocol::Explicit, 4);
        for _ in 0..2 {
            assert!(!transaction.admit(0..2, 100));
            assert_eq!(transaction.take_step(), Some(Step::Add(vec![0, 1])));
            assert!(transaction.admit(0..2, 200));

            assert!(!transaction.admit(1..3, 300));
            assert_eq!(transaction.take_step(), Some(Step::Add(vec![2])));
            assert!(transaction.admit(1..3, 400));
            assert_eq!(transaction.take_step(), Some(Step::Commit { began_ns: 100 }));
        }
    }
}
