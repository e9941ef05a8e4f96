//! Metadata, DescribeCluster and DescribeTopicPartitions.

use ringmill_net::client::requests::{self, topic_name};
use ringmill_wire::messages::describe_topic_partitions_request::{Cursor, TopicRequest};
use ringmill_wire::messages::metadata_request::MetadataRequestTopic;
use ringmill_wire::messages::{
    DescribeClusterRequest, DescribeTopicPartitionsRequest, MetadataRequest, MetadataResponse,
};
use ringmill_wire::{ClusterId, ErrorCode, TopicId};

use crate::harness::batches::batch;
use crate::harness::responses::code;
use crate::harness::{Broker, eventually, fresh_name};

const NOT_ASKED: i32 = i32::MIN;

/// Below v4 there is no other kind.
fn creating(names: Option<&[&str]>) -> MetadataRequest {
    requests::metadata(names).with_allow_auto_topic_creation(true)
}

fn lists(response: &MetadataResponse, name: &str) -> bool {
    response.topics.iter().any(|topic| topic.name == Some(topic_name(name)))
}

fn describing(names: &[&str]) -> DescribeTopicPartitionsRequest {
    let topics = names.iter().map(|name| TopicRequest::default().with_name(topic_name(name)));
    DescribeTopicPartitionsRequest::default().with_topics(topics.collect())
}

#[test]
fn every_version_describes_the_broker_and_a_topic() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(3, &[]);
    for version in client.versions::<MetadataRequest>() {
        let response = client.call_at(version, &creating(Some(&[&topic.name])));
        let [node] = &response.brokers[..] else { panic!("{response:?}") };
        assert_eq!((node.node_id.0, format!("{}:{}", &*node.host, node.port)), (1, broker.address.to_string()));
        assert_eq!(response.controller_id.0, if version < 1 { -1 } else { 1 });
        assert_eq!(response.cluster_id.is_some(), version >= 2);

        let [described] = &response.topics[..] else { panic!("{:?}", response.topics) };
        assert_eq!((code(described.error_code), described.is_internal), (ErrorCode::None, false));
        assert_eq!(TopicId(described.topic_id), if version < 10 { TopicId::ZERO } else { topic.id });
        assert_eq!(described.topic_authorized_operations, NOT_ASKED);
        let mut indexes: Vec<_> = described.partitions.iter().map(|partition| partition.partition_index).collect();
        indexes.sort_unstable();
        assert_eq!(indexes, [0, 1, 2]);
        for partition in &described.partitions {
            assert_eq!((code(partition.error_code), partition.leader_id.0), (ErrorCode::None, 1));
            assert_eq!(partition.leader_epoch, if version < 7 { -1 } else { 0 });
            assert!(
                partition.replica_nodes == [1] && partition.isr_nodes == [1] && partition.offline_replicas.is_empty()
            );
        }
    }
}

#[test]
fn null_means_all_topics_and_empty_means_none_except_in_v0() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    assert!(lists(&client.call_at(0, &creating(Some(&[]))), &topic.name));
    for version in client.versions::<MetadataRequest>().skip(1) {
        assert!(lists(&client.call_at(version, &creating(None)), &topic.name), "v{version}");
        assert_eq!(client.call_at(version, &creating(Some(&[]))).topics, [], "v{version}");
    }
}

#[test]
fn a_topic_can_be_looked_up_by_id_from_v12() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    let by_id = |id: TopicId| {
        let topic = MetadataRequestTopic::default().with_name(None).with_topic_id(id.0);
        MetadataRequest::default().with_topics(Some(vec![topic]))
    };
    for version in 12..=*client.versions::<MetadataRequest>().end() {
        assert!(lists(&client.call_at(version, &by_id(topic.id)), &topic.name));
        let unknown = client.call_at(version, &by_id(TopicId::from_random(77))).topics.remove(0);
        assert_eq!((code(unknown.error_code), unknown.name), (ErrorCode::UnknownTopicId, None));
    }
}

#[test]
fn every_version_creates_a_topic_if_it_may_and_the_name_is_valid() {
    let broker = Broker::shared();
    let mut client = broker.client();
    for version in client.versions::<MetadataRequest>() {
        let name = fresh_name();
        let first = code(client.call_at(version, &creating(Some(&[&name]))).topics[0].error_code);
        assert!([ErrorCode::UnknownTopicOrPartition, ErrorCode::None].contains(&first), "v{version}: {first}");
        eventually("the topic exists", || client.has_topic(&name));
        assert_eq!(client.describe(&name).partitions.len(), 1);

        let invalid = client.call_at(version, &creating(Some(&["no/slash"]))).topics.remove(0);
        assert_eq!((code(invalid.error_code), invalid.partitions.len()), (ErrorCode::InvalidTopicException, 0));
    }
}

#[test]
fn a_request_can_decline_auto_creation() {
    let broker = Broker::shared();
    let (mut client, name) = (broker.client(), fresh_name());
    for version in 4..=*client.versions::<MetadataRequest>().end() {
        let response = client.call_at(version, &requests::metadata(Some(&[&name])));
        assert_eq!(code(response.topics[0].error_code), ErrorCode::UnknownTopicOrPartition);
    }
    client.settle();
    assert!(!client.has_topic(&name));
}

#[test]
fn auto_creation_follows_the_brokers_settings_and_ids_survive_a_restart() {
    let mut broker = Broker::start_with(&[("num.partitions", "3")]);
    let mut client = broker.client();
    let cluster_id = client.call(&creating(Some(&["made"]))).cluster_id.unwrap();
    cluster_id.parse::<ClusterId>().unwrap();
    eventually("the topic exists", || client.has_topic("made"));
    let topic = client.attempt(async |connection| connection.topic("made").await).unwrap();
    assert_eq!(client.describe("made").partitions.len(), 3);
    client.wait_until_served(&topic, 3);
    assert_eq!(client.produce(&topic, 2, batch(&["a"])), 0);

    broker.set("auto.create.topics.enable", false).restart();
    let mut client = broker.client();
    let response = client.call(&creating(Some(&["unmade"])));
    assert_eq!(code(response.topics[0].error_code), ErrorCode::UnknownTopicOrPartition);
    assert_eq!(response.cluster_id, Some(cluster_id));
    assert_eq!(TopicId(client.describe("made").topic_id), topic.id);
    client.settle();
    assert!(!client.has_topic("unmade"));
}

#[test]
fn every_version_describes_the_cluster_as_metadata_does() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let cluster_id = client.call(&requests::metadata(Some(&[]))).cluster_id.unwrap();
    for version in client.versions::<DescribeClusterRequest>() {
        let response = client.call_at(version, &DescribeClusterRequest::default());
        assert_eq!((code(response.error_code), &response.cluster_id), (ErrorCode::None, &cluster_id));
        assert_eq!((response.controller_id.0, response.cluster_authorized_operations), (1, NOT_ASKED));
        let [node] = &response.brokers[..] else { panic!("{response:?}") };
        assert_eq!((node.broker_id.0, format!("{}:{}", &*node.host, node.port)), (1, broker.address.to_string()));
        assert!(!node.is_fenced);
    }
}

#[test]
fn a_broker_describes_no_other_type_of_endpoint() {
    let broker = Broker::shared();
    let mut client = broker.client();
    for version in client.versions::<DescribeClusterRequest>().skip(1) {
        for (endpoint_type, expected) in
            [(2, ErrorCode::MismatchedEndpointType), (9, ErrorCode::UnsupportedEndpointType)]
        {
            let response =
                client.call_at(version, &DescribeClusterRequest::default().with_endpoint_type(endpoint_type));
            assert_eq!(code(response.error_code), expected);
        }
    }
}

#[test]
fn with_no_authorizer_every_operation_is_allowed() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    let bits = |operations: &[i32]| operations.iter().map(|operation| 1 << operation).sum::<i32>();
    let (on_topic, on_cluster) = (bits(&[3, 4, 5, 6, 7, 8, 10, 11]), bits(&[5, 7, 8, 9, 10, 11, 12]));

    let request = requests::metadata(Some(&[&topic.name]))
        .with_include_topic_authorized_operations(true)
        .with_include_cluster_authorized_operations(true);
    let response = client.call_at(10, &request);
    assert_eq!(response.topics[0].topic_authorized_operations, on_topic);
    assert_eq!(response.cluster_authorized_operations, on_cluster);
    let request = DescribeClusterRequest::default().with_include_cluster_authorized_operations(true);
    assert_eq!(client.call(&request).cluster_authorized_operations, on_cluster);
    assert_eq!(client.call(&describing(&[&topic.name])).topics[0].topic_authorized_operations, on_topic);
}

#[test]
fn topic_partitions_are_described_in_pages_in_order_of_name() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let (first, second) = (client.new_topic(3, &[]), client.new_topic(4, &[]));
    let mut request = describing(&[&second.name, &first.name]).with_response_partition_limit(2);
    let mut pages = Vec::new();
    while pages.len() < 10 {
        let response = client.call(&request);
        let mut page = Vec::new();
        for topic in &response.topics {
            for partition in &topic.partitions {
                assert!(partition.leader_id == 1 && partition.replica_nodes == [1] && partition.isr_nodes == [1]);
                page.push((TopicId(topic.topic_id), partition.partition_index));
            }
        }
        pages.push(page);
        let Some(next) = response.next_cursor else { break };
        request.cursor =
            Some(Cursor::default().with_topic_name(next.topic_name).with_partition_index(next.partition_index));
    }
    let (a, b) = (first.id, second.id);
    assert_eq!(pages, [vec![(a, 0), (a, 1)], vec![(a, 2), (b, 0)], vec![(b, 1), (b, 2)], vec![(b, 3)]]);
    assert!(client.call(&describing(&[])).topics.iter().any(|topic| topic.topic_id == a.0), "none means all");
}

#[test]
fn describing_partitions_reports_unknown_topics_and_a_stray_cursor() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    let mut errors = |request: DescribeTopicPartitionsRequest| {
        client.call(&request).topics.iter().map(|topic| code(topic.error_code)).collect::<Vec<_>>()
    };

    assert_eq!(errors(describing(&[&topic.name, "unknown"])), [ErrorCode::None, ErrorCode::UnknownTopicOrPartition]);
    assert_eq!(errors(describing(&["no/slash"])), [ErrorCode::InvalidTopicException]);
    let stray = Cursor::default().with_topic_name(topic_name("elsewhere"));
    assert_eq!(errors(describing(&[&topic.name]).with_cursor(Some(stray))), [ErrorCode::InvalidRequest]);
}
