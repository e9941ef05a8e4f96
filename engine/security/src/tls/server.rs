//! The accepting end.

use std::sync::Arc;

use ringmill_config::ConfigError;
use ringmill_wire::{Principal, SecurityProtocol};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::SingleCertAndKey;
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme};

use super::certificate::{Certificate, Role};
use super::identity;
use super::material::{KEY_STORE, Material};
use super::rules::Rules;
use super::subject::{Subject, SubjectError, distinguished_name};
use super::suites::{self, SUITES};
use super::trust::Trust;

const CLIENT_AUTH: &str = "ssl.client.auth";
const RULES: &str = "ssl.principal.mapping.rules";

/// What a listener needs for its handshakes, and to name its clients.
#[derive(Debug)]
pub struct ServerTls {
    config: Arc<ServerConfig>,
    rules: Rules,
    own: Subject,
}

impl ServerTls {
    /// Opens the stores, for a listener of this protocol.
    pub fn new(material: &Material, protocol: SecurityProtocol) -> Result<Self, ConfigError> {
        let settings = &material.settings;
        let (provider, versions) = suites::select(settings)?;
        let provider = Arc::new(provider);
        let identity = identity::load(material, &provider)?.ok_or_else(|| {
            let cause = format_args!("it is not set, and a listener uses {}", protocol.name());
            settings.error(KEY_STORE, cause, "set it to a PEM or PKCS#12 file with the key and its certificates")
        })?;
        if !provider.cipher_suites.iter().any(|suite| suite.usable_for_signature_algorithm(identity.key.algorithm())) {
            let help = "add a suite for this kind of key, or one of TLS 1.3";
            return Err(settings.error(SUITES, "none of these works with the private key", help));
        }
        let rules = Rules::parse(settings.get(RULES).unwrap_or_default()).map_err(|cause| {
            let help = "write it like RULE:^CN=([^,]*).*$/$1/L,DEFAULT, with each backslash doubled and no look-around";
            settings.error(RULES, cause, help)
        })?;
        // The rules need not cover the listener's own certificate.
        let own = subject(&identity.cert[0], |name| Ok(rules.apply(&name).unwrap_or(name)))
            .map_err(|error| settings.error(KEY_STORE, error, "have the certificate issued again"))?;

        let mut config = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions)
            .map_err(|error| settings.error(SUITES, error, "remove the setting"))?
            .with_client_cert_verifier(verifier(material, protocol, provider)?)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
        config.ignore_client_order = true;
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Self { config: Arc::new(config), rules, own })
    }

    /// For a new connection.
    pub fn config(&self) -> Arc<ServerConfig> {
        self.config.clone()
    }

    /// Who the listener's own certificate stands for.
    pub fn own(&self) -> &Subject {
        &self.own
    }

    /// Who a client's certificate stands for. The handshake has checked it.
    pub fn subject(&self, certificate: &CertificateDer<'_>) -> Result<Subject, SubjectError> {
        subject(certificate, |name| self.rules.apply(&name).ok_or(SubjectError::NoRule(name)))
    }
}

fn subject(der: &[u8], map: impl FnOnce(String) -> Result<String, SubjectError>) -> Result<Subject, SubjectError> {
    let certificate = Certificate::parse(der).ok_or(SubjectError::Malformed)?;
    let name = map(distinguished_name(certificate.subject()).ok_or(SubjectError::Malformed)?)?;
    let is_server = certificate.names_a_host() && certificate.may_act_as(Role::Server);
    Ok(Subject { principal: Principal::user(&name), is_server })
}

fn verifier(
    material: &Material,
    protocol: SecurityProtocol,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, ConfigError> {
    let settings = &material.settings;
    // As in Kafka, where the broker's own setting was long ignored by SASL listeners.
    let applies = !protocol.has_sasl() || settings.is_set_for_listener(CLIENT_AUTH);
    let Some(mode) = settings.get(CLIENT_AUTH).filter(|&mode| applies && mode != "none") else {
        return Ok(WebPkiClientVerifier::no_client_auth());
    };
    let trust = Trust::load(material, &provider)?;
    // It can fail only for want of roots, in a store that holds nothing but the clients' own certificates.
    let ordinary = WebPkiClientVerifier::builder_with_provider(trust.roots.clone(), provider).build().ok();
    Ok(Arc::new(ClientCheck { hints: trust.hints(), trust, ordinary, is_required: mode != "requested" }))
}

#[derive(Debug)]
struct ClientCheck {
    trust: Trust,
    ordinary: Option<Arc<dyn ClientCertVerifier>>,
    hints: Vec<DistinguishedName>,
    is_required: bool,
}

impl ClientCertVerifier for ClientCheck {
    fn client_auth_mandatory(&self) -> bool {
        self.is_required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.hints
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        above: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.trust.check(own, Role::Client, now, || {
            let ordinary = self.ordinary.as_ref().ok_or(CertificateError::UnknownIssuer)?;
            ordinary.verify_client_cert(own, above, now).map(drop)
        })?;
        Ok(ClientCertVerified::assertion())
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
