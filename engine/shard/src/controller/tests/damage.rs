//! A metadata log that is not as it was left.

use ringmill_cluster::log_file::BLOCK_BYTES;
use ringmill_rt::{BytePosition, OpenMode};
use ringmill_wire::DirectoryId;

use super::*;

/// Twice, since a refusal must not turn the store into one that looks sound.
#[track_caller]
fn assert_refused(node: &Node, cause: &str, cure: &str) {
    let before = node.log();
    for _ in 0..2 {
        let error = node.refusal();
        assert_explains(&error, LOG, cure);
        assert_explains(&error, cause, cure);
    }
    assert_eq!(node.log(), before);
}

fn stopped_node() -> Node {
    let node = Cluster::running(1, &[COMBINED]).nodes.remove(0);
    node.create("a");
    node.stop().unwrap().unwrap();
    node.machine.power_loss();
    node
}

fn frame_starts() -> impl Iterator<Item = u64> {
    (2 * BLOCK_BYTES as u64..stopped_node().log().unwrap().len() as u64).step_by(BLOCK_BYTES)
}

#[test]
fn a_flipped_bit_in_any_frame_stops_the_start() {
    for start in frame_starts() {
        let node = stopped_node();
        node.machine.flip_bit(LOG, BytePosition(start + 20), 3);
        assert_refused(&node, &format!("byte {start} fails its checksum"), "backup");
    }
}

#[test]
fn a_log_cut_between_frames_does_not_pass_for_an_older_one() {
    for length in frame_starts().chain([0]) {
        let node = stopped_node();
        let disk = node.machine.host().disk();
        disk.truncate(&disk.open(Path::new(LOG), OpenMode::Write).unwrap(), length).unwrap();
        assert_refused(&node, if length == 0 { "no valid header" } else { "were synced" }, "backup");
    }
}

#[test]
fn a_missing_log_does_not_pass_for_a_new_node() {
    let node = stopped_node();
    node.machine.lose_file(LOG);
    assert_refused(&node, "missing", "backup");
}

#[test]
fn a_node_that_has_had_a_cluster_never_founds_another() {
    let node = stopped_node();
    node.lose_metadata();
    assert_refused(&node, "missing", "backup");
    assert!(node.machine.host().disk().list(Path::new(DIR)).is_err());
}

#[test]
fn another_nodes_log_stops_the_start() {
    let node = stopped_node();
    node.set("node.id=77");
    assert_refused(&node, "this is node 77", "node.id");

    node.set("node.id=1");
    node.directory.set(DirectoryId::from_random(2));
    assert_refused(&node, &node.directory.get().to_string(), "log.dirs");
}

#[test]
fn a_torn_tail_is_cut() {
    let node = stopped_node();
    node.put_log(&[node.log().unwrap(), vec![0xee; 30 * BLOCK_BYTES]].concat());
    assert!(node.start() && node.image().topic("a").is_some());
    assert!(!node.log().unwrap().ends_with(&[0xee]));
}

#[test]
fn a_checkpoint_on_a_full_disk_takes_the_reserve() {
    let node = stopped_node();
    assert!(node.start());
    node.machine.set_disk_capacity(Some(node.machine.disk_used_bytes()));
    node.create_and_forget_entry("reserved");
    node.create("b");
}

#[test]
fn a_disk_that_is_filled_as_fast_as_it_is_freed_takes_appends_until_a_checkpoint_and_then_names_the_cure() {
    let node = stopped_node();
    assert!(node.start());
    node.machine.set_disk_capacity(Some(0));
    node.create("appended");
    assert!((0..5).any(|number| node.ask(create_bulky(&format!("bulky-{number}"))).is_none()));
    assert_explains(&node.end().unwrap().unwrap_err(), LOG, "free some space");

    node.machine.set_disk_capacity(None);
    assert!(node.start());
    node.create("b");
}

#[test]
fn a_voter_that_has_lost_its_log_is_refused() {
    let cluster = Cluster::running(1, &[COMBINED; 3]);
    let voter = cluster.follower();
    voter.stop().unwrap().unwrap();
    voter.lose_metadata();
    assert_explains(&voter.refusal(), "its metadata log is missing", "remove-controller");
    cluster.assert_works("a");
}

#[test]
fn a_voter_that_is_put_back_to_an_old_log_is_refused() {
    let cluster = Cluster::running(1, &[COMBINED; 3]);
    let voter = cluster.follower();
    cluster.sim.run_for(secs(1));
    let backup = voter.log().unwrap();
    cluster.assert_works("a");
    cluster.sim.run_for(secs(1));
    voter.stop().unwrap().unwrap();
    cluster.until_fenced(voter);
    voter.put_log(&backup);
    assert_explains(&voter.refusal(), "lacks entries that it has acknowledged", "empty log.dirs");
    cluster.assert_works("b");
}
