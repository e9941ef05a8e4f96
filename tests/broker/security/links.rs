//! The links between nodes: secured, and closed to ordinary clients.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use ringmill_cluster::replication::Greeting;
use ringmill_cluster::{BrokerEpoch, PEER_PREFACE};
use ringmill_wire::BrokerId;

use super::stores::{equip, trusting};
use crate::harness::certificates::Authority;
use crate::harness::{Client, Cluster, Node, eventually, login, ringmill_only};

const NODES: [i32; 3] = [1, 2, 3];

/// Replication is by SCRAM under TLS, and the quorum by certificates. It gives the stopped nodes, and
/// their inter-broker listeners' addresses.
fn secured(authority: &Authority, settings: &[(&str, &str)]) -> (Cluster, BTreeMap<i32, SocketAddr>) {
    let (mut cluster, mut addresses) = (Cluster::stopped(&NODES, &NODES, settings), BTreeMap::new());
    let jaas = r#"org.apache.kafka.common.security.scram.ScramLoginModule required username="node" password="ours";"#;
    for id in NODES {
        let node = &mut cluster[id];
        node.set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:SSL");
        addresses.insert(id, node.add_listener("INNER", "SASL_SSL"));
        equip(node, &authority.server(&format!("node-{id}")), authority);
        node.set_all(&[
            ("inter.broker.listener.name", "INNER"),
            ("sasl.enabled.mechanisms", "SCRAM-SHA-256"),
            ("sasl.mechanism.inter.broker.protocol", "SCRAM-SHA-256"),
            ("listener.name.inner.scram-sha-256.sasl.jaas.config", jaas),
            ("ringmill.scram.bootstrap.users", "SCRAM-SHA-256=[name=alice,password=hers]"),
            ("listener.name.controller.ssl.client.auth", "required"),
        ]);
    }
    (cluster, addresses)
}

fn broker_epoch(node: &Node) -> BrokerEpoch {
    let log = node.log();
    BrokerEpoch(log.split("with broker epoch ").nth(1).unwrap().lines().next().unwrap().trim().parse().unwrap())
}

/// What broker 2 says when it links to broker 1.
fn as_follower(cluster: &Cluster) -> Vec<u8> {
    let metadata = cluster.client().call(&ringmill_net::client::requests::metadata(Some(&[])));
    let greeting = Greeting {
        cluster: metadata.cluster_id.unwrap().parse().unwrap(),
        follower: BrokerId(2),
        follower_epoch: broker_epoch(&cluster[2]),
        follower_shard: 7,
        leader: BrokerId(1),
        leader_epoch: broker_epoch(&cluster[1]),
        leader_shard: 0,
    };
    greeting.encode()
}

#[test]
fn a_secured_cluster_replicates_and_fails_over_and_takes_no_client_for_a_node() {
    ringmill_only!();
    let authority = Authority::new("ours");
    let (mut cluster, inner) = secured(&authority, &[]);
    cluster.boot(&NODES);
    let topic = cluster.assigned_topic(&[&[1, 2, 3]], &[("min.insync.replicas", "2")]);
    let large = "x".repeat(700_000);
    cluster.produce(&topic, 0, &large);

    let tls = |identity| trusting(&cluster[1], &authority, identity);
    let by_login =
        |user, password| format!("{}{}security.protocol=SASL_SSL", tls(None), login("SCRAM-SHA-256", user, password));
    let greeting = as_follower(&cluster);
    let mut alice = Client::open_as(inner[&1], &by_login("alice", "hers")).unwrap();
    assert!(alice.has_topic(&topic.name));
    let mut poser = Client::introduced(inner[&1], &by_login("alice", "hers"));
    assert_eq!(poser.exchange_raw(&greeting), None);
    eventually("the poser is logged", || cluster[1].logged(&["User:alice is not a node's principal"]));
    assert_eq!(cluster[1].silent_client().exchange_raw(&greeting), None);
    let mut follower = Client::introduced(inner[&1], &by_login("node", "ours"));
    assert!(follower.exchange_raw(&greeting).is_some(), "a leader pings its follower");

    let certificate = authority.client("mallory");
    let mut poser = Client::introduced(cluster[1].controller_address, &tls(Some(&certificate)));
    assert_eq!(poser.exchange_raw(&PEER_PREFACE), None);
    eventually("the poser is logged", || cluster[1].logged(&["User:CN=mallory is not a node's principal"]));

    cluster.kill(&[1]);
    assert_eq!(cluster.produce(&topic, 0, "after"), 1);
    cluster.boot(&[1]);
    cluster.wait_until_in_sync(&topic.name);
    cluster.wait_until_identical(&topic);
    assert!(cluster.values(&topic, 0) == [&large, "after"]);
}

#[test]
fn where_the_nodes_are_listed_another_servers_certificate_makes_no_node() {
    ringmill_only!();
    let authority = Authority::new("ours");
    let listed = "User:CN=node-1;User:CN=node-2;User:CN=node-3";
    let cluster = secured(&authority, &[("ringmill.node.principals", listed)]).0.started();
    let web_server = trusting(&cluster[1], &authority, Some(&authority.server("web")));

    assert_eq!(Client::introduced(cluster[1].controller_address, &web_server).exchange_raw(&PEER_PREFACE), None);
    eventually("the poser is logged", || cluster[1].logged(&["User:CN=web is not a node's principal"]));
}

#[test]
fn with_no_trust_store_a_publicly_issued_certificate_makes_no_node() {
    ringmill_only!();
    let public = Authority::new("public");
    let (mut cluster, _) = secured(&public, &[("super.users", "User:CN=node-1;User:CN=node-2;User:CN=node-3")]);
    for id in NODES {
        let node = cluster[id].unset("ssl.truststore.type").unset("ssl.truststore.location");
        let mut command = node.command();
        command.env("SSL_CERT_FILE", node.file("system.pem", public.pem()));
        node.launch(command);
    }
    for id in NODES {
        cluster[id].wait_until_ready();
    }
    let web_server = trusting(&cluster[1], &public, Some(&public.server("web")));

    assert_eq!(Client::introduced(cluster[1].controller_address, &web_server).exchange_raw(&PEER_PREFACE), None);
    eventually("the poser is logged", || cluster[1].logged(&["User:CN=web is not a node's principal"]));
}
