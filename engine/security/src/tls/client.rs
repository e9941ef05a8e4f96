//! The dialling end: a client, or a node that reaches for another.

use std::fmt;
use std::sync::Arc;

use ringmill_config::{ConfigError, SecuritySettings};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::SingleCertAndKey;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

use super::certificate::Role;
use super::identity;
use super::material::Material;
use super::suites::{self, SUITES};
use super::trust::{self, Trust};

const IDENTIFICATION: &str = "ssl.endpoint.identification.algorithm";

/// What a client needs for its handshakes.
#[derive(Clone)]
pub struct ClientTls {
    config: Arc<ClientConfig>,
}

impl ClientTls {
    /// Opens the stores. With no key store, the client shows no certificate.
    pub fn new(material: &Material) -> Result<Self, ConfigError> {
        let settings = &material.settings;
        let (provider, versions) = suites::select(settings)?;
        let identity = identity::load(material, &provider)?;
        let check = ServerCheck { trust: Trust::load(material, &provider)?, compares_host: compares_host(settings)? };
        let builder = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_protocol_versions(&versions)
            .map_err(|error| settings.error(SUITES, error, "remove the setting"))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(check));
        let mut config = match identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
            None => builder.with_no_client_auth(),
        };
        config.resumption = Resumption::disabled();
        Ok(Self { config: Arc::new(config) })
    }

    /// For a new connection.
    pub fn config(&self) -> Arc<ClientConfig> {
        self.config.clone()
    }
}

impl fmt::Debug for ClientTls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientTls").finish_non_exhaustive()
    }
}

fn compares_host(settings: &SecuritySettings) -> Result<bool, ConfigError> {
    match &*settings.get(IDENTIFICATION).unwrap_or_default().to_ascii_lowercase() {
        "https" | "ldaps" => Ok(true),
        // The second is librdkafka's word.
        "" | "none" => Ok(false),
        _ => Err(settings.error(IDENTIFICATION, "this is no known algorithm", "write https, or nothing for no check")),
    }
}

#[derive(Debug)]
struct ServerCheck {
    trust: Trust,
    compares_host: bool,
}

impl ServerCheck {
    fn check_host(
        &self,
        own: &CertificateDer<'_>,
        above: &[CertificateDer<'_>],
        host: &ServerName<'_>,
    ) -> Result<(), Error> {
        let certificate = trust::parse(own)?;
        if matches!(host, ServerName::DnsName(name) if certificate.has_common_name(name.as_ref()))
            && self.trust.vouches_for_common_name(own, above)
        {
            Ok(())
        } else if certificate.is_version_1() {
            Err(CertificateError::NotValidForName.into())
        } else {
            verify_server_name(&ParsedCertificate::try_from(own)?, host)
        }
    }
}

impl ServerCertVerifier for ServerCheck {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        above: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _stapled_status: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let trust = &self.trust;
        trust.check(own, Role::Server, now, || {
            let parsed = ParsedCertificate::try_from(own)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, &trust.roots, above, now, trust.algorithms.all)
        })?;
        if self.compares_host {
            self.check_host(own, above, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.trust.check_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.trust.check_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.trust.schemes()
    }
}
