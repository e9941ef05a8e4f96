//! `ringmill log verify`.

use std::path::PathBuf;

use indicatif::{HumanBytes, ProgressBar};
use ringmill_offline::inspection::{self, Finding, Severity, Totals, Witness};
use serde_json::{Value, json};

use super::{scope_of, shown};
use crate::cli::Failure;
use crate::cli::terminal::{plain, progress_bar, say, say_json};

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// A segment, a partition's directory or a data directory, of Ringmill's or of Kafka's.
    path: PathBuf,
    /// Prints one JSON object at the end.
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let scope = scope_of(&arguments.path)?;
    let bar = progress_bar(scope.segment_bytes());
    let mut report = Report { bar, as_json: arguments.json.then(Vec::new), printed: Ok(()), first_grave: None };
    let totals = inspection::verify(&scope, &mut report);
    report.bar.finish_and_clear();
    report.printed?;
    match report.as_json {
        Some(findings) => say_json(&to_json(&totals, findings))?,
        None => say(summary(&totals))?,
    }
    let path = shown(&arguments.path);
    let help = report.first_grave.unwrap_or("check its files one at a time, to have every finding listed");
    match totals {
        Totals { damaged: 1.., .. } => Err(Failure::new(format_args!("{path} is damaged"), help)),
        Totals { unreadable: 1.., .. } => Err(Failure::new(format_args!("{path} could not all be checked"), help)),
        _ => Ok(()),
    }
}

struct Report {
    bar: ProgressBar,
    /// Without it, findings are printed as they come.
    as_json: Option<Vec<Value>>,
    printed: Result<(), Failure>,
    /// The cure for the first finding that makes the check fail.
    first_grave: Option<&'static str>,
}

impl Witness for Report {
    fn advanced(&mut self, bytes: u64) {
        self.bar.inc(bytes);
    }

    fn found(&mut self, finding: Finding) {
        let Finding { severity, path, position, problem, cure } = finding;
        let (word, is_grave) = match severity {
            Severity::Damage => ("damage", true),
            Severity::Unreadable => ("unreadable", true),
            Severity::Repairable => ("repairable", false),
            Severity::Note => ("note", false),
        };
        self.first_grave = self.first_grave.or(is_grave.then_some(cure));
        if let Some(findings) = &mut self.as_json {
            let path = path.to_string_lossy();
            findings
                .push(json!({"severity": word, "path": path, "position": position, "problem": problem, "cure": cure}));
        } else if self.printed.is_ok() {
            let place = position.map_or_else(String::new, |position| format!(", at byte {position}"));
            let line = format!("{word}: {}{place}: {}\n  cure: {cure}", shown(&path), plain(&problem));
            self.printed = self.bar.suspend(|| say(line));
        }
    }
}

fn to_json(totals: &Totals, findings: Vec<Value>) -> Value {
    let Totals { partitions, segments, batches, records, bytes, damaged, unreadable, repairable, unlisted } = *totals;
    json!({
        "sound": damaged + unreadable == 0,
        "checked": {
            "partitions": partitions, "segments": segments, "batches": batches, "records": records, "bytes": bytes,
        },
        "found": {"damage": damaged, "unreadable": unreadable, "repairable": repairable, "unlisted": unlisted},
        "findings": findings,
    })
}

fn summary(totals: &Totals) -> String {
    let Totals { partitions, segments, batches, records, bytes, damaged, unreadable, repairable, unlisted } = *totals;
    let counts =
        [(damaged, "damaged"), (unreadable, "unreadable"), (repairable, "repairable"), (unlisted, "not listed")];
    let found: Vec<_> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}")).collect();
    let verdict = if found.is_empty() { "all is sound".to_owned() } else { format!("found: {}", found.join(", ")) };
    let of_partitions = if partitions > 0 { format!("partitions: {partitions}, ") } else { String::new() };
    let size = HumanBytes(bytes);
    format!("checked {size} ({of_partitions}segments: {segments}, batches: {batches}, records: {records})\n{verdict}")
}
