//! Frames made by hand, for what the client would not send.

use bytes::{BufMut, BytesMut};
use ringmill_wire::{Api, encode_request};

/// `payload`, after its length.
pub fn frame(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as i32).to_be_bytes(), payload].concat()
}

/// A request with no client id. In a flexible version, `rest` starts with the header's tagged fields.
pub fn request(key: i16, version: i16, rest: &[u8]) -> Vec<u8> {
    let mut payload = Vec::new();
    payload.put_i16(key);
    payload.put_i16(version);
    payload.put_i32(0);
    payload.put_i16(-1);
    payload.put_slice(rest);
    frame(&payload)
}

/// A well-formed request, as a whole frame.
pub fn encoded(version: i16, request: &impl Api) -> Vec<u8> {
    let mut frame = BytesMut::new();
    encode_request(&mut frame, 0, None, version, request).unwrap();
    frame.into()
}
