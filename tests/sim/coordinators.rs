//! Committed offsets, through deaths, compaction, slow disks and failing ones.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;

use ringmill_net::client::ClientError;
use ringmill_rt::sim::DiskCall;
use ringmill_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use ringmill_wire::messages::offset_fetch_request::OffsetFetchRequestTopic;
use ringmill_wire::messages::{
    ConsumerGroupHeartbeatRequest, FindCoordinatorRequest, GroupId, IncrementalAlterConfigsRequest,
    OffsetCommitRequest, OffsetFetchRequest, TopicName, incremental_alter_configs_request,
};
use ringmill_wire::topic::CONSUMER_OFFSETS;
use ringmill_wire::{ErrorCode, StrBytes};

use crate::harness::{Broker, Client, Death, Scenario, millis, scenario, secs};

const TOPIC: &str = "events";
const GROUP: &str = "readers";
const SETTINGS: [&str; 2] = ["offsets.topic.num.partitions=2", "log.cleaner.backoff.ms=5"];

fn text(text: &'static str) -> StrBytes {
    StrBytes::from_static_str(text)
}

async fn broker_with_a_coordinator(world: &Scenario, offsets_configs: &[(&'static str, &'static str)]) -> Broker {
    use incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
    const TOPIC_RESOURCE: i8 = 2;

    let broker = world.broker(3, &SETTINGS).await;
    let mut client = broker.connect().await;
    client.create_topic(TOPIC, 1, 1, &[]).await.unwrap();
    let found = client.call_at(3, &FindCoordinatorRequest::default().with_key(text(GROUP))).await.unwrap();
    assert_eq!(found.error_code, 0);

    let set = |&(key, value)| AlterableConfig::default().with_name(text(key)).with_value(Some(text(value)));
    let topic =
        AlterConfigsResource::default().with_resource_type(TOPIC_RESOURCE).with_resource_name(text(CONSUMER_OFFSETS));
    let resources = vec![topic.with_configs(offsets_configs.iter().map(set).collect())];
    let altered = client.call(&IncrementalAlterConfigsRequest::default().with_resources(resources)).await.unwrap();
    assert_eq!(altered.responses[0].error_code, 0);
    broker
}

async fn commit(client: &mut Client, offset: i64) -> Result<ErrorCode, ClientError> {
    let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
    let topic = OffsetCommitRequestTopic::default().with_name(TopicName(text(TOPIC))).with_partitions(vec![partition]);
    let request = OffsetCommitRequest::default().with_group_id(GroupId(text(GROUP))).with_topics(vec![topic]);
    Ok(ErrorCode::from_code(client.call(&request).await?.topics[0].partitions[0].error_code))
}

async fn committed(client: &mut Client) -> Result<i64, ErrorCode> {
    let topic = OffsetFetchRequestTopic::default().with_name(TopicName(text(TOPIC))).with_partition_indexes(vec![0]);
    let request = OffsetFetchRequest::default().with_group_id(GroupId(text(GROUP))).with_topics(Some(vec![topic]));
    let response = client.call_at(5, &request).await.unwrap();
    match ErrorCode::from_code(response.error_code) {
        ErrorCode::None => Ok(response.topics[0].partitions[0].committed_offset),
        error => Err(error),
    }
}

fn is_offsets_log(path: &Path) -> bool {
    path.to_string_lossy().contains(CONSUMER_OFFSETS) && path.extension().is_some_and(|extension| extension == "log")
}

/// Commits rising offsets into tiny segments that are compacted all the while, and kills the broker again and again.
async fn survive(world: Scenario, death: Death, flush_messages: &'static str) {
    let configs =
        [("internal.segment.bytes", "1024"), ("min.cleanable.dirty.ratio", "0"), ("flush.messages", flush_messages)];
    let broker = broker_with_a_coordinator(&world, &configs).await;
    let acknowledged = Rc::new(Cell::new(0));
    for _ in 0..4 {
        let (mut client, progress) = (broker.connect().await, acknowledged.clone());
        let committer = world.spawn(async move {
            while let Ok(ErrorCode::None) = commit(&mut client, progress.get() + 1).await {
                progress.set(progress.get() + 1);
            }
        });
        let target = acknowledged.get() + world.pick(1..120) as i64;
        world.until("more commits", || acknowledged.get() >= target).await;
        broker.kill(death);
        broker.set_shards(world.pick(1..5));
        broker.start().await;
        world.sim.reset_connections(&broker.machine, &world.clients);
        committer.join().await;

        let found = committed(&mut broker.connect().await).await.unwrap();
        assert!((acknowledged.get()..=acknowledged.get() + 1).contains(&found), "{found} after {acknowledged:?}");
    }
}

#[test]
fn a_crash_loses_no_acknowledged_commit() {
    scenario(12, async |world| survive(world, Death::Crash, "1000000").await);
}

#[test]
fn with_flush_messages_1_a_power_loss_loses_no_acknowledged_commit() {
    scenario(12, async |world| survive(world, Death::PowerLoss, "1").await);
}

#[test]
fn a_reader_is_not_shown_a_commit_that_the_high_watermark_has_not_passed() {
    scenario(6, async |world| {
        let broker = broker_with_a_coordinator(&world, &[("flush.messages", "1")]).await;
        let (mut writer, mut reader) = (broker.connect().await, broker.connect().await);
        broker.machine.set_sync_latency(secs(2)..=secs(2));
        let write = world.spawn(async move { commit(&mut writer, 5).await.unwrap() });
        world.sleep(millis(500)).await;
        let read = world.spawn(async move { committed(&mut reader).await });

        world.sleep(secs(1)).await;
        assert!(!write.is_finished() && !read.is_finished());
        assert_eq!((write.join().await, read.join().await), (ErrorCode::None, Ok(5)));
    });
}

#[test]
fn after_a_failed_write_readers_get_an_error_and_never_no_offset() {
    scenario(6, async |world| {
        let broker = broker_with_a_coordinator(&world, &[]).await;
        let mut client = broker.connect().await;
        assert_eq!(commit(&mut client, 5).await.unwrap(), ErrorCode::None);
        broker.machine.fail_calls(DiskCall::Write, is_offsets_log);

        assert_eq!(commit(&mut client, 9).await.unwrap(), ErrorCode::CoordinatorNotAvailable);
        for _ in 0..5 {
            assert!(committed(&mut client).await.is_err());
            world.sleep(millis(300)).await;
        }
        broker.kill(Death::Crash);
        broker.machine.clear_faults();
        broker.start().await;
        assert!(matches!(committed(&mut broker.connect().await).await, Ok(5 | 9)));
    });
}

#[test]
fn only_a_changed_subscription_waits_as_long_as_with_kafka() {
    scenario(2, async |world| {
        let broker = broker_with_a_coordinator(&world, &[]).await;
        let mut client = broker.connect().await;
        world.sim.set_network_latency(millis(0)..=millis(0));
        let member = ConsumerGroupHeartbeatRequest::default().with_group_id(GroupId(text(GROUP)));
        let member = member.with_member_id(text("a"));
        let subscribing = |topic| member.clone().with_subscribed_topic_names(Some(vec![TopicName(text(topic))]));
        let join = subscribing(TOPIC).with_rebalance_timeout_ms(60_000).with_topic_partitions(Some(Vec::new()));
        let epoch = client.call(&join).await.unwrap().member_epoch;

        for (request, waits) in [(member.clone(), false), (subscribing("other"), true)] {
            let asked = world.rt.now();
            assert_eq!(client.call(&request.with_member_epoch(epoch)).await.unwrap().error_code, 0);
            assert_eq!(world.rt.now() - asked >= millis(5), waits);
        }
    });
}
