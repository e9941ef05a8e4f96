//! Habits from other file formats whose meaning is beyond doubt: a comment after the value, quotes around it.

use super::access::{NODE_PRINCIPALS, SUPER_USERS};
use crate::key::{Bounds, ConfigType, Key};
use crate::properties::{is_blank, trim};

pub(super) const QUOTES: [char; 7] = ['"', '\'', '`', '“', '”', '‘', '’'];

/// The value without such marks, and what they were. `None` if it has none.
pub(super) fn undress(key: &Key, written: &str) -> Option<(String, String)> {
    let (mut text, mut marks) = (written, Vec::new());
    let mut take = |rest, mark, text: &mut _| {
        if let Some(rest) = rest {
            *text = trim(rest);
            marks.push(mark);
        }
    };
    take(comment_start(key, text).map(|start| &text[..start]), "the comment", &mut text);
    take(text.strip_suffix(';').filter(|_| !lists_principals(key)), "the semicolon", &mut text);
    take(unquote(text), "the quotes", &mut text);
    let mut value = text.to_owned();
    if key.config_type == ConfigType::List {
        take(text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')), "the brackets", &mut text);
        let items: Option<Vec<_>> = text.split(',').map(trim).map(unquote).collect();
        marks.extend(items.as_ref().map(|_| "the quotes"));
        value = items.map_or_else(|| text.to_owned(), |items| items.join(","));
    }
    (!marks.is_empty()).then(|| (value, marks.join(" and ")))
}

/// Whether its items are separated by semicolons, since a certificate's subject has commas.
pub(super) fn lists_principals(key: &Key) -> bool {
    [SUPER_USERS, NODE_PRINCIPALS].contains(&key.name)
}

/// Where a comment begins, unless a quote that is still open holds it.
fn comment_start(key: &Key, text: &str) -> Option<usize> {
    let is_free_text = matches!(key.config_type, ConfigType::String | ConfigType::List | ConfigType::Class)
        && !matches!(key.bounds, Bounds::OneOf(_));
    let is_comment = |&at: &usize| {
        let (before, rest) = text.split_at(at);
        let Some(after) = ["#", "!", ";", "//"].iter().find_map(|mark| rest.strip_prefix(mark)) else { return false };
        // `/mnt/disk #2`, `/a ;/b` and `rack#a` may well be meant as they stand.
        let stands_apart = (before.ends_with(is_blank) || (before.is_empty() && rest.starts_with('#')))
            && after.chars().next().is_none_or(|c| is_blank(c) || (rest.starts_with('#') && !c.is_ascii_digit()));
        let is_plain = !is_free_text && (rest.starts_with('#') || before.ends_with(is_blank));
        // After a semicolon, a path or an address is more likely the next item of a list.
        let is_item = rest.starts_with(';') && after.contains(['/', ':']);
        (stands_apart && !is_item) || is_plain
    };
    let mut is_quoted = false;
    let outside_quotes = text.char_indices().filter_map(|(at, c)| {
        is_quoted ^= QUOTES.contains(&c);
        (!is_quoted).then_some(at)
    });
    outside_quotes.into_iter().find(is_comment)
}

fn unquote(text: &str) -> Option<&str> {
    text.strip_prefix(QUOTES)?.strip_suffix(QUOTES).filter(|inner| !inner.contains(QUOTES))
}
