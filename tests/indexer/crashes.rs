//! `kill -9` at each step that writes.

use serde_json::json;

use crate::harness::{SUPERVISORS, Scene, eventually};

/// Dies at `step` of its second publish. `is_committed` says whether outside readers have that publish by then.
fn killed_at(step: &str, is_committed: bool) {
    let mut scene = Scene::new(2);
    scene.spec["tuningConfig"]["maxRowsInMemory"] = json!(7);
    scene.write(3);
    scene.submit();
    scene.publish();
    let first = scene.expected.clone();

    scene.indexer.pause_at(step);
    scene.write(10);
    if step != "spilled" {
        scene.wait_until_queryable();
        scene.hand_off();
    }
    scene.indexer.wait_until_held_at(step);
    scene.indexer.kill();
    scene.assert_table_holds(if is_committed { &scene.expected } else { &first });

    scene.write(2);
    scene.indexer.restart();
    scene.wait_until_queryable();
    scene.publish_exactly();
}

#[test]
fn a_kill_after_a_spill_loses_and_doubles_nothing() {
    killed_at("spilled", false);
}

#[test]
fn a_kill_between_two_segments_loses_and_doubles_nothing() {
    killed_at("merging", false);
}

#[test]
fn a_kill_with_every_segment_written_loses_and_doubles_nothing() {
    killed_at("written", false);
}

#[test]
fn a_kill_with_the_log_entry_staged_loses_and_doubles_nothing() {
    killed_at("staged", false);
}

#[test]
fn a_kill_with_the_log_entry_in_place_loses_and_doubles_nothing() {
    killed_at("linked", true);
}

#[test]
fn a_kill_with_the_log_entry_synced_loses_and_doubles_nothing() {
    killed_at("committed", true);
}

#[test]
fn a_kill_before_the_task_drops_its_rows_loses_and_doubles_nothing() {
    killed_at("swapped", true);
}

#[test]
fn a_kill_before_the_group_has_the_offsets_loses_and_doubles_nothing() {
    killed_at("cleared", true);
}

#[test]
fn a_kill_with_a_merged_file_uncommitted_loses_and_doubles_nothing() {
    let mut scene = Scene::new(1);
    scene.indexer.pause_at("compacted");
    scene.submit();
    for _ in 0..2 {
        scene.write(6);
        scene.publish();
    }
    let http = scene.indexer.http.clone();
    let request = std::thread::spawn(move || http.send("POST", &format!("{SUPERVISORS}/wiki/compact"), &[], b""));
    scene.indexer.wait_until_held_at("compacted");
    scene.assert_exact();
    scene.indexer.restart();
    assert!(request.join().unwrap().is_err());

    scene.assert_exact();
    assert_eq!(scene.order("/compact")["filesAfter"], 3);
    scene.assert_exact();
}

#[test]
fn a_kill_in_a_checkpoint_loses_and_doubles_nothing_and_a_later_start_reads_one() {
    let mut scene = Scene::new(1);
    scene.spec["tuningConfig"]["maxRowsPerSegment"] = json!(1);
    scene.indexer.pause_at("checkpointing");
    scene.submit();
    scene.write(12);
    scene.indexer.wait_until_held_at("checkpointing");
    scene.indexer.restart();
    scene.publish_exactly();

    let last = scene.indexer.root().join("wiki/_delta_log/_last_checkpoint");
    eventually("a checkpoint is written", || last.exists());
    scene.write(1);
    scene.indexer.restart();
    scene.publish_exactly();
}
