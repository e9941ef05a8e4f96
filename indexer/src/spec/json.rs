//! A strict reader of JSON documents whose errors name a field's whole path.
//!
//! [`Object::finish`] refuses every field that was not asked for. A null is the same as an absent field.

use std::{fmt, ops::RangeInclusive, time::Duration};

use serde_json::{Map, Value};

pub use super::document::read_document;
use crate::time::Period;

/// What is wrong with a document, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpecError {
    /// A path such as `spec.ioConfig.topic`. Empty when the whole document is at fault.
    pub field: String,
    /// The cause, and the cure if there is one.
    pub cause: String,
}

impl SpecError {
    /// An error in `field`.
    pub fn new(field: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { field: field.into(), cause: cause.into() }
    }
}

impl fmt::Display for SpecError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => formatter.write_str(&self.cause),
            field => write!(formatter, "{field}: {}", self.cause),
        }
    }
}

impl std::error::Error for SpecError {}

/// A value and its path.
#[derive(Clone, Debug)]
pub struct Field<'a> {
    /// Where it is in the document.
    pub path: String,
    /// The value.
    pub value: &'a Value,
}

impl<'a> Field<'a> {
    /// A whole document.
    pub fn root(value: &'a Value) -> Self {
        Self { path: String::new(), value }
    }

    /// An error that names this field.
    pub fn error(&self, cause: impl Into<String>) -> SpecError {
        SpecError::new(&self.path, cause)
    }

    /// An error that says what the value should have been. It names the value's kind and never its content.
    pub fn expected(&self, wanted: &str) -> SpecError {
        let found = match self.value {
            Value::Null => "null",
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::String(_) => "a string",
            Value::Array(_) => "a list",
            Value::Object(_) => "an object",
        };
        self.error(format!("expected {wanted}, and found {found}"))
    }

    /// Whether the value is null, blank text, `[]` or `{}`.
    pub fn is_empty(&self) -> bool {
        match self.value {
            Value::Null => true,
            Value::String(text) => trim(text).is_empty(),
            Value::Array(items) => items.is_empty(),
            Value::Object(fields) => fields.is_empty(),
            Value::Bool(_) | Value::Number(_) => false,
        }
    }

    /// A string exactly as it was written.
    pub fn exact_text(&self) -> Result<&'a str, SpecError> {
        self.value.as_str().ok_or_else(|| self.expected("a string"))
    }

    /// A string without the spaces round it, which must leave something.
    pub fn text(&self) -> Result<&'a str, SpecError> {
        match trim(self.exact_text()?) {
            "" => Err(self.error("must not be empty")),
            text => Ok(text),
        }
    }

    /// A string, read by `parse`, whose error becomes the cause.
    pub fn parsed<T, E: fmt::Display>(&self, parse: impl FnOnce(&'a str) -> Result<T, E>) -> Result<T, SpecError> {
        parse(self.text()?).map_err(|cause| self.error(cause.to_string()))
    }

    /// `true` or `false`, with or without quotes.
    pub fn boolean(&self) -> Result<bool, SpecError> {
        match self.value {
            Value::Bool(value) => Ok(*value),
            Value::String(_) => self.choice(&[("true", true), ("false", false)]),
            _ => Err(self.expected("true or false")),
        }
    }

    /// A whole number within `range`, with or without quotes.
    pub fn integer(&self, range: RangeInclusive<i64>) -> Result<i64, SpecError> {
        let text = match self.value {
            Value::Number(number) => number.to_string(),
            Value::String(text) => trim(text).to_owned(),
            _ => return Err(self.expected("a whole number")),
        };
        // `1e6` and `150000.0` are whole, but `150.000` is how much of the world writes 150000.
        let from_float = || text.parse::<f64>().ok().filter(|float| float.fract() == 0.0 && !text.ends_with(".000"));
        let Some(number) = text.parse::<i128>().ok().or_else(|| from_float().map(|float| float as i128)) else {
            return Err(self.error(format!("{} is not a whole number; write digits alone", quote(&text))));
        };
        i64::try_from(number).ok().filter(|number| range.contains(number)).ok_or_else(|| {
            let found = shorten(&text);
            match (range.start(), *range.end()) {
                (least, i64::MAX) if number < 1 << 63 => {
                    self.error(format!("must be at least {least}, and is {found}"))
                }
                (least, most) => self.error(format!("must be from {least} to {most}, and is {found}")),
            }
        })
    }

    /// One of a few names, in any letter case.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, SpecError> {
        let text = self.text()?;
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        found.map(|(_, choice)| *choice).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            self.error(format!("{} is not supported; use {}", quote(text), either(&names)))
        })
    }

    /// The items of a list.
    pub fn list(&self) -> Result<Vec<Field<'a>>, SpecError> {
        let items = self.value.as_array().ok_or_else(|| self.expected("a list"))?;
        Ok(items.iter().enumerate().map(|(at, value)| Field { path: format!("{}[{at}]", self.path), value }).collect())
    }

    /// An object, to be read field by field.
    pub fn object(&self) -> Result<Object<'a>, SpecError> {
        let fields = self.value.as_object().ok_or_else(|| self.expected("an object"))?;
        Ok(Object { path: self.path.clone(), fields, known: Vec::new() })
    }
}

/// An object that remembers which fields were asked for.
#[derive(Debug)]
pub struct Object<'a> {
    path: String,
    fields: &'a Map<String, Value>,
    known: Vec<&'static str>,
}

impl<'a> Object<'a> {
    /// The path of one of this object's fields, present or not.
    pub fn path_of(&self, name: &str) -> String {
        join(&self.path, name)
    }

    /// An error that names one of this object's fields, present or not.
    pub fn error(&self, name: &str, cause: impl Into<String>) -> SpecError {
        SpecError::new(self.path_of(name), cause)
    }

    /// A field, unless it is absent or null.
    pub fn optional(&mut self, name: &'static str) -> Option<Field<'a>> {
        self.known.push(name);
        let value = self.fields.get(name).filter(|value| !value.is_null())?;
        Some(Field { path: join(&self.path, name), value })
    }

    /// A field that must be there.
    pub fn required(&mut self, name: &'static str) -> Result<Field<'a>, SpecError> {
        self.optional(name).ok_or_else(|| self.missing(name))
    }

    /// The error for a field that must be there and is not. It points out a misspelling.
    pub fn missing(&self, name: &str) -> SpecError {
        match nearest(name, self.unknown()) {
            Some(found) => self.error(name, format!("is required; is {} a misspelling of it?", quote(found))),
            None => self.error(name, "is required"),
        }
    }

    /// An optional field, read by `read`.
    pub fn read<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&Field<'a>) -> Result<T, SpecError>,
    ) -> Result<Option<T>, SpecError> {
        self.optional(name).as_ref().map(read).transpose()
    }

    /// A boolean field, or its default.
    pub fn boolean(&mut self, name: &'static str, default: bool) -> Result<bool, SpecError> {
        Ok(self.read(name, Field::boolean)?.unwrap_or(default))
    }

    /// A whole number within `range`, or its default.
    pub fn integer(&mut self, name: &'static str, range: RangeInclusive<i64>, default: i64) -> Result<i64, SpecError> {
        Ok(self.read(name, |field| field.integer(range))?.unwrap_or(default))
    }

    /// An ISO 8601 period that is neither shorter nor longer than the two in `range`.
    pub fn duration(&mut self, name: &'static str, range: [&str; 2]) -> Result<Option<Duration>, SpecError> {
        let Some(field) = self.optional(name) else { return Ok(None) };
        if !field.value.is_string() {
            return Err(field.expected("an ISO 8601 period such as \"PT30S\""));
        }
        let Some(duration) = field.parsed(Period::parse)?.duration() else {
            return Err(field.error("months and years vary in length; use days, or for minutes write PT1M, not P1M"));
        };
        let [least, most] = range.map(|limit| Period::parse(limit).ok().and_then(Period::duration));
        if !(least..=most).contains(&Some(duration)) {
            return Err(field.error(format!("must be from {} to {}", range[0], range[1])));
        }
        Ok(Some(duration))
    }

    /// Refuses a field that says anything, with this cause.
    pub fn refuse(&mut self, name: &'static str, cause: &str) -> Result<(), SpecError> {
        match self.optional(name) {
            Some(field) if !field.is_empty() => Err(field.error(cause)),
            _ => Ok(()),
        }
    }

    /// Accepts fields that have no effect, with a warning for each that says anything.
    pub fn ignore(&mut self, names: &[&'static str], warnings: &mut Vec<String>) {
        let present = names.iter().filter_map(|name| self.optional(name)).filter(|field| !field.is_empty());
        warnings.extend(present.map(|field| format!("{}: has no effect here, and is ignored", field.path)));
    }

    /// Every field that is not null, for an object whose names are the user's.
    pub fn entries(self) -> impl Iterator<Item = (&'a str, Field<'a>)> {
        let present = self.fields.iter().filter(|(_, value)| !value.is_null());
        present.map(move |(name, value)| (name.as_str(), Field { path: join(&self.path, name), value }))
    }

    /// Refuses the first field that was never asked for.
    pub fn finish(self) -> Result<(), SpecError> {
        let Some(name) = self.unknown().next() else { return Ok(()) };
        Err(match nearest(name, self.known.iter().copied()) {
            Some(near) => self.error(name, format!("unknown field; did you mean \"{near}\"?")),
            None => self.error(name, "unknown field"),
        })
    }

    fn unknown(&self) -> impl Iterator<Item = &'a str> {
        let present = self.fields.iter().filter(|(_, value)| !value.is_null());
        present.map(|(name, _)| name.as_str()).filter(|name| !self.known.contains(name))
    }
}

const LONGEST_ECHO: usize = 80;

/// The candidate that `name` is most likely a misspelling of.
pub fn nearest<'n>(name: &str, candidates: impl Iterator<Item = &'n str>) -> Option<&'n str> {
    if name.len() > LONGEST_ECHO {
        return None;
    }
    let name = name.to_lowercase();
    candidates
        .filter(|candidate| candidate.len() <= LONGEST_ECHO)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= (name.len() / 4).max(1))
        .min()
        .map(|(_, candidate)| candidate)
}

/// A user's text for a message: in quotes, on one line and not too long.
pub fn quote(text: &str) -> String {
    format!("\"{}\"", shorten(text))
}

fn shorten(text: &str) -> String {
    let mut short = String::new();
    for (count, letter) in text.chars().enumerate() {
        match letter {
            _ if count == LONGEST_ECHO => return short + "...",
            '"' | '\'' | '\\' => short.push(letter),
            _ => short.extend(letter.escape_debug()),
        }
    }
    short
}

/// Text without the spaces round it, among them the invisible ones that come with pasting.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|letter: char| letter.is_whitespace() || matches!(letter, '\u{200b}' | '\u{feff}'))
}

pub(super) fn join(path: &str, name: &str) -> String {
    if path.is_empty() { shorten(name) } else { format!("{path}.{}", shorten(name)) }
}

fn either(names: &[&str]) -> String {
    match names.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => names.concat(),
    }
}
