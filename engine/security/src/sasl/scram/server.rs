//! SCRAM's server.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use ringmill_config::{ConfigError, SecuritySettings};
use ringmill_wire::{ScramCredential, ScramMechanism};
use subtle::ConstantTimeEq;

use super::{Attributes, DEFAULT_ITERATIONS, Password, bootstrap, hash, key_len, sign, spell, xor};
use crate::sasl::{Accounts, Mechanism, Progress, Refusal, gs2, quoted, random_bytes};

/// The first message is kept until the last has come, for a client that is still a stranger.
const MAX_MESSAGE_BYTES: usize = 4096;

/// Where one listener finds the credentials of one hash.
pub(in crate::sasl) struct Directory {
    hash: ScramMechanism,
    /// The users of the settings, who count only until the cluster has a credential of their name.
    fallback: BTreeMap<String, ScramCredential>,
    /// What the salts of users who do not exist are derived from.
    decoy_key: [u8; 32],
}

/// Where a credential comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Cluster,
    Settings,
    /// It is made up: the user has none at all.
    NoUser,
    /// It is made up: the user's is for the other hash.
    OtherHash,
}

impl Directory {
    pub(in crate::sasl) fn new(
        hash: ScramMechanism,
        settings: &SecuritySettings,
        own: Option<&Password>,
    ) -> Result<Self, ConfigError> {
        Ok(Self { hash, fallback: bootstrap::credentials(hash, settings, own)?, decoy_key: random_bytes() })
    }

    /// Answers the first message. A user who does not exist gets the same sort of answer, and fails at the proof.
    pub(in crate::sasl) fn challenge(
        &self,
        token: &[u8],
        server_nonce: &str,
        accounts: Accounts,
    ) -> Result<(Challenged, String), Refusal> {
        let refuse = |cause: &str| Refusal::discreet(Mechanism::Scram(self.hash), cause);
        let (header, bare) = text_of(token).and_then(gs2::Header::split).map_err(refuse)?;
        let mut attributes = Attributes::of(bare);
        let (user, client_nonce) = (attributes.take('n').and_then(gs2::unescape), attributes.take_nonce());
        let (Some(user), Some(client_nonce), Some(extensions)) = (user, client_nonce, attributes.extensions()) else {
            return Err(refuse("the first message is not SCRAM's"));
        };
        if extensions.iter().any(|&(name, value)| name == "tokenauth" && value.eq_ignore_ascii_case("true")) {
            return Err(refuse("the client shows a delegation token, and there are none"));
        }
        if header.acts_as_other_than(&user) {
            return Err(Refusal::acting_as_another());
        }
        let (credential, origin) = self.find(&user, accounts);
        let nonce = [client_nonce, server_nonce].concat();
        let challenge = format!("r={nonce},s={},i={}", BASE64_STANDARD.encode(&credential.salt), credential.iterations);
        let (header, transcript) = (header.text.to_owned(), format!("{bare},{challenge}"));
        Ok((Challenged { hash: self.hash, user, credential, origin, header, nonce, transcript }, challenge))
    }

    /// It does the same work whoever is asked for.
    fn find(&self, user: &str, accounts: Accounts) -> (ScramCredential, Origin) {
        let decoy = ScramCredential {
            salt: spell(&sign(self.hash, &self.decoy_key, user)).into_bytes(),
            stored_key: vec![0; key_len(self.hash)],
            server_key: vec![0; key_len(self.hash)],
            iterations: DEFAULT_ITERATIONS,
        };
        match (Stored::find(user, self.hash, accounts), self.fallback.get(user)) {
            (Stored::Credential(credential), _) => (credential, Origin::Cluster),
            (Stored::OtherHash, _) => (decoy, Origin::OtherHash),
            (Stored::Nothing, Some(credential)) => (credential.clone(), Origin::Settings),
            (Stored::Nothing, None) => (decoy, Origin::NoUser),
        }
    }
}

/// What the cluster has for a user.
enum Stored {
    Credential(ScramCredential),
    OtherHash,
    Nothing,
}

impl Stored {
    fn find(user: &str, hash: ScramMechanism, accounts: Accounts) -> Self {
        let is_known = ScramMechanism::ALL.into_iter().any(|other| other != hash && accounts(user, other).is_some());
        accounts(user, hash).map_or(if is_known { Self::OtherHash } else { Self::Nothing }, Self::Credential)
    }
}

/// A login that waits for the client's proof.
pub(in crate::sasl) struct Challenged {
    hash: ScramMechanism,
    user: String,
    credential: ScramCredential,
    origin: Origin,
    header: String,
    nonce: String,
    /// Both first messages, as they are signed.
    transcript: String,
}

impl Challenged {
    pub(in crate::sasl) fn check(self, token: &[u8], accounts: Accounts) -> Result<Progress, Refusal> {
        let refuse = |cause: &str| Refusal::discreet(Mechanism::Scram(self.hash), cause);
        let (signed, proof) = self.read_final(token).map_err(refuse)?;
        let transcript = format!("{},{signed}", self.transcript);
        let client_key = xor(&proof, &sign(self.hash, &self.credential.stored_key, &transcript));
        let is_proven = bool::from(hash(self.hash, &client_key).ct_eq(&self.credential.stored_key));
        let cause = match self.origin {
            Origin::NoUser => "there is no user",
            Origin::OtherHash => "only the other SCRAM mechanism has a password for the user",
            Origin::Cluster | Origin::Settings if !is_proven => "wrong password for the user",
            // Or a login that was begun in time would outlive the change of a leaked password.
            _ if !self.is_current(accounts) => "the password changed during the login of the user",
            Origin::Cluster | Origin::Settings => {
                let signature = sign(self.hash, &self.credential.server_key, &transcript);
                let reply = format!("v={}", BASE64_STANDARD.encode(signature)).into_bytes();
                return Ok(Progress::Proven { reply, user: self.user.clone(), expiry_unix_ms: None });
            }
        };
        Err(refuse(&format!("{cause} {}", quoted(&self.user))))
    }

    fn is_current(&self, accounts: Accounts) -> bool {
        match Stored::find(&self.user, self.hash, accounts) {
            Stored::Credential(credential) => credential == self.credential,
            Stored::OtherHash => false,
            Stored::Nothing => self.origin == Origin::Settings,
        }
    }

    /// The part of the final message that is signed, and the proof.
    fn read_final<'a>(&self, token: &'a [u8]) -> Result<(&'a str, Vec<u8>), &'static str> {
        const MALFORMED: &str = "the final message is not SCRAM's";
        let (signed, proof) = text_of(token)?.rsplit_once(",p=").ok_or(MALFORMED)?;
        let proof = BASE64_STANDARD.decode(proof).ok().filter(|proof| proof.len() == key_len(self.hash));
        let mut attributes = Attributes::of(signed);
        let header = attributes.take('c').and_then(|header| BASE64_STANDARD.decode(header).ok()).ok_or(MALFORMED)?;
        let nonce = attributes.take_nonce().ok_or(MALFORMED)?;
        attributes.extensions().ok_or(MALFORMED)?;
        // Kafka never looks at the repeated header, so a client may get away with leaving its own name out of it.
        let is_shortened = self.header.starts_with('n') && header == gs2::USUAL_HEADER.as_bytes();
        if header != self.header.as_bytes() && !is_shortened {
            return Err("the final message repeats another header than the first had");
        }
        if nonce != self.nonce {
            return Err(if nonce.ends_with(&self.nonce) {
                "the client sends its nonce twice, as librdkafka did before 2.6.1: upgrade it"
            } else {
                "the final message has another nonce than the server gave"
            });
        }
        Ok((signed, proof.ok_or(MALFORMED)?))
    }
}

fn text_of(token: &[u8]) -> Result<&str, &'static str> {
    if token.len() > MAX_MESSAGE_BYTES {
        return Err("a SCRAM message is longer than 4096 bytes");
    }
    str::from_utf8(token).map_err(|_| "a SCRAM message is not UTF-8")
}
