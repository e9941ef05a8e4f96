//! Elections that do not wait for Raft's timeout.
//!
//! A voter forgets a leader whose process has ended, or which says itself that it no longer leads. Voters that have no
//! leader then stand one after another, in order of id. Each begins with a pre-vote, so one that is mistaken disturbs
//! nobody. Only a leader that falls silent costs the whole election timeout.

use std::time::Duration;

use ringmill_wire::DirectoryId;

use super::member::Member;
use super::message::Role;
use super::raft_id;

/// Between one voter's turn and the next one's. It is many round trips, so that votes seldom split.
const STAGGER: Duration = Duration::from_millis(20);
/// After a pre-vote that came to nothing. Like the next wait, it doubles with each attempt.
const RETRY: Duration = Duration::from_millis(40);
/// After a vote was cast. The candidate has to wait for the syncs of the other voters.
const COUNT: Duration = Duration::from_millis(200);

/// When this voter stands next.
#[derive(Default)]
pub(super) struct Candidacy {
    pub(super) due: Option<Duration>,
    attempts: u32,
    /// The last term in which it had a leader, or had no majority to ask. Any later one has an election going on.
    settled_term: Option<u64>,
}

impl Member {
    pub(super) fn hasten_election(&mut self) {
        let (turn, links, longest) = (self.turn(), &self.links, self.timing.election());
        let Some(consensus) = &mut self.consensus else { return };
        let (candidacy, term) = (&mut self.candidacy, consensus.term());
        let has_left = |leader| {
            let mut pulses = links.peers().filter(|(_, peer)| raft_id(peer.identity.directory) == leader);
            pulses.any(|(_, peer)| {
                peer.pulse.term > term || (peer.pulse.term, peer.pulse.role) == (term, Role::Bystander)
            })
        };
        if consensus.leader().is_some() {
            *candidacy = Candidacy { settled_term: Some(term), ..Candidacy::default() };
        }
        if consensus.leader().is_some_and(|leader| links.is_gone(leader) || has_left(leader)) && !consensus.is_leader()
        {
            consensus.forget_leader();
        }
        let Some(turn) = turn.filter(|_| consensus.leader().is_none()) else {
            *candidacy = Candidacy { settled_term: Some(term), ..Candidacy::default() };
            return;
        };
        let is_counting = term > *candidacy.settled_term.get_or_insert(term);
        if !consensus.may_campaign() {
            candidacy.due = None;
            return;
        }
        let wait = |first: Duration| (first * (1 << candidacy.attempts.min(10))).min(longest) + STAGGER * turn;
        let first_wait = if is_counting { wait(COUNT) } else { STAGGER * turn };
        if *candidacy.due.get_or_insert(self.now + first_wait) <= self.now {
            candidacy.due = Some(self.now + wait(RETRY));
            candidacy.attempts += 1;
            consensus.campaign();
        }
    }

    /// This node's place among the voters that it has a link to, if it is one and they are a majority.
    fn turn(&self) -> Option<u32> {
        // A sole voter needs nobody's consent, so it first makes sure that its controllers are not another cluster's.
        if self.is_sole_voter() && !self.links.dialer.has_tried_all() {
            return None;
        }
        let (voters, own) = (&self.applied.roster.voters, self.identity.directory);
        let present = voters.iter().filter(|voter| voter.directory == own || self.has_log_of(voter.directory));
        let turn = present.clone().position(|voter| voter.directory == own)?;
        (2 * present.count() > voters.len()).then_some(turn as u32)
    }

    fn has_log_of(&self, directory: DirectoryId) -> bool {
        self.links.peer_with(directory).is_some_and(|peer| peer.pulse.applied > 0)
    }
}
