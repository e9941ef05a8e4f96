//! Frames and their headers, for both ends of a connection.
//!
//! A frame is a 32-bit length, a header and a body. The encoders here append all three. The decoders take what follows
//! the length, and ignore bytes after the body, as Kafka does: librdkafka sends some.

use std::ops::Range;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};

use crate::guard::{self, Api};
use crate::messages::ApiKey;
use crate::reader::{MAX_REQUEST_ELEMENTS, MAX_RESPONSE_ELEMENTS, Reader};
use crate::writer::{Writer, framed};
use crate::{DecodeError, EncodeError, ErrorCode, StrBytes};

/// What comes before a request's body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestHeader {
    /// The API.
    pub api_key: ApiKey,
    /// Its version, which may be one that nobody serves.
    pub api_version: i16,
    /// The number that the response repeats.
    pub correlation_id: i32,
    /// The client's name for itself. It keeps the whole frame alive, so copy it to keep it.
    pub client_id: Option<StrBytes>,
}

impl RequestHeader {
    /// Splits the header from the front of a frame, which leaves the body.
    pub fn split_from(frame: &mut BytesMut) -> Result<Self, DecodeError> {
        let (mut header, id, body_start) = Self::read(frame)?;
        let bytes = frame.split_to(body_start).freeze();
        // Like Kafka, serve a client whose name is not UTF-8.
        header.client_id = id.map(|id| {
            let renamed = |_| StrBytes::from_string(String::from_utf8_lossy(&bytes[id.clone()]).into_owned());
            StrBytes::from_utf8(bytes.slice(id.clone())).unwrap_or_else(renamed)
        });
        Ok(header)
    }

    /// The same, but the client id goes into `last_id`, where null is empty. One that is there already costs least.
    #[inline]
    pub fn split_id_into(frame: &mut BytesMut, last_id: &mut String) -> Result<Self, DecodeError> {
        let (header, id, body_start) = Self::read(frame)?;
        let id = &frame[id.unwrap_or_default()];
        if id != last_id.as_bytes() {
            *last_id = String::from_utf8_lossy(id).into_owned();
        }
        frame.advance(body_start);
        Ok(header)
    }

    /// The header but for its client id, where that lies, and where the body starts.
    #[inline]
    fn read(frame: &[u8]) -> Result<(Self, Option<Range<usize>>, usize), DecodeError> {
        // The client id keeps its 16-bit length in flexible versions too.
        let mut reader = Reader::new(frame, false, MAX_REQUEST_ELEMENTS);
        let key = reader.i16("request_api_key")?;
        let api_version = reader.i16("request_api_version")?;
        let correlation_id = reader.i32("correlation_id")?;
        let api_key = ApiKey::try_from(key).map_err(|()| DecodeError::UnknownApi(key))?;
        let id_length = reader.string_length("client_id")?;
        let id_start = frame.len() - reader.remaining();
        reader.skip("client_id", id_length.unwrap_or(0))?;
        reader.set_flexible(api_key.request_header_version(api_version) >= 2);
        reader.skip_tagged_fields()?;
        let header = Self { api_key, api_version, correlation_id, client_id: None };
        Ok((header, id_length.map(|length| id_start..id_start + length), frame.len() - reader.remaining()))
    }
}

/// Decodes a request's body, once the guard has walked it.
///
/// Strings and bytes in the result are slices of `body`: copy whatever outlives the request.
pub fn decode_request<R: Api>(body: Bytes, version: i16) -> Result<R, DecodeError> {
    if !R::supports(version) {
        return Err(DecodeError::UnsupportedVersion { api: R::API_KEY, version });
    }
    let reader = Reader::new(&body[..], is_flexible::<R>(version), MAX_REQUEST_ELEMENTS);
    guard::walk(reader, R::SHAPES.request, version)?;
    decode(body, version)
}

/// Appends a response as a whole frame. The header is the one that the API and version call for, which for
/// ApiVersions is always v0.
pub fn encode_response<M: Encodable + HeaderVersion>(
    out: &mut BytesMut,
    correlation_id: i32,
    version: i16,
    response: &M,
) -> Result<(), EncodeError> {
    framed(out, |out| {
        Writer::response(out, correlation_id, M::header_version(version) >= 1);
        encode(out, version, response)
    })
}

/// Appends a request as a whole frame.
pub fn encode_request<R: Api>(
    out: &mut BytesMut,
    correlation_id: i32,
    client_id: Option<&str>,
    version: i16,
    request: &R,
) -> Result<(), EncodeError> {
    if !R::supports(version) {
        return Err(EncodeError::UnsupportedVersion { api: R::API_KEY, version });
    }
    framed(out, |out| {
        out.put_i16(R::KEY);
        out.put_i16(version);
        out.put_i32(correlation_id);
        Writer { out, flexible: false }.nullable_string(client_id);
        Writer { out, flexible: is_flexible::<R>(version) }.tag_count(0);
        encode(out, version, request)
    })
}

/// Decodes the response to a request of type `R`, header and all, once the guard has walked it. It gives the
/// correlation id and the body.
///
/// A broker that does not know the version of an ApiVersions request answers in v0, and that is how it is read.
pub fn decode_response<R: Api>(mut frame: Bytes, mut version: i16) -> Result<(i32, R::Response), DecodeError> {
    if !R::supports(version) {
        return Err(DecodeError::UnsupportedVersion { api: R::API_KEY, version });
    }
    let mut header = Reader::new(&mut frame, R::Response::header_version(version) >= 1, MAX_RESPONSE_ELEMENTS);
    let correlation_id = header.i32("correlation_id")?;
    header.skip_tagged_fields()?;
    if R::API_KEY == ApiKey::ApiVersions && frame.starts_with(&ErrorCode::UnsupportedVersion.code().to_be_bytes()) {
        version = 0;
    }
    let reader = Reader::new(&frame[..], is_flexible::<R>(version), MAX_RESPONSE_ELEMENTS);
    guard::walk(reader, R::SHAPES.response, version)?;
    Ok((correlation_id, decode(frame, version)?))
}

/// Whether the bodies of this version, both ways, have compact lengths and tagged fields.
pub(crate) fn is_flexible<R: Api>(version: i16) -> bool {
    R::header_version(version) >= 2
}

fn decode<M: Decodable>(mut body: Bytes, version: i16) -> Result<M, DecodeError> {
    M::decode(&mut body, version).map_err(|error| DecodeError::Invalid(format!("{error:#}")))
}

/// Gives the number of bytes left out, which is none.
fn encode(out: &mut BytesMut, version: i16, message: &impl Encodable) -> Result<usize, EncodeError> {
    let encoded = message.compute_size(version).and_then(|size| {
        out.reserve(size);
        message.encode(out, version)
    });
    encoded.map(|()| 0).map_err(|error| EncodeError::Invalid(format!("{error:#}")))
}
