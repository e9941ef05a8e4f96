//! What runs on a core, and the controller shard that tells it what to run.
//!
//! A [`Shard`] owns some of the node's partitions and knows who owns the rest. It takes appends and reads for any of
//! them: one of its own is a plain call, and another shard's is one message. It learns of partitions, epochs and
//! configs only from committed metadata, which the [`Supervisor`] on the controller's thread hands it.
//!
//! The decisions belong to `ringmill_cluster`; the code here moves bytes. It must never know of client connections.

mod agenda;
mod calls;
mod cleaning;
pub mod controller;
mod coordinator;
mod data_dirs;
mod durability;
mod fetch;
mod following;
mod hosted;
mod hosting;
mod keyring;
mod links;
mod lookup;
mod observer;
mod partition;
mod peers;
mod produce;
mod relocation;
mod repair;
mod replication;
mod reports;
mod routes;
mod shard;
mod supervisor;
mod throttle;
mod traffic;
mod upkeep;
mod usage;
mod volumes;
mod watcher;

pub use data_dirs::{
    DataDirError, DataDirs, KAFKA_FILES, METADATA_DIR, NewerFormat, check_formats, identify, identity,
};
pub use fetch::{Fetched, Reader, Reading, Wanted};
pub use keyring::{Keyring, NotANode, accounts, read_keys};
pub use links::{ShardLinks, SupervisorLinks, links};
pub use lookup::OffsetQuery;
pub use observer::{
    Changes, ClusterReport, DiskReport, GroupReport, GroupScope, GroupsReport, Moment, Observer, OffsetReport,
    ReplicaReport, ShardReport, TraceReport,
};
pub use peers::link_shard;
pub use produce::{Acks, Claim, Producing, Sender, Submission, Terms};
pub use routes::{Owned, Route};
pub use shard::{Shard, ShardOptions, Stopping};
pub use supervisor::{KafkaService, Supervisor, SupervisorError};
pub use traffic::Traffic;
pub use usage::{DirUsage, ReplicaUsage};
pub use watcher::{ReplicaRole, ReplicaView, Watcher};
