//! TLS listeners, client certificates, and stores that change under a running broker.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use ringmill_net::client::{ClientError, requests};
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::IncrementalAlterConfigsRequest;
use ringmill_wire::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};

use super::stores::{equip, trusting};
use crate::harness::batches::{batch, noise};
use crate::harness::certificates::Authority;
use crate::harness::{Broker, Client, DEADLINE, eventually, ringmill_only};

fn start(authority: &Authority, settings: &[(&str, &str)]) -> (Broker, SocketAddr) {
    let mut broker = Broker::stopped();
    let address = broker.add_listener("SECURE", "SSL");
    equip(&mut broker, &authority.server("broker"), authority);
    broker.set_all(settings).boot();
    (broker, address)
}

fn set_keystore(client: &mut Client, path: &str) -> ErrorCode {
    let config = AlterableConfig::default().with_name(requests::text("listener.name.secure.ssl.keystore.location"));
    let resource = AlterConfigsResource::default().with_resource_type(4).with_resource_name(requests::text("1"));
    let resource = resource.with_configs(vec![config.with_value(Some(requests::text(path)))]);
    let response = client.call(&IncrementalAlterConfigsRequest::default().with_resources(vec![resource]));
    ErrorCode::from_code(response.responses[0].error_code)
}

#[test]
fn records_of_every_size_cross_tls_whole_while_the_connection_moves_between_shards() {
    ringmill_only!();
    let authority = Authority::new("ours");
    let (broker, address) = start(&authority, &[("ringmill.move.interval.ms", "0")]);
    let mut client = Client::open_as(address, &trusting(&broker, &authority, None)).unwrap();
    let topic = client.new_topic(4, &[]);

    let sizes = [1, 16_200, 16_384, 131_000, 131_072, 900_000, 5, 1_000_000];
    let values = |partition: i32| sizes.map(|size| noise(partition as u64, size));
    let requests = (0..sizes.len()).flat_map(|place| (0..4).map(move |partition| (partition, place)));
    let all: Vec<_> = (0..4).map(values).collect();
    let requests = requests.map(|(at, place)| requests::produce(&topic, [(at, batch(&[&all[at as usize][place]]))]));
    for pending in requests.map(|request| client.enqueue(&request)).collect::<Vec<_>>() {
        assert_eq!(client.receive(pending).responses[0].partition_responses[0].error_code, 0);
    }
    for partition in 0..4 {
        assert!(client.values(&topic, partition) == all[partition as usize]);
    }
}

#[test]
fn only_a_valid_certificate_of_a_trusted_authority_gets_in_and_its_subject_is_the_principal() {
    ringmill_only!();
    let (ours, theirs) = (Authority::new("ours"), Authority::new("theirs"));
    let settings = [
        ("listener.name.secure.ssl.client.auth", "required"),
        ("ssl.principal.mapping.rules", "RULE:^CN=(.*)$/$1/L,DEFAULT"),
        ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
        ("super.users", "User:admin"),
    ];
    let (broker, address) = start(&ours, &settings);
    let open = |identity| Client::open_as(address, &trusting(&broker, &ours, identity));

    let (admin, alice) = (ours.client("ADMIN"), ours.client("alice"));
    let topic = open(Some(&admin)).unwrap().new_topic(1, &[]);
    assert_eq!(
        open(Some(&alice)).unwrap().describe(&topic.name).error_code,
        ErrorCode::TopicAuthorizationFailed.code()
    );

    for identity in [None, Some(&ours.expired("admin")), Some(&theirs.client("admin"))] {
        let refusal = Client::open_as(address, &trusting(&broker, &ours, identity)).err().unwrap();
        assert!(matches!(refusal, ClientError::Tls(_)), "{refusal}");
    }
    eventually("the cause is logged", || broker.logged(&["TLS handshake failed", "expired"]));
    assert!(matches!(Client::open_as(address, &trusting(&broker, &theirs, Some(&admin))), Err(ClientError::Tls(_))));
    assert!(Client::try_open(address).is_err());
    eventually("the cause is logged", || broker.logged(&["does not speak TLS"]));
}

#[test]
fn a_replaced_store_serves_new_connections_and_a_broken_one_changes_nothing() {
    ringmill_only!();
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let (broker, address) = start(&old, &[("ringmill.ssl.reload.interval.ms", "50")]);
    let [by_old, by_new] = [&old, &new].map(|authority| trusting(&broker, authority, None));
    let mut early = Client::open_as(address, &by_old).unwrap();

    broker.file("keys.pem", "half written");
    eventually("the fault is logged", || broker.logged(&["SECURE keeps the certificates that it has"]));
    assert!(Client::open_as(address, &by_old).is_ok());

    broker.file("keys.pem", new.server("broker").pem());
    eventually("the new certificate is shown", || Client::open_as(address, &by_new).is_ok());
    assert!(Client::open_as(address, &by_old).is_err());
    assert!(!early.has_topic("nothing"));
}

#[test]
fn a_dynamic_config_reloads_a_store_at_once_and_is_refused_if_that_cannot_be_used() {
    ringmill_only!();
    let [first, second, third] = ["first", "second", "third"].map(Authority::new);
    let (mut broker, address) = start(&first, &[("ringmill.ssl.reload.interval.ms", "-1")]);
    let mut admin = broker.client();
    let shows = |broker: &Broker, authority| Client::open_as(address, &trusting(broker, authority, None)).is_ok();

    assert_eq!(set_keystore(&mut admin, &broker.file("next.pem", "no key")), ErrorCode::InvalidRequest);
    assert!(shows(&broker, &first));
    for authority in [&second, &third] {
        let path = broker.file("next.pem", authority.server("broker").pem());
        assert_eq!(set_keystore(&mut admin, &path), ErrorCode::None);
        assert!(shows(&broker, authority));
    }
    broker.restart();
    eventually("the stored config is applied", || shows(&broker, &third));
}

#[test]
fn a_handshake_that_stalls_is_closed_and_holds_up_nobody() {
    ringmill_only!();
    let authority = Authority::new("ours");
    let (broker, address) = start(&authority, &[("ringmill.handshake.timeout.ms", "1000"), ("ringmill.shards", "1")]);
    let [silent, mut partial] = [(); 2].map(|()| TcpStream::connect(address).unwrap());
    partial.write_all(&[22, 3, 1, 1, 0, 1]).unwrap();

    let properties = trusting(&broker, &authority, None);
    eventually("another gets in", || Client::open_as(address, &properties).is_ok());
    for mut socket in [silent, partial] {
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        assert_eq!(socket.read(&mut [0; 16]).unwrap(), 0);
    }
    eventually("the cause is logged", || broker.logged(&["ringmill.handshake.timeout.ms"]));
}

#[test]
fn a_handshake_message_is_not_buffered_past_its_limit() {
    ringmill_only!();
    let authority = Authority::new("ours");
    let (broker, address) = start(&authority, &[]);
    // The start of a ClientHello of 60,000 bytes, which rustls alone would wait for, in records of 12,000.
    let mut hello = vec![0; 36_000];
    hello[..4].copy_from_slice(&[1, 0, 0xea, 0x60]);
    let records = hello.chunks(12_000).flat_map(|part| [&[22, 3, 1, 0x2e, 0xe0][..], part].concat());
    let mut socket = TcpStream::connect(address).unwrap();
    socket.write_all(&Vec::from_iter(records)).unwrap();

    eventually("the cause is logged", || broker.logged(&["a message is over 32768 bytes"]));
    assert!(Client::open_as(address, &trusting(&broker, &authority, None)).is_ok());
}
