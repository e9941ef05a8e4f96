//! Changes to topics, which any broker takes and all brokers follow.

use ringmill_net::client::requests::{self, text, topic_name};
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::create_partitions_request::CreatePartitionsTopic;
use ringmill_wire::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use ringmill_wire::messages::{CreatePartitionsRequest, IncrementalAlterConfigsRequest};

use crate::harness::batches::sized;
use crate::harness::responses::code;
use crate::harness::{Client, Cluster, eventually, files, fresh_name, ringmill_only};

const TOPIC_RESOURCE: i8 = 2;

#[track_caller]
fn grow(client: &mut Client, name: &str, count: i32) -> ErrorCode {
    let topic = CreatePartitionsTopic::default().with_name(topic_name(name)).with_count(count).with_assignments(None);
    let request = CreatePartitionsRequest::default().with_topics(vec![topic]).with_timeout_ms(30_000);
    code(client.call(&request).results[0].error_code)
}

#[track_caller]
fn configure(client: &mut Client, name: &str, key: &str, value: &str) -> ErrorCode {
    let config = AlterableConfig::default().with_name(text(key)).with_value(Some(text(value)));
    let topic = AlterConfigsResource::default().with_resource_type(TOPIC_RESOURCE).with_resource_name(text(name));
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![topic.with_configs(vec![config])]);
    code(client.call(&request).responses[0].error_code)
}

/// Whether any directory of the broker's, in use or not, is named after the topic.
fn has_files_of(cluster: &Cluster, id: i32, name: &str) -> bool {
    files::names(&cluster[id].data()).iter().any(|entry| entry.starts_with(name))
}

#[test]
fn any_broker_takes_admin_requests_and_shows_the_change_as_it_answers() {
    ringmill_only!();
    let cluster = Cluster::stopped(&[1, 2, 3, 4], &[1, 2, 3], &[]).started();
    for id in cluster.live_brokers() {
        let (mut admin, name) = (cluster[id].client(), fresh_name());
        let topic = admin.attempt(async |connection| connection.create_topic(&name, 1, 3, &[]).await).unwrap();
        assert_eq!(admin.roles(&name).len(), 1, "at broker {id}");
        assert_eq!(grow(&mut admin, &name, 2), ErrorCode::None);
        assert_eq!(admin.roles(&name).len(), 2, "at broker {id}");

        assert_eq!(configure(&mut admin, &name, "max.message.bytes", "100"), ErrorCode::None);
        let mut leader = cluster.leader(&topic, 1);
        eventually("the leader has the new limit", || {
            leader.try_produce(&topic, 1, sized(200)) == Err(ErrorCode::MessageTooLarge)
        });

        admin.attempt(async |connection| connection.delete_topic(&name).await).unwrap();
        assert!(!admin.has_topic(&name), "at broker {id}");
        eventually("the topic's files are gone", || !(1..=4).any(|id| has_files_of(&cluster, id, &name)));

        let refused = admin.call(&requests::create_topic(&name, 1, 5, &[])).topics.remove(0);
        assert_eq!(code(refused.error_code), ErrorCode::InvalidReplicationFactor);
        assert!(refused.error_message.unwrap().contains('4'), "the controller's reason is passed on");
    }
}

#[test]
fn a_broker_that_was_down_deletes_what_was_deleted_and_keeps_none_of_it_for_a_namesake() {
    ringmill_only!();
    let mut cluster = Cluster::of_brokers(2, &[]);
    let [deleted, replaced] = [(); 2].map(|()| cluster.new_topic(1, 2, &[]));
    for topic in [&deleted, &replaced] {
        cluster.produce(topic, 0, "old");
    }
    cluster.kill(&[2]);
    let mut admin = cluster.client();
    admin.delete_topic(&deleted);
    admin.delete_topic(&replaced);
    let namesake = admin.attempt(async |connection| connection.create_topic(&replaced.name, 1, 2, &[]).await).unwrap();
    cluster.produce(&namesake, 0, "new");
    assert!(has_files_of(&cluster, 2, &deleted.name));

    cluster[2].boot();
    eventually("the deleted topic's files are gone", || !has_files_of(&cluster, 2, &deleted.name));
    cluster.wait_until_identical(&namesake);
    cluster[1].stop();
    assert_eq!(cluster.values(&namesake, 0), ["new"]);
}
