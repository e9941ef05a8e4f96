//! Reads the protocol's primitive types, trusting no length and no count.

use bytes::{Buf, BytesMut};
use uuid::Uuid;

use crate::{DecodeError, FieldFault, StrBytes, varint};

/// The most array elements and tagged fields, all told, in one request.
///
/// An element of two bytes on the wire takes a hundred or so in memory, so the frame's size alone is no bound. Plain
/// numbers count too, as each may be a partition that gets an answer of its own.
pub const MAX_REQUEST_ELEMENTS: usize = 200_000;
/// The same for one response, which may describe a whole cluster. Its plain numbers are not counted.
pub const MAX_RESPONSE_ELEMENTS: usize = 2_000_000;

const TAGGED_FIELDS: &str = "tagged_fields";

/// A cursor on a frame. Each method takes the name of the field that it reads, for the error.
pub(crate) struct Reader<B> {
    bytes: B,
    /// Whether lengths are compact, and structures end with tagged fields.
    flexible: bool,
    elements: usize,
    max_elements: usize,
}

macro_rules! numbers {
    ($($number:ident $get:ident)*) => {$(
        #[inline]
        pub fn $number(&mut self, field: &'static str) -> Result<$number, DecodeError> {
            self.bytes.$get().map_err(|_| FieldFault::Truncated.of(field))
        }
    )*};
}

impl<B: Buf> Reader<B> {
    pub fn new(bytes: B, flexible: bool, max_elements: usize) -> Self {
        Self { bytes, flexible, elements: 0, max_elements }
    }

    pub fn set_flexible(&mut self, flexible: bool) {
        self.flexible = flexible;
    }

    pub fn remaining(&self) -> usize {
        self.bytes.remaining()
    }

    numbers! { u8 try_get_u8 i8 try_get_i8 i16 try_get_i16 i32 try_get_i32 i64 try_get_i64 u128 try_get_u128 }

    #[inline]
    pub fn uuid(&mut self, field: &'static str) -> Result<Uuid, DecodeError> {
        self.u128(field).map(Uuid::from_u128)
    }

    #[inline]
    pub fn skip(&mut self, field: &'static str, length: usize) -> Result<(), DecodeError> {
        if length > self.remaining() {
            return Err(FieldFault::Truncated.of(field));
        }
        self.bytes.advance(length);
        Ok(())
    }

    #[inline]
    fn varint(&mut self, field: &'static str) -> Result<usize, DecodeError> {
        let value = varint::read(varint::MAX_INT_BYTES, || self.u8(field))?;
        value.map(|value| value as u32 as usize).ok_or_else(|| FieldFault::Varint.of(field))
    }

    /// Every element takes a byte at least, so this holds for counts as it does for lengths.
    #[inline]
    fn within_frame(&self, field: &'static str, claimed: usize) -> Result<usize, DecodeError> {
        match self.remaining() {
            remaining if claimed > remaining => Err(FieldFault::Overclaim { claimed, remaining }.of(field)),
            _ => Ok(claimed),
        }
    }

    #[inline]
    fn nullable_length(&mut self, field: &'static str, is_short: bool) -> Result<Option<usize>, DecodeError> {
        let length = if self.flexible {
            self.varint(field)?.checked_sub(1)
        } else {
            match if is_short { self.i16(field)?.into() } else { self.i32(field)? } {
                length @ ..-1 => return Err(FieldFault::NegativeLength(length).of(field)),
                length => usize::try_from(length).ok(),
            }
        };
        length.map(|length| self.within_frame(field, length)).transpose()
    }

    /// The length of a field of bytes, or of an array that is not charged to the budget. `None` is null.
    #[inline]
    pub fn length(&mut self, field: &'static str) -> Result<Option<usize>, DecodeError> {
        self.nullable_length(field, false)
    }

    /// The length of a string. `None` is null.
    #[inline]
    pub fn string_length(&mut self, field: &'static str) -> Result<Option<usize>, DecodeError> {
        match self.nullable_length(field, true)? {
            Some(length) if length > i16::MAX as usize => Err(FieldFault::LongString(length).of(field)),
            length => Ok(length),
        }
    }

    #[inline]
    pub fn nullable_string(&mut self, field: &'static str) -> Result<Option<StrBytes>, DecodeError> {
        Ok(match self.string_length(field)? {
            None => None,
            // An empty string need not keep the frame alive.
            Some(0) => Some(StrBytes::new()),
            Some(length) => {
                Some(StrBytes::from_utf8(self.bytes.copy_to_bytes(length)).map_err(|_| FieldFault::NotUtf8.of(field))?)
            }
        })
    }

    #[inline]
    pub fn string(&mut self, field: &'static str) -> Result<StrBytes, DecodeError> {
        self.nullable_string(field)?.ok_or_else(|| FieldFault::Null.of(field))
    }

    /// Charges `count` elements to the message's budget.
    #[inline]
    pub fn charge(&mut self, field: &'static str, count: usize) -> Result<usize, DecodeError> {
        self.elements += count;
        if self.elements > self.max_elements {
            return Err(FieldFault::TooManyElements(self.max_elements).of(field));
        }
        Ok(count)
    }

    /// The same for plain numbers, which only a request is charged for.
    pub fn charge_numbers(&mut self, field: &'static str, count: usize) -> Result<usize, DecodeError> {
        if self.max_elements == MAX_RESPONSE_ELEMENTS { Ok(count) } else { self.charge(field, count) }
    }

    /// The count of an array that may not be null, charged to the budget.
    #[inline]
    pub fn count(&mut self, field: &'static str) -> Result<usize, DecodeError> {
        let count = self.length(field)?.ok_or_else(|| FieldFault::Null.of(field))?;
        self.charge(field, count)
    }

    /// Reads the tagged fields that end a structure in a flexible version. `read_known` either reads the value for a
    /// tag and gives the field's name, or gives `None` to have it skipped.
    #[inline]
    pub fn tagged_fields(
        &mut self,
        mut read_known: impl FnMut(&mut Self, usize) -> Result<Option<&'static str>, DecodeError>,
    ) -> Result<(), DecodeError> {
        if !self.flexible {
            return Ok(());
        }
        let count = self.varint(TAGGED_FIELDS)?;
        for _ in 0..self.charge(TAGGED_FIELDS, self.within_frame(TAGGED_FIELDS, count)?)? {
            let tag = self.varint(TAGGED_FIELDS)?;
            let size = self.varint(TAGGED_FIELDS)?;
            let end = self.remaining() - self.within_frame(TAGGED_FIELDS, size)?;
            match read_known(self, tag)? {
                // The generated decoders ignore a known tag's size. Were it wrong, they would go on from another
                // place than we do.
                Some(field) if self.remaining() != end => return Err(FieldFault::TagSize.of(field)),
                Some(_) => {}
                None => self.bytes.advance(size),
            }
        }
        Ok(())
    }

    #[inline]
    pub fn skip_tagged_fields(&mut self) -> Result<(), DecodeError> {
        self.tagged_fields(|_, _| Ok(None))
    }
}

impl Reader<BytesMut> {
    /// Splits a field of bytes from the frame, with no copy. Null reads as empty.
    #[inline]
    pub fn split_bytes(&mut self, field: &'static str) -> Result<BytesMut, DecodeError> {
        Ok(self.length(field)?.map_or_else(BytesMut::new, |length| self.bytes.split_to(length)))
    }
}
