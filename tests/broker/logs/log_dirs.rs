//! DescribeLogDirs, and ListPartitionReassignments, which the tools send when they describe topics.

use ringmill_net::client::requests::topic_name;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::describe_log_dirs_request::DescribableLogDirTopic;
use ringmill_wire::messages::describe_log_dirs_response::DescribeLogDirsResult;
use ringmill_wire::messages::{DescribeLogDirsRequest, ListPartitionReassignmentsRequest};

use super::shared_broker;
use crate::harness::batches::sized;
use crate::harness::responses::code;

/// The number and size of each listed partition of a topic.
fn sizes(directory: &DescribeLogDirsResult, name: &str) -> Vec<(i32, i64)> {
    let listed = directory.topics.iter().filter(|topic| &**topic.name == name).flat_map(|topic| &topic.partitions);
    assert!(listed.clone().all(|partition| partition.offset_lag == 0 && !partition.is_future_key));
    let mut sizes: Vec<_> = listed.map(|partition| (partition.partition_index, partition.partition_size)).collect();
    sizes.sort_unstable();
    sizes
}

#[test]
fn every_version_gives_the_size_of_all_partitions_or_of_those_asked_for() {
    let broker = shared_broker();
    let mut client = broker.client();
    let (topic, batch) = (client.new_topic(3, &[]), sized(1000));
    for partition in [1, 2, 2] {
        client.produce(&topic, partition, batch.clone());
    }
    let size = batch.len() as i64;
    let some = |name| DescribableLogDirTopic::default().with_topic(topic_name(name)).with_partitions(vec![2, 99]);
    for version in client.versions::<DescribeLogDirsRequest>() {
        let mut describe = |topics| {
            let response = client.call_at(version, &DescribeLogDirsRequest::default().with_topics(topics));
            let [directory] = response.results.try_into().unwrap();
            assert_eq!([response.error_code, directory.error_code].map(code), [ErrorCode::None; 2]);
            assert_eq!(Some(&*directory.log_dir), broker.data().to_str());
            directory
        };
        let all = describe(None);
        assert_eq!(sizes(&all, &topic.name), [(0, 0), (1, size), (2, 2 * size)], "v{version}");
        assert_eq!(sizes(&all, "__cluster_metadata"), []);
        assert!(version < 4 || (1..=all.total_bytes).contains(&all.usable_bytes), "{all:?}");

        let chosen = describe(Some(vec![some(&topic.name), some("missing")]));
        assert_eq!((chosen.topics.len(), sizes(&chosen, &topic.name)), (1, vec![(2, 2 * size)]));
        assert_eq!(describe(Some(Vec::new())).topics, []);
    }
}

#[test]
fn no_partition_is_being_reassigned() {
    let broker = shared_broker();
    let mut client = broker.client();
    client.new_topic(1, &[]);
    let response = client.call(&ListPartitionReassignmentsRequest::default().with_topics(None));
    assert_eq!((code(response.error_code), response.topics), (ErrorCode::None, Vec::new()));
}
