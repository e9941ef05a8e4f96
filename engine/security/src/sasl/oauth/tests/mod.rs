mod fetching;
mod provider;
mod signatures;
mod signer;

use std::time::Duration;

use serde_json::{Value, json};

use self::signer::Signer;
use super::*;
use crate::sasl::tests::{NOW_MS, log_in, no_accounts, settings};
use crate::sasl::{Login, LoginError, Mechanisms, Step};

const NOW: i64 = NOW_MS / 1000;
const ENABLED: &str = "sasl.enabled.mechanisms=OAUTHBEARER\n";
const FROM_FILE: &str = "sasl.oauthbearer.jwks.endpoint.url=file:///keys.json\n";
const EXPECTED: &str = "sasl.oauthbearer.expected.issuer=idp\nsasl.oauthbearer.expected.audience=kafka,ringmill\n";

/// Good claims, with `changes` over them.
fn claims(changes: Value) -> Value {
    let mut claims = json!({"sub": "alice", "iss": "idp", "aud": "kafka", "iat": NOW, "exp": NOW + 60});
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    claims
}

fn listener(signer: &Signer, lines: &str) -> Mechanisms {
    Mechanisms::new(&settings(&[ENABLED, FROM_FILE, lines].concat()), None, &|_| Ok(signer.jwks().into())).unwrap()
}

fn accepts(listener: &Mechanisms, signer: &Signer) -> bool {
    log_in(listener, &Login::with_token(&signer.token(&claims(json!({})))), &no_accounts).is_ok()
}

#[test]
fn a_session_ends_with_its_token_or_the_listeners_limit() {
    let signer = Signer::new("ES256", "a");
    let lifetime = |lines: &str, expiry: i64| {
        let login = Login::with_token(&signer.token(&claims(json!({"exp": expiry}))));
        log_in(&listener(&signer, &[EXPECTED, lines].concat()), &login, &no_accounts).unwrap().1.unwrap()
    };

    assert_eq!(lifetime("", NOW + 60), Duration::from_secs(60));
    assert_eq!(lifetime("connections.max.reauth.ms=5000", NOW + 60), Duration::from_secs(5));
    assert_eq!(lifetime("connections.max.reauth.ms=5000", NOW + 2), Duration::from_secs(2));
    assert_eq!(lifetime("", NOW - 10), Duration::ZERO);
    assert!(i64::try_from(lifetime("", i64::MAX).as_nanos()).is_ok());
}

#[test]
fn each_claim_is_checked() {
    let rules = ClaimRules::new(&settings(EXPECTED));
    let check = |changes| rules.check(claims(changes).to_string().as_bytes(), NOW_MS).map(|claims| claims.subject);
    let unusable = |name: &str| TokenError::Claim(format!("{name:?}"));

    for changes in [
        json!({"exp": NOW - 29}),
        json!({"exp": NOW as f64 + 0.5, "nbf": NOW + 30}),
        json!({"aud": ["other", "ringmill"]}),
        json!({"sub": " alice "}),
    ] {
        assert_eq!(check(changes), Ok("alice".to_owned()));
    }
    for (changes, error) in [
        (json!({"exp": NOW - 30}), TokenError::Expired(30)),
        (json!({"exp": null}), unusable("exp")),
        (json!({"exp": "never"}), unusable("exp")),
        (json!({"nbf": NOW + 31}), TokenError::Early(31)),
        (json!({"nbf": "later"}), unusable("nbf")),
        (json!({"iat": null}), unusable("iat")),
        (json!({"iss": "idp/"}), TokenError::Issuer("\"idp/\"".to_owned())),
        (json!({"iss": null}), TokenError::Issuer("not given".to_owned())),
        (json!({"aud": ["a", "b"]}), TokenError::Audience("\"a,b\"".to_owned())),
        (json!({"aud": null}), unusable("aud")),
        (json!({"sub": " "}), unusable("sub")),
        (json!({"sub": 7}), unusable("sub")),
    ] {
        assert_eq!(check(changes), Err(error));
    }
    let by_email = ClaimRules::new(&settings(&[EXPECTED, "sasl.oauthbearer.sub.claim.name=email"].concat()));
    let token = claims(json!({"email": "a@b"})).to_string();
    assert_eq!(by_email.check(token.as_bytes(), NOW_MS).unwrap().subject, "a@b");
}

#[test]
fn a_listener_that_expects_nothing_warns_and_takes_no_token_meant_for_another() {
    let signer = Signer::new("EdDSA", "a");
    let careless = listener(&signer, "");
    let for_nobody = Login::with_token(&signer.token(&claims(json!({"aud": null}))));
    assert_eq!(careless.warnings().len(), 2);
    assert!(!accepts(&careless, &signer) && log_in(&careless, &for_nobody, &no_accounts).is_ok());

    let lines = "sasl.oauthbearer.allow.unverified.issuer=true\nsasl.oauthbearer.allow.unverified.audience=true";
    let deliberate = listener(&signer, lines);
    assert!(deliberate.warnings().is_empty() && accepts(&deliberate, &signer));
}

#[test]
fn a_bad_token_is_answered_by_a_challenge_and_then_refused() {
    let signer = Signer::new("ES256", "a");
    let mut server = listener(&signer, EXPECTED).begin("OAUTHBEARER").unwrap();
    let mut client = Login::with_token(&signer.token(&claims(json!({"exp": NOW - 100})))).begin();

    let step = server.step(&client.step(&[]).unwrap().unwrap(), NOW_MS, &no_accounts);
    assert_eq!(step, Ok(Step::Challenge(br#"{"status":"invalid_token"}"#.to_vec())));
    let announced = server.pending_refusal().unwrap().clone();
    assert_eq!(announced.logged, "the token expired 100 s ago");
    assert_eq!(client.step(announced.told.as_bytes()), Ok(Some(vec![1])));
    assert_eq!(server.step(&[1], NOW_MS, &no_accounts), Err(announced));
    assert!(matches!(client.step(&[]), Err(LoginError::Refused(_))));
}

#[test]
fn the_first_message_is_read_as_rfc_7628_writes_it() {
    let signer = Signer::new("ES256", "a");
    let (listener, token) = (listener(&signer, EXPECTED), signer.token(&claims(json!({}))));
    let send = |message: &str| {
        let message = message.replace('^', "\x01").replace("TOKEN", &token);
        listener.begin("OAUTHBEARER").unwrap().step(message.as_bytes(), NOW_MS, &no_accounts)
    };

    for message in ["n,a=alice,^host=server.example.com^port=143^auth=Bearer TOKEN^^", "n,,^auth=bearer  TOKEN^x=y^^"] {
        assert!(matches!(send(message), Ok(Step::Done { .. })), "{message}");
    }
    for message in [
        "^",
        "n,,^^",
        "n,a=admin,^auth=Bearer TOKEN^^",
        "n,,^auth=Bearer TOKEN^",
        "n,,^auth=Basic TOKEN^^",
        "n,,^auth=Bearer TOKEN TOKEN^^",
        "n,,^auth=Bearer TOKEN^auth=Bearer TOKEN^^",
        "n,,^auth=Bearer TOKEN^x1=y^^",
    ] {
        assert!(!format!("{:?}", send(message).unwrap_err()).contains(&token), "{message}");
    }
}
