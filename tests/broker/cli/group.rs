//! `ringmill group`.

use bytes::BufMut;
use ringmill_net::client::Topic;
use ringmill_net::client::requests::text;
use ringmill_wire::batch::Codec;
use ringmill_wire::messages::GroupId;
use serde_json::json;

use super::topic::{against, assert_tells};
use crate::groups::classic_member::Member;
use crate::groups::consumer_member::{Consumer, converge};
use crate::groups::group::Group;
use crate::harness::Broker;
use crate::harness::batches::dated;

const SETTINGS: &[(&str, &str)] = &[
    ("offsets.topic.replication.factor", "1"),
    ("offsets.topic.num.partitions", "1"),
    ("group.initial.rebalance.delay.ms", "0"),
];
const DAY_MS: i64 = 86_400_000;

/// Partition 0 has a record for each of the first ten days of 1970, and partition 1 has none.
fn ten_days(broker: &Broker) -> Topic {
    let topic = broker.client().new_topic(2, &[("retention.ms", "-1")]);
    broker.client().produce(&topic, 0, dated(Codec::None, (0..10).map(|day| day * DAY_MS)));
    topic
}

/// The one member of a classic group, which has taken both partitions.
fn classic_member(broker: &Broker, group: &Group, topic: &Topic) -> Member {
    let mut assignment = vec![0, 0, 0, 0, 0, 1];
    assignment.put_u16(topic.name.len() as u16);
    assignment.put_slice(topic.name.as_bytes());
    [2, 0, 1, -1].into_iter().for_each(|number| assignment.put_i32(number));
    let mut member = Member::consuming(broker, group, topic);
    member.join();
    let mut request = member.sync_request(&[(&member.id, "")]);
    request.assignments[0].assignment = assignment.into();
    assert_eq!(member.call(&request).error_code, 0);
    member
}

#[test]
fn a_group_of_either_protocol_is_shown_with_its_members_and_lag_and_is_safe_while_active() {
    let broker = Broker::shared_with(SETTINGS);
    let (topic, run) = (ten_days(&broker), |command: String| against(broker.address, &command));
    let (mut classic, mut modern) = (Group::new(&broker), Group::new(&broker));
    classic.commit(&topic, &[(0, 4)]);
    modern.commit(&topic, &[(0, 4)]);
    let (member, mut consumer) =
        (classic_member(&broker, &classic, &topic), Consumer::subscribed(&broker, &modern, &topic));
    converge(&mut modern, &mut [&mut consumer], 2);

    for (mut group, kind, member) in [(classic, "classic", member.id), (modern, "consumer", consumer.id)] {
        let (id, name, member) = (group.id.to_string(), &topic.name, member.as_str());
        assert_tells(&run("group list".into()).output(), &format!("{id} {kind} Stable consumer 1"));
        let entry = json!({ "id": id, "type": kind, "state": "Stable", "protocol_type": "consumer", "coordinator": 1 });
        assert!(run("group list --json".into()).json()["groups"].as_array().unwrap().contains(&entry));

        let table = run(format!("group describe {id}")).output();
        assert_tells(&table, &format!("group {id}: Stable, {kind} protocol, 1 member, lag 6"));
        assert_tells(&table, &format!("{name} 0 4 10 6 {member}\n{name} 1 - 0 - {member}"));
        let described = run(format!("group describe {id} --json")).json();
        let first = json!({
            "topic": name, "partition": 0, "committed_offset": 4, "end_offset": 10, "lag": 6, "member": member,
        });
        assert_eq!((&described["offsets"][0], &described["members"][0]["id"]), (&first, &json!(member)));

        for verb in ["reset --to-latest", "delete"] {
            assert_tells(&run(format!("group {verb} {id} --yes")).failure(), "is active, with 1 member");
        }
        assert_eq!(group.offsets(&topic, &[0, 1]), [4, -1]);
    }
}

#[test]
fn offsets_move_to_each_kind_of_destination_and_never_out_of_the_log() {
    let broker = Broker::shared_with(SETTINGS);
    let (topic, mut group) = (ten_days(&broker), Group::new(&broker));
    let id = group.id.to_string();
    let reset = |flags: &str| against(broker.address, &format!("group reset {id} {flags}"));
    assert_tells(&reset("--to-earliest --yes").failure(), "there is no group");
    assert_tells(&reset("--to-offset -1").stderr, "invalid value '-1'");
    let told = reset(&format!("--topic {}:0 --to-offset 3 --yes", topic.name)).output();
    assert_tells(&told, &format!("{} 0 - 3 7\nreset 1 offset of new group", topic.name));

    for (flags, offset, is_clamped) in [
        ("--shift-by -2", 1, false),
        ("--shift-by -2", 0, true),
        ("--shift-by 9223372036854775807", 10, true),
        ("--to-earliest", 0, false),
        ("--to-latest", 10, false),
        ("--to-datetime 1970-01-03", 2, false),
        ("--to-datetime 1970-01-05T00:00:00-01:00", 5, false),
        ("--to-datetime 2001-01-01T00:00:00Z", 10, false),
        ("--to-offset 11", 10, true),
    ] {
        let told = reset(&format!("{flags} --yes --json")).json();
        assert_eq!(
            [&told["offsets"][0]["offset"], &told["offsets"][0]["clamped"]],
            [&json!(offset), &json!(is_clamped)]
        );
        assert_eq!(group.offsets(&topic, &[0, 1]), [offset, -1], "{flags}");
    }

    assert_tells(&reset("--to-earliest --dry-run").output(), "0 10 0 10\nwould reset 1 offset");
    assert_tells(&reset("--to-earliest").failure(), "--yes");
    let shift = |topic: &str| reset(&format!("--topic {topic} --shift-by -1 --yes")).failure();
    assert_tells(&shift(&topic.name), "has no committed offset to shift");
    assert_tells(&shift(&format!("{}:0,2", topic.name)), "has no partition 2");
    assert_tells(&shift("misspelled"), "there is no topic 'misspelled'");
    for usage in ["--yes", "--to-earliest --to-latest", "--to-datetime noon", "--to-latest --topic a:b"] {
        assert_eq!(reset(usage).status, 2, "{usage}");
    }
    assert_eq!(group.offsets(&topic, &[0, 1]), [10, -1]);
}

#[test]
fn a_group_is_deleted_only_with_consent_and_its_id_stays_text() {
    let broker = Broker::shared_with(SETTINGS);
    let (topic, mut group) = (ten_days(&broker), Group::new(&broker));
    let (id, shown) = ("a\u{1b}[2J\nb", "a\\u{1b}[2J\\nb");
    group.id = GroupId(text(id));
    group.commit(&topic, &[(0, 1), (1, 0)]);
    let run = |command: &str| against(broker.address, command);
    assert_tells(&run("group list").output(), &format!("{shown} classic Empty"));
    assert_tells(&run(&format!("group describe {id}")).output(), &format!("group {shown}: Empty"));

    let delete = |flags: &str| run(&format!("group delete {id} {flags}"));
    assert_tells(&delete("--dry-run").output(), &format!("{shown} 2 {}\nwould delete 1 group", topic.name));
    assert_tells(&delete("--json").failure(), "--yes");
    assert_tells(&delete("misspelled --yes").failure(), "there is no group 'misspelled'");
    for verb in ["create", "alter -p 2", "produce", "delete --yes"] {
        assert_tells(&run(&format!("topic {verb} __consumer_offsets")).failure(), "the cluster's own");
    }
    assert!(group.is_listed());

    let deleted = json!({ "applied": true, "groups": [{ "id": id, "offset_count": 2, "topics": [topic.name] }] });
    assert_eq!(delete("--yes --json").json(), deleted);
    assert!(!group.is_listed());
    assert_tells(&delete("--yes").failure(), &format!("there is no group '{shown}'"));
}

#[test]
fn looking_for_groups_in_a_cluster_that_never_had_one_creates_nothing() {
    let broker = Broker::start();
    assert_eq!(against(broker.address, "group list --json").json(), json!({ "groups": [] }));
    assert_tells(&against(broker.address, "group describe readers").failure(), "there is no group 'readers'");
    assert_eq!(against(broker.address, "topic list --internal --json").json(), json!({ "topics": [] }));
}
