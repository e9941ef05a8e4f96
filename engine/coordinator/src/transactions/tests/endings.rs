//! Commits, aborts and their repeats, in both protocols.

use std::time::Duration;

use ringmill_wire::transaction::Outcome::{Abort, Commit};
use ringmill_wire::transaction::Protocol::{Explicit, Implicit};
use ringmill_wire::transaction::{Marker, Producer};
use ringmill_wire::{ErrorCode, ProducerId};

use super::scenario::{ID, Scenario, TIMEOUT, enrolment, in_epoch};
use crate::transactions::markers::PATIENCE;
use crate::transactions::{TransactionRequest, TransactionResponse};

#[test]
fn an_explicit_commit_keeps_the_epoch_and_marks_every_partition() {
    let (mut coordinator, producer) = Scenario::begun(Explicit);
    coordinator.add(producer, Explicit, 2);
    assert_eq!(coordinator.end(producer, Explicit, Commit), Ok(producer));
    assert_eq!(coordinator.state_of(ID), "PrepareCommit");

    let decision = coordinator.write_markers();
    let marker = Marker { producer, outcome: Commit, coordinator_epoch: 0, protocol: Explicit, serial: Some(1) };
    assert_eq!((decision.marker, decision.partitions), (marker, enrolment(ID, producer, [0, 2]).partitions));
    assert_eq!(coordinator.state_of(ID), "CompleteCommit");
    assert_eq!(coordinator.end(producer, Explicit, Commit), Ok(producer));
    assert_eq!(coordinator.end(producer, Explicit, Abort), Err(ErrorCode::InvalidTxnState));
    assert_eq!(coordinator.decisions(), []);
}

#[test]
fn an_explicit_end_needs_a_transaction_and_its_producer() {
    let mut coordinator = Scenario::new();
    let stranger = Producer { id: ProducerId(99), epoch: 0 };
    assert_eq!(coordinator.end(stranger, Explicit, Abort), Err(ErrorCode::InvalidProducerIdMapping));
    let producer = coordinator.init(None).unwrap();
    assert_eq!(coordinator.end(producer, Explicit, Abort), Err(ErrorCode::InvalidTxnState));
    assert_eq!(coordinator.end(stranger, Explicit, Abort), Err(ErrorCode::InvalidProducerIdMapping));
    assert_eq!(coordinator.end(in_epoch(producer, 1), Explicit, Abort), Err(ErrorCode::ProducerFenced));
}

#[test]
fn a_late_implicit_end_leaves_the_next_transaction_alone() {
    let (mut coordinator, first) = Scenario::begun(Implicit);
    let second = coordinator.end(first, Implicit, Commit).unwrap();
    assert_eq!((second, coordinator.write_markers().marker.producer), (in_epoch(first, 1), second));
    assert_eq!(coordinator.end(first, Implicit, Commit), Ok(second));
    assert_eq!(coordinator.end(first, Implicit, Abort), Err(ErrorCode::InvalidTxnState));
    assert_eq!(coordinator.end(second, Implicit, Commit), Err(ErrorCode::InvalidTxnState));

    coordinator.add(second, Implicit, 0);
    assert_eq!(coordinator.end(first, Implicit, Commit), Err(ErrorCode::ProducerFenced));
    assert_eq!(coordinator.add(first, Implicit, 1), ErrorCode::ProducerFenced);
    assert_eq!(coordinator.state_of(ID), "Ongoing");
}

#[test]
fn an_implicit_abort_of_nothing_raises_the_epoch_and_needs_no_marker() {
    let mut coordinator = Scenario::new();
    let producer = coordinator.init(None).unwrap();
    assert_eq!(coordinator.end(producer, Implicit, Abort), Ok(in_epoch(producer, 1)));
    assert_eq!((coordinator.state_of(ID).as_str(), coordinator.decisions()), ("CompleteAbort", vec![]));
    assert_eq!(coordinator.end(producer, Implicit, Abort), Ok(in_epoch(producer, 1)));
}

#[test]
fn only_the_partitions_of_the_open_transaction_are_verified() {
    let (mut coordinator, producer) = Scenario::begun(Explicit);
    assert_eq!(coordinator.verify(producer, [0, 1]), [ErrorCode::None, ErrorCode::TransactionAbortable]);
    assert_eq!(coordinator.verify(in_epoch(producer, 1), [0]), [ErrorCode::ProducerFenced]);
    coordinator.end(producer, Explicit, Abort).unwrap();
    assert_eq!(coordinator.verify(producer, [0]), [ErrorCode::ConcurrentTransactions]);
    coordinator.write_markers();
    assert_eq!(coordinator.verify(producer, [0]), [ErrorCode::TransactionAbortable]);
}

#[test]
fn adding_a_partition_again_writes_nothing() {
    let (mut coordinator, producer) = Scenario::begun(Explicit);
    let records = coordinator.log.len();
    assert_eq!((coordinator.add(producer, Explicit, 0), coordinator.log.len()), (ErrorCode::None, records));
}

#[test]
fn the_next_transaction_waits_for_the_markers_but_not_for_ever() {
    let (mut coordinator, producer) = Scenario::begun(Explicit);
    coordinator.end(producer, Explicit, Commit).unwrap();
    let add = || TransactionRequest::Enrol { enrolment: enrolment(ID, producer, [1]), protocol: Explicit };

    let early = coordinator.send(add());
    coordinator.advance(PATIENCE - Duration::from_millis(1));
    assert!(!coordinator.replies.contains_key(&early));
    coordinator.advance(Duration::from_millis(1));
    assert_eq!(coordinator.replies[&early], TransactionResponse::Enrolled(vec![ErrorCode::ConcurrentTransactions]));

    let retry = coordinator.send(add());
    coordinator.write_markers();
    assert_eq!(coordinator.replies[&retry], TransactionResponse::Enrolled(vec![ErrorCode::None]));
    assert_eq!(coordinator.verify(producer, [0, 1]), [ErrorCode::TransactionAbortable, ErrorCode::None]);
}

#[test]
fn news_of_an_earlier_transactions_markers_completes_nothing() {
    let (mut coordinator, producer) = Scenario::begun(Explicit);
    coordinator.end(producer, Explicit, Commit).unwrap();
    let earlier = coordinator.write_markers();
    coordinator.add(producer, Explicit, 0);
    coordinator.end(producer, Explicit, Abort).unwrap();

    coordinator.ask(TransactionRequest::MarkersWritten(vec![(ID.into(), earlier.serial)]));
    assert_eq!(coordinator.state_of(ID), "PrepareAbort");
}

#[test]
fn a_timeout_counts_from_the_first_partition_and_fences_the_producer() {
    let (mut coordinator, producer) = Scenario::begun(Explicit);
    coordinator.advance(TIMEOUT - Duration::from_millis(1));
    assert_eq!(coordinator.add(producer, Explicit, 1), ErrorCode::None);
    coordinator.advance(Duration::from_millis(1));

    let marker = coordinator.write_markers().marker;
    assert_eq!((marker.outcome, marker.producer), (Abort, in_epoch(producer, 1)));
    assert_eq!(coordinator.end(producer, Explicit, Commit), Err(ErrorCode::ProducerFenced));
    assert_eq!(coordinator.init(Some(producer)), Ok(in_epoch(producer, 1)), "it has no successor, so it may go on");
}
