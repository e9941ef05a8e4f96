//! `ringmill acl list`.

use ringmill_cluster::acl::{Acl, AclFilter, EVERY_USER, PatternFilter, ResourceType};
use serde_json::json;

use super::flags::Scope;
use super::{describe, table, to_json};
use crate::cli::Failure;
use crate::cli::remote::{Output, Target};

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(Arguments { scope, target, output }: Arguments) -> Result<(), Failure> {
    let mut acls = target.connect()?.persist(describe).map_err(|fault| fault.during("list the ACLs"))?;
    // The question is why someone may or may not, so wildcards and prefixes belong to the answer.
    let covering = |(kind, name): (ResourceType, &str)| AclFilter {
        resource_type: Some(kind),
        pattern: PatternFilter::Match,
        name: Some(name.to_owned()),
        ..AclFilter::default()
    };
    let (filters, principals) = (Vec::from_iter(scope.resources().into_iter().map(covering)), &scope.principals);
    acls.retain(|acl: &Acl| {
        (filters.is_empty() || filters.iter().any(|filter| filter.matches(acl)))
            && (principals.is_empty() || acl.principal == EVERY_USER || principals.contains(&acl.principal))
    });
    output.show(&json!({ "acls": to_json(&acls) }), table(&acls))
}
