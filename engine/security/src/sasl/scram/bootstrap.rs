//! The users that a listener knows from its settings, so that there is someone to make the first stored one.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use ringmill_config::{ConfigError, SecuritySettings};
use ringmill_wire::{ScramCredential, ScramMechanism};

use super::{DEFAULT_ITERATIONS, Password, credential, key_len, random_salt, salted_password};

const KEY: &str = "ringmill.scram.bootstrap.users";

/// One user of `ringmill.scram.bootstrap.users`, under one mechanism.
pub struct BootstrapUser {
    mechanism: ScramMechanism,
    name: String,
    secret: Secret,
    salt: Option<Vec<u8>>,
    iterations: u32,
}

enum Secret {
    Password(String),
    Salted(Vec<u8>),
}

impl fmt::Debug for BootstrapUser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BootstrapUser").field("mechanism", &self.mechanism).finish_non_exhaustive()
    }
}

/// What is wrong with which user of the list. It quotes nothing, since any part may be a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("user {place} of the list {cause}")]
pub struct BootstrapError {
    place: usize,
    cause: &'static str,
}

/// Reads `SCRAM-SHA-256=[name=alice,password=secret];...`, where each user is written as for Kafka's `--add-scram`.
pub fn parse_bootstrap_users(list: &str) -> Result<Vec<BootstrapUser>, BootstrapError> {
    let (mut users, mut seen) = (Vec::new(), BTreeSet::new());
    let mut rest = list;
    loop {
        rest = rest.trim_start_matches(|c: char| c == ';' || c.is_whitespace());
        if rest.is_empty() {
            return Ok(users);
        }
        let place = users.len() + 1;
        let user = take_user(&mut rest).map_err(|cause| BootstrapError { place, cause })?;
        if !seen.insert((user.mechanism, user.name.clone())) {
            return Err(BootstrapError { place, cause: "repeats an earlier one" });
        }
        users.push(user);
    }
}

const MALFORMED: &str = "is not of the form MECHANISM=[name=NAME,password=PASSWORD]";

fn take_user(rest: &mut &str) -> Result<BootstrapUser, &'static str> {
    let (mechanism, fields) = rest.split_once('=').ok_or(MALFORMED)?;
    let mechanism =
        ScramMechanism::from_name(mechanism.trim()).ok_or("does not begin with SCRAM-SHA-256 or SCRAM-SHA-512")?;
    *rest = fields.trim_start().strip_prefix('[').ok_or(MALFORMED)?;
    let mut fields = take_fields(rest)?;
    let mut take = |name| fields.remove(name);
    let decode = |text: Option<&str>| text.map(|text| BASE64_STANDARD.decode(text)).transpose();

    let name = take("name").ok_or("has no name")?.to_owned();
    let salt = decode(take("salt")).map_err(|_| "has a salt that is not base64")?;
    let salted = decode(take("saltedpassword")).map_err(|_| "has a saltedpassword that is not base64")?;
    let iterations = take("iterations").map_or(Some(DEFAULT_ITERATIONS), |count| count.parse().ok());
    let iterations = iterations.filter(|count| ScramMechanism::ITERATIONS.contains(count));
    let iterations = iterations.ok_or("has iterations outside 4096 to 16384")?;
    let password = take("password");
    if !fields.is_empty() {
        return Err("has a field other than name, password, iterations, salt and saltedpassword");
    }
    let secret = match (password, salted) {
        (Some(password), _) => Secret::Password(password.to_owned()),
        (None, None) => return Err("has no password"),
        (None, Some(_)) if salt.is_none() => return Err("has a saltedpassword without its salt"),
        (None, Some(salted)) if salted.len() == key_len(mechanism) => Secret::Salted(salted),
        (None, Some(_)) => return Err("has a saltedpassword of another length than its mechanism gives"),
    };
    Ok(BootstrapUser { mechanism, name, secret, salt, iterations })
}

/// Takes `name=value,...]`. A value ends at a comma or at the user's last bracket, unless it is in double quotes.
fn take_fields<'a>(rest: &mut &'a str) -> Result<BTreeMap<&'a str, &'a str>, &'static str> {
    let is_last_bracket = |text: &str| {
        text.strip_prefix(']').is_some_and(|after| matches!(after.trim_start().chars().next(), None | Some(';')))
    };
    let is_end = |text: &str| text.starts_with(',') || is_last_bracket(text);
    let mut fields = BTreeMap::new();
    loop {
        let (name, text) = rest.split_once('=').ok_or(MALFORMED)?;
        let (value, after) = if let Some(quoted) = text.trim_start().strip_prefix('"') {
            let mut quotes = quoted.match_indices('"').map(|(at, _)| (&quoted[..at], quoted[at + 1..].trim_start()));
            quotes.find(|(_, after)| is_end(after)).ok_or(MALFORMED)?
        } else {
            let mut ends = text.match_indices([',', ']']).map(|(at, _)| text.split_at(at));
            ends.find(|(_, after)| is_end(after)).map(|(value, after)| (value.trim(), after)).ok_or(MALFORMED)?
        };
        if value.is_empty() {
            return Err("has a field with no value");
        }
        if fields.insert(name.trim(), value).is_some() {
            return Err("has a field twice, or no semicolon before the next user");
        }
        *rest = &after[1..];
        if after.starts_with(']') {
            return Ok(fields);
        }
    }
}

/// The credentials under `mechanism` of the listed users, and of the node's `own` login.
pub(super) fn credentials(
    mechanism: ScramMechanism,
    settings: &SecuritySettings,
    own: Option<&Password>,
) -> Result<BTreeMap<String, ScramCredential>, ConfigError> {
    let users = parse_bootstrap_users(settings.get(KEY).unwrap_or_default()).map_err(|error| {
        let help = "write SCRAM-SHA-256=[name=NAME,password=PASSWORD], with ; between users and double quotes around a \
                    password that holds a comma";
        settings.error(KEY, error, help)
    })?;
    let mut credentials = BTreeMap::new();
    for user in users.into_iter().filter(|user| user.mechanism == mechanism) {
        let salt = user.salt.unwrap_or_else(random_salt);
        let salted = match user.secret {
            Secret::Password(password) => salted_password(mechanism, &password, &salt, user.iterations),
            Secret::Salted(salted) => salted,
        };
        credentials.insert(user.name, credential(mechanism, &salted, &salt, user.iterations));
    }
    if let Some(own) = own.filter(|own| own.hash == mechanism) {
        let derive = |salt: &[u8], iterations| credential(mechanism, &own.salted(salt, iterations), salt, iterations);
        let listed = credentials.entry(own.user.clone()).or_insert_with(|| derive(&random_salt(), DEFAULT_ITERATIONS));
        if *listed != derive(&listed.salt, listed.iterations) {
            let cause = "it gives the node's own user another password than the JAAS line does";
            return Err(settings.error(KEY, cause, "leave that user out: the JAAS line is enough"));
        }
    }
    Ok(credentials)
}
