//! `ringmill migrate`, on directories that are built here. The interop scenarios use Kafka's own.

#[allow(dead_code, reason = "the library's tests use the rest")]
#[path = "../../../engine/offline/src/migration/tests/kafka.rs"]
mod kafka;

use std::fs;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use ringmill_net::client::Topic;
use ringmill_net::client::requests::{self, text};
use ringmill_wire::messages::GroupId;

use self::kafka::{CLUSTER, FAR, Kafka, NEXT_PRODUCER_ID, topic_id};
use super::run::{Ran, ringmill};
use crate::groups::group::Group;
use crate::harness::batches::batch;
use crate::harness::{Broker, eventually, files, persist, ringmill_only};

fn broker_on(kafka: &Kafka) -> Broker {
    let mut broker = Broker::stopped();
    for (name, bytes) in &kafka.files {
        let path = broker.directory().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    broker.set("log.dirs", "data,more");
    broker
}

fn migrate(broker: &Broker, flags: &[&str]) -> Ran {
    let [data, more] = ["data", "more"].map(|name| broker.directory().join(name).display().to_string());
    ringmill(&[&["migrate", &data, &more], flags].concat())
}

fn topic(name: &str) -> Topic {
    Topic { name: name.to_owned(), id: topic_id(name) }
}

#[test]
fn an_adopted_node_serves_kafkas_records_offsets_and_transactions() {
    ringmill_only!();
    let mut broker = broker_on(&Kafka::lived_in());
    let untouched = files::contents(&broker.data());
    assert!(broker.spawn(broker.command()).refusal().help.contains("`ringmill migrate`"));
    let foreseen = migrate(&broker, &["--dry-run", "--json"]).json();
    assert!(foreseen["outcome"] == "adoptable" && foreseen["aborted_transactions"] == 1, "{foreseen:#}");
    assert_eq!(["acls", "scram_users", "quota_entities"].map(|count| foreseen[count].as_u64()), [Some(1); 3]);
    assert_eq!(foreseen["topics"][2]["id"], topic_id("events").to_string());
    assert!(files::contents(&broker.data()) == untouched);

    let said = migrate(&broker, &[]).output();
    assert!(said.contains("Note: events-0 has a torn tail of 40 bytes") && said.contains("is adopted"), "{said}");
    broker.boot();
    let mut client = broker.client();
    assert_eq!(client.call(&requests::metadata(None)).cluster_id.unwrap().as_str(), CLUSTER);
    for (name, offsets) in [("events", &[3, 4, 5][..]), ("profiles", &[4, 9, 20, FAR])] {
        let records = client.read(&topic(name), 0).into_iter().map(|record| (record.offset.0, record.value.unwrap()));
        assert!(records.eq(offsets.iter().map(|offset| (*offset, offset.to_string().into_bytes()))), "{name}");
    }
    assert_eq!(client.describe("events").partitions[0].leader_epoch, 7);
    assert_eq!(client.produce(&topic("events"), 0, batch(&["next"])), 6);
    assert_eq!(client.new_producer().id.0, NEXT_PRODUCER_ID);

    eventually("every transaction has ended", || client.latest(&topic("payments")) == (11, 11));
    assert_eq!(client.committed_values(&topic("payments")), ["committed", "decided", "7"]);
    let mut group = Group { id: GroupId(text("readers")), client, version: i16::MAX };
    assert_eq!(persist("no offset is pending", || group.stable_offset(&topic("events"), 0)), 4);

    assert!(migrate(&broker, &[]).failure().contains("is locked"));
    broker.stop();
    assert!(migrate(&broker, &[]).output().contains("already Ringmill's"));
}

#[test]
fn a_refusal_gives_every_reason_and_cure_and_changes_nothing() {
    ringmill_only!();
    let mut kafka = Kafka::lived_in();
    kafka.log([kafka::delegation_token("t"), kafka::config(2, "events", "segment.ms", "\u{1b}[2J")]);
    let broker = broker_on(&kafka);
    let untouched = files::contents(broker.directory());
    let said = migrate(&broker, &[]).failure();
    let parts = [
        "- Kafka has delegation",
        "- topic events cannot keep its segment.ms",
        "kafka-delegation-tokens.sh",
        "kafka-configs.sh",
    ];
    assert!(parts.iter().all(|part| said.contains(part)) && !said.contains('\u{1b}'), "{said}");
    assert!(files::contents(broker.directory()) == untouched);

    // The kind of lock that Java takes.
    let lock = fs::File::create(broker.data().join(".lock")).unwrap();
    let whole = libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    fcntl(&lock, FcntlArg::F_SETLK(&whole)).unwrap();
    assert!(migrate(&broker, &["--dry-run"]).failure().contains("a broker is running on it"));

    let missing = broker.directory().join("missing").display().to_string();
    assert!(ringmill(&["migrate", &missing]).failure().contains(&missing));
    assert_eq!(ringmill(&["migrate"]).status, 2);
}
