//! The rules around the ACLs: whether they count at all, super users, and what holds where there is none.

use std::net::IpAddr;

use ringmill_cluster::Image;
use ringmill_cluster::acl::{Decision, Operation, ResourceType};
use ringmill_config::AccessConfig;
use ringmill_wire::Principal;

/// Longer than any topic's name. That of a group can have 32 KiB.
const MAX_LOGGED_NAME_BYTES: usize = 256;

/// One thread's judge of requests.
pub(crate) struct Authorizer {
    config: AccessConfig,
}

impl Authorizer {
    pub(crate) fn new(config: &AccessConfig) -> Self {
        Self { config: config.clone() }
    }

    pub(crate) fn is_super_user(&self, principal: &Principal) -> bool {
        self.config.super_users.iter().any(|user| user == principal.as_str())
    }

    /// Whether the principal may do anything, whatever the ACLs say.
    pub(super) fn exempts(&self, principal: &Principal) -> bool {
        !self.config.has_authorizer || self.is_super_user(principal)
    }

    /// A denial is logged.
    pub(crate) fn allows(
        &self,
        image: &Image,
        principal: &Principal,
        host: IpAddr,
        operation: Operation,
        kind: ResourceType,
        name: &str,
    ) -> bool {
        let is_allowed = self.would_allow(image, principal, host, operation, kind, name);
        if !is_allowed {
            let (host, shown) = (host.to_canonical(), &name[..name.floor_char_boundary(MAX_LOGGED_NAME_BYTES)]);
            let cut = if shown.len() < name.len() { "..." } else { "" };
            tracing::warn!(
                %principal,
                %host,
                "denied {operation:?} on {kind:?} {shown:?}{cut} to {principal} from {host}"
            );
        }
        is_allowed
    }

    /// Nothing is logged.
    pub(crate) fn would_allow(
        &self,
        image: &Image,
        principal: &Principal,
        host: IpAddr,
        operation: Operation,
        kind: ResourceType,
        name: &str,
    ) -> bool {
        self.exempts(principal)
            || match image.acls().decide(principal, host.to_canonical(), operation, kind, name) {
                Decision::Allowed => true,
                Decision::Denied => false,
                Decision::NoAcl => self.config.allows_everyone_without_acl,
            }
    }

    /// Kafka's "authorized operations": a bit for each that is allowed, at the place of its code.
    pub(crate) fn operations(
        &self,
        image: &Image,
        principal: &Principal,
        host: IpAddr,
        kind: ResourceType,
        name: &str,
    ) -> i32 {
        let allowed =
            operations_on(kind).iter().filter(|it| self.would_allow(image, principal, host, **it, kind, name));
        allowed.fold(0, |bits, operation| bits | 1 << *operation as i32)
    }
}

/// For the types of resource whose operations some answer lists.
fn operations_on(kind: ResourceType) -> &'static [Operation] {
    use Operation::*;
    match kind {
        ResourceType::Topic => &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
        ResourceType::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
        ResourceType::Cluster => {
            &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite]
        }
        _ => &[],
    }
}
