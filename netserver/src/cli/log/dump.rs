//! `ringmill log dump`. Each item becomes a kind and a list of fields, which is printed as words or as JSON.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ringmill_log::files::{IndexedItem, SnapshotProducer};
use ringmill_offline::inspection::{self, DumpOptions, Item};
use ringmill_wire::Offset;
use ringmill_wire::batch::{BatchHeader, Codec, Headers, MarkerRecord, Record};
use ringmill_wire::transaction::Outcome;

use super::{scope_of, shown};
use crate::cli::Failure;

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// A segment, an index, a snapshot, a partition's directory or a data directory, of Ringmill's or of Kafka's.
    path: PathBuf,
    /// Prints each batch's records too, with their keys, values and headers.
    #[arg(short, long)]
    records: bool,
    /// Prints a directory's indexes, snapshots and leader epochs too.
    #[arg(long)]
    indexes: bool,
    /// Leaves out what lies below this offset.
    #[arg(long, value_name = "OFFSET", value_parser = clap::value_parser!(i64).range(0..))]
    from: Option<i64>,
    /// Leaves out what lies above this offset.
    #[arg(long, value_name = "OFFSET", value_parser = clap::value_parser!(i64).range(0..))]
    to: Option<i64>,
    /// Prints one JSON object on each line. Bytes that are not UTF-8 become {"base64": "..."}.
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { path, records, indexes, from, to, json } = arguments;
    let (from, to) = (from.unwrap_or(i64::MIN), to.unwrap_or(i64::MAX));
    if from > to {
        crate::cli::wrong_usage(format_args!("--from {from} is above --to {to}"));
    }
    let scope = scope_of(&path)?;
    let out = &mut BufWriter::new(io::stdout().lock());
    let (mut file, mut first_flaw, mut flaws) = (PathBuf::new(), None, 0);
    let printed =
        inspection::dump(&scope, &DumpOptions { records, indexes, offsets: Offset(from)..=Offset(to) }, |item| {
            match &item {
                Item::File { path, .. } => file = path.to_path_buf(),
                Item::Flaw { position, .. } => {
                    flaws += 1;
                    first_flaw.get_or_insert_with(|| format!("byte {position} of {}", shown(&file)));
                }
                _ => {}
            }
            let (kind, fields) = describe(&item);
            if json { write_json(out, kind, fields) } else { write_words(out, kind, fields) }
        });
    match (printed.and_then(|()| out.flush()), first_flaw) {
        (Err(error), _) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::new(format_args!("cannot print: {error}"), "check where the output goes"))
        }
        (_, Some(place)) => Err(Failure::new(
            format_args!(
                "the dump is not whole: it has {flaws} flaw{}, from {place} on",
                if flaws == 1 { "" } else { "s" }
            ),
            "`ringmill log verify` tells whether that is a torn tail or damage, and gives the cure",
        )),
        (_, None) => Ok(()),
    }
}

enum Field<'a> {
    Number(i64),
    Flag(bool),
    Word(&'static str),
    Bytes(Option<&'a [u8]>),
    Headers(Headers<'a>),
    /// Null in JSON, and left out of the words.
    Absent,
}

use Field::{Absent, Bytes, Flag, Number, Word};

type Fields<'a> = Vec<(&'static str, Field<'a>)>;

fn describe<'a>(item: &'a Item<'_>) -> (&'static str, Fields<'a>) {
    let size = |bytes: &u64| Number(*bytes as i64);
    match item {
        Item::File { path, bytes } => {
            ("file", vec![("path", Bytes(Some(path.as_os_str().as_encoded_bytes()))), ("bytes", size(bytes))])
        }
        Item::Batch { position, header, is_intact, marker } => ("batch", batch(*position, header, *is_intact, *marker)),
        Item::Record(record) => ("record", self::record(record)),
        Item::Indexed(entry) => indexed(entry),
        Item::Padding { position, bytes } => ("padding", vec![("position", size(position)), ("bytes", size(bytes))]),
        Item::Producer(producer) => ("producer", self::producer(producer)),
        Item::Epoch { epoch, start } => {
            ("epoch", vec![("leader_epoch", Number(epoch.0.into())), ("start_offset", Number(start.0))])
        }
        Item::Flaw { position, bytes, reason } => {
            let reason = Bytes(Some(reason.as_bytes()));
            ("flaw", vec![("position", size(position)), ("bytes", size(bytes)), ("reason", reason)])
        }
    }
}

fn batch(position: u64, header: &BatchHeader, is_intact: bool, marker: Option<MarkerRecord>) -> Fields<'static> {
    let of_producer = |number: i64| if header.has_producer_id() { Number(number) } else { Absent };
    let outcome = |marker: MarkerRecord| Word(if marker.outcome == Outcome::Commit { "commit" } else { "abort" });
    vec![
        ("base_offset", Number(header.base_offset.0)),
        ("last_offset", Number(header.last_offset().0)),
        ("records", Number(header.record_count.into())),
        ("position", Number(position as i64)),
        ("bytes", Number(header.size as i64)),
        ("leader_epoch", Number(header.leader_epoch.0.into())),
        ("codec", Word(header.codec().map_or("unknown", Codec::name))),
        ("max_timestamp", Number(header.max_timestamp)),
        ("log_append_time", Flag(header.is_log_append_time())),
        ("producer_id", of_producer(header.producer_id.0)),
        ("producer_epoch", of_producer(header.producer_epoch.into())),
        ("base_sequence", of_producer(header.base_sequence.into())),
        ("transactional", Flag(header.is_transactional())),
        ("control", Flag(header.is_control())),
        ("marker", marker.map_or(Absent, outcome)),
        ("coordinator_epoch", marker.map_or(Absent, |marker| Number(marker.coordinator_epoch.into()))),
        ("delete_horizon", header.delete_horizon().map_or(Absent, Number)),
        ("crc", Number(header.crc.into())),
        ("corrupt", Flag(!is_intact)),
    ]
}

fn record<'a>(record: &Record<'a>) -> Fields<'a> {
    vec![
        ("offset", Number(record.offset.0)),
        ("timestamp", Number(record.timestamp)),
        ("key", Bytes(record.key)),
        ("value", Bytes(record.value)),
        ("headers", Field::Headers(record.headers.clone())),
    ]
}

fn indexed(entry: &IndexedItem) -> (&'static str, Fields<'static>) {
    match *entry {
        IndexedItem::Offset { offset, position } => {
            ("offset_entry", vec![("offset", Number(offset.0)), ("position", Number(position as i64))])
        }
        IndexedItem::Time { timestamp, offset } => {
            ("time_entry", vec![("timestamp", Number(timestamp)), ("offset", Number(offset.0))])
        }
        IndexedItem::Aborted { producer, first_offset, last_offset, stable_offset } => {
            let fields = vec![
                ("producer_id", Number(producer.0)),
                ("first_offset", Number(first_offset.0)),
                ("last_offset", Number(last_offset.0)),
                ("last_stable_offset", Number(stable_offset.0)),
            ];
            ("aborted", fields)
        }
    }
}

fn producer(producer: &SnapshotProducer) -> Fields<'static> {
    vec![
        ("producer_id", Number(producer.id.0)),
        ("producer_epoch", Number(producer.epoch.into())),
        ("last_sequence", producer.last.map_or(Absent, |(sequence, _)| Number(sequence.into()))),
        ("last_offset", producer.last.map_or(Absent, |(_, offset)| Number(offset.0))),
        ("timestamp", Number(producer.timestamp)),
        ("coordinator_epoch", Number(producer.coordinator_epoch.into())),
        ("open_since", producer.open_since.map_or(Absent, |offset| Number(offset.0))),
    ]
}

fn write_words(out: &mut impl Write, kind: &str, fields: Fields<'_>) -> io::Result<()> {
    let indent = match kind {
        "file" => "",
        "record" => "    ",
        _ => "  ",
    };
    write!(out, "{indent}{kind}")?;
    for (name, field) in fields {
        match field {
            Number(number) => write!(out, " {name}={number}")?,
            Word(word) => write!(out, " {name}={word}")?,
            Flag(true) => write!(out, " {name}")?,
            Flag(false) | Absent => {}
            Bytes(bytes) => write!(out, " {name}={}", quoted(bytes))?,
            Field::Headers(headers) => {
                for header in headers {
                    write!(out, " header[{}]={}", quoted(Some(header.key)), quoted(header.value))?;
                }
            }
        }
    }
    writeln!(out)
}

/// In quotes, with whatever is not printable text spelled out.
fn quoted(bytes: Option<&[u8]>) -> String {
    let Some(bytes) = bytes else { return "null".into() };
    let mut text = String::from('"');
    for chunk in bytes.utf8_chunks() {
        let valid = format!("{:?}", chunk.valid());
        text.push_str(&valid[1..valid.len() - 1]);
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text + "\""
}

fn write_json(out: &mut impl Write, kind: &str, fields: Fields<'_>) -> io::Result<()> {
    write!(out, r#"{{"type":"{kind}""#)?;
    for (name, field) in fields {
        write!(out, r#","{name}":"#)?;
        match field {
            Number(number) => write!(out, "{number}")?,
            Flag(flag) => write!(out, "{flag}")?,
            Word(word) => write!(out, r#""{word}""#)?,
            Absent => write!(out, "null")?,
            Bytes(bytes) => write_json_bytes(out, bytes)?,
            Field::Headers(headers) => {
                write!(out, "[")?;
                for (index, header) in headers.enumerate() {
                    write!(out, r#"{}{{"key":"#, if index == 0 { "" } else { "," })?;
                    write_json_bytes(out, Some(header.key))?;
                    write!(out, r#","value":"#)?;
                    write_json_bytes(out, header.value)?;
                    write!(out, "}}")?;
                }
                write!(out, "]")?;
            }
        }
    }
    writeln!(out, "}}")
}

fn write_json_bytes(out: &mut impl Write, bytes: Option<&[u8]>) -> io::Result<()> {
    match bytes.map(|bytes| str::from_utf8(bytes).map_err(|_| bytes)).transpose() {
        Ok(text) => Ok(serde_json::to_writer(out, &text)?),
        Err(bytes) => write!(out, r#"{{"base64":"{}"}}"#, STANDARD.encode(bytes)),
    }
}
