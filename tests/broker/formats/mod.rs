//! What earlier releases wrote is opened, and what later ones write is refused.

mod earlier_groups;
mod earlier_metadata;
mod earlier_producers;
mod earlier_records;
mod later;

use std::path::Path;

use ringmill_net::client::Topic;
use ringmill_net::client::requests::text;
use ringmill_wire::messages::GroupId;

use crate::groups::group::Group;
use crate::harness::{Broker, files, fixtures};

/// The two ways in which a fixture's node was ended.
const ENDINGS: [&str; 2] = ["stopped", "killed"];

const SETTINGS: &[(&str, &str)] = &[
    ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
    ("super.users", "User:ANONYMOUS"),
    ("log.retention.ms", "-1"),
    // A stored member's session begins when its group is loaded.
    ("group.consumer.session.timeout.ms", "1800000"),
    ("group.consumer.max.session.timeout.ms", "1800000"),
];

/// A broker that has yet to start on a copy of a fixture's node.
fn broker_on(node: &Path) -> Broker {
    println!("on a copy of {}", node.display());
    let mut broker = Broker::stopped();
    let data = broker.data();
    files::copy(node, &data);
    broker.set_all(SETTINGS).set("log.dirs", fixtures::log_dirs(&data));
    broker
}

/// One such broker after another, for each fixture and ending. The last must be dropped before the next is taken.
fn stopped_brokers() -> impl Iterator<Item = Broker> {
    fixtures::all()
        .into_iter()
        .flat_map(|fixture| ENDINGS.map(|ending| fixture.join(ending)))
        .map(|node| broker_on(&node))
}

fn brokers() -> impl Iterator<Item = Broker> {
    stopped_brokers().map(|mut broker| {
        broker.boot();
        broker
    })
}

#[track_caller]
fn topic(broker: &Broker, name: &str) -> Topic {
    broker.client().run(async |connection| connection.topic(name).await).unwrap()
}

fn group(broker: &Broker, id: &str) -> Group {
    let mut group = Group { id: GroupId(text(id)), client: broker.client(), version: i16::MAX };
    group.reconnect(broker);
    group
}
