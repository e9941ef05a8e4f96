//! Leader epochs: how they rise, where each ends, and what they fence.

use ringmill_net::client::Topic;
use ringmill_net::client::requests::{self, EARLIEST, LATEST, topic_name};
use ringmill_wire::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use ringmill_wire::messages::{FetchRequest, ListOffsetsRequest, OffsetForLeaderEpochRequest};
use ringmill_wire::{ErrorCode, Offset};

use crate::harness::batches::{batch, headers};
use crate::harness::responses::{code, fetch_errors, fetched};
use crate::harness::{Broker, Client, FOREVER_MS};

const UNCHECKED: i32 = -1;

fn end_of(topic: &Topic, partition: i32, epoch: i32, current: i32) -> OffsetForLeaderEpochRequest {
    let partition = OffsetForLeaderPartition::default()
        .with_partition(partition)
        .with_leader_epoch(epoch)
        .with_current_leader_epoch(current);
    let topic = OffsetForLeaderTopic::default().with_topic(topic_name(&topic.name)).with_partitions(vec![partition]);
    OffsetForLeaderEpochRequest::default().with_replica_id((-1).into()).with_topics(vec![topic])
}

/// The error, the epoch and its end offset.
fn ask(client: &mut Client, version: i16, request: &OffsetForLeaderEpochRequest) -> (ErrorCode, i32, i64) {
    let answer = client.call_at(version, request).topics.remove(0).partitions.remove(0);
    (code(answer.error_code), answer.leader_epoch, answer.end_offset)
}

/// Writes two records in each of three epochs, with a clean stop and a kill between them.
fn through_three_epochs() -> (Broker, Topic, [i32; 3]) {
    let mut broker = Broker::start();
    let topic = broker.client().new_topic(1, &[]);
    let write = |broker: &Broker| {
        let mut client = broker.client();
        client.produce(&topic, 0, batch(&["a", "b"]));
        client.describe(&topic.name).partitions[0].leader_epoch
    };
    let first = write(&broker);
    broker.restart();
    let second = write(&broker);
    broker.kill();
    broker.boot();
    let third = write(&broker);
    (broker, topic, [first, second, third])
}

#[test]
fn each_start_takes_a_higher_epoch_and_the_log_remembers_where_each_ended() {
    let (broker, topic, epochs @ [first, second, third]) = through_three_epochs();
    let mut client = broker.client();
    assert!(first == 0 && first < second && second < third, "{epochs:?}");
    let stamped: Vec<_> = headers(&client.fetch(&topic, 0, 0)).iter().map(|header| header.leader_epoch.0).collect();
    assert_eq!(stamped, epochs);

    for version in client.versions::<OffsetForLeaderEpochRequest>() {
        let ends =
            [first, second, third, third + 1].map(|epoch| ask(&mut client, version, &end_of(&topic, 0, epoch, third)));
        assert_eq!(
            ends,
            [(first, 2), (second, 4), (third, 6), (-1, -1)].map(|(epoch, end)| (ErrorCode::None, epoch, end))
        );
    }
    for (time, epoch) in [(EARLIEST, first), (0, first), (LATEST, third)] {
        assert_eq!(
            client.call(&requests::list_offsets(&topic, [(0, time)])).topics[0].partitions[0].leader_epoch,
            epoch
        );
    }

    // A reader that believes the first epoch to have gone further is told where it ended.
    let mut diverged = requests::fetch(&topic, [(0, Offset(3))]).with_max_wait_ms(FOREVER_MS);
    diverged.topics[0].partitions[0].last_fetched_epoch = first;
    let answer = fetched(client.call(&diverged)).remove(0);
    assert_eq!((answer.diverging_epoch.epoch, answer.diverging_epoch.end_offset), (first, 2));
    assert_eq!((code(answer.error_code), answer.records.unwrap().len()), (ErrorCode::None, 0));
}

#[test]
fn an_older_epoch_is_fenced_and_a_newer_one_is_unknown_at_every_version() {
    let mut broker = Broker::start();
    let topic = broker.client().new_topic(1, &[]);
    broker.restart();
    let mut client = broker.client();
    let current = client.describe(&topic.name).partitions[0].leader_epoch;
    let cases = [
        (current - 1, ErrorCode::FencedLeaderEpoch),
        (current + 1, ErrorCode::UnknownLeaderEpoch),
        (current, ErrorCode::None),
        (UNCHECKED, ErrorCode::None),
    ];
    for (claimed, expected) in cases {
        let mut fetch = requests::fetch(&topic, [(0, Offset(0))]);
        fetch.topics[0].partitions[0].current_leader_epoch = claimed;
        for version in 9..=*client.versions::<FetchRequest>().end() {
            let response = client.call_at(version, &fetch);
            if version >= 16 && expected == ErrorCode::FencedLeaderEpoch {
                let hint = &response.responses[0].partitions[0].current_leader;
                assert_eq!((hint.leader_id.0, hint.leader_epoch), (1, current));
                assert_eq!(response.node_endpoints[0].port, i32::from(broker.address.port()));
            }
            assert_eq!(fetch_errors(response), [expected], "Fetch v{version}");
        }
        let mut list = requests::list_offsets(&topic, [(0, LATEST)]);
        list.topics[0].partitions[0].current_leader_epoch = claimed;
        for version in 4..=*client.versions::<ListOffsetsRequest>().end() {
            let error = code(client.call_at(version, &list).topics[0].partitions[0].error_code);
            assert_eq!(error, expected, "ListOffsets v{version}");
        }
        for version in client.versions::<OffsetForLeaderEpochRequest>() {
            assert_eq!(ask(&mut client, version, &end_of(&topic, 0, 0, claimed)).0, expected, "v{version}");
        }
    }
}

#[test]
fn an_empty_partitions_epoch_ends_at_0_and_an_unknown_partition_has_none() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    for version in client.versions::<OffsetForLeaderEpochRequest>() {
        assert_eq!(ask(&mut client, version, &end_of(&topic, 0, 0, UNCHECKED)), (ErrorCode::None, 0, 0));
        let unknown = ask(&mut client, version, &end_of(&topic, 9, 0, UNCHECKED));
        assert_eq!(unknown, (ErrorCode::UnknownTopicOrPartition, -1, -1));
    }
}
