//! A stopped voter's log, and the checkpoint with which a quorum begins again.
//!
//! A rebuilt quorum keeps its cluster id, so the voters that it has left behind must be told apart in another way. Its
//! entries are numbered from the start of a later *era*, which every pulse shows.

use ringmill_wire::{BrokerId, DirectoryId};

use super::applied::{Applied, Roster};
use super::log::Log;
use super::stored::{Checkpoint, Position, StoredSnapshot, Version};
use super::{LogIndex, QuorumError};
use crate::encoding::encode;
use crate::{Image, Record, Voter};

/// No quorum commits this many entries.
const ENTRIES_PER_ERA: u64 = 1_000_000_000_000;
/// The survivor's id picks one of these, so that two survivors which are both rebuilt do not both go on. It is prime,
/// as ids tend to differ by a round number.
const ERAS_PER_REBUILDING: u64 = 101;
/// More elections than the lost voters can have held unseen.
const SKIPPED_TERMS: u64 = 100_000;

pub(super) fn era_of(index: u64) -> u64 {
    index / ENTRIES_PER_ERA
}

impl LogIndex {
    /// Whether the quorum has ever been rebuilt, so that the metadata may have forgotten what brokers acted on.
    pub fn is_after_recovery(self) -> bool {
        era_of(self.0) > 0
    }
}

/// What a stopped voter's log holds.
#[derive(Clone, Debug)]
pub struct StoppedVoter {
    /// Whose log it is.
    pub owner: (BrokerId, DirectoryId),
    /// The term of its last entry.
    pub last_epoch: u64,
    /// Its last entry.
    pub last_entry: LogIndex,
    /// The last entry that it knew to be committed. Those after it may have been too.
    pub committed_entry: LogIndex,
    /// The metadata after its last entry.
    pub image: Image,
    /// The metadata after `committed_entry`.
    pub committed_image: Image,
    term: u64,
}

impl StoppedVoter {
    /// Replays a checkpoint and the appends that followed it.
    pub fn read(checkpoint: &[u8], appends: &[impl AsRef<[u8]>]) -> Result<Self, QuorumError> {
        let (owner, log) = Log::restore(checkpoint, appends)?;
        let (mut applied, stored) = (log.base().clone(), log.stored_from(0));
        let (committed, rest) = stored.entries.split_at((log.committed() - applied.index()) as usize);
        applied.apply(committed)?;
        let (committed_entry, committed_image) = (LogIndex(applied.index()), applied.image.clone());
        applied.apply(rest)?;
        let (last_epoch, last_entry, term) = (applied.position.term, LogIndex(applied.index()), stored.state.term);
        Ok(Self { owner, last_epoch, last_entry, committed_entry, image: applied.image, committed_image, term })
    }

    /// The fewest records that build [`Self::image`].
    pub fn records(&self) -> Vec<Record> {
        self.image.records()
    }

    /// The checkpoint of a quorum that has these records, this voter alone, and nothing to do with the old one.
    pub fn rebuilt(&self, records: Vec<Record>) -> Result<Vec<u8>, QuorumError> {
        let (node, directory) = self.owner;
        let old = self.image.voters().iter().find(|voter| voter.directory == directory);
        let voter = Voter { node, directory, endpoint: old.and_then(|voter| voter.endpoint.clone()) };
        let first_era = (era_of(self.last_entry.0) + 1).next_multiple_of(ERAS_PER_REBUILDING);
        let era = first_era + u64::from(node.0.unsigned_abs()) % ERAS_PER_REBUILDING;
        checkpoint(Position { index: era * ENTRIES_PER_ERA + 1, term: self.term + SKIPPED_TERMS }, voter, records)
    }
}

/// The first checkpoint of a cluster of one that starts out with these records.
pub fn founding_checkpoint(voter: Voter, records: Vec<Record>) -> Result<Vec<u8>, QuorumError> {
    checkpoint(Position { index: 1, term: 1 }, voter, records)
}

fn checkpoint(position: Position, voter: Voter, mut records: Vec<Record>) -> Result<Vec<u8>, QuorumError> {
    let (owner, roster) = ((voter.node, voter.directory), Roster { voters: vec![voter], learner: None });
    records.push(Record::Voters(roster.voters.clone()));
    let log = Log::new(Applied::restored(StoredSnapshot { version: Version, position, roster, records })?);
    Ok(encode(&Checkpoint { version: Version, owner, snapshot: log.base().snapshot(), rest: log.stored_from(0) }))
}
