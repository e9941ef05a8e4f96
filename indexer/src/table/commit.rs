//! The commit protocol: read the log's end, decide against it, and create the next entry only if it is absent.

use std::collections::HashMap;
use std::sync::{Arc, MutexGuard, TryLockError};
use std::time::Duration;

use deltalake_core::kernel::{Action, CommitInfo};
use uuid::Uuid;

use super::error::TableError;
use super::offsets::Loss;
use super::segment::NewFile;
use super::snapshot::Snapshot;
use super::{Outcome, Table};
use crate::locking::lock;
use crate::time::now;

/// How often an outside writer may take the next version before a commit fails.
const MAX_ATTEMPTS: u32 = 100;
const TURN_WAIT: Duration = Duration::from_millis(1);

/// What a commit is for, as the table's history shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operation {
    Create,
    AddColumns,
    Begin,
    Publish,
    Reset,
    Compact,
}

impl Operation {
    pub fn commit_info(self) -> Action {
        let name = match self {
            Self::Create => "CREATE TABLE",
            Self::AddColumns => "ADD COLUMNS",
            Self::Begin => "START OFFSETS",
            Self::Publish => "STREAMING UPDATE",
            Self::Reset => "RESET OFFSETS",
            Self::Compact => "OPTIMIZE",
        };
        Action::CommitInfo(CommitInfo {
            timestamp: Some(now()),
            operation: Some(name.to_owned()),
            operation_parameters: Some(HashMap::default()),
            engine_info: Some(concat!("ringmill-indexer/", env!("CARGO_PKG_VERSION")).to_owned()),
            info: HashMap::from([("txnId".to_owned(), Uuid::new_v4().to_string().into())]),
            ..CommitInfo::default()
        })
    }
}

/// The part of a commit that does not depend on the version it follows.
pub(super) struct Change<'a> {
    pub operation: Operation,
    /// Synced, with their directories.
    pub files: Vec<NewFile>,
    pub is_cancelled: &'a dyn Fn() -> bool,
}

impl Change<'_> {
    pub fn without_files(operation: Operation) -> Self {
        Self { operation, files: Vec::new(), is_cancelled: &|| false }
    }
}

impl Table {
    /// Commits the change's files with the actions that `decide` gives for the newest version. It is asked again
    /// whenever another writer gets in first. With no files and no actions there is no new version.
    pub(super) fn commit(
        &self,
        change: Change<'_>,
        decide: impl Fn(&Snapshot) -> Result<Result<Vec<Action>, Loss>, TableError>,
    ) -> Result<Outcome, TableError> {
        let Change { operation, files, is_cancelled } = change;
        let pause = |step| {
            if operation == Operation::Publish {
                self.pauses.at(step);
            }
        };
        // A commit that hangs must not gather cancelled tasks behind it, each with its rows.
        let committing = loop {
            match self.committing.try_lock() {
                Ok(committing) => break committing,
                Err(TryLockError::Poisoned(poisoned)) => break poisoned.into_inner(),
                Err(TryLockError::WouldBlock) if is_cancelled() => return Ok(Outcome::Lost(Loss::Cancelled)),
                Err(TryLockError::WouldBlock) => std::thread::sleep(TURN_WAIT),
            }
        };
        for _ in 0..MAX_ATTEMPTS {
            let snapshot = self.catch_up(&committing)?;
            let mut actions = match decide(&snapshot)? {
                Ok(actions) => actions,
                Err(loss) => return Ok(Outcome::Lost(loss)),
            };
            actions.extend(files.iter().map(|file| Action::Add(file.add_action(operation != Operation::Compact))));
            if actions.is_empty() {
                return Ok(Outcome::Published { version: snapshot.version });
            }
            actions.insert(0, operation.commit_info());

            let version = snapshot.version + 1;
            let staged = self.log.stage(version, &actions)?;
            // Made before the commit point, so that nothing can fail between the log's change and the snapshot's.
            let mut next = Snapshot::clone(&snapshot);
            next.apply(version, actions)?;
            pause("staged");
            if is_cancelled() {
                return Ok(Outcome::Lost(Loss::Cancelled));
            }
            match staged.link() {
                Ok(true) => files.into_iter().for_each(NewFile::keep),
                Ok(false) => continue,
                Err(error) => {
                    if matches!(error, TableError::UnknownOutcome { .. }) {
                        files.into_iter().for_each(NewFile::keep);
                    }
                    return Err(error);
                }
            }
            pause("linked");
            if let Err(error) = self.log.sync() {
                // Readers see it already. Should a crash undo it, its offsets go back with its rows.
                tracing::error!("version {version} is committed, but may not survive a loss of power: {error}");
            }
            pause("committed");
            self.swap(&committing, next);
            return Ok(Outcome::Published { version });
        }
        let cause = format!("another writer took the next version {MAX_ATTEMPTS} times in a row");
        Err(TableError::refused(&self.log.table, cause))
    }

    /// Brings the snapshot up to the end of the log.
    pub(super) fn catch_up(&self, committing: &MutexGuard<'_, ()>) -> Result<Arc<Snapshot>, TableError> {
        if let Some(newer) = self.log.after(&self.snapshot())? {
            self.swap(committing, newer);
        }
        Ok(self.snapshot())
    }

    pub(super) fn swap(&self, _committing: &MutexGuard<'_, ()>, next: Snapshot) {
        let previous = std::mem::replace(&mut *lock(&self.current), Arc::new(next));
        drop(previous);
    }
}
