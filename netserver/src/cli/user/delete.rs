//! `ringmill user delete`.

use std::collections::BTreeSet;

use ringmill_net::client::requests::text;
use ringmill_wire::messages::AlterUserScramCredentialsRequest;
use ringmill_wire::messages::alter_user_scram_credentials_request::ScramCredentialDeletion;
use ringmill_wire::{ErrorCode, ScramMechanism};
use serde_json::json;

use super::{Users, alter, describe, parse_mechanism, parse_name, table, to_json};
use crate::cli::Failure;
use crate::cli::remote::{Fault, Output, Remote, Target, counted};
use crate::cli::terminal::{Consent, plain};

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// The users' names. They are not patterns.
    #[arg(value_name = "USER", required = true, value_parser = parse_name)]
    names: Vec<String>,
    /// Deletes only the password for SCRAM-SHA-256, or for SCRAM-SHA-512.
    #[arg(long, value_parser = parse_mechanism)]
    mechanism: Option<ScramMechanism>,
    /// Passes over a name that no user has.
    #[arg(long)]
    if_exists: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut remote = arguments.target.connect()?;
    let names = Vec::from_iter(BTreeSet::from_iter(arguments.names.iter().map(String::as_str)));
    let find = |remote: &mut Remote| {
        let mut users = describe(remote, &names)?;
        for credentials in users.values_mut() {
            credentials.retain(|mechanism, _| arguments.mechanism.is_none_or(|chosen| chosen == *mechanism));
        }
        users.retain(|_, credentials| !credentials.is_empty());
        Ok::<Users, Fault>(users)
    };
    let users = remote.persist(find).map_err(|fault| fault.during("find the users"))?;
    if let Some(name) = names.iter().find(|name| !arguments.if_exists && !users.contains_key(**name)) {
        let kind = arguments.mechanism.map_or("SCRAM", ScramMechanism::name);
        let message = format_args!("there is no {kind} user '{}', so nothing was deleted", plain(name));
        return Err(Failure::new(message, "check `ringmill user list`, or add --if-exists"));
    }
    if users.is_empty() {
        return arguments.output.show(&json!({ "applied": false, "users": [] }), "there is nothing to delete");
    }

    let of = arguments.mechanism.map(|one| format!("the {} password of ", one.name())).unwrap_or_default();
    let count = of + &counted(users.len(), "user");
    let is_agreed = arguments.output.propose(table(&users), &arguments.consent, &format!("Delete {count}?"))?;
    if is_agreed {
        let each = users.iter().flat_map(|(name, credentials)| credentials.keys().map(move |one| (name, *one)));
        for (done, (name, mechanism)) in each.enumerate() {
            let (kind, earlier) =
                (mechanism.name(), if done == 0 { "" } else { " (those listed before it are deleted)" });
            delete(&mut remote, name, mechanism)
                .map_err(|fault| fault.during(format_args!("delete the {kind} password of user '{name}'{earlier}")))?;
        }
        remote.await_effect(|remote| Ok(find(remote)?.is_empty()));
    }
    let verb = if is_agreed { "deleted" } else { "would delete" };
    arguments.output.show(&json!({ "applied": is_agreed, "users": to_json(&users) }), format_args!("{verb} {count}"))
}

fn delete(remote: &mut Remote, name: &str, mechanism: ScramMechanism) -> Result<(), Fault> {
    let deletion = ScramCredentialDeletion::default().with_name(text(name)).with_mechanism(mechanism as i8);
    match alter(remote, &AlterUserScramCredentialsRequest::default().with_deletions(vec![deletion])) {
        // An attempt whose answer was lost may have deleted it.
        Err(fault) if fault.code() == Some(ErrorCode::ResourceNotFound) => Ok(()),
        outcome => outcome,
    }
}
