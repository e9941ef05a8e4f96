//! What the operator is told: errors that stop the start, and notices that do not.

use std::fmt;

/// Where a broker key was set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// On this line of the file, counted from 1.
    Line(usize),
    /// By `--override`.
    Override,
    /// By the settings that stand in for a file when none is given.
    BuiltIn,
    /// By a client, for this broker.
    DynamicBroker,
    /// By a client, for all brokers.
    DynamicDefault,
}

impl Origin {
    pub(crate) fn is_dynamic(self) -> bool {
        matches!(self, Self::DynamicBroker | Self::DynamicDefault)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Override => f.write_str("--override"),
            Self::BuiltIn => f.write_str("built-in setting"),
            Self::DynamicBroker => f.write_str("dynamic broker config"),
            Self::DynamicDefault => f.write_str("dynamic default"),
        }
    }
}

/// A configuration that the broker will not start with. It shows the place, the setting and the cause, and never a
/// secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError {
    origin: Option<Origin>,
    /// The key to blame, if it was set.
    pub(crate) key: Option<String>,
    /// That key and its value, as they may be shown.
    setting: Option<String>,
    cause: String,
    help: String,
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.origin.iter().try_for_each(|origin| write!(f, "{origin}: "))?;
        self.setting.iter().try_for_each(|setting| write!(f, "{setting}: "))?;
        f.write_str(&self.cause)
    }
}

impl ConfigError {
    pub(crate) fn new(cause: impl Into<String>, help: impl Into<String>) -> Self {
        Self { origin: None, key: None, setting: None, cause: cause.into(), help: help.into() }
    }

    pub(crate) fn at(origin: Origin, cause: impl fmt::Display, help: impl Into<String>) -> Self {
        Self { origin: Some(origin), ..Self::new(cause.to_string(), help) }
    }

    pub(crate) fn blaming(self, key: &str, setting: String) -> Self {
        Self { key: Some(key.to_owned()), setting: Some(setting), ..self }
    }

    /// The cause alone, without the place and the setting.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// The cure.
    pub fn help(&self) -> &str {
        &self.help
    }
}

/// Something that the operator should know about a configuration that starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// What sort of thing it is.
    pub kind: NoticeKind,
    /// The setting that it is about.
    pub origin: Origin,
    /// The text, which never holds a secret.
    pub message: String,
}

/// The sorts of [`Notice`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeKind {
    /// A known key has no effect. This is routine for a file written for Kafka.
    Ignored,
    /// A line sets no key that we know.
    Unknown,
    /// A key is set twice in the file.
    Duplicate,
    /// A setting is applied, but perhaps not as its author expects.
    Caution,
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.origin, self.message)
    }
}

/// A value made fit for a message. It stops at a `=`, since what follows may be another setting's secret.
pub(crate) fn excerpt(value: &str) -> String {
    const MAX_CHARS: usize = 200;
    let mut shown = String::new();
    for (count, c) in value.chars().enumerate() {
        if count == MAX_CHARS || (c == '=' && count > 0) {
            return shown + "...";
        }
        if c.is_control() { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}
