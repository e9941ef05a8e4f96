//! The "authorized operations" of a resource. With no authorizer, they are all that the resource has.

use ringmill_cluster::acl::{Operation, ResourceType};

use super::quorum::QuorumAccess;
use crate::access::Access;

const NOT_ASKED: i32 = i32::MIN;

pub(super) fn if_asked(is_asked: bool, access: &Access, kind: ResourceType, name: &str) -> i32 {
    if is_asked { access.operations(kind, name) } else { NOT_ASKED }
}

/// Only a client that may describe the cluster is told of any.
pub(super) fn on_cluster_if_asked(is_asked: bool, connection: &impl QuorumAccess) -> i32 {
    match is_asked {
        false => NOT_ASKED,
        true if connection.allows_on_cluster(Operation::Describe) => connection.operations_on_cluster(),
        true => 0,
    }
}
