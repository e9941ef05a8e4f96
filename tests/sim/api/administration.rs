//! Administrative requests at any broker, with a controller and without.

use ringmill_net::client::requests;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::create_partitions_request::CreatePartitionsTopic;
use ringmill_wire::messages::describe_configs_request::DescribeConfigsResource;
use ringmill_wire::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use ringmill_wire::messages::{
    CreatePartitionsRequest, DescribeConfigsRequest, DescribeLogDirsRequest, FindCoordinatorRequest,
    IncrementalAlterConfigsRequest,
};

use super::{code, come_to_rest, crash, describe_quorum, node, partitions};
use crate::harness::{Client, Cluster, NodePlan, Roles, batch, batch_of, millis, refusal, scenario, secs};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;

async fn alter(client: &mut Client, (kind, name): (i8, &str), key: &str, value: &str) -> ErrorCode {
    let config = AlterableConfig::default().with_name(requests::text(key)).with_value(Some(requests::text(value)));
    let resource = AlterConfigsResource::default().with_resource_type(kind).with_resource_name(requests::text(name));
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource.with_configs(vec![config])]);
    code(client.call(&request).await.unwrap().responses[0].error_code)
}

async fn describe(client: &mut Client, (kind, name): (i8, &str), key: &str) -> Result<String, ErrorCode> {
    let resource = DescribeConfigsResource::default().with_resource_type(kind).with_resource_name(requests::text(name));
    let resource = resource.with_configuration_keys(Some(vec![requests::text(key)]));
    let response = client.call(&DescribeConfigsRequest::default().with_resources(vec![resource])).await.unwrap();
    let result = &response.results[0];
    result.configs.first().map(|config| config.value.as_ref().unwrap().to_string()).ok_or(code(result.error_code))
}

fn grow(name: &str, count: i32) -> CreatePartitionsRequest {
    let topic = CreatePartitionsTopic::default().with_name(requests::topic_name(name)).with_assignments(None);
    CreatePartitionsRequest::default().with_topics(vec![topic.with_count(count)])
}

#[test]
fn each_broker_passes_changes_on_and_shows_them_in_its_next_answer() {
    for is_combined in [true, false] {
        scenario(2, async move |world| {
            let cluster = match is_combined {
                true => Cluster::combined(&world, 3, &[]).await,
                false => Cluster::dedicated(&world, 3, 1, &[]).await,
            };
            let mut producers = Vec::new();
            for broker in cluster.brokers() {
                let mut client = broker.connect().await;
                client.create_topic("events", 2, 3, &[]).await.unwrap();
                assert_eq!(code(client.call(&grow("events", 3)).await.unwrap().results[0].error_code), ErrorCode::None);
                assert_eq!(partitions(&mut client, 13, "events").await.len(), 3);
                assert_eq!(alter(&mut client, (TOPIC, "events"), "retention.bytes", "77").await, ErrorCode::None);
                assert_eq!(describe(&mut client, (TOPIC, "events"), "retention.bytes").await.unwrap(), "77");
                client.delete_topic("events").await.unwrap();
                assert!(client.metadata(None).await.unwrap().topics.is_empty());

                let id = client.init_producer_id().await.unwrap().id;
                assert!(!producers.contains(&id));
                producers.push(id);
            }
        });
    }
}

#[test]
fn a_brokers_own_configs_and_log_dirs_are_asked_of_that_broker() {
    const KEY: &str = "message.max.bytes";
    scenario(2, async |world| {
        let cluster = Cluster::combined(&world, 3, &[]).await;
        cluster.client().create_assigned("events", &[&[1, 2], &[2, 3], &[3, 1]], &[]).await;
        let (mut first, mut second) = (node(&cluster, 1).connect().await, node(&cluster, 2).connect().await);

        assert_eq!(alter(&mut first, (BROKER, "2"), KEY, "5000").await, ErrorCode::InvalidRequest);
        assert_eq!(describe(&mut first, (BROKER, "2"), KEY).await, Err(ErrorCode::InvalidRequest));
        assert_eq!(alter(&mut first, (BROKER, "1"), KEY, "6000").await, ErrorCode::None);
        assert_eq!(alter(&mut first, (BROKER, ""), KEY, "7000").await, ErrorCode::None);
        come_to_rest(&cluster).await;
        assert_eq!(describe(&mut first, (BROKER, "1"), KEY).await.unwrap(), "6000");
        assert_eq!(describe(&mut second, (BROKER, "2"), KEY).await.unwrap(), "7000");

        let dirs = second.call(&DescribeLogDirsRequest::default().with_topics(None)).await.unwrap();
        let hosted = dirs.results[0].topics[0].partitions.iter().map(|partition| partition.partition_index);
        assert_eq!(Vec::from_iter(hosted), [0, 1]);
    });
}

#[test]
fn without_a_quorum_large_changes_give_up_the_memory_that_producers_need() {
    scenario(2, async |world| {
        let plans = [NodePlan::new(Roles::Broker, 1), NodePlan::new(Roles::Controller, 1)];
        let cluster = Cluster::stopped(&world, &plans, &["ringmill.memory.bytes=2097152"]);
        cluster.start().await;
        let topic = cluster.client().create_assigned("events", &[&[1]], &[]).await;
        crash(&cluster, &[2]).await;

        let mut admin = node(&cluster, 1).connect().await;
        let create = requests::create_topic("new", 1, 1, &[("retention.ms", &"1".repeat(30_000))]);
        let waiting = world.spawn(async move { admin.call(&create.with_timeout_ms(60_000)).await.unwrap() });
        world.sleep(millis(100)).await;

        let mut producer = node(&cluster, 1).connect().await;
        world.within(secs(10), "a large write", producer.produce(&topic, 0, batch_of(500_000))).await.unwrap();
        assert_eq!(code(waiting.join().await.topics[0].error_code), ErrorCode::RequestTimedOut);
    });
}

#[test]
fn without_a_quorum_changes_time_out_and_what_needs_none_is_answered_at_once() {
    scenario(2, async |world| {
        let cluster = Cluster::combined(&world, 3, &[]).await;
        let topic = cluster.client().create_assigned("events", &[&[1]], &[]).await;
        come_to_rest(&cluster).await;
        crash(&cluster, &[2, 3]).await;
        come_to_rest(&cluster).await;
        let mut client = node(&cluster, 1).connect().await;

        let prompt = async {
            client.produce(&topic, 0, batch("a")).await.unwrap();
            assert!(partitions(&mut client, 13, "wished-for").await.is_empty());
            assert_eq!(refusal(client.init_producer_id().await), ErrorCode::CoordinatorLoadInProgress);
            let found = client.call_at(3, &FindCoordinatorRequest::default()).await.unwrap();
            assert_eq!(code(found.error_code), ErrorCode::CoordinatorNotAvailable);
        };
        world.within(millis(100), "what needs no quorum", prompt).await;

        let changes = async {
            let create = requests::create_topic("new", 1, 1, &[]).with_timeout_ms(500);
            let delete = requests::delete_topic("events", 6).with_timeout_ms(500);
            [
                client.call(&create).await.unwrap().topics[0].error_code,
                client.call(&grow("events", 2).with_timeout_ms(500)).await.unwrap().results[0].error_code,
                client.call_at(6, &delete).await.unwrap().responses[0].error_code,
            ]
        };
        assert_eq!(world.within(secs(2), "three timeouts", changes).await.map(code), [ErrorCode::RequestTimedOut; 3]);
        assert_eq!(alter(&mut client, (TOPIC, "events"), "retention.bytes", "77").await, ErrorCode::RequestTimedOut);
        assert_eq!(code(client.call(&describe_quorum()).await.unwrap().error_code), ErrorCode::RequestTimedOut);
    });
}

#[test]
fn a_change_outlasts_a_short_timeout_while_there_is_a_controller() {
    scenario(2, async |world| {
        let cluster = Cluster::combined(&world, 3, &[]).await;
        let create = requests::create_topic("events", 20, 3, &[]).with_timeout_ms(1);
        let response = node(&cluster, 2).connect().await.call(&create).await.unwrap();
        assert_eq!(code(response.topics[0].error_code), ErrorCode::None);
    });
}
