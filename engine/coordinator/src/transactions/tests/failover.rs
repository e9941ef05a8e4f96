//! A new coordinator goes on where the old one's committed records end.

use std::time::Duration;

use ringmill_wire::ErrorCode;
use ringmill_wire::transaction::Outcome::{Abort, Commit};
use ringmill_wire::transaction::Protocol::{Explicit, Implicit};

use super::scenario::{ID, Scenario, TIMEOUT};

#[test]
fn a_commit_survives_a_failover_after_each_step() {
    for protocol in [Explicit, Implicit] {
        let (mut coordinator, producer) = Scenario::begun(protocol);
        coordinator.fail_over();
        assert_eq!(coordinator.verify(producer, [0]), [ErrorCode::None]);
        let next = coordinator.end(producer, protocol, Commit).unwrap();

        coordinator.fail_over();
        coordinator.advance(2 * TIMEOUT);
        let marker = coordinator.write_markers().marker;
        assert_eq!((marker.outcome, marker.producer, marker.protocol), (Commit, next, protocol));
        assert_eq!(marker.coordinator_epoch, 2);

        coordinator.fail_over();
        assert_eq!(coordinator.end(producer, protocol, Commit), Ok(next));
        assert_eq!(coordinator.decisions(), []);
    }
}

#[test]
fn a_failover_does_not_start_a_timeout_afresh() {
    let (mut coordinator, _) = Scenario::begun(Explicit);
    coordinator.advance(TIMEOUT - Duration::from_secs(1));
    coordinator.fail_over();
    assert_eq!(coordinator.state_of(ID), "Ongoing");
    coordinator.advance(Duration::from_secs(1));
    assert_eq!(coordinator.write_markers().marker.outcome, Abort);
}

#[test]
fn a_clock_that_is_behind_holds_a_transaction_open_for_one_timeout_at_most() {
    let (mut coordinator, _) = Scenario::begun(Explicit);
    coordinator.skew_ms = -86_400_000;
    coordinator.fail_over();
    coordinator.advance(TIMEOUT);
    assert_eq!(coordinator.state_of(ID), "PrepareAbort");
}
