//! The README's first screen, run as it is written, but on a free port.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use ringmill_config::BUILT_IN_SETTINGS;

use crate::cli::run::ringmill;
use crate::harness::{Broker, ringmill_only};

const README: &str = include_str!("../../README.md");
const SCREEN_LINES: usize = 26;

/// The shell blocks that end within the first screen.
fn first_screen_blocks() -> Vec<&'static str> {
    let screen_bytes = README.split_inclusive('\n').take(SCREEN_LINES).map(str::len).sum();
    README[..screen_bytes].split("```sh\n").skip(1).filter_map(|rest| Some(rest.split_once("```")?.0)).collect()
}

/// The text of `block` that lies between the two marks.
#[track_caller]
fn between<'a>(block: &'a str, before: &str, after: &str) -> &'a str {
    let found = block.split_once(before).and_then(|(_, rest)| rest.split_once(after));
    found.unwrap_or_else(|| panic!("{block:?} has nothing between {before:?} and {after:?}")).0
}

#[test]
fn the_first_screen_gets_to_a_produced_and_a_consumed_record() {
    ringmill_only!();
    let [start, second_terminal, ..] = first_screen_blocks()[..] else { panic!("the first screen lacks a block") };
    let mut broker = Broker::stopped();

    let arguments: Vec<_> = between(start, "cargo run --release -- ", "#").split_whitespace().collect();
    let mut command = broker.ringmill(&arguments);
    command.args(["--override", &format!("listeners=PLAINTEXT://{}", broker.address)]);
    command.args(["--override", &format!("ringmill.http.listener={}", broker.http_address)]);
    broker.boot_with(command);
    assert!(broker.logged(&[between(README, "Once it logs `", "`")]));
    assert!(broker.directory().join(between(start, "with its data in ", ". ")).is_dir());

    let release = broker.directory().join("target/release");
    fs::create_dir_all(&release).unwrap();
    symlink(env!("CARGO_BIN_EXE_ringmill"), release.join("ringmill")).unwrap();
    let script = format!("ringmill() {{ command ringmill \"$@\" -b {}; }}\n{second_terminal}", broker.address);
    let mut shell = Command::new("/bin/sh");
    // Nothing that is installed can be found, so the commands need only what the first one has built.
    shell.args(["-ec", &script]).env("PATH", "/nonexistent").current_dir(broker.directory());
    let mut shell = broker.spawn(shell);

    assert!(shell.wait().success());
    assert_eq!(shell.stdout().lines().last(), Some(between(second_terminal, "# prints: ", "\n")));
    broker.stop();
}

#[test]
fn the_node_and_the_command_line_meet_by_default_where_the_first_screen_says() {
    let address = between(first_screen_blocks()[0], "# on ", ",");
    assert!(
        BUILT_IN_SETTINGS.iter().any(|(key, value)| *key == "listeners" && *value == format!("PLAINTEXT://{address}"))
    );
    let help = ringmill(&["topic", "produce", "--help"]).output();
    assert!(help.contains(&format!("[default: {address}]")), "{help}");
}
