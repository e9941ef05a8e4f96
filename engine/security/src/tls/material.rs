//! Which stores the settings name, and their bytes.

use std::fmt;
use std::path::Path;

use ringmill_config::{ConfigError, SecuritySettings};

use crate::ReadFile;

pub(super) const KEY_STORE: &str = "ssl.keystore.location";
const INLINE_KEY: &str = "ssl.keystore.key";
pub(super) const INLINE_CHAIN: &str = "ssl.keystore.certificate.chain";
pub(super) const TRUST_STORE: &str = "ssl.truststore.location";
const INLINE_TRUST: &str = "ssl.truststore.certificates";
// librdkafka's names, which only a client's file can hold.
const KEY_FILE: &str = "ssl.key.location";
const CHAIN_FILE: &str = "ssl.certificate.location";
const AUTHORITY_FILE: &str = "ssl.ca.location";

const MAX_STORE_BYTES: usize = 4 << 20;

/// The TLS settings of a listener or a client, with the content of the files that they name.
#[derive(Clone, PartialEq)]
pub struct Material {
    pub(super) settings: SecuritySettings,
    /// What holds the private key, and its certificates too unless `chain` does.
    pub(super) key: Option<Source>,
    pub(super) chain: Option<Source>,
    /// `None` means the system's authorities.
    pub(super) trust: Option<Source>,
}

/// A file's content, or a setting's own text.
#[derive(Clone, PartialEq)]
pub(super) struct Source {
    /// The key that names or holds it.
    pub(super) setting: &'static str,
    /// `None` for a setting's own text.
    pub(super) path: Option<String>,
    pub(super) bytes: Vec<u8>,
}

impl Material {
    /// Reads the files, and does not look into them yet.
    pub fn read(settings: &SecuritySettings, read_file: ReadFile<'_>) -> Result<Self, ConfigError> {
        let one_of = |keys| Source::read(settings, keys, read_file);
        let key = one_of(&[KEY_STORE, INLINE_KEY, KEY_FILE])?;
        let chain = one_of(&[INLINE_CHAIN, CHAIN_FILE])?;
        if let Some(chain) = chain.as_ref().filter(|_| key.is_none()) {
            let wanted = if chain.path.is_some() { KEY_FILE } else { INLINE_KEY };
            return Err(settings.error(
                chain.setting,
                "these certificates have no private key",
                format!("set {wanted}"),
            ));
        }
        let trust = one_of(&[TRUST_STORE, INLINE_TRUST, AUTHORITY_FILE])?;
        Ok(Self { settings: settings.clone(), key, chain, trust })
    }

    /// Whether it names whom to trust. If not, that is the system's authorities.
    pub fn has_trust_store(&self) -> bool {
        self.trust.is_some()
    }
}

/// The stores hold private keys, so they are left out.
impl fmt::Debug for Material {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Material").field("settings", &self.settings).finish_non_exhaustive()
    }
}

impl Source {
    /// Whichever of `keys` is set. An empty value counts as none, so that a listener can undo the broker's.
    fn read(
        settings: &SecuritySettings,
        keys: &[&'static str],
        read_file: ReadFile<'_>,
    ) -> Result<Option<Self>, ConfigError> {
        let set = keys.iter().filter_map(|&key| Some((key, settings.get(key)?)));
        // `probe` is librdkafka's word for the system's authorities.
        let mut set = set.filter(|&(key, value)| !value.is_empty() && (key, value) != (AUTHORITY_FILE, "probe"));
        let Some((setting, value)) = set.next() else { return Ok(None) };
        if let Some((other, _)) = set.next() {
            let help = "keep one of the two; an empty value with a listener's prefix undoes the broker's";
            return Err(settings.error(setting, format_args!("{other} is set too"), help));
        }
        if !setting.ends_with(".location") {
            return Ok(Some(Self { setting, path: None, bytes: value.into() }));
        }
        let bytes = read_file(Path::new(value)).map_err(|error| {
            let help = "name a file that this user may read; a relative path starts at the working directory";
            settings.error(setting, format_args!("cannot read the file: {error}"), help)
        })?;
        if bytes.len() > MAX_STORE_BYTES {
            let cause = format_args!("the file is larger than {} MiB", MAX_STORE_BYTES >> 20);
            return Err(settings.error(setting, cause, "check that the path names a PEM or PKCS#12 file"));
        }
        Ok(Some(Self { setting, path: Some(value.to_owned()), bytes }))
    }
}
