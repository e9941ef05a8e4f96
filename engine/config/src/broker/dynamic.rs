//! Broker keys that are set while the cluster runs: which may be, and how they lie over the file.

use std::collections::BTreeMap;
use std::time::Duration;

use ringmill_wire::{ApiError, ErrorCode};

use super::limits::{self, CREATION_RATE, MAX_CONNECTIONS, OVERRIDES, PER_ADDRESS};
use super::settings::Setting;
use super::{BrokerConfig, CleaningConfig, ConnectionLimits, DISK_RESERVE, ThrottleRates, TransactionConfig};
use crate::key::{Key, Status, UpdateMode};
use crate::keys::{broker_key, declared, per_listener_key};
use crate::message::Origin;
use crate::value::Value;

pub(crate) const MIN_ISR: &str = "min.insync.replicas";

/// Whose dynamic configs these are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BrokerScope {
    /// One broker's.
    Broker,
    /// The defaults of all brokers.
    Cluster,
}

impl BrokerConfig {
    /// This configuration, with the cluster's dynamic defaults over it and this broker's dynamic configs over those.
    ///
    /// Both have passed [`crate::alter_broker_configs`]. A value that does not pass now, because another version
    /// stored it, is skipped: a node must be able to start.
    pub fn with_dynamic(&self, cluster: &BTreeMap<String, String>, broker: &BTreeMap<String, String>) -> Self {
        let mut settings = self.settings.clone();
        settings.broker = layer(broker, BrokerScope::Broker);
        settings.cluster = layer(cluster, BrokerScope::Cluster);
        // Kafka always has this one among the cluster's defaults, where tools show it. It starts as the file's.
        let value = self.settings.value(MIN_ISR);
        let (key, origin, text) = (declared(MIN_ISR), Origin::DynamicDefault, value.to_string());
        let min_isr = Setting { key, name: MIN_ISR.to_owned(), origin, text, value: Some(value) };
        settings.cluster.entry(MIN_ISR.to_owned()).or_insert(min_isr);
        Self {
            max_connections: settings.value(MAX_CONNECTIONS).number(),
            limits: ConnectionLimits::new(&settings),
            producer_id_expiration: Duration::from_millis(settings.value("producer.id.expiration.ms").number()),
            disk_reserve_bytes: settings.explicit(DISK_RESERVE).map(Value::number),
            throttle_rates: ThrottleRates::new(&settings),
            transactions: TransactionConfig::new(&settings, self.transactions.may_have_one_replica),
            cleaning: CleaningConfig::from_settings(&settings).expect("every layer has been checked"),
            settings,
            ..self.clone()
        }
    }
}

fn layer(configs: &BTreeMap<String, String>, scope: BrokerScope) -> BTreeMap<String, Setting> {
    let origin = match scope {
        BrokerScope::Broker => Origin::DynamicBroker,
        BrokerScope::Cluster => Origin::DynamicDefault,
    };
    let setting = |(name, text): (&String, &String)| {
        let key = dynamic_key(name).filter(|key| obstacle(name, key, scope).is_none())?;
        let value = Some(read(name, key, text).ok()?);
        Some((name.clone(), Setting { key, name: name.clone(), origin, text: text.clone(), value }))
    };
    configs.iter().filter_map(setting).collect()
}

/// The declaration behind a name, which may carry a listener's prefix.
pub(crate) fn dynamic_key(name: &str) -> Option<&'static Key> {
    broker_key(name).or_else(|| per_listener_key(name))
}

/// Checks all the dynamic configs of one broker, or of the cluster.
pub(crate) fn validate(configs: &BTreeMap<String, String>, scope: BrokerScope) -> Result<(), ApiError> {
    let mut keys = Vec::new();
    for (name, text) in configs {
        keys.push((name.as_str(), dynamic_key(name).ok_or_else(|| unknown(name))?, text));
    }
    let obstacles = keys.iter().filter_map(|(name, key, _)| Some((obstacle(name, key, scope)?, *name)));
    if let Some((first, _)) = obstacles.clone().min() {
        let names: Vec<_> = obstacles.filter(|(obstacle, _)| *obstacle == first).map(|(_, name)| name).collect();
        return Err(invalid_request(format!("{}: [{:.1000}]", first.message(), names.join(", "))));
    }
    let has_overrides =
        configs.get(OVERRIDES).and_then(|text| limits::parse_overrides(text)).is_some_and(|list| !list.is_empty());
    for (name, key, text) in keys {
        if read(name, key, text)? == Value::Number(0) && name == PER_ADDRESS && !has_overrides {
            return Err(invalid_request(format!(
                "requirement failed: {PER_ADDRESS} can be set to zero only if {OVERRIDES} is set with it"
            )));
        }
    }
    Ok(())
}

/// Kafka stores a broker key that it does not know, for the sake of plugins. Here it could only be a mistake.
pub(crate) fn unknown(name: &str) -> ApiError {
    ApiError::new(ErrorCode::InvalidConfig, format!("Unknown config name: {name:.1000}"))
}

/// Why a key cannot be set dynamically, in the order in which Kafka looks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle {
    ReadOnly,
    NeedsListener,
    NeedsBroker,
    NeedsRestart,
}

impl Obstacle {
    fn message(self) -> &'static str {
        match self {
            Self::ReadOnly => "Cannot update these configs dynamically",
            Self::NeedsListener => {
                "These security configs can be dynamically updated only per-listener using the listener prefix"
            }
            Self::NeedsBroker => "Cannot update these configs at default cluster level, broker id must be specified",
            Self::NeedsRestart => "Ringmill opens its listeners at the start, so change these in its file",
        }
    }
}

fn obstacle(name: &str, key: &Key, scope: BrokerScope) -> Option<Obstacle> {
    let is_plain = name == key.name;
    match key.update_mode {
        UpdateMode::ClusterWide => None,
        UpdateMode::ReadOnly if is_plain => Some(Obstacle::ReadOnly),
        _ if is_plain && key.is_about_stores() => Some(Obstacle::NeedsListener),
        _ if scope == BrokerScope::Cluster => Some(Obstacle::NeedsBroker),
        _ if key.is_about_stores() => None,
        _ => ((is_plain || key.is_per_listener()) && key.status == Status::Applied).then_some(Obstacle::NeedsRestart),
    }
}

fn read(name: &str, key: &Key, text: &str) -> Result<Value, ApiError> {
    let value = Value::parse(key, text).map_err(|invalid| invalid_request(invalid.message(key, text)))?;
    if let Some(refusal) = value.refusal(key) {
        let message = format!("{name:.1000} cannot be set: {}.", refusal.reason);
        return Err(ApiError::new(ErrorCode::InvalidConfig, message));
    }
    let requirement = match (name, &value) {
        ("log.retention.ms", Value::Number(0)) => "must be unlimited (-1) or, greater than or equal to 1",
        ("log.cleaner.io.max.bytes.per.second", Value::Fraction(..=0.0)) => "must be greater than 0",
        (MAX_CONNECTIONS | CREATION_RATE, Value::Number(0)) => {
            "must be at least 1, or nobody could connect to raise it"
        }
        (OVERRIDES, Value::Text(text)) if limits::parse_overrides(text).is_none() => "must be a list of host:count",
        _ => return Ok(value),
    };
    Err(invalid_request(format!("requirement failed: {name} {requirement}")))
}

/// Kafka's code for a bad value of a broker key, though that of a topic key gets `INVALID_CONFIG`.
fn invalid_request(message: String) -> ApiError {
    ApiError::new(ErrorCode::InvalidRequest, message)
}
