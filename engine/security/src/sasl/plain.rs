//! PLAIN (RFC 4616), with the users of a JAAS line.

use std::collections::BTreeMap;

use ring::hmac;
use ringmill_config::{ConfigError, SecuritySettings};
use subtle::ConstantTimeEq;

use super::{Jaas, Mechanism, Progress, Refusal, jaas, quoted, random_bytes};

/// Names and passwords are kept as keyed hashes. So the time of a check shows neither who exists nor how long a
/// password is, nor how much of it was right.
pub(super) struct Users {
    key: hmac::Key,
    passwords: BTreeMap<Vec<u8>, hmac::Tag>,
    /// What an unknown user's password is compared with.
    decoy: hmac::Tag,
}

impl Users {
    pub(super) fn new(settings: &SecuritySettings, warnings: &mut Vec<String>) -> Result<Self, ConfigError> {
        let module = Mechanism::Plain.login_module();
        let line = Jaas::of(settings)?
            .ok_or_else(|| Mechanism::Plain.lacks_jaas_line(settings, "its users", "user_NAME=\"PASSWORD\""))?;
        if line.module() != module {
            let help = format!("begin the line with {module}, and list each user as user_NAME=\"PASSWORD\"");
            return Err(settings.error(jaas::KEY, "PLAIN's JAAS line is for another login module", help));
        }
        let key = hmac::Key::new(hmac::HMAC_SHA256, &random_bytes());
        let hash = |text: &str| hmac::sign(&key, text.as_bytes());
        let passwords: BTreeMap<_, _> = line
            .options_under("user_")
            .map(|(user, password)| (hash(user).as_ref().to_vec(), hash(password)))
            .collect();
        if passwords.is_empty() {
            warnings.push("nobody can log in by PLAIN: its JAAS line has no user_NAME=\"PASSWORD\"".to_owned());
        }
        Ok(Self { decoy: hmac::sign(&key, &random_bytes()), key, passwords })
    }

    pub(super) fn check(&self, token: &[u8]) -> Result<Progress, Refusal> {
        let fields: Vec<_> = token.splitn(4, |&byte| byte == 0).collect();
        let [acts_as, user, password] = fields[..] else {
            let cause = format!("Invalid SASL/PLAIN response: expected 3 tokens, got {}", fields.len());
            return Err(Refusal { told: cause.clone(), logged: cause });
        };
        if user.is_empty() {
            return Err(Refusal::open("username not specified"));
        }
        if password.is_empty() {
            return Err(Refusal::open("password not specified"));
        }
        let known = self.passwords.get(hmac::sign(&self.key, user).as_ref());
        let is_right = known.unwrap_or(&self.decoy).as_ref().ct_eq(hmac::sign(&self.key, password).as_ref());
        let name = String::from_utf8_lossy(user);
        if !bool::from(is_right) || known.is_none() {
            let cause = if known.is_some() { "wrong password for the user" } else { "there is no user" };
            let logged = format!("{cause} {}", quoted(&name));
            return Err(Refusal { logged, ..Refusal::open("Invalid username or password") });
        }
        if !acts_as.is_empty() && acts_as != user {
            return Err(Refusal::acting_as_another());
        }
        Ok(Progress::Proven { reply: Vec::new(), user: name.into_owned(), expiry_unix_ms: None })
    }
}

/// The client's one message.
pub(super) fn message(user: &str, password: &str) -> Vec<u8> {
    format!("\0{user}\0{password}").into_bytes()
}
