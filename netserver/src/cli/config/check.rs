//! `ringmill config check`.

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use ringmill_config::{BrokerConfig, Finding, Origin, Review, Verdict};
use serde_json::json;

use super::{Failure, properties_file};
use crate::node::check_security;

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// Kafka's server.properties.
    file: PathBuf,
    /// Sets a key, over what the file says.
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
    /// Prints one JSON object in place of the table.
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let bytes = properties_file::read(&arguments.file, "name a server.properties file")?;
    let mut review = Review::of(&bytes, &arguments.overrides);
    if let Ok(loaded) = BrokerConfig::load(Some(&bytes), &arguments.overrides)
        && let Err(error) = check_security(&loaded.config, &ringmill_security::read_file)
    {
        review.refuse(error);
    }
    let out = &mut io::stdout().lock();
    let printed = if arguments.json { print_json(&review, out) } else { print_table(&review, out) };
    // A reader such as `head` may leave early, and the exit status must still be the verdict.
    if let Some(error) = printed.err().filter(|error| error.kind() != ErrorKind::BrokenPipe) {
        return Err(Failure::new(format_args!("cannot print: {error}"), "check where the output goes"));
    }
    let refused = review.findings.iter().filter_map(|finding| match &finding.verdict {
        Verdict::Refused(error) => Some(error),
        _ => None,
    });
    match refused.chain(&review.errors).next() {
        Some(first) => Err(Failure::new(format_args!("{}: {first}", arguments.file.display()), first.help())),
        None => Ok(()),
    }
}

/// The verdict's word, its reason and its cure.
fn explain(finding: &Finding) -> (&'static str, Option<&str>, Option<&str>) {
    match &finding.verdict {
        Verdict::Applied => ("applied", None, None),
        Verdict::Ignored(reason) => ("ignored", Some(reason), None),
        Verdict::Refused(error) => ("refused", Some(error.cause()), Some(error.help())),
    }
}

fn print_table(review: &Review, out: &mut impl Write) -> io::Result<()> {
    for finding in &review.findings {
        let (verdict, reason, help) = explain(finding);
        let (origin, key) = (finding.origin.to_string(), finding.key.as_deref().unwrap_or("(unknown key)"));
        let value = finding.value.as_ref().map(|value| format!("={value}")).unwrap_or_default();
        writeln!(out, "{verdict}  {origin:<10}  {key}{value}")?;
        let cautions = finding.cautions.iter().map(|caution| ("note", Some(caution.as_str())));
        for (label, text) in [("why", reason), ("help", help)].into_iter().chain(cautions) {
            text.iter().try_for_each(|text| writeln!(out, "{:23}{label}: {text}", ""))?;
        }
    }
    review.errors.iter().try_for_each(|error| writeln!(out, "refused  {error}\n{:23}help: {}", "", error.help()))?;
    review.cautions.iter().try_for_each(|caution| writeln!(out, "note: {caution}"))?;
    let count = |verdict| review.findings.iter().filter(|finding| explain(finding).0 == verdict).count();
    let (applied, ignored, refused) = (count("applied"), count("ignored"), count("refused") + review.errors.len());
    let outcome = if review.starts() { "would start" } else { "would not start" };
    writeln!(out, "{applied} applied, {ignored} ignored, {refused} refused: a broker {outcome} with this")
}

fn print_json(review: &Review, out: &mut impl Write) -> io::Result<()> {
    let settings = review.findings.iter().map(|finding| {
        let (verdict, reason, help) = explain(finding);
        let line = if let Origin::Line(line) = finding.origin { Some(line) } else { None };
        json!({
            "line": line, "key": finding.key, "value": finding.value,
            "verdict": verdict, "reason": reason, "help": help, "notes": finding.cautions,
        })
    });
    let errors = review.errors.iter().map(|error| json!({ "reason": error.to_string(), "help": error.help() }));
    let report = json!({
        "starts": review.starts(),
        "settings": settings.collect::<Vec<_>>(),
        "errors": errors.collect::<Vec<_>>(),
        "notes": review.cautions,
    });
    writeln!(out, "{report:#}")
}
