use std::ops::Range;

use super::*;

fn allocate(cluster: &mut Cluster, broker: i32, epoch: BrokerEpoch) -> Result<Range<i64>, ErrorCode> {
    let request = ControllerRequest::AllocateProducerIds { broker: BrokerId(broker), epoch };
    let ControllerResponse::AllocateProducerIds(block) = cluster.ask(request) else {
        panic!("the answer is to another request")
    };
    block.map(|block| block.start.0..block.end.0).map_err(|error| error.code)
}

#[test]
fn each_start_takes_a_higher_broker_epoch() {
    let mut cluster = Cluster::of(0);
    let first = cluster.register(1);
    cluster.restart_controller(SETTINGS);
    let second = cluster.register(1);

    assert!(second > first);
    assert_eq!(cluster.committed.broker(BrokerId(1)).unwrap().epoch, second);
}

#[test]
fn a_start_gives_new_leader_epochs_to_that_brokers_partitions_alone() {
    let mut cluster = Cluster::of(2);
    cluster.create(topic("t", 4)).unwrap();
    cluster.register(1);

    let leaders = cluster.topic("t").partitions().map(|(_, partition)| (partition.leader.0, partition.leader_epoch.0));
    assert_eq!(leaders.collect::<Vec<_>>(), [(1, 1), (2, 0), (1, 1), (2, 0)]);
}

#[test]
fn no_producer_id_is_given_twice() {
    let mut cluster = Cluster::of(0);
    let epoch = cluster.register(1);
    assert_eq!(allocate(&mut cluster, 1, epoch), Ok(0..1000));
    assert_eq!(allocate(&mut cluster, 1, epoch), Ok(1000..2000));
    cluster.restart_controller(SETTINGS);
    assert_eq!(allocate(&mut cluster, 1, epoch), Ok(2000..3000));
}

#[test]
fn a_stale_or_unknown_broker_gets_no_producer_ids() {
    let mut cluster = Cluster::of(0);
    let (stale, current) = (cluster.register(1), cluster.register(1));
    assert_eq!(allocate(&mut cluster, 1, stale), Err(ErrorCode::StaleBrokerEpoch));
    assert_eq!(allocate(&mut cluster, 2, current), Err(ErrorCode::StaleBrokerEpoch));
}
