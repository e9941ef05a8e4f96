//! What `ringmill start` tells systemd.

use std::os::unix::net::UnixDatagram;

use crate::harness::{Broker, Cluster, DEADLINE, Node, ringmill_only};

/// Stands in for systemd.
struct Manager {
    socket: UnixDatagram,
    _directory: tempfile::TempDir,
}

impl Manager {
    fn launch(node: &mut Node) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("notify");
        let socket = UnixDatagram::bind(&path).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        let mut command = node.command();
        command.env("NOTIFY_SOCKET", path);
        node.launch(command);
        Self { socket, _directory: directory }
    }

    fn hear(&self) -> String {
        let mut message = [0; 256];
        let length = self.socket.recv(&mut message).unwrap();
        String::from_utf8(message[..length].to_vec()).unwrap()
    }

    fn hear_news(&self) -> String {
        std::iter::repeat_with(|| self.hear()).find(|message| !message.contains("EXTEND_TIMEOUT_USEC=")).unwrap()
    }
}

#[test]
fn systemd_is_asked_to_wait_for_the_quorum_and_hears_of_readiness_and_of_the_stop() {
    ringmill_only!();
    let mut cluster = Cluster::stopped(&[1, 2], &[2], &[]);
    let manager = Manager::launch(&mut cluster[1]);
    for _ in 0..2 {
        let message = manager.hear();
        assert!(message.contains("EXTEND_TIMEOUT_USEC=") && !message.contains("READY"), "{message}");
    }
    cluster.boot(&[2]);
    assert!(manager.hear_news().starts_with("READY=1\n"));
    assert_eq!(cluster[1].http_status("/ready"), 200);
    cluster[1].stop();
    assert!(manager.hear().starts_with("STOPPING=1\n"));
}

#[test]
fn a_node_that_is_stopped_while_it_waits_never_says_that_it_is_ready() {
    ringmill_only!();
    let mut cluster = Cluster::stopped(&[1], &[2], &[]);
    let manager = Manager::launch(&mut cluster[1]);
    manager.hear();
    cluster[1].stop();
    assert!(manager.hear_news().starts_with("STOPPING=1\n"));
}

#[test]
fn a_notification_socket_that_is_gone_does_not_keep_a_broker_from_serving() {
    ringmill_only!();
    let mut broker = Broker::stopped();
    let mut command = broker.command();
    command.env("NOTIFY_SOCKET", broker.directory().join("gone"));
    broker.boot_with(command);
    crate::harness::eventually("it warns", || broker.logged(&["WARN", "NOTIFY_SOCKET"]));
    broker.stop();
}
