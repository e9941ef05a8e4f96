//! The regular expression of a subscription, in RE2's syntax.

use regex_lite::{Regex, RegexBuilder};
use ringmill_wire::{ApiError, ErrorCode};

/// The expression is part of a record's key, where a string has a 16-bit length.
const MAX_TEXT_BYTES: usize = i16::MAX as usize;
/// A match takes time in proportion to the compiled size, on the thread that serves requests.
const MAX_COMPILED_BYTES: usize = 256 * 1024;

/// An expression that must match the whole of a topic's name.
#[derive(Clone, Debug)]
pub(super) struct Pattern(Regex);

impl Pattern {
    pub fn compile(text: &str) -> Result<Self, ApiError> {
        if text.len() > MAX_TEXT_BYTES {
            let message = format!("SubscribedTopicRegex has {} bytes, and the limit is {MAX_TEXT_BYTES}.", text.len());
            return Err(ApiError::new(ErrorCode::InvalidRegularExpression, message));
        }
        let build = |text: &str| RegexBuilder::new(text).size_limit(MAX_COMPILED_BYTES).build();
        let plain = escape_quotations(text);
        // It is first compiled alone, as the brackets around it would make `a)(b` valid.
        build(&plain).and_then(|_| build(&format!(r"\A(?:{plain})\z"))).map(Self).map_err(|error| {
            let message = format!("SubscribedTopicRegex `{text}` is not a valid regular expression: {error}.");
            ApiError::new(ErrorCode::InvalidRegularExpression, message)
        })
    }

    pub fn matches(&self, topic: &str) -> bool {
        self.0.is_match(topic)
    }
}

/// Rewrites `\Q...\E`, which RE2 has, Java's `Pattern.quote` writes, and the regex crates lack.
fn escape_quotations(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('\\') {
        plain.push_str(before);
        let mut characters = after.chars();
        match characters.next() {
            Some('Q') => {
                let (quoted, after) = characters.as_str().split_once(r"\E").unwrap_or((characters.as_str(), ""));
                plain.push_str(&regex_lite::escape(quoted));
                rest = after;
            }
            escaped => {
                plain.push('\\');
                plain.extend(escaped);
                rest = characters.as_str();
            }
        }
    }
    plain + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(text: &str, topic: &str) -> bool {
        Pattern::compile(text).expect("it is valid").matches(topic)
    }

    #[test]
    fn an_expression_must_match_the_whole_name() {
        assert!(matches("a|ab", "ab") && matches(r"(?i)^ORDERS-\d+$", "orders-12"));
        assert!(!matches("a|b", "ab") && !matches("orders", "orders-1") && !matches("orders", "my-orders"));
    }

    #[test]
    fn quoted_text_is_taken_literally() {
        assert!(matches(r"\Qa.b\E.*", "a.b-1") && matches(r"x\Q.y", "x.y"));
        assert!(!matches(r"\Qa.b\E.*", "axb-1") && !matches(r"\\Q.*", "Q"));
    }

    #[test]
    fn what_is_malformed_not_re2_or_too_large_is_refused() {
        for text in ["[", "a)(b", "a\\", "(?=a)a", r"(a)\1", "((a{100}){100}){100}", &"a".repeat(40_000)] {
            let error = Pattern::compile(text).expect_err("it is refused");
            assert_eq!(error.code, ErrorCode::InvalidRegularExpression);
        }
    }
}
