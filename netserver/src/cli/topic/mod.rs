//! `ringmill topic`.

mod alter;
mod consume;
mod create;
mod delete;
mod describe;
mod list;
mod produce;

use ringmill_wire::topic::is_internal;

use super::Failure;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Create a topic.
    Create(create::Arguments),
    /// List the topics.
    List(list::Arguments),
    /// Show a topic's partitions, their replicas and offsets, and its configs.
    Describe(describe::Arguments),
    /// Add partitions to a topic, or change its configs.
    Alter(alter::Arguments),
    /// Delete topics, with all their records.
    Delete(delete::Arguments),
    /// Write each line of standard input as a record.
    Produce(produce::Arguments),
    /// Print a topic's records, one to a line. It joins no group.
    Consume(consume::Arguments),
}

pub(super) fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Create(arguments) => create::run(arguments),
        Command::List(arguments) => list::run(arguments),
        Command::Describe(arguments) => describe::run(arguments),
        Command::Alter(arguments) => alter::run(arguments),
        Command::Delete(arguments) => delete::run(arguments),
        Command::Produce(arguments) => produce::run(arguments),
        Command::Consume(arguments) => consume::run(arguments),
    }
}

/// Groups and transactions depend on the shape and the records of the internal topics.
fn check_ordinary(name: &str) -> Result<(), Failure> {
    if is_internal(name) {
        let message = format_args!("topic {name} is the cluster's own, so nothing was changed");
        return Err(Failure::new(message, "leave it to the cluster: only its configs and its replicas may change"));
    }
    Ok(())
}

/// A tab is hard to type in a shell, so `\t` stands for one.
fn parse_separator(text: &str) -> Result<String, &'static str> {
    match text {
        "\\t" => Ok("\t".to_owned()),
        _ if text.is_empty() || text.contains('\n') => Err("expected some text with no line break"),
        _ => Ok(text.to_owned()),
    }
}
