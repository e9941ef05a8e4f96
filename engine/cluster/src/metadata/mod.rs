//! What the cluster knows: the records of the metadata log, and the image that they add up to.

mod broker;
mod delta;
mod image;
mod partition;
mod record;
mod states;
mod topic;
mod turnover;

#[cfg(test)]
mod tests;

pub use broker::{Broker, BrokerDefaults, BrokerEpoch, BrokerState, DynamicConfigs, Endpoint, Registration, Voter};
pub(crate) use delta::DeltaBuilder;
pub use delta::{Delta, RemovedTopic};
pub use image::{ApplyError, Image};
pub use partition::{Partition, PartitionEpoch, Reassignment, Slot};
pub use record::Record;
pub use states::{PartitionState, ReplicaState};
pub use topic::{DeletedReplicas, Topic};
pub use turnover::{Tally, Turnover};
