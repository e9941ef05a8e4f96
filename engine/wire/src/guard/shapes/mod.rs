//! The shape of every message that may be decoded: its fields in order, with their types and versions.
//!
//! A field is `name: type`, then any of `since VERSION`, `until VERSION` and `tag NUMBER`. A type is a primitive,
//! `[type]`, `{ fields }` or `(nullable { fields })`. Every API listed is tested against the generated decoders.

use super::{Api, Field, Kind, Shapes};
use crate::messages::{self, ApiKey};

#[rustfmt::skip]
macro_rules! kind {
    (bool) => { Kind::Fixed(1) };
    (i8) => { Kind::Fixed(1) };
    (i16) => { Kind::Fixed(2) };
    (i32) => { Kind::Fixed(4) };
    (i64) => { Kind::Fixed(8) };
    (f64) => { Kind::Fixed(8) };
    (uuid) => { Kind::Fixed(16) };
    (string) => { Kind::String };
    (bytes) => { Kind::Bytes };
    ([$element:tt]) => { Kind::Array(&kind!($element)) };
    ((nullable $fields:tt)) => { Kind::NullableStruct(fields!($fields)) };
    ($fields:tt) => { Kind::Struct(fields!($fields)) };
}

#[rustfmt::skip]
macro_rules! first {
    ($first:expr $(, $fallback:expr)?) => { $first };
}

macro_rules! fields {
    ({ $($name:ident: $kind:tt $(since $since:literal)? $(until $until:literal)? $(tag $tag:literal)?),* $(,)? }) => {
        &[$(Field {
            name: stringify!($name),
            kind: kind!($kind),
            since: first!($($since,)? 0),
            until: first!($($until,)? i16::MAX),
            tag: first!($(Some($tag),)? None),
        }),*]
    };
}

macro_rules! apis {
    ($($key:ident: $request:ident $request_fields:tt -> $response_fields:tt)*) => {
        $(impl Api for messages::$request {
            const API_KEY: ApiKey = ApiKey::$key;
            const SHAPES: Shapes = Shapes { request: fields!($request_fields), response: fields!($response_fields) };
        })*

        #[cfg(test)]
        #[expect(non_snake_case, reason = "each test has its API's name")]
        mod agrees_with_the_generated_decoders_at_every_version {
            $(#[test]
            fn $key() {
                crate::guard::tests::check_api::<crate::messages::$request>();
            })*
        }
    };
}

mod administration;
mod groups;
mod records;
mod security;
mod transactions;
