//! SCRAM's client.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use ringmill_wire::ScramMechanism;
use subtle::ConstantTimeEq;

use super::{Attributes, DEFAULT_ITERATIONS, client_key, credential, salted_password, sign, xor};
use crate::sasl::{LoginError, gs2, quoted};

/// With fewer, a false server could guess the password cheaply. With more, it could keep a core busy.
const ITERATIONS: RangeInclusive<u32> = DEFAULT_ITERATIONS..=100_000;
/// Each node has its own salt for a user of its settings.
const MAX_SALTINGS: usize = 64;

/// A user's password, and what has been derived from it so far.
pub(in crate::sasl) struct Password {
    pub(in crate::sasl) hash: ScramMechanism,
    pub(in crate::sasl) user: String,
    text: String,
    saltings: Mutex<VecDeque<Salting>>,
}

struct Salting {
    salt: Vec<u8>,
    iterations: u32,
    salted: Vec<u8>,
}

impl Password {
    pub(in crate::sasl) fn new(hash: ScramMechanism, user: &str, text: &str) -> Self {
        Self { hash, user: user.to_owned(), text: text.to_owned(), saltings: Mutex::default() }
    }

    pub(super) fn salted(&self, salt: &[u8], iterations: u32) -> Vec<u8> {
        let saltings = || self.saltings.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = saltings().iter().find(|known| known.salt == salt && known.iterations == iterations) {
            return known.salted.clone();
        }
        // This takes milliseconds, which no other thread should have to wait for.
        let salted = salted_password(self.hash, &self.text, salt, iterations);
        let mut saltings = saltings();
        saltings.truncate(MAX_SALTINGS - 1);
        saltings.push_front(Salting { salt: salt.to_vec(), iterations, salted: salted.clone() });
        salted
    }
}

/// A login that waits for the server's challenge.
pub(in crate::sasl) struct Introduced {
    password: Arc<Password>,
    nonce: String,
    /// The first message, less its header.
    bare: String,
}

impl Introduced {
    /// It, and the first message.
    pub(in crate::sasl) fn new(password: Arc<Password>, nonce: String) -> (Self, String) {
        let bare = format!("n={},r={nonce}", gs2::escape(&password.user));
        let message = [gs2::USUAL_HEADER, &bare].concat();
        (Self { password, nonce, bare }, message)
    }

    pub(in crate::sasl) fn prove(self, challenge: &[u8]) -> Result<(Proving, String), LoginError> {
        let challenge = text_of(challenge)?;
        let mut attributes = Attributes::of(challenge);
        let nonce = attributes.take_nonce().ok_or_else(malformed)?;
        let salt = attributes.take('s').and_then(|salt| BASE64_STANDARD.decode(salt).ok()).ok_or_else(malformed)?;
        let iterations = attributes.take('i').and_then(|count| count.parse().ok()).ok_or_else(malformed)?;
        if nonce.strip_prefix(&self.nonce).is_none_or(str::is_empty) {
            return Err(LoginError::BadAnswer("does not extend the client's nonce".to_owned()));
        }
        if !ITERATIONS.contains(&iterations) {
            let (least, most) = ITERATIONS.into_inner();
            return Err(LoginError::BadAnswer(format!("asks for {iterations} iterations, not {least} to {most}")));
        }
        let hash = self.password.hash;
        let salted = self.password.salted(&salt, iterations);
        let keys = credential(hash, &salted, &salt, iterations);
        let signed = format!("c={},r={nonce}", BASE64_STANDARD.encode(gs2::USUAL_HEADER));
        let transcript = format!("{},{challenge},{signed}", self.bare);
        let proof = xor(&client_key(hash, &salted), &sign(hash, &keys.stored_key, &transcript));
        let server_signature = sign(hash, &keys.server_key, &transcript);
        Ok((Proving { server_signature }, format!("{signed},p={}", BASE64_STANDARD.encode(proof))))
    }
}

/// A login that waits for the server's own proof.
pub(in crate::sasl) struct Proving {
    server_signature: Vec<u8>,
}

impl Proving {
    pub(in crate::sasl) fn check_server(self, answer: &[u8]) -> Result<(), LoginError> {
        let signature = Attributes::of(text_of(answer)?).take('v').and_then(|text| BASE64_STANDARD.decode(text).ok());
        match signature {
            Some(signature) if bool::from(signature.ct_eq(&self.server_signature)) => Ok(()),
            _ => Err(LoginError::Impostor),
        }
    }
}

fn text_of(answer: &[u8]) -> Result<&str, LoginError> {
    let text = str::from_utf8(answer).map_err(|_| malformed())?;
    text.strip_prefix("e=").map_or(Ok(text), |cause| Err(LoginError::Refused(quoted(cause))))
}

fn malformed() -> LoginError {
    LoginError::BadAnswer("is not SCRAM's".to_owned())
}
