//! What scenarios are written in. A story is one async function on the clients' machine, which also works the faults.

mod broker;
mod cluster;
mod cluster_client;
mod load;
mod messages;
mod moving;
mod observations;
mod offsets;
mod reading;
mod scenario;
mod seeds;
mod transactions;

use std::time::Duration;

pub use self::broker::{Broker, Client, DATA_DIR, Death, SECOND_DIR, TWO_DIRS};
pub use self::cluster::{Cluster, NodePlan, Roles};
pub use self::cluster_client::{ClusterClient, TOPIC_RESOURCE, Target, checked, is_retriable, set_configs};
pub use self::load::Load;
pub use self::messages::{batch, batch_of, idempotent_batch, outcomes, refusal, values, waiting_fetch};
pub use self::moving::{elect_preferred, reassign, relocate};
pub use self::observations::Observer;
pub use self::offsets::{Committer, OffsetQuestion, Position};
pub use self::reading::Reading;
pub use self::scenario::{Scenario, Task};
pub use self::seeds::{chosen_seeds, each_seed, logged, replay_command, scenario, with_logs};
pub use self::transactions::Transactional;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub const fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}
