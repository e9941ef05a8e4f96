//! Transactions, as scenarios played against one partition's coordinator.

mod endings;
mod epochs;
mod failover;
mod limits;
mod records;
mod scenario;
