//! Suspending, stopping and restarting, and what makes a task publish.

use serde_json::{Value, json};

use crate::harness::{SUPERVISORS, Scene, eventually, list};

/// With six events read, and none published.
fn running() -> Scene {
    let mut scene = Scene::new(2);
    scene.write(3);
    assert_eq!(scene.submit()["id"], "wiki");
    scene.wait_until_queryable();
    scene
}

#[test]
fn the_status_follows_a_task_through_one_handoff() {
    let scene = running();
    let (start, end) = (json!({"0": 0, "1": 0}), json!({"0": 3, "1": 3}));
    let status = scene.wait_for_status("the ends are known", |status| status["latestOffsets"] == end);
    let summary =
        ["dataSource", "stream", "partitions", "replicas", "durationSeconds", "aggregateLag", "healthy", "state"];
    assert_eq!(
        json!(summary.map(|field| &status[field])),
        json!(["wiki", scene.topic.name, 2, 1, 3600, 0, true, "RUNNING"])
    );
    let task = &status["activeTasks"][0];
    assert_eq!([&task["startingOffsets"], &task["currentOffsets"], &task["lag"]], [&start, &end, &start]);
    scene.assert_table_holds(&[]);

    scene.indexer.pause_at("written");
    assert_eq!(scene.post("/taskGroups/handoff", json!({"taskGroupIds": [0]})).status, 202);
    scene.indexer.wait_until_held_at("written");
    let status = scene.status();
    assert_eq!([&status["publishingTasks"][0]["id"], &status["publishedOffsets"]], [&task["id"], &start]);
    scene.indexer.release("written");
    scene.wait_for_status("it is published", |status| status["publishedOffsets"] == end);
    scene.assert_exact();
}

#[test]
fn a_suspended_supervisor_publishes_stays_suspended_over_a_restart_and_resumes_where_it_stopped() {
    let mut scene = running();
    scene.post("/resume", Value::Null).error(400);
    assert_eq!(scene.order("/suspend")["suspended"], true);
    scene.post("/suspend", Value::Null).error(400);
    scene.wait_for_state("SUSPENDED");
    scene.assert_exact();

    let before = scene.expected.clone();
    scene.write(2);
    scene.indexer.restart();
    let status = scene.wait_for_status("the lag is known", |status| status["aggregateLag"] == 4);
    assert_eq!([&status["state"], &status["activeTasks"]], [&json!("SUSPENDED"), &json!([])]);
    scene.assert_table_holds(&before);

    assert_eq!(scene.order("/resume")["suspended"], false);
    scene.publish_exactly();
}

#[test]
fn a_terminated_supervisor_publishes_and_keeps_its_history_and_offsets() {
    let mut scene = running();
    assert_eq!(scene.order("/terminate"), json!({"id": "wiki"}));
    scene.get("/status").error(404);
    eventually("it has published", || {
        assert_eq!(scene.queried().values().map(|(count, _)| count).sum::<i64>(), 6);
        !list(&scene.get("/files").ok()["files"]).is_empty()
    });

    scene.indexer.restart();
    assert_eq!(scene.indexer.http.get(SUPERVISORS).ok(), json!([]));
    let history = scene.get("/history").ok();
    let types: Vec<_> = list(&history).iter().map(|entry| &entry["spec"]["type"]).collect();
    assert_eq!(types, ["NoopSupervisorSpec", "kafka"]);
    assert_eq!(scene.indexer.http.get(&format!("{SUPERVISORS}/history")).ok(), json!({"wiki": history}));
    scene.assert_exact();

    scene.write(2);
    scene.submit();
    scene.publish_exactly();
}

#[test]
fn a_spec_that_follows_a_termination_at_once_doubles_nothing() {
    let mut scene = running();
    scene.indexer.pause_at("written");
    scene.order("/terminate");
    scene.indexer.wait_until_held_at("written");
    scene.submit();
    scene.wait_until_queryable();
    scene.write(2);
    scene.indexer.release("written");
    scene.publish_exactly();
}

#[test]
fn the_bulk_routes_act_on_every_supervisor() {
    let mut scene = Scene::new(1);
    scene.submit();
    scene.spec["dataSchema"]["dataSource"] = json!("wiki 2");
    scene.submit();
    let http = &scene.indexer.http;
    assert_eq!(http.get(SUPERVISORS).ok(), json!(["wiki", "wiki 2"]));
    assert_eq!(http.get(&format!("{SUPERVISORS}/wiki%202/status")).ok()["id"], "wiki 2");

    for (route, suspended) in
        [("suspendAll", json!([true, true])), ("resumeAll", json!([false, false])), ("terminateAll", json!([]))]
    {
        assert_eq!(http.post(&format!("{SUPERVISORS}/{route}"), &Value::Null).ok(), json!({"status": "success"}));
        let states = http.get(&format!("{SUPERVISORS}?state")).ok();
        assert_eq!(list(&states).iter().map(|state| state["suspended"].clone()).collect::<Value>(), suspended);
    }
}

#[test]
fn sigterm_publishes_and_exits_with_0() {
    let mut scene = running();
    assert_eq!(scene.indexer.terminate().code(), Some(0));
    scene.assert_table_holds(&scene.expected);

    scene.indexer.restart();
    scene.write(2);
    scene.publish_exactly();
}

#[test]
fn each_limit_of_time_or_rows_makes_a_task_publish_by_itself() {
    let mut scene = Scene::new(1);
    let plain = scene.spec.clone();
    for (part, limit, value) in [
        ("tuningConfig", "intermediateHandoffPeriod", json!("PT0.2S")),
        ("tuningConfig", "maxTotalRows", json!(3)),
        ("tuningConfig", "maxRowsPerSegment", json!(1)),
        ("ioConfig", "taskDuration", json!("PT0.5S")),
    ] {
        scene.spec = plain.clone();
        scene.spec[part][limit] = value;
        scene.submit();
        // Once the tasks before have gone, only the limit can make one publish.
        scene.wait_for_tasks(1);
        scene.write(3);
        let ends = scene.end_offsets();
        scene.wait_for_status(limit, |status| status["publishedOffsets"] == ends);
        scene.assert_exact();
    }
    let first = scene.wait_for_tasks(1)[0]["id"].clone();
    eventually("a successor reads", || scene.wait_for_tasks(1)[0]["id"] != first);
}
