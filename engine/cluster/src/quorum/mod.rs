//! The Raft quorum that commits metadata. No other module knows the `raft` crate.
//!
//! A voter's durable state is one checkpoint and the appends that followed it. Both are opaque bytes to their store.

mod log;
mod stored;

#[cfg(test)]
mod tests;

use raft::prelude::Entry;
use raft::{RawNode, StateRole};
use ringmill_wire::{BrokerId, ClusterId, DirectoryId};

use self::log::Log;
use self::stored::{Checkpoint, Position, StoredAppend, StoredSnapshot, Version};
use crate::encoding::{decode, encode, put_list};
use crate::metadata::DeltaBuilder;
use crate::{ApplyError, DecodeError, Delta, Image, Record};

/// Proposals pause once this much waits to be committed.
const MAX_WAITING_BYTES: usize = 1 << 20;
/// Far above the largest entry: a restart of a broker that leads a million partitions takes 42 MB.
const MAX_ENTRY_BYTES: usize = 1 << 30;
const ELECTION_TICKS: usize = 10;

/// An entry's number in the metadata log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogIndex(pub u64);

/// A member of the quorum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Voter {
    /// Its `node.id`.
    pub node: BrokerId,
    /// The data directory that holds its metadata log.
    pub directory: DirectoryId,
}

impl Voter {
    /// A wiped voter has forgotten its votes, so its id goes with its directory. Raft reserves 0.
    fn raft_id(&self) -> u64 {
        let (high, low) = self.directory.0.as_u64_pair();
        (high ^ low).max(1)
    }
}

/// Stored state that this node cannot carry on from.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuorumError {
    /// It cannot be read.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// Its records contradict each other.
    #[error(transparent)]
    Apply(#[from] ApplyError),
    /// Its entries have a gap, or its terms fall.
    #[error("its entries or terms are out of order")]
    Disordered,
    /// It was written by another voter.
    #[error(
        "it belongs to node {} with directory id {}, and this is node {} with directory id {}",
        .owner.node, .owner.directory, .local.node, .local.directory
    )]
    OtherVoter {
        /// The voter that the state names.
        owner: Voter,
        /// This node.
        local: Voter,
    },
    /// It names more voters than one, or none.
    #[error("it names {0} voters, and this release runs a quorum of one")]
    VoterCount(usize),
}

/// Bytes to add to the durable state. Once they are synced, pass this to [`Quorum::handle_synced`].
#[derive(Debug)]
pub struct Append {
    number: u64,
    bytes: Vec<u8>,
}

impl Append {
    /// What to store.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

/// The work that one [`Quorum::poll`] hands out.
#[derive(Debug)]
pub struct Progress {
    /// What has been committed, and applied up to [`Quorum::applied`].
    pub delta: Option<Delta>,
    /// What has to be stored.
    pub append: Option<Append>,
}

/// This node's part in the quorum, and the image of what the quorum has committed.
///
/// The quorum has one voter, which has nobody to hear from or to reassure. So it is never ticked.
pub struct Quorum {
    node: RawNode<Log>,
    image: Image,
    applied: Position,
}

impl Quorum {
    /// The first checkpoint of a new cluster.
    pub fn found(cluster: ClusterId, founder: Voter) -> Vec<u8> {
        let position = Position { index: 1, term: 1 };
        let snapshot = StoredSnapshot { position, voters: vec![founder], records: vec![Record::Founding(cluster)] };
        let rest = StoredAppend { version: Version, term: position.term, vote: raft::INVALID_ID, entries: Vec::new() };
        encode(&Checkpoint { version: Version, snapshot, rest })
    }

    /// Carries on from durable state, and campaigns at once. The appended entries are applied once it has won.
    pub fn restore(local: Voter, checkpoint: &[u8], appends: &[impl AsRef<[u8]>]) -> Result<Self, QuorumError> {
        let Checkpoint { snapshot, rest, .. } = decode(checkpoint)?;
        match snapshot.voters[..] {
            [owner] if owner == local => {}
            [owner] => return Err(QuorumError::OtherVoter { owner, local }),
            _ => return Err(QuorumError::VoterCount(snapshot.voters.len())),
        }
        let mut image = Image::default();
        snapshot.records.iter().try_for_each(|record| image.apply(record))?;

        let mut log = Log::new(snapshot.voters, snapshot.position, image.clone());
        log.append(rest.term, rest.vote, rest.entries)?;
        for append in appends {
            let StoredAppend { term, vote, entries, .. } = decode(append.as_ref())?;
            log.append(term, vote, entries)?;
        }

        let config = raft_config(local, snapshot.position.index);
        let silent = slog::Logger::root(slog::Discard, slog::o!());
        let mut node = RawNode::new(&config, log, &silent).expect("the Raft settings are valid");
        node.campaign().expect("a voter may campaign");
        Ok(Self { node, image, applied: snapshot.position })
    }

    /// The committed metadata.
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// The last entry that [`Self::image`] includes.
    pub fn applied(&self) -> LogIndex {
        LogIndex(self.applied.index)
    }

    /// Whether this node may act as controller: it leads, and has applied an entry of its own term. Before that, its
    /// image may lack what an earlier leader committed.
    pub fn is_controller(&self) -> bool {
        self.node.raft.state == StateRole::Leader && self.applied.term == self.node.raft.term
    }

    /// Whether [`Self::propose`] may be called.
    pub fn accepts_proposals(&self) -> bool {
        self.is_controller() && self.node.raft.uncommitted_size() < MAX_WAITING_BYTES
    }

    /// Proposes records, to be committed all or none, and returns the entry that their reply must wait for.
    ///
    /// With no records that is the latest entry, because even a refusal may rest on records that are not yet committed.
    pub fn propose(&mut self, records: &[Record]) -> LogIndex {
        assert!(self.accepts_proposals());
        if !records.is_empty() {
            let mut data = Vec::new();
            put_list(records, &mut data);
            assert!(data.len() <= MAX_ENTRY_BYTES);
            self.node.propose(Vec::new(), data).expect("a leader with room takes a proposal");
        }
        LogIndex(self.node.raft.raft_log.last_index())
    }

    /// Hands out the work that is due, if there is any. All proposals since the last call share one append.
    pub fn poll(&mut self) -> Result<Option<Progress>, QuorumError> {
        if !self.node.has_ready() {
            return Ok(None);
        }
        let mut ready = self.node.ready();
        let alone = ready.messages().is_empty() && ready.persisted_messages().is_empty() && ready.snapshot().is_empty();
        assert!(alone, "a lone voter has no peer");

        let delta = self.apply(&ready.take_committed_entries())?;
        let mut append = None;
        if ready.must_sync() {
            let stored = self.stored_append(ready.take_entries());
            append = Some(Append { number: ready.number(), bytes: encode(&stored) });
            self.node.mut_store().append(stored.term, stored.vote, stored.entries)?;
        }
        self.node.advance_append_async(ready);
        self.node.advance_apply_to(self.applied.index);
        Ok(Some(Progress { delta, append }))
    }

    /// An append, and every one before it, is on the disk.
    pub fn handle_synced(&mut self, append: Append) {
        self.node.on_persist_ready(append.number);
    }

    /// Takes a snapshot of the image and forgets the entries that it includes. The checkpoint that is returned stands
    /// for the last one and for every append handed out so far.
    pub fn compact(&mut self) -> Vec<u8> {
        let entries = self.node.mut_store().compact(self.applied, self.image.clone()).to_vec();
        let snapshot = self.node.store().stored_snapshot();
        encode(&Checkpoint { version: Version, snapshot, rest: self.stored_append(entries) })
    }

    fn stored_append(&self, entries: Vec<Entry>) -> StoredAppend {
        StoredAppend { version: Version, term: self.node.raft.term, vote: self.node.raft.vote, entries }
    }

    fn apply(&mut self, committed: &[Entry]) -> Result<Option<Delta>, QuorumError> {
        let Some(last) = committed.last() else { return Ok(None) };
        let mut delta = DeltaBuilder::new(&self.image);
        // The entry with which a leader opens its term is empty.
        for entry in committed.iter().filter(|entry| !entry.data.is_empty()) {
            decode::<Vec<Record>>(&entry.data)?.iter().try_for_each(|record| delta.apply(record))?;
        }
        let delta = delta.finish();
        self.image = delta.image.clone();
        self.applied = Position { index: last.index, term: last.term };
        Ok(Some(delta))
    }
}

fn raft_config(local: Voter, applied: u64) -> raft::Config {
    raft::Config {
        id: local.raft_id(),
        applied,
        pre_vote: true,
        check_quorum: true,
        heartbeat_tick: 1,
        election_tick: ELECTION_TICKS,
        // A range one tick wide leaves nothing to the crate's own random numbers, which no seed controls.
        min_election_tick: ELECTION_TICKS,
        max_election_tick: ELECTION_TICKS + 1,
        max_size_per_msg: MAX_WAITING_BYTES as u64,
        max_uncommitted_size: (MAX_WAITING_BYTES + MAX_ENTRY_BYTES) as u64,
        ..raft::Config::default()
    }
}
