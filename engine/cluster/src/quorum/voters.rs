//! Changes to the voters, one at a time.
//!
//! A new voter is a learner until it has caught up, so that it never counts towards a majority that it cannot help to
//! make. The active controller never removes itself: it passes the lead on, and its successor is asked again.

use std::collections::VecDeque;
use std::time::Duration;

use ringmill_wire::{ApiError, BrokerId, DirectoryId, ErrorCode};

use super::QuorumResponse;
use super::applied::Roster;
use super::consensus::Consensus;
use super::member::Member;
use super::office::Asker;
use crate::Voter;

enum Goal {
    /// `up_to` is the entry that the learner has to reach, once it has its seat.
    Add {
        voter: Voter,
        up_to: Option<u64>,
    },
    Remove(BrokerId, DirectoryId),
}

struct Change {
    asker: Asker,
    goal: Goal,
    /// Whether finding the goal reached means success. If not, it means that there was nothing to do.
    may_be_done: bool,
    deadline: Duration,
}

enum Step {
    Propose(Roster),
    PassLead(DirectoryId),
    /// Nothing can be done yet. This is what to say if that lasts.
    Wait(String),
    Finish(Result<(), ApiError>),
}

pub(super) struct Changes {
    queue: VecDeque<Change>,
    /// When one was last in hand.
    last_busy: Duration,
}

impl Changes {
    pub(super) fn new(now: Duration) -> Self {
        Self { queue: VecDeque::new(), last_busy: now }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(super) fn add(&mut self, asker: Asker, is_repeat: bool, voter: Voter, deadline: Duration) {
        self.queue.push_back(Change {
            asker,
            goal: Goal::Add { voter, up_to: None },
            may_be_done: is_repeat,
            deadline,
        });
    }

    pub(super) fn remove(&mut self, asker: Asker, is_repeat: bool, voter: (BrokerId, DirectoryId), deadline: Duration) {
        self.queue.push_back(Change { asker, goal: Goal::Remove(voter.0, voter.1), may_be_done: is_repeat, deadline });
    }
}

impl Member {
    pub(super) fn change_voters(&mut self) {
        while self.consensus.as_ref().is_some_and(Consensus::accepts_roster) {
            let Some(office) = &mut self.office else { return };
            let Some(mut change) = office.changes.queue.pop_front() else { return self.tidy_roster() };
            office.changes.last_busy = self.now;
            let step = match &mut change.goal {
                Goal::Add { voter, up_to } => self.step_to_add(voter, up_to, change.may_be_done),
                Goal::Remove(node, directory) => self.step_to_remove(*node, *directory, change.may_be_done),
            };
            let timed_out = |reason| Err(ApiError::new(ErrorCode::RequestTimedOut, reason));
            let is_late = self.now >= change.deadline;
            let result = match step {
                Step::Finish(result) => result,
                Step::Wait(reason) if is_late => timed_out(reason),
                Step::PassLead(_) if is_late => timed_out("No other voter took over as the controller.".to_owned()),
                step => return self.carry_on(change, step),
            };
            self.answer(change.asker, QuorumResponse::Changed(result));
        }
    }

    fn carry_on(&mut self, mut change: Change, step: Step) {
        let (Some(office), Some(consensus)) = (&mut self.office, &mut self.consensus) else { return };
        match step {
            Step::Propose(roster) => {
                change.may_be_done = true;
                consensus.propose_roster(&roster);
            }
            Step::PassLead(heir) => consensus.transfer_lead(heir),
            Step::Wait(_) | Step::Finish(_) => {}
        }
        office.changes.queue.push_front(change);
    }

    fn step_to_add(&self, voter: &Voter, up_to: &mut Option<u64>, may_be_done: bool) -> Step {
        let (mut roster, Voter { node, directory, .. }) = (self.applied.roster.clone(), voter);
        if let Some(old) = roster.voters.iter().find(|old| old.node == *node || old.directory == *directory) {
            if may_be_done && (old.node, old.directory) == (*node, *directory) {
                return Step::Finish(Ok(()));
            }
            let message = format!("Node {} is a voter already, with directory id {}.", old.node, old.directory);
            return Step::Finish(Err(ApiError::new(ErrorCode::DuplicateVoter, message)));
        }
        let Some(peer) = self.links.peer_with(*directory).filter(|peer| peer.identity.node == *node) else {
            return Step::Wait(format!("No node {node} with directory id {directory} is connected. Start it first."));
        };
        if peer.identity.endpoint.is_none() {
            let message = format!("Node {node} is no controller. Give it that role, and a controller listener.");
            return Step::Finish(Err(ApiError::new(ErrorCode::InvalidRequest, message)));
        }
        if !roster.has(*directory) {
            return Step::Propose(Roster { learner: Some(voter.clone()), ..roster });
        }
        let up_to = *up_to.get_or_insert(self.applied.index());
        if self.matched(*directory) < Some(up_to) || !self.is_responsive(*directory) {
            return Step::Wait(format!("Node {node} did not catch up with the metadata log in time."));
        }
        roster.voters.extend(roster.learner.take());
        roster.voters.sort_by_key(|voter| voter.node);
        Step::Propose(roster)
    }

    fn step_to_remove(&self, node: BrokerId, directory: DirectoryId, may_be_done: bool) -> Step {
        let refuse = |code, message: String| Step::Finish(Err(ApiError::new(code, message)));
        let mut roster = self.applied.roster.clone();
        roster.voters.retain(|voter| (voter.node, voter.directory) != (node, directory));
        if roster == self.applied.roster {
            let message = format!("No voter has node id {node} and directory id {directory}.");
            return if may_be_done { Step::Finish(Ok(())) } else { refuse(ErrorCode::VoterNotFound, message) };
        }
        if roster.voters.is_empty() {
            return refuse(ErrorCode::InvalidRequest, format!("Node {node} is the last voter. Add another first."));
        }
        let running = roster.voters.iter().map(|voter| voter.directory).filter(|voter| self.is_responsive(*voter));
        if 2 * running.clone().count() <= roster.voters.len() {
            let message = format!("Without node {node}, the voters that run would be no majority. Remove a dead one.");
            return refuse(ErrorCode::InvalidRequest, message);
        }
        match running.max_by_key(|voter| self.matched(*voter)) {
            Some(heir) if directory == self.identity.directory => Step::PassLead(heir),
            _ => Step::Propose(roster),
        }
    }

    /// Drops a learner that nobody is waiting for, and records where a voter listens if that has changed.
    fn tidy_roster(&mut self) {
        let (Some(office), Some(consensus)) = (&self.office, &mut self.consensus) else { return };
        let mut roster = self.applied.roster.clone();
        roster.learner.take_if(|_| self.now - office.changes.last_busy > self.timing.election());
        for voter in &mut roster.voters {
            let own = (voter.directory == self.identity.directory).then_some(&self.identity);
            let identity = own.or_else(|| Some(&self.links.peer_with(voter.directory)?.identity));
            identity.inspect(|identity| voter.endpoint.clone_from(&identity.endpoint));
        }
        if roster != self.applied.roster {
            consensus.propose_roster(&roster);
        }
    }

    fn matched(&self, directory: DirectoryId) -> Option<u64> {
        self.consensus.as_ref()?.matched(directory)
    }

    fn is_responsive(&self, directory: DirectoryId) -> bool {
        self.heard(directory).is_some_and(|heard| self.now - heard < self.timing.election() / 2)
    }
}
