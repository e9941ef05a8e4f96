//! The binary form of metadata: big-endian numbers, and a 32-bit count before whatever varies in length.
//!
//! Decoding is bounded by its input: a count is checked against the bytes that remain before anything is allocated.
//! Checksums belong to whoever stores or sends these bytes.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use ringmill_wire::{
    ApiError, BrokerId, ClusterId, DirectoryId, ErrorCode, LeaderEpoch, Offset, PartitionId, ProducerId,
    ScramCredential, ScramMechanism, TopicId,
};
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

/// The longest name that every version of Kafka's messages can carry.
pub(crate) const MAX_TEXT_BYTES: usize = i16::MAX as usize;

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
numbers!(u8, u16, u32, u64, u128, i8, i16, i32, i64);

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

/// Gives each enum a binary form: the listed tag, and then the variant's fields in the order listed.
///
/// `Name as "a name", version N` puts a version before the tag.
macro_rules! variants {
    ($($name:ident $(as $what:literal, version $version:literal)? {
        $($tag:literal => $variant:ident $(($($unnamed:ident),*))? $({ $($named:ident),* })?,)*
    })*) => {$(
        impl $crate::encoding::Field for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $(out.push($version);)?
                match self {$(
                    Self::$variant $(($($unnamed),*))? $({ $($named),* })? => {
                        out.push($tag);
                        $($($crate::encoding::Field::put($unnamed, out);)*)?
                        $($($crate::encoding::Field::put($named, out);)*)?
                    }
                )*}
            }

            fn get(input: &mut &[u8]) -> Result<Self, $crate::encoding::DecodeError> {
                $($crate::encoding::get_version(input, $what, $version)?;)?
                match <u8 as $crate::encoding::Field>::get(input)? {
                    $($tag => {
                        $($(let $unnamed = $crate::encoding::Field::get(input)?;)*)?
                        $($(let $named = $crate::encoding::Field::get(input)?;)*)?
                        Ok(Self::$variant $(($($unnamed),*))? $({ $($named),* })?)
                    })*
                    _ => Err($crate::encoding::DecodeError::Malformed(concat!("an unknown kind of ", stringify!($name)))),
                }
            }
        }
    )*};
}
pub(crate) use variants;

fields! {
    ApiError { code, message }
    BrokerId { 0 }
    ClusterId { 0 }
    DirectoryId { 0 }
    LeaderEpoch { 0 }
    Offset { 0 }
    PartitionId { topic, index }
    ProducerId { 0 }
    ScramCredential { salt, stored_key, server_key, iterations }
    TopicId { 0 }
}

variants! {
    ScramMechanism {
        1 => Sha256,
        2 => Sha512,
    }
}

impl Field for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        match u8::get(input)? {
            0 => Ok(false),
            1 => Ok(true),
            _ => Err(DecodeError::Malformed("a flag is neither 0 nor 1")),
        }
    }
}

impl Field for () {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(0);
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        if u8::get(input)? == 0 { Ok(()) } else { Err(DecodeError::Malformed("an empty value is not 0")) }
    }
}

impl Field for ErrorCode {
    fn put(&self, out: &mut Vec<u8>) {
        self.code().put(out);
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        i16::get(input).map(Self::from_code)
    }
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

impl<T: Field> Field for Box<T> {
    fn put(&self, out: &mut Vec<u8>) {
        T::put(self, out);
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        T::get(input).map(Box::new)
    }
}

impl<T: Field> Field for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        bool::get(input)?.then(|| T::get(input)).transpose()
    }
}

impl<T: Field, E: Field> Field for Result<T, E> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_ok().put(out);
        match self {
            Ok(value) => value.put(out),
            Err(error) => error.put(out),
        }
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        if bool::get(input)? { T::get(input).map(Ok) } else { E::get(input).map(Err) }
    }
}

impl<A: Field, B: Field> Field for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        Ok((A::get(input)?, B::get(input)?))
    }
}

impl<T: Field> Field for Range<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.start.put(out);
        self.end.put(out);
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        Ok(T::get(input)?..T::get(input)?)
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
