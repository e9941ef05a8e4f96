//! Nodes that are not who they say, and connections that are no node's.

use std::net::SocketAddr;

use bytes::BytesMut;
use ringmill_cluster::PEER_PREFACE;

use super::*;

#[test]
fn a_copy_of_a_running_nodes_directory_is_refused_and_the_original_goes_on() {
    for seed in 0..15 {
        let mut cluster = Cluster::running(seed, &[COMBINED, COMBINED, COMBINED, BROKER]);
        let copy = cluster.add(if seed % 3 == 2 { BROKER } else { COMBINED });
        let original = [cluster.controller(), cluster.follower(), &cluster.nodes[3]][seed as usize % 3];
        let epoch = cluster.describe().epoch;
        copy.copy(original);
        assert_explains(&copy.refusal(), &format!("a copy of that of node {}", original.id()), "empty log.dirs");

        cluster.assert_works("a");
        assert!(original.is_running() && original.fences().is_empty());
        assert_eq!(cluster.describe().epoch, epoch);
    }
}

#[test]
fn a_directory_that_has_moved_from_a_silent_machine_is_no_copy() {
    let mut cluster = Cluster::running(1, &[COMBINED; 3]);
    let (heir, dead) = (cluster.add(COMBINED), cluster.follower());
    cluster.isolate(dead);
    dead.machine.crash();
    heir.copy(dead);
    assert!(heir.start());
    cluster.until("its new address is known", || heir.image().voters().contains(&heir.as_voter()));

    cluster.controller().machine.crash();
    heir.create("a");
}

#[test]
fn a_controller_with_the_id_of_a_running_node_is_refused() {
    for seed in 0..6 {
        let mut cluster = Cluster::running(seed, &[CONTROLLER, CONTROLLER, CONTROLLER, BROKER]);
        let twin = cluster.add(CONTROLLER);
        let id = [cluster.controller(), cluster.follower(), &cluster.nodes[3]][seed as usize % 3].id();
        twin.set(&format!("node.id={id}"));
        assert_explains(&twin.refusal(), &format!("node.id {id} is in use"), "a node.id of its own");
        cluster.assert_works("a");
    }
}

#[test]
fn a_directory_of_another_cluster_is_refused_and_left_as_it_was() {
    for role in [COMBINED, BROKER] {
        let mut cluster = Cluster::running(1, &[COMBINED; 3]);
        let stranger = cluster.add(COMBINED);
        stranger.set("controller.quorum.bootstrap.servers=n4:9093");
        assert!(stranger.start());
        stranger.stop().unwrap().unwrap();
        let log = stranger.log();

        stranger.set(&format!("controller.quorum.bootstrap.servers={}", cluster.servers));
        if role == BROKER {
            stranger.set("listeners=PLAINTEXT://n4:9092 process.roles=broker");
        }
        let refusal = stranger.refusal();
        for node in [&stranger, &cluster.nodes[0]] {
            assert_explains(&refusal, &node.image().cluster_id().to_string(), "log.dirs");
        }
        assert_eq!(stranger.log(), log);
        cluster.assert_works("a");
    }
}

#[test]
fn a_stranger_at_a_voters_address_stops_nobody_but_itself() {
    let cluster = Cluster::running(1, &[COMBINED; 3]);
    let node = cluster.follower();
    node.machine.crash();
    node.wipe();
    node.set(&format!("controller.quorum.bootstrap.servers=n{}:9093", node.id()));
    cluster.isolate(node);
    assert!(node.start());
    cluster.sim.heal_all();
    cluster.sim.run_for(secs(10));
    cluster.others(node).for_each(|other| other.create(&format!("t{}", other.id())));
    assert_eq!(node.image().topics().len(), 0);

    node.stop().unwrap().unwrap();
    node.set(&format!("controller.quorum.bootstrap.servers={}", cluster.servers));
    assert_explains(&node.refusal(), "belong to cluster", "log.dirs");
    cluster.assert_works("a");
}

#[test]
fn a_connection_that_is_no_nodes_is_closed() {
    let cluster = Cluster::running(1, &[COMBINED; 3]);
    let address = SocketAddr::new(cluster.controller().machine.ip(), 9093);
    let after_preface = |bytes: &[u8]| [&PEER_PREFACE, bytes].concat();
    let openings =
        [vec![], b"GET / HTTP/1.1".to_vec(), after_preface(&[]), after_preface(&[0xff; 9]), after_preface(&[0; 9])];
    for opening in openings {
        let read = cluster.sim.block_on(&cluster.follower().machine, move |rt| async move {
            let stream = rt.connect(address).await.unwrap();
            stream.write_all(&opening).await.unwrap();
            rt.timeout(secs(20), stream.read(&mut BytesMut::new(), 100)).await.map(Result::unwrap_or_default)
        });
        assert_eq!(read, Some(Some(0)));
    }
    cluster.assert_works("a");
}

#[test]
fn another_clusters_controller_that_has_a_nodes_id_does_not_stop_that_node() {
    let mut cluster = Cluster::running(1, &[CONTROLLER; 3]);
    let (stranger, node) = (cluster.add(COMBINED), &cluster.nodes[0]);
    stranger.set("node.id=1 controller.quorum.bootstrap.servers=n4:9093");
    assert!(stranger.start());
    node.stop().unwrap().unwrap();
    node.set(&format!("controller.quorum.bootstrap.servers={},n4:9093", cluster.servers));
    assert!(node.start());
    cluster.sim.run_for(secs(5));
    assert!(node.is_running() && stranger.is_running());
}
