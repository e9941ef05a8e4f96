//! The `kafka` input format: fields from a record's key, headers, timestamp and topic.

use std::ops::Range;

use ringmill_wire::batch::Record;

use super::value::{Kind, Value};
use super::{Events, Outcome, Readers};
use crate::spec::{HeaderEncoding, KafkaFields, MAX_COLUMNS};

/// The fields that each event of one record starts with. Of two with the same name, the later wins.
#[derive(Default)]
pub(super) struct Envelope {
    names: String,
    values: Vec<u8>,
    fields: Vec<(Range<usize>, Kind, Range<usize>)>,
    key: Vec<u8>,
    decoded: String,
}

impl Envelope {
    pub(super) fn fields(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        self.fields.iter().map(|(name, kind, value)| {
            (&self.names[name.clone()], Value { kind: *kind, bytes: &self.values[value.clone()] })
        })
    }

    /// Replaces the fields with this record's, or says why it cannot be read.
    pub(super) fn read(
        &mut self,
        format: &KafkaFields,
        topic: &str,
        record: &Record<'_>,
        readers: &mut Readers,
    ) -> Result<(), String> {
        self.names.clear();
        self.values.clear();
        self.fields.clear();
        if let (Some(key_format), Some(key)) = (&format.key_format, record.key) {
            let mut bytes = std::mem::take(&mut self.key);
            let mut first = FirstField { bytes: &mut bytes, kind: None, outcome: None };
            readers.read(key, key_format, &mut first);
            if let Some(Err(cause)) = first.outcome {
                return Err(format!("in the record's key, {cause}"));
            }
            if let Some(kind) = first.kind {
                self.push(&[&format.key_column], Value { kind, bytes: &bytes });
            }
            self.key = bytes;
        }
        self.push(&[&format.topic_column], Value::text(topic));
        let mut digits = itoa::Buffer::new();
        // Kafka's -1 means that the record has no timestamp.
        let timestamp = match record.timestamp {
            -1 => Value::NULL,
            ms => Value { kind: Kind::Number, bytes: digits.format(ms).as_bytes() },
        };
        self.push(&[&format.timestamp_column], timestamp);
        format
            .header_encoding
            .as_ref()
            .map_or(Ok(()), |encoding| self.read_headers(record, &format.header_prefix, encoding))
    }

    fn read_headers(&mut self, record: &Record<'_>, prefix: &str, encoding: &HeaderEncoding) -> Result<(), String> {
        let mut decoded = std::mem::take(&mut self.decoded);
        for (count, header) in record.headers.clone().enumerate() {
            if count == MAX_COLUMNS {
                return Err(format!("the record has more than {MAX_COLUMNS} headers"));
            }
            let value = match (header.value, encoding) {
                (None, _) => Value::NULL,
                (Some(bytes), HeaderEncoding::Utf8) => Value::checked(Kind::Text, bytes),
                (Some(bytes), HeaderEncoding::Latin1) => {
                    decoded.clear();
                    decoded.extend(bytes.iter().copied().map(char::from));
                    Value::text(&decoded)
                }
            };
            self.push(&[prefix, &String::from_utf8_lossy(header.key)], value);
        }
        self.decoded = decoded;
        Ok(())
    }

    fn push(&mut self, name: &[&str], value: Value<'_>) {
        let (name_start, value_start) = (self.names.len(), self.values.len());
        self.names.extend(name.iter().copied());
        self.values.extend_from_slice(value.bytes);
        self.fields.push((name_start..self.names.len(), value.kind, value_start..self.values.len()));
    }
}

/// Keeps the first field of a key's first event.
struct FirstField<'a> {
    bytes: &'a mut Vec<u8>,
    kind: Option<Kind>,
    outcome: Option<Result<(), String>>,
}

impl Events for FirstField<'_> {
    type Target = ();

    fn begin(&mut self) {}

    fn name(&mut self, _: &str) {}

    fn set(&mut self, (): (), value: Value<'_>) {
        if self.kind.is_none() && self.outcome.is_none() {
            self.kind = Some(value.kind);
            value.bytes.clone_into(self.bytes);
        }
    }

    fn end(&mut self, _: Option<String>) {
        self.outcome.get_or_insert(Ok(()));
    }

    fn reject(&mut self, outcome: Outcome) {
        if let Outcome::Unparseable(cause) = outcome {
            self.outcome.get_or_insert(Err(cause));
        }
    }
}
