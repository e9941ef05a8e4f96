//! `ringmill acl`.

mod add;
mod flags;
mod list;
mod remove;

use std::collections::BTreeSet;

use ringmill_cluster::acl::{ANY, Acl, Operation, PatternType, Permission, ResourceType};
use ringmill_wire::messages::DescribeAclsRequest;
use serde_json::{Value, json};

use super::Failure;
use super::remote::{Fault, Remote, To, check};
use super::terminal::Table;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the ACLs, or those that bear on a principal or a resource.
    List(list::Arguments),
    /// Allow or deny operations on resources.
    Add(add::Arguments),
    /// Remove ACLs. Without a principal, a resource, an operation or a host, any matches.
    Remove(remove::Arguments),
}

pub(super) fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::List(arguments) => list::run(arguments),
        Command::Add(arguments) => add::run(arguments),
        Command::Remove(arguments) => remove::run(arguments),
    }
}

/// One attempt to list them all. The protocol's filter takes one value of each field, and our flags take several.
fn describe(remote: &mut Remote) -> Result<BTreeSet<Acl>, Fault> {
    let request = DescribeAclsRequest::default()
        .with_resource_type_filter(ANY)
        .with_resource_name_filter(None)
        .with_pattern_type_filter(ANY)
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(ANY)
        .with_permission_type(ANY);
    let response = remote.call(To::Any, &request)?;
    check(response.error_code, response.error_message.as_deref())?;
    let acls = response.resources.iter().flat_map(|resource| {
        resource.acls.iter().map(|entry| {
            Some(Acl {
                resource_type: ResourceType::from_code(resource.resource_type)?,
                pattern_type: PatternType::from_code(resource.pattern_type)?,
                name: resource.resource_name.to_string(),
                principal: entry.principal.to_string(),
                host: entry.host.to_string(),
                operation: Operation::from_code(entry.operation)?,
                permission: Permission::from_code(entry.permission_type)?,
            })
        })
    });
    acls.collect::<Option<_>>().ok_or_else(|| Fault::Garbled("an ACL is of a kind that this version lacks".into()))
}

fn table(acls: &BTreeSet<Acl>) -> Table {
    let mut table = Table::new(&["RESOURCE", "PATTERN", "NAME", "PRINCIPAL", "HOST", "OPERATION", "PERMISSION"]);
    for Acl { resource_type, pattern_type, name, principal, host, operation, permission } in acls {
        table.row(&[resource_type, pattern_type, name, principal, host, operation, permission]);
    }
    table
}

fn to_json(acls: &BTreeSet<Acl>) -> Value {
    let one = |acl: &Acl| {
        json!({
            "resource_type": acl.resource_type.name(), "pattern_type": acl.pattern_type.name(), "name": acl.name,
            "principal": acl.principal, "host": acl.host, "operation": acl.operation.name(),
            "permission": acl.permission.name(),
        })
    };
    acls.iter().map(one).collect()
}
