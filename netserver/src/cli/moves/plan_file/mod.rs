//! Kafka's reassignment plans, as files.
//!
//! What an editor may do to a file, or a typist to a key, changes nothing. What could be misread is refused.

mod syntax;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use ringmill_config::{decode_text, is_blank};
use serde_json::json;

use self::syntax::{ANY_DIRECTORY, Document, VERSION};
use super::{Key, Placement, Plan, words};
use crate::cli::Failure;
use crate::cli::terminal::{plain, remark};

const MAX_BYTES: u64 = 128 << 20;
const SHAPE: &str =
    r#"a plan looks like {"version":1,"partitions":[{"topic":"orders","partition":0,"replicas":[1,2]}]}"#;

/// `-` is standard input.
pub(super) fn read(path: &Path) -> Result<Plan, Failure> {
    let refuse = |Failure { message, help }| {
        Failure::new(plain(&format!("cannot read the plan {}: {message}", path.display())), help)
    };
    let mut bytes = Vec::new();
    let outcome = match path.to_str() {
        Some("-") => io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes),
        _ => File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)),
    };
    outcome.map_err(|error| refuse(Failure::new(error, "check the path")))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(refuse(Failure::new("it is larger than 128 MiB", "check the path, or split the plan")));
    }
    parse(&bytes).map_err(refuse)
}

/// Never replaces a file, which may be the only record of an earlier move.
pub(super) fn write(path: &Path, plan: &Plan) -> Result<(), Failure> {
    let name = plain(&path.display().to_string());
    if plan.is_empty() {
        remark(format_args!("note: there are no moves, so {name} is not written"));
        return Ok(());
    }
    // A pipe or a terminal has nothing to lose.
    let is_stream = fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir());
    let file = File::options().write(true).create_new(!is_stream).open(path);
    match file.and_then(|mut file| file.write_all((format(plan) + "\n").as_bytes())) {
        Ok(()) => Ok(()),
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            Err(Failure::new(format_args!("cannot write the plan {name}: {error}"), "check the path"))
        }
        // An interrupted command is run again as it was.
        Err(_) if holds(path, plan) => {
            remark(format_args!("note: {name} is kept as it is, and these moves are among those in it"));
            Ok(())
        }
        Err(_) => Err(Failure::new(
            format_args!("{name} exists already, so it is kept, and nothing was changed"),
            "give --write-plan a new file, or leave it out",
        )),
    }
}

fn holds(path: &Path, plan: &Plan) -> bool {
    // Here `-` is a file's name.
    let kept = read(&Path::new(".").join(path));
    kept.is_ok_and(|kept| plan.iter().all(|(key, placement)| kept.get(key) == Some(placement)))
}

/// A line for each partition, so that it can be edited and compared.
pub(super) fn format(plan: &Plan) -> String {
    let line = |((topic, index), placement): (&Key, &Placement)| {
        let (topic, replicas) = (json!(topic), json!(words::numbers(&placement.replicas)));
        let log_dirs = log_dirs(placement).map(|list| format!(r#", "log_dirs": {}"#, json!(list))).unwrap_or_default();
        format!("\n  {{\"topic\": {topic}, \"partition\": {index}, \"replicas\": {replicas}{log_dirs}}}")
    };
    let lines: Vec<_> = plan.iter().map(line).collect();
    format!("{{\"version\": {VERSION}, \"partitions\": [{}\n]}}", lines.join(","))
}

/// One for each replica, if any matters.
pub(super) fn log_dirs(Placement { replicas, log_dirs }: &Placement) -> Option<Vec<&str>> {
    let of = |id| log_dirs.get(id).map_or(ANY_DIRECTORY, String::as_str);
    (!log_dirs.is_empty()).then(|| replicas.iter().map(of).collect())
}

fn parse(bytes: &[u8]) -> Result<Plan, Failure> {
    let text = decode_text(bytes).ok_or_else(|| {
        Failure::new("it is not text in UTF-8, or in UTF-16 with a byte-order mark", "save the file as UTF-8")
    })?;
    let text = with_plain_spaces(&text);
    if text.trim().is_empty() {
        return Err(Failure::new("it is empty", SHAPE));
    }
    let Document(plan) = serde_json::from_str(&text).map_err(|error| explain(&text, &error))?;
    if plan.is_empty() {
        return Err(Failure::new("it names no partition", SHAPE));
    }
    Ok(plan)
}

/// Turns the blanks that web pages and editors leave between values into those that JSON has.
fn with_plain_spaces(text: &str) -> String {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let plainly = |character: char| {
        is_quoted ^= character == '"' && !is_escaped;
        is_escaped = is_quoted && character == '\\' && !is_escaped;
        match character {
            _ if is_quoted || !is_blank(character) => character,
            '\r' | '\n' => '\n',
            _ => ' ',
        }
    };
    text.replace("\r\n", "\n").chars().map(plainly).collect()
}

/// Names the slips that people make, where the parser only says what it expected.
fn explain(text: &str, error: &serde_json::Error) -> Failure {
    let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let rest = &line[line.floor_char_boundary(error.column().saturating_sub(1))..];
    let at = |what: &str, help: &str| Failure::new(format_args!("line {} {what}", error.line()), help);
    let documents = text.lines().filter(|line| line.to_ascii_lowercase().contains("\"partitions\"")).count();
    match error.to_string() {
        message if error.is_data() => Failure::new(message, SHAPE),
        _ if error.is_eof() => at("ends before the plan does", "check that all of the plan was copied"),
        _ if documents > 1 => Failure::new(
            "it holds more than one plan",
            "keep only the one to use, with no heading: of the two that --generate prints, the second is the proposal",
        ),
        _ if line.contains(['“', '”', '„', '‘', '’']) || rest.starts_with('\'') => {
            at("has quotation marks that JSON lacks", "use straight double ones, as in \"topic\"")
        }
        _ if rest.starts_with(['/', '#']) => at("has a comment, which JSON does not allow", "remove it"),
        message if message.starts_with("trailing comma") => {
            Failure::new(message, "remove the comma before the bracket")
        }
        message if message.starts_with("trailing characters") || !text.trim_start().starts_with(['{', '[']) => {
            at("has text outside the plan", "keep only what is from the first { to its closing }")
        }
        message => Failure::new(format_args!("it is not JSON: {message}"), SHAPE),
    }
}
