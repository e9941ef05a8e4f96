//! Logins, and where their passwords may show.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::harness::{Broker, Client, SUPERVISORS, Scene, contents, free_address};

/// Part of every password here.
const SECRET: &str = "hunter2";
const MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

fn log_in(scene: &mut Scene, address: &str, password: &str) {
    scene.spec["ioConfig"]["consumerProperties"] = json!({
        "bootstrap.servers": address,
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "PLAIN",
        "sasl.jaas.config": format!("{MODULE} required username=\"ada\" password=\"{password}\";"),
    });
}

#[track_caller]
fn assert_hidden(scene: &Scene) {
    for route in ["?full", "?state", "/history", "/wiki", "/wiki/history", "/wiki/status", "/wiki/stats"] {
        let body = scene.indexer.http.get(&format!("{SUPERVISORS}{route}")).ok().to_string();
        assert!(!body.contains(SECRET), "{route}: {body}");
    }
    assert!(!scene.indexer.log().contains(SECRET));
}

#[test]
fn a_login_works_and_survives_a_restart_and_its_password_shows_nowhere() {
    let (open, guarded) = (free_address(), free_address());
    let broker = Broker::own(&[
        format!("listeners=PLAINTEXT://{open},SASL_PLAINTEXT://{guarded}"),
        "sasl.enabled.mechanisms=PLAIN".to_owned(),
        format!("listener.name.sasl_plaintext.plain.sasl.jaas.config={MODULE} required user_ada={SECRET};"),
    ]);
    let mut scene = Scene::on(Client::connect(&open), broker, 1, &[]);
    scene.write(3);

    log_in(&mut scene, &guarded, &format!("not-{SECRET}"));
    scene.submit();
    let status = scene.wait_for_state("UNABLE_TO_CONNECT_TO_STREAM");
    assert!(status["recentErrors"].to_string().contains("login"), "{status}");
    assert_hidden(&scene);

    log_in(&mut scene, &guarded, SECRET);
    scene.submit();
    scene.publish_exactly();
    for route in ["/suspend", "/resume"] {
        assert!(!scene.order(route).to_string().contains(SECRET));
    }
    assert_hidden(&scene);

    scene.indexer.restart();
    scene.write(3);
    scene.publish_exactly();
    assert_hidden(&scene);
    let root = scene.indexer.root();
    for (path, _) in contents(&root).iter().filter(|(_, bytes)| String::from_utf8_lossy(bytes).contains(SECRET)) {
        assert!(path.starts_with(".indexer/specs"), "{path:?}");
        assert_eq!(fs::metadata(root.join(path)).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_refusal_does_not_repeat_a_password() {
    let mut scene = Scene::new(1);
    let address = scene.broker.address.clone();
    for config in [json!(format!("{MODULE} required password=\"{SECRET}")), json!(SECRET), json!([SECRET])] {
        log_in(&mut scene, &address, SECRET);
        scene.spec["ioConfig"]["consumerProperties"]["sasl.jaas.config"] = config;
        let reply = scene.indexer.http.post(SUPERVISORS, &scene.spec);
        assert!(reply.error(400).contains("sasl.jaas.config") && !reply.error(400).contains(SECRET), "{reply:?}");
    }
    assert!(!scene.indexer.log().contains(SECRET));
}

#[test]
fn a_returned_spec_is_not_taken_with_its_placeholder_for_a_password() {
    let mut scene = Scene::new(1);
    let address = scene.broker.address.clone();
    log_in(&mut scene, &address, SECRET);
    scene.spec["suspended"] = Value::Bool(true);
    scene.submit();

    let reply = scene.indexer.http.post(SUPERVISORS, &scene.get("").ok());
    assert!(reply.error(400).contains("sasl.jaas.config"), "{reply:?}");
}
