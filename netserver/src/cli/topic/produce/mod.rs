//! `ringmill topic produce`.
//!
//! It works in rounds: it takes the lines that have come, up to a bound, and writes them all before it takes more.
//! So a typed line leaves at once, a file leaves in large batches, and a failure can say which lines are safe.

mod lines;
mod outbox;
mod partitioner;

use std::io::IsTerminal;

use jiff::Timestamp;
use ringmill_net::client::{Producer, requests};
use ringmill_wire::ProducerId;
use serde_json::json;

use self::lines::{Lines, Next};
use self::outbox::Outbox;
use self::partitioner::Partitioner;
use super::{check_ordinary, parse_separator};
use crate::cli::Failure;
use crate::cli::remote::{Fault, Output, Remote, Resource, Target, To, check, counted};
use crate::cli::terminal::{plain, remark};

const ROUND_BYTES: usize = 4 << 20;
/// Whatever the topic allows, a request must stay under a broker's usual limit of 100 MiB.
const LONGEST_LINE_BYTES: usize = 64 << 20;
const SIZE_KEY: &str = "max.message.bytes";
/// Its default.
const USUAL_SIZE_LIMIT: usize = 1_048_588;

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// The topic's name.
    topic: String,
    /// Writes to this partition alone.
    #[arg(short, long)]
    partition: Option<i32>,
    /// Takes what comes before the first of these in each line as the key. \t is a tab.
    #[arg(short, long, value_name = "TEXT", value_parser = parse_separator)]
    key_separator: Option<String>,
    /// Writes a null for a key or a value that is exactly this. A null value deletes its key from a compacted topic.
    #[arg(long, value_name = "TEXT")]
    null_marker: Option<String>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

/// A line's key and value.
type Fields<'a> = (Option<&'a [u8]>, Option<&'a [u8]>);

struct Writer<'a> {
    arguments: &'a Arguments,
    lines: Lines,
    partitioner: Partitioner,
    outbox: Outbox,
    limit_bytes: usize,
    /// How many lines have gone into the outbox.
    taken: usize,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    check_ordinary(&arguments.topic)?;
    let mut remote = arguments.target.connect()?;
    let topic = remote.topic(&arguments.topic)?;
    topic.places(arguments.partition.as_slice())?;
    let name = plain(&topic.name);
    let unprepared = |fault: Fault| fault.during(format_args!("write to topic {name}"));
    let limit_bytes = size_limit(&mut remote, &topic.name).map_err(unprepared)?;
    let producer = new_producer(&mut remote).map_err(unprepared)?;
    if std::io::stdin().is_terminal() {
        remark("each line is a record; Ctrl-D ends");
    }
    let mut writer = Writer {
        arguments: &arguments,
        lines: Lines::of(std::io::stdin(), limit_bytes),
        // Each run has another producer id, so that short runs do not all fill one partition.
        partitioner: Partitioner::new(topic.partitions.len(), producer.id.0.unsigned_abs() as usize),
        outbox: Outbox::new(topic, producer, limit_bytes),
        limit_bytes,
        taken: 0,
    };
    loop {
        let (safe, has_more) = (writer.taken, writer.fill());
        writer.outbox.send(&mut remote).map_err(|(index, fault)| {
            let Failure { message, help } = fault.during(format_args!("write to partition {index} of {name}"));
            let doubt = format!("the next {} in doubt", counted(writer.taken - safe, "line"));
            Failure::new(format_args!("{message}; {} written, and {doubt}", counted(safe, "line")), help)
        })?;
        if !has_more? {
            break;
        }
    }
    let json = json!({ "topic": arguments.topic, "records": writer.taken });
    arguments.output.show(&json, format_args!("wrote {} to topic {name}", counted(writer.taken, "record")))
}

fn size_limit(remote: &mut Remote, topic: &str) -> Result<usize, Fault> {
    let settings = match remote.configs(&Resource::Topic(topic.to_owned()), &[SIZE_KEY]) {
        // A producer's rights do not include reading configs.
        Err(Fault::Denied(_)) => return Ok(USUAL_SIZE_LIMIT),
        settings => settings?,
    };
    let limit = settings.get(SIZE_KEY).and_then(|setting| setting.value.as_ref()?.trim().parse::<usize>().ok());
    Ok(limit.ok_or_else(|| Fault::Garbled(format!("the topic has no {SIZE_KEY}")))?.min(LONGEST_LINE_BYTES))
}

fn new_producer(remote: &mut Remote) -> Result<Producer, Fault> {
    remote.ask(To::Any, &requests::init_producer_id(), |response| {
        check(response.error_code, None)?;
        Ok(Producer { id: ProducerId(response.producer_id.0), epoch: response.producer_epoch })
    })
}

impl Writer<'_> {
    /// Takes one round's lines, and says whether there may be more. The lines before a bad one are still to be sent.
    fn fill(&mut self) -> Result<bool, Failure> {
        while self.outbox.held_bytes() < ROUND_BYTES {
            let line = match self.lines.next(self.outbox.held_bytes() == 0) {
                Next::Line(line) => line,
                Next::NotYet => break,
                Next::End => return Ok(false),
                Next::TooLong => return Err(self.too_long()),
                Next::Failed(error) => {
                    return Err(self.bad_line(&format!("cannot be read: {error}"), "check where the input comes from"));
                }
            };
            let Some((key, value)) = fields(line, self.arguments) else {
                return Err(self.bad_line("has no key separator", "give each line a key, or drop --key-separator"));
            };
            let choose = || self.partitioner.choose(self.outbox.topic(), key, line.len());
            let index = self.arguments.partition.unwrap_or_else(choose);
            if !self.outbox.push(index, Timestamp::now().as_millisecond(), key, value) {
                return Err(self.too_long());
            }
            self.taken += 1;
        }
        Ok(true)
    }

    fn too_long(&self) -> Failure {
        let cause = format!("makes a record of over {} bytes, which is the limit", self.limit_bytes);
        match self.limit_bytes {
            LONGEST_LINE_BYTES => self.bad_line(&cause, "split the line"),
            _ => self.bad_line(&cause, "split the line, or raise the topic's max.message.bytes"),
        }
    }

    fn bad_line(&self, cause: &str, help: &str) -> Failure {
        let (number, written) = (self.taken + 1, counted(self.taken, "line"));
        Failure::new(format_args!("line {number} {cause}; {written} written, and none from it on"), help)
    }
}

fn fields<'a>(line: &'a [u8], arguments: &Arguments) -> Option<Fields<'a>> {
    let null = arguments.null_marker.as_deref().map(str::as_bytes);
    let field = |bytes: &'a [u8]| (Some(bytes) != null).then_some(bytes);
    let Some(separator) = arguments.key_separator.as_deref().map(str::as_bytes) else {
        return Some((None, field(line)));
    };
    let at = line.windows(separator.len()).position(|window| window == separator)?;
    Some((field(&line[..at]), field(&line[at + separator.len()..])))
}
