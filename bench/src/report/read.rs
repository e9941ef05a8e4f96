//! Reads runs back from their files.

use std::path::{Path, PathBuf};
use std::{fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::Histogram;
use hdrhistogram::serialization::Deserializer;
use serde::Deserialize;

use super::figures::Span;
use crate::results::{FORMAT_VERSION, Latency, Run};

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", .path.display())]
pub(super) struct ReadError {
    path: PathBuf,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not what `ringmill-bench run --json` writes: {0}")]
    NotARun(#[from] serde_json::Error),
    #[error("its format_version is {0}, and this ringmill-bench reads up to {FORMAT_VERSION}: use a newer one")]
    Newer(u64),
    #[error("its histogram of {} latency is damaged", .0.name().to_lowercase())]
    Histogram(Span),
}

/// The one field that every version has. It is read first, since the others may have changed.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Versioned {
    format_version: u64,
}

pub(super) fn runs(paths: &[PathBuf]) -> Result<Vec<Run>, ReadError> {
    paths.iter().map(|path| run(path).map_err(|cause| ReadError { path: path.clone(), cause })).collect()
}

fn run(path: &Path) -> Result<Run, Cause> {
    let bytes = fs::read(path)?;
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let Versioned { format_version } = serde_json::from_slice(json)?;
    if format_version > FORMAT_VERSION.into() {
        return Err(Cause::Newer(format_version));
    }
    let run = serde_json::from_slice(json)?;
    let damaged = Span::BOTH.into_iter().find(|span| span.of(&run).is_some_and(|latency| histogram(latency).is_none()));
    damaged.map_or(Ok(run), |span| Err(Cause::Histogram(span)))
}

/// The samples in nanoseconds, unless they cannot be decoded.
pub(super) fn histogram(latency: &Latency) -> Option<Histogram<u64>> {
    let bytes = BASE64_STANDARD.decode(&latency.histogram).ok()?;
    Deserializer::new().deserialize(&mut bytes.as_slice()).ok()
}
