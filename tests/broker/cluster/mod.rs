//! Clusters of real processes.

mod load;
pub mod offsets;

mod administration;
mod clients;
mod crashes;
mod elections;
mod identities;
mod local;
mod placement;
mod quorum;
mod transactions;

const MIN_ISR_2: &[(&str, &str)] = &[("min.insync.replicas", "2")];
