use ringmill_cluster::log_file::BLOCK_BYTES;
use ringmill_rt::{BytePosition, OpenMode};

use super::*;

/// Twice, since a refusal must not turn the store into one that looks sound.
#[track_caller]
fn assert_refused(node: &Node, options: ControllerOptions, cause: &str, cure: &str) {
    let before = node.log();
    for _ in 0..2 {
        let error = node.open_with(options.clone()).unwrap().unwrap_err();
        let message = error.to_string();
        assert!(message.contains(LOG) && message.contains(cause) && error.help().contains(cure), "{message}");
    }
    assert_eq!(node.log(), before);
}

fn stopped_node() -> Node {
    let node = Node::with_topics(1, &["a", "b"]);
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
        assert_refused(&node, node.options(), &format!("byte {start} fails its checksum"), "backup");
    }
}

#[test]
fn a_log_cut_between_frames_does_not_pass_for_an_older_one() {
    for length in frame_starts().chain([0]) {
        let node = stopped_node();
        let disk = node.machine.host().disk();
        disk.truncate(&disk.open(Path::new(LOG), OpenMode::Write).unwrap(), length).unwrap();
        assert_refused(&node, node.options(), if length == 0 { "no valid header" } else { "were synced" }, "backup");
    }
}

#[test]
fn a_missing_log_does_not_pass_for_a_new_node() {
    let node = stopped_node();
    node.machine.lose_file(LOG);
    assert_refused(&node, node.options(), "missing", "backup");
}

#[test]
fn a_node_that_has_had_a_cluster_never_founds_another() {
    let node = Node::new(1);
    assert_refused(&node, ControllerOptions { found_as: None, ..node.options() }, "missing", "backup");
    assert!(node.machine.host().disk().list(Path::new(DIR)).is_err());
}

#[test]
fn another_nodes_log_stops_the_start() {
    let node = stopped_node();
    let config = Arc::new(BrokerConfig::load(None, &["node.id=77".to_owned()]).unwrap().config);
    assert_refused(&node, ControllerOptions { config, ..node.options() }, "this is node 77", "node.id");

    let directory_id = DirectoryId::from_random(2);
    assert_refused(&node, ControllerOptions { directory_id, ..node.options() }, &directory_id.to_string(), "log.dirs");
}

#[test]
fn a_torn_tail_is_cut() {
    let node = stopped_node();
    let disk = node.machine.host().disk();
    let (file, length) = (disk.open(Path::new(LOG), OpenMode::Write).unwrap(), node.log().unwrap().len());
    disk.write_all(&file, BytePosition(length as u64), &[0xee; 3 * BLOCK_BYTES]).unwrap();

    assert_eq!(node.open().unwrap().0, node.published.take());
    assert!(!node.log().unwrap().ends_with(&[0xee]));
}

#[test]
fn a_full_disk_acknowledges_nothing_and_names_the_cure() {
    let node = stopped_node();
    node.answers.take();
    node.machine.set_disk_capacity(Some(node.machine.disk_used_bytes() + 2 * BLOCK_BYTES as u64));
    let error = node.run(vec![create("c")]).unwrap().unwrap_err();
    assert!(error.to_string().contains(LOG) && error.help().contains("free some space"), "{error}");
    assert!(matches!(node.answers.take()[..], [ControllerResponse::RegisterBroker(_)]));

    node.machine.set_disk_capacity(None);
    assert_eq!(node.open().unwrap().0, node.published.take());
}
