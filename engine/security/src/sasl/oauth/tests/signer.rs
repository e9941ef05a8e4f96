//! A provider's private key, made anew for each test.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::rand::SystemRandom;
use ring::rsa::{KeyPairComponents, PublicKeyComponents};
use ring::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaEncoding, RsaKeyPair};
use serde_json::{Value, json};
use x509_parser::num_bigint::BigUint;

use crate::sasl::random_bytes;

pub(super) struct Signer {
    pub(super) algorithm: &'static str,
    /// The public key, as a JWKS lists it.
    pub(super) jwk: Value,
    key: Key,
}

enum Key {
    Rsa(RsaKeyPair),
    Ecdsa(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
}

pub(super) fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

impl Signer {
    pub(super) fn new(algorithm: &'static str, id: &str) -> Self {
        let (key, mut jwk) = match algorithm {
            "ES256" => ecdsa("P-256", &signature::ECDSA_P256_SHA256_FIXED_SIGNING),
            "ES384" => ecdsa("P-384", &signature::ECDSA_P384_SHA384_FIXED_SIGNING),
            "EdDSA" => {
                let key = Ed25519KeyPair::from_seed_unchecked(&random_bytes()).unwrap();
                let jwk = json!({"kty": "OKP", "crv": "Ed25519", "x": encode(key.public_key())});
                (Key::Ed25519(key), jwk)
            }
            _ => rsa(),
        };
        jwk["kid"] = id.into();
        Self { algorithm, jwk, key }
    }

    pub(super) fn jwks(&self) -> String {
        json!({"keys": [self.jwk]}).to_string()
    }

    pub(super) fn token(&self, claims: &Value) -> String {
        self.token_with(&json!({"alg": self.algorithm, "kid": self.jwk["kid"]}), claims)
    }

    pub(super) fn token_with(&self, header: &Value, claims: &Value) -> String {
        let signed = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
        let signature = match &self.key {
            Key::Ed25519(key) => encode(key.sign(signed.as_bytes())),
            Key::Ecdsa(key) => encode(key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap()),
            Key::Rsa(key) => {
                let padding: &dyn RsaEncoding = match self.algorithm {
                    "RS256" => &signature::RSA_PKCS1_SHA256,
                    "RS384" => &signature::RSA_PKCS1_SHA384,
                    "RS512" => &signature::RSA_PKCS1_SHA512,
                    "PS256" => &signature::RSA_PSS_SHA256,
                    "PS384" => &signature::RSA_PSS_SHA384,
                    _ => &signature::RSA_PSS_SHA512,
                };
                let mut signature = [0; 256];
                key.sign(padding, &SystemRandom::new(), signed.as_bytes(), &mut signature).unwrap();
                encode(signature)
            }
        };
        format!("{signed}.{signature}")
    }
}

fn ecdsa(curve: &str, algorithm: &'static signature::EcdsaSigningAlgorithm) -> (Key, Value) {
    let random = SystemRandom::new();
    let stored = EcdsaKeyPair::generate_pkcs8(algorithm, &random).unwrap();
    let key = EcdsaKeyPair::from_pkcs8(algorithm, stored.as_ref(), &random).unwrap();
    let point = &key.public_key().as_ref()[1..];
    let (x, y) = point.split_at(point.len() / 2);
    let jwk = json!({"kty": "EC", "crv": curve, "x": encode(x), "y": encode(y)});
    (Key::Ecdsa(key), jwk)
}

/// ring makes no RSA keys.
fn rsa() -> (Key, Value) {
    let (p, q, e) = (prime(), prime(), BigUint::from(65_537_u32));
    let d = e.modinv(&((&p - 1_u8) * (&q - 1_u8))).unwrap();
    let bytes = BigUint::to_bytes_be;
    let public_key = PublicKeyComponents { n: bytes(&(&p * &q)), e: bytes(&e) };
    // With the zero in front that Java's BigInteger gives.
    let jwk = json!({"kty": "RSA", "n": encode([vec![0], public_key.n.clone()].concat()), "e": encode(&public_key.e)});
    let components = KeyPairComponents {
        public_key,
        d: bytes(&d),
        p: bytes(&p),
        q: bytes(&q),
        dP: bytes(&(&d % (&p - 1_u8))),
        dQ: bytes(&(&d % (&q - 1_u8))),
        qInv: bytes(&q.modinv(&p).unwrap()),
    };
    (Key::Rsa(RsaKeyPair::from_components(&components).unwrap()), jwk)
}

/// Of 1024 bits, by Fermat's test.
fn prime() -> BigUint {
    let one = BigUint::from(1_u8);
    loop {
        let mut bytes = [(); 4].map(|()| random_bytes()).concat();
        bytes[0] |= 0xc0;
        let candidate = BigUint::from_bytes_be(&bytes);
        if (2..2000_u32).all(|divisor| &candidate % divisor != BigUint::ZERO)
            && &candidate % 65_537_u32 != one
            && BigUint::from(2_u8).modpow(&(&candidate - 1_u8), &candidate) == one
        {
            return candidate;
        }
    }
}
