//! DeleteRecords.

use ringmill_net::client::Topic;
use ringmill_net::client::requests::topic_name;
use ringmill_wire::ErrorCode;
use ringmill_wire::batch::Codec;
use ringmill_wire::messages::DeleteRecordsRequest;
use ringmill_wire::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};

use super::{SETTINGS, shared_broker};
use crate::harness::batches::{batch, dated, sized};
use crate::harness::responses::unless_error;
use crate::harness::{Broker, Client, eventually, files, fresh_name, ringmill_only};

const HIGH_WATERMARK: i64 = -1;

/// The new start offset or the error of each partition, in the order of their numbers.
#[track_caller]
fn delete_at(client: &mut Client, version: i16, topic: &Topic, offsets: &[(i32, i64)]) -> Vec<Result<i64, ErrorCode>> {
    let partition = |&(index, offset): &(i32, i64)| {
        DeleteRecordsPartition::default().with_partition_index(index).with_offset(offset)
    };
    let topic = DeleteRecordsTopic::default()
        .with_name(topic_name(&topic.name))
        .with_partitions(offsets.iter().map(partition).collect());
    let request = DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(30_000);
    let mut answers = client.call_at(version, &request).topics.remove(0).partitions;
    answers.sort_by_key(|answer| answer.partition_index);
    assert!(answers.iter().all(|answer| answer.error_code == 0 || answer.low_watermark == -1), "{answers:?}");
    answers.iter().map(|answer| unless_error(answer.error_code, answer.low_watermark)).collect()
}

#[track_caller]
pub fn delete_records(client: &mut Client, topic: &Topic, partition: i32, offset: i64) -> Result<i64, ErrorCode> {
    delete_at(client, *client.versions::<DeleteRecordsRequest>().end(), topic, &[(partition, offset)])[0]
}

#[test]
fn the_start_moves_into_a_batch_and_never_back_at_every_version() {
    let broker = shared_broker();
    let mut client = broker.client();
    for version in client.versions::<DeleteRecordsRequest>() {
        let topic = client.new_topic(1, &[]);
        client.produce(&topic, 0, dated(Codec::None, 1000..1005));
        assert_eq!(delete_at(&mut client, version, &topic, &[(0, 3)]), [Ok(3)]);
        assert_eq!(delete_at(&mut client, version, &topic, &[(0, 1)]), [Ok(3)]);

        assert_eq!((client.start_offset(&topic, 0), client.end_offset(&topic, 0)), (3, 5));
        assert_eq!(client.try_fetch(&topic, 0, 2), Err(ErrorCode::OffsetOutOfRange));
        assert_eq!(client.try_fetch(&topic, 0, 3).unwrap().log_start_offset, 3);
        assert_eq!(client.offset_for_time(&topic, 0, 0), Some((3, 1003)));

        assert_eq!(delete_at(&mut client, version, &topic, &[(0, HIGH_WATERMARK)]), [Ok(5)]);
        assert_eq!(client.offset_for_time(&topic, 0, 0), None);
        assert_eq!(client.produce(&topic, 0, batch(&["next"])), 5);
        assert_eq!(client.read(&topic, 0).len(), 1);
    }
}

#[test]
fn a_partition_that_is_refused_stays_whole_and_the_others_go_ahead_at_every_version() {
    let broker = shared_broker();
    let mut client = broker.client();
    let compacted = client.new_topic(1, &[("cleanup.policy", "compact")]);
    let both = client.new_topic(1, &[("cleanup.policy", "compact,delete")]);
    let missing = Topic { name: fresh_name(), ..both };
    for version in client.versions::<DeleteRecordsRequest>() {
        let topic = client.new_topic(3, &[]);
        (0..3).for_each(|partition| assert_eq!(client.produce(&topic, partition, batch(&["a", "b"])), 0));
        let (out_of_range, unknown) = (Err(ErrorCode::OffsetOutOfRange), Err(ErrorCode::UnknownTopicOrPartition));
        let answers = delete_at(&mut client, version, &topic, &[(0, 3), (1, 2), (2, -2), (3, 0)]);
        assert_eq!(answers, [out_of_range, Ok(2), out_of_range, unknown]);
        assert_eq!([0, 1, 2].map(|partition| client.start_offset(&topic, partition)), [0, 2, 0]);

        let answers = [&missing, &compacted, &both].map(|topic| delete_at(&mut client, version, topic, &[(0, 0)])[0]);
        assert_eq!(answers, [unknown, Err(ErrorCode::PolicyViolation), Ok(0)]);
    }
}

#[test]
fn segments_wholly_below_the_start_leave_the_disk() {
    let broker = shared_broker();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[("segment.bytes", "1048576")]);
    (0..6).for_each(|offset| assert_eq!(client.produce(&topic, 0, sized(400_000)), offset));
    assert_eq!(delete_records(&mut client, &topic, 0, 3), Ok(3));
    eventually("one segment is gone", || files::base_offsets(&broker.partition_directory(&topic, 0)) == [2, 4]);
    assert_eq!(client.read(&topic, 0).len(), 3);
}

#[test]
fn an_acknowledged_deletion_survives_a_kill_and_another_shard_count() {
    // Kafka writes the start offset down only now and then.
    ringmill_only!();
    let mut broker = Broker::start_with(SETTINGS);
    let mut client = broker.client();
    let topic = client.new_topic(3, &[]);
    (0..3).for_each(|partition| assert_eq!(client.produce(&topic, partition, batch(&["a", "b", "c"])), 0));
    assert_eq!(delete_at(&mut client, 2, &topic, &[(0, 1), (1, HIGH_WATERMARK)]), [Ok(1), Ok(3)]);

    for shards in [3, 1] {
        broker.kill();
        broker.set("ringmill.shards", shards).boot();
        let mut client = broker.client();
        let bounds = [0, 1, 2].map(|index| (client.start_offset(&topic, index), client.end_offset(&topic, index)));
        assert_eq!(bounds, [(1, 3), (3, 3), (0, 3)]);
        assert_eq!(client.try_fetch(&topic, 0, 0), Err(ErrorCode::OffsetOutOfRange));
    }
}
