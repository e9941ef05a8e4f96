//! The JSON under `/api/`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::TcpStream;

use ringmill_net::client::requests;
use ringmill_wire::Offset;
use serde_json::{Value, json};

use super::{HOSTILE, SETTINGS, group_named};
use crate::harness::batches::batch;
use crate::harness::responses::produced;
use crate::harness::{Broker, Client, Cluster, DEADLINE, Node, persist, ringmill_only, wait_for};

const ENCODED_HOSTILE: &str = "%3Cscript%3E%22'%0A";

/// Whether `found` has every field of `wanted`. Lists must be as long.
fn has(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, it)| found.get(key).is_some_and(|found| has(found, it))),
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len() && found.iter().zip(wanted).all(|(found, wanted)| has(found, wanted))
        }
        _ => found == wanted,
    }
}

#[track_caller]
fn expect(node: &Node, path: &str, wanted: Value) -> Value {
    persist(&format!("{path} has {wanted}"), || {
        let found = node.http_get(path).json();
        if has(&found, &wanted) { Ok(found) } else { Err(found.to_string()) }
    })
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn total(items: &Value, field: &str) -> f64 {
    list(items).iter().map(|item| item[field].as_f64().unwrap()).sum()
}

#[test]
fn whatever_is_refused_gets_json_that_names_the_cause() {
    ringmill_only!();
    let broker = Broker::start();
    for (path, status, cause) in [
        ("/api/nothing", 404, "/api/nothing"),
        ("/api/", 404, "/api/"),
        ("/api/node?limit=1", 400, "unknown parameter \"limit\""),
        ("/api/topics?limit=0", 400, "limit must be a whole number from 1 to 1000"),
        ("/api/topics?limit=1001", 400, "limit must"),
        ("/api/topics?offset=-1", 400, "offset must"),
        ("/api/topics?offset=99999999999999999999", 400, "offset must"),
        ("/api/topics?limit=1&limit=2", 400, "limit is given more than once"),
        ("/api/topics?sort=size", 400, "name, health, traffic"),
        ("/api/topics?search=%ff", 400, "search is not percent-encoded"),
        ("/api/topics?search=%2", 400, "search is not percent-encoded"),
        ("/api/partitions?topic=gone", 404, "no topic \"gone\""),
        ("/api/partitions?shard=4", 400, "shard must be a whole number from 0 to 3"),
        ("/api/partitions?unhealthy=yes", 400, "unhealthy cannot"),
        ("/api/group", 400, "id must"),
        ("/api/group?id=gone", 404, "no group \"gone\""),
        ("/api/slow?api=Consume", 400, "Produce, Fetch"),
        ("/api/slow?stage=wait", 400, "stage cannot"),
        ("/api/slow?seconds=NaN", 400, "seconds must"),
        ("/api/events?kind=storm", 400, "kind cannot"),
        ("/api/trace?seconds=0", 400, "seconds must"),
        ("/metrics?partitions=1", 400, "partitions cannot"),
        ("/metrics?topic=orders", 400, "partitions=true"),
    ] {
        let reply = broker.http_get(path);
        assert!(reply.status == status && reply.json()["error"].as_str().unwrap().contains(cause), "{path}: {reply:?}");
        let headers = ["x-content-type-options", "cache-control"].map(|name| reply.header(name));
        assert_eq!(headers, [Some("nosniff"), Some("no-store")]);
    }
    let reply = broker.http_request("POST", "/api/node", &["Host: localhost"]);
    assert_eq!((reply.status, reply.json()), (405, json!({ "error": "/api/node takes GET, not POST" })));
}

#[test]
fn a_loopback_listener_answers_to_other_names_only_with_credentials() {
    ringmill_only!();
    let mut broker = Broker::start();
    let status = |node: &Node, path, host: &str| node.http_request("GET", path, &[&format!("Host: {host}")]).status;
    for host in ["localhost:1", "127.0.0.1", "[::1]:9644"] {
        assert_eq!(status(&broker, "/api/node", host), 200, "{host}");
    }
    let statuses = ["/", "/api/node", "/ready", "/metrics"].map(|path| status(&broker, path, "localhost.example"));
    assert_eq!(statuses, [421, 421, 200, 200]);

    broker.set("ringmill.http.credentials", "a:b").restart();
    for path in ["/", "/api/node", "/metrics"] {
        let refused = broker.http_get(path);
        assert_eq!(refused.status, 401);
        assert!(refused.json()["error"].as_str().unwrap().contains("ringmill.http.credentials"));
        assert_eq!(broker.http_request("GET", path, &["Host: other.example", "Authorization: Basic YTpi"]).status, 200);
    }
}

#[test]
fn connections_that_are_kept_open_leave_places_for_others() {
    ringmill_only!();
    let broker = Broker::start();
    let (mut sockets, mut kept) = (Vec::new(), 0);
    for _ in 0..40 {
        let (mut socket, mut reply) = (TcpStream::connect(broker.http_address).unwrap(), String::new());
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        socket.write_all(b"GET /ready HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        while !reply.ends_with("ready\n") {
            assert_eq!((&socket).take(1).read_to_string(&mut reply).unwrap(), 1);
        }
        kept += usize::from(!reply.contains("connection: close"));
        sockets.push(socket);
    }
    assert!((1..32).contains(&kept), "{kept} were kept open");
}

#[test]
fn the_node_and_its_topics_agree_with_what_was_sent() {
    ringmill_only!();
    let broker = Broker::start();
    let mut client = broker.client();
    let (_, busy) = (client.create_topic("Idle", 1, &[]), client.create_topic("orders", 4, &[]));
    let two = batch(&["a", "b"]);
    (0..3).for_each(|index| assert_eq!(client.produce(&busy, 1, two.clone()), 2 * index));
    let bytes = client.fetch(&busy, 1, 0).len();

    let orders = json!({ "name": "orders", "partitions": 4, "records_in": 6, "bytes_in": bytes, "bytes_out": bytes });
    expect(&broker, "/api/topics", json!({ "total": 2, "topics": [{ "name": "Idle", "bytes_in": 0 }, orders] }));
    expect(&broker, "/api/topics?sort=traffic&limit=1", json!({ "total": 2, "topics": [orders] }));
    expect(&broker, "/api/topics?search=iD", json!({ "total": 1, "topics": [{ "name": "Idle" }] }));
    expect(&broker, "/api/topics?offset=2", json!({ "total": 2, "topics": [] }));
    let written =
        json!({ "partition": 1, "state": "healthy", "end_offset": 6, "high_watermark": 6, "size_bytes": bytes });
    let page = json!({ "total": 4, "partitions": [written] });
    let shard = &expect(&broker, "/api/partitions?topic=orders&offset=1&limit=1", page)["partitions"][0]["shard"];
    expect(&broker, &format!("/api/partitions?search=ord&shard={shard}"), json!({ "partitions": [written] }));
    expect(&broker, "/api/cluster", json!({ "health": "healthy", "problems": [], "topics": 2, "partitions": 5 }));

    let fresh = json!({ "stale": false });
    let node = expect(&broker, "/api/node", json!({ "ready": true, "shards": [fresh, fresh, fresh, fresh] }));
    let sums = ["records_in", "bytes_out", "partitions"].map(|field| total(&node["shards"], field));
    assert_eq!(sums, [6.0, bytes as f64, 5.0]);
    assert!(has(&node["apis"][0], &json!({ "api": "Produce", "requests": 3, "errors": 0 })), "{node}");
    assert_eq!(list(&node["apis"][0]["latency_buckets"]).len(), list(&node["latency_bounds_seconds"]).len() + 1);
}

#[test]
fn a_groups_lag_is_shown_and_its_id_stays_text() {
    ringmill_only!();
    let broker = Broker::start_with(SETTINGS);
    let topic = broker.client().new_topic(2, &[]);
    (0..2).for_each(|partition| assert_eq!(broker.client().produce(&topic, partition, batch(&["a"; 5])), 0));
    group_named(&broker, HOSTILE).commit(&topic, &[(0, 4), (1, 3)]);
    group_named(&broker, "late").commit(&topic, &[(0, 0)]);

    let (hostile, late) = (json!({ "id": HOSTILE, "lag": 3, "partitions": 2 }), json!({ "id": "late", "lag": 5 }));
    expect(&broker, "/api/groups", json!({ "total": 2, "unreachable": [], "groups": [hostile, late] }));
    expect(&broker, "/api/groups?sort=lag", json!({ "groups": [late, hostile] }));
    let offsets = json!([{ "partition": 1, "committed": 3, "end": 5, "lag": 2 }, { "partition": 0, "lag": 1 }]);
    expect(&broker, &format!("/api/group?id={ENCODED_HOSTILE}"), json!({ "group": hostile, "offsets": offsets }));
}

#[test]
fn a_paused_follower_is_named_as_the_cause_of_a_slow_write() {
    ringmill_only!();
    let mut cluster = Cluster::of_brokers(3, &[]);
    let topic = cluster.assigned_topic(&[&[1, 2, 3]], &[]);
    cluster.produce(&topic, 0, "first");
    let mut client = Client::named(cluster[1].address, HOSTILE);
    cluster.pause(3);
    let write = client.park(&requests::produce(&topic, [(0, batch(&["held"]))]));
    // Until the other follower has the record, it might be the last.
    let replica = json!({ "partitions": [{ "end_offset": 2 }] });
    expect(&cluster[2], &format!("/api/partitions?topic={}", topic.name), replica);
    (0..5).for_each(|_| client.assert_unanswered());
    cluster.resume(3);
    assert_eq!(produced(client.receive(write)).base_offset, 1);

    let held = json!({ "dominant": "follower", "follower": 3, "client": HOSTILE, "topic": topic.name, "partition": 0 });
    let path = format!("/api/slow?api=Produce&client={ENCODED_HOSTILE}");
    let request = &expect(&cluster[1], &path, json!({ "total": 1, "requests": [held] }))["requests"][0];
    assert!((total(&request["stages"], "seconds") - request["latency_seconds"].as_f64().unwrap()).abs() < 1e-6);
    expect(&cluster[1], &format!("{path}&stage=fsync"), json!({ "total": 0 }));
}

#[test]
fn a_brokers_death_shows_on_the_others_and_on_a_dedicated_controller() {
    ringmill_only!();
    let mut cluster = Cluster::of_brokers(2, &[]);
    cluster.assigned_topic(&[&[1]], &[]);
    let (shared, lonely) = (cluster.assigned_topic(&[&[2, 1]], &[]), cluster.assigned_topic(&[&[2]], &[]));
    cluster.wait_for_roles(&shared, 2, &[1, 2]);
    cluster.kill(&[2]);

    for node in [&cluster[1], &cluster[Cluster::CONTROLLER]] {
        let state = json!({
            "health": "unavailable",
            "problems": ["1 partition is offline", "broker 2 is down", "1 partition is under-replicated"],
            "controller_id": Cluster::CONTROLLER,
            "brokers": [{ "id": 1, "state": "up", "leaders": 2 }, { "id": 2, "state": "down", "replicas": 2 }],
        });
        expect(node, "/api/cluster", state);
        let worst = json!([{ "name": lonely.name }, { "name": shared.name }, { "under_replicated": 0 }]);
        expect(node, "/api/topics?sort=health", json!({ "topics": worst }));
        let unhealthy = json!([{ "state": "under_replicated", "isr": [1] }, { "state": "offline", "leader": null }]);
        expect(node, "/api/partitions?unhealthy=true", json!({ "partitions": unhealthy }));
        expect(node, "/api/events?kind=election&limit=1", json!({ "events": [{ "kind": "election", "shard": null }] }));
    }
    let controller = &cluster[Cluster::CONTROLLER];
    expect(controller, "/api/node", json!({ "node_id": Cluster::CONTROLLER, "shards": [], "apis": [] }));
    expect(controller, "/api/slow", json!({ "requests": [] }));
}

#[test]
fn in_an_exported_trace_requests_never_overlap_on_a_track_and_hold_their_stages() {
    ringmill_only!();
    let broker = Broker::start_with(&[("ringmill.shards", "1")]);
    let topic = broker.client().new_topic(1, &[("flush.messages", "1")]);
    let (mut readers, mut writer) = ([broker.client(), broker.client()], Client::named(broker.address, HOSTILE));
    let mut end = 0;
    // Only the slowest of each few seconds are kept, and those of the start may have taken the places.
    let trace = wait_for("a write and two polls that overlap are kept", || {
        let poll = requests::fetch(&topic, [(0, Offset(end))]).with_max_wait_ms(60_000);
        let polls = readers.each_mut().map(|reader| reader.park(&poll));
        end = writer.produce(&topic, 0, batch(&["a"])) + 1;
        for (reader, poll) in readers.iter_mut().zip(polls) {
            reader.receive(poll);
        }
        let trace = broker.http_json("/api/trace");
        let tracks = |api: &str| {
            let requests = list(&trace["traceEvents"]).iter().filter(|entry| entry["name"] == api);
            requests.map(|entry| entry["tid"].as_i64()).collect::<BTreeSet<_>>().len()
        };
        (tracks("Fetch") >= 2 && tracks("Produce") >= 1).then_some(trace)
    });

    let entries = list(&trace["traceEvents"]);
    let named = |name: &str| entries.iter().filter(|entry| entry["name"] == name).collect::<Vec<_>>();
    assert_eq!(named("process_name").len(), 1);
    assert_eq!(named("Produce")[0]["args"]["client"], HOSTILE);
    assert!(named("wait").len() >= 2 && !named("flush").is_empty());

    // By track: where the last stage ended, and where its request does.
    let mut tracks = BTreeMap::new();
    for entry in entries.iter().filter(|entry| entry["ph"] == "X") {
        assert!(named("thread_name").iter().any(|track| track["tid"] == entry["tid"]));
        let [track, start, length] = ["tid", "ts", "dur"].map(|field| entry[field].as_i64().unwrap());
        let (reached, end) = tracks.entry(track).or_insert((0, 0));
        if entry["cat"] == "stage" || entry["cat"] == "wait" {
            assert!(start == *reached && start + length <= *end, "{entry}");
            *reached += length;
        } else {
            assert!(start > *end, "{entry}");
            (*reached, *end) = (start, start + length);
        }
    }
}
