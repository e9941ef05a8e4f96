//! The value of `sasl.jaas.config`: `MODULE FLAG name="value" ... ;`.
//!
//! Quotes, escapes and comments are those of Java's `StreamTokenizer`, with which Kafka reads the line. More is allowed
//! without quotes than there: digits at the start, and `@` or `/` within.

use std::collections::BTreeMap;
use std::fmt;

use ringmill_config::{ConfigError, SecuritySettings};

pub(super) const KEY: &str = "sasl.jaas.config";
const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];
const CURLY_QUOTES: [char; 6] = ['\u{2018}', '\u{2019}', '\u{201a}', '\u{201c}', '\u{201d}', '\u{201e}'];

/// A JAAS line. Its options hold passwords.
#[derive(Clone, PartialEq, Eq)]
pub struct Jaas {
    module: String,
    options: BTreeMap<String, String>,
}

impl fmt::Debug for Jaas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jaas").finish_non_exhaustive()
    }
}

/// What is wrong with a JAAS line. None quotes the line: after a stray quote, any word may be part of a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JaasError {
    /// There is no class at the start.
    #[error("the JAAS line does not begin with the name of a login module")]
    NoModule,
    /// There is no flag after the class.
    #[error("the login module is not followed by `required`")]
    NoFlag,
    /// This option, counted from 1, lacks its name, its `=` or its value.
    #[error("option {0} of the JAAS line is not of the form name=\"value\"")]
    BadOption(usize),
    /// A quote is never closed.
    #[error("a quote in the JAAS line is not closed")]
    OpenQuote,
    /// A `/*` is never closed.
    #[error("a /* comment in the JAAS line is not closed")]
    OpenComment,
    /// A word processor has been at it.
    #[error("the JAAS line has curly quotes")]
    CurlyQuote,
    /// It may have been cut short.
    #[error("the JAAS line does not end with a semicolon")]
    NoSemicolon,
    /// Something follows the semicolon.
    #[error("the JAAS line goes on after its semicolon")]
    Surplus,
}

impl JaasError {
    fn help(self) -> &'static str {
        match self {
            Self::NoModule | Self::NoFlag => {
                "write it as MODULE required name=\"value\" ...; with no quotes or KafkaServer { } around it"
            }
            Self::BadOption(_) | Self::OpenQuote => {
                "put each value in double quotes; in a properties file, a quote within them is written \\\\\" and a \
                 backslash \\\\\\\\"
            }
            Self::OpenComment => "end the comment with */, or put the value that holds /* in double quotes",
            Self::CurlyQuote => "replace them with straight ones: \"",
            Self::NoSemicolon => {
                "add the ; or, if the value goes on over several lines, end each but the last with a backslash"
            }
            Self::Surplus => "keep one login module, with one semicolon after its last option",
        }
    }
}

impl Jaas {
    /// Reads a line.
    pub fn parse(line: &str) -> Result<Self, JaasError> {
        let mut tokens = Tokens { rest: line };
        let module = match tokens.next()? {
            Some(Token::Text(module)) if !module.contains(char::is_whitespace) => module,
            _ => return Err(JaasError::NoModule),
        };
        match tokens.next()? {
            Some(Token::Text(flag)) if FLAGS.iter().any(|known| known.eq_ignore_ascii_case(&flag)) => {}
            _ => return Err(JaasError::NoFlag),
        }
        let mut options = BTreeMap::new();
        for place in 1.. {
            let name = match tokens.next()?.ok_or(JaasError::NoSemicolon)? {
                Token::Semicolon => break,
                Token::Equals => return Err(JaasError::BadOption(place)),
                Token::Text(name) => name,
            };
            let (Some(Token::Equals), Some(Token::Text(value))) = (tokens.next()?, tokens.next()?) else {
                return Err(JaasError::BadOption(place));
            };
            options.insert(name, value);
        }
        match tokens.next()? {
            None => Ok(Self { module, options }),
            Some(_) => Err(JaasError::Surplus),
        }
    }

    /// The line in these settings, if they have one.
    pub(super) fn of(settings: &SecuritySettings) -> Result<Option<Self>, ConfigError> {
        let parsed = super::given(settings, KEY).map(Self::parse).transpose();
        parsed.map_err(|error| settings.error(KEY, error, error.help()))
    }

    /// The login module's class.
    pub fn module(&self) -> &str {
        &self.module
    }

    /// The value of an option, unless it is empty.
    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The options whose names begin with `prefix`, less that prefix.
    pub fn options_under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.options.iter().filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value.as_str())))
    }
}

enum Token {
    Text(String),
    Equals,
    Semicolon,
}

struct Tokens<'a> {
    rest: &'a str,
}

impl Tokens<'_> {
    fn next(&mut self) -> Result<Option<Token>, JaasError> {
        self.skip_blanks_and_comments()?;
        let start = self.rest;
        Ok(Some(match self.take() {
            None => return Ok(None),
            Some('=') => Token::Equals,
            Some(';') => Token::Semicolon,
            Some(quote @ ('"' | '\'')) => Token::Text(self.take_quoted(quote)?),
            Some(_) => {
                self.rest = start;
                Token::Text(self.take_word()?)
            }
        }))
    }

    fn take(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let first = chars.next();
        self.rest = chars.as_str();
        first
    }

    fn skip_blanks_and_comments(&mut self) -> Result<(), JaasError> {
        loop {
            self.rest = self.rest.trim_start_matches(is_blank);
            if let Some(comment) = self.rest.strip_prefix("//") {
                self.rest = comment.split_once(['\n', '\r']).map_or("", |(_, rest)| rest);
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/").ok_or(JaasError::OpenComment)?.1;
            } else {
                return Ok(());
            }
        }
    }

    fn take_word(&mut self) -> Result<String, JaasError> {
        let text = self.rest;
        let ends_word = |&(at, c): &(usize, char)| {
            is_blank(c) || "=;\"'".contains(c) || text[at..].starts_with("//") || text[at..].starts_with("/*")
        };
        let (word, rest) = text.split_at(text.char_indices().find(ends_word).map_or(text.len(), |(at, _)| at));
        self.rest = rest;
        if word.contains(CURLY_QUOTES) { Err(JaasError::CurlyQuote) } else { Ok(word.to_owned()) }
    }

    fn take_quoted(&mut self, quote: char) -> Result<String, JaasError> {
        let mut text = String::new();
        loop {
            match self.take() {
                Some(c) if c == quote => return Ok(text),
                None | Some('\n' | '\r') if text.contains(CURLY_QUOTES) => return Err(JaasError::CurlyQuote),
                None | Some('\n' | '\r') => return Err(JaasError::OpenQuote),
                Some('\\') => text.push(self.take_escaped().ok_or(JaasError::OpenQuote)?),
                Some(c) => text.push(c),
            }
        }
    }

    fn take_escaped(&mut self) -> Option<char> {
        Some(match self.take()? {
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            first @ '0'..='7' => {
                // As many octal digits as fit a byte.
                let mut code = first as u8 - b'0';
                for _ in 0..if first <= '3' { 2 } else { 1 } {
                    let Some(digit @ b'0'..=b'7') = self.rest.bytes().next() else { break };
                    code = code * 8 + (digit - b'0');
                    self.take();
                }
                char::from(code)
            }
            other => other,
        })
    }
}

fn is_blank(c: char) -> bool {
    c <= ' ' || c.is_whitespace()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_java_reads_them() {
        let line = "a.B$c /* why */ REQUIRED // more\n plain=x-1_y \"user_a b\" = 'it\"s' \
                    escaped=\"\\\"\\\\\\t\\101\\477\\q\" \
                    twice=1 twice=\"2;//\"\u{a0}user_a@b.c=1/2 curly=\"\u{201c}\" empty=\"\" ; ";
        let jaas = Jaas::parse(line).unwrap();

        assert_eq!(jaas.module(), "a.B$c");
        assert_eq!(jaas.option("plain"), Some("x-1_y"));
        assert_eq!(jaas.option("escaped"), Some("\"\\\tA'7q"));
        assert_eq!(jaas.option("twice"), Some("2;//"));
        assert_eq!(jaas.option("curly"), Some("\u{201c}"));
        assert_eq!(jaas.option("empty"), None);
        assert_eq!(jaas.options_under("user_").collect::<Vec<_>>(), [("a b", "it\"s"), ("a@b.c", "1/2")]);
    }

    #[test]
    fn each_mistake_is_named() {
        for (line, error) in [
            (" ; ", JaasError::NoModule),
            ("\"M required a=b;\"", JaasError::NoModule),
            ("M a=b;", JaasError::NoFlag),
            ("KafkaServer { M required; };", JaasError::NoFlag),
            ("M required a=b c;", JaasError::BadOption(2)),
            ("M required a=;", JaasError::BadOption(1)),
            ("M required a=b=c;", JaasError::BadOption(2)),
            ("M required a=\"b;", JaasError::OpenQuote),
            ("M required a=\"b\\", JaasError::OpenQuote),
            ("M required a=b/*c;", JaasError::OpenComment),
            ("M required a=\u{201c}b\u{201d};", JaasError::CurlyQuote),
            ("M required a=\"b\u{201d};", JaasError::CurlyQuote),
            ("M required a=\"b\"", JaasError::NoSemicolon),
            ("M required a=b; c=d;", JaasError::Surplus),
        ] {
            assert_eq!(Jaas::parse(line), Err(error), "{line}");
        }
    }
}
