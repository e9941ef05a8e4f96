//! From a file and overrides to validated [`Settings`]: which line wins, and what each name means.

use std::collections::BTreeMap;

use super::settings::Settings;
use super::{spelling, typing};
use crate::key::{Key, Status};
use crate::keys::{IGNORED_PREFIXES, broker_key};
use crate::message::{ConfigError, Notice, NoticeKind, Origin};
use crate::properties::{self, Property};

/// What stands in for a missing file. It sets `log.dir`, so that an override of either that or `log.dirs` wins.
pub const BUILT_IN_SETTINGS: &[(&str, &str)] = &[
    ("listeners", "PLAINTEXT://127.0.0.1:9092"),
    ("log.dir", "./ringmill-data"),
    ("offsets.topic.replication.factor", "1"),
    ("transaction.state.log.replication.factor", "1"),
    ("transaction.state.log.min.isr", "1"),
];

enum Meaning {
    Declared(&'static Key),
    /// `listener.name.NAME.` and then this key.
    PerListener(&'static Key),
    /// One of an open-ended family, which is ignored for this reason.
    Prefixed(&'static str),
    Unknown,
}

pub(super) fn read(
    file: Option<&[u8]>,
    overrides: &[String],
    notices: &mut Vec<Notice>,
) -> Result<Settings, ConfigError> {
    let mut properties = match file {
        Some(bytes) => properties::parse(bytes)?,
        None => BUILT_IN_SETTINGS.iter().map(|(key, value)| Property::new(Origin::BuiltIn, key, value)).collect(),
    };
    if properties.is_empty() && overrides.is_empty() {
        let message = "the file sets nothing, so Kafka's defaults apply: every interface, and data under /tmp".into();
        notices.push(Notice { kind: NoticeKind::Caution, origin: Origin::Line(1), message });
    }
    for (text, position) in overrides.iter().zip(1..) {
        properties.push(parse_override(text, position)?);
    }
    let names: Vec<String> = properties.iter().map(|property| property.key.to_lowercase()).collect();
    let winners: BTreeMap<&String, usize> = names.iter().zip(0..).collect();

    let mut settings = Settings::default();
    // The lines after a secret may be the rest of it, cut off by a missing backslash.
    let mut after_secret = false;
    for (index, (property, name)) in properties.iter().zip(&names).enumerate() {
        let meaning = meaning(name);
        let mut notice = |kind, message| notices.push(Notice { kind, origin: property.origin, message });
        match meaning {
            Meaning::Unknown => notice(NoticeKind::Unknown, spelling::explain(property, after_secret)?),
            // As in Kafka, a value that loses is not looked at.
            _ if winners[name] != index => {
                if let Origin::Line(line) = properties[winners[name]].origin {
                    notice(NoticeKind::Duplicate, format!("{name} is set again on line {line}, which wins"));
                }
            }
            Meaning::Prefixed(reason) => notice(NoticeKind::Ignored, format!("{name} has no effect: {reason}")),
            Meaning::PerListener(key) => {
                typing::check(key, property)?;
                let reason = match key.status {
                    Status::Ignored(reason) => reason,
                    Status::Applied => "this version has no settings per listener",
                };
                notice(NoticeKind::Ignored, format!("{name} has no effect: {reason}"));
            }
            Meaning::Declared(key) => {
                settings.insert(typing::check(key, property)?);
                match key.status {
                    _ if property.origin == Origin::BuiltIn => {}
                    Status::Ignored(reason) => notice(NoticeKind::Ignored, format!("{name} has no effect: {reason}")),
                    Status::Applied if property.key != *name => {
                        let message = format!("{} is read as {name}; Kafka would ignore it", property.key);
                        notice(NoticeKind::Caution, message);
                    }
                    Status::Applied => {}
                }
            }
        }
        after_secret = match meaning {
            Meaning::Declared(key) | Meaning::PerListener(key) => key.is_sensitive(),
            Meaning::Prefixed(_) => true,
            Meaning::Unknown => after_secret || ["password", "secret", "jaas"].iter().any(|word| name.contains(word)),
        };
    }
    Ok(settings)
}

fn parse_override(text: &str, position: usize) -> Result<Property, ConfigError> {
    match text.split_once('=') {
        Some((key, value)) if !properties::trim(key).is_empty() => Ok(Property::new(Origin::Override, key, value)),
        _ => {
            // Past a known key, the text may be a secret.
            let known = text.split([' ', ':']).next().and_then(broker_key);
            let what = known.map_or_else(|| format!("number {position}"), |key| key.name.to_owned());
            Err(ConfigError::new(
                format!("--override {what} is not of the form key=value"),
                "write it as `--override key=value`, with no space around the `=`",
            ))
        }
    }
}

fn meaning(name: &str) -> Meaning {
    if let Some(key) = broker_key(name) {
        return Meaning::Declared(key);
    }
    if let Some(rest) = name.strip_prefix("listener.name.") {
        // The key follows the listener's name, and for SASL a mechanism's name as well.
        let key = rest.match_indices('.').take(2).find_map(|(dot, _)| broker_key(&rest[dot + 1..]));
        return key.map_or(Meaning::Unknown, Meaning::PerListener);
    }
    let family = IGNORED_PREFIXES.iter().find(|(prefix, _)| name.starts_with(prefix));
    family.map_or(Meaning::Unknown, |(_, reason)| Meaning::Prefixed(reason))
}
