//! Writes a frame, and the protocol's primitive types in it.

use bytes::{BufMut, BytesMut};

use crate::{EncodeError, varint};

/// Appends a frame: its length, and then what `write` appends. `write` gives the number of bytes that it left out for
/// the caller to send, which the length counts. After an error, `out` is as it was.
#[inline]
pub(crate) fn framed(
    out: &mut BytesMut,
    write: impl FnOnce(&mut BytesMut) -> Result<usize, EncodeError>,
) -> Result<(), EncodeError> {
    let start = out.len();
    out.put_i32(0);
    let length = write(out).and_then(|left_out| {
        let length = (out.len() - start - 4).saturating_add(left_out);
        i32::try_from(length).map_err(|_| EncodeError::FrameTooLarge(length))
    });
    let length = length.inspect_err(|_| out.truncate(start))?;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

/// Appends to a buffer, in the encoding of one version.
pub(crate) struct Writer<'a> {
    pub out: &'a mut BytesMut,
    /// Whether lengths are compact, and structures end with tagged fields.
    pub flexible: bool,
}

impl<'a> Writer<'a> {
    /// Starts a response with its header, which is v1 if `flexible` and v0 if not.
    #[inline]
    pub fn response(out: &'a mut BytesMut, correlation_id: i32, flexible: bool) -> Self {
        out.put_i32(correlation_id);
        let mut writer = Self { out, flexible };
        writer.tag_count(0);
        writer
    }

    /// The length of a field of bytes, or the count of an array.
    #[inline]
    pub fn length(&mut self, length: usize) {
        if self.flexible {
            varint::write(self.out, (length as u64).wrapping_add(1));
        } else {
            self.out.put_i32(length as i32);
        }
    }

    #[inline]
    pub fn null_array(&mut self) {
        if self.flexible { self.out.put_u8(0) } else { self.out.put_i32(-1) }
    }

    /// A string that is longer than the protocol allows is cut to fit.
    #[inline]
    pub fn string(&mut self, text: &str) {
        let text = &text[..text.floor_char_boundary(i16::MAX as usize)];
        if self.flexible {
            self.length(text.len());
        } else {
            self.out.put_i16(text.len() as i16);
        }
        self.out.put_slice(text.as_bytes());
    }

    #[inline]
    pub fn nullable_string(&mut self, text: Option<&str>) {
        match text {
            Some(text) => self.string(text),
            None if self.flexible => self.out.put_u8(0),
            None => self.out.put_i16(-1),
        }
    }

    /// Ends a structure, but for the `count` tagged fields that follow.
    #[inline]
    pub fn tag_count(&mut self, count: u8) {
        if self.flexible {
            self.out.put_u8(count);
        }
    }

    /// Starts a tagged field whose value has `size` bytes.
    #[inline]
    pub fn tag(&mut self, tag: u8, size: usize) {
        self.out.put_u8(tag);
        varint::write(self.out, size as u64);
    }
}
