//! `ringmill acl`, and what the other commands say when they are denied.

use serde_json::json;

use super::run::ringmill;
use super::topic::{against, assert_tells, feeding, lines};
use crate::harness::{Broker, login};

const AUTHORIZER: [(&str, &str); 2] = [
    ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
    ("super.users", "User:ANONYMOUS"),
];

#[test]
fn rules_are_listed_by_what_they_bear_on_and_removed_only_as_they_are_named() {
    let broker = Broker::start_with(&AUTHORIZER);
    let run = |flags: &str| against(broker.address, &format!("acl {flags}"));
    let rows = |flags: &str| lines(&run(flags).output()).split_off(1);
    assert_tells(&run("add --principal carol --operation All --cluster --dry-run").output(), "would add 1 ACL");
    assert_tells(&run("add --principal alice --producer --topic orders").output(), "added 3 ACLs");
    run("add --principal user:bob --consumer --topic ord --group billing --prefixed").output();
    let denial = json!({
        "resource_type": "TOPIC", "pattern_type": "LITERAL", "name": "*", "principal": "User:*",
        "host": "0:0:0:0:0:0:0:1", "operation": "DESCRIBE_CONFIGS", "permission": "DENY",
    });
    let added = run("add --principal * --deny --operation describe-configs --topic * --host ::1 --json").json();
    assert_eq!(added, json!({ "applied": true, "acls": [denial] }));

    assert_eq!([rows("list").len(), rows("list --topic orders").len()], [7, 6]);
    assert_eq!(run("list --topic payments --json").json(), json!({ "acls": [denial] }));
    assert_eq!(rows("list --principal bob --group billing-eu"), ["GROUP PREFIXED billing User:bob * READ ALLOW"]);

    for unmatched in ["--topic ord", "--topic *", "--principal alice --host 10.0.0.1", "--principal alice --prefixed"] {
        assert_tells(&run(&format!("remove {unmatched} --yes")).failure(), "no ACL matches");
    }
    assert_eq!(run("remove --topic ord --if-exists --json").json(), json!({ "applied": false, "acls": [] }));
    assert_tells(&run("remove --principal alice").failure(), "add --yes");
    assert_tells(&run("remove --principal alice --dry-run").output(), "would remove 3 ACLs");
    assert_tells(&run("remove --topic orders --operation Write,Create --yes").output(), "removed 2 ACLs");
    assert_tells(&run("remove --principal bob --yes").output(), "removed 3 ACLs");
    assert_eq!(run("remove --topic * --deny --host [::1] --yes --json").json(), added);
    assert_eq!(rows("list"), ["TOPIC LITERAL orders User:alice * DESCRIBE ALLOW"]);
}

#[test]
fn a_rule_that_could_never_apply_is_wrong_usage() {
    let nobody = Broker::free_address().to_string();
    for (flags, cause) in [
        ("add --topic t --operation Read", "--principal"),
        ("add --principal a --operation Read", "name a resource"),
        ("add --principal a --topic t", "--operation, --producer or --consumer"),
        ("add --principal a --topic t --consumer", "--group"),
        ("add --principal a --topic t --cluster --producer", "no operation on a CLUSTER"),
        ("add --principal a --topic t --operation Peek", "DESCRIBE_CONFIGS"),
        ("add --principal a --cluster --operation Read", "has no operation READ"),
        ("add --principal a --topic t* --producer", "--prefixed"),
        ("add --principal a --topic t --producer --host example.invalid", "never looked up"),
        ("add --principal Group:a --topic t --producer", "'User:Group:a'"),
        ("remove --yes", "name a principal or a resource"),
    ] {
        let ran = ringmill(&format!("acl {flags} -b {nobody}").split(' ').collect::<Vec<_>>());
        assert!(ran.status == 2 && ran.stderr.contains(cause), "{flags}: {ran:#?}");
    }
}

#[test]
fn a_denial_names_the_operation_and_the_roles_are_enough_to_work() {
    let mut broker = Broker::stopped();
    let secure = broker.add_listener("SECURE", "SASL_PLAINTEXT");
    let accounts = "org.apache.kafka.common.security.plain.PlainLoginModule required user_alice=\"hunter2\";";
    broker.set_all(&AUTHORIZER).set("sasl.enabled.mechanisms", "PLAIN");
    broker.set("listener.name.secure.plain.sasl.jaas.config", accounts).boot();
    let file = broker.file("alice.properties", login("PLAIN", "alice", "hunter2"));
    let alice = |command: &str| feeding(secure, b"one\n", &format!("{command} --command-config {file}"));
    let allow = |flags: &str| against(broker.address, &format!("acl add --principal alice {flags}")).output();

    for (command, denial) in [
        ("topic create orders", "CREATE on the topic"),
        ("topic describe orders", "DESCRIBE on the topic"),
        ("group describe billing", "DESCRIBE on the group"),
        ("acl list", "DESCRIBE on the cluster"),
        ("user set alice", "ALTER on the cluster"),
        ("quota set --user alice --produce 1GB", "ALTER_CONFIGS on the cluster"),
    ] {
        assert_tells(&alice(command).failure(), &format!("User:alice is denied {denial}"));
    }
    assert_eq!(alice("group list --json").json(), json!({ "groups": [] }));

    allow("--producer --topic orders");
    alice("topic create orders").output();
    alice("topic produce orders").output();
    let failure = alice("topic consume orders --exit-at-end").failure();
    assert_tells(&failure, "User:alice is denied READ on the topic");
    assert_tells(&failure, "--operation READ --topic NAME");
    allow("--consumer --topic orders --group billing");
    assert_eq!(alice("topic consume orders --exit-at-end").output(), "one\n");

    allow("--operation All --cluster");
    assert_tells(&alice("cluster drain 1 --dry-run").failure(), "the plan could leave replicas out");
    assert_tells(&alice("cluster status").stderr, "are left out");
    allow("--operation Describe --topic *");
    alice("cluster rebalance --dry-run").output();
    against(broker.address, "acl add --principal alice --deny --operation Describe --topic orders").output();
    assert_tells(&alice("cluster rebalance --dry-run").failure(), "the plan could leave replicas out");
}
