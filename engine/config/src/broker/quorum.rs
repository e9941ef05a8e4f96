//! The node's id, and the check that its file describes a cluster of one.
//!
//! A node of a larger cluster must not start alone: it would take writes that its peers never see.

use std::net::IpAddr;

use ringmill_wire::BrokerId;

use super::listeners::{Listener, split_address};
use super::settings::Settings;
use crate::message::{ConfigError, Notice, excerpt};

const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP_SERVERS: &str = "controller.quorum.bootstrap.servers";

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

pub(super) fn check_roles(settings: &Settings) -> Result<(), ConfigError> {
    if settings.value("process.roles").list().len() != 2 {
        return Err(settings.error(
            "process.roles",
            "this version runs as one node, which needs both roles",
            "set process.roles=broker,controller",
        ));
    }
    Ok(())
}

pub(super) fn check_alone(
    settings: &Settings,
    node_id: BrokerId,
    controllers: &[Listener],
    notices: &mut Vec<Notice>,
) -> Result<(), ConfigError> {
    match settings.value(VOTERS).list() {
        [] => check_bootstrap_servers(settings, controllers, notices),
        _ => check_voters(settings, node_id),
    }
}

pub(super) fn check_voters(settings: &Settings, node_id: BrokerId) -> Result<(), ConfigError> {
    let value = settings.value(VOTERS);
    let voters = value.list();
    let help = format!("name this node alone, like {VOTERS}={node_id}@localhost:9093, or remove the key");
    let cause = match voters {
        [] => return Ok(()),
        [voter] => match parse_voter(voter) {
            Some(id) if id == node_id => return Ok(()),
            Some(id) => {
                format!("the voter is node {id}, but this is node {node_id}, and this version runs as one node")
            }
            None => "a voter is written id@host:port".to_owned(),
        },
        _ => format!("the quorum has {} voters, and this version runs as one node", voters.len()),
    };
    Err(settings.error(VOTERS, cause, help))
}

fn parse_voter(voter: &str) -> Option<BrokerId> {
    let (id, address) = voter.split_once('@')?;
    split_address(address).and(id.parse().ok().map(BrokerId))
}

fn check_bootstrap_servers(
    settings: &Settings,
    controllers: &[Listener],
    notices: &mut Vec<Notice>,
) -> Result<(), ConfigError> {
    let refuse = |cause: String| {
        let help = "name this node's controller listener alone, as it is advertised, or remove the key";
        Err(settings.error(BOOTSTRAP_SERVERS, cause, help))
    };
    let servers = settings.value(BOOTSTRAP_SERVERS);
    for server in servers.list() {
        let Some((host, port)) = split_address(server) else {
            return refuse(format!("`{}` is not host:port", excerpt(server)));
        };
        let on_port =
            || controllers.iter().filter(|listener| [listener.port, listener.advertised_port].contains(&port));
        let is_named = |listener: &Listener| {
            [Some(&listener.host), listener.advertised_host.as_ref()]
                .into_iter()
                .flatten()
                .any(|own| own.eq_ignore_ascii_case(host))
        };
        if on_port().any(|listener| is_loopback(host) || is_named(listener)) {
            continue;
        }
        // The listener goes by this machine's name, and only a resolver could say whether `host` is that machine.
        if servers.list().len() == 1 && on_port().any(|listener| listener.advertised_host.is_none()) {
            let message = format_args!("{host} is taken to be this machine; this node joins no other");
            notices.extend(settings.caution(BOOTSTRAP_SERVERS, message));
            continue;
        }
        return refuse(format!("{server} is not this node's controller listener, and this version runs as one node"));
    }
    Ok(())
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
