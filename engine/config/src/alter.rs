//! From a resource's stored configs and a client's edit to its new configs, or to Kafka's error.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use ringmill_wire::{ApiError, ErrorCode};

use crate::broker::dynamic::{self, BrokerScope, MIN_ISR};
use crate::key::{ConfigType, Key};
use crate::keys::{group_key, topic_key};
use crate::topic::validate_topic_config;
use crate::value::{MAX_VALUE_BYTES, Value};

/// Names with a listener's prefix are open-ended, so their number needs a bound.
const MAX_BROKER_CONFIG_BYTES: usize = 1 << 20;

type Configs = BTreeMap<String, String>;

/// What to do to one key.
#[derive(Clone, PartialEq, Eq)]
pub enum ConfigOperation {
    /// Give it this value.
    Set(String),
    /// Take its value away, so that it inherits again.
    Delete,
    /// Add those of these items that its list lacks.
    Append(String),
    /// Take these items out of its list.
    Subtract(String),
}

/// A value that is set may be a password, so it is left out.
impl fmt::Debug for ConfigOperation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set(_) => f.debug_tuple("Set").finish_non_exhaustive(),
            Self::Delete => f.write_str("Delete"),
            Self::Append(items) => f.debug_tuple("Append").field(items).finish(),
            Self::Subtract(items) => f.debug_tuple("Subtract").field(items).finish(),
        }
    }
}

/// A change to one resource's configs, which happens whole or not at all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigEdit {
    /// Whether the keys that it does not name are deleted, as by AlterConfigs.
    pub replace: bool,
    /// Each key, and what to do to it.
    pub operations: BTreeMap<String, ConfigOperation>,
}

impl ConfigEdit {
    /// Whether, as an edit of a broker's configs, it may change a key store or a trust store.
    pub fn may_touch_stores(&self) -> bool {
        self.replace || self.operations.keys().filter_map(|name| dynamic::dynamic_key(name)).any(Key::is_about_stores)
    }
}

/// A topic's overrides after `edit`.
pub fn alter_topic_configs(current: &Configs, edit: &ConfigEdit) -> Result<Configs, ApiError> {
    let configs = apply(current, edit, |name, verb| as_list(topic_key(name), name, verb))?;
    validate_topic_config(&configs).map_err(|error| invalid(error.to_string()))?;
    Ok(configs)
}

/// A group's overrides after `edit`. [`GroupConfig::check`](crate::GroupConfig::check) holds them to a broker's limits.
pub fn alter_group_configs(current: &Configs, edit: &ConfigEdit) -> Result<Configs, ApiError> {
    let configs = apply(current, edit, |name, verb| as_list(group_key(name), name, verb))?;
    for (name, text) in &configs {
        let key = group_key(name).ok_or_else(|| invalid(format!("Unknown group config name: {name:.1000}")))?;
        Value::parse(key, text).map_err(|fault| {
            invalid(format!("Invalid value {text:.1000} for configuration {name}: {}", fault.reason(key)))
        })?;
    }
    Ok(configs)
}

fn as_list(key: Option<&'static Key>, name: &str, verb: &str) -> Result<&'static Key, ApiError> {
    key.filter(|key| key.config_type == ConfigType::List).ok_or_else(|| {
        invalid(format!("Can't {} to key {name:.1000} because its type is not LIST.", verb.to_uppercase()))
    })
}

/// The dynamic configs of a broker, or of the cluster, after `edit`.
pub fn alter_broker_configs(current: &Configs, edit: &ConfigEdit, scope: BrokerScope) -> Result<Configs, ApiError> {
    let configs = apply(current, edit, |name, verb| match dynamic::dynamic_key(name) {
        Some(key) if key.config_type == ConfigType::List => Ok(key),
        Some(_) => Err(invalid(format!("Config value {verb} is not allowed for config key: {name:.1000}"))),
        None => Err(dynamic::unknown(name)),
    })?;
    if configs.iter().map(|(name, text)| name.len() + text.len()).sum::<usize>() > MAX_BROKER_CONFIG_BYTES {
        return Err(invalid(format!("A broker's dynamic configs may take {MAX_BROKER_CONFIG_BYTES} bytes at most.")));
    }
    dynamic::validate(&configs, scope)?;

    // Kafka wants every broker to agree on this one, for the sake of its eligible leader replicas.
    let is_named = edit.replace || edit.operations.contains_key(MIN_ISR);
    match (scope, configs.contains_key(MIN_ISR)) {
        (BrokerScope::Broker, true) => {
            Err(invalid(format!("Broker-level {MIN_ISR} cannot be altered while ELR is enabled.")))
        }
        (BrokerScope::Cluster, false) if is_named => {
            Err(invalid(format!("Cluster-level {MIN_ISR} cannot be removed while ELR is enabled.")))
        }
        _ => Ok(configs),
    }
}

/// `list_key` finds the declaration of a key that is to be appended to or subtracted from.
fn apply(
    current: &Configs,
    edit: &ConfigEdit,
    list_key: impl Fn(&str, &str) -> Result<&'static Key, ApiError>,
) -> Result<Configs, ApiError> {
    let mut configs = if edit.replace { Configs::new() } else { current.clone() };
    for (name, operation) in &edit.operations {
        let stored = configs.remove(name);
        // As in Kafka, a list that is not set starts from the key's default, and not from what it inherits.
        let list = |verb| list_key(name, verb).map(|key| items(stored.as_deref().or(key.default).unwrap_or_default()));
        let value = match operation {
            ConfigOperation::Delete => continue,
            ConfigOperation::Set(text) => fitting(name, text)?.to_owned(),
            ConfigOperation::Append(text) => {
                let mut seen = BTreeSet::new();
                let all = list("append")?.chain(items(fitting(name, text)?));
                all.filter(|item| seen.insert(*item)).collect::<Vec<_>>().join(",")
            }
            ConfigOperation::Subtract(text) => {
                let unwanted: BTreeSet<_> = items(fitting(name, text)?).collect();
                list("subtract")?.filter(|item| !unwanted.contains(item)).collect::<Vec<_>>().join(",")
            }
        };
        fitting(name, &value)?;
        configs.insert(name.clone(), value);
    }
    Ok(configs)
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// Whatever is stored must fit the strings of every version of DescribeConfigs.
fn fitting<'a>(name: &str, text: &'a str) -> Result<&'a str, ApiError> {
    if name.len().max(text.len()) > MAX_VALUE_BYTES {
        return Err(invalid(format!("The configuration {name:.1000} is longer than {MAX_VALUE_BYTES} bytes.")));
    }
    Ok(text)
}

fn invalid(message: String) -> ApiError {
    ApiError::new(ErrorCode::InvalidConfig, message)
}
