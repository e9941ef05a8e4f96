//! Timeouts that are too long, expiry, and the bounds on memory and on a record.

use std::time::Duration;

use ringmill_wire::ErrorCode;
use ringmill_wire::messages::ListTransactionsRequest;
use ringmill_wire::transaction::Outcome::Commit;
use ringmill_wire::transaction::Protocol::Explicit;

use super::scenario::{ID, MAX_WRITE_BYTES, Scenario, enrolment};
use crate::transactions::memory::SHORTEST_IDLING;
use crate::transactions::{TransactionRequest, TransactionResponse};

fn listed(coordinator: &mut Scenario, request: ListTransactionsRequest) -> Vec<String> {
    let TransactionResponse::Listed(listed) = coordinator.ask(TransactionRequest::List(request)) else { panic!() };
    listed.iter().map(|state| state.transactional_id.to_string()).collect()
}

#[test]
fn a_timeout_must_be_positive_and_within_the_maximum() {
    let mut coordinator = Scenario::new();
    for timeout_ms in [-1, 0, 900_001] {
        assert_eq!(coordinator.init_as(ID, timeout_ms, None), Err(ErrorCode::InvalidTransactionTimeout));
    }
    assert_eq!(coordinator.init_as("", 1000, None), Err(ErrorCode::InvalidRequest));
    assert!(coordinator.log.is_empty() && coordinator.init_as(ID, 900_000, None).is_ok());
}

#[test]
fn an_id_expires_only_while_it_is_idle() {
    let mut coordinator = Scenario::with(|config| config.id_expiration = Duration::from_secs(1));
    let producer = coordinator.init(None).unwrap();
    coordinator.add(producer, Explicit, 0);
    coordinator.advance(Duration::from_secs(5));
    coordinator.end(producer, Explicit, Commit).unwrap();
    coordinator.advance(Duration::from_secs(5));
    coordinator.write_markers();
    assert_eq!(coordinator.state_of(ID), "CompleteCommit");

    coordinator.advance(Duration::from_secs(1));
    coordinator.fail_over();
    assert_eq!(coordinator.state_of(ID), "TransactionalIdNotFound");
    assert_eq!(coordinator.add(producer, Explicit, 0), ErrorCode::InvalidProducerIdMapping);
    assert_ne!(coordinator.init(Some(producer)).unwrap().id, producer.id);
}

#[test]
fn a_flood_of_ids_pushes_out_the_longest_idle_and_no_open_transaction() {
    let mut coordinator = Scenario::with(|config| config.memory_bytes = 5_000 * 410);
    let producer = coordinator.init_as(ID, 900_000, None).unwrap();
    coordinator.add(producer, Explicit, 0);
    for number in 0..20_000 {
        coordinator.advance(Duration::from_millis(30));
        coordinator.init_as(&format!("{number:010}"), 1000, None).unwrap();
    }
    coordinator.fail_over();

    let kept = listed(&mut coordinator, ListTransactionsRequest::default());
    assert_eq!((kept.len(), kept[0].as_str()), (5_000, "0000015001"));
    assert_eq!(coordinator.end(producer, Explicit, Commit), Ok(producer));
}

#[test]
fn a_new_id_waits_until_another_is_no_longer_open_and_its_commit_is_no_longer_retried() {
    let mut coordinator = Scenario::with(|config| config.memory_bytes = 1);
    let producer = coordinator.init(None).unwrap();
    coordinator.add(producer, Explicit, 0);
    assert_eq!(coordinator.init_as("other", 1000, None), Err(ErrorCode::CoordinatorNotAvailable));
    coordinator.end(producer, Explicit, Commit).unwrap();
    coordinator.write_markers();

    coordinator.advance(SHORTEST_IDLING - Duration::from_secs(1));
    assert_eq!(coordinator.init_as("other", 1000, None), Err(ErrorCode::CoordinatorNotAvailable));
    assert_eq!(coordinator.end(producer, Explicit, Commit), Ok(producer));
    coordinator.advance(Duration::from_secs(1));
    assert!(coordinator.init_as("other", 1000, None).is_ok());
}

#[test]
fn a_transaction_waits_for_more_partitions_while_the_open_ones_fill_the_memory() {
    let mut coordinator = Scenario::with(|config| config.memory_bytes = 1000);
    let (large, small) = (coordinator.init(None).unwrap(), coordinator.init_as("small", 1000, None).unwrap());
    assert_eq!(coordinator.enrol(enrolment(ID, large, 0..100), Explicit), [ErrorCode::None; 100]);
    assert_eq!(coordinator.enrol(enrolment("small", small, [0]), Explicit), [ErrorCode::CoordinatorNotAvailable]);
    assert_eq!(coordinator.add(large, Explicit, 7), ErrorCode::None, "it has that one already");

    coordinator.end(large, Explicit, Commit).unwrap();
    coordinator.write_markers();
    assert_eq!(coordinator.enrol(enrolment("small", small, [0]), Explicit), [ErrorCode::None]);
}

#[test]
fn partitions_that_would_not_fit_a_record_are_refused_and_the_rest_can_commit() {
    let (mut coordinator, producer) = Scenario::begun(Explicit);
    let codes = coordinator.enrol(enrolment(ID, producer, 0..MAX_WRITE_BYTES as i32 / 4), Explicit);
    assert!(codes.iter().all(|code| *code == ErrorCode::UnknownServerError));
    coordinator.end(producer, Explicit, Commit).unwrap();
    assert_eq!(coordinator.write_markers().partitions.len(), 1);
}

#[test]
fn a_listing_holds_what_passes_every_filter() {
    let (mut coordinator, _) = Scenario::begun(Explicit);
    let idle = coordinator.init_as("idle", 1000, None).unwrap();
    coordinator.advance(Duration::from_secs(2));
    let all = ListTransactionsRequest::default;

    assert_eq!(listed(&mut coordinator, all()), ["idle", ID]);
    assert_eq!(listed(&mut coordinator, all().with_producer_id_filters(vec![idle.id.0.into()])), ["idle"]);
    assert!(listed(&mut coordinator, all().with_state_filters(vec!["Unheard".into()])).is_empty());
    let open = || all().with_state_filters(vec!["Ongoing".into()]);
    assert_eq!(listed(&mut coordinator, open().with_duration_filter(1999)), [ID]);
    assert!(listed(&mut coordinator, open().with_duration_filter(2000)).is_empty());
}
