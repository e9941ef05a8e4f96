//! Upkeep: checkpoints, and deleting the files that no reader can need any more.

use std::fs;
use std::io;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use deltalake_core::table::config::TablePropertiesExt;

use super::durable::{is_temporary, names_in};
use super::error::{Doing, TableError};
use super::layout::Segment;
use super::snapshot::Snapshot;
use super::{Table, checkpoint};
use crate::locking::lock;
use crate::spec::{DATE_COLUMN, HOUR_COLUMN};
use crate::time::now;

const SWEEP_PERIOD_MS: i64 = 10 * 60 * 1000;
/// This process knows the files that it is writing. The wait is a margin for one that should not be running.
const ORPHAN_AGE_MS: i64 = 60 * 60 * 1000;

/// How far the upkeep has come.
#[derive(Debug, Default)]
pub(super) struct Tidied {
    checkpoint_version: Option<u64>,
    swept_at: Option<i64>,
}

impl Table {
    /// Does the upkeep that is due, which is mostly none. Publishes go on meanwhile.
    pub fn tidy(&self) -> Result<(), TableError> {
        self.tidy_at(now())
    }

    pub(super) fn tidy_at(&self, now: i64) -> Result<(), TableError> {
        let mut tidied = lock(&self.tidied);
        // On a full disk the checkpoint fails, and the sweep is what frees space.
        let checkpointed = self.checkpoint(&mut tidied, now);
        if tidied.swept_at.is_none_or(|then| !(then..then + SWEEP_PERIOD_MS).contains(&now)) {
            tidied.swept_at = Some(now);
            self.sweep(now)?;
        }
        checkpointed
    }

    fn checkpoint(&self, tidied: &mut Tidied, now: i64) -> Result<(), TableError> {
        let snapshot = self.refresh()?;
        let last = match tidied.checkpoint_version {
            Some(version) => version,
            None => *tidied.checkpoint_version.insert(self.log.list()?.checkpoint.map_or(0, |(version, _)| version)),
        };
        // A checkpoint lists every file, so a larger table has them more rarely.
        let interval = (snapshot.files.len() as u64 / 100).clamp(10, 1000);
        if snapshot.version.saturating_sub(last) < interval {
            return Ok(());
        }
        let properties = snapshot.metadata.parse_table_properties();
        let expired_before =
            properties.enable_expired_log_cleanup().then(|| before(now, properties.log_retention_duration()));
        checkpoint::write(&self.log.table, snapshot.version, expired_before, &self.pauses)?;
        tidied.checkpoint_version = Some(snapshot.version);
        Ok(())
    }

    /// Deletes those of our files that were removed longer ago than the retention, or were never committed.
    fn sweep(&self, now: i64) -> Result<(), TableError> {
        // In this order: a file that has stopped being pending is either in the log by then, or never will be.
        let mut paths = our_files(&self.log.table)?;
        paths.retain(|path| !self.segments.is_pending(path));
        let snapshot = self.forget_expired(now)?;
        // A crash must not bring back a version whose files are gone.
        self.log.sync()?;

        paths.retain(|path| !snapshot.files.contains(path) && !snapshot.removed.contains_key(path.as_str()));
        let data = paths.into_iter().map(|path| self.log.table.join(path));
        let temporary = names_in(&self.log.directory)?.into_iter().filter(|name| is_temporary(name));
        let deleted = data
            .chain(temporary.map(|name| self.log.directory.join(name)))
            .map(|path| delete_if_older(&path, now - ORPHAN_AGE_MS).doing("delete", &path));
        // One file that cannot be deleted does not keep the others.
        deleted.fold(Ok(()), Result::and)
    }

    /// Makes orphans of the removed files whose retention is over.
    fn forget_expired(&self, now: i64) -> Result<Snapshot, TableError> {
        let committing = lock(&self.committing);
        let mut snapshot = Snapshot::clone(&*self.catch_up(&committing)?);
        let cutoff = before(now, snapshot.metadata.parse_table_properties().deleted_file_retention_duration());
        for (path, _) in snapshot.removed.clone().iter().filter(|(_, removed_at)| **removed_at < cutoff) {
            snapshot.removed.remove(path);
        }
        self.swap(&committing, snapshot.clone());
        Ok(snapshot)
    }
}

fn before(now: i64, retention: Duration) -> i64 {
    now.saturating_sub(retention.as_millis().try_into().unwrap_or(i64::MAX)).max(0)
}

/// The paths of the data files that the indexer named. No link is followed.
fn our_files(table: &Path) -> Result<Vec<String>, TableError> {
    let partitions = |parent: &Path, column: &str| {
        let mut names = names_in(parent)?;
        names.retain(|name| {
            name.starts_with(column) && parent.join(name).symlink_metadata().is_ok_and(|it| it.is_dir())
        });
        Ok::<_, TableError>(names)
    };
    let mut paths = Vec::new();
    for date in partitions(table, DATE_COLUMN)? {
        for hour in partitions(&table.join(&date), HOUR_COLUMN)? {
            let names = names_in(&table.join(&date).join(&hour))?.into_iter();
            paths.extend(names.map(|name| format!("{date}/{hour}/{name}")).filter(|it| Segment::of_file(it).is_some()));
        }
    }
    Ok(paths)
}

fn delete_if_older(path: &Path, cutoff: i64) -> io::Result<()> {
    let cutoff = UNIX_EPOCH + Duration::from_millis(cutoff.try_into().unwrap_or(0));
    let deleted = path.symlink_metadata().and_then(|metadata| match metadata.modified()? < cutoff {
        true => fs::remove_file(path),
        false => Ok(()),
    });
    deleted.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
