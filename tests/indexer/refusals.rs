//! Wrong requests, and roots that the indexer must not use.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Indexer, SUPERVISORS, Scene, contents, files};

#[test]
fn a_wrong_spec_is_a_400_that_names_the_field_in_either_form() {
    let scene = Scene::new(1);
    let wrong = [
        ("ioConfig.topic", Value::Null),
        ("ioConfig.taskCount", json!(0)),
        ("ioConfig.replicas", json!("many")),
        ("ioConfig.taskDuration", json!("1 hour")),
        ("ioConfig.useEarliestOfset", json!(true)),
        ("ioConfig.consumerProperties", json!({})),
        ("ioConfig.inputFormat.type", json!("avro_stream")),
        ("ioConfig.inputFormat.flattenSpec", json!({"fields": [{"type": "path", "name": "a", "expr": "$.b.c"}]})),
        ("dataSchema.dataSource", json!("")),
        ("dataSchema.transformSpec", json!({"filter": {"type": "selector", "dimension": "page", "value": "a"}})),
        ("dataSchema.metricsSpec", json!([{"type": "thetaSketch", "name": "users", "fieldName": "user"}])),
        ("dataSchema.dimensionsSpec.dimensions", json!(["page", "page"])),
        ("dataSchema.granularitySpec.segmentGranularity", json!("FORTNIGHT")),
        ("tuningConfig.maxRowsInMemory", json!(-7)),
    ];
    for (field, value) in wrong {
        let mut flat = scene.spec.clone();
        *field.split('.').fold(&mut flat, |object, name| &mut object[name]) = value;
        let mut parts = flat.clone();
        let nested = json!({"type": parts.as_object_mut().unwrap().remove("type"), "spec": parts});
        for (spec, field) in [(flat, field.to_owned()), (nested, format!("spec.{field}"))] {
            let reply = scene.indexer.http.post(SUPERVISORS, &spec);
            assert!(reply.error(400).starts_with(&field), "{field}: {reply:?}");
            assert!(reply.body["field"].as_str().unwrap().starts_with(&field), "{field}: {reply:?}");
        }
    }
    assert_eq!(scene.indexer.http.get(&format!("{SUPERVISORS}/history")).ok(), json!({}));
}

#[test]
fn a_spec_is_taken_as_windows_saves_it_and_a_broken_one_is_placed_by_its_line() {
    let scene = Scene::new(1);
    let post = |text: &str| scene.indexer.http.send("POST", SUPERVISORS, &[], text.as_bytes()).unwrap();
    let text = serde_json::to_string_pretty(&scene.spec).unwrap();
    post(&format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))).ok();
    assert_eq!(scene.submit()["restarted"], false);

    assert!(post("{\n\"type\": \"kafka\"\n\"spec\": {}}").error(400).contains("line 3"));
    for broken in ["", "[]", "null", &"[".repeat(100_000)] {
        post(broken).error(400);
    }
}

#[test]
fn a_wrong_query_is_a_400_that_names_the_field() {
    let indexer = Indexer::start();
    let query =
        json!({"queryType": "timeseries", "dataSource": "none", "intervals": ["2024/2025"], "granularity": "day"});
    assert_eq!(indexer.http.post("/druid/v2", &query).ok(), json!([]));
    for (field, value) in [
        ("queryType", json!("groupBy")),
        ("intervals", json!(["last week"])),
        ("granularity", json!("fortnight")),
        ("aggregations", json!([{"type": "hyperUnique", "name": "users", "fieldName": "user"}])),
    ] {
        let mut wrong = query.clone();
        wrong[field] = value;
        let reply = indexer.http.post("/druid/v2", &wrong);
        assert!(reply.error(400).starts_with(field), "{reply:?}");
    }
}

#[test]
fn no_data_source_leads_outside_the_root() {
    let mut scene = Scene::new(1);
    scene.write(3);
    let (http, outside) = (&scene.indexer.http, scene.indexer.parent().join("x"));
    for name in
        ["../x", "..", ".", "a/../../x", "..\\x", ".indexer", "a\0b", outside.to_str().unwrap(), &"n".repeat(300)]
    {
        let mut spec = scene.spec.clone();
        spec["dataSchema"]["dataSource"] = json!(name);
        assert!(http.post(SUPERVISORS, &spec).error(400).starts_with("dataSchema.dataSource"), "{name}");
    }
    http.post(&format!("{SUPERVISORS}/..%2Fx/compact"), &Value::Null).error(404);
    http.get(&format!("{SUPERVISORS}/..%2Fx/files")).error(404);

    scene.spec["tuningConfig"]["maxRowsInMemory"] = json!(1);
    scene.submit();
    scene.publish_exactly();
    let names: Vec<_> = fs::read_dir(scene.indexer.parent()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(names, ["root"]);
}

#[test]
fn unknown_routes_and_supervisors_get_an_error_in_json() {
    let indexer = Indexer::start();
    let http = &indexer.http;
    assert_eq!(http.get("/status/health").ok(), true);
    assert_eq!(http.get(&format!("{SUPERVISORS}/")).ok(), json!([]));
    http.get("/druid/coordinator/v1/leader").error(404);
    http.get("/druid/v2").error(405);
    http.send("DELETE", SUPERVISORS, &[], b"").unwrap().error(405);
    for route in ["", "/status", "/stats", "/health", "/history", "/files"] {
        assert!(http.get(&format!("{SUPERVISORS}/nobody{route}")).error(404).contains("nobody"), "{route}");
    }
    for route in ["suspend", "resume", "terminate", "shutdown", "reset", "compact"] {
        http.post(&format!("{SUPERVISORS}/nobody/{route}"), &Value::Null).error(404);
    }
    assert!(!indexer.root().join("nobody").exists());
}

#[test]
fn a_web_page_of_another_origin_is_refused() {
    let indexer = Indexer::start();
    for header in [("Origin", "http://elsewhere.invalid"), ("Host", "elsewhere.invalid")] {
        indexer.http.send("POST", &format!("{SUPERVISORS}/terminateAll"), &[header], b"").unwrap().error(403);
    }
}

#[test]
fn a_second_process_on_the_root_is_refused_and_the_first_goes_on() {
    let mut scene = Scene::new(1);
    scene.spec["tuningConfig"]["maxRowsInMemory"] = json!(2);
    scene.write(6);
    scene.submit();
    scene.wait_until_queryable();

    let log = scene.indexer.refused_start();
    assert!(log.contains("another") && log.contains("root"), "{log}");
    scene.publish_exactly();
}

#[test]
fn a_spec_stored_in_a_newer_format_is_refused_untouched() {
    let mut scene = Scene::new(1);
    scene.submit();
    scene.indexer.terminate();
    let specs = scene.indexer.root().join(".indexer/specs");
    let (name, bytes) = contents(&specs).pop_first().unwrap();
    let mut stored: Value = serde_json::from_slice(&bytes).unwrap();
    assert_eq!(std::mem::replace(&mut stored["format"], json!(2)), 1);
    fs::write(specs.join(&name), stored.to_string()).unwrap();

    let log = files::assert_untouched(&scene.indexer.root(), || scene.indexer.refused_start());
    assert!(log.contains("has format 2") && log.contains(name.to_str().unwrap()), "{log}");
}

#[test]
fn a_table_of_a_newer_format_is_refused_untouched() {
    let mut scene = Scene::new(1);
    scene.write(3);
    scene.submit();
    scene.publish();
    scene.indexer.terminate();
    let mut table = scene.table();
    assert_eq!(std::mem::replace(&mut table.metadata["configuration"]["ringmill.format"], json!("2")), "1");
    fs::write(table.entry(table.commits), format!("{}\n", json!({"metaData": table.metadata}))).unwrap();
    scene.write(3);

    let directory = scene.indexer.root().join("wiki");
    let before = contents(&directory);
    scene.indexer.restart();
    let status = scene.wait_for_state("UNHEALTHY_SUPERVISOR");
    assert!(status["recentErrors"].to_string().contains("newer"), "{status}");
    assert!(scene.post("/compact", Value::Null).error(500).contains("newer"));
    assert!(contents(&directory) == before);
}
