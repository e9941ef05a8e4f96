//! Records as lines of standard output.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, StdoutLock, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ringmill_wire::batch::Record;

use crate::cli::Failure;
use crate::cli::terminal::plain;

const BUFFER_BYTES: usize = 64 << 10;

pub(super) enum Style {
    /// The bytes as they are, unless a terminal would act on them.
    Raw {
        separator: Option<String>,
        null: String,
    },
    Json {
        topic: String,
    },
}

pub(super) struct Printer {
    out: BufWriter<StdoutLock<'static>>,
    style: Style,
    is_terminal: bool,
    records_left: u64,
    error: Option<io::Error>,
}

impl Printer {
    pub(super) fn new(style: Style, max_records: Option<u64>) -> Self {
        let (is_terminal, records_left) = (io::stdout().is_terminal(), max_records.unwrap_or(u64::MAX));
        let out = BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock());
        Self { out, style, is_terminal, records_left, error: None }
    }

    pub(super) fn wants_more(&self) -> bool {
        self.records_left > 0 && self.error.is_none()
    }

    pub(super) fn print(&mut self, partition: i32, record: Record<'_>) {
        if self.wants_more() {
            self.records_left -= 1;
            self.error = self.style.write(&mut self.out, partition, record, self.is_terminal).err();
        }
    }

    /// A reader such as `head` may leave early, which ends the command and is no failure.
    pub(super) fn flush(&mut self) -> Result<(), Failure> {
        self.error = self.error.take().or_else(|| self.out.flush().err());
        match &self.error {
            Some(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(Failure::new(format_args!("cannot print: {error}"), "check where the output goes"))
            }
            _ => Ok(()),
        }
    }
}

impl Style {
    fn write(&self, out: &mut impl Write, partition: i32, record: Record<'_>, is_terminal: bool) -> io::Result<()> {
        match self {
            Self::Raw { separator, null } => {
                if let Some(separator) = separator {
                    write_raw(out, record.key.unwrap_or(null.as_bytes()), is_terminal)?;
                    out.write_all(separator.as_bytes())?;
                }
                write_raw(out, record.value.unwrap_or(null.as_bytes()), is_terminal)?;
            }
            Self::Json { topic } => {
                out.write_all(b"{\"topic\":")?;
                write_json(out, Some(topic.as_bytes()), is_terminal)?;
                let (offset, timestamp) = (record.offset, record.timestamp);
                write!(out, ",\"partition\":{partition},\"offset\":{offset},\"timestamp\":{timestamp},")?;
                write_json_pair(out, record.key, record.value, is_terminal)?;
                out.write_all(b",\"headers\":[")?;
                for (place, header) in record.headers.enumerate() {
                    out.write_all(if place == 0 { b"{" } else { b",{" })?;
                    write_json_pair(out, Some(header.key), header.value, is_terminal)?;
                    out.write_all(b"}")?;
                }
                out.write_all(b"]}")?;
            }
        }
        out.write_all(b"\n")
    }
}

fn write_raw(out: &mut impl Write, bytes: &[u8], is_terminal: bool) -> io::Result<()> {
    if !is_terminal {
        return out.write_all(bytes);
    }
    bytes.utf8_chunks().try_for_each(|chunk| write!(out, "{}{}", plain(chunk.valid()), chunk.invalid().escape_ascii()))
}

fn write_json_pair(
    out: &mut impl Write,
    key: Option<&[u8]>,
    value: Option<&[u8]>,
    is_terminal: bool,
) -> io::Result<()> {
    out.write_all(b"\"key\":")?;
    write_json(out, key, is_terminal)?;
    out.write_all(b",\"value\":")?;
    write_json(out, value, is_terminal)
}

/// Null, a string, or an object with the base64 of bytes that are not UTF-8.
fn write_json(out: &mut impl Write, bytes: Option<&[u8]>, is_terminal: bool) -> io::Result<()> {
    let Some(bytes) = bytes else { return out.write_all(b"null") };
    let Ok(text) = str::from_utf8(bytes) else { return write!(out, "{{\"base64\":\"{}\"}}", STANDARD.encode(bytes)) };
    if !is_terminal {
        return Ok(serde_json::to_writer(out, text)?);
    }
    // JSON lets through some characters that a terminal acts on.
    serde_json::to_string(text)?.chars().try_for_each(|character| {
        let text = character.to_string();
        if plain(&text) == text { write!(out, "{text}") } else { write!(out, "\\u{:04x}", u32::from(character)) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_is_sent_nothing_that_it_would_act_on() {
        let text = "\u{e9}\u{1b}[2J\u{9b}\u{202e}\n";
        let (mut raw, mut json) = (Vec::new(), Vec::new());
        write_raw(&mut raw, &[text.as_bytes(), b"\xff"].concat(), true).unwrap();
        write_json(&mut json, Some(text.as_bytes()), true).unwrap();
        assert_eq!(str::from_utf8(&raw).unwrap(), r"é\u{1b}[2J\u{9b}\u{202e}\n\xff");
        assert_eq!(str::from_utf8(&json).unwrap(), r#""é\u001b[2J\u009b\u202e\n""#);
    }
}
