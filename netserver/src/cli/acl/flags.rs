//! The flags that name principals, resources and rules.

use std::net::IpAddr;

use clap::builder::NonEmptyStringValueParser;
use ringmill_cluster::acl::{CLUSTER_NAME, Operation, PatternType, Permission, ResourceType};
use ringmill_wire::Principal;

use crate::cli::wrong_usage;

/// Who, and on what. Each flag may be repeated.
#[derive(clap::Args)]
pub(super) struct Scope {
    /// User:NAME, or just NAME. User:* is every user.
    #[arg(long = "principal", value_name = "USER", value_parser = parse_principal)]
    pub(super) principals: Vec<String>,
    /// A topic, or * for every one.
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    topic: Vec<String>,
    /// A group, or * for every one.
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    group: Vec<String>,
    /// A transactional id, or * for every one.
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    transactional_id: Vec<String>,
    /// The cluster itself.
    #[arg(long)]
    cluster: bool,
}

impl Scope {
    pub(super) fn resources(&self) -> Vec<(ResourceType, &str)> {
        let named = [
            (ResourceType::Topic, &self.topic),
            (ResourceType::Group, &self.group),
            (ResourceType::TransactionalId, &self.transactional_id),
        ];
        let named = named.into_iter().flat_map(|(kind, names)| names.iter().map(move |name| (kind, name.as_str())));
        named.chain(self.cluster.then_some((ResourceType::Cluster, CLUSTER_NAME))).collect()
    }
}

/// The rules that `add` makes, and that `remove` takes away.
#[derive(clap::Args)]
pub(super) struct Rules {
    #[command(flatten)]
    pub(super) scope: Scope,
    /// The names are the starts of names.
    #[arg(long)]
    prefixed: bool,
    /// Such as Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs or All.
    #[arg(long = "operation", value_name = "NAME", value_delimiter = ',', value_parser = parse_operation)]
    operations: Vec<Operation>,
    /// Write, Describe and Create on the topics, and Write and Describe on any transactional ids.
    #[arg(long, requires = "topic", conflicts_with = "operations")]
    producer: bool,
    /// Read and Describe on the topics, and Read on the groups.
    #[arg(long, requires_all = ["topic", "group"], conflicts_with = "operations")]
    consumer: bool,
    /// The address that the client comes from, a range such as 10.0.0.0/8, or * for any.
    #[arg(long = "host", value_name = "ADDRESS", value_parser = parse_host)]
    pub(super) hosts: Vec<String>,
    /// Rules that deny, which beat those that allow.
    #[arg(long)]
    deny: bool,
}

impl Rules {
    pub(super) fn permission(&self) -> Permission {
        if self.deny { Permission::Deny } else { Permission::Allow }
    }

    /// The cluster has one name, so --prefixed is not about it.
    pub(super) fn pattern_type(&self, kind: ResourceType) -> PatternType {
        if self.prefixed && kind != ResourceType::Cluster { PatternType::Prefixed } else { PatternType::Literal }
    }

    pub(super) fn is_prefixed(&self) -> bool {
        self.prefixed
    }

    pub(super) fn names_operations(&self) -> bool {
        self.producer || self.consumer || !self.operations.is_empty()
    }

    pub(super) fn operations_on(&self, kind: ResourceType) -> Vec<Operation> {
        use Operation::{Create, Describe, Read, Write};
        let (producer, consumer): (&[_], &[_]) = match kind {
            ResourceType::Topic => (&[Write, Describe, Create], &[Read, Describe]),
            ResourceType::Group => (&[], &[Read]),
            ResourceType::TransactionalId => (&[Write, Describe], &[]),
            _ => (&[], &[]),
        };
        let roles = [(self.producer, producer), (self.consumer, consumer), (true, &self.operations[..])];
        roles.into_iter().filter(|(is_chosen, _)| *is_chosen).flat_map(|(_, operations)| operations).copied().collect()
    }

    /// Ends the process if the flags do not say what to do with a resource that they name.
    pub(super) fn require_operations(&self) {
        if let Some((kind, _)) = self.scope.resources().iter().find(|(kind, _)| self.operations_on(*kind).is_empty()) {
            wrong_usage(match self.names_operations() {
                true => {
                    format!("that role has no operation on a {kind}: name it by --operation, in a command of its own")
                }
                false => "say what is allowed or denied, by --operation, --producer or --consumer".to_owned(),
            });
        }
    }
}

fn parse_principal(text: &str) -> Result<String, &'static str> {
    let name = match text.trim().split_once(':') {
        Some((kind, name)) if kind.eq_ignore_ascii_case("User") => name.trim_start(),
        // A cluster may hold rules for other types, which must be there to list and remove.
        Some(_) => return Ok(text.to_owned()),
        None => text.trim(),
    };
    if name.is_empty() { Err("expected User:NAME") } else { Ok(Principal::user(name).as_str().to_owned()) }
}

fn parse_operation(text: &str) -> Result<Operation, String> {
    Operation::from_name(text)
        .ok_or_else(|| format!("expected one of {}", Operation::ALL.map(Operation::name).join(", ")))
}

fn parse_host(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("expected an address, or *") } else { Ok(spell_host(text)) }
}

/// An address as Java prints it, since Kafka compares hosts as text. Anything else stays as it is.
pub(super) fn spell_host(text: &str) -> String {
    match text.trim().trim_matches(['[', ']']).parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(IpAddr::V4(address)) => address.to_string(),
        Ok(IpAddr::V6(address)) => address.segments().map(|segment| format!("{segment:x}")).join(":"),
        Err(_) => text.trim().to_owned(),
    }
}
