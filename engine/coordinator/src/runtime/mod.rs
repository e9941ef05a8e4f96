//! Runs a state machine over one partition, for as long as this node leads it.
//!
//! The machine runs ahead of the log: it applies its records at once, so that the next request builds on them. What
//! makes that safe is that no reply, a read's included, leaves until every record before it is below the high
//! watermark. A client so sees only committed state. If a write fails or the epoch changes, the machine is dropped.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use ringmill_cluster::{Delta, Image};
use ringmill_wire::transaction::{Marker, Outcome, Producer};
use ringmill_wire::{LeaderEpoch, Offset, ProducerId};

use crate::{Context, Ending, Now, Record, RecordError, ReplyTo, StateMachine, TransactionStep};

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

/// What is stored all or none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Batch {
    /// Records, which belong to the transaction of the producer if there is one.
    Records(Option<Producer>, Vec<Record>),
    /// The end of a transaction.
    Marker(Marker),
}

#[cfg(test)]
impl Batch {
    pub(crate) fn into_records(self) -> Vec<Record> {
        match self {
            Self::Records(_, records) => records,
            Self::Marker(_) => Vec::new(),
        }
    }
}

/// Batches to append, in order.
#[derive(Debug, PartialEq, Eq)]
pub struct Write {
    /// To be given back to [`Runtime::handle_written`].
    pub id: WriteId,
    /// The batches.
    pub batches: Vec<Batch>,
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
    unwritten: Vec<Batch>,
    last_batch_bytes: usize,
    /// The producers with a batch that is not in the log yet, each with the count of records as of its last.
    writing_producers: BTreeMap<ProducerId, u64>,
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
            writing_producers: BTreeMap::new(),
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

    /// The epoch in which the machine takes requests, or what they would be told.
    pub fn serving_epoch(&self) -> Result<LeaderEpoch, Ending> {
        let term = self.term.as_ref().ok_or(self.absence)?;
        if term.phase == Phase::Serving { Ok(term.epoch) } else { Err(Ending::Loading) }
    }

    /// The machine, while it takes requests. It may be ahead of what is committed, so no client is answered from this.
    pub fn machine(&self) -> Option<&M> {
        self.term.as_ref().filter(|term| term.phase == Phase::Serving).map(|term| &term.machine)
    }

    /// Whether requests would be told [`Ending::Loading`].
    pub fn is_loading(&self) -> bool {
        self.term.as_ref().is_some_and(|term| term.phase != Phase::Serving)
    }

    /// Takes in the next stored record, with its producer if it is part of a transaction.
    pub fn replay(
        &mut self,
        producer: Option<ProducerId>,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<(), RecordError> {
        let machine = &mut self.replaying().machine;
        match producer {
            Some(producer) => machine.replay_in_transaction(producer, key, value),
            None => machine.replay(key, value),
        }
    }

    /// Takes in the next stored marker.
    pub fn replay_marker(&mut self, producer: ProducerId, outcome: Outcome) {
        self.replaying().machine.replay_marker(producer, outcome);
    }

    /// The log has been replayed to `log_end`. Serving starts when the high watermark is known to have reached that.
    pub fn handle_replayed(&mut self, log_end: Offset) {
        self.replaying().phase = Phase::AwaitingCommit(log_end);
    }

    fn replaying(&mut self) -> &mut Term<M> {
        self.term.as_mut().filter(|term| term.phase == Phase::Replaying).expect("a log is being replayed")
    }

    /// Everything below `high_watermark` is committed.
    pub fn handle_high_watermark(&mut self, around: Surroundings<'_>, high_watermark: Offset) {
        let Some(term) = &mut self.term else { return };
        term.high_watermark = term.high_watermark.max(high_watermark);
        if matches!(term.phase, Phase::AwaitingCommit(end) if end <= term.high_watermark) {
            term.phase = Phase::Serving;
            self.run(around, None, M::handle_loaded);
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
                let (step, is_glance) = (M::transaction_step(&request), M::is_glance(&request));
                self.run(around, step, |machine, context| machine.handle_request(context, reply_to, request));
                if is_glance {
                    self.release_early(reply_to);
                }
            }
            Some(_) => self.answers.push((reply_to, Err(Ending::Loading))),
            None => self.answers.push((reply_to, Err(self.absence))),
        }
        reply_to
    }

    /// The metadata has changed. A machine that is still loading learns of that when it has loaded.
    pub fn handle_metadata(&mut self, around: Surroundings<'_>, delta: &Delta) {
        self.run(around, None, |machine, context| machine.handle_metadata(context, delta));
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
            self.run(around, None, M::handle_timers);
        }
    }

    /// Whether [`Runtime::take_write`] has one.
    pub fn has_write(&self) -> bool {
        self.term.as_ref().is_some_and(|term| !term.unwritten.is_empty())
    }

    /// Whether the machine is ahead of the log on this producer's transactions.
    pub fn is_writing_for(&self, producer: ProducerId) -> bool {
        self.term.as_ref().is_some_and(|term| term.writing_producers.contains_key(&producer))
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
            term.writing_producers.retain(|_, records| *records > id.records);
            self.release();
        }
    }

    /// The answers that may leave.
    pub fn take_answers(&mut self) -> Vec<Answer<M::Response>> {
        std::mem::take(&mut self.answers)
    }

    fn run(
        &mut self,
        around: Surroundings<'_>,
        step: Option<TransactionStep>,
        event: impl FnOnce(&mut M, &mut Context<'_, M::Response>),
    ) {
        let Some(term) = self.term.as_mut().filter(|term| term.phase == Phase::Serving) else { return };
        let Surroundings { now, image, random, max_write_bytes } = around;
        let mut context = Context { now, image, random, max_write_bytes, records: Vec::new(), replies: Vec::new() };
        event(&mut term.machine, &mut context);

        match step {
            None => term.add_records(None, context.records, max_write_bytes),
            Some(TransactionStep::Write(producer)) => {
                term.add_records(Some(producer), context.records, max_write_bytes)
            }
            Some(TransactionStep::End(marker)) => {
                assert!(context.records.is_empty(), "a marker's event makes no records");
                term.add_marker(marker);
            }
        }
        let (after, deadline) = (term.records_made, now.monotonic + self.commit_timeout);
        let hold = |(reply_to, response)| Held { after, deadline, reply_to, response };
        term.held.extend(context.replies.into_iter().map(hold));
        self.release();
    }

    fn release_early(&mut self, reply_to: ReplyTo) {
        let Some(term) = &mut self.term else { return };
        let place = term.held.iter().rposition(|held| held.reply_to == reply_to);
        if let Some(held) = place.and_then(|place| term.held.remove(place)) {
            term.unanswered.remove(&reply_to);
            self.answers.push((reply_to, Ok(held.response)));
        }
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
    fn add_records(&mut self, producer: Option<Producer>, records: Vec<Record>, max_bytes: usize) {
        let size = |record: &Record| {
            record.key.len()
                + record.value.as_ref().map_or(0, |value| value.len())
                + Context::<()>::RECORD_OVERHEAD_BYTES
        };
        self.records_made += records.len() as u64;
        if let Some(producer) = producer.filter(|_| !records.is_empty()) {
            self.writing_producers.insert(producer.id, self.records_made);
        }
        let mut needed = Some(records.iter().map(size).sum());
        for record in records {
            let needed = needed.take().unwrap_or(size(&record));
            match self.unwritten.last_mut() {
                Some(Batch::Records(owner, batch))
                    if *owner == producer && self.last_batch_bytes + needed <= max_bytes =>
                {
                    self.last_batch_bytes += size(&record);
                    batch.push(record);
                }
                _ => {
                    self.last_batch_bytes = size(&record);
                    self.unwritten.push(Batch::Records(producer, vec![record]));
                }
            }
        }
    }

    fn add_marker(&mut self, marker: Marker) {
        self.records_made += 1;
        self.writing_producers.insert(marker.producer.id, self.records_made);
        self.unwritten.push(Batch::Marker(marker));
    }
}
