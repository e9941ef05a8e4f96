//! From a file and overrides to validated [`Settings`]: which line wins, and what each name means.

use std::collections::BTreeMap;

use super::review::{Finding, Verdict};
use super::settings::Settings;
use super::{spelling, typing};
use crate::key::{Key, Status};
use crate::keys::{IGNORED_PREFIXES, broker_key, per_listener_key};
use crate::message::{ConfigError, Notice, NoticeKind, Origin, excerpt};
use crate::properties::{self, Property};

/// What stands in for a missing file. It sets `log.dir`, so that an override of either that or `log.dirs` wins.
pub const BUILT_IN_SETTINGS: &[(&str, &str)] = &[
    ("listeners", "PLAINTEXT://127.0.0.1:9092"),
    ("log.dir", "./ringmill-data"),
    ("offsets.topic.replication.factor", "1"),
    ("transaction.state.log.replication.factor", "1"),
    ("transaction.state.log.min.isr", "1"),
];

#[derive(Clone, Copy)]
enum Meaning {
    Declared(&'static Key),
    /// `listener.name.NAME.` and then this key.
    PerListener(&'static Key),
    /// One of an open-ended family, which is ignored for this reason.
    Prefixed(&'static str),
    Unknown,
}

/// The settings that pass, and a finding for each line. Only what makes the whole input unreadable is an error.
pub(super) fn read(
    file: Option<&[u8]>,
    overrides: &[String],
    notices: &mut Vec<Notice>,
) -> Result<(Settings, Vec<Finding>), ConfigError> {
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

    let (mut settings, mut findings) = (Settings::default(), Vec::new());
    // The lines after a secret may be the rest of it, cut off by a missing backslash.
    let mut after_secret = false;
    for (index, (property, name)) in properties.iter().zip(&names).enumerate() {
        let meaning = meaning(name);
        let mut line = Line { property, name, value: None, notices };
        let verdict = match meaning {
            Meaning::Unknown => spelling::explain(property, after_secret).map(|explanation| {
                line.notice(NoticeKind::Unknown, explanation.clone());
                Verdict::Ignored(explanation)
            }),
            // As in Kafka, a value that loses is not looked at.
            _ if winners[name] != index => Ok(line.loses_to(properties[winners[name]].origin)),
            Meaning::Prefixed(reason) => Ok(line.has_no_effect(reason)),
            Meaning::PerListener(key) if !key.is_per_listener() => {
                typing::check(key, name, property).map(|_| match key.status {
                    Status::Ignored(reason) => line.has_no_effect(reason),
                    Status::Applied => line.has_no_effect("it cannot be set for one listener"),
                })
            }
            Meaning::Declared(key) | Meaning::PerListener(key) => line.sets(key, &mut settings),
        };
        findings.push(Finding {
            origin: property.origin,
            key: (!matches!(meaning, Meaning::Unknown)).then(|| excerpt(name)),
            value: line.value,
            verdict: verdict.unwrap_or_else(Verdict::Refused),
            cautions: Vec::new(),
        });
        after_secret = match meaning {
            Meaning::Declared(key) | Meaning::PerListener(key) => key.is_sensitive(),
            Meaning::Prefixed(_) => true,
            Meaning::Unknown => after_secret || ["password", "secret", "jaas"].iter().any(|word| name.contains(word)),
        };
    }
    Ok((settings, findings))
}

/// One setting, while it is judged.
struct Line<'a> {
    property: &'a Property,
    /// Its key, in lower case.
    name: &'a str,
    /// Its value, once that is known to be fit to show.
    value: Option<String>,
    notices: &'a mut Vec<Notice>,
}

impl Line<'_> {
    fn notice(&mut self, kind: NoticeKind, message: String) {
        if self.property.origin != Origin::BuiltIn {
            self.notices.push(Notice { kind, origin: self.property.origin, message });
        }
    }

    fn has_no_effect(&mut self, reason: &str) -> Verdict {
        self.notice(NoticeKind::Ignored, format!("{} has no effect: {reason}", self.name));
        Verdict::Ignored(reason.to_owned())
    }

    fn loses_to(&mut self, winner: Origin) -> Verdict {
        let Origin::Line(line) = winner else {
            return Verdict::Ignored("an --override sets it again, and wins".into());
        };
        self.notice(NoticeKind::Duplicate, format!("{} is set again on line {line}, which wins", self.name));
        Verdict::Ignored(format!("it is set again on line {line}, which wins"))
    }

    fn sets(&mut self, key: &'static Key, settings: &mut Settings) -> Result<Verdict, ConfigError> {
        let name = self.name;
        self.value = (!key.is_sensitive()).then(|| excerpt(&self.property.value));
        let Some((setting, left_out)) = typing::check(key, name, self.property)? else {
            self.notice(NoticeKind::Caution, format!("{name}= has no value, so it keeps its default"));
            return Ok(Verdict::Ignored("the value is empty".to_owned()));
        };
        if let Some(value) = setting.value.as_ref().filter(|_| !key.is_sensitive()) {
            self.value = Some(excerpt(&value.to_string()));
        }
        if let Some(marks) = left_out {
            let message = format!("{setting} is read without {marks}, which Kafka would take as part of the value");
            self.notice(NoticeKind::Caution, message);
        }
        settings.insert(setting);
        if let Status::Ignored(reason) = key.status {
            return Ok(self.has_no_effect(reason));
        }
        if self.property.key != name {
            self.notice(NoticeKind::Caution, format!("{} is read as {name}; Kafka would ignore it", self.property.key));
        }
        Ok(Verdict::Applied)
    }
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
    if let Some(key) = per_listener_key(name) {
        return Meaning::PerListener(key);
    }
    let family = IGNORED_PREFIXES.iter().find(|(prefix, _)| name.starts_with(prefix));
    family.map_or(Meaning::Unknown, |(_, reason)| Meaning::Prefixed(reason))
}
