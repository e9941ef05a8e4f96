//! Adds partitions to a transaction, or confirms that they are in it.

use ringmill_wire::ErrorCode;
use ringmill_wire::transaction::{Enrolment, Protocol};

use super::transaction::{LAST_EPOCH, State, Transaction};
use super::{Context, Transactions};

impl Transactions {
    /// A code for each partition.
    pub(super) fn enrol(
        &mut self,
        context: &mut Context<'_>,
        enrolment: &Enrolment,
        protocol: Protocol,
    ) -> Vec<ErrorCode> {
        let outcome = match self.transaction_of(enrolment) {
            Ok(transaction) if enrolment.verify_only => {
                let verdict = |is_in| if is_in { ErrorCode::None } else { ErrorCode::TransactionAbortable };
                return enrolment
                    .partitions
                    .iter()
                    .map(|name| verdict(transaction.partitions.contains(name)))
                    .collect();
            }
            Ok(transaction) => match widened(transaction, enrolment, protocol, context.now.unix_ms) {
                Some(wider) => Self::check_size(context, &enrolment.transactional_id, &wider)
                    .and_then(|()| self.check_room_for_partitions(context))
                    .map(|()| self.write(context, &enrolment.transactional_id, wider)),
                None => Ok(()),
            },
            Err(error) => Err(error),
        };
        vec![outcome.err().unwrap_or(ErrorCode::None); enrolment.partitions.len()]
    }

    fn transaction_of(&self, enrolment: &Enrolment) -> Result<&Transaction, ErrorCode> {
        let Enrolment { transactional_id, producer, verify_only, .. } = enrolment;
        if transactional_id.is_empty() {
            return Err(ErrorCode::InvalidRequest);
        }
        let transaction = self.table.get(transactional_id).ok_or(ErrorCode::InvalidProducerIdMapping)?;
        let is_ending = matches!(transaction.state, State::Prepared(_));
        match transaction {
            // The producer may have been told of an id that it has only once the markers are written.
            _ if is_ending && !verify_only => Err(ErrorCode::ConcurrentTransactions),
            _ if transaction.producer.id != producer.id => Err(ErrorCode::InvalidProducerIdMapping),
            _ if transaction.producer != *producer || producer.epoch > LAST_EPOCH => Err(ErrorCode::ProducerFenced),
            _ if is_ending => Err(ErrorCode::ConcurrentTransactions),
            _ => Ok(transaction),
        }
    }
}

/// The open transaction with these partitions in it, unless that is what there is.
fn widened(transaction: &Transaction, enrolment: &Enrolment, protocol: Protocol, now_ms: i64) -> Option<Transaction> {
    let is_open = transaction.state == State::Ongoing;
    if is_open && enrolment.partitions.iter().all(|name| transaction.partitions.contains(name)) {
        return None;
    }
    let started_ms = if is_open { transaction.started_ms } else { now_ms };
    let mut wider = Transaction { state: State::Ongoing, started_ms, protocol, ..transaction.clone() };
    enrolment.partitions.iter().for_each(|name| wider.partitions.insert(name));
    Some(wider)
}
