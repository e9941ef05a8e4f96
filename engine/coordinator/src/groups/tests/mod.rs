//! Classic groups and offsets, as scenarios played against one partition's state machine.

mod admin;
mod offsets;
mod rebalance;
mod records;
mod replay;
mod scenario;
mod static_members;
mod versions;
