//! DescribeTransactions and ListTransactions.

use std::collections::BTreeSet;

use ringmill_wire::messages::describe_transactions_response::{TopicData, TransactionState as Described};
use ringmill_wire::messages::list_transactions_response::TransactionState as Listed;
use ringmill_wire::messages::{ListTransactionsRequest, ProducerId};
use ringmill_wire::{ErrorCode, StrBytes};

use super::Transactions;
use super::transaction::Transaction;
use crate::Now;

impl Transactions {
    pub(super) fn describe(&self, id: &str) -> Described {
        let described = Described::default().with_transactional_id(text(id).into());
        let Some(transaction) = self.table.get(id) else {
            let error = if id.is_empty() { ErrorCode::InvalidRequest } else { ErrorCode::TransactionalIdNotFound };
            return described.with_error_code(error.code());
        };
        let topics = transaction.partitions.0.iter().map(|(topic, indexes)| {
            TopicData::default().with_topic(text(topic).into()).with_partitions(indexes.iter().copied().collect())
        });
        described
            .with_producer_id(ProducerId(transaction.producer.id.0))
            .with_producer_epoch(transaction.producer.epoch)
            .with_transaction_state(StrBytes::from_static_str(transaction.state.name()))
            .with_transaction_timeout_ms(transaction.timeout_ms)
            .with_transaction_start_time_ms(transaction.started_ms)
            .with_topics(topics.collect())
    }

    pub(super) fn list(&self, now: Now, request: &ListTransactionsRequest) -> Vec<Listed> {
        let producers: BTreeSet<_> = request.producer_id_filters.iter().map(|id| id.0).collect();
        let states: BTreeSet<_> = request.state_filters.iter().map(StrBytes::as_str).collect();
        let passes = |transaction: &Transaction| {
            (producers.is_empty() || producers.contains(&transaction.producer.id.0))
                && (states.is_empty() || states.contains(transaction.state.name()))
                && (request.duration_filter < 0
                    || now.unix_ms.saturating_sub(transaction.started_ms) > request.duration_filter)
        };
        let listed = self.table.iter().filter(|(_, transaction)| passes(transaction)).map(|(id, transaction)| {
            Listed::default()
                .with_transactional_id(text(id).into())
                .with_producer_id(ProducerId(transaction.producer.id.0))
                .with_transaction_state(StrBytes::from_static_str(transaction.state.name()))
        });
        listed.collect()
    }
}

fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}
