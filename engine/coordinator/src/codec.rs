//! The field encodings of Kafka's coordinator records.
//!
//! A key is a record type and then fields. A value is a version and then fields. From some version on, a value is
//! *flexible*: its lengths are varints, and each structure ends in tagged fields.

use bytes::{BufMut, Bytes};
use ringmill_wire::Uuid;

use crate::RecordError;

/// The longest string that Kafka reads, in either encoding.
pub(crate) const MAX_STRING_BYTES: usize = i16::MAX as usize;

/// Builds a key or a value.
pub(crate) struct Writer {
    bytes: Vec<u8>,
    flexible: bool,
}

impl Writer {
    /// Keys are never flexible.
    pub(crate) fn key(record_type: i16) -> Self {
        Self::value(record_type, false)
    }

    pub(crate) fn value(version: i16, flexible: bool) -> Self {
        let mut bytes = Vec::with_capacity(64);
        bytes.put_i16(version);
        Self { bytes, flexible }
    }

    /// The content of a tagged field, to be passed to [`Writer::tags`].
    pub(crate) fn tagged_field() -> Self {
        Self { bytes: Vec::new(), flexible: true }
    }

    pub(crate) fn i8(&mut self, value: i8) -> &mut Self {
        self.bytes.put_i8(value);
        self
    }

    pub(crate) fn i16(&mut self, value: i16) -> &mut Self {
        self.bytes.put_i16(value);
        self
    }

    pub(crate) fn i32(&mut self, value: i32) -> &mut Self {
        self.bytes.put_i32(value);
        self
    }

    pub(crate) fn i64(&mut self, value: i64) -> &mut Self {
        self.bytes.put_i64(value);
        self
    }

    pub(crate) fn uuid(&mut self, value: Uuid) -> &mut Self {
        self.bytes.put_slice(value.as_bytes());
        self
    }

    pub(crate) fn string(&mut self, value: &str) -> &mut Self {
        self.nullable_string(Some(value))
    }

    /// A request's strings fit, as its decoder has the same limit.
    pub(crate) fn nullable_string(&mut self, value: Option<&str>) -> &mut Self {
        let length = value.map_or(-1, |text| i16::try_from(text.len()).expect("a stored string is within the limit"));
        if self.flexible {
            self.varint((i32::from(length) + 1) as u32);
        } else {
            self.bytes.put_i16(length);
        }
        self.bytes.put_slice(value.unwrap_or_default().as_bytes());
        self
    }

    pub(crate) fn bytes(&mut self, value: &[u8]) -> &mut Self {
        self.length(value.len());
        self.bytes.put_slice(value);
        self
    }

    /// An element that is a structure ends itself with [`Writer::tags`].
    pub(crate) fn array<T>(
        &mut self,
        elements: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        mut write: impl FnMut(&mut Self, T),
    ) -> &mut Self {
        let elements = elements.into_iter();
        self.length(elements.len());
        elements.for_each(|element| write(self, element));
        self
    }

    pub(crate) fn null_array(&mut self) -> &mut Self {
        if self.flexible {
            self.varint(0)
        } else {
            self.bytes.put_i32(-1)
        }
        self
    }

    /// Ends a structure with its tagged fields, given in ascending order. The plain encoding has none.
    pub(crate) fn tags(&mut self, fields: &[(u32, &[u8])]) -> &mut Self {
        if self.flexible {
            self.varint(fields.len() as u32);
            for &(tag, field) in fields {
                self.varint(tag);
                self.varint(field.len() as u32);
                self.bytes.put_slice(field);
            }
        }
        self
    }

    pub(crate) fn finish(&mut self) -> Bytes {
        std::mem::take(&mut self.bytes).into()
    }

    fn length(&mut self, length: usize) {
        let length = i32::try_from(length).expect("a field is no longer than a request");
        if self.flexible { self.varint(length as u32 + 1) } else { self.bytes.put_i32(length) }
    }

    fn varint(&mut self, mut value: u32) {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }
}

/// Reads a key or a value, trusting no length in it.
pub struct Reader<'a> {
    rest: &'a [u8],
    flexible: bool,
}

#[allow(missing_docs, reason = "each call reads the type that it is named for")]
impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], flexible: bool) -> Self {
        Self { rest: bytes, flexible }
    }

    /// Opens a value of a version up to `newest`, and returns that version too.
    pub fn value(bytes: &'a [u8], newest: i16, first_flexible: i16) -> Result<(i16, Self), RecordError> {
        let mut reader = Self::new(bytes, false);
        let version = reader.i16()?;
        if !(0..=newest).contains(&version) {
            return Err(RecordError(format!("its value has version {version}, and only 0 to {newest} are known")));
        }
        reader.flexible = version >= first_flexible;
        Ok((version, reader))
    }

    pub fn i8(&mut self) -> Result<i8, RecordError> {
        self.fixed().map(i8::from_be_bytes)
    }

    pub fn i16(&mut self) -> Result<i16, RecordError> {
        self.fixed().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32, RecordError> {
        self.fixed().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64, RecordError> {
        self.fixed().map(i64::from_be_bytes)
    }

    pub fn uuid(&mut self) -> Result<Uuid, RecordError> {
        self.fixed().map(Uuid::from_bytes)
    }

    pub fn string(&mut self) -> Result<&'a str, RecordError> {
        self.nullable_string()?.ok_or_else(|| fault("a string is null"))
    }

    pub fn nullable_string(&mut self) -> Result<Option<&'a str>, RecordError> {
        let length = if self.flexible { i64::from(self.varint()?) - 1 } else { self.i16()?.into() };
        let Ok(length) = usize::try_from(length) else { return Ok(None) };
        if length > MAX_STRING_BYTES {
            return Err(fault("a string is too long"));
        }
        std::str::from_utf8(self.take(length)?).map(Some).map_err(|_| fault("a string is not UTF-8"))
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], RecordError> {
        let length = self.length()?;
        self.take(length)
    }

    /// As [`Reader::bytes`], where null reads as empty.
    pub fn nullable_bytes(&mut self) -> Result<&'a [u8], RecordError> {
        let length = self.nullable_length()?;
        self.take(length.unwrap_or(0))
    }

    /// An element that is a structure ends itself with [`Reader::tags`] or [`Reader::skip_tags`].
    pub fn array<T, C: FromIterator<T>>(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Result<T, RecordError>,
    ) -> Result<C, RecordError> {
        // Collecting results reserves nothing ahead, so a false count costs no memory.
        (0..self.length()?).map(|_| read(self)).collect()
    }

    /// As [`Reader::array`], where null reads as empty.
    pub fn nullable_array<T, C: FromIterator<T>>(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Result<T, RecordError>,
    ) -> Result<C, RecordError> {
        (0..self.nullable_length()?.unwrap_or(0)).map(|_| read(self)).collect()
    }

    /// Ends a structure, offering each of its tagged fields to `read`.
    pub fn tags(&mut self, mut read: impl FnMut(u32, &mut Self) -> Result<(), RecordError>) -> Result<(), RecordError> {
        if self.flexible {
            for _ in 0..self.varint()? {
                let tag = self.varint()?;
                let length = self.varint()?;
                read(tag, &mut Self::new(self.take(length as usize)?, true))?;
            }
        }
        Ok(())
    }

    pub fn skip_tags(&mut self) -> Result<(), RecordError> {
        self.tags(|_, _| Ok(()))
    }

    fn length(&mut self) -> Result<usize, RecordError> {
        self.nullable_length()?.ok_or_else(|| fault("a list or a byte string is null"))
    }

    fn nullable_length(&mut self) -> Result<Option<usize>, RecordError> {
        let length = if self.flexible { i64::from(self.varint()?) - 1 } else { self.i32()?.into() };
        Ok(usize::try_from(length).ok())
    }

    pub fn varint(&mut self) -> Result<u32, RecordError> {
        let mut value = 0;
        for shift in (0..32).step_by(7) {
            let [byte] = self.fixed()?;
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(fault("a varint is longer than five bytes"))
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], RecordError> {
        let (field, rest) = self.rest.split_first_chunk().ok_or_else(cut_short)?;
        self.rest = rest;
        Ok(*field)
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], RecordError> {
        self.rest.split_off(..length).ok_or_else(cut_short)
    }
}

fn cut_short() -> RecordError {
    fault("it ends in the middle of a field")
}

fn fault(cause: &str) -> RecordError {
    RecordError(cause.to_owned())
}
