//! The Raft log since the last snapshot, held in memory because Raft reads it synchronously.

use raft::prelude::{Entry, HardState, Snapshot};
use raft::{GetEntriesContext, RaftState, Storage, StorageError};
use ringmill_wire::{BrokerId, DirectoryId};

use super::QuorumError;
use super::applied::Applied;
use super::stored::{Checkpoint, StoredAppend, Version, raft_snapshot};
use crate::encoding::{decode, encode};

pub(super) struct Log {
    /// `entries` follows it.
    base: Applied,
    /// The newest state that this log has committed. It is what a lagging peer is sent, so it always lists that peer.
    latest: Applied,
    entries: Vec<Entry>,
    state: HardState,
}

impl Log {
    pub(super) fn new(base: Applied) -> Self {
        let state = HardState { term: base.position.term, commit: base.index(), ..HardState::default() };
        Self { latest: base.clone(), base, entries: Vec::new(), state }
    }

    /// The log that a checkpoint and the appends after it hold, and whose it is.
    pub(super) fn restore(
        checkpoint: &[u8],
        appends: &[impl AsRef<[u8]>],
    ) -> Result<((BrokerId, DirectoryId), Self), QuorumError> {
        let Checkpoint { owner, snapshot, rest, .. } = decode(checkpoint)?;
        let mut log = Self::new(Applied::restored(snapshot)?);
        log.append(rest.state, rest.entries)?;
        for append in appends {
            let StoredAppend { state, entries, .. } = decode(append.as_ref())?;
            log.append(state, entries)?;
        }
        Ok((owner, log))
    }

    /// Takes in a state, and entries that replace any others from their first index on.
    pub(super) fn append(&mut self, state: HardState, entries: Vec<Entry>) -> Result<(), QuorumError> {
        for entry in entries {
            if entry.index <= self.state.commit || entry.index > self.last() + 1 || entry.term > state.term {
                return Err(QuorumError::Disordered);
            }
            self.entries.truncate(self.place_of(entry.index));
            self.entries.push(entry);
        }
        if state.term < self.state.term || !(self.state.commit..=self.last()).contains(&state.commit) {
            return Err(QuorumError::Disordered);
        }
        self.state = state;
        Ok(())
    }

    /// Drops every entry, for a snapshot that the leader has sent.
    pub(super) fn restart_at(&mut self, base: Applied) {
        self.entries.clear();
        self.state.commit = base.index();
        (self.latest, self.base) = (base.clone(), base);
    }

    /// Drops the entries that `base` includes.
    pub(super) fn compact(&mut self, base: Applied) {
        if base.index() > self.base.index() {
            self.entries = self.entries.split_off(self.place_of(base.index() + 1));
            self.base = base;
        }
    }

    pub(super) fn base(&self) -> &Applied {
        &self.base
    }

    pub(super) fn latest(&self) -> &Applied {
        &self.latest
    }

    /// A removed voter applies entries that this log never sees.
    pub(super) fn note_applied(&mut self, applied: &Applied) {
        if (self.latest.index() + 1..=self.state.commit).contains(&applied.index()) {
            self.latest = applied.clone();
        }
    }

    pub(super) fn committed(&self) -> u64 {
        self.state.commit
    }

    /// The committed entries after `index`, unless a snapshot has replaced some of them.
    pub(super) fn committed_after(&self, index: u64) -> Option<&[Entry]> {
        let (start, end) = (index.checked_sub(self.base.index())? as usize, self.place_of(self.state.commit + 1));
        Some(&self.entries[start.min(end)..end])
    }

    /// The state, and whatever entries there are from `index` on.
    pub(super) fn stored_from(&self, index: u64) -> StoredAppend {
        let start = self.place_of(index.clamp(self.base.index() + 1, self.last() + 1));
        StoredAppend { version: Version, state: self.state.clone(), entries: self.entries[start..].to_vec() }
    }

    fn last(&self) -> u64 {
        self.base.index() + self.entries.len() as u64
    }

    fn place_of(&self, index: u64) -> usize {
        (index - self.base.index() - 1) as usize
    }
}

impl Storage for Log {
    fn initial_state(&self) -> raft::Result<RaftState> {
        Ok(RaftState::new(self.state.clone(), self.base.roster.conf_state()))
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_size: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        if low <= self.base.index() {
            return Err(StorageError::Compacted.into());
        }
        let mut entries = self.entries[self.place_of(low)..self.place_of(high)].to_vec();
        raft::util::limit_size(&mut entries, max_size.into());
        Ok(entries)
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        match index.checked_sub(self.base.index()) {
            None => Err(StorageError::Compacted.into()),
            Some(0) => Ok(self.base.position.term),
            Some(_) => Ok(self.entries.get(self.place_of(index)).ok_or(StorageError::Unavailable)?.term),
        }
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.base.index() + 1)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.last())
    }

    fn snapshot(&self, _request_index: u64, _to: u64) -> raft::Result<Snapshot> {
        Ok(raft_snapshot(encode(&self.latest.snapshot()).into()).expect("a snapshot reads as it was written"))
    }
}
