//! Moving replicas: `cluster rebalance`, `cluster drain` and `partition reassign`.
//!
//! Each arrives at a [`Plan`], by the planner or from a file, and `execution` carries that out. What is under way is
//! always read from the cluster, so a command may be interrupted and run again.

mod drain;
mod execution;
mod journal;
mod plan_file;
mod planner;
mod preview;
mod proposal;
mod reassign;
mod rebalance;
mod requests;
mod standing;
mod survey;
mod throttles;
mod watch;
mod words;

use std::collections::BTreeMap;

use ringmill_wire::BrokerId;

pub(super) use self::drain::{Arguments as DrainArguments, run as drain};
pub(super) use self::reassign::{PartitionCommand, run as partition};
pub(super) use self::rebalance::{Arguments as RebalanceArguments, run as rebalance};

/// A topic's name and a partition's index.
type Key = (String, i32);

type Plan = BTreeMap<Key, Placement>;

/// Where a partition should be.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Placement {
    /// The preferred leader first.
    replicas: Vec<BrokerId>,
    /// Of those replicas whose directory matters.
    log_dirs: BTreeMap<BrokerId, String>,
}

impl Placement {
    fn on(replicas: Vec<BrokerId>) -> Self {
        Self { replicas, log_dirs: BTreeMap::new() }
    }
}
