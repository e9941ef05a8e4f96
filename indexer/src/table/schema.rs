//! A table's columns and properties, and which tables are ours to write.

use std::ops::RangeInclusive;
use std::sync::Arc;

use deltalake_core::arrow::datatypes::{DataType as ArrowType, Field, Schema, SchemaRef, TimeUnit};
use deltalake_core::kernel::{
    Action, DataType, Metadata, MetadataExt, Protocol, StructField, StructType, new_metadata,
};
use rustc_hash::FxHashMap;

use super::error::TableError;
use crate::spec::{Column, ColumnType, DATE_COLUMN, HOUR_COLUMN, TIME_COLUMN, own_column};
use crate::time::{MAX_TIME, MIN_TIME};

/// The times that a table can hold, in milliseconds: Delta's years, 1 to 9999.
pub const TIME_RANGE: RangeInclusive<i64> = MIN_TIME..=MAX_TIME;

/// The version of what the indexer adds to Delta: transaction ids, file names and fixed columns.
pub(super) const FORMAT: u32 = 1;
const FORMAT_PROPERTY: &str = "ringmill.format";
const DATA_SOURCE_PROPERTY: &str = "ringmill.dataSource";
const READER_VERSION: i32 = 1;
const WRITER_VERSION: i32 = 2;

/// The schema of a data file: the time, then `columns`. Partition values are in the log only.
pub fn arrow_schema(columns: &[Column]) -> SchemaRef {
    let time = Field::new(TIME_COLUMN, ArrowType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())), false);
    let others = columns.iter().map(|column| {
        let kind = match column.kind {
            ColumnType::String => ArrowType::Utf8,
            ColumnType::Long => ArrowType::Int64,
            ColumnType::Float => ArrowType::Float32,
            ColumnType::Double => ArrowType::Float64,
        };
        Field::new(&column.name, kind, true)
    });
    Arc::new(Schema::new([time].into_iter().chain(others).collect::<Vec<_>>()))
}

fn delta_type(kind: ColumnType) -> DataType {
    match kind {
        ColumnType::String => DataType::STRING,
        ColumnType::Long => DataType::LONG,
        ColumnType::Float => DataType::FLOAT,
        ColumnType::Double => DataType::DOUBLE,
    }
}

fn fixed_fields() -> [StructField; 3] {
    [
        StructField::nullable(TIME_COLUMN, DataType::TIMESTAMP),
        StructField::nullable(DATE_COLUMN, DataType::DATE),
        StructField::nullable(HOUR_COLUMN, DataType::INTEGER),
    ]
}

fn invalid(error: impl std::fmt::Display) -> TableError {
    TableError::Invalid(format!("the table's schema is not valid: {error}"))
}

/// The actions of a table's first version.
pub(super) fn founding_actions(data_source: &str) -> Result<Vec<Action>, TableError> {
    let protocol = serde_json::json!({"minReaderVersion": READER_VERSION, "minWriterVersion": WRITER_VERSION});
    let properties = [
        (FORMAT_PROPERTY, &*FORMAT.to_string()),
        (DATA_SOURCE_PROPERTY, data_source),
        ("delta.deletedFileRetentionDuration", "interval 24 hours"),
        ("delta.logRetentionDuration", "interval 24 hours"),
    ];
    let schema = StructType::try_new(fixed_fields()).map_err(invalid)?;
    Ok(vec![
        Action::Protocol(serde_json::from_value(protocol).map_err(invalid)?),
        Action::Metadata(new_metadata(&schema, [DATE_COLUMN, HOUR_COLUMN], properties).map_err(invalid)?),
    ])
}

/// The metadata with those of `columns` that it lacks at the end, or none if it has them all, in whatever order.
pub(super) fn with_columns(metadata: &Metadata, columns: &[Column]) -> Result<Option<Metadata>, TableError> {
    let mut fields: Vec<StructField> = metadata.parse_schema().map_err(invalid)?.fields().cloned().collect();
    let known = fields.len();
    let mut places: FxHashMap<_, _> =
        fields.iter().enumerate().map(|(place, field)| (field.name.to_lowercase(), place)).collect();
    for Column { name, kind } in columns {
        let refuse = |cause: String| TableError::Column { name: name.clone(), cause };
        if let Some(own) = own_column(name) {
            return Err(refuse(format!("has the name of the table's own column {own}")));
        }
        let place = *places.entry(name.to_lowercase()).or_insert(fields.len());
        match fields.get(place) {
            None => fields.push(StructField::nullable(name, delta_type(*kind))),
            Some(field) if field.name != *name => {
                let other = &field.name;
                return Err(refuse(format!("differs from {other:?} only in letter case, which Delta does not allow")));
            }
            Some(field) if field.data_type != delta_type(*kind) => {
                let stored = &field.data_type;
                return Err(refuse(format!(
                    "is {stored} in the table and cannot become {kind}; give it another name, or use another dataSource"
                )));
            }
            Some(_) => {}
        }
    }
    if fields.len() == known {
        return Ok(None);
    }
    let schema = StructType::try_new(fields).map_err(invalid)?;
    metadata.clone().with_schema(&schema).map(Some).map_err(invalid)
}

/// Says why the indexer cannot write a table of this protocol.
pub(super) fn check_protocol(protocol: &Protocol) -> Result<(), String> {
    let (reader, writer) = (protocol.min_reader_version(), protocol.min_writer_version());
    if reader > READER_VERSION || writer > WRITER_VERSION {
        return Err(format!(
            "it needs Delta reader version {reader} and writer version {writer}, \
             and the indexer has {READER_VERSION} and {WRITER_VERSION}"
        ));
    }
    Ok(())
}

pub(super) fn newer_format(format: &str) -> String {
    format!("it has format {format:?}, and this indexer knows format {FORMAT}; run a newer ringmill-indexer")
}

/// The dimensions and metrics of a table, or why it is not `data_source`'s to write.
pub(super) fn columns_of(metadata: &Metadata, data_source: &str) -> Result<Vec<Column>, String> {
    let property = |name| metadata.configuration().get(name).map(String::as_str);
    match property(FORMAT_PROPERTY) {
        None => return Err("another program made this Delta table; move it, or use another dataSource".to_owned()),
        Some(format) if format.parse() != Ok(FORMAT) => return Err(newer_format(format)),
        Some(_) => {}
    }
    let owner = property(DATA_SOURCE_PROPERTY).unwrap_or_default();
    if owner != data_source {
        return Err(format!("it holds the rows and offsets of the dataSource {owner:?}; give it that name again"));
    }
    let schema = metadata.parse_schema().map_err(|error| invalid(error).to_string())?;
    let is_intact = |fixed: &StructField| schema.field(&fixed.name).is_some_and(|it| it.data_type == fixed.data_type);
    if metadata.partition_columns() != [DATE_COLUMN, HOUR_COLUMN] || !fixed_fields().iter().all(is_intact) {
        return Err(format!(
            "another program has changed its partitioning, or {TIME_COLUMN}, {DATE_COLUMN} or {HOUR_COLUMN}"
        ));
    }
    let mut columns = Vec::new();
    for field in schema.fields().filter(|field| own_column(&field.name).is_none()) {
        if !field.nullable {
            return Err(format!("another program has forbidden nulls in the column {:?}", field.name));
        }
        // A column of another type is an outside writer's. It stays in the schema, and is null in our rows.
        let kinds = [ColumnType::String, ColumnType::Long, ColumnType::Float, ColumnType::Double];
        let kind = kinds.into_iter().find(|kind| delta_type(*kind) == field.data_type);
        columns.extend(kind.map(|kind| Column { name: field.name.clone(), kind }));
    }
    Ok(columns)
}
