//! Successors, raised epochs, and ids whose epochs run out.

use ringmill_wire::ErrorCode;
use ringmill_wire::transaction::Outcome::{Abort, Commit};
use ringmill_wire::transaction::Protocol::{Explicit, Implicit};

use super::scenario::{ID, Scenario, TIMEOUT, in_epoch};
use crate::transactions::transaction::LAST_EPOCH;

#[test]
fn a_successor_aborts_what_is_open_and_fences_its_predecessor() {
    let (mut coordinator, zombie) = Scenario::begun(Explicit);
    assert_eq!(coordinator.init(None), Err(ErrorCode::ConcurrentTransactions));
    assert_eq!(coordinator.write_markers().marker.outcome, Abort);
    let successor = coordinator.init(None).unwrap();
    assert_eq!(successor, in_epoch(zombie, 2));

    assert_eq!(coordinator.init(Some(zombie)), Err(ErrorCode::ProducerFenced));
    coordinator.add(successor, Explicit, 0);
    assert_eq!(coordinator.init(Some(zombie)), Err(ErrorCode::ProducerFenced));
    assert_eq!(coordinator.end(zombie, Explicit, Abort), Err(ErrorCode::ProducerFenced));
    assert_eq!(coordinator.end(successor, Explicit, Commit), Ok(successor));
}

#[test]
fn the_end_of_an_older_clients_transaction_does_not_give_its_epoch_to_its_predecessor() {
    for outcome in [Abort, Commit] {
        let mut coordinator = Scenario::new();
        let zombie = coordinator.init(None).unwrap();
        let successor = coordinator.init(None).unwrap();
        coordinator.add(successor, Explicit, 0);
        assert_eq!(coordinator.end(successor, Explicit, outcome), Ok(successor));
        coordinator.write_markers();
        assert_eq!(coordinator.end(zombie, Implicit, outcome), Err(ErrorCode::ProducerFenced));
    }
}

#[test]
fn raising_ones_own_epoch_is_safe_to_repeat_across_a_failover() {
    let mut coordinator = Scenario::new();
    let producer = coordinator.init(None).unwrap();
    assert_eq!(coordinator.init(Some(producer)), Ok(in_epoch(producer, 1)));
    coordinator.fail_over();
    assert_eq!(coordinator.init(Some(producer)), Ok(in_epoch(producer, 1)));

    assert_eq!(coordinator.init(None), Ok(in_epoch(producer, 2)));
    assert_eq!(coordinator.init(Some(in_epoch(producer, 1))), Err(ErrorCode::ProducerFenced));
}

#[test]
fn the_last_epoch_is_followed_by_a_new_id() {
    let (mut coordinator, old) = Scenario::at_epoch(LAST_EPOCH);
    let new = coordinator.init(Some(old)).unwrap();
    assert!(new.id != old.id && new.epoch == 0);
    assert_eq!(coordinator.init(Some(old)), Ok(new));
    assert_eq!(coordinator.init(Some(old)), Ok(new));
    assert_eq!(coordinator.add(old, Explicit, 0), ErrorCode::InvalidProducerIdMapping);
}

#[test]
fn a_commit_in_the_last_epoch_is_marked_under_the_old_id_and_answered_with_a_new_one() {
    let (mut coordinator, old) = Scenario::at_epoch(LAST_EPOCH);
    coordinator.add(old, Implicit, 0);
    let new = coordinator.end(old, Implicit, Commit).unwrap();
    assert!(new.id != old.id && new.epoch == 0);

    coordinator.fail_over();
    assert_eq!(coordinator.write_markers().marker.producer, in_epoch(old, i16::MAX));
    assert_eq!(coordinator.end(old, Implicit, Commit), Ok(new));
    assert_eq!(coordinator.add(new, Implicit, 0), ErrorCode::None);
}

#[test]
fn no_client_is_given_the_epoch_that_a_timeout_took() {
    for recovers_by_init in [true, false] {
        let (mut coordinator, old) = Scenario::at_epoch(LAST_EPOCH);
        coordinator.add(old, Implicit, 0);
        coordinator.advance(TIMEOUT);
        let fence = coordinator.write_markers().marker.producer;
        assert_eq!(coordinator.add(fence, Implicit, 0), ErrorCode::ProducerFenced);

        let mut recover = || match recovers_by_init {
            true => coordinator.init(Some(old)).unwrap(),
            false => coordinator.end(old, Implicit, Abort).unwrap(),
        };
        let new = recover();
        assert!(new.id != old.id && new.epoch == 0);
        assert_eq!(recover(), new);
        assert_eq!(coordinator.add(new, Implicit, 0), ErrorCode::None);
        assert_eq!(coordinator.state_of(ID), "Ongoing");
    }
}
