//! One run of a program that uses a transactional id. It stalls, gives up and dies at awkward moments.
//!
//! Under the explicit protocol no broker can tell a late request from one of the next transaction. So the producer
//! takes a new epoch whenever such a request may be on its way, and is then owed all that the other protocol promises.

mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use ringmill_net::client::ClientError;
use ringmill_rt::Instant;
use ringmill_wire::transaction::{Outcome, Producer, Protocol};
use ringmill_wire::{BrokerId, ErrorCode, LeaderEpoch, PartitionId};

use super::{new_client, rest};
use crate::campaign::history::{Disturbance, Holder, NEVER, Refusal, Tick, Transaction};
use crate::campaign::moments::{Moment, State};
use crate::campaign::run::Run;
use crate::harness::{Client, ClusterClient, Target, Transactional, is_retriable, millis};

pub(super) struct Transactor {
    run: Rc<Run>,
    client: ClusterClient,
    id: u64,
    instance: Tick,
    sender: Transactional,
    /// The next in each partition, in this epoch.
    sequences: BTreeMap<PartitionId, i32>,
    /// Whether a request of this epoch may still arrive and take effect.
    has_stray: bool,
    open: Option<Open>,
}

struct Open {
    begun: Tick,
    since: Instant,
    coordinator_epoch: LeaderEpoch,
    partitions: BTreeSet<PartitionId>,
}

/// Why a transaction cannot be committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Setback {
    /// The producer has stopped trying, or its offsets are not wanted.
    GaveUp,
    /// A broker says that its epoch is over.
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Committed,
    /// The producer can begin another.
    Aborted,
    /// The producer is fenced or dead. Its transaction may be open, or may even have committed.
    Over,
}

/// The coordinator's last word on a request.
struct Answer<T> {
    result: Result<T, ErrorCode>,
    asked: Tick,
    is_retry: bool,
    /// Whether an earlier copy went unanswered.
    has_stray: bool,
}

pub fn transactional_id(number: u64) -> String {
    format!("producer-{number}")
}

impl Transactor {
    /// Takes the id from whoever has it.
    pub(super) async fn start(run: &Rc<Run>, id: u64) -> Self {
        let (world, instance) = (&run.world, run.tick());
        let timeout = run.plan.session_timeout * world.choose(&[1, 2, 4, 4]);
        let sender = Transactional::new(&transactional_id(id), world.choose(&run.plan.transaction_protocols), timeout);
        let (client, sequences) = (new_client(run), BTreeMap::new());
        let mut new = Self { run: run.clone(), client, id, instance, sender, sequences, has_stray: false, open: None };
        let disturbance = new.disturb(instance);
        let answer = new.ask("its first epoch", Transactional::init).await;
        if !answer.has_stray {
            run.transactions.borrow_mut().disturbances[disturbance].settled = run.tick();
        }
        new.take_epoch(answer.result.unwrap_or_else(|code| panic!("a new producer was refused with {code:?}")));
        new
    }

    pub(super) fn is_explicit(&self) -> bool {
        self.sender.protocol == Protocol::Explicit
    }

    pub(super) fn begin(&mut self) {
        let (run, begun) = (&self.run, self.run.tick());
        let transaction = Transaction { holder: self.holder(), commit_asked: None, is_commit_acknowledged: false };
        tracing::info!("transaction {begun} begins for {:?}, {:?}", transaction.holder, self.sender.protocol);
        run.transactions.borrow_mut().transactions.insert(begun, transaction);
        let coordinator_epoch = run.leader_epoch_of(run.transactions_log());
        self.open = Some(Open { begun, since: run.world.rt.now(), coordinator_epoch, partitions: BTreeSet::new() });
    }

    /// Mostly commits, if all the transaction's `work` has succeeded.
    pub(super) async fn finish(&mut self, work: Result<(), Setback>) -> Ending {
        if self.run.misbehaves(12) {
            self.note(State::TransactionAbandoned);
            return Ending::Over;
        }
        let outcome = if work.is_ok() && !self.run.misbehaves(5) { Outcome::Commit } else { Outcome::Abort };
        // Asking for a new epoch is another way to abort, and under the explicit protocol the only one after a refusal.
        let cannot_end = self.is_explicit() && work == Err(Setback::Refused);
        let skips_end = outcome == Outcome::Abort && (cannot_end || self.run.world.one_in(5));
        let has_ended = !skips_end && self.end(outcome).await.is_ok();
        self.open = None;
        let is_ready = (has_ended && !self.has_stray) || self.raise_epoch().await.is_ok();
        match (is_ready, has_ended, outcome) {
            (false, ..) => Ending::Over,
            (true, true, Outcome::Commit) => Ending::Committed,
            (true, ..) => Ending::Aborted,
        }
    }

    async fn end(&mut self, outcome: Outcome) -> Result<(), Setback> {
        let (run, begun) = (self.run.clone(), self.open().begun);
        let partitions: Vec<_> = self.open().partitions.iter().copied().collect();
        let (log, partition) = (run.transactions_log(), run.world.choose(&partitions));
        self.announce(State::TransactionEnding, log, partition).await;
        let update = |change: &dyn Fn(&mut Transaction)| {
            change(run.transactions.borrow_mut().transactions.get_mut(&begun).unwrap());
        };
        update(&|transaction| transaction.commit_asked = (outcome == Outcome::Commit).then(|| run.tick()));
        let answer = self.ask(&format!("{outcome:?}"), async |sender, client| sender.end(client, outcome).await).await;
        self.has_stray |= answer.has_stray;
        let next = self.conclude(answer)?;
        update(&|transaction| transaction.is_commit_acknowledged = outcome == Outcome::Commit);
        if outcome == Outcome::Commit && run.leader_epoch_of(log) != self.open().coordinator_epoch {
            self.note(State::CommittedAcrossFailover);
        }
        self.note(match (outcome, self.sender.protocol) {
            (Outcome::Commit, Protocol::Explicit) => State::CommittedExplicitly,
            (Outcome::Commit, Protocol::Implicit) => State::CommittedImplicitly,
            (Outcome::Abort, _) => State::Aborted,
        });
        if !self.is_explicit() {
            self.take_epoch(next);
        }
        self.announce(State::TransactionDecided, log, partition).await;
        Ok(())
    }

    async fn raise_epoch(&mut self) -> Result<(), Setback> {
        let answer = self.ask("a new epoch", Transactional::init).await;
        let next = self.conclude(answer)?;
        self.take_epoch(next);
        self.note(State::EpochRaised);
        Ok(())
    }

    fn take_epoch(&mut self, next: Producer) {
        let last = std::mem::replace(&mut self.sender.producer, next);
        assert!(next.id != last.id || next.epoch > last.epoch, "{next:?} was given out after {last:?}");
        (self.sequences, self.has_stray) = (BTreeMap::new(), false);
        self.run.transactions.borrow_mut().grants.push((self.holder(), self.run.tick()));
    }

    /// Repeats a request to the coordinator until it succeeds or fails for good.
    async fn ask<T: std::fmt::Debug>(
        &mut self,
        what: &str,
        request: impl AsyncFn(&Transactional, &mut Client) -> Result<T, ClientError>,
    ) -> Answer<T> {
        let (run, id) = (self.run.clone(), self.sender.id.clone());
        let (target, asked) = (Target::TransactionCoordinator(&id), run.tick());
        let (mut is_retry, mut has_stray) = (false, false);
        // The broker that it asks next may name a coordinator that has been deposed.
        if run.misbehaves(10) {
            self.client.forget(target);
        }
        loop {
            if let Some(node) = self.client.try_find(target).await {
                let answer = self.client.try_at(node, async |client| request(&self.sender, client).await).await;
                tracing::info!("{:?} asked node {node} for {what}: {answer:?}", self.holder());
                match answer {
                    Some(Err(code)) if is_retriable(code) => {}
                    Some(result) => return Answer { result, asked, is_retry, has_stray },
                    None => has_stray = true,
                }
                is_retry = true;
                self.client.forget(target);
            }
            self.back_off(run.transactions_log()).await;
        }
    }

    /// For a request that no fenced producer may succeed with.
    fn conclude<T>(&self, answer: Answer<T>) -> Result<T, Setback> {
        let value = answer.result.map_err(|code| self.handle_refusal(code, answer.is_retry))?;
        self.succeed(answer.asked);
        Ok(value)
    }

    fn succeed(&self, asked: Tick) {
        self.run.transactions.borrow_mut().successes.push((self.holder(), asked));
    }

    fn handle_refusal(&self, code: ErrorCode, is_retry: bool) -> Setback {
        use ErrorCode::*;
        let (run, holder, at) = (&self.run, self.holder(), self.run.tick());
        let is_known = matches!(code, ProducerFenced | InvalidProducerEpoch | InvalidTxnState | TransactionAbortable);
        let is_forgotten = code == InvalidProducerIdMapping && !run.is_lossless();
        assert!(is_known || is_forgotten, "{holder:?} was refused with {code:?}, from which no client recovers");

        // A coordinator counts in whole milliseconds, on the wall clock.
        let is_old = |open: &Open| run.world.rt.now() - open.since + millis(2) >= self.sender.timeout;
        let may_have_timed_out = self.open.as_ref().is_some_and(|open| is_old(open) || run.has_clock_jumped.get());
        let transaction = self.open.as_ref().map(|open| open.begun);
        let history = &mut *run.transactions.borrow_mut();
        history.refusals.push(Refusal { holder, transaction, code, at, is_retry, may_have_timed_out });
        if history.is_fenced(holder, at) {
            self.note(State::Fenced);
        } else if may_have_timed_out && !history.is_disturbed(holder, at) {
            self.note(State::TimedOut);
        }
        Setback::Refused
    }

    /// Records a request that may yet cost the id's holder its epoch, and returns its place in the history.
    fn disturb(&self, asked: Tick) -> usize {
        let disturbances = &mut self.run.transactions.borrow_mut().disturbances;
        disturbances.push(Disturbance { id: self.id, instance: self.instance, asked, settled: NEVER });
        disturbances.len() - 1
    }

    /// Leaves the transaction open for a moment, or at times for longer than it or a group's session may last.
    pub(super) async fn dawdle(&self) {
        let (run, plan) = (&self.run, &self.run.plan);
        let longest = match () {
            _ if run.misbehaves(16) => self.sender.timeout.min(plan.member_timeout()) * 2,
            _ if run.misbehaves(3) => plan.pace,
            _ => return,
        };
        run.world.sleep(run.world.pick_time(longest)).await;
    }

    async fn back_off(&self, partition: PartitionId) {
        rest(&self.run, partition, self.run.plan.session_timeout / self.run.world.choose(&[2, 2, 20])).await;
    }

    /// Gives the faults a turn at the leaders of two partitions.
    async fn announce(&self, state: State, at: PartitionId, peer: PartitionId) {
        if let Some(node) = self.run.leader_of(at) {
            self.run.moments.push(Moment { state, node, peer: self.run.leader_of(peer), partition: Some(at) });
            self.run.world.sleep(Duration::from_micros(1)).await;
        }
    }

    fn note(&self, state: State) {
        self.run.moments.note(state, BrokerId::NONE);
    }

    fn holder(&self) -> Holder {
        Holder { id: self.id, instance: self.instance, producer: self.sender.producer }
    }

    fn open(&self) -> &Open {
        self.open.as_ref().expect("a transaction has begun")
    }
}
