//! `ssl.principal.mapping.rules`: from a certificate's subject to a user's name.

use regex_lite::{Captures, Regex};

const MAX_RULES: usize = 256;

#[derive(Debug)]
pub(super) struct Rules(Vec<Rule>);

#[derive(Debug)]
enum Rule {
    /// `DEFAULT`: the subject as it is.
    Keep,
    Replace(Replacement),
}

#[derive(Debug)]
struct Replacement {
    /// The pattern from end to end, which says whether the rule applies.
    whole: Regex,
    pattern: Regex,
    template: String,
    case: Option<fn(&str) -> String>,
}

impl Rules {
    /// The rules, or what is wrong with one of them.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let (mut rules, mut rest) = (Vec::new(), text);
        loop {
            rest = rest.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
            if rest.is_empty() {
                return Ok(Self(rules));
            }
            if rules.len() == MAX_RULES {
                return Err(format!("there are more than {MAX_RULES} rules"));
            }
            let (rule, after) = Rule::parse(rest).map_err(|fault| format!("rule {} {fault}", rules.len() + 1))?;
            rules.push(rule);
            rest = after;
        }
    }

    /// What the first rule that matches makes of `subject`.
    pub(super) fn apply(&self, subject: &str) -> Option<String> {
        self.0.iter().find_map(|rule| match rule {
            Rule::Keep => Some(subject.to_owned()),
            Rule::Replace(replacement) => replacement.apply(subject),
        })
    }
}

impl Rule {
    /// The rule that `text` starts with, and what follows it.
    fn parse(text: &str) -> Result<(Self, &str), String> {
        let malformed = || "is neither DEFAULT nor RULE:pattern/replacement/".to_owned();
        let Some(text) = text.strip_prefix("RULE:") else {
            let (word, rest) = up_to_comma(text);
            return if word == "DEFAULT" { Ok((Self::Keep, rest)) } else { Err(malformed()) };
        };
        let (pattern, text) = up_to_slash(text).ok_or_else(malformed)?;
        let (template, text) = up_to_slash(text).ok_or_else(malformed)?;
        let (flag, rest) = up_to_comma(text);
        let case: Option<fn(&str) -> String> = match flag {
            "" => None,
            "L" => Some(str::to_lowercase),
            "U" => Some(str::to_uppercase),
            _ => return Err("ends in something other than L or U".to_owned()),
        };
        let compile =
            |text: &str| Regex::new(text).map_err(|error| format!("has a pattern that cannot be used: {error}"));
        let (pattern, whole) = (compile(pattern)?, compile(&format!(r"\A(?:{pattern})\z"))?);
        Ok((Self::Replace(Replacement { whole, pattern, template: template.to_owned(), case }), rest))
    }
}

impl Replacement {
    /// Like Java's `replaceAll`, this replaces every match, even an empty one right after another.
    fn apply(&self, subject: &str) -> Option<String> {
        if !self.whole.is_match(subject) {
            return None;
        }
        let (mut name, mut copied, mut from) = (String::new(), 0, Some(0));
        while let Some(groups) = from.and_then(|from| self.pattern.captures_at(subject, from)) {
            let found = groups.get(0)?;
            name.push_str(&subject[copied..found.start()]);
            expand(&self.template, &groups, &mut name);
            copied = found.end();
            let step = if found.is_empty() { subject[copied..].chars().next().map(char::len_utf8) } else { Some(0) };
            from = step.map(|step| copied + step);
        }
        name.push_str(&subject[copied..]);
        Some(self.case.map_or_else(|| name.clone(), |case| case(&name)))
    }
}

/// Fills in `$1` and `${name}`. A `$` that names no group stands for itself.
fn expand(template: &str, groups: &Captures<'_>, name: &mut String) {
    let mut chars = template.chars();
    while let Some(c) = chars.next() {
        match (c, reference(chars.as_str(), groups)) {
            ('\\', _) => name.extend(chars.next()),
            ('$', Some((text, rest))) => {
                name.push_str(text);
                chars = rest.chars();
            }
            _ => name.push(c),
        }
    }
}

/// The text of the group that `template` starts by naming, and the rest. A number takes as many digits as it can.
fn reference<'a, 'b>(template: &'a str, groups: &Captures<'b>) -> Option<(&'b str, &'a str)> {
    if let Some(named) = template.strip_prefix('{') {
        let (name, rest) = named.split_once('}')?;
        return Some((groups.name(name).map_or("", |group| group.as_str()), rest));
    }
    let digits = template.bytes().take(4).take_while(u8::is_ascii_digit).count();
    (1..=digits).rev().find_map(|length| {
        let number = template[..length].parse().ok().filter(|&number| number < groups.len())?;
        Some((groups.get(number).map_or("", |group| group.as_str()), &template[length..]))
    })
}

fn up_to_comma(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(',').unwrap_or((text, ""));
    (word.trim(), rest)
}

/// Splits at the first slash that no backslash escapes.
fn up_to_slash(text: &str) -> Option<(&str, &str)> {
    let mut is_escaped = false;
    text.split_once(|c| {
        let ends = !is_escaped && c == '/';
        is_escaped = !is_escaped && c == '\\';
        ends
    })
}
