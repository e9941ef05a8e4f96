use std::ops::Range;

use super::*;
use crate::Endpoint;

fn allocate(cluster: &mut Cluster, broker: i32, epoch: BrokerEpoch) -> Result<Range<i64>, ErrorCode> {
    let request = ControllerRequest::AllocateProducerIds { broker: BrokerId(broker), epoch };
    let ControllerResponse::AllocateProducerIds(block) = cluster.ask(request) else {
        panic!("the answer is to another request")
    };
    block.map(|block| block.start.0..block.end.0).map_err(|error| error.code)
}

#[test]
fn each_start_takes_a_higher_broker_epoch_and_a_repeated_request_the_same() {
    let mut cluster = Cluster::of(1);
    let first = cluster.epoch(1);
    cluster.restart_controller(SETTINGS);
    let registration = cluster.registration(1, Stop::Crash);
    let second = cluster.register(registration.clone()).unwrap();
    assert!(second > first);
    assert_eq!(cluster.broker_state(1), BrokerState::Fenced);

    assert_eq!(cluster.activate(1).register(registration), Ok(second));
    assert_eq!((cluster.written, cluster.broker_state(1)), (0, BrokerState::Active));
}

#[test]
fn a_restart_on_the_same_directory_fences_the_last_start_at_once() {
    Cluster::holding(&[1, 2, 3], 2).boot(1, Stop::Crash).shows("leader 2, isr [2, 3]");
}

#[test]
fn the_delayed_registration_of_a_dead_start_does_not_displace_the_next() {
    let mut cluster = Cluster::holding(&[1], 1);
    let delayed = cluster.registration(1, Stop::Crash);
    cluster.start(1, Stop::Crash);
    assert_refused(cluster.register(delayed), ErrorCode::StaleBrokerEpoch, "since this request");
    cluster.shows("leader 1, isr [1]");
}

#[test]
fn an_id_in_use_is_refused_to_other_directories_until_its_broker_is_fenced() {
    let mut cluster = Cluster::of(0);
    cluster.start_with(1, Stop::Crash, |first| {
        first.peer_listener = "PEERS".into();
        first.endpoints.insert("PEERS".into(), Endpoint { host: "::1".into(), port: 9092 });
    });
    let other = cluster.registration(1, Stop::Wipe);
    let words = "node.id 1 is in use by a running broker at [::1]:9092";
    assert_refused(cluster.register(other.clone()), ErrorCode::DuplicateBrokerRegistration, words);
    assert_refused(cluster.resign(1).register(other.clone()), ErrorCode::DuplicateBrokerRegistration, words);
    assert!(cluster.fence(1).register(other).is_ok());
}

#[test]
fn nothing_that_an_earlier_start_asks_has_any_effect() {
    let mut cluster = Cluster::holding(&[1, 2], 1);
    let (broker, epoch, id) = (BrokerId(1), cluster.epoch(1), cluster.id());
    cluster.start(1, Stop::Clean).propose(&[1, 2]);
    let report = ReplicaReport { offline: vec![id], ..ReplicaReport::default() };
    let requests = [
        ControllerRequest::FenceBroker { broker, epoch },
        ControllerRequest::ResignBroker { broker, epoch },
        ControllerRequest::ActivateBroker { broker, epoch, doubtful: vec![id], offline: vec![id] },
        ControllerRequest::ReportReplicas { broker, epoch, report },
        ControllerRequest::AllocateProducerIds { broker, epoch },
    ];
    for request in requests {
        let message = format!("Broker 1 is not registered with epoch {}.", epoch.0);
        assert_eq!(cluster.ask(request.clone()), request.refused(ApiError::new(ErrorCode::StaleBrokerEpoch, message)));
        assert_eq!(cluster.written, 0);
    }
}

#[test]
fn a_start_gives_new_leader_epochs_to_that_brokers_partitions_alone() {
    let mut cluster = Cluster::of(2);
    cluster.create(topic("t", 4)).unwrap();
    cluster.start(1, Stop::Clean);

    let leaders = cluster.topic("t").partitions().map(|(_, partition)| (partition.leader.0, partition.leader_epoch.0));
    assert_eq!(leaders.collect::<Vec<_>>(), [(1, 2), (2, 0), (1, 2), (2, 0)]);
}

#[test]
fn one_decision_fences_a_broker_and_moves_its_ten_thousand_partitions_and_no_others() {
    let mut cluster = Cluster::of(3);
    let on = |name, replicas: &[i32]| NewTopic {
        assignments: (0..10_000).map(|index| (index, ids(replicas))).collect(),
        ..topic(name, -1)
    };
    cluster.create(on("t", &[1, 2, 3])).unwrap();
    cluster.create(on("other", &[2, 3])).unwrap();

    assert_eq!(cluster.fence(1).written, 10_001);
    assert!(cluster.topic("t").partitions().all(|(_, it)| it.leader == BrokerId(2) && it.isr == ids(&[2, 3])));
    assert_eq!(cluster.fence(1).written, 0);
}

#[test]
fn no_producer_id_is_given_twice() {
    let mut cluster = Cluster::of(1);
    let epoch = cluster.epoch(1);
    assert_eq!(allocate(&mut cluster, 1, epoch), Ok(0..1000));
    assert_eq!(allocate(&mut cluster, 1, epoch), Ok(1000..2000));
    cluster.restart_controller(SETTINGS);
    assert_eq!(allocate(&mut cluster, 1, epoch), Ok(2000..3000));
    assert_eq!(allocate(&mut cluster, 2, epoch), Err(ErrorCode::StaleBrokerEpoch));
}
