//! `ringmill user`.

use serde_json::json;

use super::topic::{against, assert_tells, feeding, lines};
use crate::harness::{Broker, Client, eventually, login};

#[test]
fn a_password_from_any_source_logs_in_until_it_is_changed_or_deleted() {
    let mut broker = Broker::stopped();
    let secure = broker.add_listener("SECURE", "SASL_PLAINTEXT");
    let module = "org.apache.kafka.common.security.scram.ScramLoginModule required;";
    broker.set("listener.name.secure.scram-sha-256.sasl.jaas.config", module);
    broker.set("listener.name.secure.scram-sha-512.sasl.jaas.config", module);
    broker.set("sasl.enabled.mechanisms", "SCRAM-SHA-256,SCRAM-SHA-512");
    broker.set("connection.failed.authentication.delay.ms", 0).boot();
    let run = |flags: &str| against(broker.address, &format!("user {flags}"));
    let set = |input: &[u8], flags: &str| feeding(broker.address, input, &format!("user set {flags}"));
    let admits = |password: &str| {
        ["SCRAM-SHA-256", "SCRAM-SHA-512"].map(|kind| Client::open_as(secure, &login(kind, "alice", password)).is_ok())
    };

    assert_tells(&set(b"first one\n", "User:alice").output(), "of alice for SCRAM-SHA-256,SCRAM-SHA-512");
    eventually("the password works", || admits("first one") == [true, true]);
    let file = broker.file("password", "\u{feff}second\r\n");
    let changed = run(&format!("set alice --mechanism scram-sha-512 --iterations 5000 --password-file {file} --json"));
    assert_tells(&changed.stderr, "SCRAM-SHA-256 password is as it was");
    let users = json!([{ "name": "alice", "credentials": [{ "mechanism": "SCRAM-SHA-512", "iterations": 5000 }] }]);
    assert_eq!(changed.json(), json!({ "applied": true, "users": users }));
    eventually("only the new password works", || admits("second") == [false, true]);
    assert_eq!(lines(&run("list").output())[1..], ["alice SCRAM-SHA-256 4096", "alice SCRAM-SHA-512 5000"]);

    for (input, cause) in [
        (&b"\n"[..], "empty"),
        (b"hunter2\nmore\n", "not one line"),
        (b"\xff", "not UTF-8"),
        (&[b'a'; 5000], "over 4096"),
    ] {
        let failure = set(input, "bob").failure();
        assert!(failure.contains(cause) && !failure.contains("hunter2"), "{failure}");
    }
    let misplaced = run("set bob hunter2");
    assert!(misplaced.status == 2 && !misplaced.stderr.contains("hunter2"), "{misplaced:#?}");

    assert_tells(&run("delete alice bob --yes").failure(), "there is no SCRAM user 'bob', so nothing was deleted");
    assert_tells(&run("delete alice").failure(), "add --yes");
    run("delete alice --mechanism SCRAM-SHA-256 --yes").output();
    assert_eq!(run("list --json").json(), json!({ "users": users }));
    assert_eq!(run("delete alice bob --if-exists --yes --json").json(), json!({ "applied": true, "users": users }));
    eventually("no password works", || admits("second") == [false, false]);
}
