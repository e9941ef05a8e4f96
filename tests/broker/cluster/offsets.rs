//! The committed offsets of groups whose coordinators come and go.

use ringmill_net::client::Topic;
use ringmill_net::client::requests::text;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::{FindCoordinatorRequest, GroupId};

use crate::groups::group::Group;
use crate::harness::responses::unless_error;
use crate::harness::{Cluster, persist};

/// Their names are consecutive, and so are their partitions of the offsets topic: each of three brokers has one.
const GROUPS: [&str; 3] = ["group-1", "group-2", "group-3"];

/// Commits an offset of partition 0 for each group.
#[track_caller]
pub fn commit(cluster: &Cluster, topic: &Topic, offset: i64) {
    for id in GROUPS {
        persist("the commit is acknowledged", || {
            let mut group = find(cluster, id)?;
            let request = group.commit_request(topic, &[(0, offset)]);
            unless_error(group.send_commit(&request)[0].code(), ())
        });
    }
}

/// The first answer that is not an error must be right, or a consumer would start from the wrong place.
#[track_caller]
pub fn assert_committed(cluster: &Cluster, topic: &Topic, offset: i64) {
    for id in GROUPS {
        let committed = persist("the coordinator has loaded", || find(cluster, id)?.fetch(Some((topic, &[0]))));
        assert_eq!(committed[0].offset, offset, "{id}");
    }
}

/// A group, with a connection to the live broker that is named as its coordinator.
pub fn find(cluster: &Cluster, id: &str) -> Result<Group, ErrorCode> {
    let response = cluster.client().call_at(3, &FindCoordinatorRequest::default().with_key(text(id)));
    let coordinator = unless_error(response.error_code, response.node_id.0)?;
    if !cluster.live_brokers().contains(&coordinator) {
        return Err(ErrorCode::CoordinatorNotAvailable);
    }
    Ok(Group { id: GroupId(text(id)), client: cluster[coordinator].client(), version: i16::MAX })
}
