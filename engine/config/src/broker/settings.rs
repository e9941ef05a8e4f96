//! The broker keys that were set, each with its text and its origin.

use std::collections::BTreeMap;
use std::fmt;

use crate::key::{Key, Status};
use crate::keys::declared;
use crate::message::{ConfigError, Notice, NoticeKind, Origin, excerpt};
use crate::value::Value;

/// A declared broker key that the file, the command line or a client sets.
#[derive(Clone, PartialEq)]
pub struct Setting {
    /// Its declaration.
    pub key: &'static Key,
    /// The key's name, with the prefix of a listener if it was given one.
    pub(crate) name: String,
    /// Where it was set.
    pub origin: Origin,
    pub(crate) text: String,
    /// `None` for a `${...}` placeholder in a key that may have no effect.
    pub(crate) value: Option<Value>,
}

impl Setting {
    /// The value as it was written, less stray blanks and odd letter case. `None` if it is a secret.
    pub fn text(&self) -> Option<&str> {
        (!self.key.is_sensitive()).then_some(&self.text)
    }

    pub(crate) fn has_prefix(&self) -> bool {
        self.name != self.key.name
    }

    /// Whether it holds a placeholder where a value would be read.
    pub(crate) fn is_unexpanded(&self) -> bool {
        self.value.is_none() && self.key.status == Status::Applied
    }

    pub(crate) fn error(&self, cause: impl fmt::Display, help: impl Into<String>) -> ConfigError {
        ConfigError::at(self.origin, cause, help).blaming(&self.name, self.to_string())
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", excerpt(&self.name), self.text().map_or_else(|| "[hidden]".to_owned(), excerpt))
    }
}

impl fmt::Debug for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({})", self.origin)
    }
}

type Layer = BTreeMap<String, Setting>;

/// What is set for a broker, after validation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// Its own dynamic configs. In every layer, a name may carry a listener's prefix.
    pub(crate) broker: Layer,
    /// The dynamic defaults of all brokers.
    pub(crate) cluster: Layer,
    /// What it was started with: Kafka's "static broker config".
    started_with: Layer,
}

impl Settings {
    /// The strongest setting of this key, unless it has its default.
    pub fn get(&self, name: &str) -> Option<&Setting> {
        self.layers().into_iter().find_map(|layer| layer.get(name))
    }

    /// Strongest first.
    pub(crate) fn layers(&self) -> [&Layer; 3] {
        [&self.broker, &self.cluster, &self.started_with]
    }

    /// The strongest setting of each name.
    pub(crate) fn in_force(&self) -> BTreeMap<&str, &Setting> {
        self.layers().into_iter().rev().flatten().map(|(name, setting)| (name.as_str(), setting)).collect()
    }

    pub(crate) fn insert(&mut self, setting: Setting) {
        self.started_with.insert(setting.name.clone(), setting);
    }

    /// The value that was set, with no regard to the default.
    pub(crate) fn explicit(&self, name: &str) -> Option<&Value> {
        self.get(declared(name).name)?.value.as_ref()
    }

    /// The value of a key that has a default.
    pub(crate) fn value(&self, name: &str) -> Value {
        let value = self.explicit(name).cloned().or_else(|| Value::default_of(declared(name)));
        value.unwrap_or_else(|| panic!("{name} has no default"))
    }

    /// An error about a key, whether it was set or has its default.
    pub(crate) fn error(&self, name: &str, cause: impl fmt::Display, help: impl Into<String>) -> ConfigError {
        match self.get(name) {
            Some(setting) => setting.error(cause, help),
            None => {
                let default = declared(name).default.unwrap_or_default();
                ConfigError::new(format!("{name}={default} (the default): {cause}"), help)
            }
        }
    }

    /// A caution about a key, if it was set.
    pub(crate) fn caution(&self, name: &str, message: impl fmt::Display) -> Option<Notice> {
        let setting = self.get(name)?;
        Some(Notice { kind: NoticeKind::Caution, origin: setting.origin, message: format!("{setting}: {message}") })
    }
}
