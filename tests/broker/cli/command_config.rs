//! `--command-config`, and the checks of a broker's own stores and logins.

use super::run::ringmill;
use super::topic::{against, assert_tells, feeding};
use crate::harness::certificates::Authority;
use crate::harness::{Broker, Client, eventually, login, ringmill_only};

const ACCOUNTS: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required user_alice=\"hunter2\";";

#[test]
fn each_protocol_is_spoken_and_each_mismatch_fails_at_once_with_its_cause() {
    let (mut broker, authority) = (Broker::stopped(), Authority::new("ours"));
    let [tls, sasl, both] = [("TLS", "SSL"), ("LOGIN", "SASL_PLAINTEXT"), ("BOTH", "SASL_SSL")]
        .map(|(name, protocol)| broker.add_listener(name, protocol));
    let (keys, trusted) =
        (broker.file("broker.pem", authority.server("broker").pem()), broker.file("ca.pem", authority.pem()));
    broker.set("ssl.keystore.type", "PEM").set("ssl.keystore.location", keys);
    broker.set("ssl.truststore.type", "PEM").set("ssl.truststore.location", &trusted);
    broker.set("listener.name.tls.ssl.client.auth", "required").set("sasl.enabled.mechanisms", "PLAIN");
    broker.set("listener.name.login.plain.sasl.jaas.config", ACCOUNTS);
    broker.set("listener.name.both.plain.sasl.jaas.config", ACCOUNTS).boot();

    let trusting = |path: &str| format!("ssl.truststore.type=PEM\r\nssl.truststore.location={path}\r\n");
    let over_tls = format!("\u{feff}security.protocol=ssl\r\nacks=all\r\n{}", trusting(&trusted));
    let own_keys = broker.file("alice.pem", authority.client("alice").pem());
    let mutual = format!("{over_tls}ssl.keystore.type=PEM\nssl.keystore.location={own_keys}\n");
    let logged_in =
        format!("{}\n{}security.protocol=SASL_SSL\n", login("PLAIN", "alice", "hunter2"), trusting(&trusted));
    // With a timeout beyond the test's own deadline, only giving up at once passes.
    let run = |address, properties: &str, command: &str| {
        let file = broker.file("client.properties", properties);
        feeding(address, b"one\n", &format!("{command} --timeout 10m --command-config {file}"))
    };
    run(tls, &mutual, "topic create orders").output();
    run(sasl, &login("PLAIN", "alice", "hunter2"), "topic produce orders").output();
    assert_eq!(run(both, &logged_in, "topic consume orders --exit-at-end").output(), "one\n");

    let foreign = logged_in.clone() + &trusting(&broker.file("foreign.pem", Authority::new("theirs").pem()));
    for (address, properties, cause) in [
        (tls, "", "security.protocol=SSL or SASL_SSL"),
        (sasl, "", "wants a login"),
        (both, &over_tls, "wants a login"),
        (tls, &over_tls, "ertificate"),
        (both, &foreign, "TLS failed"),
        (broker.address, &over_tls, "check that this Kafka listener has TLS"),
        (broker.address, &login("PLAIN", "alice", "hunter2"), "takes no login"),
        (sasl, &login("PLAIN", "alice", "hunter3"), "the login failed"),
        (sasl, &login("SCRAM-SHA-256", "alice", "hunter2"), "does not take SCRAM-SHA-256"),
        (tls, &format!("{over_tls}{}", trusting("/no/such/store")), "/no/such/store"),
    ] {
        let failure = run(address, properties, "topic list").failure();
        assert!(failure.contains(cause) && !failure.contains("hunter"), "{cause:?} is not in {failure}");
    }
    assert_tells(&against(tls, "topic list --command-config /no/such/file").failure(), "cannot read /no/such/file");
}

#[test]
fn a_consumer_outlasts_its_session() {
    let mut broker = Broker::stopped();
    let secure = broker.add_listener("SECURE", "SASL_PLAINTEXT");
    broker.set("sasl.enabled.mechanisms", "PLAIN").set("listener.name.secure.plain.sasl.jaas.config", ACCOUNTS);
    broker.set("connections.max.reauth.ms", 400).boot();
    let (topic, alice) = (broker.client().new_topic(1, &[]).name, login("PLAIN", "alice", "hunter2"));
    let consume = format!("topic consume {topic} -n 1 --command-config {}", broker.file("alice.properties", &alice));
    let consumer = std::thread::spawn(move || against(secure, &consume));
    let mut witness = Client::open_as(secure, &alice).unwrap();
    eventually("a session ends", || witness.run(async |connection| connection.metadata(None).await).is_err());
    feeding(broker.address, b"late\n", &format!("topic produce {topic}")).output();
    assert_eq!(consumer.join().unwrap().output(), "late\n");
}

#[test]
fn config_check_and_doctor_find_the_store_or_the_login_that_would_stop_a_start() {
    ringmill_only!();
    let mut broker = Broker::stopped();
    broker.add_listener("SECURE", "SASL_SSL");
    let (keys, jaas) = (
        broker.file("broker.pem", Authority::new("ours").server("broker").pem()),
        "listener.name.secure.plain.sasl.jaas.config",
    );
    broker.set("ssl.keystore.type", "PEM").set("ssl.keystore.location", keys);
    broker.set("sasl.enabled.mechanisms", "PLAIN").set(jaas, ACCOUNTS);
    let file = broker.properties().display().to_string();
    let unfinished = format!("{jaas}={}", ACCOUNTS.trim_end_matches(['"', ';']));
    for verb in [&["config", "check", &file][..], &["doctor", &file]] {
        ringmill(verb).output();
        for (setting, cause) in [("ssl.keystore.location=/no/such/store", "/no/such/store"), (&unfinished, jaas)] {
            let ran = ringmill(&[verb, &["--override", setting]].concat());
            assert!(!format!("{ran:?}").contains("hunter2"), "{ran:#?}");
            assert_tells(&ran.failure(), cause);
        }
    }
}
