//! What a certificate says of itself. Whether to believe it is decided in `trust`.

use rustls::CertificateError;
use rustls::pki_types::{SignatureVerificationAlgorithm, UnixTime};
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509Certificate, X509Version};

use super::der;

/// The end of a connection that a certificate is shown by.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Server,
    Client,
}

pub(super) struct Certificate<'a>(X509Certificate<'a>);

impl<'a> Certificate<'a> {
    pub(super) fn parse(der: &'a [u8]) -> Option<Self> {
        X509Certificate::from_der(der).ok().filter(|(rest, _)| rest.is_empty()).map(|(_, parsed)| Self(parsed))
    }

    /// As DER.
    pub(super) fn subject(&self) -> &[u8] {
        self.0.subject().as_raw()
    }

    /// As DER.
    pub(super) fn issuer(&self) -> &[u8] {
        self.0.issuer().as_raw()
    }

    /// The key with its algorithm, as DER.
    pub(super) fn public_key_info(&self) -> &[u8] {
        self.0.public_key().raw
    }

    /// The key alone.
    pub(super) fn public_key(&self) -> &[u8] {
        &self.0.public_key().subject_public_key.data
    }

    /// Whether it has the first format, with no extensions, as `openssl x509 -req` used to write it.
    pub(super) fn is_version_1(&self) -> bool {
        self.0.version() == X509Version::V1
    }

    /// Whether its key may vouch for others. A root of version 1 has no way to say so.
    pub(super) fn is_authority(&self) -> bool {
        let may_sign = self.0.key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()));
        if self.is_version_1() { self.subject() == self.issuer() } else { self.0.is_ca() && may_sign }
    }

    pub(super) fn claims_authority(&self) -> bool {
        self.0.is_ca()
    }

    /// Whether it limits the names of those that it vouches for.
    pub(super) fn constrains_names(&self) -> bool {
        !matches!(self.0.name_constraints(), Ok(None))
    }

    pub(super) fn has_unknown_critical_extension(&self) -> bool {
        use ParsedExtension::{BasicConstraints, ExtendedKeyUsage, KeyUsage, SubjectAlternativeName};
        self.0.extensions().iter().filter(|extension| extension.critical).any(|extension| {
            !matches!(
                extension.parsed_extension(),
                BasicConstraints(_) | ExtendedKeyUsage(_) | KeyUsage(_) | SubjectAlternativeName(_)
            )
        })
    }

    /// Whether it has no extended key usage that leaves this role out.
    pub(super) fn may_act_as(&self, role: Role) -> bool {
        self.0.extended_key_usage().is_ok_and(|usage| {
            usage.is_none_or(|usage| match role {
                Role::Server => usage.value.server_auth,
                Role::Client => usage.value.client_auth,
            })
        })
    }

    /// Whether a host name or an address is among its alternative names.
    pub(super) fn names_a_host(&self) -> bool {
        let names = self.0.subject_alternative_name().ok().flatten();
        let is_host = |name: &GeneralName<'_>| matches!(name, GeneralName::DNSName(_) | GeneralName::IPAddress(_));
        names.is_some_and(|names| names.value.general_names.iter().any(is_host))
    }

    /// Whether its most specific common name is `host`. As in Java, that counts only with no DNS name beside it.
    pub(super) fn has_common_name(&self, host: &str) -> bool {
        let is_dns = |name: &GeneralName<'_>| matches!(name, GeneralName::DNSName(_) | GeneralName::Invalid(..));
        let names = self.0.subject_alternative_name();
        if !names.is_ok_and(|names| names.is_none_or(|names| !names.value.general_names.iter().any(is_dns))) {
            return false;
        }
        let Some(Ok(name)) = self.0.subject().iter_common_name().last().map(|name| name.as_str()) else { return false };
        let host = host.trim_end_matches('.');
        match name.strip_prefix("*.").filter(|domain| domain.contains('.')) {
            Some(domain) => host.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain)),
            None => host.eq_ignore_ascii_case(name),
        }
    }

    pub(super) fn check_period(&self, now: UnixTime) -> Result<(), CertificateError> {
        let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
        let validity = self.0.validity();
        if now < validity.not_before.timestamp() {
            Err(CertificateError::NotValidYet)
        } else if now > validity.not_after.timestamp() {
            Err(CertificateError::Expired)
        } else {
            Ok(())
        }
    }

    pub(super) fn has_key_for(&self, algorithm: &dyn SignatureVerificationAlgorithm) -> bool {
        let parts = der::children(self.public_key_info()).unwrap_or_default();
        parts.first().is_some_and(|kind| kind.content == algorithm.public_key_alg_id().as_ref())
    }

    /// Whether its key made `signature`, by this algorithm.
    pub(super) fn signed(
        &self,
        algorithm: &dyn SignatureVerificationAlgorithm,
        message: &[u8],
        signature: &[u8],
    ) -> bool {
        self.has_key_for(algorithm) && algorithm.verify_signature(self.public_key(), message, signature).is_ok()
    }

    pub(super) fn is_signed_by(&self, issuer: &Certificate<'_>, known: &[&dyn SignatureVerificationAlgorithm]) -> bool {
        let Some(&[signed, named, _]) = der::children(self.0.as_raw()).as_deref() else { return false };
        let mut algorithms = known.iter().filter(|algorithm| algorithm.signature_alg_id().as_ref() == named.content);
        self.0.signature == self.0.signature_algorithm
            && algorithms.any(|&algorithm| issuer.signed(algorithm, signed.whole, &self.0.signature_value.data))
    }
}
