//! A request's query. Whatever is not understood is refused by name.

use std::ops::RangeInclusive;

use axum::http::Uri;
use percent_encoding::percent_decode_str;

use super::refusal::Refusal;

const MAX_LIMIT: usize = 1000;
const DEFAULT_LIMIT: usize = 100;

pub(super) struct Parameters(Vec<(String, String)>);

impl Parameters {
    pub(super) fn parse(uri: &Uri, known: &[&str]) -> Result<Self, Refusal> {
        let mut parameters = Self(Vec::new());
        for pair in uri.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let name = decode(name).unwrap_or_else(|| name.to_owned());
            let cause = match decode(value) {
                _ if !known.contains(&name.as_str()) => {
                    let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
                    format!("unknown parameter {name:?}; {} takes {known}", uri.path())
                }
                _ if parameters.text(&name).is_some() => format!("{name} is given more than once"),
                None => format!("{name} is not percent-encoded UTF-8"),
                Some(value) => {
                    parameters.0.push((name, value));
                    continue;
                }
            };
            return Err(Refusal::bad_parameter(cause));
        }
        Ok(parameters)
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn number(&self, name: &str, range: RangeInclusive<usize>) -> Result<Option<usize>, Refusal> {
        let Some(text) = self.text(name) else { return Ok(None) };
        text.parse().ok().filter(|number| range.contains(number)).map(Some).ok_or_else(|| {
            let (least, most) = range.into_inner();
            Refusal::bad_parameter(format!("{name} must be a whole number from {least} to {most}, not {text:?}"))
        })
    }

    /// The one of `choices` that is named, in any case.
    pub(super) fn choice<T, N: AsRef<str>>(
        &self,
        name: &str,
        choices: impl IntoIterator<Item = (N, T)>,
    ) -> Result<Option<T>, Refusal> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let mut names = Vec::new();
        for (name, choice) in choices {
            if name.as_ref().eq_ignore_ascii_case(text) {
                return Ok(Some(choice));
            }
            names.push(name.as_ref().to_owned());
        }
        Err(Refusal::bad_parameter(format!("{name} cannot be {text:?}; it is one of {}", names.join(", "))))
    }

    pub(super) fn flag(&self, name: &str) -> Result<bool, Refusal> {
        Ok(self.choice(name, [("true", true), ("false", false)])?.unwrap_or(false))
    }

    pub(super) fn limit(&self, default: usize) -> Result<usize, Refusal> {
        Ok(self.number("limit", 1..=MAX_LIMIT)?.unwrap_or(default))
    }

    pub(super) fn page(&self) -> Result<Page, Refusal> {
        let offset = self.number("offset", 0..=u32::MAX as usize)?.unwrap_or(0);
        Ok(Page { offset, limit: self.limit(DEFAULT_LIMIT)? })
    }

    pub(super) fn search(&self) -> Search {
        Search(self.text("search").unwrap_or_default().to_lowercase())
    }
}

fn decode(text: &str) -> Option<String> {
    let is_escape = |rest: &str| rest.get(..2).is_some_and(|pair| pair.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let spaced = text.split('%').skip(1).all(is_escape).then(|| text.replace('+', " "))?;
    percent_decode_str(&spaced).decode_utf8().ok().map(String::from)
}

#[derive(Clone, Copy)]
pub(super) struct Page {
    offset: usize,
    limit: usize,
}

impl Page {
    /// How many items there are, and those on the page.
    pub(super) fn of<T>(self, items: impl IntoIterator<Item = T>) -> (usize, Vec<T>) {
        let (mut total, mut page) = (0, Vec::new());
        for item in items {
            if total >= self.offset && page.len() < self.limit {
                page.push(item);
            }
            total += 1;
        }
        (total, page)
    }
}

/// A part of a name, in any case.
pub(super) struct Search(String);

impl Search {
    pub(super) fn matches(&self, name: &str) -> bool {
        self.0.is_empty() || name.to_lowercase().contains(&self.0)
    }
}
