//! The command line's verbs.

mod config;
mod doctor;
mod group;
mod log;
mod migrate;
mod moves;
mod recover;
pub mod run;
mod start;
mod status;
mod topic;
