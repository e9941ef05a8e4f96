//! `ringmill trace`: what a node's recorder has kept.

mod export;
mod slow;

use std::time::Duration;

use ringmill_observe::HORIZON;

use super::Failure;
use super::remote::parse_timeout;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the slowest recent requests, and where each spent its time.
    Slow(slow::Arguments),
    /// Write the kept requests and events to a file that Perfetto opens.
    Export(export::Arguments),
}

pub(super) fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Slow(arguments) => slow::run(&arguments),
        Command::Export(arguments) => export::run(&arguments),
    }
}

#[derive(clap::Args)]
struct Window {
    /// How far back to look: seconds, or such as 90s or 5m. The default is all that is kept, which is 15m.
    #[arg(long, value_name = "TIME", value_parser = parse_timeout)]
    since: Option<Duration>,
}

impl Window {
    fn query(&self) -> Vec<(&'static str, String)> {
        Vec::from_iter(self.since.map(|since| ("seconds", since.min(HORIZON).as_secs_f64().ceil().to_string())))
    }
}
