use ring::hmac;

use super::signer::encode;
use super::*;

fn key_set(keys: Value) -> KeySet {
    KeySet::parse(json!({"keys": keys}).to_string().as_bytes()).unwrap()
}

#[test]
fn the_examples_of_rfc_7515_and_rfc_8037_verify() {
    let keys = key_set(json!([
        {"kty": "OKP", "crv": "Ed25519", "x": "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"},
        {"kty": "EC", "crv": "P-256", "x": "f83OJ3D2xF1Bg8vub9tLe1gHMzV76e8Tus9uPHvRVEU",
         "y": "x_FEzRu9m36HLN_tue659LNpXW6pCyStikYjKIWI5a0"},
    ]));
    let ecdsa = "eyJhbGciOiJFUzI1NiJ9.\
                 eyJpc3MiOiJqb2UiLA0KICJleHAiOjEzMDA4MTkzODAsDQogImh0dHA6Ly9leGFtcGxlLmNvbS9pc19yb290Ijp0cnVlfQ.\
                 DtEhU3ljbEg8L38VWAfUAqOyKAM6-Xx-F4GawxaepmXFCgfTjDxw5djxLa8ISlSApmWQxfKTUJqPP3-Kg6NU1Q";
    let eddsa = "eyJhbGciOiJFZERTQSJ9.RXhhbXBsZSBvZiBFZDI1NTE5IHNpZ25pbmc.\
                 hgyY0il_MGCjP0JzlnLWG1PPOt7-09PGcvMg3AIbQR6dWbhijcNR4ki4iylGjg5BhVsPt9g7sVvpAr_MuM0KAg";

    assert!(keys.verify(ecdsa).unwrap().starts_with(br#"{"iss":"joe","#));
    assert_eq!(keys.verify(eddsa).unwrap(), b"Example of Ed25519 signing");
}

#[test]
fn every_algorithm_verifies_and_notices_a_change() {
    let check = |signer: &Signer| {
        let (keys, token) = (key_set(json!([signer.jwk])), signer.token(&json!({"sub": "alice"})));
        assert_eq!(keys.verify(&token).unwrap(), br#"{"sub":"alice"}"#, "{}", signer.algorithm);
        let changed = token.replace(&encode(r#"{"sub":"alice"}"#), &encode(r#"{"sub":"admin"}"#));
        assert_eq!(keys.verify(&changed), Err(TokenError::Signature), "{}", signer.algorithm);
    };

    for algorithm in ["ES256", "ES384", "EdDSA"] {
        check(&Signer::new(algorithm, "a"));
    }
    let mut signer = Signer::new("RS256", "a");
    for algorithm in ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"] {
        signer.algorithm = algorithm;
        check(&signer);
    }
}

#[test]
fn a_token_cannot_choose_how_it_is_checked() {
    let (signer, stranger) = (Signer::new("ES256", "a"), Signer::new("ES256", "a"));
    let keys = key_set(json!([signer.jwk, {"kty": "oct", "kid": "shared", "k": encode("secret")}]));
    let unsigned = |header: Value| format!("{}.{}", encode(header.to_string()), encode("{}"));
    let shared = unsigned(json!({"alg": "HS256", "kid": "shared"}));
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"secret"), shared.as_bytes());
    let quoted = |text: &str| format!("{text:?}");

    for (token, error) in [
        (unsigned(json!({"alg": "none"})) + ".", TokenError::Algorithm(quoted("none"))),
        (unsigned(json!({"alg": "ES256"})) + ".", TokenError::Signature),
        (unsigned(json!({"alg": "ES256"})), TokenError::Malformed),
        (format!("{shared}.{}", encode(tag)), TokenError::Algorithm(quoted("HS256"))),
        (stranger.token_with(&json!({"alg": "ES256", "jwk": stranger.jwk}), &json!({})), TokenError::Signature),
        (signer.token_with(&json!({"alg": "ES384", "kid": "a"}), &json!({})), TokenError::UnknownKey(quoted("a"))),
        (signer.token_with(&json!({"alg": "ES256", "kid": "b"}), &json!({})), TokenError::UnknownKey(quoted("b"))),
        (signer.token_with(&json!({"alg": "ES256", "crit": ["b64"]}), &json!({})), TokenError::Critical),
        (signer.token(&json!({})) + ".more", TokenError::Malformed),
    ] {
        assert_eq!(keys.verify(&token), Err(error));
    }
}

#[test]
fn a_key_serves_only_the_purpose_that_it_states() {
    let signer = Signer::new("ES256", "a");
    let verifies = |name: &str, value: Value| {
        let mut key = signer.jwk.clone();
        key[name] = value;
        key_set(json!([7, {"kty": "new"}, key])).verify(&signer.token(&json!({}))).is_ok()
    };

    assert!(verifies("use", json!("sig")) && verifies("alg", json!("ES256")) && verifies("key_ops", json!(["verify"])));
    assert!(!verifies("use", json!("enc")) && !verifies("alg", json!("ECDH-ES")) && !verifies("key_ops", json!([])));
    assert!(key_set(json!([{"kty": "RSA", "n": encode([255; 128]), "e": "AQAB"}])).is_empty());
}
