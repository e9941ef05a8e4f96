//! A client's credentials, and its way through one login.

use std::fmt;
use std::sync::Arc;

use ringmill_config::{ConfigError, SecuritySettings};
use ringmill_wire::Principal;

use super::oauth::TokenSource;
use super::{Jaas, LoginError, Mechanism, given, jaas, oauth, plain, quoted, scram};
use crate::ReadFile;

const PASSWORD_OPTIONS: &str = "username=\"NAME\" password=\"PASSWORD\"";
const LOGIN_CLASSES: [&str; 4] = [
    "sasl.login.class",
    "sasl.login.callback.handler.class",
    "sasl.client.callback.handler.class",
    "sasl.oauthbearer.jwt.retriever.class",
];

/// A mechanism, and the credentials for it. Clones share what is dear to get: a salted password, or a token.
#[derive(Clone)]
pub struct Login(Credentials);

#[derive(Clone)]
enum Credentials {
    Plain { user: Arc<str>, password: Arc<str> },
    Scram(Arc<scram::Password>),
    OAuthBearer(Arc<TokenSource>),
}

impl Login {
    /// A login by PLAIN or SCRAM. `None` for any other mechanism.
    pub fn with_password(mechanism: &str, user: &str, password: &str) -> Option<Self> {
        match Mechanism::from_name(mechanism)? {
            Mechanism::Plain => Some(Self(Credentials::Plain { user: user.into(), password: password.into() })),
            Mechanism::Scram(hash) => {
                Some(Self(Credentials::Scram(Arc::new(scram::Password::new(hash, user, password)))))
            }
            Mechanism::OAuthBearer => None,
        }
    }

    /// A login by OAUTHBEARER that always shows this token.
    pub fn with_token(token: &str) -> Self {
        Self(Credentials::OAuthBearer(Arc::new(TokenSource::fixed(token))))
    }

    /// How a node logs in to others, given the settings of the listener that it dials. It gets its first token here,
    /// so it may block.
    pub fn of_node(settings: &SecuritySettings, mechanism: &str, read: ReadFile) -> Result<Self, ConfigError> {
        let mechanism = Mechanism::named(mechanism).map_err(|cause| {
            let keys = ["sasl.mechanism.inter.broker.protocol", "sasl.mechanism.controller.protocol"];
            let blamed: Vec<_> = keys.into_iter().filter(|key| settings.get(key) == Some(mechanism)).collect();
            let blamed = if blamed.is_empty() { &keys[..] } else { &blamed[..] };
            let help = format!("set {} to {}", blamed.join(" and "), Mechanism::CHOICES);
            settings.error(blamed[0], format_args!("this node cannot log in to others: {cause}"), help)
        })?;
        let settings = settings.for_mechanism(mechanism.name());
        let line = Jaas::of(&settings)?;
        if mechanism == Mechanism::OAuthBearer {
            let source = token_source(&settings, line.as_ref(), read)?;
            source.prepare(&settings, read)?;
            return Ok(Self(Credentials::OAuthBearer(Arc::new(source))));
        }
        let lacking = || mechanism.lacks_jaas_line(&settings, "this node's own user", PASSWORD_OPTIONS);
        Self::of_line(mechanism, &line.ok_or_else(lacking)?, &settings)
    }

    /// The login in a client's file. It opens no connection.
    pub(crate) fn of_client(
        settings: &SecuritySettings,
        mechanism: Mechanism,
        read: ReadFile,
    ) -> Result<Self, ConfigError> {
        let line = Jaas::of(settings)?;
        if mechanism == Mechanism::OAuthBearer {
            let source = token_source(settings, line.as_ref(), read)?;
            if source.is_file() {
                source.prepare(settings, read)?;
            }
            return Ok(Self(Credentials::OAuthBearer(Arc::new(source))));
        }
        if let Some(line) = line {
            return Self::of_line(mechanism, &line, settings);
        }
        let (user, password) = (given(settings, "sasl.username"), given(settings, "sasl.password"));
        let login =
            user.zip(password).and_then(|(user, password)| Self::with_password(mechanism.name(), user, password));
        login.ok_or_else(|| {
            let key = match (user, password) {
                (Some(_), _) => "sasl.password",
                (None, Some(_)) => "sasl.username",
                (None, None) => jaas::KEY,
            };
            let (name, module) = (mechanism.name(), mechanism.login_module());
            let help =
                format!("set sasl.username and sasl.password, or {}={module} required {PASSWORD_OPTIONS};", jaas::KEY);
            settings.error(key, format_args!("it is not set, and {name} needs a user and a password"), help)
        })
    }

    fn of_line(mechanism: Mechanism, line: &Jaas, settings: &SecuritySettings) -> Result<Self, ConfigError> {
        if line.option("tokenauth").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            let help = "remove tokenauth, and give a SCRAM user's name and password";
            return Err(settings.error(jaas::KEY, "Ringmill has no delegation tokens", help));
        }
        let (user, password) = (line.option("username"), line.option("password"));
        let login =
            user.zip(password).and_then(|(user, password)| Self::with_password(mechanism.name(), user, password));
        login.ok_or_else(|| {
            let missing = if user.is_none() { "username" } else { "password" };
            let cause = format!("the JAAS line has no {missing} to log in with by {}", mechanism.name());
            settings.error(jaas::KEY, cause, format!("add {PASSWORD_OPTIONS} before the semicolon"))
        })
    }

    /// The mechanism's name.
    pub fn mechanism(&self) -> &str {
        match &self.0 {
            Credentials::Plain { .. } => Mechanism::Plain,
            Credentials::Scram(password) => Mechanism::Scram(password.hash),
            Credentials::OAuthBearer(_) => Mechanism::OAuthBearer,
        }
        .name()
    }

    /// Who the server will take this client for. With OAUTHBEARER, that is known once there is a token.
    pub fn principal(&self) -> Option<Principal> {
        match &self.0 {
            Credentials::Plain { user, .. } => Some(Principal::user(user)),
            Credentials::Scram(password) => Some(Principal::user(&password.user)),
            Credentials::OAuthBearer(source) => source.subject().map(|subject| Principal::user(&subject)),
        }
    }

    /// Whether a [`ClientExchange::step`] may wait for a file or for another server.
    pub fn may_block(&self) -> bool {
        matches!(self.0, Credentials::OAuthBearer(_))
    }

    /// Begins a login.
    pub fn begin(&self) -> ClientExchange {
        ClientExchange(State::Start(self.0.clone()))
    }

    pub(super) fn scram_password(&self) -> Option<&scram::Password> {
        match &self.0 {
            Credentials::Scram(password) => Some(password),
            Credentials::Plain { .. } | Credentials::OAuthBearer(_) => None,
        }
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("mechanism", &self.mechanism()).finish_non_exhaustive()
    }
}

fn token_source(settings: &SecuritySettings, line: Option<&Jaas>, read: ReadFile) -> Result<TokenSource, ConfigError> {
    let is_foreign = |class: &str| !class.starts_with("org.apache.kafka.") || class.ends_with("JwtBearerJwtRetriever");
    if let Some(key) = LOGIN_CLASSES.into_iter().find(|key| given(settings, key).is_some_and(is_foreign)) {
        let help = format!("remove the key, and set {} to the provider's URL or a token's file", oauth::TOKEN_URL);
        return Err(settings.error(key, "Ringmill cannot run this Java class to get a token", help));
    }
    TokenSource::new(settings, line, read)
}

/// The client's end of one login.
pub struct ClientExchange(State);

enum State {
    Start(Credentials),
    PlainSent,
    ScramFirstSent(scram::Introduced),
    ScramFinalSent(scram::Proving),
    TokenSent(Arc<TokenSource>),
    /// The server has said this about the token.
    TokenRefused(String),
    Over,
}

impl ClientExchange {
    /// Takes the server's last token, which at first is empty, and gives the next to send. `None` once logged in.
    pub fn step(&mut self, challenge: &[u8]) -> Result<Option<Vec<u8>>, LoginError> {
        let (state, token) = match std::mem::replace(&mut self.0, State::Over) {
            State::Start(Credentials::Plain { user, password }) => (State::PlainSent, plain::message(&user, &password)),
            State::PlainSent => return Ok(None),
            State::Start(Credentials::Scram(password)) => {
                let (introduced, message) = scram::Introduced::new(password, scram::random_nonce());
                (State::ScramFirstSent(introduced), message.into_bytes())
            }
            State::ScramFirstSent(introduced) => {
                let (proving, message) = introduced.prove(challenge)?;
                (State::ScramFinalSent(proving), message.into_bytes())
            }
            State::ScramFinalSent(proving) => return proving.check_server(challenge).map(|()| None),
            State::Start(Credentials::OAuthBearer(source)) => {
                let message = source.message().map_err(LoginError::NoToken)?;
                (State::TokenSent(source), message)
            }
            State::TokenSent(_) if challenge.is_empty() => return Ok(None),
            State::TokenSent(source) => {
                source.distrust_token();
                (State::TokenRefused(quoted(&String::from_utf8_lossy(challenge))), vec![oauth::SEPARATOR as u8])
            }
            State::TokenRefused(cause) => return Err(LoginError::Refused(cause)),
            State::Over => return Err(LoginError::BadAnswer("came after its end".to_owned())),
        };
        self.0 = state;
        Ok(Some(token))
    }
}

impl fmt::Debug for ClientExchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientExchange").finish_non_exhaustive()
    }
}
