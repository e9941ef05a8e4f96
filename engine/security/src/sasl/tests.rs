//! Both ends against each other, from a listener's settings.

use std::io;
use std::path::Path;

use ringmill_config::BrokerConfig;

use super::*;

pub(super) const NOW_MS: i64 = 1_800_000_000_000;
const PLAIN: &str = "sasl.enabled.mechanisms=PLAIN\nlistener.name.in.plain.sasl.jaas.config=\
                     org.apache.kafka.common.security.plain.PlainLoginModule required \
                     username=node password=own user_alice=\"hunter2\" user_empty=\"\";\n";

/// As the listener `IN` sees these lines.
pub(super) fn settings(lines: &str) -> SecuritySettings {
    BrokerConfig::load(Some(lines.as_bytes()), &[]).unwrap().config.security_of("IN")
}

pub(super) fn no_files(_: &Path) -> io::Result<Vec<u8>> {
    Err(io::ErrorKind::NotFound.into())
}

pub(super) fn no_accounts(_: &str, _: ScramMechanism) -> Option<ScramCredential> {
    None
}

pub(super) fn listener(lines: &str) -> Mechanisms {
    Mechanisms::new(&settings(lines), None, &no_files).unwrap()
}

pub(super) fn shown(error: &ConfigError) -> String {
    format!("{error}; {}", error.help())
}

/// The user's name and the login's lifetime.
pub(super) fn log_in(
    listener: &Mechanisms,
    login: &Login,
    accounts: Accounts,
) -> Result<(String, Option<Duration>), Refusal> {
    let (mut client, mut server) = (login.begin(), listener.begin(login.mechanism()).unwrap());
    let mut challenge = Vec::new();
    loop {
        match server.step(&client.step(&challenge).unwrap().unwrap(), NOW_MS, accounts)? {
            Step::Challenge(next) => challenge = next,
            Step::Done { reply, principal, lifetime } => {
                assert_eq!((client.step(&reply), login.principal()), (Ok(None), Some(principal.clone())));
                return Ok((principal.name().to_owned(), lifetime));
            }
        }
    }
}

#[test]
fn plain_lets_in_the_listed_users_alone() {
    let listener = listener(PLAIN);
    let attempt =
        |user, password| log_in(&listener, &Login::with_password("PLAIN", user, password).unwrap(), &no_accounts);

    assert_eq!(attempt("alice", "hunter2"), Ok(("alice".to_owned(), None)));
    for (user, password) in [("alice", "hunter"), ("alice", "hunter22"), ("Alice", "hunter2"), ("node", "own")] {
        let refusal = attempt(user, password).unwrap_err();
        assert_eq!(refusal.told, "Authentication failed: Invalid username or password");
        assert!(refusal.logged.contains(user) && !refusal.logged.contains("hunter"), "{refusal:?}");
    }
}

#[test]
fn plain_checks_the_form_of_its_message() {
    let listener = listener(PLAIN);
    let send = |token: &str| listener.begin("PLAIN").unwrap().step(token.as_bytes(), NOW_MS, &no_accounts);

    assert!(matches!(send("alice\0alice\0hunter2"), Ok(Step::Done { .. })));
    for (token, told) in [
        ("admin\0alice\0hunter2", "authorization id"),
        ("alice\0hunter2", "got 2"),
        ("\0alice\0hunter2\0\0", "got 4"),
        ("\0\0hunter2", "username not specified"),
        ("\0empty\0", "password not specified"),
    ] {
        assert!(send(token).unwrap_err().told.contains(told), "{token:?}");
    }
}

#[test]
fn an_exchange_takes_one_guess() {
    let mut exchange = listener(PLAIN).begin("PLAIN").unwrap();

    assert!(exchange.step(b"\0alice\0wrong", NOW_MS, &no_accounts).is_err());
    assert!(exchange.step(b"\0alice\0hunter2", NOW_MS, &no_accounts).is_err());
}

#[test]
fn a_name_cannot_forge_or_flood_the_log() {
    let token = format!("\0\n\x1b{}\0password", "a".repeat(100_000));
    let refusal = listener(PLAIN).begin("PLAIN").unwrap().step(token.as_bytes(), NOW_MS, &no_accounts).unwrap_err();

    assert!(refusal.logged.len() < 200 && !refusal.logged.contains(char::is_control), "{refusal:?}");
}

#[test]
fn a_mechanism_has_its_own_limit_on_a_login() {
    let limits = "connections.max.reauth.ms=9000\nlistener.name.in.plain.connections.max.reauth.ms=2000";
    let login = Login::with_password("PLAIN", "alice", "hunter2").unwrap();

    let (_, lifetime) = log_in(&listener(&[PLAIN, limits].concat()), &login, &no_accounts).unwrap();
    assert_eq!(lifetime, Some(Duration::from_secs(2)));
}

#[test]
fn only_the_enabled_mechanisms_begin() {
    let listener = listener("sasl.enabled.mechanisms=scram-sha-512, SCRAM-SHA-256");

    assert_eq!(listener.names(), ["SCRAM-SHA-512", "SCRAM-SHA-256"]);
    assert!(listener.begin("PLAIN").is_none() && listener.begin("scram-sha-512").is_none());
    assert!(!listener.has_keys_to_refresh());
}

#[test]
fn a_listener_that_cannot_work_says_what_to_set() {
    for (lines, expected) in [
        ("", "GSSAPI (the default): GSSAPI is Kerberos"),
        ("sasl.enabled.mechanisms=SCRAM-SHA-256,GSSAPI", "one or more of PLAIN"),
        ("sasl.enabled.mechanisms=DIGEST-MD5", "no mechanism \"DIGEST-MD5\""),
        ("sasl.enabled.mechanisms=PLAIN", "set listener.name.LISTENER.plain.sasl.jaas.config="),
        ("sasl.enabled.mechanisms=PLAIN\nsasl.jaas.config=a.Ldap required user_a=hunter2;", "another login module"),
        ("sasl.enabled.mechanisms=PLAIN\nsasl.jaas.config=M required user_a=hunter2", "semicolon"),
        ("sasl.enabled.mechanisms=OAUTHBEARER", "unsigned tokens"),
    ] {
        let shown = shown(&Mechanisms::new(&settings(lines), None, &no_files).unwrap_err());
        assert!(shown.contains(expected) && !shown.contains("hunter2"), "{lines}: {shown}");
    }
}

#[test]
fn a_node_logs_in_as_its_jaas_line_says() {
    let of_node = |lines, mechanism| Login::of_node(&settings(lines), mechanism, &no_files);
    let login = of_node(PLAIN, "PLAIN").unwrap();

    assert_eq!(login.begin().step(&[]), Ok(Some(b"\0node\0own".to_vec())));
    assert!(shown(&of_node(PLAIN, "SCRAM-SHA-256").unwrap_err()).contains(".scram-sha-256.sasl.jaas.config="));
    let kerberos = of_node("sasl.mechanism.inter.broker.protocol=PLAIN", "GSSAPI").unwrap_err();
    assert!(kerberos.help().starts_with("set sasl.mechanism.controller.protocol to"), "{}", shown(&kerberos));
    let other = settings("sasl.enabled.mechanisms=SCRAM-SHA-256");
    assert_eq!(Mechanisms::new(&other, Some(&login), &no_files).unwrap_err().help(), "add PLAIN to the list");
}
