//! One end's own private key, paired with its certificate and the chain above that.

use std::sync::Arc;

use ringmill_config::ConfigError;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SigningKey};

use super::certificate::Certificate;
use super::der::{self, BIT_STRING, EXPLICIT_1, INTEGER, OCTET_STRING, SEQUENCE, encode};
use super::material::{INLINE_CHAIN, Material};
use super::store::{Store, Wanted};

const MAX_KEYS: usize = 16;
const MAX_CHAIN: usize = 16;

/// The first key of the key store that has a certificate. `None` if there is no key store.
pub(super) fn load(material: &Material, provider: &CryptoProvider) -> Result<Option<CertifiedKey>, ConfigError> {
    let Some(source) = &material.key else { return Ok(None) };
    let settings = &material.settings;
    let error = |cause: &str, help: &str| settings.error(source.setting, cause, help);
    let Store { keys, mut certificates } = Store::open(source, Wanted::Identity, settings)?;
    if let Some(chain) = &material.chain {
        certificates = Store::open(chain, Wanted::Identity, settings)?.certificates;
    }
    let Some(first_key) = keys.first() else {
        return Err(error("it holds no private key", "name the store with the key; this may be a trust store"));
    };
    let parsed: Vec<_> = certificates.iter().filter_map(|der| Some((der, Certificate::parse(der)?))).collect();
    let Some((_, first_certificate)) = parsed.first() else {
        let help = format!("put the certificate chain after the key, or into {INLINE_CHAIN}");
        return Err(error("the private key has no certificate", &help));
    };

    for key in keys.iter().take(MAX_KEYS) {
        if let Some((index, key)) = pair(key, &parsed, provider) {
            return Ok(Some(CertifiedKey::new(chain_from(index, &parsed), key)));
        }
    }
    let known = provider.signature_verification_algorithms.all;
    let is_known_curve =
        elliptic_secret(first_key).is_some() && known.iter().any(|&one| first_certificate.has_key_for(one));
    Err(if is_known_curve || provider.key_provider.load_private_key(first_key.clone_key()).is_ok() {
        error("the private key does not match the certificate", "use the certificate that was issued for this key")
    } else {
        error(
            "the private key is damaged, or of a kind that Ringmill cannot use",
            "use RSA with 2048 to 4096 bits, ECDSA with P-256 or P-384, or Ed25519",
        )
    })
}

type Parsed<'a> = (&'a CertificateDer<'static>, Certificate<'a>);

/// The place of the key's certificate, and the key made ready to sign.
fn pair(
    key: &PrivateKeyDer<'static>,
    certificates: &[Parsed<'_>],
    provider: &CryptoProvider,
) -> Option<(usize, Arc<dyn SigningKey>)> {
    let load = |key| provider.key_provider.load_private_key(key).ok();
    let whole = load(key.clone_key());
    certificates.iter().enumerate().find_map(|(index, (_, certificate))| {
        // Java leaves the public half out of an elliptic key, and ring needs it. Ring checks that the two agree.
        let key = whole.clone().or_else(|| load(elliptic_key(elliptic_secret(key)?, certificate.public_key())))?;
        let matches = key.public_key()?.as_ref() == certificate.public_key_info();
        matches.then_some((index, key))
    })
}

fn elliptic_secret<'a>(key: &'a PrivateKeyDer<'_>) -> Option<&'a [u8]> {
    let sec1 = match key {
        PrivateKeyDer::Pkcs8(_) => der::children(key.secret_der())?.get(2)?.content,
        _ => key.secret_der(),
    };
    der::children(sec1)?.get(1).filter(|secret| secret.tag == OCTET_STRING).map(|secret| secret.content)
}

fn elliptic_key(secret: &[u8], public: &[u8]) -> PrivateKeyDer<'static> {
    let public = encode(EXPLICIT_1, &[&encode(BIT_STRING, &[&[0], public])]);
    PrivateKeyDer::Sec1(
        encode(SEQUENCE, &[&encode(INTEGER, &[&[1]]), &encode(OCTET_STRING, &[secret]), &public]).into(),
    )
}

/// The certificate at `first`, and then those that vouch for it, nearest first. A store keeps them in any order.
fn chain_from(first: usize, certificates: &[Parsed<'_>]) -> Vec<CertificateDer<'static>> {
    let mut chain = vec![&certificates[first]];
    let mut next = 0;
    while let Some((_, child)) = chain.get(next).copied() {
        for parent in certificates.iter().filter(|(_, parent)| parent.subject() == child.issuer()) {
            if chain.len() < MAX_CHAIN && chain.iter().all(|(der, _)| *der != parent.0) {
                chain.push(parent);
            }
        }
        next += 1;
    }
    chain.into_iter().map(|&(der, _)| der.clone()).collect()
}
