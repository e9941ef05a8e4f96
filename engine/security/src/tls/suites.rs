//! `ssl.enabled.protocols` and `ssl.cipher.suites`, by Java's names.

use ringmill_config::{ConfigError, SecuritySettings};
use rustls::crypto::{CryptoProvider, ring};
use rustls::version::{TLS12, TLS13};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion};

const PROTOCOLS: &str = "ssl.enabled.protocols";
pub(super) const SUITES: &str = "ssl.cipher.suites";

/// Java knows these too. A list may name them, and they are never spoken.
const OLD_PROTOCOLS: [&str; 4] = ["TLSv1.1", "TLSv1", "SSLv3", "SSLv2Hello"];

/// A provider with the wanted suites, best first, and the versions that they cover.
pub(super) fn select(
    settings: &SecuritySettings,
) -> Result<(CryptoProvider, Vec<&'static SupportedProtocolVersion>), ConfigError> {
    let mut versions = versions(settings)?;
    // Its order is Java's: AES-256-GCM, AES-128-GCM, ChaCha20.
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, but its build needs only a C compiler")]
    let mut provider = ring::default_provider();
    provider.cipher_suites.retain(|suite| versions.contains(&suite.version()));
    let wanted = settings.list(SUITES);
    if !wanted.is_empty() {
        let offered: Vec<_> = provider.cipher_suites.iter().map(java_name).collect();
        let place = |suite: &_| wanted.iter().position(|name| name.eq_ignore_ascii_case(&java_name(suite)));
        provider.cipher_suites.retain(|suite| place(suite).is_some());
        provider.cipher_suites.sort_by_key(place);
        if provider.cipher_suites.is_empty() {
            let help = format!("remove the setting, or name some of {}", offered.join(", "));
            return Err(settings.error(SUITES, "Ringmill has none of these for the enabled versions of TLS", help));
        }
    }
    versions.retain(|&version| provider.cipher_suites.iter().any(|suite| suite.version() == version));
    Ok((provider, versions))
}

fn versions(settings: &SecuritySettings) -> Result<Vec<&'static SupportedProtocolVersion>, ConfigError> {
    const HELP: &str = "write TLSv1.2, TLSv1.3 or both";
    let names = settings.list(PROTOCOLS);
    let current = [("TLSv1.3", &TLS13), ("TLSv1.2", &TLS12)];
    let known = || current.iter().map(|(name, _)| name).chain(&OLD_PROTOCOLS);
    if !names.iter().all(|name| known().any(|known| known.eq_ignore_ascii_case(name))) {
        return Err(settings.error(PROTOCOLS, "not all of these are versions of TLS", HELP));
    }
    let is_wanted = |known: &str| names.is_empty() || names.iter().any(|name| known.eq_ignore_ascii_case(name));
    let versions: Vec<_> = current.iter().filter(|(name, _)| is_wanted(name)).map(|&(_, version)| version).collect();
    if versions.is_empty() {
        return Err(settings.error(PROTOCOLS, "Ringmill speaks nothing older than TLS 1.2", HELP));
    }
    Ok(versions)
}

fn java_name(suite: &SupportedCipherSuite) -> String {
    suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
}
