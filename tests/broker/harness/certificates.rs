//! Certificate authorities and the keys that they vouch for, made afresh for each test.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, date_time_ymd,
};

/// A self-signed certificate authority.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A private key and its certificate chain.
pub struct Identity {
    pem: String,
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = named(name, &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// Its certificate, as a trust store holds it.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// For a node on this machine, which both accepts connections and dials. Its principal is `User:CN=common_name`.
    pub fn server(&self, common_name: &str) -> Identity {
        self.issue(for_node(common_name))
    }

    /// For a client: it names no host.
    pub fn client(&self, common_name: &str) -> Identity {
        self.issue(named(common_name, &[]))
    }

    /// Like a server's, but its time ended long ago.
    pub fn expired(&self, common_name: &str) -> Identity {
        let mut params = for_node(common_name);
        (params.not_before, params.not_after) = (date_time_ymd(2000, 1, 1), date_time_ymd(2001, 1, 1));
        self.issue(params)
    }

    fn issue(&self, params: CertificateParams) -> Identity {
        let key = KeyPair::generate().unwrap();
        let certificate = params.signed_by(&key, &self.0).unwrap();
        Identity { pem: key.serialize_pem() + &certificate.pem() + &self.pem() }
    }
}

impl Identity {
    /// The key and then the chain, as a key store holds them.
    pub fn pem(&self) -> String {
        self.pem.clone()
    }
}

fn for_node(common_name: &str) -> CertificateParams {
    let mut params = named(common_name, &["localhost", "127.0.0.1"]);
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    params
}

fn named(common_name: &str, hosts: &[&str]) -> CertificateParams {
    let mut params = CertificateParams::new(hosts.iter().map(|&host| host.to_owned()).collect::<Vec<_>>()).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}
