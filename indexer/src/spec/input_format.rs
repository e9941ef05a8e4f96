//! `ioConfig.inputFormat`, and the formats of the older `parser.parseSpec`.

use std::collections::HashSet;

use super::{
    Delimited, HeaderEncoding, InputFormat, KafkaFields, TextFormat,
    json::{Field, Object, SpecError, quote},
};

const MAX_FIELDS: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Json,
    Csv,
    Tsv,
}

const KINDS: [(&str, Kind); 3] = [("json", Kind::Json), ("csv", Kind::Csv), ("tsv", Kind::Tsv)];

pub(super) fn read(field: &Field<'_>) -> Result<InputFormat, SpecError> {
    let mut object = field.object()?;
    let wraps = [("json", false), ("csv", false), ("tsv", false), ("kafka", true)];
    if !object.required("type")?.choice(&wraps)? {
        return Ok(InputFormat { value: read_text_format(field)?, kafka: None });
    }
    let value = read_text_format(&object.required("valueFormat")?)?;
    let mut column = |name, default: &str| Ok(object.read(name, Field::text)?.unwrap_or(default).to_owned());
    let kafka = KafkaFields {
        key_column: column("keyColumnName", "kafka.key")?,
        timestamp_column: column("timestampColumnName", "kafka.timestamp")?,
        topic_column: column("topicColumnName", "kafka.topic")?,
        header_prefix: object.read("headerColumnPrefix", Field::exact_text)?.unwrap_or("kafka.header.").trim().into(),
        header_encoding: object.read("headerFormat", read_header_format)?,
        key_format: object.read("keyFormat", read_text_format)?,
    };
    object.finish()?;
    Ok(InputFormat { value, kafka: Some(kafka) })
}

/// Reads what is left of a `parseSpec` once its time and dimensions are taken.
pub(super) fn read_parse_spec(mut object: Object<'_>) -> Result<TextFormat, SpecError> {
    let kind = object.read("format", |field| field.choice(&KINDS))?.unwrap_or(Kind::Tsv);
    read_settings(object, kind)
}

fn read_text_format(field: &Field<'_>) -> Result<TextFormat, SpecError> {
    let mut object = field.object()?;
    let kind = object.required("type")?.choice(&KINDS)?;
    read_settings(object, kind)
}

fn read_settings(mut object: Object<'_>, kind: Kind) -> Result<TextFormat, SpecError> {
    let format = match kind {
        Kind::Json => read_json(&mut object)?,
        Kind::Csv | Kind::Tsv => TextFormat::Delimited(read_delimited(&mut object, kind == Kind::Csv)?),
    };
    object.finish()?;
    Ok(format)
}

fn read_json(object: &mut Object<'_>) -> Result<TextFormat, SpecError> {
    if let Some(mut flatten) = object.read("flattenSpec", Field::object)? {
        flatten.refuse("fields", "flattening is not supported")?;
        if !flatten.boolean("useFieldDiscovery", true)? {
            return Err(flatten.error("useFieldDiscovery", "must be true, since flattening is not supported"));
        }
        flatten.finish()?;
    }
    for (_, feature) in object.read("featureSpec", Field::object)?.into_iter().flat_map(Object::entries) {
        if feature.boolean()? {
            return Err(feature.error("Jackson's parser features are not supported"));
        }
    }
    object.boolean("keepNullColumns", false)?;
    let newline_delimited = object.boolean("assumeNewlineDelimited", false)?;
    let keeps_leading_objects = object.boolean("useJsonNodeReader", false)?;
    if newline_delimited && keeps_leading_objects {
        return Err(object.error("useJsonNodeReader", "cannot be true together with assumeNewlineDelimited"));
    }
    Ok(TextFormat::Json { newline_delimited, keeps_leading_objects })
}

fn read_delimited(object: &mut Object<'_>, quoted: bool) -> Result<Delimited, SpecError> {
    let delimiter = object.read("delimiter", read_delimiter)?.unwrap_or(if quoted { "," } else { "\t" });
    if quoted && (delimiter.len() != 1 || delimiter == "\"") {
        return Err(object.error("delimiter", "csv needs one ASCII character other than a quote; tsv takes any text"));
    }
    let list_delimiter = object.read("listDelimiter", read_delimiter)?.unwrap_or("\u{1}");
    if list_delimiter == delimiter {
        return Err(object.error("listDelimiter", "must differ from the delimiter between fields"));
    }
    let older_name = object.read("hasHeaderRow", Field::boolean)?;
    let columns_from_header = object.boolean("findColumnsFromHeader", older_name.unwrap_or(false))?;
    if older_name.is_some_and(|older| older != columns_from_header) {
        return Err(object.error("hasHeaderRow", "contradicts findColumnsFromHeader; keep only that"));
    }
    let mut columns = object.read("columns", read_columns)?.unwrap_or_default();
    if columns_from_header {
        columns.clear();
    } else if columns.is_empty() {
        return Err(object.error("columns", "must name the fields, unless findColumnsFromHeader is true"));
    }
    Ok(Delimited {
        quoted,
        delimiter: delimiter.to_owned(),
        list_delimiter: list_delimiter.to_owned(),
        columns,
        columns_from_header,
        skip_header_rows: object.integer("skipHeaderRows", 0..=1_000_000, 0)? as usize,
        parses_numbers: object.boolean("tryParseNumbers", false)?,
    })
}

fn read_delimiter<'a>(field: &Field<'a>) -> Result<&'a str, SpecError> {
    match field.exact_text()? {
        "\\t" => Err(field.error("is a backslash and a t; for a tab, write \"\\t\" with one backslash")),
        text if text.contains(['\n', '\r']) => Err(field.error("must not hold a line break")),
        text if (1..=16).contains(&text.len()) => Ok(text),
        _ => Err(field.error("must be from 1 to 16 bytes long")),
    }
}

fn read_columns(field: &Field<'_>) -> Result<Vec<String>, SpecError> {
    let items = field.list()?;
    if items.len() > MAX_FIELDS {
        return Err(field.error(format!("may name at most {MAX_FIELDS} fields")));
    }
    let mut seen = HashSet::new();
    let mut read = |item: &Field<'_>| match item.text()? {
        name if seen.insert(name.to_owned()) => Ok(name.to_owned()),
        name => Err(item.error(format!("{} is listed twice", quote(name)))),
    };
    items.iter().map(&mut read).collect()
}

fn read_header_format(field: &Field<'_>) -> Result<HeaderEncoding, SpecError> {
    let mut object = field.object()?;
    object.read("type", |field| field.choice(&[("string", ())]))?;
    let encodings =
        [("UTF-8", HeaderEncoding::Utf8), ("US-ASCII", HeaderEncoding::Utf8), ("ISO-8859-1", HeaderEncoding::Latin1)];
    let encoding = object.read("encoding", |field| field.choice(&encodings))?;
    object.finish()?;
    Ok(encoding.unwrap_or(HeaderEncoding::Utf8))
}
