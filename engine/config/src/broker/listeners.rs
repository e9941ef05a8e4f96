//! `listeners`, `advertised.listeners` and the keys that tie them together.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};

use ringmill_wire::SecurityProtocol;

use super::quorum::Roles;
use super::settings::Settings;
use crate::keys::SECURITY_PROTOCOLS;
use crate::message::{ConfigError, Notice, excerpt};
use crate::properties::trim;

const LISTENERS: &str = "listeners";
const ADVERTISED: &str = "advertised.listeners";
const PROTOCOL_MAP: &str = "listener.security.protocol.map";
pub(super) const CONTROLLER_NAMES: &str = "controller.listener.names";
const MAX_LISTENERS: usize = 64;

/// A port that this node serves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// Its name, in upper case.
    pub name: String,
    /// How its connections are protected.
    pub protocol: SecurityProtocol,
    /// The host name or IP address to bind, without brackets. Empty means every interface.
    pub host: String,
    /// The port to bind. 0 means any free port.
    pub port: u16,
    /// The host that clients are told, without brackets. `None` means this machine's host name.
    pub advertised_host: Option<String>,
    /// The port that clients are told. 0 means the port that was bound.
    pub advertised_port: u16,
}

/// One `NAME://host:port`.
struct Endpoint {
    name: String,
    host: String,
    port: u16,
}

/// A node's listeners, by what they are for.
pub(super) struct Listeners {
    pub(super) clients: Vec<Listener>,
    pub(super) controllers: Vec<Listener>,
    /// The name of one of `clients`, on a broker.
    pub(super) inter_broker: Option<String>,
}

pub(super) fn resolve(settings: &Settings, roles: Roles, notices: &mut Vec<Notice>) -> Result<Listeners, ConfigError> {
    let bound = endpoints(settings, LISTENERS)?;
    let advertised = settings.get(ADVERTISED).map(|_| endpoints(settings, ADVERTISED)).transpose()?;
    let controller_names = controller_names(settings, &bound)?;
    check_roles(settings, roles, &bound, &controller_names)?;
    check_ports(settings, &bound)?;
    check_protocols(settings, &bound, &controller_names)?;
    check_names(settings, roles, &bound, advertised.as_deref().unwrap_or_default())?;

    let (mut clients, mut controllers) = (Vec::new(), Vec::new());
    for endpoint in &bound {
        let is_controller = controller_names.contains(&endpoint.name);
        let named = advertised.iter().flatten().find(|other| other.name == endpoint.name);
        let told = named.unwrap_or(endpoint);
        if told.host == "0.0.0.0" && (named.is_some() || (advertised.is_none() && !is_controller)) {
            return Err(settings.error(
                if named.is_some() { ADVERTISED } else { LISTENERS },
                "clients would be told to connect to 0.0.0.0, which is no address",
                format!(
                    "set {ADVERTISED} to an address that they can reach, like {}://my-host:{}",
                    told.name, told.port
                ),
            ));
        }
        if named.is_none() && !is_controller {
            let message = format_args!("{} is left out, so it is advertised as it is bound", endpoint.name);
            notices.extend(settings.caution(ADVERTISED, message));
        }
        let listener = Listener {
            name: endpoint.name.clone(),
            protocol: protocol_of(settings, &endpoint.name),
            host: endpoint.host.clone(),
            port: endpoint.port,
            advertised_host: (!is_wildcard(&told.host)).then(|| told.host.clone()),
            advertised_port: told.port,
        };
        if is_controller { controllers.push(listener) } else { clients.push(listener) }
    }
    controllers.sort_by_key(|listener| controller_names.iter().position(|name| *name == listener.name));
    let told = advertised.as_deref().unwrap_or(&bound);
    let inter_broker = roles.is_broker.then(|| inter_broker(settings, &clients, told)).transpose()?;
    Ok(Listeners { clients, controllers, inter_broker })
}

/// Splits `host:port`, where the host is empty, a name, an IPv4 address, or an IPv6 address in brackets.
pub(super) fn split_address(text: &str) -> Option<(&str, u16)> {
    let (host, port) = text.rsplit_once(':')?;
    Some((split_host(host)?, port.parse().ok()?))
}

/// The host without its brackets, if it is one.
pub(super) fn split_host(host: &str) -> Option<&str> {
    let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
    let valid = if host.contains(':') {
        host.split('%').next()?.parse::<Ipv6Addr>().is_ok()
    } else {
        host.len() <= 255 && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
    };
    valid.then_some(host)
}

pub(super) fn is_wildcard(host: &str) -> bool {
    host.is_empty() || host.parse().is_ok_and(|address: IpAddr| address.is_unspecified())
}

fn endpoints(settings: &Settings, key: &str) -> Result<Vec<Endpoint>, ConfigError> {
    const FORM: &str = "write NAME://host:port, like PLAINTEXT://localhost:9092 or PLAINTEXT://[::1]:9092, with a port \
                        up to 65535 and commas between listeners";
    let value = settings.value(key);
    if !(1..=MAX_LISTENERS).contains(&value.list().len()) {
        return Err(settings.error(key, format_args!("there must be 1 to {MAX_LISTENERS} listeners"), FORM));
    }
    let mut endpoints: Vec<Endpoint> = Vec::new();
    for item in value.list() {
        let endpoint = parse_endpoint(item)
            .ok_or_else(|| settings.error(key, format_args!("`{}` is not a listener", excerpt(item)), FORM))?;
        if endpoints.iter().any(|earlier| earlier.name == endpoint.name) {
            return Err(settings.error(
                key,
                format_args!("two listeners are named {}", endpoint.name),
                format!("give each its own name, and list the names in {PROTOCOL_MAP}"),
            ));
        }
        endpoints.push(endpoint);
    }
    Ok(endpoints)
}

fn parse_endpoint(text: &str) -> Option<Endpoint> {
    let (name, address) = text.split_once("://")?;
    let (host, port) = split_address(address)?;
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    is_name.then(|| Endpoint { name: name.to_ascii_uppercase(), host: host.to_owned(), port })
}

fn controller_names(settings: &Settings, bound: &[Endpoint]) -> Result<Vec<String>, ConfigError> {
    let names: Vec<_> = settings.value(CONTROLLER_NAMES).list().iter().map(|name| name.to_ascii_uppercase()).collect();
    if names.is_empty() && bound.iter().any(|endpoint| endpoint.name == "CONTROLLER") {
        return Err(settings.error(
            LISTENERS,
            format_args!("CONTROLLER is not in {CONTROLLER_NAMES}, so clients would be served on it"),
            format!("set {CONTROLLER_NAMES}=CONTROLLER"),
        ));
    }
    Ok(names)
}

/// A role has listeners of its kind, and a node without the role has none.
fn check_roles(settings: &Settings, roles: Roles, bound: &[Endpoint], names: &[String]) -> Result<(), ConfigError> {
    let (controllers, clients): (Vec<_>, Vec<_>) = bound.iter().partition(|endpoint| names.contains(&endpoint.name));
    let (cause, help) = match (controllers.first(), clients.first()) {
        (Some(Endpoint { name, .. }), _) if !roles.is_controller => (
            format!("{name} is in {CONTROLLER_NAMES}, and this node is only a broker"),
            format!("remove {name} from {LISTENERS}, or set process.roles=broker,controller"),
        ),
        (_, Some(Endpoint { name, .. })) if !roles.is_broker => (
            format!("{name} is not in {CONTROLLER_NAMES}, and this node is only a controller"),
            format!("list controller listeners alone, like CONTROLLER://:9093 with {CONTROLLER_NAMES}=CONTROLLER"),
        ),
        (_, None) if roles.is_broker => (
            format!("every listener is in {CONTROLLER_NAMES}, so none is left for clients"),
            "add one, like PLAINTEXT://:9092".to_owned(),
        ),
        _ => return Ok(()),
    };
    Err(settings.error(LISTENERS, cause, help))
}

/// Keys that name listeners may only name those that exist.
fn check_names(
    settings: &Settings,
    roles: Roles,
    bound: &[Endpoint],
    advertised: &[Endpoint],
) -> Result<(), ConfigError> {
    // On a plain broker, the controller listeners are those of other nodes.
    let keys = roles.is_controller.then_some(CONTROLLER_NAMES).into_iter().chain(["early.start.listeners"]);
    let listed = keys
        .flat_map(|key| settings.explicit(key).into_iter().flat_map(|value| value.list()).map(move |name| (key, name)));
    for (key, name) in listed.chain(advertised.iter().map(|endpoint| (ADVERTISED, &endpoint.name))) {
        if !bound.iter().any(|endpoint| endpoint.name.eq_ignore_ascii_case(name)) {
            let name = excerpt(name);
            let help = format!("add {name}://host:port to {LISTENERS}, or remove it from {key}");
            return Err(settings.error(key, format_args!("{LISTENERS} has no listener named {name}"), help));
        }
    }
    Ok(())
}

fn check_ports(settings: &Settings, bound: &[Endpoint]) -> Result<(), ConfigError> {
    let is_ipv4 = |endpoint: &Endpoint| endpoint.host.parse().ok().map(|address: IpAddr| address.is_ipv4());
    for (index, first) in bound.iter().enumerate() {
        for second in bound[index + 1..].iter().filter(|second| second.port == first.port && first.port != 0) {
            // As in Kafka, an IPv4 address and an IPv6 address may share a port.
            if is_ipv4(first).zip(is_ipv4(second)).is_none_or(|(first, second)| first == second) {
                return Err(settings.error(
                    LISTENERS,
                    format_args!("{} and {} share port {}", first.name, second.name, first.port),
                    "give each listener its own port",
                ));
            }
        }
    }
    Ok(())
}

/// The name and the protocol of each listener that the node binds, and of the controller listener that it dials.
pub(super) fn in_use(settings: &Settings) -> Result<Vec<(String, SecurityProtocol)>, ConfigError> {
    let map = protocol_map(settings)?;
    let mut names: Vec<_> = endpoints(settings, LISTENERS)?.into_iter().map(|endpoint| endpoint.name).collect();
    let dialled = settings.value(CONTROLLER_NAMES).list().first().map(|name| name.to_ascii_uppercase());
    names.extend(dialled.filter(|name| !names.contains(name)));
    Ok(names.into_iter().map(|name| (name.clone(), map.get(&name).copied().unwrap_or_default())).collect())
}

/// Once [`resolve`] has passed, only a controller listener can be missing from the map.
pub(super) fn protocol_of(settings: &Settings, listener: &str) -> SecurityProtocol {
    protocol_map(settings).ok().and_then(|map| map.get(&listener.to_ascii_uppercase()).copied()).unwrap_or_default()
}

fn protocol_map(settings: &Settings) -> Result<BTreeMap<String, SecurityProtocol>, ConfigError> {
    let mut map = BTreeMap::new();
    let text = settings.value(PROTOCOL_MAP).text().to_ascii_uppercase();
    for item in text.split(',').map(trim).filter(|item| !item.is_empty()) {
        let pair =
            item.split_once(':').map(|(name, protocol)| (trim(name), SecurityProtocol::from_name(trim(protocol))));
        let Some((name, Some(protocol))) = pair else {
            return Err(settings.error(
                PROTOCOL_MAP,
                format_args!("`{}` is not NAME:PROTOCOL", excerpt(item)),
                format!("the protocols are {}", SECURITY_PROTOCOLS.join(", ")),
            ));
        };
        if map.insert(name.to_owned(), protocol).is_some_and(|earlier| earlier != protocol) {
            let cause = format_args!("{} has two protocols", excerpt(name));
            return Err(settings.error(PROTOCOL_MAP, cause, "keep one of them"));
        }
    }
    Ok(map)
}

fn check_protocols(settings: &Settings, bound: &[Endpoint], controller_names: &[String]) -> Result<(), ConfigError> {
    let map = protocol_map(settings)?;
    // A plain broker connects to a controller listener that it does not have.
    let own = bound.iter().map(|endpoint| (LISTENERS, &endpoint.name));
    let mut names = own.chain(controller_names.first().map(|name| (CONTROLLER_NAMES, name)));
    // As in Kafka, the quorum of a secured node is left open only if the file says so.
    let is_open = |(_, name): (_, &String)| map.get(name).is_none_or(|&one| one == SecurityProtocol::Plaintext);
    let has_default = settings.get(PROTOCOL_MAP).is_none() && names.clone().all(is_open);
    let has_protocol = |name: &String| map.contains_key(name) || (has_default && controller_names.contains(name));
    match names.find(|(_, name)| !has_protocol(name)) {
        None => Ok(()),
        Some((key, name)) => {
            let name = excerpt(name);
            let help =
                format!("add {name}:PLAINTEXT to {PROTOCOL_MAP}, or the same with SSL, SASL_PLAINTEXT or SASL_SSL");
            Err(settings.error(key, format_args!("listener {name} has no security protocol"), help))
        }
    }
}

fn inter_broker(settings: &Settings, clients: &[Listener], advertised: &[Endpoint]) -> Result<String, ConfigError> {
    const BY_NAME: &str = "inter.broker.listener.name";
    const BY_PROTOCOL: &str = "security.inter.broker.protocol";
    let key = match (settings.get(BY_NAME), settings.get(BY_PROTOCOL)) {
        (Some(_), Some(by_protocol)) => {
            return Err(by_protocol.error(format_args!("{BY_NAME} is set too"), "keep one of the two"));
        }
        (Some(_), None) => BY_NAME,
        (None, _) => BY_PROTOCOL,
    };
    let name = settings.value(key).text().to_ascii_uppercase();
    if clients.iter().any(|listener| listener.name == name) && advertised.iter().any(|told| told.name == name) {
        return Ok(name);
    }
    Err(settings.error(
        key,
        format_args!("no advertised client listener is named {}", excerpt(&name)),
        format!("set {BY_NAME} to a client listener, like {}, and advertise that listener", clients[0].name),
    ))
}
