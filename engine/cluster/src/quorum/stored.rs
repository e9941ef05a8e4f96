//! What the quorum asks to have stored, in our own encoding: the `raft` crate's protobuf parser never sees these bytes.

use raft::prelude::{Entry, EntryType};

use super::Voter;
use crate::Record;
use crate::encoding::{DecodeError, Field, fields, get_version};

/// The version of the structures in this file. Records carry their own.
#[derive(Clone, Copy)]
pub(super) struct Version;

impl Version {
    const NEWEST: u8 = 0;
}

/// An entry's place in the log.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub(super) index: u64,
    pub(super) term: u64,
}

/// The state that the entries up to `position` add up to.
pub(super) struct StoredSnapshot {
    pub(super) position: Position,
    pub(super) voters: Vec<Voter>,
    pub(super) records: Vec<Record>,
}

/// The term and vote travel with the entries, so that they become durable no later.
pub(super) struct StoredAppend {
    pub(super) version: Version,
    pub(super) term: u64,
    pub(super) vote: u64,
    pub(super) entries: Vec<Entry>,
}

/// All that a voter must remember.
pub(super) struct Checkpoint {
    pub(super) version: Version,
    pub(super) snapshot: StoredSnapshot,
    pub(super) rest: StoredAppend,
}

fields! {
    Checkpoint { version, snapshot, rest }
    Position { index, term }
    StoredAppend { version, term, vote, entries }
    StoredSnapshot { position, voters, records }
    Voter { node, directory }
}

impl Field for Version {
    fn put(&self, out: &mut Vec<u8>) {
        Self::NEWEST.put(out);
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        get_version(input, "the Raft state", Self::NEWEST).map(|_| Self)
    }
}

impl Field for Entry {
    fn put(&self, out: &mut Vec<u8>) {
        assert_eq!(self.entry_type, EntryType::EntryNormal, "the voters never change");
        Position { index: self.index, term: self.term }.put(out);
        self.data.put(out);
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        let Position { index, term } = Position::get(input)?;
        Ok(Entry { index, term, data: Field::get(input)?, ..Entry::default() })
    }
}
