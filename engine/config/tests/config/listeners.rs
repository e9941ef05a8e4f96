//! What is bound, and what clients are told.

use ringmill_config::{Listener, NoticeKind};

use crate::{assert_refused, load};

fn listener(name: &str, host: &str, port: u16, advertised_host: Option<&str>, advertised_port: u16) -> Listener {
    let advertised_host = advertised_host.map(str::to_owned);
    Listener {
        name: name.to_owned(),
        protocol: Default::default(),
        host: host.to_owned(),
        port,
        advertised_host,
        advertised_port,
    }
}

#[test]
fn each_listener_is_paired_with_its_advertised_address() {
    let config = load(
        "listeners=inside://0.0.0.0:9092,OUTSIDE://[::]:9094,CONTROLLER://0.0.0.0:9093\n\
         advertised.listeners=OUTSIDE://[2001:db8::1]:443,INSIDE://broker_1:9092\n\
         listener.security.protocol.map=INSIDE:PLAINTEXT, OUTSIDE:PLAINTEXT, CONTROLLER:PLAINTEXT\n\
         controller.listener.names=CONTROLLER\ninter.broker.listener.name=INSIDE",
    )
    .config;
    assert_eq!(
        config.listeners,
        [
            listener("INSIDE", "0.0.0.0", 9092, Some("broker_1"), 9092),
            listener("OUTSIDE", "::", 9094, Some("2001:db8::1"), 443)
        ]
    );
    assert_eq!(config.controller_listeners, [listener("CONTROLLER", "0.0.0.0", 9093, None, 9093)]);
}

#[test]
fn listeners_may_share_port_zero_or_a_port_across_ip_versions() {
    for listeners in ["PLAINTEXT://h:0,C://h:0", "PLAINTEXT://127.0.0.1:1,C://[::1]:1"] {
        let config = load(&format!("listeners={listeners}\ncontroller.listener.names=C")).config;
        assert_eq!(config.listeners[0].port, config.controller_listeners[0].port);
    }
}

#[test]
fn a_listener_left_out_of_the_advertised_ones_is_advertised_as_bound() {
    let loaded = load(
        "listeners=PLAINTEXT://:1,B://b:2\nadvertised.listeners=PLAINTEXT://a:1\n\
         listener.security.protocol.map=PLAINTEXT:PLAINTEXT,B:PLAINTEXT",
    );
    assert_eq!(loaded.config.listeners[1], listener("B", "b", 2, Some("b"), 2));
    assert_eq!(loaded.notices[0].kind, NoticeKind::Caution);
}

#[test]
fn listeners_that_kafka_refuses_are_refused() {
    assert_refused(&[
        ("listeners=", "1 to 64 listeners"),
        ("listeners=localhost:9092", "NAME://host:port"),
        ("listeners=PLAINTEXT://localhost", "is not a listener"),
        ("listeners=PLAINTEXT://:65536", "up to 65535"),
        ("listeners=PLAINTEXT://:1 PLAINTEXT://:2", "commas between"),
        ("listeners=PLAINTEXT://:1,PLAINTEXT://:2", "two listeners are named PLAINTEXT"),
        ("listeners=PLAINTEXT://a:1,C://b:1\ncontroller.listener.names=C", "share port 1"),
        ("listeners=A://:1", "add A:PLAINTEXT to listener.security.protocol.map"),
        ("listeners=PLAINTEXT://0.0.0.0:9092", "set advertised.listeners"),
        ("advertised.listeners=PLAINTEXT://0.0.0.0:9092", "0.0.0.0, which is no address"),
        ("advertised.listeners=PLAINTEXT://a:1,B://b:2", "no listener named B"),
        ("listener.security.protocol.map=PLAINTEXT:TLS", "is not NAME:PROTOCOL"),
        ("listeners=PLAINTEXT://:1,CONTROLLER://:2", "set controller.listener.names=CONTROLLER"),
        ("controller.listener.names=CONTROLLER", "no listener named CONTROLLER"),
        ("controller.listener.names=PLAINTEXT", "none is left for clients"),
        ("listeners=A://:1\nlistener.security.protocol.map=A:PLAINTEXT", "set inter.broker.listener.name"),
        ("inter.broker.listener.name=PLAINTEXT\nsecurity.inter.broker.protocol=PLAINTEXT", "keep one of the two"),
    ]);
}
