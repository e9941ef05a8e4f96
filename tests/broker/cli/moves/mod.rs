//! `cluster rebalance`, `cluster drain` and `partition reassign`.

mod drain;
mod reassign;
mod rebalance;

use std::collections::BTreeMap;

use ringmill_net::client::Topic;
use ringmill_net::client::requests::text;
use ringmill_wire::messages::DescribeConfigsRequest;
use ringmill_wire::messages::describe_configs_request::DescribeConfigsResource;
use tempfile::TempDir;

use super::run::{Ran, ringmill};
use crate::harness::batches::sized;
use crate::harness::{Cluster, files};

/// Too slow for a [`fill`]ed partition to move within a test.
const CRAWL: &str = "--throttle 1kB";
const SETTINGS: &[(&str, &str)] = &[("auto.leader.rebalance.enable", "false"), ("ringmill.shards", "1")];

/// Someone at a shell, with a home of their own.
struct Operator(TempDir);

impl Operator {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn arguments(&self, cluster: &Cluster, command: &str) -> Vec<String> {
        let mut line = format!("{command} -b {}", cluster[cluster.live_brokers()[0]].address);
        if !command.contains("reassign list") && !command.contains("reassign export") {
            line += &format!(" --state-directory {}", self.0.path().join("state").display());
        }
        line.split_whitespace().map(str::to_owned).collect()
    }

    fn run(&self, cluster: &Cluster, command: &str) -> Ran {
        ringmill(&self.arguments(cluster, command))
    }

    /// Saves a file, and returns its path.
    fn save(&self, content: impl AsRef<[u8]>) -> String {
        let path = self.0.path().join("plan.json");
        std::fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    fn moving(&self, cluster: &Cluster) -> Vec<serde_json::Value> {
        self.run(cluster, "partition reassign list --json").json()["moves"].as_array().unwrap().clone()
    }

    #[track_caller]
    fn assert_no_throttles(&self, cluster: &Cluster, topic: &Topic) {
        assert_eq!(throttles(cluster, topic), BTreeMap::new());
        assert_eq!(files::names(&self.0.path().join("state")), [""; 0]);
    }
}

fn fill(cluster: &Cluster, topic: &Topic, partition: i32) {
    let mut leader = cluster.leader(topic, partition);
    (0..8).for_each(|_| _ = leader.produce(topic, partition, sized(500_000)));
}

fn replicas(cluster: &Cluster, topic: &Topic) -> Vec<Vec<i32>> {
    cluster.wait_until_in_sync(&topic.name).into_iter().map(|roles| roles.replicas).collect()
}

/// Those set on the topic and on each live broker, as "WHERE KEY".
fn throttles(cluster: &Cluster, topic: &Topic) -> BTreeMap<String, String> {
    const SET_AT_RUN_TIME: [i8; 2] = [1, 2];
    let live = cluster.live_brokers();
    let brokers = live.iter().map(|id| (*id, 4, id.to_string(), id.to_string()));
    let mut found = BTreeMap::new();
    for (asked, kind, name, label) in brokers.chain([(live[0], 2, topic.name.clone(), "topic".to_owned())]) {
        let resource = DescribeConfigsResource::default().with_resource_type(kind).with_resource_name(text(&name));
        let request = DescribeConfigsRequest::default().with_resources(vec![resource.with_configuration_keys(None)]);
        for config in cluster[asked].client().call(&request).results.remove(0).configs {
            let is_throttle = config.name.contains("throttled") || config.name.contains("alter.log.dirs");
            if is_throttle && SET_AT_RUN_TIME.contains(&config.config_source) {
                found.insert(format!("{label} {}", config.name), config.value.unwrap().to_string());
            }
        }
    }
    found
}
