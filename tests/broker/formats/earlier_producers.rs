//! The fixtures' idempotent producer and transactions.

use ringmill_net::client::Producer;
use ringmill_net::client::requests::text;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::describe_transactions_response::TransactionState;
use ringmill_wire::messages::{DescribeTransactionsRequest, EndTxnRequest, TransactionalId};

use super::{brokers, group, topic};
use crate::harness::batches::{headers, sequenced};
use crate::harness::responses::unless_error;
use crate::harness::{Client, eventually, ringmill_only};
use crate::transactions::writer::patiently;

#[track_caller]
fn describe(client: &mut Client, id: &str) -> TransactionState {
    let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![TransactionalId(text(id))]);
    let described = patiently(|| {
        let state = client.call(&request).transaction_states.remove(0);
        unless_error(state.error_code, state)
    });
    described.unwrap()
}

#[test]
fn an_idempotent_producer_is_remembered_and_its_id_is_not_given_out_again() {
    ringmill_only!();
    for broker in brokers() {
        let (mut client, topic) = (broker.client(), topic(&broker, "idempotent"));
        let first = headers(&client.fetch(&topic, 0, 0)).remove(0);
        let producer = Producer { id: first.producer_id, epoch: first.producer_epoch };
        let mut send = |sequence, value| client.try_produce(&topic, 0, sequenced(producer, sequence, &[value]));
        assert_eq!(send(0, "first"), Ok(0), "a retry is recognised");
        assert_eq!(send(4, "fifth"), Err(ErrorCode::OutOfOrderSequenceNumber));
        assert_eq!(send(3, "fourth"), Ok(3));
        assert_eq!(client.values(&topic, 0), ["first", "second", "third", "fourth"]);
        assert!(client.new_producer().id.0 > describe(&mut client, "open").producer_id.0.max(producer.id.0));
    }
}

#[test]
fn transactions_keep_their_outcomes_and_the_open_one_can_be_committed() {
    ringmill_only!();
    for broker in brokers() {
        let (mut client, mut copier) = (broker.client(), group(&broker, "copier"));
        let [written, read] = ["transactions", "plain"].map(|name| topic(&broker, name));
        let [committed, aborted, open] = ["committed", "aborted", "open"].map(|id| describe(&mut client, id));
        let states = [&committed, &aborted, &open].map(|described| described.transaction_state.to_string());
        assert_eq!(states, ["CompleteCommit", "CompleteAbort", "Ongoing"]);
        assert_eq!(client.latest(&written), (4, 5));
        assert_eq!(client.committed_values(&written), ["committed"]);
        assert_eq!(copier.offsets(&read, &[0]), [1]);
        assert_eq!(copier.stable_offset(&read, 0), Err(ErrorCode::UnstableOffsetCommit));

        let end = EndTxnRequest::default()
            .with_transactional_id(open.transactional_id)
            .with_producer_id(open.producer_id)
            .with_producer_epoch(open.producer_epoch)
            .with_committed(true);
        patiently(|| unless_error(client.call_at(3, &end).error_code, ())).unwrap();
        eventually("it has ended", || &*describe(&mut client, "open").transaction_state == "CompleteCommit");
        assert_eq!(client.committed_values(&written), ["committed", "open"]);
        assert_eq!(copier.stable_offset(&read, 0), Ok(3));
    }
}
