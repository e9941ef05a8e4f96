//! SASL logins, by both handshake versions, and sessions that end.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ringmill_net::client::{ClientError, requests};
use ringmill_security::sasl::{ClientExchange, Login};
use ringmill_wire::messages::describe_configs_request::DescribeConfigsResource;
use ringmill_wire::messages::{
    ApiVersionsRequest, DescribeConfigsRequest, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
};
use ringmill_wire::{ErrorCode, decode_response};

use crate::harness::batches::batch;
use crate::harness::frames::{encoded, frame, request};
use crate::harness::{Broker, Client, eventually, login, ringmill_only, security};

const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];
const SECRET: &str = "correct-horse";

fn start(settings: &[(&str, &str)]) -> (Broker, SocketAddr) {
    let mut broker = Broker::stopped();
    let address = broker.add_listener("LOGIN", "SASL_PLAINTEXT");
    let plain = "org.apache.kafka.common.security.plain.PlainLoginModule";
    let jaas = format!(r#"{plain} required user_alice="{SECRET}" user_bob="{SECRET}";"#);
    let scram = ["256", "512"].map(|bits| format!("SCRAM-SHA-{bits}=[name=alice,password={SECRET}]"));
    broker.set("sasl.enabled.mechanisms", MECHANISMS.join(",")).set("listener.name.login.plain.sasl.jaas.config", jaas);
    broker.set("ringmill.scram.bootstrap.users", scram.join(";")).set_all(settings).boot();
    (broker, address)
}

fn credentials(mechanism: &str, user: &str) -> Login {
    security(&login(mechanism, user, SECRET)).login.unwrap()
}

fn handshake(client: &mut Client, version: i16, mechanism: &str) -> ErrorCode {
    let request = SaslHandshakeRequest::default().with_mechanism(requests::text(mechanism));
    ErrorCode::from_code(client.call_at(version, &request).error_code)
}

fn authenticate(client: &mut Client, token: Vec<u8>) -> SaslAuthenticateResponse {
    client.call_at(2, &SaslAuthenticateRequest::default().with_auth_bytes(token.into()))
}

fn is_served(client: &mut Client) -> bool {
    client.exchange_raw(&encoded(4, &requests::metadata(Some(&[])))).is_some()
}

fn next_token(exchange: &mut ClientExchange, challenge: &[u8]) -> String {
    String::from_utf8(exchange.step(challenge).unwrap().unwrap()).unwrap()
}

#[test]
fn the_right_password_gets_in_and_a_wrong_one_is_told_late_and_no_more_than_an_unknown_user() {
    ringmill_only!();
    let (broker, address) = start(&[]);
    let topic = broker.client().new_topic(1, &[]);
    for (mechanism, offset) in MECHANISMS.into_iter().zip(0..) {
        let mut alice = Client::open_as(address, &login(mechanism, "alice", SECRET)).unwrap();
        assert_eq!(alice.produce(&topic, 0, batch(&["a"])), offset);

        let began = Instant::now();
        let [wrong, unknown] = [("alice", "wrong-battery"), ("mallory", SECRET)]
            .map(|(user, password)| Client::open_as(address, &login(mechanism, user, password)).err().unwrap());
        assert!(began.elapsed() >= Duration::from_millis(200));
        assert!(matches!(wrong, ClientError::Login(_)), "{wrong}");
        assert_eq!(wrong.to_string(), unknown.to_string());
    }

    let resource = DescribeConfigsResource::default().with_resource_type(4).with_resource_name(requests::text("1"));
    let request = DescribeConfigsRequest::default().with_include_synonyms(true);
    let configs = broker.client().call(&request.with_resources(vec![resource.with_configuration_keys(None)]));
    eventually("the failure is logged", || broker.logged(&["login by SCRAM-SHA-512 failed", "mallory"]));
    let shown = format!("{configs:?}{}", broker.log());
    assert!(shown.contains("sasl.jaas.config") && !shown.contains(SECRET) && !shown.contains("wrong-battery"));
}

#[test]
fn before_its_login_a_client_may_ask_for_versions_and_nothing_else() {
    ringmill_only!();
    let (broker, address) = start(&[("sasl.server.max.receive.size", "1000")]);
    let connect = || Client::connect(address).unwrap();

    let mut client = connect();
    let answer = client.exchange_raw(&request(18, 99, &[0])).unwrap();
    let (_, too_new) = decode_response::<ApiVersionsRequest>(answer, 0).unwrap();
    assert_eq!((too_new.error_code, too_new.api_keys.len()), (ErrorCode::UnsupportedVersion.code(), 1));
    let plain = credentials("PLAIN", "alice");
    client.run(async |connection| connection.negotiate().await.and(connection.log_in(&plain).await)).unwrap();
    assert!(is_served(&mut client));
    assert_eq!(handshake(&mut client, 1, "PLAIN"), ErrorCode::IllegalSaslState);

    assert!(!is_served(&mut connect()));
    let mut halfway = connect();
    assert_eq!(handshake(&mut halfway, 1, "PLAIN"), ErrorCode::None);
    assert!(!is_served(&mut halfway));
    let mut stranger = connect();
    assert_eq!(handshake(&mut stranger, 1, "GSSAPI"), ErrorCode::UnsupportedSaslMechanism);
    assert!(!is_served(&mut stranger));
    assert_eq!(connect().exchange_raw(&1001_i32.to_be_bytes()), None);
    eventually("the limit is logged", || broker.logged(&["over 1000 bytes", "sasl.server.max.receive.size"]));
}

#[test]
fn after_a_handshake_of_version_0_tokens_are_bare_frames() {
    ringmill_only!();
    let (_broker, address) = start(&[]);
    for mechanism in MECHANISMS {
        let (mut client, mut exchange) = (Client::connect(address).unwrap(), credentials(mechanism, "alice").begin());
        assert_eq!(handshake(&mut client, 0, mechanism), ErrorCode::None);
        let mut challenge = Vec::new();
        while let Some(token) = exchange.step(&challenge).unwrap() {
            challenge = client.exchange_raw(&frame(&token)).unwrap().to_vec();
        }
        assert!(is_served(&mut client));
    }
    let mut client = Client::connect(address).unwrap();
    handshake(&mut client, 0, "PLAIN");
    assert_eq!(client.exchange_raw(&frame(b"\0alice\0wrong")), None);
}

#[test]
fn a_scram_proof_holds_only_with_the_exact_nonce() {
    ringmill_only!();
    let (_broker, address) = start(&[]);
    let outcome = |nonce: fn(&str, &str) -> String| {
        let (mut client, mut exchange) =
            (Client::connect(address).unwrap(), credentials(MECHANISMS[1], "alice").begin());
        handshake(&mut client, 1, MECHANISMS[1]);
        let first = next_token(&mut exchange, b"");
        let challenge = authenticate(&mut client, first.clone().into()).auth_bytes;
        let field = |text: &str| text.split(',').find_map(|part| part.strip_prefix("r=")).unwrap().to_owned();
        let (own, given) = (field(&first), field(str::from_utf8(&challenge).unwrap()));
        let last = next_token(&mut exchange, &challenge).replace(&given, &nonce(&own, &given));
        assert!(last.starts_with(&format!("c={}", BASE64_STANDARD.encode("n,,"))));
        ErrorCode::from_code(authenticate(&mut client, last.into()).error_code)
    };
    assert_eq!(outcome(|_, given| given.into()), ErrorCode::None);
    assert_eq!(outcome(|own, given| format!("{own}{given}")), ErrorCode::SaslAuthenticationFailed);
    assert_eq!(outcome(|own, _| own.into()), ErrorCode::SaslAuthenticationFailed);
}

#[test]
fn a_session_ends_unless_the_same_user_renews_it_by_the_same_mechanism() {
    ringmill_only!();
    let (broker, address) = start(&[("connections.max.reauth.ms", "1000")]);
    let [mut renewer, mut lapser, mut swapper, mut changer] =
        [(); 4].map(|()| Client::open_as(address, &login("PLAIN", "alice", SECRET)).unwrap());
    let renew = |client: &mut Client, mechanism, user| {
        client.run(async |it| it.log_in(&credentials(mechanism, user)).await.map(|()| it.session_lifetime()))
    };

    assert!(matches!(renew(&mut swapper, "PLAIN", "bob"), Err(ClientError::Login(_))));
    assert!(matches!(renew(&mut changer, "SCRAM-SHA-256", "alice"), Err(ClientError::Login(_))));
    assert!(!is_served(&mut swapper) && !is_served(&mut changer));

    eventually("the session ends", || !is_served(&mut lapser));
    eventually("that is logged", || broker.logged(&["session of User:alice has ended"]));
    assert_eq!(renew(&mut renewer, "PLAIN", "alice").unwrap(), Some(Duration::from_secs(1)));
    assert!(is_served(&mut renewer));
}
