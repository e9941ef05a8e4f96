//! What the authorizer denied. An error code names only the kind of resource, so the rest comes from the request.

use std::fmt::{self, Display};

use ringmill_cluster::acl::Operation;
use ringmill_wire::{ApiKey, ErrorCode, Principal};

#[derive(Clone, Debug)]
pub(in crate::cli) struct Denial {
    pub(super) code: ErrorCode,
    /// Unknown where the broker derives it, as from a certificate.
    principal: Option<Principal>,
    operation: Operation,
    resource: &'static str,
    /// How `ringmill acl` names such a resource.
    flags: &'static str,
}

impl Denial {
    /// What it means that `api` was answered with `code`, if that is a denial.
    pub(super) fn of(api: ApiKey, code: ErrorCode, principal: Option<Principal>) -> Option<Self> {
        let (resource, flags) = match code {
            // Write on any topic earns a producer id, and is needed for the next step anyway.
            ErrorCode::ClusterAuthorizationFailed if api == ApiKey::InitProducerId => ("the topic", "--topic NAME"),
            ErrorCode::ClusterAuthorizationFailed => ("the cluster", "--cluster"),
            ErrorCode::TopicAuthorizationFailed => ("the topic", "--topic NAME"),
            ErrorCode::GroupAuthorizationFailed => ("the group", "--group ID"),
            _ => return None,
        };
        Some(Self { code, principal, operation: needed_by(api), resource, flags })
    }

    pub(super) fn help(&self) -> String {
        // The name is left out, as it would have to be quoted for a shell.
        let (operation, flags) = (self.operation.name(), self.flags);
        format!("an operator allows it by `ringmill acl add --principal User:NAME --operation {operation} {flags}`")
    }
}

impl Display for Denial {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let who = self.principal.as_ref().map_or_else(|| "this client".to_owned(), Principal::to_string);
        write!(out, "{who} is denied {} on {} ({})", self.operation.name(), self.resource, self.code)
    }
}

/// Of the requests that the commands send. Those that are not named only look.
fn needed_by(api: ApiKey) -> Operation {
    use ApiKey::*;
    match api {
        Fetch | OffsetCommit => Operation::Read,
        Produce | InitProducerId => Operation::Write,
        CreateTopics => Operation::Create,
        DeleteTopics | DeleteGroups => Operation::Delete,
        DescribeConfigs | DescribeClientQuotas => Operation::DescribeConfigs,
        IncrementalAlterConfigs | AlterClientQuotas => Operation::AlterConfigs,
        CreatePartitions
        | CreateAcls
        | DeleteAcls
        | AlterUserScramCredentials
        | AlterPartitionReassignments
        | AlterReplicaLogDirs
        | ElectLeaders
        | UnregisterBroker => Operation::Alter,
        _ => Operation::Describe,
    }
}
