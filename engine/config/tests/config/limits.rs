//! The limits on connections.

use ringmill_config::ListenerLimits;

use crate::{assert_refused, load, overrides};

#[test]
fn by_default_nothing_limits_an_address_or_a_listener() {
    let config = load("").config;
    assert_eq!((config.limits.per_address, config.limits.creation_rate), (i32::MAX as usize, None));
    assert_eq!(config.limits_of("PLAINTEXT"), ListenerLimits::default());
}

#[test]
fn overrides_name_hosts_and_addresses_of_either_version() {
    let file = "max.connections.per.ip=0\nmax.connections.per.ip.overrides=gateway:5, 10.0.0.9 : 0,[::1]:2,fe80::1:3,";
    let expected = [("gateway", 5), ("10.0.0.9", 0), ("::1", 2), ("fe80::1", 3)];
    assert_eq!(load(file).config.limits.per_address_overrides, expected.map(|(host, count)| (host.to_owned(), count)));
    assert_refused(&[
        ("max.connections.per.ip=0", "nobody could connect"),
        ("max.connections.per.ip.overrides=gateway", "not a list of host:count"),
        ("max.connections.per.ip.overrides=a:-1", "not a list of host:count"),
        ("max.connections.per.ip.overrides=10.0.0.0/8:5", "not a list of host:count"),
    ]);
}

#[test]
fn a_listeners_limits_stand_beside_the_brokers_and_follow_dynamic_configs() {
    let config = load("max.connections=9\nlistener.name.plaintext.max.connections=3").config;
    assert_eq!((config.max_connections, config.limits_of("PLAINTEXT").max_connections), (9, Some(3)));

    let cluster = overrides("listener.name.plaintext.max.connection.creation.rate=7;max.connections.per.ip=2");
    let config = config.with_dynamic(&cluster, &overrides("listener.name.plaintext.max.connections=4"));
    assert_eq!(config.limits_of("PLAINTEXT"), ListenerLimits { max_connections: Some(4), creation_rate: Some(7) });
    assert_eq!((config.limits.per_address, config.limits.creation_rate), (2, None));
}
