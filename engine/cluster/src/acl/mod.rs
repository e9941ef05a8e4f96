//! Kafka's access control lists: what one says, how some are picked out, and what they decide together.

mod codes;
mod filter;
mod index;

#[cfg(test)]
mod tests;

use std::fmt;
use std::net::IpAddr;

use ringmill_wire::{ApiError, ErrorCode};

pub use self::codes::{ANY, Operation, PatternType, Permission, ResourceType};
pub use self::filter::{AclFilter, PatternFilter};
pub use self::index::{Acls, Decision};
use crate::address::{Network, parse_address};
use crate::encoding::{MAX_TEXT_BYTES, fields};

/// As a literal name it stands for every resource of its type, and as a host for every address.
pub const WILDCARD: &str = "*";
/// The principal that stands for every user.
pub const EVERY_USER: &str = "User:*";
/// The name of the one resource of type [`ResourceType::Cluster`].
pub const CLUSTER_NAME: &str = "kafka-cluster";

/// One rule: a principal, from a host, is allowed or denied an operation on the resources that a pattern covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Acl {
    /// The type of the resources.
    pub resource_type: ResourceType,
    /// How `name` is held against theirs.
    pub pattern_type: PatternType,
    /// A resource's name, the start of some, or [`WILDCARD`].
    pub name: String,
    /// `User:NAME`, or [`EVERY_USER`].
    pub principal: String,
    /// An address, a range of them in CIDR notation, or [`WILDCARD`], as it was written.
    pub host: String,
    /// What the principal would do.
    pub operation: Operation,
    /// Whether it may.
    pub permission: Permission,
}

fields! {
    Acl { resource_type, pattern_type, name, principal, host, operation, permission }
}

impl Acl {
    /// Whether it may be created.
    pub fn check(&self) -> Result<(), ApiError> {
        let fault = if [&self.name, &self.principal, &self.host].iter().any(|text| text.len() > MAX_TEXT_BYTES) {
            format!("A resource name, a principal or a host has at most {MAX_TEXT_BYTES} bytes.")
        } else if self.resource_type == ResourceType::Cluster && self.name != CLUSTER_NAME {
            format!("The only valid name for the CLUSTER resource is {CLUSTER_NAME}")
        } else if self.name.is_empty() {
            "Invalid empty resource name".to_owned()
        } else if !self.principal.contains(':') {
            format!("Could not parse principal from `{}`: write its type first, as in User:alice.", self.principal)
        } else if self.host.contains('/') && !self.has_usable_host() {
            format!("Invalid CIDR notation `{}`: write a range as in 10.0.0.0/8.", self.host)
        } else {
            return Ok(());
        };
        Err(ApiError::new(ErrorCode::InvalidRequest, fault))
    }

    /// Whether any client can come from its host. As in Kafka, a host name is kept and never resolved.
    pub fn has_usable_host(&self) -> bool {
        Host::of(&self.host) != Host::Nowhere
    }

    /// About what it comes to in a record or an answer.
    pub(crate) fn size(&self) -> usize {
        size_of::<Self>() + self.name.len() + self.principal.len() + self.host.len()
    }
}

/// Its texts are a client's, so they are escaped.
impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resource_type, pattern_type, name, principal, host, operation, permission } = self;
        write!(f, "{permission} {principal:?} from {host:?} to {operation} on {pattern_type} {resource_type} {name:?}")
    }
}

/// What an ACL's host means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Host {
    Anywhere,
    Network(Network),
    Address(IpAddr),
    Nowhere,
}

impl Host {
    fn of(text: &str) -> Self {
        if text == WILDCARD {
            return Self::Anywhere;
        }
        let address = || parse_address(text).filter(|_| !text.contains('/')).map(Self::Address);
        Network::parse(text).map(Self::Network).or_else(address).unwrap_or(Self::Nowhere)
    }
}
