//! A provider's public keys (RFC 7517), and the check of a token's signature (RFC 7515).

use ring::signature::{self, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{TokenError, decode};
use crate::sasl::quoted;

/// A token that names no key is tried against the first few, and a stranger gets no more work than that.
const MAX_TRIED_KEYS: usize = 8;
const RSA_MODULUS_BYTES: std::ops::RangeInclusive<usize> = 256..=1024;

/// The keys of a JWKS that can check a signature.
#[derive(Debug, PartialEq, Eq)]
pub struct KeySet {
    keys: Vec<Key>,
}

/// Why bytes are not a JWKS. It quotes none of them, for a wrong path may name a file of secrets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeySetError {
    /// They are not a JSON object with a list of keys.
    #[error("it is not a JWKS, which is JSON with a list named \"keys\"")]
    Malformed,
    /// They are OpenID's document that says where the JWKS is.
    #[error("it is an OpenID configuration, and the JWKS is at the \"jwks_uri\" in it")]
    Discovery,
}

#[derive(Debug, PartialEq, Eq)]
struct Key {
    id: Option<String>,
    /// The only algorithm that it is for.
    algorithm: Option<String>,
    public: PublicKey,
}

#[derive(Debug, PartialEq, Eq)]
enum PublicKey {
    Rsa { modulus: Vec<u8>, exponent: Vec<u8> },
    Point(Curve, Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Curve {
    P256,
    P384,
    Ed25519,
}

#[derive(Clone, Copy)]
enum Algorithm {
    Rsa(&'static RsaParameters),
    Curve(Curve),
}

#[derive(Deserialize)]
struct Document {
    keys: Option<Vec<Value>>,
    jwks_uri: Option<IgnoredAny>,
}

/// The keys and addresses that a header may also hold are the sender's word, and never looked at.
#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    crit: Option<IgnoredAny>,
}

impl KeySet {
    /// Reads a JWKS. Keys of other types or for other uses are passed over, as the RFC asks.
    pub fn parse(json: &[u8]) -> Result<Self, KeySetError> {
        let text = ringmill_config::decode_text(json).ok_or(KeySetError::Malformed)?;
        match serde_json::from_str(&text) {
            Ok(Document { keys: Some(keys), .. }) => Ok(Self { keys: keys.iter().filter_map(Key::parse).collect() }),
            Ok(Document { jwks_uri: Some(_), .. }) => Err(KeySetError::Discovery),
            _ => Err(KeySetError::Malformed),
        }
    }

    /// Whether it has no key that we can use.
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// The claims of `token`, as JSON, if one of these keys signed it.
    pub fn verify(&self, token: &str) -> Result<Vec<u8>, TokenError> {
        let (signed, signature) = token.rsplit_once('.').ok_or(TokenError::Malformed)?;
        let (header, claims) = signed.split_once('.').ok_or(TokenError::Malformed)?;
        let header = decode(header).and_then(|json| serde_json::from_slice::<Header>(&json).ok());
        let (Some(header), Some(claims), Some(signature)) = (header, decode(claims), decode(signature)) else {
            return Err(TokenError::Malformed);
        };
        let algorithm = Algorithm::named(&header.alg).ok_or_else(|| TokenError::Algorithm(quoted(&header.alg)))?;
        if header.crit.is_some() {
            return Err(TokenError::Critical);
        }
        let named = self.keys.iter().filter(|key| header.kid.is_none() || key.id == header.kid);
        let allowed = named.filter(|key| key.algorithm.as_ref().is_none_or(|only| *only == header.alg));
        let verdicts = allowed.filter_map(|key| key.public.verify(algorithm, signed.as_bytes(), &signature));
        let mut verdicts = verdicts.take(MAX_TRIED_KEYS).peekable();
        if verdicts.peek().is_none() {
            return Err(TokenError::UnknownKey(header.kid.as_deref().map_or_else(|| "not given".to_owned(), quoted)));
        }
        if verdicts.any(|is_valid| is_valid) { Ok(claims) } else { Err(TokenError::Signature) }
    }
}

impl Key {
    fn parse(key: &Value) -> Option<Self> {
        let text = |name| key.get(name).and_then(Value::as_str);
        let operations = key.get("key_ops").and_then(Value::as_array);
        if text("use").is_some_and(|purpose| purpose != "sig")
            || operations.is_some_and(|all| !all.iter().any(|operation| operation == "verify"))
        {
            return None;
        }
        // Numbers come with a zero too many or too few in front, and now and then in the other base64.
        let bytes = |name| decode(&text(name)?.replace('+', "-").replace('/', "_"));
        let number = |name| Some(bytes(name)?.into_iter().skip_while(|&byte| byte == 0).collect::<Vec<_>>());
        let coordinate = |name, len: usize| {
            let digits = number(name)?;
            Some([vec![0; len.checked_sub(digits.len())?], digits].concat())
        };
        let uncompressed = |len| Some([vec![4], coordinate("x", len)?, coordinate("y", len)?].concat());
        let public = match (text("kty")?, text("crv")) {
            ("RSA", _) => PublicKey::Rsa {
                modulus: number("n").filter(|modulus| RSA_MODULUS_BYTES.contains(&modulus.len()))?,
                exponent: number("e")?,
            },
            ("EC", Some("P-256")) => PublicKey::Point(Curve::P256, uncompressed(32)?),
            ("EC", Some("P-384")) => PublicKey::Point(Curve::P384, uncompressed(48)?),
            ("OKP", Some("Ed25519")) => PublicKey::Point(Curve::Ed25519, bytes("x")?),
            _ => return None,
        };
        Some(Self { id: text("kid").map(str::to_owned), algorithm: text("alg").map(str::to_owned), public })
    }
}

impl PublicKey {
    /// `None` if it is not a key for this algorithm.
    fn verify(&self, algorithm: Algorithm, signed: &[u8], signature: &[u8]) -> Option<bool> {
        match (self, algorithm) {
            (Self::Rsa { modulus, exponent }, Algorithm::Rsa(parameters)) => {
                Some(RsaPublicKeyComponents { n: modulus, e: exponent }.verify(parameters, signed, signature).is_ok())
            }
            (Self::Point(curve, point), Algorithm::Curve(wanted)) if *curve == wanted => {
                let algorithm: &dyn signature::VerificationAlgorithm = match curve {
                    Curve::P256 => &signature::ECDSA_P256_SHA256_FIXED,
                    Curve::P384 => &signature::ECDSA_P384_SHA384_FIXED,
                    Curve::Ed25519 => &signature::ED25519,
                };
                Some(UnparsedPublicKey::new(algorithm, point).verify(signed, signature).is_ok())
            }
            _ => None,
        }
    }
}

impl Algorithm {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "RS256" => Self::Rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
            "RS384" => Self::Rsa(&signature::RSA_PKCS1_2048_8192_SHA384),
            "RS512" => Self::Rsa(&signature::RSA_PKCS1_2048_8192_SHA512),
            "PS256" => Self::Rsa(&signature::RSA_PSS_2048_8192_SHA256),
            "PS384" => Self::Rsa(&signature::RSA_PSS_2048_8192_SHA384),
            "PS512" => Self::Rsa(&signature::RSA_PSS_2048_8192_SHA512),
            "ES256" => Self::Curve(Curve::P256),
            "ES384" => Self::Curve(Curve::P384),
            "EdDSA" | "Ed25519" => Self::Curve(Curve::Ed25519),
            _ => return None,
        })
    }
}
