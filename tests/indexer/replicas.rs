//! Several tasks that hold the same records: replicas, and tasks that wake late.

use serde_json::{Value, json};

use crate::harness::events::hours;
use crate::harness::{Scene, eventually, list};

#[test]
fn two_replicas_count_each_row_once_before_during_and_after_a_publish() {
    let mut scene = Scene::new(2);
    scene.spec["ioConfig"]["replicas"] = json!(2);
    scene.spec["tuningConfig"]["maxRowsInMemory"] = json!(5);
    scene.submit();

    for step in ["merging", "written", "staged", "linked", "committed", "swapped", "cleared"] {
        scene.write(4);
        let (expected, ends) = (hours(&scene.expected), scene.end_offsets());
        scene.wait_for_status("both replicas have read everything", |status| {
            list(&status["activeTasks"]).iter().filter(|task| task["currentOffsets"] == ends).count() == 2
        });
        assert_eq!(scene.queried(), expected, "before `{step}`");

        scene.indexer.pause_at(step);
        scene.hand_off();
        eventually("a replica is held", || {
            assert_eq!(scene.queried(), expected, "on the way to `{step}`");
            scene.indexer.is_held_at(step)
        });
        assert_eq!(scene.queried(), expected, "at `{step}`");

        scene.indexer.release(step);
        scene.wait_for_status("both replicas read on from the table's offsets", |status| {
            assert_eq!(scene.queried(), expected, "after `{step}`");
            list(&status["activeTasks"]).iter().filter(|task| task["startingOffsets"] == ends).count() == 2
        });
        scene.assert_exact();
    }
    eventually("the losers' files are gone", || scene.orphans().is_empty());
    assert_eq!(scene.get("/stats").ok()["totals"]["processed"], scene.expected.len());
}

#[test]
fn replicas_that_publish_by_themselves_under_load_never_show_a_row_twice_or_take_one_back() {
    let mut scene = Scene::new(3);
    scene.spec["ioConfig"]["replicas"] = json!(2);
    scene.spec["ioConfig"]["taskCount"] = json!(2);
    scene.spec["tuningConfig"]["maxRowsPerSegment"] = json!(10);
    scene.submit();
    scene.wait_for_tasks(4);

    for _ in 0..12 {
        scene.write(5);
        let expected = hours(&scene.expected);
        eventually("a query finds every event", || {
            let found = scene.queried();
            assert!(found.iter().all(|(hour, (count, _))| *count <= expected[hour].0), "{found:?}, of {expected:?}");
            found == expected
        });
    }
    scene.publish_exactly();
}

#[test]
fn a_task_that_wakes_after_its_completion_timeout_publishes_nothing() {
    let mut scene = Scene::new(1);
    scene.spec["ioConfig"]["completionTimeout"] = json!("PT2S");
    let late = hold_a_publish(&mut scene);
    let files = scene.orphans();

    scene.wait_for_status("another task takes over", |status| {
        list(&status["activeTasks"]).iter().any(|task| task["id"] != late)
    });
    assert!(scene.status()["recentErrors"].to_string().contains("completionTimeout"), "{}", scene.status());
    scene.write(3);
    scene.wait_until_queryable();
    scene.publish_exactly();

    scene.indexer.release("written");
    eventually("the late task's files are gone", || !scene.orphans().iter().any(|path| files.contains(path)));
    scene.assert_exact();
}

#[test]
fn a_task_that_wakes_after_a_reset_publishes_nothing_though_its_start_offsets_match() {
    let mut scene = Scene::new(1);
    let late = hold_a_publish(&mut scene);

    scene.order("/reset");
    scene.wait_for_status("another task has read it all again", |status| {
        list(&status["activeTasks"]).iter().any(|task| task["id"] != late && task["currentOffsets"]["0"] == 6)
    });
    assert_eq!(scene.queried(), hours(&scene.expected));

    scene.indexer.release("written");
    eventually("the late task's files are gone", || scene.orphans().is_empty());
    scene.assert_table_holds(&[]);
    scene.publish_exactly();
}

/// Gives the id of a task that is held with six rows written and not committed.
fn hold_a_publish(scene: &mut Scene) -> Value {
    scene.write(6);
    scene.submit();
    scene.wait_until_queryable();
    scene.indexer.pause_at("written");
    let id = scene.wait_for_tasks(1)[0]["id"].clone();
    scene.hand_off();
    scene.indexer.wait_until_held_at("written");
    assert_eq!(scene.orphans().len(), 3);
    id
}
