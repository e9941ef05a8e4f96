//! The Raft node of a voter or a learner, with its log.

use std::cmp::Reverse;
use std::mem;

use raft::prelude::{ConfChange, ConfChangeType, Message, MessageType};
use raft::{INVALID_ID, RawNode, SnapshotStatus, StateRole};
use ringmill_wire::{BrokerId, DirectoryId};

use super::applied::{Applied, Decided, Roster};
use super::log::Log;
use super::saving::{Saving, Unsaved, Write};
use super::stored::{Checkpoint, Version};
use super::{Misfit, QuorumError, Timing, raft_id};
use crate::encoding::{decode, encode};

/// Proposals pause once this much waits to be committed.
pub(super) const MAX_WAITING_BYTES: usize = 1 << 20;
/// Far above the largest entry: a restart of a broker that leads a million partitions takes under 100 MB.
pub(super) const MAX_ENTRY_BYTES: usize = 1 << 30;

pub(super) struct Consensus {
    owner: (BrokerId, DirectoryId),
    timing: Timing,
    node: RawNode<Log>,
    saving: Saving,
    /// The term that the disk holds, or 0 before the first write.
    saved_term: u64,
    last_ready: u64,
    /// Raft's own roster has followed the entries up to here.
    seated_up_to: u64,
    /// The state that the next checkpoint is to start from, once Raft has no more use for the entries in it.
    next_base: Option<Applied>,
    election_ticks: usize,
    outbox: Vec<Message>,
}

impl Consensus {
    /// Starts a log at committed state. That is safe only for a directory that has never had one.
    pub(super) fn begin(owner: (BrokerId, DirectoryId), timing: Timing, base: Applied) -> Self {
        let mut consensus = Self::new(owner, timing, Log::new(base));
        consensus.saved_term = 0;
        consensus.saving.require(Unsaved::Everything);
        consensus
    }

    /// Carries on from durable state.
    pub(super) fn restore(
        local: (BrokerId, DirectoryId),
        timing: Timing,
        checkpoint: &[u8],
        appends: &[impl AsRef<[u8]>],
    ) -> Result<Self, QuorumError> {
        let (owner, log) = Log::restore(checkpoint, appends)?;
        if owner != local {
            return Err(QuorumError::OtherVoter { owner, local });
        }
        Ok(Self::new(owner, timing, log))
    }

    fn new(owner: (BrokerId, DirectoryId), timing: Timing, log: Log) -> Self {
        let (applied, election_ticks) = (log.base().index(), timing.election_ticks);
        let config = raft::Config {
            id: raft_id(owner.1),
            applied,
            pre_vote: true,
            check_quorum: true,
            heartbeat_tick: 1,
            election_tick: election_ticks,
            min_election_tick: election_ticks,
            max_election_tick: election_ticks * 3 / 2,
            max_size_per_msg: MAX_WAITING_BYTES as u64,
            max_uncommitted_size: (MAX_WAITING_BYTES + MAX_ENTRY_BYTES) as u64,
            ..raft::Config::default()
        };
        let silent = slog::Logger::root(slog::Discard, slog::o!());
        let node = RawNode::new(&config, log, &silent).expect("the Raft settings are valid");
        Self {
            owner,
            timing,
            saved_term: node.raft.term,
            node,
            saving: Saving::default(),
            last_ready: 0,
            seated_up_to: applied,
            next_base: None,
            election_ticks,
            outbox: Vec::new(),
        }
    }

    pub(super) fn log(&self) -> &Log {
        self.node.store()
    }

    pub(super) fn note_applied(&mut self, applied: &Applied) {
        self.node.mut_store().note_applied(applied);
    }

    /// Whether the log has reached the disk once.
    pub(super) fn is_established(&self) -> bool {
        self.saved_term > 0
    }

    pub(super) fn term(&self) -> u64 {
        self.node.raft.term
    }

    pub(super) fn leader(&self) -> Option<u64> {
        Some(self.node.raft.leader_id).filter(|id| *id != INVALID_ID)
    }

    pub(super) fn is_leader(&self) -> bool {
        self.node.raft.state == StateRole::Leader
    }

    /// Whether it leads in its term, or may yet.
    pub(super) fn is_contender(&self) -> bool {
        matches!(self.node.raft.state, StateRole::Leader | StateRole::Candidate)
    }

    pub(super) fn last_index(&self) -> u64 {
        self.node.raft.raft_log.last_index()
    }

    /// How far the leader knows a member's log to be durable.
    pub(super) fn matched(&self, directory: DirectoryId) -> Option<u64> {
        self.node.raft.prs().get(raft_id(directory)).map(|progress| progress.matched)
    }

    /// Raft panics in a campaign that begins while a snapshot is on its way to the disk.
    pub(super) fn may_campaign(&self) -> bool {
        self.saving.is_idle() && self.node.raft.raft_log.applied >= self.log().base().index() && !self.has_work()
    }

    pub(super) fn campaign(&mut self) {
        assert!(self.may_campaign());
        self.node.campaign().expect("a campaign is a local step");
    }

    /// Ends the lease during which this node would ignore every candidate.
    pub(super) fn forget_leader(&mut self) {
        assert!(!self.is_leader());
        self.node.raft.leader_id = INVALID_ID;
    }

    /// Returns whether the node has given up the lead because its disk hangs.
    pub(super) fn tick(&mut self, random: u128) -> bool {
        let is_hung = self.saving.tick() > self.timing.hang_ticks;
        if is_hung && self.is_leader() && !self.node.raft.prs().is_singleton() {
            self.step_down();
            return true;
        }
        if self.is_leader() || self.may_campaign() {
            // Left alone, the crate would use random numbers of its own, which no seed controls.
            if self.node.raft.election_elapsed == 0 {
                let least = self.timing.election_ticks;
                self.election_ticks = least + (random % (least / 2) as u128) as usize;
            }
            self.node.raft.set_randomized_election_timeout(self.election_ticks);
            self.node.tick();
        }
        false
    }

    pub(super) fn step(&mut self, from: DirectoryId, mut message: Message) -> Result<(), Misfit> {
        (message.from, message.to) = (raft_id(from), self.node.raft.id);
        match message.msg_type {
            // A heartbeat commits only what this node has acknowledged.
            MessageType::MsgHeartbeat if message.term >= self.term() && message.commit > self.last_index() => {
                return Err(Misfit::LogOutdated(self.owner.0));
            }
            // A follower acknowledges only what it was sent.
            MessageType::MsgAppendResponse if message.term == self.term() && message.index > self.last_index() => {
                return Ok(());
            }
            MessageType::MsgTimeoutNow if !self.may_campaign() => return Ok(()),
            _ => {}
        }
        // It refuses only an answer from a node that is no member.
        _ = self.node.step(message);
        // In this version of the crate, a stale rejection can point below what the follower is known to have.
        if let Some(progress) = self.node.raft.mut_prs().get_mut(raft_id(from)) {
            progress.next_idx = progress.next_idx.max(progress.matched + 1);
        }
        Ok(())
    }

    pub(super) fn accepts_proposals(&self) -> bool {
        let raft = &self.node.raft;
        self.is_leader() && raft.lead_transferee.is_none() && raft.uncommitted_size() < MAX_WAITING_BYTES
    }

    pub(super) fn propose(&mut self, decided: &Decided) {
        let data = encode(decided);
        assert!(self.accepts_proposals() && data.len() <= MAX_ENTRY_BYTES);
        self.node.propose(Vec::new(), data).expect("a leader with room takes a proposal");
    }

    pub(super) fn accepts_roster(&self) -> bool {
        self.accepts_proposals() && !self.node.raft.has_pending_conf()
    }

    /// The voters of `roster` may differ from the present ones by one at most.
    pub(super) fn propose_roster(&mut self, roster: &Roster) {
        assert!(self.accepts_roster());
        self.node.propose_conf_change(encode(roster), ConfChange::default()).expect("a leader takes a change");
    }

    pub(super) fn transfer_lead(&mut self, to: DirectoryId) {
        self.node.transfer_leader(raft_id(to));
    }

    pub(super) fn has_work(&self) -> bool {
        self.node.has_ready()
    }

    /// Works off what Raft has to do, and returns the messages that may leave now.
    pub(super) fn advance(&mut self) -> Result<Vec<Message>, QuorumError> {
        while self.node.has_ready() {
            self.take_ready()?;
        }
        let log = &self.node.raft.raft_log;
        let applied = self.seated_up_to.min(log.persisted);
        if applied > log.applied {
            self.node.advance_apply_to(applied);
        }
        Ok(mem::take(&mut self.outbox))
    }

    /// Says what became of a message. Links keep order, so a snapshot that was sent is as good as delivered.
    pub(super) fn report(&mut self, message: &Message, was_sent: bool) {
        match (message.msg_type, was_sent) {
            (MessageType::MsgSnapshot, true) => self.node.report_snapshot(message.to, SnapshotStatus::Finish),
            (MessageType::MsgSnapshot, false) => self.node.report_snapshot(message.to, SnapshotStatus::Failure),
            (_, false) => self.node.report_unreachable(message.to),
            (_, true) => {}
        }
    }

    fn take_ready(&mut self) -> Result<(), QuorumError> {
        let mut ready = self.node.ready();
        if !ready.snapshot().is_empty() {
            let base = Applied::restored(decode(&ready.snapshot().data)?)?;
            self.seated_up_to = base.index();
            self.node.mut_store().restart_at(base);
            self.saving.require(Unsaved::Everything);
        }
        if ready.must_sync() {
            let first = ready.entries().first();
            self.saving.require(first.map_or(Unsaved::State, |entry| Unsaved::Entries(Reverse(entry.index))));
        }
        let state = self.node.raft.hard_state();
        self.node.mut_store().append(state, ready.take_entries())?;

        // A leader sends entries while it syncs them, but nothing in a term that a crash could make it lead again.
        let is_term_saved = self.saved_term == self.term();
        ready.take_messages().into_iter().for_each(|message| self.send(message, is_term_saved));
        for message in ready.take_persisted_messages() {
            let promises_nothing = message.msg_type == MessageType::MsgHeartbeatResponse;
            self.send(message, promises_nothing);
        }

        let committed = ready.take_committed_entries();
        self.last_ready = ready.number();
        self.node.advance_append_async(ready);
        if self.saving.is_idle() {
            self.node.on_persist_ready(self.last_ready);
        }
        for entry in committed {
            Roster::of(&entry)?.iter().try_for_each(|roster| self.seat(roster))?;
            self.seated_up_to = entry.index;
        }
        Ok(())
    }

    fn send(&mut self, message: Message, at_once: bool) {
        self.outbox.extend(if at_once { Some(message) } else { self.saving.hold(message) });
    }

    /// Makes Raft's own roster this one.
    fn seat(&mut self, roster: &Roster) -> Result<(), QuorumError> {
        let (old, new) = (self.node.raft.prs().conf().to_conf_state(), roster.conf_state());
        let stays = |id: &u64| new.voters.contains(id) || new.learners.contains(id);
        let removed = old.voters.iter().chain(&old.learners).filter(|id| !stays(id));
        let voters = new.voters.iter().filter(|id| !old.voters.contains(id));
        let learners = new.learners.iter().filter(|id| !old.learners.contains(id));
        let changes = (removed.map(|id| (ConfChangeType::RemoveNode, *id)))
            .chain(voters.map(|id| (ConfChangeType::AddNode, *id)))
            .chain(learners.map(|id| (ConfChangeType::AddLearnerNode, *id)));
        for (change_type, node_id) in changes {
            let change = ConfChange { change_type, node_id, ..ConfChange::default() };
            // It refuses to leave no voter, which only a roster that does not follow from the last one can ask.
            self.node.apply_conf_change(&change).map_err(|_| QuorumError::Disordered)?;
            // After a restart, this node must not wait for the vote of one that has gone.
            self.saving.require(Unsaved::State);
        }
        // It was elected with its own removal in its log, and the crate would have it lead on.
        if self.is_leader() && !self.node.raft.promotable() {
            self.step_down();
        }
        Ok(())
    }

    fn step_down(&mut self) {
        self.node.raft.become_follower(self.term(), INVALID_ID);
    }

    pub(super) fn next_write(&mut self, wants_checkpoint: bool) -> Option<Write> {
        if self.saving.is_writing() {
            return None;
        }
        if wants_checkpoint {
            self.compact_when_ready();
        }
        let state = self.log().stored_from(u64::MAX);
        Some(match self.saving.begin(self.last_ready, state.state.term)? {
            Unsaved::State => Write::Append(encode(&state)),
            Unsaved::Entries(Reverse(first)) => Write::Append(encode(&self.log().stored_from(first))),
            Unsaved::Everything => {
                self.next_base = None;
                let (snapshot, rest) = (self.log().base().snapshot(), self.log().stored_from(0));
                Write::Checkpoint(encode(&Checkpoint { version: Version, owner: self.owner, snapshot, rest }))
            }
        })
    }

    fn compact_when_ready(&mut self) {
        let base = self.next_base.take().unwrap_or_else(|| self.log().latest().clone());
        if base.index() > self.node.raft.raft_log.applied {
            self.next_base = Some(base);
        } else if base.index() > self.log().base().index() {
            self.node.mut_store().compact(base);
            self.saving.require(Unsaved::Everything);
        }
    }

    pub(super) fn handle_synced(&mut self) {
        let write = self.saving.finish();
        self.saved_term = write.term;
        self.outbox.extend(write.held);
        self.node.on_persist_ready(if self.saving.is_idle() { self.last_ready } else { write.ready });
    }
}
