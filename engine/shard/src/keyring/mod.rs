//! A node's certificates and logins: what each of its listeners asks of others, and what it shows on its own links.
//!
//! Every thread has the same keyring. It is read when a connection begins, and never for a request.

mod nodes;
mod upkeep;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use ringmill_cluster::Image;
use ringmill_config::{BrokerConfig, ConfigError, SecuritySettings};
use ringmill_net::server::{Accounts, Gate};
use ringmill_net::{Helpers, Transport, client, trial_handshake};
use ringmill_rt::{BytePosition, Disk, Lane, OpenMode, Rt, Stream};
use ringmill_security::sasl::{Login, Mechanisms};
use ringmill_security::tls::{ClientTls, Material, ServerTls};
use ringmill_security::{ClientSecurity, ReadFile, check_file_length};
use ringmill_wire::Principal;

pub use self::nodes::NotANode;

/// What goes with one listener's name.
#[derive(Clone)]
struct Keys {
    /// It is open if the node only dials that listener.
    gate: Gate,
    /// What the node shows when it dials that listener of another.
    dialing: ClientSecurity,
    /// What the TLS of both was made from.
    material: Option<Arc<Material>>,
}

/// A node's certificates and logins.
pub struct Keyring {
    config: Arc<BrokerConfig>,
    listeners: BTreeMap<String, Mutex<Arc<Keys>>>,
}

impl Keyring {
    /// Reads every store that the configuration names, and fetches its key sets. It blocks.
    pub fn load(config: Arc<BrokerConfig>, read: ReadFile) -> Result<Self, ConfigError> {
        let mut keyring = Self { config: config.clone(), listeners: BTreeMap::new() };
        let bound = config.listeners.iter().chain(config.controller_listeners.first()).map(|it| &it.name);
        for name in bound.chain(has_links(&config).then_some(&config.cluster.controller_listener)) {
            if !keyring.listeners.contains_key(name) {
                let keys = keyring.first_keys(name, read)?;
                keyring.listeners.insert(name.clone(), Mutex::new(Arc::new(keys)));
            }
        }
        Ok(keyring)
    }

    /// What a listener of this node asks of a connection that begins now.
    pub fn gate(&self, listener: &str) -> Gate {
        self.keys(listener).gate.clone()
    }

    /// What the operator should know of them.
    pub fn cautions(&self) -> Vec<String> {
        let links = self.listeners.keys().filter(|name| self.link_mechanism(name).is_some());
        let distrusted = links.clone().filter_map(|name| self.try_on_itself(name, &self.keys(name)).err());
        let logins = self.listeners.keys().filter_map(|name| self.gate(name).mechanisms);
        let logins = logins.flat_map(|mechanisms| mechanisms.warnings().to_vec());
        distrusted.chain(links.filter_map(|name| self.caution_about_strangers(name))).chain(logins).collect()
    }

    /// Makes the handshake and the login of a link to another node's `listener`, which was reached as `host`.
    pub(crate) async fn introduce(
        &self,
        rt: &Rt,
        listener: &str,
        stream: Stream,
        host: &str,
    ) -> Result<Transport, client::ClientError> {
        let dialing = &self.keys(listener).dialing;
        // Not the lane of the clients' handshakes, where a crowd would hold a failover up.
        let lane = match &dialing.login {
            None if dialing.tls.is_none() => return Ok(Transport::plain(stream)),
            Some(login) if login.may_block() => Lane::Background,
            _ => Lane::Compute,
        };
        Box::pin(client::introduce(stream, host, dialing, &Helpers(rt, lane))).await
    }

    fn keys(&self, listener: &str) -> Arc<Keys> {
        self.place(listener).clone()
    }

    fn place(&self, listener: &str) -> MutexGuard<'_, Arc<Keys>> {
        self.listeners[listener].lock().expect("a panic ends the process")
    }

    fn bound(&self, listener: &str) -> Option<&ringmill_config::Listener> {
        self.config.listeners.iter().chain(&self.config.controller_listeners).find(|it| it.name == listener)
    }

    /// The mechanism by which nodes would log in to a listener, if it is one that they link by.
    fn link_mechanism(&self, listener: &str) -> Option<&str> {
        let BrokerConfig { cluster, access, .. } = &*self.config;
        match listener {
            _ if !has_links(&self.config) => None,
            name if Some(name) == cluster.inter_broker_listener.as_deref() => Some(&access.inter_broker_mechanism),
            name if name == cluster.controller_listener => Some(&access.controller_mechanism),
            _ => None,
        }
    }

    fn first_keys(&self, listener: &str, read: ReadFile) -> Result<Keys, ConfigError> {
        let (protocol, settings) = (self.config.protocol_of(listener), self.config.security_of(listener));
        let own_mechanism = self.link_mechanism(listener).filter(|_| protocol.has_sasl());
        let login = own_mechanism.map(|mechanism| Login::of_node(&settings, mechanism, read)).transpose()?;
        let takes_logins = protocol.has_sasl() && self.bound(listener).is_some();
        let mechanisms = takes_logins.then(|| Mechanisms::new(&settings, login.as_ref(), read)).transpose()?;
        let gate = Gate {
            tls: None,
            mechanisms: mechanisms.map(Arc::new),
            max_frame_bytes: settings.number("sasl.server.max.receive.size").map_or(0, |bytes| bytes.max(0) as usize),
            patience: self.config.limits.handshake_timeout,
            failure_delay: self.config.limits.failed_authentication_delay,
        };
        let keys = Keys { gate, dialing: ClientSecurity { tls: None, login }, material: None };
        Ok(self.with_fresh_tls(listener, &keys, &settings, read)?.unwrap_or(keys))
    }

    /// `keys` with the TLS that `settings` and their files now describe, unless they have that already.
    fn with_fresh_tls(
        &self,
        listener: &str,
        keys: &Keys,
        settings: &SecuritySettings,
        read: ReadFile,
    ) -> Result<Option<Keys>, ConfigError> {
        let protocol = self.config.protocol_of(listener);
        let material = protocol.has_tls().then(|| Material::read(settings, read)).transpose()?;
        let Some(material) = material.filter(|fresh| keys.material.as_deref() != Some(fresh)) else { return Ok(None) };
        let mut keys = keys.clone();
        keys.gate.tls = self.bound(listener).map(|_| ServerTls::new(&material, protocol)).transpose()?.map(Arc::new);
        keys.dialing.tls = self.link_mechanism(listener).map(|_| ClientTls::new(&material)).transpose()?;
        keys.material = Some(Arc::new(material));
        Ok(Some(keys))
    }

    /// Nodes mostly have the same trust, so one that would refuse its own certificate is refused by the others.
    fn try_on_itself(&self, listener: &str, keys: &Keys) -> Result<(), String> {
        let Some((client, server)) = keys.dialing.tls.as_ref().zip(keys.gate.tls.as_ref()) else { return Ok(()) };
        let host = self.bound(listener).and_then(|it| it.advertised_host.as_deref()).unwrap_or("localhost");
        trial_handshake(client.config(), server.config(), host).map_err(|cause| {
            format!("nodes link by listener {listener}, and would not trust each other with these stores: {cause}")
        })
    }

    /// Who the other nodes take this one for on a listener, if that can be known.
    fn own_principal(&self, listener: &str) -> Option<Principal> {
        let keys = self.keys(listener);
        let asks_certificates = self.config.security_of(listener).get("ssl.client.auth") != Some("none");
        match (&keys.gate.mechanisms, &keys.gate.tls) {
            (Some(_), _) => keys.dialing.login.as_ref()?.principal(),
            (None, Some(tls)) if asks_certificates => Some(tls.own().principal.clone()),
            (None, _) => Some(Principal::anonymous()),
        }
    }
}

/// Whether the node could ever meet another.
fn has_links(config: &BrokerConfig) -> bool {
    !config.cluster.founders.is_empty() || !config.controller_listeners.is_empty()
}

/// The SCRAM users of `image`.
pub fn accounts(image: &Image) -> Accounts {
    let image = image.clone();
    Arc::new(move |user, mechanism| image.scram_credential(user, mechanism).cloned())
}

/// Reads a store or a key set from `disk`.
pub fn read_keys(disk: &Disk, path: &Path) -> io::Result<Vec<u8>> {
    let file = disk.open(path, OpenMode::Read)?;
    let length = disk.length(&file)?;
    check_file_length(length)?;
    disk.read_exact(&file, BytePosition(0), length as usize)
}
