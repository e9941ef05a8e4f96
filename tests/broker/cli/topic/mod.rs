//! `ringmill topic`, and what all the commands that talk to a cluster share.

mod records;

use std::io::Write;
use std::net::{SocketAddr, TcpListener};

use serde_json::json;

use super::run::{Ran, ringmill, ringmill_reading};
use crate::harness::batches::batch;
use crate::harness::{Broker, Cluster, eventually, fresh_name};

/// Runs a command, whose words are split at spaces, against the broker at `address`.
pub fn against(address: SocketAddr, command: &str) -> Ran {
    feeding(address, b"", command)
}

pub fn feeding(address: SocketAddr, input: &[u8], command: &str) -> Ran {
    ringmill_reading(input, &format!("{command} -b {address}").split(' ').collect::<Vec<_>>())
}

/// The lines of some output, with one space between words.
pub fn lines(output: &str) -> Vec<String> {
    output.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[track_caller]
pub fn assert_tells(text: &str, part: &str) {
    assert!(lines(text).join("\n").contains(part), "{part:?} is not in:\n{text}");
}

#[test]
fn a_created_topic_is_listed_and_described() {
    let (broker, name) = (Broker::shared(), fresh_name());
    let run = |command: &str| against(broker.address, command);
    let create = format!("topic create {name} -p 2 -c cleanup.policy=compact,delete");
    assert_tells(&run(&format!("{create} --dry-run")).output(), "would create topic");
    assert!(!broker.client().has_topic(&name));
    assert_eq!(run(&create).output(), format!("created topic {name} with 2 partitions of 1 replica\n"));
    feeding(broker.address, b"k:a\nk:b\n", &format!("topic produce {name} -k : -p 1")).output();

    assert_tells(&run("topic list").output(), &format!("{name} 2 1"));
    let listed = run("topic list --json").json();
    let listed = listed["topics"].as_array().unwrap().iter().find(|topic| topic["name"] == name).unwrap();
    let described = run(&format!("topic describe {name} --json")).json();
    assert_eq!((&listed["id"], &listed["partition_count"]), (&described["id"], &json!(2)));
    let second = json!({
        "partition": 1, "leader": 1, "leader_epoch": 0, "replicas": [1], "isr": [1], "offline_replicas": [],
        "start_offset": 0, "end_offset": 2,
    });
    assert_eq!(described["partitions"][1], second);
    let table = run(&format!("topic describe {name}")).output();
    assert_tells(&table, "1 1 0 1 1 - 0 2\n\nKEY SOURCE VALUE\ncleanup.policy topic compact,delete");
}

#[test]
fn a_topic_that_cannot_be_made_is_one_error_and_is_not_made() {
    let (broker, name) = (Broker::shared(), fresh_name());
    let create = |flags: &str| against(broker.address, &format!("topic create {name} {flags}"));
    assert_tells(&create("-r 2").failure(), "INVALID_REPLICATION_FACTOR");
    assert_tells(&create("--replica-assignment 1,7").failure(), "INVALID_REPLICA_ASSIGNMENT");
    assert_tells(&create("-c retention.ms=soon").failure(), "retention.ms");
    assert_tells(&create("-c retention.ms=1 -c retention.ms=2").failure(), "'retention.ms' is named twice");
    for usage in ["-p 0", "-c retention.ms", "--replica-assignment 1:x", "-p 1 --replica-assignment 1"] {
        assert_eq!(create(usage).status, 2, "{usage}");
    }
    assert!(!broker.client().has_topic(&name));
    let failure = against(broker.address, "topic create a\u{1b}[2J\nb").failure();
    assert!(failure.contains("a\\u{1b}[2J\\nb") && failure.lines().count() == 2, "{failure}");

    assert_eq!(create("--replica-assignment 1,1,1 --json").json()["partition_count"], 3);
    assert_tells(&create("-p 1").failure(), "--if-not-exists");
    let again = json!({ "name": name, "created": false, "partition_count": 3, "replication_factor": 1 });
    assert_eq!(create("-p 1 --if-not-exists --json").json(), again);
}

#[test]
fn a_topic_grows_and_changes_configs_together_or_not_at_all() {
    let broker = Broker::shared();
    let name = broker.client().new_topic(2, &[("retention.ms", "600000")]).name;
    let alter = |flags: &str| against(broker.address, &format!("topic alter {name} {flags}"));
    let describe = || against(broker.address, &format!("topic describe {name} --json")).json();
    let before = describe();
    assert_tells(&alter("-p 1 -c segment.ms=70000").failure(), "has 2 partitions, and none can be taken away");
    assert_tells(&alter("-p 3 -c segment.ms=never").failure(), "segment.ms");
    assert_tells(&alter("-p 3 --delete-config retention.mss").failure(), "there is no config 'retention.mss'");
    assert_tells(&alter("-p 3 -c segment.ms=70000 --dry-run").output(), "would grow");
    assert_tells(&alter("-p 2").output(), "has 2 partitions already");
    assert_tells(&alter("-p 3 -c retention.ms=1000").failure(), "--yes");
    assert_eq!(alter("--json").status, 2);
    assert_eq!(describe(), before);

    let told = alter("-p 3 -c segment.ms=70000 --delete-config retention.ms --yes").output();
    assert_tells(&told, &format!("removed retention.ms for topic {name} (it was 600000)"));
    let after = describe();
    assert_eq!(after["partitions"].as_array().unwrap().len(), 3);
    let set = json!({ "value": "70000", "source": "topic", "read_only": false, "sensitive": false });
    assert_eq!(after["configs"], json!({ "segment.ms": set }));
}

#[test]
fn topics_are_deleted_only_with_consent_and_only_if_every_name_is_right() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let (full, empty) = (client.new_topic(2, &[]), client.new_topic(1, &[]));
    client.produce(&full, 1, batch(&["a", "b", "c"]));
    let delete = |flags: &str| against(broker.address, &format!("topic delete {} {} {flags}", full.name, empty.name));

    let unasked = delete("--if-exists");
    assert_tells(&unasked.stdout, &format!("{} 2 3", full.name));
    assert_tells(&unasked.failure(), "--yes");
    assert_tells(&delete("--dry-run").output(), "would delete 2 topics");
    assert_tells(&delete("misspelled --yes").failure(), "there is no topic 'misspelled', so nothing was deleted");
    assert!(client.has_topic(&full.name) && client.has_topic(&empty.name));

    let deleted = delete("misspelled --if-exists --yes --json").json();
    assert_eq!((&deleted["applied"], &deleted["topics"][0]["records_at_most"]), (&json!(true), &json!(3)));
    assert!(!client.has_topic(&full.name) && !client.has_topic(&empty.name));
    assert_tells(&delete("--if-exists").output(), "nothing to delete");
}

#[test]
fn no_verb_creates_a_topic_that_is_misspelled() {
    let (broker, name) = (Broker::shared(), fresh_name());
    for verb in ["topic describe", "topic alter -p 2", "topic produce", "topic consume", "config get --topic"] {
        let failure = feeding(broker.address, b"a\n", &format!("{verb} {name}")).failure();
        assert_tells(&failure, &format!("there is no topic '{name}'"));
    }
    assert!(!broker.client().has_topic(&name));
}

#[test]
fn an_unreachable_cluster_is_one_message_that_names_each_address_and_its_cause() {
    let [silent, web] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let (closed, silent_address, web_address) =
        (Broker::free_address(), silent.local_addr().unwrap(), web.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        let (mut socket, _) = web.accept().unwrap();
        socket.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        socket
    });
    let list = |addresses: String, timeout| ringmill(&["topic", "list", "-b", &addresses, "--timeout", timeout]);
    // With a timeout beyond the test's own deadline, only giving up at once passes.
    let failure = list(format!("{closed}, {web_address}"), "10m").failure();
    assert_tells(&failure, &format!("cannot reach the cluster: {closed}: Connection refused"));
    assert_tells(&failure, &format!("{web_address}: its answer is not of Kafka's protocol"));
    assert_tells(&list(silent_address.to_string(), "200ms").failure(), "no answer in 0.2 s");
    assert_eq!([list("127.0.0.1:port".into(), "1").status, list(closed.to_string(), "0").status], [2, 2]);
    server.join().unwrap();
}

#[test]
fn a_dead_or_frozen_bootstrap_server_is_passed_over_and_an_offline_partition_is_still_described() {
    crate::harness::ringmill_only!();
    let mut cluster = Cluster::of_brokers(3, &[]);
    let topic = cluster.assigned_topic(&[&[3], &[1]], &[]);
    cluster.kill(&[1]);
    eventually("the partition is offline", || cluster.roles(&topic.name)[1].leader == -1);
    cluster.pause(2);

    let all = [1, 2, 3].map(|id| cluster[id].address.to_string()).join(",");
    let described = ringmill(&["topic", "describe", &topic.name, "-b", &all]).output();
    assert_tells(&described, "0 3 0 3 3 - 0 0\n1 - ");
    let failure = ringmill(&["topic", "consume", &topic.name, "-b", &all, "--timeout", "2"]).failure();
    assert_tells(&failure, &format!("partition 1 of {}: The partition has no leader", topic.name));
}

#[test]
fn each_shell_gets_a_script_that_knows_the_verbs_and_their_flags() {
    for shell in ["bash", "ZSH", "fish"] {
        let script = ringmill(&["completion", shell]).output();
        assert!(["consume", "bootstrap-server", "to-earliest"].iter().all(|word| script.contains(word)), "{shell}");
    }
    assert_eq!(ringmill(&["completion", "cmd"]).status, 2);
}
