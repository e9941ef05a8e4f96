//! What the cluster knows: the records of the metadata log, and the image that they add up to.

mod broker;
mod delta;
mod image;
mod record;
mod topic;

#[cfg(test)]
mod tests;

pub use broker::{Broker, BrokerEpoch, Endpoint, Registration};
pub(crate) use delta::DeltaBuilder;
pub use delta::{Delta, RemovedTopic};
pub use image::{ApplyError, Image};
pub use record::{PartitionChange, Record};
pub use topic::{Partition, PartitionEpoch, Slot, Topic};
