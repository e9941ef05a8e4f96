//! Whether a peer's certificate is believed.
//!
//! Ordinary chains are left to webpki. Two things that it refuses are common among Kafka's users, and are decided
//! here: a certificate that is itself in the trust store, and one of version 1, or marked as an authority, that a
//! trusted authority signed directly.

use std::sync::Arc;

use ringmill_config::ConfigError;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme};

use super::certificate::{Certificate, Role};
use super::material::{Material, TRUST_STORE};
use super::store::{Store, Wanted};

/// Java's clients refuse a handshake message of over 32 KiB.
const MAX_HINT_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub(super) struct Trust {
    /// The trust store's authorities. Its other certificates stand for themselves, and vouch for nobody else.
    pub(super) roots: Arc<RootCertStore>,
    pub(super) algorithms: WebPkiSupportedAlgorithms,
    /// All of the trust store, each with its subject. The system's authorities are left to webpki, and are not here.
    listed: Vec<(Vec<u8>, CertificateDer<'static>)>,
}

impl Trust {
    pub(super) fn load(material: &Material, provider: &CryptoProvider) -> Result<Self, ConfigError> {
        let (mut roots, mut listed) = (RootCertStore::empty(), Vec::new());
        let settings = &material.settings;
        if let Some(source) = &material.trust {
            let error = |cause: &str, help| settings.error(source.setting, cause, help);
            for (der, number) in Store::open(source, Wanted::Trusted, settings)?.certificates.into_iter().zip(1..) {
                let unusable = || error(&format!("its certificate {number} is malformed"), "remove it from the store");
                let certificate = Certificate::parse(&der).ok_or_else(unusable)?;
                if certificate.is_authority() {
                    roots.add(der.clone()).map_err(|_| unusable())?;
                }
                listed.push((certificate.subject().to_vec(), der.clone()));
            }
            if listed.is_empty() {
                return Err(error("it holds no certificate", "add that of the authority which signed the peers'"));
            }
        } else if roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs).0 == 0 {
            let help = "set it to a file with the certificate of the authority which signed the peers'";
            return Err(settings.error(TRUST_STORE, "it is not set, and the system lists no authorities", help));
        }
        Ok(Self { roots: Arc::new(roots), algorithms: provider.signature_verification_algorithms, listed })
    }

    /// The subjects by which a client picks its certificate. With none, it sends whichever it has.
    pub(super) fn hints(&self) -> Vec<DistinguishedName> {
        let fits = self.listed.iter().map(|(subject, _)| subject.len() + 2).sum::<usize>() <= MAX_HINT_BYTES;
        self.listed.iter().filter(|_| fits).map(|(subject, _)| subject.clone().into()).collect()
    }

    /// Checks all but the host name. `ordinary` is webpki's check of the chain.
    pub(super) fn check(
        &self,
        der: &CertificateDer<'_>,
        role: Role,
        now: UnixTime,
        ordinary: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let certificate = parse(der)?;
        let is_listed = self.listed.iter().any(|(_, listed)| listed == der);
        if !is_listed && !certificate.is_version_1() && !certificate.claims_authority() {
            return ordinary();
        }
        certificate.check_period(now)?;
        if is_listed {
            return Ok(());
        }
        let mut issuers = self.named(certificate.issuer()).filter(|one| one.is_authority() && !one.constrains_names());
        if !issuers.any(|issuer| certificate.is_signed_by(&issuer, self.algorithms.all)) {
            Err(CertificateError::UnknownIssuer.into())
        } else if certificate.has_unknown_critical_extension() {
            Err(CertificateError::UnhandledCriticalExtension.into())
        } else if !certificate.may_act_as(role) {
            Err(CertificateError::InvalidPurpose.into())
        } else {
            Ok(())
        }
    }

    /// Whether a common name in this chain may pass for a host name. Public authorities do not vouch for that, and
    /// webpki holds only alternative names to an authority's constraints.
    pub(super) fn vouches_for_common_name(&self, own: &CertificateDer<'_>, above: &[CertificateDer<'_>]) -> bool {
        let mut chain = above.iter().chain([own]).map(|der| Certificate::parse(der));
        let is_free = |certificate: Certificate<'_>| {
            !certificate.constrains_names() && self.named(certificate.issuer()).all(|one| !one.constrains_names())
        };
        !self.listed.is_empty() && chain.all(|certificate| certificate.is_some_and(is_free))
    }

    pub(super) fn check_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = parse(der)?;
        if !certificate.is_version_1() {
            return crypto::verify_tls12_signature(message, der, signed, &self.algorithms);
        }
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = of_scheme.flat_map(|(_, algorithms)| algorithms.iter());
        if algorithms.any(|&algorithm| certificate.signed(algorithm, message, signed.signature())) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    pub(super) fn check_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = parse(der)?;
        if !certificate.is_version_1() {
            return crypto::verify_tls13_signature(message, der, signed, &self.algorithms);
        }
        let key = certificate.public_key_info().into();
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    pub(super) fn schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }

    fn named<'a>(&'a self, subject: &'a [u8]) -> impl Iterator<Item = Certificate<'a>> {
        self.listed.iter().filter(move |(name, _)| name == subject).filter_map(|(_, der)| Certificate::parse(der))
    }
}

pub(super) fn parse<'a>(der: &'a CertificateDer<'_>) -> Result<Certificate<'a>, CertificateError> {
    Certificate::parse(der).ok_or(CertificateError::BadEncoding)
}
