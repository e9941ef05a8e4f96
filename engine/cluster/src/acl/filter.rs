//! What picks out the ACLs to describe or delete.

use super::{ANY, Acl, Operation, PatternType, Permission, ResourceType, WILDCARD};
use crate::encoding::{fields, variants};

/// Picks out ACLs. A field that is absent lets every value through, so the default picks all.
///
/// Texts are compared as they were written: [`WILDCARD`] picks the ACLs that say `*`, and no others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AclFilter {
    /// The type of their resources.
    pub resource_type: Option<ResourceType>,
    /// Which patterns count, and how `name` is held against them.
    pub pattern: PatternFilter,
    /// The name in their pattern.
    pub name: Option<String>,
    /// Their principal.
    pub principal: Option<String>,
    /// Their host.
    pub host: Option<String>,
    /// Their operation.
    pub operation: Option<Operation>,
    /// Their permission.
    pub permission: Option<Permission>,
}

/// The patterns that a filter picks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PatternFilter {
    /// Those of either type that have the filter's name.
    #[default]
    Any,
    /// Those that cover a resource of the filter's name: its own, the wildcard, and its prefixes.
    Match,
    /// Those of this type that have the filter's name.
    Exactly(PatternType),
}

fields! {
    AclFilter { resource_type, pattern, name, principal, host, operation, permission }
}

variants! {
    PatternFilter {
        0 => Any,
        1 => Match,
        2 => Exactly(pattern_type),
    }
}

impl PatternFilter {
    const MATCH: i8 = 2;

    /// Its code on the wire.
    pub fn code(self) -> i8 {
        match self {
            Self::Any => ANY,
            Self::Match => Self::MATCH,
            Self::Exactly(pattern_type) => pattern_type.code(),
        }
    }

    /// The one with this code on the wire.
    pub fn from_code(code: i8) -> Option<Self> {
        match code {
            ANY => Some(Self::Any),
            Self::MATCH => Some(Self::Match),
            _ => PatternType::from_code(code).map(Self::Exactly),
        }
    }
}

impl AclFilter {
    /// Whether it picks this one.
    pub fn matches(&self, acl: &Acl) -> bool {
        fn admits<T: PartialEq>(wanted: &Option<T>, found: &T) -> bool {
            wanted.as_ref().is_none_or(|wanted| wanted == found)
        }
        let has_pattern = match (self.pattern, &self.name, acl.pattern_type) {
            (PatternFilter::Exactly(wanted), _, found) if wanted != found => false,
            (PatternFilter::Match, Some(name), PatternType::Literal) => *name == acl.name || acl.name == WILDCARD,
            (PatternFilter::Match, Some(name), PatternType::Prefixed) => name.starts_with(&acl.name),
            _ => admits(&self.name, &acl.name),
        };
        has_pattern
            && admits(&self.resource_type, &acl.resource_type)
            && admits(&self.principal, &acl.principal)
            && admits(&self.host, &acl.host)
            && admits(&self.operation, &acl.operation)
            && admits(&self.permission, &acl.permission)
    }
}
