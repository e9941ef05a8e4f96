//! From a certificate to a user's name. The subjects expected here are what Java 17 prints.

use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};

use crate::issuing::{Holder, SEQUENCE, authority, element, named};
use crate::{assert_has, end};

const CN: &[u8] = &[0x55, 4, 3];
const O: &[u8] = &[0x55, 4, 10];
const OU: &[u8] = &[0x55, 4, 11];
const EMAIL: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 9, 1];

/// The kind of an attribute, the tag of its value, and the value.
type Attribute<'a> = (&'a [u8], u8, &'a [u8]);

/// What `rules` make of a subject with these parts, in the order in which a certificate holds them.
fn user(rules: &str, parts: &[&[Attribute<'_>]]) -> String {
    let pair =
        |&(kind, tag, value): &Attribute<'_>| element(SEQUENCE, &[element(6, kind), element(tag, value)].concat());
    let sets: Vec<_> =
        parts.iter().flat_map(|part| element(0x31, &Vec::from_iter(part.iter().flat_map(pair)))).collect();
    let subject = element(SEQUENCE, &sets);
    let root = Holder::self_signed(authority("root"));
    let holder =
        root.issue_edited(named("", &[]), |fields| [&fields[..5], &[&subject[..]], &fields[6..]].concat().concat());
    let line = format!("ssl.principal.mapping.rules={}", rules.replace('\\', r"\\"));
    match end().showing(root.store()).set(&line).server().subject(&holder.der.into()) {
        Ok(subject) => subject.principal.name().to_owned(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn a_subject_reads_as_in_java() {
    let parts: [&[Attribute<'_>]; 3] =
        [&[(O, 0x13, b"Acme, Inc.")], &[(CN, 0x0c, "Zoë".as_bytes()), (OU, 0x0c, b"people")], &[(EMAIL, 0x16, b"a@b")]];
    assert_eq!(user("DEFAULT", &parts), r"1.2.840.113549.1.9.1=#1603614062,CN=Zoë+OU=people,O=Acme\, Inc.");
    for (tag, value, expected) in [
        (0x0c, &br#"  a=b+c<d>#e;"f"\ g "#[..], r#"CN=\ \ a\=b\+c\<d\>\#e\;\"f\"\\ g\ "#),
        (0x0c, b"admin\0x", r"CN=admin\00x"),
        (0x02, b"\x01", "CN=#020101"),
    ] {
        assert_eq!(user("DEFAULT", &[&[(CN, tag, value)]]), expected);
    }
}

#[test]
fn old_encodings_are_decoded_and_broken_text_is_not_guessed_at() {
    for (tag, value, expected) in
        [(0x1e, &b"\0Z\0\xeb"[..], "CN=Zë"), (0x14, b"Z\xeb", "CN=Zë"), (0x0c, b"Z\xeb", "CN=#0c025aeb")]
    {
        assert_eq!(user("DEFAULT", &[&[(CN, tag, value)]]), expected);
    }
}

#[test]
fn the_first_rule_that_matches_the_whole_subject_names_the_user() {
    for (rules, expected) in [
        ("RULE:^CN=(.*?),OU=Ops$/$1/", "Ann"),
        ("RULE:CN=(.*?),OU=Dev/$1/ , RULE:CN=(.*?),OU=(.*)/$1@$2/L,DEFAULT", "ann@ops"),
        ("RULE:CN=Ann/part/,DEFAULT", "CN=Ann,OU=Ops"),
        (r"RULE:^CN\=(?<n>\w{1,9})\,.*$/a\/${n}\$/U", "A/ANN$"),
        ("RULE:^CN=(.*),.*$/$12-$4/", "Ann2-$4"),
        ("RULE:.*/x/", "xx"),
        ("RULE:^OU=.*/x/", "no rule of ssl.principal.mapping.rules matches \"CN=Ann,OU=Ops\""),
    ] {
        assert_eq!(user(rules, &[&[(OU, 0x0c, b"Ops")], &[(CN, 0x0c, b"Ann")]]), expected, "{rules}");
    }
}

#[test]
fn a_rule_that_cannot_be_read_stops_the_start() {
    let server = end().showing(Holder::self_signed(named("node", &[])).store());
    for (rules, expected) in [
        ("DEFAULT,RULE:a/b", "rule 2 is neither DEFAULT nor"),
        ("RULE:a/b/X", "rule 1 ends in something other than L or U"),
        ("RULE:a)|(b/c/", "rule 1 has a pattern that cannot be used"),
        ("RULE:(?!a).*/b/", "look-around"),
    ] {
        assert_has(&server.clone().set(&format!("ssl.principal.mapping.rules={rules}")).refusal(), expected);
    }
}

#[test]
fn a_servers_certificate_names_a_host_and_is_not_for_clients_alone() {
    for (hosts, usages, expected) in [
        (&["a.test"][..], vec![], true),
        (&["10.0.0.1"], vec![ServerAuth, ClientAuth], true),
        (&["a.test"], vec![ClientAuth], false),
        (&[], vec![ServerAuth], false),
    ] {
        let mut params = named("node", hosts);
        params.extended_key_usages = usages;
        let server =
            end().showing(Holder::self_signed(params).store()).set("ssl.principal.mapping.rules=RULE:x/y/").server();
        assert_eq!((server.own().principal.name(), server.own().is_server), ("CN=node", expected));
    }
}
