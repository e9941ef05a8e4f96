//! The guard in front of the generated decoders.
//!
//! They reserve memory for an array's count before they read an element, so a request of 14 bytes could abort the
//! process. The guard first walks a message along its shape, and refuses any count that the bytes cannot back or that
//! is over the budget. To guard another API, add its shapes under `shapes`.

mod shapes;
#[cfg(test)]
mod tests;

use kafka_protocol::protocol::Request;

use crate::DecodeError;
use crate::messages::ApiKey;
use crate::reader::Reader;

/// A request type whose shape the guard knows, along with its response's. No other can be decoded:
///
/// ```compile_fail,E0277
/// use ringmill_wire::{decode_request, messages::BrokerHeartbeatRequest};
///
/// let _ = decode_request::<BrokerHeartbeatRequest>(bytes::Bytes::new(), 0);
/// ```
pub trait Api: Request {
    /// The API's key.
    const API_KEY: ApiKey;

    /// Only this crate can make one, which seals the trait.
    #[doc(hidden)]
    const SHAPES: Shapes;

    /// Whether this version can be decoded and encoded.
    fn supports(version: i16) -> bool {
        (Self::VERSIONS.min..=Self::VERSIONS.max).contains(&version)
    }
}

/// The shapes of an API's two messages.
pub struct Shapes {
    pub(crate) request: &'static [Field],
    pub(crate) response: &'static [Field],
}

/// A field of a structure, in the versions that have it.
pub(crate) struct Field {
    name: &'static str,
    kind: Kind,
    since: i16,
    until: i16,
    tag: Option<usize>,
}

/// As much of a field's type as decides where it ends. Whether it may be null is left to the decoder.
enum Kind {
    Fixed(usize),
    String,
    Bytes,
    Array(&'static Kind),
    Struct(&'static [Field]),
    NullableStruct(&'static [Field]),
}

impl Field {
    fn is_in(&self, version: i16) -> bool {
        (self.since..=self.until).contains(&version)
    }
}

/// Walks a message, and gives the number of bytes after it.
pub(crate) fn walk(mut reader: Reader<&[u8]>, fields: &[Field], version: i16) -> Result<usize, DecodeError> {
    walk_struct(&mut reader, fields, version).map(|()| reader.remaining())
}

fn walk_struct(reader: &mut Reader<&[u8]>, fields: &[Field], version: i16) -> Result<(), DecodeError> {
    for field in fields.iter().filter(|field| field.tag.is_none() && field.is_in(version)) {
        walk_value(reader, field.name, &field.kind, version)?;
    }
    // A decoder refuses a tag that only later versions know before it reads any of it, so skipping one is safe.
    reader.tagged_fields(|reader, tag| {
        match fields.iter().find(|field| field.tag == Some(tag) && field.is_in(version)) {
            Some(field) => walk_value(reader, field.name, &field.kind, version).map(|()| Some(field.name)),
            None => Ok(None),
        }
    })
}

fn walk_value(reader: &mut Reader<&[u8]>, name: &'static str, kind: &Kind, version: i16) -> Result<(), DecodeError> {
    let length = match kind {
        Kind::Fixed(size) => *size,
        Kind::String => reader.string_length(name)?.unwrap_or(0),
        Kind::Bytes => reader.length(name)?.unwrap_or(0),
        Kind::Array(Kind::Fixed(size)) => {
            let count = reader.length(name)?.unwrap_or(0);
            reader.charge_numbers(name, count)?.saturating_mul(*size)
        }
        Kind::Array(element) => {
            let count = reader.length(name)?.unwrap_or(0);
            return (0..reader.charge(name, count)?).try_for_each(|_| walk_value(reader, name, element, version));
        }
        Kind::NullableStruct(_) if reader.i8(name)? != 1 => 0,
        Kind::Struct(fields) | Kind::NullableStruct(fields) => return walk_struct(reader, fields, version),
    };
    reader.skip(name, length)
}
