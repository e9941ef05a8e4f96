//! What a token must say about itself (RFC 7519).

use ringmill_config::SecuritySettings;
use serde_json::{Map, Value};

use super::TokenError;
use crate::sasl::{given, is_true, quoted};

const ISSUER: &str = "sasl.oauthbearer.expected.issuer";
const AUDIENCE: &str = "sasl.oauthbearer.expected.audience";
const ANY_ISSUER: &str = "sasl.oauthbearer.allow.unverified.issuer";
const ANY_AUDIENCE: &str = "sasl.oauthbearer.allow.unverified.audience";

/// What a listener expects of a token's claims.
#[derive(Debug)]
pub struct ClaimRules {
    issuer: Option<String>,
    audience: Audience,
    subject_claim: String,
    skew_ms: i64,
}

#[derive(Debug)]
enum Audience {
    OneOf(Vec<String>),
    /// None is expected, so a token that names one is meant for somebody else.
    Absent,
    Any,
}

/// What an accepted token says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claims {
    /// The user's name.
    pub subject: String,
    /// When the token expires.
    pub expiry_unix_ms: i64,
}

impl ClaimRules {
    /// The rules of these settings.
    pub fn new(settings: &SecuritySettings) -> Self {
        let audience = match settings.list(AUDIENCE).as_slice() {
            [] if is_true(settings, ANY_AUDIENCE) => Audience::Any,
            [] => Audience::Absent,
            names => Audience::OneOf(names.iter().map(|&name| name.to_owned()).collect()),
        };
        Self {
            issuer: given(settings, ISSUER).map(str::to_owned),
            audience,
            subject_claim: subject_claim(settings),
            skew_ms: settings.number("sasl.oauthbearer.clock.skew.seconds").unwrap_or(0).saturating_mul(1000),
        }
    }

    /// Kafka 4.4 does not start where these are given. Earlier versions do, and so their files keep working here.
    pub(super) fn warn(&self, settings: &SecuritySettings, warnings: &mut Vec<String>) {
        if self.issuer.is_none() && !is_true(settings, ANY_ISSUER) {
            warnings.push(format!(
                "tokens of any issuer that shares the JWKS's keys are accepted: set {ISSUER}, or {ANY_ISSUER}=true"
            ));
        }
        if matches!(self.audience, Audience::Absent) {
            warnings.push(format!(
                "only tokens that name no audience are accepted: set {AUDIENCE}, or {ANY_AUDIENCE}=true"
            ));
        }
    }

    /// Checks the claims of a token whose signature is good.
    pub fn check(&self, json: &[u8], now_unix_ms: i64) -> Result<Claims, TokenError> {
        let claims = ClaimSet::parse(json).ok_or(TokenError::Malformed)?;
        let unusable = |name| TokenError::Claim(quoted(name));
        let time = |name| claims.unix_ms(name).ok_or_else(|| unusable(name));

        let expiry_unix_ms = time("exp")?;
        if now_unix_ms.saturating_sub(self.skew_ms) >= expiry_unix_ms {
            return Err(TokenError::Expired(now_unix_ms.saturating_sub(expiry_unix_ms) / 1000));
        }
        if claims.get("nbf").is_some() && now_unix_ms.saturating_add(self.skew_ms) < time("nbf")? {
            return Err(TokenError::Early(time("nbf")?.saturating_sub(now_unix_ms) / 1000));
        }
        // Kafka demands it, and does nothing with it.
        time("iat")?;
        let issuer = claims.get("iss").and_then(Value::as_str);
        if self.issuer.as_deref().is_some_and(|expected| issuer != Some(expected)) {
            return Err(TokenError::Issuer(issuer.map_or_else(|| "not given".to_owned(), quoted)));
        }
        self.check_audience(claims.get("aud"))?;
        let subject = claims.subject(&self.subject_claim).ok_or_else(|| unusable(&self.subject_claim))?;
        Ok(Claims { subject, expiry_unix_ms })
    }

    fn check_audience(&self, claim: Option<&Value>) -> Result<(), TokenError> {
        let values = claim.map_or(&[][..], |claim| claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice));
        let names: Vec<_> = values.iter().filter_map(Value::as_str).collect();
        match &self.audience {
            Audience::Any => Ok(()),
            Audience::Absent if claim.is_none() => Ok(()),
            Audience::OneOf(expected) if expected.iter().any(|name| names.contains(&name.as_str())) => Ok(()),
            _ if names.is_empty() => Err(TokenError::Claim(quoted("aud"))),
            _ => Err(TokenError::Audience(quoted(&names.join(",")))),
        }
    }
}

/// The name of the claim that names the user.
pub(super) fn subject_claim(settings: &SecuritySettings) -> String {
    given(settings, "sasl.oauthbearer.sub.claim.name").unwrap_or("sub").to_owned()
}

/// A token's claims, not yet checked.
pub(super) struct ClaimSet(Map<String, Value>);

impl ClaimSet {
    pub(super) fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().map(Self)
    }

    fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    pub(super) fn unix_ms(&self, name: &str) -> Option<i64> {
        self.get(name)?.as_f64().filter(|&seconds| seconds >= 0.0).map(|seconds| (seconds * 1000.0) as i64)
    }

    /// Trimmed as Kafka trims it.
    pub(super) fn subject(&self, claim: &str) -> Option<String> {
        let name = self.get(claim)?.as_str()?.trim_matches(|c| c <= ' ');
        (!name.is_empty()).then(|| name.to_owned())
    }
}
