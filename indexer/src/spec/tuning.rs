//! `tuningConfig`.

use std::time::Duration;

use serde_json::{Map, Value};

use super::{
    Tuning,
    json::{Field, Object, SpecError},
};

const DEFAULT_BYTES_IN_MEMORY: i64 = 64 << 20;
const MAX_BYTES_IN_MEMORY: i64 = 1 << 30;
const MAX_SAVED_PARSE_EXCEPTIONS: i64 = 1000;

/// No task lives longer.
const LONGEST_HANDOFF: Duration = Duration::from_secs(365 * 24 * 3600);

const IGNORED: [&str; 25] = [
    "appendableIndexSpec",
    "basePersistDirectory",
    "buildV9Directly",
    "chatAsync",
    "chatRetries",
    "chatThreads",
    "handoffConditionTimeout",
    "httpTimeout",
    "indexSpec",
    "indexSpecForIntermediatePersists",
    "intermediatePersistPeriod",
    "maxColumnsToMerge",
    "maxPendingPersists",
    "numPersistThreads",
    "offsetFetchPeriod",
    "partitionsSpec",
    "recordBufferFullWait",
    "recordBufferOfferTimeout",
    "releaseLocksOnHandoff",
    "repartitionTransitionDuration",
    "segmentWriteOutMediumFactory",
    "shutdownTimeout",
    "skipBytesInMemoryOverheadCheck",
    "skipSequenceNumberAvailabilityCheck",
    "workerThreads",
];

/// A null gives the defaults.
pub(super) fn read(field: &Field<'_>, warnings: &mut Vec<String>) -> Result<Tuning, SpecError> {
    let empty = Value::Object(Map::new());
    let mut object = if field.value.is_null() { Field::root(&empty).object()? } else { field.object()? };
    object.read("type", |field| field.choice(&[("kafka", ())]))?;
    let handoff = object.duration("intermediateHandoffPeriod", ["PT0.01S", "P2147483647D"])?;
    let mut tuning = Tuning {
        max_rows_in_memory: object.integer("maxRowsInMemory", 1..=i32::MAX.into(), 150_000)? as usize,
        max_bytes_in_memory: read_bytes_in_memory(&mut object, warnings)? as usize,
        max_rows_per_segment: object.integer("maxRowsPerSegment", 1..=i64::MAX, 5_000_000)? as u64,
        max_total_rows: object.integer("maxTotalRows", 1..=i64::MAX, 20_000_000)? as u64,
        intermediate_handoff_period: handoff.unwrap_or(Duration::from_secs(60)).min(LONGEST_HANDOFF),
        reset_offset_automatically: object.boolean("resetOffsetAutomatically", false)?,
        max_parse_exceptions: object.integer("maxParseExceptions", 0..=i64::MAX, i64::MAX)? as u64,
        max_saved_parse_exceptions: object.integer("maxSavedParseExceptions", 0..=MAX_SAVED_PARSE_EXCEPTIONS, 10)?
            as usize,
        log_parse_exceptions: object.boolean("logParseExceptions", false)?,
    };
    if object.boolean("reportParseExceptions", false)? {
        tuning.max_parse_exceptions = 0;
    }
    if handoff.is_some_and(|period| period > LONGEST_HANDOFF) {
        let effect = "the table gets rows only at taskDuration or a row limit; remove it to publish every minute";
        warnings.push(format!("{}: {effect}", object.path_of("intermediateHandoffPeriod")));
    }
    object.ignore(&IGNORED, warnings);
    object.finish()?;
    Ok(tuning)
}

/// In Druid, 0 asks for the default and -1 for no limit.
fn read_bytes_in_memory(object: &mut Object<'_>, warnings: &mut Vec<String>) -> Result<i64, SpecError> {
    Ok(match object.integer("maxBytesInMemory", -1..=i64::MAX, 0)? {
        0 => DEFAULT_BYTES_IN_MEMORY,
        bytes @ 1..=MAX_BYTES_IN_MEMORY => bytes,
        _ => {
            warnings.push(format!("{}: is lowered to 1 GiB, the most allowed", object.path_of("maxBytesInMemory")));
            MAX_BYTES_IN_MEMORY
        }
    })
}
