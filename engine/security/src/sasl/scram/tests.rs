use std::sync::Arc;

use ScramMechanism::{Sha256, Sha512};
use base64::prelude::{BASE64_STANDARD, Engine};
use ringmill_config::SecuritySettings;

use super::*;
use crate::sasl::tests::{NOW_MS, listener, log_in, no_accounts, no_files, settings, shown};
use crate::sasl::{Login, LoginError, Mechanisms, Progress, Refusal, Step};

const BOTH: &str = "sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512\n";
const CLIENT_NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
const SERVER_NONCE: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
const SALT: &str = "W22ZaJ0SNY7soEsUEjb6gQ==";

/// A cluster with one credential.
fn account(
    name: &'static str,
    mechanism: ScramMechanism,
    password: &str,
) -> impl Fn(&str, ScramMechanism) -> Option<ScramCredential> + use<> {
    let salt = BASE64_STANDARD.decode(SALT).unwrap();
    let stored = credential(mechanism, &salted_password(mechanism, password, &salt, 4096), &salt, 4096);
    move |user, wanted| (user == name && wanted == mechanism).then(|| stored.clone())
}

fn login(mechanism: ScramMechanism, user: &str, password: &str) -> Login {
    Login::with_password(mechanism.name(), user, password).unwrap()
}

fn introduce(mechanism: ScramMechanism) -> (Introduced, String) {
    Introduced::new(Arc::new(Password::new(mechanism, "user", "pencil")), CLIENT_NONCE.to_owned())
}

/// Sends `header` and `bare`, and then `signed` with the right proof of the password. NONCE stands for the server's.
fn converse(header: &str, bare: &str, signed: &str) -> Result<Step, Refusal> {
    let accounts = account("user", Sha256, "pencil");
    let mut server = listener(BOTH).begin(Sha256.name()).unwrap();
    let Step::Challenge(challenge) = server.step([header, bare].concat().as_bytes(), NOW_MS, &accounts)? else {
        panic!("no proof was asked for");
    };
    let challenge = String::from_utf8(challenge).unwrap();
    let signed = signed.replace("NONCE", Attributes::of(&challenge).take_nonce().unwrap());
    let key = client_key(Sha256, &salted_password(Sha256, "pencil", &BASE64_STANDARD.decode(SALT).unwrap(), 4096));
    let proof = xor(&key, &sign(Sha256, &hash(Sha256, &key), &format!("{bare},{challenge},{signed}")));
    server.step(format!("{signed},p={}", BASE64_STANDARD.encode(proof)).as_bytes(), NOW_MS, &accounts)
}

/// The RFC has SHA-256 alone. The values for SHA-512 are those of Python's hashlib for the same input.
#[test]
fn both_ends_speak_the_example_of_rfc_7677() {
    for (mechanism, proof, signature) in [
        (Sha256, "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=", "6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="),
        (
            Sha512,
            "gMGXRcevScNtxZ6/8lQYpGtnsNAc3mGcmNomv+xnoOMw+3R2xNJdMNnzMlTN8PPC6wdp6dybEmDYXYTxwnYPJQ==",
            "ZQnYEgWQMFmmsM8aQMF0nDDCy/AgCzkwk8CmMZYcMg0vSVlKDanekLtifDSeVGT4+5ZxXnJq199RVG2rR7N7Zw==",
        ),
    ] {
        let accounts = account("user", mechanism, "pencil");
        let directory = Directory::new(mechanism, &SecuritySettings::default(), None).unwrap();

        let (client, first) = introduce(mechanism);
        assert_eq!(first, format!("n,,n=user,r={CLIENT_NONCE}"));
        let (server, challenge) = directory.challenge(first.as_bytes(), SERVER_NONCE, &accounts).unwrap();
        assert_eq!(challenge, format!("r={CLIENT_NONCE}{SERVER_NONCE},s={SALT},i=4096"));
        let (client, last) = client.prove(challenge.as_bytes()).unwrap();
        assert_eq!(last, format!("c=biws,r={CLIENT_NONCE}{SERVER_NONCE},p={proof}"));
        let Ok(Progress::Proven { reply, .. }) = server.check(last.as_bytes(), &accounts) else { panic!("refused") };
        assert_eq!(reply, format!("v={signature}").as_bytes());
        assert_eq!(client.check_server(&reply), Ok(()));
    }
}

#[test]
fn a_name_may_hold_commas_equals_signs_and_any_script() {
    const NAME: &str = "CN=Zoë,O==2C";
    let outcome = log_in(&listener(BOTH), &login(Sha512, NAME, "pässword"), &account(NAME, Sha512, "pässword"));

    assert_eq!(outcome, Ok((NAME.to_owned(), None)));
}

#[test]
fn what_the_rfc_allows_logs_in() {
    for (header, bare, signed) in [
        ("y,,", "n=user,r=abc", "c=eSws,r=NONCE"),
        ("n,a=user,", "n=user,r=abc", "c=bixhPXVzZXIs,r=NONCE"),
        ("n,a=user,", "n=user,r=abc", "c=biws,r=NONCE"),
        ("n,,", "n=user,r=abc,tokenauth=false,x=a=b", "c=biws,r=NONCE,x=y"),
    ] {
        assert!(matches!(converse(header, bare, signed), Ok(Step::Done { .. })), "{header}{bare} {signed}");
    }
}

#[test]
fn the_right_password_does_not_save_a_wrong_message() {
    let long = format!("n=user,r={}", "a".repeat(5000));
    for (header, bare, signed, logged) in [
        ("n,,", "n=user,r=abc", "c=biws,r=abcNONCE", "librdkafka"),
        ("n,,", "n=user,r=abc", "c=biws,r=abc", "another nonce"),
        ("y,,", "n=user,r=abc", "c=biws,r=NONCE", "another header"),
        ("n,,", "n=user,r=abc", "r=NONCE", "not SCRAM's"),
        ("p=tls-unique,,", "n=user,r=abc", "", "channel binding"),
        ("n,a=admin,", "n=user,r=abc", "", "authorization id"),
        ("n,,", "n=user,r=abc,tokenauth=TRUE", "", "delegation token"),
        ("n,,", "m=must,n=user,r=abc", "", "not SCRAM's"),
        ("n,,", "n=us=er,r=abc", "", "not SCRAM's"),
        ("n,,", "n=user,r=", "", "not SCRAM's"),
        ("", "", "", "GS2"),
        ("n,,", long.as_str(), "", "longer than"),
    ] {
        let refusal = converse(header, bare, signed).unwrap_err();
        assert!(refusal.logged.contains(logged), "{header}{bare} {signed}: {refusal:?}");
    }
}

#[test]
fn a_stranger_cannot_tell_an_unknown_user_from_a_wrong_password() {
    let listener = listener(&format!("{BOTH}ringmill.scram.bootstrap.users=SCRAM-SHA-256=[name=alice,password=a]"));
    let salting = |user: &str| {
        let mut server = listener.begin(Sha256.name()).unwrap();
        let step = server.step(format!("n,,n={user},r=abc").as_bytes(), NOW_MS, &no_accounts);
        let Ok(Step::Challenge(challenge)) = step else { panic!("{step:?}") };
        String::from_utf8(challenge).unwrap().split_once(',').unwrap().1.to_owned()
    };
    assert_eq!(salting("nobody"), salting("nobody"));
    assert_ne!(salting("nobody"), salting("no-one"));
    assert_eq!(salting("nobody").len(), salting("alice").len());

    let [wrong, unknown] =
        ["alice", "nobody"].map(|user| log_in(&listener, &login(Sha256, user, "b"), &no_accounts).unwrap_err());
    assert_eq!(wrong.told, unknown.told);
    assert_eq!(wrong.logged, "wrong password for the user \"alice\"");
    assert_eq!(unknown.logged, "there is no user \"nobody\"");
}

#[test]
fn a_user_of_the_settings_counts_until_the_cluster_has_that_name() {
    let settings = settings(&format!("{BOTH}ringmill.scram.bootstrap.users=SCRAM-SHA-256=[name=admin,password=old]"));
    let own = login(Sha256, "node", "old");
    let listener = Mechanisms::new(&settings, Some(&own), &no_files).unwrap();

    for user in ["admin", "node"] {
        let old = login(Sha256, user, "old");
        assert!(log_in(&listener, &old, &no_accounts).is_ok());
        assert!(log_in(&listener, &login(Sha512, user, "old"), &no_accounts).is_err());
        assert!(log_in(&listener, &old, &account(user, Sha256, "new")).is_err());
        assert!(log_in(&listener, &old, &account(user, Sha512, "new")).is_err());
        assert!(log_in(&listener, &login(Sha256, user, "new"), &account(user, Sha256, "new")).is_ok());
    }
    let clash = Mechanisms::new(&settings, Some(&login(Sha256, "admin", "other")), &no_files).unwrap_err();
    assert!(shown(&clash).contains("another password"));
}

#[test]
fn a_login_does_not_outlive_its_password() {
    let stored = account("user", Sha256, "pencil");
    let listed = listener(&format!("{BOTH}ringmill.scram.bootstrap.users=SCRAM-SHA-256=[name=user,password=pencil]"));
    let changed = account("user", Sha256, "pen");
    let stories: [(crate::sasl::Accounts, crate::sasl::Accounts); 3] =
        [(&stored, &changed), (&stored, &no_accounts), (&no_accounts, &changed)];

    for (before, after) in stories {
        let (mut client, mut server) = (login(Sha256, "user", "pencil").begin(), listed.begin(Sha256.name()).unwrap());
        let first = client.step(&[]).unwrap().unwrap();
        let Ok(Step::Challenge(challenge)) = server.step(&first, NOW_MS, before) else { panic!("refused early") };
        let proof = client.step(&challenge).unwrap().unwrap();
        assert!(server.step(&proof, NOW_MS, after).unwrap_err().logged.contains("changed"));
    }
}

#[test]
fn listed_users_are_written_as_for_add_scram() {
    let salted = BASE64_STANDARD.encode(salted_password(Sha256, "c", b"salt", 8192));
    let listener = listener(&format!(
        "{BOTH}ringmill.scram.bootstrap.users=SCRAM-SHA-512=[name=\"a\",password=\"x,y];z\"] ; \
         scram-sha-256 = [ name = b, password=p]q;= ];\
         SCRAM-SHA-256=[name=c,iterations=8192,salt=\"c2FsdA==\",saltedpassword=\"{salted}\"];"
    ));

    for login in [login(Sha512, "a", "x,y];z"), login(Sha256, "b", "p]q;="), login(Sha256, "c", "c")] {
        assert!(log_in(&listener, &login, &no_accounts).is_ok(), "{:?}", login.principal());
    }
}

#[test]
fn each_mistake_in_the_list_is_named() {
    for (list, expected) in [
        ("alice:hunter2", "user 1 of the list is not of the form"),
        ("SCRAM-SHA-1=[name=a,password=hunter2]", "does not begin with"),
        ("SCRAM-SHA-256=[name=a,password=hunter2", "is not of the form"),
        ("SCRAM-SHA-256=[name=a,password=hunter,2]", "is not of the form"),
        ("SCRAM-SHA-256=[name=a]", "has no password"),
        ("SCRAM-SHA-256=[name=a,password=]", "no value"),
        ("SCRAM-SHA-256=[name=a,password=b,hunter=2]", "a field other than"),
        ("SCRAM-SHA-256=[name=a,password=b,iterations=100]", "iterations"),
        ("SCRAM-SHA-256=[name=a,saltedpassword=YQ==]", "without its salt"),
        ("SCRAM-SHA-256=[name=a,salt=YQ==,saltedpassword=YQ==]", "another length"),
        ("SCRAM-SHA-256=[name=a,password=b] SCRAM-SHA-256=[name=c,password=d]", "no semicolon"),
        ("SCRAM-SHA-256=[name=a,password=b];SCRAM-SHA-256=[name=a,password=c]", "user 2 of the list repeats"),
    ] {
        let error = parse_bootstrap_users(list).unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("hunter"), "{list}: {error}");
    }
}

#[test]
fn the_client_does_not_trust_a_false_server() {
    let prove = |challenge: &str| introduce(Sha256).0.prove(challenge.replace("OWN", CLIENT_NONCE).as_bytes());

    for challenge in
        ["", "r=other,s=YQ==,i=4096", "r=OWN,s=YQ==,i=4096", "r=OWNx,s=YQ==,i=1", "r=OWNx,s=YQ==,i=999999999"]
    {
        assert!(matches!(prove(challenge), Err(LoginError::BadAnswer(_))), "{challenge}");
    }
    let check = |answer: &str| prove("r=OWNx,s=YQ==,i=4096").unwrap().0.check_server(answer.as_bytes());
    for answer in ["", "v=", "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="] {
        assert_eq!(check(answer), Err(LoginError::Impostor));
    }
    assert_eq!(check("e=no"), Err(LoginError::Refused("\"no\"".to_owned())));
}
