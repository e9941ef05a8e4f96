//! The broker's configuration, as typed fields.

mod access;
mod cleaning;
pub(crate) mod cluster;
mod consistency;
pub(crate) mod dynamic;
mod groups;
mod habits;
mod limits;
mod listeners;
mod logging;
mod quorum;
mod rates;
mod read;
mod relevance;
mod review;
mod security;
mod settings;
mod spelling;
mod transactions;
mod tuning;
mod typing;

use std::path::PathBuf;
use std::time::Duration;

use ringmill_wire::{BrokerId, SecurityProtocol};

pub use self::access::AccessConfig;
pub use self::cleaning::CleaningConfig;
pub use self::cluster::ClusterConfig;
use self::cluster::{OFFSETS_REPLICAS, ONE_OFFSETS_REPLICA};
pub use self::dynamic::BrokerScope;
pub use self::groups::{Assignor, GroupConfig, GroupSpan};
pub use self::limits::{ConnectionLimits, ListenerLimits};
pub use self::listeners::Listener;
pub use self::logging::{LogFormat, LogLevel, Logging};
pub use self::quorum::QuorumAddress;
pub use self::rates::ThrottleRates;
pub use self::read::BUILT_IN_SETTINGS;
pub use self::review::{Finding, Review, Verdict};
pub use self::security::SecuritySettings;
pub use self::settings::{Setting, Settings};
use self::transactions::TRANSACTION_REPLICAS;
pub use self::transactions::TransactionConfig;
pub use self::tuning::{AppendPath, Cpus, HttpListener, SendPath};
use crate::message::{ConfigError, Notice, NoticeKind};
use crate::value::Value;

const DISK_RESERVE: &str = "ringmill.disk.reserve.bytes";

/// A configuration that can start, and what the operator should be told about it.
#[derive(Clone, Debug)]
pub struct Loaded {
    /// The configuration.
    pub config: BrokerConfig,
    /// What was ignored, unknown, set twice or doubtful.
    pub notices: Vec<Notice>,
}

/// What one broker runs with. Defaults for topics are reached through [`crate::TopicConfig::resolve`].
#[derive(Clone, Debug, PartialEq)]
pub struct BrokerConfig {
    /// `node.id`, or `broker.id`.
    pub node_id: BrokerId,
    /// `broker.rack`.
    pub rack: Option<String>,
    /// The listeners that serve clients. Only a dedicated controller has none.
    pub listeners: Vec<Listener>,
    /// The listeners in `controller.listener.names`, in its order. A node that is only a broker has none, and a
    /// cluster of one needs none.
    pub controller_listeners: Vec<Listener>,
    /// The node's roles, its quorum, and replication.
    pub cluster: ClusterConfig,
    /// `log.dirs`, or `log.dir`. There is at least one.
    pub log_dirs: Vec<PathBuf>,
    /// `ringmill.disk.reserve.bytes`. `None` means that it goes by each file system's size.
    pub disk_reserve_bytes: Option<u64>,
    /// How fast replicas may be moved.
    pub throttle_rates: ThrottleRates,
    /// `num.partitions`.
    pub num_partitions: i32,
    /// `default.replication.factor`.
    pub default_replication_factor: i16,
    /// `auto.create.topics.enable`.
    pub auto_create_topics: bool,
    /// `delete.topic.enable`.
    pub delete_topic_enable: bool,
    /// `socket.request.max.bytes`.
    pub socket_request_max_bytes: usize,
    /// `socket.send.buffer.bytes`. `None` leaves the buffer to the kernel's tuning.
    pub socket_send_buffer_bytes: Option<usize>,
    /// `socket.receive.buffer.bytes`. `None` leaves the buffer to the kernel's tuning.
    pub socket_receive_buffer_bytes: Option<usize>,
    /// `socket.listen.backlog.size`.
    pub socket_listen_backlog: u32,
    /// `connections.max.idle.ms`. `None` means that idle connections stay open.
    pub connections_max_idle: Option<Duration>,
    /// `max.connections`.
    pub max_connections: usize,
    /// The other limits on connections.
    pub limits: ConnectionLimits,
    /// ACLs, and the links between nodes.
    pub access: AccessConfig,
    /// `fetch.max.bytes`.
    pub fetch_max_bytes: usize,
    /// `max.incremental.fetch.session.cache.slots`.
    pub max_incremental_fetch_session_cache_slots: usize,
    /// `max.request.partition.size.limit`.
    pub max_request_partition_size_limit: usize,
    /// `producer.id.expiration.ms`.
    pub producer_id_expiration: Duration,
    /// `log.flush.offset.checkpoint.interval.ms`. It may be zero.
    pub log_flush_offset_checkpoint_interval: Duration,
    /// Consumer groups and their offsets.
    pub groups: GroupConfig,
    /// Transactions and their coordinators.
    pub transactions: TransactionConfig,
    /// Retention and compaction.
    pub cleaning: CleaningConfig,
    /// `ringmill.shards`. `None` means one for each CPU in use.
    pub shards: Option<usize>,
    /// `ringmill.cpus`.
    pub cpus: Cpus,
    /// `ringmill.http.listener`. `None` means no HTTP.
    pub http_listener: Option<HttpListener>,
    /// `ringmill.append.path`.
    pub append_path: AppendPath,
    /// `ringmill.send.path`.
    pub send_path: SendPath,
    /// `ringmill.spin.us`.
    pub spin: Duration,
    /// `ringmill.move.interval.ms`, or `None` if connections stay where they are dealt.
    pub move_interval: Option<Duration>,
    /// `ringmill.recorder.enable`.
    pub records_requests: bool,
    /// `ringmill.memory.bytes`: the request memory of the whole process.
    pub memory_bytes: usize,
    /// The keys that were set, from which all of the above came.
    pub settings: Settings,
}

impl BrokerConfig {
    /// Reads a properties file's bytes, or [`BUILT_IN_SETTINGS`] if there is no file, and then each `key=value` of
    /// `overrides`. The last value of a key wins.
    pub fn load(file: Option<&[u8]>, overrides: &[String]) -> Result<Loaded, ConfigError> {
        let mut notices = Vec::new();
        let (settings, findings) = read::read(file, overrides, &mut notices)?;
        for finding in findings {
            if let Verdict::Refused(error) = finding.verdict {
                return Err(error);
            }
        }
        let config = Self::from_settings(settings, &mut notices)?;
        notices.extend(relevance::idle(&config.settings).into_iter().map(|(setting, reason)| Notice {
            kind: NoticeKind::Ignored,
            origin: setting.origin,
            message: format!("{} has no effect: {reason}", setting.name),
        }));
        Ok(Loaded { config, notices })
    }

    /// The protocol of one of this node's listeners, or of the controller listener that it dials.
    pub fn protocol_of(&self, listener: &str) -> SecurityProtocol {
        listeners::protocol_of(&self.settings, listener)
    }

    /// The `ssl.*` and `sasl.*` keys as this listener sees them, dynamic configs included.
    pub fn security_of(&self, listener: &str) -> SecuritySettings {
        SecuritySettings::of_listener(&self.settings, listener)
    }

    /// The limits that are set with this listener's prefix.
    pub fn limits_of(&self, listener: &str) -> ListenerLimits {
        ListenerLimits::new(&self.settings, listener)
    }

    /// What to say of a default that cannot be honoured. It has no line, so it is not among the notices.
    pub fn caution_about_defaults(&self) -> Option<String> {
        let factor = self.groups.offsets_topic_replication_factor;
        let is_default = self.settings.get(OFFSETS_REPLICAS).is_none();
        (is_default && self.cluster.is_cluster_of_one())
            .then(|| format!("{OFFSETS_REPLICAS}={factor} (the default): {ONE_OFFSETS_REPLICA}"))
    }

    fn from_settings(settings: Settings, notices: &mut Vec<Notice>) -> Result<Self, ConfigError> {
        let node_id = quorum::node_id(&settings)?;
        let roles = quorum::roles(&settings)?;
        quorum::listed(&settings, node_id, roles)?;
        let mut listeners = listeners::resolve(&settings, roles, notices)?;
        let founders = quorum::founders(&settings, node_id, roles, &mut listeners.controllers, notices)?;
        let has_controller_listener = !listeners.controllers.is_empty();
        let cluster = ClusterConfig::new(&settings, roles, founders, listeners.inter_broker, has_controller_listener);
        consistency::conflicts(&settings).into_iter().next().map_or(Ok(()), Err)?;
        limits::check(&settings)?;
        relevance::check(&settings, notices)?;

        let value = |name| settings.value(name);
        let millis = |name| u64::try_from(value(name).number::<i64>()).ok().map(Duration::from_millis);
        let buffer = |name| usize::try_from(settings.explicit(name)?.number::<i64>()).ok().filter(|&bytes| bytes > 0);
        notices.extend(cluster.cautions(&settings));
        let awaits_others = has_controller_listener && settings.get(TRANSACTION_REPLICAS).is_some();
        let transactions = TransactionConfig::new(&settings, cluster.is_cluster_of_one() && !awaits_others);
        Ok(Self {
            node_id,
            rack: settings.explicit("broker.rack").map(Value::to_string).filter(|rack| !rack.is_empty()),
            listeners: listeners.clients,
            controller_listeners: listeners.controllers,
            cluster,
            log_dirs: log_dirs(&settings)?,
            disk_reserve_bytes: settings.explicit(DISK_RESERVE).map(Value::number),
            throttle_rates: ThrottleRates::new(&settings),
            num_partitions: value("num.partitions").number(),
            default_replication_factor: value("default.replication.factor").number(),
            auto_create_topics: value("auto.create.topics.enable").boolean(),
            delete_topic_enable: value("delete.topic.enable").boolean(),
            socket_request_max_bytes: value("socket.request.max.bytes").number(),
            socket_send_buffer_bytes: buffer("socket.send.buffer.bytes"),
            socket_receive_buffer_bytes: buffer("socket.receive.buffer.bytes"),
            socket_listen_backlog: value("socket.listen.backlog.size").number(),
            connections_max_idle: millis("connections.max.idle.ms"),
            max_connections: value("max.connections").number(),
            limits: ConnectionLimits::new(&settings),
            access: AccessConfig::new(&settings, notices)?,
            fetch_max_bytes: value("fetch.max.bytes").number(),
            max_incremental_fetch_session_cache_slots: value("max.incremental.fetch.session.cache.slots").number(),
            max_request_partition_size_limit: value("max.request.partition.size.limit").number(),
            producer_id_expiration: Duration::from_millis(value("producer.id.expiration.ms").number()),
            log_flush_offset_checkpoint_interval: Duration::from_millis(
                value("log.flush.offset.checkpoint.interval.ms").number(),
            ),
            groups: GroupConfig::from_settings(&settings)?,
            transactions,
            cleaning: CleaningConfig::from_settings(&settings)?,
            shards: settings.explicit("ringmill.shards").map(Value::number),
            cpus: tuning::cpus(&settings)?,
            http_listener: tuning::http_listener(&settings)?,
            append_path: tuning::append_path(&settings),
            send_path: tuning::send_path(&settings),
            spin: Duration::from_micros(value("ringmill.spin.us").number()),
            move_interval: value("ringmill.move.interval.ms")
                .number::<i64>()
                .try_into()
                .ok()
                .map(Duration::from_millis),
            records_requests: value("ringmill.recorder.enable").boolean(),
            memory_bytes: value("ringmill.memory.bytes").number(),
            settings,
        })
    }
}

fn log_dirs(settings: &Settings) -> Result<Vec<PathBuf>, ConfigError> {
    let key = if settings.get("log.dirs").is_some() { "log.dirs" } else { "log.dir" };
    let mut dirs: Vec<PathBuf> = Vec::new();
    for dir in settings.value(key).list() {
        if dir.starts_with(['~', '$']) {
            return Err(settings.error(key, "`~` and `$` are not expanded in a path", "write the full path"));
        }
        if dir.contains(" /") {
            return Err(settings.error(key, "two paths would be read as one", "separate the paths with a comma"));
        }
        dirs.push(dir.into());
    }
    // Paths compare by component, so this also catches `/data` beside `/data/`.
    let mut seen = std::collections::BTreeSet::new();
    dirs.retain(|dir| seen.insert(dir.clone()));
    if dirs.is_empty() {
        return Err(settings.error(key, "no directory is named", "name one, like /var/lib/ringmill"));
    }
    Ok(dirs)
}
