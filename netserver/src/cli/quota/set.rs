//! `ringmill quota set`.

use clap::ArgGroup;
use serde_json::json;

use super::entity::{Flags, IP};
use super::{CONNECTIONS, FETCH, PRODUCE, Quotas, alter, table, to_json};
use crate::cli::rate::Rate;
use crate::cli::remote::{Output, Target, counted};
use crate::cli::{Failure, wrong_usage};

#[derive(clap::Args)]
#[command(mut_group("entity", |group| group.required(true)))]
#[command(group(ArgGroup::new("limits").required(true).multiple(true)))]
pub(in crate::cli) struct Arguments {
    #[command(flatten)]
    entity: Flags,
    /// Bytes a second that may be produced, such as 50MB or 10MiB.
    #[arg(long, value_name = "RATE", group = "limits", value_parser = parse_byte_rate)]
    produce: Option<f64>,
    /// Bytes a second that may be fetched.
    #[arg(long, value_name = "RATE", group = "limits", value_parser = parse_byte_rate)]
    fetch: Option<f64>,
    /// New connections a second, from an address.
    #[arg(long, value_name = "COUNT", group = "limits", conflicts_with_all = ["produce", "fetch"])]
    #[arg(value_parser = parse_connection_rate)]
    connections: Option<f64>,
    /// Checks the change, and does not make it.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let entity = arguments.entity.entity();
    if entity.0.contains_key(IP) != arguments.connections.is_some() {
        wrong_usage("--connections is for an address, and --produce and --fetch are for a user or a client id");
    }
    let limits = [(PRODUCE, arguments.produce), (FETCH, arguments.fetch), (CONNECTIONS, arguments.connections)];
    let changes: Vec<_> = limits.into_iter().filter(|(_, value)| value.is_some()).collect();
    alter(&mut arguments.target.connect()?, &entity, &changes, arguments.dry_run)
        .map_err(|fault| fault.during(format_args!("set the quotas of {entity}")))?;

    let set = changes.iter().filter_map(|(key, value)| Some(((entity.clone(), (*key).to_owned()), (*value)?)));
    let (set, verb) = (Quotas::from_iter(set), if arguments.dry_run { "would set" } else { "set" });
    let json = json!({ "applied": !arguments.dry_run, "quotas": to_json(&set) });
    arguments.output.show(&json, format_args!("{}\n{verb} {}", table(&set), counted(set.len(), "quota")))
}

fn parse_byte_rate(text: &str) -> Result<f64, &'static str> {
    match Rate::parse(text) {
        Ok(Rate::BytesPerSecond(bytes)) => Ok(bytes as f64),
        Ok(Rate::Unlimited) => Err("`ringmill quota remove` lifts a quota"),
        Err(cause) => Err(cause.trim_end_matches(", or `none`")),
    }
}

fn parse_connection_rate(text: &str) -> Result<f64, &'static str> {
    let count = text.trim().trim_end_matches("/s").parse::<i32>().ok().filter(|count| *count > 0);
    count.map(f64::from).ok_or("expected a whole number a second, 1 or more")
}
