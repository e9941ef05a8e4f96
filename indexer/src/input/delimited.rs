//! Reads events from CSV and TSV, one from each line.

use std::io::{self, Write};

use super::lines::{Field, Lines};
use super::value::{Kind, Value, show};
use super::{Discard, Events, Outcome};
use crate::rows::Number;
use crate::spec::Delimited;

/// Bounds the memory for one line. It is the width of a spreadsheet.
const MAX_FIELDS: usize = 16_384;
/// Each line of a record looks its header's names up again.
const MAX_NAME_BYTES: usize = 1024;
/// For all the lists of one line. As JSON, they can take six times the room.
const MAX_LISTS_MIB: usize = 32;

#[derive(Default)]
pub(super) struct DelimitedReader {
    fields: Vec<Field>,
    scratch: Vec<u8>,
    /// The names from the last header line. Records repeat them, so their room is reused.
    header: Vec<String>,
}

impl DelimitedReader {
    pub(super) fn read(&mut self, text: &[u8], format: &Delimited, events: &mut impl Events) {
        let mut lines = Lines::new(text, format);
        let mut header = std::mem::take(&mut self.header);
        match self.read_head(text, &mut lines, format, &mut header) {
            Ok(()) => {
                let names = if format.columns_from_header { &header } else { &format.columns };
                self.read_body(text, &mut lines, format, names, events);
            }
            Err(cause) => events.reject(Outcome::Unparseable(format!("{cause}: {}", show(text)))),
        }
        self.header = header;
    }

    fn read_head(
        &mut self,
        text: &[u8],
        lines: &mut Lines<'_>,
        format: &Delimited,
        header: &mut Vec<String>,
    ) -> Result<(), String> {
        for _ in 0..format.skip_header_rows {
            lines.skip();
            if lines.is_done() {
                return Err("skipHeaderRows applies to each record, and leaves nothing of this one".to_owned());
            }
        }
        if !format.columns_from_header {
            return Ok(());
        }
        loop {
            lines.read(&mut self.fields, MAX_FIELDS).map_err(|cause| format!("the header line {cause}"))?;
            if lines.is_done() {
                return Err(
                    "findColumnsFromHeader needs a header and rows in each record, and this has one line".into()
                );
            }
            if !self.is_blank() {
                break;
            }
        }
        if let Some(cause) = self.other_delimiter(text, format) {
            return Err(format!("the header line {cause}"));
        }
        header.resize_with(self.fields.len(), String::new);
        let mut is_new = false;
        for (name, field) in header.iter_mut().zip(&self.fields) {
            let bytes = field.bytes(text, &mut self.scratch);
            if name.as_bytes() != bytes {
                is_new = true;
                String::from_utf8_lossy(bytes).as_ref().clone_into(name);
            }
        }
        if is_new { check_header(header).inspect_err(|_| header.clear()) } else { Ok(()) }
    }

    fn read_body(
        &mut self,
        text: &[u8],
        lines: &mut Lines<'_>,
        format: &Delimited,
        names: &[String],
        events: &mut impl Events,
    ) {
        let cells = Cells {
            format,
            is_utf8: std::str::from_utf8(text).is_ok(),
            has_lists: !format.list_delimiter.is_empty()
                && memchr::memmem::find(text, format.list_delimiter.as_bytes()).is_some(),
        };
        'lines: while !lines.is_done() {
            let line = lines.peek();
            if let Err(cause) = lines.read(&mut self.fields, MAX_FIELDS) {
                events.reject(Outcome::Unparseable(format!("the line {cause}: {}", show(line))));
                continue;
            }
            if self.is_blank() {
                continue;
            }
            if self.repeats(text, names) {
                events.reject(Outcome::ThrownAway(Discard::Header));
                continue;
            }
            if !format.columns_from_header && self.rearranges(text, names) {
                let cause = "the line is a header that differs from `columns`, so the rest of its record is not read";
                return events.reject(Outcome::Unparseable(format!("{cause}: {}", show(line))));
            }
            if names.len() > 1
                && let Some(cause) = self.other_delimiter(text, format)
            {
                events.reject(Outcome::Unparseable(format!("the line {cause}: {}", show(line))));
                continue;
            }
            let count = self.fields.len();
            let miscount = || format!("the line has {count} fields for {} columns: {}", names.len(), show(line));
            if self.fields.iter().skip(names.len()).any(|field| !field.is_empty()) {
                events.reject(Outcome::Unparseable(miscount()));
                continue;
            }
            events.begin();
            let mut list_room = MAX_LISTS_MIB << 20;
            for (name, field) in names.iter().zip(&self.fields) {
                let target = events.name(name);
                let bytes = field.bytes(text, &mut self.scratch);
                if cells.read(bytes, &mut list_room, |value| events.set(target, value)).is_none() {
                    let cause = format!("the line's lists take more than {MAX_LISTS_MIB} MiB as JSON: {}", show(line));
                    events.reject(Outcome::Unparseable(cause));
                    continue 'lines;
                }
            }
            events.end((count < names.len()).then(miscount));
        }
    }

    fn is_blank(&self) -> bool {
        self.fields.iter().all(|field| field.is_empty())
    }

    /// Whether the line is a header: the columns' names, in any letter case. One column alone is too little to tell
    /// by, as in a key's format.
    fn repeats(&mut self, text: &[u8], names: &[String]) -> bool {
        let is_name = |(name, field): (&String, &Field)| {
            field.bytes(text, &mut self.scratch).eq_ignore_ascii_case(name.as_bytes())
        };
        names.len() > 1 && self.fields.len() >= names.len() && names.iter().zip(&self.fields).all(is_name)
    }

    /// Whether the line is two or more of the columns' names, each once, and nothing else.
    fn rearranges(&mut self, text: &[u8], names: &[String]) -> bool {
        let mut found = Vec::new();
        for field in &self.fields {
            let bytes = field.bytes(text, &mut self.scratch);
            match names.iter().position(|name| bytes.eq_ignore_ascii_case(name.as_bytes())) {
                Some(index) if !found.contains(&index) => found.push(index),
                _ => return false,
            }
        }
        found.len() > 1
    }

    /// What to say of a line that is one field, if another of the usual delimiters would split it.
    fn other_delimiter(&mut self, text: &[u8], format: &Delimited) -> Option<String> {
        let [field] = self.fields[..] else { return None };
        let bytes = field.bytes(text, &mut self.scratch);
        let is_other = |byte: &&u8| b",;\t|".contains(byte) && format.delimiter.as_bytes() != [**byte];
        let other = char::from(*bytes.iter().find(is_other)?);
        Some(format!("has {other:?} in it, and the format's delimiter is {:?}", format.delimiter))
    }
}

fn check_header(names: &[String]) -> Result<(), String> {
    if names.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER) || name.contains('\0')) {
        return Err("the header line is not UTF-8".to_owned());
    }
    if names.iter().any(|name| name.len() > MAX_NAME_BYTES) {
        return Err(format!("the header line has a name of more than {MAX_NAME_BYTES} bytes"));
    }
    let mut seen = hashbrown::HashSet::new();
    match names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
        Some(name) => Err(format!("the header line names {} twice", show(name.as_bytes()))),
        None => Ok(()),
    }
}

/// Makes values of one record's fields. What holds for the whole record need not be checked for each.
struct Cells<'a> {
    format: &'a Delimited,
    is_utf8: bool,
    has_lists: bool,
}

impl Cells<'_> {
    /// A list takes its size from `list_room`. `None` if it does not fit.
    #[inline]
    fn read(&self, bytes: &[u8], list_room: &mut usize, set: impl FnOnce(Value<'_>)) -> Option<()> {
        if bytes.is_empty() {
            set(Value::NULL);
            return Some(());
        }
        if self.is_utf8 && !self.has_lists && !self.format.parses_numbers {
            set(Value { kind: Kind::Text, bytes });
            return Some(());
        }
        let list_delimiter = self.format.list_delimiter.as_str();
        match std::str::from_utf8(bytes) {
            Err(_) => set(Value { kind: Kind::Garbled, bytes }),
            Ok(text) if self.has_lists && text.contains(list_delimiter) => {
                let list = write_list(text.split(list_delimiter), *list_room).ok()?;
                *list_room -= list.len();
                set(Value { kind: Kind::Nested, bytes: &list });
            }
            Ok(text) if self.format.parses_numbers && Number::from_text(text).is_some() => {
                set(Value { kind: Kind::Number, bytes });
            }
            Ok(text) => set(Value::text(text)),
        }
        Some(())
    }
}

/// A JSON array of one or more items, unless it would take more than `room`.
fn write_list<'a>(items: impl Iterator<Item = &'a str>, room: usize) -> io::Result<Vec<u8>> {
    let mut list = Capped { bytes: Vec::new(), room };
    for (index, item) in items.enumerate() {
        list.write_all(if index == 0 { b"[" } else { b"," })?;
        serde_json::to_writer(&mut list, item)?;
    }
    list.write_all(b"]").map(|()| list.bytes)
}

/// A buffer that refuses more than it has room for.
struct Capped {
    bytes: Vec<u8>,
    room: usize,
}

impl Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room = self.room.checked_sub(bytes.len()).ok_or(io::ErrorKind::OutOfMemory)?;
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
