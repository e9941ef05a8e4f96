//! The fields of flexible versions, for the two requests that are too frequent for the generated codecs.

use bytes::{Buf, BufMut, BytesMut};
use ringmill_wire::ApiKey;

use super::error::Fault;

/// The generator's name in the broker's logs and quotas.
pub(super) const CLIENT_ID: &str = "ringmill-bench";
/// Ends a structure that has no tagged fields.
pub(super) const NO_TAGS: u8 = 0;

/// Starts a frame, and gives where. [`end_request`] fills in its length.
pub(super) fn begin_request(out: &mut BytesMut, api: ApiKey, version: i16, correlation_id: i32) -> usize {
    let start = out.len();
    out.put_i32(0);
    out.put_i16(api as i16);
    out.put_i16(version);
    out.put_i32(correlation_id);
    out.put_i16(CLIENT_ID.len() as i16);
    out.put_slice(CLIENT_ID.as_bytes());
    out.put_u8(NO_TAGS);
    start
}

/// Ends the frame that began at `start`, of which `elsewhere` bytes are not in `out`.
pub(super) fn end_request(out: &mut BytesMut, start: usize, elsewhere: usize) {
    out.put_u8(NO_TAGS);
    let length = out.len() - start - size_of::<u32>() + elsewhere;
    (&mut out[start..]).put_u32(length as u32);
}

/// The length of a run of bytes, or the count of an array.
pub(super) fn put_length(out: &mut BytesMut, length: usize) {
    let mut rest = length + 1;
    while rest >= 0x80 {
        out.put_u8(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.put_u8(rest as u8);
}

pub(super) fn put_string(out: &mut BytesMut, text: &str) {
    put_length(out, text.len());
    out.put_slice(text.as_bytes());
}

/// Reads a response's length and header, and checks that it answers the right request.
pub(super) fn response_header(input: &mut &[u8], correlation_id: i32) -> Result<(), Fault> {
    input.try_get_u32()?;
    if input.try_get_i32()? != correlation_id {
        return Err(Fault::Malformed);
    }
    skip_tags(input)
}

/// The length of a run of bytes, or the count of an array. Null reads as empty.
pub(super) fn length(input: &mut &[u8]) -> Result<usize, Fault> {
    Ok(varint(input)?.saturating_sub(1))
}

pub(super) fn string<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Fault> {
    let length = length(input)?;
    take(input, length)
}

pub(super) fn take<'a>(input: &mut &'a [u8], count: usize) -> Result<&'a [u8], Fault> {
    input.split_off(..count).ok_or(Fault::Malformed)
}

pub(super) fn skip_tags(input: &mut &[u8]) -> Result<(), Fault> {
    for _ in 0..varint(input)? {
        varint(input)?;
        let size = varint(input)?;
        take(input, size)?;
    }
    Ok(())
}

fn varint(input: &mut &[u8]) -> Result<usize, Fault> {
    let mut value = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = input.try_get_u8()?;
        value |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Fault::Malformed)
}
