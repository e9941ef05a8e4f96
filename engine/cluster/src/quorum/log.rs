//! The Raft log since the last snapshot, held in memory because Raft reads it synchronously.

use raft::prelude::{ConfState, Entry, HardState, Snapshot};
use raft::{GetEntriesContext, RaftState, Storage, StorageError};

use super::stored::{Position, StoredSnapshot};
use super::{QuorumError, Voter};
use crate::Image;
use crate::encoding::encode;

pub(super) struct Log {
    voters: Vec<Voter>,
    /// The last entry that `image` includes. `entries` follows it.
    base: Position,
    image: Image,
    entries: Vec<Entry>,
    hard_state: HardState,
}

impl Log {
    pub(super) fn new(voters: Vec<Voter>, base: Position, image: Image) -> Self {
        // The commit index is not stored: the first entry of a new term commits all that precedes it.
        let hard_state = HardState { commit: base.index, ..HardState::default() };
        Self { voters, base, image, entries: Vec::new(), hard_state }
    }

    /// Takes in a term, a vote, and entries that replace any others from their first index on.
    pub(super) fn append(&mut self, term: u64, vote: u64, entries: Vec<Entry>) -> Result<(), QuorumError> {
        if term < self.hard_state.term.max(self.base.term) {
            return Err(QuorumError::Disordered);
        }
        (self.hard_state.term, self.hard_state.vote) = (term, vote);
        for entry in entries {
            if entry.index <= self.base.index || entry.index > self.last() + 1 || entry.term > term {
                return Err(QuorumError::Disordered);
            }
            self.entries.truncate(self.place_of(entry.index));
            self.entries.push(entry);
        }
        Ok(())
    }

    /// Drops the entries up to `base`, which `image` includes, and returns those that remain.
    pub(super) fn compact(&mut self, base: Position, image: Image) -> &[Entry] {
        self.entries = self.entries.split_off(self.place_of(base.index + 1));
        (self.base, self.image) = (base, image);
        &self.entries
    }

    pub(super) fn stored_snapshot(&self) -> StoredSnapshot {
        StoredSnapshot { position: self.base, voters: self.voters.clone(), records: self.image.records() }
    }

    fn last(&self) -> u64 {
        self.base.index + self.entries.len() as u64
    }

    fn place_of(&self, index: u64) -> usize {
        (index - self.base.index - 1) as usize
    }

    fn conf_state(&self) -> ConfState {
        ConfState { voters: self.voters.iter().map(Voter::raft_id).collect(), ..ConfState::default() }
    }
}

impl Storage for Log {
    fn initial_state(&self) -> raft::Result<RaftState> {
        Ok(RaftState::new(self.hard_state.clone(), self.conf_state()))
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_size: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        if low <= self.base.index {
            return Err(StorageError::Compacted.into());
        }
        let mut entries = self.entries[self.place_of(low)..self.place_of(high)].to_vec();
        raft::util::limit_size(&mut entries, max_size.into());
        Ok(entries)
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        match index.checked_sub(self.base.index) {
            None => Err(StorageError::Compacted.into()),
            Some(0) => Ok(self.base.term),
            Some(_) => Ok(self.entries.get(self.place_of(index)).ok_or(StorageError::Unavailable)?.term),
        }
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.base.index + 1)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.last())
    }

    fn snapshot(&self, request_index: u64, _to: u64) -> raft::Result<Snapshot> {
        if request_index > self.base.index {
            return Err(StorageError::SnapshotTemporarilyUnavailable.into());
        }
        let mut snapshot = Snapshot { data: encode(&self.stored_snapshot()).into(), ..Snapshot::default() };
        let metadata = snapshot.mut_metadata();
        (metadata.index, metadata.term) = (self.base.index, self.base.term);
        metadata.set_conf_state(self.conf_state());
        Ok(snapshot)
    }
}
