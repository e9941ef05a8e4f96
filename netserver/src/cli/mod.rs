//! The command line. It exits with 0, with 1 for a failure, and with 2 for wrong usage.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "the command line stands outside the node")]

mod config_check;
mod local_cluster;
mod properties_file;
mod start;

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
    /// Work with a broker's configuration.
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Work with a cluster.
    #[command(subcommand)]
    Cluster(ClusterCommand),
}

#[derive(Subcommand)]
enum ClusterCommand {
    /// Run a cluster on this machine, a process for each node, until SIGTERM or SIGINT.
    Local(local_cluster::Arguments),
}

#[derive(Subcommand)]
enum ConfigCommand {
    /// Mark each key of a file as applied, ignored or refused. Exits with 1 if a broker would not start with it.
    Check(config_check::Arguments),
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

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Start(arguments) => start::run(arguments),
        Command::Config(ConfigCommand::Check(arguments)) => config_check::run(arguments),
        Command::Cluster(ClusterCommand::Local(arguments)) => local_cluster::run(arguments),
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
