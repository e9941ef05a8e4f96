//! Whole nodes and their clients in the seeded simulation, in virtual time and under faults.
//!
//! Each scenario runs a few seeds. `RINGMILL_SIM_SEEDS=7` runs one, with the nodes' logs, and
//! `RINGMILL_SIM_SEEDS=0..1000` sweeps a range. A failure prints the command that replays it.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails, in the harness too")]

mod harness;

mod allocations;
mod api;
mod back_pressure;
mod campaign;
mod cold_reads;
mod connections;
mod coordinators;
mod crash_points;
mod crashes;
mod disks;
mod flushing;
mod lifecycle;
mod moves;
mod observing;
mod ordering;
mod quorum;
mod reassignment;
mod replay;
mod replication;
mod scale;
mod transactions;
