//! The command line. It exits with 0, with 1 for a failure, and with 2 for wrong usage.

mod logging;
mod serve;

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use ringmill_security::text::plain;

/// Turns Kafka topics into Delta tables, exactly once, by Druid's supervisor specs.
#[derive(Parser)]
#[command(name = "ringmill-indexer", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run supervisors and answer queries until SIGTERM or SIGINT.
    Serve(serve::Arguments),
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
    let Command::Serve(arguments) = Arguments::parse().command;
    match serve::run(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure { message, help }) => {
            // With nowhere to write it, the exit status still tells.
            let _ = writeln!(std::io::stderr(), "error: {}\n  help: {help}", plain(&message));
            ExitCode::FAILURE
        }
    }
}
