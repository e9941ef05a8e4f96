//! Who gets through a handshake, and on what terms.

use rcgen::{
    CertificateParams, CustomExtension, ExtendedKeyUsagePurpose, GeneralSubtree, NameConstraints, date_time_ymd,
};
use ringmill_config::BrokerConfig;
use ringmill_security::tls::ServerTls;
use ringmill_wire::SecurityProtocol;
use rustls::CipherSuite;

use crate::issuing::{Holder, authority, named};
use crate::{assert_has, end, handshake, outcome};

fn expired(mut params: CertificateParams) -> CertificateParams {
    (params.not_before, params.not_after) = (date_time_ymd(2000, 1, 1), date_time_ymd(2001, 1, 1));
    params
}

/// What a server that trusts `trusted` makes of a client with this store. Both versions of TLS must agree.
#[track_caller]
fn admission(store: &str, trusted: &Holder) -> String {
    let node = Holder::self_signed(named("node", &["localhost"]));
    let server = end().showing(node.store()).trusting(trusted.certificate()).set("ssl.client.auth=required").server();
    let client = end().showing(store).trusting(node.certificate());
    let [older, newer] =
        ["2", "3"].map(|minor| outcome(&client.clone().set(&format!("ssl.enabled.protocols=TLSv1.{minor}")), &server));
    assert_eq!(older.split(' ').next(), newer.split(' ').next());
    newer
}

#[test]
fn a_client_gets_in_by_a_current_certificate_from_a_trusted_authority() {
    let (root, impostor) = (Holder::self_signed(authority("root")), Holder::self_signed(authority("root")));
    let mut for_servers = named("a", &[]);
    for_servers.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    assert_eq!(admission(&root.issue(named("a", &[])).store(), &root), "CN=a");
    assert_has(&admission(&root.issue(expired(named("a", &[]))).store(), &root), "Expired");
    assert_has(&admission(&root.issue(for_servers).store(), &root), "InvalidPurpose");
    assert_has(&admission(&impostor.issue(named("a", &[])).store(), &root), "BadSignature");
}

#[test]
fn a_certificate_in_the_trust_store_stands_for_itself_and_vouches_only_if_it_is_an_authority() {
    let (plain, marked) = (Holder::self_signed(named("a", &[])), Holder::self_signed(authority("a")));
    assert_eq!([&plain, &marked].map(|holder| admission(&holder.store(), holder)), ["CN=a", "CN=a"]);
    let old = Holder::self_signed(expired(named("a", &[])));
    assert_has(&admission(&old.store(), &old), "Expired");

    let first_version = marked.issue_version_1(named("b", &[]));
    for listed in [&plain, &first_version] {
        assert_has(&admission(&listed.issue(named("admin", &[])).store(), listed), "UnknownIssuer");
        assert_has(&admission(&listed.issue_version_1(named("admin", &[])).store(), listed), "UnknownIssuer");
    }
}

#[test]
fn a_certificate_of_version_1_or_marked_as_an_authority_passes_if_a_trusted_authority_signed_it() {
    let (root, impostor) = (Holder::self_signed(authority("root")), Holder::self_signed(authority("root")));
    for issue in [Holder::issue_version_1, Holder::issue] {
        assert_eq!(admission(&issue(&root, authority("a")).store(), &root), "CN=a");
        assert_has(&admission(&issue(&root, expired(authority("a"))).store(), &root), "Expired");
        assert_has(&admission(&issue(&impostor, authority("a")).store(), &root), "UnknownIssuer");
    }
    let (mut for_servers, mut unknown) = (authority("a"), authority("a"));
    for_servers.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    unknown.custom_extensions = vec![CustomExtension::from_oid_content(&[1, 2, 3], vec![5, 0])];
    unknown.custom_extensions[0].set_criticality(true);
    assert_has(&admission(&root.issue(for_servers).store(), &root), "InvalidPurpose");
    assert_has(&admission(&root.issue(unknown).store(), &root), "UnhandledCriticalExtension");
}

#[test]
fn client_auth_says_whether_a_certificate_is_asked_for_and_sasl_listeners_need_it_said_of_them() {
    let root = Holder::self_signed(authority("root"));
    let bare = end().trusting(root.certificate());
    let files = bare.clone().showing(root.issue(named("node", &["localhost"])).store());
    for (line, protocol, expected) in [
        ("ssl.client.auth=none", SecurityProtocol::Ssl, ["nobody", "nobody"]),
        ("ssl.client.auth=REQUESTED", SecurityProtocol::Ssl, ["nobody", "CN=node"]),
        ("ssl.client.auth=required", SecurityProtocol::Ssl, ["NoCertificatesPresented", "CN=node"]),
        ("ssl.client.auth=required", SecurityProtocol::SaslSsl, ["nobody", "nobody"]),
        ("listener.name.a.ssl.client.auth=required", SecurityProtocol::SaslSsl, ["NoCertificatesPresented", "CN=node"]),
    ] {
        let config = BrokerConfig::load(Some(files.clone().set(line).settings.as_bytes()), &[]).unwrap().config;
        let server = ServerTls::new(&files.read(&config.security_of("A")).unwrap(), protocol).unwrap();
        assert_eq!([&bare, &files].map(|client| outcome(client, &server)), expected, "{line}");
    }
}

#[test]
fn a_server_must_have_the_name_that_was_dialled_unless_that_check_is_off() {
    let root = Holder::self_signed(authority("root"));
    let client = end().trusting(root.certificate());
    let unchecking = client.clone().set("ssl.endpoint.identification.algorithm=");
    for (holder, host, passes) in [
        (root.issue(named("node", &["a.test", "127.0.0.1"])), "127.0.0.1", true),
        (root.issue(named("b.test", &["a.test"])), "b.test", false),
        (root.issue(named("B.test", &[])), "b.test", true),
        (root.issue(named("127.0.0.1", &[])), "127.0.0.1", false),
        (root.issue(named("*.b.test", &[])), "a.b.test", true),
        (root.issue(named("*.b.test", &[])), "c.a.b.test", false),
        (root.issue_version_1(named("b.test", &[])), "b.test", true),
        (root.issue_version_1(named("b.test", &[])), "a.test", false),
    ] {
        let server = end().showing(holder.store()).server();
        assert_eq!(handshake(&client, host, &server).is_ok(), passes, "{host}");
        assert!(handshake(&unchecking, host, &server).is_ok(), "{host}");
    }
    let foreign = Holder::self_signed(named("node", &["localhost"]));
    assert_has(&outcome(&unchecking, &end().showing(foreign.store()).server()), "UnknownIssuer");
}

#[test]
fn a_common_name_does_not_get_round_an_authoritys_constraints() {
    let mut params = authority("constrained");
    let permitted_subtrees = vec![GeneralSubtree::DnsName("inside.test".to_owned())];
    params.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
    let root = Holder::self_signed(authority("root"));
    let constrained = root.issue(params);
    for issue in [Holder::issue, Holder::issue_version_1] {
        let server = end().showing(issue(&constrained, named("localhost", &[])).store() + &constrained.certificate());
        for trusted in [&root, &constrained] {
            assert_has(&outcome(&end().trusting(trusted.certificate()), &server.server()), "InvalidCertificate");
        }
    }
}

#[test]
fn the_server_picks_the_suite_in_its_own_order_and_keeps_no_session() {
    let node = Holder::self_signed(named("node", &["localhost"]));
    let server = end().showing(node.store());
    let client = end().trusting(node.certificate()).set(
        "ssl.cipher.suites=TLS_AES_128_GCM_SHA256,TLS_AES_256_GCM_SHA384,TLS_CHACHA20_POLY1305_SHA256,\
         TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    );
    let older = CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256;
    for (line, expected) in [
        ("", CipherSuite::TLS13_AES_256_GCM_SHA384),
        (
            "ssl.cipher.suites=TLS_CHACHA20_POLY1305_SHA256,TLS_AES_128_GCM_SHA256",
            CipherSuite::TLS13_CHACHA20_POLY1305_SHA256,
        ),
        ("ssl.cipher.suites=TLS_RSA_WITH_AES_128_CBC_SHA,TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", older),
        ("ssl.enabled.protocols=TLSv1.2,TLSv1.1,TLSv1", older),
    ] {
        let server = server.clone().set(line).server();
        assert_eq!(
            handshake(&client, "localhost", &server).unwrap().negotiated_cipher_suite().unwrap().suite(),
            expected
        );
        let config = server.config();
        assert!(!config.session_storage.can_cache() && !config.ticketer.enabled() && config.send_tls13_tickets == 0);
    }
    for (line, expected) in [
        ("ssl.enabled.protocols=TLSv1.1", "nothing older than TLS 1.2"),
        ("ssl.enabled.protocols=TLSv1.3,TLS1.2", "not all of these are versions"),
        ("ssl.cipher.suites=AES256-SHA", "name some of TLS_AES_256_GCM_SHA384"),
        ("ssl.cipher.suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "none of these works with the private key"),
    ] {
        assert_has(&server.clone().set(line).refusal(), expected);
    }
}
