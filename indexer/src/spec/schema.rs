//! `dataSchema`.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::{
    Column, ColumnType, DataSchema, Fold, MAX_COLUMNS, Metric, TIME_COLUMN, TextFormat, TimestampSpec,
    check_column_name, check_data_source, input_format,
    json::{Field, Object, SpecError, quote},
};
use crate::time::{Granularity, TimestampFormat, parse_iso};

const AGGREGATORS: [(&str, (Fold, ColumnType)); 10] = [
    ("count", (Fold::Count, ColumnType::Long)),
    ("longSum", (Fold::Sum, ColumnType::Long)),
    ("longMin", (Fold::Min, ColumnType::Long)),
    ("longMax", (Fold::Max, ColumnType::Long)),
    ("floatSum", (Fold::Sum, ColumnType::Float)),
    ("floatMin", (Fold::Min, ColumnType::Float)),
    ("floatMax", (Fold::Max, ColumnType::Float)),
    ("doubleSum", (Fold::Sum, ColumnType::Double)),
    ("doubleMin", (Fold::Min, ColumnType::Double)),
    ("doubleMax", (Fold::Max, ColumnType::Double)),
];

const DIMENSION_TYPES: [(&str, ColumnType); 4] = [
    ("string", ColumnType::String),
    ("long", ColumnType::Long),
    ("float", ColumnType::Float),
    ("double", ColumnType::Double),
];

pub(super) struct Section {
    pub(super) data_source: String,
    pub(super) schema: DataSchema,
    /// The format that the older `parser` gives, in place of `ioConfig.inputFormat`.
    pub(super) parser_format: Option<TextFormat>,
}

pub(super) fn read(field: &Field<'_>, warnings: &mut Vec<String>) -> Result<Section, SpecError> {
    let mut object = field.object()?;
    let data_source =
        object.required("dataSource")?.parsed(|name| check_data_source(name).map(|()| name.to_owned()))?;
    let (parser_format, timestamp, dimensions) = match object.optional("parser").filter(|field| !field.is_empty()) {
        None => (None, object.required("timestampSpec")?, object.optional("dimensionsSpec")),
        Some(parser) => {
            let mut parse_spec = parse_spec(&parser)?;
            let (timestamp, dimensions) =
                (parse_spec.required("timestampSpec")?, parse_spec.optional("dimensionsSpec"));
            for copy in ["timestampSpec", "dimensionsSpec"].into_iter().filter_map(|name| object.optional(name)) {
                warnings.push(format!("{}: is ignored in favour of the one in parser.parseSpec", copy.path));
            }
            (Some(input_format::read_parse_spec(parse_spec)?), timestamp, dimensions)
        }
    };
    let mut schema = DataSchema {
        timestamp: read_timestamp(&timestamp)?,
        dimensions: Vec::new(),
        discovers: true,
        discovers_types: false,
        exclusions: Vec::new(),
        metrics: Vec::new(),
        segment_granularity: Granularity::DAY,
        query_granularity: Granularity::NONE,
        rollup: true,
    };
    let mut names = ColumnNames::default();
    if let Some(dimensions) = dimensions {
        read_dimensions(&dimensions, &mut schema, &mut names, warnings)?;
    }
    for field in object.read("metricsSpec", Field::list)?.unwrap_or_default() {
        let metric = read_metric(&field)?;
        names.claim(&metric.name, &field.object()?.required("name")?)?;
        schema.metrics.push(metric);
    }
    schema.exclusions = all_exclusions(&schema);
    object.read("granularitySpec", |field| read_granularities(field, &mut schema))?;
    object.read("transformSpec", refuse_transforms)?;
    object.ignore(&["projections"], warnings);
    object.finish()?;
    Ok(Section { data_source, schema, parser_format })
}

fn parse_spec<'a>(parser: &Field<'a>) -> Result<Object<'a>, SpecError> {
    let mut parser = parser.object()?;
    parser.read("type", |field| field.choice(&[("string", ())]))?;
    parser.read("encoding", |field| field.choice(&[("UTF-8", ()), ("UTF8", ())]))?;
    let parse_spec = parser.required("parseSpec")?.object()?;
    parser.finish()?;
    Ok(parse_spec)
}

fn read_timestamp(field: &Field<'_>) -> Result<TimestampSpec, SpecError> {
    let mut object = field.object()?;
    let timestamp = TimestampSpec {
        column: object.read("column", Field::text)?.unwrap_or("timestamp").to_owned(),
        format: object.read("format", |field| field.parsed(TimestampFormat::parse))?.unwrap_or_default(),
        missing_value: object.read("missingValue", |field| field.parsed(parse_iso))?,
    };
    object.finish()?;
    Ok(timestamp)
}

/// Where each column was named, by its name in lower case, since Delta ignores case.
#[derive(Default)]
struct ColumnNames(HashMap<String, String>);

impl ColumnNames {
    fn claim(&mut self, name: &str, field: &Field<'_>) -> Result<(), SpecError> {
        check_column_name(name).map_err(|cause| field.error(cause))?;
        if let Some(first) = self.0.insert(name.to_lowercase(), field.path.clone()) {
            let rule = "columns must differ by more than letter case";
            return Err(field.error(format!("{} is already the name of {first}; {rule}", quote(name))));
        }
        if self.0.len() > MAX_COLUMNS {
            return Err(field.error(format!("a spec may have at most {MAX_COLUMNS} dimensions and metrics")));
        }
        Ok(())
    }
}

fn read_dimensions(
    field: &Field<'_>,
    schema: &mut DataSchema,
    names: &mut ColumnNames,
    warnings: &mut Vec<String>,
) -> Result<(), SpecError> {
    let mut object = field.object()?;
    let listed = object.read("dimensions", Field::list)?.unwrap_or_default();
    for field in &listed {
        let (name, kind) = read_dimension(field, warnings)?;
        // Druid lets `__time` be listed, to give its place in the sort order.
        if name.text()? != TIME_COLUMN {
            names.claim(name.text()?, &name)?;
            schema.dimensions.push(Column { name: name.text()?.to_owned(), kind });
        }
    }
    let dimensions: BTreeSet<&str> = schema.dimensions.iter().map(|column| column.name.as_str()).collect();
    for field in object.read("dimensionExclusions", Field::list)?.unwrap_or_default() {
        let name = field.text()?;
        if dimensions.contains(name) {
            return Err(field.error(format!("{} is both a dimension and excluded", quote(name))));
        }
        schema.exclusions.push(name.to_owned());
    }
    schema.discovers_types = object.boolean("useSchemaDiscovery", false)?;
    schema.discovers = object.boolean("includeAllDimensions", false)? || schema.discovers_types || listed.is_empty();
    object.refuse("spatialDimensions", "spatial dimensions are not supported")?;
    object.ignore(&["forceSegmentSortByTime"], warnings);
    object.finish()
}

fn read_dimension<'a>(field: &Field<'a>, warnings: &mut Vec<String>) -> Result<(Field<'a>, ColumnType), SpecError> {
    let mut object = match field.value {
        Value::String(_) => return Ok((field.clone(), ColumnType::String)),
        Value::Object(_) => field.object()?,
        _ => return Err(field.expected("a name, or an object with a name and a type")),
    };
    let kind = object.read("type", |field| field.choice(&DIMENSION_TYPES))?.unwrap_or(ColumnType::String);
    let name = object.required("name")?;
    object.boolean("createBitmapIndex", true)?;
    let is_default = [("SORTED_ARRAY", true), ("SORTED_SET", false), ("ARRAY", false)];
    if object.read("multiValueHandling", |field| field.choice(&is_default))? == Some(false) {
        object.ignore(&["multiValueHandling"], warnings);
    }
    object.finish()?;
    Ok((name, kind))
}

/// Reads one aggregator, of a spec or of a query.
pub fn read_metric(field: &Field<'_>) -> Result<Metric, SpecError> {
    let mut object = field.object()?;
    let (fold, kind) = object.required("type")?.choice(&AGGREGATORS)?;
    object.refuse("expression", "expressions are not supported; name a field with fieldName")?;
    let source = object.read("fieldName", Field::text)?;
    let name = object.required("name")?.text()?.to_owned();
    let field = match fold {
        Fold::Count => None,
        _ => Some(source.ok_or_else(|| object.missing("fieldName"))?.to_owned()),
    };
    object.finish()?;
    Ok(Metric { name, field, kind, fold })
}

/// Besides those listed, Druid never discovers the time or what metrics read and write.
fn all_exclusions(schema: &DataSchema) -> Vec<String> {
    let mut names: BTreeSet<&str> = schema.exclusions.iter().map(String::as_str).collect();
    names.extend([TIME_COLUMN, &schema.timestamp.column]);
    for metric in &schema.metrics {
        names.insert(&metric.name);
        names.extend(metric.field.as_deref());
    }
    for dimension in &schema.dimensions {
        names.remove(dimension.name.as_str());
    }
    names.into_iter().map(str::to_owned).collect()
}

fn read_granularities(field: &Field<'_>, schema: &mut DataSchema) -> Result<(), SpecError> {
    let mut object = field.object()?;
    object.read("type", |field| field.choice(&[("uniform", ())]))?;
    if let Some(field) = object.optional("segmentGranularity") {
        let segments = Granularity::read(&field)?;
        if segments.is_all() || segments.next(0) - segments.truncate(0) < 1000 {
            return Err(field.error("a segment must cover at least a second, and less than all time; try HOUR or DAY"));
        }
        schema.segment_granularity = segments;
    }
    schema.query_granularity = object.read("queryGranularity", Granularity::read)?.unwrap_or(Granularity::NONE);
    schema.rollup = object.boolean("rollup", true)?;
    object
        .refuse("intervals", "is not supported; to drop old events, set ioConfig.lateMessageRejectionStartDateTime")?;
    object.finish()
}

fn refuse_transforms(field: &Field<'_>) -> Result<(), SpecError> {
    let mut object = field.object()?;
    object.refuse("filter", "filters are not supported")?;
    object.refuse("transforms", "transforms are not supported")?;
    object.finish()
}
