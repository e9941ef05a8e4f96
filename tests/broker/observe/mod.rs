//! What a node shows of itself: metrics, the JSON under `/api/`, and its log.

mod api;
mod logs;
mod metrics;
mod stages;

use ringmill_net::client::requests::text;
use ringmill_wire::messages::GroupId;

use crate::groups::group::Group;
use crate::harness::Broker;

/// An id that would break out of a page, a label or a line, if it could.
pub const HOSTILE: &str = "<script>\"'\n";

const SETTINGS: &[(&str, &str)] = &[("offsets.topic.replication.factor", "1"), ("offsets.topic.num.partitions", "3")];

fn group_named(broker: &Broker, id: &str) -> Group {
    let mut group = Group { id: GroupId(text(id)), ..Group::new(broker) };
    group.reconnect(broker);
    group
}
