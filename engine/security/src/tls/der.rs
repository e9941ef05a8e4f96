//! The little DER that the parsers of certificates and stores do not expose.

use x509_parser::asn1_rs::{Any, FromDer};

pub(super) const INTEGER: u8 = 0x02;
pub(super) const BIT_STRING: u8 = 0x03;
pub(super) const OCTET_STRING: u8 = 0x04;
pub(super) const OBJECT_ID: u8 = 0x06;
pub(super) const SEQUENCE: u8 = 0x30;
/// `[0]`, around another element.
pub(super) const EXPLICIT_0: u8 = 0xa0;
/// `[1]`, around another element.
pub(super) const EXPLICIT_1: u8 = 0xa1;

#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    pub(super) tag: u8,
    /// With its tag and its length.
    pub(super) whole: &'a [u8],
    pub(super) content: &'a [u8],
}

/// The elements inside the sequence or set that `bytes` starts with.
pub(super) fn children(bytes: &[u8]) -> Option<Vec<Element<'_>>> {
    let mut rest = Any::from_der(bytes).ok()?.1.data;
    let mut elements = Vec::new();
    while let Some(&tag) = rest.first() {
        let (after, any) = Any::from_der(rest).ok()?;
        elements.push(Element { tag, whole: &rest[..rest.len() - after.len()], content: any.data });
        rest = after;
    }
    Some(elements)
}

/// One element, whose content is `parts` end to end.
pub(super) fn encode(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let length: Vec<u8> = content.len().to_be_bytes().into_iter().skip_while(|&byte| byte == 0).collect();
    match u8::try_from(content.len()) {
        Ok(short @ ..0x80) => [&[tag, short], &content[..]].concat(),
        _ => [&[tag, 0x80 | length.len() as u8], &length[..], &content[..]].concat(),
    }
}
