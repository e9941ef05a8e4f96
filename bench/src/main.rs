//! The command line. It exits with 0, with 1 for a failure, and with 2 for wrong usage.

use std::error::Error;
use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use ringmill_bench::load::{FreezeArguments, LoadError, RunArguments};
use ringmill_bench::{engine, report};

/// Measures any Kafka-protocol broker, or Ringmill's storage engine alone.
#[derive(Parser)]
#[command(name = "ringmill-bench", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Put load on a broker or cluster, at its peak or at a fixed rate.
    Run(Box<RunArguments>),
    /// Overlay runs in one self-contained HTML page.
    Report(report::ReportArguments),
    /// Draw the percentile chart of runs as an SVG file.
    Plot(report::PlotArguments),
    /// Measure appends and reads on each shard, with no network.
    Engine(engine::Arguments),
    /// Freeze a broker for 1 s of a 10 s run, and check that p99 comes out near 0.9 s.
    FreezeCheck(FreezeArguments),
}

fn run(command: Command) -> Result<(), Box<dyn Error>> {
    match command {
        Command::Run(arguments) => Ok(arguments.run()?),
        Command::Report(arguments) => arguments.run(),
        Command::Plot(arguments) => arguments.run(),
        Command::Engine(arguments) => arguments.run(),
        Command::FreezeCheck(arguments) => Ok(arguments.run()?),
    }
}

fn main() -> ExitCode {
    let Err(error) = run(Arguments::parse().command) else { return ExitCode::SUCCESS };
    // With nowhere to write it, the exit status still tells.
    let _ = writeln!(std::io::stderr(), "error: {error}");
    if matches!(error.downcast_ref(), Some(LoadError::Usage(_))) { ExitCode::from(2) } else { ExitCode::FAILURE }
}
