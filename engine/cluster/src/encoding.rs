//! The binary form of metadata: big-endian numbers, and a 32-bit count before whatever varies in length.
//!
//! Decoding is bounded by its input: a count is checked against the bytes that remain before anything is allocated.
//! Checksums belong to whoever stores or sends these bytes.

use std::collections::BTreeMap;

use bytes::Bytes;
use ringmill_wire::{BrokerId, ClusterId, DirectoryId, LeaderEpoch, PartitionId, ProducerId, TopicId};
use uuid::Uuid;

/// Bytes that are not metadata which this release can read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The bytes follow no version of the format.
    #[error("{0}")]
    Malformed(&'static str),
    /// A record type that a later release added.
    #[error("record type {0} is unknown to this release")]
    UnknownRecord(u8),
    /// A version that a later release added.
    #[error("{what} has version {version}, which is unknown to this release")]
    UnknownVersion {
        /// The thing that carries the version.
        what: &'static str,
        /// The version found.
        version: u8,
    },
}

const TRUNCATED: DecodeError = DecodeError::Malformed("a field runs past the end of its data");

/// A value with a binary form, which takes at least one byte.
pub(crate) trait Field: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn get(input: &mut &[u8]) -> Result<Self, DecodeError>;
}

/// Decodes a value that fills `input`.
pub(crate) fn decode<T: Field>(mut input: &[u8]) -> Result<T, DecodeError> {
    let value = T::get(&mut input)?;
    if input.is_empty() { Ok(value) } else { Err(DecodeError::Malformed("bytes follow the last field")) }
}

pub(crate) fn encode(value: &impl Field) -> Vec<u8> {
    let mut out = Vec::new();
    value.put(&mut out);
    out
}

/// Reads a version, and refuses one above `newest`: skipping what it added would lose that at the next snapshot.
pub(crate) fn get_version(input: &mut &[u8], what: &'static str, newest: u8) -> Result<u8, DecodeError> {
    let version = u8::get(input)?;
    if version <= newest { Ok(version) } else { Err(DecodeError::UnknownVersion { what, version }) }
}

pub(crate) fn put_list<T: Field>(items: &[T], out: &mut Vec<u8>) {
    put_count(items.len(), out);
    items.iter().for_each(|item| item.put(out));
}

fn put_count(count: usize, out: &mut Vec<u8>) {
    u32::try_from(count).expect("no piece of metadata approaches 4 GiB").put(out);
}

fn get_count(input: &mut &[u8]) -> Result<usize, DecodeError> {
    let count = u32::get(input)? as usize;
    if count <= input.len() { Ok(count) } else { Err(TRUNCATED) }
}

fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_count(bytes.len(), out);
    out.extend_from_slice(bytes);
}

fn get_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], DecodeError> {
    let count = get_count(input)?;
    input.split_off(..count).ok_or(TRUNCATED)
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Field for $number {
            fn put(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_be_bytes());
            }

            fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
                let (bytes, rest) = input.split_first_chunk().ok_or(TRUNCATED)?;
                *input = rest;
                Ok(Self::from_be_bytes(*bytes))
            }
        }
    )*};
}
numbers!(u8, u16, u32, u64, u128, i32, i64);

/// Gives each struct the binary form of its fields, in the order listed.
macro_rules! fields {
    ($($name:ident { $($field:tt),* })*) => {$(
        impl $crate::encoding::Field for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $($crate::encoding::Field::put(&self.$field, out);)*
            }

            fn get(input: &mut &[u8]) -> Result<Self, $crate::encoding::DecodeError> {
                Ok(Self { $($field: $crate::encoding::Field::get(input)?),* })
            }
        }
    )*};
}
pub(crate) use fields;

fields! {
    BrokerId { 0 }
    ClusterId { 0 }
    DirectoryId { 0 }
    LeaderEpoch { 0 }
    PartitionId { topic, index }
    ProducerId { 0 }
    TopicId { 0 }
}

impl Field for Uuid {
    fn put(&self, out: &mut Vec<u8>) {
        self.as_u128().put(out);
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        u128::get(input).map(Uuid::from_u128)
    }
}

impl Field for Bytes {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self, out);
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        get_bytes(input).map(Bytes::copy_from_slice)
    }
}

impl Field for String {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self.as_bytes(), out);
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        str::from_utf8(get_bytes(input)?).map(str::to_owned).map_err(|_| DecodeError::Malformed("text is not UTF-8"))
    }
}

impl<T: Field> Field for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(u8::from(self.is_some()));
        if let Some(value) = self {
            value.put(out);
        }
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        match u8::get(input)? {
            0 => Ok(None),
            1 => T::get(input).map(Some),
            _ => Err(DecodeError::Malformed("a flag is neither 0 nor 1")),
        }
    }
}

impl<T: Field> Field for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        put_list(self, out);
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        (0..get_count(input)?).map(|_| T::get(input)).collect()
    }
}

impl<K: Field + Ord, V: Field> Field for BTreeMap<K, V> {
    fn put(&self, out: &mut Vec<u8>) {
        put_count(self.len(), out);
        for (key, value) in self {
            key.put(out);
            value.put(out);
        }
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        (0..get_count(input)?).map(|_| Ok((K::get(input)?, V::get(input)?))).collect()
    }
}
