//! Records that give no row.

use serde_json::json;

use crate::harness::events::{DAY, Event, iso, now_ms};
use crate::harness::{Scene, list};

#[test]
fn bad_rows_are_counted_sampled_and_skipped() {
    let mut scene = Scene::new(1);
    scene.spec["tuningConfig"]["maxSavedParseExceptions"] = json!(3);
    scene.write(2);
    let deep = "[".repeat(100_000);
    let bad: [&[u8]; 5] = [deep.as_bytes(), b"\xff\xfe\0", b"{oops", br#"{"id": 1}"#, br#"{"time": "teatime"}"#];
    scene.write_raw(&bad);
    scene.write(2);
    scene.submit();
    scene.publish_exactly();

    let stats = scene.get("/stats").ok();
    assert_eq!([&stats["totals"]["processed"], &stats["totals"]["unparseable"]], [4, 5]);
    let mut samples = list(&stats["unparseableEvents"]).to_vec();
    samples.sort_by_key(|sample| sample["offset"].as_i64());
    assert_eq!(samples.iter().map(|sample| &sample["offset"]).collect::<Vec<_>>(), [4, 5, 6]);
    assert_eq!([&samples[0]["topic"], &samples[0]["input"]], [&scene.topic.name, "{oops"]);
    assert!(samples[1]["details"].to_string().contains("time"), "{stats}");
    assert!(samples[2]["details"].to_string().contains("teatime"), "{stats}");
    assert_eq!(scene.status()["healthy"], true);
}

#[test]
fn past_max_parse_exceptions_nothing_is_published_until_the_limit_is_raised() {
    let mut scene = Scene::new(1);
    scene.spec["tuningConfig"]["maxParseExceptions"] = json!(1);
    scene.write(2);
    scene.write_raw(&["{oops", "{oops"]);
    scene.write(2);
    scene.submit();

    let status = scene.wait_for_state("UNHEALTHY_TASKS");
    assert!(status["recentErrors"].to_string().contains("maxParseExceptions"), "{status}");
    assert_eq!(scene.get("/health").status, 503);
    assert_eq!(status["publishedOffsets"], json!({"0": 0}));
    assert_eq!(list(&scene.get("/stats").ok()["unparseableEvents"])[0]["input"], "{oops");

    scene.spec["tuningConfig"]["maxParseExceptions"] = json!(2);
    scene.submit();
    scene.publish_exactly();
    scene.wait_for_state("RUNNING");
}

#[test]
fn events_outside_the_rejection_window_are_thrown_away() {
    let mut scene = Scene::new(1);
    scene.spec["ioConfig"]["lateMessageRejectionPeriod"] = json!("P1D");
    scene.spec["ioConfig"]["earlyMessageRejectionPeriod"] = json!("P1D");
    scene.write_raw(&[-2, 2].map(|days| json!({"time": iso(now_ms() + days * DAY), "id": 0}).to_string()));
    scene.write_to(0, &[Event { id: 1, time: now_ms() }]);
    scene.submit();
    scene.publish_exactly();

    assert_eq!(scene.get("/stats").ok()["totals"]["thrownAway"], 2);
}
