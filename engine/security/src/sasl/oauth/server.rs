//! OAUTHBEARER's server.

use ringmill_config::{ConfigError, SecuritySettings};

use super::key_cache::KeyCache;
use super::{ClaimRules, RefreshError, SEPARATOR, is_field, is_token};
use crate::ReadFile;
use crate::sasl::{Mechanism, Progress, Refusal, gs2};

/// All that a client learns about a token that is not accepted.
const INVALID_TOKEN: &str = r#"{"status":"invalid_token"}"#;

/// Checks the tokens of one listener.
pub(in crate::sasl) struct Validator {
    keys: KeyCache,
    rules: ClaimRules,
}

pub(in crate::sasl) enum Rejection {
    /// The login fails at once.
    Message(Refusal),
    /// The client is told in a challenge, and the login fails when it has answered.
    Token(Refusal),
}

impl Validator {
    pub(in crate::sasl) fn new(
        settings: &SecuritySettings,
        read: ReadFile,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let rules = ClaimRules::new(settings);
        rules.warn(settings, warnings);
        Ok(Self { keys: KeyCache::new(settings, read)?, rules })
    }

    pub(in crate::sasl) fn refresh_keys(&self, now_unix_ms: i64, read: ReadFile) -> Result<(), RefreshError> {
        self.keys.refresh(now_unix_ms, read)
    }

    pub(in crate::sasl) fn check(&self, message: &[u8], now_unix_ms: i64) -> Result<Progress, Rejection> {
        let (header, token) = read_message(message)
            .map_err(|cause| Rejection::Message(Refusal::discreet(Mechanism::OAuthBearer, cause)))?;
        let claims = self.keys.verify(token).and_then(|json| self.rules.check(&json, now_unix_ms));
        let claims = claims
            .map_err(|error| Rejection::Token(Refusal { told: INVALID_TOKEN.to_owned(), logged: error.to_string() }))?;
        if header.acts_as_other_than(&claims.subject) {
            return Err(Rejection::Message(Refusal::acting_as_another()));
        }
        Ok(Progress::Proven { reply: Vec::new(), user: claims.subject, expiry_unix_ms: Some(claims.expiry_unix_ms) })
    }
}

/// The header and the token. Other fields are extensions, which mean something only to Java classes.
fn read_message(message: &[u8]) -> Result<(gs2::Header<'_>, &str), &'static str> {
    const MALFORMED: &str = "the first message is not OAUTHBEARER's";
    let (header, rest) = gs2::Header::split(str::from_utf8(message).map_err(|_| MALFORMED)?)?;
    let fields = rest.strip_prefix(SEPARATOR).and_then(|rest| rest.strip_suffix("\x01\x01")).ok_or(MALFORMED)?;
    let mut authorization = None;
    for field in fields.split(SEPARATOR) {
        let (name, value) = field.split_once('=').filter(|(name, value)| is_field(name, value)).ok_or(MALFORMED)?;
        if name == "auth" && authorization.replace(value).is_some() {
            return Err("the first message has two tokens");
        }
    }
    let bearer = authorization.and_then(|value| value.split_once(' '));
    let token = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Bearer")).map(|(_, token)| token.trim_start());
    Ok((header, token.filter(|token| is_token(token)).ok_or("the first message has no bearer token")?))
}
