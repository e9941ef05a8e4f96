//! Both ends of PLAIN, SCRAM and OAUTHBEARER, tokens and key sets, JAAS lines and the list of first users. Nobody gets
//! in without the secret, and nothing that a stranger sends starts a line of its own in the log.
//!
//! The listener's settings are fixed, and its one file is in memory.
#![no_main]

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use ring::signature::{Ed25519KeyPair, KeyPair};
use ringmill_config::BrokerConfig;
use ringmill_fuzz::{Parts, SEPARATOR, pieces, split};
use ringmill_security::sasl::oauth::KeySet;
use ringmill_security::sasl::{Jaas, Login, Mechanisms, Refusal, Step, scram};
use ringmill_wire::{Principal, ScramCredential, ScramMechanism};

libfuzzer_sys::fuzz_target!(init: ringmill_fuzz::offer_seeds(|| PARTS.seeds()), |input: &[u8]| PARTS.check(input));

const PARTS: Parts = Parts(&[
    (check_server, server_seeds),
    (check_client, client_seeds),
    (check_login, login_seeds),
    (check_token, token_seeds),
    (check_key_set, key_set_seeds),
    (check_lines, line_seeds),
]);

const MECHANISMS: [&str; 4] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"];
const NOW_MS: i64 = 1_700_000_000_000;
const PASSWORD: &str = "pencil";
const SALT: &[u8] = b"salt";
/// Stands for the nonce that the other end has drawn.
const NONCE: &[u8] = b"NONCE";
const HEADER: &str = r#"{"alg":"EdDSA","kid":"a"}"#;
const CLAIMS: &str = r#"{"sub":"alice","iss":"idp","aud":["kafka"],"iat":1,"nbf":1.5,"exp":1700000060}"#;

static SIGNER: LazyLock<Ed25519KeyPair> =
    LazyLock::new(|| Ed25519KeyPair::from_seed_unchecked(&[7; 32]).expect("any seed makes a key"));

static LISTENER: LazyLock<Mechanisms> = LazyLock::new(|| {
    let file = format!(
        "sasl.enabled.mechanisms={}\n\
         sasl.oauthbearer.jwks.endpoint.url=file:/keys\n\
         sasl.oauthbearer.expected.issuer=idp\n\
         sasl.oauthbearer.expected.audience=kafka\n\
         listeners=SASL_PLAINTEXT://localhost:9092\n\
         inter.broker.listener.name=SASL_PLAINTEXT\n\
         sasl.mechanism.inter.broker.protocol=PLAIN\n\
         listener.name.sasl_plaintext.plain.sasl.jaas.config=\
         org.apache.kafka.common.security.plain.PlainLoginModule required user_alice=\"{PASSWORD}\";",
        MECHANISMS.join(","),
    );
    let config = BrokerConfig::load(Some(file.as_bytes()), &[]).expect("the file is valid").config;
    Mechanisms::new(&config.security_of("SASL_PLAINTEXT"), None, &|_| Ok(key_set().into())).expect("they are valid")
});

/// Every name has the same password.
fn account(_: &str, mechanism: ScramMechanism) -> Option<ScramCredential> {
    static CREDENTIALS: LazyLock<[ScramCredential; 2]> = LazyLock::new(|| {
        let salted = |mechanism| scram::salted_password(mechanism, PASSWORD, SALT, 4096);
        ScramMechanism::ALL.map(|mechanism| scram::credential(mechanism, &salted(mechanism), SALT, 4096))
    });
    Some(CREDENTIALS[usize::from(mechanism != ScramMechanism::ALL[0])].clone())
}

fn key_set() -> String {
    let key = BASE64_URL_SAFE_NO_PAD.encode(SIGNER.public_key());
    format!(r#"{{"keys":[{{"kty":"OKP","crv":"Ed25519","kid":"a","use":"sig","key_ops":["verify"],"x":"{key}"}}]}}"#)
}

fn sign(header: &[u8], claims: &[u8]) -> String {
    let signed = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(SIGNER.sign(signed.as_bytes())))
}

fn with_nonce(message: &[u8], from: &[u8]) -> Vec<u8> {
    let nonce = pieces(from, b",").find_map(|attribute| attribute.strip_prefix(b"r=")).unwrap_or_default();
    pieces(message, NONCE).collect::<Vec<_>>().join(nonce)
}

fn assert_one_line(text: &str) {
    assert!(!text.contains(char::is_control), "{text:?}");
}

fn check_refusal(refusal: &Refusal) {
    assert_one_line(&refusal.logged);
    assert_one_line(&refusal.told);
}

/// A stranger can guess PLAIN's password, which is in the seeds. It cannot make a proof or a signature.
fn check_server(input: &[u8]) {
    let [mechanism, tokens @ ..] = input else { return };
    let mechanism = MECHANISMS[usize::from(mechanism & 3)];
    let (mut exchange, mut challenge) = (LISTENER.begin(mechanism).expect("it is enabled"), Vec::new());
    let known = |user: &str, mechanism| account(user, mechanism).filter(|_| user == "alice");
    for token in pieces(tokens, SEPARATOR).take(4) {
        match exchange.step(&with_nonce(token, &challenge), NOW_MS, &known) {
            Ok(Step::Challenge(next)) => challenge = next,
            Ok(Step::Done { principal, .. }) => {
                assert_eq!((mechanism, principal), ("PLAIN", Principal::user("alice")));
                assert!(token.ends_with(format!("\0alice\0{PASSWORD}").as_bytes()));
            }
            Err(refusal) => check_refusal(&refusal),
        }
    }
}

fn server_seeds() -> Vec<Vec<u8>> {
    let proof = |length| BASE64_STANDARD.encode(vec![1; length]);
    let forged = format!("{}AAAA", sign(HEADER.as_bytes(), b"{}"));
    let seeds = [
        format!("\0alice\0alice\0{PASSWORD}"),
        format!("\x01n,,n=alice,r=abc,tokenauth=falseNEXTc=biws,r=NONCE,x=y,p={}", proof(32)),
        format!("\x02n,a=a=2Cb=3D,n=a=2Cb=3D,r=abcNEXTc=biws,r=NONCE,p={}", proof(64)),
        format!("\x03n,a=alice,\x01auth=Bearer {forged}\x01name=value\x01\x01NEXT\x01"),
    ];
    seeds.map(String::into_bytes).into()
}

/// A server that does not know the password never ends a login by SCRAM.
fn check_client(input: &[u8]) {
    static LOGINS: LazyLock<[Login; 4]> = LazyLock::new(|| {
        MECHANISMS.map(|name| Login::with_password(name, "alice", PASSWORD).unwrap_or_else(|| Login::with_token("t")))
    });
    let [mechanism, challenges @ ..] = input else { return };
    let login = &LOGINS[usize::from(mechanism & 3)];
    let mut exchange = login.begin();
    let first = exchange.step(&[]).expect("it has all that it needs").expect("the client speaks first");
    for challenge in pieces(challenges, SEPARATOR).take(3) {
        match exchange.step(&with_nonce(challenge, &first)) {
            Ok(Some(_)) => {}
            Ok(None) => return assert!(!login.mechanism().starts_with("SCRAM")),
            Err(error) => return assert_one_line(&error.to_string()),
        }
    }
}

fn client_seeds() -> Vec<Vec<u8>> {
    let seeds =
        ["\0", "\x01r=NONCEx,s=c2FsdA==,i=4096NEXTv=AAAA", "\x02e=other-error", "\x03{\"status\":\"invalid\"}NEXT"];
    seeds.map(Vec::from).into()
}

/// Gives who logged in, after `tamper` has had each of the client's tokens.
fn log_in(login: &Login, mut tamper: impl FnMut(&mut Vec<u8>)) -> Option<Principal> {
    let (mut client, mut server) = (login.begin(), LISTENER.begin(login.mechanism()).expect("it is enabled"));
    let mut challenge = Vec::new();
    loop {
        let mut token = client.step(&challenge).ok()??;
        tamper(&mut token);
        match server.step(&token, NOW_MS, &account).inspect_err(check_refusal).ok()? {
            Step::Challenge(next) => challenge = next,
            Step::Done { principal, .. } => return Some(principal),
        }
    }
}

/// Any name gets through SCRAM's escaping, and no change to a byte on the way makes it another's.
fn check_login(input: &[u8]) {
    let &[mechanism, place, mask, ref name @ ..] = input else { return };
    let Some(name) = str::from_utf8(name).ok().filter(|name| (1..1000).contains(&name.len())) else { return };
    let login = Login::with_password(MECHANISMS[1 + usize::from(mechanism & 1)], name, PASSWORD).expect("it is SCRAM");
    let mut place = Some(usize::from(place));
    let principal = log_in(&login, |token| {
        place.and_then(|place| token.get_mut(place)).into_iter().for_each(|byte| *byte ^= mask);
        place = place.and_then(|place| place.checked_sub(token.len()));
    });
    let must_pass = mask == 0 && !name.contains('\0');
    assert!(principal.map_or(!must_pass, |principal| principal == Principal::user(name)));
}

fn login_seeds() -> Vec<Vec<u8>> {
    ["\0\0\0alice", "\x01\x50\x01a,b=c é"].map(Vec::from).into()
}

/// Whatever the provider signs, a session has a name and an end.
fn check_token(input: &[u8]) {
    let [header, claims] = split(input);
    let mut server = LISTENER.begin("OAUTHBEARER").expect("it is enabled");
    let message = format!("n,,\x01auth=Bearer {}\x01\x01", sign(header, claims));
    match server.step(message.as_bytes(), NOW_MS, &account) {
        Ok(Step::Done { principal, lifetime, .. }) => assert!(principal != Principal::user("") && lifetime.is_some()),
        Ok(Step::Challenge(_)) => check_refusal(server.pending_refusal().expect("only a bad token is challenged")),
        Err(refusal) => panic!("{refusal:?}"),
    }
}

fn token_seeds() -> Vec<Vec<u8>> {
    let headers = [HEADER, r#"{"alg":"none","crit":["x"]}"#, r#"{"alg":"Ed25519"}"#];
    headers.map(|header| [header, CLAIMS].join("NEXT").into_bytes()).into()
}

fn check_key_set(input: &[u8]) {
    let [key_set, header] = split(input);
    let Ok(keys) = KeySet::parse(key_set) else { return };
    match keys.verify(&sign(header, CLAIMS.as_bytes())) {
        Ok(claims) => assert_eq!(claims, CLAIMS.as_bytes()),
        Err(error) => assert_one_line(&error.to_string()),
    }
}

fn key_set_seeds() -> Vec<Vec<u8>> {
    let number = |length| BASE64_URL_SAFE_NO_PAD.encode(vec![0xab; length]);
    let curve = |name, length| format!(r#""kty":"EC","crv":"{name}","x":"{0}","y":"{0}""#, number(length));
    let rsa = format!(r#""kty":"RSA","n":"{}","e":"AQAB""#, number(256));
    let others = [(rsa.clone(), "RS256"), (rsa, "PS512"), (curve("P-256", 32), "ES256"), (curve("P-384", 48), "ES384")];
    let others = others.map(|(key, algorithm)| format!(r#"{{"keys":[{{{key}}}]}}NEXT{{"alg":"{algorithm}"}}"#));
    let rest = [[&key_set(), HEADER].join("NEXT"), r#"{"jwks_uri":""}"#.to_owned()];
    others.into_iter().chain(rest).map(String::into_bytes).collect()
}

/// Any text can be a password in a JAAS line, once it is quoted.
fn check_lines(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    Jaas::parse(text).err().inspect(|error| assert_one_line(&error.to_string()));
    scram::parse_bootstrap_users(text).err().inspect(|error| assert_one_line(&error.to_string()));

    let quoted = text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n").replace('\r', r"\r");
    let line = Jaas::parse(&format!("Module required password=\"{quoted}\";")).expect("the line is valid");
    assert_eq!(line.option("password").unwrap_or_default(), text);
}

fn line_seeds() -> Vec<Vec<u8>> {
    let salted = BASE64_STANDARD.encode([1; 32]);
    let seeds = [
        r#"org.example.Module required /* a */ username=alice password="a\"\101\n" user_bob='b'; // b"#.to_owned(),
        r#"SCRAM-SHA-512=[name=alice,password="a,b",iterations=8192];SCRAM-SHA-256=[name=bob,password=b]"#.to_owned(),
        format!(r#"SCRAM-SHA-256=[name=alice,salt="c2FsdA==",saltedpassword="{salted}",iterations=4096]"#),
    ];
    seeds.map(String::into_bytes).into()
}
