//! How the commands that talk to a cluster print what they found or did.

use std::fmt::Display;

use ringmill_wire::BrokerId;
use serde_json::Value;

use crate::cli::Failure;
use crate::cli::terminal::{Consent, remark, say, say_json};

/// For a person, or for a program.
#[derive(clap::Args)]
pub(in crate::cli) struct Output {
    /// Prints one JSON object in place of the text.
    #[arg(long)]
    json: bool,
}

impl Output {
    pub(crate) fn show(&self, json: &Value, text: impl Display) -> Result<(), Failure> {
        if self.json { say_json(json) } else { say(text) }
    }

    /// Shows what is about to happen, and says whether to go ahead. With `--json` the preview stays off stdout.
    pub(crate) fn propose(&self, preview: impl Display, consent: &Consent, question: &str) -> Result<bool, Failure> {
        if !self.json {
            say(preview)?;
        } else if !consent.yes && !consent.dry_run {
            remark(preview);
        }
        consent.ask(question)
    }
}

/// "1 partition", or "3 partitions".
pub(in crate::cli) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A table's cell for a value that may be missing.
pub(in crate::cli) fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// A table's cell for a list.
pub(in crate::cli) fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    or_dash((!items.is_empty()).then(|| items.join(",")))
}

/// Brokers, as JSON has them.
pub(in crate::cli) fn numbers(brokers: &[BrokerId]) -> Vec<i32> {
    brokers.iter().map(|id| id.0).collect()
}
