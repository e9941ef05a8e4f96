//! Roles, founders, and the clocks between nodes.

use std::time::Duration;

use ringmill_config::{NoticeKind, Status, broker_key, describe_broker, topic_key};

use crate::{assert_refused, load, notices, show};

const COMBINED: &str = "listeners=PLAINTEXT://:9092,C://:9093\ncontroller.listener.names=C\n";
const BROKER: &str = "process.roles=broker\ncontroller.listener.names=C\n";
const CONTROLLER: &str = "process.roles=controller\nlisteners=C://:9093\ncontroller.listener.names=C\n";
const THREE: &str = "controller.quorum.voters=1@a:9093,2@b:9093,3@[::1]:9093\n";

fn founders(file: &str) -> String {
    load(file).config.cluster.founders.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

#[test]
fn the_files_of_the_sample_cluster_load_without_a_notice_and_agree_on_the_founders() {
    let files = [
        include_str!("../../../../netserver/dist/cluster/node-1.properties"),
        include_str!("../../../../netserver/dist/cluster/node-2.properties"),
        include_str!("../../../../netserver/dist/cluster/node-3.properties"),
    ];
    for (index, file) in files.into_iter().enumerate() {
        let loaded = load(&file.replace("#broker.rack", "broker.rack"));
        assert_eq!((loaded.notices, loaded.config.caution_about_defaults()), (vec![], None));
        assert_eq!(founders(file), founders(files[0]));
        let own = &loaded.config.cluster.founders[index];
        assert_eq!((own.id, own.port), (Some(loaded.config.node_id), loaded.config.controller_listeners[0].port));
    }
}

#[test]
fn a_plain_broker_has_no_controller_listener_and_a_dedicated_controller_no_other() {
    let common = "controller.quorum.bootstrap.servers=localhost:9093\ncontroller.listener.names=CONTROLLER\n";
    let broker = load(&format!(
        "{common}process.roles=broker\nnode.id=2\nlisteners=PLAINTEXT://localhost:9092\n\
         inter.broker.listener.name=PLAINTEXT\nlistener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT"
    ))
    .config;
    assert_eq!((broker.cluster.is_broker, broker.cluster.is_controller), (true, false));
    assert_eq!((broker.listeners.len(), broker.controller_listeners.len(), broker.cluster.founders.len()), (1, 0, 1));
    assert_eq!(broker.cluster.inter_broker_listener.as_deref(), Some("PLAINTEXT"));

    let controller = load(&format!(
        "{common}process.roles=controller\nlisteners=CONTROLLER://:9093\n\
         advertised.listeners=CONTROLLER://localhost:9093"
    ))
    .config;
    assert_eq!((controller.cluster.is_broker, controller.cluster.is_controller), (false, true));
    assert_eq!((controller.listeners.len(), controller.controller_listeners.len()), (0, 1));
    assert_eq!((controller.caution_about_defaults(), controller.cluster.inter_broker_listener), (None, None));
}

#[test]
fn the_voters_beat_the_bootstrap_servers_and_name_a_listener_that_has_no_host() {
    let file = format!("{COMBINED}{THREE}controller.quorum.bootstrap.servers=z:1");
    assert_eq!(founders(&file), "1@a:9093,2@b:9093,3@[::1]:9093");
    assert_eq!(load(&file).config.controller_listeners[0].advertised_host.as_deref(), Some("a"));
    assert_eq!([&file, ""].map(|file| load(file).config.cluster.controller_listener), ["C", "CONTROLLER"]);
}

#[test]
fn a_node_founds_alone_only_if_its_file_can_mean_no_other() {
    let with = |host: &str, servers: &str| {
        founders(&format!(
            "listeners=PLAINTEXT://:9092,C://{host}:9093\ncontroller.listener.names=C\n\
             controller.quorum.bootstrap.servers={servers}"
        ))
    };
    assert_eq!(founders("controller.quorum.voters=1@anywhere:1"), "");
    assert_eq!(with("me", "ME:9093"), "");
    assert_eq!(with("", "localhost:9093,127.0.0.1:9093"), "");
    for (host, servers) in [
        ("me", "other:9093"),
        ("", "perhaps-me:9093"),
        ("127.0.0.2", "localhost:9093"),
        ("", "localhost:9093,localhost:9094,localhost:9095"),
    ] {
        assert_eq!(with(host, servers), servers);
    }
}

#[test]
fn roles_voters_and_listeners_that_do_not_fit_together_are_refused() {
    let map = "listener.security.protocol.map=PLAINTEXT:PLAINTEXT";
    assert_refused(&[
        ("process.roles=", "has no role"),
        (BROKER, "does not say where its quorum is"),
        (CONTROLLER, "does not say where its quorum is"),
        (&format!("{BROKER}{THREE}"), "node 1 is a voter, but"),
        (&format!("{COMBINED}{THREE}node.id=4"), "node 4, which is not among the voters"),
        (THREE, "no listener for the other nodes"),
        (&format!("{BROKER}{THREE}{COMBINED}node.id=4"), "this node is only a broker"),
        (&format!("{CONTROLLER}{THREE}{COMBINED}"), "this node is only a controller"),
        (&format!("{CONTROLLER}{THREE}advertised.listeners=PLAINTEXT://a:1"), "no listener named PLAINTEXT"),
        (&format!("{BROKER}{THREE}node.id=4\n{map}"), "add C:PLAINTEXT"),
        ("controller.quorum.voters=a:1", "is not id@host:port"),
        ("controller.quorum.voters=1@:1", "is not id@host:port"),
        ("controller.quorum.bootstrap.servers=1@a:1", "is not host:port"),
        ("controller.quorum.voters=1@a:1,1@b:1", "its own id"),
        ("controller.quorum.voters=1@a:1,2@A:1", "its own address"),
        ("controller.quorum.voters=1@a:0,2@b:0,3@c:0", "a fixed port"),
    ]);
}

#[test]
fn a_file_that_sets_one_clock_of_failure_detection_gets_the_other_to_suit() {
    for (file, heartbeat_ms, session_ms) in [
        ("", 100, 1500),
        ("broker.heartbeat.interval.ms=2000", 2000, 9000),
        ("broker.heartbeat.interval.ms=20", 20, 1500),
        ("broker.session.timeout.ms=9000", 100, 9000),
        ("broker.session.timeout.ms=200", 40, 200),
    ] {
        let loaded = load(&format!("{COMBINED}{file}"));
        let cluster = &loaded.config.cluster;
        let expected = [heartbeat_ms, session_ms].map(Duration::from_millis);
        assert_eq!(([cluster.heartbeat_interval, cluster.session_timeout], loaded.notices), (expected, vec![]));
        let listed = show(&describe_broker(&loaded.config), "broker.session.timeout.ms");
        assert!(listed.starts_with(&format!("{session_ms}/")), "{listed}");
    }
}

#[test]
fn settings_that_protect_less_than_they_seem_to_get_a_caution() {
    for (file, expected) in [
        (format!("{THREE}default.replication.factor=3"), "min.insync.replicas at 1"),
        (format!("{THREE}default.replication.factor=3\nmin.insync.replicas=1"), "min.insync.replicas=1: "),
        ("controller.quorum.voters=1@a:1,2@b:1".into(), "2 voters survive no more failures than 1"),
        ("broker.heartbeat.interval.ms=1000\nbroker.session.timeout.ms=1500".into(), "under a third"),
        ("default.replication.factor=3".into(), "while there is one node"),
    ] {
        let notices = load(&format!("{COMBINED}{file}")).notices;
        let [notice] = &notices[..] else { panic!("{file:?} gave {notices:?}") };
        assert!(notice.kind == NoticeKind::Caution && notice.message.contains(expected), "{notice}");
    }
    assert_eq!(notices(&format!("{COMBINED}{THREE}default.replication.factor=2")), [""; 0]);
}

#[test]
fn only_the_rack_aware_selector_sends_consumers_to_followers() {
    let class = "replica.selector.class=org.apache.kafka.common.replica";
    let is_rack_aware = |name| load(&format!("{class}.{name}")).config.cluster.rack_aware_reads;
    assert_eq!(["RackAwareReplicaSelector", "LeaderSelector"].map(is_rack_aware), [true, false]);
    assert_refused(&[("replica.selector.class=a.Mine", "RackAwareReplicaSelector")]);
}

#[test]
fn the_keys_that_decide_what_may_be_lost_are_applied() {
    for name in ["min.insync.replicas", "unclean.leader.election.enable"] {
        assert_eq!([broker_key(name), topic_key(name)].map(|key| key.unwrap().status), [Status::Applied; 2]);
    }
}
