//! Every configuration key, declared once, and the properties parser.
//!
//! [`BrokerConfig::load`] turns the bytes of a `server.properties` into typed fields, or into one error with its
//! cure. [`BrokerConfig::with_dynamic`] lays the cluster's stored configs over that, and [`TopicConfig::resolve`] a
//! topic's overrides over both. All of them, like the listings for clients, the checks of their edits and
//! `docs/configuration.md`, are driven by the [`Key`] declarations.
//!
//! This crate does no I/O: it opens no file, resolves no host name and reads no environment variable.
//!
//! ```
//! use ringmill_config::{BrokerConfig, TopicConfig};
//!
//! let broker = BrokerConfig::load(Some(b"log.roll.hours=1"), &["num.partitions=3".to_owned()])?.config;
//! assert_eq!(broker.num_partitions, 3);
//! assert_eq!(TopicConfig::resolve(&broker, &Default::default()).segment_ms, 3_600_000);
//! # Ok::<(), ringmill_config::ConfigError>(())
//! ```

mod alter;
mod broker;
mod describe;
mod key;
mod keys;
mod message;
mod properties;
mod topic;
mod value;

pub use alter::{ConfigEdit, ConfigOperation, alter_broker_configs, alter_group_configs, alter_topic_configs};
pub use broker::{
    AccessConfig, AppendPath, Assignor, BUILT_IN_SETTINGS, BrokerConfig, BrokerScope, CleaningConfig, ClusterConfig,
    ConnectionLimits, Cpus, Finding, GroupConfig, GroupSpan, HttpListener, Listener, ListenerLimits, Loaded, LogFormat,
    LogLevel, Logging, QuorumAddress, Review, SecuritySettings, SendPath, Setting, Settings, ThrottleRates,
    TransactionConfig, Verdict,
};
pub use describe::{
    ConfigEntry, ConfigSource, ConfigSynonym, describe_broker, describe_client_metrics, describe_cluster_defaults,
    describe_created_topic, describe_group, describe_topic,
};
pub use key::{Bounds, BrokerSynonym, Condition, ConfigType, Family, Key, Refusal, Status, UpdateMode};
pub use keys::{BROKER_FAMILIES, IGNORED_PREFIXES, TOPIC_FAMILIES, broker_key, broker_keys, topic_key, topic_keys};
pub use message::{ConfigError, Notice, NoticeKind, Origin};
pub use properties::{decode_text, is_blank};
pub use topic::{InvalidTopicConfig, ThrottledReplicas, TopicConfig, validate_topic_config};
