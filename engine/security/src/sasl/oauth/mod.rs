//! OAUTHBEARER (RFC 7628), with JSON Web Tokens that are signed by a provider's published keys.

mod claims;
mod endpoint;
mod https;
mod key_cache;
mod keys;
mod server;
#[cfg(test)]
mod tests;
mod token_source;

use base64::Engine;
use base64::alphabet::URL_SAFE;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

pub use claims::{ClaimRules, Claims};
pub use endpoint::FetchError;
pub use key_cache::RefreshError;
pub use keys::{KeySet, KeySetError};
pub(super) use server::{Rejection, Validator};
pub(super) use token_source::{TOKEN_URL, TokenSource};

/// What ends each field of the client's message. Alone, it is the client's answer to an error.
pub(super) const SEPARATOR: char = '\x01';

/// Why a token is not accepted. Text in it is ready for a log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    /// It is not three parts of base64, with JSON in the first two.
    #[error("the token is not a signed JWT")]
    Malformed,
    /// It is unsigned, or signed with a shared secret or by an algorithm that we lack.
    #[error("the token's algorithm {0} is not accepted")]
    Algorithm(String),
    /// It may only be accepted by those who know some extension.
    #[error("the token has a critical header")]
    Critical,
    /// No key has its id and suits its algorithm.
    #[error("the JWKS has no key for the token, whose key id is {0}")]
    UnknownKey(String),
    /// It is forged or damaged.
    #[error("the token's signature is wrong")]
    Signature,
    /// This claim is missing, or of the wrong type.
    #[error("the token has no usable claim {0}")]
    Claim(String),
    /// It expired this many seconds ago.
    #[error("the token expired {0} s ago")]
    Expired(i64),
    /// It is valid in this many seconds.
    #[error("the token is not valid for another {0} s")]
    Early(i64),
    /// It is from this issuer.
    #[error("the token's issuer is {0}, and not sasl.oauthbearer.expected.issuer")]
    Issuer(String),
    /// It is for this audience.
    #[error("the token's audience is {0}, which is not in sasl.oauthbearer.expected.audience")]
    Audience(String),
}

/// JOSE's base64. It has no padding, but some providers add it.
fn decode(text: &str) -> Option<Vec<u8>> {
    const CONFIG: GeneralPurposeConfig =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    const BASE64: GeneralPurpose = GeneralPurpose::new(&URL_SAFE, CONFIG);
    BASE64.decode(text).ok()
}

/// Whether a bearer token may consist of this (RFC 6750).
fn is_token(text: &str) -> bool {
    let unpadded = text.trim_end_matches('=');
    !unpadded.is_empty() && unpadded.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~+/".contains(&byte))
}

/// Whether a client's message may have this field.
fn is_field(name: &str, value: &str) -> bool {
    !name.is_empty()
        && !value.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphabetic())
        && value.bytes().all(|byte| byte.is_ascii_graphic() || b" \t\r\n".contains(&byte))
}
