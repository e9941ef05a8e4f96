//! Old events, and the small files that they leave.

use serde_json::json;

use crate::harness::events::{DAY, Event, HOUR, iso, millis, now_ms};
use crate::harness::{Scene, list};

#[test]
fn week_old_events_go_to_their_own_segments_whose_small_files_are_merged() {
    let mut scene = Scene::new(1);
    scene.submit();
    let hour = now_ms() / HOUR * HOUR;
    for round in 0..3 {
        let event = |id, age| Event { id: 2 * round + id, time: hour - age + round };
        scene.write_to(0, &[event(0, 0), event(1, 7 * DAY)]);
        scene.publish();
    }
    scene.assert_exact();

    let merged = scene.order("/compact");
    assert_eq!([&merged["filesBefore"], &merged["filesAfter"]], [6, 2]);
    scene.assert_exact();
    let (table, listed) = (scene.table(), scene.get("/files").ok());
    assert_eq!(listed["version"], table.commits - 1);
    let mut files = list(&listed["files"]).to_vec();
    files.sort_by_key(|file| millis(&file["minTime"]));
    assert_eq!(files.len(), 2);
    for (file, start) in files.iter().zip([hour - 7 * DAY, hour]) {
        let path = file["path"].as_str().unwrap();
        let segment = json!({"segment_date": iso(start)[..10], "segment_hour": (start % DAY / HOUR).to_string()});
        assert_eq!(table.files[path]["partitionValues"], segment);
        assert_eq!([millis(&file["minTime"]), millis(&file["maxTime"])], [start, start + 2]);
        assert_eq!((&file["rows"], table.rows_of(path).len()), (&json!(3), 3));
    }

    scene.indexer.restart();
    scene.write(2);
    scene.publish_exactly();
}

#[test]
fn a_publish_and_a_merge_that_overlap_both_take_effect() {
    let mut scene = Scene::new(1);
    scene.submit();
    for _ in 0..2 {
        scene.write(3);
        scene.publish();
    }
    scene.write(3);
    scene.wait_until_queryable();
    scene.indexer.pause_at("written");
    scene.hand_off();
    scene.indexer.wait_until_held_at("written");

    assert_eq!(scene.order("/compact")["filesAfter"], 3);
    scene.indexer.release("written");
    scene.publish_exactly();
    assert_eq!(scene.table().files.len(), 6);
}
