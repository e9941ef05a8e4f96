use std::path::Path;

use base64::prelude::BASE64_STANDARD;
use ringmill_config::{ConfigError, SecuritySettings};
use ringmill_wire::{Principal, SecurityProtocol};

use super::provider::Provider;
use super::*;
use crate::ReadFile;
use crate::sasl::Jaas;
use crate::sasl::tests::{no_files, shown};
use crate::tls::{Material, ServerTls};

fn listener_of(provider: &Provider, lines: &str, read: ReadFile) -> Result<Mechanisms, ConfigError> {
    let lines = format!("{ENABLED}{EXPECTED}sasl.oauthbearer.jwks.endpoint.url={}\n{lines}", provider.url);
    Mechanisms::new(&settings(&lines), None, read)
}

fn token_source(provider: &Provider, lines: &str) -> TokenSource {
    let lines = format!("{TOKEN_URL}={}\n{lines}", provider.url);
    let settings = SecuritySettings::of_client(lines.as_bytes()).unwrap();
    TokenSource::new(&settings, Jaas::of(&settings).unwrap().as_ref(), &no_files).unwrap()
}

fn grant(token: &str) -> (u16, String) {
    (200, json!({"access_token": token, "expires_in": 90}).to_string())
}

#[test]
fn an_unknown_key_brings_an_early_refresh_but_no_flood() {
    let [old, new, forged] = ["old", "new", "forged"].map(|id| Signer::new("ES256", id));
    let provider = Provider::start(None, vec![(200, old.jwks()), (200, new.jwks()), (200, new.jwks())]);
    let listener = listener_of(&provider, "", &no_files).unwrap();
    let fetches_at = |second: i64| {
        listener.refresh_keys(NOW_MS + second * 1000, &no_files).unwrap();
        provider.requests().len()
    };
    assert_eq!((provider.requests().len(), fetches_at(0), fetches_at(1)), (1, 0, 0));

    assert!(accepts(&listener, &old) && !accepts(&listener, &new));
    assert_eq!(fetches_at(2), 1);
    assert!(accepts(&listener, &new));
    for second in 3..12 {
        assert!(!accepts(&listener, &forged) && !accepts(&listener, &old));
        assert_eq!(fetches_at(second), 0);
    }
    assert_eq!((fetches_at(12), fetches_at(100)), (1, 0));
}

#[test]
fn a_failed_refresh_keeps_the_keys_and_is_tried_again() {
    let signer = Signer::new("ES256", "a");
    let answers = [(200, signer.jwks()), (503, String::new()), (200, "<html>".into()), (200, r#"{"keys":[]}"#.into())];
    let provider = Provider::start(None, answers.to_vec());
    let listener = listener_of(&provider, "sasl.oauthbearer.jwks.endpoint.refresh.ms=5000", &no_files).unwrap();
    let refresh = |ms: i64| listener.refresh_keys(NOW_MS + ms, &no_files);

    assert_eq!((refresh(0), refresh(4999)), (Ok(()), Ok(())));
    assert_eq!(refresh(5000), Err(FetchError::Status(503, None).into()));
    assert_eq!((refresh(5099), refresh(5100)), (Ok(()), Err(KeySetError::Malformed.into())));
    assert!(accepts(&listener, &signer));
    assert_eq!((refresh(5299), refresh(5300)), (Ok(()), Err(RefreshError::NoKeys)));
    assert!(!accepts(&listener, &signer));
}

#[test]
fn an_edit_of_a_file_of_keys_counts_at_once() {
    let [old, new] = ["old", "new"].map(|id| Signer::new("EdDSA", id));
    let listener = listener(&old, EXPECTED);
    let edited = |path: &Path| {
        assert_eq!(path, Path::new("/keys.json"));
        Ok(format!("\u{feff}{}\r\n", new.jwks()).into())
    };

    assert_eq!(listener.refresh_keys(NOW_MS, &edited), Ok(()));
    assert!(accepts(&listener, &new) && !accepts(&listener, &old));
}

#[test]
fn a_listener_does_not_start_without_keys() {
    for (status, body, expected) in [
        (404, String::new(), "HTTP status 404"),
        (200, r#"{"jwks_uri":"/keys"}"#.into(), "OpenID configuration"),
        (200, r#"{"keys":[]}"#.into(), "no signing key"),
        (200, " ".repeat(2 << 20), "larger than 1 MiB"),
    ] {
        let error = listener_of(&Provider::start(None, vec![(status, body)]), "", &no_files).unwrap_err();
        assert!(shown(&error).contains(expected), "{}", shown(&error));
    }
}

#[test]
fn https_trusts_what_the_jaas_line_says() {
    let [own, foreign] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let store = own.signing_key.serialize_pem() + &own.cert.pem();
    let material = Material::read(&settings("ssl.keystore.location=/store.pem"), &|_| Ok(store.clone().into()));
    let tls = ServerTls::new(&material.unwrap(), SecurityProtocol::Ssl).unwrap().config();
    let signer = Signer::new("ES256", "a");
    let provider = Provider::start(Some(tls), vec![(200, signer.jwks()); 2]);
    let trusting = |certificate: &rcgen::Certificate| {
        let line = "sasl.jaas.config=M required ssl.truststore.location=\"/my é.pem\" ssl.truststore.type=PEM;";
        listener_of(&provider, line, &|path| {
            assert_eq!(path, Path::new("/my é.pem"));
            Ok(certificate.pem().into())
        })
    };

    assert!(accepts(&trusting(&own.cert).unwrap(), &signer));
    let error = shown(&trusting(&foreign.cert).unwrap_err());
    assert!(error.contains("TLS with the provider failed") && error.contains("ssl.truststore.location"), "{error}");
}

#[test]
fn a_token_is_kept_until_near_its_expiry_and_through_an_outage() {
    let provider =
        Provider::start(None, vec![grant("first"), (503, String::new()), (503, String::new()), grant("second")]);
    let source = token_source(&provider, "sasl.jaas.config=M required clientId=a clientSecret=\"b+\" scope=\"x y&\";");
    let token_at = |ms: i64| source.token(&|| NOW_MS + ms, &no_files);

    assert_eq!([token_at(0).unwrap(), token_at(59_000).unwrap()], ["first"; 2]);
    let [request] = &provider.requests()[..] else { panic!("not one request") };
    assert!(request.starts_with("POST /oauth ") && request.ends_with("\ngrant_type=client_credentials&scope=x+y%26"));
    assert!(request.contains(&format!("Basic {}\r\n", BASE64_STANDARD.encode("a:b+"))));
    assert_eq!(token_at(60_000).unwrap(), "first");
    assert!(token_at(90_000).unwrap_err().is_transient() && token_at(90_999).is_err());
    assert_eq!(token_at(91_000).unwrap(), "second");
}

#[test]
fn a_refused_token_is_replaced_and_a_refused_secret_is_not_shown() {
    let denial = json!({"error": "invalid_client", "error_description": "not hunter2"}).to_string();
    let provider = Provider::start(None, vec![(401, denial), grant("first"), grant("second")]);
    let source = token_source(&provider, "sasl.oauthbearer.client.id=a\nsasl.oauthbearer.client.secret=hunter2");
    let token_at = |ms: i64| source.token(&|| NOW_MS + ms, &no_files);

    let error = token_at(0).unwrap_err();
    assert_eq!(error.to_string(), "the provider answered with HTTP status 401 and \"invalid_client\"");
    assert!(!error.is_transient());
    assert_eq!(token_at(1000).unwrap(), "first");
    source.distrust_token();
    assert_eq!(token_at(2000).unwrap(), "second");
}

#[test]
fn a_node_is_who_the_token_in_its_file_names() {
    let token = Signer::new("ES256", "a").token(&claims(json!({"sub": "node", "exp": i32::MAX as i64 * 9})));
    let lines = format!("{TOKEN_URL}=file:/token\nsasl.jaas.config=M required extension_cluster=\"a b\";");
    let login = Login::of_node(&settings(&lines), "OAUTHBEARER", &|_| Ok(format!("{token}\r\n").into())).unwrap();

    assert_eq!(login.principal(), Some(Principal::user("node")));
    let message = format!("n,,\x01auth=Bearer {token}\x01cluster=a b\x01\x01");
    assert_eq!(login.begin().step(&[]), Ok(Some(message.into_bytes())));
}
