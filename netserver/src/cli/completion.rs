//! `ringmill completion`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::Failure;
use super::terminal::say;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The shell that is to read the script.
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    // The generator panics when a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut super::Arguments::command(), "ringmill", &mut script);
    say(String::from_utf8_lossy(&script).trim_end())
}
