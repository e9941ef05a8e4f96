//! The ways to a first cluster: `ringmill cluster local`, and the files in `netserver/dist/cluster`.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ringmill_net::client::Topic;

use crate::harness::batches::batch;
use crate::harness::{Broker, Client, Cluster, Process, eventually, persist, ringmill_only, wait_for};

/// How far above the first port each port of three nodes is.
const PORTS: [u16; 9] = [0, 1, 2, 100, 101, 102, 200, 201, 202];
const PATIENT: &str = "broker.session.timeout.ms=120000";

/// `ringmill cluster local`, in the directory of a broker that never runs.
struct Local {
    first: SocketAddr,
    home: Broker,
}

impl Local {
    fn new() -> Self {
        let home = Broker::stopped();
        let first = wait_for("a run of ports is free", || {
            let first = Broker::free_address();
            PORTS.iter().all(|step| TcpListener::bind(above(first, *step)).is_ok()).then_some(first)
        });
        Self { first, home }
    }

    fn addresses(&self) -> [SocketAddr; 3] {
        [0, 1, 2].map(|step| above(self.first, step))
    }

    fn spawn(&self, setting: &str) -> Process {
        let port = self.first.port().to_string();
        self.home.spawn(self.home.ringmill(&["cluster", "local", "--port", &port, "--override", setting]))
    }

    #[track_caller]
    fn start(&self) -> Process {
        let mut process = self.spawn(PATIENT);
        let last_line = format!("bootstrap.servers={}\n", self.addresses().map(|at| at.to_string()).join(","));
        eventually("the cluster is announced", || {
            process.assert_running();
            process.stdout().ends_with(&last_line)
        });
        process
    }

    fn has_a_listener(&self) -> bool {
        PORTS.iter().any(|step| TcpStream::connect(above(self.first, *step)).is_ok())
    }
}

fn above(address: SocketAddr, step: u16) -> SocketAddr {
    SocketAddr::new(address.ip(), address.port() + step)
}

/// Creates a topic with the cluster's defaults, which must give it three replicas.
#[track_caller]
fn default_topic(address: SocketAddr) -> Topic {
    let mut client = Client::try_open(address).unwrap();
    let topic = client.attempt(async |connection| connection.create_topic("greetings", -1, -1, &[]).await).unwrap();
    assert_eq!(client.roles(&topic.name)[0].isr, [1, 2, 3]);
    topic
}

/// A connection to whichever of the nodes leads the topic's partition.
#[track_caller]
fn leader(addresses: &[SocketAddr], topic: &Topic) -> Client {
    let serves = |address: &SocketAddr| {
        let mut client = Client::try_open(*address).unwrap();
        client.attempt(async |connection| connection.end_offset(topic, 0).await).map(|_| client)
    };
    persist("the partition is served", || addresses.iter().map(serves).reduce(Result::or).unwrap())
}

#[test]
fn one_command_starts_a_cluster_that_stops_cleanly_and_keeps_its_records() {
    ringmill_only!();
    let local = Local::new();
    let mut process = local.start();
    let topic = default_topic(local.first);
    leader(&local.addresses(), &topic).produce(&topic, 0, batch(&["hello"]));

    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        process.signal(signal);
        assert_eq!(process.wait().code(), Some(0), "{signal}");
        assert_eq!(process.log().matches("stopped cleanly").count(), 3, "{signal}");
        assert!(!local.has_a_listener());

        process = local.start();
        assert_eq!(process.log().matches("no recovery needed").count(), 3, "{signal}");
        assert_eq!(leader(&local.addresses(), &topic).values(&topic, 0), ["hello"]);
    }
    process.signal(Signal::SIGKILL);
    eventually("the nodes end with the command", || !local.has_a_listener());
}

#[test]
fn a_local_cluster_outlives_one_node_and_says_how_to_bring_it_back() {
    ringmill_only!();
    let local = Local::new();
    let mut process = local.start();
    let topic = default_topic(local.first);
    let pid = process.stdout().split("node 1: pid ").nth(1).unwrap().split(',').next().unwrap().parse().unwrap();
    kill(Pid::from_raw(pid), Signal::SIGKILL).unwrap();

    let file = wait_for("the command tells of it", || {
        Some(process.log().split_once("To bring it back: ringmill start ")?.1.split_once('\n')?.0.to_owned())
    });
    let survivors = &local.addresses()[1..];
    leader(survivors, &topic).produce(&topic, 0, batch(&["hello"]));

    let _returned = local.home.spawn(local.home.ringmill(&["start", &file]));
    eventually("the node is in sync again", || leader(survivors, &topic).roles(&topic.name)[0].isr == [1, 2, 3]);
    process.signal(Signal::SIGTERM);
    assert_eq!(process.wait().code(), Some(0));
}

#[test]
fn a_local_cluster_that_cannot_start_says_why_and_leaves_no_node_running() {
    ringmill_only!();
    let local = Local::new();
    for (setting, reason) in [("node.id=7", "sets it for each node"), ("num.partitions=0", "num.partitions")] {
        let error = local.spawn(setting).refusal().error;
        assert!(error.contains(reason), "{error}");
        assert!(!local.home.directory().join("ringmill-cluster").exists());
    }

    let squatter = TcpListener::bind(local.addresses()[1]).unwrap();
    let mut process = local.spawn(PATIENT);
    assert_eq!(process.wait().code(), Some(1));
    let log = process.log();
    assert!(log.lines().any(|line| line.starts_with("[node 2] error: ") && line.contains("in use")));
    assert!(log.contains("error: node 2 exited with status 1 before the cluster was up"));
    drop(squatter);
    assert!(!local.has_a_listener());
}

#[test]
fn the_shipped_files_start_a_cluster_with_only_their_ports_changed() {
    ringmill_only!();
    let mut cluster = Cluster::stopped(&[1, 2, 3], &[1, 2, 3], &[]);
    let mut moves = Vec::new();
    for id in 1..=3 {
        let node = &cluster[id];
        moves.extend([(9091 + id, node.address), (9191 + id, node.controller_address), (9643 + id, node.http_address)]);
    }
    for id in 1..=3 {
        let name = format!("node-{id}.properties");
        let shipped = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("dist/cluster").join(&name));
        let moved = |text: String, (port, to): &(i32, SocketAddr)| {
            text.replace(&format!(":{port}"), &format!(":{}", to.port()))
        };
        std::fs::write(cluster[id].directory().join(&name), moves.iter().fold(shipped.unwrap(), moved)).unwrap();
        let command = cluster[id].ringmill(&["start", &name, "--override", PATIENT]);
        cluster[id].launch(command);
    }
    (1..=3).for_each(|id| cluster[id].wait_until_ready());

    let topic = default_topic(cluster[1].address);
    cluster.produce(&topic, 0, "hello");
    let leader = cluster.roles(&topic.name)[0].leader;
    cluster[leader].stop();
    assert_eq!(cluster.values(&topic, 0), ["hello"]);
}
