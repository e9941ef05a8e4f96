use serde_json::json;

use super::{CRAWL, Operator, SETTINGS, fill, replicas};
use crate::harness::{Cluster, eventually, ringmill_only};

#[test]
fn a_running_voter_is_emptied_and_unregistered_once_it_has_stopped() {
    ringmill_only!();
    let (mut cluster, operator) = (Cluster::combined(SETTINGS), Operator::new());
    let wide = cluster.assigned_topic(&[&[1, 2, 3]], &[]);
    let topic = cluster.assigned_topic(&[&[3, 1], &[2, 3], &[1, 2], &[3, 2]], &[]);
    cluster.produce(&topic, 0, "kept");
    assert!(operator.run(&cluster, "cluster drain 9 -y").failure().contains("there is no broker 9"));
    assert!(operator.run(&cluster, "cluster drain 3 -y").failure().contains("needs 3 replicas, and only 2 brokers"));
    assert_eq!(replicas(&cluster, &topic)[0], [3, 1]);
    cluster.client().delete_topic(&wide);

    let output = operator.run(&cluster, "cluster drain 3 -y").output();
    assert!(output.contains("Stop it") && output.contains("remove-controller --controller-id 3"), "{output}");
    assert!(replicas(&cluster, &topic).iter().all(|ids| ids.len() == 2 && !ids.contains(&3)));
    assert_eq!(cluster.values(&topic, 0), ["kept"]);
    operator.assert_no_throttles(&cluster, &topic);

    cluster[3].stop();
    eventually("the broker is fenced", || cluster.client().brokers() == [1, 2]);
    assert!(operator.run(&cluster, "cluster drain 3").failure().contains("--yes"));
    let report = operator.run(&cluster, "cluster drain 3 -y --json").json();
    assert!(report["unregistered"] == true && report["voter"] == true, "{report}");
    assert!(operator.run(&cluster, "cluster drain 3 -y").failure().contains("the brokers are 1,2"));
}

#[test]
fn a_dead_broker_loses_all_that_has_another_copy_and_the_rest_is_named() {
    ringmill_only!();
    let (mut cluster, operator) = (Cluster::of_brokers(3, SETTINGS), Operator::new());
    let (topic, lone) = (cluster.assigned_topic(&[&[3, 1], &[2, 3]], &[]), cluster.assigned_topic(&[&[3]], &[]));
    cluster.produce(&topic, 0, "kept");
    cluster.kill(&[3]);
    eventually("the broker is fenced", || cluster.client().brokers() == [1, 2]);
    let rebalanced = operator.run(&cluster, "cluster rebalance -y");
    assert!(rebalanced.status == 0 && rebalanced.stderr.contains("cluster drain 3"), "{rebalanced:?}");
    assert_eq!(replicas(&cluster, &topic), [[3, 1], [2, 3]]);

    let file = operator.save(
        json!({"version": 1, "partitions": [{"topic": topic.name, "partition": 0, "replicas": [3]}]}).to_string(),
    );
    let failure = operator.run(&cluster, &format!("partition reassign execute {file} -y")).failure();
    assert!(failure.contains("only on brokers that are down: 3"), "{failure}");

    let drained = operator.run(&cluster, "cluster drain 3 -y");
    assert!(drained.stdout.contains("Finished 2 moves."), "{drained:?}");
    let failure = drained.failure();
    assert!(failure.contains(&format!("{}-0 cannot move, as there is no leader", lone.name)), "{failure}");
    assert!(replicas(&cluster, &topic).iter().all(|ids| ids.len() == 2 && !ids.contains(&3)));
    cluster.wait_until_identical(&topic);
    operator.assert_no_throttles(&cluster, &topic);

    cluster.client().delete_topic(&lone);
    assert!(operator.run(&cluster, "cluster drain 3 -y").output().contains("Broker 3 is unregistered"));
    assert_eq!(cluster.values(&topic, 0), ["kept"]);
}

#[test]
fn a_replica_that_was_moving_to_a_dead_broker_stays_where_it_is() {
    ringmill_only!();
    let (mut cluster, operator) = (Cluster::of_brokers(3, SETTINGS), Operator::new());
    let (topic, _) = (cluster.assigned_topic(&[&[1]], &[]), cluster.assigned_topic(&[&[1]], &[]));
    fill(&cluster, &topic, 0);
    let pin = format!("cluster rebalance -y --topic {} --brokers 3 --no-wait {CRAWL}", topic.name);
    operator.run(&cluster, &pin).output();
    cluster.kill(&[3]);
    eventually("the broker is fenced", || cluster.client().brokers() == [1, 2]);

    let report = operator.run(&cluster, "cluster drain 3 -y --json").json();
    assert!(report["bytes_to_copy"] == 0 && report["unregistered"] == true, "{report}");
    assert_eq!(replicas(&cluster, &topic), [[1]]);
    operator.assert_no_throttles(&cluster, &topic);
}
