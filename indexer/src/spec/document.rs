//! Bytes to JSON, with the cause named for the slips that people make.

use std::{borrow::Cow, fmt};

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::json::{SpecError, join, trim};

/// Reads one JSON value in UTF-8 or UTF-16. Spaces round a field's name are dropped, and a repeated name is refused.
pub fn read_document(bytes: &[u8]) -> Result<Value, SpecError> {
    let text = decode(bytes)?;
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Err(SpecError::new("", "the body is empty; with curl, send a file as --data-binary @FILE"));
    }
    let mut trail = Vec::new();
    let mut reader = serde_json::Deserializer::from_str(text);
    let read = Unique(&mut trail).deserialize(&mut reader).and_then(|value| reader.end().map(|()| value));
    read.map_err(|error| {
        let path = trail.iter().fold(String::new(), |path, step| match step {
            Step::Name(name) => join(&path, name),
            Step::Index(index) => format!("{path}[{index}]"),
        });
        if error.is_data() { SpecError::new(path, error.to_string()) } else { syntax_error(text, &error) }
    })
}

fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, SpecError> {
    let unit = match bytes {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => u16::from_be_bytes,
        _ => {
            return str::from_utf8(bytes).map(Cow::Borrowed).map_err(|error| {
                let line = 1 + memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count();
                SpecError::new("", format!("line {line} is not UTF-8; save the file as UTF-8"))
            });
        }
    };
    let (pairs, odd) = bytes.as_chunks();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>().ok();
    text.filter(|text| odd.is_empty() && !text.contains('\0')).map(Cow::Owned).ok_or_else(|| {
        let cure = "save the file as UTF-8, or send it with curl's --data-binary rather than -d";
        SpecError::new("", format!("the body starts like UTF-16 but is not; {cure}"))
    })
}

/// It quotes nothing from the text, which may hold a password.
fn syntax_error(text: &str, error: &serde_json::Error) -> SpecError {
    // A line break inside a string is reported as column 0 of the next line.
    let is_line_end = error.column() == 0 && error.line() > 1 && !error.is_eof();
    let number = error.line() - usize::from(is_line_end);
    let line = text.split('\n').nth(number.saturating_sub(1)).unwrap_or_default();
    let at = if is_line_end { line.len() } else { error.column().saturating_sub(1) };
    let (before, rest) = line.split_at(line.floor_char_boundary(at));
    let message = error.to_string();
    let message = message.split(" at line ").next().unwrap_or_default();
    let cause = match rest.chars().next() {
        _ if message == "trailing comma" => "a trailing comma, which JSON does not allow",
        Some('/' | '#') if !message.contains("escape") => "a comment, which JSON does not allow",
        _ if rest.starts_with("```") => "a Markdown fence; send only what is inside it",
        Some('\'' | '`') => "a single quote; JSON needs straight double quotes",
        Some('\u{a0}' | '\u{200b}' | '\u{feff}' | '\u{3000}') => "a non-breaking or invisible space; retype it",
        _ if line.contains(['“', '”', '„', '‘', '’']) => {
            &format!("{message}; the line has curly (smart) quotes, and JSON needs straight double quotes")
        }
        _ if error.is_eof() => "the text ends early; a closing quote, bracket or brace is missing",
        _ if message.contains("control character") => "a line break or a tab inside a string; is a quote missing?",
        _ if message.contains("escape") => "a backslash that starts no escape; write \\\\ for a backslash",
        _ if message == "key must be a string" => "a field's name needs double quotes",
        _ if ["True", "False", "None"].iter().any(|word| rest.starts_with(word)) => "write true, false or null",
        _ if !text.trim_start().starts_with(['{', '[']) => "expected {; with curl, send a file as --data-binary @FILE",
        _ => message,
    };
    SpecError::new("", format!("invalid JSON at line {number}, column {}: {cause}", before.chars().count() + 1))
}

enum Step {
    Name(String),
    Index(usize),
}

/// Builds a value. After an error, the trail leads to where it was.
struct Unique<'t>(&'t mut Vec<Step>);

impl<'de> DeserializeSeed<'de> for Unique<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Unique<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        loop {
            self.0.push(Step::Index(items.len()));
            let item = list.next_element_seed(Unique(self.0))?;
            self.0.pop();
            match item {
                Some(item) => items.push(item),
                None => return Ok(Value::Array(items)),
            }
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(name) = object.next_key::<String>()? {
            let name = trim(&name);
            self.0.push(Step::Name(name.to_owned()));
            if fields.contains_key(name) {
                return Err(de::Error::custom("is given twice, the second time"));
            }
            fields.insert(name.to_owned(), object.next_value_seed(Unique(self.0))?);
            self.0.pop();
        }
        Ok(Value::Object(fields))
    }
}
