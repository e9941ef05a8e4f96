use serde_json::{Value, json};

use super::{CRAWL, Operator, SETTINGS, fill, replicas, throttles};
use crate::cli::run::{ringmill, ringmill_reading};
use crate::harness::{Cluster, Node, eventually, ringmill_only};

fn plan(partitions: &[Value]) -> String {
    json!({"version": 1, "partitions": partitions}).to_string()
}

#[test]
fn a_plan_with_one_flaw_moves_nothing_and_an_export_undoes_a_sound_one() {
    ringmill_only!();
    let (cluster, operator) = (Cluster::of_brokers(2, SETTINGS), Operator::new());
    let topic = cluster.assigned_topic(&[&[1], &[1]], &[]);
    cluster.produce(&topic, 0, "kept");
    let exported = operator.run(&cluster, "partition reassign export").output();
    let entry =
        |partition: i32, replicas: &[i32]| json!({"topic": topic.name, "partition": partition, "replicas": replicas});
    assert_eq!(
        serde_json::from_str::<Value>(&exported).unwrap()["partitions"],
        json!([entry(0, &[1]), entry(1, &[1])])
    );

    let sound = entry(0, &[2, 1]);
    for (flawed, cause) in [
        (entry(1, &[1, 7]), "there is no broker 7"),
        (entry(1, &[Cluster::CONTROLLER]), "there is no broker 100"),
        (entry(2, &[1]), "has partitions 0 to 1"),
        (entry(0, &[1]), "is named a second time"),
        (json!({"topic": topic.name.to_uppercase(), "partition": 1, "replicas": [2]}), "letter case matters"),
        (json!({"topic": "x\nerror: y", "partition": 1, "replicas": [2]}), "there is no topic 'x\\nerror: y'"),
        (
            json!({"topic": topic.name, "partition": 1, "replicas": [2], "log_dirs": ["/no"]}),
            "no working directory /no",
        ),
    ] {
        let file = operator.save(plan(&[sound.clone(), flawed]));
        let failure = operator.run(&cluster, &format!("partition reassign execute {file} -y")).failure();
        assert!(failure.contains(cause), "{failure}");
    }
    let as_notepad_saves_it = format!("\u{feff}{}\r\n", plan(&[sound]));
    let file = operator.save(Vec::from_iter(as_notepad_saves_it.encode_utf16().flat_map(u16::to_le_bytes)));
    let nowhere = Node::free_address().to_string();
    assert!(ringmill(&["partition", "reassign", "execute", &file, "-y", "-b", &nowhere]).failure().contains(&nowhere));
    assert!(operator.run(&cluster, &format!("partition reassign verify {file}")).failure().contains("neither where"));
    assert_eq!(replicas(&cluster, &topic), [[1], [1]]);
    assert!(throttles(&cluster, &topic).is_empty());

    operator.run(&cluster, &format!("partition reassign execute {file} -y")).output();
    assert_eq!(cluster.wait_for_roles(&topic, 2, &[1, 2]).replicas, [2, 1]);
    assert_eq!(operator.run(&cluster, &format!("partition reassign verify {file} --json")).json()["done"], true);

    ringmill_reading(exported.as_bytes(), &operator.arguments(&cluster, "partition reassign execute - -y")).output();
    assert_eq!(replicas(&cluster, &topic), [[1], [1]]);
    assert_eq!(cluster.values(&topic, 0), ["kept"]);
    operator.assert_no_throttles(&cluster, &topic);
}

#[test]
fn a_move_whose_target_dies_is_shown_as_blocked_and_can_be_cancelled() {
    ringmill_only!();
    let (mut cluster, operator) = (Cluster::of_brokers(2, SETTINGS), Operator::new());
    let topic = cluster.assigned_topic(&[&[1]], &[]);
    fill(&cluster, &topic, 0);
    let file = operator.save(plan(&[json!({"topic": topic.name, "partition": 0, "replicas": [2]})]));
    let (execute, verify) =
        (format!("partition reassign execute {file} -y"), format!("partition reassign verify {file}"));

    operator.run(&cluster, &format!("{execute} --no-wait {CRAWL}")).output();
    let moving = operator.moving(&cluster).remove(0);
    assert_eq!([&moving["from"], &moving["to"], &moving["state"]], [&json!([1]), &json!([2]), &json!("moving")]);
    assert!(operator.run(&cluster, &verify).failure().contains("still moving"));

    cluster.kill(&[2]);
    eventually("the broker is fenced", || cluster.client().brokers() == [1]);
    assert!(operator.run(&cluster, "partition reassign list").output().contains("blocked: broker 2 is down"));
    let failure = operator.run(&cluster, &format!("{execute} --timeout 2s")).failure();
    assert!(failure.contains("cannot move, as broker 2 is down"), "{failure}");
    assert_eq!(operator.run(&cluster, "partition reassign cancel --dry-run --json").json()["cancelled"], false);
    assert_eq!(operator.moving(&cluster).len(), 1);

    assert!(operator.run(&cluster, "partition reassign cancel -y").output().contains("Cancelled 1 move"));
    assert!(operator.run(&cluster, &execute).failure().contains("cannot move, as broker 2 is down"));
    assert_eq!(replicas(&cluster, &topic), [[1]]);
    assert!(throttles(&cluster, &topic).is_empty());

    cluster.boot(&[2]);
    eventually("the broker is back", || cluster.client().brokers() == [1, 2]);
    assert_eq!(operator.run(&cluster, "partition reassign cancel").output(), "Nothing is moving.\n");
    operator.assert_no_throttles(&cluster, &topic);
}

#[test]
fn a_plan_puts_old_and_new_replicas_in_the_directories_that_it_names() {
    ringmill_only!();
    let (mut cluster, operator) = (Cluster::stopped(&[1, 2], &[1], SETTINGS), Operator::new());
    let directories = [1, 2].map(|id| ["a", "b"].map(|name| cluster[id].directory().join(name).display().to_string()));
    (1..).zip(&directories).for_each(|(id, paths)| _ = cluster[id].set("log.dirs", paths.join(",")));
    let cluster = cluster.started();
    let topic = cluster.assigned_topic(&[&[1]], &[]);
    fill(&cluster, &topic, 0);
    let placed =
        || operator.run(&cluster, "partition reassign export --log-dirs").json()["partitions"][0]["log_dirs"].clone();
    let first = placed();
    let other = directories[0].iter().find(|path| first[0] != **path).unwrap();
    let execute = |replicas: &[i32], log_dirs: &[&str], flags: &str| {
        let entry = json!({"topic": topic.name, "partition": 0, "replicas": replicas, "log_dirs": log_dirs});
        operator
            .run(&cluster, &format!("partition reassign execute {} -y {flags}", operator.save(plan(&[entry]))))
            .output()
    };

    execute(&[1], &[other], &format!("--no-wait {CRAWL}"));
    assert_eq!(operator.moving(&cluster)[0]["log_dirs"], json!([other]));
    operator.run(&cluster, &format!("partition reassign cancel -y --topic {}", topic.name)).output();
    assert_eq!((operator.moving(&cluster), placed()), (vec![], first));
    operator.assert_no_throttles(&cluster, &topic);

    execute(&[1, 2], &[&format!("{other}/"), &directories[1][1]], "");
    assert_eq!(placed(), json!([other, directories[1][1]]));
    assert_eq!(cluster.leader(&topic, 0).read(&topic, 0).len(), 8);
    operator.assert_no_throttles(&cluster, &topic);
}
