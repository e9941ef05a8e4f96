//! Clusters of real processes.

mod load;
mod offsets;

mod administration;
mod clients;
mod crashes;
mod elections;
mod identities;
mod local;
mod placement;
mod quorum;

const MIN_ISR_2: &[(&str, &str)] = &[("min.insync.replicas", "2")];
