//! OAUTHBEARER's client: where its token comes from, and how long it is kept.
#![expect(clippy::disallowed_methods, reason = "a token comes from the real world, and expires by the real clock")]

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use ringmill_config::{ConfigError, SecuritySettings, decode_text};
use serde_json::Value;

use super::claims::{ClaimSet, subject_claim};
use super::endpoint::{Endpoint, Web, read_file};
use super::{FetchError, SEPARATOR, decode, is_field, is_token};
use crate::ReadFile;
use crate::sasl::{Jaas, given, gs2, is_true, jaas};

pub(in crate::sasl) const TOKEN_URL: &str = "sasl.oauthbearer.token.endpoint.url";
const CLIENT_ID: &str = "sasl.oauthbearer.client.credentials.client.id";
const CLIENT_SECRET: &str = "sasl.oauthbearer.client.credentials.client.secret";
/// How long a token is taken to last if nothing says.
const UNKNOWN_LIFETIME_MS: i64 = 60_000;
/// The provider is not asked more often than this, however many connections fail.
const MIN_FETCH_GAP_MS: i64 = 1000;

pub(in crate::sasl) struct TokenSource {
    origin: Origin,
    subject_claim: String,
    /// The fields that follow the token, each with its separator.
    extensions: String,
    /// Held during a fetch, so that connections which start together share one token.
    cache: Mutex<Cache>,
    /// Apart from the cache, so that reading it never waits for a fetch.
    subject: Mutex<Option<String>>,
}

enum Origin {
    Fixed(String),
    File(PathBuf),
    /// OAuth's client credentials grant (RFC 6749, 4.4).
    Provider {
        web: Web,
        authorization: String,
        form: String,
    },
}

#[derive(Default)]
struct Cache {
    token: Option<Token>,
    /// When the last fetch ended, and its error if it failed.
    last_fetch: Option<(i64, Option<FetchError>)>,
}

struct Token {
    text: String,
    renewal_unix_ms: i64,
    expiry_unix_ms: i64,
}

impl TokenSource {
    pub(in crate::sasl) fn fixed(token: &str) -> Self {
        let source = Self::from_origin(Origin::Fixed(token.to_owned()), "sub".to_owned(), String::new());
        *lock(&source.subject) = claims_of(token).and_then(|claims| claims.subject(&source.subject_claim));
        source
    }

    pub(in crate::sasl) fn new(
        settings: &SecuritySettings,
        line: Option<&Jaas>,
        read: ReadFile,
    ) -> Result<Self, ConfigError> {
        if given(settings, TOKEN_URL).is_none() {
            let cause = "it is not set, and OAUTHBEARER needs a signed token to log in with";
            let help = "set it to the provider's token endpoint, or to file:/PATH of a file that holds a token";
            return Err(settings.error(TOKEN_URL, cause, help));
        }
        let origin = match Endpoint::new(settings, TOKEN_URL, line, read)? {
            Endpoint::File(path) => Origin::File(path),
            Endpoint::Web(web) => provider(web, settings, line)?,
        };
        let mut extensions = String::new();
        for (name, value) in line.into_iter().flat_map(|line| line.options_under("extension_")) {
            if name == "auth" || !is_field(name, value) {
                let help = "give each extension_NAME a NAME of letters, other than auth, and a value in ASCII";
                return Err(settings.error(jaas::KEY, "the JAAS line has an extension that cannot be sent", help));
            }
            extensions += &format!("{name}={value}{SEPARATOR}");
        }
        Ok(Self::from_origin(origin, subject_claim(settings), extensions))
    }

    fn from_origin(origin: Origin, subject_claim: String, extensions: String) -> Self {
        Self { origin, subject_claim, extensions, cache: Mutex::default(), subject: Mutex::default() }
    }

    pub(in crate::sasl) fn is_file(&self) -> bool {
        matches!(self.origin, Origin::File(_))
    }

    /// Gets the first token, so that wrong settings show now.
    pub(in crate::sasl) fn prepare(&self, settings: &SecuritySettings, read: ReadFile) -> Result<(), ConfigError> {
        let token = self.token(&unix_ms, read).map(drop);
        token.map_err(|error| settings.error(TOKEN_URL, format_args!("cannot get a token: {error}"), error.help()))
    }

    /// Who the last token names, by its own word.
    pub(in crate::sasl) fn subject(&self) -> Option<String> {
        lock(&self.subject).clone()
    }

    /// The client's first message.
    pub(in crate::sasl) fn message(&self) -> Result<Vec<u8>, FetchError> {
        let token = self.token(&unix_ms, &|path| std::fs::read(path))?;
        let (header, extensions) = (gs2::USUAL_HEADER, &self.extensions);
        Ok(format!("{header}{SEPARATOR}auth=Bearer {token}{SEPARATOR}{extensions}{SEPARATOR}").into_bytes())
    }

    /// A server has refused the token, so the next login tries for another.
    pub(in crate::sasl) fn distrust_token(&self) {
        if let Some(token) = &mut lock(&self.cache).token {
            token.renewal_unix_ms = i64::MIN;
        }
    }

    pub(super) fn token(&self, clock: &dyn Fn() -> i64, read: ReadFile) -> Result<String, FetchError> {
        let mut cache = lock(&self.cache);
        let now = clock();
        let is_due = cache.token.as_ref().is_none_or(|token| now >= token.renewal_unix_ms);
        let is_recent = |&(ended, _): &(i64, _)| (0..MIN_FETCH_GAP_MS).contains(&now.saturating_sub(ended));
        if is_due && (self.is_file() || !cache.last_fetch.as_ref().is_some_and(is_recent)) {
            let error = self.fetch(now, read).map(|token| cache.token = Some(token)).err();
            cache.last_fetch = Some((clock(), error));
        }
        match (&cache.token, cache.last_fetch.as_ref().and_then(|(_, error)| error.as_ref())) {
            // While the provider is down, the old token serves for as long as it lasts.
            (Some(token), error) if error.is_none() || now < token.expiry_unix_ms => Ok(token.text.clone()),
            (_, error) => Err(error.cloned().unwrap_or(FetchError::NoToken)),
        }
    }

    fn fetch(&self, now_unix_ms: i64, read: ReadFile) -> Result<Token, FetchError> {
        let (text, lifetime_seconds) = match &self.origin {
            Origin::Fixed(text) => (Some(text.clone()), None),
            Origin::File(path) => (decode_text(&read_file(path, read)?), None),
            Origin::Provider { web, authorization, form } => {
                let answer: Value = serde_json::from_slice(&web.post_form(authorization, form)?).unwrap_or_default();
                let text = answer["access_token"].as_str().or(answer["id_token"].as_str());
                (text.map(str::to_owned), answer["expires_in"].as_i64())
            }
        };
        let text = text.as_deref().map(str::trim).filter(|text| is_token(text)).ok_or(FetchError::NoToken)?;
        let claims = claims_of(text);
        *lock(&self.subject) = claims.as_ref().and_then(|claims| claims.subject(&self.subject_claim));
        let lifetime_ms = (claims.and_then(|claims| claims.unix_ms("exp")))
            .map(|expiry| expiry.saturating_sub(now_unix_ms))
            .or(lifetime_seconds.map(|seconds| seconds.saturating_mul(1000)))
            .unwrap_or(UNKNOWN_LIFETIME_MS);
        Ok(Token {
            text: text.to_owned(),
            // Before a connection renews its session, which ends with the token.
            renewal_unix_ms: now_unix_ms.saturating_add(lifetime_ms / 3 * 2),
            expiry_unix_ms: now_unix_ms.saturating_add(lifetime_ms),
        })
    }
}

fn provider(web: Web, settings: &SecuritySettings, line: Option<&Jaas>) -> Result<Origin, ConfigError> {
    let option = |name| line?.option(name).map(str::trim);
    let required = |key, librdkafka_key, name| {
        given(settings, key).or_else(|| given(settings, librdkafka_key)).or_else(|| option(name)).ok_or_else(|| {
            let help = format!("set it, or add {name}=\"...\" to the JAAS line; assertions are not supported");
            settings.error(key, "it is not set, and the provider gives a token for a client's id and secret", help)
        })
    };
    let id = required(CLIENT_ID, "sasl.oauthbearer.client.id", "clientId")?;
    let secret = required(CLIENT_SECRET, "sasl.oauthbearer.client.secret", "clientSecret")?;
    // The RFC asks for the encoding, but many providers do not undo it.
    let pair = if is_true(settings, "sasl.oauthbearer.header.urlencode") {
        format!("{}:{}", form_encode(id), form_encode(secret))
    } else {
        format!("{id}:{secret}")
    };
    let scope = given(settings, "sasl.oauthbearer.scope").or_else(|| option("scope"));
    let scope = scope.map(|scope| format!("&scope={}", form_encode(scope))).unwrap_or_default();
    let authorization = format!("Basic {}", BASE64_STANDARD.encode(pair));
    Ok(Origin::Provider { web, authorization, form: format!("grant_type=client_credentials{scope}") })
}

fn form_encode(text: &str) -> String {
    let encode = |byte: u8| match byte {
        b' ' => "+".to_owned(),
        _ if byte.is_ascii_alphanumeric() || b"*-._".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(encode).collect()
}

/// `None` for a token that is not a JWT, which only its provider can read.
fn claims_of(token: &str) -> Option<ClaimSet> {
    ClaimSet::parse(&decode(token.split('.').nth(1)?)?)
}

fn unix_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis().try_into().unwrap_or(i64::MAX))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
