use std::fs;
use std::process::{Command, Stdio};

use ringmill_net::client::requests::text;
use ringmill_wire::messages::IncrementalAlterConfigsRequest;
use ringmill_wire::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use serde_json::json;

use super::{CRAWL, Operator, SETTINGS, fill, replicas, throttles};
use crate::harness::{Cluster, eventually, ringmill_only};

#[test]
fn a_new_broker_gets_its_share_by_the_fewest_moves_once_someone_agrees() {
    ringmill_only!();
    let (cluster, operator) = (Cluster::of_brokers(4, SETTINGS), Operator::new());
    let topic = cluster.assigned_topic(&[&[1, 2, 3], &[1, 3, 2], &[1, 2, 3], &[2, 3, 1]], &[]);
    (0..4).for_each(|partition| _ = cluster.produce(&topic, partition, "kept"));
    let before = replicas(&cluster, &topic);

    let file = operator.save("earlier");
    let write_plan = || operator.run(&cluster, &format!("cluster rebalance --dry-run --write-plan {file}"));
    assert!(write_plan().failure().contains("exists already"));
    assert_eq!(fs::read_to_string(&file).unwrap(), "earlier");
    fs::remove_file(&file).unwrap();
    let preview = operator.run(&cluster, &format!("cluster rebalance --dry-run --json --write-plan {file}")).json();
    assert_eq!(preview["stage"], "planned");
    assert!(write_plan().stderr.contains("is kept as it is"));
    let new_broker =
        json!({"id": 4, "replicas": {"before": 0, "after": 3}, "preferred_leaders": {"before": 0, "after": 1}});
    assert_eq!(preview["brokers"][3], new_broker);
    let batch_bytes = cluster.leader(&topic, 0).fetch(&topic, 0, 0).len();
    assert_eq!(preview["bytes_to_copy"], 3 * batch_bytes);
    assert!(operator.run(&cluster, "cluster rebalance").failure().contains("--yes"));
    assert_eq!(replicas(&cluster, &topic), before);

    let output = operator.run(&cluster, "cluster rebalance --yes").output();
    assert!(output.contains("0 -> 3") && output.contains("50.00 MB/s"), "{output}");
    assert!(output.contains("Ctrl-C stops only the waiting") && output.contains("Finished "), "{output}");
    let mut leaders = Vec::from_iter(cluster.wait_until_in_sync(&topic.name).iter().map(|roles| roles.leader));
    leaders.sort_unstable();
    assert_eq!(leaders, [1, 2, 3, 4]);
    cluster.wait_until_identical(&topic);
    (0..4).for_each(|partition| assert_eq!(cluster.values(&topic, partition), ["kept"]));
    operator.assert_no_throttles(&cluster, &topic);
    operator.run(&cluster, &format!("partition reassign verify {file}")).output();
    assert_eq!(operator.run(&cluster, "cluster rebalance").output(), "Nothing needs to move.\n");
    fs::remove_file(&file).unwrap();
    assert!(write_plan().stderr.contains("is not written") && !fs::exists(&file).unwrap());
}

#[test]
fn a_throttle_left_by_a_finished_move_does_not_slow_the_next() {
    ringmill_only!();
    let (cluster, operator) = (Cluster::of_brokers(2, SETTINGS), Operator::new());
    let topic = cluster.assigned_topic(&[&[1]], &[]);
    operator.run(&cluster, &format!("cluster rebalance -y --brokers 2 --no-wait {CRAWL}")).output();
    cluster.wait_for_roles(&topic, 2, &[2]);
    eventually("the move is over", || operator.moving(&cluster).is_empty());

    operator.run(&cluster, "cluster rebalance -y --brokers 1 --no-wait").output();
    assert_eq!(throttles(&cluster, &topic)["1 follower.replication.throttled.rate"], "50000000");
}

#[test]
fn a_topic_gets_more_replicas_or_is_pinned_and_no_other_moves() {
    ringmill_only!();
    let (cluster, operator) = (Cluster::of_brokers(3, SETTINGS), Operator::new());
    let [topic, other] = [(); 2].map(|()| cluster.assigned_topic(&[&[1], &[1]], &[]));
    cluster.produce(&topic, 0, "kept");
    let rebalance =
        |flags: &str| operator.run(&cluster, &format!("cluster rebalance -y --topic {} {flags}", topic.name));
    let sorted = || replicas(&cluster, &topic).into_iter().map(|mut ids| (ids.sort_unstable(), ids).1);

    rebalance("--replication-factor 3 --throttle none").output();
    assert!(sorted().all(|ids| ids == [1, 2, 3]));
    assert!(rebalance("--brokers 2,3").failure().contains("needs 3 replicas, and only 2 brokers"));
    assert!(rebalance("--brokers 2,9").failure().contains("there is no broker 9"));
    assert!(rebalance("--topic missing").failure().contains("there is no topic 'missing'"));
    assert_eq!(rebalance("--throttle 50").status, 2);
    assert!(rebalance("--brokers 2,3 --replication-factor 2").stderr.contains("will have fewer replicas"));
    assert!(sorted().all(|ids| ids == [2, 3]));

    assert_eq!(cluster.values(&topic, 0), ["kept"]);
    assert_eq!(replicas(&cluster, &other), [[1], [1]]);
    operator.run(&cluster, &format!("cluster rebalance -y --exclude-topic {}", topic.name)).output();
    assert!(sorted().all(|ids| ids == [2, 3]));
    assert_ne!(replicas(&cluster, &other), [[1], [1]]);
}

#[test]
fn a_second_run_finishes_a_killed_one_and_leaves_the_operators_own_throttles() {
    ringmill_only!();
    let (cluster, operator) = (Cluster::of_brokers(2, SETTINGS), Operator::new());
    let topic = cluster.assigned_topic(&[&[1]], &[("leader.replication.throttled.replicas", "7:1")]);
    fill(&cluster, &topic, 0);
    let rate = AlterableConfig::default().with_name(text("leader.replication.throttled.rate"));
    let broker = AlterConfigsResource::default().with_resource_type(4).with_resource_name(text("1"));
    let broker = broker.with_configs(vec![rate.with_value(Some(text("123456")))]);
    cluster[1].client().call(&IncrementalAlterConfigsRequest::default().with_resources(vec![broker]));
    let own = throttles(&cluster, &topic);
    assert_eq!(own.len(), 2);

    let mut first = Command::new(env!("CARGO_BIN_EXE_ringmill"));
    first.args(operator.arguments(&cluster, &format!("cluster rebalance -y --brokers 2 {CRAWL}")));
    let mut first = first.stdout(Stdio::null()).spawn().unwrap();
    eventually("the move is under way", || !operator.moving(&cluster).is_empty());
    first.kill().unwrap();
    first.wait().unwrap();
    let set = throttles(&cluster, &topic);
    assert_eq!(set["topic leader.replication.throttled.replicas"], "0:1,7:1");
    assert_eq!(set["topic follower.replication.throttled.replicas"], "0:2");
    assert_eq!(set["1 leader.replication.throttled.rate"], "1000");
    assert_eq!(set["2 follower.replication.throttled.rate"], "1000");

    assert_eq!(operator.run(&cluster, "cluster rebalance -y --no-wait --json").json()["stage"], "started");
    assert_eq!(throttles(&cluster, &topic), set);
    let report = operator.run(&cluster, "cluster rebalance -y --throttle 1GB --json").json();
    assert_eq!((&report["stage"], &report["moves"][0]["under_way"]), (&json!("finished"), &json!(true)));
    assert_eq!(replicas(&cluster, &topic), [[2]]);
    assert_eq!(throttles(&cluster, &topic), own);
}
