//! Decides how a transaction ends: at its producer's word, at a successor's, or at its timeout.

use ringmill_wire::transaction::{Outcome, Producer, Protocol};
use ringmill_wire::{ErrorCode, ProducerId};

use super::request::Obstacle;
use super::transaction::{LAST_EPOCH, State, Transaction};
use super::{Context, Name, Transactions};

/// How a transaction is to end.
#[derive(Clone, Copy)]
pub(super) struct Ending {
    pub(super) outcome: Outcome,
    pub(super) protocol: Protocol,
    /// The producer's next id, should this end use up its epochs.
    pub(super) spare_id: Option<ProducerId>,
}

/// What an EndTxn turns out to be.
enum Verdict {
    New,
    Repeat,
}

impl Transactions {
    /// Returns who the producer is from now on.
    pub(super) fn end(
        &mut self,
        context: &mut Context<'_>,
        id: &Name,
        producer: Producer,
        ending: Ending,
    ) -> Result<Producer, Obstacle> {
        if id.is_empty() {
            return Err(ErrorCode::InvalidRequest.into());
        }
        let transaction = self.table.get(id).ok_or(ErrorCode::InvalidProducerIdMapping)?;
        let verdict = match ending.protocol {
            Protocol::Explicit => judge_explicit(transaction, producer, ending.outcome)?,
            Protocol::Implicit => judge_implicit(transaction, producer, ending.outcome)?,
        };
        let needs_id = ending.protocol == Protocol::Implicit && transaction.producer.epoch >= LAST_EPOCH;
        match verdict {
            Verdict::Repeat => Ok(transaction.producer),
            Verdict::New if needs_id && ending.spare_id.is_none() => Err(Obstacle::NeedsProducerId),
            Verdict::New => {
                Ok(self.decide(context, id, Ending { spare_id: ending.spare_id.filter(|_| needs_id), ..ending }))
            }
        }
    }

    /// Aborts every open transaction as if it had timed out, and returns how many there were.
    pub fn abort_open_transactions(&mut self, context: &mut Context<'_>) -> usize {
        let open = self.table.iter().filter(|(_, transaction)| transaction.state == State::Ongoing);
        let ids: Vec<_> = open.map(|(id, _)| id.clone()).collect();
        ids.iter().for_each(|id| self.fence(context, id));
        ids.len()
    }

    /// Aborts an open transaction in a higher epoch, whichever protocol its producer speaks.
    pub(super) fn fence(&mut self, context: &mut Context<'_>, id: &Name) {
        self.decide(context, id, Ending { outcome: Outcome::Abort, protocol: Protocol::Implicit, spare_id: None });
    }

    fn decide(&mut self, context: &mut Context<'_>, id: &Name, ending: Ending) -> Producer {
        let mut transaction = self.table.get(id).expect("only a known id's transaction ends").clone();
        if transaction.state != State::Ongoing {
            transaction.started_ms = context.now.unix_ms;
        }
        if ending.protocol == Protocol::Implicit {
            let epoch = transaction.producer.epoch;
            transaction.last_epoch = Some(epoch.min(LAST_EPOCH));
            transaction.producer.epoch = epoch.saturating_add(1);
        }
        let (state, protocol, next_id) = (State::Prepared(ending.outcome), ending.protocol, ending.spare_id);
        let transaction = Transaction { state, protocol, next_id, ..transaction };
        let next_producer = transaction.next_producer();
        self.write(context, id, transaction);
        self.start_markers(context, id);
        next_producer
    }
}

/// The epoch stays, so a repeat is known only by there being nothing open.
fn judge_explicit(transaction: &Transaction, producer: Producer, outcome: Outcome) -> Result<Verdict, ErrorCode> {
    match transaction.state {
        _ if transaction.producer.id != producer.id => Err(ErrorCode::InvalidProducerIdMapping),
        _ if transaction.producer != producer => Err(ErrorCode::ProducerFenced),
        State::Ongoing => Ok(Verdict::New),
        State::Prepared(_) => Err(ErrorCode::ConcurrentTransactions),
        State::Complete(ended) if ended == outcome => Ok(Verdict::Repeat),
        State::Complete(_) | State::Empty => Err(ErrorCode::InvalidTxnState),
    }
}

/// A repeat carries the epoch before the current one, if the last end raised that. If it did not, the current epoch is
/// a successor's. A producer may abort with nothing open, as it cannot know whether a write that failed has opened a
/// transaction.
fn judge_implicit(transaction: &Transaction, producer: Producer, outcome: Outcome) -> Result<Verdict, ErrorCode> {
    let current = transaction.producer;
    let is_same_id = current.id == producer.id;
    let was_raised = transaction.protocol == Protocol::Implicit && producer.epoch.checked_add(1) == Some(current.epoch);
    let is_repeat = transaction.has_just_replaced(producer) || (is_same_id && was_raised);
    match transaction.state {
        State::Prepared(_) => Err(ErrorCode::ConcurrentTransactions),
        _ if !is_same_id && !is_repeat => Err(ErrorCode::InvalidProducerIdMapping),
        State::Complete(ended) if is_repeat && ended != outcome => Err(ErrorCode::InvalidTxnState),
        // A fence has taken the epoch that no client may have. Another abort gives the producer a new id.
        State::Complete(Outcome::Abort) if is_repeat && current.epoch > LAST_EPOCH => Ok(Verdict::New),
        State::Complete(_) if is_repeat => Ok(Verdict::Repeat),
        _ if current != producer => Err(ErrorCode::ProducerFenced),
        State::Ongoing => Ok(Verdict::New),
        State::Empty | State::Complete(_) if outcome == Outcome::Abort => Ok(Verdict::New),
        State::Empty | State::Complete(_) => Err(ErrorCode::InvalidTxnState),
    }
}
