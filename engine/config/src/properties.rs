//! Java's `.properties` syntax, from bytes.
//!
//! It is written out here because no parser at hand also takes the encodings and the invisible spaces that editors
//! leave in a file, or tells a Windows path from an escape.

use crate::message::{ConfigError, Origin};

const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_PROPERTIES: usize = 5_000;

/// One `key=value` of a file or of the command line.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Property {
    pub(crate) origin: Origin,
    pub(crate) key: String,
    pub(crate) value: String,
    /// Whether a backslash stood before a letter or a digit in the value, as in `C:\kafka`, and so changed it.
    pub(crate) escaped_letter: bool,
}

impl Property {
    pub(crate) fn new(origin: Origin, key: &str, value: &str) -> Self {
        Self { origin, key: trim(key).to_owned(), value: trim(value).to_owned(), escaped_letter: false }
    }
}

/// The file's settings, in order, with keys and values trimmed.
pub(crate) fn parse(bytes: &[u8]) -> Result<Vec<Property>, ConfigError> {
    let text = decode(bytes)?.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches(is_blank)).zip(1..);
    let mut properties = Vec::new();
    while let Some((mut line, number)) = lines.next() {
        if line.is_empty() || line.starts_with(['#', '!']) {
            continue;
        }
        let mut joined = String::new();
        while line.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1 {
            joined.push_str(&line[..line.len() - 1]);
            line = lines.next().map_or("", |(next, _)| next);
        }
        joined.push_str(line);
        if properties.len() == MAX_PROPERTIES {
            return Err(not_a_properties_file(format!("has more than {MAX_PROPERTIES} settings")));
        }
        if !joined.is_empty() {
            properties.push(parse_line(&joined, Origin::Line(number))?);
        }
    }
    Ok(properties)
}

/// Removes white space, visible or not, from both ends.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(is_blank)
}

/// Beyond Java's blanks, this takes what is pasted from web pages: no-break and zero-width spaces, and stray marks.
pub fn is_blank(c: char) -> bool {
    c <= ' ' || c.is_whitespace() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
}

fn decode(bytes: &[u8]) -> Result<String, ConfigError> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(not_a_properties_file("is larger than 1 MiB"));
    }
    decode_text(bytes).ok_or_else(|| {
        ConfigError::new(
            "the file is not text in UTF-8, ISO-8859-1 or UTF-16 with a byte-order mark",
            "check the path, or save the file as UTF-8",
        )
    })
}

/// A file that a person saved: UTF-8, ISO-8859-1, or UTF-16 with a byte-order mark. `None` if it is not text.
pub fn decode_text(bytes: &[u8]) -> Option<String> {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => Some(match str::from_utf8(rest) {
            Ok(text) => text.to_owned(),
            Err(_) => rest.iter().copied().map(char::from).collect(),
        }),
    };
    text.filter(|text| !text.contains('\0'))
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}

fn not_a_properties_file(cause: impl std::fmt::Display) -> ConfigError {
    ConfigError::new(format!("the file {cause}"), "check that the path names the broker's properties file")
}

fn parse_line(line: &str, origin: Origin) -> Result<Property, ConfigError> {
    let mut escaped = false;
    let key_end = line.find(|c| {
        let ends = !escaped && (c == '=' || c == ':' || is_blank(c));
        escaped = !escaped && c == '\\';
        ends
    });
    let (key, rest) = line.split_at(key_end.unwrap_or(line.len()));
    let rest = rest.trim_start_matches(is_blank);
    let value = rest.strip_prefix(['=', ':']).unwrap_or(rest);

    let ((key, _), (value, escaped_letter)) = unescape(key).zip(unescape(value)).ok_or_else(|| {
        ConfigError::at(
            origin,
            "`\\u` is not followed by the four hexadecimal digits of a character",
            "write a backslash as `\\\\`, and a path with forward slashes",
        )
    })?;
    Ok(Property { escaped_letter, ..Property::new(origin, &key, &value) })
}

/// The text that the escapes stand for, and whether one of them was a letter or a digit other than `\uXXXX`.
fn unescape(text: &str) -> Option<(String, bool)> {
    // `\uXXXX` names a UTF-16 unit, and two of those may make one character.
    let mut units = Vec::with_capacity(text.len());
    let mut escaped_letter = false;
    let mut chars = text.chars();
    while let Some(mut c) = chars.next() {
        if c == '\\' {
            c = chars.next()?;
            if c == 'u' {
                let unit = (0..4).try_fold(0, |unit, _| Some(unit * 16 + chars.next()?.to_digit(16)?))?;
                units.push(u16::try_from(unit).ok()?);
                continue;
            }
            escaped_letter |= c.is_alphanumeric();
            c = match c {
                't' => '\t',
                'n' => '\n',
                'r' => '\r',
                'f' => '\x0c',
                other => other,
            };
        }
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    Some((String::from_utf16(&units).ok()?, escaped_letter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_reads(text: &str, expected: &[(&str, &str)]) {
        let properties = parse(text.as_bytes()).unwrap();
        let pairs: Vec<_> = properties.iter().map(|p| (p.key.as_str(), p.value.as_str())).collect();
        assert_eq!(pairs, expected);
    }

    #[test]
    fn a_key_ends_at_an_equals_sign_a_colon_or_a_blank() {
        assert_reads("a=1\nb : 2\nc 3\nd\t=\t4 ", &[("a", "1"), ("b", "2"), ("c", "3"), ("d", "4")]);
        assert_reads("k==v\nlone\na\\ b\\=c=d:e", &[("k", "=v"), ("lone", ""), ("a b=c", "d:e")]);
    }

    #[test]
    fn a_comment_takes_a_whole_line_and_is_never_continued() {
        assert_reads("# a=1\n  ! b=2 \\\nc=3 # three", &[("c", "3 # three")]);
    }

    #[test]
    fn an_odd_number_of_backslashes_continues_a_line() {
        assert_reads("a=1,\\\n    2,\\\r\n  #3\nb=4\\\\\nc=5", &[("a", "1,2,#3"), ("b", "4\\"), ("c", "5")]);
    }

    #[test]
    fn a_blank_line_a_trailing_space_or_the_end_stops_a_continuation() {
        assert_reads("a=1\\\n\nb=2\\ \nc=3\\", &[("a", "1"), ("b", "2"), ("c", "3")]);
    }

    #[test]
    fn escapes_are_javas() {
        assert_reads(r"a=x\t\u00e9\uD83D\uDE00\:\q", &[("a", "x\té😀:q")]);
    }

    #[test]
    fn a_malformed_unicode_escape_names_its_line() {
        for value in [r"C:\users", r"\u12", r"\uD83D"] {
            let error = parse(format!("a=1\nb={value}").as_bytes()).err().unwrap();
            assert!(error.to_string().starts_with("line 2: "), "{error}");
        }
    }

    #[test]
    fn lines_are_counted_across_endings_and_continuations() {
        let origins: Vec<_> = parse(b"a=1\\\r\n2\r\rb=1\n#\nc=1").unwrap().iter().map(|p| p.origin).collect();
        assert_eq!(origins, [Origin::Line(1), Origin::Line(4), Origin::Line(6)]);
    }
}
