//! `ringmill quota`.

use serde_json::json;

use super::topic::{against, assert_tells, lines};
use crate::harness::Broker;

#[test]
fn quotas_are_shown_as_they_were_written_and_removed_for_one_owner_alone() {
    let broker = Broker::start();
    let run = |flags: &str| against(broker.address, &format!("quota {flags}"));
    let rows = |flags: &str| lines(&run(flags).output()).split_off(1);
    assert_tells(&run("set --user bob --fetch 1GB --dry-run").output(), "would set 1 quota");
    run("set --user alice --produce 1.5MB --fetch 10MiB/s").output();
    run("set --default-ip --connections 20/s").output();
    let entity = json!([{ "type": "user", "name": "alice" }, { "type": "client-id", "name": null }]);
    let quotas = json!([{ "entity": entity, "key": "producer_byte_rate", "value": 123_456 }]);
    let set = run("set --user alice --default-client-id --produce 123456 --json").json();
    assert_eq!(set, json!({ "applied": true, "quotas": quotas }));
    assert_eq!(
        rows("list"),
        [
            "alice (default) - produce 123456 B/s",
            "- - (default) connections 20/s",
            "alice - - fetch 10 MiB/s",
            "alice - - produce 1.5 MB/s"
        ]
    );
    assert_eq!(rows("list --user alice").len(), 3);

    for flags in [
        "set --produce 1MB",
        "set --user alice",
        "set --user alice --produce 100Mb",
        "set --user alice --produce none",
        "set --user alice --connections 5",
        "set --ip 10.0.0.1 --produce 1MB",
        "set --ip 10.0.0.1 --user alice --connections 5",
        "remove --yes",
    ] {
        assert_eq!(run(flags).status, 2, "{flags}");
    }
    assert_tells(&run("remove --default-user --yes").failure(), "the default user has no such quota");
    assert_tells(&run("remove --user alice").failure(), "add --yes");
    assert_tells(&run("remove --user alice --fetch --yes").output(), "removed 1 quota");
    assert_tells(&run("remove --user alice --yes").output(), "removed 1 quota");
    assert_tells(&run("remove --user alice --if-exists").output(), "nothing to remove");
    run("remove --default-ip --yes").output();
    assert_eq!(run("list --json").json(), json!({ "quotas": quotas }));
    assert_tells(&against(broker.address, "acl list").failure(), "set authorizer.class.name");
}
