//! `ringmill cluster status`.

use ringmill_net::client::requests::topic_name;
use ringmill_wire::messages::AlterPartitionReassignmentsRequest;
use ringmill_wire::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use serde_json::{Value, json};

use super::topic::{against, assert_tells};
use crate::harness::{Cluster, eventually, persist, ringmill_only};

fn column(rows: &Value, name: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[test]
fn the_true_controller_a_fenced_broker_and_each_kind_of_unhealthy_partition_are_shown() {
    ringmill_only!();
    let mut cluster = Cluster::of_brokers(3, &[]);
    let topic = cluster.assigned_topic(&[&[1, 2], &[3, 1]], &[("min.insync.replicas", "2")]);
    let wide = cluster.assigned_topic(&[&[1, 2, 3]], &[("min.insync.replicas", "2")]);
    let lone = cluster.assigned_topic(&[&[3], &[1]], &[("min.insync.replicas", "2")]);
    let address = cluster[1].address;
    let status = against(address, "cluster status --json").json();
    let controller = json!({ "id": Cluster::CONTROLLER, "epoch": cluster.client().quorum().leader_epoch });
    assert_eq!([&status["healthy"], &status["controller"]], [&json!(true), &controller]);
    assert_eq!(column(&status["quorum"]["voters"], "lag"), json!([0]));
    assert_eq!(column(&status["quorum"]["observers"], "id"), json!([1, 2, 3]));
    assert_eq!(column(&status["brokers"], "replica_count"), json!([4, 2, 3]));
    assert_eq!([&status["partition_count"], &status["unhealthy_partitions"]], [&json!(5), &json!([])]);

    cluster.kill(&[3]);
    eventually("the broker is fenced", || cluster.client().brokers() == [1, 2]);
    let status = against(address, "cluster status --json").json();
    assert_eq!(status["healthy"], false);
    assert_eq!(column(&status["brokers"], "state"), json!(["live", "live", "fenced"]));
    assert_eq!(column(&status["unhealthy_partitions"], "leader"), json!([null, 1, 1]));
    let table = against(address, "cluster status").output();
    assert_tells(&table, "not healthy\ncontroller: 100, in epoch");
    assert_tells(&table, &format!("{} 0 - 3 - offline", lone.name));
    assert_tells(&table, &format!("{} 1 1 3,1 1 under-min-isr,under-replicated", topic.name));
    assert_tells(&table, &format!("{} 0 1 1,2,3 1,2 under-replicated", wide.name));

    // A move to a dead broker cannot end.
    let partition = ReassignablePartition::default().with_replicas(Some(vec![1.into(), 3.into()]));
    let moved = ReassignableTopic::default().with_name(topic_name(&topic.name)).with_partitions(vec![partition]);
    let answer = cluster.client().call(&AlterPartitionReassignmentsRequest::default().with_topics(vec![moved]));
    assert_eq!(answer.responses[0].partitions[0].error_code, 0);
    assert_tells(&against(address, "cluster status").output(), &format!("{} 0 1 1,+3,-2 1,2 moving", topic.name));
}

#[test]
fn with_no_controller_it_tells_what_a_broker_knows_and_then_fails() {
    ringmill_only!();
    let mut cluster = Cluster::combined(&[]);
    let (controller, topic) = (cluster.controller(), cluster.assigned_topic(&[&[1], &[2], &[3]], &[]));
    let (other, survivor) = (controller % 3 + 1, (controller + 1) % 3 + 1);
    // Frozen first, the controller cannot fence the other.
    cluster.pause(controller);
    cluster.kill(&[controller, other]);

    let command = "cluster status --json --timeout 2";
    let ran = persist("the survivor answers in time", || {
        let ran = against(cluster[survivor].address, command);
        if ran.stdout.is_empty() { Err(ran) } else { Ok(ran) }
    });
    let status: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_tells(&ran.failure(), "no controller answered");
    assert_eq!(
        [&status["healthy"], &status["controller"], &status["quorum"]],
        [&json!(false), &json!(null), &json!(null)]
    );
    let state = |id| if id == survivor { "live" } else { "unreachable" };
    assert_eq!(column(&status["brokers"], "state"), json!([1, 2, 3].map(state)));
    assert_eq!(column(&status["unhealthy_partitions"], "topic"), json!([topic.name, topic.name]));
    assert_eq!(status["unhealthy_partitions"][0]["problems"], json!(["leader-unreachable"]));
}
