//! The JSON under `/api/`, which the console and the command line read. `docs/http-api.md` says what each field means.
//!
//! Counters are totals since the node started.

use serde::{Deserialize, Serialize};

/// The body of every refusal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub error: String,
}

/// `/api/node`
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Node {
    pub node_id: i32,
    pub version: String,
    pub ready: bool,
    pub now_unix_ms: f64,
    pub uptime_seconds: f64,
    pub latency_bounds_seconds: Vec<f64>,
    pub shards: Vec<Shard>,
    pub apis: Vec<ApiFigures>,
    pub disks: Vec<Disk>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Shard {
    pub id: usize,
    pub cpu: Option<usize>,
    /// It did not answer in time, and these are its last figures.
    pub stale: bool,
    pub elapsed_seconds: f64,
    pub busy_seconds: f64,
    pub stalls: u64,
    pub stall_seconds: f64,
    pub connections: u64,
    pub partitions: u64,
    pub leaders: u64,
    pub requests: u64,
    pub errors: u64,
    pub bytes_in: u64,
    pub records_in: u64,
    pub bytes_out: u64,
    pub local_bytes: u64,
    pub crossing_bytes: u64,
    pub cold_reads: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ApiFigures {
    pub api: String,
    pub requests: u64,
    pub errors: u64,
    /// Each bucket by itself. The last has no bound.
    pub latency_buckets: Vec<u64>,
    pub latency_seconds: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Disk {
    pub path: String,
    pub online: bool,
    pub total_bytes: Option<u64>,
    pub free_bytes: Option<u64>,
}

/// `/api/cluster`
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cluster {
    pub cluster_id: String,
    pub controller_id: Option<i32>,
    pub in_contact: bool,
    pub health: Health,
    pub problems: Vec<String>,
    pub brokers: Vec<Broker>,
    pub voters: Vec<i32>,
    pub topics: u64,
    pub partitions: u64,
    pub under_replicated: u64,
    pub under_min_isr: u64,
    pub offline: u64,
    pub elections: u64,
    pub isr_shrinks: u64,
    pub isr_expands: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Health {
    #[default]
    Healthy,
    Degraded,
    Unavailable,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Broker {
    pub id: i32,
    pub address: Option<String>,
    pub rack: Option<String>,
    pub state: BrokerState,
    pub shards: u64,
    pub replicas: u64,
    pub leaders: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BrokerState {
    #[default]
    Up,
    Down,
    Stopping,
}

/// `/api/topics`
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Topics {
    pub total: usize,
    pub topics: Vec<Topic>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Topic {
    pub name: String,
    pub internal: bool,
    pub partitions: u64,
    pub replication_factor: u64,
    pub under_replicated: u64,
    pub offline: u64,
    pub bytes_in: u64,
    pub records_in: u64,
    pub bytes_out: u64,
}

/// `/api/partitions`
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Partitions {
    pub total: usize,
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Partition {
    pub topic: String,
    pub partition: i32,
    pub leader: Option<i32>,
    pub leader_epoch: i32,
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
    pub state: PartitionState,
    pub shard: Option<usize>,
    pub start_offset: Option<i64>,
    pub end_offset: Option<i64>,
    pub high_watermark: Option<i64>,
    pub size_bytes: Option<u64>,
}

/// The worst that holds of a partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PartitionState {
    #[default]
    Healthy,
    UnderReplicated,
    UnderMinIsr,
    Offline,
}

/// `/api/groups`
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Groups {
    pub total: usize,
    /// Brokers that did not answer. Their groups are missing.
    pub unreachable: Vec<i32>,
    pub groups: Vec<Group>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Group {
    pub id: String,
    pub protocol: String,
    pub state: String,
    pub members: u64,
    pub coordinator: i32,
    pub partitions: u64,
    pub lag: Option<i64>,
}

/// `/api/group`
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct GroupDetail {
    pub group: Group,
    pub total: usize,
    pub offsets: Vec<GroupOffset>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct GroupOffset {
    pub topic: String,
    pub partition: i32,
    pub committed: i64,
    pub end: Option<i64>,
    pub lag: Option<i64>,
}

/// `/api/slow`
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Slow {
    pub now_unix_ms: f64,
    pub total: usize,
    pub stale_shards: Vec<usize>,
    pub requests: Vec<SlowRequest>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SlowRequest {
    pub shard: usize,
    pub api: String,
    pub version: i16,
    pub start_unix_ms: f64,
    pub latency_seconds: f64,
    pub wait_seconds: f64,
    pub dominant: String,
    pub stages: Vec<StageTime>,
    pub client: String,
    pub principal: String,
    pub peer: String,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub group: Option<String>,
    pub bytes: u64,
    pub error: Option<String>,
    pub follower: Option<i32>,
    pub owner_shard: Option<usize>,
    pub during: Vec<Event>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct StageTime {
    pub stage: String,
    pub seconds: f64,
}

/// `/api/events`
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Events {
    pub now_unix_ms: f64,
    pub total: usize,
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Event {
    pub kind: String,
    /// `None` for the controller's thread.
    pub shard: Option<usize>,
    pub start_unix_ms: f64,
    pub seconds: f64,
    pub detail: String,
}
