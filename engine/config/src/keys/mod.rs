//! The declarations. Validation, listings and `docs/configuration.md` all come from these tables.

mod applied;
mod cleaning;
mod cluster;
mod foreign;
mod groups;
mod limits;
mod removed;
mod resources;
mod ringmill;
mod security;
mod topic;
mod transactions;

use std::collections::BTreeMap;
use std::sync::LazyLock;

pub(crate) use self::resources::{CLIENT_METRICS_KEYS, GROUP_KEYS, GROUP_SYNONYMS, group_key};
pub(crate) use self::security::CLIENT_KEYS;
use crate::key::{Family, Key};

/// Kafka's way to say "no limit": the largest long.
const NEVER: &str = "9223372036854775807";

const CLEANUP_POLICIES: &[&str] = &["compact", "delete"];
const COMPRESSION_TYPES: &[&str] = &["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"];
const TIMESTAMP_TYPES: &[&str] = &["CreateTime", "LogAppendTime"];
pub(crate) const SECURITY_PROTOCOLS: &[&str] = &["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];
pub(crate) const RACK_AWARE_SELECTOR: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";

const NO_TIERED_STORAGE: &str = "Ringmill has no tiered storage";

/// Every broker key.
pub static BROKER_FAMILIES: &[Family] = &[
    applied::NODE,
    applied::NETWORK,
    security::TLS,
    security::SASL,
    security::ACCESS,
    limits::LIMITS,
    cluster::QUORUM,
    cluster::MEMBERSHIP,
    cluster::REPLICATION,
    applied::TOPICS,
    applied::LOG,
    cleaning::CLEANING,
    groups::GROUPS,
    transactions::TRANSACTIONS,
    ringmill::RINGMILL,
    cluster::REBALANCING,
    cluster::THROTTLES,
    limits::OTHER_QUOTAS,
    security::CLASSES,
    security::STORE_TYPES,
    security::RELOADS,
    security::CONTEXT,
    security::EARLY_START,
    security::KERBEROS,
    security::TOKEN_RETRIEVAL,
    foreign::JVM,
    cleaning::THREADS,
    groups::TUNING,
    transactions::TUNING,
    cluster::POLLING,
    cluster::LINKS,
    cluster::CHECKPOINTS,
    foreign::METRICS,
    foreign::METADATA_LOG,
    foreign::PROVIDERS,
    foreign::INTERNALS,
    foreign::SHARE_GROUPS,
    foreign::STREAMS_GROUPS,
    foreign::TIERED_STORAGE,
    removed::REMOVED,
    removed::ADDRESSES,
];

/// Every topic key.
pub static TOPIC_FAMILIES: &[Family] = &[
    topic::APPLIED,
    topic::RETENTION,
    topic::REPLICATION,
    topic::THROTTLES,
    topic::SHARE_GROUPS,
    topic::TIERED_STORAGE,
    topic::REMOVED,
];

/// Open-ended families of broker keys: each prefix, and the reason why what starts with it has no effect.
pub static IGNORED_PREFIXES: &[(&str, &str)] = &[
    (
        "zookeeper.",
        "Ringmill needs no ZooKeeper, and without `controller.quorum.voters` each node is a cluster of its own",
    ),
    ("config.providers.", "Ringmill loads no config providers"),
    ("remote.log.metadata.", NO_TIERED_STORAGE),
    ("rlmm.config.", NO_TIERED_STORAGE),
    ("rsm.config.", NO_TIERED_STORAGE),
];

type Index = BTreeMap<&'static str, &'static Key>;

static BROKER_KEYS: LazyLock<Index> = LazyLock::new(|| index(BROKER_FAMILIES));
static TOPIC_KEYS: LazyLock<Index> = LazyLock::new(|| index(TOPIC_FAMILIES));

fn index(families: &'static [Family]) -> Index {
    let mut index = Index::new();
    for key in families.iter().flat_map(|family| family.keys) {
        assert!(index.insert(key.name, key).is_none(), "{} is declared twice", key.name);
    }
    index
}

/// The declaration of the broker key with exactly this name.
pub fn broker_key(name: &str) -> Option<&'static Key> {
    BROKER_KEYS.get(name).copied()
}

/// The declaration of `KEY`, for a name like `listener.name.NAME.KEY`.
pub(crate) fn per_listener_key(name: &str) -> Option<&'static Key> {
    let rest = name.strip_prefix("listener.name.")?;
    // The key follows the listener's name, and for SASL a mechanism's name as well.
    let mut keys = rest.match_indices('.').map(|(dot, _)| broker_key(&rest[dot + 1..]));
    let near = keys.by_ref().take(2).flatten().next();
    // A listener's name may have dots of its own.
    near.or_else(|| keys.take(8).flatten().find(|key| key.is_per_listener()))
}

/// What stands before a key to set it for this listener alone.
pub(crate) fn listener_prefix(listener: &str) -> String {
    format!("listener.name.{}.", listener.to_ascii_lowercase())
}

/// The declaration of the topic key with exactly this name.
pub fn topic_key(name: &str) -> Option<&'static Key> {
    TOPIC_KEYS.get(name).copied()
}

/// Every broker key, by name.
pub fn broker_keys() -> impl Iterator<Item = &'static Key> {
    BROKER_KEYS.values().copied()
}

/// Every topic key, by name.
pub fn topic_keys() -> impl Iterator<Item = &'static Key> {
    TOPIC_KEYS.values().copied()
}

/// A broker key that our own code names.
pub(crate) fn declared(name: &str) -> &'static Key {
    broker_key(name).unwrap_or_else(|| panic!("{name} is not a declared broker key"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::key::Status;
    use crate::value::Value;

    #[test]
    fn every_default_is_valid_is_not_refused_and_prints_as_declared() {
        for key in broker_keys().chain(topic_keys()) {
            let value = Value::default_of(key);
            assert_eq!(value.as_ref().map(Value::to_string).as_deref(), key.default, "{}", key.name);
            assert_eq!(value.and_then(|value| value.refusal(key)), None, "{}", key.name);
        }
    }

    #[test]
    fn every_applied_key_is_described() {
        for key in broker_keys().chain(topic_keys()).filter(|key| key.status == Status::Applied) {
            assert!(key.description.ends_with('.'), "{}", key.name);
        }
    }

    #[test]
    fn a_topic_key_and_its_broker_synonyms_share_a_status() {
        for key in topic_keys() {
            for synonym in key.synonyms {
                assert_eq!(declared(synonym.name).status, key.status, "{}", key.name);
            }
        }
    }
}
