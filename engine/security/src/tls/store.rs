//! The keys and certificates in a store, whatever its format. The content tells which that is: `ssl.keystore.type`
//! defaults to JKS, and Java reads PKCS#12 under that name too.

use std::path::Path;

use ringmill_config::{ConfigError, SecuritySettings, decode_text, is_blank};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::certificate::Certificate;
use super::material::Source;
use super::pem::{self, PemError};
use super::pkcs12::{self, Shut};

const KEY_PASSWORD: &str = "ssl.key.password";
const KEY_STORE_PASSWORD: &str = "ssl.keystore.password";
const TRUST_STORE_PASSWORD: &str = "ssl.truststore.password";
const COPY_AGAIN: &str = "copy it again from where it was made";

/// What a store is opened for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    /// Private keys, and the certificates of their chains.
    Identity,
    /// The certificates that it vouches for.
    Trusted,
}

#[derive(Default)]
pub(super) struct Store {
    pub(super) keys: Vec<PrivateKeyDer<'static>>,
    /// Each is known to parse.
    pub(super) certificates: Vec<CertificateDer<'static>>,
}

impl Store {
    pub(super) fn open(source: &Source, wanted: Wanted, settings: &SecuritySettings) -> Result<Self, ConfigError> {
        let opening = Opening { source, wanted, settings };
        let store = match &source.bytes[..] {
            [0xfe, 0xed, 0xfe, 0xed, ..] => return Err(opening.javas_own("JKS")),
            [0xce, 0xce, 0xce, 0xce, ..] => return Err(opening.javas_own("JCEKS")),
            bytes @ [0x30, 0x80..=0x84, ..] if Certificate::parse(bytes).is_some() => {
                Self { keys: Vec::new(), certificates: vec![bytes.to_vec().into()] }
            }
            [0x30, 0x80..=0x84, ..] | [0x30, _, 0x02, 0x01, 0x03, ..] => opening.pkcs12()?,
            _ => opening.pem()?,
        };
        match store.certificates.iter().position(|der| Certificate::parse(der).is_none()) {
            Some(index) => Err(opening.error(&format!("its certificate {} is damaged", index + 1), COPY_AGAIN)),
            None => Ok(store),
        }
    }
}

struct Opening<'a> {
    source: &'a Source,
    wanted: Wanted,
    settings: &'a SecuritySettings,
}

impl Opening<'_> {
    fn pem(&self) -> Result<Store, ConfigError> {
        let text = decode_text(&self.source.bytes);
        if text.as_ref().is_some_and(|text| text.chars().all(is_blank)) {
            return Err(self.error("the file is empty", COPY_AGAIN));
        }
        let blocks = pem::blocks(&text.unwrap_or_default()).map_err(|error| match error {
            PemError::Unfinished(number) => self.error(
                &format!("PEM block {number} has no END line"),
                if self.source.path.is_some() { COPY_AGAIN } else { "end each of its lines but the last with `\\`" },
            ),
            PemError::NotBase64(number) => self.error(&format!("PEM block {number} is not base64"), COPY_AGAIN),
            PemError::OldEncryption => self.old_cipher(),
        })?;
        if blocks.is_empty() {
            return Err(match self.source.path {
                Some(_) => self.error("the file is neither PEM nor PKCS#12", "check the path"),
                None => self.error("this is not PEM text", "write all from -----BEGIN to the END line, or name a file"),
            });
        }
        let mut store = Store::default();
        for block in blocks {
            match &*block.label {
                "CERTIFICATE" | "X509 CERTIFICATE" => store.certificates.push(block.der.into()),
                // A key store has one key, and each further one would cost another decryption.
                _ if self.wanted == Wanted::Trusted || !store.keys.is_empty() => {}
                "PRIVATE KEY" => store.keys.push(PrivateKeyDer::Pkcs8(block.der.into())),
                "RSA PRIVATE KEY" => store.keys.push(PrivateKeyDer::Pkcs1(block.der.into())),
                "EC PRIVATE KEY" => store.keys.push(PrivateKeyDer::Sec1(block.der.into())),
                "ENCRYPTED PRIVATE KEY" => store.keys.push(PrivateKeyDer::Pkcs8(self.decrypt(&block.der)?.into())),
                _ => {}
            }
        }
        Ok(store)
    }

    fn decrypt(&self, key: &[u8]) -> Result<Vec<u8>, ConfigError> {
        let (setting, password) = self.password(&[KEY_PASSWORD, KEY_STORE_PASSWORD]);
        pkcs12::decrypt_key(key, password.unwrap_or_default()).map_err(|shut| match shut {
            Shut::Password => self.wrong_password(setting, "the private key"),
            Shut::Cipher => self.old_cipher(),
            Shut::Damaged => self.error("the private key is damaged", COPY_AGAIN),
        })
    }

    fn pkcs12(&self) -> Result<Store, ConfigError> {
        let (setting, password) = match self.wanted {
            Wanted::Identity => self.password(&[KEY_STORE_PASSWORD, KEY_PASSWORD]),
            Wanted::Trusted => self.password(&[TRUST_STORE_PASSWORD]),
        };
        let archive = pkcs12::open(&self.source.bytes, password).map_err(|shut| match shut {
            Shut::Password => self.wrong_password(setting, "the store"),
            Shut::Cipher => self.error("the store's encryption is of an unknown kind", &self.conversion()),
            Shut::Damaged => self.error(
                "the file is not a whole PKCS#12 store under one password",
                &format!("{COPY_AGAIN}, or {}", self.conversion()),
            ),
        })?;
        // As in Java, the authorities in a key's chain are not trusted for being there. OpenSSL marks nothing as
        // trusted, so in a store with no key everything counts.
        let takes_all = self.wanted == Wanted::Identity || archive.keys.is_empty();
        let bags = archive.certs.iter().filter(|bag| takes_all || bag.trusted || bag.local_key_id.is_some());
        Ok(Store {
            keys: archive.keys.iter().map(|bag| PrivateKeyDer::Pkcs8(bag.key.as_der().to_vec().into())).collect(),
            certificates: bags.map(|bag| bag.cert.as_der().to_vec().into()).collect(),
        })
    }

    /// The first of `keys` that is set, with its value; or else the first.
    fn password(&self, keys: &[&'static str]) -> (&'static str, Option<&str>) {
        let mut values = keys.iter().map(|&key| (key, self.settings.get(key).filter(|value| !value.is_empty())));
        values.find(|(_, value)| value.is_some()).unwrap_or((keys[0], None))
    }

    fn wrong_password(&self, setting: &str, what: &str) -> ConfigError {
        if self.settings.get(setting).is_none_or(str::is_empty) {
            return self.error(&format!("{what} is encrypted, and no password is given"), &format!("set {setting}"));
        }
        let help = "correct the password; quotes count as part of it, and a backslash is written `\\\\`";
        self.error(&format!("{setting} does not open {what}"), help)
    }

    fn old_cipher(&self) -> ConfigError {
        let path = quoted(self.source.path.as_deref().unwrap_or("key.pem"));
        let help = format!("convert it with `openssl pkcs8 -topk8 -v2 aes256 -in {path} -out new-key.pem`");
        self.error("the private key's encryption is of an old or unknown kind", &help)
    }

    fn javas_own(&self, format: &str) -> ConfigError {
        self.error(&format!("this is a {format} store, and Ringmill reads PKCS#12 and PEM"), &self.conversion())
    }

    fn conversion(&self) -> String {
        let old = self.source.path.as_deref().unwrap_or_default();
        let mut new = Path::new(old).with_extension("p12");
        if new == Path::new(old) {
            new.set_extension("new.p12");
        }
        format!(
            "convert it with `keytool -importkeystore -srckeystore {} -destkeystore {} -deststoretype PKCS12`, and name \
             the new file here",
            quoted(old),
            quoted(&new.to_string_lossy()),
        )
    }

    fn error(&self, cause: &str, help: &str) -> ConfigError {
        self.settings.error(self.source.setting, cause, help)
    }
}

/// A path as one word of a shell command.
fn quoted(path: &str) -> String {
    if path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        return path.to_owned();
    }
    format!("'{}'", path.replace(char::is_control, "?").replace('\'', r"'\''"))
}
