//! SASL's PLAIN, SCRAM and OAUTHBEARER: [`Mechanisms`] is a listener's end, and [`Login`] a client's.
//!
//! Each end takes the other's token and gives the next. Carrying them is the caller's job.

mod gs2;
mod jaas;
mod login;
pub mod oauth;
mod plain;
pub mod scram;
mod server;
#[cfg(test)]
mod tests;

use std::time::Duration;

use ring::rand::{SecureRandom, SystemRandom};
use ringmill_config::{ConfigError, SecuritySettings};
use ringmill_wire::{Principal, ScramCredential, ScramMechanism};

pub use jaas::{Jaas, JaasError};
pub use login::{ClientExchange, Login};
pub use server::{Mechanisms, ServerExchange};

/// Finds the SCRAM credential that the cluster keeps for a user.
pub type Accounts<'a> = &'a dyn Fn(&str, ScramMechanism) -> Option<ScramCredential>;

/// The server's answer to a token.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// The client must answer this.
    Challenge(Vec<u8>),
    /// The client has logged in.
    Done {
        /// The last token, which may be empty.
        reply: Vec<u8>,
        /// Who the client is.
        principal: Principal,
        /// How long the login lasts, if not for ever. Zero for a token that only the allowed clock skew let in.
        lifetime: Option<Duration>,
    },
}

/// Why the server turns a client away.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// What the client is told. It never shows whether a user exists.
    pub told: String,
    /// The cause, for the operator. It holds no secret.
    pub logged: String,
}

impl Refusal {
    /// One whose cause the client may know.
    fn open(cause: &str) -> Self {
        Self { told: format!("Authentication failed: {cause}"), logged: cause.to_owned() }
    }

    /// One whose cause is kept from the client.
    fn discreet(mechanism: Mechanism, cause: impl Into<String>) -> Self {
        let name = mechanism.name();
        Self {
            told: format!(
                "Authentication failed during authentication due to invalid credentials with SASL mechanism {name}"
            ),
            logged: cause.into(),
        }
    }

    fn acting_as_another() -> Self {
        Self::open("Client requested an authorization id that is different from username")
    }
}

/// Why a client cannot go on with its login.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoginError {
    /// The server sent something that the mechanism does not allow.
    #[error("the server's answer to the login {0}")]
    BadAnswer(String),
    /// The server could not sign with the key that the password gives.
    #[error("the server cannot prove that it knows the password, so it may be an impostor")]
    Impostor,
    /// The server said no inside the mechanism.
    #[error("the server refused the login: {0}")]
    Refused(String),
    /// No OAuth token could be had.
    #[error("cannot get a token: {0}")]
    NoToken(oauth::FetchError),
}

impl LoginError {
    /// Whether the same login may well succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::NoToken(error) if error.is_transient())
    }
}

/// What one mechanism's server makes of a token.
enum Progress {
    Challenge(Vec<u8>),
    Proven { reply: Vec<u8>, user: String, expiry_unix_ms: Option<i64> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mechanism {
    Plain,
    Scram(ScramMechanism),
    OAuthBearer,
}

impl Mechanism {
    const ALL: [Self; 4] =
        [Self::Plain, Self::Scram(ScramMechanism::Sha256), Self::Scram(ScramMechanism::Sha512), Self::OAuthBearer];
    pub(crate) const CHOICES: &str = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER";

    fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mechanism| mechanism.name().eq_ignore_ascii_case(name))
    }

    /// The one of this name, or why there is none.
    pub(crate) fn named(name: &str) -> Result<Self, String> {
        Self::from_name(name).ok_or_else(|| {
            if name.eq_ignore_ascii_case("GSSAPI") {
                "GSSAPI is Kerberos, which Ringmill does not speak".to_owned()
            } else {
                format!("there is no mechanism {}", quoted(name))
            }
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(mechanism) => mechanism.name(),
            Self::OAuthBearer => "OAUTHBEARER",
        }
    }

    /// The first word of its JAAS line.
    fn login_module(self) -> &'static str {
        match self {
            Self::Plain => "org.apache.kafka.common.security.plain.PlainLoginModule",
            Self::Scram(_) => "org.apache.kafka.common.security.scram.ScramLoginModule",
            Self::OAuthBearer => "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule",
        }
    }

    /// The error for a broker that lacks this mechanism's JAAS line, which would have held `options`.
    fn lacks_jaas_line(self, settings: &SecuritySettings, purpose: &str, options: &str) -> ConfigError {
        settings.error(
            jaas::KEY,
            format_args!("{} has no JAAS line, which names {purpose}", self.name()),
            format!(
                "set listener.name.LISTENER.{}.{}={} required {options}; with the listener's name in lower case. A \
                 JAAS file (java.security.auth.login.config) is not read",
                self.name().to_ascii_lowercase(),
                jaas::KEY,
                self.login_module(),
            ),
        )
    }
}

/// The value of `key`, unless it is empty.
pub(crate) fn given<'a>(settings: &'a SecuritySettings, key: &str) -> Option<&'a str> {
    settings.get(key).filter(|value| !value.is_empty())
}

fn is_true(settings: &SecuritySettings, key: &str) -> bool {
    settings.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// Another's text, made fit for one line of a log.
fn quoted(text: &str) -> String {
    const MAX_CHARS: usize = 100;
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

fn random_bytes() -> [u8; 32] {
    let mut bytes = [0; 32];
    SystemRandom::new().fill(&mut bytes).expect("Linux's getrandom does not fail");
    bytes
}
