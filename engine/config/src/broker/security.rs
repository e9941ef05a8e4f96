//! The `ssl.*` and `sasl.*` keys, as one listener or one client sees them.

use std::collections::BTreeMap;
use std::fmt;

use super::settings::{Setting, Settings};
use super::typing;
use crate::key::Key;
use crate::keys::{CLIENT_KEYS, broker_key, listener_prefix};
use crate::message::ConfigError;
use crate::properties::{self, trim};
use crate::value::Value;

/// What protects one listener's connections, or one client's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SecuritySettings {
    /// By their names less the listener's prefix, so a mechanism's prefix stays.
    settings: BTreeMap<String, Setting>,
}

impl SecuritySettings {
    pub(super) fn of_listener(settings: &Settings, listener: &str) -> Self {
        let prefix = listener_prefix(listener);
        let in_force = settings.in_force();
        let all = in_force.values().filter(|setting| setting.key.is_about_security() && setting.value.is_some());
        let shared = all.clone().filter(|setting| !setting.has_prefix()).map(|setting| (&*setting.name, setting));
        let own = all.filter_map(|setting| Some((setting.name.strip_prefix(&prefix)?, setting)));
        Self { settings: shared.chain(own).map(|(name, &setting)| (name.to_owned(), setting.clone())).collect() }
    }

    /// Reads the file of a Java or librdkafka client. Keys about other things are passed over.
    pub fn of_client(file: &[u8]) -> Result<Self, ConfigError> {
        let properties = properties::parse(file)?;
        let last: BTreeMap<_, _> = properties.iter().map(|property| (property.key.to_lowercase(), property)).collect();
        let mut settings = BTreeMap::new();
        for (name, property) in last {
            let name = match name.as_str() {
                "ssl.ca.pem" => "ssl.truststore.certificates".to_owned(),
                "ssl.certificate.pem" => "ssl.keystore.certificate.chain".to_owned(),
                "ssl.key.pem" => "ssl.keystore.key".to_owned(),
                "ssl.crl.location" => {
                    let cause = "ssl.crl.location cannot be honoured, as Ringmill reads no revocation lists";
                    return Err(ConfigError::at(property.origin, cause, "use a copy of the file without that line"));
                }
                _ => name,
            };
            let Some(key) = declaration(&name) else { continue };
            let Some((setting, _)) = typing::check(key, &name, property)? else { continue };
            if setting.is_unexpanded() {
                return Err(typing::unexpanded(&setting));
            }
            settings.insert(name, setting);
        }
        Ok(Self { settings })
    }

    /// These settings, with those of `listener.name.NAME.MECHANISM.KEY` over them.
    pub fn for_mechanism(&self, mechanism: &str) -> Self {
        let prefix = format!("{}.", mechanism.to_ascii_lowercase());
        let own = self.settings.iter().filter_map(|(name, setting)| Some((name.strip_prefix(&prefix)?, setting)));
        let mut settings = self.settings.clone();
        settings.extend(own.map(|(name, setting)| (name.to_owned(), setting.clone())));
        Self { settings }
    }

    /// The value of `key`, or else its default. It may be a secret, and it may be empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(|setting| trim(&setting.text)).or_else(|| declaration(key)?.default)
    }

    /// Whether `key` was given a value, be it an empty one.
    pub fn is_set(&self, key: &str) -> bool {
        self.settings.contains_key(key)
    }

    /// Whether `key` was set with the listener's prefix.
    pub fn is_set_for_listener(&self, key: &str) -> bool {
        self.settings.get(key).is_some_and(Setting::has_prefix)
    }

    /// The items of a list.
    pub fn list(&self, key: &str) -> Vec<&str> {
        self.get(key).unwrap_or_default().split(',').map(trim).filter(|item| !item.is_empty()).collect()
    }

    /// The value of a key that holds a whole number.
    pub fn number(&self, key: &str) -> Option<i64> {
        match Value::parse(declaration(key)?, self.get(key)?) {
            Ok(Value::Number(number)) => Some(number),
            _ => None,
        }
    }

    /// An error about `key`, which shows where and how it was written, but never a secret.
    pub fn error(&self, key: &str, cause: impl fmt::Display, help: impl Into<String>) -> ConfigError {
        match (self.settings.get(key), self.get(key).filter(|default| !default.is_empty())) {
            (Some(setting), _) => setting.error(cause, help),
            (None, Some(default)) => ConfigError::new(format!("{key}={default} (the default): {cause}"), help),
            (None, None) => ConfigError::new(format!("{key}: {cause}"), help),
        }
    }
}

fn declaration(name: &str) -> Option<&'static Key> {
    broker_key(name).filter(|key| key.is_about_security()).or_else(|| CLIENT_KEYS.iter().find(|key| key.name == name))
}
