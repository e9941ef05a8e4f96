//! Why directories are not adopted.

use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};

use ringmill_cluster::QuorumError;
use ringmill_log::{AppendError, LogError};
use ringmill_shard::controller::ControllerError;

/// One thing that stands in the way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// What it is.
    pub reason: String,
    /// What to do about it.
    pub cure: &'static str,
}

impl Refusal {
    pub(super) fn new(reason: impl Display, cure: &'static str) -> Self {
        Self { reason: reason.to_string(), cure }
    }

    pub(super) fn damaged(path: &Path, how: impl Display) -> Self {
        let cure = "restore a damaged file from a backup; or start Kafka, see what it makes of it, and stop it cleanly";
        Self::new(format_args!("{} is damaged: {how}", path.display()), cure)
    }
}

/// Why directories are not adopted.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum MigrationError {
    /// This run has changed nothing.
    #[error("{}", Reasons(.0))]
    Refused(Vec<Refusal>),
    #[error("cannot {action} {}: {source}", .path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Append(#[from] AppendError),
    #[error(transparent)]
    Store(#[from] ControllerError),
    #[error("Kafka's metadata contradicts itself: {0}")]
    Metadata(#[from] QuorumError),
    #[error("{} has changed since it was checked", .0.display())]
    Changed(PathBuf),
}

impl MigrationError {
    /// The cure, for an error that is no refusal.
    pub const RETRY: &str = "check the paths, the disk's free space, and that this user owns the files; then run the \
        same command again, which goes on from where this one stopped";
}

impl From<Refusal> for MigrationError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(vec![refusal])
    }
}

struct Reasons<'a>(&'a [Refusal]);

impl Display for Reasons<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.iter().map(|refusal| refusal.reason.as_str()).collect::<Vec<_>>().join("; "))
    }
}

/// What a survey has to say.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) refusals: Vec<Refusal>,
    pub(super) notes: Vec<String>,
}

impl Findings {
    pub(super) fn refuse(&mut self, reason: impl Display, cure: &'static str) {
        self.refusals.push(Refusal::new(reason, cure));
    }

    pub(super) fn note(&mut self, note: impl Display) {
        self.notes.push(note.to_string());
    }

    /// Keeps a refusal for later, so that the survey goes on and finds the others.
    pub(super) fn collect<T>(&mut self, outcome: Result<T, MigrationError>) -> Result<Option<T>, MigrationError> {
        match outcome {
            Err(MigrationError::Refused(refusals)) => {
                self.refusals.extend(refusals);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    pub(super) fn stop_if_refused(&mut self) -> Result<(), MigrationError> {
        let refusals = std::mem::take(&mut self.refusals);
        if refusals.is_empty() { Ok(()) } else { Err(MigrationError::Refused(refusals)) }
    }
}

pub(super) fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> MigrationError {
    move |source| MigrationError::Io { action, path: path.to_owned(), source }
}
