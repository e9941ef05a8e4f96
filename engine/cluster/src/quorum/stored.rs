//! Raft's state in our own encoding: the `raft` crate's protobuf parser never sees a byte from a disk or a peer.

use bytes::Bytes;
use raft::prelude::{Entry, EntryType, HardState, Snapshot};
use ringmill_wire::{BrokerId, DirectoryId};

use super::applied::Roster;
use crate::Record;
use crate::encoding::{DecodeError, Field, fields, get_version};

/// The version of the structures in this file, and of the entries in them. Records carry their own.
#[derive(Clone, Copy)]
pub(super) struct Version;

impl Version {
    const NEWEST: u8 = 0;
}

/// An entry's place in the log.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Position {
    pub(super) index: u64,
    pub(super) term: u64,
}

/// The state that the entries up to `position` add up to.
pub(super) struct StoredSnapshot {
    pub(super) version: Version,
    pub(super) position: Position,
    pub(super) roster: Roster,
    pub(super) records: Vec<Record>,
}

/// The term and vote travel with the entries, so that they become durable no later. So does the commit index: a voter
/// that holds one change of the roster must never forget that the one before it was committed.
pub(super) struct StoredAppend {
    pub(super) version: Version,
    pub(super) state: HardState,
    pub(super) entries: Vec<Entry>,
}

/// All that a voter must remember.
pub(super) struct Checkpoint {
    pub(super) version: Version,
    pub(super) owner: (BrokerId, DirectoryId),
    pub(super) snapshot: StoredSnapshot,
    pub(super) rest: StoredAppend,
}

fields! {
    Checkpoint { version, owner, snapshot, rest }
    StoredAppend { version, state, entries }
    StoredSnapshot { version, position, roster, records }
}

/// Reads an index or a term. No quorum gets near the limit, which leaves Raft room to add to them.
pub(super) fn get_ordinal(input: &mut &[u8]) -> Result<u64, DecodeError> {
    let ordinal = u64::get(input)?;
    if ordinal < 1 << 62 { Ok(ordinal) } else { Err(DecodeError::Malformed("an index or a term is too large")) }
}

/// Refuses the head of a snapshot that Raft would panic on.
pub(super) fn check_head(position: Position, roster: &Roster) -> Result<(), DecodeError> {
    if position.index == 0 || position.term == 0 {
        return Err(DecodeError::Malformed("a snapshot is of no entry"));
    }
    roster.check()
}

/// Wraps an encoded [`StoredSnapshot`] for Raft, which needs to know only its head.
pub(super) fn raft_snapshot(data: Bytes) -> Result<Snapshot, DecodeError> {
    let (Version, (position, roster)) = <(Version, (Position, Roster))>::get(&mut &data[..])?;
    check_head(position, &roster)?;
    let mut snapshot = Snapshot { data, ..Snapshot::default() };
    let metadata = snapshot.mut_metadata();
    (metadata.index, metadata.term) = (position.index, position.term);
    metadata.set_conf_state(roster.conf_state());
    Ok(snapshot)
}

impl Field for Version {
    fn put(&self, out: &mut Vec<u8>) {
        Self::NEWEST.put(out);
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        get_version(input, "the Raft state", Self::NEWEST).map(|_| Self)
    }
}

impl Field for Position {
    fn put(&self, out: &mut Vec<u8>) {
        (self.index, self.term).put(out);
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        Ok(Self { index: get_ordinal(input)?, term: get_ordinal(input)? })
    }
}

impl Field for HardState {
    fn put(&self, out: &mut Vec<u8>) {
        [self.term, self.vote, self.commit].iter().for_each(|number| number.put(out));
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        Ok(Self { term: get_ordinal(input)?, vote: u64::get(input)?, commit: get_ordinal(input)?, ..Self::default() })
    }
}

impl Field for Entry {
    fn put(&self, out: &mut Vec<u8>) {
        let is_roster = self.entry_type == EntryType::EntryConfChange;
        (Position { index: self.index, term: self.term }, is_roster).put(out);
        if is_roster { &self.context } else { &self.data }.put(out);
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        let ((Position { index, term }, is_roster), bytes) = Field::get(input)?;
        let entry = Entry { index, term, ..Entry::default() };
        Ok(match is_roster {
            true => Entry { entry_type: EntryType::EntryConfChange, context: bytes, ..entry },
            false => Entry { data: bytes, ..entry },
        })
    }
}
