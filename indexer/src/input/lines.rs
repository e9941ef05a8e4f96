//! Splits CSV and TSV into lines and fields.
//!
//! CSV crates read on past a quote that is never closed, and cannot tell `" a"` from ` a`. Both matter here.

use crate::spec::Delimited;

/// A field's text, without its quotes or the spaces around it.
#[derive(Clone, Copy)]
pub(super) struct Field {
    start: usize,
    end: usize,
    /// Whether it has `""`, which stands for one quote.
    has_escapes: bool,
}

impl Field {
    pub(super) fn is_empty(self) -> bool {
        self.start == self.end
    }

    pub(super) fn bytes<'a>(self, text: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        let mut rest = &text[self.start..self.end];
        if !self.has_escapes {
            return rest;
        }
        scratch.clear();
        while let Some(quote) = memchr::memchr(b'"', rest) {
            scratch.extend_from_slice(&rest[..=quote]);
            rest = &rest[quote + 2..];
        }
        scratch.extend_from_slice(rest);
        scratch
    }
}

pub(super) struct Lines<'a> {
    text: &'a [u8],
    position: usize,
    delimiter: &'a [u8],
    has_quotes: bool,
}

fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

impl<'a> Lines<'a> {
    pub(super) fn new(text: &'a [u8], format: &'a Delimited) -> Self {
        Self { text, position: 0, delimiter: format.delimiter.as_bytes(), has_quotes: format.quoted }
    }

    pub(super) fn is_done(&self) -> bool {
        self.position == self.text.len()
    }

    /// The text from here to the line's end, whatever quotes it has.
    pub(super) fn peek(&self) -> &'a [u8] {
        let rest = &self.text[self.position..];
        &rest[..memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())]
    }

    pub(super) fn skip(&mut self) {
        self.position += self.peek().len();
        let _ = self.take(b"\r\n") || self.take(b"\n") || self.take(b"\r");
    }

    /// Reads a line, which goes on past line ends inside quotes. After an error, the next line can still be read.
    pub(super) fn read(&mut self, fields: &mut Vec<Field>, max_fields: usize) -> Result<(), &'static str> {
        fields.clear();
        loop {
            let start = self.position;
            let field = self
                .field()
                .and_then(|field| if fields.len() < max_fields { Ok(field) } else { Err("has too many fields") });
            match field {
                Ok(field) => fields.push(field),
                Err(cause) => {
                    self.position = start;
                    self.skip();
                    return Err(cause);
                }
            }
            if !self.take(self.delimiter) {
                self.skip();
                return Ok(());
            }
        }
    }

    fn field(&mut self) -> Result<Field, &'static str> {
        self.skip_spaces();
        if self.has_quotes && self.take(b"\"") {
            return self.quoted_field();
        }
        let start = self.position;
        while !self.is_at_field_end() {
            let rest = &self.text[self.position + 1..];
            self.position += 1 + memchr::memchr3(self.delimiter[0], b'\n', b'\r', rest).unwrap_or(rest.len());
        }
        Ok(Field { start, end: start + self.text[start..self.position].trim_ascii_end().len(), has_escapes: false })
    }

    fn quoted_field(&mut self) -> Result<Field, &'static str> {
        let mut field = Field { start: self.position, end: self.position, has_escapes: false };
        loop {
            let length = memchr::memchr(b'"', &self.text[self.position..]).ok_or("has a quote that is not closed")?;
            field.end = self.position + length;
            self.position = field.end + 1;
            if !self.take(b"\"") {
                break;
            }
            field.has_escapes = true;
        }
        self.skip_spaces();
        if self.is_at_field_end() { Ok(field) } else { Err("has a quote that is neither doubled nor at a field's end") }
    }

    fn skip_spaces(&mut self) {
        while matches!(self.text.get(self.position), Some(b' ' | b'\t')) && !self.is_at(self.delimiter) {
            self.position += 1;
        }
    }

    fn is_at_field_end(&self) -> bool {
        self.text.get(self.position).is_none_or(|&byte| is_line_end(byte)) || self.is_at(self.delimiter)
    }

    #[inline]
    fn is_at(&self, bytes: &[u8]) -> bool {
        let rest = &self.text[self.position..];
        rest.first() == bytes.first() && (bytes.len() == 1 || rest.starts_with(bytes))
    }

    #[inline]
    fn take(&mut self, bytes: &[u8]) -> bool {
        let is_there = self.is_at(bytes);
        self.position += if is_there { bytes.len() } else { 0 };
        is_there
    }
}
