//! `ringmill group`.

mod delete;
mod describe;
mod description;
mod list;
mod reset;

use super::Failure;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the groups.
    List(list::Arguments),
    /// Show a group's members, its committed offsets and its lag.
    Describe(describe::Arguments),
    /// Move the committed offsets of a group that has no members.
    Reset(reset::Arguments),
    /// Delete groups that have no members, with their committed offsets.
    Delete(delete::Arguments),
}

pub(super) fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::List(arguments) => list::run(arguments),
        Command::Describe(arguments) => describe::run(arguments),
        Command::Reset(arguments) => reset::run(arguments),
        Command::Delete(arguments) => delete::run(arguments),
    }
}
