//! Binds the client listeners.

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
    let options = ListenOptions {
        backlog: config.socket_listen_backlog,
        send_buffer_bytes: config.socket_send_buffer_bytes,
        receive_buffer_bytes: config.socket_receive_buffer_bytes,
    };
    let (mut bound, mut endpoints) = (Vec::new(), BTreeMap::new());
    for listener in &config.listeners {
        let socket = bind_one(host, listener, options)?;
        let advertised = Endpoint {
            host: listener.advertised_host.clone().unwrap_or_else(|| host.host_name()),
            port: if listener.advertised_port == 0 { socket.address().port() } else { listener.advertised_port },
        };
        endpoints.insert(listener.name.clone(), advertised);
        bound.push(socket);
    }
    Ok((bound, endpoints))
}

fn bind_one(host: &Host, listener: &ringmill_config::Listener, options: ListenOptions) -> Result<Listener, NodeError> {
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
