//! Reads events from JSON: an object, several in a row, or an array of them.

use jiter::{Jiter, JiterError, Peek};

use super::value::{Kind, Value, show};
use super::{Events, Outcome, without_bom};

/// What a syntax error costs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spoils {
    Record,
    Rest,
    Line,
}

#[derive(Default)]
pub(super) struct JsonReader {
    /// Where strings with escapes are decoded.
    tape: Vec<u8>,
}

enum Fault {
    Syntax(JiterError),
    NotAnObject,
}

impl From<JiterError> for Fault {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

impl JsonReader {
    pub(super) fn read(&mut self, text: &[u8], spoils: Spoils, events: &mut impl Events) {
        if spoils != Spoils::Line {
            return self.read_document(text, spoils, events);
        }
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', text).chain([text.len()]) {
            self.read_document(without_bom(&text[start..end]), Spoils::Record, events);
            start = end + 1;
        }
    }

    fn read_document(&mut self, text: &[u8], spoils: Spoils, events: &mut impl Events) {
        let text = text.trim_ascii_end();
        let mut json = Jiter::with_tape(text, std::mem::take(&mut self.tape)).with_allow_inf_nan();
        let mut document = Document { text, is_checked: spoils == Spoils::Rest };
        if let Err(fault) = document.read(&mut json, events) {
            let mut cause = describe(&fault, text);
            if memchr::memmem::find(text, b"\n{").is_some() {
                cause.push_str(
                    "; the record has several lines, and assumeNewlineDelimited would keep all the good ones",
                );
            }
            events.reject(Outcome::Unparseable(cause));
        }
        self.tape = json.into_tape();
    }
}

struct Document<'a> {
    text: &'a [u8],
    /// Whether an event may be given before the end is reached.
    is_checked: bool,
}

impl Document<'_> {
    fn read(&mut self, json: &mut Jiter<'_>, events: &mut impl Events) -> Result<(), Fault> {
        while json.current_index() < self.text.len() {
            let peek = json.peek()?;
            if peek != Peek::Array {
                self.read_event(json, peek, events)?;
                continue;
            }
            let mut next = json.known_array()?;
            while let Some(peek) = next {
                self.read_event(json, peek, events)?;
                next = json.array_step()?;
            }
        }
        Ok(())
    }

    fn read_event<E: Events>(&mut self, json: &mut Jiter<'_>, peek: Peek, events: &mut E) -> Result<(), Fault> {
        if peek != Peek::Object {
            return Err(Fault::NotAnObject);
        }
        events.begin();
        let mut next = json.known_object()?.map(|name| events.name(name));
        while let Some(target) = next {
            read_value(json, |value| events.set(target, value))?;
            next = json.next_key()?.map(|name| events.name(name));
        }
        // Most records hold one object, and are read once.
        if !self.is_checked && json.current_index() < self.text.len() {
            self.is_checked = true;
            self.read(&mut Jiter::new(self.text).with_allow_inf_nan(), &mut Unheard)?;
        }
        events.end(None);
        Ok(())
    }
}

#[inline]
fn read_value(json: &mut Jiter<'_>, set: impl FnOnce(Value<'_>)) -> Result<(), JiterError> {
    let peek = json.peek()?;
    let start = json.current_index();
    match peek {
        Peek::String => match json.known_str() {
            Ok(text) => set(Value::text(text)),
            // If only its encoding is wrong, the other fields can still be read.
            Err(_) => set(Value { kind: Kind::Garbled, bytes: json.known_bytes()? }),
        },
        Peek::Null => {
            json.known_null()?;
            set(Value::NULL);
        }
        Peek::True | Peek::False => {
            json.known_bool(peek)?;
            set(Value { kind: Kind::Boolean, bytes: json.slice_to_current(start) });
        }
        _ if peek.is_num() => set(Value { kind: Kind::Number, bytes: json.known_number_bytes(peek)? }),
        _ => {
            json.known_skip(peek)?;
            set(Value::checked(Kind::Nested, json.slice_to_current(start)));
        }
    }
    Ok(())
}

fn describe(fault: &Fault, text: &[u8]) -> String {
    if text.iter().take(8).any(|&byte| byte == 0) {
        return format!("not JSON in UTF-8, but UTF-16 or a binary format: {}", show(text));
    }
    match fault {
        Fault::NotAnObject => format!("something other than a JSON object is in {}", show(text)),
        Fault::Syntax(error) => {
            let near = text.get(error.index.saturating_sub(60)..).unwrap_or(text);
            format!("invalid JSON: {} at byte {}, in {}", error.error_type, error.index, show(near))
        }
    }
}

/// For a reading that only checks the syntax.
struct Unheard;

impl Events for Unheard {
    type Target = ();

    fn begin(&mut self) {}
    fn name(&mut self, _: &str) {}
    fn set(&mut self, (): (), _: Value<'_>) {}
    fn end(&mut self, _: Option<String>) {}
    fn reject(&mut self, _: Outcome) {}
}
