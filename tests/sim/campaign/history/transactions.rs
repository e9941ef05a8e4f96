//! What transactional producers asked and were told, held against what readers saw of their transactions.

use std::collections::BTreeMap;
use std::fmt;

use ringmill_wire::ErrorCode;
use ringmill_wire::transaction::Producer;

use super::{Finding, NEVER, Tick, flag};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Committed,
    Aborted,
    /// Its producer asked for a commit and was never told of one, and nobody has seen any of it since.
    Unknown,
}

/// Of every transaction, by the tick at which it began.
#[derive(Debug, Default)]
pub struct Fates(BTreeMap<Tick, Fate>);

impl Fates {
    /// What is written outside any transaction counts at once.
    pub fn of(&self, transaction: Option<Tick>) -> Fate {
        transaction.map_or(Fate::Committed, |begun| self.0[&begun])
    }
}

/// One run of a program that uses a transactional id, at one of its epochs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder {
    /// The number of the transactional id.
    pub id: u64,
    /// When the run began.
    pub instance: Tick,
    pub producer: Producer,
}

#[derive(Clone, Debug, Default)]
pub struct TransactionHistory {
    /// By the tick at which each began.
    pub transactions: BTreeMap<Tick, Transaction>,
    /// Each epoch that InitProducerId or EndTxn gave out, and when the answer came.
    pub grants: Vec<(Holder, Tick)>,
    /// Each write, end and request for a next epoch that succeeded, and when it was first sent.
    pub successes: Vec<(Holder, Tick)>,
    pub refusals: Vec<Refusal>,
    pub disturbances: Vec<Disturbance>,
}

#[derive(Clone, Debug)]
pub struct Transaction {
    pub holder: Holder,
    /// A producer asks only once all its writes are acknowledged, and never asks for an abort afterwards.
    pub commit_asked: Option<Tick>,
    pub is_commit_acknowledged: bool,
}

/// An error that tells a producer that its epoch is over, and that its transaction has not committed.
#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    pub holder: Holder,
    pub transaction: Option<Tick>,
    pub code: ErrorCode,
    pub at: Tick,
    /// Whether an earlier copy of the request may have been served.
    pub is_retry: bool,
    pub may_have_timed_out: bool,
}

/// A request that can cost a producer its epoch: an instance's first InitProducerId, or a stray request that begins a
/// transaction for nobody.
#[derive(Clone, Copy, Debug)]
pub struct Disturbance {
    pub id: u64,
    pub instance: Tick,
    pub asked: Tick,
    /// [`NEVER`] if a copy of it may still be on its way.
    pub settled: Tick,
}

/// A record or an offset of a transaction, as a reader that wants only committed ones was shown it or spared it.
#[derive(Clone, Copy, Debug)]
pub struct Sighting<'a> {
    pub transaction: Tick,
    pub fate: Fate,
    pub at: Tick,
    /// The partition or the group, and the offset.
    pub place: (&'a str, i64),
}

impl fmt::Display for Sighting<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { transaction, fate, at, place: (name, offset) } = self;
        write!(out, "transaction {transaction} showed as {fate:?} at {offset} of {name}, at tick {at}")
    }
}

impl TransactionHistory {
    pub fn check<'a>(&self, sightings: impl IntoIterator<Item = Sighting<'a>>) -> Finding<Fates> {
        self.check_fencing()?;
        let mut seen = BTreeMap::new();
        for sighting in sightings {
            self.check_sighting(&sighting)?;
            let first = seen.entry(sighting.transaction).or_insert(sighting);
            flag!(TornTransaction if first.fate != sighting.fate, "{first}, and {sighting}");
        }
        for refusal in &self.refusals {
            let has_cause = refusal.may_have_timed_out || self.is_disturbed(refusal.holder, refusal.at);
            flag!(GroundlessRefusal if !has_cause, "{refusal:?}");
        }
        let fate = |(begun, transaction): (&Tick, &Transaction)| match transaction {
            Transaction { commit_asked: None, .. } => (*begun, Fate::Aborted),
            Transaction { is_commit_acknowledged: true, .. } => (*begun, Fate::Committed),
            _ => (*begun, seen.get(begun).map_or(Fate::Unknown, |sighting| sighting.fate)),
        };
        Ok(Fates(self.transactions.iter().map(fate).collect()))
    }

    fn check_sighting(&self, sighting: &Sighting<'_>) -> Finding {
        let transaction = &self.transactions[&sighting.transaction];
        if sighting.fate == Fate::Aborted {
            flag!(LostCommit if transaction.is_commit_acknowledged, "{sighting}: {transaction:?}");
            return Ok(());
        }
        let asked = transaction.commit_asked.unwrap_or(NEVER);
        flag!(AbortedRead if asked == NEVER, "{sighting}: {transaction:?}");
        flag!(OpenRead if sighting.at < asked, "{sighting}: {transaction:?}");
        flag!(FencedSuccess if self.is_fenced(transaction.holder, asked), "{sighting}: {transaction:?}");
        for refusal in self.refusals.iter().filter(|refusal| refusal.transaction == Some(sighting.transaction)) {
            // A coordinator knows only an id's latest transaction. To a retry that comes after the next, it can say no
            // more than that the producer is fenced.
            let is_excused = refusal.is_retry
                && refusal.code == ErrorCode::ProducerFenced
                && self.is_disturbed(refusal.holder, refusal.at);
            flag!(RefusedCommit if !is_excused, "{sighting} after {refusal:?}");
        }
        Ok(())
    }

    fn check_fencing(&self) -> Finding {
        let mut instances = BTreeMap::new();
        for (holder, _) in &self.grants {
            let first = *instances.entry(holder.producer).or_insert(holder.instance);
            flag!(TwoOwners if first != holder.instance, "{holder:?} has the epoch of instance {first}");
        }
        for (holder, asked) in &self.successes {
            flag!(FencedSuccess if self.is_fenced(*holder, *asked), "{holder:?} succeeded with a request of {asked}");
        }
        Ok(())
    }

    /// Whether another instance had been given a later epoch by then.
    pub fn is_fenced(&self, holder: Holder, by: Tick) -> bool {
        let mut rivals = self.grants.iter().filter(|(other, _)| other.id == holder.id);
        rivals.any(|(other, at)| other.instance != holder.instance && other.producer > holder.producer && *at < by)
    }

    /// Whether anything but a timeout and its own answered requests may have moved the holder's epoch by then.
    pub fn is_disturbed(&self, holder: Holder, by: Tick) -> bool {
        let mut overlapping = self.disturbances.iter().filter(|it| it.asked < by && it.settled > holder.instance);
        overlapping.any(|it| it.id == holder.id && (it.instance != holder.instance || it.settled == NEVER))
    }
}
