//! `ringmill topic consume`.

mod printer;
mod reader;
mod records;

use std::collections::BTreeMap;

use ringmill_wire::Offset;

use self::printer::{Printer, Style};
use self::reader::{Cursor, Reader};
use super::parse_separator;
use crate::cli::Failure;
use crate::cli::remote::{Isolation, Target};
use crate::cli::terminal::plain;

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// The topic's name.
    topic: String,
    /// Reads only these partitions, separated by commas.
    #[arg(short, long = "partition", value_name = "PARTITION", value_delimiter = ',')]
    partitions: Vec<i32>,
    /// Where to start in each partition: beginning, end, an offset, or -N for N offsets before the end.
    #[arg(long, value_name = "WHERE", default_value = "beginning", allow_negative_numbers = true)]
    #[arg(value_parser = Start::parse)]
    from: Start,
    /// Exits after this many records.
    #[arg(short = 'n', long, value_name = "COUNT")]
    max_records: Option<u64>,
    /// Exits at the end that each partition has now, rather than wait for more.
    #[arg(short, long)]
    exit_at_end: bool,
    /// Leaves out aborted transactions, and stops short of open ones.
    #[arg(long)]
    read_committed: bool,
    /// Prints the key and this before each value. \t is a tab.
    #[arg(short, long, value_name = "TEXT", value_parser = parse_separator, conflicts_with = "json")]
    key_separator: Option<String>,
    /// Prints this for a null key or value, in place of nothing.
    #[arg(long, value_name = "TEXT", conflicts_with = "json")]
    null_marker: Option<String>,
    /// Prints a JSON object on each line, with all of the record.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy)]
enum Start {
    Beginning,
    At(Offset),
    BeforeEnd(i64),
}

impl Start {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim().to_ascii_lowercase();
        match (text.as_str(), text.parse::<i64>()) {
            ("beginning" | "earliest", _) => Ok(Self::Beginning),
            ("end" | "latest", _) => Ok(Self::BeforeEnd(0)),
            (_, Ok(number)) if text.starts_with('-') => Ok(Self::BeforeEnd(number.saturating_neg())),
            (_, Ok(number)) => Ok(Self::At(Offset(number))),
            _ => Err("expected beginning, end, an offset, or -N"),
        }
    }
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut remote = arguments.target.connect()?;
    let topic = remote.topic(&arguments.topic)?;
    let isolation = if arguments.read_committed { Isolation::Committed } else { Isolation::Uncommitted };
    let mut cursors = BTreeMap::new();
    for ((_, index), (start, end)) in remote.bounds(&topic.places(&arguments.partitions)?, isolation)? {
        let position = match arguments.from {
            Start::Beginning => start,
            Start::BeforeEnd(count) => Offset(end.0.saturating_sub(count)).max(start),
            Start::At(offset) if (start..=end).contains(&offset) => offset,
            Start::At(offset) => {
                let message = format_args!("partition {index} of {} has no offset {offset}", plain(&topic.name));
                return Err(Failure::new(
                    message,
                    format_args!("choose from {start} to {end}, or another --partition"),
                ));
            }
        };
        cursors.insert(index, Cursor::new(position, arguments.exit_at_end.then_some(end)));
    }
    let style = match arguments.json {
        true => Style::Json { topic: topic.name.clone() },
        false => Style::Raw { separator: arguments.key_separator, null: arguments.null_marker.unwrap_or_default() },
    };
    let mut printer = Printer::new(style, arguments.max_records);
    let takes_new_partitions = arguments.partitions.is_empty() && !arguments.exit_at_end;
    let mut reader = Reader::new(remote, topic, cursors, isolation, takes_new_partitions);
    while printer.wants_more() && reader.has_more() {
        let read = reader.read(&mut printer);
        printer.flush()?;
        read?;
    }
    Ok(())
}
