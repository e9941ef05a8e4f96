//! Whose quota it is.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::net::IpAddr;

use serde_json::{Value, json};

use crate::cli::terminal::plain;
use crate::cli::user::parse_name;

pub(super) const USER: &str = "user";
pub(super) const CLIENT_ID: &str = "client-id";
pub(super) const IP: &str = "ip";

/// A name for each of Kafka's entity types that it has, where `None` is the default.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entity(pub(super) BTreeMap<String, Option<String>>);

#[derive(clap::Args)]
#[group(id = "entity")]
pub(super) struct Flags {
    /// This user.
    #[arg(long, value_name = "NAME", value_parser = parse_name, conflicts_with = "default_user")]
    user: Option<String>,
    /// Each user that has no quota of its own.
    #[arg(long)]
    default_user: bool,
    /// This client id. With a user, only that user's clients.
    #[arg(long, value_name = "ID", conflicts_with = "default_client_id")]
    client_id: Option<String>,
    /// Each client id that has no quota of its own.
    #[arg(long)]
    default_client_id: bool,
    /// This address.
    #[arg(long, value_name = "ADDRESS", conflicts_with = "default_ip")]
    #[arg(conflicts_with_all = ["user", "default_user", "client_id", "default_client_id"])]
    ip: Option<IpAddr>,
    /// Each address that has no quota of its own.
    #[arg(long, conflicts_with_all = ["user", "default_user", "client_id", "default_client_id"])]
    default_ip: bool,
}

impl Flags {
    pub(super) fn entity(&self) -> Entity {
        let parts = [
            (USER, self.user.clone(), self.default_user),
            (CLIENT_ID, self.client_id.clone(), self.default_client_id),
            (IP, self.ip.map(|address| address.to_string()), self.default_ip),
        ];
        let given = parts.into_iter().filter(|(_, name, is_default)| name.is_some() || *is_default);
        Entity(given.map(|(kind, name, _)| (kind.to_owned(), name)).collect())
    }
}

impl Entity {
    /// Whether it has each of these parts. An address may be spelled in several ways.
    pub(super) fn includes(&self, other: &Self) -> bool {
        let address = |name: &Option<String>| name.as_ref()?.parse::<IpAddr>().ok();
        other.0.iter().all(|(kind, wanted)| {
            let is_same_address = |name| kind == IP && address(name).is_some() && address(name) == address(wanted);
            self.0.get(kind).is_some_and(|name| name == wanted || is_same_address(name))
        })
    }

    pub(super) fn cell(&self, kind: &str) -> &str {
        self.0.get(kind).map_or("-", |name| name.as_deref().unwrap_or("(default)"))
    }

    pub(super) fn json(&self) -> Value {
        self.0.iter().rev().map(|(kind, name)| json!({ "type": kind, "name": name })).collect()
    }
}

impl Display for Entity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |(kind, name): (&String, &Option<String>)| match name {
            Some(name) => format!("{kind} '{}'", plain(name)),
            None => format!("the default {kind}"),
        };
        out.write_str(&self.0.iter().rev().map(part).collect::<Vec<_>>().join(" with "))
    }
}
