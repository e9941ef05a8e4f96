//! How empty nodes become a cluster.

use super::*;

#[test]
fn one_three_or_five_founders_make_one_cluster_without_waiting_for_a_timeout() {
    for (seed, count) in (0..30).zip([1, 3, 5].into_iter().cycle()) {
        let cluster = Cluster::running(seed, &[vec![COMBINED; count], vec![BROKER]].concat());
        assert!(cluster.sim.elapsed() < secs(1), "seed {seed}: {:?}", cluster.sim.elapsed());
        cluster.assert_works("a");
        let status = cluster.describe();
        let voters: Vec<_> = status.voters.iter().map(|voter| voter.directory).collect();
        assert_eq!(voters, Vec::from_iter(cluster.nodes[..count].iter().map(|node| node.directory.get())));
        assert_eq!(Vec::from_iter(status.observers.iter().map(|observer| observer.node)), [cluster.nodes[count].id()]);
        assert_eq!(cluster.nodes[count].log(), None, "an observer stores nothing");
    }
}

#[test]
fn a_majority_of_the_founders_is_not_enough() {
    let cluster = Cluster::stopped(1, &[COMBINED; 3]);
    cluster.nodes[..2].iter().for_each(Node::launch);
    cluster.sim.run_for(secs(30));
    assert!(cluster.nodes.iter().all(|node| node.log().is_none()));

    cluster.nodes[2].launch();
    cluster.until_whole();
}

#[test]
fn founders_with_different_lists_found_nothing() {
    let cluster = Cluster::stopped(1, &[COMBINED; 4]);
    for (node, servers) in cluster.nodes.iter().zip(["1,2,3", "2,3,4", "2,3,4", "1,2,4"]) {
        let servers: Vec<_> = servers.split(',').map(|id| format!("n{id}:9093")).collect();
        node.set(&format!("controller.quorum.bootstrap.servers={}", servers.join(",")));
        node.launch();
    }
    cluster.sim.run_for(secs(30));
    assert!(cluster.nodes.iter().all(|node| node.log().is_none()));
}

#[test]
fn a_founder_finds_itself_under_a_name_that_it_does_not_know() {
    let cluster = Cluster::stopped(1, &[COMBINED; 3]);
    for node in &cluster.nodes {
        node.set("controller.quorum.bootstrap.servers=10.0.0.1:9093,10.0.0.2:9093,10.0.0.3:9093");
        node.launch();
    }
    cluster.until_whole();
    assert_eq!(cluster.voters(), [1, 2, 3]);
}

#[test]
fn wiped_founders_do_not_found_again_while_one_remembers() {
    let cluster = Cluster::running(1, &[COMBINED; 3]);
    for node in &cluster.nodes[..2] {
        node.machine.crash();
        node.wipe();
    }
    cluster.nodes[..2].iter().for_each(Node::launch);
    cluster.sim.run_for(secs(30));
    assert!(cluster.nodes[..2].iter().all(|node| node.log().is_none() && !node.is_ready()));
}

#[test]
fn a_node_that_knows_one_voter_finds_the_others() {
    let mut cluster = Cluster::running(1, &[CONTROLLER; 3]);
    let (broker, known) = (cluster.add(BROKER), cluster.follower());
    broker.set(&format!("controller.quorum.bootstrap.servers=n{}:9093", known.id()));
    assert!(broker.start());
    known.machine.crash();
    broker.create("a");
}

#[test]
fn a_whole_cluster_comes_back_from_a_power_loss_with_a_majority() {
    for seed in 0..20 {
        let cluster = Cluster::running(seed, &[COMBINED; 3]);
        cluster.follower().create("a");
        cluster.nodes.iter().for_each(|node| node.machine.power_loss());
        let absent = &cluster.nodes[seed as usize % 3];
        cluster.others(absent).for_each(Node::launch);
        cluster.until_whole();
        assert!(cluster.running_nodes().all(|node| node.image().topic("a").is_some()));
        cluster.until_fenced(absent);
    }
}

#[test]
fn a_wiped_node_that_once_founded_the_cluster_alone_rejoins_what_that_has_become() {
    for seed in 0..10 {
        let mut cluster = Cluster::running(seed, &[COMBINED]);
        for _ in 0..2 {
            let node = cluster.add(COMBINED);
            assert!(node.start() && node.add_voter(&node).is_ok());
        }
        let (first, id) = (&cluster.nodes[0], cluster.nodes[0].image().cluster_id());
        first.machine.crash();
        first.wipe();
        cluster.sim.run_for(millis(seed * 310));
        assert!(first.start() && !first.has_vote());
        assert_eq!(first.image().cluster_id(), id);
    }
}
