//! A topic's configuration as Kafka lists it for clients.

use std::collections::BTreeMap;

use super::{effective, inherited, overridden};
use crate::broker::BrokerConfig;
use crate::key::{ConfigType, Key};
use crate::keys::{declared, topic_keys};

/// Where a listed value comes from. The numbers are the protocol's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConfigSource {
    /// The topic's overrides.
    DynamicTopic = 1,
    /// The broker's file or command line.
    StaticBroker = 4,
    /// The key's default.
    Default = 5,
}

impl ConfigSource {
    /// The `config_source` of an answer.
    pub fn code(self) -> i8 {
        self as i8
    }
}

/// One key in a topic's listing. No topic key is read-only or sensitive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigEntry {
    /// The topic key.
    pub name: &'static str,
    /// The value in force.
    pub value: String,
    /// Where that comes from.
    pub source: ConfigSource,
    /// The key's type.
    pub config_type: ConfigType,
    /// The values that stand behind it, strongest first.
    pub synonyms: Vec<ConfigSynonym>,
    /// What the key does.
    pub documentation: String,
}

/// One of the values that compete for a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigSynonym {
    /// The topic key or broker key that carries it.
    pub name: &'static str,
    /// The value as it was written, in that key's unit.
    pub value: String,
    /// Where it was set.
    pub source: ConfigSource,
}

/// The topic's keys, by name, as DescribeConfigs lists them.
pub fn describe_topic(broker: &BrokerConfig, overrides: &BTreeMap<String, String>) -> Vec<ConfigEntry> {
    entries(broker, overrides).map(|(_, entry)| entry).collect()
}

/// The topic's keys, by name, as CreateTopics lists them.
///
/// Kafka's two listings differ a little. This one echoes values as they were written, and credits the broker's file
/// with a value that it gives in hours or minutes.
pub fn describe_created_topic(broker: &BrokerConfig, overrides: &BTreeMap<String, String>) -> Vec<ConfigEntry> {
    let as_written = |(key, entry): (&Key, ConfigEntry)| match (overridden(key, overrides), inherited(key, broker)) {
        (Some((text, _)), _) => ConfigEntry { value: text.to_owned(), ..entry },
        (None, Some((setting, _))) => {
            let same_unit = key.synonyms.iter().any(|synonym| synonym.name == setting.key.name && synonym.factor == 1);
            let value = if same_unit { setting.text.clone() } else { entry.value };
            ConfigEntry { value, source: ConfigSource::StaticBroker, ..entry }
        }
        (None, None) => entry,
    };
    entries(broker, overrides).map(as_written).collect()
}

fn entries(
    broker: &BrokerConfig,
    overrides: &BTreeMap<String, String>,
) -> impl Iterator<Item = (&'static Key, ConfigEntry)> {
    topic_keys().filter(|key| !key.internal || overrides.contains_key(key.name)).filter_map(|key| {
        let value = effective(key, broker, overrides)?.to_string();
        let own = overridden(key, overrides).map(|_| ConfigSynonym {
            name: key.name,
            value: value.clone(),
            source: ConfigSource::DynamicTopic,
        });
        let synonyms: Vec<_> = own.into_iter().chain(broker_synonyms(key, broker)).collect();
        let source = synonyms.first().map_or(ConfigSource::Default, |synonym| synonym.source);
        let documentation = key.documentation();
        Some((
            key,
            ConfigEntry { name: key.name, value, source, config_type: key.config_type, synonyms, documentation },
        ))
    })
}

fn broker_synonyms(key: &Key, broker: &BrokerConfig) -> impl Iterator<Item = ConfigSynonym> {
    let names = key.synonyms.iter().map(|synonym| synonym.name);
    let set = names.clone().filter_map(|name| {
        let setting = broker.settings.get(name).filter(|setting| setting.value.is_some())?;
        Some(ConfigSynonym { name, value: setting.text.clone(), source: ConfigSource::StaticBroker })
    });
    let defaults = names.filter_map(|name| {
        Some(ConfigSynonym { name, value: declared(name).default?.to_owned(), source: ConfigSource::Default })
    });
    // Kafka starts the list at the strongest synonym. So `log.retention.hours` alone yields none, and its value
    // passes for a default.
    set.chain(defaults).skip_while(|synonym| synonym.name != key.synonyms[0].name)
}
