//! Makes a row of each event: finds its time, discovers its columns, converts its values and adds it.

use std::ops::RangeInclusive;

use super::draft::{Cell, Draft, MAX_STRAYS, Stray};
use super::envelope::Envelope;
use super::value::{Flaw, Value, show};
use super::{Discard, Events, Outcome};
use crate::rows::{Encoder, Number, ROW_OVERHEAD_BYTES, Role, Slot, TIMESTAMP_SLOT, Unpublished};
use crate::spec::{ColumnType, DataSchema};
use crate::time::{MAX_TIME, MIN_TIME};

/// No spill can come between the rows of one record, and each of them may repeat its key and headers.
const MAX_RECORD_ROWS_MIB: usize = 96;
/// Nor can a publish, and each segment is a file in it.
const MAX_RECORD_SEGMENTS: usize = 1024;

/// Lives for one record.
pub(super) struct Assembler<'a, R> {
    pub(super) spec: &'a DataSchema,
    pub(super) window: &'a RangeInclusive<i64>,
    pub(super) envelope: &'a Envelope,
    pub(super) record: &'a [u8],
    /// Whether the record's first line names its fields.
    pub(super) has_header: bool,
    pub(super) draft: &'a mut Draft,
    pub(super) encoder: &'a mut Encoder,
    /// What this record's rows have cost so far, whether or not they were rolled up.
    pub(super) spent_bytes: usize,
    /// The segments that had rows before this record.
    pub(super) earlier_segments: usize,
    pub(super) rows: &'a mut Unpublished,
    pub(super) report: R,
    pub(super) has_reported: bool,
}

pub(super) enum Target {
    Slot(Slot),
    Stray { name: Cell, variant_of: Option<Slot> },
    Nowhere,
}

/// What went wrong in a row that is kept. Only the first cause is put into words.
struct Flaws {
    first: Option<String>,
    others: usize,
}

impl Flaws {
    fn add(&mut self, describe: impl FnOnce() -> String) {
        match self.first {
            None => self.first = Some(describe()),
            Some(_) => self.others += 1,
        }
    }

    #[cold]
    fn add_value(&mut self, field: &str, value: Value<'_>, flaw: Flaw) -> Option<Number> {
        self.add(|| format!("field {}: the value {} {}", show(field.as_bytes()), show(value.bytes), flaw.cause));
        flaw.kept
    }

    fn outcome(self) -> Outcome {
        match (self.first, self.others) {
            (None, _) => Outcome::Processed,
            (Some(cause), 0) => Outcome::ProcessedWithError(cause),
            (Some(cause), others) => Outcome::ProcessedWithError(format!("{cause} (and {others} more in this row)")),
        }
    }
}

impl<R: FnMut(Outcome)> Events for Assembler<'_, R> {
    type Target = Target;

    fn begin(&mut self) {
        self.draft.begin(self.rows.schema().fields.len());
        if self.is_over_limit() {
            return;
        }
        for (name, value) in self.envelope.fields() {
            self.spent_bytes += name.len() + value.bytes.len();
            let target = self.name(name);
            self.set(target, value);
        }
    }

    #[inline]
    fn name(&mut self, name: &str) -> Target {
        let variant_of = match self.rows.schema().role(name) {
            Role::Field(slot) => return Target::Slot(slot),
            Role::Ignored => return Target::Nowhere,
            Role::Variant(slot) => Some(slot),
            Role::Undiscovered => None,
        };
        Target::Stray { name: self.draft.keep(self.record, Value::text(name)), variant_of }
    }

    #[inline]
    fn set(&mut self, target: Target, value: Value<'_>) {
        match target {
            Target::Slot(slot) => self.draft.slots[slot] = Some(self.draft.keep(self.record, value)),
            Target::Stray { name, variant_of } => {
                let value = self.draft.keep(self.record, value);
                if !value.is_null() {
                    self.draft.add_stray(Stray { name, value, variant_of });
                }
            }
            Target::Nowhere => {}
        }
    }

    fn end(&mut self, flaw: Option<String>) {
        let outcome = self.add_row(Flaws { first: flaw, others: 0 });
        self.reject(outcome);
    }

    fn reject(&mut self, outcome: Outcome) {
        self.has_reported = true;
        (self.report)(outcome);
    }
}

impl<R: FnMut(Outcome)> Assembler<'_, R> {
    /// A record without a value is a row only if its envelope gives it a time, as in Druid.
    pub(super) fn add_tombstone(&mut self) {
        self.begin();
        if self.draft.slots[TIMESTAMP_SLOT].is_some() {
            self.end(None);
        }
    }

    fn is_over_limit(&self) -> bool {
        self.spent_bytes > MAX_RECORD_ROWS_MIB << 20
    }

    fn add_row(&mut self, mut flaws: Flaws) -> Outcome {
        if self.is_over_limit() {
            return too_large();
        }
        if self.draft.has_dropped_strays {
            flaws.add(|| format!("the event has more than {MAX_STRAYS} unknown fields, and the rest are left out"));
        }
        for index in 0..self.draft.strays.len() {
            let stray = self.draft.strays[index];
            if let Some(slot) = stray.variant_of {
                self.place_variant(stray, slot, &mut flaws);
            }
        }
        let time = match self.time() {
            Ok(time) if time < *self.window.start() => return Outcome::ThrownAway(Discard::Late(time)),
            Ok(time) if time > *self.window.end() => return Outcome::ThrownAway(Discard::Early(time)),
            Ok(time) => time,
            Err(cause) => {
                return Outcome::Unparseable(flaws.first.map_or(cause.clone(), |flaw| format!("{cause}; {flaw}")));
            }
        };
        let segment_start = self.spec.segment_granularity.truncate(time).max(MIN_TIME);
        if self.rows.segments() - self.earlier_segments >= MAX_RECORD_SEGMENTS && !self.rows.has_segment(segment_start)
        {
            return Outcome::Unparseable(format!(
                "the events of one record fall into more than {MAX_RECORD_SEGMENTS} new segments; use a coarser \
                 segmentGranularity, or smaller records"
            ));
        }
        // Only now, so that garbage adds no columns.
        for index in 0..self.draft.strays.len() {
            let stray = self.draft.strays[index];
            if stray.variant_of.is_none() {
                self.discover(stray, &mut flaws);
            }
        }
        // As in Druid, truncation never moves a row out of its segment.
        self.encode(self.spec.query_granularity.truncate(time).max(segment_start), &mut flaws);
        self.spent_bytes += self.encoder.row().len() + ROW_OVERHEAD_BYTES;
        if self.is_over_limit() {
            return too_large();
        }
        self.rows.add(segment_start, self.encoder.row());
        flaws.outcome()
    }

    fn time(&self) -> Result<i64, String> {
        let spec = &self.spec.timestamp;
        let value = self.draft.slot(self.record, TIMESTAMP_SLOT);
        let column = || show(spec.column.as_bytes());
        let refuse = |cause: &str| format!("timestamp field {}: cannot read {}: {cause}", column(), show(value.bytes));
        match value.to_time(&spec.format).map_err(|cause| refuse(&cause))?.or(spec.missing_value) {
            Some(time @ MIN_TIME..=MAX_TIME) => Ok(time),
            Some(_) => Err(refuse("it is outside the years 1 to 9999")),
            None if self.has_header && self.draft.slots[TIMESTAMP_SLOT].is_none() => Err(format!(
                "timestamp field {} is missing in {}; if a title comes before the header line, set skipHeaderRows",
                column(),
                show(self.record)
            )),
            None => Err(format!("timestamp field {} is missing or empty in {}", column(), show(self.record))),
        }
    }

    fn place_variant(&mut self, stray: Stray, slot: Slot, flaws: &mut Flaws) {
        if self.draft.slots[slot].is_none() {
            self.draft.slots[slot] = Some(stray.value);
        } else if self.spec.discovers {
            flaws.add(|| {
                let name = show(self.draft.value(self.record, stray.name).bytes);
                let other = show(self.rows.schema().fields[slot].as_bytes());
                format!("field {name} is left out: only letter case or spaces tell it from {other}")
            });
        }
    }

    fn discover(&mut self, stray: Stray, flaws: &mut Flaws) {
        let name = String::from_utf8_lossy(self.draft.value(self.record, stray.name).bytes);
        let schema = self.rows.schema();
        // An earlier field of this event may have taken the name.
        let slot = match schema.role(&name) {
            Role::Field(slot) => slot,
            Role::Variant(slot) => return self.place_variant(stray, slot, flaws),
            Role::Ignored => return,
            Role::Undiscovered => {
                let value = self.draft.value(self.record, stray.value);
                let kind = if self.spec.discovers_types { value.natural_type() } else { ColumnType::String };
                match schema.discover(&name, kind) {
                    Ok(slot) => slot,
                    Err(cause) => return flaws.add(|| format!("field {} is left out: {cause}", show(name.as_bytes()))),
                }
            }
        };
        self.draft.slots.resize(schema.fields.len(), None);
        self.draft.slots[slot] = Some(stray.value);
    }

    fn encode(&mut self, time: i64, flaws: &mut Flaws) {
        let schema = &*self.rows.schema();
        self.encoder.begin(time);
        let number = |slot: Slot, kind, flaws: &mut Flaws| {
            let value = self.draft.slot(self.record, slot);
            value.to_number(kind).unwrap_or_else(|flaw| flaws.add_value(&schema.fields[slot], value, flaw))
        };
        for (column, &slot) in schema.dimensions.iter().zip(&schema.dimension_slots) {
            if column.kind == ColumnType::String {
                let value = self.draft.slot(self.record, slot);
                self.encoder.dimension(value.to_text().unwrap_or_else(|flaw| {
                    flaws.add_value(&schema.fields[slot], value, flaw);
                    None
                }));
            } else {
                let bytes = number(slot, column.kind, flaws).map(Number::to_bytes);
                self.encoder.dimension(bytes.as_ref().map(|bytes| bytes.as_slice()));
            }
        }
        self.encoder.end_key();
        for (metric, slot) in schema.metrics.iter().zip(&schema.metric_slots) {
            self.encoder.metric(slot.map_or(Some(Number::Long(1)), |slot| number(slot, metric.kind, flaws)));
        }
    }
}

#[cold]
fn too_large() -> Outcome {
    Outcome::Unparseable(format!("the rows of one record take more than {MAX_RECORD_ROWS_MIB} MiB"))
}
