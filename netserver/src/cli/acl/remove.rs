//! `ringmill acl remove`.

use std::collections::BTreeSet;

use ringmill_cluster::acl::{Acl, ResourceType};
use ringmill_net::client::requests::text;
use ringmill_wire::messages::DeleteAclsRequest;
use ringmill_wire::messages::delete_acls_request::DeleteAclsFilter;
use serde_json::json;

use super::flags::{Rules, spell_host};
use super::{describe, table, to_json};
use crate::cli::remote::{Fault, Output, Remote, Target, To, check, counted};
use crate::cli::terminal::Consent;
use crate::cli::{Failure, wrong_usage};

/// A controller holds each filter against every ACL, and does nothing else meanwhile.
const FILTERS_AT_ONCE: usize = 500;

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    #[command(flatten)]
    rules: Rules,
    /// Succeeds though no ACL matches.
    #[arg(long)]
    if_exists: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(Arguments { rules, if_exists, consent, target, output }: Arguments) -> Result<(), Failure> {
    let resources = BTreeSet::from_iter(rules.scope.resources());
    if resources.is_empty() && rules.scope.principals.is_empty() {
        wrong_usage(
            "name a principal or a resource, by --principal, --topic, --group, --transactional-id or --cluster",
        );
    }
    if rules.names_operations() {
        rules.require_operations();
    }
    let mut remote = target.connect()?;
    let mut acls = remote.persist(describe).map_err(|fault| fault.during("list the ACLs"))?;
    acls.retain(|acl| is_meant(acl, &rules, &resources));
    if acls.is_empty() && if_exists {
        return output.show(&json!({ "applied": false, "acls": [] }), "there is nothing to remove");
    }
    if acls.is_empty() {
        let help = "check `ringmill acl list`: a denial needs --deny, and a prefix --prefixed. Or add --if-exists";
        return Err(Failure::new("no ACL matches, so nothing was removed", help));
    }

    let count = counted(acls.len(), "ACL");
    let is_agreed = output.propose(table(&acls), &consent, &format!("Remove {count}?"))?;
    if is_agreed {
        for (index, some) in Vec::from_iter(&acls).chunks(FILTERS_AT_ONCE).enumerate() {
            let done = index * FILTERS_AT_ONCE;
            let earlier = if done == 0 { String::new() } else { format!(" (the first {done} are removed)") };
            delete(&mut remote, some).map_err(|fault| fault.during(format_args!("remove the ACLs{earlier}")))?;
        }
        remote.await_effect(|remote| Ok(describe(remote)?.is_disjoint(&acls)));
    }
    let verb = if is_agreed { "removed" } else { "would remove" };
    output.show(&json!({ "applied": is_agreed, "acls": to_json(&acls) }), format_args!("{verb} {count}"))
}

/// A wildcard is only meant where it is spelled out, and a denial too: to remove one lets someone in.
fn is_meant(acl: &Acl, rules: &Rules, resources: &BTreeSet<(ResourceType, &str)>) -> bool {
    let has_pattern = acl.pattern_type == rules.pattern_type(acl.resource_type);
    let has_resource = match resources.is_empty() {
        true => has_pattern || !rules.is_prefixed(),
        false => has_pattern && resources.contains(&(acl.resource_type, acl.name.as_str())),
    };
    has_resource
        && acl.permission == rules.permission()
        && (rules.scope.principals.is_empty() || rules.scope.principals.contains(&acl.principal))
        && (rules.hosts.is_empty() || rules.hosts.contains(&spell_host(&acl.host)))
        && (!rules.names_operations() || rules.operations_on(acl.resource_type).contains(&acl.operation))
}

/// Each by a filter of its own, so that one that was added while the question was open is safe.
fn delete(remote: &mut Remote, acls: &[&Acl]) -> Result<(), Fault> {
    let filter = |acl: &&Acl| {
        DeleteAclsFilter::default()
            .with_resource_type_filter(acl.resource_type.code())
            .with_pattern_type_filter(acl.pattern_type.code())
            .with_resource_name_filter(Some(text(&acl.name)))
            .with_principal_filter(Some(text(&acl.principal)))
            .with_host_filter(Some(text(&acl.host)))
            .with_operation(acl.operation.code())
            .with_permission_type(acl.permission.code())
    };
    let request = DeleteAclsRequest::default().with_filters(acls.iter().map(filter).collect());
    remote.ask(To::Any, &request, |response| {
        response.filter_results.iter().try_for_each(|result| {
            check(result.error_code, result.error_message.as_deref())?;
            result.matching_acls.iter().try_for_each(|one| check(one.error_code, one.error_message.as_deref()))
        })
    })
}
