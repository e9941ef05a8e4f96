//! A new spec for a running supervisor.

use serde_json::json;

use crate::harness::{SUPERVISORS, Scene, list};

#[test]
fn a_new_spec_takes_over_only_after_the_old_tasks_have_published() {
    let mut scene = Scene::new(3);
    scene.write(3);
    scene.submit();
    scene.wait_until_queryable();
    let old = scene.expected.len();

    scene.indexer.pause_at("written");
    scene.spec["ioConfig"]["taskCount"] = json!(3);
    scene.spec["dataSchema"]["dimensionsSpec"]["dimensions"].as_array_mut().unwrap().push(json!("user"));
    assert_eq!(scene.submit()["restarted"], true);
    scene.indexer.wait_until_held_at("written");
    scene.wait_until_queryable();
    assert_eq!(scene.status()["activeTasks"], json!([]));
    scene.write(3);
    scene.indexer.release("written");

    scene.wait_for_tasks(3);
    scene.publish_exactly();
    let table = scene.table();
    assert_eq!(table.columns()["user"], "string");
    for row in table.rows() {
        assert_eq!(row["user"] == "ada", row["id"].as_u64() >= Some(old as u64), "{row}");
    }

    scene.write(3);
    scene.spec["ioConfig"]["taskCount"] = json!(2);
    scene.submit();
    scene.write(3);
    scene.wait_for_tasks(2);
    scene.publish_exactly();
    assert_eq!(list(&scene.get("/history").ok()).len(), 3);
}

#[test]
fn the_same_spec_again_disturbs_nothing() {
    let scene = Scene::new(1);
    scene.submit();
    let task = scene.wait_for_tasks(1).remove(0);

    assert_eq!(scene.submit()["restarted"], false);
    assert_eq!(scene.wait_for_tasks(1)[0]["id"], task["id"]);
    assert_eq!(list(&scene.get("/history").ok()).len(), 1);
}

#[test]
fn a_type_that_clashes_with_the_table_is_refused_and_the_old_spec_runs_on() {
    let mut scene = Scene::new(1);
    scene.write(3);
    scene.submit();
    scene.publish();
    let before = scene.get("").ok();

    let mut clashing = scene.spec.clone();
    clashing["dataSchema"]["dimensionsSpec"]["dimensions"][1] = json!({"name": "page", "type": "long"});
    let reply = scene.indexer.http.post(SUPERVISORS, &clashing);
    assert!(["page", "string", "long"].iter().all(|word| reply.error(400).contains(word)), "{reply:?}");

    assert_eq!(scene.get("").ok(), before);
    scene.write(3);
    scene.publish_exactly();
}

#[test]
fn a_type_that_clashes_with_rows_not_yet_published_is_refused() {
    let mut scene = Scene::new(1);
    scene.write(3);
    scene.submit();
    scene.wait_until_queryable();

    let mut clashing = scene.spec.clone();
    clashing["dataSchema"]["metricsSpec"][1]["type"] = json!("doubleSum");
    let reply = scene.indexer.http.post(SUPERVISORS, &clashing);
    assert!(reply.error(400).contains("added"), "{reply:?}");
    scene.publish_exactly();
}
