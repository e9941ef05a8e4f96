//! SCRAM-SHA-256 and SCRAM-SHA-512 (RFC 5802 and 7677). As in Kafka, names and passwords are taken as they are, in
//! UTF-8, with no SASLprep.

mod bootstrap;
mod client;
mod server;
#[cfg(test)]
mod tests;

use std::num::NonZeroU32;

use ring::{digest, hmac, pbkdf2};
use ringmill_wire::{ScramCredential, ScramMechanism};

pub use bootstrap::{BootstrapError, BootstrapUser, parse_bootstrap_users};
pub(super) use client::{Introduced, Password, Proving};
pub(super) use server::{Challenged, Directory};

use super::random_bytes;

const DEFAULT_ITERATIONS: u32 = *ScramMechanism::ITERATIONS.start();

/// What a client derives from its password, and hands over to have a credential made.
pub fn salted_password(mechanism: ScramMechanism, password: &str, salt: &[u8], iterations: u32) -> Vec<u8> {
    let algorithm = match mechanism {
        ScramMechanism::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
        ScramMechanism::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
    };
    let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
    let mut salted = vec![0; key_len(mechanism)];
    pbkdf2::derive(algorithm, iterations, salt, password.as_bytes(), &mut salted);
    salted
}

/// A new salt.
pub fn random_salt() -> Vec<u8> {
    random_nonce().into_bytes()
}

/// What a server keeps of a salted password.
pub fn credential(mechanism: ScramMechanism, salted_password: &[u8], salt: &[u8], iterations: u32) -> ScramCredential {
    ScramCredential {
        salt: salt.to_vec(),
        stored_key: hash(mechanism, &client_key(mechanism, salted_password)),
        server_key: sign(mechanism, salted_password, "Server Key"),
        iterations,
    }
}

pub(super) fn random_nonce() -> String {
    spell(&random_bytes())
}

/// 25 letters and digits. Java's tools make salts of this look, so ours, real or made up, do not stand out.
fn spell(entropy: &[u8]) -> String {
    const DIGITS: &[u8; 36] = b"0123456789abcdefghijklmnopqrstuvwxyz";
    let number = entropy.iter().take(16).fold(0, |number, &byte| number << 8 | u128::from(byte));
    (0..25).map(|place| char::from(DIGITS[(number / 36_u128.pow(place) % 36) as usize])).collect()
}

fn algorithm(mechanism: ScramMechanism) -> hmac::Algorithm {
    match mechanism {
        ScramMechanism::Sha256 => hmac::HMAC_SHA256,
        ScramMechanism::Sha512 => hmac::HMAC_SHA512,
    }
}

fn key_len(mechanism: ScramMechanism) -> usize {
    algorithm(mechanism).digest_algorithm().output_len()
}

fn hash(mechanism: ScramMechanism, bytes: &[u8]) -> Vec<u8> {
    digest::digest(algorithm(mechanism).digest_algorithm(), bytes).as_ref().to_vec()
}

fn sign(mechanism: ScramMechanism, key: &[u8], message: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(algorithm(mechanism), key), message.as_bytes()).as_ref().to_vec()
}

fn client_key(mechanism: ScramMechanism, salted_password: &[u8]) -> Vec<u8> {
    sign(mechanism, salted_password, "Client Key")
}

fn xor(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter().zip(right).map(|(left, right)| left ^ right).collect()
}

/// The `name=value` pairs of a message, which come in a fixed order.
struct Attributes<'a>(std::str::Split<'a, char>);

impl<'a> Attributes<'a> {
    fn of(message: &'a str) -> Self {
        Self(message.split(','))
    }

    /// The value of the next, if it has this name.
    fn take(&mut self, name: char) -> Option<&'a str> {
        self.0.next()?.strip_prefix(name)?.strip_prefix('=')
    }

    fn take_nonce(&mut self) -> Option<&'a str> {
        self.take('r').filter(|nonce| !nonce.is_empty() && nonce.bytes().all(|byte| byte.is_ascii_graphic()))
    }

    /// All that are left, if they are well formed.
    fn extensions(self) -> Option<Vec<(&'a str, &'a str)>> {
        let is_name = |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic());
        self.0.map(|pair| pair.split_once('=').filter(|(name, value)| is_name(name) && !value.is_empty())).collect()
    }
}
