//! A listener's mechanisms, and one client's way through one of them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ringmill_config::{ConfigError, SecuritySettings};
use ringmill_wire::Principal;

use super::oauth::{self, RefreshError};
use super::{Accounts, Login, Mechanism, Progress, Refusal, Step, plain, scram};
use crate::ReadFile;

const ENABLED: &str = "sasl.enabled.mechanisms";
/// Ten years. Java's client turns a lifetime into nanoseconds, which overflow at 292.
const MAX_LIFETIME_MS: i64 = 10 * 365 * 24 * 3_600_000;

/// The mechanisms that a listener offers, with their users and keys.
pub struct Mechanisms {
    offers: Vec<Offer>,
    warnings: Vec<String>,
}

struct Offer {
    mechanism: Mechanism,
    checker: Checker,
    /// `connections.max.reauth.ms`, if it sets a limit.
    max_lifetime_ms: Option<i64>,
}

enum Checker {
    Plain(Arc<plain::Users>),
    Scram(Arc<scram::Directory>),
    OAuthBearer(Arc<oauth::Validator>),
}

impl Mechanisms {
    /// Reads a listener's settings, and fetches the keys of OAUTHBEARER, so it may block.
    ///
    /// `own_login` is how this node dials the same listener of others. If that is by SCRAM, the user is let in here
    /// too, for as long as the cluster has no credential of that name.
    pub fn new(settings: &SecuritySettings, own_login: Option<&Login>, read: ReadFile) -> Result<Self, ConfigError> {
        let enabled = enabled(settings)?;
        if let Some(own) = own_login.map(Login::mechanism)
            && !enabled.iter().any(|mechanism| mechanism.name() == own)
        {
            let cause = format!("nodes log in to this listener by {own}, which is not enabled");
            return Err(settings.error(ENABLED, cause, format!("add {own} to the list")));
        }
        let (mut offers, mut warnings) = (Vec::new(), Vec::new());
        for mechanism in enabled {
            let settings = settings.for_mechanism(mechanism.name());
            let checker = match mechanism {
                Mechanism::Plain => Checker::Plain(Arc::new(plain::Users::new(&settings, &mut warnings)?)),
                Mechanism::Scram(hash) => {
                    let own = own_login.and_then(Login::scram_password);
                    Checker::Scram(Arc::new(scram::Directory::new(hash, &settings, own)?))
                }
                Mechanism::OAuthBearer => {
                    Checker::OAuthBearer(Arc::new(oauth::Validator::new(&settings, read, &mut warnings)?))
                }
            };
            let max_lifetime_ms = settings.number("connections.max.reauth.ms").filter(|&ms| ms > 0);
            offers.push(Offer { mechanism, checker, max_lifetime_ms });
        }
        Ok(Self { offers, warnings })
    }

    /// Their names, in the order of the setting.
    pub fn names(&self) -> Vec<&str> {
        self.offers.iter().map(|offer| offer.mechanism.name()).collect()
    }

    /// What the operator should be told about settings that work, but perhaps not as meant.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Begins a login, if a mechanism of exactly this name is offered.
    pub fn begin(&self, mechanism: &str) -> Option<ServerExchange> {
        let offer = self.offers.iter().find(|offer| offer.mechanism.name() == mechanism)?;
        let state = match &offer.checker {
            Checker::Plain(users) => State::Plain(Arc::clone(users)),
            Checker::Scram(directory) => State::ScramFirst(Arc::clone(directory)),
            Checker::OAuthBearer(validator) => State::OAuthBearer(Arc::clone(validator)),
        };
        Some(ServerExchange { mechanism: offer.mechanism, max_lifetime_ms: offer.max_lifetime_ms, state })
    }

    /// Whether [`Mechanisms::refresh_keys`] has anything to do.
    pub fn has_keys_to_refresh(&self) -> bool {
        self.validator().is_some()
    }

    /// Fetches the keys of OAUTHBEARER again, if that is due. Call it every second, on a thread that may block.
    pub fn refresh_keys(&self, now_unix_ms: i64, read: ReadFile) -> Result<(), RefreshError> {
        self.validator().map_or(Ok(()), |validator| validator.refresh_keys(now_unix_ms, read))
    }

    fn validator(&self) -> Option<&oauth::Validator> {
        self.offers.iter().find_map(|offer| match &offer.checker {
            Checker::OAuthBearer(validator) => Some(&**validator),
            Checker::Plain(_) | Checker::Scram(_) => None,
        })
    }
}

impl fmt::Debug for Mechanisms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Mechanisms").field(&self.names()).finish()
    }
}

fn enabled(settings: &SecuritySettings) -> Result<Vec<Mechanism>, ConfigError> {
    let refuse = |cause: String| {
        settings.error(ENABLED, cause, format!("set {ENABLED} to one or more of {}", Mechanism::CHOICES))
    };
    let mut enabled = Vec::new();
    for name in settings.list(ENABLED) {
        let mechanism = Mechanism::named(name).map_err(refuse)?;
        if !enabled.contains(&mechanism) {
            enabled.push(mechanism);
        }
    }
    if enabled.is_empty() { Err(refuse("a SASL listener needs a mechanism".to_owned())) } else { Ok(enabled) }
}

/// The server's end of one login.
pub struct ServerExchange {
    mechanism: Mechanism,
    max_lifetime_ms: Option<i64>,
    state: State,
}

enum State {
    Plain(Arc<plain::Users>),
    ScramFirst(Arc<scram::Directory>),
    ScramFinal(Box<scram::Challenged>),
    OAuthBearer(Arc<oauth::Validator>),
    /// The client has been told why, and gets the refusal for whatever it answers.
    Refusing(Refusal),
    Over,
}

impl ServerExchange {
    /// Takes the client's next token. After `Done` or a refusal, every token is refused.
    pub fn step(&mut self, token: &[u8], now_unix_ms: i64, accounts: Accounts) -> Result<Step, Refusal> {
        let progress = match std::mem::replace(&mut self.state, State::Over) {
            State::Plain(users) => users.check(token)?,
            State::ScramFirst(directory) => {
                let (challenged, challenge) = directory.challenge(token, &scram::random_nonce(), accounts)?;
                self.state = State::ScramFinal(Box::new(challenged));
                Progress::Challenge(challenge.into_bytes())
            }
            State::ScramFinal(challenged) => challenged.check(token, accounts)?,
            State::OAuthBearer(validator) => match validator.check(token, now_unix_ms) {
                Ok(progress) => progress,
                Err(oauth::Rejection::Message(refusal)) => return Err(refusal),
                Err(oauth::Rejection::Token(refusal)) => {
                    let challenge = refusal.told.clone().into_bytes();
                    self.state = State::Refusing(refusal);
                    Progress::Challenge(challenge)
                }
            },
            State::Refusing(refusal) => return Err(refusal),
            State::Over => return Err(Refusal::discreet(self.mechanism, "a token came after the login had ended")),
        };
        Ok(match progress {
            Progress::Challenge(challenge) => Step::Challenge(challenge),
            Progress::Proven { reply, user, expiry_unix_ms } => {
                let left_ms = expiry_unix_ms.map(|expiry| expiry.saturating_sub(now_unix_ms));
                let lifetime_ms = left_ms.into_iter().chain(self.max_lifetime_ms).min();
                let lifetime = lifetime_ms.map(|ms| Duration::from_millis(ms.clamp(0, MAX_LIFETIME_MS).unsigned_abs()));
                Step::Done { reply, principal: Principal::user(&user), lifetime }
            }
        })
    }

    /// The refusal that the last challenge announced. OAUTHBEARER answers a bad token with one, and some clients then
    /// hang up.
    pub fn pending_refusal(&self) -> Option<&Refusal> {
        match &self.state {
            State::Refusing(refusal) => Some(refusal),
            _ => None,
        }
    }
}

impl fmt::Debug for ServerExchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerExchange").field("mechanism", &self.mechanism.name()).finish_non_exhaustive()
    }
}
