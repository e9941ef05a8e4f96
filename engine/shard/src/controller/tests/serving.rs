//! Requests, from a node that is alone and from one of many.

use ringmill_cluster::{Question, Reply, TopicToDelete};
use ringmill_wire::TopicId;

use super::*;

fn lone_node() -> Node {
    Cluster::running(1, &[COMBINED]).nodes.remove(0)
}

fn syncs(node: &Node) -> u64 {
    node.machine.disk_counts(|_| true).syncs
}

fn submit(node: &Node, request: ControllerRequest) -> usize {
    node.submit(Question::Controller(request))
}

fn succeeds(node: &Node, number: usize) -> bool {
    matches!(node.await_reply(number), Some(Reply::Controller(response)) if is_created(&response))
}

#[test]
fn a_restart_keeps_the_cluster_and_its_topics() {
    let node = lone_node();
    node.create("a");
    let before = node.image();
    node.stop().unwrap().unwrap();
    assert!(node.start());
    assert_eq!(node.image().cluster_id(), before.cluster_id());
    assert_eq!(node.image().topic("a").unwrap().id(), before.topic("a").unwrap().id());
}

#[test]
fn waiting_requests_share_one_sync_and_even_a_refusal_follows_their_delta() {
    let node = lone_node();
    let (synced, deltas) = (syncs(&node), node.deltas());
    let [first, repeat, other] = ["a", "a", "b"].map(|name| submit(&node, create(name)));
    assert!(!succeeds(&node, repeat) && node.image().topic("a").is_some());
    assert!(succeeds(&node, first) && succeeds(&node, other));
    assert_eq!((syncs(&node) - synced, node.deltas() - deltas), (1, 1));
}

#[test]
fn a_lone_node_writes_nothing_for_a_request_that_changes_nothing() {
    let node = lone_node();
    node.create("a");
    let before = (syncs(&node), node.deltas());
    assert!(!is_created(&node.ask(create("a")).unwrap()));
    assert_eq!((syncs(&node), node.deltas()), before);
}

#[test]
fn more_than_may_wait_for_the_disk_at_once_is_answered_in_full() {
    let cluster = Cluster::running(1, &[CONTROLLER, CONTROLLER, CONTROLLER, BROKER]);
    let node = &cluster.nodes[3];
    let requests = (0..5).map(|n| create_bulky(&format!("bulky{n}"))).chain((0..100).map(|n| create(&format!("t{n}"))));
    for number in requests.map(|request| submit(node, request)).collect::<Vec<_>>() {
        assert!(node.await_reply(number).is_some());
    }
    assert!(node.image().topic("bulky4-0").is_some() && node.image().topic("t99").is_some());
}

#[test]
fn the_log_stays_small_however_long_its_history() {
    let node = lone_node();
    let delete = ControllerRequest::DeleteTopics(vec![TopicToDelete { name: Some("a".into()), id: TopicId::ZERO }]);
    for _ in 0..300 {
        node.create("a");
        node.ask(delete.clone()).unwrap();
    }
    node.stop().unwrap().unwrap();
    assert!(node.log().unwrap().len() < store::MIN_APPENDED_BYTES + 64 * 1024);
}

#[test]
fn a_lone_node_that_is_idle_is_never_woken() {
    let cluster = Cluster::running(1, &[COMBINED]);
    cluster.sim.run_for(secs(1));
    let trace = cluster.sim.trace_hash();
    cluster.sim.run_for(secs(60));
    assert_eq!(cluster.sim.trace_hash(), trace);
}

#[test]
fn a_request_takes_effect_once_however_its_controller_ends() {
    for seed in 0..60 {
        let cluster = Cluster::running(seed, &[CONTROLLER, CONTROLLER, CONTROLLER, BROKER]);
        let (controller, broker) = (cluster.controller(), &cluster.nodes[3]);
        let number = submit(broker, create("a"));
        cluster.sim.run_for(Duration::from_micros(cluster.sim.random_u64() % 8_000));
        match seed % 4 {
            0 => controller.machine.crash(),
            1 => controller.machine.power_loss(),
            2 => cluster.isolate(controller),
            _ => cluster.sim.reset_connections(&controller.machine, &broker.machine),
        }
        assert!(succeeds(broker, number), "seed {seed}");
    }
}

#[test]
fn a_deposed_controller_answers_nothing_from_its_stale_image() {
    let cluster = Cluster::running(1, &[COMBINED; 3]);
    let (old, other) = (cluster.controller(), cluster.follower());
    cluster.isolate(old);
    let sync = submit(old, ControllerRequest::Sync);
    other.create("a");
    assert_eq!(old.reply(sync), None);

    cluster.sim.heal_all();
    assert!(old.await_reply(sync).is_some() && old.image().topic("a").is_some());
}

#[test]
fn a_seed_replays_exactly() {
    let trace = || {
        let cluster = Cluster::running(7, &[COMBINED; 5]);
        cluster.isolate(cluster.controller());
        cluster.sim.run_for(secs(10));
        cluster.sim.trace_hash()
    };
    assert_eq!(trace(), trace());
}
