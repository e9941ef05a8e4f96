//! Binds the client listeners and the controller listener.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use ringmill_cluster::Endpoint;
use ringmill_config::BrokerConfig;
use ringmill_rt::{Host, ListenOptions, Listener};

use super::NodeError;

/// Binds each listener, in order, and says what clients will be told of each.
pub(super) fn bind(
    host: &Host,
    config: &BrokerConfig,
) -> Result<(Vec<Listener>, BTreeMap<String, Endpoint>), NodeError> {
    let (mut bound, mut endpoints) = (Vec::new(), BTreeMap::new());
    for listener in &config.listeners {
        let socket = bind_one(host, config, listener)?;
        endpoints.insert(listener.name.clone(), advertised(host, listener, &socket));
        bound.push(socket);
    }
    Ok((bound, endpoints))
}

/// Binds the listener by which other nodes reach this controller, if it has one, and says what they will be told.
pub(super) fn bind_controller(host: &Host, config: &BrokerConfig) -> Result<Option<(Listener, Endpoint)>, NodeError> {
    let Some(listener) = config.controller_listeners.first() else { return Ok(None) };
    let socket = bind_one(host, config, listener)?;
    // The address that the other founders were given is known to work, and the machine's own name may not.
    let endpoint = match config.cluster.founders.iter().find(|founder| founder.id == Some(config.node_id)) {
        Some(own) if listener.advertised_host.is_none() => Endpoint { host: own.host.clone(), port: own.port },
        _ => advertised(host, listener, &socket),
    };
    Ok(Some((socket, endpoint)))
}

fn advertised(host: &Host, listener: &ringmill_config::Listener, socket: &Listener) -> Endpoint {
    Endpoint {
        host: listener.advertised_host.clone().unwrap_or_else(|| host.host_name()),
        port: if listener.advertised_port == 0 { socket.address().port() } else { listener.advertised_port },
    }
}

fn bind_one(host: &Host, config: &BrokerConfig, listener: &ringmill_config::Listener) -> Result<Listener, NodeError> {
    let options = ListenOptions {
        backlog: config.socket_listen_backlog,
        send_buffer_bytes: config.socket_send_buffer_bytes,
        receive_buffer_bytes: config.socket_receive_buffer_bytes,
    };
    let bind =
        |address| host.bind(address, options).map_err(|source| NodeError::Bind { key: "listeners", address, source });
    if listener.host.is_empty() {
        // As in Java, that means both families, where the machine has IPv6.
        return match bind(SocketAddr::from((Ipv6Addr::UNSPECIFIED, listener.port))) {
            Ok(bound) => Ok(bound),
            Err(NodeError::Bind { source, .. }) if source.kind() != ErrorKind::AddrInUse => {
                bind(SocketAddr::from((Ipv4Addr::UNSPECIFIED, listener.port)))
            }
            Err(taken) => Err(taken),
        };
    }
    // Java takes a name's IPv4 address first.
    let first = |all: Vec<SocketAddr>| {
        all.into_iter().min_by_key(SocketAddr::is_ipv6).ok_or(io::Error::from(ErrorKind::NotFound))
    };
    let unresolved =
        |source| NodeError::Resolve { listener: listener.name.clone(), host: listener.host.clone(), source };
    bind(host.resolve(&listener.host, listener.port).and_then(first).map_err(unresolved)?)
}
