//! What a leader knows of one follower, and what it owes it.

use std::time::Duration;

use ringmill_wire::{BrokerId, LeaderEpoch, Offset};

use super::{History, Position, Watermarks};
use crate::BrokerEpoch;

/// What a follower is to be told next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owed {
    /// The batches from this offset on.
    Records(Offset),
    /// See [`Reply::Diverged`](super::Reply::Diverged).
    Diverged(LeaderEpoch, Offset),
    /// See [`Reply::Restart`](super::Reply::Restart).
    Restart,
    /// Watermarks that someone waits for it to act on.
    Marks,
    /// A high watermark or a limit, which can wait for records to travel with.
    IdleMarks,
}

#[derive(Clone, Debug)]
pub(super) struct Progress {
    pub(super) id: BrokerId,
    /// The start of the broker that `position` came from.
    pub(super) broker_epoch: BrokerEpoch,
    /// Given in this leader epoch, and found to be a prefix of the leader's log.
    pub(super) position: Option<Position>,
    /// Its unanswered fetch.
    fetch: Option<Owed>,
    told: Option<Watermarks>,
    /// Where the leader's log ended at some time, and its marks then. A follower is in sync while it reaches each such
    /// goal soon enough.
    goal: Option<(Duration, Offset, Watermarks)>,
    /// The probe that it must echo to join the ISR. What it said before it left proves nothing about it now.
    pub(super) must_echo: u64,
}

/// What the metadata says of a follower.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// It is in the ISR, may be, or is remembered for an election. So its log agrees with all that is committed.
    Vouched,
    /// Its log could hold anything.
    Outside,
}

impl Progress {
    pub(super) fn new(id: BrokerId) -> Self {
        let broker_epoch = BrokerEpoch::default();
        Self { id, broker_epoch, position: None, fetch: None, told: None, goal: None, must_echo: 0 }
    }

    /// A position that is not a prefix of the log counts for nothing.
    pub(super) fn observe(&mut self, broker_epoch: BrokerEpoch, position: Position, cure: Option<Owed>) {
        // A replica that was opened anew has forgotten what it was told.
        self.told = self.told.filter(|told| told.probe <= position.probe || !position.fetches);
        self.broker_epoch = broker_epoch;
        self.position = cure.is_none().then_some(position);
        if position.fetches || (self.fetch.is_some() && cure.is_some()) {
            self.fetch = Some(cure.unwrap_or(Owed::Records(position.end)));
        }
    }

    /// What was asked and told on an earlier link may have been lost with it.
    pub(super) fn reconnect(&mut self) {
        (self.fetch, self.told) = (None, None);
    }

    /// The end of what it holds as safely as the topic asks.
    pub(super) fn stored_end(&self, syncs_first: bool) -> Offset {
        self.position.map_or(Offset::NONE, |at| if syncs_first { at.durable.min(at.end) } else { at.end })
    }

    pub(super) fn owed(&self, marks: Watermarks, log_end: Offset) -> Option<Owed> {
        match self.fetch {
            Some(Owed::Records(from)) if from < marks.start => return Some(Owed::Restart),
            Some(Owed::Records(from)) if from >= log_end => {}
            Some(owed) => return Some(owed),
            None => {}
        }
        // A follower that has not been checked might take the high watermark for records that the leader never had.
        self.position?;
        let urgent = |marks: Watermarks| (marks.start, marks.syncs_first, marks.probe);
        match self.told {
            Some(told) if told == marks => None,
            Some(told) if urgent(told) == urgent(marks) => Some(Owed::IdleMarks),
            _ => Some(Owed::Marks),
        }
    }

    pub(super) fn answered(&mut self, owed: Owed, marks: Watermarks) {
        match owed {
            Owed::Marks | Owed::IdleMarks => self.told = Some(marks),
            Owed::Records(_) => (self.fetch, self.told) = (None, Some(marks)),
            Owed::Diverged(..) | Owed::Restart => (self.fetch, self.told, self.position) = (None, None, None),
        }
    }

    pub(super) fn forget_goal(&mut self) {
        self.goal = None;
    }

    /// Whether it is behind, and has said that it will stay so.
    pub(super) fn is_stuck(&self, log_end: Offset) -> bool {
        self.position.is_some_and(|at| at.lacks_room && at.end < log_end)
    }

    /// Whether it holds the log up to `end`, and has acted on `marks`.
    pub(super) fn has_met(&self, end: Offset, marks: Watermarks, syncs_first: bool) -> bool {
        self.stored_end(syncs_first) >= end
            && self.position.is_some_and(|at| at.probe >= marks.probe && at.start >= marks.start)
    }

    /// Whether it has missed its goal by more than `max_lag`. If it has met it, it gets the next.
    pub(super) fn lags(&mut self, now: Duration, max_lag: Duration, marks: Watermarks, log_end: Offset) -> bool {
        match self.goal {
            Some((set_at, end, then)) if !self.has_met(end, then, marks.syncs_first) => now - set_at > max_lag,
            _ => {
                self.goal = Some((now, log_end, marks));
                false
            }
        }
    }
}

/// How to mend a follower's log, unless it is a prefix of the leader's. Two logs that have a batch of one epoch at one
/// offset agree up to there.
pub(super) fn divergence(position: &Position, standing: Standing, log_end: Offset, log: &impl History) -> Option<Owed> {
    let is_empty = position.last_epoch == LeaderEpoch::NONE;
    // Where either has deleted the last batch, there is nothing to compare.
    if is_empty || position.end <= log.start() {
        let is_prefix = match standing {
            Standing::Vouched => (log.start()..=log_end).contains(&position.end),
            Standing::Outside => is_empty && position.end == log.start(),
        };
        return (!is_prefix).then_some(Owed::Restart);
    }
    let Some((epoch, end)) = log.end_of_epoch(position.last_epoch) else { return Some(Owed::Restart) };
    let end = end.min(log_end);
    (epoch < position.last_epoch || end < position.end).then_some(Owed::Diverged(epoch, end))
}
