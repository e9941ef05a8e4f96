//! Each reason not to start: one error that names the cause, and a cure.

use std::fs;
use std::net::TcpListener;

use nix::libc;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::harness::batches::batch;
use crate::harness::{Broker, Refusal, files, is_kafka, ringmill_only};

#[track_caller]
fn refusal(broker: &Broker) -> Refusal {
    broker.spawn(broker.command()).refusal()
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{text:?} does not say {words:?}");
}

/// As [`refusal`], for a data directory that must be left exactly as it is.
#[track_caller]
fn refusal_of_directory(broker: &Broker) -> Refusal {
    let before = files::contents(&broker.data());
    let refusal = refusal(broker);
    assert_says(&refusal.error, broker.data().to_str().unwrap());
    assert_eq!(files::contents(&broker.data()), before);
    refusal
}

#[test]
fn without_io_uring() {
    ringmill_only!();
    let broker = Broker::stopped();
    for errno in [libc::ENOSYS, libc::EPERM] {
        let (rules, denial) = ([(libc::SYS_io_uring_setup, vec![])].into(), SeccompAction::Errno(errno as u32));
        let filter =
            SeccompFilter::new(rules, SeccompAction::Allow, denial, std::env::consts::ARCH.try_into().unwrap());
        let program = BpfProgram::try_from(filter.unwrap()).unwrap();
        // A filter binds the thread that takes it on, and that thread's children.
        let spawn_filtered = || {
            seccompiler::apply_filter(&program).unwrap();
            broker.spawn(broker.command())
        };
        let refusal = std::thread::scope(|scope| scope.spawn(spawn_filtered).join().unwrap()).refusal();
        assert_says(&refusal.error, "io_uring");
        assert_says(&refusal.help, "seccomp");
    }
}

#[test]
fn with_too_little_locked_memory() {
    ringmill_only!();
    let broker = Broker::stopped();
    let refusal = broker.spawn(broker.command_under_ulimit("-l 64")).refusal();
    assert_says(&refusal.error, "locked memory");
    assert_says(&refusal.error, "64 KiB");
    assert_says(&refusal.help, "ulimit -l");
}

#[test]
fn with_its_port_or_its_chosen_http_port_taken() {
    ringmill_only!();
    let mut broker = Broker::stopped();
    for (address, key) in [(broker.address, "listeners"), (broker.http_address, "ringmill.http.listener")] {
        let _taken = TcpListener::bind(address).unwrap();
        let refusal = refusal(&broker);
        assert_says(&refusal.error, &address.to_string());
        assert_says(&refusal.help, key);
    }
    // A refusal leaves nothing in the way of the next start.
    broker.boot();
}

#[test]
fn with_no_file_and_port_9092_taken() {
    ringmill_only!();
    let broker = Broker::stopped();
    // If this fails, the port is taken just the same.
    let _taken = TcpListener::bind("127.0.0.1:9092");
    let refusal = broker.spawn(broker.ringmill(&["start", "--override", "ringmill.http.listener=none"])).refusal();
    assert_says(&refusal.error, "127.0.0.1:9092");
}

#[test]
fn on_a_directory_that_another_broker_holds() {
    ringmill_only!();
    let mut broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    broker.listen_on(Broker::free_address()).set("ringmill.http.listener", "none");

    let refusal = refusal(&broker);
    assert_says(&refusal.error, broker.data().to_str().unwrap());
    assert!(["lock", "in use"].iter().any(|words| refusal.error.contains(words)), "{refusal:?}");
    assert_eq!(client.produce(&topic, 0, batch(&["undisturbed"])), 0);
}

#[test]
fn on_another_nodes_directory() {
    ringmill_only!();
    let mut broker = Broker::start();
    broker.client().new_topic(1, &[]);
    broker.stop();
    let address = broker.address;
    broker.set("node.id", 2).listen_on(address);

    let refusal = refusal_of_directory(&broker);
    assert_says(&format!("{} {}", refusal.error, refusal.help), "node.id");
}

#[test]
fn on_a_directory_of_other_files() {
    ringmill_only!();
    let broker = Broker::stopped();
    fs::create_dir_all(broker.data().join("holiday-2019")).unwrap();
    fs::write(broker.data().join("notes.txt"), "mine").unwrap();
    assert_says(&refusal_of_directory(&broker).help, "log.dirs");
}

#[test]
fn on_a_directory_that_kafka_wrote() {
    ringmill_only!();
    let broker = Broker::stopped();
    let records = batch(&["kafka's"]);
    let written: [(&str, &[u8]); 6] = [
        ("meta.properties", b"version=1\ncluster.id=cmluZ21pbGwtaW50ZXJvcA\nnode.id=1\n"),
        (".kafka_cleanshutdown", br#"{"version":0,"brokerEpoch":7}"#),
        ("recovery-point-offset-checkpoint", b"0\n1\norders 0 1\n"),
        ("__cluster_metadata-0/00000000000000000000.log", &records),
        ("orders-0/00000000000000000000.log", &records),
        ("orders-0/leader-epoch-checkpoint", b"0\n1\n0 0\n"),
    ];
    for (name, bytes) in written {
        let path = broker.data().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    assert_says(&refusal_of_directory(&broker).error, "Kafka");
}

#[test]
fn with_a_file_where_its_directory_should_be() {
    ringmill_only!();
    let broker = Broker::stopped();
    fs::write(broker.data(), "a file").unwrap();
    assert_says(&refusal(&broker).error, broker.data().to_str().unwrap());
}

#[test]
fn with_a_configuration_that_it_cannot_read() {
    ringmill_only!();
    let broker = Broker::stopped();
    fs::create_dir(broker.directory().join("directory.properties")).unwrap();
    for file in ["missing.properties", "directory.properties"] {
        assert_says(&broker.spawn(broker.ringmill(&["start", file])).refusal().error, file);
    }
}

#[test]
fn with_a_value_that_it_cannot_honour() {
    ringmill_only!();
    let cases = [
        ("num.partitions", "many"),
        ("log.segment.bytes", "1GB"),
        ("ringmill.shards", "0"),
        ("ringmill.send.path", "pigeon"),
        ("ringmill.memory.bytes", "1000"),
        ("authorizer.class.name", "com.example.RoleAuthorizer"),
    ];
    for (key, value) in cases {
        let mut broker = Broker::stopped();
        broker.set(key, value);
        assert_says(&refusal(&broker).error, key);
        assert!(!broker.data().exists(), "{key} was refused too late");
    }
}

#[test]
fn with_a_secure_listener_that_has_no_key_store() {
    ringmill_only!();
    let mut broker = Broker::stopped();
    broker.set("listener.security.protocol.map", "PLAINTEXT:SSL,CONTROLLER:PLAINTEXT");
    broker.set("ssl.keystore.password", "hunter2");
    let refusal = refusal(&broker);
    assert_says(&refusal.error, "ssl.keystore.location");
    assert!(!refusal.log.contains("hunter2"));
}

#[test]
fn with_a_cpu_that_it_may_not_use() {
    ringmill_only!();
    let mut broker = Broker::stopped();
    broker.set("ringmill.cpus", 1000).set("ringmill.shards", 1);
    assert_says(&refusal(&broker).error, "1000");
}

#[test]
fn when_it_would_advertise_0_0_0_0() {
    let mut broker = Broker::stopped();
    // Kafka's directory is formatted while the settings are still good.
    let command = broker.command();
    let unroutable = format!("PLAINTEXT://0.0.0.0:{}", broker.address.port());
    broker.set("advertised.listeners", unroutable).properties();

    let mut process = broker.spawn(command);
    assert!(!process.wait().success());
    assert_says(&if is_kafka() { process.log() } else { process.refusal().error }, "0.0.0.0");
}

#[test]
fn on_wrong_usage_with_status_2() {
    ringmill_only!();
    let broker = Broker::stopped();
    for arguments in [&["strat"][..], &["start", "--no-such-option"], &["start", "--override"], &[]] {
        let mut process = broker.spawn(broker.ringmill(arguments));
        assert_eq!(process.wait().code(), Some(2), "{arguments:?}");
        assert_ne!(process.log(), "");
    }
}
