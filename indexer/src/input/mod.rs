//! Turns records into rows, as Druid's input formats do.
//!
//! A reader finds a record's events and their fields, and the assembler makes a row of each. Neither allocates for an
//! ordinary row, and neither does I/O.

mod assembler;
mod delimited;
mod draft;
mod envelope;
mod json;
mod lines;
#[cfg(test)]
mod tests;
mod value;

use std::fmt;
use std::ops::RangeInclusive;

use ringmill_wire::batch::Entry;

use self::assembler::Assembler;
use self::delimited::DelimitedReader;
use self::draft::Draft;
use self::envelope::Envelope;
use self::json::{JsonReader, Spoils};
use self::value::Value;
use crate::rows::{Encoder, Unpublished};
use crate::spec::{DataSchema, IoConfig, Spec, TextFormat};
use crate::stream::MAX_RECORD_MIB;
use crate::time;

/// What became of one event, or of a record in which none could be found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is a row.
    Processed,
    /// It is a row, but a field could not be kept as it was.
    ProcessedWithError(String),
    /// It is not a row, because it could not be read.
    Unparseable(String),
    /// It is not a row, and that is no error.
    ThrownAway(Discard),
}

/// Why something was thrown away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discard {
    /// A tombstone, or a value with nothing in it.
    Empty,
    /// A line of CSV or TSV that repeats the columns' names.
    Header,
    /// An event at this time, before the rejection window.
    Late(i64),
    /// An event at this time, after the rejection window.
    Early(i64),
}

impl fmt::Display for Discard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Empty => f.write_str("the record has no events"),
            Self::Header => f.write_str("the line is a header"),
            Self::Late(ms) => write!(f, "the event's time, {}, is before the accepted window", time::iso(ms)),
            Self::Early(ms) => write!(f, "the event's time, {}, is after the accepted window", time::iso(ms)),
        }
    }
}

/// Receives what a reader finds. An event that is begun and not ended leaves nothing behind.
trait Events {
    /// Where a field's value goes. A reader cannot always hold a name and its value at once.
    type Target;

    fn begin(&mut self);
    fn name(&mut self, name: &str) -> Self::Target;
    fn set(&mut self, target: Self::Target, value: Value<'_>);
    /// The event is whole, perhaps with a flaw that does not rule it out.
    fn end(&mut self, flaw: Option<String>);
    /// Here is something that is no event.
    fn reject(&mut self, outcome: Outcome);
}

#[derive(Default)]
struct Readers {
    json: JsonReader,
    delimited: DelimitedReader,
}

impl Readers {
    fn read(&mut self, text: &[u8], format: &TextFormat, events: &mut impl Events) {
        let text = without_bom(text);
        match format {
            _ if text.trim_ascii_start().is_empty() => {}
            TextFormat::Json { newline_delimited: true, .. } => self.json.read(text, Spoils::Line, events),
            TextFormat::Json { keeps_leading_objects: true, .. } => self.json.read(text, Spoils::Rest, events),
            TextFormat::Json { .. } => self.json.read(text, Spoils::Record, events),
            TextFormat::Delimited(format) => self.delimited.read(text, format, events),
        }
    }
}

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// Reads one task's records.
pub struct Parser {
    schema: DataSchema,
    io: IoConfig,
    window: RangeInclusive<i64>,
    readers: Readers,
    envelope: Envelope,
    draft: Draft,
    encoder: Encoder,
}

impl Parser {
    /// The rejection window is reckoned from `started`, the task's start.
    pub fn new(spec: &Spec, started: i64) -> Self {
        Self {
            schema: spec.schema.clone(),
            io: spec.io.clone(),
            window: spec.io.accepted_times(started),
            readers: Readers::default(),
            envelope: Envelope::default(),
            draft: Draft::default(),
            encoder: Encoder::default(),
        }
    }

    /// Adds the record's events to `rows`, which must be of the same spec. It reports at least once for a record, and
    /// once for each event.
    pub fn parse(&mut self, topic: &str, entry: &Entry<'_>, rows: &mut Unpublished, mut report: impl FnMut(Outcome)) {
        let record = match entry {
            Entry::Whole(record) => record,
            Entry::Oversized { size, .. } => {
                let cause = format!("the record has {size} bytes, and the limit is {MAX_RECORD_MIB} MiB");
                return report(Outcome::Unparseable(cause));
            }
        };
        if let Some(format) = &self.io.input_format.kafka
            && let Err(cause) = self.envelope.read(format, topic, record, &mut self.readers)
        {
            return report(Outcome::Unparseable(cause));
        }
        let mut assembler = Assembler {
            spec: &self.schema,
            window: &self.window,
            envelope: &self.envelope,
            record: record.value.unwrap_or_default(),
            has_header: matches!(&self.io.input_format.value, TextFormat::Delimited(format) if format.columns_from_header),
            draft: &mut self.draft,
            encoder: &mut self.encoder,
            spent_bytes: 0,
            earlier_segments: rows.segments(),
            rows,
            report,
            has_reported: false,
        };
        match record.value {
            Some(value) => self.readers.read(value, &self.io.input_format.value, &mut assembler),
            None => assembler.add_tombstone(),
        }
        if !assembler.has_reported {
            assembler.reject(Outcome::ThrownAway(Discard::Empty));
        }
        self.draft.shrink();
    }
}
