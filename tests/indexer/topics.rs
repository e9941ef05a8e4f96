//! What a topic can hold, and how it can change.

use ringmill_wire::batch::BatchBuilder;
use serde_json::json;

use crate::harness::events::{Event, now_ms, texts};
use crate::harness::{Broker, Client, Scene, eventually};

#[test]
fn only_committed_transactions_are_indexed_and_an_open_one_holds_its_partition_back() {
    let mut scene = Scene::new(1);
    let [aborted, committed, open, behind, abandoned] = [(); 5].map(|()| scene.invent(3));
    let aborting = scene.client.begin(&scene.topic, 0, &texts(&aborted));
    let committing = scene.client.begin(&scene.topic, 0, &texts(&committed));
    scene.client.abort(aborting);
    scene.client.commit(committing);
    scene.expected.extend(committed);
    eventually("both markers are written", || scene.end_offsets()["0"] == 8);
    let pending = scene.client.begin(&scene.topic, 0, &texts(&open));
    scene.write_raw(&texts(&behind));
    scene.submit();
    scene.publish_to(json!({"0": 8}));
    scene.assert_exact();

    scene.client.commit(pending);
    scene.expected.extend([open, behind].concat());
    scene.publish_exactly();

    // A stretch with no rows moves the offsets too.
    let aborting = scene.client.begin(&scene.topic, 0, &texts(&abandoned));
    scene.client.abort(aborting);
    scene.publish_exactly();
}

#[test]
fn the_gaps_and_tombstones_of_a_compacted_topic_are_passed_over() {
    let broker = Broker::shared();
    let eager = [("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0"), ("segment.ms", "1")];
    let mut scene = Scene::on(Client::connect(&broker.address), broker, 1, &eager);
    let events = scene.invent(6);
    let write = |scene: &mut Scene, records: &[(&str, Option<&Event>)]| {
        let mut batch = BatchBuilder::default();
        for (key, event) in records {
            batch.push(now_ms(), Some(key.as_bytes()), event.map(Event::json).as_deref().map(str::as_bytes));
        }
        scene.client.produce_batch(&scene.topic, 0, batch.finish().freeze());
    };
    write(&mut scene, &[("a", Some(&events[0]))]);
    write(&mut scene, &[("b", Some(&events[1])), ("c", Some(&events[2])), ("d", Some(&events[3]))]);
    write(&mut scene, &[("a", Some(&events[4])), ("b", Some(&events[5])), ("d", None)]);
    eventually("the log is cleaned", || {
        write(&mut scene, &[("filler", None)]);
        scene.client.offsets(&scene.topic, 0).starts_with(&[2, 4, 5, 6])
    });

    scene.expected = vec![events[2], events[4], events[5]];
    scene.submit();
    scene.publish_exactly();
    assert_eq!(scene.get("/stats").ok()["unparseableEvents"], json!([]));
}

#[test]
fn reading_starts_at_the_end_but_an_added_partition_is_read_from_its_start() {
    let mut scene = Scene::new(1);
    scene.spec["ioConfig"]["useEarliestOffset"] = json!(false);
    scene.spec["ioConfig"]["taskCount"] = json!(2);
    scene.write(3);
    scene.expected.clear();
    scene.submit();
    scene.wait_for_tasks(1);
    scene.write(3);
    scene.wait_until_queryable();

    scene.partitions = 3;
    scene.client.grow(&scene.topic, 3);
    scene.write(3);
    scene.wait_until_queryable();
    scene.wait_for_tasks(2);
    scene.publish_exactly();

    // No start is committed for this one before it has records.
    scene.indexer.kill();
    scene.partitions = 4;
    scene.client.grow(&scene.topic, 4);
    scene.write(3);
    scene.indexer.restart();
    scene.publish_exactly();
}

#[test]
fn a_pattern_takes_the_topics_whose_whole_names_match_as_they_appear() {
    let mut scene = Scene::new(1);
    let name = scene.topic.name.clone();
    let io = scene.spec["ioConfig"].as_object_mut().unwrap();
    io.remove("topic");
    io.insert("topicPattern".into(), json!(format!("{name}(-[a-z]+)?")));
    let other = scene.client.create_topic(&format!("{name}-7"), 1, &[]);
    let unwanted = scene.invent(3);
    scene.client.produce(&other, 0, &texts(&unwanted));
    scene.write(3);
    scene.submit();
    scene.wait_until_queryable();

    let (later, events) = (scene.client.create_topic(&format!("{name}-later"), 1, &[]), scene.invent(4));
    scene.client.produce(&later, 0, &texts(&events));
    scene.expected.extend(events);
    scene.publish_to(json!({format!("{name}:0"): 3, format!("{name}-later:0"): 4}));
    scene.assert_exact();
}

#[test]
fn a_missing_topic_is_named_and_read_once_it_exists() {
    let mut scene = Scene::new(1);
    scene.client.delete_topic(&scene.topic);
    scene.submit();
    let name = scene.topic.name.clone();
    scene.wait_for_status("the topic is named", |status| status["recentErrors"].to_string().contains(&name));

    scene.topic = scene.client.create_topic(&name, 1, &[]);
    scene.write(3);
    scene.publish_exactly();
}

#[test]
fn reading_goes_on_after_the_broker_restarts() {
    let broker = Broker::own(&[]);
    let mut scene = Scene::on(Client::connect(&broker.address), broker, 2, &[]);
    scene.write(3);
    scene.submit();
    scene.wait_until_queryable();

    scene.broker.stop();
    scene.wait_for_state("LOST_CONTACT_WITH_STREAM");
    scene.wait_until_queryable();
    scene.broker.start();
    scene.client = Client::connect(&scene.broker.address);
    scene.write(3);
    scene.publish_exactly();
    scene.wait_for_state("RUNNING");
}
