//! The first frame of a link between brokers, which tells it from a client's connection.
//!
//! After its length come four letters, where a Kafka request has its API key and version, and the newest version that
//! the caller reads, so that a later release can keep to that. The layout never changes.

use crate::encoding::Field;

pub(crate) fn encode(magic: &[u8; 4], newest_version: u8, greeting: &impl Field) -> Vec<u8> {
    let mut body = magic.to_vec();
    newest_version.put(&mut body);
    greeting.put(&mut body);
    [&(body.len() as u32).to_be_bytes(), body.as_slice()].concat()
}

/// The greeting at the front of a connection's bytes, if there is a whole one, and the length of its frame.
pub(crate) fn peek<T: Field>(magic: &[u8; 4], bytes: &[u8]) -> Option<(T, usize)> {
    let (length, rest) = bytes.split_first_chunk()?;
    let length = u32::from_be_bytes(*length) as usize;
    let (_newest_version, mut body) = rest.get(..length)?.strip_prefix(magic)?.split_first()?;
    Some((T::get(&mut body).ok()?, 4 + length))
}
