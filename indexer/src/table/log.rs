//! The directory `_delta_log`: replaying it, and creating its next entry.
//!
//! delta-rs gives the actions their form. Its own loader answers for one transaction id at a time, by a pass over
//! the log, and cannot list them; so the actions are replayed here, once.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use deltalake_core::kernel::Action;
use deltalake_core::logstore::get_actions;
use tempfile::NamedTempFile;

use super::commit::Operation;
use super::durable::{create_directory, is_temporary, names_in, sync_directory, temporary_in};
use super::error::{Doing, TableError};
use super::layout::LOG;
use super::snapshot::Snapshot;
use super::{checkpoint, schema};

/// One table's log.
#[derive(Debug)]
pub(super) struct Log {
    pub table: Arc<Path>,
    pub directory: PathBuf,
    data_source: Arc<str>,
}

/// An entry that is synced under a temporary name.
pub(super) struct Staged {
    file: NamedTempFile,
    content: Vec<u8>,
    path: PathBuf,
}

/// What a listing of the log shows.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Listing {
    /// The highest version that any file has.
    last: Option<u64>,
    /// The version and the files of the newest checkpoint that has all its parts.
    pub checkpoint: Option<(u64, Vec<String>)>,
}

impl Listing {
    fn of(names: Vec<String>) -> Self {
        let mut last = None;
        let mut checkpoints: BTreeMap<(u64, usize), Vec<String>> = BTreeMap::new();
        for name in names {
            let mut words = name.split('.');
            let version = words.next().filter(|word| word.len() == 20).and_then(|word| word.parse().ok());
            let Some(version) = version else { continue };
            let parts = match words.collect::<Vec<_>>()[..] {
                ["json"] => None,
                ["checkpoint", "parquet"] => Some(1),
                ["checkpoint", _, parts, "parquet"] => parts.parse().ok(),
                _ => continue,
            };
            last = last.max(Some(version));
            if let Some(parts) = parts {
                checkpoints.entry((version, parts)).or_default().push(name);
            }
        }
        let whole = checkpoints.into_iter().rfind(|((_, parts), names)| names.len() == *parts);
        Self { last, checkpoint: whole.map(|((version, _), names)| (version, names)) }
    }
}

impl Log {
    pub fn new(table: PathBuf, data_source: &str) -> Self {
        Self { directory: table.join(LOG), table: table.into(), data_source: data_source.into() }
    }

    pub fn list(&self) -> Result<Listing, TableError> {
        names_in(&self.directory).map(Listing::of)
    }

    /// Replays the newest checkpoint and the entries after it. None if there are neither.
    pub fn load(&self) -> Result<Option<Snapshot>, TableError> {
        let Listing { last: Some(last), checkpoint } = self.list()? else { return Ok(None) };
        let mut snapshot = self.blank();
        let mut first = 0;
        if let Some((version, names)) = checkpoint {
            for name in names {
                checkpoint::read(&self.directory.join(name), |actions| snapshot.apply(version, actions))?;
            }
            first = version.saturating_add(1);
        }
        for version in first..=last {
            let missing = || self.refuse(format!("version {version} is missing from its log; restore it from a copy"));
            snapshot.apply(version, self.read(version)?.ok_or_else(missing)?)?;
        }
        if snapshot.metadata.id().is_empty() {
            return Err(self.refuse("its log has no metadata; restore it from a copy"));
        }
        // The last writer may have died between creating an entry and syncing it.
        self.sync()?;
        Ok(Some(snapshot))
    }

    /// Creates version 0 in a directory that holds nothing else.
    pub fn create(&self) -> Result<Snapshot, TableError> {
        let beside = names_in(&self.table)?.into_iter().filter(|name| name != LOG && name != "lost+found");
        let within = names_in(&self.directory)?.into_iter().filter(|name| !is_temporary(name));
        if let Some(name) = beside.chain(within).next() {
            return Err(self.refuse(format!("it holds {name:?} and no Delta log; move it, or use another dataSource")));
        }
        for directory in [&*self.table, &self.directory] {
            create_directory(directory)?;
            directory.parent().map_or(Ok(()), sync_directory).doing("sync the parent of", directory)?;
        }
        let mut actions = vec![Operation::Create.commit_info()];
        actions.extend(schema::founding_actions(&self.data_source)?);
        if !self.stage(0, &actions)?.link()? {
            return Err(self.refuse("another program is creating a table there"));
        }
        self.sync()?;
        let mut snapshot = self.blank();
        snapshot.apply(0, actions)?;
        Ok(snapshot)
    }

    /// The table after the entries that follow `known`, or none if no entry does.
    pub fn after(&self, known: &Snapshot) -> Result<Option<Snapshot>, TableError> {
        let path = self.entry(known.version);
        // Past a log that was cleaned up, the next version is absent too, and an entry made there would never be read.
        if !path.try_exists().doing("look for", &path)? {
            let is_same = |it: &Snapshot| it.metadata.id() == known.metadata.id() && it.version >= known.version;
            let cause = "its log was deleted or replaced; restart the indexer to go on from what is there now";
            return self.load()?.filter(is_same).map(Some).ok_or_else(|| self.refuse(cause));
        }
        let mut newer = None;
        let mut version = known.version + 1;
        while let Some(actions) = self.read(version)? {
            newer.get_or_insert_with(|| known.clone()).apply(version, actions)?;
            version += 1;
        }
        Ok(newer)
    }

    pub fn stage(&self, version: u64, actions: &[Action]) -> Result<Staged, TableError> {
        let path = self.entry(version);
        let mut content = Vec::new();
        for action in actions {
            serde_json::to_writer(&mut content, action).doing("write", &path)?;
            content.push(b'\n');
        }
        let mut file = temporary_in(&self.directory).doing("write", &path)?;
        file.write_all(&content).and_then(|()| file.as_file().sync_all()).doing("write", &path)?;
        Ok(Staged { file, content, path })
    }

    pub fn sync(&self) -> Result<(), TableError> {
        sync_directory(&self.directory).doing("sync", &self.directory)
    }

    fn read(&self, version: u64) -> Result<Option<Vec<Action>>, TableError> {
        let path = self.entry(version);
        let content = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => return Ok(None),
            content => Bytes::from(content.doing("read", &path)?),
        };
        let actions = get_actions(version, &content).doing("read", &path)?;
        if actions.is_empty() {
            return Err(self.refuse(format!("version {version} of its log is empty; restore it from a copy")));
        }
        Ok(Some(actions))
    }

    fn entry(&self, version: u64) -> PathBuf {
        self.directory.join(format!("{version:020}.json"))
    }

    fn blank(&self) -> Snapshot {
        Snapshot::blank(self.table.clone(), self.data_source.clone())
    }

    fn refuse(&self, cause: impl Into<String>) -> TableError {
        TableError::refused(&self.table, cause)
    }
}

impl Staged {
    /// The commit point: gives the entry its name. False if another writer's has it.
    pub fn link(self) -> Result<bool, TableError> {
        match self.file.persist_noclobber(&self.path) {
            Ok(_) => Ok(true),
            Err(failure) => settle(failure.error, fs::read(&self.path), &self.content, &self.path),
        }
    }
}

/// A network file system can report a failure for a link that it made. The commit id makes the content ours alone.
fn settle(failure: io::Error, found: io::Result<Vec<u8>>, ours: &[u8], path: &Path) -> Result<bool, TableError> {
    match found {
        Ok(content) => Ok(content == ours),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(failure).doing("create", path),
        Err(cause) => Err(TableError::UnknownOutcome { path: path.to_owned(), cause }),
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind::{AlreadyExists, NotFound, TimedOut};

    use super::*;

    #[test]
    fn a_failed_link_is_settled_by_what_the_log_holds() {
        let settle = |failure: io::ErrorKind, found| settle(failure.into(), found, b"ours", Path::new("1.json"));
        assert!(settle(TimedOut, Ok(b"ours".to_vec())).unwrap());
        assert!(settle(AlreadyExists, Ok(b"ours".to_vec())).unwrap());
        assert!(!settle(AlreadyExists, Ok(b"theirs".to_vec())).unwrap());
        assert!(matches!(settle(TimedOut, Err(NotFound.into())), Err(TableError::File { .. })));
        assert!(matches!(settle(TimedOut, Err(TimedOut.into())), Err(TableError::UnknownOutcome { .. })));
    }

    #[test]
    fn a_checkpoint_that_lacks_a_part_is_passed_over() {
        let name = |version: u64, rest: &str| format!("{version:020}.{rest}");
        let whole = [1, 2].map(|part| name(20, &format!("checkpoint.{part:010}.0000000002.parquet"))).to_vec();
        let mut names = whole.clone();
        names.extend([
            name(10, "checkpoint.parquet"),
            name(30, "checkpoint.0000000001.0000000002.parquet"),
            name(31, "json"),
            name(32, "json.tmp"),
            "_last_checkpoint".to_owned(),
        ]);
        assert_eq!(Listing::of(names), Listing { last: Some(31), checkpoint: Some((20, whole)) });
    }
}
