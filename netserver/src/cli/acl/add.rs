//! `ringmill acl add`.

use std::collections::BTreeSet;

use ringmill_cluster::acl::{Acl, Operation, PatternType, ResourceType, WILDCARD};
use ringmill_net::client::requests::text;
use ringmill_wire::messages::CreateAclsRequest;
use ringmill_wire::messages::create_acls_request::AclCreation;
use serde_json::json;

use super::flags::Rules;
use super::{describe, table, to_json};
use crate::cli::remote::{Fault, Output, Remote, Target, To, check, counted};
use crate::cli::terminal::plain;
use crate::cli::{Failure, wrong_usage};

/// What Kafka's controller takes in one request.
const MOST_AT_ONCE: usize = 10_000;

#[derive(clap::Args)]
#[command(mut_arg("principals", |principals| principals.required(true)))]
pub(in crate::cli) struct Arguments {
    #[command(flatten)]
    rules: Rules,
    /// Shows the ACLs, and adds none.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(Arguments { rules, dry_run, target, output }: Arguments) -> Result<(), Failure> {
    let acls = expand(&rules);
    if let Some(mistake) = acls.iter().find_map(mistake_in) {
        wrong_usage(plain(&mistake));
    }
    let mut remote = target.connect()?;
    if !dry_run {
        create(&mut remote, &acls).map_err(|fault| fault.during("add the ACLs"))?;
    }
    let (verb, count) = (if dry_run { "would add" } else { "added" }, counted(acls.len(), "ACL"));
    let json = json!({ "applied": !dry_run, "acls": to_json(&acls) });
    output.show(&json, format_args!("{}\n{verb} {count}", table(&acls)))
}

/// An ACL for each resource, operation, principal and host.
fn expand(rules: &Rules) -> BTreeSet<Acl> {
    let (resources, anywhere) = (rules.scope.resources(), [WILDCARD.to_owned()]);
    let hosts = if rules.hosts.is_empty() { &anywhere } else { &rules.hosts[..] };
    if resources.is_empty() {
        wrong_usage("name a resource, by --topic, --group, --transactional-id or --cluster");
    }
    rules.require_operations();
    let mut acls = BTreeSet::new();
    for (resource_type, name) in resources {
        for operation in rules.operations_on(resource_type) {
            for principal in &rules.scope.principals {
                acls.extend(hosts.iter().map(|host| Acl {
                    resource_type,
                    pattern_type: rules.pattern_type(resource_type),
                    name: name.to_owned(),
                    principal: principal.clone(),
                    host: host.clone(),
                    operation,
                    permission: rules.permission(),
                }));
                if acls.len() > MOST_AT_ONCE {
                    wrong_usage(format_args!("these flags come to over {MOST_AT_ONCE} ACLs: add fewer at a time"));
                }
            }
        }
    }
    acls
}

/// A broker would keep such a rule, and it would never apply. One that denies would only seem to protect.
fn mistake_in(acl: &Acl) -> Option<String> {
    let Acl { resource_type, name, principal, host, operation, .. } = acl;
    let is_glob = name.contains('*') && (name != WILDCARD || acl.pattern_type == PatternType::Prefixed);
    if !principal.starts_with("User:") {
        Some(format!("every client is of the type User, so write --principal 'User:{principal}'"))
    } else if !acl.has_usable_host() {
        Some(format!("--host {host} is no address or range, and names are never looked up"))
    } else if *resource_type == ResourceType::Topic && is_glob {
        Some(format!("--topic '{name}' would cover no topic: give * alone, or the start of the names with --prefixed"))
    } else if *operation != Operation::All && !operations_of(*resource_type).contains(operation) {
        let known: Vec<_> = operations_of(*resource_type).iter().map(|operation| operation.name()).collect();
        Some(format!("a {resource_type} has no operation {operation}: choose ALL, or from {}", known.join(", ")))
    } else {
        None
    }
}

fn operations_of(kind: ResourceType) -> &'static [Operation] {
    use Operation::*;
    match kind {
        ResourceType::Topic => &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
        ResourceType::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
        ResourceType::Cluster => {
            &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite]
        }
        ResourceType::TransactionalId => &[Write, Describe, TwoPhaseCommit],
        ResourceType::DelegationToken => &[Describe],
        ResourceType::User => &[CreateTokens, DescribeTokens],
    }
}

/// Adding one that is there changes nothing, so an attempt can be repeated.
fn create(remote: &mut Remote, acls: &BTreeSet<Acl>) -> Result<(), Fault> {
    let creation = |acl: &Acl| {
        AclCreation::default()
            .with_resource_type(acl.resource_type.code())
            .with_resource_pattern_type(acl.pattern_type.code())
            .with_resource_name(text(&acl.name))
            .with_principal(text(&acl.principal))
            .with_host(text(&acl.host))
            .with_operation(acl.operation.code())
            .with_permission_type(acl.permission.code())
    };
    let request = CreateAclsRequest::default().with_creations(acls.iter().map(creation).collect());
    remote.ask(To::Any, &request, |response| {
        response.results.iter().try_for_each(|result| check(result.error_code, result.error_message.as_deref()))
    })?;
    remote.await_effect(|remote| Ok(describe(remote)?.is_superset(acls)));
    Ok(())
}
