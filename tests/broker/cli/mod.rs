//! The command line's verbs.

mod acl;
mod command_config;
mod config;
mod doctor;
mod group;
mod log;
mod migrate;
mod moves;
mod quota;
mod recover;
pub mod run;
mod start;
mod status;
mod top;
pub mod topic;
mod trace;
mod user;
