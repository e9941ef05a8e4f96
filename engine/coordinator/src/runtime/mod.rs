//! Runs a state machine over one partition, for as long as this node leads it.
//!
//! The machine runs ahead of the log: it applies its records at once, so that the next request builds on them. What
//! makes that safe is that no reply, a read's included, leaves until every record before it is below the high
//! watermark. A client so sees only committed state. If a write fails or the epoch changes, the machine is dropped.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use ringmill_cluster::{Delta, Image};
use ringmill_wire::{LeaderEpoch, Offset};

use crate::{Context, Ending, Now, Record, RecordError, ReplyTo, StateMachine};

/// What an event may see.
pub struct Surroundings<'a> {
    /// The time.
    pub now: Now,
    /// The committed metadata.
    pub image: &'a Image,
    /// Random bits.
    pub random: &'a mut dyn FnMut() -> u128,
    /// The most that the records of one batch may come to.
    pub max_write_bytes: usize,
}

/// Records to append, in order. Each inner list is one batch.
#[derive(Debug, PartialEq, Eq)]
pub struct Write {
    /// To be given back to [`Runtime::handle_written`].
    pub id: WriteId,
    /// The batches.
    pub batches: Vec<Vec<Record>>,
}

/// Names a write, and the term in which it was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WriteId {
    term: u64,
    /// How many records the term has made, up to this write's last.
    records: u64,
}

/// A reply, or why there is none.
pub type Answer<Response> = (ReplyTo, Result<Response, Ending>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Replaying,
    /// The log was read to its end, which an earlier leader may not have committed.
    AwaitingCommit(Offset),
    Serving,
}

struct Held<Response> {
    /// How many records must be committed.
    after: u64,
    deadline: Duration,
    reply_to: ReplyTo,
    response: Response,
}

/// One spell of leadership, with one machine.
struct Term<M: StateMachine> {
    epoch: LeaderEpoch,
    machine: M,
    phase: Phase,
    high_watermark: Offset,
    unanswered: BTreeSet<ReplyTo>,
    unwritten: Vec<Vec<Record>>,
    last_batch_bytes: usize,
    /// The count of records as of each write that is in the log, and where it ends.
    uncommitted: VecDeque<(u64, Offset)>,
    records_made: u64,
    records_committed: u64,
    held: VecDeque<Held<M::Response>>,
}

/// The coordinator of one partition. After each event, take its write and its answers.
pub struct Runtime<M: StateMachine> {
    commit_timeout: Duration,
    term: Option<Term<M>>,
    terms: u64,
    /// What requests are told while there is no term.
    absence: Ending,
    requests: u64,
    answers: Vec<Answer<M::Response>>,
}

impl<M: StateMachine> Runtime<M> {
    /// A coordinator that leads nothing yet. A reply that waits `commit_timeout` for its records is given up.
    pub fn new(commit_timeout: Duration) -> Self {
        Self { commit_timeout, term: None, terms: 0, absence: Ending::NotCoordinator, requests: 0, answers: Vec::new() }
    }

    /// This node leads in `epoch`. Everything from before is dropped, and the log is to be replayed into `machine`.
    pub fn handle_gained(&mut self, epoch: LeaderEpoch, machine: M) {
        self.handle_lost(Ending::NotCoordinator);
        self.terms += 1;
        self.term = Some(Term {
            epoch,
            machine,
            phase: Phase::Replaying,
            high_watermark: Offset::NONE,
            unanswered: BTreeSet::new(),
            unwritten: Vec::new(),
            last_batch_bytes: 0,
            uncommitted: VecDeque::new(),
            records_made: 0,
            records_committed: 0,
            held: VecDeque::new(),
        });
    }

    /// This node no longer leads, or cannot write. The machine is dropped, and all who wait are told `ending`.
    pub fn handle_lost(&mut self, ending: Ending) {
        self.absence = ending;
        let unanswered = self.term.take().into_iter().flat_map(|term| term.unanswered);
        self.answers.extend(unanswered.map(|reply_to| (reply_to, Err(ending))));
    }

    /// The epoch in which this node leads, if it does.
    pub fn epoch(&self) -> Option<LeaderEpoch> {
        self.term.as_ref().map(|term| term.epoch)
    }

    /// Whether requests would be told [`Ending::Loading`].
    pub fn is_loading(&self) -> bool {
        self.term.as_ref().is_some_and(|term| term.phase != Phase::Serving)
    }

    /// Takes in the next stored record.
    pub fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), RecordError> {
        let term = self.term.as_mut().filter(|term| term.phase == Phase::Replaying).expect("a log is being replayed");
        term.machine.replay(key, value)
    }

    /// The log has been replayed to `log_end`. Serving starts when the high watermark is known to have reached that.
    pub fn handle_replayed(&mut self, log_end: Offset) {
        let term = self.term.as_mut().filter(|term| term.phase == Phase::Replaying).expect("a log is being replayed");
        term.phase = Phase::AwaitingCommit(log_end);
    }

    /// Everything below `high_watermark` is committed.
    pub fn handle_high_watermark(&mut self, around: Surroundings<'_>, high_watermark: Offset) {
        let Some(term) = &mut self.term else { return };
        term.high_watermark = term.high_watermark.max(high_watermark);
        if matches!(term.phase, Phase::AwaitingCommit(end) if end <= term.high_watermark) {
            term.phase = Phase::Serving;
            self.run(around, M::handle_loaded);
        }
        self.release();
    }

    /// Takes a request. The name that it returns comes back with exactly one answer.
    pub fn handle_request(&mut self, around: Surroundings<'_>, request: M::Request) -> ReplyTo {
        self.requests += 1;
        let reply_to = ReplyTo(self.requests);
        match &mut self.term {
            Some(term) if term.phase == Phase::Serving => {
                term.unanswered.insert(reply_to);
                self.run(around, |machine, context| machine.handle_request(context, reply_to, request));
            }
            Some(_) => self.answers.push((reply_to, Err(Ending::Loading))),
            None => self.answers.push((reply_to, Err(self.absence))),
        }
        reply_to
    }

    /// The metadata has changed. A machine that is still loading learns of that when it has loaded.
    pub fn handle_metadata(&mut self, around: Surroundings<'_>, delta: &Delta) {
        self.run(around, |machine, context| machine.handle_metadata(context, delta));
    }

    /// When [`Runtime::handle_timers`] is next due.
    pub fn next_deadline(&self) -> Option<Duration> {
        let term = self.term.as_ref().filter(|term| term.phase == Phase::Serving)?;
        term.machine.next_deadline().into_iter().chain(term.held.front().map(|held| held.deadline)).min()
    }

    /// Acts on the deadlines that have passed.
    pub fn handle_timers(&mut self, around: Surroundings<'_>) {
        let (now, Some(term)) = (around.now.monotonic, &mut self.term) else { return };
        let overdue = term.held.partition_point(|held| held.deadline <= now);
        for Held { reply_to, .. } in term.held.drain(..overdue) {
            term.unanswered.remove(&reply_to);
            self.answers.push((reply_to, Err(Ending::Unavailable)));
        }
        if term.machine.next_deadline().is_some_and(|deadline| deadline <= now) {
            self.run(around, M::handle_timers);
        }
    }

    /// Whether [`Runtime::take_write`] has one.
    pub fn has_write(&self) -> bool {
        self.term.as_ref().is_some_and(|term| !term.unwritten.is_empty())
    }

    /// The records made since the last call. Writes must reach the log in the order in which they were taken.
    pub fn take_write(&mut self) -> Option<Write> {
        let term = self.term.as_mut().filter(|term| !term.unwritten.is_empty())?;
        let id = WriteId { term: self.terms, records: term.records_made };
        Some(Write { id, batches: std::mem::take(&mut term.unwritten) })
    }

    /// A write is in the log, and ends at `end`. One from an earlier term means nothing now.
    pub fn handle_written(&mut self, id: WriteId, end: Offset) {
        if let Some(term) = self.term.as_mut().filter(|_| id.term == self.terms) {
            term.uncommitted.push_back((id.records, end));
            self.release();
        }
    }

    /// The answers that may leave.
    pub fn take_answers(&mut self) -> Vec<Answer<M::Response>> {
        std::mem::take(&mut self.answers)
    }

    fn run(&mut self, around: Surroundings<'_>, event: impl FnOnce(&mut M, &mut Context<'_, M::Response>)) {
        let Some(term) = self.term.as_mut().filter(|term| term.phase == Phase::Serving) else { return };
        let Surroundings { now, image, random, max_write_bytes } = around;
        let mut context = Context { now, image, random, max_write_bytes, records: Vec::new(), replies: Vec::new() };
        event(&mut term.machine, &mut context);

        term.add_to_batches(context.records, max_write_bytes);
        let (after, deadline) = (term.records_made, now.monotonic + self.commit_timeout);
        let hold = |(reply_to, response)| Held { after, deadline, reply_to, response };
        term.held.extend(context.replies.into_iter().map(hold));
        self.release();
    }

    fn release(&mut self) {
        let Some(term) = &mut self.term else { return };
        while let Some((records, _)) = term.uncommitted.front().filter(|(_, end)| *end <= term.high_watermark) {
            term.records_committed = *records;
            term.uncommitted.pop_front();
        }
        let safe = term.held.partition_point(|held| held.after <= term.records_committed);
        for Held { reply_to, response, .. } in term.held.drain(..safe) {
            assert!(term.unanswered.remove(&reply_to), "a request is answered once");
            self.answers.push((reply_to, Ok(response)));
        }
    }
}

impl<M: StateMachine> Term<M> {
    /// Events share a batch where they fit. One event's records are split only if they do not fit a batch alone.
    fn add_to_batches(&mut self, records: Vec<Record>, max_bytes: usize) {
        let size = |record: &Record| {
            record.key.len()
                + record.value.as_ref().map_or(0, |value| value.len())
                + Context::<()>::RECORD_OVERHEAD_BYTES
        };
        self.records_made += records.len() as u64;
        let mut needed = Some(records.iter().map(size).sum());
        for record in records {
            let needed = needed.take().unwrap_or(size(&record));
            match self.unwritten.last_mut() {
                Some(batch) if self.last_batch_bytes + needed <= max_bytes => {
                    self.last_batch_bytes += size(&record);
                    batch.push(record);
                }
                _ => {
                    self.last_batch_bytes = size(&record);
                    self.unwritten.push(vec![record]);
                }
            }
        }
    }
}
