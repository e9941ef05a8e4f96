//! `ringmill config get` and `set`.

use serde_json::json;

use super::topic::{against, assert_tells, lines};
use crate::harness::{Broker, Cluster, eventually, ringmill_only};

#[test]
fn each_source_overrides_the_one_below_it_until_its_key_is_removed() {
    let broker = Broker::start();
    let topic = format!("--topic {}", broker.client().new_topic(1, &[]).name);
    let run = |command: String| against(broker.address, &command);
    let in_force = || lines(&run(format!("config get {topic} max.message.bytes")).output()).remove(1);
    let levels = [
        ("--all-brokers", "message.max.bytes", "all-brokers 1000"),
        ("--broker 1", "message.max.bytes", "broker 2000"),
        (&topic, "max.message.bytes", "topic 3000"),
    ];
    for (owner, key, row) in levels {
        let told = run(format!("config set {owner} {key}={}", &row[row.len() - 4..])).output();
        assert_tells(&told, "(it was not set)");
        assert_eq!(in_force(), format!("max.message.bytes {row}"));
        assert_tells(&run(format!("config get {owner}")).output(), &format!("{key} {row}"));
    }
    for (owner, key, row) in levels.into_iter().rev() {
        assert_eq!(in_force(), format!("max.message.bytes {row}"));
        let change = json!({ "key": key, "action": "remove", "was_set": true, "previous": row[row.len() - 4..] });
        let told = run(format!("config set {owner} --delete-config {key} --json")).json();
        assert_eq!(told, json!({ "applied": true, "changes": [change] }));
    }
    assert_eq!(in_force(), "max.message.bytes default 1048588");
    assert!(!run(format!("config get {topic}")).output().contains("max.message.bytes"));
    assert_tells(&run(format!("config get {topic} --all")).output(), "max.message.bytes default");
}

#[test]
fn only_a_change_that_can_destroy_records_needs_consent() {
    let broker = Broker::start();
    let topic = format!("--topic {}", broker.client().new_topic(1, &[("retention.ms", "600000")]).name);
    let set = |flags: &str| against(broker.address, &format!("config set {flags}"));
    for change in
        ["retention.ms=1000", "retention.bytes=1000", "cleanup.policy=compact", "--delete-config retention.ms"]
    {
        assert_tells(&set(&format!("{topic} {change}")).failure(), "--yes");
    }
    assert_tells(&set("--all-brokers log.retention.ms=1000").failure(), "--yes");
    assert_tells(&set(&format!("{topic} retention.ms=1000 --dry-run")).output(), "retention.ms 600000 1000");

    assert_tells(&set(&format!("{topic} retention.ms=700000 cleanup.policy=delete")).output(), "(it was 600000)");
    set(&format!("{topic} retention.ms=-1")).output();
    assert_tells(&set(&format!("{topic} retention.ms=1000 --yes")).output(), "(it was -1)");
}

#[test]
fn a_misspelled_key_is_not_removed_from_all_brokers() {
    let failure =
        against(Broker::shared().address, "config set --all-brokers --delete-config log.retention.mss").failure();
    assert_tells(&failure, "there is no config 'log.retention.mss' for all brokers");
}

#[test]
fn a_refused_change_leaves_every_key_as_it_was() {
    let broker = Broker::shared();
    let set = |flags: &str| against(broker.address, &format!("config set --group readers {flags}"));
    let get = |flags: &str| against(broker.address, &format!("config get --group readers {flags}"));
    set("consumer.session.timeout.ms=50000").output();

    let change = "consumer.session.timeout.ms=55000";
    assert_tells(&set(&format!("{change} consumer.heartbeat.interval.ms=often")).failure(), "heartbeat.interval");
    assert_tells(&set(&format!("{change} --delete-config misspelled")).failure(), "no config 'misspelled'");
    assert_tells(&set(&format!("{change} --delete-config consumer.session.timeout.ms")).failure(), "named twice");
    assert_tells(&set(&format!("{change} --dry-run")).output(), "would set");
    for usage in ["--json", "=1", "a=1 --all-brokers"] {
        assert_eq!(set(usage).status, 2, "{usage}");
    }
    let kept = json!({ "value": "50000", "source": "group", "read_only": false, "sensitive": false });
    assert_eq!(get("--json").json()["configs"]["consumer.session.timeout.ms"], kept);
    assert_tells(&get("misspelled").failure(), "there is no config 'misspelled' for group readers");
    assert_tells(&get("misspelled").failure(), "`ringmill config get --group readers --all`");
}

#[test]
fn a_broker_is_asked_for_its_own_configs_and_one_that_is_not_there_is_refused() {
    ringmill_only!();
    let mut cluster = Cluster::of_brokers(2, &[]);
    let address = cluster[1].address;
    // With a timeout beyond the test's own deadline, only a refusal that does not wait passes.
    let run = |command: &str| against(address, &format!("config {command} --timeout 10m"));
    run("set --broker 2 message.max.bytes=2000").output();
    assert_tells(&run("get --broker 2 node.id message.max.bytes").output(), "broker 2000\nnode.id file 2");
    assert_tells(&run("get --broker 1 message.max.bytes").output(), "default");
    assert_tells(&run("set --broker 2 node.id=3").failure(), "node.id");
    assert_tells(&run("get --broker 3").failure(), "there is no broker 3\nhelp: choose one of 1,2");

    cluster.kill(&[2]);
    eventually("the broker is fenced", || cluster.client().brokers() == [1]);
    assert_tells(&run("get --broker 2").failure(), "broker 2 is fenced");
}
