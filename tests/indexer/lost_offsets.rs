//! Stored offsets that the topic no longer has, and resets.

use serde_json::{Value, json};

use crate::harness::{Scene, list};

/// It has published offsets 0 to 12, and is stopped. The topic has lost 13 to 20, and has 21 to 23.
fn overtaken(resets_itself: bool) -> Scene {
    let mut scene = Scene::new(1);
    scene.spec["tuningConfig"]["resetOffsetAutomatically"] = json!(resets_itself);
    scene.write(13);
    scene.submit();
    scene.publish();
    scene.indexer.kill();
    scene.write(8);
    scene.expected.truncate(13);
    scene.write(3);
    scene.client.delete_records(&scene.topic, 0, 21);
    scene.indexer.restart();
    scene
}

/// The message about the loss, which names the topic.
#[track_caller]
fn loss(scene: &Scene) -> String {
    let find = |status: &Value| {
        list(&status["recentErrors"]).iter().find(|error| error["exceptionClass"] == "OffsetsLost").cloned()
    };
    let error = find(&scene.wait_for_status("the loss is reported", |status| find(status).is_some())).unwrap();
    let message = error["message"].as_str().unwrap();
    assert!(message.contains(&scene.topic.name), "{message}");
    message.replace(&scene.topic.name, "")
}

fn set_offsets(scene: &Scene, offsets: Value) -> Value {
    json!({"type": "kafka", "partitions": {"type": "end", "stream": scene.topic.name, "partitionOffsetMap": offsets}})
}

#[test]
fn retention_past_the_stored_offset_stops_reading_and_names_the_range_until_a_reset() {
    let mut scene = overtaken(false);
    let status = scene.wait_for_state("UNHEALTHY_SUPERVISOR");
    let message = loss(&scene);
    assert!(message.contains("13") && (message.contains("20") || message.contains("21")), "{message}");
    assert_eq!((scene.get("/health").status, &status["publishedOffsets"]), (503, &json!({"0": 13})));
    scene.assert_table_holds(&scene.expected[..13]);

    scene.order("/reset");
    scene.publish_exactly();
    scene.wait_for_state("RUNNING");
    assert_eq!(scene.get("/health").ok(), json!({"healthy": true}));
}

#[test]
fn an_automatic_reset_goes_on_and_still_reports_the_loss() {
    let mut scene = overtaken(true);
    scene.publish_exactly();
    assert!(loss(&scene).contains("13"));
    scene.wait_for_state("RUNNING");
}

#[test]
fn a_recreated_topic_is_noticed_though_it_has_the_stored_offset_and_a_reset_reads_it() {
    let mut scene = Scene::new(1);
    scene.write(13);
    scene.submit();
    scene.publish();
    scene.indexer.kill();
    scene.client.delete_topic(&scene.topic);
    scene.topic = scene.client.create_topic(&scene.topic.name, 1, &[]);
    scene.write(20);
    scene.indexer.restart();

    scene.wait_for_state("UNHEALTHY_SUPERVISOR");
    let message = loss(&scene);
    assert!(message.contains("recreated") && message.contains("13"), "{message}");
    scene.assert_table_holds(&scene.expected[..13]);

    scene.order("/reset");
    scene.publish_exactly();
    scene.wait_for_state("RUNNING");
}

#[test]
fn a_task_whose_topic_is_recreated_under_it_publishes_what_it_has_read() {
    let mut scene = Scene::new(1);
    scene.write(5);
    scene.submit();
    scene.wait_until_queryable();
    scene.client.delete_topic(&scene.topic);
    scene.topic = scene.client.create_topic(&scene.topic.name, 1, &[]);
    scene.write(9);

    loss(&scene);
    scene.wait_for_status("the task has ended", |status| {
        status["healthy"] == false && status["activeTasks"] == json!([]) && status["publishingTasks"] == json!([])
    });
    scene.assert_table_holds(&scene.expected[..5]);
    scene.order("/reset");
    scene.publish_exactly();
}

#[test]
fn reset_offsets_moves_the_named_partitions_either_way_and_keeps_the_rest() {
    let mut scene = Scene::new(3);
    scene.write(4);
    scene.submit();
    scene.publish();
    scene.order("/suspend");
    scene.wait_for_state("SUSPENDED");
    scene.write(4);

    let reply = scene.post("/resetOffsets", set_offsets(&scene, json!({"7": 0})));
    assert!(reply.error(400).contains('7'), "{reply:?}");
    let reply = scene.post("/resetOffsets", set_offsets(&scene, json!({"0": -5})));
    assert!(reply.error(400).contains("partitionOffsetMap"), "{reply:?}");
    scene.post("/resetOffsets", set_offsets(&scene, json!({"0": 3, "1": 6}))).ok();
    scene.indexer.restart();
    scene.order("/resume");

    let again = scene.expected[3];
    scene.expected.retain(|event| ![16, 17].contains(&event.id));
    scene.expected.push(again);
    scene.publish_exactly();
}
