//! Tells another node from an ordinary client, which must not pose as a follower or a controller.

use std::net::{IpAddr, Ipv4Addr};

use ringmill_cluster::Image;
use ringmill_cluster::acl::{CLUSTER_NAME, Decision, Operation, ResourceType};
use ringmill_net::server::{Identity, Proof};
use ringmill_wire::{Principal, SecurityProtocol};

use super::Keyring;

/// A connection has opened as another node's link, and its principal is not a node's.
#[derive(Debug, thiserror::Error)]
#[error(
    "it speaks as a node of the cluster, and {0} is not a node's principal\n  help: if it is one, add it to \
     ringmill.node.principals or, if that is not set, to super.users"
)]
pub struct NotANode(Principal);

impl Keyring {
    /// Whether a link may be taken from `identity`, which has come from `host` by `listener`.
    pub fn check_node(&self, listener: &str, identity: &Identity, host: IpAddr, image: &Image) -> Result<(), NotANode> {
        let (access, principal) = (&self.config.access, &identity.principal);
        let is_listed = |names: &[String]| names.iter().any(|name| name == principal.as_str());
        let is_own = self.own_principal(listener).as_ref() == Some(principal);
        // With no trust store, the authorities are the system's, which vouch for every server on the web.
        let is_private = self.keys(listener).material.as_ref().is_some_and(|material| material.has_trust_store());
        // With no word on who may act for the cluster, a node is whoever shows what this one would.
        let resembles_a_node =
            is_own || (is_private && matches!(identity.proof, Proof::Certificate { is_server: true }));

        let is_node = if self.link_mechanism(listener).is_none() {
            false
        } else if is_own && !principal.is_anonymous() {
            true
        } else if !access.node_principals.is_empty() {
            is_listed(&access.node_principals)
        } else if !access.has_authorizer {
            is_listed(&access.super_users) || resembles_a_node
        } else {
            is_listed(&access.super_users)
                || match image.acls().decide(
                    principal,
                    host,
                    Operation::ClusterAction,
                    ResourceType::Cluster,
                    CLUSTER_NAME,
                ) {
                    Decision::Allowed => true,
                    Decision::Denied => false,
                    Decision::NoAcl => access.allows_everyone_without_acl && resembles_a_node,
                }
        };
        if is_node { Ok(()) } else { Err(NotANode(principal.clone())) }
    }

    /// Says so if the node guards anything, and yet cannot tell who links by `listener`.
    pub(super) fn caution_about_strangers(&self, listener: &str) -> Option<String> {
        let is_guarded = |name: &String| self.config.protocol_of(name) != SecurityProtocol::Plaintext;
        let guards_anything = self.config.access.has_authorizer || self.listeners.keys().any(is_guarded);
        let (protocol, settings) = (self.bound(listener)?.protocol, self.config.security_of(listener));
        let is_anonymous = match (protocol, settings.get("ssl.client.auth")) {
            (SecurityProtocol::Plaintext, _) | (SecurityProtocol::Ssl, Some("none")) => true,
            (SecurityProtocol::Ssl, Some("requested")) => {
                let stranger = Ipv4Addr::UNSPECIFIED.into();
                self.check_node(listener, &Identity::anonymous(), stranger, &Image::default()).is_ok()
            }
            _ => false,
        };
        (guards_anything && is_anonymous).then(|| {
            format!(
                "nodes link by listener {listener}, which needs no login or certificate, so whoever can reach it \
                 can pose as one\n  help: keep it on a private network, or give it SASL or ssl.client.auth=required"
            )
        })
    }
}
