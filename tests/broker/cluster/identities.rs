//! Nodes that are not who they claim to be. Each is turned away with a reason, and the cluster goes on unharmed.

use ringmill_net::client::{Topic, requests};

use crate::harness::{Client, Cluster, Node, Refusal, files, ringmill_only};

/// Runs a story once where brokers 1 to 3 only observe the quorum, and once where they are its voters. The topic has one
/// record, and broker 1 leads it.
fn among_observers_and_voters(story: impl Fn(&mut Cluster, &Topic)) {
    for voters in [&[Cluster::CONTROLLER][..], &[1, 2, 3]] {
        let mut cluster = Cluster::stopped(&[1, 2, 3], voters, &[]).started();
        let topic = cluster.assigned_topic(&[&[1, 2, 3]], &[]);
        cluster.produce(&topic, 0, "before");

        story(&mut cluster, &topic);

        cluster.produce(&topic, 0, "after");
        cluster.wait_until_identical(&topic);
        assert_eq!(cluster.values(&topic, 0), ["before", "after"]);
        for broker in cluster.client().call(&requests::metadata(None)).brokers {
            assert_eq!(broker.port, i32::from(cluster[broker.node_id.0].address.port()));
        }
    }
}

#[track_caller]
fn refusal_of(node: &mut Node) -> Refusal {
    let command = node.set("initial.broker.registration.timeout.ms", 300).command();
    node.spawn(command).refusal()
}

fn cluster_id(mut client: Client) -> String {
    client.call(&requests::metadata(None)).cluster_id.unwrap().to_string()
}

#[test]
fn a_second_node_with_the_same_id_is_refused() {
    ringmill_only!();
    among_observers_and_voters(|cluster, topic| {
        let Refusal { error, help, .. } = refusal_of(&mut cluster.newcomer(1));
        assert!(error.contains("node.id 1 is in use"), "{error}");
        assert!(help.contains("a node.id of its own"), "{help}");
        assert_eq!(cluster.wait_for_roles(topic, 1, &[1, 2, 3]).leader_epoch, 0);
    });
}

#[test]
fn a_copy_of_a_running_nodes_directory_is_refused() {
    ringmill_only!();
    among_observers_and_voters(|cluster, _| {
        let (mut twin, mut renumbered) = (cluster.newcomer(2), cluster.newcomer(4));
        cluster[2].stop();
        for copy in [&twin, &renumbered] {
            files::copy(&cluster[2].data(), &copy.data());
        }
        cluster[2].boot();

        let error = refusal_of(&mut twin).error;
        assert!(error.contains("is a copy of that of node 2"), "{error}");
        let error = refusal_of(&mut renumbered).error;
        assert!(error.contains("belongs to node 2, and node.id is 4"), "{error}");
    });
}

#[test]
fn a_directory_of_another_cluster_is_refused_and_keeps_its_records() {
    ringmill_only!();
    among_observers_and_voters(|cluster, _| {
        let mut loner = cluster.newcomer(3);
        let address = loner.address;
        loner.set("process.roles", "broker,controller").listen_on(address).boot();
        let (its_topic, its_cluster) = (loner.client().new_topic(1, &[]), cluster_id(loner.client()));
        loner.stop();

        let mut stranger = cluster.newcomer(3);
        files::copy(&loner.data(), &stranger.data());
        cluster[3].stop();
        let error = refusal_of(&mut stranger).error;
        assert!(error.contains(&its_cluster) && error.contains(&cluster_id(cluster.client())), "{error}");
        assert!(stranger.partition_directory(&its_topic, 0).exists());
        cluster[3].boot();
    });
}

#[test]
fn a_node_on_a_new_disk_copies_its_replicas_afresh() {
    ringmill_only!();
    among_observers_and_voters(|cluster, topic| {
        cluster.wipe(1);
        cluster[1].boot();
        cluster.wait_for_roles(topic, 2, &[1, 2, 3]);
    });
}
