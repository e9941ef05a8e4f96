//! What a check finds, and the cures.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// More than this in one file tell nothing new.
const MAX_LISTED_PER_FILE: usize = 10;

pub(super) const START_REPAIRS: &str = "none is needed: the next start repairs it";
pub(super) const REBUILD_INDEXES: &str =
    "stop the node, delete this segment's .index and start it: the segment's indexes are rebuilt";
pub(super) const MOVE_AWAY: &str = "move the file out of the partition's directory";
pub(super) const LATER_RELEASE: &str = "run the release that wrote it, or a later one";
pub(super) const COPY_AFRESH: &str = "if another replica is in sync, stop this node, move the partition's directory \
    out of log.dirs, and start it: the replica is copied afresh. Otherwise restore the directory from a backup";
pub(super) const COPY_AFRESH_OR_CUT: &str = "if another replica is in sync, stop this node, move the partition's \
    directory out of log.dirs, and start it: the replica is copied afresh. Otherwise restore the directory from a \
    backup, or delete its recovery-point and start, which drops every record from the damage on";

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Data that had reached the disk is not as it was written.
    Damage,
    /// The file could not be read, so nothing is known of it.
    Unreadable,
    /// What a crash leaves, such as a torn tail. The next start repairs it.
    Repairable,
    /// Odd, and harmless.
    Note,
}

/// Something that is wrong with a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// The file or directory.
    pub path: PathBuf,
    /// The byte where it begins, unless it concerns the whole file.
    pub position: Option<u64>,
    /// What is wrong.
    pub problem: String,
    /// What to do.
    pub cure: &'static str,
}

/// What a check has covered and found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "each counts what it is named after")]
pub struct Totals {
    pub partitions: u64,
    pub segments: u64,
    pub batches: u64,
    pub records: u64,
    pub bytes: u64,
    pub damaged: u64,
    pub unreadable: u64,
    pub repairable: u64,
    /// The findings that were counted and not told, as their file had too many.
    pub unlisted: u64,
}

/// Is told of a check while it runs.
pub trait Witness {
    /// That many more bytes of segments are done with.
    fn advanced(&mut self, bytes: u64);
    /// Something is wrong.
    fn found(&mut self, finding: Finding);
}

pub(super) struct Findings<'a> {
    pub(super) witness: &'a mut dyn Witness,
    pub(super) totals: Totals,
    /// The file of the last finding, and how many it has had.
    streak: (PathBuf, usize),
}

impl<'a> Findings<'a> {
    pub(super) fn new(witness: &'a mut dyn Witness) -> Self {
        Self { witness, totals: Totals::default(), streak: Default::default() }
    }

    pub(super) fn add(
        &mut self,
        severity: Severity,
        path: &Path,
        position: Option<u64>,
        problem: impl Into<String>,
        cure: &'static str,
    ) {
        match severity {
            Severity::Damage => self.totals.damaged += 1,
            Severity::Unreadable => self.totals.unreadable += 1,
            Severity::Repairable => self.totals.repairable += 1,
            Severity::Note => {}
        }
        if self.streak.0 != path {
            self.streak = (path.to_owned(), 0);
        }
        self.streak.1 += 1;
        if self.streak.1 > MAX_LISTED_PER_FILE {
            self.totals.unlisted += 1;
        } else {
            self.witness.found(Finding { severity, path: path.to_owned(), position, problem: problem.into(), cure });
        }
    }

    pub(super) fn damage(&mut self, path: &Path, problem: impl Into<String>, cure: &'static str) {
        self.add(Severity::Damage, path, None, problem, cure);
    }

    pub(super) fn repairable(&mut self, path: &Path, problem: impl Into<String>) {
        self.add(Severity::Repairable, path, None, problem, START_REPAIRS);
    }

    pub(super) fn unreadable(&mut self, path: &Path, position: Option<u64>, error: &io::Error) {
        let cure = match error.kind() {
            ErrorKind::PermissionDenied => "run this as the user that the broker runs as",
            ErrorKind::NotFound | ErrorKind::UnexpectedEof => {
                "it has changed meanwhile: stop the node, and check again"
            }
            _ => "look at the disk and at the kernel's log",
        };
        self.add(Severity::Unreadable, path, position, format!("cannot read it: {error}"), cure);
    }

    /// What was read, or `None` once the failure is told.
    pub(super) fn read<T>(&mut self, path: &Path, outcome: io::Result<T>) -> Option<T> {
        outcome.inspect_err(|error| self.unreadable(path, None, error)).ok()
    }
}
