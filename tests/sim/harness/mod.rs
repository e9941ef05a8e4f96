//! What scenarios are written in. A story is one async function on the clients' machine, which also works the faults.

mod broker;
mod load;
mod messages;
mod scenario;
mod seeds;

use std::time::Duration;

pub use self::broker::{Broker, Client, Death};
pub use self::load::Load;
pub use self::messages::{batch, batch_of, idempotent_batch, outcomes, refusal, values, waiting_fetch};
pub use self::scenario::{Scenario, Task};
pub use self::seeds::{each_seed, scenario};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub const fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}
