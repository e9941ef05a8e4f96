//! One event as one line, whatever its words hold.

use std::fmt::{self, Display, Write};

use jiff::Timestamp;
use ringmill_config::LogFormat;
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::{Event, Level};

use super::is_about_a_client;
use crate::cli::terminal::{plain, steers};

/// Where a message or a field is cut. A client's names can have 32 KiB each.
const MAX_BYTES_ABOUT_A_CLIENT: usize = 1024;
const MAX_BYTES: usize = 64 * 1024;
/// A message about the node may end with its cure, as a command's error does.
const HELP: &str = "\n  help: ";

pub(super) struct Line {
    time: Timestamp,
    pub(super) level: Level,
    thread: String,
    pub(super) message: String,
    fields: Vec<(&'static str, Value)>,
}

impl Line {
    /// A line of this thread, now.
    pub(super) fn new(level: Level, message: impl Display) -> Self {
        let thread = std::thread::current().name().unwrap_or("unnamed").to_owned();
        Self { time: Timestamp::now(), level, thread, message: message.to_string(), fields: Vec::new() }
    }

    pub(super) fn of(event: &Event<'_>) -> Self {
        let is_about_a_client = is_about_a_client(event.metadata());
        let max_bytes = if is_about_a_client { MAX_BYTES_ABOUT_A_CLIENT } else { MAX_BYTES };
        let mut reader = Reader { line: Self::new(*event.metadata().level(), ""), max_bytes };
        event.record(&mut reader);
        let mut line = reader.line;
        if !is_about_a_client && let Some(start) = line.message.rfind(HELP) {
            let help = line.message.split_off(start);
            line = line.with("help", &help[HELP.len()..]);
        }
        line
    }

    pub(super) fn with(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.fields.push((name, value.into()));
        self
    }

    /// It ends with its only newline.
    pub(super) fn render(&self, format: LogFormat) -> String {
        let mut text = String::new();
        let written = match format {
            LogFormat::Text => self.write_text(&mut text),
            LogFormat::Json => self.write_json(&mut text),
        };
        written.expect("a string takes any text");
        text
    }

    fn write_text(&self, out: &mut String) -> fmt::Result {
        write!(out, "{:.6} {:>5} {}: {}", self.time, self.level.as_str(), self.thread, plain(&self.message))?;
        let is_word = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-:/".contains(&byte));
        for (name, value) in &self.fields {
            match value {
                Value::String(text) if !text.is_empty() && is_word(text) => write!(out, " {name}={text}")?,
                _ => write!(out, " {name}={}", Literal(value))?,
            }
        }
        writeln!(out)
    }

    fn write_json(&self, out: &mut String) -> fmt::Result {
        let (level, thread, message) =
            (self.level.as_str().to_ascii_lowercase(), self.thread.as_str().into(), self.message.as_str().into());
        write!(out, r#"{{"time":"{:.6}","level":"{level}","thread":{}"#, self.time, Literal(&thread))?;
        write!(out, r#","message":{}"#, Literal(&message))?;
        self.fields.iter().try_for_each(|(name, value)| write!(out, r#","{name}":{}"#, Literal(value)))?;
        writeln!(out, "}}")
    }
}

/// A value as JSON, in which also those characters are escaped that JSON allows and a terminal obeys.
struct Literal<'a>(&'a Value);

impl Display for Literal<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|character| {
            if steers(character) { write!(out, "\\u{:04x}", u32::from(character)) } else { out.write_char(character) }
        })
    }
}

struct Reader {
    line: Line,
    max_bytes: usize,
}

impl Visit for Reader {
    fn record_str(&mut self, field: &Field, value: &str) {
        let kept = &value[..value.floor_char_boundary(self.max_bytes)];
        let text = format!("{kept}{}", if kept.len() < value.len() { "..." } else { "" });
        match field.name() {
            "message" => self.line.message = text,
            name => self.line.fields.push((name, text.into())),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.line.fields.push((field.name(), value.into()));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.line.fields.push((field.name(), value.into()));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.line.fields.push((field.name(), value.into()));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const AWKWARD: &str = "<script>\"'\n\u{1b}[2J\u{2028}\u{85}\\n";

    fn line() -> Line {
        let line = Line::new(Level::WARN, format_args!("saw {AWKWARD}"));
        let line = Line { time: Timestamp::UNIX_EPOCH, thread: "shard-1".into(), ..line };
        line.with("client_id", AWKWARD).with("peer", "10.0.0.1:5").with("group", "a b=c").with("generation", 7)
    }

    #[test]
    fn text_is_one_line_in_which_a_value_cannot_fake_a_field() {
        let expected = concat!(
            r#"1970-01-01T00:00:00.000000Z  WARN shard-1: saw <script>"'\n\u{1b}[2J\u{2028}\u{85}\n"#,
            r#" client_id="<script>\"'\n\u001b[2J\u2028\u0085\\n" peer=10.0.0.1:5 group="a b=c" generation=7"#,
            "\n"
        );
        assert_eq!(line().render(LogFormat::Text), expected);
    }

    #[test]
    fn json_is_one_line_that_gives_back_the_exact_words() {
        let text = line().render(LogFormat::Json);
        assert!(!text.strip_suffix('\n').unwrap().contains(steers), "{text}");
        let expected = json!({
            "time": "1970-01-01T00:00:00.000000Z", "level": "warn", "thread": "shard-1",
            "message": format!("saw {AWKWARD}"),
            "client_id": AWKWARD, "peer": "10.0.0.1:5", "group": "a b=c", "generation": 7,
        });
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), expected);
    }
}
