//! Runs through TLS, with a login, and under a quota.

use std::fs;

use ringmill_net::client::requests::text;
use ringmill_wire::messages::AlterClientQuotasRequest;
use ringmill_wire::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};

use crate::bench::{attempt, run, verified};
use crate::broker::Broker;
use crate::certificates::Authority;

#[test]
fn a_run_over_tls_outlasts_its_sessions_and_a_wrong_password_ends_it_at_once() {
    let (mut broker, authority, directory) = (Broker::stopped(), Authority::new("ours"), tempfile::tempdir().unwrap());
    let file = |name: &str, contents: String| {
        fs::write(directory.path().join(name), contents).unwrap();
        directory.path().join(name).display().to_string()
    };
    broker.settings = vec![
        "listener.security.protocol.map=PLAINTEXT:SASL_SSL,CONTROLLER:PLAINTEXT".to_owned(),
        "ssl.keystore.type=PEM".to_owned(),
        format!("ssl.keystore.location={}", file("broker.pem", authority.server("broker").pem())),
        "ssl.truststore.type=PEM".to_owned(),
        format!("ssl.truststore.location={}", file("ca.pem", authority.pem())),
        "sasl.enabled.mechanisms=PLAIN".to_owned(),
        "sasl.mechanism.inter.broker.protocol=PLAIN".to_owned(),
        "listener.name.plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule \
         required username=a password=right user_a=right;"
            .to_owned(),
        "connections.max.reauth.ms=1000".to_owned(),
    ];
    broker.resume();
    let with = |password: &str| {
        let trust = format!("ssl.ca.location={}", file("trusted.pem", authority.pem()));
        let login = format!("sasl.mechanism=PLAIN\nsasl.username=a\nsasl.password={password}");
        format!("--command-config {}", file("client", format!("security.protocol=SASL_SSL\n{trust}\n{login}")))
    };

    let load = "--partitions 4 --producers 2 --consumers 1 --rate 3000 --records 4200 --idempotent --json -";
    let done = attempt(&broker.address, &format!("{load} --warm-up 0s {}", with("right"))).results();
    assert_eq!(verified(&done), [4200, 0, 0, 0]);
    // A machine that stands still for a quarter of a session loses a connection. Without new logins, all are lost.
    assert!(done.errors.values().sum::<u64>() < 3, "{:?}", done.errors);
    attempt(&broker.address, &format!("--timeout 10m {}", with("wrong"))).assert_failed(1, "the login failed");
    attempt(&broker.address, "").assert_failed(1, "--command-config");
}

#[test]
fn producers_and_consumers_wait_as_a_quota_tells_them() {
    let broker = Broker::start();
    let entity =
        EntityData::default().with_entity_type(text("client-id")).with_entity_name(Some(text("ringmill-bench")));
    let rates =
        ["producer_byte_rate", "consumer_byte_rate"].map(|key| OpData::default().with_key(text(key)).with_value(2e4));
    let entry = EntryData::default().with_entity(vec![entity]).with_ops(rates.into());
    assert_eq!(broker.call(&AlterClientQuotasRequest::default().with_entries(vec![entry])).entries[0].error_code, 0);

    for flags in ["--records 45 --no-verify --keep-topic", "--producers 0 --consumers 1"] {
        let done = run(&broker.address, &format!("--topic held --partitions 1 {flags}"));
        assert_eq!(done.produced.records + done.consumed.records, 45);
        assert!(done.warnings.iter().any(|warning| warning.starts_with("a quota held")), "{:?}", done.warnings);
    }
}
