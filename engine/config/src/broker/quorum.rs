//! The node's id, its roles, and the founders of its cluster.
//!
//! A node of a larger cluster must not start alone: it would take writes that its peers never see. So the list of
//! founders is empty only where the file leaves no doubt that there is no other.

use std::fmt;
use std::net::IpAddr;

use ringmill_wire::BrokerId;

use super::listeners::{CONTROLLER_NAMES, Listener, is_wildcard, split_address};
use super::settings::Settings;
use crate::message::{ConfigError, Notice, excerpt};

const ROLES: &str = "process.roles";
const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP_SERVERS: &str = "controller.quorum.bootstrap.servers";

/// Where a founder's controller listener is found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuorumAddress {
    /// The founder's id. `controller.quorum.bootstrap.servers` gives none.
    pub id: Option<BrokerId>,
    /// A host name or an IP address, without brackets.
    pub host: String,
    /// The port.
    pub port: u16,
}

impl QuorumAddress {
    fn is_at(&self, host: &str, port: u16) -> bool {
        let plain = |host: &str| host.to_ascii_lowercase().replace("localhost", "127.0.0.1");
        self.port == port && plain(&self.host) == plain(host)
    }

    /// Whether it leads to `listener` beyond doubt. Of any other name, only connecting can tell.
    fn leads_to(&self, listener: &Listener) -> bool {
        let is_loopback =
            self.is_at("localhost", self.port) || self.host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        self.is_at(&listener.host, listener.port)
            || (is_loopback && self.port == listener.port && is_wildcard(&listener.host))
            || listener.advertised_host.as_ref().is_some_and(|host| self.is_at(host, listener.advertised_port))
    }
}

impl fmt::Display for QuorumAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, host, port } = self;
        id.iter().try_for_each(|id| write!(f, "{id}@"))?;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// `process.roles`. At least one holds.
#[derive(Clone, Copy)]
pub(super) struct Roles {
    pub(super) is_broker: bool,
    pub(super) is_controller: bool,
}

pub(super) fn node_id(settings: &Settings) -> Result<BrokerId, ConfigError> {
    let node_id = BrokerId(settings.value("node.id").number());
    let broker_id = BrokerId(settings.value("broker.id").number());
    if broker_id == BrokerId::NONE {
        Ok(node_id)
    } else if broker_id == node_id || settings.get("node.id").is_none() {
        Ok(broker_id)
    } else {
        Err(settings.error(
            "broker.id",
            format_args!("node.id is {node_id}, and the two must agree"),
            "remove broker.id",
        ))
    }
}

pub(super) fn roles(settings: &Settings) -> Result<Roles, ConfigError> {
    let has = |role: &str| settings.value(ROLES).list().iter().any(|word| word == role);
    let roles = Roles { is_broker: has("broker"), is_controller: has("controller") };
    if !roles.is_broker && !roles.is_controller {
        return Err(settings.error(ROLES, "the node has no role", "write broker, controller or broker,controller"));
    }
    Ok(roles)
}

/// The founders as the file lists them, checked against the node's id and roles.
pub(super) fn listed(settings: &Settings, node_id: BrokerId, roles: Roles) -> Result<Vec<QuorumAddress>, ConfigError> {
    let key = key_in_force(settings);
    let founders = parse(settings, key)?;
    if founders.is_empty() && !(roles.is_broker && roles.is_controller) {
        return Err(settings.error(
            ROLES,
            "a node with one role is part of a larger cluster, and the file does not say where its quorum is",
            format!("set {VOTERS} or {BOOTSTRAP_SERVERS}; or, for a cluster of one, {ROLES}=broker,controller"),
        ));
    }
    let is_voter = founders.iter().any(|founder| founder.id == Some(node_id));
    if is_voter && !roles.is_controller {
        return Err(settings.error(
            VOTERS,
            format_args!("node {node_id} is a voter, but {ROLES} does not make it a controller"),
            format!("give this broker a node.id of its own, or set {ROLES}=broker,controller"),
        ));
    }
    if key == VOTERS && roles.is_controller && !is_voter {
        return Err(settings.error(
            VOTERS,
            format_args!("this controller is node {node_id}, which is not among the voters"),
            format!("correct node.id; or set {ROLES}=broker; or, to add a controller, use {BOOTSTRAP_SERVERS} instead"),
        ));
    }
    Ok(founders)
}

/// The founders that the node has to find. A listener on every interface learns its name from its entry as a voter.
pub(super) fn founders(
    settings: &Settings,
    node_id: BrokerId,
    roles: Roles,
    controllers: &mut [Listener],
    notices: &mut Vec<Notice>,
) -> Result<Vec<QuorumAddress>, ConfigError> {
    let key = key_in_force(settings);
    let founders = listed(settings, node_id, roles)?;
    if let (Some(own), Some(listener)) =
        (founders.iter().find(|founder| founder.id == Some(node_id)), controllers.first_mut())
    {
        listener.advertised_host.get_or_insert_with(|| own.host.clone());
    }
    let is_own = |founder: &QuorumAddress| match founder.id {
        Some(id) => id == node_id,
        None => controllers.iter().any(|listener| founder.leads_to(listener)),
    };
    if founders.iter().all(is_own) {
        return Ok(Vec::new());
    }
    if let Some(founder) = founders.iter().find(|founder| founder.port == 0) {
        let cause = format_args!("no node can be reached at {founder}");
        return Err(settings.error(key, cause, "give each controller listener a fixed port"));
    }
    if roles.is_controller && controllers.is_empty() {
        return Err(settings.error(
            key,
            "this controller has no listener for the other nodes to reach",
            format!("add one like CONTROLLER://:9093 to listeners, and set {CONTROLLER_NAMES}=CONTROLLER"),
        ));
    }
    if roles.is_controller && founders.len() % 2 == 0 {
        let (count, fewer) = (founders.len(), founders.len() - 1);
        let message = format_args!("{count} voters survive no more failures than {fewer}; use 1, 3 or 5");
        notices.extend(settings.caution(key, message));
    }
    Ok(founders)
}

fn key_in_force(settings: &Settings) -> &'static str {
    if settings.value(VOTERS).list().is_empty() { BOOTSTRAP_SERVERS } else { VOTERS }
}

fn parse(settings: &Settings, key: &str) -> Result<Vec<QuorumAddress>, ConfigError> {
    let (form, example) = if key == VOTERS {
        ("id@host:port", "1@a:9093,2@b:9093,3@c:9093")
    } else {
        ("host:port", "a:9093,b:9093,c:9093")
    };
    let mut founders: Vec<QuorumAddress> = Vec::new();
    for item in settings.value(key).list() {
        let founder =
            parse_founder(item).filter(|founder| founder.id.is_some() == (key == VOTERS)).ok_or_else(|| {
                settings.error(
                    key,
                    format_args!("`{}` is not {form}", excerpt(item)),
                    format!("write it like {example}"),
                )
            })?;
        let clashes = |earlier: &&QuorumAddress| {
            (founder.id.is_some() && earlier.id == founder.id) || earlier.is_at(&founder.host, founder.port)
        };
        match founders.iter().find(clashes) {
            None => founders.push(founder),
            Some(_) if founder.id.is_none() => {}
            Some(earlier) => {
                let cause = format_args!("{earlier} and {founder} cannot both be right");
                return Err(settings.error(key, cause, "give each voter its own id and its own address"));
            }
        }
    }
    Ok(founders)
}

fn parse_founder(text: &str) -> Option<QuorumAddress> {
    let (id, address) = match text.split_once('@') {
        Some((id, address)) => (Some(BrokerId(id.parse().ok().filter(|&id| id >= 0)?)), address),
        None => (None, text),
    };
    // Kafka lets a listener's name stand before the address.
    let (host, port) = split_address(address.split_once("://").map_or(address, |(_, rest)| rest))?;
    (!host.is_empty()).then(|| QuorumAddress { id, host: host.to_owned(), port })
}
