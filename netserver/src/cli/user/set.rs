//! `ringmill user set`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use ringmill_net::client::requests::text;
use ringmill_security::sasl::scram;
use ringmill_wire::ScramMechanism;
use ringmill_wire::messages::AlterUserScramCredentialsRequest;
use ringmill_wire::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use serde_json::json;

use super::{Users, alter, describe, parse_mechanism, parse_name, password, to_json};
use crate::cli::remote::{Output, Target, listed};
use crate::cli::terminal::{plain, remark};
use crate::cli::{Failure, wrong_usage};

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// The user's name.
    #[arg(value_name = "USER", value_parser = parse_name)]
    name: String,
    /// A password in the wrong place, which clap would repeat in its refusal.
    #[arg(hide = true)]
    strays: Vec<String>,
    /// A file that holds the password. Without one, it is asked for, or read from standard input.
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// SCRAM-SHA-256 or SCRAM-SHA-512. [default: both]
    #[arg(long, value_delimiter = ',', value_parser = parse_mechanism)]
    mechanism: Vec<ScramMechanism>,
    /// Rounds of hashing, which each login costs the client.
    #[arg(long, value_name = "COUNT", default_value_t = *ScramMechanism::ITERATIONS.start())]
    #[arg(value_parser = parse_iterations)]
    iterations: u32,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    if !arguments.strays.is_empty() {
        wrong_usage("expected one name: the password comes from a prompt, standard input or --password-file");
    }
    let Arguments { name, iterations, .. } = &arguments;
    let chosen = if arguments.mechanism.is_empty() { &ScramMechanism::ALL } else { &arguments.mechanism[..] };
    let chosen = BTreeSet::from_iter(chosen.iter().copied());
    // Nobody should type a password twice only to hear that the address is wrong.
    let mut remote = arguments.target.connect()?;
    let password = password::read(arguments.password_file.as_deref(), name)?;

    for (done, mechanism) in chosen.iter().enumerate() {
        let salt = scram::random_salt();
        let upsertion = ScramCredentialUpsertion::default()
            .with_name(text(name))
            .with_mechanism(*mechanism as i8)
            .with_iterations(*iterations as i32)
            .with_salted_password(scram::salted_password(*mechanism, &password, &salt, *iterations).into())
            .with_salt(salt.into());
        let earlier = if done == 0 { "" } else { " (the other mechanism has the new one)" };
        alter(&mut remote, &AlterUserScramCredentialsRequest::default().with_upsertions(vec![upsertion])).map_err(
            |fault| fault.during(format_args!("set the {} password of user '{name}'{earlier}", mechanism.name())),
        )?;
    }
    let mut held = BTreeSet::new();
    remote.await_effect(|remote| {
        held = describe(remote, &[name])?.into_values().flat_map(|credentials| credentials.into_keys()).collect();
        Ok(held.is_superset(&chosen))
    });
    for other in held.difference(&chosen) {
        remark(format_args!("warning: the user's {} password is as it was", other.name()));
    }
    let set = Users::from([(name.clone(), chosen.iter().map(|one| (*one, *iterations as i32)).collect())]);
    let text = format!("set the password of {} for {}", plain(name), listed(chosen.iter().map(|one| one.name())));
    arguments.output.show(&json!({ "applied": true, "users": to_json(&set) }), text)
}

fn parse_iterations(text: &str) -> Result<u32, String> {
    let allowed = ScramMechanism::ITERATIONS;
    let count = text.trim().parse().ok().filter(|count| allowed.contains(count));
    count.ok_or_else(|| format!("expected a number from {} to {}", allowed.start(), allowed.end()))
}
