//! From records in each format to rows.

use serde_json::{Value, json};

use crate::harness::events::{HOUR, MONDAY};
use crate::harness::{SUPERVISORS, Scene, eventually};

/// Indexes records that have a `time`, a `page` and an `added`, with no rollup.
fn rows_of(input_format: Value, records: &[&str]) -> Vec<Value> {
    let mut scene = Scene::new(1);
    scene.spec["ioConfig"]["inputFormat"] = input_format;
    let schema = &mut scene.spec["dataSchema"];
    schema["dimensionsSpec"]["dimensions"] = json!(["page", {"name": "added", "type": "long"}]);
    schema["metricsSpec"] = json!([]);
    schema["granularitySpec"]["rollup"] = json!(false);
    scene.write_raw(records);
    scene.submit();
    scene.publish();

    let stats = scene.get("/stats").ok();
    assert_eq!(stats["unparseableEvents"], json!([]));
    let rows = scene.table().rows();
    assert_eq!(scene.query("all", json!([{"type": "count", "name": "rows"}]))[0]["result"]["rows"], rows.len());
    rows
}

fn row(time: i64, page: &str, added: i64) -> Value {
    json!({"__time": time, "page": page, "added": added})
}

#[test]
fn json_is_read_as_people_write_it() {
    let records = [
        r#"{"time": "2024-05-06T00:00:00Z", "page": "Zürich \"HB\"", "added": 1}"#,
        "\u{feff}{\"time\": \"2024-05-06T02:00:00.001+02:00\", \"page\": \"\\u6771\\u4eac\", \"added\": 2}\r\n",
        "{\n  \"added\": \"3\",\n  \"page\": \"\",\n  \"time\": 1714953600002,\n  \"unread\": {\"a\": [1]}\n}",
        r#"{"time": "2024-05-06 01:00:00", "page": null}"#,
        r#"{"time": "2024-05-06 01:00:00", "page": null}"#,
    ];
    let bare = json!({"__time": MONDAY + HOUR});
    assert_eq!(
        rows_of(json!({"type": "json"}), &records),
        [row(MONDAY, "Zürich \"HB\"", 1), row(MONDAY + 1, "東京", 2), row(MONDAY + 2, "", 3), bare.clone(), bare]
    );
}

#[test]
fn csv_is_read_as_people_write_it() {
    let records = [
        "2024-05-06T00:00:00Z,\"Paris, \"\"Texas\"\"\",1",
        "\u{feff}2024-05-06T00:00:00.001Z,Oslo,2\r\n",
        "1714953600002,Bern, 3\n1714953600003,Rome,4\n",
    ];
    assert_eq!(
        rows_of(json!({"type": "csv", "columns": ["time", "page", "added"]}), &records),
        [
            row(MONDAY, "Paris, \"Texas\"", 1),
            row(MONDAY + 1, "Oslo", 2),
            row(MONDAY + 2, "Bern", 3),
            row(MONDAY + 3, "Rome", 4)
        ]
    );
}

#[test]
fn tsv_takes_its_columns_from_a_header() {
    let records = ["added\ttime\tpage\r\n1\t2024-05-06T00:00:00Z\tParis, Texas\r\n2\t2024-05-06T01:00:00Z\tOslo\r\n"];
    assert_eq!(
        rows_of(json!({"type": "tsv", "findColumnsFromHeader": true}), &records),
        [row(MONDAY, "Paris, Texas", 1), row(MONDAY + HOUR, "Oslo", 2)]
    );
}

#[test]
fn rollup_merges_rows_of_one_minute_and_page_across_spills() {
    let mut scene = Scene::new(1);
    scene.spec["tuningConfig"]["maxRowsInMemory"] = json!(2);
    let schema = &mut scene.spec["dataSchema"];
    schema["dimensionsSpec"]["dimensions"] = json!(["page"]);
    schema["granularitySpec"]["queryGranularity"] = json!("MINUTE");
    schema["metricsSpec"] = json!([
        {"type": "count", "name": "count"},
        {"type": "longSum", "name": "sum", "fieldName": "added"},
        {"type": "doubleMin", "name": "least", "fieldName": "added"},
        {"type": "floatMax", "name": "most", "fieldName": "added"},
    ]);
    let edits = [(0, "a", 5), (10, "b", 7), (61, "a", 1), (30, "a", -2), (40, "b", 9), (59, "a", 4)];
    let record = |(second, page, added)| json!({"time": MONDAY + second * 1_000i64, "page": page, "added": added});
    scene.write_raw(&edits.map(|edit| record(edit).to_string()));
    scene.submit();

    let aggregations = json!([
        {"type": "count", "name": "rows"},
        {"type": "longSum", "name": "count", "fieldName": "count"},
        {"type": "doubleSum", "name": "sum", "fieldName": "sum"},
        {"type": "doubleMin", "name": "least", "fieldName": "least"},
        {"type": "longMax", "name": "most", "fieldName": "most"},
    ]);
    let expected = [
        json!({"timestamp": "2024-05-06T00:00:00.000Z", "result": {"rows": 2, "count": 5, "sum": 23.0, "least": -2.0, "most": 9}}),
        json!({"timestamp": "2024-05-06T00:01:00.000Z", "result": {"rows": 1, "count": 1, "sum": 1.0, "least": 1.0, "most": 1}}),
    ];
    scene.wait_for_status("all is read", |status| status["activeTasks"][0]["currentOffsets"]["0"] == 6);
    assert_eq!(scene.query("minute", aggregations.clone()), expected);
    scene.publish();
    assert_eq!(scene.query("minute", aggregations), expected);
    assert_eq!(
        scene.table().rows(),
        [
            json!({"__time": MONDAY, "page": "b", "count": 2, "sum": 16, "least": 7.0, "most": 9.0}),
            json!({"__time": MONDAY, "page": "a", "count": 3, "sum": 7, "least": -2.0, "most": 5.0}),
            json!({"__time": MONDAY + 60_000, "page": "a", "count": 1, "sum": 1, "least": 1.0, "most": 1.0}),
        ]
    );
}

#[test]
fn an_empty_list_of_dimensions_discovers_them_as_they_appear() {
    let mut scene = Scene::new(1);
    scene.spec["dataSchema"]["dimensionsSpec"] = json!({"dimensions": [], "dimensionExclusions": ["secret"]});
    scene.submit();
    scene.write_raw(&[json!({"time": MONDAY, "page": "a", "added": 1, "secret": "x"}).to_string()]);
    scene.publish();
    scene.write_raw(&[json!({"time": MONDAY + 1, "user name": "ada", "added": 2}).to_string()]);
    scene.publish();
    scene.order("/compact");

    assert_eq!(
        scene.table().rows(),
        [
            json!({"__time": MONDAY, "page": "a", "count": 1, "added": 1}),
            json!({"__time": MONDAY + 1, "user name": "ada", "count": 1, "added": 2}),
        ]
    );
}

#[test]
fn the_shipped_example_gives_the_answer_that_the_manual_shows() {
    let mut scene = Scene::new(1);
    let mut spec: Value =
        serde_json::from_str(include_str!("../../indexer/examples/wikipedia-supervisor.json")).unwrap();
    spec["spec"]["ioConfig"]["topic"] = json!(scene.topic.name);
    spec["spec"]["ioConfig"]["consumerProperties"]["bootstrap.servers"] = json!(scene.broker.address);
    scene.write_raw(&include_str!("../../indexer/examples/wikipedia.jsonl").lines().collect::<Vec<_>>());
    assert_eq!(scene.indexer.http.post(SUPERVISORS, &spec).ok()["warnings"], json!([]));

    let query = serde_json::from_str(include_str!("../../indexer/examples/wikipedia-query.json")).unwrap();
    let expected = json!([
        {"timestamp": "2026-01-30T09:00:00.000Z", "result": {"edits": 3, "added": 1249}},
        {"timestamp": "2026-01-30T10:00:00.000Z", "result": {"edits": 3, "added": 452}},
    ]);
    eventually("the query has its answer", || scene.indexer.http.post("/druid/v2", &query).ok() == expected);
}
