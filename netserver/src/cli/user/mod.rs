//! `ringmill user`.

mod delete;
mod list;
mod password;
mod set;

use std::collections::BTreeMap;

use ringmill_net::client::requests::text;
use ringmill_wire::messages::describe_user_scram_credentials_request::UserName;
use ringmill_wire::messages::{AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest};
use ringmill_wire::{ErrorCode, ScramMechanism};
use serde_json::{Value, json};

use super::Failure;
use super::remote::{Fault, Remote, To, check, only};
use super::terminal::Table;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the users, with their mechanisms.
    List(list::Arguments),
    /// Create a user, or change a password.
    Set(set::Arguments),
    /// Delete users. Their ACLs and quotas stay.
    Delete(delete::Arguments),
}

pub(super) fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::List(arguments) => list::run(arguments),
        Command::Set(arguments) => set::run(arguments),
        Command::Delete(arguments) => delete::run(arguments),
    }
}

/// By its name, each user's mechanisms with their iterations.
type Users = BTreeMap<String, BTreeMap<ScramMechanism, i32>>;

/// A user's name, which people also paste as ACLs have it.
pub(super) fn parse_name(name: &str) -> Result<String, &'static str> {
    let name = name.strip_prefix("User:").unwrap_or(name);
    if name.is_empty() { Err("expected a name") } else { Ok(name.to_owned()) }
}

fn parse_mechanism(name: &str) -> Result<ScramMechanism, &'static str> {
    ScramMechanism::from_name(name.trim()).ok_or("expected SCRAM-SHA-256 or SCRAM-SHA-512")
}

/// One attempt to describe those of the named users that exist, or all if none is named.
fn describe(remote: &mut Remote, names: &[&str]) -> Result<Users, Fault> {
    let named = names.iter().map(|name| UserName::default().with_name(text(name)));
    let request = DescribeUserScramCredentialsRequest::default();
    let response = remote.call(To::Any, &request.with_users((!names.is_empty()).then(|| named.collect())))?;
    check(response.error_code, response.error_message.as_deref())?;
    let mut users = Users::new();
    for user in response.results.iter().filter(|user| user.error_code != ErrorCode::ResourceNotFound.code()) {
        check(user.error_code, user.error_message.as_deref())?;
        let known = user.credential_infos.iter();
        let known = known.filter_map(|one| Some((ScramMechanism::from_code(one.mechanism)?, one.iterations)));
        users.insert(user.user.to_string(), known.collect());
    }
    Ok(users)
}

/// Changes one credential. Kafka takes no more than that of one user in a request.
fn alter(remote: &mut Remote, request: &AlterUserScramCredentialsRequest) -> Result<(), Fault> {
    remote.ask(To::Any, request, |response| {
        let answer = only(response.results)?;
        check(answer.error_code, answer.error_message.as_deref())
    })
}

fn table(users: &Users) -> Table {
    let mut table = Table::new(&["USER", "MECHANISM", "ITERATIONS"]);
    for (name, credentials) in users {
        credentials.iter().for_each(|(mechanism, iterations)| table.row(&[name, &mechanism.name(), iterations]));
    }
    table
}

fn to_json(users: &Users) -> Value {
    let user = |(name, credentials): (&String, &BTreeMap<ScramMechanism, i32>)| {
        let credentials = credentials.iter();
        let credentials =
            credentials.map(|(mechanism, count)| json!({ "mechanism": mechanism.name(), "iterations": count }));
        json!({ "name": name, "credentials": credentials.collect::<Value>() })
    };
    users.iter().map(user).collect()
}
