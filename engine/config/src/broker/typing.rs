//! Checks one value as a person typed it. What Java would take literally, against the author's plain intent, is
//! read as it was meant if that is beyond doubt, and is otherwise an error: a placeholder, a Windows path, a stray quote.

use super::habits::{self, QUOTES};
use super::settings::Setting;
use crate::key::{Bounds, ConfigType, Key, Status};
use crate::keys::broker_keys;
use crate::message::{ConfigError, excerpt};
use crate::properties::{Property, is_blank, trim};
use crate::value::{Invalid, Value};

const MAPPING_RULES: &str = "ssl.principal.mapping.rules";

/// The setting, and the marks that were left out of its value. `None` if it is empty, and is to keep its default.
pub(super) fn check(
    key: &'static Key,
    name: &str,
    property: &Property,
) -> Result<Option<(Setting, Option<String>)>, ConfigError> {
    let is_literal = is_verbatim(key) || (!matters(key) && Value::parse(key, &tidy(key, &property.value)).is_ok());
    let (property, left_out) = match habits::undress(key, &property.value).filter(|_| !is_literal) {
        Some((value, marks)) => (Property { value, ..property.clone() }, Some(marks)),
        None => (property.clone(), None),
    };
    // An empty value is often a template's unset variable, which must not pass where access or data rests on it.
    if property.value.is_empty() && !key.critical && Value::parse(key, "").is_err() {
        return Ok(None);
    }
    Ok(Some((check_plain(key, name, &property)?, left_out)))
}

fn matters(key: &Key) -> bool {
    key.status == Status::Applied || key.refusal.is_some()
}

/// Secrets and patterns may hold any sign.
fn is_verbatim(key: &Key) -> bool {
    key.is_sensitive() || key.name == MAPPING_RULES
}

fn has_placeholder(key: &Key, text: &str) -> bool {
    let Some((_, rest)) = text.split_once("${") else { return false };
    match key.name {
        // `${name}` is a group of the pattern, and a provider's placeholder has a colon.
        MAPPING_RULES => text.starts_with("${") || rest.split('}').next().is_some_and(|name| name.contains(':')),
        _ => !key.is_sensitive() || rest.contains('}'),
    }
}

/// The error for a `${...}` in a value that is needed.
pub(super) fn unexpanded(setting: &Setting) -> ConfigError {
    let help = match (setting.key.is_sensitive(), setting.key.is_about_security()) {
        (false, false) => {
            format!("write the value itself, or let the shell expand it in `--override {}=...`", setting.key.name)
        }
        _ => "write the value itself, in a file that only its owner can read".to_owned(),
    };
    setting.error("Ringmill does not expand `${...}`", help)
}

fn check_plain(key: &'static Key, name: &str, property: &Property) -> Result<Setting, ConfigError> {
    let mut setting =
        Setting { key, name: name.to_owned(), origin: property.origin, text: tidy(key, &property.value), value: None };
    let matters = matters(key);
    if !key.is_sensitive()
        && let Some(swallowed) = swallowed_key(&property.value).filter(|_| !has_comment(&property.value))
    {
        return Err(setting.error(
            format_args!("the value runs on into {}", swallowed.name),
            "give each setting a line of its own, and end a line with `\\` only to continue its value",
        ));
    }
    if has_placeholder(key, &property.value) {
        // Whether a security key is read depends on the listeners, which are not known yet.
        let may_be_idle = key.is_about_security() && key.refusal.is_none();
        return if !matters || may_be_idle { Ok(setting) } else { Err(unexpanded(&setting)) };
    }

    let parsed = Value::parse(key, &setting.text);
    if (matters || parsed.is_err())
        && !is_verbatim(key)
        && let Some((cause, help)) = slip(key, property)
    {
        return Err(setting.error(cause, help));
    }
    if parsed.is_err() && setting.text.is_empty() {
        return Err(setting.error("the value is empty", "give it one, or remove the setting to get the default"));
    }
    let value = parsed.map_err(|invalid| setting.error(uncapitalize(&invalid.reason(key)), cure(key, &invalid)))?;
    if let Some(refusal) = value.refusal(key) {
        let help = format!("remove {} if you can do without it, or keep this broker on Kafka", excerpt(&property.key));
        return Err(setting.error(refusal.reason, help));
    }
    setting.value = Some(value);
    Ok(setting)
}

/// The key of a second setting that has ended up inside this value.
pub(super) fn swallowed_key(value: &str) -> Option<&'static Key> {
    let before = trim(value.split_once('=')?.0);
    broker_keys().filter(|key| key.name != "port" && before.ends_with(key.name)).max_by_key(|key| key.name.len())
}

/// Trims a list's items, and gives each word of a fixed set its declared letter case.
fn tidy(key: &Key, text: &str) -> String {
    let word = |text| match key.bounds {
        Bounds::OneOf(words) => words.iter().copied().find(|word| word.eq_ignore_ascii_case(text)).unwrap_or(text),
        _ => text,
    };
    match key.config_type {
        ConfigType::List => text.split(',').map(trim).map(word).collect::<Vec<_>>().join(","),
        _ => word(text).to_owned(),
    }
}

fn has_comment(text: &str) -> bool {
    text.split(is_blank).any(|word| word.starts_with(['#', '!']))
        || text.split(is_blank).skip(1).any(|word| word == "//")
}

/// The cause and the cure, if the value shows a habit from another file format.
fn slip(key: &Key, property: &Property) -> Option<(&'static str, &'static str)> {
    let text = &property.value;
    if has_comment(text) {
        Some(("it is unclear whether a comment follows the value", "move the comment to a line of its own"))
    } else if text.starts_with(QUOTES) || text.ends_with(QUOTES) {
        Some(("quotes would be part of the value", "remove the quotes"))
    } else if text.starts_with('[') && text.ends_with(']') {
        Some(("brackets would be part of the value", "remove the brackets"))
    } else if text.contains(';') && !habits::lists_principals(key) {
        Some(("a semicolon would be part of the value", "remove it; the items of a list are separated by commas"))
    } else if text.starts_with(['=', '>']) {
        Some(("the value starts with a stray sign", "put a single `=` between the key and the value"))
    } else if property.escaped_letter {
        Some(("a backslash was read as an escape", "write a backslash as `\\\\`, and a path with forward slashes"))
    } else {
        None
    }
}

fn cure(key: &Key, invalid: &Invalid) -> String {
    let largest = match (invalid, key.config_type) {
        (Invalid::EmptyItem, _) => return "remove the stray comma, or put `\\` right after it to continue".into(),
        (Invalid::Bounds { .. }, _) => return format!("the valid values are: {}", key.bounds),
        (Invalid::Type, ConfigType::Boolean) => return "write true or false".into(),
        (Invalid::Type, ConfigType::Double) => return "write a plain number with a decimal point, like 0.5".into(),
        (Invalid::Type, ConfigType::Short) => i64::from(i16::MAX),
        (Invalid::Type, ConfigType::Int) => i64::from(i32::MAX),
        (Invalid::Type, _) => i64::MAX,
    };
    let unit = match key.name.rsplit('.').next() {
        Some("ms") => " of milliseconds",
        Some("us") => " of microseconds",
        Some("seconds") => " of seconds",
        Some("minutes") => " of minutes",
        Some("hours") => " of hours",
        Some("bytes") => " of bytes",
        _ => "",
    };
    format!("write a whole number{unit} up to {largest}, in digits alone: no unit, separator or comment")
}

fn uncapitalize(sentence: &str) -> String {
    let mut chars = sentence.chars();
    chars.next().map(|first| first.to_ascii_lowercase()).into_iter().chain(chars).collect()
}
