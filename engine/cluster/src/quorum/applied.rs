//! What an entry of the log holds, and the state that the committed entries add up to.

use std::collections::BTreeSet;

use bytes::Bytes;
use raft::prelude::{ConfState, Entry, EntryType};
use ringmill_wire::{ClusterId, DirectoryId};

use super::stored::{Position, StoredSnapshot, Version, check_head};
use super::{LogIndex, QuorumError, raft_id};
use crate::encoding::{DecodeError, decode, fields};
use crate::metadata::DeltaBuilder;
use crate::{Delta, Image, Record, Voter};

/// The nodes that keep the log. An entry that changes them holds all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Roster {
    /// In order of node id.
    pub(super) voters: Vec<Voter>,
    /// A controller that is catching up, so as to become a voter.
    pub(super) learner: Option<Voter>,
}

impl Roster {
    pub(super) fn members(&self) -> impl Iterator<Item = &Voter> + Clone {
        self.voters.iter().chain(&self.learner)
    }

    pub(super) fn has(&self, directory: DirectoryId) -> bool {
        self.members().any(|member| member.directory == directory)
    }

    pub(super) fn has_voter(&self, directory: DirectoryId) -> bool {
        self.voters.iter().any(|voter| voter.directory == directory)
    }

    /// Refuses one that no quorum can have.
    pub(super) fn check(&self) -> Result<(), DecodeError> {
        let mut ids = BTreeSet::new();
        let is_sound = !self.voters.is_empty() && self.members().all(|member| ids.insert(raft_id(member.directory)));
        if is_sound { Ok(()) } else { Err(DecodeError::Malformed("a quorum has no voter, or has a member twice")) }
    }

    pub(super) fn conf_state(&self) -> ConfState {
        let id = |member: &Voter| raft_id(member.directory);
        let (voters, learners) = (self.voters.iter().map(id).collect(), self.learner.iter().map(id).collect());
        ConfState { voters, learners, ..ConfState::default() }
    }

    /// The roster that `entry` brings in, if it is of that kind. It rides in the context, which Raft never parses.
    pub(super) fn of(entry: &Entry) -> Result<Option<Self>, QuorumError> {
        if entry.entry_type != EntryType::EntryConfChange {
            return Ok(None);
        }
        let roster: Self = decode(&entry.context)?;
        roster.check()?;
        Ok(Some(roster))
    }
}

/// The controller's answer, which travels with its records. So the node that asked learns of both or of neither.
#[derive(Clone, Debug)]
pub(super) struct Receipt {
    /// The incarnation that asked.
    pub(super) asker: u128,
    pub(super) number: u64,
    /// An encoded response, which only the asker reads.
    pub(super) response: Bytes,
}

/// An entry that holds one decision of the controller.
pub(super) struct Decided {
    pub(super) records: Vec<Record>,
    pub(super) receipt: Option<Receipt>,
}

fields! {
    Decided { records, receipt }
    Receipt { asker, number, response }
    Roster { voters, learner }
}

/// The state after the committed entries up to `position`. Before the first, it is the default.
#[derive(Clone, Default)]
pub(super) struct Applied {
    pub(super) position: Position,
    pub(super) roster: Roster,
    pub(super) image: Image,
}

impl Applied {
    pub(super) fn founded(cluster: ClusterId, voters: Vec<Voter>) -> Result<Self, QuorumError> {
        let records = vec![Record::Founding(cluster), Record::Voters(voters.clone())];
        let (position, roster) = (Position { index: 1, term: 1 }, Roster { voters, learner: None });
        Self::restored(StoredSnapshot { version: Version, position, roster, records })
    }

    pub(super) fn restored(snapshot: StoredSnapshot) -> Result<Self, QuorumError> {
        check_head(snapshot.position, &snapshot.roster)?;
        let mut image = Image::default();
        snapshot.records.iter().try_for_each(|record| image.apply(record))?;
        Ok(Self { position: snapshot.position, roster: snapshot.roster, image })
    }

    pub(super) fn snapshot(&self) -> StoredSnapshot {
        let (position, roster) = (self.position, self.roster.clone());
        StoredSnapshot { version: Version, position, roster, records: self.image.records() }
    }

    pub(super) fn index(&self) -> u64 {
        self.position.index
    }

    /// Moves on by the entries that come next.
    pub(super) fn apply(&mut self, entries: &[Entry]) -> Result<(Delta, Vec<Receipt>), QuorumError> {
        let (mut delta, mut receipts) = (DeltaBuilder::new(&self.image), Vec::new());
        for entry in entries {
            if entry.index != self.position.index + 1 || entry.term < self.position.term {
                return Err(QuorumError::Disordered);
            }
            self.position = Position { index: entry.index, term: entry.term };
            if let Some(roster) = Roster::of(entry)? {
                delta.apply(&Record::Voters(roster.voters.clone()))?;
                self.roster = roster;
            } else if !entry.data.is_empty() {
                // An empty one is the entry with which a leader opens its term.
                let Decided { records, receipt } = decode(&entry.data)?;
                records.iter().try_for_each(|record| delta.apply(record))?;
                receipts.extend(receipt);
            }
        }
        let delta = delta.finish(LogIndex(self.position.index), self.position.term);
        self.image = delta.image.clone();
        Ok((delta, receipts))
    }
}
