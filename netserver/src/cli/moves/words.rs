//! Partitions, brokers and numbers, as messages and JSON give them.

use indicatif::DecimalBytes;
use ringmill_wire::BrokerId;

use super::Key;
use crate::cli::Failure;
use crate::cli::terminal::{plain, remark, say};

const MOST_NAMED: usize = 3;

/// Words for a person, which go to standard error where JSON has standard output.
pub(super) fn tell(text: &str, is_json: bool) -> Result<(), Failure> {
    if is_json {
        remark(text);
        return Ok(());
    }
    say(text)
}

pub(super) fn name((topic, index): &Key) -> String {
    format!("{}-{index}", plain(topic))
}

/// "a-0, a-1, a-2 and 5 more".
pub(super) fn names(keys: &[&Key]) -> String {
    let first: Vec<_> = keys.iter().take(MOST_NAMED).map(|key| name(key)).collect();
    match keys.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

pub(super) fn ids<'a>(brokers: impl IntoIterator<Item = &'a BrokerId>) -> String {
    let ids: Vec<_> = brokers.into_iter().map(BrokerId::to_string).collect();
    if ids.is_empty() { "-".to_owned() } else { ids.join(",") }
}

pub(super) fn numbers(brokers: &[BrokerId]) -> Vec<i32> {
    brokers.iter().map(|id| id.0).collect()
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn size(bytes: u64) -> String {
    DecimalBytes(bytes).to_string()
}
