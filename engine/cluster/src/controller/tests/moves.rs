//! Reassignments, elections on request, and the removal of brokers.

use super::Stop::{Clean, Crash};
use super::*;

impl Cluster {
    /// As [`Cluster::holding`], with brokers up to 6.
    fn with_spares(replicas: &[i32], min_isr: u32) -> Self {
        let mut cluster = Self::holding(replicas, min_isr);
        (replicas.iter().max().unwrap() + 1..=6).for_each(|id| _ = cluster.start(id, Crash));
        cluster
    }

    fn move_to(&mut self, target: &[i32]) -> &mut Self {
        self.try_to_move(Some(target)).unwrap();
        self
    }

    fn cancel(&mut self) -> &mut Self {
        self.try_to_move(None).unwrap();
        self
    }

    #[track_caller]
    fn is_moving(&mut self, replicas: &[i32], adding: &[i32], removing: &[i32]) -> &mut Self {
        let partition = self.partition();
        let found = (partition.replicas.clone(), partition.adding(), partition.removing());
        assert_eq!(found, (ids(replicas), ids(adding), ids(removing)));
        assert_eq!(partition.reassignment.is_some(), !adding.is_empty() || !removing.is_empty());
        assert_eq!(self.controller.holdings, Holdings::new(&self.committed));
        self
    }

    #[track_caller]
    fn rests_on(&mut self, replicas: &[i32]) -> &mut Self {
        self.is_moving(replicas, &[], &[])
    }

    fn unregister(&mut self, broker: i32) -> Result<(), ApiError> {
        let ControllerResponse::UnregisterBroker(result) =
            self.ask(ControllerRequest::UnregisterBroker(BrokerId(broker)))
        else {
            panic!("the answer is to another request")
        };
        result
    }
}

#[test]
fn an_old_replica_goes_once_the_new_one_is_in_sync_and_the_leader_epoch_rises() {
    let mut cluster = Cluster::with_spares(&[1, 2, 3], 2);
    cluster.move_to(&[1, 2, 4]).is_moving(&[1, 2, 4, 3], &[4], &[3]).shows("leader 1, isr [1, 2, 3]");
    assert_eq!(cluster.partition().leader_epoch.0, 0);
    cluster.propose(&[1, 2, 3, 4]).rests_on(&[1, 2, 4]).shows("leader 1, isr [1, 2, 4]");
    assert_eq!(cluster.partition().leader_epoch.0, 1);
}

#[test]
fn a_leader_that_is_to_leave_makes_way_first() {
    let mut cluster = Cluster::with_spares(&[1, 2], 1);
    cluster.move_to(&[4, 2]).propose(&[1, 2, 4]).shows("leader 1, isr [1, 2, 4], heir 4");
    cluster.is_moving(&[4, 2, 1], &[4], &[1]).abdicate().shows("leader 4, isr [2, 4]").rests_on(&[4, 2]);
}

#[test]
fn a_move_ends_with_the_death_of_the_leader_that_was_to_leave() {
    let mut cluster = Cluster::with_spares(&[1], 1);
    cluster.move_to(&[2]).propose(&[1, 2]).fence(1).shows("leader 2, isr [2]").rests_on(&[2]);
}

#[test]
fn an_heir_that_dies_is_not_elected_by_a_late_abdication() {
    let mut cluster = Cluster::with_spares(&[1], 1);
    let late = cluster.move_to(&[2]).propose(&[1, 2]).abdication();
    cluster.fence(2).ask(late);
    cluster.shows("leader 1, isr [1]").abdicate().shows("leader 1, isr [1]").is_moving(&[2, 1], &[2], &[1]);
}

#[test]
fn no_replica_is_removed_while_the_rest_are_too_few_to_commit() {
    let mut cluster = Cluster::with_spares(&[1, 2, 3], 3);
    cluster.fence(2).move_to(&[1, 2, 4]).propose(&[1, 3, 4]).is_moving(&[1, 2, 4, 3], &[4], &[3]);
    cluster.start(2, Clean).propose(&[1, 2, 3, 4]).rests_on(&[1, 2, 4]);
}

#[test]
fn a_higher_replication_factor_raises_the_minimum_only_once_it_is_met() {
    let mut cluster = Cluster::with_spares(&[1], 2);
    assert_eq!(cluster.move_to(&[1, 2, 3]).propose(&[1, 2]).partition().min_isr, 1);
    assert_eq!(cluster.propose(&[1, 2, 3]).rests_on(&[1, 2, 3]).partition().min_isr, 2);
    assert_eq!(cluster.move_to(&[1]).rests_on(&[1]).partition().min_isr, 1);
}

#[test]
fn a_lower_replication_factor_waits_for_every_replica_that_stays() {
    let mut cluster = Cluster::with_spares(&[1, 2, 3], 1);
    cluster.fence(2).move_to(&[1, 2]).is_moving(&[1, 2, 3], &[], &[3]);
    cluster.start(2, Clean).propose(&[1, 2, 3]).rests_on(&[1, 2]);
}

#[test]
fn a_dead_brokers_replica_is_replaced() {
    let mut cluster = Cluster::with_spares(&[1, 2], 2);
    cluster.fence(2).shows("leader 1, isr [1], elr [2]");
    cluster.move_to(&[1, 3]).propose(&[1, 3]).shows("leader 1, isr [1, 3]").rests_on(&[1, 3]);
}

#[test]
fn a_new_order_moves_nothing_and_elects_nobody() {
    let mut cluster = Cluster::with_spares(&[1, 2, 3], 2);
    cluster.fence(2).fence(3).move_to(&[3, 2, 1]).rests_on(&[3, 2, 1]).shows("leader 1, isr [1], elr [3]");
    assert_eq!(cluster.partition().leader_epoch.0, 0);
}

#[test]
fn a_cancellation_goes_back_to_the_first_origin() {
    let mut cluster = Cluster::with_spares(&[2, 1], 1);
    assert_refused(cluster.try_to_move(None), ErrorCode::NoReassignmentInProgress, "");
    cluster.move_to(&[3, 4]).propose(&[2, 1, 3]).move_to(&[5, 6]).is_moving(&[5, 6, 1, 2, 3], &[5, 6], &[1, 2, 3]);
    cluster.cancel().rests_on(&[2, 1]).shows("leader 2, isr [1, 2]");
}

#[test]
fn a_cancellation_never_drops_the_only_complete_replica() {
    let mut cluster = Cluster::with_spares(&[1], 1);
    cluster.move_to(&[2, 3]).propose(&[1, 2]).fence(1).shows("leader 2, isr [2]");
    assert_refused(cluster.try_to_move(None), ErrorCode::InvalidReplicaAssignment, "cannot be cancelled");
    cluster.start(1, Clean).propose(&[2, 1]).cancel().shows("leader 2, isr [1, 2], heir 1");
    cluster.abdicate().rests_on(&[1]).shows("leader 1, isr [1]");
}

#[test]
fn a_move_of_a_partition_with_no_leader_can_be_cancelled() {
    let mut cluster = Cluster::with_spares(&[1], 1);
    cluster.fence(1).move_to(&[2]).shows("no leader, elr [1]").cancel().rests_on(&[1]);
}

#[test]
fn a_bad_target_changes_nothing() {
    let mut cluster = Cluster::with_spares(&[1, 2], 1);
    for (target, words) in [(&[][..], "an empty replica list"), (&[1, 9], "broker 9"), (&[3, 3], "more than once")] {
        assert_refused(cluster.try_to_move(Some(target)), ErrorCode::InvalidReplicaAssignment, words);
    }
    let moves = vec![(cluster.id(), Some(ids(&[1]))), (PartitionId { index: 1, ..cluster.id() }, None)];
    let ControllerResponse::Reassign(results) = cluster.ask(ControllerRequest::Reassign { moves, keeps_factor: true })
    else {
        panic!("the answer is to another request")
    };
    assert_eq!(codes(&results), [ErrorCode::InvalidReplicationFactor, ErrorCode::UnknownTopicOrPartition]);
    assert_eq!(cluster.rests_on(&[1, 2]).partition().partition_epoch.0, 0);
}

#[test]
fn the_preferred_replica_takes_over_once_the_leader_has_made_way() {
    let mut cluster = Cluster::holding(&[1, 2], 1);
    assert_eq!(cluster.elect(Election::Preferred), ErrorCode::ElectionNotNeeded);
    assert_eq!(cluster.fence(1).start(1, Clean).elect(Election::Preferred), ErrorCode::PreferredLeaderNotAvailable);
    assert_eq!(cluster.propose(&[2, 1]).elect(Election::Preferred), ErrorCode::None);
    cluster.shows("leader 2, isr [1, 2], heir 1").abdicate().shows("leader 1, isr [1, 2]");
}

#[test]
fn an_unclean_election_on_request_prefers_a_replica_from_before_the_move() {
    let mut cluster = Cluster::with_spares(&[1, 2], 1);
    assert_eq!(cluster.elect(Election::Unclean), ErrorCode::ElectionNotNeeded);
    assert_eq!(cluster.fence(2).fence(1).elect(Election::Unclean), ErrorCode::EligibleLeadersNotAvailable);
    assert_eq!(cluster.start(2, Clean).move_to(&[3, 2]).elect(Election::Unclean), ErrorCode::None);
    assert_eq!(cluster.shows("leader 2, isr [2]").notices.len(), 1);
}

#[test]
fn leaders_go_back_only_to_a_broker_that_has_lost_more_than_the_percentage() {
    let mut cluster = Cluster::holding(&[1, 2], 1);
    cluster.fence(1).start(1, Clean);
    assert_eq!(misled_partitions(&cluster.committed, 0), []);
    let assignments = (0..3).map(|index| (index, ids(&[1, 2]))).collect();
    cluster.propose(&[2, 1]).create(NewTopic { assignments, ..topic("u", -1) }).unwrap();
    assert_eq!(misled_partitions(&cluster.committed, 24), [cluster.id()]);
    assert_eq!(misled_partitions(&cluster.committed, 25), []);
}

#[test]
fn only_a_stopped_broker_with_no_replica_is_forgotten_and_its_epoch_is_not_reused() {
    let mut cluster = Cluster::holding(&[1, 2], 1);
    let epoch = cluster.epoch(2);
    cluster.create(NewTopic { assignments: vec![(0, ids(&[2]))], ..topic("gone", -1) }).unwrap();
    cluster.delete(vec![by_name("gone")]);
    assert_refused(cluster.unregister(2), ErrorCode::InvalidRequest, "has 1 replica(s)");
    assert_refused(cluster.move_to(&[1]).unregister(2), ErrorCode::InvalidRequest, "is running");
    let late = cluster.fence(2).registration(2, Clean);
    assert_eq!(cluster.unregister(2), Ok(()));
    assert_refused(cluster.unregister(2), ErrorCode::BrokerIdNotRegistered, "not registered");
    assert_refused(cluster.register(late), ErrorCode::StaleBrokerEpoch, "unregistered");
    assert_eq!((cluster.committed.brokers().len(), cluster.committed.deleted_topics().len()), (1, 0));

    let mut snapshot = Image::default();
    cluster.committed.records().iter().for_each(|record| snapshot.apply(record).unwrap());
    cluster.controller = Controller::new(SETTINGS, snapshot);
    assert!(cluster.start(2, Clean).epoch(2) > epoch);
}

#[test]
fn logs_that_are_opened_again_are_compared_like_those_of_restarted_brokers() {
    let mut cluster = Cluster::holding(&[1, 2], 2);
    cluster.fail_log(1).fail_log(2).reopen_log(1).reopen_log(2).shows("no leader, last known [1, 2]");
    cluster.tell_log(1, 0, 9).tell_log(2, 0, 7).shows("leader 1, isr [1], last known [2]");
}
