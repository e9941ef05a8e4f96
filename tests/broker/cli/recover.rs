//! `ringmill cluster recover`.

use std::fs;

use ringmill_net::client::requests;
use ringmill_wire::messages::AlterPartitionReassignmentsRequest;
use ringmill_wire::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use serde_json::json;

use super::run::{Ran, ringmill};
use crate::harness::{Cluster, Node, eventually, files, persist, ringmill_only};

const MIN_ISR_2: &[(&str, &str)] = &[("min.insync.replicas", "2")];
const AUTO_JOIN: &[(&str, &str)] = &[("controller.quorum.auto.join.enable", "true")];

fn recover(node: &Node, flags: &[&str]) -> Ran {
    ringmill(&[&["cluster", "recover", node.properties().to_str().unwrap()], flags].concat())
}

fn cluster_id(cluster: &Cluster) -> String {
    cluster.client().call(&requests::metadata(None)).cluster_id.unwrap().to_string()
}

fn wait_for_voters(cluster: &Cluster, count: usize) {
    eventually("the controllers have their votes", || cluster.client().quorum().current_voters.len() == count);
}

fn wipe(node: &Node) {
    fs::remove_dir_all(node.data()).unwrap();
}

#[test]
fn a_cluster_that_lost_two_of_three_voters_comes_back_with_every_acknowledged_record() {
    ringmill_only!();
    let mut cluster = Cluster::combined(AUTO_JOIN);
    let topic = cluster.assigned_topic(&[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]], MIN_ISR_2);
    let gone = cluster.assigned_topic(&[&[2, 3]], &[]);
    let values: Vec<_> = (0..20).map(|number| number.to_string()).collect();
    (0..3).for_each(|partition| values.iter().for_each(|value| _ = cluster.produce(&topic, partition, value)));
    let (id, producer) = (cluster_id(&cluster), cluster.client().new_producer().id);
    cluster.kill(&[2, 3]);
    [2, 3].into_iter().for_each(|id| wipe(&cluster[id]));

    assert!(recover(&cluster[1], &["--yes"]).failure().contains("is locked"));
    cluster.kill(&[1]);
    let untouched = files::contents(&cluster[1].data());
    assert!(recover(&cluster[2], &["--yes"]).failure().contains("holds a metadata log"));
    assert!(recover(&cluster[1], &["--yes", "--lost", "9"]).failure().contains("node 9 is no broker"));
    let unasked = recover(&cluster[1], &[]);
    assert!(unasked.stdout.contains(&id) && unasked.stdout.contains(&topic.name), "{unasked:#?}");
    assert!(unasked.failure().contains("--yes"));
    let preview = recover(&cluster[1], &["--dry-run", "--json"]).json();
    assert!(preview["voters"] == json!([1, 2, 3]) && preview["lost_brokers"] == json!([2, 3]), "{preview:#}");
    let topics = preview["topics"].as_array().unwrap();
    assert!(
        topics.iter().all(|it| it["no_replica_left"] == if it["name"] == gone.name { json!([0]) } else { json!([]) })
    );
    assert!(files::contents(&cluster[1].data()) == untouched && !cluster[2].data().exists());

    assert!(recover(&cluster[1], &["--yes"]).output().contains("now the only voter"));
    cluster.boot(&[1]);
    assert_eq!(cluster_id(&cluster), id);
    cluster.roles_once(&topic.name, "the survivor leads", |roles| roles.iter().all(|roles| roles.leader == 1));
    assert!(cluster.client().new_producer().id > producer);

    cluster.boot(&[2, 3]);
    wait_for_voters(&cluster, 3);
    cluster.wait_until_identical(&topic);
    cluster.wait_until_in_sync(&gone.name);
    cluster.kill(&[1]);
    cluster.wait_until_in_sync(&topic.name);
    for partition in 0..3 {
        assert_eq!(cluster.produce(&topic, partition, "after"), 20);
        assert_eq!(cluster.values(&topic, partition)[..20], values);
    }
}

#[test]
fn records_that_are_newer_than_the_survivors_metadata_are_kept() {
    ringmill_only!();
    let mut cluster = Cluster::stopped(&[1, 2, 3, 4], &[1, 2, 3], &[]).started();
    let topic = cluster.assigned_topic(&[&[1, 4]], &[]);
    cluster.produce(&topic, 0, "known");
    cluster.kill(&[1]);
    cluster.wait_for_roles(&topic, 4, &[4]);
    cluster.produce(&topic, 0, "unheard of");
    let unknown = cluster.assigned_topic(&[&[4]], &[]);
    cluster.produce(&unknown, 0, "spared");
    let (epoch, producer) = (cluster.roles(&topic.name)[0].leader_epoch, cluster[4].client().new_producer().id);
    cluster.kill(&[2, 3]);

    recover(&cluster[1], &["--yes"]).output();
    cluster.boot(&[1]);
    let stopped = cluster[4].take_process().wait();
    assert_eq!(stopped.code(), Some(1), "a broker that kept running does not take the older metadata for a change");
    assert_eq!(cluster.roles(&topic.name)[0].leader, -1, "the election waits for the other survivor");
    cluster.boot(&[4]);
    assert!(cluster.wait_until_in_sync(&topic.name)[0].leader_epoch > epoch);
    persist("every record is read", || match cluster.values(&topic, 0) {
        values if values == ["known", "unheard of"] => Ok(()),
        values => Err(values),
    });
    assert!(cluster[1].client().new_producer().id > producer);
    let [aside] = &files::ending_with(&cluster[4].data(), "-stray")[..] else { panic!("one directory is set aside") };
    assert!(files::batches(aside).windows(6).any(|bytes| bytes == b"spared"));
}

#[test]
fn a_replica_whose_move_the_survivor_never_saw_is_set_aside() {
    ringmill_only!();
    let mut cluster = Cluster::stopped(&[1, 2, 3, 4], &[1, 2, 3], &[]).started();
    let topic = cluster.assigned_topic(&[&[2]], &[]);
    cluster.produce(&topic, 0, "spared");
    let knows_it = || cluster[1].client().call(&requests::metadata(None)).topics.iter().any(|it| it.error_code == 0);
    eventually("the survivor knows the topic", knows_it);
    cluster.kill(&[1]);
    let partition = ReassignablePartition::default().with_replicas(Some(vec![4.into()]));
    let moved = ReassignableTopic::default().with_name(requests::topic_name(&topic.name));
    let request =
        AlterPartitionReassignmentsRequest::default().with_topics(vec![moved.with_partitions(vec![partition])]);
    eventually("the move is accepted", || cluster[4].client().call(&request).error_code == 0);
    cluster.wait_for_roles(&topic, 4, &[4]);
    eventually("the old replica is gone", || !cluster[2].data().join(format!("{}-0", topic.name)).exists());
    cluster.kill(&[2, 3, 4]);

    recover(&cluster[1], &["--yes", "--kept", "2"]).output();
    fs::remove_dir_all(cluster[2].data().join("ringmill.metadata")).unwrap();
    cluster.boot(&[1, 2]);
    cluster.wait_for_roles(&topic, 2, &[2]);
    cluster.boot(&[4]);
    let [aside] = &files::ending_with(&cluster[4].data(), "-stray")[..] else { panic!("one directory is set aside") };
    assert!(files::batches(aside).windows(6).any(|bytes| bytes == b"spared"));
}

#[test]
fn old_voters_that_come_back_stop_and_then_rejoin_with_their_records() {
    ringmill_only!();
    let mut cluster = Cluster::combined(AUTO_JOIN);
    let topic = cluster.assigned_topic(&[&[2, 3]], &[]);
    cluster.produce(&topic, 0, "kept");
    cluster.kill(&[1]);
    cluster.new_topic(1, 1, &[]);
    let warned = recover(&cluster[1], &["--dry-run"]);
    assert!(warned.stderr.contains("the address of voter 2"), "{warned:#?}");
    cluster.kill(&[2, 3]);

    recover(&cluster[1], &["--yes", "--kept", "2,3"]).output();
    cluster.boot(&[1]);
    let epoch = cluster.client().quorum().leader_epoch;
    for old in [2, 3].map(|id| cluster[id].spawn(cluster[id].command())) {
        let refusal = old.refusal();
        assert!(refusal.error.contains("has been rebuilt") && refusal.help.contains("ringmill.metadata"));
    }
    assert_eq!(cluster.client().quorum().leader_epoch, epoch);

    [2, 3].into_iter().for_each(|id| fs::remove_dir_all(cluster[id].data().join("ringmill.metadata")).unwrap());
    cluster.boot(&[2, 3]);
    wait_for_voters(&cluster, 3);
    cluster.wait_until_in_sync(&topic.name);
    assert_eq!(cluster.produce(&topic, 0, "more"), 1);
    assert_eq!(cluster.values(&topic, 0), ["kept", "more"]);
}
