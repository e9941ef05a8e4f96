//! Properties files of brokers and clients, configs that are changed at run time, and what TLS is set up from: PEM,
//! certificates and mapping rules.
//!
//! Every file that a setting names is a piece of the input, and settings that would have the system's authorities read
//! go no further than their parser. Nothing here makes a listener's mechanisms or begins a login, which fetch URLs.
#![no_main]

use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use ringmill_config::{BrokerConfig, BrokerScope, ConfigEdit, ConfigOperation, Review, SecuritySettings, TopicConfig};
use ringmill_config::{alter_broker_configs, alter_group_configs, alter_topic_configs, broker_keys, topic_keys};
use ringmill_config::{describe_broker, describe_group, describe_topic, validate_topic_config};
use ringmill_fuzz::{Parts, SEPARATOR, pieces, split};
use ringmill_security::ClientSecurity;
use ringmill_security::tls::{ClientTls, Material, ServerTls};
use ringmill_wire::SecurityProtocol;

libfuzzer_sys::fuzz_target!(init: ringmill_fuzz::offer_seeds(|| PARTS.seeds()), |input: &[u8]| PARTS.check(input));

const PARTS: Parts = Parts(&[
    (check_broker, broker_seeds),
    (check_client, client_seeds),
    (check_edits, edit_seeds),
    (check_stores, store_seeds),
    (check_names, name_seeds),
]);

const SECURED: &str = r#"process.roles=broker,controller
node.id=1
controller.quorum.voters=1@one:9093,2@[::1]:9093
listeners=OUT://:9092,CONTROLLER://one:9093
advertised.listeners=OUT://one:9092
controller.listener.names=CONTROLLER
inter.broker.listener.name=OUT
listener.security.protocol.map=OUT:SASL_SSL,CONTROLLER:SSL
sasl.enabled.mechanisms=PLAIN
sasl.mechanism.inter.broker.protocol=PLAIN
listener.name.out.plain.sasl.jaas.config=M required \
  user_a="\u0062";
listener.name.out.max.connections : 5
ssl.keystore.location=/store
super.users=User:a;User:b
max.connections.per.ip.overrides=host:1,[::1]:2
# A comment
log.dirs=/a,/b
"#;

static DEFAULTS: LazyLock<BrokerConfig> =
    LazyLock::new(|| BrokerConfig::load(None, &[]).expect("the defaults are valid").config);

/// A review agrees with a start, and all that starts can be described.
fn check_broker(input: &[u8]) {
    let mut pieces = pieces(input, SEPARATOR);
    let file = pieces.next().unwrap_or_default();
    let overrides: Vec<_> = pieces.map(|piece| String::from_utf8_lossy(piece).into_owned()).collect();
    let loaded = BrokerConfig::load(Some(file), &overrides);
    assert_eq!(Review::of(file, &overrides).starts(), loaded.is_ok());
    let Ok(config) = loaded.map(|loaded| loaded.config) else { return };
    check_description(&config);
    for listener in &config.listeners {
        config.limits_of(&listener.name);
        config.security_of(&listener.name).for_mechanism("PLAIN").list("sasl.enabled.mechanisms");
    }
}

fn check_description(config: &BrokerConfig) {
    TopicConfig::resolve(config, &BTreeMap::new());
    for entry in describe_broker(config).iter().filter(|entry| entry.key.is_sensitive()) {
        assert!(entry.value.is_none() && entry.synonyms.iter().all(|synonym| synonym.value.is_none()));
    }
}

fn broker_seeds() -> Vec<Vec<u8>> {
    let of_key = broker_keys().map(|key| format!("{}={}", key.name, key.default.unwrap_or("1")).into_bytes());
    let utf16 = "\u{feff}node.id=1\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    of_key.chain([SECURED.into(), utf16, b"ringmill.cpus=0-3,8NEXTringmill.shards=2".into()]).collect()
}

fn check_client(input: &[u8]) {
    let [file, named] = split(input);
    let Ok(settings) = SecuritySettings::of_client(file) else { return };
    let value = |key| settings.get(key).unwrap_or_default();
    let speaks_tls = SecurityProtocol::from_name(value("security.protocol")).is_some_and(|protocol| protocol.has_tls());
    let token_url = value("sasl.oauthbearer.token.endpoint.url");
    if (!speaks_tls || !value("ssl.truststore.location").is_empty())
        && (token_url.is_empty() || token_url.starts_with("file:"))
    {
        _ = ClientSecurity::from_properties(file, &|_| Ok(named.to_vec()));
    }
}

fn client_seeds() -> Vec<Vec<u8>> {
    let seeds = [
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config=M required username=a password=b;"
            .into(),
        "security.protocol=sasl_plaintext\nsasl.mechanisms=SCRAM-SHA-256\nsasl.username=a\nsasl.password=b".into(),
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n\
         sasl.oauthbearer.token.endpoint.url=file:///a%20tokenNEXTe30.eyJzdWIiOiJhIiwiZXhwIjoxfQ.AA"
            .into(),
        format!(
            "security.protocol=SSL\nssl.truststore.location=/a\nssl.keystore.location=/b\nssl.enabled.protocols=TLSv1.2\n\
             ssl.cipher.suites=TLS_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256NEXT{}",
            IDENTITY.pem()
        ),
    ];
    seeds.map(String::into_bytes).into()
}

/// Lines of an operation, a key, `=` and a value. What an edit lets in can be applied and described.
fn check_edits(input: &[u8]) {
    let [resource, lines @ ..] = input else { return };
    let mut configs = BTreeMap::new();
    for line in String::from_utf8_lossy(lines).lines().take(8) {
        let Some((operation, (key, value))) =
            line.split_at_checked(1).and_then(|(operation, rest)| Some((operation, rest.split_once('=')?)))
        else {
            continue;
        };
        let operation = match operation {
            "+" => ConfigOperation::Append(value.to_owned()),
            "-" => ConfigOperation::Subtract(value.to_owned()),
            "!" => ConfigOperation::Delete,
            _ => ConfigOperation::Set(value.to_owned()),
        };
        let edit = ConfigEdit { replace: false, operations: [(key.to_owned(), operation)].into() };
        let edited = match resource & 3 {
            0 => alter_topic_configs(&configs, &edit),
            1 => alter_group_configs(&configs, &edit),
            2 => alter_broker_configs(&configs, &edit, BrokerScope::Broker),
            _ => alter_broker_configs(&configs, &edit, BrokerScope::Cluster),
        };
        configs = edited.unwrap_or(configs);
    }
    match resource & 3 {
        _ if configs.is_empty() => {}
        0 => {
            assert!(validate_topic_config(&configs).is_ok());
            TopicConfig::resolve(&DEFAULTS, &configs);
            describe_topic(&DEFAULTS, &configs);
        }
        1 => _ = (DEFAULTS.groups.check(&configs), describe_group(&DEFAULTS, &configs)),
        2 => check_description(&DEFAULTS.with_dynamic(&BTreeMap::new(), &configs)),
        _ => check_description(&DEFAULTS.with_dynamic(&configs, &BTreeMap::new())),
    }
}

fn edit_seeds() -> Vec<Vec<u8>> {
    let of_topics = topic_keys().map(|key| format!("\0 {}={}", key.name, key.default.unwrap_or("1")));
    let is_dynamic = |line: &(&str, &str)| {
        let operations = [(line.0.to_owned(), ConfigOperation::Set(line.1.to_owned()))].into();
        alter_broker_configs(&BTreeMap::new(), &ConfigEdit { replace: false, operations }, BrokerScope::Cluster).is_ok()
    };
    let of_brokers = broker_keys().map(|key| (key.name, key.default.unwrap_or("1"))).filter(is_dynamic);
    let others = [
        "\0+cleanup.policy=compact\n-cleanup.policy=delete\n leader.replication.throttled.replicas=0:1,1:2",
        "\x01 consumer.session.timeout.ms=50000\n!consumer.session.timeout.ms=",
        "\x02 listener.name.plaintext.ssl.keystore.password=a\n max.connections.per.ip.overrides=a:1",
    ];
    let of_brokers = of_brokers.map(|(key, value)| format!("\x03 {key}={value}"));
    of_topics.chain(of_brokers).chain(others.map(str::to_owned)).map(String::into_bytes).collect()
}

struct Identity {
    key: Vec<u8>,
    certificate: Vec<u8>,
}

static IDENTITY: LazyLock<Identity> = LazyLock::new(|| {
    let mut params = CertificateParams::new(["localhost".to_owned(), "127.0.0.1".to_owned()]).expect("they are names");
    params.distinguished_name.push(DnType::OrganizationalUnitName, " a+b ");
    params.distinguished_name.push(DnType::CustomDnType(vec![1, 2, 840, 113_549, 1, 9, 1]), "a@example.com");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let key = KeyPair::generate().expect("the system has randomness");
    Identity { certificate: params.self_signed(&key).expect("it is valid").der().to_vec(), key: key.serialize_der() }
});

impl Identity {
    fn pem(&self) -> String {
        let block =
            |label, der| format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der));
        block("PRIVATE KEY", &self.key) + &block("CERTIFICATE", &self.certificate)
    }
}

fn tls_settings(rules: &str) -> Option<SecuritySettings> {
    let overrides = [
        "ssl.keystore.location=/store".to_owned(),
        "ssl.truststore.location=/store".to_owned(),
        "ssl.client.auth=required".to_owned(),
        format!("ssl.principal.mapping.rules={rules}"),
    ];
    Some(BrokerConfig::load(None, &overrides).ok()?.config.security_of("PLAINTEXT"))
}

/// `store` is both the key store and the trust store.
fn material(settings: &SecuritySettings, store: &[u8]) -> Material {
    Material::read(settings, &|_| Ok(store.to_vec())).expect("the store is small")
}

/// One piece is a store as it is. Two are a key and a certificate in DER, since mutations seldom get through base64.
fn check_stores(input: &[u8]) {
    let store = match split(input) {
        [store, []] => store.to_vec(),
        [key, certificate] => Identity { key: key.to_vec(), certificate: certificate.to_vec() }.pem().into_bytes(),
    };
    static SETTINGS: LazyLock<SecuritySettings> = LazyLock::new(|| tls_settings("DEFAULT").expect("they are valid"));
    let material = material(&SETTINGS, &store);
    _ = ServerTls::new(&material, SecurityProtocol::Ssl);
    _ = ClientTls::new(&material);
}

fn store_seeds() -> Vec<Vec<u8>> {
    let empty_pkcs12 =
        b"\x30\x16\x02\x01\x03\x30\x11\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01\xa0\x04\x04\x02\x30\0";
    let (pem, Identity { key, certificate }) = (IDENTITY.pem(), &*IDENTITY);
    let texts = [pem.replace('\n', r"\n"), pem.replace("PRIVATE", "ENCRYPTED PRIVATE"), pem].map(String::into_bytes);
    [[key, SEPARATOR, certificate].concat(), certificate.clone(), empty_pkcs12.to_vec()]
        .into_iter()
        .chain(texts)
        .collect()
}

/// Mapping rules, and a client's certificate to apply them to.
fn check_names(input: &[u8]) {
    fn listener(rules: &str) -> Option<ServerTls> {
        ServerTls::new(&material(&tls_settings(rules)?, IDENTITY.pem().as_bytes()), SecurityProtocol::Ssl).ok()
    }
    static USUAL: LazyLock<ServerTls> = LazyLock::new(|| listener("DEFAULT").expect("the store is valid"));
    match split(input) {
        [[], certificate] => _ = USUAL.subject(&certificate.into()),
        [rules, certificate] => _ = listener(&String::from_utf8_lossy(rules)).map(|it| it.subject(&certificate.into())),
    }
}

fn name_seeds() -> Vec<Vec<u8>> {
    let rules = ["", r"RULE:^.*CN=(?<name>[^,]*).*$/${name}@$1\$/U, RULE:a\/b//L,DEFAULT"];
    rules.map(|rules| [rules.as_bytes(), SEPARATOR, &IDENTITY.certificate].concat()).into()
}
