//! The command line. It exits with 0, with 1 for a failure, and with 2 for wrong usage.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "the command line stands outside the node")]

mod acl;
mod completion;
mod config;
mod doctor;
mod figures;
mod group;
mod local_cluster;
mod log;
mod migrate;
mod moves;
mod properties_file;
mod quota;
mod rate;
mod recover;
mod remote;
mod start;
mod status;
mod terminal;
mod top;
mod topic;
mod trace;
mod user;
mod web;

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A drop-in replacement for the Apache Kafka broker, thread-per-core on io_uring.
#[derive(Parser)]
#[command(name = "ringmill", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a broker until SIGTERM or SIGINT.
    Start(start::Arguments),
    /// Create, change, read and write topics.
    #[command(subcommand)]
    Topic(topic::Command),
    /// Look at consumer groups, move their offsets, and delete them.
    #[command(subcommand)]
    Group(group::Command),
    /// Read and change the configuration of brokers, topics and groups, or check a file.
    #[command(subcommand)]
    Config(config::Command),
    /// List, add and remove the rules of who may do what.
    #[command(subcommand)]
    Acl(acl::Command),
    /// List, set and delete the users that log in by SCRAM.
    #[command(subcommand)]
    User(user::Command),
    /// List, set and remove limits on the rates of clients.
    #[command(subcommand)]
    Quota(quota::Command),
    /// Look at a cluster, even it out, retire a node, or rebuild a lost quorum.
    #[command(subcommand)]
    Cluster(ClusterCommand),
    /// Move replicas between brokers.
    #[command(subcommand)]
    Partition(moves::PartitionCommand),
    /// Find out why a node's slowest requests were slow.
    #[command(subcommand)]
    Trace(trace::Command),
    /// Watch a node's shards, requests and topics, and the groups' lag.
    Top(top::Arguments),
    /// Read and check a log's files, with no broker.
    #[command(subcommand)]
    Log(log::Command),
    /// Adopt the data directory of a stopped single-node Kafka 4.
    Migrate(migrate::Arguments),
    /// Check how well this machine is set up for a broker. It changes nothing.
    Doctor(doctor::Arguments),
    /// Print a shell's completion script.
    Completion(completion::Arguments),
}

#[derive(Subcommand)]
enum ClusterCommand {
    /// Show the brokers, the controller, the quorum and every unhealthy partition.
    Status(status::Arguments),
    /// Even out replicas and leaders over the brokers, with the fewest moves.
    Rebalance(moves::RebalanceArguments),
    /// Move every replica off a node, which may be dead.
    Drain(moves::DrainArguments),
    /// Rebuild a lost quorum from a stopped survivor's metadata.
    Recover(recover::Arguments),
    /// Run a cluster on this machine, a process for each node, until SIGTERM or SIGINT.
    Local(local_cluster::Arguments),
}

/// What went wrong, and what to do about it.
struct Failure {
    message: String,
    help: String,
}

impl Failure {
    fn new(message: impl Display, help: impl Display) -> Self {
        Self { message: message.to_string(), help: help.to_string() }
    }
}

/// Ends the process as clap does, for flags that make no sense together.
fn wrong_usage(message: impl Display) -> ! {
    clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{message}\n")).exit()
}

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Start(arguments) => start::run(arguments),
        Command::Topic(command) => topic::run(command),
        Command::Group(command) => group::run(command),
        Command::Config(command) => config::run(command),
        Command::Acl(command) => acl::run(command),
        Command::User(command) => user::run(command),
        Command::Quota(command) => quota::run(command),
        Command::Cluster(ClusterCommand::Status(arguments)) => status::run(arguments),
        Command::Cluster(ClusterCommand::Rebalance(arguments)) => moves::rebalance(arguments),
        Command::Cluster(ClusterCommand::Drain(arguments)) => moves::drain(arguments),
        Command::Cluster(ClusterCommand::Recover(arguments)) => recover::run(arguments),
        Command::Cluster(ClusterCommand::Local(arguments)) => local_cluster::run(arguments),
        Command::Partition(command) => moves::partition(command),
        Command::Trace(command) => trace::run(command),
        Command::Top(arguments) => top::run(arguments),
        Command::Log(command) => log::run(command),
        Command::Migrate(arguments) => migrate::run(arguments),
        Command::Doctor(arguments) => doctor::run(arguments),
        Command::Completion(arguments) => completion::run(arguments),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure { message, help }) => {
            // With nowhere to write it, the exit status still tells.
            let _ = writeln!(std::io::stderr(), "error: {message}\n  help: {help}");
            ExitCode::FAILURE
        }
    }
}
