//! Configurations as Kafka lists them for clients.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::broker::cluster::{HEARTBEAT_INTERVAL, SESSION_TIMEOUT};
use crate::broker::{BrokerConfig, Setting, Settings};
use crate::key::{Key, UpdateMode};
use crate::keys::{CLIENT_METRICS_KEYS, GROUP_KEYS, GROUP_SYNONYMS, broker_keys, declared, topic_keys};
use crate::message::Origin;
use crate::topic::{effective, inherited, overridden};
use crate::value::Value;

/// Where a listed value comes from. The numbers are the protocol's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConfigSource {
    /// The topic's overrides.
    DynamicTopic = 1,
    /// This broker's dynamic configs.
    DynamicBroker = 2,
    /// The dynamic defaults of all brokers.
    DynamicDefaultBroker = 3,
    /// The broker's file or command line.
    StaticBroker = 4,
    /// The key's default.
    Default = 5,
    /// The group's overrides.
    DynamicGroup = 8,
}

impl ConfigSource {
    /// The `config_source` of an answer.
    pub fn code(self) -> i8 {
        self as i8
    }

    fn of(setting: &Setting) -> Self {
        match setting.origin {
            Origin::DynamicBroker => Self::DynamicBroker,
            Origin::DynamicDefault => Self::DynamicDefaultBroker,
            Origin::Line(_) | Origin::Override | Origin::BuiltIn => Self::StaticBroker,
        }
    }
}

/// One key in a listing.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfigEntry {
    /// The name that it is listed under.
    pub name: Cow<'static, str>,
    /// The declaration that gives it its type, its documentation and its secrecy.
    pub key: &'static Key,
    /// The value in force. `None` if there is none, or if it is a secret.
    pub value: Option<String>,
    /// Where that comes from.
    pub source: ConfigSource,
    /// Whether only a restart can change it.
    pub read_only: bool,
    /// The values that stand behind it, strongest first.
    pub synonyms: Vec<ConfigSynonym>,
}

/// One of the values that compete for a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigSynonym {
    /// The topic key or broker key that carries it.
    pub name: Cow<'static, str>,
    /// The value as it was written, in that key's unit. `None` if it is a secret.
    pub value: Option<String>,
    /// Where it was set.
    pub source: ConfigSource,
}

impl ConfigEntry {
    fn new(key: &'static Key, value: Option<String>, synonyms: Vec<ConfigSynonym>) -> Self {
        let source = synonyms.first().map_or(ConfigSource::Default, |synonym| synonym.source);
        let value = value.filter(|_| !key.is_sensitive());
        Self { name: key.name.into(), key, value, source, read_only: false, synonyms }
    }

    /// Lists a broker key under `name`, which may carry a listener's prefix.
    fn of_broker(self, name: Cow<'static, str>) -> Self {
        Self { read_only: self.key.update_mode == UpdateMode::ReadOnly || name != self.key.name, name, ..self }
    }
}

impl ConfigSynonym {
    fn set(name: impl Into<Cow<'static, str>>, setting: &Setting) -> Self {
        Self { name: name.into(), value: setting.text().map(str::to_owned), source: ConfigSource::of(setting) }
    }

    fn default_of(key: &Key) -> Option<Self> {
        let value = key.default.filter(|_| !key.required_by_kafka)?;
        Some(Self { name: key.name.into(), value: Some(value.to_owned()), source: ConfigSource::Default })
    }
}

/// The topic's keys, by name, as DescribeConfigs lists them.
pub fn describe_topic(broker: &BrokerConfig, overrides: &BTreeMap<String, String>) -> Vec<ConfigEntry> {
    let listed = topic_keys().filter(|key| !key.internal || overrides.contains_key(key.name));
    let entry = |key: &'static Key| {
        let value = Some(effective(key, broker, overrides)?.to_string());
        let own = overridden(key, overrides).map(|_| ConfigSynonym {
            name: key.name.into(),
            value: value.clone(),
            source: ConfigSource::DynamicTopic,
        });
        let names: Vec<_> = key.synonyms.iter().map(|synonym| synonym.name).collect();
        let behind = names.first().map(|strongest| synonyms(&broker.settings, strongest, &names));
        Some(ConfigEntry::new(key, value, own.into_iter().chain(behind.into_iter().flatten()).collect()))
    };
    listed.filter_map(entry).collect()
}

/// The topic's keys, by name, as CreateTopics lists them.
///
/// Kafka's two listings differ a little. This one echoes values as they were written, and credits the broker's file
/// with a value that it gives in hours or minutes.
pub fn describe_created_topic(broker: &BrokerConfig, overrides: &BTreeMap<String, String>) -> Vec<ConfigEntry> {
    let as_written = |entry: ConfigEntry| match (overridden(entry.key, overrides), inherited(entry.key, broker)) {
        (Some((text, _)), _) => ConfigEntry { value: Some(text.to_owned()), ..entry },
        (None, Some((setting, _))) => {
            let mut synonyms = entry.key.synonyms.iter();
            let same_unit = synonyms.any(|synonym| synonym.name == setting.key.name && synonym.factor == 1);
            let value = if same_unit { Some(setting.text.clone()) } else { entry.value };
            ConfigEntry { value, source: ConfigSource::of(setting), ..entry }
        }
        (None, None) => entry,
    };
    describe_topic(broker, overrides).into_iter().map(as_written).collect()
}

/// One broker's keys, as DescribeConfigs lists them.
pub fn describe_broker(broker: &BrokerConfig) -> Vec<ConfigEntry> {
    let settings = &broker.settings;
    let listed = broker_keys().filter(|key| !key.internal || settings.get(key.name).is_some());
    let mut entries: Vec<_> = listed.map(|key| broker_entry(broker, key).of_broker(key.name.into())).collect();

    let per_listener = settings.in_force().into_values().filter(|setting| setting.has_prefix());
    entries.extend(per_listener.map(|Setting { key, name, text, .. }| {
        let own = settings.layers().into_iter().filter_map(|layer| layer.get(name));
        let own = own.map(|setting| ConfigSynonym::set(name.clone(), setting));
        let synonyms = own.chain(synonyms(settings, key.name, &[key.name])).collect();
        ConfigEntry::new(key, Some(text.clone()), synonyms).of_broker(name.clone().into())
    }));
    entries
}

fn broker_entry(broker: &BrokerConfig, key: &'static Key) -> ConfigEntry {
    let settings = &broker.settings;
    if matches!(key.name, "node.id" | "broker.id") {
        // Each stands in for the other, as if the file had set both.
        let value = Some(broker.node_id.to_string());
        let set = ConfigSynonym { name: key.name.into(), value: value.clone(), source: ConfigSource::StaticBroker };
        return ConfigEntry::new(key, value, [set].into_iter().chain(ConfigSynonym::default_of(key)).collect());
    }
    let group = topic_keys().map(|topic| topic.synonyms).find(|group| group.iter().any(|one| one.name == key.name));
    let names = group.map_or_else(|| vec![key.name], |group| group.iter().map(|synonym| synonym.name).collect());
    // Kafka forgets a file's value in hours or minutes once a dynamic one in milliseconds takes its place.
    let is_displaced = names[0] != key.name && settings.get(names[0]).is_some_and(|set| set.origin.is_dynamic());
    let value = settings.explicit(key.name).filter(|_| !is_displaced).map(Value::to_string);
    let value = value.or_else(|| match key.name {
        // The default of each follows the other.
        HEARTBEAT_INTERVAL => Some(broker.cluster.heartbeat_interval.as_millis().to_string()),
        SESSION_TIMEOUT => Some(broker.cluster.session_timeout.as_millis().to_string()),
        _ => key.default.map(str::to_owned),
    });
    ConfigEntry::new(key, value, synonyms(settings, key.name, &names))
}

/// The dynamic defaults of all brokers, as DescribeConfigs lists them for the broker named `""`.
pub fn describe_cluster_defaults(broker: &BrokerConfig) -> Vec<ConfigEntry> {
    let entry = |(name, setting): (&String, &Setting)| {
        let synonyms = vec![ConfigSynonym::set(name.clone(), setting)];
        ConfigEntry::new(setting.key, Some(setting.text.clone()), synonyms).of_broker(name.clone().into())
    };
    broker.settings.cluster.iter().map(entry).collect()
}

/// The group's keys, as DescribeConfigs lists them.
pub fn describe_group(broker: &BrokerConfig, overrides: &BTreeMap<String, String>) -> Vec<ConfigEntry> {
    let inherited = GROUP_SYNONYMS
        .iter()
        .map(|(name, synonym)| ConfigEntry { name: Cow::Borrowed(name), ..broker_entry(broker, declared(synonym)) });
    let own = GROUP_KEYS.iter().map(|key| {
        ConfigEntry::new(key, key.default.map(str::to_owned), ConfigSynonym::default_of(key).into_iter().collect())
    });
    let overridden = |mut entry: ConfigEntry| {
        if let Some(value) = overrides.get(&*entry.name).and_then(|text| Value::parse(entry.key, text).ok()) {
            let (value, source) = (Some(value.to_string()), ConfigSource::DynamicGroup);
            entry.synonyms.insert(0, ConfigSynonym { name: entry.name.clone(), value: value.clone(), source });
            (entry.value, entry.source) = (value, source);
        }
        entry
    };
    inherited.chain(own).map(overridden).collect()
}

/// The keys of any subscription to client metrics. No subscription has values of its own.
pub fn describe_client_metrics() -> Vec<ConfigEntry> {
    CLIENT_METRICS_KEYS.iter().map(|key| ConfigEntry::new(key, key.default.map(str::to_owned), Vec::new())).collect()
}

/// What competes for the broker key `name`, which is one of `names`.
fn synonyms(settings: &Settings, name: &str, names: &[&'static str]) -> Vec<ConfigSynonym> {
    let set = settings.layers().into_iter().flat_map(|layer| {
        let set = names.iter().filter_map(|name| layer.get(*name)).filter(|setting| setting.value.is_some());
        set.map(|setting| ConfigSynonym::set(setting.key.name, setting))
    });
    let defaults = names.iter().filter_map(|name| ConfigSynonym::default_of(declared(name)));
    // Kafka starts the list at the key asked for. So for `log.retention.ms`, `log.retention.hours` alone yields none,
    // and its value passes for a default.
    set.chain(defaults).skip_while(|synonym| synonym.name != name).collect()
}
