//! `ringmill log dump` and `ringmill log verify`.

mod dump;
mod kafka;
mod verify;

use std::fs;
use std::path::{Path, PathBuf};

use ringmill_wire::batch::{BatchBuilder, Codec};
use ringmill_wire::{LeaderEpoch, Offset};
use serde_json::Value;

use super::run::{Ran, ringmill};
use crate::harness::batches::headers;
use crate::harness::files;

/// Runs a verb, which must leave everything under `top` as it was.
#[track_caller]
fn log(top: &Path, verb: &str, path: &Path, flags: &[&str]) -> Ran {
    let before = files::contents(top);
    let ran = ringmill(&[&["log", verb, path.to_str().unwrap()], flags].concat());
    assert!(files::contents(top) == before, "log {verb} changed a file");
    ran
}

/// A finding's severity, its file's name, and its position.
type Outline = (String, String, Option<u64>);

/// What `log verify` finds. It must fail exactly if there is damage.
#[track_caller]
fn findings(top: &Path, path: &Path) -> Vec<Outline> {
    let ran = log(top, "verify", path, &["--json"]);
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}"));
    eprintln!("{report:#}");
    let outline = |finding: &Value| {
        let word = |field: &str| finding[field].as_str().unwrap();
        assert!(!word("problem").is_empty() && !word("cure").is_empty());
        self::finding(word("severity"), Path::new(word("path")), finding["position"].as_u64())
    };
    let found: Vec<_> = report["findings"].as_array().unwrap().iter().map(outline).collect();
    let is_damaged = found.iter().any(|(severity, ..)| severity == "damage");
    assert_eq!((ran.status, &report["sound"]), (is_damaged.into(), &Value::Bool(!is_damaged)), "{ran:#?}");
    found
}

fn finding(severity: &str, file: &Path, position: Option<u64>) -> Outline {
    (severity.to_owned(), file.file_name().unwrap().to_str().unwrap().to_owned(), position)
}

/// Where each batch of a segment starts.
fn positions(segment: &Path) -> Vec<u64> {
    let sizes = headers(&fs::read(segment).unwrap()).into_iter().map(|header| header.size as u64);
    sizes.scan(0, |end, size| Some(std::mem::replace(end, *end + size))).collect()
}

/// A batch as a log stores it, of two records that are dated ten times their offsets.
fn stored(offset: i64) -> Vec<u8> {
    let mut builder = BatchBuilder::new(Codec::None);
    let mut batch =
        builder.push(10 * offset, None, Some(b"one")).push(10 * offset + 10, None, Some(b"two")).finish_valid();
    batch.stamp(Offset(offset), LeaderEpoch(0));
    batch.into_bytes().to_vec()
}

fn write_segment(directory: &Path, base: i64, bytes: &[u8]) -> PathBuf {
    let path = directory.join(format!("{base:020}.log"));
    fs::write(&path, bytes).unwrap();
    path
}
