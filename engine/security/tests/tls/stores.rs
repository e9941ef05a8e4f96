//! The forms that a store may have, and what is said of one that cannot be used.

use p12_keystore::{Certificate, EncryptionAlgorithm, KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain};

use crate::issuing::{Holder, SEQUENCE, authority, children, descend, element, named, pem};
use crate::{End, assert_has, end, handshake, outcome};

const CIPHERS: [EncryptionAlgorithm; 2] =
    [EncryptionAlgorithm::PbeWithHmacSha256AndAes256, EncryptionAlgorithm::PbeWithShaAnd3KeyTripleDesCbc];

fn root_and_node() -> (Holder, Holder) {
    let root = Holder::self_signed(authority("root"));
    let node = root.issue(named("node", &["localhost"]));
    (root, node)
}

/// A store with the key of the first of `chain`, if there is one, and each of `trusted`.
fn pkcs12(chain: &[&Holder], trusted: &[&Holder], cipher: EncryptionAlgorithm) -> Vec<u8> {
    let certificate = |holder: &&Holder| Certificate::from_der(&holder.der).expect("a certificate");
    let mut store = KeyStore::new();
    if let Some(own) = chain.first() {
        let key = PrivateKey::from_der(own.key.serialized_der()).expect("a key");
        let entry = PrivateKeyChain::new(&b"id"[..], key, chain.iter().map(certificate));
        store.add_entry("own", KeyStoreEntry::PrivateKeyChain(entry));
    }
    for (holder, number) in trusted.iter().zip(0..) {
        store.add_entry(&format!("trusted {number}"), KeyStoreEntry::Certificate(certificate(holder)));
    }
    let writer = store.writer("hunter2").encryption_algorithm(cipher).encryption_iterations(10).mac_iterations(10);
    writer.write().expect("a store")
}

/// The key as a store holds it, which is encrypted PKCS#8.
fn encrypted_key(holder: &Holder, cipher: EncryptionAlgorithm) -> String {
    let store = pkcs12(&[holder], &[], cipher);
    let key_safe = *children(descend(&store, &[1, 1, 0, 0])).last().expect("a safe");
    pem("ENCRYPTED PRIVATE KEY", descend(key_safe, &[1, 0, 0, 0, 1, 0]))
}

#[track_caller]
fn assert_serves(server: &End, root: &Holder) {
    assert_eq!(outcome(&end().trusting(root.certificate()), &server.server()), "nobody");
}

#[test]
fn pem_is_read_however_it_was_saved() {
    let (root, node) = root_and_node();
    let store = node.store();
    let wide: Vec<u8> = format!("\u{feff}{store}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_serves(&end().showing(wide), &root);
    for text in [
        format!("\u{feff}{}", store.replace('\n', "\r\n")),
        store.replace('\n', " \u{a0}\n\n    "),
        store.replace("-----BEGIN", "Bag Attributes\n  name: é\n-----BEGIN"),
        root.certificate() + &node.certificate() + &node.key.serialize_pem(),
    ] {
        assert_serves(&end().showing(text), &root);
    }
}

#[test]
fn pem_is_read_from_the_settings_themselves_and_from_librdkafkas_files() {
    let (root, node) = root_and_node();
    for line_break in ["\\\n   ", " \\\r\n", "\\n", "\\\\n"] {
        let inline = |key: &str, text: String| format!("{key}={}", text.trim().replace('\n', line_break));
        let server = end()
            .set(&inline("ssl.keystore.key", node.key.serialize_pem()))
            .set(&inline("ssl.keystore.certificate.chain", node.certificate()));
        let client = end().set(&inline("ssl.truststore.certificates", root.certificate()));
        assert_eq!(outcome(&client, &server.server()), "nobody");
    }
    let files =
        end().file("ssl.key.location", node.key.serialize_pem()).file("ssl.certificate.location", node.certificate());
    assert_eq!(outcome(&end().file("ssl.ca.location", &root.der), &files.server()), "nobody");
}

#[test]
fn an_elliptic_key_may_be_sec1_and_may_lack_its_public_half_as_javas_do() {
    let (root, node) = root_and_node();
    let pkcs8 = children(node.key.serialized_der());
    let sec1 = descend(pkcs8[2], &[0]);
    let bare = element(0x04, &element(SEQUENCE, &children(sec1)[..2].concat()));
    let javas = pem("PRIVATE KEY", &element(SEQUENCE, &[pkcs8[0], pkcs8[1], &bare].concat()));
    for key in [&pem("EC PRIVATE KEY", sec1), &javas] {
        assert_serves(&end().showing(root.certificate() + key + &node.certificate()), &root);
    }
    assert_has(&end().showing(javas + &root.certificate()).refusal(), "does not match the certificate");
}

#[test]
fn an_encrypted_key_opens_with_its_password_alone() {
    let (root, node) = root_and_node();
    for cipher in CIPHERS {
        let server = end().showing(encrypted_key(&node, cipher) + &node.certificate());
        assert_has(&server.refusal(), "no password is given; set ssl.key.password");
        assert_has(&server.clone().set("ssl.key.password=other").refusal(), "ssl.key.password does not open");
        assert_serves(&server.set("ssl.key.password=hunter2"), &root);
    }
}

#[test]
fn pkcs12_is_known_by_its_content_and_gives_the_keys_own_chain() {
    let root = Holder::self_signed(authority("root"));
    let middle = root.issue(authority("middle"));
    let (node, stranger) = (middle.issue(named("node", &["localhost"])), Holder::self_signed(authority("stranger")));
    for cipher in CIPHERS {
        let server = end().showing(pkcs12(&[&node, &middle], &[&stranger], cipher));
        assert_has(&server.refusal(), "set ssl.keystore.password");
        assert_has(&server.clone().set("ssl.keystore.password=other").refusal(), "ssl.keystore.password does not open");

        let client = server.set("ssl.keystore.password=hunter2\nssl.truststore.password=hunter2");
        let both = client.trusting(pkcs12(&[], &[&root], cipher)).set("ssl.client.auth=required");
        let connection = handshake(&both, "localhost", &both.server()).unwrap();
        assert_eq!(connection.peer_certificates().unwrap(), [node.der.clone().into(), middle.der.clone().into()]);
    }
}

#[test]
fn a_key_store_as_a_trust_store_does_not_trust_the_authority_of_its_key() {
    let (root, node) = root_and_node();
    let client = end().trusting(pkcs12(&[&node, &root], &[], CIPHERS[0])).set("ssl.truststore.password=hunter2");
    assert_eq!(outcome(&client, &end().showing(node.store()).server()), "nobody");
    let other = root.issue(named("other", &["localhost"]));
    assert_has(&outcome(&client, &end().showing(other.store()).server()), "UnknownIssuer");
}

#[test]
fn a_store_that_cannot_be_used_gets_its_cause_and_its_cure() {
    let (root, node) = root_and_node();
    let key = node.key.serialize_pem();
    let serving = end().showing(node.store());
    let whole = pkcs12(&[&node], &[], CIPHERS[0]);
    for (server, expected) in [
        (end(), "ssl.keystore.location: it is not set"),
        (end().set("ssl.keystore.location=/none"), "line 1: ssl.keystore.location=/none: cannot read the file"),
        (end().showing(" \r\n"), "the file is empty"),
        (end().showing("a=b"), "neither PEM nor PKCS#12"),
        (end().showing(vec![b'a'; 5 << 20]), "larger than 4 MiB"),
        (end().showing(&whole[..200]), "not a whole PKCS#12 store"),
        (end().showing(&node.store()[..key.len() + 99]), "PEM block 2 has no END line"),
        (end().showing(key.replacen("\nM", "\n?", 1)), "PEM block 1 is not base64"),
        (end().showing(key.replacen('\n', "\nProc-Type: 4,ENCRYPTED\n", 1)), "openssl pkcs8 -topk8"),
        (end().showing(key.clone() + &pem("CERTIFICATE", b"x")), "its certificate 1 is damaged"),
        (end().showing(pem("PRIVATE KEY", b"x") + &node.certificate()), "the private key is damaged"),
        (end().showing(node.certificate()), "it holds no private key"),
        (end().showing(&key), "the private key has no certificate"),
        (end().showing(key.clone() + &root.certificate()), "does not match the certificate"),
        (end().set("ssl.keystore.key=/etc/key.pem"), "ssl.keystore.key=[hidden]: this is not PEM text"),
        (end().set("ssl.keystore.certificate.chain=x"), "these certificates have no private key"),
        (serving.clone().set("ssl.keystore.key=x"), "ssl.keystore.key is set too"),
        (serving.set("ssl.client.auth=required").trusting(&key), "it holds no certificate"),
        (
            end().showing([0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2]),
            "`keytool -importkeystore -srckeystore /stores/0.jks -destkeystore /stores/0.p12 -deststoretype PKCS12`",
        ),
    ] {
        assert_has(&server.refusal(), expected);
    }
}

#[test]
fn material_differs_only_when_a_file_or_a_setting_does_and_shows_no_key() {
    let (root, node) = root_and_node();
    let material = |holder: &Holder| end().showing(holder.store()).set("ssl.key.password=hunter2").material().unwrap();
    assert_eq!(material(&node), material(&node));
    assert_ne!(material(&node), material(&root));
    assert_eq!(format!("{:?}", material(&node)), format!("{:?}", material(&root)));
    assert!(!format!("{:?}", material(&node)).contains("hunter2"));
}
