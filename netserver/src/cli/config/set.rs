//! `ringmill config set`.

use serde_json::json;

use super::{Edit, Owner, parse_assignment};
use crate::cli::Failure;
use crate::cli::remote::{Output, Target};
use crate::cli::terminal::Consent;

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    #[command(flatten)]
    owner: Owner,
    /// The keys to set. Others keep their values.
    #[arg(value_name = "KEY=VALUE", value_parser = parse_assignment, required_unless_present = "removals")]
    assignments: Vec<(String, String)>,
    /// Removes a key, so that the next source's value holds again. May be repeated.
    #[arg(long = "delete-config", value_name = "KEY")]
    removals: Vec<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut remote = arguments.target.connect()?;
    let resource = arguments.owner.find(&mut remote)?;
    let edit = Edit::checked(&mut remote, resource, &arguments.assignments, &arguments.removals)?;
    edit.confirm(&arguments.output, &arguments.consent)?;
    if !arguments.consent.dry_run {
        edit.apply(&mut remote)?;
    }
    let json = json!({ "applied": !arguments.consent.dry_run, "changes": edit.json() });
    arguments.output.show(&json, edit.lines(arguments.consent.dry_run).join("\n"))
}
