//! Whom a quota is set on.

use std::collections::BTreeMap;
use std::fmt;

use ringmill_wire::{ApiError, ErrorCode};

use crate::address::parse_address;
use crate::encoding::{MAX_TEXT_BYTES, variants};

/// The type of entity that goes by the name of a principal.
pub const USER: &str = "user";
/// The type of entity that goes by what a client calls itself.
pub const CLIENT_ID: &str = "client-id";
/// The type of entity that goes by a client's address.
pub const IP: &str = "ip";

/// No entity can have this name, so it stands for the default.
pub(super) const DEFAULT: &str = "";

/// An entity as it is on the wire: each of its types, with a name, or with none for the default.
pub type EntityParts = BTreeMap<String, Option<String>>;

/// Whom a quota is set on. An empty name stands for the default: each that has no quota of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum QuotaEntity {
    /// A user.
    User(String),
    /// A client id, whoever uses it.
    Client(String),
    /// A user's clients of one id.
    UserClient(String, String),
    /// An address, as it was written.
    Ip(String),
}

variants! {
    QuotaEntity {
        0 => User(user),
        1 => Client(client),
        2 => UserClient(user, client),
        3 => Ip(address),
    }
}

impl QuotaEntity {
    /// The entity that a client has named.
    pub fn from_parts(parts: &EntityParts) -> Result<Self, ApiError> {
        let invalid = |message: String| Err(ApiError::new(ErrorCode::InvalidRequest, message));
        for (kind, name) in parts {
            match name.as_deref() {
                _ if ![USER, CLIENT_ID, IP].contains(&kind.as_str()) => {
                    return invalid(format!("Unhandled client quota entity type: {kind}"));
                }
                Some(DEFAULT) => return invalid(format!("Empty {kind} not supported")),
                Some(name) if name.len() > MAX_TEXT_BYTES => {
                    return invalid(format!("The name of a {kind} has at most {MAX_TEXT_BYTES} bytes."));
                }
                _ => {}
            }
        }
        match [USER, CLIENT_ID, IP].map(|kind| parts.get(kind).map(|name| name.clone().unwrap_or_default())) {
            [None, None, None] => invalid("Invalid empty client quota entity".into()),
            [Some(user), None, None] => Ok(Self::User(user)),
            [None, Some(client), None] => Ok(Self::Client(client)),
            [Some(user), Some(client), None] => Ok(Self::UserClient(user, client)),
            [None, None, Some(ip)] if is_ip(&ip) => Ok(Self::Ip(ip)),
            [None, None, Some(ip)] => invalid(format!("{ip} is not a valid IP. Give a host's address, not its name.")),
            _ => invalid("Invalid quota entity combination: an ip goes with no user and no client-id.".into()),
        }
    }

    /// Each of its types, with a name, or with none for the default.
    pub fn parts(&self) -> impl Iterator<Item = (&'static str, Option<&str>)> {
        let parts = match self {
            Self::User(user) => [Some((USER, user)), None],
            Self::Client(client) => [Some((CLIENT_ID, client)), None],
            Self::UserClient(user, client) => [Some((USER, user)), Some((CLIENT_ID, client))],
            Self::Ip(ip) => [Some((IP, ip)), None],
        };
        parts.into_iter().flatten().map(|(kind, name)| (kind, Some(name.as_str()).filter(|name| *name != DEFAULT)))
    }

    pub(super) fn is_sound(&self) -> bool {
        !matches!(self, Self::Ip(ip) if !is_ip(ip))
    }
}

/// Its names are a client's text, so they are escaped.
impl fmt::Display for QuotaEntity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (joint, (kind, name)) in ["", " with "].into_iter().zip(self.parts()) {
            match name {
                Some(name) => write!(f, "{joint}{kind} {name:?}")?,
                None => write!(f, "{joint}the default {kind}")?,
            }
        }
        Ok(())
    }
}

fn is_ip(name: &str) -> bool {
    name == DEFAULT || parse_address(name).is_some()
}
