//! The roots that earlier releases wrote, in `tests/fixtures`.

use std::fs;
use std::path::Path;

use ringmill_net::client::{Topic, requests};
use ringmill_wire::TopicId;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Broker, Client, Scene, files, fixtures, list};

const TOPIC: &str = "edits";
const PUBLISHED: usize = 12;
const WRITTEN: i64 = 15;

/// A stopped indexer on a copy of the fixture's root, and a broker on a copy of its node in `node`.
fn scene_of(fixture: &Path, node: &Path) -> Scene {
    files::copy(&fixture.join("stopped"), node);
    let broker = Broker::own(&[format!("log.dirs={}", fixtures::log_dirs(node)), "log.retention.ms=-1".to_owned()]);
    let mut scene = Scene::on(Client::connect(&broker.address), broker, 1, &[]);
    let id = scene.client.call(&requests::metadata(Some(&[TOPIC]))).topics[0].topic_id;
    scene.topic = Topic { name: TOPIC.to_owned(), id: TopicId(id) };
    scene.expected = scene.invent(WRITTEN);

    scene.indexer.kill();
    let root = scene.indexer.root();
    fs::remove_dir_all(&root).unwrap();
    files::copy(&fixture.join("indexer"), &root);
    // The broker has another port now.
    files::edit(&root.join(".indexer/specs/wiki.json"), |bytes| {
        let mut stored: Value = serde_json::from_slice(bytes).unwrap();
        let properties = &mut stored["history"][0]["spec"]["spec"]["ioConfig"]["consumerProperties"];
        properties["bootstrap.servers"] = json!(scene.broker.address);
        *bytes = stored.to_string().into_bytes();
    });
    scene
}

#[test]
fn an_earlier_releases_supervisor_goes_on_from_its_table() {
    for fixture in fixtures::all() {
        let node = TempDir::new().unwrap();
        let mut scene = scene_of(&fixture, node.path());
        scene.indexer.restart();

        scene.wait_until_queryable();
        assert_eq!(scene.status()["publishedOffsets"], json!({"0": PUBLISHED}));
        scene.assert_table_holds(&scene.expected[..PUBLISHED]);
        let history = scene.get("/history").ok();
        let periods: Vec<_> = list(&history).iter().map(|past| &past["spec"]["spec"]["ioConfig"]["period"]).collect();
        assert_eq!(periods, ["PT0.1S", "PT0.2S"]);

        scene.publish_exactly();
        assert_eq!(scene.order("/compact")["filesAfter"], 3);
        scene.assert_exact();
    }
}
