//! Secured listeners, what each of them sees of the security keys, and who may do what.

use ringmill_config::{BrokerConfig, Review, SecuritySettings, describe_broker};
use ringmill_wire::SecurityProtocol::{Plaintext, SaslPlaintext, SaslSsl, Ssl};

use crate::{assert_refused, load, notices, overrides, refusal, show};

const SECURED: &str = "listeners=IN://:1,OUT://:2,LOGIN://:3,OPEN://:4\ninter.broker.listener.name=IN\n\
                       listener.security.protocol.map=IN:ssl,OUT:SASL_SSL,LOGIN:SASL_PLAINTEXT,OPEN:PLAINTEXT\n";

fn secured(more: &str) -> BrokerConfig {
    load(&[SECURED, more].concat()).config
}

#[test]
fn each_listener_has_its_protocol_and_so_has_the_one_that_a_broker_dials() {
    let protocols: Vec<_> = secured("").listeners.iter().map(|listener| listener.protocol).collect();
    assert_eq!(protocols, [Ssl, SaslSsl, SaslPlaintext, Plaintext]);

    let loaded = load(
        "process.roles=broker\ncontroller.listener.names=c\ncontroller.quorum.voters=2@a:1\n\
         listener.security.protocol.map=PLAINTEXT:PLAINTEXT,C:SSL\nlistener.name.c.ssl.keystore.location=/k",
    );
    assert_eq!((loaded.config.protocol_of("C"), loaded.notices), (Ssl, vec![]));
}

#[test]
fn the_quorum_of_a_secured_node_is_not_left_open_by_default() {
    let file = "listeners=SSL://:1,C://:2\ncontroller.listener.names=C\nsecurity.inter.broker.protocol=SSL";
    assert_refused(&[(file, "listener C has no security protocol")]);
}

#[test]
fn a_mechanisms_setting_beats_the_listeners_which_beats_the_brokers() {
    let config = secured(
        "connections.max.reauth.ms=1\nlistener.name.OUT.connections.max.reauth.ms=2\n\
         listener.name.out.scram-sha-256.connections.max.reauth.ms=3",
    );
    let lifetime =
        |listener, mechanism| config.security_of(listener).for_mechanism(mechanism).number("connections.max.reauth.ms");
    assert_eq!(
        [lifetime("LOGIN", "SCRAM-SHA-256"), lifetime("OUT", "PLAIN"), lifetime("OUT", "SCRAM-SHA-256")],
        [Some(1), Some(2), Some(3)]
    );
    assert_eq!(config.security_of("OUT").list("ssl.enabled.protocols"), ["TLSv1.2", "TLSv1.3"]);
}

#[test]
fn a_listeners_store_is_set_by_the_file_an_override_or_a_client() {
    let name = "listener.name.in.ssl.keystore.location";
    let file = format!("{SECURED}ssl.keystore.location=/all\n{name}=/file");
    let started = BrokerConfig::load(Some(file.as_bytes()), &[format!("{name}=/override")]).unwrap().config;
    let changed = started.with_dynamic(&overrides(""), &overrides(&format!("{name}=/new")));

    assert_eq!(started.security_of("IN").get("ssl.keystore.location"), Some("/override"));
    assert_eq!(changed.security_of("IN").get("ssl.keystore.location"), Some("/new"));
    assert_eq!(changed.security_of("OUT"), started.security_of("OUT"));
    let behind = format!("{name}=/override/4 ssl.keystore.location=/all/4");
    assert_eq!(show(&describe_broker(&started), name), format!("/override/4 {behind}"));
    assert_eq!(show(&describe_broker(&changed), name), format!("/new/2 {name}=/new/2 {behind}"));
}

#[test]
fn jaas_lines_pem_text_and_rules_are_read_as_they_stand_and_secrets_are_never_shown() {
    let config = secured(
        "listener.name.out.plain.sasl.jaas.config=Module required \\\r\n   user_a=\"hunter2 # ${\" \\\r\n\tb='';\r\n\
         ssl.keystore.key=-----BEGIN KEY-----\\\r\n  hunter2=\\\r\n  -----END KEY-----\r\n\
         ssl.key.password=\"hunter2\";\nssl.principal.mapping.rules=RULE:^CN=(?<n>[^;]*) #\\\\w$/${n}/L, DEFAULT",
    );
    let seen = config.security_of("OUT").for_mechanism("PLAIN");
    assert_eq!(seen.get("sasl.jaas.config"), Some("Module required user_a=\"hunter2 # ${\" b='';"));
    assert_eq!(seen.get("ssl.keystore.key"), Some("-----BEGIN KEY-----hunter2=-----END KEY-----"));
    assert_eq!(seen.get("ssl.key.password"), Some("\"hunter2\";"));
    assert_eq!(seen.get("ssl.principal.mapping.rules"), Some(r"RULE:^CN=(?<n>[^;]*) #\w$/${n}/L, DEFAULT"));

    let error = seen.error("sasl.jaas.config", "it is wrong", "");
    assert_eq!(error.to_string(), "line 4: listener.name.out.plain.sasl.jaas.config=[hidden]: it is wrong");
    assert!(!format!("{seen:?} {config:?} {:?}", describe_broker(&config)).contains("hunter2"));
}

#[test]
fn a_placeholder_never_passes_for_a_password() {
    for line in ["ssl.key.password=${file:/s:k}", "listener.name.login.plain.sasl.jaas.config=M user_a=\"${A}\";"] {
        assert!(refusal(&[SECURED, line].concat()).contains("=[hidden]: Ringmill does not expand"), "{line}");
    }
    assert!(SecuritySettings::of_client(b"sasl.password=${PASSWORD}").is_err());
}

#[test]
fn a_setting_that_guards_less_than_it_seems_to_is_pointed_out() {
    for (line, expected) in [
        ("listener.name.ot.ssl.client.auth=required", "no listener is named OT"),
        ("listener.name.login.ssl.client.auth=required", "that listener does not use TLS"),
        ("listener.name.in.sasl.enabled.mechanisms=PLAIN", "that listener does not use SASL"),
        ("listener.name.in.socket.request.max.bytes=5", "it cannot be set for one listener"),
        ("ssl.client.auth=required", "only listener.name.out.ssl.client.auth applies"),
        ("allow.everyone.if.no.acl.found=false", "authorizer.class.name is not set"),
        ("super.users=User:a,User:b", "is read as one name"),
        ("super.users=user:a", "matches nobody"),
    ] {
        let file = [SECURED, line].concat();
        assert!(matches!(&notices(&file)[..], [notice] if notice.contains(expected)), "{:?}", notices(&file));
        assert!(format!("{:?}", Review::of(file.as_bytes(), &[]).findings[3]).contains(expected), "{line}");
    }
}

#[test]
fn kafkas_authorizers_switch_acls_on() {
    for class in ["org.apache.kafka.metadata.authorizer.StandardAuthorizer", "kafka.security.authorizer.AclAuthorizer"]
    {
        let loaded = load(&format!("authorizer.class.name={class}\nsuper.users=User:a; User:CN=b,O=c d;"));
        assert!(loaded.config.access.has_authorizer && loaded.notices.is_empty());
        assert_eq!(loaded.config.access.super_users, ["User:a", "User:CN=b,O=c d"]);
    }
    assert!(!load("authorizer.class.name=").config.access.has_authorizer);
    assert_refused(&[("super.users=admin", "like User:alice"), ("ringmill.node.principals=User:a;b", "`b` is not")]);
}

#[test]
fn http_leaves_loopback_only_with_credentials() {
    let http =
        load("ringmill.http.listener=:9644\nringmill.http.credentials=ops:hunter2:x").config.http_listener.unwrap();
    assert_eq!(http.credentials, Some(("ops".to_owned(), "hunter2:x".to_owned())));
    assert!(!format!("{http:?}").contains("hunter2"));
    assert_refused(&[
        ("ringmill.http.listener=0.0.0.0:9644", "set ringmill.http.credentials"),
        ("ringmill.http.credentials=ops:", "=[hidden]: this is not a user and a password"),
    ]);
}

#[test]
fn a_clients_file_gives_its_security_keys_and_no_others() {
    let file = "\u{feff}acks=all\r\nSecurity.Protocol = sasl_ssl \r\nsasl.password=hunter2\r\nnum.partitions=x\r\n\
                ssl.endpoint.identification.algorithm=\r\n";
    let settings = SecuritySettings::of_client(file.as_bytes()).unwrap();
    let keys = ["security.protocol", "sasl.password", "ssl.endpoint.identification.algorithm", "acks"];
    assert_eq!(keys.map(|key| settings.get(key)), [Some("SASL_SSL"), Some("hunter2"), Some(""), None]);
    assert!(!format!("{settings:?}").contains("hunter2"));
    assert!(SecuritySettings::of_client(b"security.protocol=TLS").unwrap_err().help().contains("SASL_SSL"));
}

#[test]
fn a_setting_that_would_be_lost_under_a_wrong_prefix_or_name_is_refused() {
    for (line, cause) in [
        ("listener.name.out.scram-sha512.connections.max.reauth.ms=1", "`scram-sha512.` is not a mechanism's prefix"),
        ("listener.name.out.plain.ssl.client.auth=required", "TLS is set for a listener, and not for a mechanism"),
        ("ringmill.node.principal=User:a", "ringmill.node.principals"),
    ] {
        assert_refused(&[(&[SECURED, line].concat(), cause)]);
    }
}

#[test]
fn librdkafkas_inline_authority_is_trusted_and_its_revocation_list_is_refused() {
    let settings = SecuritySettings::of_client(b"ssl.ca.pem=authority").unwrap();
    assert_eq!(settings.get("ssl.truststore.certificates"), Some("authority"));
    let refusal = SecuritySettings::of_client(b"ssl.crl.location=/revoked").unwrap_err();
    assert!(refusal.to_string().contains("no revocation lists"));
}
