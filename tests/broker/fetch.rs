//! What a Fetch with no session returns, and when.

use std::time::{Duration, Instant};

use ringmill_net::client::{Topic, requests};
use ringmill_wire::batch::Codec;
use ringmill_wire::messages::FetchRequest;
use ringmill_wire::{ErrorCode, Offset, TopicId};

use crate::harness::batches::{batch, compressed, offsets, sized};
use crate::harness::responses::{code, fetch_errors, fetched, fetched_offsets};
use crate::harness::{Broker, DEADLINE, FOREVER_MS, fresh_name};

fn from_start(topic: &Topic, partitions: impl IntoIterator<Item = i32>) -> FetchRequest {
    requests::fetch(topic, partitions.into_iter().map(|partition| (partition, Offset(0))))
}

fn with_partition_max_bytes(mut request: FetchRequest, bytes: i32) -> FetchRequest {
    request.topics[0].partitions.iter_mut().for_each(|partition| partition.partition_max_bytes = bytes);
    request
}

#[test]
fn every_version_reads_from_the_batch_that_holds_the_offset() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    for values in [["a", "b"], ["c", "d"], ["e", "f"]] {
        client.produce(&topic, 0, batch(&values));
    }
    for version in client.versions::<FetchRequest>() {
        for isolation_level in [0, 1] {
            let request = requests::fetch(&topic, [(0, Offset(3))]).with_isolation_level(isolation_level);
            let response = client.call_at(version, &request);
            assert_eq!(response.session_id, 0);
            if version < 13 {
                assert_eq!(**response.responses[0].topic, *topic.name);
            } else {
                assert_eq!(response.responses[0].topic_id, topic.id.0);
            }
            let answer = fetched(response).remove(0);
            assert_eq!(
                (code(answer.error_code), answer.high_watermark, answer.last_stable_offset),
                (ErrorCode::None, 6, 6)
            );
            assert_eq!(answer.log_start_offset, if version < 5 { -1 } else { 0 });
            assert_eq!(answer.preferred_read_replica.0, -1);
            assert_eq!(answer.aborted_transactions, (isolation_level == 1).then(Vec::new), "v{version}");
            assert_eq!(offsets(&answer.records.unwrap()), [2, 3, 4, 5], "v{version}");
        }
    }
}

#[test]
fn every_version_gives_each_partition_its_own_error_and_never_null_records() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(3, &[]);
    let asked = [(0, Offset(0)), (1, Offset(50)), (2, Offset(-5)), (99, Offset(0))];
    let out_of_range = ErrorCode::OffsetOutOfRange;
    for version in client.versions::<FetchRequest>() {
        // An error ends the wait.
        let response = client.call_at(version, &requests::fetch(&topic, asked).with_max_wait_ms(FOREVER_MS));
        assert!(fetched(response.clone()).iter().all(|answer| answer.records.as_deref() == Some(&[])), "v{version}");
        let expected = [ErrorCode::None, out_of_range, out_of_range, ErrorCode::UnknownTopicOrPartition];
        assert_eq!(fetch_errors(response), expected, "v{version}");
    }
}

#[test]
fn an_unknown_topic_is_reported_by_name_or_by_id() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let unknown = Topic { name: fresh_name(), id: TopicId::from_random(77) };
    for version in client.versions::<FetchRequest>() {
        let expected = if version < 13 { ErrorCode::UnknownTopicOrPartition } else { ErrorCode::UnknownTopicId };
        let response = client.call_at(version, &from_start(&unknown, [0]).with_max_wait_ms(FOREVER_MS));
        assert_eq!(fetch_errors(response), [expected], "v{version}");
    }
}

#[test]
fn zstd_is_served_at_every_version() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[("compression.type", "zstd")]);
    client.produce(&topic, 0, compressed(Codec::Zstd, &["a"]));
    for version in client.versions::<FetchRequest>() {
        assert_eq!(fetched_offsets(client.call_at(version, &from_start(&topic, [0]))), [(0, vec![0])], "v{version}");
    }
}

#[test]
fn a_batch_over_both_limits_comes_whole_and_alone() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    client.produce(&topic, 0, sized(100_000));
    client.produce(&topic, 0, sized(1));
    for (offset, size) in [(0, sized(100_000).len()), (1, sized(1).len())] {
        let request = with_partition_max_bytes(requests::fetch(&topic, [(0, Offset(offset))]), 1024);
        let records = fetched(client.call(&request.with_max_bytes(1024))).remove(0).records.unwrap();
        assert_eq!((offsets(&records), records.len()), (vec![offset], size));
    }
}

#[test]
fn only_the_first_partition_with_data_may_exceed_the_limits() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(5, &[]);
    for partition in 0..4 {
        client.produce(&topic, partition, sized(5000));
    }
    for first in 0..4 {
        let request = from_start(&topic, [4, first, (first + 1) % 4, (first + 2) % 4]);
        for request in [request.clone().with_max_bytes(1), with_partition_max_bytes(request, 1024)] {
            let mut answers = fetched_offsets(client.call(&request));
            answers.retain(|(_, offsets)| !offsets.is_empty());
            assert_eq!(answers, [(first, vec![0])]);
        }
    }
}

#[test]
fn max_bytes_is_spent_in_request_order_across_shards() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(8, &[]);
    for partition in (0..8).flat_map(|partition| [partition; 3]) {
        client.produce(&topic, partition, sized(1000));
    }
    let (size, order) = (sized(1000).len() as i32, [5, 2, 7, 0, 1, 3, 4, 6]);

    let request = with_partition_max_bytes(from_start(&topic, order), 2 * size).with_max_bytes(5 * size + 500);
    let answers = client.call(&request).responses.remove(0).partitions;
    assert_eq!(answers.iter().map(|answer| answer.partition_index).collect::<Vec<_>>(), order);
    assert!(answers.iter().all(|answer| answer.high_watermark == 3));
    let records: Vec<_> = answers.into_iter().map(|answer| answer.records.unwrap()).collect();
    assert_eq!(records.iter().map(|records| offsets(records).len()).collect::<Vec<_>>(), [2, 2, 1, 0, 0, 0, 0, 0]);
    assert!(records.iter().map(|records| records.len() as i32).sum::<i32>() <= request.max_bytes);
}

#[test]
fn a_wait_expires_with_empty_successes_or_ends_with_the_first_record() {
    let broker = Broker::shared();
    let (mut consumer, mut producer) = (broker.client(), broker.client());
    let topic = producer.new_topic(3, &[]);

    let start = Instant::now();
    let expired = consumer.call(&from_start(&topic, 0..3).with_max_wait_ms(500));
    assert_eq!(fetched_offsets(expired), [(0, vec![]), (1, vec![]), (2, vec![])]);
    assert!(start.elapsed() >= Duration::from_millis(490));

    for written in 0..3 {
        let ends = (0..3).map(|partition| (partition, Offset((partition < written).into())));
        let waiting = consumer.park(&requests::fetch(&topic, ends).with_max_wait_ms(FOREVER_MS));
        producer.produce(&topic, written, batch(&["wake"]));
        let expected: Vec<_> = (0..3).map(|index| (index, if index == written { vec![0] } else { vec![] })).collect();
        assert_eq!(fetched_offsets(consumer.receive(waiting)), expected);
    }
}

#[test]
fn min_bytes_is_counted_across_shards() {
    let broker = Broker::shared();
    let (mut consumer, mut producer) = (broker.client(), broker.client());
    let topic = producer.new_topic(4, &[]);
    producer.produce(&topic, 0, sized(1000));
    let request = from_start(&topic, 0..4).with_min_bytes(4 * sized(1000).len() as i32);

    let expired = consumer.call(&request.clone().with_max_wait_ms(50));
    assert_eq!(fetched_offsets(expired), [(0, vec![0]), (1, vec![]), (2, vec![]), (3, vec![])]);

    let waiting = consumer.park(&request.with_max_wait_ms(FOREVER_MS));
    for partition in 1..4 {
        producer.produce(&topic, partition, sized(1000));
    }
    assert_eq!(fetched_offsets(consumer.receive(waiting)), [0, 1, 2, 3].map(|partition| (partition, vec![0])));
}

#[test]
fn a_fetch_for_no_partition_or_no_bytes_does_not_wait() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    let request = from_start(&topic, [0]).with_max_wait_ms(FOREVER_MS);
    assert_eq!(fetched_offsets(client.call(&request.clone().with_topics(vec![]))), []);
    assert_eq!(fetched_offsets(client.call(&request.with_min_bytes(0))), [(0, vec![])]);
}

#[test]
fn the_end_of_a_partition_is_no_error() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    client.produce(&topic, 0, batch(&["a", "b", "c"]));
    for wait_ms in [0, 50] {
        let end = fetched(client.call(&requests::fetch(&topic, [(0, Offset(3))]).with_max_wait_ms(wait_ms))).remove(0);
        assert_eq!((code(end.error_code), end.records.unwrap().len()), (ErrorCode::None, 0));
        assert_eq!((end.high_watermark, end.last_stable_offset, end.log_start_offset), (3, 3, 0));
    }
    assert_eq!(client.try_fetch(&topic, 0, 4).err(), Some(ErrorCode::OffsetOutOfRange));
}

#[test]
fn short_waits_that_race_with_writes_lose_and_repeat_nothing() {
    let broker = Broker::shared();
    let (mut consumer, mut producer) = (broker.client(), broker.client());
    let topic = producer.new_topic(1, &[]);
    let mut seen = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| (0..200).for_each(|offset| assert_eq!(producer.produce(&topic, 0, batch(&["a"])), offset)));
        let (start, mut fetches) = (Instant::now(), 0);
        while (fetches < 1000 || seen.len() < 200) && start.elapsed() < DEADLINE {
            let request = requests::fetch(&topic, [(0, Offset(seen.len() as i64))]).with_max_wait_ms(1);
            seen.extend(fetched_offsets(consumer.call(&request)).remove(0).1);
            fetches += 1;
        }
    });
    assert_eq!(seen, (0..200).collect::<Vec<_>>());
}

#[test]
fn one_record_wakes_every_waiting_consumer() {
    let broker = Broker::shared();
    let mut producer = broker.client();
    let topic = producer.new_topic(1, &[]);
    let request = from_start(&topic, [0]).with_max_wait_ms(FOREVER_MS);
    let mut consumers = [(); 8].map(|()| broker.client());
    let waiting = consumers.each_mut().map(|consumer| consumer.park(&request));
    // One that has left is in nobody's way.
    let _ = broker.client().park(&request);

    producer.produce(&topic, 0, batch(&["wake"]));
    for (consumer, waiting) in consumers.iter_mut().zip(waiting) {
        assert_eq!(fetched_offsets(consumer.receive(waiting)), [(0, vec![0])]);
    }
}

#[test]
fn deleting_a_topic_ends_the_waits_on_it() {
    let broker = Broker::shared();
    let (mut consumer, mut admin) = (broker.client(), broker.client());
    let topic = admin.new_topic(1, &[]);
    let waiting = consumer.park(&from_start(&topic, [0]).with_max_wait_ms(FOREVER_MS));
    admin.delete_topic(&topic);

    let gone = [ErrorCode::UnknownTopicOrPartition, ErrorCode::UnknownTopicId, ErrorCode::NotLeaderOrFollower];
    let error = fetch_errors(consumer.receive(waiting))[0];
    assert!(gone.contains(&error), "{error}");
}

#[test]
fn a_partition_that_is_named_again_and_again_is_read_once() {
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    client.produce(&topic, 0, batch(&["a"]));

    assert_eq!(fetched_offsets(client.call(&from_start(&topic, [0; 50_000]))), [(0, vec![0])]);
}
