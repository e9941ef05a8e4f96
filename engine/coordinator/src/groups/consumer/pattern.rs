//! The regular expression of a subscription, in RE2's syntax.

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson;
use regex_automata::{Anchored, Input};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, Look};
use ringmill_wire::{ApiError, ErrorCode};

/// The expression is part of a record's key, where a string has a 16-bit length.
const MAX_TEXT_BYTES: usize = i16::MAX as usize;
/// These bound the time that compiling takes, on the thread that serves requests.
const MAX_NFA_BYTES: usize = 256 * 1024;
const MAX_DFA_BYTES: usize = 2 << 20;

/// An expression that must match the whole of a topic's name. As a DFA, it takes one step for each character, however
/// intricate it is.
#[derive(Clone, Debug)]
pub struct Pattern(dense::DFA<Vec<u32>>);

impl Pattern {
    /// The error's message is the one for a subscription.
    pub fn compile(text: &str) -> Result<Self, ApiError> {
        if text.len() > MAX_TEXT_BYTES {
            let message = format!("SubscribedTopicRegex has {} bytes, and the limit is {MAX_TEXT_BYTES}.", text.len());
            return Err(ApiError::new(ErrorCode::InvalidRegularExpression, message));
        }
        build(&escape_quotations(text)).map(Self).map_err(|error| {
            let message = format!("SubscribedTopicRegex `{text}` is not a valid regular expression: {error}.");
            ApiError::new(ErrorCode::InvalidRegularExpression, message)
        })
    }

    /// Whether the whole of a name matches.
    pub fn matches(&self, topic: &str) -> bool {
        matches!(self.0.try_search_fwd(&Input::new(topic).anchored(Anchored::Yes)), Ok(Some(_)))
    }
}

/// Topic names are ASCII, and without Unicode the automaton stays small.
fn build(text: &str) -> Result<dense::DFA<Vec<u32>>, String> {
    let parsed = ParserBuilder::new().unicode(false).utf8(false).build().parse(text).map_err(|error| match error {
        regex_syntax::Error::Parse(error) => error.kind().to_string(),
        regex_syntax::Error::Translate(error) => error.kind().to_string(),
        other => other.to_string(),
    })?;
    let whole = Hir::concat(vec![parsed, Hir::look(Look::End)]);
    let nfa_config = thompson::Config::new().utf8(false).which_captures(thompson::WhichCaptures::None);
    let nfa =
        thompson::Compiler::new().configure(nfa_config.nfa_size_limit(Some(MAX_NFA_BYTES))).build_from_hir(&whole);
    let limit = Some(MAX_DFA_BYTES);
    let config =
        dense::Config::new().start_kind(StartKind::Anchored).dfa_size_limit(limit).determinize_size_limit(limit);
    let dfa = nfa.ok().and_then(|nfa| dense::Builder::new().configure(config).build_from_nfa(&nfa).ok());
    dfa.ok_or_else(|| "it is too intricate".to_owned())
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
                plain.push_str(&regex_syntax::escape(quoted));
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
    fn a_long_list_of_names_is_not_too_intricate() {
        let names: Vec<_> = (0..300).map(|number| format!("orders.region-{}.created", number * 7919)).collect();
        let pattern = Pattern::compile(&names.join("|")).expect("it is valid");
        assert!(names.iter().all(|name| pattern.matches(name)) && !pattern.matches("orders.region-1.created"));
    }

    #[test]
    fn quoted_text_is_taken_literally() {
        assert!(matches(r"\Qa.b\E.*", "a.b-1") && matches(r"x\Q.y", "x.y"));
        assert!(!matches(r"\Qa.b\E.*", "axb-1") && !matches(r"\\Q.*", "Q"));
    }

    #[test]
    fn what_is_malformed_not_re2_or_too_large_is_refused() {
        for text in ["[", "a)(b", "a\\", "(?=a)a", r"(a)\1", "((a{100}){100}){100}", ".*a.{30}", &"a".repeat(40_000)] {
            let error = Pattern::compile(text).expect_err("it is refused");
            assert_eq!(error.code, ErrorCode::InvalidRegularExpression);
        }
    }
}
