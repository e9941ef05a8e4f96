//! Keys and certificates, also in the forms that other tools write and rcgen does not.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair, SigningKey};
use x509_parser::asn1_rs::{Any, FromDer};

pub const SEQUENCE: u8 = 0x30;

/// A key and its certificate.
pub struct Holder {
    params: CertificateParams,
    pub key: KeyPair,
    pub der: Vec<u8>,
}

pub fn named(common_name: &str, hosts: &[&str]) -> CertificateParams {
    let hosts: Vec<_> = hosts.iter().map(|&host| host.to_owned()).collect();
    let mut params = CertificateParams::new(hosts).expect("the hosts are valid");
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

pub fn authority(common_name: &str) -> CertificateParams {
    let mut params = named(common_name, &[]);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

impl Holder {
    pub fn self_signed(params: CertificateParams) -> Self {
        let key = KeyPair::generate().expect("a key");
        Self { der: params.self_signed(&key).expect("a certificate").der().to_vec(), params, key }
    }

    pub fn issue(&self, params: CertificateParams) -> Self {
        let (key, issuer) = (KeyPair::generate().expect("a key"), Issuer::from_params(&self.params, &self.key));
        Self { der: params.signed_by(&key, &issuer).expect("a certificate").der().to_vec(), params, key }
    }

    /// A certificate with no version number and no extensions.
    pub fn issue_version_1(&self, params: CertificateParams) -> Self {
        self.issue_edited(params, |fields| fields[1..7].concat())
    }

    /// A certificate whose signed fields are what `edit` makes of them.
    pub fn issue_edited(&self, params: CertificateParams, edit: impl Fn(&[&[u8]]) -> Vec<u8>) -> Self {
        let holder = self.issue(params);
        let parts = children(&holder.der);
        let signed = element(SEQUENCE, &edit(&children(parts[0])));
        let signature = element(0x03, &[vec![0], self.key.sign(&signed).expect("a signature")].concat());
        Self { der: element(SEQUENCE, &[&signed, parts[1], &signature].concat()), ..holder }
    }

    pub fn certificate(&self) -> String {
        pem("CERTIFICATE", &self.der)
    }

    /// The key and the certificate.
    pub fn store(&self) -> String {
        self.key.serialize_pem() + &self.certificate()
    }
}

pub fn pem(label: &str, der: &[u8]) -> String {
    let text = STANDARD.encode(der);
    let lines: Vec<_> = text.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}

pub fn element(tag: u8, content: &[u8]) -> Vec<u8> {
    let head = match u16::try_from(content.len()).expect("it is short").to_be_bytes() {
        [0, low @ ..0x80] => vec![tag, low],
        [0, low] => vec![tag, 0x81, low],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [&head, content].concat()
}

/// The whole elements inside this one.
pub fn children(der: &[u8]) -> Vec<&[u8]> {
    let mut rest = Any::from_der(der).expect("it is DER").1.data;
    let next = || {
        let (after, _) = Any::from_der(rest).ok()?;
        rest.split_off(..rest.len() - after.len())
    };
    std::iter::from_fn(next).collect()
}

/// The element that `path` leads to, each step the place of a child.
pub fn descend<'a>(der: &'a [u8], path: &[usize]) -> &'a [u8] {
    path.iter().fold(der, |der, &place| children(der)[place])
}
