//! A follower's decisions: what to do to its log for each answer of its leader.

use ringmill_wire::{LeaderEpoch, Offset};

use super::{Answer, History, Reply, Watermarks};

/// What a follower does next. After all but the first two, it fetches again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Nothing.
    Wait,
    /// Tell the leader its position.
    Report,
    /// Append the answer's records.
    Append,
    /// Drop the records from this offset on.
    Truncate(Offset),
    /// Drop every record, and go on from this offset.
    Restart(Offset),
}

/// A replica that follows, for one leader epoch.
#[derive(Clone, Debug)]
pub struct Follower {
    epoch: LeaderEpoch,
    /// The latest that the leader sent while it took this log for a prefix of its own.
    marks: Watermarks,
    high_watermark: Offset,
    awaits_answer: bool,
}

impl Follower {
    /// Begins to follow. The log is left as it is until the leader has compared it with its own.
    pub fn new(epoch: LeaderEpoch, high_watermark: Offset, clean_limit: Offset) -> Self {
        Self { epoch, marks: Watermarks { clean_limit, ..Watermarks::default() }, high_watermark, awaits_answer: false }
    }

    /// Whether the position that is now sent fetches. One fetch waits at a time.
    pub fn take_fetch(&mut self) -> bool {
        !std::mem::replace(&mut self.awaits_answer, true)
    }

    /// Whether a fetch is waiting.
    pub fn awaits_answer(&self) -> bool {
        self.awaits_answer
    }

    /// The link is new, and any fetch was lost with the old one.
    pub fn handle_reconnect(&mut self) {
        self.awaits_answer = false;
    }

    /// Decides on an answer.
    pub fn handle_answer(&mut self, answer: &Answer, log: &impl History) -> Step {
        if answer.leader_epoch != self.epoch || (answer.reply != Reply::Marks && !self.awaits_answer) {
            return Step::Wait;
        }
        let marks = answer.marks;
        self.awaits_answer &= answer.reply == Reply::Marks;
        // It may hold values whose tombstones have come and gone since.
        let is_outrun = log.start() < log.end() && (self.marks.clean_limit.max(log.end())) < marks.clean_limit;
        match answer.reply {
            Reply::Diverged(epoch, end) => {
                let own_end = log.end_of_epoch(epoch).map_or(log.end(), |(_, end)| end);
                let cut = end.min(own_end);
                let keeps_any = cut > marks.start.max(log.start());
                if keeps_any { Step::Truncate(cut) } else { Step::Restart(cut.max(marks.start)) }
            }
            Reply::Restart => Step::Restart(marks.start),
            Reply::Records(_) if is_outrun => Step::Restart(marks.start),
            Reply::Marks if is_outrun => Step::Wait,
            Reply::Records(_) => {
                self.adopt(marks, log);
                Step::Append
            }
            Reply::Marks => {
                let is_awaited = (marks.probe, marks.syncs_first) != (self.marks.probe, self.marks.syncs_first);
                self.adopt(marks, log);
                if is_awaited { Step::Report } else { Step::Wait }
            }
        }
    }

    fn adopt(&mut self, marks: Watermarks, log: &impl History) {
        self.marks = marks;
        self.handle_log_change(log);
    }

    /// A step is done.
    pub fn handle_log_change(&mut self, log: &impl History) {
        self.high_watermark = self.high_watermark.max(self.marks.high_watermark).clamp(log.start(), log.end());
    }

    /// The log was cut or started again, so what was known of its lost part no longer holds.
    pub fn handle_cut(&mut self, log: &impl History) {
        self.marks.high_watermark = Offset::NONE;
        self.marks.clean_limit = self.marks.clean_limit.min(log.end());
        self.handle_log_change(log);
    }

    /// The epoch in which it follows.
    pub fn epoch(&self) -> LeaderEpoch {
        self.epoch
    }

    /// The end of what it holds and knows to be committed.
    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    /// Where its log should start.
    pub fn wanted_start(&self) -> Offset {
        self.marks.start.min(self.high_watermark)
    }

    /// See [`Watermarks::clean_limit`].
    pub fn clean_limit(&self) -> Offset {
        self.marks.clean_limit
    }

    /// The clean limit, if this replica has every marker that the leader still holds for the records below it.
    pub fn clean_limit_once_caught_up(&self) -> Option<Offset> {
        let Watermarks { clean_limit, high_watermark, .. } = self.marks;
        (clean_limit..=self.high_watermark).contains(&high_watermark).then_some(clean_limit)
    }

    /// Whether the leader counts only what is synced.
    pub fn syncs_first(&self) -> bool {
        self.marks.syncs_first
    }

    /// The probe to echo.
    pub fn probe(&self) -> u64 {
        self.marks.probe
    }
}
