//! Which batches and markers a leader takes.

use ringmill_log::transaction::Outcome::{Abort, Commit};
use ringmill_log::transaction::Protocol::{Explicit, Implicit};
use ringmill_log::transaction::{Marker, Producer};
use ringmill_log::{AppendError, Appended, Entry, Log, LogConfig, Offset, ProducerSummary};

use super::{builder, marker, open_transactions, permit, producer, stable, transactional, write};
use crate::rig::{Rig, batch_from};

fn with_log(story: impl AsyncFnOnce(Log) + 'static) {
    Rig::new(1).run(async |process| story(process.open(LogConfig::default()).await).await);
}

async fn mark(log: &Log, marker: Marker) -> Result<Appended, AppendError> {
    log.append(Entry::marker(marker, 50)).await
}

fn raising(to: Producer) -> Marker {
    Marker { protocol: Implicit, ..marker(to, Commit) }
}

#[test]
fn a_transaction_is_opened_only_with_a_permit_and_goes_on_without() {
    with_log(async |log| {
        let (sender, other) = (producer(7, 0), producer(8, 0));
        for wrong in [None, permit(&log, other, 0, Explicit).unwrap()] {
            let refused = log.append(Entry::client(transactional(sender, 0), wrong)).await;
            assert!(matches!(refused, Err(AppendError::NotEnrolled { .. })));
        }
        write(&log, transactional(sender, 0)).await.unwrap();
        log.append(transactional(sender, 1)).await.unwrap();
        let outside = log.append(batch_from(builder(sender, 2), 1)).await;
        assert!(matches!(outside, Err(AppendError::TransactionOpen { .. })));
        assert_eq!(open_transactions(&log), [(7, Offset(0))]);
    });
}

#[test]
fn a_write_that_a_marker_has_overtaken_opens_nothing() {
    with_log(async |log| {
        let sender = producer(7, 0);
        let early = permit(&log, sender, 0, Explicit).unwrap();
        mark(&log, marker(sender, Abort)).await.unwrap();
        // The next transaction's permit does not revive it.
        let next = permit(&log, sender, 0, Explicit).unwrap();
        let late = log.append(Entry::client(transactional(sender, 0), early)).await;
        assert!(matches!(late, Err(AppendError::NotEnrolled { .. })));
        assert_eq!(stable(&log), 1);
        log.append(Entry::client(transactional(sender, 0), next)).await.unwrap();
    });
}

#[test]
fn a_marker_that_raises_the_epoch_fences_the_old_permit_and_spares_the_next() {
    with_log(async |log| {
        let (old, new) = (producer(7, 0), producer(7, 1));
        let (early, next) = (permit(&log, old, 0, Implicit).unwrap(), permit(&log, new, 0, Implicit).unwrap());
        mark(&log, raising(new)).await.unwrap();
        let late = log.append(Entry::client(transactional(old, 0), early)).await;
        assert!(matches!(late, Err(AppendError::StaleProducerEpoch { current: 1, .. })));
        log.append(Entry::client(transactional(new, 0), next)).await.unwrap();
    });
}

#[test]
fn an_unknown_producer_cannot_overtake_its_own_first_batch() {
    with_log(async |log| {
        for (sender, protocol, first, expected) in [(producer(7, 0), Explicit, 4, 4), (producer(8, 0), Implicit, 4, 0)]
        {
            permit(&log, sender, first, protocol).unwrap();
            let given = permit(&log, sender, first + 1, protocol).unwrap();
            let early = log.append(Entry::client(transactional(sender, first + 1), given)).await;
            assert!(matches!(early, Err(AppendError::OutOfOrderSequence { expected: due, .. }) if due == expected));
            log.append(Entry::client(transactional(sender, expected), given)).await.unwrap();
        }
    });
}

#[test]
fn a_retry_after_the_marker_is_a_duplicate_and_opens_nothing() {
    with_log(async |log| {
        let sender = producer(7, 0);
        write(&log, transactional(sender, 0)).await.unwrap();
        mark(&log, marker(sender, Commit)).await.unwrap();
        let retry = log.append(transactional(sender, 0)).await.unwrap();
        assert_eq!((retry.is_duplicate, retry.base_offset, stable(&log)), (true, Offset(0), 2));
    });
}

#[test]
fn a_late_copy_of_a_marker_does_not_end_the_next_transaction() {
    with_log(async |log| {
        let sender = producer(7, 0);
        let numbered = |serial| Marker { serial: Some(serial), ..marker(sender, Abort) };
        mark(&log, numbered(5)).await.unwrap();
        write(&log, transactional(sender, 0)).await.unwrap();
        let copy = mark(&log, numbered(5)).await.unwrap();
        assert_eq!((copy.is_duplicate, copy.end_offset, stable(&log)), (true, Offset(1), 1));
        mark(&log, numbered(6)).await.unwrap();
        assert_eq!(stable(&log), 3);

        let sender = producer(8, 1);
        mark(&log, raising(sender)).await.unwrap();
        mark(&log, raising(sender)).await.expect("with nothing open, a copy is harmless");
        write(&log, transactional(sender, 0)).await.unwrap();
        assert!(matches!(mark(&log, raising(sender)).await, Err(AppendError::StaleProducerEpoch { .. })));
        assert_eq!(open_transactions(&log), [(8, Offset(5))]);
    });
}

#[test]
fn a_marker_from_an_earlier_coordinator_or_epoch_is_refused() {
    with_log(async |log| {
        let from = |epoch, coordinator_epoch| Marker { coordinator_epoch, ..marker(producer(7, epoch), Commit) };
        mark(&log, from(2, 4)).await.unwrap();
        assert!(matches!(mark(&log, from(2, 3)).await, Err(AppendError::StaleCoordinatorEpoch { current: 4, .. })));
        assert!(matches!(mark(&log, from(1, 4)).await, Err(AppendError::StaleProducerEpoch { current: 2, .. })));
        let producer = producer(7, 2);
        let known =
            ProducerSummary { producer, last_sequence: -1, last_timestamp: 50, coordinator_epoch: 4, open_since: None };
        assert_eq!(log.producers(), [known]);
    });
}

#[test]
fn a_producer_does_not_expire_while_its_transaction_is_open() {
    with_log(async |log| {
        write(&log, transactional(producer(7, 0), 0)).await.unwrap();
        log.expire_producers(i64::MAX);
        assert_eq!(stable(&log), 0);
        mark(&log, marker(producer(7, 0), Commit)).await.unwrap();
        log.expire_producers(i64::MAX);
        assert_eq!(log.producers(), []);
    });
}
