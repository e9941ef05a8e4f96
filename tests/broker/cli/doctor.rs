//! `ringmill doctor`, on the real machine. Its judgement of other machines is tested beside it.

use std::fs;
use std::process::Command;

use serde_json::Value;

use super::run::ringmill;
use crate::harness::{Broker, files, ringmill_only};

#[test]
fn where_a_broker_can_start_every_subject_is_checked_and_nothing_is_created() {
    ringmill_only!();
    let broker = Broker::stopped();
    let file = broker.properties();
    let before = files::contents(broker.directory());

    let report = ringmill(&["doctor", file.to_str().unwrap(), "--json"]).json();
    assert_eq!(report["can_start"], true);
    let checks = report["checks"].as_array().unwrap();
    let mut subjects: Vec<_> = checks.iter().map(|check| check["check"].as_str().unwrap()).collect();
    subjects.dedup();
    let of_directory = "directory file_system mount_options free_space";
    assert_eq!(
        subjects.join(" "),
        format!("kernel io_uring memlock open_files cpu_governor {of_directory} dirty_pages security")
    );
    assert!(checks.iter().all(|check| (check["status"] == "warn") == (check["cure"] != Value::Null)), "{checks:#?}");

    let list = ringmill(&["doctor", file.to_str().unwrap()]).output();
    assert!(list.contains(&format!("{} is missing, and a start can create it", broker.data().display())), "{list}");
    assert_eq!(files::contents(broker.directory()), before);
}

#[test]
fn it_fails_under_the_limits_that_a_start_fails_under_and_only_warns_above_them() {
    ringmill_only!();
    let broker = Broker::stopped();
    let under = |limit: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("ulimit {limit} && exec \"$@\""), "sh", env!("CARGO_BIN_EXE_ringmill"), "doctor"]);
        shell.arg(broker.properties());
        let mut process = broker.spawn(shell);
        (process.wait().code(), process.stdout(), process.log())
    };
    for (limit, line, cure) in
        [("-l 64", "fail     memlock", "LimitMEMLOCK"), ("-n 128", "fail     open_files", "LimitNOFILE")]
    {
        let (status, list, error) = under(limit);
        assert!(status == Some(1) && list.contains(line) && error.contains(cure), "{list}{error}");
        broker.spawn(broker.command_under_ulimit(limit)).refusal();
    }
    let (status, list, _) = under("-n 1000");
    assert!(status == Some(0) && list.contains("warn     open_files     1000,"), "{list}");
}

#[test]
fn a_configuration_that_cannot_work_is_one_error() {
    ringmill_only!();
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("file");
    fs::write(&file, "").unwrap();
    let with = |setting: &str| ringmill(&["doctor", "--override", setting]).failure();
    assert!(with(&format!("log.dirs={}/data", file.display())).contains("correct log.dirs"));
    assert!(with("ringmill.cpus=1023").contains("cannot pin a thread to CPU 1023"));
    assert!(with("ringmill.shards=many").contains("ringmill.shards"));
    assert!(ringmill(&["doctor", "/no/such/file"]).failure().contains("cannot read /no/such/file"));
}
