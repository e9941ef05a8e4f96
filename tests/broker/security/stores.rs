//! PEM stores for a node and for its clients.

use crate::harness::certificates::{Authority, Identity};
use crate::harness::{Node, fresh_name};

/// Has every listener of the node show `identity`, and trust `authority`.
pub fn equip(node: &mut Node, identity: &Identity, authority: &Authority) {
    let (keys, trust) = (node.file("keys.pem", identity.pem()), node.file("trust.pem", authority.pem()));
    node.set("ssl.keystore.type", "PEM").set("ssl.keystore.location", keys);
    node.set("ssl.truststore.type", "PEM").set("ssl.truststore.location", trust);
}

/// The properties of a client that trusts `authority`, and may show a certificate.
pub fn trusting(node: &Node, authority: &Authority, identity: Option<&Identity>) -> String {
    let store =
        |kind: &str, pem: &str| format!("ssl.{kind}.type=PEM\nssl.{kind}.location={}\n", node.file(&fresh_name(), pem));
    let keys = identity.map(|identity| store("keystore", &identity.pem()));
    format!("security.protocol=SSL\n{}{}", store("truststore", &authority.pem()), keys.unwrap_or_default())
}
