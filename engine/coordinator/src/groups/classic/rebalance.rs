//! The first half of a rebalance: gathering the members of the next generation.

use std::time::Duration;

use ringmill_wire::ErrorCode;

use super::group::{InitialDelay, State};
use super::record::StoredGroup;
use super::{ClassicTimer, Event};

/// The least wait before looking again at a group in which no one has rejoined, whatever timeout its members chose.
const MIN_JOIN_RETRY: Duration = Duration::from_secs(1);

impl Event<'_, '_> {
    /// The members have changed: starts a rebalance, or ends the wait of the one under way if no one is missing.
    pub(super) fn rebalance(&mut self) {
        match self.group.state {
            State::Empty if self.group.members.is_empty() => {}
            State::Empty | State::CompletingRebalance | State::Stable => self.prepare_rebalance(),
            State::PreparingRebalance(None) if self.all_have_joined() => self.complete_join(),
            State::PreparingRebalance(_) => {}
        }
    }

    pub(super) fn prepare_rebalance(&mut self) {
        self.answer_waiting_syncs(Err(ErrorCode::RebalanceInProgress));
        self.group.unsynced.clear();
        self.cancel_timer(ClassicTimer::Sync);

        let timeout = self.group.members.rebalance_timeout();
        if self.group.is_empty() {
            let delay = self.config.classic_initial_rebalance_delay;
            let remaining = timeout.saturating_sub(delay);
            self.group.state = State::PreparingRebalance(Some(InitialDelay { remaining, has_grown: false }));
            return self.set_timer(ClassicTimer::Join, delay);
        }
        self.group.state = State::PreparingRebalance(None);
        if self.all_have_joined() { self.complete_join() } else { self.set_timer(ClassicTimer::Join, timeout) }
    }

    fn all_have_joined(&self) -> bool {
        self.group.members.waiting_joins() == self.group.members.len() && self.group.pending.is_empty()
    }

    pub(super) fn handle_join_timeout(&mut self) {
        match &mut self.group.state {
            State::PreparingRebalance(Some(delay)) if delay.has_grown && !delay.remaining.is_zero() => {
                let extension = self.config.classic_initial_rebalance_delay.min(delay.remaining);
                *delay = InitialDelay { remaining: delay.remaining - extension, has_grown: false };
                self.set_timer(ClassicTimer::Join, extension);
            }
            State::PreparingRebalance(_) => self.complete_join(),
            State::Empty | State::CompletingRebalance | State::Stable => {}
        }
    }

    /// Starts the next generation, without the dynamic members that have not rejoined. A static one keeps its place
    /// until its session ends.
    fn complete_join(&mut self) {
        self.cancel_timer(ClassicTimer::Join);
        for id in self.group.members.ids(|member| member.waiting_join.is_none() && member.profile.instance_id.is_none())
        {
            self.remove_member(&id);
        }
        // Clients take a negative generation for none.
        let generation = self.group.generation.checked_add(1).unwrap_or(1);
        if self.group.members.is_empty() {
            let unix_ms = self.context.now.unix_ms;
            return self.write(StoredGroup { generation, protocol: None, ..self.group.to_stored(unix_ms) });
        }

        let timeout = self.group.members.rebalance_timeout();
        let joined = self.group.members.ids(|member| member.waiting_join.is_some());
        let Some(leader) = joined.iter().find(|id| self.group.is_leader(id)).or(joined.first()) else {
            return self.set_timer(ClassicTimer::Join, timeout.max(MIN_JOIN_RETRY));
        };
        self.group.leader = Some(leader.clone());
        self.group.generation = generation;
        self.group.protocol = Some(self.group.elect_protocol().expect("a member joins only with a common protocol"));
        self.group.state = State::CompletingRebalance;
        self.group.read_subscriptions();
        tracing::info!(group = %self.group.id, generation, members = self.group.members.len(), "began a generation");

        for id in self.group.members.ids(|_| true) {
            if let Some(waiting) = self.group.members.finish_join(&id) {
                self.answer_join(waiting, self.group.join_response(&id));
            }
            self.extend_session(&id);
            self.group.unsynced.insert(id);
        }
        self.set_timer(ClassicTimer::Sync, timeout);
    }
}
