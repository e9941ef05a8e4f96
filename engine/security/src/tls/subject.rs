//! A certificate's subject in the words of Java's `X500Principal.getName()`, since ACLs written for Kafka hold those.

use ringmill_wire::Principal;
use x509_parser::asn1_rs::{FromDer, Oid};

use super::der::{self, Element};

/// The attributes that RFC 2253 has a word for.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

const UTF8_STRING: u8 = 0x0c;
const PRINTABLE_STRING: u8 = 0x13;
const TELETEX_STRING: u8 = 0x14;
const IA5_STRING: u8 = 0x16;
const GENERAL_STRING: u8 = 0x1b;
const BMP_STRING: u8 = 0x1e;

/// Who a certificate stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    /// Its subject, after `ssl.principal.mapping.rules`.
    pub principal: Principal,
    /// Whether it has a DNS name or an address among its alternative names, and no extended key usage that leaves out
    /// servers.
    pub is_server: bool,
}

/// Why a trusted certificate stands for nobody.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SubjectError {
    /// Its subject cannot be read.
    #[error("the certificate's subject is malformed")]
    Malformed,
    /// No rule maps this subject.
    #[error("no rule of ssl.principal.mapping.rules matches {0:?}")]
    NoRule(String),
}

/// The RFC 2253 form of a name in DER: the last part first.
pub(super) fn distinguished_name(name: &[u8]) -> Option<String> {
    let part = |set: &Element<'_>| {
        let attributes: Option<Vec<_>> = der::children(set.whole)?.iter().map(attribute).collect();
        Some(attributes?.join("+"))
    };
    Some(der::children(name)?.iter().rev().map(part).collect::<Option<Vec<_>>>()?.join(","))
}

fn attribute(pair: &Element<'_>) -> Option<String> {
    let [kind, value] = der::children(pair.whole)?[..] else { return None };
    let id = Oid::from_der(kind.whole).ok()?.1.to_id_string();
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == id).map(|&(_, keyword)| keyword);
    let text = keyword.and_then(|_| text(value)).map(|text| escape(&text));
    let hex = || value.whole.iter().fold("#".to_owned(), |hex, byte| hex + &format!("{byte:02x}"));
    Some(format!("{}={}", keyword.unwrap_or(&id), text.unwrap_or_else(hex)))
}

/// `None` for what is not well-formed text, so that two different names never read the same.
fn text(value: Element<'_>) -> Option<String> {
    match value.tag {
        UTF8_STRING | PRINTABLE_STRING | IA5_STRING | GENERAL_STRING => String::from_utf8(value.content.to_vec()).ok(),
        TELETEX_STRING => Some(value.content.iter().copied().map(char::from).collect()),
        BMP_STRING => {
            let (pairs, []) = value.content.as_chunks() else { return None };
            char::decode_utf16(pairs.iter().copied().map(u16::from_be_bytes)).collect::<Result<_, _>>().ok()
        }
        _ => None,
    }
}

fn escape(text: &str) -> String {
    const BLANKS: [char; 2] = [' ', '\r'];
    let inner = text.len() - text.trim_start_matches(BLANKS).len()..text.trim_end_matches(BLANKS).len();
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        match c {
            '\0' => escaped.push_str("\\00"),
            _ if ",=+<>#;\"\\".contains(c) || !inner.contains(&at) => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}
